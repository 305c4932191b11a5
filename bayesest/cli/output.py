"""Write a result: to standard output as a table, CSV or JSON, and to the files asked for."""

import json
import math
import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bayesest.core.files import replacing

if TYPE_CHECKING:
    import pandas as pd

_FIGURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".eps", ".tif", ".tiff", ".webp")
_WITHOUT_MEASURES = ("zip", "distributions")
"""Beside these kinds of figure, --measure chooses only what the table shows."""


def check_targets(source: str | None, **targets: str | None) -> None:
    """Refuse, before any work, a file that cannot be written or that would replace another of this run."""
    taken = {Path(source).resolve(): "the input"} if source else {}
    for option, name in targets.items():
        if name is None:
            continue
        path, start = Path(name).expanduser().resolve(), f"Cannot write --{option} {name}:"
        for other, role in taken.items():
            if path == other or (path.exists() and other.exists() and path.samefile(other)):
                raise click.UsageError(f"{start} it is also {role}.")
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise click.UsageError(f"{start} it is {'a folder' if path.is_dir() else 'not a writable file'}.")
        if option == "plot" and path.suffix.lower() not in _FIGURES:
            raise click.UsageError(f"{start} its name must end in one of {', '.join(_FIGURES)}.")
        try:
            tempfile.TemporaryFile(dir=path.parent).close()
        except OSError as error:
            raise click.UsageError(f"{start} {error.strerror} ({path.parent}).") from None
        taken[path] = f"the file of --{option}"


def view_from(options: dict[str, Any]) -> dict[str, Any]:
    """Take out the options that say what to show of a study."""
    return {name: value for name in ("measure", "parameter", "kind") if (value := options.pop(name))}


def deliver(
    result: Any,
    facts: Mapping[str, Any],
    table: "pd.DataFrame",
    form: str,
    plot: str | None,
    report: str | None,
    view: Mapping[str, Any] | None = None,
) -> None:
    """Print the result, then write its files. JSON holds the `facts` and the `table`; CSV only the table.

    The `view` says what a study's figure, LaTeX and Markdown show.
    """
    view = view or {}
    if form == "json":
        click.echo(json.dumps(_plain({**facts, "table": table}), indent=2, allow_nan=False))
    elif form == "csv":
        safe = table.astype(object).map(_inert).rename(columns=_inert)
        click.echo(safe.to_csv(index=False, lineterminator="\n"), nl=False)
    elif form in ("latex", "markdown"):
        click.echo(
            getattr(result, f"to_{form}")(**{name: x for name, x in view.items() if name != "kind"}), nl=False
        )
    else:
        click.echo(repr(result))
    if plot or report:
        import matplotlib

        matplotlib.use("agg")
    if plot:
        of_tables = form in ("latex", "markdown") and view.get("kind") in _WITHOUT_MEASURES
        figure = result.plot(**{**view, "measure": None} if of_tables else view)
        with replacing(plot) as scratch:
            figure.savefig(scratch, dpi=150)
    if report:
        result.report(report)


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def _plain(value: Any) -> Any:
    """In the types of strict JSON, where NaN is null and an infinity is the text "Infinity"."""
    import numpy as np
    import pandas as pd

    match value:
        case pd.DataFrame():
            return _plain(value.to_dict("records"))
        case np.generic():
            return _plain(value.item())
        case float() if not math.isfinite(value):
            return None if math.isnan(value) else json.dumps(value)
        case None | str() | int() | float():
            return value
        case Mapping():
            return {str(key): _plain(item) for key, item in value.items()}
        case Iterable():
            return [_plain(item) for item in value]
    return None if pd.isna(value) else str(value)
