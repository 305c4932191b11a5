"""Whether a formula's column holds labels or numbers, and its values as the one or the other."""

import numpy as np
import pandas as pd

from bayesest.core.support import MAX_INTEGER
from bayesest.data.columns import codes, levels, numbers, require, truth_values

FEW = 3
"""Up to this many numbers among words are labels like the rest, as in 1, 2, 3 and "4+"."""
MOSTLY = 0.6
"""Past this share of numbers among a column's distinct values, a word is a typing error rather than a label."""
MANY = 20
"""Past this many distinct numerals, text is more likely a measurement than a rating or a count such as "5+"."""
ESCAPE = "\N{WORD JOINER}"


def escaped(label: object) -> object:
    """formulaic leaves out the indicator of a label that starts with two underscores, so mark such a label."""
    return ESCAPE + label if isinstance(label, str) and label.startswith("__") else label


def holds_labels(column: pd.Series, as_category: bool = False) -> bool:
    """Whether it is categorical or text. Numbers with a stray word are labels only when used `as_category`."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if getattr(column.dtype, "kind", "O") not in "OU":
        return False
    text = np.array([isinstance(value, str) for value in column.dropna().unique()], dtype=bool)
    return bool(text.any() and (as_category or (~text).sum() <= max(FEW, MOSTLY * len(text))))


def refuse_numbers_as_text(column: pd.Series) -> None:
    """Measurements that were read as text, often for one stray word, must not become an indicator each."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return
    found, distinct = pd.factorize(column)
    numeral = np.isfinite(_as_numbers(tuple(distinct)))
    many, seldom_recur = numeral.sum() > MANY, len(distinct) > MOSTLY * len(column)
    is_code = distinct.astype(str).str.fullmatch(r"0\d+|\d{17,}").any()
    if is_code or numeral.sum() <= max(FEW, MOSTLY * len(distinct)):
        return
    cure = "Convert the column to numbers, or put it in C(...) if it holds labels"
    if many or seldom_recur:
        require(column, numeral[found], f"most of the others spell numbers. {cure}")
    if many and seldom_recur:
        require(column, np.zeros(len(column), dtype=bool), f"it is text, and would be a level. {cure}")


def used_levels(column: pd.Series) -> tuple:
    """The labels that occur, in order."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return levels(column.cat.remove_unused_categories())
    found = levels(column)
    return (
        tuple(found[i] for i in _as_numbers(found).argsort(stable=True)) if _are_numerals(column) else found
    )


def predictor(column: pd.Series, labels: tuple | None, as_category: bool) -> pd.Series:
    """The column as these labels, or as floats, whose powers cannot wrap around, or as whole-number levels."""
    if labels is not None:
        return pd.Series(
            pd.Categorical.from_codes(codes(column, labels), [*map(escaped, labels)]),
            column.index,
            name=column.name,
        )
    values = numbers(column)
    if as_category and (np.abs(values) >= MAX_INTEGER).any():
        values = np.array(column.tolist())  # Long ids would merge as floats.
    elif as_category and (values == values.round()).all():
        values = values.astype(int)
    return pd.Series(values, column.index, name=column.name, copy=False)


def alike(new: pd.Series, fitted: pd.Series) -> pd.Series:
    """Further rows of a column, as numbers if the fitted rows are numbers, and as labels if they are labels."""
    same = holds_labels(fitted, as_category=True) == holds_labels(new, as_category=True)
    if same or isinstance(fitted.dtype, pd.CategoricalDtype):
        return new
    if not holds_labels(fitted):
        return predictor(new, None, as_category=True)
    labels = levels(fitted)
    return pd.Series(np.array(labels, dtype=object)[codes(new, labels)], new.index)


def numerals_as_numbers(frame: pd.DataFrame) -> pd.DataFrame:
    """The columns as formulas read them in fits of saved format 1, where text could stand for numbers."""
    return frame.assign(
        **{str(name): numbers(column) for name, column in frame.items() if _are_numerals(column)}
    )


def _are_numerals(column: pd.Series) -> bool:
    """Whether it is text that spells more than a few numbers, and nothing else."""
    if isinstance(column.dtype, pd.CategoricalDtype) or not holds_labels(column, as_category=True):
        return False
    values = _as_numbers(tuple(column.unique()))
    return len(values) > FEW and bool(np.isfinite(values).all())


def _as_numbers(labels: tuple) -> np.ndarray:
    return pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce").to_numpy(float)


def two_labels(column: pd.Series) -> tuple:
    """A response's two labels in order. Empty if it has more or fewer, or is true and false in some spelling."""
    values = truth_values(column)
    if np.isin(values, (0, 1)).all() or (values > np.floor(values)).any() or np.isinf(values).any():
        return ()
    return next((labels for labels in (levels(column), used_levels(column)) if len(labels) == 2), ())
