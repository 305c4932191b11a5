"""The folds of a cross-validation, from a number, a scikit-learn splitter or a list of splits."""

from collections.abc import Iterable
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array
from bayesest.core.errors import DataError, ModelError
from bayesest.core.options import whole
from bayesest.data.columns import find
from bayesest.data.table import Table
from bayesest.learning import candidates


class Fold(NamedTuple):
    """Positions among the observations, where a row counts as often as its weight."""

    held_out: Array
    left_out: Array
    """All that are not fitted. Those of a time series' future are not scored either."""


def group_codes(frame: pd.DataFrame, groups: Any, indexed: bool) -> Array | None:
    """A number for each row's group, from a column's name or a label for each row."""
    if groups is None:
        return None
    if np.ndim(groups) == 0:
        groups = frame[find(frame, groups)]
    elif indexed and isinstance(groups, pd.Series) and groups.index.is_unique:
        groups = groups.reindex(frame.index) if groups.index.isin(frame.index).any() else groups
    if np.shape(groups) != (len(frame),):
        raise DataError(f"groups must name a column, or have a label for each of the {len(frame):,} rows.")
    codes = pd.factorize(pd.Series(groups), sort=True)[0]
    if (codes < 0).any():
        raise DataError(f"Row {frame.index[codes.argmin()]} has no group. Give it one, or leave it out.")
    return codes


def folds(cv: Any, index: pd.Index, table: Table, y: Array, groups: Array | None, seed: int) -> list[Fold]:
    """Splits are of the user's rows, in `index`, as in scikit-learn. `y` has each observation's response."""
    if isinstance(cv, Number) and groups is None:
        return [Fold(rows, rows) for rows in candidates.folds(len(y), cv, seed)]  # type: ignore[arg-type]
    kept = np.arange(len(index)) if len(table.frame) == len(index) else index.get_indexer(table.frame.index)
    source = kept if table.weights is None else kept.repeat(table.weights.astype(int))
    response = np.repeat(y[:1], len(index), axis=0)
    response[source] = y
    found, rows = [], np.arange(len(index))
    for train, test in _splits(cv, response, groups, seed):
        if np.isin(train, test).any() or len(np.unique(train)) < len(train):
            raise ModelError("A split in cv has a training row twice, or also among its test rows.")
        held_out, left_out = (np.flatnonzero(np.isin(source, x)) for x in (test, np.delete(rows, train)))
        if len(held_out) and len(left_out) < len(source):
            found.append(Fold(held_out, left_out))
    if len(found) < 2:
        raise ModelError("cv must give two or more splits, each with rows to fit and rows to score.")
    return found


def _splits(cv: Any, y: Array, groups: Array | None, seed: int) -> Iterable[tuple[Array, Array]]:
    from sklearn.model_selection import GroupKFold

    if isinstance(cv, Number):
        cv = GroupKFold(whole("cv", cv, 2), shuffle=True, random_state=seed % 2**32)
    if isinstance(cv, str | type) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ModelError(
            f"cv must be a number of folds, a splitter such as GroupKFold(5), or (train, test) pairs, not {cv!r:.60}."
        )
    rows = np.arange(len(y))
    try:
        for train, test in cv.split(rows[:, None], y, groups) if hasattr(cv, "split") else cv:
            yield rows[train], rows[test]
    except (ValueError, IndexError, TypeError) as error:
        raise ModelError(f"cv cannot split these {len(rows):,} rows. {error}") from None


def reuse(folds: list[Fold]) -> float:
    """How often a row that is scored at all is scored. Repeats add no data, so they must not shrink an error."""
    scored = np.concatenate([fold.held_out for fold in folds])
    return len(scored) / len(np.unique(scored))
