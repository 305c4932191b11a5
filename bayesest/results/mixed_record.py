"""The record of a regression with group effects. It predicts given the effects of the levels that it has seen."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesest.builder import answers
from bayesest.builder.family import Family
from bayesest.builder.groups.population import Averaged
from bayesest.builder.groups.problem import MixedProblem
from bayesest.builder.predictive import Predictive
from bayesest.core.arrays import Array, Arrays, distinct_rows
from bayesest.core.errors import ModelError, listed
from bayesest.core.options import generator_for
from bayesest.core.sample import Sample
from bayesest.results.family_record import FamilyRecord
from bayesest.results.summaries import warn_of_infinite


def _raw_moment(family: Family, args: Arrays, power: Array) -> Array:
    mean, variance = family.moments(args)
    return np.where(power == 1, mean, variance + mean**2)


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

    @property
    def _is_exponential(self) -> bool:
        """Whether the mean grows as the exponential of the linear predictor."""
        model: Any = self.model
        return model.equations[0].link == "log" or model.family_name in ("LogNormal", "Geometric")

    def predictive_orders(self, rows: Sample) -> Array:
        """A new level's effect has the tails of its sd."""
        own, columns = self.estimates.orders[0], self.problem.columns
        sds = [[own[columns.get(g.sd.name, slice(0))].min(initial=np.inf)] for g in self.problem.groupings]
        orders = np.where(self.problem.is_new(rows.given), sds, np.inf).min(0)
        if self._is_exponential:
            orders = np.minimum(orders, self.problem.exponential_orders(rows.given))
        return np.minimum(
            np.inf if answers.is_bounded(self.model, rows.given) else orders, super().predictive_orders(rows)
        )

    def predict(self, new: Any, estimator: str) -> pd.DataFrame:
        """Under a log link, a new level's moments depend on rare effects, so those are integrated out, not drawn."""
        table = super().predict(new, estimator)
        rows, _ = self.model.encode_new(new, self.table, self.sample, response=False)
        wanted = self.problem.is_new(rows.given).all(0) & (self.predictive_orders(rows) > 1)
        if estimator != "bayes" or not (self._is_exponential and self.has_draws and wanted.any()):
            return table
        own = rows.select(wanted)
        distinct, position = distinct_rows(own.given, own.rows)
        problem = replace(self.problem, family=Averaged(self.problem.family, 0))
        powers = answers.Answers(
            problem, _raw_moment, np.repeat([1, 2], len(distinct)), np.tile(distinct, 2), own.given
        )
        every = np.arange(len(powers.x))[None]
        found = self.derived_estimates(lambda packed: powers(packed, every), every.size).values["bayes"]
        mean, square = found.reshape(2, -1)[:, position]
        sd = np.where(self.predictive_orders(own) > 2, np.sqrt(square - mean**2), np.nan)
        table.loc[wanted, ["mean", "sd"]] = np.column_stack([mean, sd])
        warn_of_infinite(table, "fit.mean()")
        return table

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
