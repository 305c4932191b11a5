"""Put Jeffreys's prior in force: as powers of single parameters where it is that, and else as a term of the model."""

import inspect
from abc import ABCMeta
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from bayesest.builder import information, jeffreys
from bayesest.builder.bound_family import Unknown
from bayesest.builder.family_problem import FamilyProblem
from bayesest.core.arrays import Array, Arrays, distinct_rows
from bayesest.core.errors import ModelError, listed
from bayesest.core.options import within_memory
from bayesest.core.parameter import POSITIVE, UNIT
from bayesest.core.prior import FLAT, LIGHT_TAILED, Each, Geometry, Prior, Priors, each
from bayesest.core.sample import Sample
from bayesest.priors.reference import Jeffreys, Power, is_jeffreys, power_prior
from bayesest.priors.spellings import named

_POINTS, _SCATTER = 8, 0.7
"""The density is tried at this many points around each of two centres, scattered by this much on a log scale."""
_EXACT = 1e-6
"""A product of powers that gives the log density to this is taken to be it."""
_COLLINEAR = 1e-13
"""A column that has less than this share of its length outside the span of the others follows from them."""


class TakesJeffreys(ABCMeta):
    """Lets every model take ``prior="Jeffreys"``, whatever its own keywords are."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if not is_jeffreys(kwargs.get("prior")):
            return super().__call__(*args, **kwargs)
        del kwargs["prior"]
        model = super().__call__(*args, **kwargs)
        model.written["prior"] = Jeffreys()
        _check_alone(model.priors)
        return model

    @property
    def __signature__(cls) -> inspect.Signature:
        own = list(inspect.signature(cls.__init__).parameters.values())[1:]  # type: ignore[misc]
        if not any(each.name == "prior" or each.kind is each.VAR_KEYWORD for each in own):
            own.append(inspect.Parameter("prior", inspect.Parameter.KEYWORD_ONLY, default=None))
        return inspect.Signature(own)


def _is_open(prior: Prior) -> bool:
    return prior.is_flat or prior.default or isinstance(prior, Jeffreys)


def _check_alone(priors: Priors) -> None:
    if taken := [name for name, x in priors.items() if not all(p.is_known or _is_open(p) for p in x.parts)]:
        raise ModelError(
            f'prior="Jeffreys" covers every unknown, so {listed(taken)} can have no prior of its own. '
            'To mix priors, write "Jeffreys" or "LogFlat" under a parameter\'s own keyword.'
        )


def _spread_over(prior: Prior, part: Prior) -> Prior:
    """`part` for each element that is not known."""
    if isinstance(prior, Each):
        return each([own if own.is_known else part for own in prior.parts])
    return prior if prior.is_known else part


def marked(model: Any, priors: Priors) -> Priors:
    """The priors, with `Jeffreys` on every unknown element that the model gives it."""
    if whole := is_jeffreys(model.written.get("prior")):
        _check_alone(priors)
    names = [name for name in priors if whole or isinstance(model.priors.get(name), Jeffreys)]
    for name in priors.keys() - set(names):
        if any(isinstance(part, Jeffreys) for part in priors[name].parts):
            raise ModelError(f'Jeffreys\'s prior is for a whole vector. Write {name}="Jeffreys".')
    joint = {p.name for p in model.parameters if p.domain.joint}
    whole_of = {name: FLAT if name in joint and not priors[name].is_known else priors[name] for name in names}
    return priors | {name: _spread_over(prior, Jeffreys()) for name, prior in whole_of.items()}


def resolved(problem: FamilyProblem) -> FamilyProblem:
    """With each `Jeffreys` as the prior that it comes to, or with the statistics that its density reads."""
    chosen = [u for u in problem.unknowns if isinstance(problem.priors[u.name].part(u.free[0]), Jeffreys)]
    if not chosen:
        return problem
    family: Any = problem.family
    _check_defined(problem, chosen)
    together = len(chosen) == len(problem.unknowns) and (
        len(chosen) == 1 or is_jeffreys(family.written.get("prior"))
    )
    found: Priors = {}
    for group in [chosen] if together else [[u] for u in chosen]:
        if (own := family.jeffreys(problem.priors, [u.name for u in group], problem.shapes)) is None:
            stats = problem.stats | _statistics(problem, group)
            own = _as_powers(problem, group, stats)
            if own is None and not together:
                raise ModelError(
                    f'Jeffreys\'s prior for {group[0].name} alone is no power of it. Use prior="Jeffreys" for '
                    f"all the unknowns together, or give {group[0].name} another prior."
                )
            if own is None:
                problem = replace(problem, stats=stats)
                own = {u.name: Jeffreys(_geometry(problem, u)) for u in group}
        found |= {u.name: _spread_over(problem.priors[u.name], own[u.name]) for u in group}
    return replace(problem, priors=problem.priors | found)


def _check_defined(problem: FamilyProblem, chosen: list[Unknown]) -> None:
    family, sample = problem.family, problem.sample
    assert sample is not None
    if sample.is_truncated:
        raise ModelError(
            "Jeffreys's prior is not available for truncated data, whose information depends on each row's window. "
            'Use "LogFlat" on a scale, or proper priors.'
        )
    reasons = [family.irregular([u.name for u in chosen])]
    for p in family.parameters:
        prior = problem.priors[p.name]
        if p.regular_above > (prior["value"].min() if prior.is_known else np.inf) - np.spacing(1):
            reasons.append(f"the information is infinite unless {p.name} is above {p.regular_above:g}")
    for reason in filter(None, reasons):
        raise ModelError(f"{family} has no Jeffreys prior: {reason}.")


def _statistics(problem: FamilyProblem, group: list[Unknown]) -> Arrays:
    family: Any = problem.family
    sample = problem.sample
    assert sample is not None
    rows = _distinct_rows(sample)
    top = len(sample.labels["category"]) - 1 if "category" in sample.labels else family.ends(sample.given)[1]
    if family.discrete and (top := np.max(top)) <= information.MOST_OUTCOMES:
        rows["outcomes"] = np.arange(top + 1)[None]
    designs = family.designs(sample)
    blocks = [_directions(problem, u, designs.get(u.name)) for u in group]
    directions = dict(zip((u.name for u in group), information.spanning(blocks), strict=True))
    within_memory(
        "The scores behind Jeffreys's prior",
        sum(map(len, blocks)) * rows["counts"].shape[1],
        "Use another prior.",
    )
    return {jeffreys.ROWS + name: x for name, x in rows.items()} | {
        jeffreys.ALONG + name: x[None] for name, x in directions.items()
    }


def _distinct_rows(sample: Sample) -> Arrays:
    """What the rows are given, and the ``counts`` of each."""
    if not sample.given:
        return {"counts": np.ones((1, 1))}
    weights = np.ones((1, sample.rows)) if sample.weights is None else sample.weights
    if any(len(x) > 1 for x in sample.given.values()):
        return sample.given | {"counts": weights}
    first, which = distinct_rows(sample.given, sample.rows)
    counts = np.array([np.bincount(which, each) for each in weights])
    return {name: x[:, first] for name, x in sample.given.items()} | {"counts": counts}


def _directions(problem: FamilyProblem, u: Unknown, design: Array | None) -> Array:
    """Changes that span the free elements. Those of coefficients are orthonormal in the rows, which keeps digits."""
    axes = np.eye(int(np.prod(u.shape)))[u.free]
    if design is not None:
        root = np.linalg.qr(design[:, u.free], "r")
        lengths = np.linalg.norm(root, axis=0)
        if len(root) < len(u.free) or (np.abs(np.diagonal(root)) <= _COLLINEAR * lengths).any():
            raise ModelError(
                f"{problem.family} has no Jeffreys prior on these data: the columns of {u.name} are collinear, "
                "so the information is singular. Drop a column, or use proper priors."
            )
        axes = np.linalg.inv(root).T @ axes * np.sqrt(len(design))
    return axes.reshape(-1, *u.shape)


@np.errstate(all="ignore")
def _as_powers(problem: FamilyProblem, group: list[Unknown], stats: Arrays) -> Priors | None:
    """The priors of the `group`, if the density is a power of each, both near the data and far from them."""
    if getattr(problem.family, "curved", False) and any(u.name == "coef" for u in group):
        return None
    rng = np.random.default_rng(0)
    packed = np.vstack([jeffreys.unit_values(problem), problem.take(slice(1)).starts()[0]])
    centres = problem.unpack(packed.repeat(_POINTS, axis=0))
    points = centres | {u.name: _scattered(u, centres[u.name], stats, rng) for u in group}
    after, before = (jeffreys.log_density_at(problem.family, x, stats) for x in (points, centres))
    logs = {u.name: _logs(u, points[u.name]) - _logs(u, centres[u.name]) for u in group}
    rises, features = after - before, np.hstack(list(logs.values()))
    usable = np.isfinite(rises) & np.isfinite(features).all(1)
    powers = np.round(2 * np.linalg.lstsq(features[usable], rises[usable])[0]) / 2 + 0.0
    if usable.sum() < _POINTS or np.abs(features @ powers - rises)[usable].max() > _EXACT:
        return None
    split = np.split(powers, np.cumsum([x.shape[1] for x in logs.values()])[:-1])
    return {name: _power(*own.tolist()) for name, own in zip(logs, split, strict=True)}


def _scattered(u: Unknown, centre: Array, stats: Arrays, rng: np.random.Generator) -> Array:
    directions = stats[jeffreys.ALONG + u.name][0]
    noise = _SCATTER * rng.standard_normal((len(centre), len(directions))) @ directions
    if u.parameter.domain is POSITIVE:
        return centre * np.exp(noise)
    if u.parameter.domain is UNIT:
        return special.expit(special.logit(centre) + noise)
    return np.sort(centre + noise) if u.parameter.domain.joint else centre + noise


def _logs(u: Unknown, values: Array) -> Array:
    """The logs of what the density may be a power of."""
    bases = {POSITIVE: [values], UNIT: [values, 1 - values]}.get(u.parameter.domain, [])
    return np.log(np.column_stack([np.empty((len(values), 0)), *bases]))


def _power(*powers: float) -> Prior:
    if not any(powers):
        return FLAT
    if len(powers) == 1:
        return power_prior(*powers)
    if min(powers) > -1:
        return named("Beta", *(power + 1 for power in powers))
    return Power("Power", dict(zip(("power", "complement"), powers, strict=True)))


def _geometry(problem: FamilyProblem, u: Unknown) -> Geometry:
    """Where coefficients make an outcome certain, the information about them vanishes faster than any power.

    They may also make the information grow, which matters only if censoring lets the likelihood stay level.
    """
    family: Any = problem.family
    if np.isfinite(u.parameter.regular_above):
        return Geometry(lower=u.parameter.regular_above, at_lower=-0.5)
    finite = jeffreys.ROWS + "outcomes" in problem.stats
    counted = family.discrete or (family.atom and u.name != "coef")
    return LIGHT_TAILED if u.shape and (finite or (counted and problem.is_complete)) else Geometry()
