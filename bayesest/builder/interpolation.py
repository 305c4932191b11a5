"""The mean over draws of a smooth function of one or two arguments, from its values on a small Gauss-Hermite grid.

Interpolating the function and averaging the interpolant is a weighted sum over the grid. Over nearly normal draws,
each Hermite polynomial but the first has a mean near 0, so the terms of that average fall fast. The last few of
them estimate its error.
"""

from dataclasses import dataclass
from functools import cache, reduce

import numpy as np
from numpy.polynomial import hermite_e
from scipy import special

from bayesest.core.arrays import TINY, Array, Arrays, chunks, take

_WORTH_LOGS = 1.5
"""Positive draws that span more than this factor are taken in logs, if that makes their range more symmetric."""
_FALLS = 0.1, 0.9
"""The factor by which terms fall in two degrees is taken to lie between these, whatever chance makes it seem."""
_REACH = 1.6
"""The grid says too little about a draw that is farther out than this multiple of the last node."""


@dataclass(frozen=True)
class Grid:
    """Its arrays have the axes (row, node), or (row, polynomial)."""

    args: Arrays
    weights: Array
    """NaN if some draws are out of reach."""
    to_coefficients: Array
    """The map from a function's values to its interpolant's coefficients."""
    sizes: Array
    """Each orthonormal polynomial's mean over the draws, or if that is smaller its standard error."""
    degrees: Array
    """Of each polynomial, along the argument in which it is highest."""
    beyond: Array
    """Each row's share of draws outside the nodes, where a step in the function would not be seen."""

    def error(self, values: Array, rows: Array) -> Array:
        """Of the weighted sum of each row of values.

        The terms that it leaves out are taken to go on falling as the last did. Gauss's rule adds an error of its own
        at twice the degree, where the coefficients have fallen twice as far.
        """
        coefficients = np.abs(values @ self.to_coefficients.T)
        terms, pair = coefficients * take(self.sizes, rows), (self.degrees.max() - self.degrees) // 2
        last, before = terms @ (pair == 0), terms @ (pair == 1)
        fall = np.fmax(np.minimum(last / before, _FALLS[1]), _FALLS[0])
        aliased = (coefficients @ (pair == 0)) ** 2 / (coefficients @ (self.degrees > 0) + TINY)
        return last * fall / (1 - fall) + aliased


def grid_over(draws: Arrays, size: int) -> Grid:
    """With `size` nodes along each argument. Those have the axes (row, draw), or a single row that all share."""
    draws = dict(sorted(draws.items(), key=lambda item: -len(item[1])))
    points, from_powers, to_coefficients = _rule(size, len(draws))
    nodes, scores = zip(*(_standardised(each, points) for each in draws.values()), strict=True)
    index = np.indices([size] * len(draws)).reshape(len(draws), -1)
    means = _mean_powers(size, *scores) @ from_powers.T
    return Grid(
        {name: own[:, at] for name, own, at in zip(draws, nodes, index, strict=True)},
        means @ to_coefficients,
        to_coefficients,
        np.maximum(np.abs(means), scores[0].shape[1] ** -0.5),
        index.max(0),
        sum(np.count_nonzero(np.abs(x) > points[-1], axis=1) / x.shape[1] for x in scores),
    )


@cache
def _rule(size: int, arguments: int) -> tuple[Array, Array, Array]:
    """The nodes along one argument, the map from powers to polynomials, and that from values to coefficients."""
    points, norms = hermite_e.hermegauss(size)[0], np.sqrt(special.factorial(np.arange(size)))
    from_powers = np.array(
        [np.pad(hermite_e.herme2poly(row), (0, size))[:size] for row in np.diag(1 / norms)]
    )
    to_coefficients = np.linalg.inv(hermite_e.hermevander(points, size - 1) / norms)
    return points, reduce(np.kron, [from_powers] * arguments), reduce(np.kron, [to_coefficients] * arguments)


def _standardised(draws: Array, points: Array) -> tuple[Array, Array]:
    """Each row's nodes, and its draws' standard scores."""
    draws = np.asarray(draws, dtype=float)
    low, high, centre = draws.min(1), draws.max(1), draws.mean(1)
    in_logs = (low > 0) & (high > _WORTH_LOGS * low) & (4 * centre < low + high + 2 * np.sqrt(low * high))
    scores = draws - centre[:, None]
    if in_logs.any():
        logs = np.log(draws[in_logs])
        low[in_logs], high[in_logs], centre[in_logs] = (
            np.log(low[in_logs]),
            np.log(high[in_logs]),
            logs.mean(1),
        )
        scores[in_logs] = logs - centre[in_logs, None]
    sd = np.sqrt(np.vecdot(scores, scores) / draws.shape[1])
    reached = np.maximum(high - centre, centre - low) <= _REACH * points[-1] * sd
    scores *= np.where(reached, 1 / np.where(sd > 0, sd, 1), np.nan)[:, None]
    nodes = centre[:, None] + sd[:, None] * points
    return np.where(in_logs[:, None], np.exp(nodes), nodes), scores


def _mean_powers(size: int, first: Array, second: Array = None) -> Array:
    """By row, the mean over the draws of each product of a power of `first` and one of `second`."""
    (rows, count), sums = first.shape, []
    shared = np.ones((1, count)) if second is None else _powers(second[0], size)
    for part in chunks(rows, size * count):
        powers = _powers(first[part], size)
        if second is None or len(second) == 1:
            sums.append((powers.reshape(-1, count) @ shared.T).reshape(size, -1, len(shared)).swapaxes(0, 1))
        else:
            sums.append(powers.swapaxes(0, 1) @ _powers(second[part], size).transpose(1, 2, 0))
    return np.concatenate(sums).reshape(rows, -1) / count


def _powers(x: Array, size: int) -> Array:
    """With the axes (degree, ...)."""
    result = np.empty((size, *x.shape))
    result[0], result[1] = 1, x
    for degree in range(2, size):
        np.multiply(x, result[degree - 1], out=result[degree])
    return result
