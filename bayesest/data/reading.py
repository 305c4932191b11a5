"""Read the options of ``fit`` that say which rows count, how often, and how each was observed."""

from collections.abc import Callable, Collection, Hashable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array, Arrays
from bayesest.core.errors import DataError, ModelError, listed
from bayesest.core.foreign_options import unknown_keyword
from bayesest.core.options import choice
from bayesest.core.support import Support
from bayesest.data.columns import (
    counts,
    find,
    folded,
    levels,
    numbers,
    place,
    require,
    require_single,
    truth_values,
)
from bayesest.data.table import FULLY_OBSERVED, Table, beside

FLAGS = ("censored", "event", "left_censored")
OBSERVATION = (*FLAGS, "interval", "truncated")
_REPLACES = {"censored": ("event",), "event": ("censored",), "interval": FLAGS, "column": ("interval",)}
"""The earlier options that each one, given for further data, takes the place of."""


def read(
    frame: pd.DataFrame,
    choose: Callable[[pd.DataFrame], pd.DataFrame],
    named: Collection[Hashable] = (),
    *,
    missing: str = "error",
    **options: Any,
) -> Table:
    """The table of the columns that `choose` takes. It sees none that an option names, unless it is `named`.

    For ``interval=``, `with_midpoints` has made the column of values.
    """
    choice("value of missing", missing, ("error", "drop"))
    options = {name: value for name, value in options.items() if value is not None}
    for name in options.keys() - {"weights", *OBSERVATION}:
        raise ModelError(unknown_keyword("option", name, ("column", "weights", *OBSERVATION, "missing")))
    if "censored" in options and "event" in options:
        raise ModelError("event= is the opposite of censored=. Give only one of them.")
    extras, sources, used = _extras(frame, options)
    chosen = choose(frame.drop(columns=[name for name in used if name not in named]))
    keep = np.ones(len(chosen), dtype=bool)
    required = (column for name, column in extras.items() if name not in ("lower", "upper"))
    for column in (*(column for _, column in chosen.items()), *required):
        require_single(column)
        gaps = column.isna().to_numpy()
        if missing == "error" and gaps.any():
            raise DataError(
                f"A value is missing in {place(column, gaps.argmax())} ({gaps.sum()} in that column). "
                'Fill the gaps, or leave those rows out with missing="drop".'
            )
        keep &= ~gaps
    dropped, frequencies = int(len(keep) - keep.sum()), None
    if "weights" in extras:
        frequencies = counts(extras.pop("weights")[keep], "weights are frequencies, and")
        keep[keep], frequencies = frequencies > 0, frequencies[frequencies > 0]
    if not keep.any():
        raise DataError("There are no observations to fit.")
    observed = _observed({name: column[keep] for name, column in extras.items()})
    return Table(chosen.copy() if keep.all() else chosen[keep], frequencies, observed, dropped, sources)


def carried(sources: dict[str, Any], given: Collection[str], has_names: bool) -> dict[str, Any]:
    """The earlier options that hold for further data too. Fixed truncation limits need no columns."""
    replaced = {old for new in given for old in _REPLACES.get(new, ())}
    return {
        name: source
        for name, source in sources.items()
        if name not in replaced and (has_names or (name == "truncated" and all(map(_is_constant, source))))
    }


def pair(option: str, value: Any) -> tuple[Any, Any]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ModelError(
            f"{option}= takes a pair (lower, upper), in which each is a column's name, an array, a number or None."
        )
    return value[0], value[1]


def rows_of(interval: Any) -> Any:
    """With no data, an end of the interval stands for the rows, and gives them its index."""
    ends = [end for end in pair("interval", interval) if not _is_constant(end)]
    if not ends or any(isinstance(end, str) for end in ends):
        raise DataError("With no data, interval= takes two arrays. To name columns, pass the data too.")
    return ends[0]


def _is_constant(end: Any) -> bool:
    return end is None or isinstance(end, Real)


def _end(frame: pd.DataFrame, end: Any, open_end: float, what: str) -> pd.Series:
    if _is_constant(end):
        return pd.Series(open_end if end is None else float(end), frame.index, name=what)
    return beside(frame, end, what)


def _extras(frame: pd.DataFrame, options: dict[str, Any]) -> tuple[dict[str, pd.Series], dict, set]:
    """Each option's columns, the options that can be read again from further data, and the columns they name."""
    extras, used = {}, set()
    sources: dict[str, Any] = {}
    for option, value in options.items():
        if option in ("interval", "truncated"):
            parts, prefix = pair(option, value), "truncated_" * (option == "truncated")
            for side, end, open_end in zip(("lower", "upper"), parts, (-np.inf, np.inf), strict=True):
                extras[prefix + side] = _end(frame, end, open_end, f"the {side} end of {option}")
            if all(_is_constant(end) or isinstance(end, str) for end in parts):
                sources[option] = [float(end) if isinstance(end, Real) else end for end in parts]
            used |= {find(frame, end) for end in parts if isinstance(end, str)}
        elif option in FLAGS and (labelled := _column_and_labels(frame, value)):
            extras[option], sources[option] = _among(frame[labelled[0]], labelled[1]), labelled
            used.add(labelled[0])
        elif option in FLAGS and isinstance(value, tuple) and len(value) == 2 and np.ndim(value[0]):
            extras[option] = _among(beside(frame, value[0], option), _labels(value[1]))
        else:
            extras[option] = beside(frame, value, option)
            if isinstance(value, str):
                sources[option] = value
                used.add(find(frame, value))
    return extras, sources, used


