"""Find the table among a file's rows: below any title, under its header, and above any totals."""

import math
import re
import warnings
from collections import Counter
from itertools import islice, zip_longest

import numpy as np
import pandas as pd

from bayesest.cli.reader.cells import is_gap, is_number, is_value
from bayesest.core.errors import DataError, listed
from bayesest.data.columns import folded

type Rows = dict[int, list[str]]
"""Each row's cells, by line number."""

SAMPLE = 200
"""How many rows are looked at to work out a file's layout."""
_FEW = 3
"""Up to this many numbers add up to the next one by chance too often for that to mean a total."""
_SPOILT = r"\b\d|^#|^[-+]?inf(inity)?$"
"""What marks a cell above a column of numbers as a bad number, such as <5 or #DIV/0!, and not its name."""
_TOTAL = r"(?:grand |sub-?)?totals?(?::| ?\(.*\))?"
_SUMMARY = rf"{_TOTAL}|total .*|(?:sum|summe|gesamt|mean|average|overall):?"


def table_of(rows: Rows, header: int | None, footer: int | None, named: set[str]) -> pd.DataFrame:
    """The cells as text, under their names. `named` are the user's names for columns, in lower case."""
    lines = [line for line, row in rows.items() if any(row) and line >= (header or 0)]
    lines = lines[: max(len(lines) - (footer or 0), 0)]
    if not lines:
        raise DataError("The file has no rows of data.")
    if header and lines[0] != header:
        raise DataError(f"Line {header} is empty, so it cannot be the --header.")
    if guessed := header is None:
        header, lines = _find_header(rows, lines)
    names = rows[header] if header else [""] * len(rows[lines[0]])
    lines = lines[bool(header) :]
    if any(is_number(cell) for line in lines[:SAMPLE] for cell in rows[line]):
        lines = [line for line in lines if rows[line] != names]  # Files joined end to end repeat the header.
    if not lines:
        raise DataError(f"The file has no data below its header, which is line {header}.")
    table = _rectangle(rows, lines, names)
    if table.shape[1] == 1:
        if guessed and header and folded(table.columns[0]) not in named:
            _doubt_header(table.iloc[:, 0], header)
        table = _with_gaps(table, rows)
    if footer is None:
        _refuse_totals(table.astype("str"))
    if any(names) and not names[0] and "x1" in table and "x1" not in names and "x1" not in named:
        return table.drop(columns="x1") if are_row_names(table["x1"].tolist()) else table
    return table


def are_row_names(column: list[str]) -> bool:
    """Whether the cells are distinct row numbers or labels, as R and pandas write before each row."""
    return len(set(column)) == len(column) and all(cell.isdigit() or not is_number(cell) for cell in column)


def _doubt_header(column: pd.Series, header: int) -> None:
    """Above a single column of labels, a name looks no different from a title or from one more label."""
    if (
        column.head(SAMPLE)
        .map(lambda cell: is_value(cell) or is_gap(cell) or cell.lower() in ("y", "n"))
        .mean()
        > 0.5
    ):
        return
    line, first = column.index[0], column.iloc[0]
    if (column.str.lower() == first.lower()).sum() > 1:
        doubt = "If it is a label, add --header 0"
    else:
        doubt = (
            f"It may be a title, since {first!r:.60} in line {line} never recurs. If so, add --header {line}"
        )
        if " " in str(column.name):
            raise DataError(
                f"Line {header} is {column.name!r:.60}. {doubt}; if it is the name, --header {header}."
            )
        doubt += "; if it is a label, --header 0"
    warnings.warn(f"Line {header} ({column.name!r:.60}) is read as the column's name. {doubt}.", stacklevel=4)


