"""The mean over draws of a smooth function of one or two arguments, from its values on a small Chebyshev grid.

Interpolating the function and averaging the interpolant is a weighted sum over the grid. The highest coefficients
of the interpolant estimate its error (Trefethen, Approximation Theory and Approximation Practice, 2013).
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.polynomial import chebyshev

from bayesest.core.arrays import Array, Arrays, chunks

_LOG_RANGE = 10
"""Positive draws within this factor of each other are interpolated in their logs."""


@dataclass(frozen=True)
class Grid:
    """Its arrays have the axes (row, node)."""

    args: Arrays
    weights: Array
    highest: Array
    """The map from a function's values to its coefficients of the two highest degrees."""

    def error(self, values: Array) -> Array:
        """Of the interpolant of each row of values."""
        return np.abs(values @ self.highest.T).sum(1)


def grid_over(draws: Arrays, size: int) -> Grid:
    """With `size` nodes along each argument. Those have the axes (row, draw), or a single row that all share."""
    draws, points = dict(sorted(draws.items(), key=lambda item: -len(item[1]))), chebyshev.chebpts2(size)
    nodes, places = zip(*(_standardised(each, points) for each in draws.values()), strict=True)
    to_coefficients = reduce(np.kron, [np.linalg.inv(chebyshev.chebvander(points, size - 1))] * len(draws))
    index = np.indices([size] * len(draws)).reshape(len(draws), -1)
    return Grid(
        {name: own[:, at] for name, own, at in zip(draws, nodes, index, strict=True)},
        _moments(size, *places) @ to_coefficients,
        to_coefficients[index.max(0) >= size - 2],
    )


def _moments(size: int, first: Array, second: Array = None) -> Array:
    """By row, the mean over the draws of each product of a polynomial in `first` and one in `second`."""
    (rows, count), sums = first.shape, []
    shared = np.ones((1, 1, count)) if second is None else _polynomials(second[:1], size)
    for part in chunks(rows, size * count):
        other = shared if second is None or len(second) == 1 else _polynomials(second[part], size)
        sums.append(_polynomials(first[part], size) @ other.mT)
    return np.concatenate(sums).reshape(rows, -1) / count


def _standardised(draws: Array, points: Array) -> tuple[Array, Array]:
    """The nodes that span each row's draws, and where the draws lie on a scale from -1 to 1."""
    low, high = draws.min(1, keepdims=True), draws.max(1, keepdims=True)
    in_logs = high < _LOG_RANGE * low
    draws, low, high = (np.where(in_logs, np.log(x), x) if in_logs.any() else x for x in (draws, low, high))
    centre, radius = (low + high) / 2, (high - low) / 2
    nodes = centre + radius * points
    return np.where(in_logs, np.exp(nodes), nodes), (draws - centre) / np.where(radius > 0, radius, 1)


def _polynomials(x: Array, size: int) -> Array:
    """Chebyshev's, with the axes (row, degree, draw). In place, this is quicker than NumPy's own."""
    result, twice = np.empty((len(x), size, x.shape[1])), 2 * x
    result[:, 0], result[:, 1] = 1, x
    for degree in range(2, size):
        np.multiply(twice, result[:, degree - 1], out=result[:, degree])
        result[:, degree] -= result[:, degree - 2]
    return result
