"""A prior for an angle: one on the line, wrapped around the circle."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pytensor.tensor as pt

from bayesest.core.arrays import Array, Tensor
from bayesest.core.prior import LIGHT_TAILED, Geometry
from bayesest.priors.composite import Composite

_TURNS = 2 * np.pi * np.arange(-20, 21)
"""Those summed over, around its centre. A prior that is wider is uniform on the circle anyway."""


class Wrapped(Composite):
    """Its density repeats with each turn, so its parameter must be confined to one."""

    @cached_property
    def geometry(self) -> Geometry:
        inner = self["dist"].geometry
        return replace(LIGHT_TAILED, centres=inner.centres, scale=min(inner.scale, 1))

    def numbers(self) -> Iterator[Array]:
        inner = self["dist"].geometry
        yield from np.array([[inner.lower], [inner.centres[0]], [inner.upper]])
        yield from self["dist"].numbers()

    def logp(self, value: Tensor, numbers: Iterator[Tensor]) -> Tensor:
        lower, centre, upper = (next(numbers) for _ in range(3))
        nearest = value - 2 * np.pi * pt.floor((value - centre) / (2 * np.pi) + 0.5)
        images = nearest[..., None] + _TURNS
        inside = (images >= lower) & (images < upper)
        logps = pt.switch(inside, self["dist"].logp(pt.switch(inside, images, centre), numbers), -np.inf)
        largest = pt.maximum(logps.max(-1), np.finfo(float).min)
        return largest + pt.log(pt.exp(logps - largest[..., None]).sum(-1))

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        return self["dist"].draw(rng, size)

    def __repr__(self) -> str:
        return repr(self["dist"])
