"""Design matrices. formulaic expands the terms and codes the contrasts, and knows each factor by an alias."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic import SimpleFormula

from bayesest.backends import formulaic_calls
from bayesest.core.arrays import Array
from bayesest.core.errors import DataError, ModelError
from bayesest.data.columns import find, require
from bayesest.data.expression import QUOTED, Expression
from bayesest.data.factors import Factor, State
from bayesest.data.predictors import ESCAPE, holds_labels, predictor, refuse_numbers_as_text, used_levels

MAX_LENGTH, MAX_COLUMNS = 20_000, 1_000
_TOKEN = re.compile(rf"{QUOTED}|%in%|[\w.]+\(?|.", re.DOTALL)
_ALIAS = re.compile(r"_factor_\d+_")


def sides(formula: Any, needs_response: bool = True) -> tuple[str, str]:
    """The response, which may be empty if it is not needed, and the right-hand side."""
    if not isinstance(formula, str) or len(formula) > MAX_LENGTH:
        raise ModelError(f"A formula is text of at most {MAX_LENGTH:,} characters, not {formula!r:.60}.")
    tildes = [token.start() for token in _TOKEN.finditer(formula) if token[0] == "~"]
    left, right = (formula[: tildes[0]].strip(), formula[tildes[0] + 1 :].strip()) if tildes else ("", "")
    if len(tildes) != 1 or not right or (needs_response and not left):
        raise ModelError(
            f'A formula has a response, one "~" and predictors, as in "y ~ x", unlike {formula!r:.100}.'
        )
    return left, right


@dataclass(frozen=True)
class Coding:
    """How one data set's design was built, so that new rows are built alike."""

    spec: Any
    factors: dict[str, Factor]
    levels: dict[str, tuple]
    state: State
    skipped: int = 0
    """1 if the intercept's column is left out, since other parameters stand in for it."""

    @property
    def learns(self) -> bool:
        """Whether a transform takes something, such as a mean, from the rows that it first sees."""
        return any(factor.learns for factor in self.factors.values())

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(
            _labelled(name, self.factors).replace(ESCAPE + "__", "__") for name in self.spec.column_names
        )[self.skipped :]

    @property
    def terms(self) -> dict[str, list[int]]:
        """The design's columns for each term but the intercept."""
        indices = self.spec.term_indices
        return {
            _labelled(term, self.factors): [i - self.skipped for i in indices[term]]
            for term in indices
            if term.degree
        }

    @property
    def categories(self) -> dict[str, list]:
        """The levels of each categorical factor, by its label."""
        return {
            self.factors[alias].label: [str(level).removeprefix(ESCAPE) for level in levels]
            for alias, levels in formulaic_calls.levels_in(self.spec).items()
        }


