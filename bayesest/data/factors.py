"""A formula's factors, such as ``x`` or ``poly(log(x), 2)``, interpreted from their trees and never run."""

import ast
import operator
import unicodedata
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from bayesest.backends.formulaic_calls import with_state
from bayesest.core.errors import DataError, ModelError, listed, unknown
from bayesest.data.columns import folded, require
from bayesest.data.expression import (
    COMPARISONS,
    CONSTANTS,
    FUNCTIONS,
    OPERATORS,
    function_name,
    quoted_tree,
    split_names,
    unquoted,
)
from bayesest.data.predictors import escaped

MAX_DEGREE = 100
_BASES = ("poly", "bs", "cr", "cc")
_STATEFUL = ("center", "scale", "standardize", *_BASES)
_CATEGORICAL = ("C", "factor", "as.factor")
_CONTRASTS = {name: TRANSFORMS[name] for name in ("Treatment", "Sum", "Helmert", "Diff", "Poly")} | {
    f"contr.{name}": getattr(TRANSFORMS["contr"], name) for name in ("treatment", "sum", "helmert")
}
_CALLS = (
    {name: getattr(np, name) for name in FUNCTIONS}
    | {name: TRANSFORMS[name] for name in ("I", *_STATEFUL)}
    | dict.fromkeys(_CATEGORICAL, TRANSFORMS["C"])
    | _CONTRASTS
)
_OPERATORS: dict[type, Callable[..., Any]] = OPERATORS | {
    # Times 1, or the sum of two comparisons would be their "or", and a minus sign "not".
    ast.Add: lambda a, b: 1 * a + b,
    ast.Sub: lambda a, b: 1 * a - b,
    ast.USub: lambda a: -1 * a,
    ast.Mod: operator.mod,
    ast.FloorDiv: operator.floordiv,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
}

type State = dict[str, dict[str, Any]]
"""What each call took from the fitted rows, such as a mean or the levels, by the call's text."""


