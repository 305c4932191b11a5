"""Other local maxima of a likelihood that the data do not reject, which leave its confidence region in pieces."""

from collections.abc import Iterator

import numpy as np

from bayesest.core.arrays import Array
from bayesest.inference import profile
from bayesest.inference.coordinates import JOINT, Coordinates
from bayesest.inference.newton import Maxima, maximize
from bayesest.inference.search import distance
from bayesest.inference.target import Target

_ROUGH, _MOST_STEPS = 1e-8, 30
"""A maximum's log-likelihood is needed to about this, and one that takes more Newton steps is none."""
_APART = 0.5
"""In sds at the global maximum."""


def _rivals(coordinates: Coordinates, target: Target, maxima: Maxima, cutoff: Array) -> Iterator[Maxima]:
    """From each of the family's starts that leads to one. A member that has none keeps its global maximum."""
    problem, rows = coordinates.problem, np.arange(len(maxima.point))
    repeats = problem.is_local.any() or problem.plateaus  # Copies under other labels, or no maxima at all.
    if repeats or len(starts := problem.starts()) < 2:
        return
    each, points = np.tile(rows, len(starts)), np.vstack([coordinates.of(start) for start in starts])
    found = maximize(target, each, points, maxima.basis[each], tolerance=_ROUGH, steps=_MOST_STEPS)
    drop = 2 * (maxima.logp[each] - found.logp)
    kept = found.converged & (drop < np.broadcast_to(cutoff, len(rows))[each] ** 2)
    kept &= distance(maxima.basis[each], found.point - maxima.point[each]) > _APART
    for guard in problem.guards:
        kept &= ~guard.stops(target.values(found.point[:, None], each)[:, 0], each)
    for at in np.arange(len(each)).reshape(-1, len(rows)):
        if kept[at].any():
            yield maxima.joined(found)[np.where(kept[at], len(rows) + at, rows)]


@np.errstate(all="ignore")
def spanning(
    coordinates: Coordinates, target: Target, maxima: Maxima, points: Array, indices: Array, cutoff: Array
) -> Array:
    """The `points` of `profile.coordinate_limits`, moved out so that they span the pieces around other maxima too."""
    own = np.arange(len(indices))
    for rival in _rivals(coordinates, target, maxima, cutoff):
        if (outside := _outside(rival, points, indices)).any():
            left = np.sqrt(cutoff**2 - 2 * (maxima.logp - rival.logp))
            theirs = profile.coordinate_limits(target, rival, indices, left)
            gains = (theirs - points)[:, :, own, indices] * [[-1], [1]]
            farther = outside[:, None, None] & ~(gains <= 0) & np.isfinite(points[:, :, own, indices])
            points = np.where(farther[..., None], theirs, points)
    return points


def _outside(rival: Maxima, points: Array, indices: Array) -> Array:
    lower, upper = points[:, :, np.arange(len(indices)), indices].swapaxes(0, 1)
    return ((rival.point[:, indices] < lower) | (rival.point[:, indices] > upper)).any(1)


@np.errstate(all="ignore")
def in_pieces(coordinates: Coordinates, target: Target, maxima: Maxima, cutoff: Array) -> Array:
    """The members with a local maximum that is not rejected, yet lies outside the limits around their highest."""
    indices, split = np.flatnonzero(coordinates.kinds != JOINT), np.zeros(len(maxima.point), dtype=bool)
    if indices.size and (rivals := list(_rivals(coordinates, target, maxima, cutoff))):
        points = profile.coordinate_limits(target, maxima, indices, cutoff)
        split = np.any([_outside(rival, points, indices) for rival in rivals], axis=0)
    return split
