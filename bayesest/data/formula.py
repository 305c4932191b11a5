"""Design matrices through formulaic, which evaluates terms as Python and so sees only checked ones."""

import ast
import math
import re
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import DataMismatchWarning
from formulaic.parser import DefaultFormulaParser

from bayesest.core.arrays import Array
from bayesest.core.errors import DataError, ModelError, unknown
from bayesest.data.columns import codes, levels, numbers, require
from bayesest.data.expression import FUNCTIONS, function_name, quoted_tree

MAX_LENGTH, MAX_COLUMNS, MAX_DEGREE = 20_000, 1_000, 100
_BASES = ("poly", "bs", "cr", "cc")
_CONTRASTS = ("Treatment", "Sum", "Helmert", "Diff", "Poly", "contr.treatment", "contr.sum", "contr.helmert")
_CALLS = (*FUNCTIONS, "I", "C", "center", "scale", "standardize", *_BASES, *_CONTRASTS)
_SYNTAX = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.keyword)
_OPERATORS = (
    ast.Add,
    ast.Sub,
    ast.Mult,
    ast.Div,
    ast.Pow,
    ast.Mod,
    ast.FloorDiv,
    ast.USub,
    ast.UAdd,
    ast.BitAnd,
    ast.BitOr,
    ast.cmpop,
)
_CONTEXT = {name: getattr(np, name) for name in FUNCTIONS} | {"pi": np.pi}


def sides(formula: Any) -> tuple[str, str]:
    """The response and the right-hand side."""
    if not isinstance(formula, str) or len(formula) > MAX_LENGTH:
        raise ModelError(f"A formula is text of at most {MAX_LENGTH:,} characters, not {formula!r:.60}.")
    tildes = [i for i, c in enumerate(formula) if c == "~" and formula.count("`", 0, i) % 2 == 0]
    if len(tildes) != 1 or not formula[: tildes[0]].strip() or not formula[tildes[0] + 1 :].strip():
        raise ModelError(
            f'A formula has a response, one "~" and predictors, as in "y ~ x", unlike {formula!r:.100}.'
        )
    return formula[: tildes[0]].strip(), formula[tildes[0] + 1 :].strip()


def _columns_in(node: ast.AST, options: bool = False) -> list[str]:
    """The columns that a term's Python code reads. Text and lists may only be `options` or compared with."""
    match node:
        case ast.Constant(value=int() | float() | None):
            return []
        case ast.Constant(value=str()) if options:
            return []
        case ast.List(elts=items) | ast.Tuple(elts=items) if options:
            return [name for item in items for name in _columns_in(item, options)]
        case ast.Name(id="pi") | ast.Attribute(value=ast.Name(id="np"), attr="pi"):
            return []
        case ast.Name() | ast.Attribute() if options and function_name(node) in _CONTRASTS:
            return []
        case ast.Name(id=name):
            return [name]
        case ast.Call(func=function, args=args, keywords=keywords) if all(k.arg for k in keywords):
            name = function_name(function)
            if name not in _CALLS:
                raise ModelError(unknown("function", name, _CALLS))
            if name in FUNCTIONS and (len(args) != 1 or keywords):
                raise ModelError(f"{name} takes one argument.")
            return [
                c
                for i, part in enumerate([*args, *keywords])
                for c in _columns_in(part, i > 0 or name in _CONTRASTS)
            ]
        case ast.BinOp(op=ast.Pow()) if not (_columns_in(node.left) + _columns_in(node.right)):
            pass  # Python would work out a tower of whole numbers exactly, however long that took.
        case _ if isinstance(node, _SYNTAX):
            inner = isinstance(node, ast.Compare | ast.keyword)
            return [
                name
                for child in ast.iter_child_nodes(node)
                if not isinstance(child, _OPERATORS)
                for name in _columns_in(child, inner)
            ]
    raise ModelError(f"{ast.unparse(node) or type(node).__name__!r:.100} is not allowed in a formula.")


def _most_terms(tree: Any) -> float:
    """A bound on the work of expanding formulaic's tree, found without expanding it."""
    nodes = [tree]
    size: dict[int, float] = {}
    for node in nodes:
        nodes.extend(getattr(node, "args", ()))
    for node in reversed(nodes):
        sizes = [size[id(arg)] for arg in getattr(node, "args", ())] or [1.0]
        symbol = node.operator.symbol if hasattr(node, "operator") else "+"
        if symbol in ("**", "^"):
            power = getattr(node.args[1], "token", "")
            size[id(node)] = max(sizes[0], 2) ** min(int(power[:3]) if power.isdecimal() else 1, 20)
        else:
            size[id(node)] = min(1e9, math.prod(sizes) * (symbol not in "+-") + sum(sizes) * (symbol != ":"))
    return max(size.values())


@dataclass(frozen=True)
class Coding:
    """How one data set's design was built, so that new rows are built alike."""

    spec: Any
    levels: dict[str, tuple]

    @property
    def learns(self) -> bool:
        """Whether a transform takes something, such as a mean, from the rows that it first sees."""
        return any(not name.startswith("C(") for name in self.spec.transform_state)

    @property
    def terms(self) -> dict[str, list[int]]:
        return {str(term): list(indices) for term, indices in self.spec.term_indices.items()}