class Factor:
    """A checked factor. `names` are the columns that it reads, but for the `optional` ``pi``."""

    def __init__(self, tree: ast.expr, label: str, written: list[str]) -> None:
        self.tree, self.label = tree, label
        self.names, self.optional = split_names(written, needs_column=True)
        calls = {function_name(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
        self.learns = not calls.isdisjoint(_STATEFUL)
        self.categorical = not calls.isdisjoint(_CATEGORICAL)

    @classmethod
    def of_column(cls, name: str) -> "Factor":
        return cls(ast.Name(f"`{name}`"), name, [f"`{name}`"])

    @classmethod
    def of_code(cls, text: str) -> "Factor":
        tree = quoted_tree(text)
        variables = _names_in(tree)
        called = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and node not in called:
                node.id = _spelling(node.id, variables)
        label, written = ast.unparse(tree), _names_in(tree)
        if not written:
            raise ModelError(f"The term {label!r:.100} uses no column.")
        return cls(tree, label, written)

    def __call__(self, columns: Mapping[str, pd.Series], state: State) -> Any:
        """Its values. Each call fills in its part of `state` the first time, and reads it from then on."""
        return _evaluate(self.tree, CONSTANTS | dict(columns), state)


def _spelling(written: str, others: list[str]) -> str:
    """A name as formulaic spells it in a label, by which saved fits are matched."""
    name = unquoted(written)
    as_python = unicodedata.normalize("NFKC", name)  # Such as the micro sign as a Greek mu.
    if name.isidentifier() and as_python != name and folded(as_python) == folded(name):
        return as_python
    return f"`{name}`" if f"`{name}`" in others else written


def _names_in(node: ast.expr, option: bool = False) -> list[str]:
    """The names in a tree, if it is allowed. Text and lists may only be an `option` or compared with."""
    match node:
        case ast.Constant(value=int() | float() | None):
            return []
        case ast.Constant(value=str()) if option:
            return []
        case ast.List(elts=items) | ast.Tuple(elts=items) if option:
            return [name for item in items for name in _names_in(item, option)]
        case ast.Name(id=name):
            return [name]
        case ast.Call(keywords=keywords) if all(k.arg for k in keywords):
            return _names_in_call(node)
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            return _names_in(operand)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            names = _names_in(left) + _names_in(right)
            # Python would work out a tower of whole numbers exactly, however long that took.
            if names or not isinstance(op, ast.Pow):
                return names
        case ast.Compare(left=left, ops=ops, comparators=rest) if {*map(type, ops)} <= {*COMPARISONS}:
            return [name for side in (left, *rest) for name in _names_in(side, option=True)]
    raise ModelError(f"{ast.unparse(node)!r:.100} is not allowed in a formula.")


def _names_in_call(call: ast.Call) -> list[str]:
    function, text = function_name(call.func), ast.unparse(call)
    arguments = [*call.args, *(k.value for k in call.keywords)]
    if function not in _CALLS:
        raise ModelError(unknown("function", function, _CALLS))
    if function in FUNCTIONS and (len(call.args) != 1 or call.keywords):
        raise ModelError(f"{function} takes one argument.")
    degrees = (*call.args[1:2], *(k.value for k in call.keywords if k.arg in ("degree", "df")))
    if function in _BASES and not all(map(_is_degree, degrees)):
        raise ModelError(f"The degree in {text!r:.100} must be a whole number from 1 to {MAX_DEGREE}.")
    data = [] if function in _CONTRASTS else arguments[:1]
    for option in arguments[len(data) :]:
        if function_name(option) not in _CONTRASTS and set(_names_in(option, option=True)) - set(CONSTANTS):
            raise ModelError(
                f"{ast.unparse(option)!r:.100} is not allowed in {text!r:.100}: "
                "an option cannot use a column, and text needs quotes."
            )
    return [name for argument in data for name in _names_in(argument)]


def _is_degree(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, int) and 0 < node.value <= MAX_DEGREE


def _evaluate(node: ast.expr, values: Mapping[str, Any], state: State) -> Any:
    def numeric(operand: ast.expr) -> Any:
        value = _evaluate(operand, values, state)
        if hasattr(value, "cat") and any(isinstance(level, str) for level in value.cat.categories):
            raise DataError(
                f"{ast.unparse(node)} needs numbers, but {value.name!r} holds labels "
                f"({listed(map(repr, value.cat.categories), 3)}). If they are numbers, convert the column."
            )
        return value

    match node:
        case ast.Constant(value=value):
            return escaped(value)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_evaluate(item, values, state) for item in items]
        case ast.Name(id=name):
            return values[unquoted(name)]
        case ast.UnaryOp(op=op, operand=operand):
            return _OPERATORS[type(op)](numeric(operand))
        case ast.BinOp(left=left, op=op, right=right):
            return _OPERATORS[type(op)](numeric(left), numeric(right))
        case ast.Compare(left=left, ops=ops, comparators=rest):
            sides = [_evaluate(side, values, state) for side in (left, *rest)]
            return reduce(
                operator.and_, (COMPARISONS[type(op)](*sides[i : i + 2]) for i, op in enumerate(ops))
            )
    assert isinstance(node, ast.Call)
    function = function_name(node.func)
    given = [*node.args, *(k.value for k in node.keywords)]
    arguments = [_evaluate(option, CONSTANTS | _CONTRASTS, state) for option in given[1:]]
    if given:
        takes_labels = function in ("I", *_CATEGORICAL)
        arguments.insert(0, _evaluate(given[0], values, state) if takes_labels else numeric(given[0]))
    options = {str(k.arg): value for k, value in zip(node.keywords, arguments[len(node.args) :], strict=True)}
    call = _CALLS[function]
    if function in _STATEFUL:
        call = with_state(call, state.setdefault(ast.unparse(node), {}))
    elif function in _CATEGORICAL:
        _require_known(arguments[0], options.get("levels"), state.setdefault(ast.unparse(node), {}))
    return call(*arguments[: len(node.args)], **options)


def _require_known(values: Any, declared: list | None, state: dict[str, Any]) -> None:
    """Refuse a level that was not declared or fitted, which formulaic would take for the reference level."""
    column = pd.Series(values)
    levels = state.setdefault("levels", declared or column.dropna().unique().tolist())
    require(column, column.isin(levels).to_numpy(), f"the levels are {listed(map(repr, levels))}")
