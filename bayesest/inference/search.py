"""Find every mode of a posterior: start from the data's estimates and from the priors' centres."""

import itertools
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bayesest.core.arrays import Array, apply
from bayesest.inference import rounding
from bayesest.inference.coordinates import FREE, JOINT, ROUGH_INFINITY, Coordinates
from bayesest.inference.newton import EXACT_MODE, ROUGH_MODE, Maxima, Status, maximize
from bayesest.inference.problem import Problem
from bayesest.inference.quasi_newton import approach
from bayesest.inference.target import Target

_MOST_SINGLY, _MOST_SEARCHES = 30, 200
"""Caps on the coordinates that jump to their priors' centres alone, and on the searches for one member."""
_STEPS_AMONG_KINKS = 8
"""A sampler wants the overall curvature, so its search ignores kinks, and would circle one for ever."""
_STEPS_WITH_EFFECTS = 60
"""Each takes many integrals, and a search that needs more has left the region where those are accurate."""
_COSTLY, _COSTLY_MODE = 100_000, 1e-14
"""Beyond the first, in rows times coordinates, a mode is found to the second, in squared sds, and not to rounding."""
_MOST_IMAGES = 6
_TIE, _TIE_SHARE = 1e-6, 1e-12
"""The absolute and the relative tolerance within which log densities are equal."""
_APART = 0.02
"""Maxima that are more standard deviations apart than this are different ones."""
_LEAST_INFORMATION = 1e-15
"""This share of each column's size is added to the information's root, so that it can be inverted."""
_ROUGH = 1e-2
"""The Newton decrement that is close enough for the start of another search."""
_FINE_DIFFERENCE = 1e-7
"""In sds. Where a vague prior meets a steep fall in the likelihood, the curvature changes over a tiny distance."""
_KINK_WIDTH = 2
"""A mode on a prior's kink has an sd of at most this many of that prior's scales."""
_WORTH_VARYING = 25
"""The neighbours of a mode this much lower in log density than the best are not searched."""
_FAR_BELOW = 30
"""A start this much lower in log density than the best mode is no mirror image of it."""


@dataclass(frozen=True)
class Search:
    """The end of each search, and for each member and start, which search that was."""

    maxima: Maxima
    index: Array
    """With the axes (member, start); -1 where a member did not need the start."""
    logps: Array
    """The log density at each point. For sampling, that of a search that found no mode is back at its start."""

    def table(self, values: Array) -> Array:
        return np.where(self.index >= 0, values[self.index], -np.inf)

    def best(self, ignored: Array = False) -> tuple[Maxima, Array]:
        """Each member's highest mode, and whether another is just as high elsewhere, `ignored` coordinates aside.

        It has not converged if any search got clearly higher without converging.
        """
        maxima = self.maxima
        tie = _TIE + _TIE_SHARE * np.abs(np.nan_to_num(maxima.logp))
        ranks = self.table(maxima.logp + tie * maxima.converged)
        chosen = np.take_along_axis(self.index, ranks.argmax(1)[:, None], 1)
        rivals = self.table(np.where(maxima.converged, maxima.logp, -np.inf)) >= (maxima.logp - tie)[chosen]
        gaps = np.where(ignored, 0, maxima.point[self.index] - maxima.point[chosen])
        apart = distance(maxima.basis[chosen], gaps) > _APART
        return maxima[chosen[:, 0]], (rivals & apart).any(1) & maxima.converged[chosen[:, 0]]


@np.errstate(all="ignore")
def distance(basis: Array, gap: Array) -> Array:
    """The length of a gap, in standard deviations."""
    scale = np.abs(basis).max(-1)
    return np.linalg.norm(
        apply(np.linalg.pinv(np.nan_to_num(basis / scale[..., None])), gap / scale), axis=-1
    )


