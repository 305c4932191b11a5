"""Whether the data lie where a prior said that they would not: prior predictive p-values of the ML estimates."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import spatial, special

from bayesest.builder import observation
from bayesest.builder.family_problem import FamilyProblem
from bayesest.builder.prior_draws import draw_parameters
from bayesest.builder.replicates import observed_like
from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError
from bayesest.core.parameter import POSITIVE
from bayesest.core.prior import Each, Known, Prior, each
from bayesest.core.sample import Sample
from bayesest.families.geometric import Geometric
from bayesest.families.rate import Rate
from bayesest.families.trials import Trials
from bayesest.inference.problem import Intervals
from bayesest.models.base import Model
from bayesest.priors.composite import Composite
from bayesest.priors.continuous import Interpolated, Univariate
from bayesest.priors.special import OneOf
from bayesest.results.bootstrap import refit
from bayesest.results.prior_summaries import scalar_priors
from bayesest.results.record import Record
from bayesest.studies.conjugate_conflict import exact_p_values
from bayesest.studies.family_scenario import usable

LEVEL = 0.05
_DRAWS = 2000
"""The error of a p-value at the `LEVEL` is then 0.007."""
_MOST_VALUES = 400
"""Longer data take too long to refit, and have ML estimates that are nearly Gaussian."""
_ROWS_EACH = 25
"""So have a logistic or Poisson regression's, with this many rows for each coefficient."""
_NEIGHBOURS, _VALLEY = 40, 3
"""A density from this many neighbours has an error of 16%, so one 3 times below those on both sides is no chance."""


def _testable(prior: Prior) -> bool:
    return prior.is_proper and not prior.default and not isinstance(prior, Known | OneOf)


def _is_unimodal(prior: Prior) -> bool:
    is_plain = isinstance(prior, Univariate) and not isinstance(prior, Composite | Interpolated)
    return is_plain and max(prior.geometry.at_lower, prior.geometry.at_upper) >= 0


def _refitted(
    model: Model, problem: FamilyProblem, sample: Sample, drawn: Array, rng: np.random.Generator
) -> Array:
    """The ML estimates of data like the sample, simulated at each row of `drawn`. NaN where there are none."""
    complete = not sample.bounds  # Complete counts need only their total, however long the data are.
    if complete and isinstance(model, Geometric):
        count = sample.count[0]
        return count / (count + rng.negative_binomial(count, drawn))
    if complete and isinstance(model, Trials):
        trials = int(problem.stats["successes"][0] + problem.stats["failures"][0])
        return rng.binomial(trials, drawn) / trials
    if complete and isinstance(model, Rate) and model.discrete:
        return rng.poisson(drawn * sample.count[0]) / sample.count[0]
    found = np.full_like(drawn, np.nan)
    ample = model.conditional and model.discrete and sample.count[0] >= _ROWS_EACH * problem.width
    # In these, each data set would need a search of its own.
    slow = model.curved or problem.latent or not problem.has_rules
    if slow or ample or sample.count[0] * sample.y[0, 0].size > _MOST_VALUES:
        return found
    sample = sample.expanded()
    args = observation.arguments(model, problem.unpack(drawn), sample.given)
    many = observed_like(model, args, sample, _DRAWS, rng)
    if (rows := usable(model, many.y)).size:
        found[rows] = refit(model, many.members(rows))[1].values
    return found


def _drawn(
    model: Model, problem: FamilyProblem, sample: Sample, ml: Array, rng: np.random.Generator
) -> Array:
    """Draws from the priors. A parameter with none to test stays near its ML estimate."""
    at_ml, held = problem.unpack(ml), {}
    for name, prior in problem.priors.items():
        values = at_ml[name] if isinstance(prior, Each) else [at_ml[name]]
        parts = [p if _testable(p) else Known(x) for p, x in zip(prior.parts, values, strict=True)]
        held[name] = each(parts) if isinstance(prior, Each) else parts[0]
    drawn = problem.pack(draw_parameters(replace(problem, priors=held), rng, _DRAWS), (_DRAWS,))
    positive = [u.parameter.domain is POSITIVE for u in problem.unknowns for _ in u.free]
    if (scales := np.logical_and(positive, [not _testable(p) for p in problem.scalar_priors()])).any():
        # A scale is as uncertain as its bootstrap ratio, which for a Gaussian mean gives Student's t.
        ratios = ml / _refitted(model, problem, sample, np.tile(ml, (_DRAWS, 1)), rng)
        drawn = np.where(scales & (ratios > 0) & (ratios < np.inf), ml * ratios, drawn)
    return drawn


