"""Packed columns under their names and labels, and users' functions of them."""

import inspect
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError, unknown
from bayesest.core.threads import quietly
from bayesest.inference.problem import Problem


@dataclass(frozen=True)
class Variable:
    """An estimated parameter."""

    name: str
    axes: dict[str, tuple]
    """The labels along each of its dims."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    @property
    def scalar_names(self) -> list[str]:
        cells = itertools.product(*self.axes.values())
        return [f"{self.name}[{', '.join(map(str, cell))}]" for cell in cells] if self.axes else [self.name]

    def labelled(self, value: Array) -> Any:
        """A float, a Series or a DataFrame."""
        if len(self.axes) == 1:
            return pd.Series(value, *self.axes.values(), name=self.name, copy=True)
        return pd.DataFrame(value, *self.axes.values(), copy=True) if len(self.axes) == 2 else value.tolist()


def variables_of(problem: Problem) -> list[Variable]:
    variables = []
    for u in problem.unknowns:
        axes = {dim: problem.labels[dim] for dim in u.parameter.dims}
        variables.append(
            Variable(
                u.name, {d: tuple(a[i] for i in u.free) for d, a in axes.items()} if len(axes) == 1 else axes
            )
        )
    return variables


def split(variables: Sequence[Variable], packed: Array) -> dict[str, Array]:
    """Each variable's columns, in its own shape."""
    parts = np.split(packed, np.cumsum([np.prod(v.shape, dtype=int) for v in variables])[:-1], axis=-1)
    return {
        v.name: part.reshape(packed.shape[:-1] + v.shape) for v, part in zip(variables, parts, strict=True)
    }


def coordinate(labels: Sequence[Any]) -> Array:
    """Labels in a form that xarray and netCDF take: numbers if they all are, else text."""
    numeric = all(isinstance(label, int | float) and not isinstance(label, bool) for label in labels)
    return np.array(labels if numeric else [str(label) for label in labels])


def dataset(variables: Sequence[Variable], packed: Array) -> xr.Dataset:
    """Draws with the axes (chain, draw, column), as ArviZ holds them."""
    values = split(variables, packed)
    coords = {dim: coordinate(labels) for v in variables for dim, labels in v.axes.items()}
    coords |= {"chain": np.arange(packed.shape[0]), "draw": np.arange(packed.shape[1])}
    return xr.Dataset({v.name: (("chain", "draw", *v.axes), values[v.name]) for v in variables}, coords)


def evaluate(
    function: Callable[..., Any], variables: Sequence[Variable], packed: Array, known: Mapping[str, Any]
) -> Array:
    """A function of one set of parameter values, at each row of `packed`.

    It is first tried on all rows at once, and that answer is kept if it agrees at a few of them.
    """
    if not callable(function):
        raise ModelError(
            f"Expected a function of the parameters, such as lambda p: p > 0.5, not {function!r:.60}."
        )
    signature, values = inspect.signature(function).parameters.values(), split(variables, packed)
    names = [*values, *known]
    for parameter in signature:
        if (
            parameter.name not in names
            and parameter.default is parameter.empty
            and parameter.kind != parameter.VAR_KEYWORD
        ):
            raise ModelError(unknown("parameter", parameter.name, names))
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in signature):
        names = [parameter.name for parameter in signature]
    used, fixed = (
        [v for v in variables if v.name in names],
        {name: known[name] for name in known if name in names},
    )

    def at(row: int) -> float:
        arguments = {v.name: v.labelled(values[v.name][row]) if v.axes else values[v.name][row] for v in used}
        result = np.asarray(function(**arguments, **fixed), dtype=float)
        if result.size != 1:
            raise ModelError(
                f"The function must give one number for each set of parameter values, not {result.size}."
            )
        return result.item()

    with np.errstate(all="ignore"):
        probes = np.linspace(0, len(packed) - 1, 12).astype(int)
        expected = [at(row) for row in probes]
        try:
            columns = {
                v.name: pd.DataFrame(values[v.name], columns=next(iter(v.axes.values())))
                if v.axes
                else values[v.name].copy()
                for v in used
            }
            with quietly():
                result = np.asarray(function(**columns, **fixed), dtype=float)
            if result.shape == (len(packed),) and np.allclose(
                result[probes], expected, rtol=1e-9, atol=0, equal_nan=True
            ):
                return result
        except Exception:  # It was written for single values.
            pass
        return np.array([at(row) for row in range(len(packed))])