def first_basis(coordinates: Coordinates, packed: Array) -> Array:
    """A guess at the directions and lengths of one standard deviation."""
    problem = coordinates.problem
    basis = np.eye(len(coordinates.kinds)) * (0.5 / np.sqrt(np.maximum(problem.counts, 1)))[:, None, None]
    scales = problem.joint_scales[:, coordinates.columns, None]
    basis = np.where(np.isnan(scales), basis, scales * np.eye(len(coordinates.kinds)))
    with np.errstate(all="ignore"):
        roots = problem.information_roots(packed)
    for name in roots.keys() - problem.unconstrained_shapes.keys():
        span, root = coordinates.spans[name], np.nan_to_num(roots[name], posinf=1)
        root = np.broadcast_to(root, (problem.size, *root.shape[1:]))
        floor = np.where(root.any(1), _LEAST_INFORMATION * np.abs(root).max(1, initial=0), 1)
        widths = np.array([geometry.scale for geometry in problem.geometries[problem.columns[name]]])
        prior = np.eye(len(widths)) * np.maximum(floor, 1 / widths)[:, None]
        block = np.linalg.inv(np.linalg.qr(np.hstack([root, prior]), "r"))
        basis[:, span, span] = np.where(
            (coordinates.kinds[span] == FREE)[:, None], block, basis[:, span, span]
        )
    return basis


@np.errstate(all="ignore")
def inside(problem: Problem, packed: Array) -> Array:
    """Packed values, moved strictly inside the supports where they are not."""
    lower, upper = problem.supports
    margin = np.fmin((upper - lower) / 10, [geometry.scale / 3 for geometry in problem.geometries])
    edge = np.where(packed > lower, upper, lower)
    margin = np.where(
        np.isfinite(margin), margin, np.where(np.isfinite(edge) & (edge != 0), np.abs(edge) / 10, 1)
    )
    moved = np.where(
        np.isfinite(edge), edge + np.where(packed > lower, -margin, margin), np.maximum(lower, 0) + 30
    )
    return np.where((packed > lower) & (packed < upper), packed, moved)


def _start_point(coordinates: Coordinates, target: Target, packed: Array) -> Array:
    """The coordinates of a start. Only a search for a mode may start at an endpoint of the domain."""
    point = coordinates.of(packed)
    moved = coordinates.scalar(inside(coordinates.problem, packed)[:, coordinates.columns])
    reachable = np.where(point > 0, target.upper == target.ceiling, target.lower == target.floor)
    keep = (np.isinf(point) & reachable & (not coordinates.sampling)) | (coordinates.kinds == JOINT)
    return np.clip(np.where(keep, point, moved), target.lower, target.upper)


def _symmetric_images(problem: Problem, packed: Array) -> Array:
    """Packed values with signs changed, or with the first two components of some variables switched."""
    signed = problem.supports[0][0] < 0
    images = [np.where(signs, -packed, packed) for signs in (signed, *np.diag(signed)[signed][:_MOST_SINGLY])]
    for length in {n for v in problem.variables for n in v.shape if n > 1}:
        order, swap = np.arange(problem.width), np.r_[1, 0, 2:length]
        for v in (v for v in problem.variables if length in v.shape):
            at = problem.columns[v.name]
            order[at] = order[at].reshape(v.shape).take(swap, v.shape.index(length)).ravel()
        images.append(packed[order])
    return np.array(images)


def _conflicts(coordinates: Coordinates, packed: Array) -> list[tuple[Array, Array, list[int]]]:
    """For each mode of the priors: its centre, where the data point elsewhere, and what may jump there alone."""
    problem = coordinates.problem
    geometries = [problem.geometries[column] for column in coordinates.columns]
    scalars = [coordinates.spans[v.name].start for v in problem.variables if not v.axes]
    conflicts = []
    for mode in range(max(len(geometry.centres) for geometry in geometries)):
        centres = np.array([o.centres[mode] if mode < len(o.centres) else np.nan for o in geometries])
        scales = np.array([o.scale if len(o.centres) == 1 else 0 for o in geometries])
        point = coordinates.scalar(centres[None])
        apart = (np.abs(packed[:, coordinates.columns] - centres) > scales) & np.isfinite(point)
        singly = [
            i
            for i in np.flatnonzero(apart.any(0)).tolist()
            if i in scalars or geometries[i].tail < np.inf or len(geometries[i].centres) > 1
        ]
        conflicts.append((np.broadcast_to(point, apart.shape), apart, singly[:_MOST_SINGLY]))
    return conflicts