class Terms:
    """The checked right-hand side of a formula, in which ``.`` is every column that is not `taken`.

    `names` are the columns that it always reads, and `optional` those that it reads if they are there.
    """

    def __init__(self, text: str, taken: Iterable[str] = (), intercept: bool = True) -> None:
        self.text, self._intercept = text, intercept
        if "|" in pieces_of(text):
            raise ModelError(
                f"Only a family's main formula takes group terms, and none within another: {text!r:.100}."
            )
        text, self.offsets = _without_offsets(text)
        in_offsets = tuple(name for offset in self.offsets for name in offset.names)
        optional = tuple(name for offset in self.offsets for name in offset.optional)
        self._taken = (*taken, *in_offsets, *optional)
        self.written: dict[str, Factor] = {}
        pieces = [
            f" {_alias(factor, self.written)} " if (factor := _factor(piece)) else piece
            for piece in pieces_of(text)
        ]
        self._aliased, self.has_dot = "".join(pieces), "." in pieces
        self._fixed = self._expand([])
        self.factors = tuple(self._fixed[1].values())
        self.names = tuple(dict.fromkeys((*_names(self._fixed[1]), *in_offsets)))
        self.optional = tuple(dict.fromkeys((*(n for f in self.factors for n in f.optional), *optional)))
        self.beside_dot = _names(self.written) if self.has_dot else ()
        """The columns that are named along with ``.``, which must exist even if they are only removed."""

    def names_in(self, frame: pd.DataFrame) -> tuple[str, ...]:
        """The columns that it reads from a user's frame, spelt as in the formula."""
        others = []
        if self.has_dot:
            spellings = {}
            for name in (*self.beside_dot, *self._taken):
                with suppress(DataError):
                    spellings[find(frame, name)] = name
            spelt = (spellings.get(column, str(column)) for column in frame.columns)
            others = [name for name in spelt if name not in self._taken]
        factors = (self._expand(others) if others else self._fixed)[1]
        used = dict.fromkeys(_names(factors, frame))
        # In the frame's order, so that "." expands alike on the chosen columns, as when a fit is loaded.
        return tuple(dict.fromkeys((*(name for name in others if name in used), *used)))

    def _expand(self, others: list[str]) -> tuple[SimpleFormula, dict[str, Factor]]:
        """formulaic's terms with `others` for the dot, and the factors that are left in them, by alias."""
        too_many = ModelError(f"The formula expands to too many terms: the limit is {MAX_COLUMNS:,} columns.")
        factors = dict(self.written)
        dot = [_alias(Factor.of_column(name), factors) for name in others]
        try:
            if formulaic_calls.most_terms(self._aliased, len(dot)) > 20 * MAX_COLUMNS:
                raise too_many
            formula = formulaic_calls.expanded(self._aliased, dot)
        except ModelError:
            raise
        except Exception as error:  # Its parser lets Python's own errors through.
            raise ModelError(
                f"Cannot read the formula {self.text!r:.100}: {_cause(error, factors)}"
            ) from None
        if not isinstance(formula, SimpleFormula) or not (len(formula) or (self.has_dot and not others)):
            raise ModelError(
                f"The formula needs one list of terms, with at least one in it, unlike {self.text!r:.100}."
            )
        used = formulaic_calls.factors_in(formula)
        if not set(used) <= set(factors):
            raise ModelError(f"Cannot read the formula {self.text!r:.100}.")
        return formula, {alias: factors[alias] for alias in used}

    def design(self, frame: pd.DataFrame, like: Coding | None = None) -> tuple[Array, Coding]:
        """The design matrix of the chosen columns, and its coding: a new one unless it is `like` another."""
        if like:
            spec, factors, known, state = like.spec, like.factors, like.levels, like.state
        else:
            others = [name for name in frame.columns if name not in self._taken]
            spec, factors = self._expand(others) if self.has_dot else self._fixed
            state = {}
        names = _names(factors, frame)
        numeric = _names({a: f for a, f in factors.items() if not f.categorical or "**" in f.label}, frame)
        if not like:
            known = {n: used_levels(frame[n]) for n in names if holds_labels(frame[n], n not in numeric)}
            for name in (name for name in known if name in numeric):
                refuse_numbers_as_text(frame[name])
        columns = {name: predictor(frame[name], known.get(name), name not in numeric) for name in names}
        try:
            with np.errstate(all="ignore"):
                values = {alias: factor(columns, state) for alias, factor in factors.items()}
                options = {} if like else {"na_action": "ignore", "output": "numpy"}
                if not like:
                    _check_size(spec, factors, values)
                matrix = spec.get_model_matrix(
                    pd.DataFrame(index=range(len(frame))), context=values, **options
                )
            design = np.asarray(matrix, dtype=float)
        except DataError:
            raise
        except Exception as error:
            raise DataError(
                f"Cannot build the formula's terms from these data: {_cause(error, factors)}"
            ) from None
        skipped = not self._intercept and matrix.model_spec.column_names[:1] == ("Intercept",)
        coding = like or Coding(matrix.model_spec, factors, known, state, int(skipped))
        design = design[:, coding.skipped :]
        if not like and not (labels := pd.Index(coding.labels)).is_unique:
            raise DataError(f"Two terms are both called {labels[labels.duplicated()][0]!r}. Rename a column.")
        if not np.isfinite(design).all():
            for name, column in zip(coding.labels, design.T, strict=True):
                require(
                    pd.Series(column, frame.index, name=name), np.isfinite(column), "terms must be finite"
                )
        return design, coding


