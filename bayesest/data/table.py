"""The rows that a fit uses, with their weights and how each was observed."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array, Arrays
from bayesest.core.errors import DataError
from bayesest.core.labels import are_positions, plain
from bayesest.data.columns import as_frame, codes, find, label_order, levels

FULLY_OBSERVED: Arrays = {
    "censored": False,
    "left_censored": False,
    "lower": np.nan,
    "upper": np.nan,
    "truncated_lower": -np.inf,
    "truncated_upper": np.inf,
}
"""The fields that say how a row was observed, with their values for an exact, untruncated row."""


@dataclass(frozen=True)
class Table:
    """A private copy of the columns that a model reads, with no missing value."""

    frame: pd.DataFrame
    weights: Array | None = None
    observed: Arrays = field(default_factory=dict)
    """Those of `FULLY_OBSERVED` in which some row differs from an exact one."""
    dropped: int = 0
    """How many rows were left out for missing values."""
    sources: dict[str, Any] = field(default_factory=dict)
    """The options that named a column, for reading further data in the same way."""
    terms: dict[str, tuple] = field(default_factory=dict)
    """In one group of a regression, the coefficients' names by dim, which depend on the other groups."""

    def select(self, rows: Array) -> "Table":
        weights = None if self.weights is None else self.weights[rows]
        observed = {name: array[rows] for name, array in self.observed.items()}
        return replace(self, frame=self.frame.iloc[rows], weights=weights, observed=observed, dropped=0)

    def with_levels(self, name: Hashable, levels: tuple) -> "Table":
        """With one column categorical, so that any subset of the rows keeps all its levels."""
        frame = self.frame.copy(deep=False)
        frame[name] = pd.Categorical.from_codes(codes(frame[name], levels), levels)
        return replace(self, frame=frame)

    def joined(self, other: "Table") -> "Table":
        """These rows, then the other's, whose columns are in the same order."""

        def join(first: Array | None, second: Array | None, usual: float) -> Array | None:
            if first is None and second is None:
                return None
            pairs = ((first, self.frame), (second, other.frame))
            return np.concatenate(
                [np.full(len(frame), usual) if array is None else array for array, frame in pairs]
            )

        added = other.frame.set_axis(self.frame.columns, axis=1)
        frame = pd.concat([self.frame, added], ignore_index=True)
        for name, dtype in self.frame.dtypes.items():
            if isinstance(dtype, pd.CategoricalDtype):
                frame[name] = _joined_levels(self.frame[name], added[name])
        observed = {
            name: joined
            for name, usual in FULLY_OBSERVED.items()
            if (joined := join(self.observed.get(name), other.observed.get(name), usual)) is not None
        }
        weights = join(self.weights, other.weights, 1.0)
        return Table(frame, weights, observed, self.dropped + other.dropped, self.sources)


def _joined_levels(first: pd.Series, second: pd.Series) -> pd.Categorical:
    """A categorical column and then further rows. Sorted levels stay sorted; otherwise new ones go last."""
    known, seen = levels(first), set(plain(second.unique()))
    labels = tuple(dict.fromkeys([*known, *(label for label in levels(second) if label in seen)]))
    if not first.cat.ordered and list(known) == sorted(known, key=label_order):
        labels = tuple(sorted(labels, key=label_order))
    found = np.concatenate([codes(first, labels), codes(second, labels)])
    return pd.Categorical.from_codes(found, pd.Index(labels, dtype=object), ordered=first.cat.ordered)


def beside(frame: pd.DataFrame, values: Any, what: str) -> pd.Series:
    """A column of the frame by name, or values given separately, one per row. A Series is aligned."""
    if isinstance(values, str):
        return frame[find(frame, values)]
    given = as_frame(values)
    if given.shape != (len(frame), 1):
        raise DataError(
            f"{what} must have one value for each of the {len(frame)} rows, but has {given.size}."
        )
    column = given.iloc[:, 0].rename(what)
    shuffled = (
        isinstance(values, pd.Series) and column.index.is_unique and not column.index.equals(frame.index)
    )
    if shuffled and frame.index.is_unique:
        if (shared := column.index.isin(frame.index)).all():
            return column.reindex(frame.index)
        if shared.any() and not (are_positions(column.index) or are_positions(frame.index)):
            raise DataError(
                f"{what} has a value for {column.index[shared.argmin()]}, which is not in the data's index. "
                "Give it the same index, or pass a list in the rows' order."
            )
    return column.set_axis(frame.index)
