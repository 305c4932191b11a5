"""Turn a file's column of text into numbers or labels, and say where that is in doubt."""

import re
from dataclasses import dataclass

import pandas as pd

from bayesest.core.errors import listed
from bayesest.data.columns import folded, place

MARKS = ".,"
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
_GAPS = (
    "",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "<na>",
    "nan",
    "null",
    "none",
    ".",
    "-",
    "--",
    "?",
    "\u2013",
    "\u2014",
)
_TRUTHS = ("yes", "no", "true", "false", "y", "n")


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
    for _, column in table.head(1000).items():
        filled = column[~column.str.lower().isin(_GAPS)]
        fitting = [mark for mark in MARKS if filled.str.fullmatch(_NUMBER[mark]).all()]
        if len(fitting) == 1:
            shown.add(fitting[0])
    return shown.pop() if len(shown) == 1 else MARKS


def read(column: pd.Series, marks: str, semicolons: bool, verbatim: bool) -> Reading:
    """The column as numbers if most of it looks like numbers, and otherwise as labels."""
    if verbatim:
        return Reading(column)
    lower = column.str.lower()
    gaps = column.isna() | lower.isin(_GAPS)
    filled = column[~gaps]
    if 2 * filled.str.fullmatch(_DECORATED).sum() > len(filled) or column.isna().all():
        return _numbers(column, filled, marks, semicolons)
    if len(filled) and lower[~gaps].isin(_TRUTHS).all():
        return Reading(lower.mask(gaps))
    return _labels(column, column[gaps & (lower != "none")].dropna())


def _numbers(column: pd.Series, filled: pd.Series, marks: str, semicolons: bool) -> Reading:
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
    values = text.str.replace(mark, ".").str.replace("\u2212", "-").astype(float).reindex(column.index)
    whole = ((values % 1 == 0) & (values.abs() <= 2**53)) | values.isna()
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
    spellings = {label: usual.setdefault(folded(label), " ".join(label.split())) for label in written}
    if len(usual) == 1:  # Case is all that tells these apart, as in the genotypes AA, Aa and aa.
        return Reading(column, notes=tuple(notes))
    if merged := [f"{label!r} as {to!r}" for label, to in spellings.items() if label.split() != to.split()]:
        notes.append(
            f"In {column.name!r}, read {listed(merged, 3)}. To keep them apart, add --labels {column.name!r}."
        )
    return Reading(column.map(spellings), notes=tuple(notes))