def _search_from(
    coordinates: Coordinates,
    target: Target,
    tolerance: float,
    rows: Array,
    point: Array,
    basis: Array,
    pinned: Array,
) -> Maxima:
    """Maximise over the coordinates that are not pinned, and then over all of them."""
    problem, sampling = coordinates.problem, coordinates.sampling
    if (some := pinned.any(1) & ~pinned.all(1)).any():
        point[some] = maximize(target, rows[some], point[some], basis[some], pinned[some], _ROUGH, 30).point
    steps: dict[str, Any] = {"steps": _STEPS_AMONG_KINKS} if sampling and problem.kinks else {}
    steps = {"steps": _STEPS_WITH_EFFECTS} if problem.latent else steps
    if _is_costly(problem, target):
        maxima = _sparingly(target, rows, point, basis, max(tolerance, _COSTLY_MODE), **steps)
    else:
        only_best = problem.size > 1 and problem.is_flat and not (sampling or problem.guards)
        needed = partial(_near_best, rows) if only_best else None
        maxima = maximize(target, rows, point, basis, tolerance=tolerance, needed=needed, **steps)
    if not (sampling or problem.is_flat) and (at := np.flatnonzero(maxima.status == Status.SINGULAR)).size:
        again = maximize(target, rows[at], maxima.point[at], basis[at], steps=60, delta=_FINE_DIFFERENCE)
        maxima[at[again.converged]] = again[again.converged]
    maxima = maxima if problem.has_rules else maxima.without_ridges()
    if sampling:
        # A funnel has mass but no mode, and the start is nearer to that mass than the search's end is.
        maxima.status[(np.abs(maxima.point) >= -target.floor).any(1)] = Status.DIVERGING
        lost = ~maxima.converged
        maxima.point[lost], maxima.basis[lost] = point[lost], basis[lost]
        # A prior's kink has no curvature, and a mode on it would seem far wider and heavier than it is.
        widths = np.array([problem.geometries[column].scale for column in coordinates.columns])
        excess = np.linalg.norm(maxima.basis, axis=2) / (_KINK_WIDTH * widths)
        on_kink = maxima.held & (coordinates.kinds == FREE)
        maxima.basis /= np.where(on_kink, np.fmax(excess, 1), 1)[..., None]
    return maxima


def _near_best(rows: Array, maxima: Maxima) -> Array:
    """For each search, the log density that would tie with the highest of its member's."""
    best = np.full(rows.max() + 1, -np.inf)
    np.maximum.at(best, rows, maxima.logp)
    return best[rows] - _TIE - _TIE_SHARE * np.abs(best[rows])


def _is_costly(problem: Problem, target: Target) -> bool:
    """Whether a smooth problem's Hessians take most of the time."""
    if problem.size > 1 or target.kinks.shape[-1]:
        return False
    return not problem.latent.is_cheap if problem.latent else target.length * problem.dimension > _COSTLY


def _sparingly(
    target: Target, rows: Array, start: Array, basis: Array, tolerance: float, **steps: Any
) -> Maxima:
    """`maximize` after BFGS steps, and only once for starts that those bring to the same point."""
    point, basis = approach(target, rows, start, basis, tolerance / 10)
    same = distance(basis[:, None], point - point[:, None]) < _APART if len(rows) > 1 else [[True]]
    firsts, which = np.unique(np.argmax(same | np.eye(len(rows), dtype=bool), axis=1), return_inverse=True)
    return maximize(target, rows[firsts], point[firsts], basis[firsts], tolerance=tolerance, **steps)[which]