def _between_modes(simulated: Array, seen: float) -> float:
    """The share of estimates whose density is as low as that seen, if that lies between modes. Otherwise NaN.

    This is the p-value of Evans and Moshonov (2006), with a nearest-neighbour estimate of the density.
    """
    if len(simulated := simulated[np.isfinite(simulated)]) <= _NEIGHBOURS or not np.isfinite(seen):
        return np.nan
    distances = spatial.KDTree(simulated[:, None]).query(np.r_[seen, simulated][:, None], [_NEIGHBOURS])[0]
    own, others = distances[0, 0], distances[1:, 0]
    denser = simulated[others * _VALLEY < own]
    if not ((denser < seen).any() and (denser > seen).any()):
        return np.nan
    return ((others >= own).sum() + 1) / (len(others) + 1)


def _tails(refitted: Array, drawn: Array, ml: Array, limits: Intervals, prob: float) -> Array:
    """Two-sided tail areas of the ML estimates, among those of the simulated data sets that have any."""
    if len(refitted):
        tied = np.isclose(refitted, ml, atol=0)
        beyond = np.minimum((tied | (refitted > ml)).sum(0), (tied | (refitted < ml)).sum(0))
        return 2 * (beyond + 1) / (len(refitted) + 1)
    # Otherwise an estimate is taken as Gaussian on each side, with the spread that its limits imply.
    reach = np.where(drawn > ml, limits.ub - ml, ml - limits.lb)
    above = special.ndtr((drawn - ml) / np.abs(reach) * special.ndtri((1 + prob) / 2))
    above = np.where(drawn == ml, 0.5, above).mean(0)
    return 2 * np.minimum(above, 1 - above)


def p_values(
    model: Model, sample: Sample, ml: Array, limits: Intervals, prob: float, rng: np.random.Generator
) -> Array:
    """For each column, how surprising its ML estimate is under its prior. NaN with no prior, or no estimate."""
    problem = model.problem(sample)
    priors = problem.scalar_priors()
    tested = np.array([_testable(prior) for prior in priors]) & ~np.isnan(ml).any()
    if not tested.any():
        return np.full(problem.width, np.nan)
    with np.errstate(all="ignore"):
        exact = np.nan if sample.bounds else exact_p_values(problem, ml)
        found = np.where(tested, exact, np.nan)
        if not (left := np.flatnonzero(tested & np.isnan(found))).size:
            return found
        try:
            drawn = _drawn(model, problem, sample, ml, rng)
        except (ModelError, ValueError):  # Too vague, or too far out of bounds, to draw from.
            return found
        try:
            refitted = _refitted(model, problem, sample, drawn, rng)
        except ValueError:  # A vague prior's counts overflow.
            refitted = drawn[:0]
        refitted = refitted[~np.isnan(refitted).any(1)]
        refitted = refitted if len(refitted) >= _DRAWS / 2 else refitted[:0]
        found[left] = _simulated(priors, drawn, refitted, ml, limits, prob, rng, left)
    return found


@np.errstate(all="ignore")
def pymc_p_values(record: Record, rng: np.random.Generator) -> Array:
    """The same for the free variables of a user's model, whose ML estimates are taken as Gaussian."""
    problem, prob = record.problem, record.settings.ci_prob
    found, own = np.full(len(record.value("ml")), np.nan), slice(problem.width)
    ml, limits = record.value("ml")[own], Intervals(*(x[0, own] for x in record.intervals))
    priors = scalar_priors(record)
    tested = [
        i for i, x in enumerate(priors) if isinstance(x, Univariate) and _testable(x) and np.isfinite(ml[i])
    ]
    drawn = np.tile(ml, (_DRAWS, 1))
    for i in tested:
        drawn[:, i] = priors[i].draw(rng, _DRAWS)
    found[tested] = _simulated(priors, drawn, drawn[:0], ml, limits, prob, rng, np.array(tested, dtype=int))
    return found


def _simulated(
    priors: list[Any],
    drawn: Array,
    refitted: Array,
    ml: Array,
    limits: Intervals,
    prob: float,
    rng: np.random.Generator,
    columns: Array,
) -> Array:
    """Some columns' p-values, from the priors' draws and the estimates, if any, of data simulated at them."""
    simulated = (
        refitted if len(refitted) else drawn + np.nan_to_num(limits.se) * rng.standard_normal(drawn.shape)
    )
    found = _tails(refitted, drawn, ml, limits, prob).clip(max=1)
    for i in columns:
        if not _is_unimodal(priors[i]) and not np.isnan(valley := _between_modes(simulated[:, i], ml[i])):
            found[i] = valley
        # A wide prior that peaks at an end of its range has the estimate in a tail, but no conflict.
        if found[i] < LEVEL and isinstance(priors[i], Univariate):
            density = priors[i].logpdf(np.r_[ml[i], drawn[:, i]])
            found[i] = max(found[i], (density[1:] <= density[0]).mean())
    return found[columns]
