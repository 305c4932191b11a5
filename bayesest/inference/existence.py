"""Decide from a family's routes and the priors' tails which estimates exist."""

from dataclasses import dataclass

import numpy as np

from bayesest.core.arrays import Array, no_reasons
from bayesest.core.errors import listed
from bayesest.core.prior import Prior
from bayesest.core.routes import Move, Route
from bayesest.inference.problem import Problem

_TIE = 1e-3
"""Powers this close to zero are zero: priors' powers are measured to about four digits."""


@dataclass
class Verdict:
    """For each member of a batch. A reason is empty where the thing exists."""

    impossible: Array
    """The priors or known values give the data no probability."""
    no_mode: Array
    exact: Array
    """The mode is an exact fit."""
    improper: Array
    no_mean: Array
    orders: Array
    """For each packed column, posterior moments are finite below this order."""
    predictive_order: Array

    @property
    def no_bayes(self) -> Array:
        return _first(self.improper, self.no_mean)


def _first(reasons: Array, others: Array) -> Array:
    return np.where(reasons == "", others, reasons)


def judge(problem: Problem, subject: str = "posterior density") -> Verdict:
    """What exists. `subject` names the function whose maximum the mode is."""
    size = problem.size
    verdict = Verdict(
        impossible=np.zeros(size, dtype=bool),
        no_mode=no_reasons(size),
        exact=np.zeros(size, dtype=bool),
        improper=no_reasons(size),
        no_mean=no_reasons(size),
        orders=np.full((size, problem.width), np.inf),
        predictive_order=np.full(size, np.inf),
    )
    if problem.candidates:
        _judge_candidates(verdict, problem, subject)
        return verdict
    lower, upper = problem.supports
    known = {name: prior["value"][None] for name, prior in problem.priors.items() if prior.is_known}
    verdict.impossible |= (lower >= upper).any(1) | ~problem.within_bounds(known)
    verdict.predictive_order[:] = problem.family.predictive_order(problem.stats, problem.priors)
    for route in problem.family.routes(problem.stats, problem.priors):
        _judge_route(verdict, problem, route, subject)
    _judge_spikes(verdict, problem)
    verdict.exact &= verdict.no_mode == ""
    for reasons in (verdict.no_mode, verdict.improper):
        reasons[verdict.impossible] = (
            "The prior rules out every value that could have given these data. Widen it."
        )
    return verdict


def _judge_candidates(verdict: Verdict, problem: Problem, subject: str) -> None:
    judged = [(c, judge(c, subject)) for c, log_prior in problem.candidates if log_prior > -np.inf]
    verdict.impossible[:] = np.all([other.impossible for _, other in judged], axis=0)
    for candidate, other in judged:
        counts = ~other.impossible | verdict.impossible
        for field in ("no_mode", "improper", "no_mean"):
            setattr(
                verdict, field, _first(getattr(verdict, field), np.where(counts, getattr(other, field), ""))
            )
        shared = np.isnan(problem.adopt(candidate, np.full(candidate.width, np.nan)))
        verdict.orders[:, shared] = np.minimum(verdict.orders[:, shared], other.orders)
        verdict.predictive_order = np.minimum(verdict.predictive_order, other.predictive_order)


def _powers(move: Move, prior: Prior, problem: Problem) -> tuple[Array, float]:
    """The powers of t in the prior's density and in the room that it has, along a move."""
    outline, rate = prior.outline, move.rate
    if move.kind == "settles":
        if prior.is_known:
            value = (
                prior["value"]
                if move.index is None or not prior["value"].ndim
                else prior["value"][move.index]
            )
            return np.where(np.isclose(value, move.at, rtol=1e-14, atol=0), 0, -np.inf), 0
        return np.where((outline.lower <= move.at) & (move.at <= outline.upper), 0, -np.inf), -rate
    if prior.is_known:
        return -np.inf, 0
    if move.kind in ("grows", "wanders"):
        return -rate * outline.tail, rate if move.width is None else move.width
    domain = next(p.domain for p in problem.family.parameters if p.name == move.name)
    if move.kind == "to_upper":
        end, power = (outline.upper >= domain.upper), outline.at_upper
    else:
        end, power = (outline.lower <= domain.lower), outline.at_lower
    return -rate * power if end else -np.inf, -rate if move.width is None else move.width


def _judge_route(verdict: Verdict, problem: Problem, route: Route, subject: str) -> None:
    density = np.broadcast_to(np.where(route.when, route.power, -np.inf), problem.size)
    if np.isneginf(density).all():
        return
    mass, growing = density + route.volume, []
    for move in route.moves:
        prior = problem.priors[move.name].part(move.index)
        power, room = _powers(move, prior, problem)
        share = max(0, power + room) if move.kind == "wanders" else power + room
        mass = mass + share
        if move.kind != "wanders":
            density = density + power
        if move.kind in ("grows", "wanders") and not prior.is_known:
            growing.append((move, power + room - share))
    leaving = [move for move in route.moves if move.kind not in ("settles", "wanders")] or route.moves
    names = listed((problem.name_of(move.name, move.index) for move in route.blames or leaving), 12)
    edge = _TIE if route.end == "damped" else -_TIE

    def explain(reasons: Array, where: Array, consequence: str) -> None:
        reasons[where & (reasons == "")] = f"{route.cause.replace('{}', names)}, so {consequence}"

    if route.end == "exact":
        verdict.exact |= density > _TIE
    else:
        cure = (
            f"Use MAP or Bayes with a proper prior on {names}"
            if subject == "likelihood"
            else (f"Give {names} a proper prior that falls away there")
        )
        explain(verdict.no_mode, density > _TIE, f"the {subject} is unbounded. {cure}, or add data.")
        if route.end == "open":
            explain(
                verdict.no_mode, density > -_TIE, f"the {subject} has no single maximum. {cure}, or add data."
            )
    cure = f"Give {names} a proper prior with light tails, or add data."
    explain(verdict.improper, mass > edge, f"the posterior is improper. {cure}")
    for move, correction in growing:
        order = (edge - mass - correction) / move.rate
        unknown = next(u for u in problem.unknowns if u.name == move.name)
        columns = np.arange(problem.width)[unknown.columns][
            slice(None) if move.index is None else unknown.free == move.index
        ]
        verdict.orders[:, columns] = np.fmin(verdict.orders[:, columns], order[:, None])
        explain(
            verdict.no_mean,
            order <= 1,
            f"{problem.name_of(move.name, move.index)} has no finite posterior mean. {cure}",
        )
    if route.spread:
        verdict.predictive_order = np.minimum(verdict.predictive_order, (edge - mass) / route.spread)


def _judge_spikes(verdict: Verdict, problem: Problem) -> None:
    """A prior that is infinite at an end of its own, inside the domain, leaves no mode."""
    lower, upper = problem.supports
    domains = [u.parameter for u in problem.unknowns for _ in u.free]
    for column, (prior, parameter) in enumerate(zip(problem.scalar_priors(), domains, strict=True)):
        outline, domain = prior.outline, parameter.domain
        for end, power, limit in (
            (outline.lower, outline.at_lower, lower),
            (outline.upper, outline.at_upper, upper),
        ):
            if power < -_TIE and domain.lower < end < domain.upper:
                verdict.no_mode[(limit[:, column] == end) & (verdict.no_mode == "")] = (
                    f"The prior {prior} is infinite at {parameter.name} = {end:g}, so the posterior density is "
                    "unbounded. Use the Bayes estimate, or a prior that is finite there."
                )
