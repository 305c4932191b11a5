"""Goodness of fit. Every statistic is of all the rows, however many there are."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from bayesest.builder import cells
from bayesest.builder.family import Family
from bayesest.builder.observation import arguments, log_of, pointwise_loglik
from bayesest.builder.quantiles import quantiles
from bayesest.core.arrays import Array, Arrays, no_reasons
from bayesest.core.errors import ModelError, listed
from bayesest.core.sample import Sample
from bayesest.inference.modes import Modes, maximum_likelihood
from bayesest.reporting import panels, style
from bayesest.reporting.result import Page, Result
from bayesest.reporting.style import Drawing
from bayesest.results import data_panels, regression_panels
from bayesest.results.bootstrap import bootstrap_tests
from bayesest.results.family_record import FamilyRecord
from bayesest.results.large_sample import normal_tails, order_statistics, ranks, tails
from bayesest.results.residual_checks import PEARSON_FAMILIES, pearson_tests, quantile_tests
from bayesest.results.statistics import MOST_ROWS, Tests, bonferroni, mahalanobis, normality

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LEVEL = 0.05
_FEWEST_LEVELS = 8
"""The normality of fewer effects is not worth a test."""
_MOST_POINTS = 500
"""A Q-Q plot of more rows than this shows evenly spaced ranks, and the extremes."""


@dataclass(frozen=True, repr=False)
class Check(Result):
    """The tests of one fit.

    Attributes
    ----------
    table : DataFrame
        Each test's ``statistic`` and ``p_value``.
    """

    subject: str
    table: pd.DataFrame
    drawings: list[Drawing]
    notes: list[str]
    seed: int | None = None

    @classmethod
    def of(
        cls, subject: str, tests: Tests, drawings: list[Drawing], notes: list[str], seed: int | None = None
    ) -> "Check":
        table = pd.DataFrame(
            list(tests.values()), pd.Index(list(tests), name="test"), ["statistic", "p_value"], dtype=float
        )
        return cls(subject, table, drawings, notes, seed)

    @property
    def p_value(self) -> float:
        """The smallest p-value times the number of tests. NaN if nothing could be tested."""
        return float(np.minimum(self.table["p_value"].min() * len(self.table), 1))

    @property
    def passed(self) -> bool:
        """Whether the tests found nothing against the model, at the 5% level."""
        return not self.p_value < LEVEL

    @property
    def verdict(self) -> str:
        if self.table.empty:
            return "Nothing could be tested: this model fits any such data, or there are too few of them."
        if self.passed:
            return f"No evidence against the model (p = {self.p_value:.2g}). That does not prove it right."
        failed = self.table.index[self.table["p_value"] * len(self.table) < LEVEL]
        return f"The model does not fit these data (p = {self.p_value:.2g}). It fails on {listed(failed)}."

    def plot(self, *, ax: Any = None) -> "Figure":
        """Draw a Q-Q plot, the counts or the residuals."""
        return style.draw(self.drawings[:12], self.verdict.split(". ")[0], ax)

    def _page(self) -> Page:
        question = "Could data like these have come from the model? A p-value below 0.05 says probably not."
        tables = {} if self.table.empty else {"Tests": self.table}
        return Page(f"Check of {self.subject}", question, tables, [self.verdict, *self.notes], seed=self.seed)


def check(fit: FamilyRecord) -> Check:
    model, sample, rng = fit.model, fit.sample, np.random.default_rng([fit.settings.random_seed, 2])
    long = fit.n > MOST_ROWS
    sample = sample.select(sample.frequencies[0] > 0) if long else sample.expanded()
    problem = model.problem(sample)
    ml = fit.estimates.values["ml"][:, : problem.width]
    mode = (
        maximum_likelihood(problem) if np.isnan(ml).any() else Modes(ml, no_reasons(1), fit.estimates.exact)
    )
    if mode.reasons[0]:
        raise ModelError(f"The check tests the ML fit, and there is none. {mode.reasons[0]}")
    values, y, weights = problem.unpack(mode.values), sample.y[0], sample.frequencies[0]
    family = model.limiting(values)
    simulations = int(np.clip(400_000 // (fit.n * y[0].size), 199, 999))
    tests: Tests = {}
    drawings: list[Drawing] = [partial(data_panels.fitted, fit=fit)]
    if mode.exact[0]:
        pass
    elif model.conditional:
        method = _given_effects if problem.latent else _regression
        tests, further = method(problem, mode.values, 0 if long else simulations, rng)
        drawings = [partial(regression_panels.residuals, fit=fit), *further]
    elif y.ndim > 1 and not model.discrete:
        tests = normal_tails(y, weights) | bootstrap_tests(model, sample, values, simulations, rng)
        tests |= normality(y, weights)
        drawings = [partial(normal_quantiles, y=y, weights=weights)]
    elif not (model.one_choice or fit.n < 2 + (not model.discrete) or _one_trial_each(sample)):
        tests = _tails(family, values, sample) | bootstrap_tests(model, sample, values, simulations, rng)
        if not (model.discrete or sample.bounds):
            scaled = model.gaussian_scale(y)
            tests |= {} if scaled is None else normality(scaled, weights)
            drawings.insert(0, partial(_quantile_plot, family=family, values=values, y=y, weights=weights))
    notes = [f"Simulated p-values are from {simulations} data sets, so none is below 1/{simulations + 1}."]
    simulated = any(not name.startswith(("normality", "outliers")) for name in tests) and not (
        long and model.conditional
    )
    return Check.of(repr(model), tests, drawings, notes if simulated else [], fit.settings.random_seed)


def _regression(
    problem: Any, ml: Array, simulations: int, rng: np.random.Generator
) -> tuple[Tests, list[Drawing]]:
    model, sample, values = problem.family, problem.sample, problem.unpack(ml)
    if model.family_name in PEARSON_FAMILIES and not sample.bounds:
        outliers = _tails(model.limiting(values), values, sample)
        return outliers | pearson_tests(problem, ml[0], simulations, rng), []
    tests, residuals, weights = quantile_tests(problem, ml[0], simulations, rng)
    return tests, [partial(normal_quantiles, y=residuals, weights=weights)]


def _given_effects(
    problem: Any, ml: Array, simulations: int, rng: np.random.Generator
) -> tuple[Tests, list[Drawing]]:
    """Under the model, one draw of the effects given the data is as good as the true ones (Waagepetersen, 2006).

    So the rows are tested as a regression with that offset, and the drawn effects as a normal sample.
    """
    model, values = problem.family, problem.unpack(np.column_stack([ml, problem.latent.draw(ml, rng), [0]]))
    own, given = model.conditioned(values, problem.sample.given)
    plain = model.plain.problem(replace(problem.sample, given=given))
    tests, drawings = _regression(plain, plain.pack(own), simulations, rng)
    for g in problem.groupings:
        for term, effects, sd in zip(
            problem.labels[g.dims[1]], values[g.effects][0].T, values[g.sd.name][0], strict=True
        ):
            if sd > 0 and len(effects) >= _FEWEST_LEVELS:
                name, ones = f"{term} by {g.name}", np.ones(len(effects))
                tests |= {f"{test}: {name}": result for test, result in normality(effects, ones).items()}
                drawings.append(partial(normal_quantiles, y=effects, weights=ones, title=name))
    return tests, drawings


def _one_trial_each(sample: Sample) -> bool:
    return "n" in sample.given and sample.given["n"].max() == 1


def _tails(family: Family, values: Arrays, sample: Sample) -> Tests:
    """The test for outliers. Each count of a vector is tested in its own distribution."""
    args, weights = arguments(family, values, sample.given), sample.frequencies[0]
    parts = family.components(args) or [(family, args)]
    found: list[Tests] = []
    for (part, args), y in zip(parts, sample.y[0].reshape(sample.rows, -1).T, strict=True):
        if sample.bounds:
            lower, upper = cells.residuals(part, args, sample)
            below, above = special.expit(upper[0]), special.expit(-lower[0])
        else:
            logs = log_of("cdf", part, args, y[None])[0]
            below = np.exp(logs)
            above = -np.expm1(log_of("cdf", part, args, y[None] - 1)[0] if part.discrete else logs)
            if part.atom:
                above[y == part.support.lower] = 1
        if not part.discrete:
            # A row may be on an end of the support or of its window. Give it the mass of a typical gap.
            windows = {name: end for name, end in sample.bounds.items() if name.startswith("truncated")}
            density = np.exp(pointwise_loglik(part, args, Sample(y[None], bounds=windows))[0])
            gap = density * np.ptp(y) / weights.sum()
            below, above = (np.where(side > 0, side, gap.clip(max=1)) for side in (below, above))
        found.append(tails(below, above, weights))
    return bonferroni(found)[0]


def _plotted(y: Array, weights: Array) -> tuple[Array, Array]:
    """The levels and the sorted values of a Q-Q plot."""
    count = weights.sum()
    at = np.union1d(np.linspace(1, count, _MOST_POINTS).round(), ranks(count, step=0.1))
    return (at - 0.5) / count, order_statistics(y, weights, at)


def normal_quantiles(ax: Any, y: Array, weights: Array, title: str = "") -> None:
    """A Q-Q plot of one column against the normal, or of several columns' distances against chi-squared."""
    y = y.reshape(len(y), -1)
    whitened, distances = mahalanobis(y, weights) if np.ptp(y, axis=0).all() else (0 * y, 0 * weights)
    if y.shape[1] == 1:
        levels, observed = _plotted(whitened[:, 0], weights)
        panels.quantiles(ax, special.ndtri(levels), observed, ("normal quantile", "standardised value"))
    else:
        levels, observed = _plotted(distances, weights)
        expected = special.chdtri(y.shape[1], 1 - levels)
        panels.quantiles(ax, expected, observed, ("chi-squared quantile", "squared distance"))
    ax.set_title(style.plain(title), fontsize=10)


def _quantile_plot(ax: Any, family: Family, values: Arrays, y: Array, weights: Array) -> None:
    levels, observed = _plotted(y, weights)
    expected = quantiles(family, arguments(family, values, {}), 1, levels)[:, 0]
    panels.quantiles(ax, expected, observed, ("fitted quantile", "observed"))
