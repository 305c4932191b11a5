"""A log density over unconstrained coordinates, in the forms that optimisers and samplers call."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import ancestors, vectorize_graph

from bayesest.core.arrays import Array, Arrays, Tensor, Tensors, chunks
from bayesest.core.evaluator import Evaluator
from bayesest.core.threads import building_graphs
from bayesest.inference.problem import members

ONLY = np.zeros(1, dtype=int)
"""The rows of a batch of one."""


class Density:
    """The graphs of a log density and of the parameters' values, with evaluators built on demand."""

    native: Any = None
    """Its machine code, once NUTS has needed that."""

    def __init__(
        self, point: Tensor, inputs: Tensors, logp: Tensor, values: Tensor, vectorise: bool = True
    ) -> None:
        self.point, self.vectorise = point, vectorise
        self.logp, self.values = rewrite_pregrad(logp), values
        used = set(ancestors([self.logp, values]))
        self.inputs = {name: variable for name, variable in inputs.items() if variable in used}

    @building_graphs()
    def _many(self, output: Tensor, gradient: bool = False) -> Callable[..., list[Array]]:
        """An evaluator of points with the axes (member, point, coordinate)."""
        if not self.vectorise:
            one = self.single if gradient else Evaluator([self.point], [output])

            def loop(points: Array) -> list[Array]:
                results = zip(*map(one, points.reshape(-1, points.shape[-1])), strict=True)
                return [np.reshape(each, points.shape[:2] + np.shape(each[0])) for each in results]

            return loop
        points = pt.tensor(shape=(None, None, *self.point.type.shape))
        inputs = {x: pt.tensor(shape=(None, 1, *x.type.shape)) for x in self.inputs.values()}
        many = vectorize_graph(output, {self.point: points, **inputs})
        return Evaluator(
            [points, *inputs.values()], [many, pt.grad(many.sum(), points)] if gradient else [many]
        )

    @cached_property
    def heights(self) -> Callable[..., list[Array]]:
        return self._many(self.logp)

    @cached_property
    def slopes(self) -> Callable[..., list[Array]]:
        return self._many(self.logp, gradient=True)

    @cached_property
    def packed(self) -> Callable[..., list[Array]]:
        return self._many(self.values)

    @property
    def gradient(self) -> Tensor:
        return pt.grad(self.logp, self.point, disconnected_inputs="ignore")

    @cached_property
    @building_graphs()
    def single(self) -> Evaluator:
        """The height and slope at one point."""
        return Evaluator([self.point, *self.inputs.values()], [self.logp, self.gradient])


@dataclass(frozen=True)
class Target:
    """A density with a batch of data, and the box in which to look."""

    density: Density
    arrays: Arrays
    lower: Array
    upper: Array
    """The box, with the axes (member, coordinate)."""
    floor: Array
    ceiling: Array
    """The coordinates that stand for the ends of each domain. Infinite for a plain coordinate."""
    kinks: Array
    """Where the density has corners, with the axes (member, coordinate, kink), padded with NaN."""

    @property
    def curved(self) -> Array:
        """Which coordinates are logs or logits, whose natural scale is 1."""
        return np.isfinite(self.floor)

    @cached_property
    def length(self) -> int:
        """The longest axis of the data: roughly the cost of one point."""
        return max((max(self.arrays[name].shape[1:], default=1) for name in self.density.inputs), default=1)

    def member(self, row: int) -> list[Array]:
        """One member's inputs."""
        return [
            np.array(members(self.arrays[name], np.array([row]))[0], order="C")
            for name in self.density.inputs
        ]

    def _run(
        self, evaluator: Callable[..., list[Array]], points: Array, rows: Array, cost: int
    ) -> list[Array]:
        blocks = []
        cost = max(cost, points.shape[2])
        for some in chunks(len(rows), points.shape[1] * cost):
            arrays = [members(self.arrays[name], rows[some])[:, None] for name in self.density.inputs]
            parts = [evaluator(points[some, part], *arrays) for part in chunks(points.shape[1], cost)]
            blocks.append([np.concatenate(output, axis=1) for output in zip(*parts, strict=True)])
        return [np.concatenate(output) for output in zip(*blocks, strict=True)]

    def height(self, points: Array, rows: Array) -> Array:
        """The log density at points with the axes (row, point, coordinate); -inf where undefined."""
        [height] = self._run(self.density.heights, points, rows, self.length)
        return np.where(np.isfinite(height), height, -np.inf)

    def slope(self, points: Array, rows: Array) -> tuple[Array, Array]:
        """The log density and its gradient. The density is -inf where either is undefined."""
        height, slope = self._run(self.density.slopes, points, rows, self.length)
        defined = np.isfinite(height) & np.isfinite(slope).all(-1)
        return np.where(defined, height, -np.inf), np.where(defined[..., None], slope, 0)

    def values(self, points: Array, rows: Array) -> Array:
        """The packed parameter values at the points."""
        return self._run(self.density.packed, points, rows, 1)[0]

    def nudge(self, coordinates: Array) -> Array:
        """A distance that takes a point just clear of a wall or a kink, whatever the rounding."""
        return np.maximum(
            8 * np.spacing(np.abs(np.nan_to_num(coordinates, posinf=0, neginf=0))),
            np.where(self.curved, 2e-15, 1e-150),
        )
