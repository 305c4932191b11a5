"""The Bayes factor of each prior in a sweep against one null model."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesest.core.errors import ModelError
from bayesest.core.options import Settings
from bayesest.learning import evidence
from bayesest.learning.candidates import as_model
from bayesest.learning.same_data import shared_count
from bayesest.models.custom import WrappedModel
from bayesest.reporting.numbers import number
from bayesest.results.fit import Fit


def fit_null(null: Any, data: Any, reading: dict[str, Any], settings: Settings) -> Fit:
    """From a model, its text, or a fit that is already made."""
    if not isinstance(null, Fit):
        options = {
            name: getattr(settings, name) for name in ("draws", "chains", "random_seed", "progressbar")
        }
        if isinstance(null, WrappedModel):
            data, reading = None, {}
        elif data is None and "interval" not in reading:
            raise ModelError(
                "Beside PyMC models, null= takes a from_pymc model, or a fit that is already made."
            )
        null = evidence.fit_any(
            null if isinstance(null, WrappedModel) else as_model(null),
            data,
            options | reading | {"estimators": "bayes"},
        )
    if reason := null.record.evidence.reason:
        raise ModelError(f"The null model, {null.model}, has no evidence. {reason}")
    return null


@dataclass(frozen=True)
class BayesFactors:
    fits: Mapping[Hashable, Fit]
    null: Fit | None

    def __post_init__(self) -> None:
        for label, fit in self.fits.items() if self.null else ():
            shared_count({"The null model": self.null, f"the prior {label}": fit})  # type: ignore[dict-item]

    @cached_property
    @np.errstate(all="ignore")
    def table(self) -> pd.DataFrame:
        own = evidence.evidence_of(self.fits).reset_index(drop=True)
        value, mcse = self.null.record.evidence[:2] if self.null else (np.nan, np.nan)
        factors = np.exp(own["log_evidence"] - value)
        errors = np.hypot(own["log_evidence_mcse"], mcse)
        own = own.assign(bayes_factor=factors, bayes_factor_mcse=(factors * errors).where(errors != 0, 0))
        own.insert(0, "prior", list(self.fits))
        return own[["prior", "log_evidence", "bayes_factor", "log_evidence_mcse", "bayes_factor_mcse"]]

    def problems(self) -> list[str]:
        return evidence.lacking(self.fits) if self.null else []

    def conclusion(self) -> list[str]:
        if self.null is None or (rows := self.table.dropna().sort_values("bayes_factor")).empty:
            return []
        ends = rows.iloc[[0, -1]].drop_duplicates("prior")
        span = " to ".join(f"{number(x.bayes_factor)} under {number(x.prior)}" for x in ends.itertuples())
        least, most = ends["bayes_factor"].iloc[[0, -1]]
        side = "the null" if most < 1 else "the model with a prior" if least > 1 else ""
        verdict = f"The data favour {side}." if side else "Which the data favour depends on the prior."
        return [
            f"The Bayes factor against {self.null.model} {'runs from' if len(ends) > 1 else 'is'} {span}. {verdict}"
        ]
