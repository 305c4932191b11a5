"""The mode of a problem: the MAP estimate, or under flat priors the ML estimate."""

from dataclasses import dataclass

import numpy as np

from bayesest.core.arrays import TINY, Array, no_reasons
from bayesest.core.errors import listed
from bayesest.inference import plateaus, probes
from bayesest.inference.coordinates import FREE, Coordinates
from bayesest.inference.corners import Cornered
from bayesest.inference.find_map import find_map
from bayesest.inference.newton import Maxima, Status
from bayesest.inference.problem import Problem
from bayesest.inference.search import first_basis, inside, search
from bayesest.inference.target import Target

_CURE = "Give the parameters proper priors, fix one of them, or add data."
_NOT_FOUND = (
    "A single maximum of the {{}} was not found: where the search ended, it {}. Try other starts, if the model "
    "takes any. Otherwise give the parameters proper priors, fix one of them, or add data."
)
_TIED = "The {} has several equally high peaks, so the data cannot tell them apart. Constrain or order the parameters."
_FAILURES = {
    Status.CONVERGED: "The {} has no maximum: it is highest, or unbounded, at an edge of the parameters' range. "
    + _CURE,
    Status.INFEASIBLE: _NOT_FOUND.format("is 0 or undefined under these priors and known values"),
    Status.DIVERGING: _NOT_FOUND.format("keeps rising as the parameters run off"),
    Status.SINGULAR: _NOT_FOUND.format("is level along a ridge or towards infinity"),
    Status.STALLED: _NOT_FOUND.format("has a corner, or is beyond floating-point precision"),
}
_LEVEL = 1e-2
"""A gradient below this, along a log or a logit at the end of its range, is that of a finite limit."""
_SAME = 1e-3
"""``pm.find_MAP`` stops at about this relative error, so it then agrees with a closed form."""
_VAGUE = 1e3
"""A coefficient whose error has grown by this factor in a search is on a plateau."""
_BETTER = 1e-4
"""A search must gain this much log density on a closed form, which has more correct digits, to replace it."""
_ON_LIMIT = 1e-14
"""A value within this share of a limit or a kink is on it, but for the rounding of its transform."""
_TIE = 1e-13
"""Candidates whose log densities are this close, outright or as a share, are equal but for rounding."""
_MOST_FOR_PYMC = 2000
"""A closed form with more columns than this, as for a wide covariance, is not searched for as well."""


@dataclass(frozen=True)
class Modes:
    """Packed estimates, NaN wherever there is a reason."""

    values: Array
    reasons: Array
    exact: Array
    """Whether the model fits exactly."""
    logps: Array = None
    """For a `OneOf`, each candidate's highest log density, without its prior probability."""


def maximum_likelihood(problem: Problem, probing: bool = True) -> Modes:
    return modes(problem.flat(), "likelihood", probing=probing)


def modes(problem: Problem, objective: str, through_pymc: bool = False, probing: bool = True) -> Modes:
    """The highest point of each member's density, which messages call the `objective`.

    Without `probing`, which goes one member at a time, a maximum that Newton's method reaches is taken as it is.
    """
    probing = (probing or bool(problem.walls)) and not problem.has_rules
    existence = problem.existence(objective)
    if problem.candidates:
        return _among_candidates(problem, existence.no_mode, objective)
    values, reasons = np.full((problem.size, problem.width), np.nan), existence.no_mode
    if not problem.width:
        return Modes(values, reasons, existence.exact)
    if (rows := np.flatnonzero(existence.exact)).size:
        values[rows] = problem.take(rows).flat().closed_mode()
    if (rows := np.flatnonzero((reasons == "") & ~existence.exact)).size:
        for part in rows[:, None] if probing else [rows]:
            values[part], reasons[part] = _locate(problem.take(part), objective, through_pymc, probing)
    for guard in problem.guards:
        for row in np.flatnonzero(guard.stops(values)).tolist():
            reasons[row] = guard.reason(row, objective, problem.scalar_names())
    reasons[np.isnan(values).any(1) & (reasons == "")] = _FAILURES[Status.STALLED].format(objective)
    values[reasons != ""] = np.nan
    return Modes(values, reasons, existence.exact)


