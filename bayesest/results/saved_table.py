"""A fit's data as arrays and JSON, with the types of its labels."""

import datetime as dt
import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any

import pandas as pd

from bayesest.core.arrays import Array, Arrays
from bayesest.core.labels import plain
from bayesest.data.table import FULLY_OBSERVED, Table

type Form = dict[str, Any]
"""What JSON holds about a column, beside its array."""


def _timestamp(text: str, zone: str | None) -> pd.Timestamp:
    return pd.Timestamp(text).tz_convert(zone) if zone else pd.Timestamp(text)


# For each type that JSON lacks: how to take a label apart, and how to put it together again.
_TYPES: dict[type, tuple[Callable[[Any], Any], Callable[..., Any]]] = {
    tuple: (list, lambda *items: items),
    Decimal: (lambda x: [str(x)], Decimal),
    dt.date: (lambda x: [x.isoformat()], dt.date.fromisoformat),
    dt.time: (lambda x: [x.isoformat()], dt.time.fromisoformat),
    dt.datetime: (lambda x: [x.isoformat()], dt.datetime.fromisoformat),
    dt.timedelta: (lambda x: [x.days, x.seconds, x.microseconds], dt.timedelta),
    pd.Timestamp: (lambda x: [x.isoformat(), getattr(x.tz, "key", None)], _timestamp),
    pd.Timedelta: (lambda x: [str(x)], pd.Timedelta),
    pd.Period: (lambda x: [x.ordinal, x.freqstr], lambda at, freq: pd.Period(ordinal=at, freq=freq)),
    pd.Interval: (lambda x: [x.left, x.right, x.closed], pd.Interval),
}
_BUILDERS = {kind.__name__: build for kind, (_, build) in _TYPES.items()}


def _to_json(label: Any) -> Any:
    """A label of a listed type as [its type, *its parts], if those rebuild it; else as a number or text."""
    if type(label) in _TYPES:
        parts = [type(label).__name__, *map(_to_json, _TYPES[type(label)][0](label))]
        with suppress(ValueError, OverflowError):
            if plain([_from_json(parts)]) == plain([label]):
                return parts
    return None if label is None or label is pd.NA or label is pd.NaT else plain([label])[0]


def _from_json(label: Any) -> Any:
    return _BUILDERS[label[0]](*map(_from_json, label[1:])) if isinstance(label, list) else label


def _dtype_name(dtype: Any) -> str:
    """The name from which pandas rebuilds the dtype. Some, such as dateutil's time zones, have none."""
    with suppress(TypeError, ValueError, NotImplementedError):
        pd.api.types.pandas_dtype(str(dtype))
        return str(dtype)
    return "object"


def _pack_labels(labels: pd.Index) -> Form:
    """If any label had to become text, the dtype no longer suits them."""
    items = [_to_json(label) for label in labels]
    pairs = zip(items, labels, strict=True)
    became_text = any(isinstance(item, str) and not isinstance(label, str) for item, label in pairs)
    return {"labels": items, "dtype": "object" if became_text else _dtype_name(labels.dtype)}


def _pack_column(column: pd.Series | pd.Index) -> tuple[Form, Array]:
    """Numbers and times as numbers; anything else as codes, with the labels for JSON."""
    values, dtype = column.array, _dtype_name(column.dtype)
    if isinstance(values, pd.Categorical):
        return _pack_labels(values.categories) | {"ordered": values.ordered}, values.codes
    if isinstance(values, pd.arrays.DatetimeArray | pd.arrays.TimedeltaArray) and dtype != "object":
        return {"dtype": dtype}, values.view("int64")
    if column.dtype.kind in "biuf" and not column.hasnans:
        return {"dtype": dtype}, column.to_numpy(float if column.dtype.kind == "f" else None)
    codes, labels = pd.factorize(column, use_na_sentinel=False)
    return _pack_labels(labels), codes


def _unpack_column(form: Form, values: Array) -> pd.Series:
    if "labels" not in form:
        return pd.Series(values).astype(form["dtype"])
    labels = pd.Series([_from_json(label) for label in form["labels"]], dtype=object).astype(form["dtype"])
    if "ordered" in form:
        return pd.Series(pd.Categorical.from_codes(values, _as_index(labels), ordered=form["ordered"]))
    return labels.take(values).reset_index(drop=True)


