"""Standard errors and profile-likelihood limits of ML estimates."""

import numpy as np
from scipy import special
from scipy.interpolate import PchipInterpolator

from bayesest.core.arrays import Array
from bayesest.inference import metropolis, plateaus, profile, profile_functions, rivals, simplex_faces
from bayesest.inference.coordinates import BELOW, JOINT, Coordinates
from bayesest.inference.corners import Cornered
from bayesest.inference.estimates import Estimates
from bayesest.inference.modes import modes, snapped
from bayesest.inference.newton import Maxima, maximize
from bayesest.inference.problem import Intervals, Problem
from bayesest.inference.profile_functions import Region
from bayesest.inference.search import first_basis
from bayesest.inference.target import Target

LOGP_SLACK = 0.01
"""Two searches whose log-likelihoods differ by less than this have found the same maximum."""
_AT_END = 1e-7
"""A search stops within this share of an interval's width of an end that its coordinates pass through."""
_AT_MAXIMUM, _ON_CURVE = 1e-12, 1e-4
"""Newton decrements: for the curvature at an estimate, and for a point of a profile that is only drawn."""
_DIFFERENCE = 1e-6
"""The relative step for the delta method's Jacobian."""


def intervals(problem: Problem, estimates: Estimates, prob: float) -> Intervals:
    """Packed, and NaN where there is no estimate or no curvature to give an error."""
    return _intervals(
        problem.flat(), estimates.values["ml"][:, : problem.width], estimates.exact, estimates.logliks, prob
    )


def _intervals(problem: Problem, ml: Array, exact: Array, logliks: Array, prob: float) -> Intervals:
    result, found = np.full((3, *ml.shape), np.nan), ~np.isnan(ml).any(1)
    if not found.any():
        return Intervals(*result)
    if problem.candidates:
        return _among_candidates(problem, found, logliks, prob)
    if (closed := problem.take(np.flatnonzero(found)).closed_intervals(ml[found], prob)) is not None:
        result[:, found] = closed
        return Intervals(*result)
    result[0, exact & found], result[1:, exact & found] = 0, ml[exact & found]
    rows, singly = np.flatnonzero(found & ~exact), not problem.has_rules or problem.unconstrained_shapes
    for part in rows[:, None] if singly else [rows] if rows.size else ():
        method = _at_corner if problem.walls else _from_likelihood
        result[:, part] = method(problem.take(part), ml[part], prob)
    return Intervals(*result)


def kept_candidates(problem: Problem, logliks: Array, prob: float) -> Array:
    """The candidates that a likelihood-ratio test keeps."""
    with np.errstate(invalid="ignore"):
        return 2 * (logliks.max(1, keepdims=True) - logliks) <= Problem.cutoff(problem, logliks, prob)


def _among_candidates(problem: Problem, found: Array, logliks: Array, prob: float) -> Intervals:
    """The limits span every candidate that is kept, each with the drop that it has left. Errors are the best one's."""
    result = np.full((3, problem.size, problem.width), np.nan)
    left = Problem.cutoff(problem, logliks, prob) - 2 * (logliks.max(1, keepdims=True) - logliks)
    lower, upper = np.full(result.shape[1:], np.inf), np.full(result.shape[1:], -np.inf)
    counted = kept_candidates(problem, logliks, prob) & found[:, None]
    for i, (candidate, _) in enumerate(problem.candidates):
        if not (rows := np.flatnonzero(counted[:, i])).size:
            continue
        own, kept = np.empty((3, len(rows), candidate.width)), candidate.take(rows)
        if candidate.width:
            mode = modes(kept, "likelihood")
            for level in np.unique(left[rows, i]):
                some = np.flatnonzero(left[rows, i] == level)
                own[:, some] = _intervals(
                    kept.take(some), mode.values[some], mode.exact[some], None, special.chdtr(1, level)
                )
        se, lb, ub = problem.adopt(candidate, own)
        lower[rows], upper[rows] = np.minimum(lower[rows], lb), np.maximum(upper[rows], ub)
        best = logliks[rows].argmax(1) == i
        others = problem.columns_free_in(candidate)
        result[0, rows[best]] = np.where(others, se[best], np.nan)
    result[1:, found] = lower[found], upper[found]
    return Intervals(*result)


def maxima_at(problem: Problem, ml: Array) -> tuple[Coordinates, Target, Maxima]:
    """The likelihood over its whole domain, and its curvature at the ML estimates."""
    coordinates = Coordinates(problem, sampling=False, infinite=np.isinf(ml).any(0))
    target = coordinates.target(within_supports=problem.has_rules or problem.is_own_code)
    point = np.clip(coordinates.of(ml), target.lower, target.upper)
    basis, pinned = first_basis(coordinates, ml), (point >= target.ceiling) & (not problem.has_rules)
    maxima = maximize(target, np.arange(problem.size), point, basis, pinned, _AT_MAXIMUM, 30)
    if problem.kinks and problem.jumps(ml).all():  # The width of a row's interval is no scale for the limits.
        maxima.basis = basis
    return coordinates, target, maxima


