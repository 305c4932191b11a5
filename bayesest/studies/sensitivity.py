"""Refit one data set under several priors."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from inspect import signature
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
from bayesest.learning.evidence import lacking as lacking_evidence
from bayesest.models.custom import WrappedModel
from bayesest.results.bayesian import under_loss
from bayesest.results.family_record import FamilyRecord, checked_problem
from bayesest.results.fit import Fit
from bayesest.results.functions import probability_of
from bayesest.results.record import Record
from bayesest.studies import conflict, decisions, overlays
from bayesest.studies.estimands import Estimands, Functions, by_model
from bayesest.studies.labels import AnyModel, checked_model, labelled_models, wording
from bayesest.studies.methods import Methods
from bayesest.studies.null_model import BayesFactors, fit_null
from bayesest.studies.pymc_scenario import fit_pymc
from bayesest.studies.sensitivity_result import Sensitivity
from bayesest.studies.sweep import Refit, Sweep


def _estimands(record: Record, functions: Functions, decision: Callable[..., Any] | None) -> Estimands:
    return Estimands(
        functions, decision, record.variables, record.known(), np.nan_to_num(record.typical(), nan=0.5)
    )


def _probability(record: Record, estimands: Estimands) -> tuple[float, float]:
    """With its Monte Carlo error. Every prior uses the same random numbers, which keeps a sweep smooth."""
    if not record.has_draws:
        return np.nan, np.nan
    problem, rng = record.problem, np.random.default_rng(record.settings.random_seed)
    probability_of(estimands.answers(record.draws()[:100])[:, None])  # It refuses what is not a statement.
    ess = np.fmin.reduce(diagnostics.measures(record.estimates.draws[0])["ess_bulk"])
    draws = record.draws()[:, : problem.width]
    return decisions.probability(lambda x: estimands.holds(record.extended(x)), problem, draws, ess, rng)


def _refit(record: Record, estimands: Estimands, methods: Methods) -> Refit:
    """What is shown of one prior's fit."""
    table, notes, prob = record.summary, list[str](), record.settings.ci_prob
    p_values = np.full(len(table) + len(estimands.names), np.nan)
    rng = np.random.default_rng(record.settings.random_seed)
    if not isinstance(record, FamilyRecord):
        p_values[: len(table)] = conflict.pymc_p_values(record, rng)
    else:
        model: Any = record.model
        p_values[: len(table)] = conflict.p_values(
            model, record.sample, record.value("ml"), record.intervals, prob, rng
        )
    if estimands.names:
        derived, notes = record.derived(estimands, estimands.variables)
        table = pd.concat([table, derived.assign(prior="")])
    for name, loss in methods.losses.items():
        if name not in table:  # The summary has the median.
            found, reason = np.full(len(table), np.nan), ""
            if record.has_draws:
                found, reason = under_loss(record, loss, table.index, estimands.extended)
            table = table.assign(**{name: found})
            notes += [f"No {name} estimate. {reason}"] * bool(reason)
    draws = overlays.derived_draws(record, estimands) if estimands.names else None
    return Refit(Fit(record), table.assign(p_value=p_values), notes, draws)


@dataclass
class _Refitter:
    """Fits to one data set with one seed. Models with the same likelihood share their ML estimates."""

    data: Any
    reading: dict[str, Any]
    settings: Settings
    first: dict[Hashable, FamilyRecord] = field(default_factory=dict)

    def fit(self, model: AnyModel, estimators: tuple[str, ...]) -> Record:
        if isinstance(model, WrappedModel):
            if self.data is not None or self.reading:
                raise ModelError(
                    "A PyMC model brings its own data. Leave out the data, and the options that read them."
                )
            settings = replace(self.settings, estimators=estimators)
            return fit_pymc(model, settings, np.random.default_rng(settings.random_seed))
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


def _swept(function: Callable[[Any], AnyModel], values: Any) -> dict[Hashable, AnyModel]:
    values = [getattr(x, "item", lambda x=x: x)() for x in values] if np.ndim(values) == 1 else []
    if not values or not all(map(_is_number, values)):
        raise ModelError(
            "A function from a value to a model needs values=: a list of the finite numbers to try."
        )
    return labelled_models({value: function(value) for value in values})


