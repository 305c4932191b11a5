"""Goodness of fit. P-values come from data simulated at the ML estimate and fitted again."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from bayesest.core.arrays import Array, Arrays
from bayesest.core.errors import ModelError, listed
from bayesest.core.sample import Sample
from bayesest.inference.modes import maximum_likelihood
from bayesest.inference.observation import arguments, log_of, simulate
from bayesest.inference.predictive import quantiles
from bayesest.reporting import panels, style
from bayesest.reporting.result import Page, Result
from bayesest.results import data_panels
from bayesest.results import statistics as measure
from bayesest.results.residual_checks import residual_tests
from bayesest.results.statistics import Tests

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayesest.results.family_fit import FamilyFit

LEVEL = 0.05
MOST_ROWS = 5_000
"""Longer data are tested on a random subset."""
type Drawing = Callable[[Any], None]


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

    def plot(self) -> "Figure":
        """Draw a Q-Q plot, the counts or the residuals."""
        figure, axes = style.panels(len(self.drawings[:12]))
        for ax, draw in zip(axes, self.drawings, strict=False):
            draw(ax)
        return style.finish(figure, self.verdict.split(". ")[0])

    def _page(self) -> Page:
        question = "Could data like these have come from the model? A p-value below 0.05 says probably not."
        tables = {} if self.table.empty else {"Tests": self.table}
        return Page(f"Check of {self.subject}", question, tables, [self.verdict, *self.notes], seed=self.seed)


def check(fit: "FamilyFit") -> Check:
    model, sample, rng = fit.model, fit._sample, np.random.default_rng([fit.random_seed, 2])
    notes = []
    if fit.n > MOST_ROWS:
        picks = np.searchsorted(
            sample.frequencies[0].cumsum(), rng.choice(fit.n, MOST_ROWS, replace=False), "right"
        )
        sample = replace(sample.select(picks), weights=None)
        notes.append(f"The tests use {MOST_ROWS:,} of the {fit.n:,} observations, drawn at random.")
    sample = sample.expanded()
    problem = model.problem(sample)
    mode = maximum_likelihood(problem)
    if mode.reasons[0] and model.conditional and not np.isnan(ml := fit._outcome.estimates["ml"]).any():
        mode.values[0], mode.reasons[0] = ml, ""  # The subset lacks a rare level.
    if mode.reasons[0]:
        raise ModelError(f"The check tests the ML fit, and there is none. {mode.reasons[0]}")
    values = problem.unpack(mode.values)
    simulations = int(np.clip(400_000 // sample.y.size, 199, 999))
    tests: Tests = {}
    drawings: list[Drawing] = [partial(data_panels.fitted, fit=fit)]
    if mode.exact[0]:
        pass
    elif model.conditional:
        many = _simulated(fit, sample, values, simulations, rng)
        tests, residuals = residual_tests(problem, many, mode.values[0], model.curved)
        drawings = [partial(data_panels.residuals, fit=fit)]
        drawings += [] if model.discrete else [partial(normal_quantiles, y=residuals)]
    elif sample.y.ndim > 2 and not model.discrete:
        tests, drawings = (
            measure.normality(sample.y[0][rng.permutation(sample.rows)]),
            [partial(normal_quantiles, y=sample.y[0])],
        )
    else:
        tests = _bootstrap(fit, sample, values, simulations, rng)
        if not model.discrete and sample.censored is None:
            scaled = model.gaussian_scale(sample.y[0])
            tests |= {} if scaled is None else measure.normality(scaled)
            drawings.insert(
                0, partial(_quantile_plot, family=model.limiting(values), values=values, y=sample.y[0])
            )
    if any("normality" not in name for name in tests):
        notes.append(
            f"Simulated p-values are from {simulations} data sets, so none is below 1/{simulations + 1}."
        )
    return Check.of(repr(model), tests, drawings, notes, fit.random_seed)


def _simulated(
    fit: "FamilyFit", sample: Sample, values: Arrays, count: int, rng: np.random.Generator
) -> Sample:
    """The data, followed by data sets drawn from the fit and censored in the same way."""
    family = fit.model.limiting(values)
    y = simulate(family, arguments(family, values, sample.given), (count, sample.rows), rng)
    censored = None
    if sample.censored is not None:
        # A censored row keeps its limit. Any other gets one from the limits' own Kaplan-Meier curve, beyond its value.
        times, survival = measure.kaplan_meier(sample.y[0], ~sample.censored[0])
        reach = np.r_[1, survival][np.searchsorted(times, sample.y[0])] * rng.random(y.shape)
        limits = np.where(sample.censored, sample.y, np.r_[times, np.inf][np.searchsorted(-survival, -reach)])
        y, censored = np.minimum(y, limits), np.vstack([sample.censored, y > limits])
    return replace(sample, y=np.concatenate([sample.y, y]), censored=censored)


def _bootstrap(
    fit: "FamilyFit", sample: Sample, values: Arrays, count: int, rng: np.random.Generator
) -> Tests:
    model = fit.model
    trials = sample.given.get("n")
    one_choice = model.one_choice or (trials is not None and trials.max() == 1)
    if one_choice or sample.rows < 2 + (not model.discrete):
        return {}
    many = _simulated(fit, sample, values, count, rng)
    problem = model.problem(many)
    mode = maximum_likelihood(problem)
    found = np.flatnonzero((mode.reasons == "") & ~mode.exact)
    y = many.y[found]
    refitted = problem.unpack(
        np.minimum(mode.values[found], np.where(np.isinf(mode.values[found]), 1e7, np.inf))
    )
    args = arguments(model, refitted, sample.given)
    if not model.discrete:
        log_cdf = log_of("cdf", model, args, y)
        if many.censored is None:
            return {"shape (Anderson-Darling)": measure.monte_carlo_p(measure.anderson_darling(log_cdf))}
        return {
            "survival curve (Cramer-von Mises)": measure.monte_carlo_p(
                measure.survival_distance(np.exp(log_cdf), many.censored[found])
            )
        }
    mean, variance = model.moments(args)
    pearson = ((y - mean) ** 2 / np.maximum(variance, 1e-300)).reshape(len(y), -1).mean(1)
    tests = {"spread (Pearson)": measure.monte_carlo_p(pearson, two_sided=True)}
    if y.ndim == 2 and (trials is None or np.ptp(trials) == 0):
        grid = np.unique(np.quantile(y, np.linspace(0, 1, 201), method="lower"))
        cdf = np.exp(log_of("cdf", model, {name: x[:, :1] for name, x in args.items()}, grid[None]))
        tests["shape (Anderson-Darling)"] = measure.monte_carlo_p(measure.count_distance(y, grid, cdf))
    return tests


def normal_quantiles(ax: Any, y: Array, title: str = "") -> None:
    """A Q-Q plot of one column against the normal, or of several columns' distances against chi-squared."""
    y, levels = y.reshape(len(y), -1), (np.arange(len(y)) + 0.5) / len(y)
    if y.shape[1] == 1:
        panels.quantiles(
            ax,
            special.ndtri(levels),
            np.sort(y[:, 0] - y.mean()) / (y.std() or 1),
            ("normal quantile", "standardised value"),
        )
    else:
        panels.quantiles(
            ax,
            special.chdtri(y.shape[1], 1 - levels),
            np.sort(measure.mahalanobis(y)[1]),
            ("chi-squared quantile", "squared distance"),
        )
    ax.set_title(style.plain(title), fontsize=10)


def _quantile_plot(ax: Any, family: Any, values: Arrays, y: Array) -> None:
    ranks = np.unique(np.linspace(0, len(y) - 1, 500).round().astype(int))
    expected = quantiles(family, arguments(family, values, {}), 1, (ranks + 0.5) / len(y))[:, 0]
    panels.quantiles(ax, expected, np.sort(y)[ranks], ("fitted quantile", "observed"))
