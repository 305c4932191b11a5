"""The least and the most of a function within a confidence region: by a quick iteration, or else by SLSQP."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from bayesest.core.arrays import Array, chunks, over_batch
from bayesest.inference.newton import Maxima
from bayesest.inference.poles import unbounded
from bayesest.inference.profile import (
    PLATEAU,
    SETTLED,
    UNFINISHED,
    coordinate_limits,
    spreads,
    venzon_moolgavkar,
)
from bayesest.inference.target import ONLY, Target

_RUN_OFF = 100
"""A quantity this many errors from its estimate, at the far end of a plateau, is on its way to infinity."""
_DIFFERENCE = 1e-5
"""The step, in sds, for the derivatives of a user's function."""
_NOISY, _WIDE_DIFFERENCE = 1e-4, 1e-2
"""A second difference above this share of the first is rounding, as where large terms cancel. It needs a wider step."""
_MOST_RESTARTS = 3
_NO_DESCENT = 8
"""SLSQP's status when its line search fails."""
_MOST_SEEDS = 30
"""With up to this many coordinates, their own limits are where a function's safe search starts."""
_UNBOUNDED = 1e6
"""A limit this many times as far out as the other limits of the region lead one to expect is a pole."""
_SLSQP_TOLERANCE, _LEAST_SURPLUS = 1e-11, -1e10
"""On a quantity scaled by its range; and a finite stand-in, for SLSQP, for a log density of -inf."""


class Region(NamedTuple):
    """One member's confidence region."""

    target: Target
    maxima: Maxima
    cutoff: Array


@np.errstate(all="ignore")
def seeds_in(region: Region) -> Array:
    """The maximum, and the points of the coordinates' own limits if they are few."""
    target, maxima, cutoff = region
    seeds, size = maxima.point, maxima.point.shape[1]
    if size <= _MOST_SEEDS:
        seeds = np.vstack(
            [seeds, coordinate_limits(target, maxima, np.arange(size), cutoff).reshape(-1, size)]
        )
    # An infinite limit stands for the last point tried. Without it, the others' values need not be in the region.
    farthest = maxima.point + np.sign(seeds) * PLATEAU * spreads(maxima)
    seeds = np.where(np.isinf(seeds) & ~target.curved, farthest, seeds)
    logps = target.logp_at(np.clip(seeds, target.floor, target.ceiling))
    return seeds[logps >= maxima.logp - cutoff**2 / 2 - UNFINISHED]


@np.errstate(all="ignore")
def function_limits(region: Region, function: Callable[[Array], Array]) -> Array:
    """The lower and upper limits of each column of a function of the packed values."""
    target, maxima, cutoff = region

    def quantities(points: Array) -> Array:
        return function(target.values_at(points))

    [centre], size = quantities(maxima.point), maxima.point.shape[1]
    side, which = (grid.ravel() for grid in np.meshgrid([-1, 1], range(len(centre)), indexing="ij"))
    axes = np.vstack([maxima.root[0].T, -maxima.root[0].T])
    ahead, behind = np.split(quantities(maxima.point + _DIFFERENCE * axes), 2)
    is_noisy = (np.abs(ahead + behind - 2 * centre).max(0) > _NOISY * np.abs(ahead - behind).max(0)).any()
    steps = axes * (_WIDE_DIFFERENCE if is_noisy else _DIFFERENCE)

    def signed(i: int, points: Array) -> Array:
        return side[i] * quantities(points)[:, which[i]]

    def direction(live: Array, points: Array) -> Array:
        rises = np.empty((len(live), size))
        for part in chunks(len(live), 2 * size * len(centre), 2**22):
            around = over_batch(quantities, points[part, None] + steps).reshape(-1, 2, size, len(centre))
            ahead, behind = around[np.arange(len(around)), :, :, which[live[part]]].swapaxes(0, 1)
            rises[part] = side[live[part], None] * (ahead - behind)
        return rises

    points, settled = venzon_moolgavkar(
        target, maxima, np.zeros(len(side), dtype=int), direction, np.reshape(cutoff, 1)
    )
    limits = quantities(points)[np.arange(len(side)), which]
    seeds, level = seeds_in(region), maxima.logp - cutoff**2 / 2 - UNFINISHED

    ascent = direction(np.arange(len(side)), maxima.point.repeat(len(side), axis=0))
    reach = cutoff * np.nan_to_num(ascent / np.linalg.norm(ascent, axis=1)[:, None]) @ maxima.root[0].T
    aside = 0.95 * seeds + 0.05 * np.roll(seeds, 1, axis=0)  # A ratio whose top is 0 has no pole on an axis.
    ends = np.vstack(
        [seeds, aside[target.logp_at(aside) >= level], _farthest_within(target, maxima.point, reach, level)]
    )
    poles = unbounded(quantities, maxima.point, np.clip(ends, target.lower, target.upper)).ravel()
    limits[poles] = side[poles] * np.inf
    for i in np.flatnonzero(~(poles | (settled & (side * (limits - centre[which]) > 0)))).tolist():
        limits[i] = side[i] * _most(target, maxima, partial(signed, i), seeds, cutoff)
    return limits.reshape(2, -1) + 0.0  # Not -0.


