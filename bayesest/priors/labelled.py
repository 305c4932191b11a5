"""Known values and priors whose elements carry labels, such as a Series of means. Model text writes them as dicts."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesest.core.errors import ModelError, listed
from bayesest.core.labels import are_positions, plain
from bayesest.core.prior import text_of
from bayesest.priors.grammar import Call


@dataclass(frozen=True, repr=False)
class Labelled:
    """A spelling that has dicts where labels were given. It is a prior once the data give their order."""

    spelling: Any

    def __repr__(self) -> str:
        return text_of(self.spelling)

    @property
    def labels(self) -> tuple:
        """As first written; empty if they are only 0, 1, 2 and so on."""
        return next((tuple(each) for each in _dicts(self.spelling) if not are_positions(each)), ())

    def ordered(self, labels: tuple) -> Any:
        """The spelling with lists, in the order of these labels."""

        def as_list(value: Any) -> Any:
            if not isinstance(value, dict):
                return _mapped(value, as_list)
            if value.keys() == set(labels):
                return [as_list(value[label]) for label in labels]
            if are_positions(value):
                return [*map(as_list, value.values())]
            raise ModelError(
                f"{self!r:.100} has the labels {listed(map(repr, value))}, where {listed(map(repr, labels))} "
                "are needed. Use those, or give plain lists in that order."
            )

        return as_list(self.spelling)


class TakesLabels:
    """A prior's class, which gives a `Labelled` spelling of itself when an argument has labels."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return labelled(Call(cls.__name__, args, kwargs)) or super().__new__(cls)


def labelled(spelling: Any, read: Callable[[Any], Any] = lambda part: part) -> Labelled | None:
    """The spelling with its labels, or None if it has none. `read` takes the parts that are not numbers."""

    def with_dicts(value: Any) -> Any:
        if isinstance(value, Labelled):
            value = value.spelling
        if isinstance(value, xr.DataArray) and value.ndim in (1, 2):
            value = value.to_pandas()
        if isinstance(value, Call) and value.name == "OneOf":
            value = _mapped(value, _candidates)
        if isinstance(value, pd.DataFrame):
            value = _rows(value)
        if not isinstance(value, Mapping | pd.Series):
            return _mapped(value, with_dicts)
        if len(set(labels := plain(value.keys()))) < len(labels):
            raise ModelError(f"The labels of a vector must all differ, and {listed(labels)} do not.")
        parts = (with_dicts(part) for _, part in value.items())
        return {
            label: part if isinstance(part, Real | dict) else read(part)
            for label, part in zip(labels, parts, strict=True)
        }

    spelling = with_dicts(spelling)
    return Labelled(spelling) if any(True for _ in _dicts(spelling)) else None


def _candidates(argument: Any) -> Any:
    """The first axis of `OneOf`'s arguments runs over the candidates, not over a vector's elements."""
    if isinstance(argument, pd.DataFrame):
        return [row for _, row in argument.iterrows()]
    return np.asarray(argument) if isinstance(argument, pd.Series | xr.DataArray) else argument


def _rows(frame: pd.DataFrame) -> pd.Series:
    """A matrix by row. A square one that names only one of its axes has the other in the same order."""
    if len(frame) == frame.shape[1] and set(frame.index) != set(frame.columns):
        if are_positions(frame.index):
            frame = frame.set_axis(frame.columns)
        elif are_positions(frame.columns):
            frame = frame.set_axis(frame.index, axis=1)
    return pd.Series([row for _, row in frame.iterrows()], frame.index, dtype=object)


def _mapped(value: Any, function: Callable[[Any], Any]) -> Any:
    """A call or a list with the function applied to each of its parts. Anything else has no parts."""
    if isinstance(value, Call):
        kwargs = {name: function(part) for name, part in value.kwargs.items()}
        return Call(value.name, tuple(map(function, value.args)), kwargs)
    return [*map(function, value)] if isinstance(value, list | tuple) else value


def _dicts(value: Any) -> Iterator[dict]:
    if isinstance(value, dict):
        yield value
        value = [*value.values()]
    elif isinstance(value, Call):
        value = [*value.args, *value.kwargs.values()]
    for part in value if isinstance(value, list) else ():
        yield from _dicts(part)
