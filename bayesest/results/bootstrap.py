"""P-values from data sets that are simulated at the ML estimate and fitted again.

Each statistic's distribution settles as the data grow. So the statistic of all the rows of long data is set
against those of shorter simulations.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from bayesest.builder import cells
from bayesest.builder.family import Family
from bayesest.builder.family_problem import FamilyProblem
from bayesest.builder.observation import arguments, log_of, pointwise_loglik, simulate
from bayesest.builder.replicates import observed_like
from bayesest.builder.specification import Specification
from bayesest.core.arrays import Array, Arrays, chunks
from bayesest.core.sample import Sample
from bayesest.inference.modes import Modes, maximum_likelihood
from bayesest.inference.refit import refit_near
from bayesest.results import statistics as measure
from bayesest.results.large_sample import order_statistics
from bayesest.results.statistics import MOST_ROWS, Tests

_SPREAD, _SHAPE = "spread (Pearson)", "shape (Anderson-Darling)"
_CURVE = "survival curve (Cramer-von Mises)"
_WANTED_EVENTS, _LEAST_EVENTS = 50, 10
"""A statistic has settled once a data set has about this many failures, or counts of the rarer values."""
_LONGEST = 10 * MOST_ROWS
"""Where those are rare the simulations are longer, up to this many rows."""
_BLOCK = 2**20
_ODDS = np.linspace(-8, 8, 41)
"""Anderson and Darling's weights are even in the log odds. The ends are as far out as simulated rows reach."""
_LEVELS = np.linspace(0.025, 0.975, 20)
"""The quantiles of the data at which survival curves are compared."""
_STEP = 1e-6
"""Relative, for central differences."""
_DECIMALS = 6
"""Where the fit can match every cell, a distance is zero but for the optimiser's error, which is less than this."""


def with_simulations(
    family: Family, sample: Sample, values: Arrays, count: int, rng: np.random.Generator
) -> Sample:
    """The data, followed by data sets drawn from the fit."""
    y = simulate(family, arguments(family, values, sample.given), (count, sample.rows), rng)
    return replace(sample, y=np.concatenate([sample.y, y]))


def refit(model: Specification, many: Sample, truth: Arrays | None = None) -> tuple[FamilyProblem, Modes]:
    """The ML fits of simulated data. Censored and truncated ones skip the probes, which would take a minute."""
    problem, probing = model.problem(many), not many.bounds
    if truth is None:
        return problem, maximum_likelihood(problem, probing)
    return problem, refit_near(problem, problem.pack(truth), probing)


def bootstrap_tests(
    model: Specification, sample: Sample, values: Arrays, count: int, rng: np.random.Generator
) -> Tests:
    weights, grid = sample.frequencies[0], None
    total = weights.sum()
    if model.discrete and sample.y.ndim == 2 and np.ptp(sample.given.get("n", 0)) == 0:
        grid = np.unique(order_statistics(sample.y[0], weights, np.linspace(1, total, 201)))
    rows = int(total)
    if total > MOST_ROWS:
        share = max(_events(model, sample), 1) / total
        rows = int(min(total, np.clip(_WANTED_EVENTS / share, MOST_ROWS, _LONGEST)))
        if rows < total and rows * share < _LEAST_EVENTS:
            return {}
    general = sample.bounds and (model.discrete or model.atom or not _is_only_right_censored(sample))
    statistics = partial(_incomplete_statistics, model) if general else partial(_statistics, model, grid=grid)
    if not (observed := statistics(sample, values)):
        return {}
    simulated = []
    for part in chunks(count, rows * sample.y[0, 0].size, _BLOCK):
        many = _simulated(model.limiting(values), sample, values, (part.stop - part.start, rows), rng)
        many = many.merged() if general else many
        problem, mode = refit(model, many, values)
        if (found := np.flatnonzero((mode.reasons == "") & ~mode.exact)).size:
            estimates = problem.unpack(np.nan_to_num(mode.values, nan=np.nan, posinf=1e7))
            simulated.append({name: x[found] for name, x in statistics(many, estimates).items()})
    if general and not simulated:
        return {}
    tests = {}
    for name, statistic in observed.items():
        null = np.concatenate([[], *(each[name] for each in simulated)])
        if name == _SPREAD:  # It closes in on 1 as the data grow.
            null = 1 + (null - 1) * np.sqrt(rows / total)
        tests[name] = measure.monte_carlo_p(np.r_[statistic, null], two_sided=name == _SPREAD)
    return tests


