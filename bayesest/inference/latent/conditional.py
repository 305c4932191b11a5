"""Work on the density of the effects, given the parameters: find its mode, integrate it, and draw from it.

Every array has a leading axis of points, which are values of the parameters.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesest.core.arrays import Array

_MOST_STEPS = 60
_ROUNDING = 1e-11
"""The share of its size that a log density may lose in a step."""
_NODES = (9, 15, 27, 51, 101, 251, 601)
"""Each rule is tried until one is accurate."""
_ACCURATE, _USABLE = 1e-6, 1e-2
"""The errors in a log-likelihood that a rule should stay within, and that the last rule must."""
_NEGLIGIBLE = 1e-25
"""A node with less weight than this is left out, since its gradient may have overflowed."""
_METROPOLIS_STEPS, _DF = 12, 5
"""Most proposals are accepted, so after this many steps no trace of the start is left."""


class Step(NamedTuple):
    """Newton's step from some effects."""

    logp: Array
    step: Array
    decrement: Array


def maximize(step_from: Callable[[Array, Array], Step], start: Array, tolerance: float) -> Array:
    """The mode, or NaN. `step_from` takes effects and the indices of their points."""
    u, live = start.copy(), np.arange(len(start))
    logp, step, decrement = step_from(u, live)
    length = np.ones(len(u))
    for _ in range(_MOST_STEPS):
        if not (live := np.flatnonzero((decrement > tolerance) & (length > _ROUNDING))).size:
            break
        trial = u[live] + length[live, None] * step[live]
        found = step_from(trial, live)
        better = (found.logp >= logp[live] - _ROUNDING * np.abs(logp[live])) & np.isfinite(found.decrement)
        taken = live[better]
        u[taken], logp[taken], step[taken], decrement[taken] = (x[better] for x in (trial, *found))
        length[live] = np.where(better, np.minimum(1, 4 * length[live]), length[live] / 4)
    return np.where((decrement <= tolerance)[:, None], u + step, np.nan)


class Quadrature(NamedTuple):
    """The integrals of some points. The last three arrays have the axes (point, node, effect)."""

    points: Array
    log_integral: Array
    nodes: Array
    weights: Array
    """Of the posterior, summing to 1 over the nodes."""
    slope: Array


@cache
def _rule(count: int) -> tuple[Array, Array]:
    """Gauss-Hermite nodes, and their log weights for a plain integral over the root of 2 pi."""
    nodes, weights = special.roots_hermitenorm(count)
    nodes, weights = nodes[weights > 0], weights[weights > 0]
    return nodes[:, None], (np.log(weights / weights.sum()) + nodes**2 / 2)[:, None]


def integrate(
    logp_at: Callable[[Array, Array], tuple[Array, Array]], mode: Array, sd: Array
) -> Iterator[Quadrature]:
    """Adaptive Gauss-Hermite quadrature (Liu and Pierce, 1994) over independent effects, a rule at a time.

    The effects are standard normal, and `logp_at` gives the log-likelihood of each and its slope. An exact
    integral would not change if the nodes were shifted or stretched, so those two derivatives measure a rule's error.
    """
    live = np.flatnonzero(np.isfinite(mode + sd).all(1))
    for count in _NODES:
        if not live.size:
            return
        standard, log_weights = _rule(count)
        nodes = mode[live, None] + sd[live, None] * standard
        logp, slope = logp_at(nodes, live)
        logs = np.where(np.isnan(logp), -np.inf, logp) + log_weights - nodes**2 / 2
        weights = np.exp(logs - (top := logs.max(1, keepdims=True)))
        total = weights.sum(1, keepdims=True)
        weights = np.where(weights > _NEGLIGIBLE * total, weights / total, 0)
        slope = np.where(weights > 0, slope, 0)
        pulls = weights * (slope - nodes) * sd[live, None]
        error = np.hypot(pulls.sum(1), 1 + (pulls * standard).sum(1)).sum(1) / count
        done = error < (_USABLE if count == _NODES[-1] else _ACCURATE)
        if done.any():
            log_integral = (top + np.log(total * sd[live, None])).sum((1, 2))
            kept = np.where(weights > 0, nodes, mode[live, None])
            yield Quadrature(live[done], log_integral[done], kept[done], weights[done], slope[done])
        live = live[~done]


def corrected(logp_at: Callable[[Array], Array], white: Array, rng: np.random.Generator) -> Array:
    """Draws of independent blocks, from draws of their Laplace approximation, by independence Metropolis steps.

    `white` has the axes (point, element, block), in coordinates where that approximation is standard normal, and
    `logp_at` gives the log density of each block.
    """
    count, size, blocks = white.shape

    def log_weight(x: Array) -> Array:
        logp = logp_at(x)
        return np.where(np.isnan(logp), -np.inf, logp) + (_DF + size) / 2 * np.log1p((x**2).sum(1) / _DF)

    current = log_weight(white)
    for _ in range(_METROPOLIS_STEPS):
        trial = rng.standard_normal(white.shape) / np.sqrt(rng.chisquare(_DF, (count, 1, blocks)) / _DF)
        proposed = log_weight(trial)
        accepted = proposed > current - rng.standard_exponential(current.shape)
        white, current = np.where(accepted[:, None], trial, white), np.where(accepted, proposed, current)
    return white