def search(
    coordinates: Coordinates, target: Target, starts: list[Array], tolerance: float = EXACT_MODE
) -> Search:
    """Search from every packed start, from the priors' centres and, with no rules, from mirror images."""
    problem, sampling = coordinates.problem, coordinates.sampling
    everyone = np.arange(problem.size)
    points = [_start_point(coordinates, target, start) for start in starts]
    bases = [first_basis(coordinates, target.values(x[:, None], everyone)[:, 0]) for x in points]
    free = np.zeros(points[0].shape, dtype=bool)
    run = partial(_search_from, coordinates, target, tolerance)
    trials = [(everyone, point, basis, free) for point, basis in zip(points, bases, strict=True)]
    conflicts = _conflicts(coordinates, starts[0])
    for centres, apart, singly in conflicts:
        together = [apart] if len(singly) != 1 or apart.any(0).sum() > 1 else []
        for pinned in [*(apart & (np.arange(apart.shape[1]) == i) for i in singly), *together]:
            some = np.flatnonzero(pinned.any(1))
            trials.append((some, np.where(pinned, centres, points[0])[some], bases[0][some], pinned[some]))
    rows, *first = (np.concatenate(arrays) for arrays in zip(*trials, strict=True))
    maxima = run(rows, *first)
    for centres, apart, singly in conflicts:
        tried: set[tuple] = set()
        while len(singly) > 1 and (
            more := _neighbours(maxima, rows, points[0], centres, apart, singly, tried)
        ):
            some, pinned = (np.array(column) for column in zip(*more, strict=True))
            found = run(some, np.where(pinned, centres[some], points[0][some]), bases[0][some], pinned)
            maxima, rows = maxima.joined(found), np.r_[rows, some]
    if not problem.has_rules and maxima.converged.any():
        if not sampling and (stuck := rounding.stuck(target, maxima)).any():
            at = np.flatnonzero(stuck.any(1))
            back = np.where(stuck, np.log(ROUGH_INFINITY), maxima.point)[at]
            maxima[at] = run(rows[at], back, bases[0][rows[at]], free[rows[at]])
        lost = rounding.lost(target, maxima)
        maxima.logp[lost], maxima.status[lost & maxima.converged] = -np.inf, Status.DIVERGING
        best = maxima[np.where(maxima.converged, maxima.logp, -np.inf).argmax(keepdims=True)]
        images = coordinates.of(_symmetric_images(problem, target.values_at(best.point)[0]))
        plausible = (target.logp_at(images) > best.logp - _FAR_BELOW) & (images != best.point).any(1)
        images = images[plausible][:_MOST_IMAGES]
        if (count := len(images)) and not problem.is_local.all():  # Or its own starts have chosen the labels.
            first_member = np.zeros(count, dtype=int)
            found = run(first_member, images, best.basis[first_member], free[first_member])
            maxima, rows = maxima.joined(found), np.r_[rows, first_member]
    if problem.resolution.any():  # Such coordinates give the same values at several points: one mode.
        own = coordinates.of_joint(target.values(maxima.point[:, None], rows)[:, 0])
        maxima.point = np.where(coordinates.kinds == JOINT, own, maxima.point)
    if problem.guards and not sampling:  # A maximum on one counts only if there is no other.
        values = target.values(maxima.point[:, None], rows)[:, 0]
        resting = np.any([guard.stops(values, rows) for guard in problem.guards], axis=0)
        maxima.logp[resting & np.isin(rows, rows[maxima.converged & ~resting])] = -np.inf
    order = np.argsort(rows, kind="stable")
    counts = np.bincount(rows)
    index = np.full((problem.size, counts.max()), -1)
    index[np.arange(counts.max()) < counts[:, None]] = order
    logps = maxima.logp.copy()
    if sampling and (lost := ~maxima.converged & (logps > -np.inf)).any():
        logps[lost] = target.logp(maxima.point[lost, None], rows[lost])[:, 0]
    return Search(maxima, index, logps)


def _neighbours(
    maxima: Maxima,
    rows: Array,
    own: Array,
    centres: Array,
    apart: Array,
    singly: list[int],
    tried: set[tuple],
) -> list[tuple[int, Array]]:
    """Untried sets of coordinates to put at their priors' centres, one change away from a mode found.

    Where several heavy-tailed priors each have a mode, every combination may be a mode.
    """
    stayed = apart[rows] & (np.abs(maxima.point - centres[rows]) < np.abs(maxima.point - own[rows]))
    tried.update((row, pattern.tobytes()) for row, pattern in zip(rows, stayed, strict=True))
    logps = np.where(maxima.converged, maxima.logp, -np.inf)
    more = []
    for row in np.unique(rows[stayed.any(1)]):
        mine = np.flatnonzero(rows == row)
        mine = mine[np.argsort(-logps[mine])]
        room = _MOST_SEARCHES - len(mine)
        if (stayed[mine] == stayed[mine[0]]).all():
            continue
        for at, i in itertools.product(mine[logps[mine] > logps[mine[0]] - _WORTH_VARYING], singly):
            pattern = stayed[at] ^ (apart[row] & (np.arange(apart.shape[1]) == i))
            if room > 0 and (row, pattern.tobytes()) not in tried:
                tried.add((row, pattern.tobytes()))
                more.append((row, pattern))
                room -= 1
                if room % len(singly) == 0:  # Look again before going on, in case one of these is higher.
                    break
    return more


def located(problem: Problem) -> tuple[Coordinates, Target, Search]:
    """The density that samplers see, and its local modes."""
    coordinates = Coordinates(problem, sampling=True)
    target = coordinates.target()
    return coordinates, target, search(coordinates, target, problem.starts(), ROUGH_MODE)
