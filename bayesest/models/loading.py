"""Open a saved fit."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from bayesest.builder.family_problem import FamilyProblem
from bayesest.core.errors import DataError
from bayesest.core.files import FilePath
from bayesest.core.sample import Sample
from bayesest.data.predictors import numerals_as_numbers
from bayesest.inference.intervals import intervals
from bayesest.inference.problem import Intervals
from bayesest.models.base import Model
from bayesest.models.text import parse_model
from bayesest.results import saved_table, storage
from bayesest.results.family_record import FamilyRecord
from bayesest.results.fit import Fit
from bayesest.results.model_record import ModelRecord


class _ModelText(str):
    """Stands in for a user's PyMC model, which is code and so is not in a file."""

    __repr__ = str.__str__


class _Format1Problem(FamilyProblem):
    """Format 1 took the floor on a Student-t's nu for a bound, at which a confidence limit could lie."""

    @property
    def guards(self) -> list:
        return []


def _format_1_defaults(model: Model, sample: Sample) -> dict[str, Any]:
    """The priors that format 1 took for parameters left out, and its floor on a Student-t's nu."""
    largest, family = float(sample.y.max()), type(model).__name__
    priors = {
        "Weibull": {"beta": f"HalfNormal({10 * largest!r})"},
        "NegativeBinomial": {"mu": f"HalfNormal({10 * max(largest, 1)!r})", "alpha": "Exponential(0.05)"},
        "StudentT": {"nu": "Gamma(2, 0.1)"},
    }.get(family, {})
    left_out = {name: text for name, text in priors.items() if name not in model.written_priors(sample)}
    return {"priors": left_out} | ({"floor": 1.0} if family == "StudentT" else {})


def load(path: FilePath) -> Fit:
    """Open a file that ``fit.save`` wrote. Nothing in the file is run.

    Raises
    ------
    DataError
        If the file is truncated, damaged, not a saved fit, or from a newer version.
    """
    saved = storage.read(path)
    try:
        record = _family_record(saved) if "model" in saved.facts else _model_record(saved)
    except (LookupError, TypeError, ValueError, ArithmeticError) as error:
        raise DataError(f"{path} is a damaged saved fit ({error!r:.200}).") from None
    if record.variables != saved.variables:
        raise DataError(f"{path} is a damaged saved fit: its estimates do not match its model and data.")
    return Fit(record)


def _model_record(saved: storage.Saved) -> ModelRecord:
    unknown = np.full((len(saved.arrays["ml"]),) * 2, np.nan)
    return ModelRecord(
        model=_ModelText(saved.facts["custom"]),
        problem=None,
        variables=saved.variables,
        estimates=saved.estimates,
        settings=saved.settings,
        given=saved.given | {"correlation": saved.arrays.get("correlation", unknown)},
        observed=saved.tree["observed_data"].to_dataset(),
    )


def _family_record(saved: storage.Saved) -> FamilyRecord:
    model = parse_model(saved.facts["model"], math.inf)
    table = saved_table.unpack_table(saved.facts, saved.arrays)
    if saved.format == 1 and model.conditional and not model.curved:
        table = replace(table, frame=numerals_as_numbers(table.frame))
    sample = model.encode(table)
    kept = _format_1_defaults(model, sample) if saved.format == 1 else saved.facts["kept"]
    problem = model.with_priors(kept.get("priors", {})).problem(sample)
    if "floor" in kept:
        stats = problem.stats | {"floor": np.array([kept["floor"]])}
        problem = _Format1Problem(problem.family, stats, problem.priors, problem.labels, sample)
    if problem.latent and saved.estimates.draws is not None:
        drawn = [saved.tree["posterior"][v.name].values for v in problem.latent.variables]
        saved.estimates.latent = np.concatenate([x.reshape(1, *x.shape[:2], -1) for x in drawn], axis=3)
    record = FamilyRecord.of(
        model, table, problem, estimates=saved.estimates, settings=saved.settings, kept=kept
    )
    return replace(record, given=_format_1_summary(record) if saved.format == 1 else saved.given)


def _format_1_summary(record: FamilyRecord) -> dict[str, Any]:
    """What format 1 left to be worked out, as it was then: the priors' text, and Wald limits for a GLM or a curve."""
    problem, texts = record.problem, [repr(prior) for prior in record.problem.scalar_priors()]
    for name in record.kept["priors"]:
        numbers = ", ".join(f"{x:g}" for x in problem.priors[name].args.values())
        texts[problem.columns[name].start] = f"{problem.priors[name].name}({numbers}) (default)"
    model, prob = record.model, record.settings.ci_prob
    if not (model.conditional and (model.discrete or model.curved)) or problem.candidates:
        return {"prior_texts": texts}
    (se, lb, ub), coef = intervals(problem, record.estimates, prob), problem.columns.get("coef", slice(0))
    free = coef.stop - (coef.start or 0)
    margin = special.stdtrit(record.n - free if problem.width > free else np.inf, (1 + prob) / 2) * se
    lb[:, coef], ub[:, coef] = ((record.value("ml") + sign * margin)[:, coef] for sign in (-1, 1))
    return {"prior_texts": texts, "intervals": Intervals(se, lb, ub)}
