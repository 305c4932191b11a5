"""Where a regression's likelihood does not fall away: along its linear predictors, and as its spread collapses."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linprog

from bayesest.builder.boundary_paths import BoundaryPath, Limit
from bayesest.builder.degenerations import Degeneration, Extent, location_scale, paths_of
from bayesest.core.arrays import Array, take
from bayesest.core.parameter import UNIT
from bayesest.core.prior import Priors, known_values
from bayesest.core.sample import Sample
from bayesest.families.regression.equation import Equation
from bayesest.families.regression.least_squares import factorise, gram_root, solve
from bayesest.families.regression.linked import Linked
from bayesest.families.regression.links import LINKS
from bayesest.families.regression.ridges import SPANNED, Element, collinear_paths, elements, separation_paths

EXACT = "The model fits the data exactly"
SEPARATED = "The outcomes are separated by {}"
ZEROS = "The counts are all zero in a set of rows picked out by {}"
_WITHIN = "The model can fit the exact values exactly, and put every other row within its bounds"
_ALONE = "The rows picked out by {} can be fitted exactly, as a level with a single row can, and their spread collapses"
STEEP = 1e3
"""A likelihood that grows exponentially in a coefficient outruns any power in its prior's tail."""
_MOST_LEVELS = 2000
"""A design with more distinct rows than this is taken to have a continuous predictor, and no levels."""


def _separated(model: Linked, equation: Equation, sample: Sample) -> str:
    """The start of the reason, for rows that let a linear predictor run off."""
    if not equation.is_main:
        return "The zeros are separated from the other values by {}"
    if sample.censored is not None:
        return "There is no failure or other exact value, only bounds on one side, in a set of rows picked out by {}"
    if model.atom:
        return "No value is above zero in a set of rows picked out by {}"
    return ZEROS if equation.link == "log" else SEPARATED


def _degenerations(model: Linked, priors: Priors, at: Array) -> list[Degeneration] | None:
    if not (form := model.form):
        with np.errstate(all="ignore"):
            return model.family.degenerations(priors, at)
    if model.discrete or model.atom:
        return None
    apart = Degeneration("apart", (Limit("to_lower", form.precision.name),), 1)
    return _spikes(model, at) + [apart] * (form.mean.domain is not UNIT)


def _spikes(model: Linked, at: Array) -> list[Degeneration]:
    """How the mass closes in on a value, which is known even of families whose other degenerations are not."""
    if (form := model.form) and not model.discrete:
        if model.atom:  # Its zeros fit any mean.
            at = np.array([at[0], np.where(at[1] > 0, at[1], np.inf)])
        limits = Limit("grows", form.precision.name, rate=2), Limit("settles", form.mean.name, at=at)
        return [Degeneration("point", limits)]
    names = {p.role: p.name for p in model.family.parameters}
    if names.get("location") == model.main and "scale" in names:
        return [each for each in location_scale(model.main, names["scale"], at) if each.mass == "point"]
    return []


def _split(degeneration: Degeneration, main: str) -> tuple[tuple[Limit, ...], list[Array]]:
    """The other parameters' limits, and where the main one settles, if it does."""
    ends = [limit.at for limit in degeneration.limits if limit.name == main and limit.kind == "settles"]
    return tuple(limit for limit in degeneration.limits if limit.name != main), ends


def spikes(model: Any, sample: Sample, priors: Priors) -> Iterator[tuple[tuple[Limit, ...], Array]]:
    """How the constant parameters make each row's mass close in on a value, and its ends on the predictor's scale."""
    at = np.array(sample.ends)
    for each in _degenerations(model, model.own_priors(priors), at) or _spikes(model, at):
        rest, ends = _split(each, model.main)
        if ends and rest and all(limit.name in priors for limit in rest):
            yield rest, linked(model.equations[0], ends[0])


def are_complete(model: Linked, sample: Sample, own_priors: Priors) -> bool:
    """Whether `boundary_paths` finds every path. It does where only the main parameter has a formula."""
    degenerations = _degenerations(model, own_priors, np.ones((2, 1)))
    if degenerations is None or sample.is_truncated or not all(e.is_main for e in model.equations):
        return False
    if model.family.has_other_paths or any(p.name == model.family.main for p in model.known_columns):
        return False
    power_tails = any(e.link == "identity" for e in model.equations) and any(
        each.mass in ("up", "down") and each.rate < np.inf for each in degenerations
    )
    return not power_tails and (model.discrete or bool((sample.y > model.support.lower).all()))


