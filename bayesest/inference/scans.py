"""The peaks along a coordinate that has many, such as a period or a change point.

Scattered starts seldom have both that coordinate and all the others near the highest peak. So it is scanned, and the
others follow it: a rough profile, whose highest peaks are then climbed.
"""

import numpy as np

from bayesest.core.arrays import Array
from bayesest.inference.coordinates import Coordinates, natural_target
from bayesest.inference.newton import LONGEST, ROUGH_MODE, Maxima, maximize
from bayesest.inference.search import distance, first_basis, inside
from bayesest.inference.target import ONLY, Target

_GLANCED = 64
"""This many points along a coordinate show whether it has a valley."""
_ROUNDING = 1e-9
"""A valley is deeper than this share of the log density. It may be very shallow at a start whose amplitude is small."""
_CLIMBED, _MOST_STEPS = 24, 40
"""How many of a scan's peaks are climbed, and for how many Newton steps."""
_ROUNDS = 3
"""A higher peak along one coordinate may show a higher one along another, so the scans are repeated from there."""
_APART = 0.5
"""In sds, between different peaks."""
_NEGLIGIBLE = 15
"""A peak this much lower in log density than the highest affects neither a limit nor a mean."""


@np.errstate(all="ignore")
def peaks(coordinates: Coordinates, starts: Array, trials: Array) -> Array:
    """Packed local maxima, highest first, if the likelihood has valleys over the range of the packed `trials`."""
    target, starts = coordinates.target(), inside(coordinates.problem, starts)
    points, grids = coordinates.of(starts), [np.unique(x[np.isfinite(x)]) for x in coordinates.of(trials).T]
    likelihood = natural_target(coordinates.problem)  # The slope of a prior or a Jacobian may hide a valley.

    def has_valley(index: int) -> bool:
        grid = grids[index][:: -(-len(grids[index]) // _GLANCED)]
        lines = np.vstack([_along(x, index, grid) for x in points[:2]])
        return _dips(likelihood.logp_at(target.values_at(lines)).reshape(-1, len(grid)))

    wavy = [i for i, grid in enumerate(grids) if grid.size and has_valley(i)]
    if not wavy or target.density.gradient is None:
        return starts[:0]
    found = _climbed(target, points, np.vstack([first_basis(coordinates, x[None]) for x in starts]))
    for _ in range(_ROUNDS):
        best = found[[np.lexsort((found.logp, found.converged))[-1]]]
        for index in wavy:
            tops = _tops(target, best, index, grids[index])
            found = found.joined(_climbed(target, tops, best.basis.repeat(len(tops), axis=0)))
        if not (found.logp[found.converged] > best.logp + 10 * ROUGH_MODE).any():
            break
    found = found[found.converged]
    found = found[np.argsort(-found.logp, kind="stable")]
    repeated = np.triu(distance(found.basis[:, None], found.point - found.point[:, None]) < _APART, 1).any(0)
    kept = ~repeated & (found.logp > found.logp[:1] - _NEGLIGIBLE)
    return target.values_at(found.point[kept][:_CLIMBED]) if kept.any() else starts[:0]


def _along(point: Array, index: int, grid: Array) -> Array:
    return np.where(np.arange(len(point)) == index, grid[:, None], point)


def _dips(logps: Array) -> bool:
    rim = np.minimum(np.maximum.accumulate(logps, 1), np.maximum.accumulate(logps[:, ::-1], 1)[:, ::-1])
    return bool((rim - logps > _ROUNDING * np.abs(logps)).any())


def _climbed(target: Target, points: Array, bases: Array) -> Maxima:
    rows = ONLY.repeat(len(points))
    return maximize(target, rows, points, bases, tolerance=ROUGH_MODE, steps=_MOST_STEPS).without_ridges()


def _tops(target: Target, mode: Maxima, index: int, grid: Array) -> Array:
    """The highest peaks of the profile, in which the other coordinates take a Newton step with the mode's curvature."""
    covariance = mode.basis[0] @ mode.basis[0].T
    covariance -= np.outer(covariance[index], covariance[index]) / covariance[index, index]
    points = _along(mode.point[0], index, grid)
    [before], [gradient] = target.logp_and_gradient(points[None], ONLY)
    step = gradient @ covariance * (np.arange(len(covariance)) != index)
    moved = points + step / np.maximum(1, np.abs(step * target.curved).max(1, keepdims=True) / LONGEST)
    after = target.logp_at(moved)
    points, logps = np.where((after > before)[:, None], moved, points), np.maximum(before, after)
    beside = np.pad(logps, 1, constant_values=-np.inf)
    is_top = (logps > beside[:-2]) & (logps >= beside[2:])
    return points[np.lexsort((-logps, ~is_top))[: np.clip(is_top.sum(), 1, _CLIMBED)]]