def _most(
    target: Target, maxima: Maxima, quantity: Callable[[Array], Array], seeds: Array, cutoff: Array
) -> float:
    """A search that starts at the end of a log or a logit stays there, so others start off those ends."""
    found = _constrained(target, maxima, quantity, seeds, cutoff)
    order = np.argsort(-quantity(seeds))
    ended = ((seeds <= target.floor) | (seeds >= target.ceiling))[order]
    others = order[(ended[0] & ~ended).any(1)][:_MOST_RESTARTS]
    for i in others if np.isfinite(found) else ():
        found = np.fmax(found, _constrained(target, maxima, quantity, seeds[[i]], cutoff))
    return found


def _farthest_within(target: Target, centre: Array, steps: Array, level: Array) -> Array:
    """By bisection, how far each step, or up to twice that, can go with the density still at the `level`."""
    share = np.zeros((len(steps), 1))
    for more in 0.5 ** np.arange(8):
        points = np.clip(centre + (share + more) * steps, target.lower, target.upper)
        share += more * (target.logp_at(points) >= level)[:, None]
    return centre + share * steps


def _constrained(
    target: Target, maxima: Maxima, quantity: Callable[[Array], Array], seeds: Array, cutoff: Array
) -> float:
    """The most that a quantity can be within the region, by SLSQP from the best of some points in it."""
    values = np.nan_to_num(quantity(seeds), nan=-np.inf, posinf=np.inf, neginf=-np.inf)
    best, basis = values.max(), maxima.basis[0]
    if not np.isfinite(best) or not (scale := np.ptp(values[np.isfinite(values)]) or abs(best)):
        return np.nan if np.isnan(quantity(seeds)).all() else best
    start = np.clip(seeds[values.argmax()], target.lower[0], target.upper[0])
    level = maxima.logp[0] - np.squeeze(cutoff) ** 2 / 2
    centre, root = maxima.point[0], maxima.root[0]
    if (~target.curved & (np.abs(start - centre) > PLATEAU / 2 * spreads(maxima)[0])).any():
        # No search can start so far along a plateau, but a quantity may have run off there, or died away.
        nearby = quantity(np.vstack([centre, centre + _DIFFERENCE * root.T]))
        error = np.linalg.norm(nearby[1:] - nearby[0]) / _DIFFERENCE
        return np.inf if best > nearby[0] + _RUN_OFF * error else 0.0 if best == 0 else np.nan
    steps = _DIFFERENCE * np.vstack([basis.T, -basis.T, np.zeros(len(basis))])

    def point(z: Array) -> Array:
        return np.clip(start + basis @ z, target.lower[0], target.upper[0])

    def loss(z: Array) -> tuple[float, Array]:
        around = -quantity(point(z) + steps) / scale
        return around[-1], np.subtract(*around[:-1].reshape(2, -1)) / (2 * _DIFFERENCE)

    def surplus(z: Array) -> Array:
        return max(target.logp_at(point(z)[None])[0] - level, _LEAST_SURPLUS)

    def surplus_gradient(z: Array) -> Array:
        return target.logp_and_gradient_each(point(z)[None], ONLY)[1][0] @ basis

    walls = np.r_[start - target.lower[0], target.upper[0] - start]
    normals = np.vstack([basis, -basis])[np.isfinite(walls)]
    constraints = [
        {"type": "ineq", "fun": surplus, "jac": surplus_gradient},
        {"type": "ineq", "fun": lambda z: walls[np.isfinite(walls)] + normals @ z, "jac": lambda _: normals},
    ][: 1 + bool(len(normals))]
    search = partial(minimize, loss, jac=True, method="SLSQP", constraints=constraints)
    found = search(0 * start, options={"ftol": _SLSQP_TOLERANCE, "maxiter": 200})
    if found.status == _NO_DESCENT:  # Rounding can stall it at the limit, which a fresh start confirms.
        found = search(found.x, options={"ftol": SETTLED**2, "maxiter": 200})
    value = -found.fun * scale
    if surplus(found.x) > -UNFINISHED and value > best + _UNBOUNDED * max(scale, abs(best)):
        return np.inf
    # With one coordinate the start is often the limit itself, and SLSQP then reports that it cannot move.
    settled = found.success or (len(start) == 1 and abs(found.x[0]) < SETTLED)
    return max(value, best) if settled and surplus(found.x) > -(SETTLED**1.5) else np.nan
