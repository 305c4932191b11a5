"""The rows that a fit uses, with their weights and censoring."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array
from bayesest.core.errors import DataError
from bayesest.core.labels import are_positions, plain
from bayesest.core.options import choice
from bayesest.data.columns import as_frame as frame_of
from bayesest.data.columns import (
    binary,
    codes,
    counts,
    find,
    label_order,
    levels,
    place,
    require_single,
)


@dataclass(frozen=True)
class Table:
    """A private copy of the columns that a model reads, with no missing value."""

    frame: pd.DataFrame
    weights: Array | None = None
    censored: Array | None = None
    dropped: int = 0
    """How many rows were left out for missing values."""
    sources: dict[str, Hashable] = field(default_factory=dict)
    """The options that named a column, for reading further data in the same way."""
    terms: tuple[str, ...] = ()
    """In one group of a regression, the coefficients' names, which depend on the other groups."""

    def select(self, rows: Array) -> "Table":
        weights, censored = (
            None if array is None else array[rows] for array in (self.weights, self.censored)
        )
        return replace(self, frame=self.frame.iloc[rows], weights=weights, censored=censored, dropped=0)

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
        weights, censored = join(self.weights, other.weights, 1.0), join(self.censored, other.censored, False)
        return Table(frame, weights, censored, self.dropped + other.dropped, self.sources)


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
    given = frame_of(values)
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


def read(
    frame: pd.DataFrame,
    choose: Callable[[pd.DataFrame], pd.DataFrame],
    *,
    weights: Any = None,
    censored: Any = None,
    missing: str = "error",
) -> Table:
    """The table of the columns that `choose` takes from a frame."""
    choice("value of missing", missing, ("error", "drop"))
    extras = {"weights": weights, "censored": censored}
    sources: dict[str, Hashable] = {
        option: value for option, value in extras.items() if isinstance(value, str)
    }
    extras = {option: beside(frame, value, option) for option, value in extras.items() if value is not None}
    chosen = choose(frame.drop(columns=[find(frame, name) for name in sources.values()]))
    keep = np.ones(len(chosen), dtype=bool)
    for column in (*(column for _, column in chosen.items()), *extras.values()):
        require_single(column)
        gaps = column.isna().to_numpy()
        if missing == "error" and gaps.any():
            raise DataError(
                f"A value is missing in {place(column, gaps.argmax())} ({gaps.sum()} in that column). "
                'Fill the gaps, or leave those rows out with missing="drop".'
            )
        keep &= ~gaps
    dropped = int(len(keep) - keep.sum())
    frequencies = None
    if "weights" in extras:
        frequencies = counts(extras["weights"][keep], "weights are frequencies, and")
        keep[keep], frequencies = frequencies > 0, frequencies[frequencies > 0]
    if not keep.any():
        raise DataError("There are no observations to fit.")
    flags = binary(extras["censored"][keep], "censored") == 1 if "censored" in extras else None
    chosen = chosen.copy() if keep.all() else chosen[keep]
    return Table(chosen, frequencies, flags if flags is not None and flags.any() else None, dropped, sources)
