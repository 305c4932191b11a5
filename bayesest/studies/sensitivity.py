"""Refit one data set under several priors."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import joblib
import numpy as np
import pandas as pd

from bayesest.core import options
from bayesest.core.errors import ModelError, listed, warn
from bayesest.core.options import ESTIMATORS, Seed, Settings, seed_of
from bayesest.inference import diagnostics
from bayesest.inference.estimate import estimate
from bayesest.inference.modes import Modes
from bayesest.inference.progress import progress
from bayesest.models.base import Model
from bayesest.results.family_record import FamilyRecord, checked_problem
from bayesest.results.fit import Fit
from bayesest.results.functions import ParameterFunction
from bayesest.studies import conflict, decisions
from bayesest.studies.labels import checked_model, labelled_models
from bayesest.studies.sensitivity_result import Sensitivity


def _probability(record: FamilyRecord, decision: Callable[..., Any]) -> tuple[float, float]:
    """With its Monte Carlo error. Every prior uses the same random numbers, which keeps a sweep smooth."""
    if not record.has_draws:
        return np.nan, np.nan
    Fit(record).prob(decision)  # It refuses what is not a statement.
    holds, rng = (
        ParameterFunction(decision, record.variables, record.known()),
        np.random.default_rng(record.settings.random_seed),
    )
    ess = diagnostics.measures(record.estimates.draws[0])["ess_bulk"].min()
    return decisions.probability(holds, record.problem, record.draws(), ess, rng)


@dataclass
class _Refitter:
    """Fits to one data set with one seed. Models with the same likelihood share their ML estimates."""

    data: Any
    reading: dict[str, Any]
    settings: Settings
    first: dict[Hashable, FamilyRecord] = field(default_factory=dict)

    def fit(self, model: Model, estimators: tuple[str, ...] = ESTIMATORS) -> FamilyRecord:
        table = model.read(self.data, **self.reading)
        problem = checked_problem(model, sample := model.encode(table), self.settings)
        numbers = joblib.hash((problem.stats, model.bounds(problem.stats)))
        earlier = self.first.get(key := (model.structure, repr(problem.flat().priors), numbers))
        asked = replace(
            self.settings, estimators=tuple(e for e in estimators if e != "ml" or earlier is None)
        )
        found, given = estimate(problem, asked, sample.generator(asked.random_seed)).member(0), {}
        if earlier is not None:
            ml, given = earlier.estimates, {"intervals": earlier.intervals}
            found.record_mode("ml", Modes(ml.values["ml"], ml.reasons["ml"], ml.exact, ml.logliks))
        record = FamilyRecord.of(model, table, problem, estimates=found, settings=self.settings, given=given)
        if "ml" in asked.estimators:
            self.first[key] = record
        return record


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
    data: Any = None,
    *,
    values: Iterable[float] | None = None,
    decision: Callable[..., Any] | None = None,
    threshold: float | None = None,
    draws: int = 1000,
    chains: int = 4,
    ci_prob: float = 0.95,
    random_seed: Seed = None,
    progressbar: bool = True,
    **reading: Any,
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
    draws, chains, ci_prob, random_seed, progressbar, **reading
        As for ``fit``, whose ``column``, ``weights``, ``censored`` and so on say how to read the data.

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
    settings = Settings(ESTIMATORS, "auto", draws, chains, ci_prob, seed_of(random_seed))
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
    refitter, fits, surprises, rows = _Refitter(data, reading, settings), {}, [], []
    with progress("Priors", len(labelled), progressbar) as bar:
        for label, model in labelled.items():
            fits[label], rng = Fit(record := refitter.fit(model)), np.random.default_rng(settings.random_seed)
            surprises.append(
                conflict.p_values(model, record.sample, record.value("ml"), record.intervals, ci_prob, rng)
            )
            if decision is not None:
                rows.append((label, *_probability(record, decision)))
            bar.update()
    answers, tipping = pd.DataFrame(rows, columns=["prior", "probability", "mcse"]), []
    sweep = len(fits) > 1 and all(map(_is_number, fits))
    if threshold is not None and decision is not None:
        answers["verdict"] = [decisions.verdict(share, mcse, threshold) for _, share, mcse in rows]

        def share_at(value: float) -> float:
            fit = refitter.fit(
                checked_model(function and function(value), f"The model at {value}"), ("bayes",)
            )
            return _probability(fit, decision)[0]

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
            f"The first: {fits[lacking[0]].record.estimates.sentences()[0]}"
        )
    return result
