"""One data set's likelihood with its group effects integrated out, in the family's own parameters."""

import math
import secrets
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pytensor.tensor as pt

from bayesest.backends.batched import Batched
from bayesest.builder.groups.covariance import Grouping
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors, chunks
from bayesest.core.threads import in_threads
from bayesest.core.variables import slices
from bayesest.inference.latent.integral import Integral, Point

BLOCK = 2**18
"""Points are taken a few at a time, so that their arrays hold about this many numbers."""
_alive: "WeakValueDictionary[float, Marginal]" = WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class Marginal:
    """Graphs hold only numbers, and serve every data set of one structure. So they know it by its `handle`."""

    integral: Integral
    groupings: list[Grouping]
    """In the design's order."""
    shapes: dict[str, tuple[int, ...]]
    """Of every parameter."""
    handle: float

    @staticmethod
    def of(integral: Integral, groupings: list[Grouping], shapes: dict, handle: float = 0) -> "Marginal":
        handle = handle or float(secrets.randbits(52) + 1)
        return _alive.setdefault(handle, Marginal(integral, groupings, shapes, handle))

    @staticmethod
    def under(handle: float) -> "Marginal":
        return _alive[handle]

    def __reduce__(self) -> tuple:
        return Marginal.of, (self.integral, self.groupings, self.shapes, self.handle)

    def split(self, vector: Any) -> dict[str, Any]:
        """The parameters in the input of `loglik`: a tensor, or an array with a leading axis."""
        spans = slices({"": 1} | {n: math.prod(s) for n, s in self.shapes.items()})
        lead = (-1,) * (vector.ndim - 1)
        return {
            name: vector[..., spans[name]].reshape((*lead, *shape))
            for name, shape in self.shapes.items()
            if math.prod(shape)
        }

    def point(self, values: dict[str, Any], whitenings: list[Any] | None = None) -> Point:
        whitenings = whitenings or [factor.whitening for factor in self.integral.design.factors]
        own = {"coef", *(p.name for g in self.groupings for p in (g.sd, g.corr))}
        covariances = [
            w @ g.covariance(values) @ w.T for g, w in zip(self.groupings, whitenings, strict=True)
        ]
        return Point(values["coef"], covariances, {n: values[n] for n in self.shapes if n not in own})

    def evaluate(self, vectors: Array, gradient: bool) -> tuple[Array, Array]:
        values = self.split(vectors)
        value, slope = self.integral.loglik(self.point(values), gradient)
        if slope is None:
            return value, 0 * vectors
        named: Arrays = {"coef": slope.coef} | slope.others
        for grouping, factor, own in zip(
            self.groupings, self.integral.design.factors, slope.covariances, strict=True
        ):
            named |= grouping.gradients(values, factor.whitening.T @ own @ factor.whitening)
        return value, np.column_stack([0 * value, *(named.get(name, 0 * x) for name, x in values.items())])


def _by_handle(vectors: Array, gradient: bool) -> tuple[Array, Array]:
    if len(vectors) != 1:
        return _at_many(vectors, gradient)
    value, slope = _at_one(tuple(vectors.ravel()), gradient)
    return value.copy(), slope.copy()


@lru_cache(maxsize=1)
def _at_one(vector: tuple[float, ...], gradient: bool) -> tuple[Array, Array]:
    """Each optimiser asks again for the point at which it starts, or at which the one before it ended."""
    return _at_many(np.array([vector]), gradient)


def _at_many(vectors: Array, gradient: bool) -> tuple[Array, Array]:
    value, slope = np.full(len(vectors), np.nan), np.full(vectors.shape, np.nan)
    usable = np.isfinite(vectors).all(1)
    for handle in np.unique(vectors[usable, 0]):
        marginal, rows = Marginal.under(handle), np.flatnonzero(usable & (vectors[:, 0] == handle))
        parts = [vectors[rows[part]] for part in chunks(len(rows), marginal.integral.cost, BLOCK)]
        found = in_threads(partial(marginal.evaluate, gradient=gradient), parts)
        value[rows], slope[rows] = map(np.concatenate, zip(*found, strict=True))
    return value, slope


def loglik(handle: Tensor, values: Tensors) -> Tensor:
    """`values` are every parameter's, in the order of the marginal's shapes."""
    return Batched(_by_handle)(pt.concatenate([x if x.ndim else x[None] for x in (handle, *values.values())]))
