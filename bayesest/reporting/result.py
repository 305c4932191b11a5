"""What every result can do: print in a terminal and a notebook, plot, and write a report."""

import base64
import io
import textwrap
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesest.core.files import FilePath, replacing
from bayesest.reporting import markup
from bayesest.reporting.numbers import as_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ROWS = 60
"""Longer tables are cut in a terminal or a notebook, but not in a report."""


@dataclass(frozen=True)
class Page:
    """A result in words and tables."""

    title: str
    question: str
    """What was asked, for a reader who was not there."""
    tables: dict[str, pd.DataFrame]
    """By caption. The first caption is left out where space is short."""
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    models: list[str] = field(default_factory=list)
    seed: int | None = None
    conclusion: list[str] = field(default_factory=list)
    """What its report opens with."""
    sections: dict[str, list[str]] = field(default_factory=dict)
    """Its report's account of the method, by heading."""


@cache
def _template(name: str) -> Any:
    import jinja2

    loader = jinja2.PackageLoader("bayesest.reporting")
    return jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    ).get_template(name)


def _flat(table: pd.DataFrame, most: int | None = None) -> pd.DataFrame:
    """The table as text, with a meaningful index moved into columns."""
    text = as_text(table.iloc[:most])
    if isinstance(table.index, pd.RangeIndex):
        return text
    return text.reset_index(names=[name or "" for name in table.index.names], allow_duplicates=True).map(str)


def lines_of(table: pd.DataFrame) -> list[str]:
    text = _flat(table, _MOST_ROWS)
    rows = [[str(name) for name in text.columns], *text.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows
    ]
    return lines + ([f"... and {len(table) - _MOST_ROWS:,} more rows"] if len(table) > _MOST_ROWS else [])


class Result(ABC):
    @abstractmethod
    def _page(self) -> Page: ...

    @abstractmethod
    def plot(self) -> "Figure":
        """Draw the result, and return the Matplotlib figure."""

    def _figures(self) -> list["Figure"]:
        """The figures of its report."""
        return [self.plot()]

    def _details(self) -> dict[str, pd.DataFrame]:
        """Tables that only its report has room for."""
        return {}

    def __repr__(self) -> str:
        page = self._page()
        lines = [textwrap.shorten(page.title, 300, placeholder=" ...")]
        for i, (caption, table) in enumerate(page.tables.items()):
            lines += ["", *([caption] if i else []), *lines_of(table)]
        remarks = [
            textwrap.fill(remark, 100, subsequent_indent="  ", break_on_hyphens=False)
            for remark in (*page.conclusion, *page.notes, *page.problems)
        ]
        return "\n".join(lines + ([""] if remarks else []) + remarks)

    def _repr_html_(self) -> str:
        page = self._page()
        tables = [(caption, _flat(table, _MOST_ROWS), len(table)) for caption, table in page.tables.items()]
        return _template("notebook.html").render(page=page, tables=tables)

    def to_latex(self) -> str:
        """The printed tables as LaTeX, which needs the packages booktabs and, for over 40 rows, longtable."""
        return markup.latex(self._captioned())

    def to_markdown(self) -> str:
        """The printed tables as Markdown."""
        return markup.markdown(self._captioned())

    def _captioned(self) -> dict[str, pd.DataFrame]:
        page = self._page()
        return {
            caption if i else f"{page.title}. {caption}": _flat(table)
            for i, (caption, table) in enumerate(page.tables.items())
        }

    def report(self, path: FilePath) -> None:
        """Write one self-contained HTML file: the question, model, tables, figures, problems, seed and versions."""
        import matplotlib.pyplot as plt

        page, images = self._page(), []
        for figure in self._figures():
            figure.savefig(buffer := io.BytesIO(), format="png", dpi=130)
            images.append((base64.b64encode(buffer.getvalue()).decode(), round(96 * figure.get_figwidth())))
            plt.close(figure)
        tables, details = (
            [(caption, _flat(t), len(t)) for caption, t in each.items()]
            for each in (page.tables, self._details())
        )
        versions = {name: version(name) for name in ("bayesest", "pymc", "arviz", "nutpie", "numpy", "scipy")}
        html = _template("report.html").render(
            page=page, tables=tables, details=details, images=images, versions=versions
        )
        with replacing(path) as scratch:
            scratch.write_text(html, encoding="utf-8")
