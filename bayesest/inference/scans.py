"""The peaks along a coordinate that has many, such as a period or a change point.

Scattered starts seldom have both that coordinate and all the others near the highest peak. So it is scanned, and the
others follow it: a rough profile, whose highest peaks are then climbed.
"""

from collections.abc import Callable

import numpy as np

from bayesest.core.arrays import Array
from bayesest.inference.coordinates import JOINT, ROUGH_INFINITY, Coordinates, natural_target
from bayesest.inference.newton import LONGEST, ROUGH_MODE, Maxima, maximize
from bayesest.inference.quasi_newton import approach
from bayesest.inference.search import distance, first_basis, inside
from bayesest.inference.target import ONLY, Target

type Loglik = Callable[[Array], Array]

_GLANCED = 64
"""This many points along a coordinate show whether the likelihood is concave, and whether the profile has a valley."""
_ROUNDING = 1e-9
"""As a share of the log density. Its ripples may be very shallow at a start whose amplitude is small."""
_VALLEY = 1e-2
"""Rough searches give the log density to within this."""
_FEW, _SHORT = 20, 4
"""With more coordinates than the first, variables that are longer than the second are not scanned."""
_CLIMBED, _MOST_STEPS = 24, 40
"""How many of a scan's peaks are climbed, and for how many Newton steps."""
_DEAR_CLIMBED, _DEAR_STEPS, _PER_SLOPE = 4, 6, 3
"""Likewise if each point takes an integral, after BFGS steps; and how many points each slope then gets."""
_CHEAP, _REFINING_STEPS = 50_000, 5
"""Up to the first, in rows times squared coordinates, a coarse profile gets the second number of steps."""
_ROUNDS = 3
"""A higher peak along one coordinate may show a higher one along another, so the scans are repeated from there."""
_APART = 0.5
"""In sds, between different peaks."""
_NEGLIGIBLE = 15
"""A peak this much lower in log density than the highest affects neither a limit nor a mean."""
_MEASURED, _SLIGHT = 200, 5
"""How many draws give the curvature; and how far below the best of them a peak that they missed does not matter."""


@np.errstate(all="ignore")
def peaks(coordinates: Coordinates, starts: Array, trials: Array, loglik: Loglik) -> Array:
    """Packed local maxima, highest first, if there are several over the range of the packed `trials`.

    Only coordinates in which `loglik` is not concave are scanned.
    """
    target, starts = coordinates.target(), inside(coordinates.problem, starts)
    points, grids = coordinates.of(starts), _grids(coordinates, trials)
    coarse = {i: _spaced(grid, _GLANCED) for i, grid in grids.items()}
    bent = [i for i in grids if not _is_concave(coordinates, loglik, points[:2], i, coarse[i])]
    if not bent or target.density.gradient is None:
        return starts[:0]
    dear = bool(coordinates.problem.latent)  # Each point takes an integral.
    bases = np.vstack([first_basis(coordinates, x[None]) for x in starts])
    found = _climbed(target, points, bases, dear)
    best = _highest(found)
    rough = {i: _profile(target, best.point[0], best.basis[0], i, coarse[i]) for i in bent}
    rough = rough if dear else {i: _refined(target, best, i, *rough[i]) for i in bent}
    # The slope of a prior or a Jacobian may hide a valley.
    likelihood = natural_target(coordinates.problem)
    if not (wavy := [i for i in bent if _has_valley(likelihood.logp_at(target.values_at(rough[i][0])))]):
        return starts[:0]
    for index in wavy:
        found = found.joined(_climbed(target, _tops(*rough[index]), best.basis, dear))
    for _ in range(_ROUNDS):
        best = _highest(found)
        for index in wavy:
            grid = grids[index]
            if dear:
                grid = _thinned(grid, loglik(target.values_at(_along(best.point[0], index, grid))))
            grid = np.union1d(grid, coarse[index])
            tops = _tops(*_profile(target, best.point[0], best.basis[0], index, grid))
            found = found.joined(_climbed(target, tops, best.basis, dear))
        if not found.logp.max() > best.logp[0] + _VALLEY:
            break
    return target.values_at(kept) if len(kept := _distinct(found)) else starts[:0]


@np.errstate(all="ignore")
def unvisited(
    coordinates: Coordinates, draws: Array, trials: Array, loglik: Loglik
) -> tuple[int, float] | None:
    """A column, and its value at a peak that matters and that lies beyond all of the packed `draws`."""
    target, grids = coordinates.target(), _grids(coordinates, trials)
    points, scanned = coordinates.of(_spaced(draws, _MEASURED)), list(grids)
    coarse = {i: _spaced(grid, _GLANCED) for i, grid in grids.items()}
    bent = [i for i in grids if not _is_concave(coordinates, loglik, points[:1], i, coarse[i])]
    if not bent or target.density.gradient is None:
        return None
    [logps], [gradients] = target.logp_and_gradient(points[None], ONLY)
    # The mean square of the gradient is the mean curvature.
    _, sizes, axes = np.linalg.svd(gradients[:, scanned] / np.sqrt(len(points)), full_matrices=False)
    centre, root = points[logps.argmax()], np.zeros((points.shape[1], len(sizes)))
    root[scanned] = axes.T / sizes
    for index in bent:
        grid = _thinned(grids[index], loglik(target.values_at(_along(centre, index, grids[index]))))
        tops, column = _tops(*_profile(target, centre, root, index, grid)), coordinates.columns[index]
        values = target.values_at(tops)[:, column]
        beyond = (values < draws[:, column].min()) | (values > draws[:, column].max())
        _, own = _profile(target, centre, root, index, centre[[index]])
        if (missed := beyond & (target.logp_at(tops) > own - _SLIGHT)).any():
            return column, values[missed.argmax()]
    return None


