"""Turn whatever holds the data into a private pandas frame, and its columns into numbers."""

import re
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesest.core.arrays import Array
from bayesest.core.errors import DataError, unknown
from bayesest.core.labels import plain
from bayesest.core.support import MAX_INTEGER, is_count

_SURROGATE = re.compile("[\ud800-\udfff]")
_TRUTH = dict.fromkeys(("1", "true", "yes", "y", "t"), 1.0) | dict.fromkeys(
    ("0", "false", "no", "n", "f"), 0.0
)


def as_frame(data: Any) -> pd.DataFrame:
    """A frame with one column for a vector. It may share memory with `data`."""
    if hasattr(data, "to_pandas"):  # Polars, xarray and Arrow.
        is_arrow = hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")
        data = _converted(lambda: from_arrow(data) if is_arrow else data.to_pandas())
    if isinstance(data, pd.Series):
        data = data.to_frame()
    elif isinstance(data, Mapping):
        data = _converted(lambda: pd.DataFrame({name: _vector(column) for name, column in data.items()}))
    elif not isinstance(data, pd.DataFrame):
        data = _from_array(data)
    if data.columns.has_duplicates:
        raise DataError(
            f"Several columns are named {data.columns[data.columns.duplicated()][0]!r}. Rename them."
        )
    data = data.copy(deep=False)
    for i, dtype in enumerate(data.dtypes):
        # Integers stay in Arrow, since a gap would turn them into floats and round long ids.
        if isinstance(dtype, pd.ArrowDtype) and dtype.kind not in "iu":
            data.isetitem(i, from_arrow(pa.array(data.iloc[:, i])).iloc[:, 0].array)
    return data


def from_arrow(data: Any) -> pd.DataFrame:
    """Polars or Arrow data as a frame.

    Their categoricals list labels in order of appearance, which must not affect a fit, so those are
    sorted. An ordered one (a Polars Enum) and one that pandas wrote keep their declared levels.
    """
    frame = pd.DataFrame(data.to_pandas())
    metadata = getattr(getattr(data, "schema", None), "pandas_metadata", None) or {}
    declared = {each["name"] for each in metadata.get("columns", ()) if each["pandas_type"] == "categorical"}
    for i, (name, column) in enumerate(frame.items()):
        if isinstance(column.dtype, pd.CategoricalDtype) and not (
            column.cat.ordered or str(name) in declared
        ):
            frame.isetitem(i, column.cat.set_categories(sorted(column.dropna().unique(), key=label_order)))
        elif column.hasnans and _may_be_rounded(column):
            source = data[str(name)] if hasattr(data, "schema") else data
            cells = source.to_pylist() if hasattr(source, "to_pylist") else source.to_list()
            frame.isetitem(i, _inferred(pd.DataFrame({0: cells}, dtype=object))[0].to_numpy())
    return frame


def _may_be_rounded(column: pd.Series) -> bool:
    return column.dtype.kind == "f" and bool((column.abs() >= MAX_INTEGER).any())


def _inferred(cells: pd.DataFrame) -> pd.DataFrame:
    """Each column in its natural type. Long ids beside a gap stay objects, since floats would merge them."""
    frame = _converted(cells.infer_objects)
    for i, (name, column) in enumerate(cells.items()):
        if pd.api.types.infer_dtype(column) in ("integer", "integer-na") and _may_be_rounded(frame[name]):
            frame.isetitem(i, column)
    return frame


def _converted(convert: Any) -> Any:
    try:
        return convert()
    except (ValueError, TypeError) as error:
        raise DataError(f"The data do not form a table: {error}") from None


def _vector(column: Any) -> Any:
    if isinstance(column, pd.Series) or np.isscalar(column):
        return column
    frame = as_frame(column)
    if frame.shape[1] != 1:
        raise ValueError(f"a column has the shape {frame.shape}")
    return frame.iloc[:, 0].array