def _find_header(rows: Rows, lines: list[int]) -> tuple[int, list[int]]:
    """The header's line, or 0 if there is none, and the lines from there on."""
    padded = zip_longest(*(rows[line] for line in lines[:SAMPLE]), fillvalue="")
    sample = [list(row) for row in zip(*(column for column in padded if any(column)), strict=True)]
    filled = [sum(map(bool, row)) for row in sample]
    usual = Counter(reversed(filled)).most_common(1)[0][0]
    length = Counter(len(rows[line]) for line in reversed(lines[:SAMPLE])).most_common(1)[0][0]
    numeric = [
        i
        for i, column in enumerate(zip(*sample[len(sample) // 2 :], strict=True))
        if 2 * sum(map(is_value, column)) > sum(not is_gap(cell) for cell in column)
    ]

    def has_names(row: list[str]) -> bool:
        return any(row[i] and not is_value(row[i]) and not is_gap(row[i]) for i in numeric)

    def is_title(i: int) -> bool:
        row, after = sample[i], sample[i + 1]
        if not row[0] or is_value(row[0]):
            return False
        set_apart = lines[i + 1] > lines[i] + 1 or re.match(r"#|sep=|[^:]+: ", row[0]) is not None
        if has_names(after) and not any(map(is_value, after)):
            lone_name = usual == 1 and not re.search(_SPOILT, after[0], re.IGNORECASE)
            return set_apart or lone_name or filled[i] < filled[i + 1]
        if usual == 1:
            return set_apart and not numeric and not recurs(i + 1)
        return 2 * filled[i] <= usual or (len(rows[lines[i]]) != length and has_names(after))

    def recurs(i: int) -> bool:
        return all(
            any(folded(cell) == folded(row[j]) for row in islice(sample, i + 1, None))
            for j, cell in enumerate(sample[i])
        )

    first = next((i for i in range(len(sample) - 1) if not is_title(i)), len(sample) - 1)
    if numeric == [0] and not sample[first][0]:  # Only the row numbers are numbers, and they have no name.
        numeric = []
    named = has_names(sample[first]) if numeric else not recurs(first)
    if first or not named:
        skipped = f"Skipped what is above line {lines[first]}, as a title. " if first else ""
        unnamed = "" if named else f"Line {lines[first]} is read as data, and the columns as x1, x2, ... "
        warnings.warn(
            f"{skipped}{unnamed}If that is wrong, give the line of names with --header.", stacklevel=4
        )
    return lines[first] if named else 0, lines[first:]


def _rectangle(rows: Rows, lines: list[int], names: list[str]) -> pd.DataFrame:
    width = len(names)
    least = max((i + 1 for i, name in enumerate(names) if name), default=width)
    for line in lines:
        if len(row := rows[line]) < least or any(row[width:]):
            count = len(lines) - lines.index(line)
            cure = f" If the data end above it, add --footer {count}." if count <= 5 else ""
            raise DataError(
                f"The table has {width} column{'s' * (width != 1)}, but line {line} has {len(row)}. "
                f"Mend the line, or check --sep and --header.{cure}"
            )
    columns: dict[str, list[str]] = {}
    body = [rows[line] for line in lines]
    cells = ([row[i] if i < len(row) else "" for row in body] for i in range(width))
    for i, (written, column) in enumerate(zip(names, cells, strict=True), 1):
        name = " ".join(written.removeprefix("# ").split()) or f"x{i}"
        if name in columns:
            raise DataError(f"Several columns are named {name!r}. Rename them, or check --header.")
        if written or any(column):
            columns[name] = column
    return pd.DataFrame(columns, pd.Index(lines, name="line"), dtype=object)


def _with_gaps(table: pd.DataFrame, rows: Rows) -> pd.DataFrame:
    """In one column, ``""`` is a missing value, and an empty line may be one."""
    within = pd.RangeIndex(table.index[0], table.index[-1]).difference(table.index)
    if empty := [line for line in within if line not in rows]:
        warnings.warn(
            f"Skipped empty lines ({listed(empty, 5)}). In a file of one column they may be missing values.",
            stacklevel=4,
        )
    gaps = [line for line, row in rows.items() if row == [""] and line > table.index[0]]
    return table.reindex(pd.Index(sorted([*table.index, *gaps]), name="line"), fill_value="")


def _refuse_totals(table: pd.DataFrame) -> None:
    end = table.tail(3)
    for _, column in table.items():
        for line, label in end[column.name].items():
            if re.fullmatch(_SUMMARY, label, re.IGNORECASE) and (column == label).sum() == 1:
                raise DataError(
                    f"Line {line} ({label!r}) looks like a summary of the rows above it. Leave it out with "
                    f"--footer {(table.index >= line).sum()}, or keep it with --footer 0."
                )
        if (totals := column[column.str.fullmatch(_TOTAL, case=False)]).size:
            raise DataError(
                f"Line {totals.index[0]} ({totals.iloc[0]!r}) looks like a total of other rows. "
                "Remove such rows, or keep them with --footer 0."
            )


def refuse_sums(frame: pd.DataFrame) -> None:
    """Stop at a last row that is a total without a label."""
    for name, column in frame.select_dtypes("number").items():
        values = column.to_numpy(float, na_value=0)
        above, last = values[:-1], values[-1]
        if last and np.count_nonzero(above) > _FEW and math.isclose(above.sum(), last):
            found = f"Line {frame.index[-1]} of {name!r} is the sum of the lines above it."
            cure = "If it is a total, leave it out with --footer 1; if not, add --footer 0."
            if abs(last) > abs(above).max():
                raise DataError(f"{found} {cure}")
            if last not in above:  # Values of both signs often add up to one of their own size by chance.
                warnings.warn(f"{found} {cure}", stacklevel=3)
