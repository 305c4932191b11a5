"""Decide from a family's paths and the priors' tails which estimates exist."""

from collections.abc import Callable

import numpy as np

from bayesest.builder import jeffreys
from bayesest.builder.bound_family import BoundFamily
from bayesest.builder.boundary_paths import BoundaryPath, Limit
from bayesest.core.arrays import Array
from bayesest.core.errors import listed
from bayesest.core.prior import Prior
from bayesest.inference.problem import Existence

_TIE = 1e-3
"""Powers this close to zero are zero: priors' powers are measured to about four digits."""
_NEAR_ZERO = (1e-40, 1e-60)
"""A likelihood that is the same at both of these has a limit at 0."""
_SLOW_FUNNEL = 0.2
"""A funnel whose mass falls as a lower power than this has a thousandth of it where rounding closes the neck."""
_SAME_VALUE = 1e-14
"""A known value within this share of an observed one equals it but for rounding."""


def _first(reasons: Array, others: Array) -> Array:
    return np.where(reasons == "", others, reasons)


def judge(problem: BoundFamily, objective: str) -> Existence:
    """What exists. `objective` names the function whose maximum the mode is."""
    found = Existence.unrestricted(problem.size, problem.width)
    if problem.candidates:
        _judge_candidates(found, problem, objective)
        return found
    lower, upper = problem.supports
    known = {name: prior["value"][None] for name, prior in problem.priors.items() if prior.is_known}
    found.impossible |= (lower >= upper).any(1) | ~problem.within_bounds(known)
    found.predictive_order[:] = problem.family.predictive_order(problem.stats, problem.priors)
    for path in problem.boundary_paths:
        _judge_path(found, problem, path, objective)
    _judge_spikes(found, problem)
    found.exact &= found.no_mode == ""
    for reasons in (found.no_mode, found.improper):
        reasons[found.impossible] = (
            "The prior rules out every value that could have given these data. Widen it."
        )
    return found


def _judge_candidates(found: Existence, problem: BoundFamily, objective: str) -> None:
    judged = [(c, judge(c, objective)) for c, log_prior in problem.candidates if log_prior > -np.inf]
    found.impossible[:] = np.all([other.impossible for _, other in judged], axis=0)
    for candidate, other in judged:
        counts = ~other.impossible | found.impossible
        for field in ("no_mode", "improper", "no_mean"):
            setattr(found, field, _first(getattr(found, field), np.where(counts, getattr(other, field), "")))
        shared = np.isnan(problem.adopt(candidate, np.full(candidate.width, np.nan)))
        found.orders[:, shared] = np.minimum(found.orders[:, shared], other.orders)
        found.predictive_order = np.minimum(found.predictive_order, other.predictive_order)


def _powers(limit: Limit, prior: Prior, problem: BoundFamily) -> tuple[Array, Array]:
    """The powers of t in the prior's density and in the room that it has, along a limit."""
    geometry, rate = prior.geometry, limit.rate
    if limit.kind == "settles":
        low, high = np.atleast_2d(limit.at)[[0, -1]]
        if prior.is_known:
            value = prior["value"] if limit.index is None or not prior.shape else prior["value"][limit.index]
            reached = np.isclose(value, np.clip(value, low, high), rtol=_SAME_VALUE, atol=0)
            return np.where(reached, 0, -np.inf), 0
        reached = (geometry.lower <= high) & (low <= geometry.upper)
        return np.where(reached, 0, -np.inf), np.where(low < high, 0, -rate)
    if prior.is_known or (limit.side and np.isfinite(geometry.upper if limit.side > 0 else geometry.lower)):
        return -np.inf, 0
    if limit.kind in ("grows", "wanders"):
        return -rate * geometry.tail, rate if limit.width is None else limit.width
    domain = next(p.domain for p in problem.family.parameters if p.name == limit.name)
    if limit.kind == "to_upper":
        end, power = (geometry.upper >= domain.upper), geometry.at_upper
    else:
        end, power = (geometry.lower <= domain.lower), geometry.at_lower
    return -rate * power if end else -np.inf, -rate if limit.width is None else limit.width


