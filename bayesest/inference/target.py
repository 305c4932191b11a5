"""A log density over a vector of coordinates, in the forms that optimisers and samplers call."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError
from pytensor.graph import Constant, ancestors, vectorize_graph
from pytensor.scan.op import Scan

from bayesest.backends.evaluator import Evaluator, stabilised
from bayesest.backends.program import Program
from bayesest.core.arrays import CACHE_SIZED, TINY, Array, Arrays, Tensor, Tensors, chunks, members
from bayesest.core.threads import building_graphs, in_threads

type ArrayFunction = Callable[..., list[Array]]

ONLY = np.zeros(1, dtype=int)
"""The rows of a batch of one."""
_NEAR = 1e-16
"""Some gradients are 0 / 0 at or very near 0, as a SkewNormal's is. They are then taken this far aside."""
_DIFFERENCE = 1e-5
"""The relative step that stands in for a missing gradient: about the cube root of the rounding error."""
_MOST_AT_ONCE = 128
"""A wide design does not fit in the cache, so up to this many points share each pass over it."""
_LOG_ROUNDING = 2e-15
"""A change in a log or a logit that is sure to change the value: a few units in its last place."""


class Density:
    """The graphs of a log density and of the variables' values, with evaluators built on demand."""

    native: Any = None
    """Its machine code, once NUTS has needed that."""

    def __init__(self, point: Tensor, inputs: Tensors, logp: Tensor, values: Tensor, own_code: bool) -> None:
        self.point, self.own_code = point, own_code
        self.whitened = point.type.shape[0]
        """The number of leading coordinates that samplers whiten. Any others are standardised already."""
        self.logp, self.values = stabilised(logp), values
        used = set(ancestors([self.logp, values]))
        self.inputs = {name: variable for name, variable in inputs.items() if variable in used}
        self.length = max((np.size(x.data) for x in used if isinstance(x, Constant)), default=1)
        """The size of the largest array that is built in."""

    @cached_property
    @building_graphs()
    def gradient(self) -> Tensor | None:
        """None if some operation has no derivative."""
        with suppress(NotImplementedError, NullTypeGradError):
            return pt.grad(self.logp, self.point, disconnected_inputs="ignore")
        return None

    @cached_property
    @building_graphs()
    def single(self) -> ArrayFunction:
        """The log density and its gradient at one point."""
        inputs = [self.point, *self.inputs.values()]
        if self.gradient is not None:
            return Evaluator(inputs, [self.logp, self.gradient])
        logp = Evaluator(inputs, [self.logp])

        def by_differences(x: Array) -> list[Array]:
            steps = _DIFFERENCE * np.maximum(np.abs(x), 1)
            rises = [logp(x + step)[0] - logp(x - step)[0] for step in np.diag(steps)]
            return [logp(x)[0], np.array(rises) / (2 * steps)]

        return by_differences

    def _vectorized(self, output: Tensor, gradient: bool) -> Evaluator:
        points = pt.tensor(shape=(None, None, *self.point.type.shape))
        inputs = {x: pt.tensor(shape=(None, 1, *x.type.shape), dtype=x.dtype) for x in self.inputs.values()}
        many = vectorize_graph(output, {self.point: points, **inputs})
        gradients = [pt.grad(many.sum(), points, disconnected_inputs="ignore")] if gradient else []
        return Evaluator([points, *inputs.values()], [many, *gradients])

    @building_graphs()
    def _many(self, output: Tensor, gradient: bool = False) -> ArrayFunction:
        """A function of points with the axes (member, point, coordinate)."""
        if self.own_code:
            return self._vectorized(output, gradient)
        one = self.single if gradient else Evaluator([self.point], [output])

        def loop(points: Array) -> list[Array]:
            results = zip(*map(one, points.reshape(-1, points.shape[-1])), strict=True)
            return [np.reshape(each, points.shape[:2] + np.shape(each[0])) for each in results]

        # Not every operation can be vectorised, and those that cannot fail in many ways.
        with suppress(Exception):
            many = self._vectorized(output, gradient)
            trial = np.random.default_rng(0).uniform(0.1, 0.9, (2, 3, *self.point.type.shape))
            pairs = zip(many(trial), loop(trial), strict=True)
            if all(a.shape == b.shape and np.allclose(a, b, equal_nan=True) for a, b in pairs):
                return many
        return loop

    @cached_property
    def logps(self) -> ArrayFunction:
        return self._many(self.logp)

    @property
    def is_vectorised(self) -> bool:
        """Whether many points cost little more than their arithmetic."""
        ops = (x.owner.op for x in ancestors([self.logp]) if x.owner)
        return isinstance(self.logps, Evaluator) and not any(isinstance(op, Scan) for op in ops)

    @cached_property
    def gradients(self) -> ArrayFunction:
        return self._many(self.logp, gradient=True)

    @cached_property
    def packed(self) -> ArrayFunction:
        return self._many(self.values)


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
    tie_breaks: Array = field(default=np.nan, kw_only=True)
    """With the axes (member, coordinate): where a coordinate stays if the density is level there, or NaN."""

    scales: Array = field(default=np.nan, kw_only=True)
    """Likewise: a rough error for a coordinate along which the curvature changes within a few of those, or NaN."""

    @classmethod
    def unbounded(cls, density: Density, arrays: Arrays, size: int) -> "Target":
        """Over `size` plain coordinates, with no box and no kinks."""
        end = np.full(size, np.inf)
        return cls(density, arrays, -end[None], end[None], -end, end, np.empty((1, size, 0)))

    @classmethod
    def like(cls, target: "Target", **own: Any) -> Self:
        """A subclass's copy of a target, given the subclass's `own` fields."""
        return cls(**{each.name: getattr(target, each.name) for each in fields(target)}, **own)

    @property
    def curved(self) -> Array:
        """Which coordinates are logs or logits, whose natural scale is 1."""
        return np.isfinite(self.floor)

    @cached_property
    def length(self) -> int:
        """The longest axis of the data: roughly the cost of one point."""
        lengths = (max(self.arrays[name].shape[1:], default=1) for name in self.density.inputs)
        return max(self.density.length, *lengths, 1)

    def member(self, row: int) -> list[Array]:
        """One member's inputs."""
        return [
            np.array(members(self.arrays[name], np.array([row]))[0], order="C")
            for name in self.density.inputs
        ]

    @cached_property
    def _fixed(self) -> Callable[[ArrayFunction], Program | None]:
        """A function with the data built in, if there is one data set."""
        arrays = [self.arrays[name][:, None] for name in self.density.inputs]
        is_alone = all(len(x) == 1 for x in arrays)
        return cache(lambda f: f.fixing(*arrays) if is_alone and isinstance(f, Evaluator) else None)

    def _run(self, function: ArrayFunction, points: Array, rows: Array, cost: int) -> list[Array]:
        cost = max(cost, points.shape[2])
        if fixed := self._fixed(function):
            every = points.reshape(1, -1, points.shape[2])
            budget = max(CACHE_SIZED, cost * min(points.shape[2] // 4, _MOST_AT_ONCE))
            parts = in_threads(fixed, [every[:, part] for part in chunks(every.shape[1], cost, budget)])
            joined = (np.concatenate(output, axis=1) for output in zip(*parts, strict=True))
            return [x.reshape(points.shape[:2] + x.shape[2:]) for x in joined]
        blocks = []
        for some in chunks(len(rows), points.shape[1] * cost):
            arrays = [members(self.arrays[name], rows[some])[:, None] for name in self.density.inputs]
            parts = [function(points[some, part], *arrays) for part in chunks(points.shape[1], cost)]
            blocks.append([np.concatenate(output, axis=1) for output in zip(*parts, strict=True)])
        return [np.concatenate(output) for output in zip(*blocks, strict=True)]

    def logp(self, points: Array, rows: Array) -> Array:
        """The log density at points with the axes (row, point, coordinate); -inf where undefined."""
        [logp] = self._run(self.density.logps, points, rows, self.length)
        return np.where(np.isfinite(logp), logp, -np.inf)

    def logp_and_gradient(self, points: Array, rows: Array) -> tuple[Array, Array]:
        """The density is -inf where either is undefined."""
        logp, gradient = self._run(self.density.gradients, points, rows, self.length)
        defined = np.isfinite(logp) & np.isfinite(gradient).all(-1)
        if not defined.all() and (lost := np.isfinite(logp) & ~defined & (abs(points) < _NEAR).any(-1)).any():
            beside = np.copysign(np.maximum(abs(points[lost]), _NEAR), points[lost])[:, None]
            gradient = gradient.copy()
            _, found = self._run(self.density.gradients, beside, rows[lost.nonzero()[0]], self.length)
            gradient[lost] = found[:, 0]
            defined = np.isfinite(logp) & np.isfinite(gradient).all(-1)
        return np.where(defined, logp, -np.inf), np.where(defined[..., None], gradient, 0)

    def values(self, points: Array, rows: Array) -> Array:
        """The packed values at the points."""
        return self._run(self.density.packed, points, rows, 1)[0]

    def logp_and_gradient_each(self, points: Array, rows: Array) -> tuple[Array, Array]:
        """At one point for each row."""
        logp, gradient = self.logp_and_gradient(points[:, None], rows)
        return logp[:, 0], gradient[:, 0]

    def logp_at(self, points: Array) -> Array:
        """For the first member, at points with the axes (point, coordinate)."""
        return self.logp(points[None], ONLY)[0]

    def values_at(self, points: Array) -> Array:
        return self.values(points[None], ONLY)[0]

    def nudge(self, coordinates: Array) -> Array:
        """A distance that takes a point just clear of a wall or a kink, whatever the rounding."""
        return np.maximum(
            8 * np.spacing(np.abs(np.nan_to_num(coordinates, posinf=0, neginf=0))),
            np.where(self.curved, _LOG_ROUNDING, TINY),
        )
