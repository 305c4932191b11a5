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
_HERMITE, _STRETCHED = (9, 15, 27), (64, 160, 400)
"""The sizes of the rules of two kinds. Each is tried until one is accurate."""
_REACH, _OWN_REACH = 10, dict(zip(_STRETCHED, (40, 200, 2000), strict=True))
"""A stretched rule spans the first in u and, for an exponential tail, the second in the mode's own sds."""
_ACCURATE, _FOR_SEARCHES, _FOR_WEIGHTS = 1e-6, 2e-4, 0.1
"""The error in a log-likelihood that a rule should stay within, and those that the last rule must."""
_MOST_GAIN = 15
"""A rule's error is less than its derivatives by its number of nodes, but by only this if it cuts off a tail."""
_NEGLIGIBLE = 1e-25
"""A node with less weight than this is left out, since its gradient may have overflowed."""
_PROPOSALS, _WIDE_PROPOSALS = (12, 5, 1), (30, 1, 4)
"""The steps, degrees of freedom and scale of Student-t proposals. So many steps leave no trace of the start."""
_FAR, _SELDOM = 6, 0.02
"""The wide ones follow if the others are too narrow this many sds from a mode, at over this share of the points."""
_hermite_roots = cache(special.roots_hermitenorm)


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


def _hermite(count: int, sd: Array) -> tuple[Array, Array]:
    """Nodes in sds from the mode, and their log weights for a plain integral over the root of 2 pi."""
    nodes, weights = _hermite_roots(count)
    return nodes[:, None], (np.log(weights / weights.sum()) + nodes**2 / 2)[:, None]


def _stretched(count: int, sd: Array) -> tuple[Array, Array]:
    """Likewise for the trapezoid rule after a sinh, which suits a cliff on one side and a long slope on the other."""
    reach = np.arcsinh(np.maximum(_REACH / sd, _OWN_REACH[count]))
    even = np.linspace(-1, 1, count)[:, None] * reach
    return np.sinh(even), np.log(np.cosh(even) * 2 * reach / (count - 1) / np.sqrt(2 * np.pi))


def integrate(
    logp_at: Callable[[Array, Array], tuple[Array, Array]], mode: Array, sd: Array, searching: bool
) -> Iterator[Quadrature]:
    """Adaptive Gauss-Hermite quadrature (Liu and Pierce, 1994) over independent effects, a rule at a time.

    The effects are standard normal, and `logp_at` gives the log-likelihood of each and its slope. An exact
    integral would not change if the nodes were shifted or stretched, so those two derivatives measure a rule's error.
    """
    live = np.flatnonzero(np.isfinite(mode + sd).all(1))
    for count in (*_HERMITE, *_STRETCHED):
        if not live.size:
            return
        standard, log_weights = (_hermite if count in _HERMITE else _stretched)(count, sd[live, None])
        nodes = mode[live, None] + sd[live, None] * standard
        logp, slope = logp_at(nodes, live)
        logs = np.where(np.isnan(logp), -np.inf, logp) + log_weights - nodes**2 / 2
        weights = np.exp(logs - (top := logs.max(1, keepdims=True)))
        total = weights.sum(1, keepdims=True)
        weights = np.where(weights > _NEGLIGIBLE * total, weights / total, 0)
        slope = np.where(weights > 0, slope, 0)
        pulls = weights * (slope - nodes) * sd[live, None]
        error = np.hypot(pulls.sum(1), 1 + (pulls * standard).sum(1)).sum(1) / min(count, _MOST_GAIN)
        done = error < (_ACCURATE if count < _STRETCHED[-1] else _FOR_SEARCHES if searching else _FOR_WEIGHTS)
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

    def log_weight(x: Array, df: float, scale: float) -> Array:
        logp = logp_at(x)
        return np.where(np.isnan(logp), -np.inf, logp) + (df + size) / 2 * np.log1p(
            (x**2).sum(1) / (df * scale**2)
        )

    middle, *far = (
        log_weight(np.full_like(white, x / np.sqrt(size)), *_PROPOSALS[1:]) for x in (0, -_FAR, _FAR)
    )
    is_long = (np.maximum(*far) > middle).mean(0).max() > _SELDOM
    for steps, df, scale in (_PROPOSALS, _WIDE_PROPOSALS)[: 1 + is_long]:
        current = log_weight(white, df, scale)
        for _ in range(steps):
            spread = scale / np.sqrt(rng.chisquare(df, (count, 1, blocks)) / df)
            proposed = log_weight(trial := spread * rng.standard_normal(white.shape), df, scale)
            accepted = proposed > current - rng.standard_exponential(current.shape)
            white, current = np.where(accepted[:, None], trial, white), np.where(accepted, proposed, current)
    return white
