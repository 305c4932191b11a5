"""Users' functions of the parameters, evaluated at packed values."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError, listed, unknown
from bayesest.core.labels import are_positions
from bayesest.core.threads import quietly
from bayesest.core.variables import Variable, split

_CHECKED = 12
"""At this many rows, a function's answer for all rows at once is compared with its answer for each alone."""


class ParameterFunction:
    """A function whose arguments name parameters, and which gives a number or several."""

    def __init__(
        self, function: Callable[..., Any], variables: Sequence[Variable], known: Mapping[str, Any]
    ) -> None:
        if not callable(function):
            raise ModelError(
                f"Expected a function of the parameters, such as lambda p: p > 0.5, not {function!r:.60}."
            )
        names = [*(v.name for v in variables), *known]
        signature = inspect.signature(function).parameters.values()
        for parameter in signature:
            if (
                parameter.name not in names
                and parameter.default is parameter.empty
                and parameter.kind != parameter.VAR_KEYWORD
            ):
                raise ModelError(unknown("parameter", parameter.name, names))
        if all(parameter.kind != parameter.VAR_KEYWORD for parameter in signature):
            names = [parameter.name for parameter in signature]
        self._function, self._variables = function, variables
        self.used = [v for v in variables if v.name in names]
        self._known = {name: known[name] for name in known if name in names}

    def at(self, packed: Array) -> Any:
        """Its answer, as it gives it, at one set of values."""
        values = split(self._variables, packed)
        arguments = {v.name: v.labelled(values[v.name]) if v.axes else values[v.name][()] for v in self.used}
        with np.errstate(all="ignore"):
            return self._function(**arguments, **self._known)

    def variable(self, name: str, packed: Array) -> Variable:
        """Its answer's shape and labels, as they are at one set of values."""
        answer = self.at(packed)
        labels = answer.axes if isinstance(answer, pd.Series | pd.DataFrame) else map(range, np.shape(answer))
        return Variable(name, {f"{name}_dim_{i}": tuple(axis) for i, axis in enumerate(labels)})

    def __call__(self, packed: Array) -> Array:
        """Its answers, with a row for each row of `packed`. All rows are first tried at once."""

        def singly(rows: Array) -> Array:
            answers = [np.ravel(np.asarray(self.at(row), dtype=float)) for row in rows]
            if len({len(answer) for answer in answers}) > 1:
                raise ModelError(
                    "The function must give equally many numbers for each set of parameter values."
                )
            return np.array(answers)

        if len(packed) <= _CHECKED:
            return singly(packed)
        rows, values = np.linspace(0, len(packed) - 1, _CHECKED).astype(int), split(self._variables, packed)
        expected = singly(packed[rows])
        for by_label in (True, False):  # The first suits ``coef["x"]``, and the second ``p.max()``.
            # It may be written for single values.
            with suppress(Exception), quietly(), np.errstate(all="ignore"):
                columns = {v.name: _all_at_once(v, values[v.name], by_label) for v in self.used}
                result = np.asarray(self._function(**columns, **self._known), dtype=float)
                result = (result if by_label else result.T).reshape(len(packed), -1)
                if result[rows].shape == expected.shape and np.allclose(
                    result[rows], expected, rtol=1e-9, atol=0, equal_nan=True
                ):
                    return result
        return singly(packed)


def _all_at_once(variable: Variable, values: Array, by_label: bool) -> Any:
    """Many values of a variable. A vector's are a frame with a column for each label, or else for each value."""
    if not variable.axes:
        return values.copy()
    frame = pd.DataFrame(values, columns=next(iter(variable.axes.values())))
    return frame if by_label else frame.T


def probability_of(holds: Array) -> float:
    """The share of the draws at which a function answered true."""
    if holds.shape[1] != 1 or not np.isin(holds, (0, 1)).all():
        raise ModelError("The function must answer true or false, once, as lambda p: p > 0.5 does.")
    return float(holds.mean())


def in_order(name: str, value: Any, axes: Sequence[tuple]) -> Any:
    """A user's vector or matrix, with any labels in the order of its axes."""
    if not axes or not isinstance(value, dict | pd.Series | pd.DataFrame):
        return value
    if all(label in value for label in axes[-1]):
        columns = (in_order(name, value[label], axes[:-1]) for label in axes[-1])
        return np.stack(np.broadcast_arrays(*columns), axis=-1)
    if are_positions(value.keys()) or are_positions(axes[-1]):
        return value
    raise ModelError(f"{name} has the labels {listed(value.keys())}, where {listed(axes[-1])} are needed.")


def broadcast_values(
    variables: Sequence[Variable], given: Mapping[str, Any], lead: tuple[int, ...] = ()
) -> Array:
    """A user's values of the variables, packed. Leading axes broadcast, and labelled elements are put in order."""
    values = {}
    for v in variables:
        if v.name not in given:
            raise ModelError(f"loglik needs a value for {v.name}.")
        value = in_order(v.name, given[v.name], list(v.axes.values()))
        with suppress(TypeError, ValueError):
            values[v] = np.asarray(value, dtype=float)
        if v not in values or values[v].shape[values[v].ndim - len(v.shape) :] != v.shape:
            raise ModelError(f"{v.name} must be numbers for {', '.join(v.scalar_names[:20])}.")
    lead = np.broadcast_shapes(lead, *(x.shape[: x.ndim - len(v.shape)] for v, x in values.items()))
    return np.concatenate(
        [np.broadcast_to(x, lead + v.shape).reshape(*lead, -1) for v, x in values.items()], axis=-1
    )
