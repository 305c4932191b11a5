"""How a model takes its columns, and the options that go with them, from a user's data."""

from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import pandas as pd

from bayesest.builder.specification import Specification
from bayesest.core.errors import ModelError
from bayesest.core.sample import Sample
from bayesest.data import reading
from bayesest.data.bounds import bounded, informative
from bayesest.data.columns import as_frame
from bayesest.data.table import Table


class Reader(Specification):
    univariate: bool = True
    """Whether an observation is one number on an ordered scale, which can be censored or truncated."""

    @abstractmethod
    def choose(self, frame: pd.DataFrame, column: Any) -> pd.DataFrame:
        """The columns that the model reads."""

    def frame_of(self, data: Any, like: Table | None) -> pd.DataFrame:
        return as_frame(data)

    def read(self, data: Any, *, like: Table | None = None, column: Any = None, **options: Any) -> Table:
        options = {name: value for name, value in options.items() if value is not None}
        if data is None and "interval" in options:
            data = reading.rows_of(options["interval"])
        frame = self.frame_of(data, like)
        if not isinstance(data, pd.Series | pd.DataFrame):  # There is no index to align a Series with.
            options = {name: _unlabelled(value) for name, value in options.items()}
        if not self.univariate and (asked := [name for name in reading.OBSERVATION if name in options]):
            raise ModelError(
                f"{self.maker.__name__} takes no {asked[0]}=: that needs single values in an order."
            )
        if like is not None:
            has_names = frame.shape[1] > 1 and not isinstance(frame.columns, pd.RangeIndex)
            given = [*options, *["column"] * (column is not None)]
            options = reading.carried(like.sources, given, has_names) | options
            if column is None and has_names:
                column = self.column_of(like)
        named, interval = self.columns, options.get("interval")
        if interval is not None:
            name = self.interval_column(column, reading.pair("interval", interval), like)
            frame, options["interval"] = reading.with_midpoints(
                frame, interval, name, self.support, self.discrete
            )
            column = column if isinstance(column, Table) else name
        table = reading.read(frame, lambda rest: self.choose(rest, column), named, **options)
        if interval is not None and all(isinstance(end, str) for end in interval):
            table = replace(table, sources=table.sources | {"interval": list(interval)})
        return table if self.discrete else informative(table, self.response_in, self.support)

    def response_in(self, frame: pd.DataFrame) -> pd.Series:
        """The observed values, among the chosen columns."""
        return frame.iloc[:, 0]

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that the model names."""
        return ()

    def interval_column(self, column: Any, interval: tuple, like: Table | None) -> Hashable:
        """The name under which the values in these intervals are kept."""
        if like is not None:
            return like.frame.columns[0]
        names = [end for end in interval if isinstance(end, str)]
        if column is not None and names and column not in names:
            raise ModelError(f"interval= gives the values, so {column!r} cannot give them too. Leave it out.")
        return " to ".join(names) or "value" if column is None else column

    def observed(self, sample: Sample, table: Table) -> Sample:
        """The sample with the table's weights, censoring and truncation."""
        return bounded(sample, table, self.ends(sample.given), self.discrete, self.atom)

    def column_of(self, table: Table) -> Any:
        """The value of ``column=`` that reads further data as this table was read."""
        return None


def _unlabelled(value: Any) -> Any:
    if isinstance(value, tuple | list) and len(value) == 2:
        return tuple(map(_unlabelled, value))
    return value.array if isinstance(value, pd.Series) else value