def prior_sensitivity(
    models: Mapping[Any, AnyModel] | Callable[[Any], AnyModel],
    data: Any = None,
    *,
    values: Iterable[float] | None = None,
    estimands: Mapping[str, Any] | None = None,
    estimators: Any = ESTIMATORS,
    decision: Callable[..., Any] | None = None,
    threshold: float | None = None,
    null: Any = None,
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
        Left out for `from_pymc` models, which bring their own.
    values : sequence of float, optional
        The numbers to give that function.
    estimands : dict of functions, optional
        Functions of the parameters by name, as for ``fit.derive``. Each is shown as one more parameter.
    estimators : sequence
        As for `compare_estimators`. A Bayes rule such as ``be.Linex(1)`` gets a column of the table.
    decision : function, optional
        A statement about the parameters or the estimands, as for ``fit.prob``: ``lambda p: p > 0.5``.
    threshold : float, optional
        The posterior probability that the statement needs for a verdict of yes.
    null : model or fit, optional
        Each prior's Bayes factor against it is in ``evidence``. It has no unknowns, or proper priors on them.
    draws, chains, ci_prob, random_seed, progressbar, **reading
        As for ``fit``, whose ``column``, ``weights``, ``censored`` and so on say how to read the data.

    Returns
    -------
    Sensitivity
        With ``table``, ``decisions``, ``tipping_point``, ``conflicts``, ``evidence``, ``fits`` and ``report()``.

    Examples
    --------
    >>> priors = {"flat": be.Bernoulli(), "sceptic": be.Bernoulli(p="Beta(10, 40)")}
    >>> data = [1] * 65 + [0] * 35
    >>> result = be.prior_sensitivity(priors, data, decision=lambda p: p > 0.5, threshold=0.95)
    >>> result.table["bayes"].round(3).tolist(), result.decisions["verdict"].tolist()
    ([0.647, 0.5], ['yes', 'no'])
    """
    methods = Methods.of(estimators, ci_prob)
    asked = tuple(name for name in ESTIMATORS if name in (*methods.names, "bayes"))
    settings = Settings(asked, "auto", draws, chains, ci_prob, seed_of(random_seed))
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
    functions = by_model(estimands, list(labelled))
    null = None if null is None else fit_null(null, data, reading, settings)
    refitter, refits, rows = _Refitter(data, reading, settings), {}, []
    with progress("Priors", len(labelled), progressbar) as bar:
        for (label, model), own in zip(labelled.items(), functions, strict=True):
            record = refitter.fit(model, asked)
            refits[label] = _refit(record, derived := _estimands(record, own, decision), methods)
            if decision is not None:
                rows.append((label, *_probability(record, derived)))
            bar.update()
    answers, tipping = pd.DataFrame(rows, columns=["prior", "probability", "mcse"]), []
    numeric = len(refits) > 1 and all(map(_is_number, refits))
    if threshold is not None and decision is not None:
        answers["verdict"] = [decisions.verdict(share, mcse, threshold) for _, share, mcse in rows]

        def share_at(value: float) -> float:
            record = refitter.fit(
                checked_model(function and function(value), f"The model at {value}"), ("bayes",)
            )
            return _probability(record, _estimands(record, functions[0], decision))[0]

        if numeric:
            labels, shares, mcses = answers[["prior", "probability", "mcse"]].to_numpy(float).T
            tipping = decisions.tipping_points(labels, shares, mcses, threshold, function and share_at)
    sweep = Sweep(
        refits=refits,
        rules=list(methods.losses),
        settings=settings,
        factors=BayesFactors({label: each.fit for label, each in refits.items()}, null),
        statement="" if decision is None else wording(decision),
        threshold=threshold,
        decisions=answers,
        tipping_points=pd.DataFrame(tipping, columns=decisions.Tipping._fields),
        numeric=numeric,
        argument=next(iter(signature(function).parameters)) if function else "",
    )
    result = Sensitivity(sweep)
    if lacking := list(result.problems):
        warn(
            f"{len(lacking)} of {len(refits)} priors lack an estimate ({listed(lacking, 5)}); see .problems. "
            f"The first: {refits[lacking[0]].sentences()[0]}"
        )
    if null is not None and (reasons := lacking_evidence(result.fits)):
        warn(" ".join(reasons))
    return result
