"""Open a saved fit."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from bayesest.core.errors import DataError
from bayesest.core.files import FilePath
from bayesest.core.sample import Sample
from bayesest.data.predictors import numerals_as_numbers
from bayesest.models.base import Model
from bayesest.models.regression.base import LinearPredictor
from bayesest.models.text import parse_model
from bayesest.results import saved_table, storage
from bayesest.results.custom_fit import CustomFit
from bayesest.results.family_fit import FamilyFit
from bayesest.results.fit import Fit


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
        if "model" not in saved.facts:
            return CustomFit.restored(saved)
        model, table = (
            parse_model(saved.facts["model"], math.inf),
            saved_table.unpack_table(saved.facts, saved.arrays),
        )
        if saved.format == 1 and isinstance(model, LinearPredictor):
            table = replace(table, frame=numerals_as_numbers(table.frame))
        sample = model.encode(table)
        kept = _format_1_defaults(model, sample) if saved.format == 1 else saved.facts["kept"]
        problem = model.with_priors(kept.get("priors", {})).problem(sample)
        if "floor" in kept:
            problem = replace(problem, stats=problem.stats | {"floor": np.array([kept["floor"]])})
        fit = FamilyFit(model, table, sample, problem, saved.outcome, saved.settings, kept)
    except (LookupError, TypeError, ValueError, ArithmeticError) as error:
        raise DataError(f"{path} is a damaged saved fit ({error!r:.200}).") from None
    if fit._variables != saved.variables:
        raise DataError(f"{path} is a damaged saved fit: its estimates do not match its model and data.")
    return fit
