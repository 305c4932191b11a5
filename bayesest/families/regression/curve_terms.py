"""What a formula says of its coefficients: which enter linearly, and which are phases."""

import ast
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from types import SimpleNamespace

import numpy as np

from bayesest.core.arrays import Array
from bayesest.data.expression import FUNCTIONS, Expression


def linear_names(expression: Expression, names: Iterable[str]) -> set[str]:
    """Some of these names, in which the expression is jointly linear: of ``a * b * x``, only ``a``."""
    linear: set[str] = set()
    for name in names:
        if _degree(expression.tree, linear | {name}) <= 1:
            linear.add(name)
    return linear


def _degree(node: ast.AST, names: set[str]) -> float:
    """Its degree as a polynomial in the names; infinite if it is not one."""
    match node:
        case ast.Name(id=name):
            return float(name in names)
        case ast.UnaryOp(operand=operand):
            return _degree(operand, names)
        case ast.BinOp(left=left, op=ast.Add() | ast.Sub(), right=right):
            return max(_degree(left, names), _degree(right, names))
        case ast.BinOp(left=left, op=ast.Mult(), right=right):
            return _degree(left, names) + _degree(right, names)
        case ast.BinOp(left=left, op=ast.Div(), right=right):
            return np.inf if _degree(right, names) else _degree(left, names)
    return np.inf if any(_degree(child, names) for child in ast.iter_child_nodes(node)) else 0


def period(expression: Expression, values: Mapping[str, Array], name: str) -> Array:
    """The change in `name` that turns the slowest sine or cosine that it enters by a full circle.

    It is a true period only if `name` is a phase. The values' last axis runs over rows, and is dropped.
    """
    before, after = (_angles(expression, {**values, name: np.float64(value)}) for value in (0, 1))
    turn: Array = np.inf
    for first, second in zip(before, after, strict=True):
        change = np.abs(np.atleast_1d(second - first)).max(-1)
        turn = np.minimum(turn, np.where(change > 0, change, np.inf))
    return 2 * np.pi / turn


def sweep(expression: Expression, values: Mapping[str, Array]) -> Array:
    """The total angle that the sines and cosines pass through over the rows."""
    return sum(np.ptp(np.atleast_1d(angle), axis=-1) for angle in _angles(expression, values))


def _angles(expression: Expression, values: Mapping[str, Array]) -> list[Array]:
    """The argument of each sine and cosine."""
    angles = []

    def recorded(function: Callable[[Array], Array], angle: Array) -> Array:
        angles.append(angle)
        return function(angle)

    library = {name: getattr(np, name) for name in FUNCTIONS}
    library |= {"sin": partial(recorded, np.sin), "cos": partial(recorded, np.cos)}
    expression(values, SimpleNamespace(**library))
    return angles