def _from_array(data: Any) -> pd.DataFrame:
    if isinstance(data, str | bytes | set) or data is None or hasattr(data, "__fspath__"):
        raise DataError(f"The data must be a list, an array, a column or a frame, not {data!r:.60}.")
    if isinstance(data, pd.Categorical | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.DataFrame({0: data})
    data = list(data) if isinstance(data, Iterator) else data
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        return _inferred(pd.DataFrame(data, dtype=object))
    array = np.atleast_1d(_converted(lambda: np.asanyarray(data)))
    if array.dtype.names:
        return pd.DataFrame(array)
    if array.dtype.kind in "US" and not isinstance(data, np.ndarray):
        array = np.array(data, dtype=object)  # NumPy would turn a NaN among labels into text.
    if array.dtype.kind == "f" and isinstance(data, list | tuple) and (abs(array) >= MAX_INTEGER).any():
        array = np.array(data, dtype=object)  # NumPy would round long ids into one.
    if array.ndim > 2:
        raise DataError(f"The data have {array.ndim} axes, but may have only rows and columns.")
    if np.ma.is_masked(array):
        return _inferred(pd.DataFrame(np.where(array.mask, None, array.data.astype(object)), dtype=object))
    array = np.asarray(array, dtype=float if array.dtype.kind == "f" else None)
    return _inferred(_converted(lambda: pd.DataFrame(array, copy=False)))


def find(frame: pd.DataFrame, name: Hashable) -> Hashable:
    """The column of this name. Letter case and surrounding spaces matter only where they tell columns apart."""
    if isinstance(name, Hashable) and name in frame.columns:
        return name
    matches = [column for column in frame.columns if folded(column) == folded(name)]
    if len(matches) != 1:
        raise DataError(unknown("column", name, frame.columns))
    return matches[0]


def folded(label: object) -> str:
    return " ".join(str(label).split()).casefold()


def place(column: pd.Series, position: int) -> str:
    """A cell, as an error message names it."""
    row = f"{column.index.name or 'row'} {column.index[position]}"
    return row if column.name in (0, "", None) else f"{row} of {column.name!r}"


def require(column: pd.Series, fine: Array, allowed: str) -> None:
    """Raise a `DataError` that names the first value that is not `fine`."""
    if not np.all(fine):
        bad = np.flatnonzero(~np.asarray(fine))
        value = column.iloc[bad[0]]
        value = value.item() if isinstance(value, np.generic) else value
        others = f" (and {len(bad) - 1} more)" if len(bad) > 1 else ""
        raise DataError(
            f"The value {value!r:.60} in {place(column, bad[0])}{others} is not allowed: {allowed}."
        )


def require_single(column: pd.Series) -> None:
    """Refuse a cell that is neither a number nor a label: a list, say, or text that was wrongly decoded."""
    if column.dtype != object:
        return
    cells = column.to_numpy()
    single = np.fromiter(map(pd.api.types.is_hashable, cells), bool)
    require(column, single, "a cell must hold one number or one label")
    if broken := {cell for cell in set(cells) if isinstance(cell, str) and _SURROGATE.search(cell)}:
        valid = np.array([cell not in broken for cell in cells])
        require(column, valid, "it is not valid Unicode, so check the encoding that it was read in")


def numbers(column: pd.Series, infinite: bool = False) -> Array:
    """The column as float64."""
    kind = getattr(column.dtype, "kind", "O")
    require(column, np.full(min(len(column), 1), kind not in "cmM"), "values must be real numbers")
    values = (column if kind in "biuf" else pd.to_numeric(column.astype(object), errors="coerce")).to_numpy(
        float, na_value=np.nan
    )
    require(column, ~np.isnan(values) if infinite else np.isfinite(values), "values must be finite numbers")
    return values


def counts(column: pd.Series, what: str, least: int = 0) -> Array:
    values = numbers(column)
    require(column, is_count(values, least), f"{what} must be whole numbers from {least} to 2**53")
    return values


def truth_values(column: pd.Series) -> Array:
    """1 for true, yes or 1, and 0 for their opposites, in any letter case. Other numbers stay; other text is NaN."""
    if getattr(column.dtype, "kind", "O") in "biuf":
        return column.to_numpy(float)
    codes, labels = pd.factorize(column)
    return np.array([_TRUTH.get(folded(label).removesuffix(".0"), np.nan) for label in labels])[codes]


def binary(column: pd.Series, what: str) -> Array:
    values = truth_values(column)
    require(column, (values == 0) | (values == 1), f"{what} must be 0 or 1, true or false, or yes or no")
    return values


def levels(column: pd.Series) -> tuple:
    """A categorical column's declared levels, or else its distinct values in order."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return plain(column.cat.categories)
    require_single(column)
    return tuple(sorted(set(plain(column.unique())), key=label_order))


def label_order(label: Any) -> tuple:
    """The key that sorts labels: numbers first, then the rest by their text."""
    [label] = plain([label])
    return isinstance(label, str), label


def codes(column: pd.Series, labels: tuple) -> Array:
    """The `positions`, if every value has one."""
    found = positions(column, labels)
    require(column, found >= 0, f"the levels are {', '.join(map(repr, labels[:40]))}")
    return found


def positions(column: pd.Series, labels: tuple) -> Array:
    """Each value's position among the labels, or -1. Letter case matters only where it tells labels apart."""
    require_single(column)
    found, distinct = pd.factorize(column)
    exact = {label: i for i, label in enumerate(labels)}
    loose: dict[str, int] = {}
    for i, key in enumerate(map(folded, labels)):
        loose[key] = -1 if key in loose else i
    lookup = [exact.get(label, loose.get(folded(label), -1)) for label in plain(distinct)]
    return np.array(lookup, dtype=np.int32)[found]