def _as_index(column: pd.Series) -> pd.Index:
    return pd.Index(column, dtype=column.dtype, tupleize_cols=False)


def _pack_axis(axis: pd.Index, key: str) -> tuple[Form, Arrays]:
    """The row or column labels, with an array for each level."""
    form: Form = {"names": [_to_json(name) for name in axis.names]}
    if isinstance(axis, pd.RangeIndex):
        return form | {"range": [axis.start, axis.stop, axis.step]}, {}
    if isinstance(axis, pd.DatetimeIndex | pd.TimedeltaIndex):
        form["freq"] = axis.freqstr
    packed = {f"{key}{i}": _pack_column(axis.get_level_values(i)) for i in range(axis.nlevels)}
    form["levels"] = {name: level for name, (level, _) in packed.items()}
    return form, {name: values for name, (_, values) in packed.items()}


def _unpack_axis(form: Form, arrays: Arrays) -> pd.Index:
    if "range" in form:
        axis = pd.RangeIndex(*form["range"])
    else:
        levels = [_as_index(_unpack_column(level, arrays[name])) for name, level in form["levels"].items()]
        axis = levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
    if form.get("freq"):
        with suppress(ValueError, AttributeError):  # The name of a frequency leaves out its holidays.
            axis.freq = form["freq"]
    return axis.set_names([_from_json(name) for name in form["names"]])


def pack_table(table: Table) -> tuple[dict[str, Any], Arrays]:
    frame, forms = table.frame, {}
    arrays = {"weights": table.weights} | table.observed
    facts: dict[str, Any] = {"dropped": table.dropped, "sources": table.sources, "terms": table.terms}
    for i, (_, column) in enumerate(frame.items()):
        forms[f"column{i}"], arrays[f"column{i}"] = _pack_column(column)
    for key, axis in (("index", frame.index), ("header", frame.columns)):
        facts[key], levels = _pack_axis(axis, key)
        arrays |= levels
    return facts | {"forms": forms}, arrays


def unpack_table(facts: dict[str, Any], arrays: Arrays) -> Table:
    if "header" in facts:
        frame = pd.DataFrame({key: _unpack_column(form, arrays[key]) for key, form in facts["forms"].items()})
        frame.index, frame.columns = (_unpack_axis(facts[key], arrays) for key in ("index", "header"))
    else:
        frame = _format_1_frame(facts, arrays)
    observed = {name: arrays[name] for name in FULLY_OBSERVED if name in arrays}
    terms = {dim: tuple(labels) for dim, labels in dict(facts.get("terms", {})).items()}
    return Table(frame, arrays.get("weights"), observed, facts["dropped"], facts["sources"], terms)


def _format_1_frame(facts: dict[str, Any], arrays: Arrays) -> pd.DataFrame:
    """Format 1 kept every label that is not a number as text."""
    columns = {}
    for key, form in facts["forms"].items():
        dtype = form.get("dtype", arrays[key].dtype)
        if "labels" in form:
            form = form | ({"ordered": False} if dtype == "category" else {})
            dtype = "str" if pd.api.types.infer_dtype(form["labels"]) == "string" else "object"
        columns[key] = _unpack_column(form | {"dtype": dtype}, arrays[key])
    index = columns.pop("index", None)
    frame, names = pd.DataFrame(columns), facts["columns"]
    frame.columns = pd.RangeIndex(len(names)) if names == list(range(len(names))) else names
    if facts["model"].partition("(")[0].endswith("Regression"):
        terms = " ".join(facts["variables"].get("coef", {}).get("term", ()))
        for name in frame.columns[1:]:
            frame[name] = _format_1_predictor(frame[name], terms)
    return frame if index is None else frame.set_axis(_as_index(index))


def _format_1_predictor(column: pd.Series, terms: str) -> pd.Series:
    """Text as numbers, if the fit read it so: Decimals, and numerals with over three distinct values."""
    if column.dtype == "str":
        numbers = pd.to_numeric(column, errors="coerce")
        name = re.escape(str(column.name))
        as_labels = not terms or re.search(rf"C\(`?{name}|{name}`?(\[| ?[=!]= ?['\"])", terms)
        if numbers.notna().all() and (column.nunique() > 3 or not as_labels):
            return numbers
    return column