class Terms:
    """The checked right-hand side of a formula. `names` are the columns that it reads."""

    def __init__(self, text: str) -> None:
        if "." in re.split(r"[\s+*:()-]+", text):
            raise ModelError('A formula must name its columns: "." for all the others is not supported.')
        try:
            with warnings.catch_warnings(action="ignore"):
                if _most_terms(DefaultFormulaParser().get_ast(text)) > 20 * MAX_COLUMNS:
                    raise ModelError(
                        f"The formula expands to too many terms: the limit is {MAX_COLUMNS:,} columns."
                    )
                self.formula = Formula(text)
        except ModelError:
            raise
        except Exception as error:  # Its parser lets Python's own errors through.
            raise ModelError(f"Cannot read the formula {text!r:.100}: {_first_line(error)}") from None
        if not isinstance(self.formula, SimpleFormula) or not len(self.formula):
            raise ModelError(
                f"The formula needs one list of terms, with at least one in it, unlike {text!r:.100}."
            )
        self._factors: dict[str, tuple[list[str], bool, int]] = {}
        for factor in (factor for term in self.formula for factor in term.factors):
            if factor.eval_method.value == "lookup":
                self._factors[factor.expr] = ([factor.expr], False, 1)
            elif factor.eval_method.value == "python":
                self._factors[factor.expr] = _describe(quoted_tree(factor.expr))
        self.names = tuple(dict.fromkeys(name for names, _, _ in self._factors.values() for name in names))
        self._labels = {
            name for names, categorical, _ in self._factors.values() if categorical for name in names
        }

    def design(self, frame: pd.DataFrame, like: Coding | None = None) -> tuple[Array, Coding]:
        """The design matrix, and its coding: a new one unless it is to be `like` another."""
        known = (
            like.levels
            if like
            else {n: _used_levels(frame[n]) for n in self.names if _holds_labels(frame[n])}
        )
        columns = {}
        for name in self.names:
            if name in known:
                columns[name] = pd.Categorical.from_codes(codes(frame[name], known[name]), known[name])
            else:
                values = numbers(frame[name])  # As floats, whose powers cannot wrap around.
                columns[name] = (
                    values.astype(int)
                    if self._only_labels(name) and (values == values.round()).all()
                    else values
                )
        data = pd.DataFrame(columns, index=pd.RangeIndex(len(frame)), copy=False)
        if like is None:
            self._check_size(data)
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                warnings.simplefilter("error", DataMismatchWarning)
                if like:
                    matrix = like.spec.get_model_matrix(data, context=_CONTEXT)
                else:
                    matrix = self.formula.get_model_matrix(
                        data, context=_CONTEXT, na_action="ignore", output="numpy"
                    )
            design = np.asarray(matrix, dtype=float)
        except DataMismatchWarning as warning:
            raise DataError(
                f"A level was not in the fitted data. {_first_line(warning).split('. ')[0]}."
            ) from None
        except Exception as error:
            raise DataError(
                f"Cannot build the formula's terms from these data: {_first_line(error)}"
            ) from None
        if not np.isfinite(design).all():
            for name, column in zip(matrix.model_spec.column_names, design.T, strict=True):
                require(
                    pd.Series(column, frame.index, name=name), np.isfinite(column), "terms must be finite"
                )
        return design, like or Coding(matrix.model_spec, known)

    def _only_labels(self, name: str) -> bool:
        uses = [expr for expr, (names, _, _) in self._factors.items() if name in names]
        return name in self._labels and all(self._factors[expr][1] and "**" not in expr for expr in uses)

    def _check_size(self, data: pd.DataFrame) -> None:
        def width(expr: str) -> int:
            names, categorical, degree = self._factors.get(expr, ([], False, 1))
            return degree * math.prod(
                max(data[n].nunique() - 1, 1) for n in names if categorical or _holds_labels(data[n])
            )

        widths = {
            str(term): math.prod(width(factor.expr) for factor in term.factors) for term in self.formula
        }
        if sum(widths.values()) > MAX_COLUMNS:
            widest = max(widths, key=widths.__getitem__)
            raise DataError(
                f"The design would have over {MAX_COLUMNS:,} columns, which is the limit. "
                f"The widest term is {widest}, with {widths[widest]:,}."
            )


def _describe(tree: ast.expr) -> tuple[list[str], bool, int]:
    """A factor's columns, whether it makes categories of them, and how many columns it gives each."""
    names, degree = _columns_in(tree), 1
    if not names:
        raise ModelError(f"The term {ast.unparse(tree)!r:.100} uses no column.")
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    for call in (call for call in calls if function_name(call.func) in _BASES):
        for option in (*call.args[1:2], *(k.value for k in call.keywords if k.arg in ("degree", "df"))):
            if not (
                isinstance(option, ast.Constant)
                and isinstance(option.value, int)
                and 0 < option.value <= MAX_DEGREE
            ):
                raise ModelError(
                    f"The degree in {ast.unparse(call)!r:.100} must be a whole number from 1 to {MAX_DEGREE}."
                )
            degree = max(degree, option.value)
    return names, any(function_name(call.func) == "C" for call in calls), degree


def _holds_labels(column: pd.Series) -> bool:
    """Whether a column is categorical. Numbers with a stray word among them are not, and are refused."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if getattr(column.dtype, "kind", "O") != "O":
        return False
    distinct = pd.Series(column.unique(), dtype=object)
    numeric = pd.to_numeric(distinct, errors="coerce").notna()
    return bool(distinct.map(lambda value: isinstance(value, str)).any()) and not (
        numeric.sum() > 3 and numeric.mean() > 0.6
    )


def _used_levels(column: pd.Series) -> tuple:
    return levels(column.cat.remove_unused_categories() if hasattr(column, "cat") else column)


def _first_line(error: Exception) -> str:
    return (str(error).splitlines() or [type(error).__name__])[0][:300]
