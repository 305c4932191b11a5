"""Standard errors and profile-likelihood limits of a function of the parameters, for a whole batch at once."""

from collections.abc import Callable

import numpy as np

from bayesest.core.arrays import TINY, Array, apply, members, over_batch
from bayesest.inference import derived_limits, edge, intervals, rivals, simplex_faces
from bayesest.inference.estimates import Estimates
from bayesest.inference.newton import Maxima
from bayesest.inference.problem import Intervals, Problem
from bayesest.inference.target import Target

type Function = Callable[[Array], Array]

_DIFFERENCE = 1e-4
"""The step, in standard errors, for a function's derivatives."""
_PROBES = np.array([0.3, 0.6, 0.8, 0.95])
"""At these shares of the way to each limit, and of the opposite way, no other limit may be exceeded."""


@np.errstate(all="ignore")
def function_intervals(
    problem: Problem, estimates: Estimates, own: Intervals, function: Function, prob: float
) -> Intervals:
    """For a problem with rules and no candidates, given its `own` intervals. Errors are by the delta method."""
    flat, ml = problem.flat(), estimates.values["ml"]
    centre = function(ml)
    result, rows = np.full((3, *centre.shape), np.nan), np.flatnonzero(~np.isnan(centre).all(1))
    if not rows.size:
        return Intervals(*result)
    if not flat.unconstrained_shapes:
        lb, ub = (np.where(np.isinf(end), np.nan, end)[rows] for end in (own.lb, own.ub))
        result[1:, rows] = derived_limits.carried_limits(ml[rows], lb, ub, function)
    roots = np.tile(np.eye(problem.width), (len(ml), 1, 1))
    joint = np.flatnonzero(np.isnan(result[1]).any(1) & ~np.isnan(centre).all(1) & ~estimates.exact)
    faces = [row for row in joint.tolist() if simplex_faces.on_face(flat, ml[row])]
    for row in faces:
        roots[row] = np.nan_to_num(intervals.correlation_root(problem.take(np.array([row])), ml[row]))
    if (joint := np.setdiff1d(joint, np.array(faces, dtype=int))).size and problem.width > 1:
        part = flat.take(joint)
        if part.kinks or part.jumps(ml[joint]).any():  # A corner has no curvature to go by.
            roots[joint] = [intervals.correlation_root(problem.take(row[None]), ml[row]) for row in joint]
        else:
            coordinates, target, maxima = intervals.maxima_at(part, ml[joint])
            root = intervals.value_root(target, maxima)
            roots[joint] = np.pad(root, ((0, 0), (0, problem.width - root.shape[1]), (0, 0)))
            roots[joint] /= np.linalg.norm(root, axis=1, keepdims=True).clip(TINY)
            cutoff = np.broadcast_to(np.sqrt(part.cutoff(ml[joint], prob)), len(joint))
            found = _searched(target, maxima, cutoff, function, centre[joint])
            found[:, rivals.in_pieces(coordinates, target, maxima, cutoff)] = np.nan
            result[1:, joint] = np.where(np.isnan(result[1:, joint]), found, result[1:, joint])
    steps = _DIFFERENCE * roots * own.se[:, None]
    rises = over_batch(function, ml[:, None] + steps) - over_batch(function, ml[:, None] - steps)
    result[0] = np.hypot.reduce(rises, axis=1, initial=0) / (2 * _DIFFERENCE)
    for row in np.flatnonzero((lacking := np.isnan(result[1]) & ~np.isnan(centre)).any(1)).tolist():
        rest = lambda packed: function(packed)[:, lacking[row]]  # noqa: B023, E731
        found = derived_limits.function_limits(
            problem.take(np.array([row])), estimates.member(row), rest, prob
        )
        result[1:, row, lacking[row]] = found
    return Intervals(*result)


def _searched(target: Target, maxima: Maxima, cutoff: Array, function: Function, centre: Array) -> Array:
    """The limits, with the axes (side, member, column). NaN where the safe search of one member is needed."""
    count, size = maxima.point.shape
    rows, side, column = np.indices((count, 2, centre.shape[1])).reshape(3, -1)
    sign, steps = 2 * side[:, None] - 1, 100 * _DIFFERENCE * np.vstack([np.eye(size), -np.eye(size)])

    def coordinates(points: Array, some: Array) -> Array:
        """From whitened points with the axes (member, point, coordinate)."""
        return maxima.point[some, None] + points @ maxima.root[some].mT

    def drop_at(points: Array, live: Array) -> tuple[Array, Array]:
        some = rows[live]
        at = coordinates(points[:, None], some)[:, 0]
        logp, gradient = target.logp_and_gradient_each(at, some)
        inside = ((at > members(target.lower, some)) & (at < members(target.upper, some))).all(1)
        return np.where(inside, 2 * (maxima.logp[some] - logp), np.inf), apply(maxima.root[some].mT, gradient)

    def rise_at(points: Array, live: Array) -> Array:
        around = target.values(coordinates(points[:, None] + steps, rows[live]), rows[live])
        values = over_batch(function, around)[np.arange(len(live)), :, column[live]]
        return sign[live] * (values[:, :size] - values[:, size:])

    ascent = rise_at(np.zeros((len(rows), size)), np.arange(len(rows)))
    starts = cutoff[rows, None] * np.nan_to_num(ascent / np.hypot.reduce(ascent, axis=1, initial=0)[:, None])
    points, every = edge.to_edge(starts, drop_at, rise_at, cutoff[rows]), np.arange(count)
    ends = np.nan_to_num(points).reshape(count, -1, size)
    values = over_batch(function, target.values(coordinates(ends, every), every))
    found = values.reshape(len(rows), -1)[np.arange(len(rows)), column] + 0 * points[:, 0]
    lower, upper = limits = found.reshape(count, 2, -1).swapaxes(0, 1)

    # A point of the region with a value beyond the limits shows another mode, or a pole.
    rays = np.hstack([ends, -ends, cutoff[:, None, None] * np.sign(steps)])
    probes = coordinates((rays[:, :, None] * _PROBES[:, None]).reshape(count, -1, size), every)
    within = 2 * (maxima.logp[:, None] - target.logp(probes, every)) <= cutoff[:, None] ** 2
    seen = over_batch(function, target.values(probes, every))
    held = ((seen >= lower[:, None]) & (seen <= upper[:, None]) | ~within[..., None]).all(1)
    smooth = (maxima.converged & ~maxima.held.any(1))[:, None]
    return np.where(smooth & held & (lower < centre) & (centre < upper), limits, np.nan)
