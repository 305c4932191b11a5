"""Read ordered levels. An observation is its level's position, from 0, and cutpoints lie between the levels."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array
from bayesest.core.errors import DataError, ModelError, listed
from bayesest.core.prior import FLAT, Priors
from bayesest.core.sample import Sample
from bayesest.data.bounds import bounded
from bayesest.data.columns import codes, levels, numbers, require
from bayesest.data.table import Table
from bayesest.families.base import Distribution, labels_from

MAX_LEVELS = 300
"""Modes are checked against a dense Hessian, and data with more levels are better taken as numbers."""
_GIVE_ORDER = "List every level, lowest first, in categories=, or pass an ordered pandas categorical."


class Ordinal(Distribution):
    """A family with ``cutpoints``. A sample's labels are its ``category`` levels and its ``cutpoint`` numbers."""

    discrete, one_choice = True, True
    categories: tuple | None

    def _levels(self, column: pd.Series) -> tuple:
        if self.categories:
            return self.categories
        found = levels(column)
        if not (isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered):
            if not _are_numbers(found):
                raise DataError(f"The labels {listed(found, 6)} have no order. {_GIVE_ORDER}")
            require(column, numbers(column) % 1 == 0, "levels must be integers, or be listed in categories=")
            found = self._completed(tuple(map(int, found)))
        if not 2 <= len(found) <= MAX_LEVELS:
            raise DataError(
                f"{type(self).__name__} needs from 2 to {MAX_LEVELS} levels, and the data have {len(found):,}. "
                + _GIVE_ORDER * (len(found) < 2)
            )
        return found

    def _completed(self, seen: tuple) -> tuple:
        """With the integers that were not seen, if the cutpoints say how many there are."""
        shape = self.priors.get("cutpoints", FLAT).shape
        if not shape or len(seen) > shape[0]:
            return seen
        scales = [range(first, first + shape[0] + 1) for first in (0, 1)]
        if len(fitting := [scale for scale in scales if set(seen) <= set(scale)]) != 1:
            raise DataError(
                f"The cutpoints are for {shape[0] + 1} levels, and the data have only {listed(seen)}. {_GIVE_ORDER}"
            )
        return tuple(fitting[0])

    def numbers(self, frame: pd.DataFrame, like: Sample | None) -> Sample:
        column = frame.iloc[:, 0]
        found = like.labels["category"] if like else self._levels(column)
        if like and _is_scale(found) and column.dtype.kind in "iuf":
            y = _positions(found, numbers(column, infinite=True))
        else:
            y = codes(column, found).astype(float)
        return Sample(y[None], labels=_labels(found))

    def possible(self, sample: Sample) -> Array:
        return sample.y[0] % 1 == 0

    def observed(self, sample: Sample, table: Table) -> Sample:
        """The ends of intervals and of truncation are in the user's numbers, like the values."""
        found, said = sample.labels["category"], dict(table.observed)
        for name in said.keys() - {"censored", "left_censored"}:
            if not _is_scale(found):
                raise ModelError("interval= and truncated= need levels that are increasing numbers.")
            inwards = np.ceil if name.endswith("lower") else np.floor
            said[name] = np.where(np.isfinite(said[name]), inwards(_positions(found, said[name])), said[name])
        return bounded(sample, replace(table, observed=said), (0, len(found) - 1), True, False)

    def within_intervals(self, table: Table) -> Table:
        """An interval's upper end stands for it, since its midpoint may be no level."""
        if "upper" not in table.observed:
            return table
        lower, upper, column = table.observed["lower"], table.observed["upper"], table.frame.iloc[:, 0]
        ends = [pd.Series(np.where(np.isnan(end), column, end), column.index) for end in (lower, upper)]
        found, frame = self._levels(pd.concat(ends)), table.frame.copy(deep=False)
        _, highest = (codes(end, found) for end in ends)  # Both ends must be levels.
        frame[column.name] = pd.Categorical.from_codes(highest, found, ordered=True)
        return replace(table, frame=frame)

    def for_groups(self, table: Table) -> Table:
        if "upper" in table.observed:
            return table
        name = table.frame.columns[0]
        table = table.with_levels(name, self.encode(table).labels["category"])
        table.frame[name] = table.frame[name].cat.as_ordered()
        return table

    def written_priors(self, sample: Sample) -> Priors:
        return self.aligned(sample.labels["cutpoint"]).priors

    def template(self, n: int, truth: Mapping[str, Any], design: Any) -> Sample:
        shape = self.priors.get("cutpoints", FLAT).shape
        found = self.categories or range(1 + (shape[0] if shape else len(labels_from(truth, {}, ()))))
        return replace(super().template(n, truth, design), labels=_labels(tuple(found)))


def _labels(found: tuple) -> dict[str, tuple]:
    return {"category": found, "cutpoint": tuple(range(len(found) - 1))}


def _are_numbers(found: tuple) -> bool:
    return all(isinstance(level, int | float) for level in found)


def _is_scale(found: tuple) -> bool:
    return _are_numbers(found) and list(found) == sorted(found)


def _positions(scale: tuple, values: Array) -> Array:
    """A number that is no level lies halfway between the positions of its neighbours."""
    return (np.searchsorted(scale, values, "left") + np.searchsorted(scale, values, "right") - 1) / 2
