"""Iteratively reweighted least squares under a canonical link, in an orthonormal basis."""

from collections.abc import Callable

import numpy as np

from bayesest.core.arrays import Array, chunks, take

_MOST_ITERATIONS = 25
_SETTLED, _LONGEST = 1e-4, 4
"""The least and the most that a step moves any row's linear predictor."""
_RIDGE = 1e-14
"""This share of the largest weight keeps a singular curvature solvable."""
_UNDERFLOW, _PINNED = 1e-11, 1e-10
"""Rows with less than the first share of the largest weight do not count, and the rest must leave the second."""


def logistic_rates(eta: Array) -> tuple[Array, Array]:
    """The mean and variance of one trial."""
    odds = np.exp(-np.abs(eta))
    return np.where(eta > 0, 1, odds) / (1 + odds), odds / (1 + odds) ** 2


def pilot_fit(
    q: Array, events: Array, size: Array, offset: Array, rough: Array, rates: Callable
) -> tuple[Array, Array, Array]:
    """The fit and its curvature, or `rough` ones; and whether it settled. `events` and `size` are by member and row.

    A Newton step that moves no row's eta by 1 or more leaves residuals of the right signs
    that are orthogonal to the design. That proves that the data are not separated.
    """
    fit, settled = rough.copy(), np.zeros(len(events), dtype=bool)
    live, rank = np.arange(len(events)), q.shape[1]
    curvature = np.empty((len(events), rank, rank))
    for iteration in range(_MOST_ITERATIONS):
        mean, variance = rates(fit[live] @ q.T + offset)
        weights = (trials := take(size, live)) * variance
        hessian = np.concatenate(
            [(q.T * weights[rows, None]) @ q for rows in chunks(len(live), q.size, 2**21)]
        )
        hessian += np.eye(rank) * (_RIDGE * weights.max(1))[:, None, None]
        step = np.linalg.solve(hessian, ((events[live] - trials * mean) @ q)[..., None])[..., 0]
        reach = np.abs(step @ q.T).max(1)
        fit[live] += step / np.maximum(1, reach / _LONGEST)[:, None]
        settled[live] = _spanned(q, weights, reach < _SETTLED)
        keep = settled[live] | (iteration == 0)
        curvature[live[keep]] = hessian[keep]
        if not (live := live[~(reach < _SETTLED) & np.isfinite(reach)]).size:
            break
    return np.where(settled[:, None], fit, rough), curvature, settled


def _spanned(q: Array, weights: Array, converged: Array) -> Array:
    """Whether the rows whose weights did not underflow still pin down every direction."""
    counted = weights > _UNDERFLOW * weights.max(1, keepdims=True)
    spanned = converged.copy()
    for row in np.flatnonzero(converged & ~counted.all(1)):
        spanned[row] = np.linalg.eigvalsh((q.T * counted[row]) @ q)[0] > _PINNED
    return spanned
