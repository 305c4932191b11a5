"""Profile-likelihood limits of functions of one data set's parameters."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesest.core.arrays import HUGE, Array, over_batch
from bayesest.inference import profile_functions, rivals, simplex_faces
from bayesest.inference.corners import Cornered
from bayesest.inference.estimates import Estimates
from bayesest.inference.intervals import LOGP_SLACK, cutoff_at_jump, kept_candidates, maxima_at, on_corner
from bayesest.inference.modes import modes
from bayesest.inference.problem import Problem
from bayesest.inference.profile_functions import Region

_GRID = np.linspace(0, 1, 33)
"""Where, from an estimate to a limit, a function is checked to be monotone."""


class Branch(NamedTuple):
    """A likelihood with its own maximum: a problem's, or that of one of its candidates."""

    problem: Problem
    ml: Array
    exact: bool
    drop: float
    """Twice the distance of its highest log-likelihood from the highest of all."""
    whole: Callable[[Array], Array]
    """From its packed values to the whole problem's."""

    @property
    def is_fixed(self) -> bool:
        return self.exact or not self.problem.width


def branches(problem: Problem, estimates: Estimates, prob: float) -> list[Branch]:
    """For one data set with an ML estimate, those that reach into the confidence region."""
    problem, found = problem.flat(), []
    if not problem.candidates:
        return [
            Branch(problem, estimates.values["ml"][:, : problem.width], estimates.exact[0], 0, np.asarray)
        ]
    drops = 2 * (estimates.logliks.max() - estimates.logliks[0])
    for i in np.flatnonzero(kept_candidates(problem, estimates.logliks, prob)[0]):
        candidate = problem.candidates[i][0]
        mode = modes(candidate, "likelihood")
        found.append(
            Branch(candidate, mode.values, mode.exact[0], drops[i], partial(problem.adopt, candidate))
        )
    return found


def function_limits(
    problem: Problem, estimates: Estimates, function: Callable[[Array], Array], prob: float
) -> Array:
    """For one data set with an ML estimate, the lower and upper limits of each column of a function of the values."""
    each = branches(problem, estimates, prob)
    if not problem.candidates:
        [only] = each
        found = _from_closed_limits(only.problem, only.ml, function, prob)
        if (rest := np.isnan(found).any(0)).any():
            others = lambda packed: function(packed)[:, rest]  # noqa: E731
            found[:, rest] = _function_limits(only, others, only.problem.cutoff(only.ml, prob))
        return found
    limits = [_function_limits(b, function, Problem.cutoff(problem, b.ml, prob) - b.drop) for b in each]
    return np.array([np.min(limits, axis=0)[0], np.max(limits, axis=0)[1]])


@np.errstate(all="ignore")
def carried_limits(ml: Array, lb: Array, ub: Array, function: Callable[[Array], Array]) -> Array:
    """A monotone function of a single column takes that column's limits with it. Others' are NaN.

    The result has the axes (side, member, function's column).
    """

    at = partial(over_batch, function)
    found, steps = np.full((2, *function(ml).shape), np.nan), _GRID[:, None, None]
    lower, upper = np.nan_to_num([lb, ub], nan=np.nan, posinf=HUGE, neginf=-HUGE)
    grid = np.vstack([[lb], (ml + steps * (lower - ml))[-2:0:-1], ml + steps[:-1] * (upper - ml), [ub]])
    columns = np.eye(ml.shape[1], dtype=bool)[:, None]
    moves = at(np.where(columns, lower, ml)) != at(np.where(columns, upper, ml))
    for alone in columns[(moves & (moves.sum(0) == 1)).any((1, 2))]:
        values, *elsewhere = (at(np.where(alone, grid, others)) for others in (ml, grid, grid[::-1]))
        rises = np.diff(values, axis=0)
        monotone = ((rises >= 0).all(0) | (rises <= 0).all(0)) & (values[0] != values[-1])
        carried = monotone & (values == elsewhere).all((0, 1))
        found[:, carried] = np.sort(values[[0, -1]], axis=0)[:, carried]
    return found


def _from_closed_limits(
    problem: Problem, ml: Array, function: Callable[[Array], Array], prob: float
) -> Array:
    own = problem.closed_intervals(ml, prob) if problem.width and not problem.unconstrained_shapes else None
    if own is None:
        return np.full((2, function(ml).shape[1]), np.nan)
    return carried_limits(ml, own.lb, own.ub, function)[:, 0]


def _function_limits(branch: Branch, function: Callable[[Array], Array], cutoff: Array) -> Array:
    centre = function(branch.whole(branch.ml)).repeat(2, axis=0)
    if branch.is_fixed:
        return centre
    if simplex_faces.on_face(branch.problem, branch.ml[0]):
        likelihood = simplex_faces.Likelihood([branch.problem], [branch.ml[0]])
        return likelihood.limits(lambda packed: function(branch.whole(packed)), np.ravel(cutoff)[0])
    if (found := region(branch.problem, branch.ml, cutoff)) is None and not branch.problem.walls:
        return centre * np.nan
    # The error at a jump is of a smaller order than the others', so it counts only where they have no part.
    jumps = branch.problem.jumps(branch.ml)
    alone = (function(branch.whole(np.where(jumps, branch.ml, branch.ml / 2))) == centre).all(0) & jumps.any()
    if found is None:
        cutoffs = np.where(alone, cutoff_at_jump(cutoff), cutoff)
        return Cornered(branch.problem, branch.ml).limits(lambda x: function(branch.whole(x)), cutoffs)
    limits = profile_functions.function_limits(found, lambda packed: function(branch.whole(packed)))
    if alone.any() and not jumps.all():
        wider = found._replace(cutoff=np.sqrt(cutoff_at_jump(cutoff)))
        limits[:, alone] = profile_functions.function_limits(
            wider, lambda x: function(branch.whole(x))[:, alone]
        )
    return limits


def region(problem: Problem, ml: Array, cutoff: Array) -> Region | None:
    """Where twice the drop in one log-likelihood is within the `cutoff`. None for corners, faces or pieces."""
    if problem.walls or simplex_faces.on_face(problem, ml[0]):
        return None
    coordinates, target, maxima = maxima_at(problem, ml)
    lost = problem.is_least_squares and not maxima.logp[0] > problem.loglik(ml)[0] - LOGP_SLACK
    if lost or on_corner(problem, maxima):
        return None
    if rivals.in_pieces(coordinates, target, maxima, np.sqrt(cutoff))[0]:
        return None
    return Region(target, maxima, np.sqrt(cutoff_at_jump(cutoff) if problem.jumps(ml).all() else cutoff))