def boundary_paths(model: Linked, sample: Sample, priors: Priors, own_priors: Priors) -> list[BoundaryPath]:
    extent = Extent.of(sample, model.ends(sample.given), model.discrete)
    paths = [path for e in model.equations for path in _ridges(model, e, sample, priors)]
    main = next((e for e in model.equations if e.is_main), None)
    varying = {e.parameter.name: e for e in model.equations}
    at = np.array(sample.ends) if main else extent.common
    stated = _degenerations(model, own_priors, at)
    for each in _spikes(model, at) if stated is None else stated:
        rest, ends = _split(each, model.main)
        if main and ends and len(rest) == 1 and rest[0].name in varying:
            paths += _collapses(main, varying[rest[0].name], sample, linked(main, ends[0]), priors)
        if stated is None or any(limit.name not in priors for limit in rest):
            continue
        if main is None:
            paths += paths_of(each, extent, sample)
        elif each.mass == "apart":
            wander = tuple(Limit("wanders", "coef", i) for i in range(sample.given["x"].shape[2]))
            paths += paths_of(replace(each, limits=rest + wander), extent, sample)
        elif ends:
            paths += _exact_fits(rest, main, sample, linked(main, ends[0]), priors, extent.exact)
    return paths


def _sides(model: Linked, equation: Equation, sample: Sample, extent: Extent) -> tuple[Array, Array]:
    """The rows whose likelihood vanishes as their predictor falls, and those where it does as that rises."""
    lower, upper = sample.ends
    if not equation.is_main:  # The share of rows that are not structural zeros.
        return upper > 0, lower <= 0
    informed = (upper > model.support.lower) | model.discrete | (not model.atom)
    rises = extent.closed_below & informed & (model.discrete | (lower > model.support.lower))
    falls = extent.closed_above & informed
    return (falls, rises) if model.family.falling else (rises, falls)


class Sided(NamedTuple):
    """Linear functions of some coefficients that must not fall, or must not rise, and the row that each is of."""

    design: Array
    columns: list[Element]
    rises: Array
    falls: Array
    source: Array
    """Or -1, for a gap between cutpoints."""


def sided(model: Linked, equation: Equation, sample: Sample) -> Iterator[Sided]:
    """For each member."""
    design, (lower, upper) = sample.given[equation.x][0], sample.ends
    columns = elements(equation.name, design.shape[1])
    sides = _sides(model, equation, sample, Extent.of(sample, model.ends(sample.given), model.discrete))
    for member in range(len(sample.y)):
        if cutpoints := next((p for p in model.family.parameters if p.dims), None):
            own = elements(cutpoints.name, len(sample.labels[cutpoints.dims[0]]))
            yield _against_cutpoints(design, lower[member], upper[member], columns + own)
        else:
            rises, falls = (take(x, [member])[0] for x in sides)
            yield Sided(design, columns, rises, falls, np.arange(len(design)))


def _ridges(model: Linked, equation: Equation, sample: Sample, priors: Priors) -> Iterator[BoundaryPath]:
    cause, firth = _separated(model, equation, sample), model.discrete and not sample.bounds
    for member, (rows, columns, rises, falls, _) in enumerate(sided(model, equation, sample)):
        if not member and gram_root(rows) is None:
            yield from collinear_paths(priors, columns, np.linalg.qr(rows, "r"))
        if not (equation.is_main or equation.parameter.domain is UNIT):
            return
        yield from separation_paths(
            priors, columns, rows, rises, falls, cause, np.arange(len(sample.y)) == member, firth
        )


def _against_cutpoints(design: Array, lower: Array, upper: Array, columns: list[Element]) -> Sided:
    """The predictor less the cutpoint below each row must not fall, nor less that above rise, nor a gap close."""
    steps = len(columns) - design.shape[1]
    below, above = lower > 0, upper < steps
    which = np.r_[lower[below] - 1, upper[above]].astype(int)
    rows = np.hstack([np.vstack([design[below], design[above]]), -np.eye(steps)[which]])
    gaps = np.hstack([np.zeros((steps - 1, design.shape[1])), np.diff(np.eye(steps), axis=0)])
    rises = np.arange(len(gaps) + len(rows)) < len(gaps) + below.sum()
    source = np.r_[np.full(len(gaps), -1), np.flatnonzero(below), np.flatnonzero(above)]
    return Sided(np.vstack([gaps, rows]), columns, rises, ~rises, source)


