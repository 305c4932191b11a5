"""The values of a regression's predictors at which its figures are drawn."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from bayesest.reporting import style
from bayesest.results.family_record import FamilyRecord

MOST_LEVELS = 20
"""No more curves than this can be told apart."""
_FEW_VALUES = 12
"""A column with more values than this is still drawn as a number if a formula only bins it, as ``C(x > 3)`` does."""


@dataclass(frozen=True)
class Predictors:
    fit: FamilyRecord

    @cached_property
    def inputs(self) -> list[str]:
        """Without grouping factors, so that curves are those of a new level."""
        grouping = getattr(self.fit.model, "only_grouping", ())
        return [name for name in self.fit.model.fitted_inputs(self.fit.table) if name not in grouping]

    @cached_property
    def numeric(self) -> list[str]:
        frame = self.fit.table.frame
        return [name for name in self.inputs if frame[name].nunique() > 2 and not self._is_labels(name)]

    def _is_labels(self, name: str) -> bool:
        """Whether a column holds labels, or numbers of which a formula makes categories, as ``C(dose)`` does."""
        count, word = self.fit.table.frame[name].nunique(), rf"(?<![\w.]){re.escape(name)}(?![\w.(])"
        for coding in self.fit.sample.coding.values():
            if name in getattr(coding, "levels", {}):
                return True
            for label, levels in getattr(coding, "categories", {}).items():
                if re.search(word, label) and count <= max(len(levels), _FEW_VALUES):
                    return True
        return False

    @cached_property
    def sizes(self) -> list[str]:
        """The exposures or trials that a count is drawn as a share of."""
        model: Any = self.fit.model
        if model.discrete and model.main and model.equations[0].link == "log":
            return [name for offset in model.equations[0].terms.offsets for name in offset.names]
        return [model.trials] if isinstance(model.trials, str) else []

    @cached_property
    def shown(self) -> list[str]:
        """Those worth an axis or a colour, numbers first."""
        return [name for name in dict.fromkeys(self.numeric + self.inputs) if name not in self.sizes]

    @cached_property
    def factors(self) -> list[str]:
        frame = self.fit.table.frame
        return [
            name
            for name in self.shown
            if name not in self.numeric and 1 < frame[name].nunique() <= MOST_LEVELS
        ]

    def at(self, values: dict[str, list]) -> pd.DataFrame:
        """Rows with these values, and the other predictors at their medians or commonest levels."""
        frame = self.fit.table.frame
        some = frame.iloc[style.some_rows(len(frame))]
        held = {
            name: some[name].astype(float).quantile(0.5, "lower")
            if name in self.numeric
            else some[name].mode().iloc[0]
            for name in self.inputs
        }
        return pd.DataFrame(held | values, None if values else [0])
