"""The grammar of model text: calls, numbers, arithmetic on numbers, strings, lists and dicts."""

import ast
import math
import operator
from dataclasses import dataclass
from typing import Any

from bayesest.core.errors import ModelError
from bayesest.core.prior import text_of
from bayesest.core.syntax import MAX_LENGTH, tree_of

_CONSTANTS = {"inf": math.inf, "pi": math.pi}
_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
}


@dataclass(frozen=True)
class Call:
    """A name with its arguments, not yet looked up."""

    name: str
    args: tuple
    kwargs: dict[str, Any]

    def __repr__(self) -> str:
        named = (f"{name}={text_of(value)}" for name, value in self.kwargs.items())
        return f"{self.name}({', '.join([*map(text_of, self.args), *named])})"


def parse(text: str, max_length: float = MAX_LENGTH) -> Any:
    """The value that the text spells, with a `Call` for each name."""
    try:
        return _value(tree_of(text, max_length))
    except ModelError:
        raise
    except (ArithmeticError, ValueError) as error:
        raise ModelError(f"Cannot read {text!r:.200}: {error}.") from None


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=int() | float() | str() | None as value):
            return value
        case ast.Name(id=name):
            return _CONSTANTS.get(name, Call(name, (), {}))
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_value(item) for item in items]
        case ast.Dict(keys=keys, values=values) if all(
            isinstance(key, ast.Constant | ast.UnaryOp) for key in keys
        ):
            return {_value(key): _value(value) for key, value in zip(keys, values, strict=True) if key}
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            number = _value(operand) if isinstance(operand, ast.Constant) else _number(operand)
            if isinstance(number, int | float):
                return -number if isinstance(sign, ast.USub) else number
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_number(left), _number(right))
        case ast.Call(func=ast.Name(id=name), args=args, keywords=keywords):
            kwargs = {keyword.arg: _value(keyword.value) for keyword in keywords if keyword.arg}
            if len(kwargs) == len(keywords):
                return Call(name, tuple(map(_value, args)), kwargs)
    raise ModelError(
        f"{ast.unparse(node)!r:.200} is not allowed in model text, which has only names with arguments, "
        "numbers, strings, lists and dicts, as in Normal(mu=Normal(0, 10), sigma=2)."
    )


def _number(node: ast.expr) -> float:
    value = _value(node)
    if not isinstance(value, int | float):
        raise ModelError(
            f"Arithmetic in model text needs numbers, and {ast.unparse(node)!r:.200} is not one."
        )
    return float(value)
