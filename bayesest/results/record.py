"""What was fitted and what was found. `Fit` shows it to users, and the other modules read it here."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayesest.core.arrays import Array, Arrays
from bayesest.core.errors import ModelError, warn
from bayesest.core.options import ESTIMATORS, TITLES, Settings, choice, generator_for
from bayesest.core.threads import few_threads
from bayesest.core.variables import Variable, scalar_names, split
from bayesest.inference import derived_limits, diagnostics, evidence, expectations, intervals
from bayesest.inference.draws import LEAST_ORDER
from bayesest.inference.estimates import Estimates
from bayesest.inference.problem import Intervals, LogIntegral
from bayesest.results.summaries import derived_notes, lacking_limits, table_of

MOST_SEARCHED = 30
"""With more unknowns than this, only the draws judge whether a function of them has a mean."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Record(ABC):
    """One data set's estimates. Any columns beyond the problem's own are functions of those."""

    model: Any
    problem: Any
    """A `Problem`, or None for a user's PyMC model that was loaded from a file."""
    variables: list[Variable]
    estimates: Estimates
    settings: Settings
    given: dict[str, Any] = field(default_factory=dict)
    """The ``intervals``, ``correlation`` or ``prior_texts``, where they come from a file or another fit."""

    @abstractmethod
    def own_prior_texts(self) -> list[str]: ...

    @abstractmethod
    def pymc_model(self) -> pm.Model: ...

    @abstractmethod
    def data_groups(self) -> dict[str, xr.Dataset]: ...

    @abstractmethod
    def arviz_groups(self, idata: xr.DataTree) -> xr.DataTree:
        """`idata` with the groups that need the model."""

    @abstractmethod
    def log_prior(self) -> Array:
        """Of each draw."""

    @abstractmethod
    def loglik(self, parameters: dict[str, Any]) -> Any:
        """At values that a user gave."""

    @abstractmethod
    def sizes(self) -> tuple[float, float]:
        """The numbers of trials, which is BIC's sample size, and of rows."""

    @abstractmethod
    def stored(self) -> tuple[dict[str, Any], Arrays]:
        """What a saved file needs besides the estimates: things for JSON, and arrays."""

    @abstractmethod
    def predict(self, new: Any, estimator: str) -> pd.DataFrame: ...

    @abstractmethod
    def evaluate(self, what: str, x: Any, estimator: str) -> Any:
        """The predictive's log ``"density"`` or its ``"cdf"``."""

    def predicting(self, estimator: str) -> Array | None:
        """The packed values that an estimator predicts with. None if it has none."""
        if choice("estimator", estimator, ESTIMATORS) not in self.settings.estimators:
            raise ModelError(
                f"This fit has no {TITLES[estimator]} estimate. Include {estimator!r} in estimators=."
            )
        packed = self.draws() if estimator == "bayes" else self.value(estimator)[None]
        return None if np.isnan(packed[:, : self.require_problem().width]).any() else packed

    def warn_of_no_prediction(self, estimator: str) -> None:
        warn(f"No {TITLES[estimator]} prediction. {self.estimates.problems()[estimator]}")

    def title(self) -> str:
        return repr(self.model)

    def notes(self) -> list[str]:
        """Anything that a reader must know of how it was fitted."""
        return []

    @property
    def likelihood(self) -> Any:
        """The problem whose likelihood ML maximises."""
        return self.require_problem()

    def known(self) -> dict[str, Any]:
        """The parameters that were not estimated."""
        return {}

    def extended(self, packed: Array) -> Array:
        """The problem's packed values, followed by any further columns."""
        return packed

    def require_problem(self) -> Any:
        if self.problem is None:
            raise ModelError(
                "This needs the PyMC model, which is code and so was not saved. Fit the model again."
            )
        return self.problem

    def value(self, estimator: str) -> Array:
        return self.estimates.values[estimator][0]

    def reported(self, estimator: str) -> Array:
        """`value`, with NaN for a parameter that has no bearing on the fit there."""
        return self.value(estimator)

    def labelled(self, packed: Array) -> dict[str, Any]:
        """One value of each column, by variable: a float, a Series or a DataFrame."""
        values = split(self.variables, packed)
        return {v.name: v.labelled(values[v.name]) for v in self.variables}

    def typical(self) -> Array:
        """Packed values at which to try a function: an estimate or a draw, whichever lacks least."""
        points = np.array([self.value("ml"), self.value("map"), self.draws()[0]])
        return points[np.isnan(points).sum(1).argmin()]

    @property
    def has_draws(self) -> bool:
        return self.estimates.draws is not None

    def draws(self, needed_for: str = "") -> Array:
        """The packed draws of all chains. With no posterior: NaN, or an error if they are `needed_for` something."""
        if self.has_draws:
            return self.estimates.draws.reshape(-1, self.estimates.draws.shape[-1])
        if needed_for:
            reason = self.estimates.problems().get("bayes", 'Include "bayes" in estimators=.')
            raise ModelError(f"{needed_for} needs posterior draws, and this fit has none. {reason}")
        return np.full_like(self.estimates.orders, np.nan)

    @cached_property
    def max_loglik(self) -> float:
        problem = self.require_problem()
        return float(problem.loglik(self.value("ml")[None, : problem.width])[0])

    @property
    def aic(self) -> float:
        return 2 * self.likelihood.dimension - 2 * self.max_loglik

    def for_evidence(self) -> tuple[Any, Array | slice]:
        """The problem to integrate, and its columns among the draws."""
        return self.problem, slice(self.problem.width)

    @cached_property
    def evidence(self) -> LogIntegral:
        if "evidence" in self.given:
            return self.given["evidence"]
        if self.problem is None:
            return LogIntegral.lacking("It needs the PyMC model, which was not saved. Fit the model again.")
        problem, columns = self.for_evidence()
        draws = self.estimates.draws[0][..., columns] if self.has_draws else None
        with few_threads():
            rng = generator_for(self.settings.random_seed, draws)
            found = evidence.log_evidence(problem, draws, rng, self.problem)
        failed = found.reason == evidence.NEEDS_DRAWS and self.estimates.problems().get("bayes")
        return LogIntegral.lacking(failed) if failed else found

    @cached_property
    def intervals(self) -> Intervals:
        return self.given.get("intervals") or self.own_intervals()

    def own_intervals(self) -> Intervals:
        return intervals.intervals(self.problem, self.estimates, self.settings.ci_prob)

    @cached_property
    def correlation(self) -> Array:
        """Of the ML estimates of the problem's own columns."""
        if "correlation" in self.given:
            return self.given["correlation"]
        return self.correlation_root.T @ self.correlation_root

    @cached_property
    def correlation_root(self) -> Array:
        if self.problem:
            return intervals.correlation_root(self.problem, self.value("ml")[: self.problem.width])
        values, vectors = np.linalg.eigh(np.nan_to_num(self.given["correlation"]))
        return np.sqrt(values.clip(0))[:, None] * vectors.T

    @cached_property
    def summary(self) -> pd.DataFrame:
        table = table_of(self.estimates, self.intervals, self.settings.ci_prob, scalar_names(self.variables))
        table = table.assign(ml=self.reported("ml"), map=self.reported("map"))
        return table.assign(prior=self.given.get("prior_texts") or self.own_prior_texts())

    def problems(self) -> dict[str, str]:
        """Why any estimate is NaN, and under ``ml_limits`` why any of its confidence limits is."""
        problems = self.estimates.problems()
        _, [lb], [ub] = self.intervals
        if lacking := lacking_limits(scalar_names(self.variables), self.value("ml"), lb, ub):
            problems["ml_limits"] = lacking
        return problems

    def derived(
        self, function: Callable[[Array], Array], variables: list[Variable]
    ) -> tuple[pd.DataFrame, list[str]]:
        """The summary of a function of all the columns, and what it lacks."""
        found = self.derived_estimates(function, len(scalar_names(variables)))
        limits = self.derived_intervals(function, found.values["ml"][0], self.intervals.se[0])
        table = table_of(found, limits, self.settings.ci_prob, scalar_names(variables))
        return table, derived_notes(table, table.index, saved=self.problem is None)

    @cached_property
    def _survey(self) -> expectations.Survey:
        return expectations.survey(self.problem)

    @np.errstate(all="ignore")
    def derived_estimates(
        self, function: Callable[[Array], Array], width: int, search_tails: bool = True, costly: bool = False
    ) -> Estimates:
        """The modes' values, and the draws' with their mean. The tails are searched only where that is quick."""
        found, problem = Estimates.empty(1, width), self.problem
        for name in ("ml", "map"):
            if not np.isnan(self.value(name)).all():
                found.values[name] = function(self.value(name)[None])
        if not self.has_draws:
            return found
        drawn = function(self.draws())
        orders = diagnostics.tail_orders(drawn)
        moments = np.vstack([drawn.mean(0), np.full((2, width), np.nan)])
        smooth = problem and not (problem.candidates or problem.discrete or problem.is_hierarchy)
        if search_tails and smooth and problem.dimension <= MOST_SEARCHED:
            own, rng = slice(problem.width), generator_for(self.settings.random_seed, self.draws())
            of_own = lambda packed: function(self.extended(packed))  # noqa: E731
            orders, moments = expectations.moments(
                problem,
                self._survey,
                of_own,
                self.draws()[:, own],
                drawn,
                self.estimates.orders[0, own],
                rng,
                costly,
            )
        elif search_tails:
            orders = np.minimum(
                orders, expectations.inherited(function, self.draws(), self.estimates.orders[0])
            )
        orders = np.where(np.isinf(moments[0]), 0, orders)
        found.orders[0] = np.where(orders > LEAST_ORDER, orders, 0)
        found.values["bayes"][0] = np.where(orders > LEAST_ORDER, moments[0], np.nan)
        measures = {"sd": moments[1:2], "mcse_mean": moments[2:]}
        draws = drawn.reshape(*self.estimates.draws.shape[:-1], width)
        return replace(found, draws=draws, samplers=self.estimates.samplers, measures=measures)

    @np.errstate(all="ignore")
    def derived_intervals(self, function: Callable[[Array], Array], ml: Array, se: Array) -> Intervals:
        """Errors by the delta method, from those of the problem's own columns, and profile limits."""
        result = np.full((3, 1, len(ml)), np.nan)
        if np.isnan(ml).all():
            return Intervals(*result)
        result[0, 0], of_own = self.derived_errors(function, se), lambda x: function(self.extended(x))
        if self.problem:
            result[1:, 0] = derived_limits.function_limits(
                self.problem, self.estimates, of_own, self.settings.ci_prob
            )
        return Intervals(*result)

    @np.errstate(all="ignore")
    def derived_errors(
        self, function: Callable[[Array], Array], se: Array = None, step: float = 1e-4
    ) -> Array:
        """By the delta method, with differences over `step` standard errors."""
        own = len(self.correlation)
        centre, se = self.value("ml")[:own], (self.intervals.se[0] if se is None else se)[:own]
        se = np.where(np.isnan(self.correlation_root).any(0), np.nan, se)
        steps, of_own = step * np.nan_to_num(self.correlation_root * se), lambda x: function(self.extended(x))
        errors = np.hypot.reduce((of_own(centre + steps) - of_own(centre - steps)) / (2 * step), initial=0)
        if not np.isnan(se).any():
            return errors
        # An estimate at the end of its domain has no error, and nor has anything that depends on it.
        moved = np.where(np.isnan(se), np.where(np.isfinite(centre), centre / 2 + 1 / np.pi, np.pi), centre)
        same = np.equal(*of_own(np.array([centre, moved])))
        return np.where(same & (errors > 0), errors, np.nan)
