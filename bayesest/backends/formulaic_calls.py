"""What formulaic has no public call for: its parser's tree, and the state that it keeps of transforms and levels."""

import math
from collections.abc import Callable
from typing import Any

from formulaic import Formula, SimpleFormula
from formulaic.parser import DefaultFormulaParser


def expanded(text: str, dot: list[str]) -> Any:
    """The formula, with ``.`` standing for these columns."""
    return Formula.from_spec(text, context={"__formulaic_variables_available__": dot})


def most_terms(text: str, dot: int) -> float:
    """A bound on the work of expanding a formula whose ``.`` is `dot` columns, found without expanding it."""
    nodes = [DefaultFormulaParser().get_ast(text)]
    size: dict[int, float] = {}
    for node in nodes:
        nodes.extend(getattr(node, "args", ()))
    for node in reversed(nodes):
        sizes = [size[id(arg)] for arg in getattr(node, "args", ())] or [1.0]
        symbol = node.operator.symbol if hasattr(node, "operator") else "+"
        if symbol == ".":
            size[id(node)] = max(dot, 1)
        elif symbol in ("**", "^"):
            power = getattr(node.args[1], "token", "")
            size[id(node)] = max(sizes[0], 2) ** min(int(power[:3]) if power.isdecimal() else 1, 20)
        else:
            size[id(node)] = min(1e9, math.prod(sizes) * (symbol not in "+-") + sum(sizes) * (symbol != ":"))
    return max(size.values())


def factors_in(formula: SimpleFormula) -> list[str]:
    """All but the numbers."""
    return [f.expr for term in formula for f in term.factors if f.eval_method.value != "literal"]


def with_state(transform: Callable[..., Any], state: dict[str, Any]) -> Callable[..., Any]:
    """A transform that keeps in `state` what it takes from the first rows that it sees."""
    return lambda *args, **options: transform(*args, **options | {"_state": state})


def unwrapped(values: Any) -> Any:
    """A transform's result, without formulaic's proxy."""
    return getattr(values, "__wrapped__", values)


def levels_in(spec: Any) -> dict[str, list]:
    """Those of each categorical factor of a design."""
    return {
        name: state["categories"] for name, (_, state) in spec.encoder_state.items() if "categories" in state
    }
