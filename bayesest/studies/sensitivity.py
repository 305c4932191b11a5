"""Refit one data set under several priors."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any

import joblib
import numpy as np
import pandas as pd

from bayesest.core import options
from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError, listed, warn
from bayesest.core.family import Errors
from bayesest.core.options import ESTIMATORS, Seed
from bayesest.inference import diagnostics
from bayesest.inference.progress import progress
from bayesest.models.base import Model
from bayesest.models.fitting import checked_problem, outcomes
from bayesest.results.family_fit import FamilyFit
from bayesest.results.subject import Settings
from bayesest.results.variables import evaluate
from bayesest.studies import conflict, decisions
from bayesest.studies.labels import checked_model, labelled_models
from bayesest.studies.sensitivity_result import Sensitivity


class _Refit(FamilyFit):
    """A fit whose ML limits may have been found under another prior."""

    model: Model
    limits: Errors | None = None

    def _limits(self) -> Errors:
        self.limits = self.limits or super()._limits()
        return self.limits

    def probability(self, decision: Callable[..., Any]) -> tuple[float, float]:
        """With its Monte Carlo error. Every prior uses the same random numbers, which keeps a sweep smooth."""
        if self._outcome.draws is None:
            return np.nan, np.nan
        self.prob(decision)  # It refuses what is not a statement.
        holds = partial(evaluate, decision, self._variables, known=self._known())
        ess = diagnostics.measures(self._outcome.draws)["ess_bulk"].min()
        rng = np.random.default_rng(self.random_seed)
        return decisions.probability(holds, self._problem, self._draws(), ess, rng)

    def conflict(self) -> Array:
        ml, rng = self._outcome.estimates["ml"], np.random.default_rng(self.random_seed)
        return conflict.p_values(self.model, self._sample, ml, self._limits(), self._settings.ci_prob, rng)


@dataclass
class _Refitter:
    """Fits to one data set with one seed. Models with the same likelihood share their ML estimates."""

    data: Any
    reading: dict[str, Any]
    settings: Settings
    first: dict[Hashable, _Refit] = field(default_factory=dict)

    def fit(self, model: Model, estimators: tuple[str, ...] = ESTIMATORS) -> _Refit:
        table = model.read(self.data, **self.reading)
        sample = model.encode(table)
        problem = checked_problem(model, sample, self.settings)
        numbers = joblib.hash((problem.stats, model.bounds(problem.stats)))
        key = (model.structure, repr(problem.flat().priors), numbers)
        earlier = self.first.get(key)
        asked = replace(
            self.settings, estimators=tuple(e for e in estimators if e != "ml" or earlier is None)
        )
        [outcome] = outcomes(problem, asked, sample.generator(asked.random_seed))
        fit = _Refit(model, table, sample, problem, outcome, self.settings)
        if earlier is not None:
            ml = earlier._outcome
            outcome.record("ml", ml.estimates["ml"], ml.problems.get("ml", ""))
            outcome.exact, outcome.logliks = ml.exact, ml.logliks
            outcome.problems = {
                name: outcome.problems[name] for name in ESTIMATORS if name in outcome.problems
            }
            fit.limits = earlier._limits()
        elif "ml" in estimators:
            self.first[key] = fit
        return fit


def _is_number(label: Any) -> bool:
    return isinstance(label, Real) and not isinstance(label, bool) and bool(np.isfinite(float(label)))


def _swept(function: Callable[[Any], Model], values: Any) -> dict[Hashable, Model]:
    values = [getattr(x, "item", lambda x=x: x)() for x in values] if np.ndim(values) == 1 else []
    if not values or not all(map(_is_number, values)):
        raise ModelError(
            "A function from a value to a model needs values=: a list of the finite numbers to try."
        )
    return labelled_models({value: function(value) for value in values})


def prior_sensitivity(
    models: Mapping[Any, Model] | Callable[[Any], Model],
    data: Any,
    *,
    values: Iterable[float] | None = None,
    decision: Callable[..., Any] | None = None,
    threshold: float | None = None,
    column: Any = None,
    weights: Any = None,
    censored: Any = None,
    missing: str = "error",
    draws: int = 1000,
    chains: int = 4,
    ci_prob: float = 0.95,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Sensitivity:
    """Refit the data under each prior, and see whether the estimates, or a decision, depend on it.

    Parameters
    ----------
    models : dict of models, or function
        Models by label; the first is the reference. Numeric labels make a sweep. A function from a
        number to a model, with `values`, makes a sweep whose tipping point is refined by refitting.
    data : list, array, column or frame
    values : sequence of float, optional
        The numbers to give that function.
    decision : function, optional
        A statement about the parameters, as for ``fit.prob``: ``lambda p: p > 0.5``.
    threshold : float, optional
        The posterior probability that the statement needs for a verdict of yes.
    column, weights, censored, missing, draws, chains, ci_prob, random_seed, progressbar
        As for ``fit``.

    Returns
    -------
    Sensitivity
        With ``table``, ``decisions``, ``tipping_point``, ``conflicts``, ``fits`` and ``report()``.

    Examples
    --------
    >>> priors = {"flat": be.Bernoulli(), "sceptic": be.Bernoulli(p="Beta(10, 40)")}
    >>> data = [1] * 65 + [0] * 35
    >>> result = be.prior_sensitivity(priors, data, decision=lambda p: p > 0.5, threshold=0.95)
    >>> result.table["bayes"].round(3).tolist(), result.decisions["verdict"].tolist()
    ([0.647, 0.5], ['yes', 'no'])
    """
    settings = Settings.checked(ESTIMATORS, "auto", draws, chains, ci_prob, random_seed)
    if threshold is not None and decision is None:
        raise ModelError("threshold= needs decision=, a statement such as lambda p: p > 0.5.")
    threshold = None if threshold is None else options.probability("threshold", threshold)
    function = models if callable(models) else None
    if function is None and values is not None:
        raise ModelError("values= goes with a function from a value to a model, not with a dict of models.")
    labelled = labelled_models(models) if function is None else _swept(function, values)
    options.within_memory(
        "The posterior draws", settings.size * len(labelled), "Ask for fewer priors or draws."
    )
    reading = {"column": column, "weights": weights, "censored": censored, "missing": missing}
    refitter, fits, surprises, rows = _Refitter(data, reading, settings), {}, [], []
    with progress("Priors", len(labelled), progressbar) as bar:
        for label, model in labelled.items():
            fit = fits[label] = refitter.fit(model)
            surprises.append(fit.conflict())
            if decision is not None:
                rows.append((label, *fit.probability(decision)))
            bar.update()
    answers, tipping = pd.DataFrame(rows, columns=["prior", "probability", "mcse"]), []
    sweep = len(fits) > 1 and all(map(_is_number, fits))
    if threshold is not None and decision is not None:
        answers["verdict"] = [decisions.verdict(share, mcse, threshold) for _, share, mcse in rows]

        def share_at(value: float) -> float:
            fit = refitter.fit(
                checked_model(function and function(value), f"The model at {value}"), ("bayes",)
            )
            return fit.probability(decision)[0]

        if sweep:
            columns = answers[["prior", "probability", "mcse"]].to_numpy(float).T
            tipping = decisions.tipping_points(
                columns[0], columns[1], columns[2], threshold, function and share_at
            )
    result = Sensitivity(
        fits, np.concatenate(surprises), answers, decision, threshold, sweep, tipping, settings
    )
    if lacking := list(result.problems):
        warn(
            f"{len(lacking)} of {len(fits)} priors lack an estimate ({listed(lacking, 5)}); see .problems. "
            f"The first: {fits[lacking[0]]._outcome.sentences()[0]}"
        )
    return result
