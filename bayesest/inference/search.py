"""Find every hump of a posterior: start from the data's estimates and from the priors' centres."""

import itertools
from dataclasses import dataclass

import numpy as np

from bayesest.core.arrays import Array, apply
from bayesest.inference.coordinates import FREE, JOINT, Coordinates
from bayesest.inference.newton import Peaks, climb
from bayesest.inference.target import Target

_MOST_SINGLY, _MOST_CLIMBS = 30, 200


@dataclass(frozen=True)
class Search:
    """The end of each climb, and for each member and start, which climb that was."""

    peaks: Peaks
    index: Array
    """With the axes (member, start); -1 where a member did not need the start."""

    def table(self, values: Array) -> Array:
        return np.where(self.index >= 0, values[self.index], -np.inf)

    def best(self) -> tuple[Peaks, Array]:
        """Each member's highest peak, and whether another, elsewhere, is just as high.

        It has not converged if any climb got clearly higher without converging.
        """
        peaks = self.peaks
        tie = 1e-6 + 1e-12 * np.abs(np.nan_to_num(peaks.height))
        ranks = self.table(peaks.height + tie * peaks.converged)
        chosen = np.take_along_axis(self.index, ranks.argmax(1)[:, None], 1)
        rivals = self.table(np.where(peaks.converged, peaks.height, -np.inf)) >= (peaks.height - tie)[chosen]
        apart = distance(peaks.basis[chosen], peaks.point[self.index] - peaks.point[chosen]) > 0.02
        return peaks[chosen[:, 0]], (rivals & apart).any(1) & peaks.converged[chosen[:, 0]]


@np.errstate(all="ignore")
def distance(basis: Array, gap: Array) -> Array:
    """The length of a gap, in standard deviations."""
    scale = np.abs(basis).max(-1)
    return np.linalg.norm(
        apply(np.linalg.pinv(np.nan_to_num(basis / scale[..., None])), gap / scale), axis=-1
    )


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
            floor = np.where(root.any(1), 1e-15 * np.abs(root).max(1, initial=0), 1)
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
        margin = np.fmin((upper - lower) / 10, [outlines[column].scale / 3 for column in columns])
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


def _conflicts(coordinates: Coordinates, packed: Array) -> list[tuple[Array, Array, list[int]]]:
    """For each hump of the priors: its centre, where the data point elsewhere, and what may jump there alone."""
    priors = coordinates.problem.scalar_priors()
    outlines = [priors[column].outline for column in coordinates.columns]
    conflicts = []
    for hump in range(max(len(outline.centres) for outline in outlines)):
        centres = np.array([o.centres[hump] if hump < len(o.centres) else np.nan for o in outlines])
        scales = np.array([o.scale if len(o.centres) == 1 else 0 for o in outlines])
        point = coordinates.scalar(centres[None])
        apart = (np.abs(packed[:, coordinates.columns] - centres) > scales) & np.isfinite(point)
        singly = [
            i
            for i in np.flatnonzero(apart.any(0)).tolist()
            if not coordinates.parameters[i].dims or outlines[i].tail < np.inf or len(outlines[i].centres) > 1
        ]
        conflicts.append((np.broadcast_to(point, apart.shape), apart, singly[:_MOST_SINGLY]))
    return conflicts


