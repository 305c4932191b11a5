"""The populations that a survival, probability or return-level plot shows, and their curves."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesest.builder.answers import Answers
from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError
from bayesest.core.sample import Sample
from bayesest.core.threads import few_threads
from bayesest.data.columns import as_frame
from bayesest.inference import bands
from bayesest.results import nonparametric
from bayesest.results.answers import FORMULAS, back_transform, is_vector
from bayesest.results.family_record import FamilyRecord
from bayesest.results.typical_rows import MOST_LEVELS, Predictors

_DRAWS = 1000
_FEW_SETTINGS = 8
"""An experiment with no more settings than this has a curve for each."""


class Steps(NamedTuple):
    """The data's own estimate of the CDF."""

    name: str
    x: Array
    cdf: Array
    start: float
    """Nothing below this could have been recorded."""

    def points(self) -> tuple[Array, Array]:
        """Plotting positions: halfway up each step at an exact value, or at the end of each range."""
        at = np.flatnonzero(np.diff(self.cdf) > 1e-6) + 1
        p = self.cdf[at] if self.name == "Turnbull" else (self.cdf[at] + self.cdf[at - 1]) / 2
        return self.x[at][p < 1 - 1e-9], p[p < 1 - 1e-9]


@dataclass(frozen=True)
class Stratum:
    label: str
    fit: FamilyRecord
    row: Sample
    """The one row of predictors that says which population this is."""
    data: Sample | None
    """The fitted rows that come from it."""
    typical: bool = False
    """Whether predictors that the label does not name are held at typical values."""

    @property
    def estimators(self) -> list[str]:
        """Those that exist."""
        return [name for name in self.fit.settings.estimators if not np.isnan(self._values(name)).any()]

    def _values(self, estimator: str) -> Array:
        if estimator != "bayes":
            return self.fit.value(estimator)[None]
        return (draws := self.fit.draws())[:: -(-len(draws) // _DRAWS)]

    def _answers(self, what: str, x: Array) -> Answers:
        given = self.row.given
        return Answers(self.fit.population(given), FORMULAS[what][0], x, np.zeros(len(x), dtype=int), given)

    @np.errstate(all="ignore")
    def _drawn(self, what: str, x: Array, estimator: str) -> Array:
        drawn = self._answers(what, x)(self._values(estimator), np.arange(len(x))[None])
        return back_transform(self.fit, what)(drawn)

    def curve(self, what: str, x: Array, estimator: str | None = None) -> Array:
        """The ``"survival"`` or ``"quantile"``. A quantile's posterior may have no mean, so Bayes takes its median."""
        drawn = self._drawn(what, x, estimator or self.estimators[0])
        return drawn.mean(0) if what == "survival" else np.quantile(drawn, 0.5, 0, method="nearest")

    @np.errstate(all="ignore")
    def band(self, what: str, x: Array, estimator: str) -> Array:
        """Pointwise limits: of the profile likelihood for ``"ml"``, and of the posterior for ``"bayes"``."""
        fit, prob = self.fit, self.fit.settings.ci_prob
        if estimator == "bayes":
            return np.quantile(
                self._drawn(what, x, "bayes"), [(1 - prob) / 2, (1 + prob) / 2], 0, method="nearest"
            )
        with few_threads():
            limits = bands.limits(fit.problem, fit.estimates, self._answers(what, x), len(x), prob)
        return back_transform(fit, what)(limits)

    def steps(self) -> Steps | None:
        """Truncated data say nothing of the share outside their window, so that is taken from the fit."""
        if self.data is None:
            return None
        discrete = self.fit.model.discrete
        name, x, above, (start, stop) = nonparametric.survival(self.data, discrete)
        ends, outside = np.array([start - discrete, stop]), np.array([0.0, 1.0])
        if np.isfinite(ends).any():
            if not self.estimators:
                return None
            outside[np.isfinite(ends)] = 1 - self.curve("survival", ends[np.isfinite(ends)])
            name += ", adjusted for truncation" * (name != "Turnbull")
        return Steps(name, x, outside[0] + (1 - above) * (outside[1] - outside[0]), start - discrete)


def of(fit: FamilyRecord, new: Any = None) -> list[Stratum]:
    """One for a plain fit. A regression has one for each row of `new`, each setting, or each level of a factor."""
    if fit.model.conditional:
        found = _by_predictors(fit, new)
    elif "n" in fit.sample.given and fit.sample.y.ndim == 2:
        found = _by_trials(fit, new)
    else:
        found = [Stratum("", fit, fit.population_rows(new)[0], fit.sample)]
    if is_vector(fit, found[0].row) or "category" in fit.sample.labels:
        raise ModelError(f'{fit.model.family_name} observations are not single numbers. Use kind="data".')
    return found


def _by_predictors(fit: FamilyRecord, new: Any) -> list[Stratum]:
    predictors, frame = Predictors(fit), fit.table.frame
    new, named = _settings(predictors) if new is None else (as_frame(new), predictors.shown)
    if len(new) > MOST_LEVELS:
        raise ModelError(f"new has {len(new):,} rows, and at most {MOST_LEVELS} curves can be told apart.")
    rows, found = fit.population_rows(new)[0], []
    columns, named = ([name for name in names if name in new] for names in (predictors.inputs, named))
    # Beside other predictors, the few rows that happen to be typical in all of them are no sample.
    typical = len(named) < len(predictors.shown)
    has_samples = not typical and _is_experiment(predictors)
    for i in range(len(new)):
        own = np.flatnonzero(np.all([np.ones(len(frame))] + [frame[c] == new[c].iloc[i] for c in columns], 0))
        label = ", ".join(f"{name} = {_text(new[name].iloc[i])}" for name in named)
        data = fit.sample.select(own) if own.size and has_samples else None
        found.append(Stratum(label, fit, rows.select(slice(i, i + 1)), data, typical))
    return found


def _by_trials(fit: FamilyRecord, new: Any) -> list[Stratum]:
    """Counts out of different numbers of trials come from different populations."""
    trials, found = fit.sample.given["n"][0], []
    if new is None:
        sizes = np.quantile(trials, np.linspace(0, 1, _FEW_SETTINGS), method="nearest")
    else:
        sizes = fit.population_rows(new)[0].given["n"]
    for n in np.unique(sizes)[:MOST_LEVELS]:
        data = fit.sample.select(trials == n) if n in trials else None
        found.append(Stratum(f"n = {n:g}", fit, fit.population_rows(int(n))[0], data))
    return found


def _is_experiment(predictors: Predictors) -> bool:
    """Whether the rows repeat a few settings."""
    frame = predictors.fit.table.frame
    count = len(frame[predictors.inputs].drop_duplicates()) if predictors.inputs else 1
    return count <= (MOST_LEVELS if len(predictors.inputs) == len(predictors.factors) == 1 else _FEW_SETTINGS)


def _settings(predictors: Predictors) -> tuple[pd.DataFrame, list[str]]:
    """The rows to draw, and the predictors that differ among them."""
    frame, shown = predictors.fit.table.frame, predictors.shown
    if not shown:
        return predictors.at({}), []
    if _is_experiment(predictors):
        return frame[predictors.inputs].drop_duplicates().sort_values(predictors.inputs), shown
    name = (predictors.factors or shown)[0]
    if name in predictors.numeric:
        values = frame[name].astype(float).quantile([0.1, 0.5, 0.9], "nearest").unique()
    else:
        values = pd.factorize(frame[name], sort=True)[1][:MOST_LEVELS]
    return predictors.at({name: list(values)}), [name]


def _text(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
