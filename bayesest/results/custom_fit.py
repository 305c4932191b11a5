"""The fit of a user's own PyMC model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pymc as pm
import xarray as xr

from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError
from bayesest.core.family import Errors
from bayesest.reporting import panels, style
from bayesest.reporting.result import Page
from bayesest.results.figures import MOST_PANELS, smoothed, window
from bayesest.results.fit import Fit
from bayesest.results.outcome import Outcome
from bayesest.results.storage import Saved
from bayesest.results.subject import Settings
from bayesest.results.variables import Variable, split

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Unloaded:
    """Stands in for a PyMC model after loading: a model is code, which files do not hold."""

    text: str

    def __repr__(self) -> str:
        return self.text

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise ModelError(
            "This needs the PyMC model, which is code and so was not saved. Fit the model again."
        )


class CustomFit(Fit):
    """See `Fit`. Predictions and checks depend on the model's form, so use `to_arviz` and PyMC for those."""

    def __init__(
        self,
        model: Any,
        variables: list[Variable],
        outcome: Outcome,
        settings: Settings,
        limits: Errors,
        correlation: Array,
        priors: list[str],
        observed: xr.Dataset,
    ) -> None:
        super().__init__(model, variables, outcome, settings)
        self._errors, self._correlation, self._priors, self._observed = limits, correlation, priors, observed

    @classmethod
    def restored(cls, saved: Saved) -> "CustomFit":
        facts, arrays = saved.facts, saved.arrays
        limits, observed = Errors(*arrays["limits"]), saved.tree["observed_data"].to_dataset()
        return cls(
            Unloaded(facts["custom"]),
            saved.variables,
            saved.outcome,
            saved.settings,
            limits,
            arrays.get("correlation"),
            facts["priors"],
            observed,
        )

    def _stored(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return {"custom": repr(self.model), "priors": self._priors}, {
            "limits": np.array(self._errors),
            "correlation": self._correlation,
        }

    @property
    def pymc_model(self) -> pm.Model:
        return self.model.pymc_model

    def to_arviz(self) -> xr.DataTree:
        self._draws("to_arviz")
        return self.model.extended(self.idata.copy(), self.random_seed)

    def loglik(self, **parameters: Any) -> Any:
        """The log-likelihood, potentials included, at values of the free variables, which broadcast."""
        return self.model.log_terms(parameters)[1]

    def _unavailable(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ModelError(
            "This depends on the form of your own model. Use fit.to_arviz() for its posterior predictive draws, "
            "or give PyMC fit.idata and new data."
        )

    predict = logpdf = cdf = check = update = _unavailable

    def plot(self) -> "Figure":
        """Draw each parameter's posterior with its three estimates."""
        summary, draws = self._summary, self._draws()
        if len(summary) > MOST_PANELS:
            figure, [ax] = style.panels(1, size=(6, 1.5 + 0.22 * min(len(summary), 60)))
            panels.forest(ax, summary.index, summary)
        else:
            figure, axes = style.panels(len(summary))
            for ax, (name, row), column in zip(axes, summary.iterrows(), draws.T, strict=True):
                grid = window(row, column)
                panels.densities(ax, name, grid, {"posterior": smoothed(column, grid)}, row)
        return style.finish(figure, repr(self.model))

    def _data_groups(self) -> dict[str, xr.Dataset]:
        return {"observed_data": self._observed}

    def _limits(self) -> Errors:
        return self._errors

    def _ml_correlation(self) -> Array:
        width = len(self._priors)
        return np.full((width, width), np.nan) if self._correlation is None else self._correlation

    def _prior_texts(self) -> list[str]:
        return self._priors

    def _log_terms(self) -> tuple[Array, Array]:
        return self.model.log_terms(split(self._variables, self._draws()))

    def _page(self) -> Page:
        return self._fit_page(repr(self.model), {}, [])
