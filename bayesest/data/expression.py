"""Arithmetic on columns and coefficients, interpreted from its syntax tree and never run as Python."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayesest.core.errors import ModelError, unknown
from bayesest.core.syntax import tree_of

FUNCTIONS = (
    *("exp", "expm1", "log", "log2", "log10", "log1p", "sqrt", "abs"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh"),
)
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: lambda x: x,
}


def quoted_tree(text: str) -> ast.expr:
    """The tree of an expression in which names may be quoted with backticks."""
    names: dict[str, str] = {}

    def stand_in(match: re.Match[str]) -> str:
        names[key := f"_quoted_{len(names)}_"] = match[1]
        return f" {key} "

    tree = tree_of(re.sub(r"`([^`]*)`", stand_in, text))
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
    return tree


def function_name(node: ast.expr) -> str:
    """The name that a call uses, less any ``np.``."""
    return ast.unparse(node).removeprefix("np.")


class Expression:
    """A checked expression. `names` are its variables, in order of appearance."""

    def __init__(self, text: str) -> None:
        self.tree = quoted_tree(text.replace("^", "**"))
        seen: dict[str, float] = {}
        with np.errstate(all="ignore"):
            _evaluate(self.tree, lambda name: seen.setdefault(name, np.float64(1)), np)
        self.names, self.is_name = tuple(seen), isinstance(self.tree, ast.Name)

    def __call__(self, values: Mapping[str, Any], library: Any = np) -> Any:
        """Its value, with functions from NumPy or PyTensor."""
        return _evaluate(self.tree, values.__getitem__, library)


def _evaluate(node: ast.expr, lookup: Callable[[str], Any], library: Any) -> Any:
    match node:
        case ast.Constant(value=int() | float() as value) if abs(value) < 1e308:
            return np.float64(value)
        case ast.Name(id="pi") | ast.Attribute(value=ast.Name(id="np"), attr="pi"):
            return np.float64(np.pi)
        case ast.Name(id=name):
            return lookup(name)
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_evaluate(operand, lookup, library))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_evaluate(left, lookup, library), _evaluate(right, lookup, library))
        case ast.Call(func=function, args=[argument], keywords=[]):
            if (name := function_name(function)) not in FUNCTIONS:
                raise ModelError(unknown("function", name, FUNCTIONS))
            value = _evaluate(argument, lookup, library)
            if name == "abs" and library is np:  # In a form that complex-step derivatives see through.
                return value * np.sign(np.real(value))
            return getattr(library, name)(value)
    raise ModelError(
        f"{ast.unparse(node)!r:.100} is not allowed in an expression, which has only numbers, names, "
        "+ - * / ** and functions of one argument."
    )
