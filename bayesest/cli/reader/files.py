"""Read a data file as people save it. The messages name the command line's options."""

import io
import sys
import warnings
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from bayesest.cli.reader import cells, delimited, layout
from bayesest.cli.reader.cells import Role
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
    dialect: Dialect,
    roles_in: Callable[[pd.DataFrame], Mapping[Hashable, Role]],
    named: Collection[str] = (),
) -> pd.DataFrame:
    """The file's table, indexed by line number. The path ``-`` is standard input.

    Only the columns to which `roles_in` gives a role can raise an error or a warning about their values.
    The columns that the user has `named` settle doubts about the header.
    """
    suffix = Path(path).suffix.lower()
    content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    if suffix in _PARQUET:
        return _parquet(content, path)
    if suffix in _WORKBOOKS:
        rows, sep = _sheet(content, path, dialect.sheet), None
    else:
        text = _decoded(content, path, dialect.encoding)
        sep = dialect.sep or delimited.separator(text, dialect.header, dialect.decimal)
        rows = delimited.split(text, sep, dialect.header)
    table = layout.table_of(rows, dialect.header, dialect.footer, {*map(folded, (*named, *dialect.labels))})
    marks = dialect.decimal or (cells.decimal_marks(table) if sep else cells.MARKS)
    roles = {**roles_in(table), **{find(table, name): Role.TEXT for name in dialect.labels}}
    read = {
        name: cells.read(
            column.mask(column.isin(["", *dialect.na])), roles.get(name, Role.NUMBERS), marks, sep == ";"
        )
        for name, column in table.items()
    }
    for name in roles:
        if read[name].error:
            raise DataError(read[name].error)
        for note in read[name].notes:
            warnings.warn(note, stacklevel=2)
    frame = pd.DataFrame({name: each.values for name, each in read.items()})
    if dialect.footer is None:
        layout.refuse_sums(frame)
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


def _sheet(content: bytes, path: FilePath, sheet: str | None) -> layout.Rows:
    from python_calamine import CalamineError, CalamineWorkbook, CellError

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets: dict[str, Any] = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False, preserve_errors=True
            )
            for name in book.sheet_names
            if sheet is None or folded(name) == folded(sheet)
        }
    except CalamineError as error:
        raise DataError(f"Cannot read {path} as a workbook: {error}.") from None
    if not sheets and sheet is not None:
        raise DataError(unknown("sheet", sheet, book.sheet_names))
    filled = [name for name, rows in sheets.items() if rows]
    if len(filled) > 1:
        raise DataError(f"{path} has several sheets. Name one with --sheet, from: {listed(filled)}.")

    def text(cell: Any) -> str:
        if type(cell) in (int, float):
            return cells.Stored(repr(cell).removesuffix(".0"))
        return cells.ERROR if isinstance(cell, CellError) else str(cell).strip()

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
    for field in table.schema:
        if field.name in frame and (pa.types.is_decimal(field.type) or pa.types.is_integer(field.type)):
            if frame[field.name].astype(float).abs().max() >= cells.EXACT:  # As floats, long ids would merge.
                frame[field.name] = pd.Series(table[field.name].to_pylist(), frame.index, dtype=object)
            elif pa.types.is_decimal(field.type):
                frame[field.name] = frame[field.name].astype(float)
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="row"))