def search(coordinates: Coordinates, target: Target, sampling: bool, tolerance: float) -> Search:
    """Climb from every start."""
    problem, everyone = coordinates.problem, np.arange(coordinates.problem.size)
    with np.errstate(all="ignore"):
        starts = [problem.pack(start) for start in problem.family.starts(problem.stats, problem.priors)]
    points = [_inside(coordinates, target, start, sampling) for start in starts]
    bases = [first_basis(coordinates, x, target.values(x[:, None], everyone)[:, 0]) for x in points]
    free = np.zeros(points[0].shape, dtype=bool)

    def run(rows: Array, point: Array, basis: Array, pinned: Array) -> Peaks:
        """Let the other coordinates settle around the pinned ones, then let those go."""
        if (some := pinned.any(1) & ~pinned.all(1)).any():
            point[some] = climb(target, rows[some], point[some], basis[some], pinned[some], 1e-2, 30).point
        peaks = climb(target, rows, point, basis, tolerance=tolerance)
        if (
            sampling
        ):  # A funnel has mass but no mode. The start is a better guide to it than where the climb ended.
            lost = ~peaks.converged | (np.abs(peaks.point) >= -target.floor).any(1)
            peaks.point[lost], peaks.basis[lost], peaks.converged[lost] = point[lost], basis[lost], False
        return peaks

    trials = [(everyone, point, basis, free) for point, basis in zip(points, bases, strict=True)]
    conflicts = _conflicts(coordinates, starts[0])
    for centres, apart, singly in conflicts:
        together = [apart] if len(singly) != 1 or apart.any(0).sum() > 1 else []
        for pinned in [*(apart & (np.arange(apart.shape[1]) == i) for i in singly), *together]:
            some = np.flatnonzero(pinned.any(1))
            trials.append((some, np.where(pinned, centres, points[0])[some], bases[0][some], pinned[some]))
    rows, *first = (np.concatenate(arrays) for arrays in zip(*trials, strict=True))
    peaks = run(rows, *first)
    for centres, apart, singly in conflicts:
        tried: set[tuple] = set()
        while len(singly) > 1 and (
            more := _neighbours(peaks, rows, points[0], centres, apart, singly, tried)
        ):
            some, pinned = (np.array(column) for column in zip(*more, strict=True))
            found = run(some, np.where(pinned, centres[some], points[0][some]), bases[0][some], pinned)
            peaks, rows = peaks.joined(found), np.r_[rows, some]
    if problem.floors and not sampling:  # A maximum on a floor counts only where there is no other.
        values = problem.unpack(target.values(peaks.point[:, None], rows)[:, 0])
        for name in problem.floors.keys() & {u.name for u in problem.unknowns}:
            resting = values[name] <= problem.floors[name][rows] * (1 + 1e-9)
            peaks.height[resting & np.isin(rows, rows[peaks.converged & ~resting])] = -np.inf
    order = np.argsort(rows, kind="stable")
    counts = np.bincount(rows)
    index = np.full((problem.size, counts.max()), -1)
    index[np.arange(counts.max()) < counts[:, None]] = order
    return Search(peaks, index)


def _neighbours(
    peaks: Peaks, rows: Array, own: Array, centres: Array, apart: Array, singly: list[int], tried: set[tuple]
) -> list[tuple[int, Array]]:
    """Untried sets of coordinates to put at their priors' centres, one change away from a high peak.

    Where several heavy-tailed priors each have a hump, every combination may be a mode.
    """
    stayed = apart[rows] & (np.abs(peaks.point - centres[rows]) < np.abs(peaks.point - own[rows]))
    tried.update((row, pattern.tobytes()) for row, pattern in zip(rows, stayed, strict=True))
    heights = np.where(peaks.converged, peaks.height, -np.inf)
    more = []
    for row in np.unique(rows[stayed.any(1)]):
        mine = np.flatnonzero(rows == row)
        mine = mine[np.argsort(-heights[mine])]
        room = _MOST_CLIMBS - len(mine)
        if (stayed[mine] == stayed[mine[0]]).all():
            continue
        for at, i in itertools.product(mine[heights[mine] > heights[mine[0]] - 25], singly):
            pattern = stayed[at] ^ (apart[row] & (np.arange(apart.shape[1]) == i))
            if room > 0 and (row, pattern.tobytes()) not in tried:
                tried.add((row, pattern.tobytes()))
                more.append((row, pattern))
                room -= 1
                if room % len(singly) == 0:  # Look again before going on, in case one of these is higher.
                    break
    return more