def pieces_of(text: str) -> Iterator[str]:
    """The text's tokens, with each call and each pair of braces as one."""
    piece, depth = "", 0
    for token in _TOKEN.findall(text):
        piece += token
        if depth or token != "(":
            depth += (token[-1] in "({") - (depth > 0 and token in ")}")
        if not depth:
            yield piece
            piece = ""
    if piece:
        raise ModelError(f"Cannot read the formula {text!r:.100}: {piece!r:.60} is never closed.")


def _without_offsets(text: str) -> tuple[str, list[Expression]]:
    """The formula less its terms ``offset(...)``, and what those hold."""
    kept: list[str] = []
    offsets, depth, pieces = [], 0, [piece for piece in pieces_of(text) if piece.strip()]
    for piece, following in zip(pieces, [*pieces[1:], "+"], strict=True):
        depth += (piece == "(") - (piece == ")")
        if not piece.startswith("offset("):
            kept.append(piece)
        elif depth or following not in "+-" or (kept and kept.pop() != "+"):
            raise ModelError(f"An offset is a term of its own, added to the others, unlike in {text!r:.100}.")
        else:
            offsets.append(Expression(piece.removeprefix("offset"), needs_column=True))
    return (" ".join(kept) or "1") if offsets else text, offsets


def _factor(piece: str) -> Factor | None:
    """The factor that a piece of a formula spells, unless it is an operator, a number or the dot."""
    if re.fullmatch(r"`[^`]*`|(?![0-9.]+$)[\w.]+", piece):
        return Factor.of_column(piece.strip("`"))
    if piece.startswith("{"):
        return Factor.of_code(piece[1:-1])
    return Factor.of_code(piece) if re.match(r"[\w.]+\(", piece) else None


def _alias(factor: Factor, factors: dict[str, Factor]) -> str:
    """The factor's key in `factors`, to which it is added if it is new."""
    same = (key for key, f in factors.items() if f.label == factor.label and f.names == factor.names)
    factors.setdefault(alias := next(same, f"_factor_{len(factors)}_"), factor)
    return alias


def _labelled(aliased: object, factors: Mapping[str, Factor]) -> str:
    return _ALIAS.sub(
        lambda alias: factors[alias[0]].label if alias[0] in factors else alias[0], str(aliased)
    )


def _cause(error: Exception, factors: Mapping[str, Factor]) -> str:
    return _labelled((str(error).splitlines() or [type(error).__name__])[0], factors)[:300]


def _names(factors: Mapping[str, Factor], available: Any = ()) -> tuple[str, ...]:
    """The columns that the factors read, with the optional ones that are `available`."""
    optional = (name for factor in factors.values() for name in factor.optional if name in available)
    return tuple(dict.fromkeys((*(name for factor in factors.values() for name in factor.names), *optional)))


def _check_size(formula: SimpleFormula, factors: Mapping[str, Factor], values: Mapping[str, Any]) -> None:
    def width(alias: str) -> int:
        value = formulaic_calls.unwrapped(values[alias])
        if isinstance(value, dict):
            return len(value)
        if factors[alias].categorical or hasattr(value, "cat"):
            return max(pd.Series(value).nunique() - 1, 1)
        return math.prod(np.shape(value)[1:])

    each = {alias: width(alias) for alias in values}
    widths = {term: math.prod(each.get(factor.expr, 1) for factor in term.factors) for term in formula}
    if sum(widths.values()) > MAX_COLUMNS:
        widest = max(widths, key=widths.__getitem__)
        raise DataError(
            f"The design would have over {MAX_COLUMNS:,} columns, which is the limit. "
            f"The widest term is {_labelled(widest, factors)}, with {widths[widest]:,}."
        )
