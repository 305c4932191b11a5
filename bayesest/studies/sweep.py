"""One data set's fits under several priors, as the numbers that tables, figures and reports read."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError, listed, unknown
from bayesest.core.options import Settings, choice
from bayesest.reporting.numbers import number
from bayesest.results.fit import Fit
from bayesest.studies import overlays
from bayesest.studies.conflict import LEVEL
from bayesest.studies.display import names_in, same_ml
from bayesest.studies.null_model import BayesFactors

_COLUMNS = ["prior", "parameter", "ml", "map", "bayes", "sd", "bayes_lb", "bayes_ub", "mcse_mean", "shift_sd"]
_NUMBER = re.compile(r"((?<![\w.])-?\d+\.?\d*(?:e[-+]?\d+)?)")
_PRINTED = 1e-3
"""A prior's text gives its numbers to this share."""


class Refit(NamedTuple):
    """One prior's fit."""

    fit: Fit
    table: pd.DataFrame
    """The summary of its parameters and estimands, with any further rules and the ``p_value`` of a conflict."""
    notes: list[str]
    """What its estimands and rules lack."""
    draws: tuple[Array, Array] | None
    """The estimands', from the prior and from the posterior."""

    def sentences(self) -> list[str]:
        return self.fit.record.estimates.sentences() + self.notes

    def all_draws(self) -> tuple[Array, Array]:
        own = overlays.prior_draws(self.fit.record), self.fit.record.draws()
        return (
            own
            if self.draws is None
            else (np.hstack([own[0], self.draws[0]]), np.hstack([own[1], self.draws[1]]))
        )


@dataclass(frozen=True, kw_only=True)
class Sweep:
    refits: Mapping[Hashable, Refit]
    rules: list[str]
    """The labels of the Bayes rules besides the mean."""
    settings: Settings
    factors: BayesFactors
    statement: str
    """The decision's, in words. Empty if there is none."""
    threshold: float | None
    decisions: pd.DataFrame
    tipping_points: pd.DataFrame
    numeric: bool
    """Whether the labels are numbers, which can go on an axis."""
    argument: str
    """The name of that number in the user's function, if there is one."""

    @cached_property
    def fits(self) -> dict[Hashable, Fit]:
        return {label: each.fit for label, each in self.refits.items()}

    @cached_property
    def full(self) -> pd.DataFrame:
        """Every prior's summary, with its ``label``, and each parameter's ``column`` and ``shift_sd``."""
        summaries = [each.table.assign(column=range(len(each.table))) for each in self.refits.values()]
        full = pd.concat(summaries)
        reference = summaries[0].reindex(full.index)
        move = full["bayes"].to_numpy() - reference["bayes"].to_numpy()
        with np.errstate(all="ignore"):
            shift = np.where(move == 0, 0, move / reference["sd"].to_numpy())
        labels = [label for label, summary in zip(self.refits, summaries, strict=True) for _ in summary.index]
        return full.reset_index(names="parameter").assign(label=labels, shift_sd=shift)

    @cached_property
    def table(self) -> pd.DataFrame:
        return self.full.assign(prior=self.full["label"])[[*_COLUMNS, *self.rules]]

    @cached_property
    def conflicts(self) -> pd.DataFrame:
        p_values = self.full["p_value"].to_numpy()
        return self.table[["prior", "parameter"]].assign(
            p_value=p_values, conflict=pd.array(p_values, dtype="Float64") < LEVEL
        )

    @cached_property
    def varied(self) -> str:
        """What numeric labels stand for, such as ``k in p ~ Beta(k, k)``."""
        changing = {name: rows for name, rows in self.rows(None).items() if rows["prior"].nunique() > 1}
        symbol = self.argument or "k"
        if len(changing) == 1:
            [(name, rows)] = changing.items()
            if prior := _in_terms_of(symbol, rows["label"], rows["prior"]):
                return f"{symbol} in {name} ~ {prior}"
        if not changing:
            return self.argument or "the prior's label"
        return f"{self.argument or 'label'} of the prior on {listed(changing, 3)}"

    def rows(self, parameter: Any) -> dict[str, pd.DataFrame]:
        """By parameter. A vector's name stands for its elements."""
        groups = dict(iter(self.full.groupby("parameter", sort=False)))
        if parameter is None:
            return groups
        chosen: dict[str, pd.DataFrame] = {}
        for name in names_in(parameter) or [""]:
            if not (
                some := {
                    key: rows for key, rows in groups.items() if key == name or key.startswith(f"{name}[")
                }
            ):
                raise ModelError(unknown("parameter", name, groups))
            chosen |= some
        return chosen

    def by_prior(self) -> dict[str, tuple[str, Any, Any, float | None]]:
        """The measures that have one number for each prior: a title, the values, their errors and a level to mark."""
        found = {}
        if self.statement:
            rows = self.decisions
            found["probability"] = f"P({self.statement})", rows["probability"], rows["mcse"], self.threshold
        if self.factors.null:
            rows = self.factors.table
            found["bayes_factor"] = "Bayes factor", rows["bayes_factor"], rows["bayes_factor_mcse"], 1
        return found

    def measures(self, measure: Any, of_parameters: tuple[str, ...], usual: int) -> list[str]:
        choices = [*of_parameters, *self.by_prior()]
        if measure is None:
            return [*of_parameters[:usual], *self.by_prior()]
        return [choice("measure", name, choices) for name in names_in(measure) or [""]]


def distinct_ml(rows: pd.DataFrame) -> pd.DataFrame:
    """Of one parameter's rows, those that first give each ML estimate, labelled as such."""
    kept: list[int] = []
    values = rows[["ml", "ml_lb", "ml_ub"]].to_numpy()
    for i in np.flatnonzero(rows["ml"].notna()).tolist():
        if not any(same_ml(values[i], values[j]) for j in kept):
            kept.append(i)
    labels = ["ML" if len(kept) == 1 else f"ML, {number(label)}" for label in rows["label"].iloc[kept]]
    return rows.iloc[kept].assign(label=labels)


def _in_terms_of(symbol: str, labels: pd.Series, priors: pd.Series) -> str:
    """The priors' common text, with the symbol where each has its label. Empty if they differ in any other way."""
    pieces = pd.DataFrame([_NUMBER.split(prior) for prior in priors])
    for place, column in pieces.items():
        if column.nunique(dropna=False) > 1:
            if not np.allclose(pd.to_numeric(column, errors="coerce"), labels.astype(float), _PRINTED, 0):
                return ""
            pieces[place] = symbol
    return "".join(pieces.iloc[0])
