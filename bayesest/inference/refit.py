"""ML estimates of many data sets that were simulated at one estimate, and so have theirs near it."""

import numpy as np

from bayesest.core.arrays import Array, no_reasons
from bayesest.inference.coordinates import Coordinates
from bayesest.inference.modes import Modes, maximum_likelihood
from bayesest.inference.newton import ROUGH_MODE, maximize
from bayesest.inference.problem import Problem
from bayesest.inference.quasi_newton import approach
from bayesest.inference.search import distance, first_basis
from bayesest.inference.target import ONLY

_FEWEST_ROWS = 50
"""The likelihood of shorter data has several peaks too often for the nearest to be taken as the highest."""
_SETTLED = 1e-13
"""In squared sds. Equal data sets must still give statistics that tie."""
_FARTHEST = 8
"""A maximum that is more sds than this from the start is no ordinary sampling error."""


def refit_near(problem: Problem, truth: Array, probing: bool) -> Modes:
    """`maximum_likelihood`, with a full search only for members whose maximum is not near the packed `truth`."""
    values = _nearby(problem.flat(), truth)
    reasons, exact = no_reasons(problem.size), np.zeros(problem.size, dtype=bool)
    if (rest := np.flatnonzero(np.isnan(values).any(1))).size == problem.size or not problem.width:
        return maximum_likelihood(problem, probing)
    if rest.size:
        found = maximum_likelihood(problem.take(rest), probing)
        values[rest], reasons[rest], exact[rest] = found.values, found.reasons, found.exact
    return Modes(values, reasons, exact)


@np.errstate(all="ignore")
def _nearby(problem: Problem, truth: Array) -> Array:
    """BFGS steps from the first member's curvature, at a gradient each. NaN where they are not to be trusted."""
    rows, lost = np.arange(problem.size), np.full((problem.size, problem.width), np.nan)
    is_smooth = problem.width and not (problem.candidates or problem.walls or problem.kinks)
    if not is_smooth or problem.counts.min() < _FEWEST_ROWS or problem.closed_mode() is not None:
        return lost
    coordinates, truth = Coordinates(problem, sampling=False), np.broadcast_to(truth, lost.shape)
    target, start = coordinates.target(), coordinates.of(truth)
    if not np.isfinite(start).all():
        return lost
    [first] = maximize(
        target, ONLY, start[:1], first_basis(coordinates, truth)[:1], False, ROUGH_MODE, 2
    ).basis
    point, basis = approach(target, rows, start, np.tile(first, (len(rows), 1, 1)), _SETTLED / 10)

    logp, gradient = target.logp_and_gradient_each(point, rows)
    settled = (((gradient[:, None] @ basis) ** 2).sum((1, 2)) < _SETTLED) & (logp > -np.inf)
    settled &= distance(first, point - start) < _FARTHEST
    others = np.stack([coordinates.of(each) for each in problem.starts()], axis=1)
    settled &= target.logp(others.clip(target.floor, target.ceiling), rows).max(1) <= logp
    values, existence = target.values(point[:, None], rows)[:, 0], problem.existence("likelihood")
    for guard in problem.guards:
        settled &= ~guard.stops(values)
    return np.where((settled & (existence.no_mode == "") & ~existence.exact)[:, None], values, lost)