def _events(model: Specification, sample: Sample) -> float:
    """The number of rows not censored on the commoner side, or of counts other than the two commonest."""
    if sample.censored is not None:
        one_sided = sample.total(np.isneginf(sample.ends[0]))[0], sample.total(sample.right_censored)[0]
        return sample.count[0] - max(one_sided)
    if not model.discrete:
        return sample.count[0]
    which = np.unique(sample.y.ravel(), return_inverse=True)[1]
    return np.sort(np.bincount(which, sample.frequencies[0].repeat(sample.y[0, 0].size)))[:-2].sum()


def _simulated(
    family: Family, sample: Sample, values: Arrays, size: tuple[int, int], rng: np.random.Generator
) -> Sample:
    """Data sets drawn from the fit, with the data's numbers of trials, and observed in the same way."""
    weights = sample.frequencies[0]
    order = np.lexsort([sample.y[0].reshape(sample.rows, -1)[:, 0], *(x[0] for x in sample.given.values())])
    spaced = (np.arange(size[1]) + 0.5) * weights.sum() / size[1]
    like = replace(sample.select(order[np.searchsorted(weights[order].cumsum(), spaced)]), weights=None)
    return observed_like(family, arguments(family, values, like.given), sample, size[0], rng, like)


def _statistics(model: Specification, sample: Sample, values: Arrays, grid: Array | None) -> Arrays:
    """Each test's statistic for a batch of data sets, at their own ML estimates."""
    family, y, weights = model.limiting(values), sample.y, sample.frequencies
    args = arguments(family, values, sample.given)
    if model.discrete:
        found = {_SPREAD: measure.dispersion(y, *family.moments(args), weights)}
        if grid is not None:
            cdf = np.exp(log_of("cdf", family, {name: x[:, :1] for name, x in args.items()}, grid[None]))
            found[_SHAPE] = measure.count_distance(y, grid, cdf, weights)
        return found
    if y.ndim > 2:
        return _likelihood_ratio(model, sample, values)
    log_cdf = log_of("cdf", family, args, y)
    if sample.censored is None:
        return {_SHAPE: measure.anderson_darling(log_cdf, weights)}
    distance = measure.survival_distance(np.exp(log_cdf), sample.censored, weights)
    return {_CURVE: distance}


def _is_only_right_censored(sample: Sample) -> bool:
    return not sample.is_truncated and bool((sample.censored == sample.right_censored).all())


def _incomplete_statistics(model: Specification, sample: Sample, values: Arrays) -> Arrays:
    """The same for any censoring and truncation."""
    family, weights = model.limiting(values), sample.frequencies
    args = arguments(family, values, sample.given)
    residuals = cells.residuals(family, args, sample)
    scores = _scores(model, sample, values)
    found = {_SHAPE: measure.cell_distance(residuals, (-np.inf, np.inf), _ODDS[None], weights, scores)}
    if not sample.has_one_window:
        # Residuals in different windows mix up early and late values, and so hide a wrong trend in the hazard.
        odds, ranks = cells.log_odds(family, args, sample.y), _LEVELS * sample.count[0]
        grid = np.array([order_statistics(*each, ranks) for each in zip(odds, weights, strict=True)])
        held, windows = (cells.places(family, args, ends) for ends in (sample.ends, sample.window))
        found[_CURVE] = measure.cell_distance(held, windows, grid, weights, scores)
    return {name: statistic.round(_DECIMALS) for name, statistic in found.items()}


@np.errstate(all="ignore")
def _scores(model: Specification, sample: Sample, values: Arrays) -> Array:
    """The gradient of each row's log-likelihood, up to scale, with the axes (data set, row, parameter)."""
    family, columns = model.limiting(values), []
    for name in (u.name for u in model.problem(sample.members(slice(1))).unknowns):
        step = _STEP * np.where(values[name] == 0, 1, values[name])
        moved = (arguments(family, values | {name: values[name] + h}, sample.given) for h in (step, -step))
        columns.append(np.subtract(*(pointwise_loglik(family, args, sample) for args in moved)))
    return np.nan_to_num(np.stack(columns, axis=-1), posinf=0, neginf=0)


def _likelihood_ratio(model: Specification, sample: Sample, values: Arrays) -> Arrays:
    """For normal vectors with a known mean or covariance: how much better they fit with both free."""
    problem, width = model.problem(sample), sample.y.shape[2]
    if len(problem.unknowns) == len(model.parameters) or sample.count[0] <= width:
        return {}
    centred = (sample.y - sample.mean_of()[:, None]) * np.sqrt(sample.frequencies)[..., None]
    log_det = np.linalg.slogdet(centred.mT @ centred / sample.count[:, None, None])[1]
    free = -sample.count / 2 * (log_det + width * np.log(2 * np.pi * np.e))
    return {"known parameters (likelihood ratio)": 2 * (free - problem.loglik_at(values))}
