"""Tests on a regression's residuals.

In any family, quantile residuals are independent N(0, 1), so they are tested as a Normal regression's errors are.
Binomial and Poisson counts are tested on Pearson residuals, which lose no power to randomisation.

Residuals are projected off the curve's gradient. That is a refit to first order, so the p-values allow for the
estimated coefficients; whatever else ML has estimated only makes them conservative (Pierce, 1982).
They come from simulated residuals, or for long data from large-sample theory.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayesest.builder.family_problem import FamilyProblem
from bayesest.builder.observation import arguments
from bayesest.builder.predictive import Predictive
from bayesest.core.arrays import Array, Arrays
from bayesest.core.sample import Sample
from bayesest.results.bootstrap import with_simulations
from bayesest.results.large_sample import deviate, drift, normal_tails
from bayesest.results.residuals import quantile_residuals
from bayesest.results.statistics import Tests, monte_carlo_p, normality

PEARSON_FAMILIES = ("Bernoulli", "Binomial", "Poisson")
"""Counts whose mean decides their variance."""
_CURVE, _SPREAD = "shape of the curve (cumulative residuals)", "spread (Pearson)"
_MOST_KEYS = 10
"""How many columns the residuals are followed along, besides the fitted values."""
_LEAST_FREEDOM = 1e-8
"""A row whose leverage is this close to 1 is fitted exactly, and its residual is rounding error."""
_STEP = 1e-6
"""For differences of the mean: relative in a curve's coefficient, and absolute in a log or log odds."""
_SAME_FIT = 1e-9
"""Fitted values that differ by less than this share are equal but for rounding."""
_MOST_COPIES = 1_000_000
"""Frequencies that must be randomised are written out as at most about this many rows, which takes seconds."""
_FARTHEST = 40
"""No normal deviate is larger, but for that of a row whose tail probability has underflowed."""


@dataclass(frozen=True)
class _MLFit:
    """The ML fit on one data set's rows."""

    problem: FamilyProblem
    sample: Sample
    ml: Array

    @property
    def model(self) -> Any:
        return self.problem.family

    @cached_property
    def values(self) -> Arrays:
        return self.problem.unpack(self.ml[None])

    @cached_property
    def predictive(self) -> Predictive:
        return Predictive(self.model.limiting(self.values), self.values)

    @cached_property
    def location(self) -> Array:
        """The packed columns that move the centre of the distribution."""
        name = "coef" if "coef" in self.values else self.model.family.main
        return np.arange(self.problem.width)[self.problem.columns.get(name, slice(0))]

    @cached_property
    def fitted(self) -> Array:
        """The curve, or the main linear predictor."""
        given = self.sample.given
        if self.model.curved:
            return self.predictive.moments(given)[0][0]
        if not self.model.main:
            return np.zeros(self.sample.rows)
        return given["x"][0] @ self.values["coef"][0] + given.get("offset", [0])[0]

    @cached_property
    def distinct(self) -> int:
        return 1 + np.sum(np.diff(np.sort(self.fitted)) > _SAME_FIT * np.abs(self.fitted).max())

    def keys(self, levels: int) -> list[Array]:
        """The fitted values, and the predictors and known columns that have at least this many `levels`."""
        given = [x[0] for name, x in self.sample.given.items() if name not in ("n", "offset")]
        columns = [column for x in given for column in x.reshape(len(x), -1).T[:_MOST_KEYS]]
        varied = [column for column in columns if len(np.unique(column)) >= levels]
        return [self.fitted] * int(self.distinct > 1) + varied[:_MOST_KEYS]

    @np.errstate(all="ignore")
    def _gradient(self) -> Array:
        """How each row's standardised centre moves with the `location`, up to a factor."""
        given, moments = self.sample.given, self.predictive.moments
        if self.model.curved:
            steps = np.diag(_STEP * np.maximum(np.abs(self.ml), 1e-12))[self.location]
            moved = (Predictive(self.model, self.problem.unpack(self.ml + x)) for x in (steps, -steps))
            return (np.subtract(*(each.moments(given)[0] for each in moved)) / moments(given)[1] ** 0.5).T
        if not self.model.main:
            design = np.ones((self.sample.rows, len(self.location)))
        else:
            free = [u.free for u in self.problem.unknowns if u.name == "coef"]
            design = given["x"][0][:, free[0] if free else []]
        if "cutpoints" in self.problem.columns:  # They stand in for the intercept.
            return np.column_stack([design, np.ones(len(design))])
        if self.model.discrete and self.model.main:
            offset = given.get("offset", np.zeros((1, self.sample.rows)))
            ahead, behind = (moments(given | {"offset": offset + step})[0] for step in (_STEP, -_STEP))
            slope = (ahead - behind) / moments(given)[1] ** 0.5
            return design * np.nan_to_num(slope.T, posinf=0, neginf=0)
        args = arguments(self.model, self.values, given)
        return design / np.reshape(args.get("sigma", args.get("variance", 1) ** 0.5), (-1, 1))

    @cached_property
    def basis(self) -> Array:
        """Of the gradient. Its weighted columns are orthonormal."""
        root = np.sqrt(self.sample.frequencies.T)
        gradient = self._gradient() * root
        gradient = gradient[:, gradient.any(0)]
        return np.linalg.qr(gradient / np.linalg.norm(gradient, axis=0))[0] / root

    @property
    def residual_df(self) -> float:
        return self.sample.count[0] - self.basis.shape[1]

    def projected(self, residuals: Array) -> Array:
        return residuals - (residuals * self.sample.frequencies) @ self.basis @ self.basis.T

    def curve_test(self, residuals: Array, sd: Array) -> Tests:
        """`residuals` are the data's, and then any simulated ones."""
        if self.distinct <= self.basis.shape[1] or not (keys := self.keys(3)):
            return {}
        if len(residuals) > 1:
            return {
                _CURVE: monte_carlo_p(
                    sum(_cumulative_squares(residuals * sd, key) for key in keys) / (sd @ sd)
                )
            }
        return {_CURVE: drift(residuals[0] * sd, sd, self.basis, keys, self.sample.frequencies[0])}


