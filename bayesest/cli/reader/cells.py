"""Turn a file's column of text into numbers or labels, and say where that is in doubt."""

import re
import unicodedata
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
import pandas as pd

from bayesest.core.errors import listed
from bayesest.data.columns import folded, place

MARKS = ".,"
ERROR = "#N/A"
"""A spreadsheet's error cell, which is missing even among labels."""
EXACT = 2**53
"""Floats hold every whole number up to this."""
_GROUPING = {".": ",", ",": "."}
_SPACES = " '\u2019\u00a0\u202f\u2009"
_SIGN = "[-+\u2212]?"
_NUMBER = {
    mark: rf"{_SIGN}(?:(?:[1-9]\d{{0,2}}(?:[{other}{_SPACES}]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
    r"(?:[eE][-+]?\d+)?"
    for mark, other in _GROUPING.items()
}
_ANY_NUMBER = "|".join(_NUMBER.values())
_DECORATED = f"[-(<>~$€£¥{_SPACES}]*(?:{_ANY_NUMBER})[-+)%*$€£¥{_SPACES}]*"
_GAPS = ("", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "--", *".-?\u2013\u2014")
_INFINITY = f"{_SIGN}(?:inf|infinity|\u221e)"
_TRUTHS = ("yes", "no", "true", "false", "y", "n")
_CODE = r"0\d+|\d{17,}"
"""Digits that are not written as a quantity is: with a leading zero, or more than a float holds."""
_GENOTYPE = r"(?:([a-z])\1)+"


class Role(IntEnum):
    """How a column is used. If it is used in several ways, the last of these decides."""

    LABELS = 1
    TERM = 2
    """A formula's predictor, which may hold labels or numbers."""
    NUMBERS = 3
    ENDS = 4
    """Numbers that may be infinite."""
    TEXT = 5
    """Exactly as written."""


class Stored(str):
    """A number that a workbook stores as one, so that no decimal mark applies to it."""


@dataclass(frozen=True)
class Reading:
    values: pd.Series
    error: str = ""
    """Why the column cannot be used as it is."""
    notes: tuple[str, ...] = ()


def is_number(cell: str) -> bool:
    return re.fullmatch(_ANY_NUMBER, cell, re.ASCII) is not None


def is_value(cell: str) -> bool:
    """Whether it is a number or a truth value, and so not the name of a column, as a lone y or n may be."""
    return is_number(cell) or (len(cell) > 1 and cell.lower() in _TRUTHS)


def is_gap(cell: str) -> bool:
    return cell.lower() in _GAPS


def decimal_marks(table: pd.DataFrame) -> str:
    """The decimal mark that the file's numbers show, or both if they show neither or both."""
    shown = set()
    for _, column in table.head(1000).astype("str").items():
        filled = column[~column.str.lower().isin(_GAPS)]
        fitting = [mark for mark in MARKS if filled.str.fullmatch(_NUMBER[mark]).all()]
        if len(fitting) == 1:
            shown.add(fitting[0])
    return shown.pop() if len(shown) == 1 else MARKS


def read(cells: pd.Series, role: Role, marks: str, semicolons: bool) -> Reading:
    """The column as numbers if most of it looks like numbers and its role allows, and otherwise as labels."""
    column = cells.astype("str")
    if role is Role.TEXT:
        return Reading(column)
    column = column.mask(column == ERROR)
    lower = column.str.lower()
    if role is Role.ENDS and (infinite := lower.str.fullmatch(_INFINITY)).any():
        rest = read(cells.mask(infinite), Role.NUMBERS, marks, semicolons)
        if rest.values.dtype.kind not in "if":
            return rest
        ends = np.where(lower.str.match("[-\u2212]"), -np.inf, np.inf)
        return replace(rest, values=rest.values.astype(float).mask(infinite, ends))
    gaps = column.isna() | lower.isin(_GAPS)
    filled = column[~gaps]
    if len(filled) and lower[~gaps].isin(_TRUTHS).all():
        return Reading(lower.mask(gaps))
    if 2 * filled.str.fullmatch(_DECORATED).sum() <= len(filled) and column.notna().any():
        return _labels(column, column[gaps & (lower != "none")].dropna())
    stored = pd.Series([type(cell) is Stored for cell in cells.to_numpy()], cells.index) & ~gaps
    numbers = _numbers(column, column[~gaps & ~stored], column[stored].astype(float), marks, semicolons)
    if role is Role.LABELS:
        if (rounded := column[stored].astype(float).abs() >= EXACT).any():
            where = place(column[stored], int(rounded.argmax()))
            return Reading(
                column, f"The workbook has rounded the label in {where}. Store the column as text."
            )
        if numbers.error or not _print_as_written(numbers.values[~gaps], filled):
            return _numerals(column.mask(gaps), numbers)
    if role is Role.TERM and not numbers.error and (codes := filled[filled.str.fullmatch(_CODE)]).size:
        note = (
            f"{codes.iloc[0]!r} in {place(codes, 0)} is a code, so the column is read as labels. "
            "For a slope, put its name in I()."
        )
        return _numerals(column.mask(gaps), numbers, note)
    return numbers


