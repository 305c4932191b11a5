"""The mode of a problem: the MAP estimate, or under flat priors the ML estimate."""

from dataclasses import dataclass

import numpy as np

from bayesest.core.arrays import Array
from bayesest.inference.coordinates import Coordinates
from bayesest.inference.density import loglik, target_of
from bayesest.inference.existence import judge
from bayesest.inference.find_map import find_map
from bayesest.inference.newton import Peaks, climb
from bayesest.inference.problem import Problem
from bayesest.inference.search import first_basis, search
from bayesest.inference.target import ONLY, Target

DEGENERATE = (
    "The {0} has no peak: it keeps rising as {1} falls, towards an unbounded spike at one observed value. "
    "Fix {1}, or give it a prior that is bounded away from 0."
)


@dataclass(frozen=True)
class Modes:
    """Packed estimates, NaN wherever there is a reason."""

    values: Array
    reasons: Array
    exact: Array
    """Whether the model fits exactly."""
    heights: Array = None
    """For a `OneOf`, each candidate's highest log density, without its prior probability."""


def maximum_likelihood(problem: Problem, through_pymc: bool = False) -> Modes:
    return modes(problem.flat(), through_pymc, "likelihood")


def modes(problem: Problem, through_pymc: bool = False, subject: str = "posterior density") -> Modes:
    """The highest point of each member's density. A single fit goes `through_pymc`."""
    problem = problem.for_mode()
    verdict = judge(problem, subject)
    if problem.candidates:
        return _among_candidates(problem, verdict.no_mode, subject)
    values, reasons = np.full((problem.size, problem.width), np.nan), verdict.no_mode
    if not problem.width:
        return Modes(values, reasons, verdict.exact)
    if (rows := np.flatnonzero(verdict.exact)).size:
        values[rows] = _closed_form(problem.take(rows).flat())
    if (rows := np.flatnonzero((reasons == "") & ~verdict.exact)).size:
        values[rows] = _locate(problem.take(rows), through_pymc)
    reasons[np.isnan(values).any(1) & (reasons == "")] = not_reached(subject)
    for name, floor in problem.floors.items():
        if not problem.priors[name].is_known:
            reasons[problem.unpack(values)[name] <= floor] = DEGENERATE.format(subject, name)
    values[reasons != ""] = np.nan
    return Modes(values, reasons, verdict.exact)


def not_reached(subject: str) -> str:
    return (
        f"No single maximum of the {subject} was reached. It may lie at infinity, or the data may not tell "
        "parameter values apart (a ridge, or equally high peaks), or it is beyond floating-point precision. "
        "Give the parameters proper priors, fix one of them, or add data."
    )


def _closed_form(problem: Problem) -> Array | None:
    with np.errstate(all="ignore"):
        values = problem.family.mode(problem.stats, problem.priors)
    return None if values is None else problem.pack(values)


def _locate(problem: Problem, through_pymc: bool) -> Array:
    closed = _closed_form(problem)
    if closed is not None and not through_pymc:
        return closed
    coordinates = Coordinates(problem, sampling=False)
    target = target_of(coordinates, sampling=False)
    if closed is None:
        peaks, tied = search(coordinates, target, False, 1e-8 if through_pymc else 1e-20).best()
        values = _values(coordinates, target, polish(target, peaks) if through_pymc else peaks)
        return np.where(tied[:, None], np.nan, values)
    lower, upper = problem.supports
    if not ((closed > lower) & (closed < upper)).all():
        return closed
    point = coordinates.of(closed)
    basis = first_basis(coordinates, point, closed)
    point[0], gain = find_map(target, point[0], basis[0])
    if gain < 1e-4:  # The closed form is the maximum, and has more correct digits than any search.
        return closed
    polished = _values(coordinates, target, climb(target, ONLY, point, basis))
    return closed if np.isnan(polished).any() and gain < 0.1 else polished


def polish(target: Target, peak: Peaks) -> Peaks:
    """Hand a rough peak to ``pm.find_MAP``, then refine and check its answer."""
    point, _ = find_map(target, peak.point[0], peak.root[0])
    return climb(target, ONLY, point[None], peak.basis)


def values_at(target: Target, peaks: Peaks) -> Array:
    """The packed values at each member's peak, with endpoints exact. NaN unless it is a maximum."""
    ends = np.where(peaks.point <= target.floor, -1, peaks.point >= target.ceiling)
    level = (np.abs(peaks.slope * ends) < 1e-2).all(1)
    values = target.values(
        np.where(ends, np.copysign(np.inf, ends), peaks.point)[:, None], np.arange(len(ends))
    )[:, 0]
    return np.where((peaks.converged & level)[:, None], values, np.nan)


def snapped(problem: Problem, values: Array) -> Array:
    """Packed values, with those within rounding of a limit or a kink put exactly on it."""
    for limit in problem.supports:
        values = np.where(np.isclose(values, limit, rtol=1e-14, atol=1e-140), limit, values)
    for column, prior in enumerate(problem.scalar_priors()):
        for kink in prior.outline.kinks:
            values[np.isclose(values[:, column], kink, rtol=1e-14, atol=1e-140), column] = kink
    return values


def _values(coordinates: Coordinates, target: Target, peaks: Peaks) -> Array:
    problem = coordinates.problem
    values = snapped(problem, values_at(target, peaks))
    named = problem.unpack(values)
    allowed = np.all([u.parameter.allows(named[u.name]) for u in problem.unknowns], axis=0)
    return np.where(allowed[:, None], values, np.nan)


def _among_candidates(problem: Problem, reasons: Array, subject: str) -> Modes:
    found, heights = [], []
    for candidate, log_prior in problem.candidates:
        mode = modes(candidate, subject=subject)
        counts = (reasons == "") & ~judge(candidate).impossible & (log_prior > -np.inf)
        reasons = np.where(counts, mode.reasons, reasons)
        found.append(problem.adopt(candidate, mode.values))
        heights.append(np.where(mode.reasons == "", _height(candidate, mode.values), -np.inf))
    scores = np.transpose(heights) + [log_prior for _, log_prior in problem.candidates]
    top = scores.max(1, keepdims=True)
    reasons[(reasons == "") & np.isneginf(top[:, 0])] = (
        "No candidate could have given these data. Add others."
    )
    reasons[(reasons == "") & (np.isclose(scores, top, rtol=1e-13, atol=1e-13).sum(1) > 1)] = (
        f"The {subject} is equally high at several candidates, so the data cannot tell them apart. "
        "Use the Bayes estimate, or add data."
    )
    values = np.stack(found, axis=1)[np.arange(problem.size), scores.argmax(1)]
    values[reasons != ""] = np.nan
    return Modes(values, reasons, np.zeros(problem.size, dtype=bool), np.transpose(heights))


def _height(problem: Problem, packed: Array) -> Array:
    if all(prior.is_flat for prior in problem.scalar_priors()):
        return loglik(problem, problem.unpack(packed))
    coordinates = Coordinates(problem, sampling=False)
    target = target_of(coordinates, sampling=False)
    point = np.clip(coordinates.of(packed), target.lower, target.upper)
    return target.height(point[:, None], np.arange(problem.size))[:, 0]