def _column_and_labels(frame: pd.DataFrame, value: Any) -> list | None:
    """For a flag that is given as a column with the label, or the labels, that mean true."""
    if isinstance(value, Mapping) and len(value) == 1:
        [value] = value.items()
    if not (isinstance(value, list | tuple) and len(value) == 2 and isinstance(value[0], str)):
        return None
    if len(frame) == 2 and folded(value[0]) not in map(folded, frame.columns):
        return None  # They are the two rows' flags.
    return [find(frame, value[0]), _labels(value[1])]


def _labels(labels: Any) -> list[str]:
    return [str(label) for label in np.atleast_1d(np.array(labels, dtype=object))]


def _among(column: pd.Series, labels: list[str]) -> pd.Series:
    def key(label: object) -> str:
        return folded(label).removesuffix(".0")

    require_single(column)
    keys = column.astype(object).map(key, na_action="ignore")
    found = keys.isin([key(label) for label in labels])
    if not found.any() and keys.nunique() > 1:
        raise DataError(
            f"No row of {column.name!r} is {listed(labels)}. Its labels are {listed(column.dropna().unique())}."
        )
    return found.astype(float).where(column.notna())


def _interval_ends(lower: pd.Series, upper: pd.Series) -> tuple[Array, Array]:
    """A missing end is open."""
    low, high = numbers(_filled(lower, -np.inf), True), numbers(_filled(upper, np.inf), True)
    require(lower, (low <= high) & (low < np.inf) & (high > -np.inf), "it is above the interval's upper end")
    return low, high


def _filled(column: pd.Series, value: float) -> pd.Series:
    return column.astype(object).mask(column.isna(), value) if column.hasnans else column


def with_midpoints(
    frame: pd.DataFrame, interval: Any, name: Hashable, support: Support, whole: bool
) -> tuple[pd.DataFrame, Any]:
    """The frame with a column `name` of some value in each row's interval, and the interval as arrays."""
    ends = [
        _end(frame, end, np.nan, f"the {side} end of interval")
        for side, end in zip(("lower", "upper"), pair("interval", interval), strict=True)
    ]
    lower, upper = _interval_ends(*ends)
    for column, values in zip(ends, (lower, upper), strict=True) if whole else ():
        require(column, values == np.floor(values), "the ends of a count's interval must be whole numbers")
    with np.errstate(invalid="ignore"):
        low, high = np.maximum(lower, support.lower), np.minimum(upper, support.upper)
        middle = np.clip(low + (high - low) / 2, lower, upper)
        middle = np.select([np.isinf(lower), np.isinf(upper)], [upper, lower], middle)
    frame = frame.drop(columns=[find(frame, end) for end in interval if isinstance(end, str)])
    frame[name] = np.where(np.isinf(middle), np.nan, np.ceil(middle) if whole else middle)
    return frame, (lower, upper)


def _flags(option: str, column: pd.Series) -> Array:
    """Where the column says true. Other labels are not guessed at, and nor is an F that may stand for failure."""
    values = truth_values(column)
    only_f = option == "event" and not values.any() and folded(column.iloc[0]) == "f"
    if only_f or not (fine := np.isin(values, (0, 1))).all():
        # Censoring tends to sort first: C and F, 1 and 2, alive and dead.
        labels = levels(column.astype(object))
        label = labels[-1] if option == "event" else labels[0]
        name = "labels" if column.name == option else f'"{column.name}"'
        advice = (
            f"{option} takes 0 or 1, true or false, or yes or no. "
            f'For other labels, say which is meant, as in {option}=({name}, "{label}")'
        )
        require(column, values == 1 if only_f else fine, advice)
    return values == 1


def _observed(extras: dict[str, pd.Series]) -> Arrays:
    found = {option: _flags(option, extras[option]) for option in FLAGS if option in extras}
    if "event" in found:
        found["censored"] = ~(found.pop("event") | found.get("left_censored", False))
    if "lower" in extras:
        lower, upper = extras["lower"].to_numpy(), extras["upper"].to_numpy()
        between = np.isfinite(lower) & np.isfinite(upper) & (lower < upper)
        for option, end in (("censored", upper), ("left_censored", lower)):
            flagged = found.get(option, False)
            require(extras["lower"], ~(between & flagged), f"the row has two ends, and is {option} too")
            found[option] = flagged | np.isinf(end)
        found |= {"lower": np.where(between, lower, np.nan), "upper": np.where(between, upper, np.nan)}
    if "censored" in found and "left_censored" in found:
        both = found["censored"] & found["left_censored"]
        require(next(iter(extras.values())), ~both, "a value cannot be both a lower and an upper bound")
    if "truncated_lower" in extras:
        found |= {
            name: numbers(extras[name], infinite=True) for name in ("truncated_lower", "truncated_upper")
        }
    return {
        name: array
        for name, array in found.items()
        if not np.array_equal(array, np.full(len(array), FULLY_OBSERVED[name]), equal_nan=True)
    }