def _spaced(rows: Array, most: int) -> Array:
    return rows[:: -(-len(rows) // most)]


def _grids(coordinates: Coordinates, trials: Array) -> dict[int, Array]:
    """The points at which each coordinate may be scanned."""
    trials, size = coordinates.of(trials), len(coordinates.kinds)
    usable = _moderate(coordinates.target(), trials)
    discrete = coordinates.problem.discrete
    spans = [range(size)[span] for name, span in coordinates.spans.items() if name not in discrete]
    indices = [i for span in spans if len(span) <= _SHORT or size <= _FEW for i in span]
    return {i: np.unique(trials[usable[:, i], i]) for i in indices if usable[:, i].any()}


def _thinned(grid: Array, logps: Array) -> Array:
    """A few points of the grid on each slope of the log density."""
    rises = np.diff(logps)
    clear = np.flatnonzero(np.abs(rises) > _ROUNDING * np.abs(logps[1:]))
    turns = np.r_[0, clear[1:][np.diff(rises[clear] > 0)], len(grid) - 1]
    return grid[np.unique(np.linspace(turns[:-1], turns[1:], _PER_SLOPE, endpoint=False).astype(int))]


def _highest(found: Maxima) -> Maxima:
    return found[found.logp.argmax(keepdims=True)]


def _distinct(found: Maxima) -> Array:
    """The points of the peaks that matter, highest first."""
    found = found[np.argsort(-found.logp, kind="stable")]
    found = found[found.converged | (np.arange(len(found.logp)) == 0)]
    repeated = np.triu(distance(found.basis[:, None], found.point - found.point[:, None]) < _APART, 1).any(0)
    return found.point[~repeated & (found.logp > found.logp[:1] - _NEGLIGIBLE)][:_CLIMBED]


def _moderate(target: Target, points: Array) -> Array:
    """Beyond this, a log or a logit may leave the density to rounding."""
    return np.abs(points * target.curved) < np.log(ROUGH_INFINITY)


def _along(point: Array, index: int, grid: Array) -> Array:
    return np.where(np.arange(len(point)) == index, grid[:, None], point)


def _is_concave(coordinates: Coordinates, loglik: Loglik, points: Array, index: int, grid: Array) -> bool:
    """Whether the likelihood is, through each of the points, as a function of the coordinate or of its value."""
    values = coordinates.target().values_at(np.vstack([_along(x, index, grid) for x in points]))
    logps = loglik(values).reshape(len(points), -1)
    own = grid if coordinates.kinds[index] == JOINT else values[: len(grid), coordinates.columns[index]]

    def sags(x: Array) -> bool:
        share = (x[1:-1] - x[:-2]) / (x[2:] - x[:-2])
        chord = (1 - share) * logps[:, :-2] + share * logps[:, 2:]
        return bool((chord - logps[:, 1:-1] > _ROUNDING * np.abs(logps[:, 1:-1])).any())

    return not (sags(grid) and sags(own))


def _has_valley(logps: Array) -> bool:
    rim = np.minimum(np.maximum.accumulate(logps), np.maximum.accumulate(logps[::-1])[::-1])
    return bool((rim - logps > _VALLEY + _ROUNDING * np.abs(logps)).any())


def _climbed(target: Target, points: Array, bases: Array, dear: bool) -> Maxima:
    """Searches that run off count for nothing. Others may end short of convergence, at a corner."""
    bases, steps = np.broadcast_to(bases, (len(points), *bases.shape[1:])).copy(), _MOST_STEPS
    rows = ONLY.repeat(len(points))
    if dear:
        rows, steps = rows[:_DEAR_CLIMBED], _DEAR_STEPS
        points, bases = approach(target, rows, points[: len(rows)], bases[: len(rows)], ROUGH_MODE / 10)
    found = maximize(target, rows, points, bases, tolerance=ROUGH_MODE, steps=steps).without_ridges()
    found.logp[~found.converged & ~_moderate(target, found.point).all(1)] = -np.inf
    return found


def _profile(target: Target, centre: Array, root: Array, index: int, grid: Array) -> tuple[Array, Array]:
    """Points and their log density, where the other coordinates take a Newton step with the covariance's `root`."""
    root = root - np.outer(root @ root[index], root[index]) / (root[index] @ root[index])
    points = _along(centre, index, grid)
    [before], [gradient] = target.logp_and_gradient(points[None], ONLY)
    step = gradient @ root @ root.T * (np.arange(len(root)) != index)
    moved = points + step / np.maximum(1, np.abs(step * target.curved).max(1, keepdims=True) / LONGEST)
    after = target.logp_at(moved)
    return np.where((after > before)[:, None], moved, points), np.maximum(before, after)


def _refined(target: Target, mode: Maxima, index: int, points: Array, logps: Array) -> tuple[Array, Array]:
    """A profile after full Newton steps, if those are cheap. A broken stick's curvature changes along it."""
    size = points.shape[1]
    if target.length * size**2 > _CHEAP:
        return points, logps
    rows, pinned = ONLY.repeat(len(points)), np.arange(size) == index
    found = maximize(target, rows, points, mode.basis[rows], pinned, ROUGH_MODE, _REFINING_STEPS)
    return found.point, found.logp


def _tops(points: Array, logps: Array) -> Array:
    beside = np.pad(logps, 1, constant_values=-np.inf)
    is_top = (logps > beside[:-2]) & (logps >= beside[2:])
    return points[np.lexsort((-logps, ~is_top))[: np.clip(is_top.sum(), 1, _CLIMBED)]]
