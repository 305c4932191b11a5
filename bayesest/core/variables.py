"""Estimated variables, and their places among packed columns: one column for each scalar."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from bayesest.core.arrays import Array, Arrays


@dataclass(frozen=True)
class Variable:
    name: str
    axes: dict[str, tuple] = field(hash=False)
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


def slices(sizes: dict[str, int]) -> dict[str, slice]:
    """Consecutive slices of these lengths."""
    edges = itertools.pairwise(itertools.accumulate(sizes.values(), initial=0))
    return dict(zip(sizes, itertools.starmap(slice, edges), strict=True))


def columns_of(variables: Sequence[Variable]) -> dict[str, slice]:
    return slices({v.name: math.prod(v.shape) for v in variables})


def split(variables: Sequence[Variable], packed: Array) -> Arrays:
    """Each variable's columns, in its own shape."""
    columns = columns_of(variables)
    return {v.name: packed[..., columns[v.name]].reshape(packed.shape[:-1] + v.shape) for v in variables}


def scalar_names(variables: Sequence[Variable]) -> list[str]:
    return [name for v in variables for name in v.scalar_names]