def _locate(problem: Problem, objective: str, through_pymc: bool, probing: bool) -> tuple[Array, Array]:
    closed, (lower, upper) = problem.closed_mode(), problem.supports
    if closed is not None:  # No gradient leads to an endpoint, so one is taken as it is.
        reachable = ((closed > lower) & (closed < upper)).all() and not problem.walls
        if not (through_pymc and reachable and problem.width <= _MOST_FOR_PYMC):
            return closed, no_reasons(problem.size)
    starts = problem.starts()
    if problem.walls:
        return _at_corner(Cornered(problem, inside(problem, starts[0])), objective)
    if through_pymc:
        ended = find_map(problem, inside(problem, starts[0]))
        if closed is not None and np.allclose(ended, closed, rtol=_SAME, atol=0):
            return closed, no_reasons(1)
        # A long first step may have overshot the maximum, onto a plateau or towards a prior's lower peak.
        starts = [ended, *starts[problem.has_rules and problem.is_flat :]]
    elif not problem.is_flat and ((moved := inside(problem, starts[0])) != starts[0]).any():
        starts = [*starts, moved]  # A prior may vanish at the endpoint where the likelihood is highest.
    coordinates = Coordinates(problem, sampling=False)
    target = coordinates.target()
    if closed is not None:
        found, known = target.logp_at(np.vstack([coordinates.of(starts[0]), coordinates.of(closed)]))
        if not found > known + _BETTER:
            return closed, no_reasons(1)
    searched = search(coordinates, target, starts)
    best, tied = searched.best()
    if probing and tied[0] and problem.is_flat and problem.is_local[0] and not problem.is_periodic:
        first, _ = search(coordinates, target, starts[:1]).best()  # The same curve, with the start's labels.
        if first.converged[0] and first.logp[0] > best.logp[0] - _BETTER:
            best, tied = first, ~tied
    if (run_off := plateaus.run_off(coordinates, target, best, objective)).all():
        return np.full((problem.size, problem.width), np.nan), run_off
    if probing:
        target, best = probes.level_limit(coordinates, target, best)
        # Searches stop anywhere on the plateau that leads to a limit.
        tied = tied & searched.best(ignored=best.point >= target.ceiling)[1]
    values = values_at(problem, target, best)
    reasons = no_reasons(problem.size)
    for row in np.flatnonzero(np.isnan(values).any(1)).tolist():
        reasons[row] = (
            _FAILURES[best.status[row]] + _undetermined(coordinates, target, best, row) + problem.edge_hint
        )
    reasons[tied] = _TIED
    reasons = np.where(run_off == "", reasons, run_off)
    if probing:
        values[0], reasons[0] = probes.checked_mode(coordinates, target, best, values[0], reasons[0], tied[0])
    elif closed is not None and reasons[0]:
        return closed, no_reasons(1)
    return values, np.array([reason.replace("{}", objective) for reason in reasons], dtype=object)


def _undetermined(coordinates: Coordinates, target: Target, best: Maxima, row: int) -> str:
    """A sentence that names the coefficients, if there are any, that a failed search left on a plateau.

    Their errors have grown far beyond the first guess, or the density is as high that much further out.
    """
    problem, point = coordinates.problem, best.point[row]
    if not problem.is_own_code:
        return ""
    start = problem.starts()[0]
    far = _VAGUE * np.linalg.norm(first_basis(coordinates, start)[row], axis=1)
    beyond = point + np.diag(np.copysign(far, point - coordinates.of(start)[row]))
    level = target.logp(beyond[None], np.array([row]))[0] > best.logp[row] - _BETTER
    vague = (level | (np.linalg.norm(best.basis[row], axis=1) > far)) & (coordinates.kinds == FREE)
    names = listed(np.array(problem.scalar_names())[coordinates.columns[vague]], 12)
    return names and f" The data set no limit on {names}."


