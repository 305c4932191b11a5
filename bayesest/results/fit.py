"""The result of a fit."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayesest.core.arrays import Array
from bayesest.core.errors import DataError, ModelError, warn, warn_all
from bayesest.core.files import FilePath
from bayesest.core.variables import scalar_names
from bayesest.inference.progress import clocked
from bayesest.reporting.reports import Section, sections_of
from bayesest.reporting.result import Page, Result
from bayesest.reporting.tables import EstimateTable
from bayesest.results import effects, figures, model_check, residuals, storage
from bayesest.results.answers import Population
from bayesest.results.bayesian import BayesianMethods
from bayesest.results.check import Check, check
from bayesest.results.export import inference_data
from bayesest.results.family_record import FamilyRecord
from bayesest.results.functions import ParameterFunction, probability_of
from bayesest.results.model_record import ModelRecord
from bayesest.results.page import page
from bayesest.results.power_scale import power_scale
from bayesest.results.ratios import RatioTable
from bayesest.results.record import Record
from bayesest.results.summaries import derived_notes

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Fit(Population, BayesianMethods, Result):
    """The three estimates of one model on one data set.

    Attributes
    ----------
    ml, map, bayes : dict
        Each parameter's estimate: a float, a Series for a vector, or a DataFrame for a matrix.
    problems : dict
        For each estimator that is NaN, the cause and the cure; and under ``"ml_limits"``, for a confidence limit.
        Once they have been asked for, ``"log_evidence"`` and the labels of losses are there too.
    model
        The description that was fitted.
    """

    def __init__(self, record: Record) -> None:
        self.record, self.model, self._asked = record, record.model, {}

    @classmethod
    def announced(cls, record: Record) -> "Fit":
        """The fit, with one warning if any estimate is NaN."""
        warn_all(record.estimates.sentences())
        return cls(record)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "pymc_model"}

    def _family(self, what: str) -> FamilyRecord:
        if not isinstance(self.record, FamilyRecord):
            raise ModelError(f"{what} is for the package's own families, not for your own PyMC model.")
        return self.record

    @property
    def ml(self) -> dict[str, Any]:
        return self.record.labelled(self.record.reported("ml"))

    @property
    def map(self) -> dict[str, Any]:
        return self.record.labelled(self.record.reported("map"))

    @property
    def bayes(self) -> dict[str, Any]:
        return self.record.labelled(self.record.reported("bayes"))

    @property
    def ml_cov(self) -> pd.DataFrame:
        """The covariance of the ML estimates, whose diagonal is ``ml_se`` squared. NaN where that is."""
        correlation = self.record.correlation.copy()
        np.fill_diagonal(correlation, 1)
        se = self.record.intervals.se[0, : len(correlation)]
        names = scalar_names(self.record.variables)[: len(se)]
        scale = np.outer(se, se)
        return pd.DataFrame(np.where(scale == 0, 0, correlation * scale), names, names)

    @property
    def problems(self) -> dict[str, str]:
        return self.record.problems() | self._asked

    @property
    def random_seed(self) -> int:
        """The seed that repeats this fit."""
        return self.record.settings.random_seed

    @property
    def n(self) -> int:
        """The number of observations."""
        return np.nan if np.isnan(rows := self.record.sizes()[1]) else int(rows)  # type: ignore[return-value]

    @property
    def aic(self) -> float:
        """Akaike's criterion, at the ML estimate. Lower is better."""
        return self.record.aic

    @property
    def bic(self) -> float:
        """Schwarz's criterion, at the ML estimate. A binomial or multinomial row counts once for each trial."""
        return float(np.log(self.record.sizes()[0]) * self.record.likelihood.dimension - 2 * self.loglik())

    @property
    def candidates(self) -> pd.DataFrame:
        """For a `OneOf`: each candidate's prior probability, likelihood and posterior probability.

        The likelihood is at the best values of any other parameters.
        """
        if not (self.record.problem and self.record.problem.candidates):
            raise ModelError("Only a fit with a OneOf prior has candidates.")
        return self._family("candidates").candidates()

    @cached_property
    def pymc_model(self) -> pm.Model:
        """The model in PyMC, on every row. PyMC's own functions work on it with `idata`."""
        return self.record.pymc_model()

    @cached_property
    def idata(self) -> xr.DataTree:
        """The posterior draws and the data, for ArviZ. ``attrs["sampler"]`` says how they were drawn."""
        return inference_data(self.record)

    @clocked("Predicting")
    def to_arviz(self) -> xr.DataTree:
        """`idata` with the log-likelihood, log prior, posterior predictive and, if proper, both prior groups."""
        self.record.draws("to_arviz")
        return self.record.arviz_groups(self.idata.copy())

    @clocked("Finding limits")
    def summary(self) -> pd.DataFrame:
        """The estimates with their errors, intervals, diagnostics and priors, unrounded: a row per scalar.

        Examples
        --------
        >>> fit = be.Bernoulli().fit([1] * 3 + [0] * 17)
        >>> fit.summary()[["ml", "ml_se", "ml_lb", "ml_ub"]].round(4)
             ml   ml_se   ml_lb   ml_ub
        p  0.15  0.0798  0.0396  0.3444
        """
        return self.record.summary.copy()

    def loglik(self, **parameters: Any) -> Any:
        """The log-likelihood, constants included: at the ML estimate, or at values of the unknowns, which broadcast.

        Examples
        --------
        >>> be.Binomial(n=4).fit([2]).loglik(p=[0.5, 0.1]).round(4)
        array([-0.9808, -3.0241])
        """
        return self.record.loglik(parameters) if parameters else self.record.max_loglik

    def prob(self, function: Callable[..., Any]) -> float:
        """The posterior probability that a statement holds. The function's arguments name parameters.

        Examples
        --------
        >>> fit = be.Bernoulli().fit([1, 1, 1])
        >>> round(fit.prob(lambda p: p > 0.5), 4)
        0.9375
        """
        record = self.record
        if not record.has_draws and (reason := record.estimates.problems().get("bayes")):
            warn(f"No posterior probability. {reason}")
            return np.nan
        holds = ParameterFunction(function, record.variables, record.known())
        return probability_of(holds(record.draws("prob")))

    @clocked("Finding limits")
    def derive(self, **functions: Callable[..., Any]) -> pd.DataFrame:
        """The summary of functions of the parameters. One that gives a vector has a row for each element.

        ``ml`` and ``map`` are the function at those estimates. The ML error is by the delta method, and
        the limits are those of the profile likelihood. A posterior mean or sd that is infinite is NaN.

        Examples
        --------
        >>> fit = be.Bernoulli().fit([1] * 6 + [0] * 4)
        >>> round(float(fit.derive(odds=lambda p: p / (1 - p)).loc["odds", "ml"]), 6)
        1.5
        """
        if not functions:
            raise ModelError("Name a function to derive, as in fit.derive(odds=lambda p: p / (1 - p)).")
        record = self.record
        parts = {
            name: ParameterFunction(f, record.variables, record.known()) for name, f in functions.items()
        }

        def function(packed: Array) -> Array:
            return np.hstack([part(packed) for part in parts.values()])

        table, notes = record.derived(
            function, [part.variable(name, record.typical()) for name, part in parts.items()]
        )
        warn_all(notes)
        return EstimateTable.of(table, record.settings)

    @cached_property
    def _ratios(self) -> RatioTable:
        return RatioTable(self._family("ratios"))

    @clocked("Finding limits")
    def ratios(self) -> pd.DataFrame:
        """A regression's odds, rate, hazard, time or mean ratios, in `derive`'s table, by ``ratio`` and ``term``.

        Examples
        --------
        >>> data = {"x": [0, 1], "hits": [1, 3], "shots": [4, 4]}
        >>> fit = be.Binomial("hits ~ x", n="shots").fit(data, estimators="ml")
        >>> fit.ratios()["ml"].round(4).to_dict()
        {('odds ratio', 'x'): 9.0}
        """
        if self._ratios.index.empty:
            raise ModelError(
                f"{self.model} has no coefficient that is the log of an odds, rate, hazard, time or mean ratio. "
                "For other functions of the parameters, use fit.derive()."
            )
        table = self._ratios.summary()
        warn_all(derived_notes(table, np.array([f"the {kind} for {term}" for kind, term in table.index])))
        return EstimateTable.of(table, self.record.settings)

    @clocked("Finding effects")
    def effects(self, factor: str | None = None) -> pd.DataFrame:
        """A grouping factor's effects, in `derive`'s table, by ``level`` and ``term``.

        ``ml`` and ``map`` are their conditional modes at those estimates. ML's error and limits are conditional too.

        Examples
        --------
        >>> trials = {"effect": [-3.0, 0.0, 3.0], "se": [1, 1, 1], "trial": ["a", "b", "c"]}
        >>> fit = be.Normal("effect ~ (1 | trial)", sigma=be.Column("se")).fit(trials, estimators="ml")
        >>> fit.effects("trial")["ml"].round(4).tolist()[::2]
        [-2.5, 2.5]
        """
        table = effects.table(self.record, effects.named(self.record, factor))
        return EstimateTable.of(table, self.record.settings)

    @clocked("Predicting")
    def logpdf(self, x: Any, estimator: str = "bayes") -> Any:
        """The log density of new, uncensored observations: plug-in, or for ``"bayes"`` averaged over the posterior.

        For a regression, `x` is a frame with the predictors and the response. For your own model it is
        the observed variable's values, or a dict or frame with those and any ``pm.Data``.

        Examples
        --------
        >>> fit = be.Bernoulli().fit([1, 1, 1])
        >>> [float(np.exp(fit.logpdf(1, estimator)).round(6)) for estimator in ("ml", "bayes")]
        [1.0, 0.8]
        """
        return self.record.evaluate("density", x, estimator)

    @clocked("Predicting")
    def cdf(self, x: Any, estimator: str = "bayes") -> Any:
        """The probability that a new observation is at most `x`, under the same distribution as `logpdf`."""
        return self.record.evaluate("cdf", x, estimator)

    @clocked("Predicting")
    def predict(self, new: Any = None, estimator: str = "bayes") -> pd.DataFrame:
        """The mean, median, sd and interval of a new observation.

        A regression has a row for each row of `new` (by default the fitted data), and an interval for the
        mean as well, which for ``"ml"`` is its confidence limits. A vector or a category has a row for each
        element. A moment that is infinite is NaN, with a warning. For your own model, `new` is a dict or
        frame of ``pm.Data``.

        Examples
        --------
        >>> be.Poisson().fit([3, 5, 4], estimators="ml").predict(estimator="ml")
           mean  median   sd   lb   ub
        0   4.0     4.0  2.0  1.0  8.0
        """
        return self.record.predict(new, estimator)

    def residuals(self, kind: str = "quantile", estimator: str | None = None) -> pd.Series:
        """Each fitted row's residual, by the data's index.

        Parameters
        ----------
        kind : {"quantile", "pearson", "response"}
            A quantile residual is the normal deviate of the row's CDF, so it is N(0, 1) in any family. For a count
            or a censored row it is randomised, by the fit's seed. A response residual is the value less its
            mean, and Pearson's is that over the sd. Those two are NaN for a censored or truncated row.
        estimator : {"ml", "map", "bayes"}, optional
            Whose distribution they are taken in, as for `cdf`. By default the first that exists.

        Examples
        --------
        >>> be.Normal(sigma=2).fit([1, 3, 8], estimators="ml").residuals().round(6).tolist()
        [-1.5, -0.5, 2.0]
        """
        return residuals.residuals(self._family("residuals"), kind, estimator)

    def update(self, new_data: Any = None, *, progressbar: bool = True, **options: Any) -> "Fit":
        """The fit with this posterior as its prior, which is exactly one fit to all the data.

        The options are those with which ``fit`` reads data. Any that named columns hold for the new data too.

        Examples
        --------
        >>> be.Poisson().fit([1, 2]).update([6]).ml
        {'mu': 3.0}
        """
        record = self._family("update")
        new = record.model.read(new_data, like=record.table, **options)
        if new.frame.shape[1] != record.table.frame.shape[1]:
            raise DataError("The new data must have the same columns as the fitted data.")
        model = record.model.with_priors(record.kept.get("priors", {}))
        settings = replace(record.settings, progressbar=progressbar, alone=True)
        return Fit.announced(FamilyRecord.fitted(model, record.table.joined(new), settings))

    @clocked("Checking")
    def check(self) -> Check:
        """Test whether data like these could have come from the fitted model, allowing for the estimates."""
        if isinstance(self.record, ModelRecord):
            return model_check.check(self.record)
        return check(self._family("check"))

    @clocked("Drawing")
    def plot(
        self,
        kind: str = "auto",
        *,
        ax: Any = None,
        new: Any = None,
        estimator: str | None = None,
        rate: float | None = None,
    ) -> "Figure":
        """Draw the fit, and return the Matplotlib figure.

        Parameters
        ----------
        kind : str
            ``"auto"`` is an overview. Its parts are ``"data"``, ``"parameters"`` (prior, likelihood and posterior),
            ``"coefficients"``, ``"residuals"`` and ``"effects"``. ``"survival"``, ``"probability"`` and
            ``"return_level"`` draw the population, with limits.
        ax : Matplotlib axes or a list of them, optional
            Where to draw. A single one gets the first panel.
        new : frame, optional
            For the last three, a regression's predictors: a curve for each row. By default, for each level of a factor.
        estimator : {"ml", "map", "bayes"}, optional
            For the last three. By default all, or the first that exists where there are several curves.
        rate : float, optional
            For return levels, the observations in a unit of time, such as the exceedances in a year.
        """
        return figures.figure(self.record, kind, ax, new, estimator, rate)

    def power_scale(self) -> pd.DataFrame:
        """ArviZ's check of how far each posterior moves when the prior, or the likelihood, is raised to a power.

        Above 0.05 counts as sensitive. A flat prior has no power to change, so its sensitivity is 0.
        """
        return power_scale(self.record)

    def save(self, path: FilePath) -> None:
        """Write the fit, data included, as netCDF. `load` opens it, and so does ArviZ."""
        storage.write(path, self.idata, self.record)

    @property
    def _shows_progress(self) -> bool:
        return self.record.settings.progressbar

    @clocked("Finding limits")
    def _page(self) -> Page:
        return page(
            self.record, self._ratios if isinstance(self.record, FamilyRecord) else None, self.problems
        )

    def _goodness_of_fit(self) -> list[Section]:
        try:
            return [*sections_of(self.check(), "Goodness of fit")]
        except ModelError as error:
            no_ml = "ml" in self.record.estimates.problems()
            text = "It was not tested, since there is no ML fit." if no_ml else f"It was not tested. {error}"
            return [Section("Goodness of fit", [text])]

    def _details(self) -> dict[str, pd.DataFrame]:
        columns = ["ml_se", "sd", "mcse_mean", "ess_bulk", "ess_tail", "r_hat"]
        caption = f"Errors, and diagnostics of the draws (sampler: {self.record.estimates.samplers[0]})"
        return {caption: self.record.summary[columns]}
