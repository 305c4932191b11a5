"""A formula's group terms, such as ``(1 + x | g)``, and their levels."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array
from bayesest.core.errors import DataError, ModelError
from bayesest.core.labels import plain
from bayesest.core.support import MAX_INTEGER
from bayesest.data.columns import positions
from bayesest.data.formula import Coding, Terms, pieces_of
from bayesest.data.predictors import used_levels

MAX_TERMS = 12
"""The most effects that one level may have."""
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_NAME = re.compile(r"(?:(?:C|factor|as\.factor)\()?(?:`([^`]+)`|((?![0-9.]+\)?$)[\w.]+))\)?")


@dataclass(frozen=True)
class GroupCoding:
    """How one data set's rows were grouped, so that new rows are grouped alike."""

    columns: tuple[tuple, ...]
    """The labels of each column."""
    cells: pd.MultiIndex
    """Each level, as a position in each of those."""
    codings: tuple[Coding, ...]
    correlated: tuple[int, ...]

    @property
    def learns(self) -> bool:
        return any(coding.learns for coding in self.codings)

    @property
    def terms(self) -> tuple[str, ...]:
        return tuple(label for coding in self.codings for label in coding.labels)

    @property
    def level_labels(self) -> tuple:
        if len(self.columns) == 1:
            return self.columns[0]
        return tuple(
            ":".join(str(labels[i]) for labels, i in zip(self.columns, cell, strict=True))
            for cell in self.cells
        )


@dataclass(frozen=True)
class GroupTerms:
    """All that a formula lets vary by one factor, which is a column or the combinations of several."""

    by: tuple[str, ...]
    blocks: tuple[tuple[Terms, bool], ...]
    """The terms in each pair of brackets, and whether they are correlated."""

    @property
    def name(self) -> str:
        return "_".join(self.by)

    @property
    def may_be_correlated(self) -> bool:
        return any(correlated and terms.factors for terms, correlated in self.blocks)

    def design(self, frame: pd.DataFrame, like: GroupCoding | None) -> tuple[Array, Array, GroupCoding]:
        """Each row's level, which is -1 if it is not among those of `like`; the terms; and the coding."""
        columns = like.columns if like else tuple(used_levels(frame[name]) for name in self.by)
        cells = pd.MultiIndex.from_arrays(
            [_positions(frame[n], labels) for n, labels in zip(self.by, columns, strict=True)]
        )
        earlier = like.codings if like else [None] * len(self.blocks)
        designs, codings = zip(
            *(terms.design(frame, x) for (terms, _), x in zip(self.blocks, earlier, strict=True)), strict=True
        )
        coding = like or GroupCoding(
            columns, cells.unique().sort_values(), codings, self._correlated(codings)
        )
        return coding.cells.get_indexer(cells), np.hstack(designs), coding

    def _correlated(self, codings: Sequence[Coding]) -> tuple[int, ...]:
        labels = pd.Index([label for coding in codings for label in coding.labels])
        if not labels.is_unique:
            raise ModelError(
                f"{labels[labels.duplicated()][0]} varies by {self.name} twice. A group term has an intercept unless "
                f"it says otherwise, as in (1 | g) + (0 + x | g)."
            )
        if len(labels) > MAX_TERMS:
            raise DataError(
                f"{len(labels)} terms vary by {self.name}, and the limit is {MAX_TERMS}. "
                "For a factor f with many levels, write (1 | g:f)."
            )
        joint = [
            c.labels
            for c, (_, correlated) in zip(codings, self.blocks, strict=True)
            if correlated and len(c.labels) > 1
        ]
        if len(joint) > 1:
            raise ModelError(
                f"{self.name} has two sets of correlated effects. Join them, or write one with ||."
            )
        return tuple(labels.get_indexer(pd.Index(joint[0])).tolist()) if joint else ()


def _positions(column: pd.Series, labels: tuple) -> Array:
    """A value that is no level's would pass for a new level, so dates and numbers match however they are typed."""
    if (found := positions(column, labels)).min(initial=0) >= 0:
        return found
    which, distinct = pd.factorize(column)
    given = plain(distinct)
    as_numbers = not all(isinstance(label, str) for label in (*labels, *given))
    keys = pd.Index([_key(label, as_numbers) for label in labels], dtype=object)
    places = {key: i for i, key in enumerate(keys)} if keys.is_unique else {}
    return np.where(found >= 0, found, np.array([places.get(_key(x, as_numbers), -1) for x in given])[which])


def _key(label: Any, as_number: bool) -> Any:
    with suppress(ValueError, OverflowError):
        if isinstance(label, str) and _DATE.match(label):
            return pd.Timestamp(label)
        if as_number and abs(number := float(label)) < MAX_INTEGER:
            return number if number.is_integer() else float(np.float32(number))
    return label


def has_groups(text: str) -> bool:
    return "|" in pieces_of(text)


def split_groups(text: str) -> tuple[str, list[GroupTerms]]:
    """The right-hand side of a formula without its group terms, and those by factor."""
    fixed: list[str] = []
    blocks: dict[tuple[str, ...], list[tuple[Terms, bool]]] = {}
    for sign, term in _summands([piece for piece in pieces_of(text) if piece.strip()]):
        if "|" not in term:
            fixed += [sign, *term]
            continue
        bar, last = term.index("|"), len(term) - term[::-1].index("|")
        depths = np.cumsum([(piece == "(") - (piece == ")") for piece in term])
        bracketed = term[0] == "(" and depths[:-1].min() >= 1 and depths[bar] == 1
        if sign == "-" or not bracketed or last - bar > 2 or bar == 1:
            raise ModelError(
                f'A group term stands in its own brackets and is added to the others, as in "y ~ x + (1 + x | g)", '
                f"unlike in {text!r:.100}."
            )
        if (terms := Terms(" ".join(term[1:bar]))).has_dot or terms.offsets:
            raise ModelError(f'A group term cannot hold "." or an offset, as in {text!r:.100}.')
        for by in _factors(term[last:-1]):
            same = next((known for known in blocks if set(known) == set(by)), by)
            blocks.setdefault(same, []).append((terms, last - bar == 1))
    groups = [GroupTerms(by, tuple(own)) for by, own in blocks.items()]
    if len({group.name for group in groups}) < len(groups):
        raise ModelError(f"Two grouping factors of {text!r:.100} would have the same name. Rename a column.")
    return " ".join(fixed).removeprefix("+ ") or "1", groups


def _summands(pieces: list[str]) -> Iterator[tuple[str, list[str]]]:
    sign, term, depth = "+", [], 0
    for piece in pieces:
        depth += (piece == "(") - (piece == ")")
        if depth or piece not in "+-":
            term.append(piece)
            continue
        if term:
            yield sign, term
        sign, term = piece, []
    yield sign, term


def _factors(pieces: list[str]) -> list[tuple[str, ...]]:
    """The columns of each factor that the right of a bar spells: ``a/b`` is ``a`` and ``a:b``."""
    names = [_NAME.fullmatch(piece) for piece in pieces[::2]]
    if not (len(pieces) % 2 and all(names) and set(pieces[1::2]) <= {":", "/"}):
        raise ModelError(
            f"After the bar of a group term comes a column, or several joined by : or /, not {''.join(pieces)!r:.60}."
        )
    columns = [name[1] or name[2] for name in names if name]
    return [
        tuple(dict.fromkeys(columns[: i + 1])) for i, sign in enumerate([*pieces[1::2], "/"]) if sign == "/"
    ]