def _at_corner(cornered: Cornered, objective: str) -> tuple[Array, Array]:
    problem, target, (point, status, tied) = cornered.problem, cornered.target, cornered.mode()
    values = snapped(problem, target.values_at(point[None]))
    ended = ((point < target.floor + 1) | (point > target.ceiling - 1)).any()
    if status != Status.CONVERGED or ended:
        reason = _FAILURES[status] + problem.edge_hint
    else:
        reason = _TIED if tied else probes.at_edge_of_prior(problem, values[0])
    return values, np.array([reason.replace("{}", objective)], dtype=object)


def values_at(problem: Problem, target: Target, maxima: Maxima) -> Array:
    """The packed values at each member's maximum, with endpoints exact. NaN unless it is one."""
    ends = np.where(maxima.point <= target.floor, -1, maxima.point >= target.ceiling)
    level = (np.abs(maxima.gradient * ends) < _LEVEL).all(1)
    points = np.where(ends, np.copysign(np.inf, ends), maxima.point)
    values = snapped(problem, target.values(points[:, None], np.arange(len(ends)))[:, 0])
    return np.where((maxima.converged & level & problem.allows(values))[:, None], values, np.nan)


@np.errstate(invalid="ignore")
def snapped(problem: Problem, values: Array) -> Array:
    """Packed values, with those within rounding of a limit or a kink put exactly on it."""

    def on(value: Array, mark: Array) -> Array:
        log_size = np.abs(np.log(np.clip(np.abs(value), TINY, 1 / TINY)))  # A log's rounding grows with it.
        return np.isclose(value, mark, rtol=_ON_LIMIT * np.fmax(1, log_size / 4), atol=2 * TINY)

    for limit in problem.supports:
        values = np.where(on(values, limit) | (np.abs(values - limit) < problem.resolution), limit, values)
    for column, geometry in enumerate(problem.geometries):
        for kink in geometry.kinks:
            values[on(values[:, column], kink), column] = kink
    for column, kinks in problem.kinks.items():
        rows, which = np.nonzero(on(values[:, [column]], kinks))
        values[rows, column] = kinks[rows, which]
    return values


def _among_candidates(problem: Problem, reasons: Array, objective: str) -> Modes:
    found, logps = [], []
    for candidate, log_prior in problem.candidates:
        mode = modes(candidate, objective)
        counts = (reasons == "") & ~candidate.existence().impossible & (log_prior > -np.inf)
        reasons = np.where(counts, mode.reasons, reasons)
        found.append(problem.adopt(candidate, mode.values))
        logps.append(np.where(mode.reasons == "", _logp(candidate, mode.values), -np.inf))
    scores = np.transpose(logps) + [log_prior for _, log_prior in problem.candidates]
    top = scores.max(1, keepdims=True)
    reasons[(reasons == "") & np.isneginf(top[:, 0])] = (
        "No candidate could have given these data. Add others."
    )
    reasons[(reasons == "") & (np.isclose(scores, top, rtol=_TIE, atol=_TIE).sum(1) > 1)] = (
        f"The {objective} is equally high at several candidates, so the data cannot tell them apart. "
        "Use the Bayes estimate, or add data."
    )
    values = np.stack(found, axis=1)[np.arange(problem.size), scores.argmax(1)]
    values[reasons != ""] = np.nan
    return Modes(values, reasons, np.zeros(problem.size, dtype=bool), np.transpose(logps))


def _logp(problem: Problem, packed: Array) -> Array:
    if problem.is_flat:
        return problem.loglik(packed)
    coordinates = Coordinates(problem, sampling=False)
    target = coordinates.target()
    point = np.clip(coordinates.of(packed), target.lower, target.upper)
    return target.logp(point[:, None], np.arange(problem.size))[:, 0]
