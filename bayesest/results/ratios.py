"""A regression's odds, rate, hazard, time or mean ratios."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesest.builder.specification import Ratios
from bayesest.core.arrays import Array
from bayesest.core.threads import few_threads
from bayesest.inference.problem import Intervals
from bayesest.results.family_record import FamilyRecord
from bayesest.results.summaries import table_of


@dataclass(frozen=True)
class RatioTable:
    """A row for each ratio whose coefficient is estimated."""

    record: FamilyRecord

    @cached_property
    def _kinds(self) -> list[tuple[Ratios, Array, Array]]:
        """Each kind of ratio, with its estimated terms and their packed columns."""
        unknowns, kinds = {u.name: u for u in self.record.problem.unknowns}, []
        for kind in self.record.model.ratios(self.record.sample):
            if (u := unknowns.get(kind.coefficients)) and (kept := np.isin(u.free, kind.terms)).any():
                kinds.append((kind, u.free[kept], u.columns.start + np.flatnonzero(kept)))
        return kinds

    @cached_property
    def index(self) -> pd.MultiIndex:
        dims = {p.name: p.dims for p in self.record.model.parameters}
        labels = [
            (kind.name, self.record.problem.labels[dims[kind.coefficients][0]][term])
            for kind, terms, _ in self._kinds
            for term in terms
        ]
        return pd.MultiIndex.from_tuples(labels, names=["ratio", "term"])

    def _logs(self, packed: Array, kind: Ratios, columns: Array) -> Array:
        factor = self.record.problem.unpack(packed)[kind.shape][:, None] if kind.shape else 1
        return kind.sign * factor * packed[:, columns]

    def _values(self, packed: Array) -> Array:
        return np.exp(np.hstack([self._logs(packed, kind, columns) for kind, _, columns in self._kinds]))

    def _log_intervals(self, kind: Ratios, columns: Array) -> Array:
        """A coefficient's own, unless another parameter multiplies it."""
        record = self.record
        if not kind.shape:
            se, *limits = np.array(record.intervals)[..., columns]
            return np.array([se, *(kind.sign * limit for limit in limits[:: kind.sign])])
        logs = lambda packed: self._logs(packed, kind, columns)  # noqa: E731
        with few_threads():
            ml = logs(record.value("ml")[None])[0]
            return np.array(record.derived_intervals(logs, ml, record.intervals.se[0]))

    @cached_property
    def _intervals(self) -> Intervals:
        se, lb, ub = np.concatenate([self._log_intervals(kind, at) for kind, _, at in self._kinds], axis=2)
        return Intervals(se * self._values(self.record.value("ml")[None]), np.exp(lb), np.exp(ub))

    @np.errstate(all="ignore")
    def summary(self, means: bool = True) -> pd.DataFrame:
        """Whether posterior `means` exist takes a search of the tails, so a printed table does without them."""
        found = self.record.derived_estimates(self._values, len(self.index), search_tails=means)
        table = table_of(found, self._intervals, self.record.settings.ci_prob, self.index)
        return table if means else table.assign(bayes=np.nan)
