"""What every result can do: print in a terminal and a notebook, plot, and write a report."""

import textwrap
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesest.core.errors import ModelError
from bayesest.core.files import FilePath
from bayesest.inference.progress import clocked
from bayesest.reporting import markup, reports
from bayesest.reporting.reports import Image, Section
from bayesest.reporting.tables import MOST_ROWS, flat, lines_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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


class Result(ABC):
    @property
    def _shows_progress(self) -> bool:
        return False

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
        return reports.template("notebook.html").render(page=self._page(), most=MOST_ROWS)

    def to_latex(self) -> str:
        """The printed tables as LaTeX, which needs the packages booktabs and, for over 40 rows, longtable."""
        return markup.latex(self._captioned())

    def to_markdown(self) -> str:
        """The printed tables as Markdown."""
        return markup.markdown(self._captioned())

    def _captioned(self) -> dict[str, pd.DataFrame]:
        page = self._page()
        return {
            caption if i else f"{page.title}. {caption}": flat(table)
            for i, (caption, table) in enumerate(page.tables.items())
        }

    def _goodness_of_fit(self) -> list[Section]:
        """The part of its report that says whether the model suits the data."""
        return []

    def _images(self) -> list[Image]:
        import matplotlib.pyplot as plt

        images = []
        for figure in self._figures():
            images.append(Image.of(figure))
            plt.close(figure)
        return images

    def _repr_section_(self, heading: str) -> Section:
        """Itself as a part of another result's report. As with ``_repr_html_``, any class may have it."""
        page = self._page()
        remarks = [page.title] * bool(heading) + page.conclusion + page.notes
        remarks += [f"Random seed {page.seed}."] * (page.seed is not None)
        return Section(heading or page.title, remarks, page.tables, self._images(), page.problems)

    @clocked("Writing the report")
    def report(self, path: FilePath, title: str | None = None, include: Any = ()) -> None:
        """Write one self-contained HTML file: the question, model, tables, figures, problems, seed and versions.

        A fit's report has its goodness of fit too.

        Parameters
        ----------
        path : str or Path
        title : str, optional
        include : list, optional
            What to add, in order: text, tables such as `derive`'s, Matplotlib figures, other results, and dicts from
            a heading to any of those. Text at the start opens the report, and the rest follows the results.
            Text is shown as it is written, never as HTML, and a blank line starts a paragraph.
        """
        if not isinstance(title, str | None):
            raise ModelError(f"title must be text, not {title!r:.60}. Tables and results go in include=.")
        items = list(include) if isinstance(include, list | tuple) else [] if include is None else [include]
        texts = list(takewhile(lambda item: isinstance(item, str), items))
        opening = [paragraph for section in reports.sections_of(texts) for paragraph in section.paragraphs]
        sections = [*reports.sections_of(items[len(texts) :]), *self._goodness_of_fit()]
        reports.write(
            path,
            title=title,
            opening=opening,
            page=self._page(),
            images=self._images(),
            sections=sections,
            details=self._details(),
        )