def free_part(equation: Equation, sample: Sample, priors: Priors) -> tuple[Array, Array]:
    """The design's columns that have unknown coefficients, and the rest of the predictor."""
    design = sample.given[equation.x][0]
    known = known_values(priors[equation.name], design.shape[1])
    offset = sample.given.get(equation.offset, np.zeros((1, 1)))[0]
    return design[:, np.isnan(known)], design @ np.nan_to_num(known) + offset


def rank_if_fitted(design: Array, lower: Array, upper: Array) -> int | None:
    """If some coefficients put every row within its ends: how many directions the exact rows pin down."""
    exact, rank = lower == upper, 0
    if not design.size:
        return 0 if ((lower <= 0) & (upper >= 0)).all() else None
    if exact.any():
        fit = solve(design[exact], lower[None, exact], None)
        if fit["rss"][0] > 0:
            return None
        rank = fit["root"].shape[1]
    if exact.all():
        return rank
    basis, ends = factorise(design)[0], np.r_[upper, -lower]
    finite = np.isfinite(ends)
    limits = ends[finite] / (np.abs(ends[finite]).max(initial=0) or 1)
    found = linprog(np.zeros(basis.shape[1]), np.vstack([basis, -basis])[finite], limits, bounds=(None, None))
    return rank if found.status == 0 else None


@np.errstate(all="ignore")
def linked(equation: Equation, values: Array) -> Array:
    link = LINKS[equation.link]
    return link.of(np.clip(values, link.domain.lower, link.domain.upper))


def _exact_fits(
    limits: tuple[Limit, ...], main: Equation, sample: Sample, ends: Array, priors: Priors, exact: Array
) -> list[BoundaryPath]:
    """`ends` are each row's, on the scale of the linear predictor."""
    design, rest = free_part(main, sample, priors)
    lower, upper = ends - rest
    ranks = np.array([rank_if_fitted(design, *each) for each in zip(lower, upper, strict=True)], dtype=float)
    cause = EXACT if sample.censored is None else _WITHIN
    return [BoundaryPath(limits, exact, cause, ~np.isnan(ranks), -np.nan_to_num(ranks))]


def _collapses(
    main: Equation, spread: Equation, sample: Sample, ends: Array, priors: Priors
) -> Iterator[BoundaryPath]:
    design, rest = free_part(main, sample, priors)
    lower, upper = ends - rest

    def spare_rows(member: int, rows: Array) -> int | None:
        own = lower[member, rows], upper[member, rows]
        rank, exact = rank_if_fitted(design[rows], *own), (own[0] == own[1]).sum()
        return exact - rank if exact and rank is not None else None

    return collapsing_levels(spread, sample, priors, spare_rows)


def own_levels(
    equation: Equation, sample: Sample, priors: Priors
) -> Iterator[tuple[Array, tuple[Limit, ...]]]:
    """The sets of rows whose predictor can move alone, and the coefficients that then grow."""
    free = np.flatnonzero(np.isnan(known_values(priors[equation.name], sample.given[equation.x].shape[2])))
    if not free.size:
        return
    levels, which = np.unique(free_part(equation, sample, priors)[0], axis=0, return_inverse=True)
    if len(levels) > _MOST_LEVELS:
        return
    q, _, inverse = factorise(levels)
    for level in np.flatnonzero((q**2).sum(1) > SPANNED):
        direction = np.abs(inverse @ q[level]) * np.abs(levels).max(0)
        limits = tuple(Limit("grows", equation.name, i) for i in free[direction > 1 - SPANNED].tolist())
        yield which == level, limits


def collapsing_levels(
    spread: Equation, sample: Sample, priors: Priors, spare_rows: Callable[[int, Array], int | None]
) -> Iterator[BoundaryPath]:
    """A path for each level that has a spread of its own, and values that the main predictor can fit exactly.

    `spare_rows` says how many more exact values a member has in some rows than it takes coefficients to fit them,
    and is None if none do.
    """
    for rows, limits in own_levels(spread, sample, priors):
        for member in range(len(sample.y)):
            if (spare := spare_rows(member, rows)) is not None:
                # With no more exact rows than coefficients to fit them, the mass stays level as the density grows.
                volume = 1 - len(limits) - STEEP * (spare == 0)
                yield BoundaryPath(limits, STEEP, _ALONE, np.arange(len(sample.y)) == member, volume)
