"""Observations in the numeric form that families work on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayesest.core.arrays import Array, Arrays, chunks, take, take_all
from bayesest.core.options import generator_for


@dataclass(frozen=True)
class Sample:
    """A batch of data sets of equal length. Every array has the axes (batch, row, ...)."""

    y: Array
    weights: Array | None = None
    """Frequencies. A row of weight zero is padding, and repeats a real row."""
    bounds: Arrays = field(default_factory=dict)
    """If any row is censored, the ``lower`` and ``upper`` ends that hold its value: equal if that is exact,
    and otherwise `y` is only some value between them. If any is truncated, the ``truncated_lower`` and
    ``truncated_upper`` ends within which it could have been recorded. Ends are inclusive, or infinite.
    """
    given: Arrays = field(default_factory=dict)
    """What each row is conditioned on: predictors, an offset, a number of trials."""
    labels: dict[str, tuple] = field(default_factory=dict)
    """The labels along each of the parameters' axes."""
    coding: Any = None
    """Whatever the model needs in order to encode new rows in the same way."""

    @property
    def rows(self) -> int:
        return self.y.shape[1]

    @property
    def ends(self) -> tuple[Array, Array]:
        """The least and the most that each row's value can be."""
        return self.bounds.get("lower", self.y), self.bounds.get("upper", self.y)

    @property
    def censored(self) -> Array | None:
        """Which rows are not exact, in any way. None if all are."""
        return self.bounds["lower"] < self.bounds["upper"] if "lower" in self.bounds else None

    @property
    def right_censored(self) -> Array:
        """Which rows have only a lower bound."""
        return np.isposinf(self.ends[1])

    @property
    def window(self) -> tuple[Array, Array]:
        """The ends of each row's truncation."""
        open_end = np.broadcast_to(np.inf, (1, self.rows))
        return self.bounds.get("truncated_lower", -open_end), self.bounds.get("truncated_upper", open_end)

    @property
    def is_truncated(self) -> bool:
        return "truncated_lower" in self.bounds

    @property
    def has_one_window(self) -> bool:
        """Whether all rows have the same truncation, or none."""
        return all((end == end[:, :1]).all() for end in self.window)

    @property
    def frequencies(self) -> Array:
        return np.broadcast_to(1.0, self.y.shape[:2]) if self.weights is None else self.weights

    @property
    def count(self) -> Array:
        """The number of observations in each data set."""
        total = self.rows if self.weights is None else self.weights.sum(1)
        return np.full(len(self.y), total, dtype=float)

    def generator(self, seed: int) -> np.random.Generator:
        """The random numbers for fitting these data, whatever the priors."""
        return generator_for(
            seed, self.y, self.weights, *self.bounds.values() or [None], *self.given.values()
        )

    @property
    def trials(self) -> Array:
        """BIC's sample size: `count`, except that a binomial or multinomial row counts once for each trial."""
        return self.total(self.given["n"]) if "n" in self.given else self.count

    def total(self, values: Array) -> Array:
        """The weighted sum over rows."""
        if self.weights is not None:
            values = values * np.expand_dims(self.weights, tuple(range(2, values.ndim)))
        return values.sum(1)

    def count_at_least(self) -> Array:
        """How many rows are exact and equal to the smallest value."""
        lower, upper = self.ends
        return self.total(1.0 * ((lower == upper) & (upper == upper.min(1, keepdims=True))))

    def parts(self) -> Iterator["Sample"]:
        """Blocks of rows that fit in the cache, so that long data need no long temporaries."""
        return (self.select(rows) for rows in chunks(self.rows, self.y[:, :1].size))

    def sum_of(self, function: Callable[["Sample"], Array]) -> Array:
        """The weighted sum of a function of the rows."""
        return sum(part.total(function(part)) for part in self.parts())

    def mean_of(self, function: Callable[["Sample"], Array] = lambda part: part.y) -> Array:
        """The weighted mean, by default of `y`: exact if the rows are all equal, and accurate far from zero."""
        first = function(self.select(slice(1)))
        count = np.expand_dims(np.where(self.count > 0, self.count, 1), tuple(range(1, first.ndim - 1)))
        mean = first[:, 0]
        for _ in range(2):
            mean = mean + self.sum_of(lambda part: function(part) - mean[:, None]) / count  # noqa: B023
        return mean

    def _taken(self, index: tuple) -> "Sample":
        return replace(
            self,
            y=self.y[index],
            weights=None if self.weights is None else self.weights[index],
            bounds={name: array[index] for name, array in self.bounds.items()},
            given={name: array[index] for name, array in self.given.items()},
        )

    def members(self, rows: Array | slice) -> "Sample":
        """Some data sets of the batch."""
        return replace(
            self,
            y=take(self.y, rows),
            weights=None if self.weights is None else take(self.weights, rows),
            bounds=take_all(self.bounds, rows),
            given=take_all(self.given, rows),
        )

    def select(self, rows: Array | slice) -> "Sample":
        """The given rows of every data set."""
        return self._taken((slice(None), rows))

    def gathered(self, index: Array) -> "Sample":
        """A batch drawn from a single data set: each row of `index` lists one member's rows."""
        return self._taken((0, index))

    def merged(self) -> "Sample":
        """Each data set of single values with its equal rows as one, and padded to the longest."""
        if any(array.ndim > 2 for array in self.given.values()):
            return self
        keys = np.array(np.broadcast_arrays(*self.ends, *self.window, *self.given.values()))
        order = np.lexsort(keys)
        keys = np.take_along_axis(keys, order[None], 2)
        slots = np.pad((keys[..., 1:] != keys[..., :-1]).any(0).cumsum(1), ((0, 0), (1, 0)))
        member = np.arange(len(slots))[:, None]
        index = np.repeat(order[:, :1], slots.max() + 1, axis=1)
        index[member, slots] = order
        weights = np.zeros(index.shape)
        np.add.at(weights, (member, slots), np.take_along_axis(self.frequencies, order, 1))

        def taken(arrays: Arrays) -> Arrays:
            return {name: np.take_along_axis(array, index, 1) for name, array in arrays.items()}

        y = np.take_along_axis(self.y, index, 1)
        return replace(self, y=y, weights=weights, bounds=taken(self.bounds), given=taken(self.given))

    def expanded(self) -> "Sample":
        """A single data set with each row repeated as often as its weight says."""
        if self.weights is None:
            return self
        return replace(
            self.select(np.repeat(np.arange(self.rows), self.weights[0].astype(int))), weights=None
        )