def value_root(target: Target, maxima: Maxima) -> Array:
    """By the delta method, R such that R'R is the covariance of the packed values. NaN off a proper maximum."""
    point, size = maxima.point[:, None], maxima.point.shape[1]
    scales = np.where(target.curved, 10, np.abs(maxima.point) + np.abs(maxima.basis).max(2))
    steps = _DIFFERENCE * scales[:, None] * np.eye(size)
    values = target.values(np.concatenate([point + steps, point - steps], axis=1), np.arange(len(point)))
    jacobian = (values[:, :size] - values[:, size:]) / (2 * steps.sum(2, keepdims=True))
    return np.where(maxima.converged[:, None, None], maxima.root.mT @ jacobian, np.nan)


def _standard_errors(root: Array) -> Array:
    """NaN for a value held at a limit."""
    se = np.linalg.norm(root, axis=1)
    return np.where(se > 0, se, np.nan)


def on_corner(problem: Problem, maxima: Maxima) -> bool:
    """Whether the maximum is on a kink, along which no gradient can follow the other parameters."""
    return not problem.has_rules and not maxima.converged.all() and problem.dimension > 1


@np.errstate(all="ignore")
def _beaten(coordinates: Coordinates, target: Target, maxima: Maxima, points: Array, indices: Array) -> Array:
    """The limits at which the other parameters have a higher maximum, reached from another of the family's starts."""
    problem, size = coordinates.problem, points.shape[-1]
    if not problem.has_rules or len(starts := problem.starts()) < 2:
        return np.zeros(points.shape[:-1], dtype=bool)
    rows, _, which = np.indices(points.shape[:-1]).reshape(3, -1)
    pinned, limits = np.arange(size) == indices[which, None], points.reshape(-1, size)
    trials = np.vstack([np.where(pinned, limits, coordinates.of(start)[rows]) for start in starts])
    each = np.tile(np.arange(len(rows)), len(starts))
    found = maximize(target, rows[each], trials, maxima.basis[rows[each]], pinned[each], LOGP_SLACK, 10)
    highest = np.where(found.converged, found.logp, -np.inf).reshape(len(starts), -1).max(0)
    own = target.logp(np.clip(limits, target.floor, target.ceiling)[:, None], rows)[:, 0]
    return ((highest > own + LOGP_SLACK) & np.isfinite(limits[pinned])).reshape(points.shape[:-1])


def _from_likelihood(problem: Problem, ml: Array, prob: float) -> Intervals:
    coordinates, target, maxima = maxima_at(problem, ml)
    cutoff, limits = np.sqrt(problem.cutoff(ml, prob)), np.full((2, *ml.shape), np.nan)
    if simplex_faces.on_face(problem, ml[0]):
        likelihood = simplex_faces.Likelihood([problem], [ml[0]])
        limits = likelihood.limits(np.asarray, np.ravel(cutoff)[0] ** 2)[:, None]
        return Intervals(_standard_errors(likelihood.covariance_root()[None]), *limits)
    if on_corner(problem, maxima):
        return Intervals(limits[0], *limits)
    jumps = problem.jumps(ml)[coordinates.columns]
    for at_jump in np.unique(jumps[coordinates.kinds != JOINT]):
        plain = np.flatnonzero((coordinates.kinds != JOINT) & (jumps == at_jump))
        own = np.sqrt(special.chdtri(2, 1 - prob)) if at_jump else cutoff
        points = profile.coordinate_limits(target, maxima, plain, own)
        points = rivals.spanning(coordinates, target, maxima, points, plain, own)
        points[_beaten(coordinates, target, maxima, points, plain)] = np.nan
        values = target.values(points.reshape(len(ml), -1, points.shape[-1]), np.arange(len(ml)))
        for guard in problem.guards:  # The search was stopped there, short of a limit.
            values[guard.stops(values)] = np.nan
        columns, decreasing = coordinates.columns[plain], coordinates.kinds[plain] == BELOW
        found = values.reshape(len(ml), 2, len(plain), -1)[..., np.arange(len(plain)), columns]
        limits[..., columns] = np.where(decreasing, found[:, ::-1], found).swapaxes(0, 1)
    joint = np.setdiff1d(np.arange(problem.width), coordinates.columns[coordinates.kinds != JOINT])
    if joint.size:
        limits[:, 0, joint] = _joint_limits(problem, Region(target, maxima, cutoff), joint)
        free = problem.undefined(limits[0, 0])  # Where some lower limit is reached, these may be anything.
        limits[:, 0, free] = np.array(problem.domains)[:, free]
    plateaus.open_limits(coordinates, target, maxima.logp - cutoff**2 / 2, limits)
    se = _standard_errors(value_root(target, maxima))
    se[(problem.resolution > 0) & (ml == np.reshape(problem.domains, (2, 1, -1))).any(0)] = np.nan
    for column in problem.kinks:  # A corner has no curvature, so the limits stand in for it.
        if not problem.jumps(ml)[column]:
            se[:, column] = np.fmin(np.ptp(limits[..., column], axis=0) / (2 * cutoff), se[:, column])
    return Intervals(se, *(snapped(problem, limit) for limit in limits))