def _print_as_written(values: pd.Series, written: pd.Series) -> bool:
    """Whether the numbers can stand for these labels, unlike for 007, or for 3.1 beside 3.10."""
    first = ~written.duplicated()
    pairs = zip(values[first].tolist(), written[first].str.replace(",", "."), strict=True)
    return values[first].is_unique and all(text in (str(x), str(float(x)), f"{x:g}") for x, text in pairs)


def _numerals(column: pd.Series, numbers: Reading, *notes: str) -> Reading:
    """Labels as they are written, in the order of the numbers that they spell."""
    labels = column.dropna().drop_duplicates().sort_values()
    values = pd.to_numeric(labels, errors="coerce") if numbers.error else numbers.values[labels.index]
    same = labels[values.duplicated(keep=False) & values.notna() & (values.abs() < EXACT)]
    if len(same):
        notes += (f"In {column.name!r}, {listed(map(repr, same), 4)} are kept apart, as labels.",)
    order = labels[values.sort_values(kind="stable").index]
    return Reading(column.astype(pd.CategoricalDtype(order)), notes=notes)


def _numbers(
    column: pd.Series, filled: pd.Series, stored: pd.Series, marks: str, semicolons: bool
) -> Reading:
    fits = {mark: filled.str.fullmatch(_NUMBER[mark]).to_numpy() for mark in marks}
    mark = max(marks, key=lambda mark: fits[mark].sum())
    if not fits[mark].all():
        at = int(fits[mark].argmin())
        value = filled.iloc[at]
        cure = (
            f"The decimal mark is taken to be {mark!r}: mend the value, or set --decimal."
            if is_number(value)
            else f"Mend it, mark it as missing with --na {value!r:.60}, "
            f"or read the column as text with --labels {column.name!r}."
        )
        return Reading(
            column, f"The value {value!r:.60} in {place(filled, at)} is not a plain number. {cure}"
        )
    if len(fits) > 1 and all(fit.all() for fit in fits.values()):
        marked = filled.str.contains("[.,]").to_numpy()
        # 1.234 has a decimal point, unless semicolons or the likes of 1.200 beside 950 suggest otherwise.
        padded = not marked.all() and filled[marked].str.endswith("0").any()
        if marked.any() and (semicolons or padded or filled.str.contains(",").any()):
            value = filled.iloc[at := int(marked.argmax())]
            own = "," if "," in value else "."
            return Reading(
                column,
                f"The value {value!r} in {place(filled, at)} is ambiguous. Add --decimal {own} if it has "
                f"decimals, or --decimal {_GROUPING[own]} if it is {re.sub('[.,]', '', value)}.",
            )
    text = filled.str.replace(f"[{_GROUPING[mark]}{_SPACES}+]", "", regex=True)
    values = text.str.replace(mark, ".").str.replace("\u2212", "-").astype(float)
    values = pd.concat([values, stored]).reindex(column.index)
    whole = ((values % 1 == 0) & (values.abs() <= EXACT)) | values.isna()
    return Reading(values.astype("Int64" if values.hasnans else int) if whole.all() else values)


def _labels(column: pd.Series, doubtful: pd.Series) -> Reading:
    """Labels that differ only in case or spacing take their commonest spelling."""
    notes = []
    if len(doubtful):
        label = doubtful.iloc[0]
        notes.append(
            f"{label!r} in {place(doubtful, 0)} is read as a label. If it is a gap, add --na {label!r}."
        )
    written, usual = column.value_counts().index, dict[str, str]()
    if len({*map(folded, written)}) == 1:  # Case is all that tells these apart.
        return Reading(column, notes=tuple(notes))
    spellings = {label: usual.setdefault(_identity(label), " ".join(label.split())) for label in written}
    if merged := [f"{label!r} as {to!r}" for label, to in spellings.items() if label.split() != to.split()]:
        notes.append(
            f"In {column.name!r}, read {listed(merged, 3)}. To keep them apart, add --labels {column.name!r}."
        )
    return Reading(column.map(spellings), notes=tuple(notes))


def _identity(label: str) -> str:
    """What the spellings of one label share. In genotypes, such as AA, Aa and aa, case matters."""
    return label if re.fullmatch(_GENOTYPE, label.lower()) else unicodedata.normalize("NFC", folded(label))
