"""Read a data file as people save it. The messages name the command line's options."""

import csv
import io
import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from bayesest.cli.reader import cells
from bayesest.cli.reader.layout import SAMPLE, Rows, table_of
from bayesest.core.errors import DataError, listed, unknown
from bayesest.core.files import FilePath
from bayesest.data.columns import find, folded, from_arrow

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")


@dataclass(frozen=True)
class Dialect:
    """How a file is written. What is None is worked out from the file."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    header: int | None = None
    """The line that holds the names; 0 for none."""
    footer: int | None = None
    """How many rows at the end are not data."""
    na: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    """Columns to take as text, exactly as written."""


def read_file(
    path: FilePath,
    dialect: Dialect | None = None,
    used: Callable[[pd.DataFrame], Iterable[Hashable]] = list,
) -> pd.DataFrame:
    """The file's table, indexed by line number. The path ``-`` is standard input.

    Only the columns that `used` picks from the table can raise an error or a warning.
    """
    dialect, suffix = dialect or Dialect(), Path(path).suffix.lower()
    content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    if suffix in _PARQUET:
        return _parquet(content, path)
    if suffix in _WORKBOOKS:
        rows, sep = _sheet(content, path, dialect), None
    else:
        text = _decoded(content, path, dialect.encoding)
        sep = dialect.sep or _separator(text, dialect)
        rows = _split(text, sep)
    table = table_of(rows, dialect.header, dialect.footer)
    marks = dialect.decimal or (cells.decimal_marks(table) if sep else cells.MARKS)
    verbatim = {find(table, name) for name in dialect.labels}
    read = {
        name: cells.read(column.mask(column.isin(["", *dialect.na])), marks, sep == ";", name in verbatim)
        for name, column in table.items()
    }
    frame = pd.DataFrame({name: each.values for name, each in read.items()})
    for name in dict.fromkeys(used(frame)):
        if read[name].error:
            raise DataError(read[name].error)
        for note in read[name].notes:
            warnings.warn(note, stacklevel=2)
    return frame


def _decoded(content: bytes, path: FilePath, encoding: str) -> str:
    wrong = DataError(
        f"{path} is not {encoding} text. Name its encoding, as in --encoding cp1252 or --encoding utf-16. "
        "The name of a workbook or a Parquet file must end in .xlsx, .xls, .ods or .parquet."
    )
    try:
        text = content.decode(encoding)
    except UnicodeError:
        raise wrong from None
    except LookupError:
        raise DataError(f"Unknown --encoding {encoding!r}. Try utf-8, cp1252 or utf-16.") from None
    if "\0" in text:
        raise wrong
    return text.replace("\ufeff", "").removesuffix("\x1a")


def _reader(lines: Iterable[str], sep: str, strict: bool = False) -> Any:
    if sep == " ":
        lines = (line.strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=strict)


def _trimmed(line: str) -> str:
    """Without the spaces that would pass for a cell: alone on the line, or after a closing quotation mark."""
    if line.isspace():
        return "\n"
    return re.sub(r'" +(?=[,;|\t]|$)', '"', line) if '" ' in line else line


def _split(text: str, sep: str) -> Rows:
    """Each row that is not an empty line, under the number of the line on which it starts."""
    rows, line = {}, 1
    reader = _reader(map(_trimmed, io.StringIO(text, newline=None)), sep, strict=True)
    try:
        for row in reader:
            if row:
                rows[line] = [cell.strip() for cell in row]
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"Cannot read line {line} ({error}). Check its quotation marks.") from None
    return rows


def _separator(text: str, dialect: Dialect) -> str:
    """The character that splits most lines into equally many cells."""
    start = islice(io.StringIO(text, newline=None), max((dialect.header or 0) - 1, 0), None)
    lines = [line.strip("\n ")[:10_000] for line in islice(filter(str.strip, start), SAMPLE)]

    def agreeing(sep: str) -> int:
        widths = Counter(len(next(_reader([line], sep))) for line in lines)
        return max((count for width, count in widths.items() if width > 1), default=0)

    scores = {sep: agreeing(sep) for sep in "\t;|,"}
    best = max(scores, key=scores.__getitem__)
    numeric = [cells.is_number(line) for line in lines]
    if best == "," and 2 * sum(numeric) >= len(lines):
        above = lines[: numeric.index(True)]
        if dialect.decimal == "," or (above and "," not in above[-1]):
            return "\t"  # One column, of numbers that hold commas.
        if (not above or ", " in above[-1]) and dialect.decimal is None:
            example = next((line for line in lines if "," in line and cells.is_number(line)), None)
            if example:
                raise DataError(
                    f"The line {example!r} may be one number or two. "
                    "For one, add --decimal , and for two, add --sep ,"
                )
    if 2 * scores[best] >= len(lines) or (lines and best in lines[0] and best in lines[-1]):
        return best
    spaced = lines and agreeing(" ") == len(lines) and any(map(cells.is_number, lines[-1].split()))
    return " " if spaced and not numeric[-1] else "\t"


def _sheet(content: bytes, path: FilePath, dialect: Dialect) -> Rows:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in book.sheet_names
            if dialect.sheet is None or folded(name) == folded(dialect.sheet)
        }
    except CalamineError as error:
        raise DataError(f"Cannot read {path} as a workbook: {error}.") from None
    if not sheets and dialect.sheet is not None:
        raise DataError(unknown("sheet", dialect.sheet, book.sheet_names))
    filled = [name for name, rows in sheets.items() if rows]
    if len(filled) > 1:
        raise DataError(f"{path} has several sheets. Name one with --sheet, from: {listed(filled)}.")

    def text(cell: Any) -> str:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", dialect.decimal or ".")
        return str(cell).strip()

    rows = enumerate(sheets[filled[0]] if filled else [], 1)
    return {line: [text(cell) for cell in row] for line, row in rows if any(cell != "" for cell in row)}


def _parquet(content: bytes, path: FilePath) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.read_table(pa.BufferReader(content))
        frame = from_arrow(table)
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"Cannot read {path} as Parquet: {error}") from None
    frame = frame.reset_index([name for name in frame.index.names if name and name not in frame])
    frame = frame.astype({field.name: float for field in table.schema if pa.types.is_decimal(field.type)})
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="row"))
