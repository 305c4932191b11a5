"""Bayes factors between fits of the same data, and fits of models that have nothing to estimate."""

import inspect
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesest.core.errors import ModelError, listed
from bayesest.core.options import Settings
from bayesest.inference.estimates import Estimates
from bayesest.inference.problem import Intervals
from bayesest.learning.candidates import index_of
from bayesest.models.base import Model
from bayesest.results.family_record import FamilyRecord
from bayesest.results.fit import Fit

COLUMNS = ["log_evidence", "log_evidence_mcse", "bayes_factor", "probability"]
_SETTINGS = inspect.signature(Settings.of).parameters.keys() - {"alone"}


def fit_any(model: Any, data: Any, options: dict[str, Any]) -> Fit:
    """``model.fit``, which for a model with no unknowns only reads the data."""
    try:
        return model.fit(*() if data is None else (data,), **options)
    except ModelError:
        if not isinstance(model, Model):
            raise
        table = model.read(data, **{name: x for name, x in options.items() if name not in _SETTINGS})
        if (problem := model.problem(model.encode(table))).width:
            raise
    usual = inspect.signature(model.fit).parameters
    settings = Settings.of(**{name: options.get(name, usual[name].default) for name in _SETTINGS})
    nothing = {"estimates": Estimates.empty(1, 0), "given": {"intervals": Intervals(*np.empty((3, 1, 0)))}}
    return Fit(FamilyRecord.of(model, table, problem, settings=settings, **nothing))


def evidence_of(fits: Mapping[Hashable, Fit]) -> pd.DataFrame:
    rows = [fit.record.evidence[:2] for fit in fits.values()]
    return pd.DataFrame(rows, index_of(fits), COLUMNS[:2], float)


@np.errstate(all="ignore")
def weighed(fits: Mapping[Hashable, Fit]) -> pd.DataFrame:
    """The `COLUMNS`: Bayes factors against the best, and probabilities if every model has an evidence."""
    logs = (table := evidence_of(fits))["log_evidence"]
    return table.assign(bayes_factor=np.exp(logs - logs.max()), probability=special.softmax(logs.to_numpy()))


def lacking(fits: Mapping[Hashable, Fit]) -> list[str]:
    """A sentence for each reason why some fits have no evidence."""
    reasons: dict[str, list[Hashable]] = {}
    for label, fit in fits.items():
        reasons.setdefault(fit.record.evidence.reason, []).append(label)
    return [f"No evidence for {listed(labels, 8)}. {reason}" for reason, labels in reasons.items() if reason]
