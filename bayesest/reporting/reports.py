"""A result, and whatever a user adds to it, as one HTML file."""

import base64
import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from bayesest.core.errors import ModelError
from bayesest.core.files import FilePath, replacing
from bayesest.reporting.tables import EstimateTable, flat

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PACKAGES = ("bayesest", "pymc", "arviz", "nutpie", "numpy", "scipy")


class Image(NamedTuple):
    png: str
    """In base 64."""
    width: int

    @classmethod
    def of(cls, figure: "Figure") -> "Image":
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=130)
        return cls(base64.b64encode(buffer.getvalue()).decode(), round(96 * figure.get_figwidth()))


@dataclass(frozen=True)
class Section:
    """A part of a report. Its text is escaped when it is written."""

    heading: str = ""
    paragraphs: list[str] = field(default_factory=list)
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    images: list[Image] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


@cache
def template(name: str) -> Any:
    import jinja2

    loader = jinja2.PackageLoader("bayesest.reporting")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["flat"] = flat
    return environment.get_template(name)


def sections_of(item: Any, heading: str = "") -> Iterator[Section]:
    """What ``include=`` holds, in its order."""
    from matplotlib.figure import Figure

    if isinstance(item, str):
        yield Section(heading, [text for text in item.split("\n\n") if text.strip()])
    elif isinstance(item, pd.DataFrame | pd.Series):
        yield Section(
            heading, tables={"": item.compact() if isinstance(item, EstimateTable) else pd.DataFrame(item)}
        )
    elif isinstance(item, Figure):
        yield Section(heading, images=[Image.of(item)])
    elif hasattr(item, "_repr_section_"):  # Before mappings, since groups are one.
        yield item._repr_section_(heading)
    elif isinstance(item, Mapping):
        yield Section(heading)
        for key, each in item.items():
            yield from sections_of(each, str(key))
    elif isinstance(item, list | tuple):
        yield Section(heading)
        for each in item:
            yield from sections_of(each)
    else:
        raise ModelError(
            f"include= takes text, tables, figures, results, and dicts from a heading to those, not {item!r:.60}."
        )


def write(path: FilePath, **parts: Any) -> None:
    html = template("report.html").render(**parts, versions={name: version(name) for name in _PACKAGES})
    with replacing(path) as scratch:
        scratch.write_text(html, encoding="utf-8")