def _judge_path(found: Existence, problem: BoundFamily, path: BoundaryPath, objective: str) -> None:
    density = np.broadcast_to(np.where(path.when, path.power, -np.inf), problem.size)
    if np.isneginf(density).all():
        return
    if problem.has_jeffreys:
        if getattr(problem.family, "curved", False):
            if all(limit.name == "coef" for limit in path.limits):
                return
            start = problem.pack(problem.family.starts(problem.stats, problem.priors)[0])[:1]
        else:
            start = jeffreys.unit_values(problem)
        density = density + jeffreys.power_along(problem, path, start)
    mass, growing, narrows = density + path.volume, [], np.zeros(problem.size, dtype=bool)
    for limit in path.limits:
        prior = problem.priors[limit.name].part(limit.index)
        power, room = _powers(limit, prior, problem)
        share = np.maximum(0, power + room) if limit.kind == "wanders" else power + room
        mass, narrows = mass + share, narrows | ((limit.kind == "settles") & (room < 0))
        if limit.kind != "wanders":
            density = density + power
        if limit.kind in ("grows", "wanders") and not prior.is_known:
            growing.append((limit, power + room - share))
    leaving = [limit for limit in path.limits if limit.kind not in ("settles", "wanders")] or path.limits
    names = listed((problem.name_of(limit.name, limit.index) for limit in path.blames or leaving), 12)
    edge = _TIE if path.end == "damped" else -_TIE

    def explain(reasons: Array, where: Array, consequence: str) -> None:
        reasons[where & (reasons == "")] = f"{path.cause.replace('{}', names)}, so {consequence}"

    if path.end == "exact":
        found.exact |= density > _TIE
    else:
        if objective == "likelihood":
            cure = f"Use MAP or Bayes with a proper prior on {names}"
            cure += path.cure and f", or with {path.cure}"
        else:
            cure = f"Give {names} a proper prior that falls away there"
            cure += path.cure and f", or use {path.cure}"
        explain(found.no_mode, density > _TIE, f"the {objective} is unbounded. {cure}, or add data.")
        if path.end == "open":
            explain(
                found.no_mode, density > -_TIE, f"the {objective} has no single maximum. {cure}, or add data."
            )
    other = path.cure and f"use {path.cure}, "
    cure = f"Give {names} a proper prior with light tails, {other}or add data."
    explain(found.improper, mass > edge, f"the posterior is improper. {cure}")
    explain(
        found.improper,
        narrows & (mass > -_SLOW_FUNNEL),
        f"some of the posterior lies in a funnel too narrow to sample. Give {names} a firmer prior, or add data.",
    )
    for limit, correction in growing:
        order = (edge - mass - correction) / limit.rate
        unknown = next(u for u in problem.unknowns if u.name == limit.name)
        elements = slice(None) if limit.index is None else unknown.free == limit.index
        columns = np.arange(problem.width)[unknown.columns][elements]
        found.orders[:, columns] = np.fmin(found.orders[:, columns], order[:, None])
        name = problem.name_of(limit.name, limit.index)
        explain(found.no_mean, order <= 1, f"{name} has no finite posterior mean. {cure}")
    if path.spread:
        found.predictive_order = np.minimum(found.predictive_order, (edge - mass) / path.spread)


def _judge_spikes(found: Existence, problem: BoundFamily) -> None:
    """A prior that is infinite at an end of its own, inside the domain, leaves no mode."""
    lower, upper = problem.supports
    pairs = zip(problem.scalar_priors(), problem.scalar_parameters(), strict=True)
    for column, (prior, parameter) in enumerate(pairs):
        geometry, domain = prior.geometry, parameter.domain
        for end, power, limit in (
            (geometry.lower, geometry.at_lower, lower),
            (geometry.upper, geometry.at_upper, upper),
        ):
            if power < -_TIE and domain.lower < end < domain.upper:
                found.no_mode[(limit[:, column] == end) & (found.no_mode == "")] = (
                    f"The prior {prior} is infinite at {parameter.name} = {end:g}, so the posterior density is "
                    "unbounded. Use the Bayes estimate, or a prior that is finite there."
                )


def judge_poles(
    found: Existence,
    problem: BoundFamily,
    loglik: Callable[[Array], Array],
    starts: Callable[[], list[Array]],
) -> None:
    """An improper prior has infinite mass at 0, which needs no boundary path if the likelihood is level there."""
    for column, prior in enumerate(problem.scalar_priors()):
        geometry = prior.geometry
        if prior.is_proper or geometry.lower != 0 or geometry.at_lower > -1 + _TIE or problem.candidates:
            continue
        at_pole = np.arange(problem.width) == column
        with np.errstate(all="ignore"):
            near, nearer = (loglik(np.where(at_pole, size, starts()[0])) for size in _NEAR_ZERO)
            level = (np.abs(nearer - near) < _TIE) & (problem.supports[0][:, column] == 0)
        name = problem.scalar_names()[column]
        cause = f"The prior {prior} is infinite at {name} = 0, where the likelihood does not vanish, so the posterior"
        for reasons, consequence in (
            (found.no_mode, "density is unbounded"),
            (found.improper, "is improper"),
        ):
            reasons[level & (reasons == "")] = f"{cause} {consequence}. Give {name} a proper prior."
