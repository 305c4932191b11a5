"""Arithmetic on columns and coefficients, interpreted from its syntax tree and never run as Python."""

import ast
import keyword
import operator
import re
from collections.abc import Callable, Container, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from bayesest.core.errors import ModelError, unknown
from bayesest.core.syntax import tree_of

type Step = Callable[..., Any]
"""Applies an operator or a function to its operands."""

FUNCTIONS = (
    *("exp", "expm1", "log", "log2", "log10", "log1p", "sqrt", "abs"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh"),
)
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: lambda x: x,
}
COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
CONSTANTS = {"pi": np.float64(np.pi), "np.pi": np.float64(np.pi)}
"""A column or a coefficient of the same name comes first."""
QUOTED = r"""`[^`]*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
"""A name in backticks, or a string."""
_TOKEN = re.compile(rf"{QUOTED}|\^|(?<![\w.])\.?[^\W\d][\w.]*")
_NAME_KEYWORDS = set(keyword.kwlist) - {"True", "False", "None", "and", "or", "not"}


def quoted_tree(text: str) -> ast.expr:
    """The tree of an expression in which ``^`` is a power, and names may be dotted, keywords or in backticks.

    Each name's ``id`` is as it was written, backticks included.
    """
    written: dict[str, str] = {}

    def as_python(match: re.Match[str]) -> str:
        token = match[0]
        if token[0] in "'\"" or not (token[0] == "`" or "." in token or token in _NAME_KEYWORDS):
            return "**" if token == "^" else token
        written[alias := f"_quoted_{len(written)}_"] = token
        return f" {alias} "

    try:
        tree = tree_of(_TOKEN.sub(as_python, text))
    except ModelError as error:
        message = re.sub(r" ?(_quoted_\d+_) ?", lambda match: written.get(match[1], match[0]), str(error))
        raise ModelError(message) from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = written.get(node.id, node.id)
    return tree


def unquoted(written: str) -> str:
    return written[1:-1] if written.startswith("`") else written


def function_name(node: ast.expr) -> str:
    """The name that a call uses, less any ``np.``."""
    return ast.unparse(node).removeprefix("np.")


def split_names(written: Iterable[str], needs_column: bool) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names that need a value, and those that are constants if they have none."""
    written = dict.fromkeys(written)
    names = tuple(dict.fromkeys(unquoted(name) for name in written if name not in CONSTANTS))
    optional = tuple(name for name in written if name in CONSTANTS and name not in names)
    return (optional, ()) if needs_column and not names else (names, optional)


class Expression:
    """A checked expression. `names` are its variables in order of appearance, but for the `optional` ``pi``."""

    def __init__(self, text: str, needs_column: bool = False) -> None:
        self.tree = quoted_tree(text)
        seen: dict[str, float] = {}
        with np.errstate(all="ignore"):
            _evaluate_whole(self.tree, lambda name: seen.setdefault(name, np.float64(1)), np, operator.call)
        self.names, self.optional = split_names(seen, needs_column)
        self.is_name = isinstance(self.tree, ast.Name)
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Name):
                node.id = unquoted(node.id)

    def names_in(self, available: Container[str]) -> tuple[str, ...]:
        """Its variables, given the names that have values."""
        return (*self.names, *(name for name in self.optional if name in available))

    def __call__(self, values: Mapping[str, Any], library: Any = np, step: Step = operator.call) -> Any:
        """Its value, with functions from NumPy or PyTensor."""
        return _evaluate_whole(self.tree, {**CONSTANTS, **values}.__getitem__, library, step)


def _evaluate_whole(node: ast.expr, lookup: Callable[[str], Any], library: Any, step: Step) -> Any:
    """A comparison, as in the response ``I(y > 0)``, is 0 or 1. Inside a curve it would be a jump, with no gradient."""
    match node:
        case ast.Call(func=ast.Name(id="I"), args=[argument], keywords=[]):
            return _evaluate_whole(argument, lookup, library, step)
        case ast.Compare(left=left, ops=[op], comparators=[right]) if (
            type(op) in COMPARISONS and library is np
        ):
            a, b = (_evaluate(side, lookup, library, step) for side in (left, right))
            return np.where(np.isnan(a) | np.isnan(b), np.nan, COMPARISONS[type(op)](a, b))
    return _evaluate(node, lookup, library, step)


def _evaluate(node: ast.expr, lookup: Callable[[str], Any], library: Any, step: Step) -> Any:
    value_of = partial(_evaluate, lookup=lookup, library=library, step=step)
    match node:
        case ast.Constant(value=int() | float() as value) if abs(value) < 1e308:
            return np.float64(value)
        case ast.Name(id=name):
            return lookup(name)
        case ast.UnaryOp(op=op, operand=operand) if type(op) in OPERATORS:
            return step(OPERATORS[type(op)], value_of(operand))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
            return step(OPERATORS[type(op)], value_of(left), value_of(right))
        case ast.Call(func=ast.Name(id="I"), args=[argument], keywords=[]):
            return value_of(argument)
        case ast.Call(func=function, args=[argument], keywords=[]):
            if (name := function_name(function)) not in FUNCTIONS:
                raise ModelError(unknown("function", name, FUNCTIONS))
            value = value_of(argument)
            if name == "abs" and library is np:  # In a form that complex-step derivatives see through.
                return step(operator.mul, value, np.sign(np.real(value)))
            return step(getattr(library, name), value)
    raise ModelError(
        f"{ast.unparse(node)!r:.100} is not allowed in an expression, which has only numbers, names, "
        "+ - * / ** and functions of one argument."
    )
