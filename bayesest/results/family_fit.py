"""The fit of one of the package's own families, which can also predict, check and update."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesest.core.arrays import Array, take_all
from bayesest.core.errors import DataError, ModelError, unknown, warn
from bayesest.core.family import Errors
from bayesest.core.options import ESTIMATORS, TITLES, choice, generator_for
from bayesest.core.sample import Sample
from bayesest.data.table import Table
from bayesest.inference import expectations, intervals, posterior
from bayesest.inference.density import loglik
from bayesest.inference.predictive import MEASURES, Predictive
from bayesest.inference.problem import Problem
from bayesest.reporting.result import Page
from bayesest.results import export, saved_table
from bayesest.results.check import Check, check
from bayesest.results.figures import fit_figure
from bayesest.results.fit import Fit
from bayesest.results.outcome import Outcome, ml_errors
from bayesest.results.pymc_model import build
from bayesest.results.subject import Settings, Subject
from bayesest.results.variables import Variable, variables_of

if TYPE_CHECKING:
    import pymc as pm
    from matplotlib.figure import Figure


class FamilyFit(Fit):
    """See `Fit`."""

    model: Subject

    def __init__(
        self,
        model: Subject,
        table: Table,
        sample: Sample,
        problem: Problem,
        outcome: Outcome,
        settings: Settings,
        kept: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(model, variables_of(problem), outcome, settings)
        self._table, self._sample, self._problem = table, sample, problem
        self._kept = kept or {}
        """The defaults of the version that made this fit, where they differ from today's."""

    @property
    def n(self) -> int:
        """The number of observations."""
        return int(self._problem.stats["count"][0])

    @cached_property
    def pymc_model(self) -> "pm.Model":
        return build(self._problem, self._sample, np.median(self._draws(), axis=0))

    def to_arviz(self) -> xr.DataTree:
        groups = export.groups(
            self._problem, self._sample, self._variables, self._draws("to_arviz"), self._settings
        )
        return xr.DataTree.from_dict(self.idata.copy().to_dict() | groups)

    def loglik(self, **parameters: Any) -> Any:
        """The log-likelihood, constants included, at values of the unknown parameters, which broadcast.

        Examples
        --------
        >>> be.Binomial(n=4).fit([2]).loglik(p=[0.5, 0.1]).round(4)
        array([-0.9808, -3.0241])
        """
        problem, values = self._problem, {}
        for name in parameters.keys() - problem.priors.keys():
            raise ModelError(unknown("parameter", name, problem.priors))
        for v in self._variables:
            if v.name not in parameters:
                raise ModelError(f"loglik needs a value for {v.name}.")
            values[v.name] = _ordered(v, parameters[v.name])
        others = {
            name: np.asarray(value, dtype=float) for name, value in parameters.items() if name not in values
        }
        lead = np.broadcast_shapes(
            *(x.shape[: x.ndim - len(problem.shapes[name])] for name, x in (values | others).items())
        )
        packed = np.concatenate(
            [np.broadcast_to(values[v.name], lead + v.shape).reshape(*lead, -1) for v in self._variables],
            axis=-1,
        )
        full = problem.unpack(packed) | others
        flat = {
            name: np.broadcast_to(x, lead + problem.shapes[name]).reshape(-1, *problem.shapes[name])
            for name, x in full.items()
        }
        return loglik(problem, flat).reshape(lead)[()]

    def _predictive(self, estimator: str) -> Predictive | None:
        """None if the estimator has nothing to predict with."""
        if choice("estimator", estimator, ESTIMATORS) not in self._settings.estimators:
            raise ModelError(
                f"This fit has no {TITLES[estimator]} estimate. Include {estimator!r} in estimators=."
            )
        packed = self._draws() if estimator == "bayes" else self._outcome.estimates[estimator][None]
        if np.isnan(packed).any():
            return None
        values = self._problem.unpack(packed)
        exact = posterior.closed_form(self._problem) if estimator == "bayes" else None
        return Predictive(self.model.limiting(values), values, exact)

    def _at(self, what: str, x: Any, estimator: str) -> Any:
        new, _ = self.model.encode_new(x, self._table, self._sample, response=True)
        y, result = new.y[0], np.full(new.rows, np.nan)
        if what == "cdf" and y.ndim > 1:
            raise ModelError(f"{type(self.model).__name__} observations are vectors, which have no cdf here.")
        if (predictive := self._predictive(estimator)) is None:
            warn(f"No {TITLES[estimator]} prediction. {self.problems[estimator]}")
        else:
            result = predictive.evaluate(what, new, np.broadcast_to(self.model.possible(new), new.rows))
        return result[0] if np.isscalar(x) or (y.ndim > 1 and np.ndim(x) == 1 and new.rows == 1) else result

    def logpdf(self, x: Any, estimator: str = "bayes") -> Any:
        """The log density of new, uncensored observations: plug-in, or for ``"bayes"`` averaged over the posterior.

        For a regression, `x` is a frame with the predictors and the response.

        Examples
        --------
        >>> fit = be.Bernoulli().fit([1, 1, 1])
        >>> [float(np.exp(fit.logpdf(1, estimator)).round(6)) for estimator in ("ml", "bayes")]
        [1.0, 0.8]
        """
        return self._at("density", x, estimator)

    def cdf(self, x: Any, estimator: str = "bayes") -> Any:
        """The probability that a new observation is at most `x`, under the same distribution as `logpdf`."""
        return self._at("cdf", x, estimator)

    def predict(self, new: Any = None, estimator: str = "bayes") -> pd.DataFrame:
        """The mean, median, sd and interval of a new observation.

        A regression has a row for each row of `new` (by default the fitted data), and an interval
        for the mean as well. A vector or a category has a row for each element. A moment that is
        infinite is NaN, with a warning.

        Examples
        --------
        >>> be.Poisson().fit([3, 5, 4], estimators="ml").predict(estimator="ml")
           mean  median   sd   lb   ub
        0   4.0     4.0  2.0  1.0  8.0
        """
        rows, index = self.model.encode_new(new, self._table, self._sample, response=False)
        if not self.model.conditional and self._sample.labels:
            index = pd.Index(next(iter(self._sample.labels.values())))
        table = pd.DataFrame(np.nan, pd.RangeIndex(1) if index is None else index, list(MEASURES))
        if (predictive := self._predictive(estimator)) is None:
            warn(f"No {TITLES[estimator]} prediction. {self.problems[estimator]}")
        else:
            table[:] = predictive.summary(rows.given, rows.rows, self._settings.ci_prob)
            order = self._outcome.predictive_order if estimator == "bayes" else np.inf
            table[["mean", "sd"][int(order > 1) + int(order > 2) :]] = np.nan
            if lost := [name for name in ("mean", "sd") if table[name].isna().any()]:
                warn(
                    f"The predictive distribution has no finite {' or '.join(lost)}: it gives weight, however "
                    "little, to very heavy tails. Use the median and the interval, or a bounded prior."
                )
        return table if self.model.conditional else table.drop(columns=["mean_lb", "mean_ub"])

    def update(
        self,
        new_data: Any,
        *,
        column: Any = None,
        weights: Any = None,
        censored: Any = None,
        missing: str = "error",
        progressbar: bool = True,
    ) -> "FamilyFit":
        """The fit with this posterior as its prior, which is exactly one fit to all the data.

        Examples
        --------
        >>> be.Poisson().fit([1, 2]).update([6]).ml
        {'mu': 3.0}
        """
        new = self.model.read(
            new_data, like=self._table, column=column, weights=weights, censored=censored, missing=missing
        )
        if new.frame.shape[1] != self._table.frame.shape[1]:
            raise DataError("The new data must have the same columns as the fitted data.")
        model = self.model.with_priors(self._kept.get("priors", {}))
        return model.fit_table(self._table.joined(new), self._settings, progressbar)

    def check(self) -> Check:
        """Test whether data like these could have come from the fitted family, allowing for the estimates."""
        return check(self)

    def plot(self) -> "Figure":
        """Draw each parameter's prior, likelihood and posterior, and the data under the three fits."""
        return fit_figure(self)

    def _data_groups(self) -> dict[str, xr.Dataset]:
        return export.data_groups(self._sample)

    def _limits(self) -> Errors:
        return ml_errors(self._problem, [self._outcome], self._settings.ci_prob)

    def _ml_correlation(self) -> Array:
        return intervals.correlation(self._problem, self._outcome.estimates["ml"])

    def _moments(self, function: Callable[[Array], Array], drawn: Array) -> tuple[Array, Array]:
        if self._problem.candidates:
            return super()._moments(function, drawn)
        rng = generator_for(self.random_seed, self._draws())
        return expectations.moments(self._problem, function, self._draws(), drawn, self._outcome.orders, rng)

    def _prior_texts(self) -> list[str]:
        names, texts = self._problem.scalar_names(), prior_texts(self._problem)
        for name in self._kept.get("priors", ()):
            prior = self._problem.priors[name]
            texts[names.index(name)] = (
                f"{prior.name}({', '.join(f'{x:g}' for x in prior.args.values())}) (default)"
            )
        return texts

    def _known(self) -> dict[str, Any]:
        return {name: prior["value"][()] for name, prior in self._problem.priors.items() if prior.is_known}

    def _log_terms(self) -> tuple[Array, Array]:
        values = self._problem.unpack(self._draws())
        return sum(export.log_priors(self._problem, values).values()), loglik(self._problem, values)

    def _stored(self) -> tuple[dict[str, Any], dict[str, Array]]:
        if not type(self.model).__module__.startswith("bayesest."):
            raise ModelError(
                f"{type(self.model).__name__} is your own class, which load could not rebuild. "
                "Keep the draws with fit.idata.to_netcdf(path), or pickle the fit."
            )
        facts, arrays = saved_table.pack_table(self._table)
        return facts | {"model": repr(self.model), "kept": self._kept}, arrays

    @property
    def candidates(self) -> pd.DataFrame:
        """For a `OneOf`: each candidate's prior probability, likelihood and posterior probability.

        The likelihood is at the best values of any other parameters.
        """
        problem, outcome = self._problem, self._outcome
        if not problem.candidates:
            raise ModelError("Only a fit with a OneOf prior has candidates.")
        values = [problem.adopt(c, np.full(c.width, np.nan)) for c, _ in problem.candidates]
        logliks = np.nan if outcome.logliks is None else outcome.logliks
        return (
            pd.DataFrame(values, columns=problem.scalar_names())
            .dropna(axis=1)
            .assign(
                prior=np.exp([log_prior for _, log_prior in problem.candidates]),
                likelihood=np.exp(logliks),
                loglik=logliks,
                posterior=np.nan if outcome.probabilities is None else outcome.probabilities,
            )
        )

    def _page(self) -> Page:
        sample, counts = self._sample, [f"{self.n:,} observation{'s' * (self.n != 1)}"]
        if sample.censored is not None:
            counts.append(f"{sample.total(sample.censored)[0]:,.0f} censored")
        if self._table.dropped:
            counts.append(f"{self._table.dropped:,} dropped as missing")
        tables = {"Candidates": self.candidates} if self._problem.candidates else {}
        page = self._fit_page(f"{self.model}: {', '.join(counts)}", tables, [])
        return replace(page, notes=[note for note in [self.model.describe(sample)] if note])


def prior_texts(problem: Problem, row: int = 0) -> list[str]:
    """The prior in force on each of one member's packed columns."""
    priors, texts = problem.scalar_priors(), {}
    for prior in priors:
        if id(prior) not in texts:
            texts[id(prior)] = (
                f"Flat; Bayes: {replace(prior, args=take_all(prior.args, [row]))} (default)"
                if prior.default
                else repr(prior)
            )
    return [texts[id(prior)] for prior in priors]


def _ordered(variable: Variable, value: Any) -> Array:
    """A user's value as an array, with labelled elements put in the fit's order."""
    if len(variable.axes) == 1 and isinstance(value, dict | pd.Series | pd.DataFrame):
        [labels] = variable.axes.values()
        if all(label in value for label in labels):
            value = np.stack(np.broadcast_arrays(*(value[label] for label in labels)), axis=-1)
    try:
        array = np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        array = None
    if array is None or array.shape[array.ndim - len(variable.shape) :] != variable.shape:
        raise ModelError(f"{variable.name} must be numbers for {', '.join(variable.scalar_names[:20])}.")
    return array
