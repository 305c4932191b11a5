"""Frames as they are shown."""

from typing import Any

import pandas as pd

from bayesest.reporting import numbers
from bayesest.reporting.numbers import as_text

MOST_ROWS = 60
"""Longer tables are cut in a terminal or a notebook, but not in a report."""


def flat(table: pd.DataFrame, most: int | None = None) -> pd.DataFrame:
    """The table as text, with a meaningful index moved into columns."""
    text = as_text(table.iloc[:most])
    if isinstance(table.index, pd.RangeIndex):
        return text
    return text.reset_index(names=[name or "" for name in table.index.names], allow_duplicates=True).map(str)


def lines_of(table: pd.DataFrame) -> list[str]:
    text = flat(table, MOST_ROWS)
    rows = [[str(name) for name in text.columns], *text.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows
    ]
    return lines + ([f"... and {len(table) - MOST_ROWS:,} more rows"] if len(table) > MOST_ROWS else [])


class EstimateTable(pd.DataFrame):
    """A frame of unrounded estimates that prints as a fit does. What is taken from it is a plain frame."""

    _metadata = ["_shown_as"]  # noqa: RUF012
    _shown_as: tuple[list[str], tuple[str, ...], float]

    @classmethod
    def of(cls, table: pd.DataFrame, settings: Any) -> "EstimateTable":
        made = cls(table)
        made._shown_as = list(table.columns), settings.estimators, settings.ci_prob
        return made

    def compact(self) -> pd.DataFrame:
        """As text. Once its columns have been changed, it is shown whole."""
        columns, estimators, prob = self._shown_as
        if list(self.columns) != columns:
            return pd.DataFrame(self)
        return numbers.estimates(self, estimators, prob).set_axis(
            pd.Index(self.index.to_numpy(), name=self.index.name) if self.index.nlevels == 1 else self.index
        )

    def __repr__(self) -> str:
        return "\n".join(lines_of(self.compact()))

    def _repr_html_(self) -> str:
        return self.compact().to_html(
            max_rows=MOST_ROWS, notebook=True, classes="tex2jax_ignore mathjax_ignore"
        )
