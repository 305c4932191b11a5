"""Split delimited text into rows of cells."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from statistics import mode
from typing import Any

from bayesest.cli.reader.cells import is_gap, is_number, is_value
from bayesest.cli.reader.layout import SAMPLE, Rows, are_row_names
from bayesest.core.errors import DataError


def _reader(lines: Iterable[str], sep: str, strict: bool = False) -> Any:
    if sep == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    return csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=strict)


def _trimmed(line: str) -> str:
    """Without the spaces that would pass for a cell: alone on the line, or after a closing quotation mark."""
    if line.isspace():
        return "\n"
    return re.sub(r'" +(?=[,;|\t]|$)', '"', line) if '" ' in line else line


def split(text: str, sep: str, header: int | None) -> Rows:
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
    top = _line_above_values(rows) if header is None else header
    if top not in rows:
        return rows
    below = {line: row for line, row in rows.items() if line > top and (sep, row[0]) != (" ", "#")}
    written = io.StringIO(text, newline=None)
    quoted = all(line.startswith('"') for line in islice(written, top - 1, top + 1))
    names = _names(rows[top], list(below.values()), sep, quoted) if below else None
    if names and len(names) > len(rows[top]) and header is None and (sep == "," or not quoted):
        warnings.warn(
            f"Line {top} is one name short, so each row's first cell is read as its name.", stacklevel=3
        )
    if sep == " " and header is None:  # The words of a title are not cells.
        rows = {min(rows): ["# title"]} | below
    return dict(sorted((rows | {top: names}).items())) if names else rows


def _line_above_values(rows: Rows) -> int:
    """The first line of words that is followed by two of values, or 0."""
    lines = list(islice(rows, SAMPLE))
    valued = [any(is_value(cell) or is_gap(cell) for cell in rows[line]) for line in lines]
    return next(
        (line for i, line in enumerate(lines[:-1]) if not valued[i] and all(valued[i + 1 : i + 3])), 0
    )


def _names(row: list[str], below: list[list[str]], sep: str, quoted: bool) -> list[str] | None:
    """The row as a name for each column below it, if it can be that."""
    width = mode(map(len, below[:SAMPLE]))
    if sep == " " and row[0].startswith("#") and len(words := " ".join(row).lstrip("#").split()) == width:
        return words  # As NumPy's savetxt writes.
    if len(row) == width - 1 and not row[0].startswith("#") and any(cells[-1] for cells in below):
        # R's write.table leaves its row names without a heading. Unless they are quoted, the extra
        # cell may instead come from a decimal comma, and a lone name may be a title.
        first = [cells[0] for cells in below]
        plausible = (sep == " " or (sep != "," and width > 2)) and (first[0] == "1" or not first[0].isdigit())
        return ["", *row] if (quoted or plausible) and are_row_names(first) else None
    return row if len(row) == width else None


def separator(text: str, header: int | None, decimal: str | None) -> str:
    """The character that splits most lines into equally many cells."""
    start = islice(io.StringIO(text, newline=None), max((header or 0) - 1, 0), None)
    lines = [line.strip("\n ")[:10_000] for line in islice(filter(str.strip, start), SAMPLE)]

    def agreeing(sep: str) -> int:
        widths = Counter(len(next(_reader([line], sep))) for line in lines)
        return max((count for width, count in widths.items() if width > 1), default=0)

    scores = {sep: agreeing(sep) for sep in "\t;|,"}
    best = max(scores, key=scores.__getitem__)
    numeric = [is_number(line) for line in lines]
    if best == "," and 2 * sum(numeric) >= len(lines):
        above = lines[: numeric.index(True)]
        if decimal == "," or (above and "," not in above[-1]):
            return "\t"  # One column, of numbers that hold commas.
        if (not above or ", " in above[-1]) and decimal is None:
            example = next((line for line in lines if "," in line and is_number(line)), None)
            if example:
                raise _one_or_two(example, "--decimal ,", "--sep ,")
    if 2 * scores[best] >= len(lines) or (best in lines[0] and best in lines[-1]):
        return best
    return " " if _is_spaced(lines) else "\t"


def _is_spaced(lines: list[str]) -> bool:
    """Whether spaces separate cells, rather than the words of a label or the thousands of a number."""
    rows = {i: next(_reader([line], " ")) for i, line in enumerate(lines, 1)}
    top = _line_above_values(rows)
    below = list(rows.values())[top:]
    width = mode(map(len, below))
    valued = [row for row in below if len(row) == width and any(map(is_value, row))]
    if width == 1 or 2 * len(valued) < len(below):
        return False
    names = _names(rows[top], below, " ", lines[top - 1].startswith('"')) if top else None
    if names and lines[top - 1].startswith("#"):
        return True
    if all(is_number(line) for line, row in zip(lines[top:], below, strict=True) if len(row) == width):
        if len(valued) == len(below) and (not top or (names and names[0])):
            raise _one_or_two(lines[-1], "--sep tab", "--sep space")
        return False
    return bool(names) or all(map(is_number, valued[-1])) or all(len(row) == width for row in rows.values())


def _one_or_two(line: str, one: str, two: str) -> DataError:
    return DataError(f"The line {line!r} may be one number or two. For one, add {one} and for two, add {two}")
