"""The record of a regression with group effects. It predicts given the effects of the levels that it has seen."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesest.builder.groups.problem import MixedProblem
from bayesest.builder.predictive import Predictive
from bayesest.core.arrays import Array, Arrays
from bayesest.core.errors import ModelError, listed
from bayesest.core.options import generator_for
from bayesest.core.sample import Sample
from bayesest.results.family_record import FamilyRecord


@dataclass(frozen=True, eq=False, kw_only=True)
class MixedRecord(FamilyRecord):
    problem: MixedProblem

    def reported(self, estimator: str) -> Array:
        packed = self.value(estimator)
        return np.where(self.problem.undefined(packed), np.nan, packed)

    def problems(self) -> dict[str, str]:
        problems, names = super().problems(), np.array(self.problem.scalar_names())
        for estimator in ("ml", "map"):
            if undefined := listed(names[self.problem.undefined(self.value(estimator))]):
                problems[estimator] = (
                    f"An sd is estimated at 0, so {undefined} has no bearing on the fit, and no estimate."
                )
        return problems

    def notes(self) -> list[str]:
        sizes = ", ".join(
            f"{len(self.sample.labels[g.dims[0]]):,} of {g.name}" for g in self.problem.groupings
        )
        method = self.problem.latent.method
        return [
            *super().notes(),
            f"Levels: {sizes}." + (method and f" ML and MAP integrate their effects out {method}."),
        ]

    def predicting(self, estimator: str) -> Array | None:
        if (packed := super().predicting(estimator)) is None:
            return None
        drawn = self.estimates.latent if estimator == "bayes" else None
        return self.problem.with_latent(packed, drawn, generator_for(self.settings.random_seed, packed))

    def predictive(self, estimator: str, rows: Sample | None = None) -> Predictive | None:
        if (packed := self.predicting(estimator)) is None:
            return None
        values, family = self.problem.unpack(packed), self.problem.family
        if estimator != "bayes" and rows is not None and self.problem.is_new(rows.given).any():
            family = self.problem.averaged(packed, rows.given)
        return Predictive(family.limiting(values), values)

    def predictive_orders(self, rows: Sample) -> Array:
        """A new level's effect has the tails of its sd."""
        own, columns = self.estimates.orders[0], self.problem.columns
        orders = [[own[columns.get(g.sd.name, slice(0))].min(initial=np.inf)] for g in self.problem.groupings]
        return np.minimum(
            np.where(self.problem.is_new(rows.given), orders, np.inf).min(0), super().predictive_orders(rows)
        )

    def _with_limits(self, table: pd.DataFrame, rows: Sample, estimator: str) -> pd.DataFrame:
        """Only where every level is new is the mean a function of the parameters alone, with ML limits."""
        table, new = table.assign(mean_lb=np.nan, mean_ub=np.nan), self.problem.is_new(rows.given).all(0)
        if new.any():
            wanted = new.repeat(len(table) // rows.rows)
            table.loc[wanted] = (
                super()._with_limits(table.loc[wanted], rows.select(new), estimator).to_numpy()
            )
        return table

    def population(self, given: Arrays) -> MixedProblem:
        return replace(self.problem, family=self.problem.averaged(self.typical()[None], given))

    def population_rows(self, new: Any) -> tuple[Sample, Any]:
        rows, index = super().population_rows(new)
        if new is not None and not self.problem.is_new(rows.given).all():
            raise ModelError(
                "This describes the whole population, with the group effects integrated out. Leave the grouping "
                "columns out of new=, or use fit.predict() for the levels that were fitted."
            )
        return replace(rows, given=self.problem.as_new(rows.given)), index
