"""Turn the commands' text into models, values and decisions. None of it is run as Python."""

import ast
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from inspect import Parameter, Signature
from keyword import iskeyword
from typing import Any

import pandas as pd

from bayesest.core.errors import ModelError, unknown
from bayesest.core.syntax import tree_of
from bayesest.data.expression import COMPARISONS, Expression
from bayesest.models.base import Model
from bayesest.models.text import parse_model
from bayesest.priors.grammar import Call, parse
from bayesest.studies.censoring import AfterFailures

_ELEMENT = re.compile(r"(\w+)\[((?:[^\[\]]|\[[^\[\]]*\])*)\]")
"""An element as results name it: ``coef[x]``, ``coef[arm[T.placebo]]`` or ``cov[a, b]``."""


def labelled_models(texts: Iterable[str]) -> dict[str, Model]:
    """Models written as ``MODEL`` or ``LABEL=MODEL``."""
    models = {}
    for text in texts:
        match = re.fullmatch(r"([^(]+)=([^=(]+(?:\(.*)?)", text, re.DOTALL)
        label, written = match.groups() if match else (text, text)
        if label.strip() in models:
            raise ModelError(f"{label!r} is given twice. Give each model its own label, as in flat=Normal().")
        models[label.strip()] = parse_model(written)
    return models


def numbers(option: str, texts: Iterable[str]) -> list[Any]:
    """Numbers separated by commas."""
    values = [value for text in texts for value in parse(f"[{text.strip('[] ')}]")]
    if not all(isinstance(value, int | float) for value in values):
        raise ModelError(f"{option} takes numbers separated by commas, not {' '.join(texts)!r}.")
    return values


def truth_from(texts: tuple[str, ...]) -> Any:
    """``prior``, or values written as ``NAME=VALUE``, one or several to a text."""
    if texts in ((), ("prior",)):
        return texts[0] if texts else None
    truth = {}
    for text in texts:
        for part in re.split(r",(?=\s*\w+\s*=)", text):
            name, equals, written = part.partition("=")
            if not equals or not written.strip() or isinstance(value := parse(written), Call | str):
                raise ModelError(f"--truth takes NAME=VALUE, as in p=0.1, or the word prior; not {text!r}.")
            truth[name.strip()] = value
    return truth


def functions_from(options: dict[str, Any]) -> dict[str, Any]:
    """Take out the options that both kinds of study turn into functions."""
    text = options.pop("decision")
    return {
        "estimands": _estimands(options.pop("estimand")),
        "decision": None if text is None else Decision(text),
    }


def _estimands(texts: Iterable[str]) -> dict[str, "Quantity"]:
    """Functions written as ``NAME=ARITHMETIC``."""
    found = {}
    for text in texts:
        name, _, written = (part.strip() for part in text.partition("="))
        if not (name and written) or written.startswith("=") or name[-1] in "<>!" or name in found:
            raise ModelError(
                f'--estimand takes a new NAME=ARITHMETIC, as in "odds=p / (1 - p)"; not {text!r:.100}.'
            )
        found[name] = Quantity(written)
    return found


def censoring(text: str | None) -> Any:
    """A time, ``AfterFailures(...)`` or a model."""
    if text is None:
        return None
    if not isinstance(value := parse(text), Call):
        return value
    if value.name.lower() != "afterfailures":
        return parse_model(text)
    try:
        return AfterFailures(*value.args, **value.kwargs)
    except TypeError:
        raise ModelError(
            f"Write AfterFailures(0.8) or AfterFailures(10, removals=[2, 2]), not {text!r:.100}."
        ) from None


class Quantity:
    """Arithmetic on the parameters, such as ``exp(coef[x])``, as a function of them."""

    def __init__(self, text: str) -> None:
        self.__name__ = self.__doc__ = text  # How results word it.
        self._elements: dict[str, tuple[str, str]] = {}
        self._names: dict[str, None] = {}

        def stand_in(match: re.Match[str]) -> str:
            self._elements[name := f"_element_{len(self._elements)}"] = match[1], match[2].strip("'\" ")
            return name

        self._function = self._parsed(tree_of(_ELEMENT.sub(stand_in, text).replace("^", "**")))
        self.__signature__ = Signature([Parameter(name, Parameter.KEYWORD_ONLY) for name in self._names])

    def __call__(self, /, **parameters: Any) -> Any:
        return self._function(parameters)

    def _parsed(self, node: ast.expr) -> Callable[[Mapping[str, Any]], Any]:
        return self._arithmetic(node)

    def _arithmetic(self, node: ast.expr) -> Callable[[Mapping[str, Any]], Any]:
        expression = Expression(ast.unparse(node))
        for name in expression.names:
            if not (parameter := self._elements.get(name, (name,))[0]).isidentifier() or iskeyword(parameter):
                raise ModelError(f"{parameter!r:.60} is not the name of a parameter.")
            self._names[parameter] = None
        return lambda values: expression({name: self._value(name, values) for name in expression.names})

    def _value(self, name: str, values: Mapping[str, Any]) -> Any:
        name, label = self._elements.get(name, (name, None))
        value = values[name]
        if label is None:
            return value
        elements = {str(key): item for key, item in value.items()} if hasattr(value, "items") else {}
        if isinstance(value, pd.DataFrame) and value.index.equals(value.columns):  # A matrix, not draws.
            elements = {f"{row}, {column}": value[column][row] for row in value.index for column in value}
        if label not in elements:
            raise ModelError(unknown(f"element of {name}", label, elements))
        return elements[label]


class Decision(Quantity):
    """A statement about the parameters, such as ``0 < coef[x] < 1 and sigma < 2``."""

    def _parsed(self, node: ast.expr) -> Callable[[Mapping[str, Any]], Any]:
        match node:
            case ast.BoolOp(op=op, values=nodes):
                parts = [self._parsed(each) for each in nodes]
                join = operator.and_ if isinstance(op, ast.And) else operator.or_
                return lambda values: reduce(join, (part(values) for part in parts))
            case ast.Compare(left=left, ops=ops, comparators=rest) if {*map(type, ops)} <= {*COMPARISONS}:
                sides = [self._arithmetic(side) for side in (left, *rest)]

                def compare(values: Mapping[str, Any]) -> Any:
                    x = [side(values) for side in sides]
                    return reduce(
                        operator.and_, (COMPARISONS[type(op)](*x[i : i + 2]) for i, op in enumerate(ops))
                    )

                return compare
        raise ModelError(f'--decision must be a comparison, such as "p > 0.5", not {self.__name__!r:.100}.')