def _joint_limits(problem: Problem, region: Region, columns: Array) -> Array:
    """An sd that is the length of some coordinates has a corner at 0, where its square has none."""
    folded = problem.resolution[0, columns] > 0
    power = np.where(folded & (problem.domains[0][columns] == 0), 2, 1)
    limits = profile_functions.function_limits(region, lambda packed: packed[:, columns] ** power)
    ends = np.array(problem.domains)[:, columns]
    reached = folded & (np.abs(limits - ends) < _AT_END * np.ptp(limits, axis=0))
    return np.where(reached, ends, limits) ** (1 / power)


def _at_corner(problem: Problem, ml: Array, prob: float) -> Intervals:
    """A corner has no curvature, so the width of the limits stands in for it. A jump has no standard error."""
    cutoff, jumps = problem.cutoff(ml, prob), problem.jumps(ml)
    limits = Cornered(problem, ml).limits(np.asarray, np.where(jumps, cutoff_at_jump(cutoff), cutoff))
    se = np.ptp(limits, axis=0, keepdims=True) / (2 * np.sqrt(cutoff))
    return Intervals(np.where(jumps | np.isinf(se), np.nan, se), *(snapped(problem, x[None]) for x in limits))


def correlation_root(problem: Problem, ml: Array) -> Array:
    """R such that R'R is the correlation of one data set's packed ML estimates. R keeps twice as many digits."""
    unknown = np.full((len(ml), len(ml)), np.nan)
    if np.isnan(ml).any() or not len(ml):
        return unknown
    for candidate, _ in problem.candidates:  # Like the errors, it is the best candidate's.
        own = problem.columns_free_in(candidate)
        if np.array_equal(problem.adopt(candidate, ml[own]), ml):
            unknown[:, own] = 0
            unknown[np.ix_(own, own)] = correlation_root(candidate, ml[own])
    if problem.candidates:
        return unknown
    if problem.is_least_squares or problem.is_least_deviations:
        # The same information as their errors come from, however ill-conditioned.
        root = np.eye(len(ml))[None]
        for name, information in problem.information_roots(ml[None]).items():
            scaled = information[0] / np.hypot.reduce(information[0], axis=0)
            root[0, problem.columns[name], problem.columns[name]] = np.linalg.inv(np.linalg.qr(scaled, "r")).T
    elif simplex_faces.on_face(problem, ml):
        root = simplex_faces.Likelihood([problem.flat()], [ml]).covariance_root()[None]
    elif problem.flat().walls:  # A corner has no curvature, so the spread of the likelihood's mass stands in.
        coordinates = Coordinates(problem.flat(), sampling=True)
        root = metropolis.bulk(coordinates, coordinates.target()).bases[0].mT
    else:
        root = value_root(*maxima_at(problem.flat(), ml[None])[1:])
    return root[0] / _standard_errors(root)


def cutoff_at_jump(cutoff: Array) -> Array:
    """At a jump that the data set, as a Uniform has, twice the drop is exponential: chi-squared with 2 df."""
    return special.chdtri(2, special.chdtrc(1, cutoff))


def profile_curve(problem: Problem, anchor: Array, column: int, grid: Array) -> Array | None:
    """The profile log-likelihood on a grid of a column that is not joint, searching from the packed `anchor`."""
    problem = problem.flat()
    coordinates = Coordinates(problem, sampling=False)
    target, (lower, upper) = coordinates.target(), (limit[0, column] for limit in problem.supports)
    if (inside := (grid >= lower) & (grid <= upper)).sum() < 2:
        return None
    knots = np.quantile(grid[inside], np.linspace(0, 1, 120 if target.length < 1000 else 20))
    packed = np.where(np.arange(len(anchor)) == column, knots[:, None], anchor)
    point = np.clip(coordinates.of(packed), target.lower, target.upper)
    basis = first_basis(coordinates, anchor[None]).repeat(len(knots), axis=0)
    rows = np.zeros(len(knots), dtype=int)
    logps = maximize(target, rows, point, basis, coordinates.columns == column, _ON_CURVE, 25).logp
    if not np.isfinite(logps).any():
        return None
    return np.where(inside, PchipInterpolator(knots, np.maximum(logps, logps.max() - 100))(grid), -np.inf)