def pearson_tests(problem: FamilyProblem, ml: Array, simulations: int, rng: np.random.Generator) -> Tests:
    """With no `simulations`, the p-values are from large-sample theory."""
    assert problem.sample is not None
    fit, sample = _MLFit(problem, problem.sample, ml), problem.sample
    if fit.residual_df < 3:
        return {}
    mean, variance = (np.broadcast_to(x, sample.y.shape)[0] for x in fit.predictive.moments(sample.given))
    y = with_simulations(problem.family, sample, fit.values, simulations, rng).y if simulations else sample.y
    sd, weights, tests = np.sqrt(np.maximum(variance, 1e-300)), sample.frequencies[0], {}
    residuals = fit.projected((y - mean) / sd)
    trials = sample.given.get("n", np.array([np.inf if fit.model.family_name == "Poisson" else 1]))
    if simulations and y.max() > 1:
        tests[_SPREAD] = monte_carlo_p(residuals**2 @ weights / sample.rows, two_sided=True)
    elif not simulations and trials.max() > 1:
        tests["spread (score test)"] = _dispersion_score(y[0], mean, variance, trials[0], weights)
    return tests | fit.curve_test(residuals, sd)


def quantile_tests(
    problem: FamilyProblem, ml: Array, simulations: int, rng: np.random.Generator
) -> tuple[Tests, Array, Array]:
    """Likewise. With the tests come the residuals, and their weights."""
    assert problem.sample is not None
    sample, family = problem.sample, problem.family
    if sample.weights is not None and (family.discrete or family.atom or sample.censored is not None):
        sample = _unweighted(sample, rng)
    fit, weights, count = _MLFit(problem, sample, ml), sample.frequencies[0], sample.count[0]
    z = quantile_residuals(fit.predictive, sample, rng.random(sample.rows)).clip(-_FARTHEST, _FARTHEST)
    if fit.model.family.bounds(problem.stats):  # ML may put an end of the support on a row.
        z = z.clip(special.ndtri(0.5 / count), -special.ndtri(0.5 / count))
    residuals = fit.projected(np.vstack([z, rng.normal(size=(simulations, sample.rows))]))
    squares = residuals**2 @ weights
    tests: Tests = {}
    if fit.residual_df < 3:
        return tests, z, weights
    room = 1 - (fit.basis**2).sum(1)
    free = room > _LEAST_FREEDOM
    studentised = residuals[0, free] / np.sqrt(room[free])
    tests |= normal_tails(studentised, weights[free])
    tests |= normality(residuals[0], weights) if simulations else normality(studentised, weights[free])
    if (alone := len(fit.location) == problem.width) or fit.model.discrete:
        # Any other estimate may have brought the mean square up to 1.
        below = special.chdtr(fit.residual_df, squares[0])
        above = special.chdtrc(fit.residual_df if alone else count, squares[0])
        tests[_SPREAD] = squares[0] / fit.residual_df, min(1, 2 * min(below, above))
    residuals /= np.sqrt(squares / count)[:, None]
    tests |= fit.curve_test(residuals, np.ones(sample.rows))
    if (keys := fit.keys(2)) and simulations:
        trends = [(residuals**2 - 1) @ (key - key.mean()) / key.std() for key in keys]
        tests["constant spread (Breusch-Pagan)"] = monte_carlo_p(np.square(trends).max(0) / (2 * count))
    elif keys:
        tests["constant spread (cumulative sizes)"] = _size_drift(
            np.abs(studentised), [key[free] for key in keys], weights[free]
        )
    return tests, z, weights


def _unweighted(sample: Sample, rng: np.random.Generator) -> Sample:
    """A row for each observation, so that each is randomised on its own. Of very many, a random share."""
    share = min(1, max(_MOST_COPIES, sample.rows) / sample.count[0])
    return replace(sample, weights=rng.binomial(sample.frequencies.astype(int), share)).expanded()


def _dispersion_score(
    y: Array, mean: Array, variance: Array, trials: Array, weights: Array
) -> tuple[float, float]:
    """Whether binomial counts, or Poisson ones with infinite `trials`, vary too much or too little.

    Each term is uncorrelated with its residual, so the estimated coefficients do not matter.
    """
    terms = (y - mean) ** 2 - variance - (1 - 2 * mean / trials) * (y - mean)
    scale = 1 / (2 + 2 * variance)  # Large counts do not swamp the others, and small ones step by 1.
    total, spread = weights @ (scale * terms), weights @ (2 * (scale * variance) ** 2 * (1 - 1 / trials))
    size = deviate(total, spread)
    return np.sign(total) * size, 2 * special.ndtr(-size)


def _size_drift(sizes: Array, keys: list[Array], weights: Array) -> tuple[float, float]:
    """Whether the residuals' sizes change along any key."""
    centred, count = sizes - np.average(sizes, weights=weights), weights.sum()
    scores = centred / (np.sqrt(weights @ centred**2 / count) or 1)
    return drift(scores, np.ones(len(sizes)), np.full((len(sizes), 1), count**-0.5), keys, weights)


def _cumulative_squares(residuals: Array, key: Array) -> Array:
    """The mean square of the running sum of residuals, in the order of `key` (Stute, 1997)."""
    order = np.argsort(key)
    return (np.cumsum(residuals[:, order], axis=1)[:, np.diff(key[order], append=np.inf) > 0] ** 2).mean(1)
