"""The result of a fit."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError, listed, warn
from bayesest.core.family import Errors
from bayesest.core.files import FilePath
from bayesest.inference import diagnostics
from bayesest.inference.intervals import wald
from bayesest.reporting import numbers
from bayesest.reporting.result import Page, Result
from bayesest.results import storage
from bayesest.results.outcome import Outcome, summary_columns
from bayesest.results.subject import Settings
from bayesest.results.variables import Variable, dataset, evaluate, split

if TYPE_CHECKING:
    import pymc as pm

LEAST_ORDER = 1.5
"""The error of a mean of S draws falls as S ** (1 / order - 1), so at this order 4,000 still leave 6%."""
QUESTION = (
    "What are the model's parameters, given these data? ML is the value that makes the data most probable. "
    "MAP is the most probable value once the prior is counted too. Bayes is the mean of the posterior."
)


class Fit(Result):
    """The three estimates of one model on one data set.

    Attributes
    ----------
    ml, map, bayes : dict
        Each parameter's estimate: a float, a Series for a vector, or a DataFrame for a matrix.
    problems : dict
        For each estimator that is NaN, the cause and the cure.
    model
        The description that was fitted.
    """

    def __init__(self, model: Any, variables: list[Variable], outcome: Outcome, settings: Settings) -> None:
        self.model, self._variables, self._outcome, self._settings = model, variables, outcome, settings

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "pymc_model"}

    def _estimate(self, estimator: str) -> dict[str, Any]:
        values = split(self._variables, self._outcome.estimates[estimator])
        return {v.name: v.labelled(values[v.name]) for v in self._variables}

    @property
    def ml(self) -> dict[str, Any]:
        return self._estimate("ml")

    @property
    def map(self) -> dict[str, Any]:
        return self._estimate("map")

    @property
    def bayes(self) -> dict[str, Any]:
        return self._estimate("bayes")

    @property
    def problems(self) -> dict[str, str]:
        return dict(self._outcome.problems)

    @property
    def random_seed(self) -> int:
        """The seed that repeats this fit."""
        return self._settings.random_seed

    @cached_property
    def idata(self) -> xr.DataTree:
        """The posterior draws and the data, for ArviZ. ``attrs["sampler"]`` says how they were drawn."""
        outcome, groups = self._outcome, self._data_groups()
        attrs = {
            "sampler": outcome.sampler,
            "random_seed": str(self.random_seed),
            "inference_library": "bayesest",
        }
        if outcome.draws is not None:
            groups["posterior"] = dataset(self._variables, outcome.draws.copy()).assign_attrs(attrs)
        if outcome.stats:
            stats = {name: (("chain", "draw"), values) for name, values in outcome.stats.items()}
            groups["sample_stats"] = xr.Dataset(
                stats, {dim: groups["posterior"][dim] for dim in ("chain", "draw")}
            )
        return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **groups})

    @property
    @abstractmethod
    def pymc_model(self) -> "pm.Model":
        """The model in PyMC, on the unreduced data."""

    @abstractmethod
    def to_arviz(self) -> xr.DataTree:
        """`idata` with the log-likelihood, log prior, posterior predictive and, if it is proper, the prior."""

    @abstractmethod
    def _data_groups(self) -> dict[str, xr.Dataset]: ...

    @abstractmethod
    def _limits(self) -> Errors:
        """The ML estimates' errors and limits, with a batch axis."""

    @abstractmethod
    def _ml_correlation(self) -> Array: ...

    @abstractmethod
    def _prior_texts(self) -> list[str]: ...

    @abstractmethod
    def _log_terms(self) -> tuple[Array, Array]:
        """The log prior and the log-likelihood of each draw."""

    @abstractmethod
    def _stored(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """What a saved file needs besides the outcome: things for JSON, and arrays."""

    def _known(self) -> dict[str, Any]:
        return {}

    @cached_property
    def _summary(self) -> pd.DataFrame:
        columns = summary_columns([self._outcome], self._limits(), self._settings.ci_prob)
        names = [name for v in self._variables for name in v.scalar_names]
        return pd.DataFrame(
            {name: column[0] for name, column in columns.items()} | {"prior": self._prior_texts()}, names
        )

    def summary(self) -> pd.DataFrame:
        """The estimates with their errors, intervals, diagnostics and priors, unrounded: a row per scalar.

        Examples
        --------
        >>> fit = be.Bernoulli().fit([1] * 3 + [0] * 17)
        >>> fit.summary()[["ml", "ml_se", "ml_lb", "ml_ub"]].round(4)
             ml   ml_se   ml_lb   ml_ub
        p  0.15  0.0798  0.0396  0.3444
        """
        return self._summary.copy()

    def _draws(self, needed_for: str = "") -> Array:
        """The packed draws of all chains. With no posterior: NaN, or an error if they are `needed_for` something."""
        draws = self._outcome.draws
        if draws is None and needed_for:
            reason = self.problems.get("bayes", 'Include "bayes" in estimators=.')
            raise ModelError(f"{needed_for} needs posterior draws, and this fit has none. {reason}")
        return (
            np.full((1, len(self._outcome.orders)), np.nan)
            if draws is None
            else draws.reshape(-1, draws.shape[2])
        )

    def _events(self, function: Callable[..., Any]) -> Array:
        holds = evaluate(function, self._variables, self._draws("prob"), self._known())
        if not np.isin(holds, (0, 1)).all():
            raise ModelError("The function must answer true or false, as lambda p: p > 0.5 does.")
        return holds

    def prob(self, function: Callable[..., Any]) -> float:
        """The posterior probability that a statement holds. The function's arguments name parameters.

        Examples
        --------
        >>> fit = be.Bernoulli().fit([1, 1, 1])
        >>> round(fit.prob(lambda p: p > 0.5), 4)
        0.9375
        """
        if self._outcome.draws is None and "bayes" in self.problems:
            warn(f"No posterior probability. {self.problems['bayes']}")
            return np.nan
        return float(self._events(function).mean())

    def derive(self, **functions: Callable[..., Any]) -> pd.DataFrame:
        """The summary of functions of the parameters.

        ``ml`` and ``map`` are the function at those estimates. The ML error is by the delta method,
        with Wald limits. A posterior mean or sd is NaN where the draws' tail is too heavy to have one.

        Examples
        --------
        >>> fit = be.Bernoulli().fit([1] * 6 + [0] * 4)
        >>> round(float(fit.derive(odds=lambda p: p / (1 - p)).loc["odds", "ml"]), 6)
        1.5
        """
        if not functions:
            raise ModelError("Name a function to derive, as in fit.derive(odds=lambda p: p / (1 - p)).")

        def at(packed: Array) -> Array:
            if np.isnan(packed).all():
                return np.full((len(packed), len(functions)), np.nan)
            return np.column_stack(
                [evaluate(f, self._variables, packed, self._known()) for f in functions.values()]
            )

        source, derived = self._outcome, Outcome.empty(len(functions))
        derived.estimates |= {name: at(source.estimates[name][None])[0] for name in ("ml", "map")}
        drawn = at(self._draws())
        if source.draws is not None:
            derived.draws = drawn.reshape(*source.draws.shape[:2], -1)
            derived.orders, moments = self._moments(at, drawn)
            derived.estimates["bayes"] = np.where(derived.orders > LEAST_ORDER, moments[0], np.nan)
            if heavy := [
                name for name, order in zip(functions, derived.orders, strict=True) if order <= LEAST_ORDER
            ]:
                warn(
                    f"The posterior of {listed(heavy)} is too heavy-tailed: it has no finite mean, or none "
                    "that draws can measure. Use the median."
                )
        steps = np.diag(1e-4 * self._summary["ml_se"].to_numpy())
        with np.errstate(invalid="ignore"):
            slopes = (at(source.estimates["ml"] + steps) - at(source.estimates["ml"] - steps)) / 2e-4
            se = np.sqrt(np.einsum("if,ij,jf->f", slopes, self._ml_correlation(), slopes).clip(0))
        prob = self._settings.ci_prob
        columns = summary_columns([derived], wald(derived.estimates["ml"][None], se[None], prob), prob)
        table = pd.DataFrame({name: column[0] for name, column in columns.items()}, list(functions))
        if source.draws is not None:
            refined = pd.DataFrame({"sd": moments[1], "mcse_mean": moments[2]}, table.index)
            table.update(refined.where(table[list(refined)].notna()))
        return table

    def _moments(self, function: Callable[[Array], Array], drawn: Array) -> tuple[Array, Array]:
        """The orders below which a function's moments are finite; its mean, and any better sd and error."""
        with np.errstate(invalid="ignore"):
            return diagnostics.tail_orders(drawn), np.vstack(
                [drawn.mean(0), np.full((2, drawn.shape[1]), np.nan)]
            )

    def power_scale(self) -> pd.DataFrame:
        """ArviZ's check of how far each posterior moves when the prior, or the likelihood, is raised to a power.

        Above 0.05 counts as sensitive. A flat prior has no power to change, so its sensitivity is 0.
        """
        draws, spread = self._draws("power_scale"), self._draws().std(0)
        scaled = (draws - draws.mean(0)) / np.where(spread > 0, spread, 1)
        table = pd.DataFrame(0.0, self._summary.index, ["prior", "likelihood"])
        for name, logs in zip(table, self._log_terms(), strict=True):
            if np.ptp(logs) > 1e-9:
                table[name] = diagnostics.power_sensitivity(scaled, logs)
        sensitive = table.to_numpy() >= 0.05
        verdicts = ["possible prior-data conflict", "strong prior, weak likelihood"]
        return table.assign(diagnosis=np.select([sensitive.all(1), sensitive[:, 0]], verdicts, "-"))

    def save(self, path: FilePath) -> None:
        """Write the fit, data included, as netCDF. `load` opens it, and so does ArviZ."""
        storage.write(path, self.idata, self._variables, self._outcome, self._settings, *self._stored())

    def _fit_page(self, title: str, tables: dict[str, pd.DataFrame], notes: list[str]) -> Page:
        shown = numbers.estimates(self._summary, self._settings.estimators, self._settings.ci_prob)
        return Page(
            title,
            QUESTION,
            {"Estimates": shown} | tables,
            notes,
            self._outcome.sentences(),
            [repr(self.model)],
            self.random_seed,
        )

    def _details(self) -> dict[str, pd.DataFrame]:
        columns = ["ml_se", "sd", "mcse_mean", "ess_bulk", "ess_tail", "r_hat"]
        return {
            f"Errors, and diagnostics of the draws (sampler: {self._outcome.sampler})": self._summary[columns]
        }
