"""Names for the array types, and helpers for arrays with a leading batch axis.

A batch is a set of data sets fitted at once: replicates, groups or features. An array that
is the same for the whole batch has a leading axis of length one.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

type Array = Any
"""A NumPy array."""
type Tensor = Any
"""A PyTensor variable."""
type Arrays = dict[str, Array]
type Tensors = dict[str, Tensor]

CACHE_SIZED = 2**17
"""The number of elements worked on at once: enough to amortise Python's overhead, few enough to stay in cache."""

TINY = 1e-150
"""Stands in for 0 where its square must not underflow."""
HUGE = 1e300
"""Stands in for infinity where the difference of two such values must stay finite."""


def take(array: Array, rows: Array | slice) -> Array:
    """The given members of a batch."""
    return array if len(array) == 1 else array[rows]


def members(array: Array, rows: Array) -> Array:
    """`take`, with the result as long as `rows` even if the array is shared."""
    chosen = take(array, rows)
    return chosen if len(chosen) == len(rows) else np.broadcast_to(chosen, (len(rows), *array.shape[1:]))


def take_all(arrays: Mapping[str, Array], rows: Array | slice) -> Arrays:
    return {name: take(array, rows) for name, array in arrays.items()}


def chunks(count: int, cost: int, budget: int = CACHE_SIZED) -> Iterator[slice]:
    """Slices of ``range(count)`` that hold about `budget` elements, at `cost` elements an item."""
    step = max(1, budget // max(1, cost))
    return (slice(start, min(start + step, count)) for start in range(0, max(count, 1), step))


def apply(matrix: Array, vector: Array) -> Array:
    """Matrix times vector, over any batch axes."""
    return (matrix @ vector[..., None])[..., 0]


def over_batch(function: Callable[[Array], Array], values: Array) -> Array:
    """A function of the rows of a matrix, applied to vectors with any leading axes."""
    found = function(values.reshape(-1, values.shape[-1]))
    return found.reshape(*values.shape[:-1], *found.shape[1:])


def distinct_rows(arrays: Arrays, count: int) -> tuple[Array, Array]:
    """In one data set of `count` rows: one row of each kind, and each row's place among those."""
    columns = [array[0].reshape(count, -1) for array in arrays.values()]
    table = np.hstack([np.zeros((count, 1)), *columns])
    return np.unique(table, axis=0, return_index=True, return_inverse=True)[1:]


def under_prefix[T](prefix: str, arrays: Mapping[str, T]) -> dict[str, T]:
    """The entries whose names start with `prefix`, under the rest of their names."""
    return {name.removeprefix(prefix): x for name, x in arrays.items() if name.startswith(prefix)}


def weight_up_to(values: Array, weights: Array, points: Array, inclusive: bool = True) -> Array:
    """The total weight of the values up to each point."""
    order = np.argsort(values)
    counts = np.searchsorted(values[order], points, "right" if inclusive else "left")
    return np.r_[0, weights[order].cumsum()][counts]


def no_reasons(count: int) -> Array:
    """One empty sentence for each member of a batch."""
    return np.full(count, "", dtype=object)
