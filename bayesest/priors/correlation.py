"""Correlation matrices: their prior, and their entries as a vector, row by row above the diagonal."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesest.core.arrays import Array, Tensor
from bayesest.core.parameter import CORRELATION, Parameter
from bayesest.core.prior import Geometry, Prior
from bayesest.priors.multivariate import Multivariate
from bayesest.priors.special import numeric

JITTER = 1e-15
"""Added to the diagonal, so that a singular matrix has a Cholesky factor whatever the rounding."""


def pairs_of(count: int) -> Array:
    """The row and the column of each of this many correlations."""
    return np.array(np.triu_indices(round((1 + np.sqrt(1 + 8 * count)) / 2), 1))


def matrix_of(correlations: Any, pairs: Array, size: int) -> Any:
    """The matrix that has these correlations at these pairs, and 0 at others. For arrays or tensors."""
    identity = np.eye(size)
    places = identity[pairs[0], :, None] * identity[pairs[1], None]
    return identity + (correlations[..., None, None] * (places + places.mT)).sum(-3)


def from_partials(partials: Any, remainders: Any, pairs: Array) -> list[Any]:
    """The correlations, from those of each pair given the earlier terms and the roots of 1 less their squares."""
    size = pairs.max() + 1
    root: list[list[Any]] = [[] for _ in range(size)]
    left = [1.0] * size
    for i, b in enumerate(pairs[1]):
        root[b].append(left[b] * partials[i])
        left[b] = left[b] * remainders[i]
    return [sum(x * y for x, y in zip([*root[a], left[a]], root[b], strict=False)) for a, b in pairs.T]


class LKJ(Multivariate):
    """The prior of Lewandowski, Kurowicka and Joe (2009): the determinant to the power ``eta - 1``."""

    in_pymc = False
    count = 0
    """Of the correlations, once the data have said."""

    def __init__(self, eta: Any) -> None:
        super().__init__("LKJ", {"eta": numeric("The eta of LKJ", eta, (0,), 0)})

    @property
    def geometry(self) -> Geometry:
        power = float(self["eta"]) - 1
        return Geometry(-1, 1, power, power, np.inf)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.count,) if self.count else ()

    @property
    def skeleton(self) -> tuple:
        return *super().skeleton, self.count

    def suits(self, parameter: Parameter) -> bool:
        return parameter.domain is CORRELATION

    def broadcast(self, shape: tuple[int, ...]) -> Prior:
        sized = LKJ(float(self["eta"]))
        vars(sized)["count"] = shape[0]
        return sized

    def _shapes(self, eta: Any) -> Any:
        """Each partial correlation is a symmetric Beta on -1 to 1, with this shape."""
        pairs = pairs_of(self.count)
        return eta + (pairs.max() - 1 - pairs[0]) / 2

    def logp(self, value: Tensor, numbers: Iterator[Tensor]) -> Tensor:
        pairs, shapes = pairs_of(self.count), self._shapes(eta := next(numbers))
        constant = ((2 * shapes - 1) * np.log(2) + 2 * pt.gammaln(shapes) - pt.gammaln(2 * shapes)).sum()
        matrix = matrix_of(value, pairs, pairs.max() + 1) + JITTER * np.eye(pairs.max() + 1)
        return 2 * (eta - 1) * pt.log(pt.diagonal(pt.linalg.cholesky(matrix))).sum() - constant

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        shapes = self._shapes(self["eta"])[:, None]
        partials = 2 * rng.beta(shapes, shapes, (self.count, size)) - 1
        return np.transpose(from_partials(partials, np.sqrt(1 - partials**2), pairs_of(self.count)))
