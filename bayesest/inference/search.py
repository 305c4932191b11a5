"""Find every hump of a posterior: start from the data's estimates and from the priors' centres."""

from dataclasses import dataclass

import numpy as np

from bayesest.core.arrays import Array
from bayesest.inference.coordinates import FREE, JOINT, Coordinates
from bayesest.inference.newton import Peaks, climb
from bayesest.inference.target import Target

_MOST_SINGLY = 30


@dataclass(frozen=True)
class Search:
    """The end of each climb, and for each member and start, which climb that was."""

    peaks: Peaks
    index: Array
    """With the axes (member, start); -1 where a member did not need the start."""

    def table(self, values: Array) -> Array:
        return np.where(self.index >= 0, values[self.index], -np.inf)

    def best(self) -> Peaks:
        """Each member's highest peak. It has not converged if any climb got clearly higher."""
        peaks = self.peaks
        ranks = self.table(
            peaks.height
            + 1e-6 * peaks.converged
            + 1e-12 * np.abs(np.nan_to_num(peaks.height)) * peaks.converged
        )
        return peaks[np.take_along_axis(self.index, ranks.argmax(1)[:, None], 1)[:, 0]]


def first_basis(coordinates: Coordinates, point: Array, packed: Array) -> Array:
    """A guess at the directions and lengths of one standard deviation."""
    problem = coordinates.problem
    basis = np.eye(point.shape[1]) * (0.5 / np.sqrt(np.maximum(problem.stats["count"], 1)))[:, None, None]
    with np.errstate(all="ignore"):
        sharpness = problem.family.sharpness(problem.stats, problem.unpack(packed))
    priors = problem.scalar_priors()
    for u, span in coordinates.spans:
        if u.name in sharpness:
            size = len(u.free)
            root = sharpness[u.name] if u.shape else sharpness[u.name][:, None, None]
            root = np.broadcast_to(
                np.nan_to_num(root[..., u.free], posinf=1), (problem.size, root.shape[1], size)
            )
            floor = np.where(root.any(1), 1e-15 * np.abs(root).max(1), 1)
            widths = np.array([prior.outline.scale for prior in priors[u.columns]])
            block = np.linalg.inv(
                np.linalg.qr(np.hstack([root, np.eye(size) * np.maximum(floor, 1 / widths)[:, None]]), "r")
            )
            basis[:, span, span] = np.where(
                (coordinates.kinds[span] == FREE)[:, None], block, basis[:, span, span]
            )
    return basis


def _inside(coordinates: Coordinates, target: Target, packed: Array, sampling: bool) -> Array:
    """Coordinates of a start, moved inside the support if it is not."""
    problem, columns = coordinates.problem, coordinates.columns
    lower, upper = (limit[:, columns] for limit in problem.supports)
    outlines = [prior.outline for prior in problem.scalar_priors()]
    value = packed[:, columns]
    with np.errstate(all="ignore"):
        margin = np.fmin((upper - lower) / 10, [outlines[column].scale / 10 for column in columns])
        edge = np.where(value > lower, upper, lower)
        margin = np.where(
            np.isfinite(margin), margin, np.where(np.isfinite(edge) & (edge != 0), np.abs(edge) / 10, 1)
        )
        moved = np.where(
            np.isfinite(edge), edge + np.where(value > lower, -margin, margin), np.maximum(lower, 0) + 30
        )
    point = coordinates.of(packed)
    endpoint = (
        np.isinf(point)
        & (not sampling)
        & (np.where(point > 0, target.upper == target.ceiling, target.lower == target.floor))
    )
    keep = (value > lower) & (value < upper) | endpoint | (coordinates.kinds == JOINT)
    return np.clip(np.where(keep, point, coordinates.scalar(moved)), target.lower, target.upper)


def _conflicts(coordinates: Coordinates, packed: Array) -> list[tuple[Array, Array]]:
    """Sets of coordinates to put at their priors' centres, for the members whose data point elsewhere."""
    priors = coordinates.problem.scalar_priors()
    outlines = [priors[column].outline for column in coordinates.columns]
    trials = []
    for hump in range(max(len(outline.centres) for outline in outlines)):
        centres = np.array([o.centres[hump] if hump < len(o.centres) else np.nan for o in outlines])
        scales = np.array([o.scale if len(o.centres) == 1 else 0 for o in outlines])
        point = coordinates.scalar(centres[None])
        apart = (np.abs(packed[:, coordinates.columns] - centres) > scales) & np.isfinite(point)
        singly = [
            i
            for i in np.flatnonzero(apart.any(0))
            if not coordinates.parameters[i].dims or outlines[i].tail < np.inf or len(outlines[i].centres) > 1
        ]
        trials += [(apart & (np.arange(len(centres)) == i), point) for i in singly[:_MOST_SINGLY]]
        if len(singly) != 1 or apart.any(0).sum() > 1:
            trials.append((apart, point))
    return trials


def search(coordinates: Coordinates, target: Target, sampling: bool, tolerance: float) -> Search:
    """Climb from every start."""
    problem = coordinates.problem
    with np.errstate(all="ignore"):
        starts = [problem.pack(start) for start in problem.family.starts(problem.stats, problem.priors)]
    points = [_inside(coordinates, target, start, sampling) for start in starts]
    bases = [first_basis(coordinates, point, start) for point, start in zip(points, starts, strict=True)]
    pins = [np.zeros(points[0].shape, dtype=bool)] * len(points)
    needed = [np.ones(problem.size, dtype=bool)] * len(points)
    for pinned, centres in _conflicts(coordinates, starts[0]):
        points.append(np.where(pinned, centres, points[0]))
        bases.append(bases[0])
        pins.append(pinned)
        needed.append(pinned.any(1))
    chosen = np.stack(needed, axis=1)
    rows = np.nonzero(chosen)[0]
    point, basis, pinned = (np.stack(arrays, axis=1)[chosen] for arrays in (points, bases, pins))
    if (some := pinned.any(1) & ~pinned.all(1)).any():
        settled = climb(target, rows[some], point[some], basis[some], pinned[some], tolerance=1e-2, steps=30)
        point[some] = settled.point
    peaks = climb(target, rows, point, basis, tolerance=tolerance)
    return Search(peaks, np.where(chosen, np.cumsum(chosen).reshape(chosen.shape) - 1, -1))
