"""The sparse design Z of some group effects, and its weighted cross products.

A vector of effects holds the factors in turn, the largest first, and each factor's terms in turn.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesest.core.arrays import Array
from bayesest.core.variables import slices

_COLLINEAR = 1e-10
"""A term with less than this share of its length outside the span of the earlier ones is not whitened."""


@dataclass(frozen=True)
class Factor:
    """A grouping factor. Its terms are whitened, so that their units and offsets cost no digits."""

    level: Array
    """Each row's, from 0."""
    levels: int
    z: Array
    """With the axes (row, term). ``z @ whitening`` is the terms as they were given."""
    whitening: Array

    @classmethod
    def of(cls, level: Array, levels: int, terms: Array) -> "Factor":
        sizes = np.sqrt((terms**2).mean(0))
        root = np.linalg.qr(terms, "r") / np.sqrt(len(terms))
        if len(root) < len(sizes) or (np.abs(np.diag(root)) <= _COLLINEAR * sizes).any():
            root = np.diag(np.where(sizes > 0, sizes, 1))
        return cls(level.astype(int), levels, terms @ np.linalg.inv(root), root)

    @property
    def terms(self) -> int:
        return self.z.shape[1]

    @property
    def size(self) -> int:
        return self.levels * self.terms

    @property
    def columns(self) -> Array:
        """Where each row's terms stand among the factor's effects."""
        return self.level[:, None] + self.levels * np.arange(self.terms)


class Products(NamedTuple):
    """The parts of a symmetric matrix over the effects on which Z'WZ is not zero, with a leading axis of points."""

    blocks: Array
    """The first factor's with itself: (point, term, term, level)."""
    cross: Array
    """The first factor's with the rest: (point, term, cell). A cell is a level and an effect that share a row."""
    rest: Array


def by_row(values: Array, columns: Array, width: int) -> sparse.csr_array:
    """The matrix whose every row holds as many values as every other."""
    starts = np.arange(len(values) + 1) * (values.size // len(values))
    return sparse.csr_array((values.ravel(), columns.ravel(), starts), (len(values), width))


class Design:
    def __init__(self, factors: Mapping[str, Factor]) -> None:
        self.names = sorted(factors, key=lambda name: -factors[name].size)
        self.factors = [factors[name] for name in self.names]
        self.spans = list(slices({name: factors[name].size for name in self.names}).values())
        self.first, self.size = self.factors[0], self.spans[-1].stop
        self.rest = self.size - self.first.size
        """The number of effects whose matrix is dense."""
        self._values = np.hstack([factor.z for factor in self.factors])
        self._columns = np.hstack(
            [factor.columns + span.start for factor, span in zip(self.factors, self.spans, strict=True)]
        )
        self.z = by_row(self._values, self._columns, self.size)
        keys = self.first.level[:, None] * self.rest + self._columns[:, self.first.terms :] - self.first.size
        cells, self._row_cells = np.unique(keys, return_inverse=True)
        self.cell_level, self.cell_column = np.divmod(cells, max(self.rest, 1))
        self.cell_counts = np.bincount(self.cell_level, minlength=self.first.levels)

    @cached_property
    def _maps(self) -> list[tuple[sparse.csr_array, tuple[int, ...]]]:
        """For each of the `Products`: what each row adds to it, and its shape."""
        first, terms, cells = self.first, np.arange(self.first.terms)[:, None], len(self.cell_level)
        others, columns = self._values[:, first.terms :], self._columns[:, first.terms :] - first.size
        parts = [
            (
                first.z,
                first.z,
                terms * first.size + first.columns[:, None],
                (len(terms), len(terms), first.levels),
            ),
            (first.z, others, terms * cells + self._row_cells[:, None], (len(terms), cells)),
            (others, others, columns[:, :, None] * self.rest + columns[:, None], (self.rest, self.rest)),
        ]
        return [
            (by_row(left[:, :, None] * right[:, None], places, np.prod(shape)), shape)
            for left, right, places, shape in parts
        ]

    def products(self, weights: Array) -> Products:
        """Z'WZ, for weights with the axes (point, row)."""
        return Products(*((weights @ matrix).reshape(len(weights), *shape) for matrix, shape in self._maps))

    def variances(self, covariance: Products) -> Array:
        """The diagonal of ZCZ', with the axes (point, row)."""
        blocks, cross, rest = (
            (matrix @ part.reshape(len(part), -1).T).T
            for (matrix, _), part in zip(self._maps, covariance, strict=True)
        )
        return blocks + 2 * cross + rest

    def parts(self, effects: Array, skip: int = 0) -> list[Array]:
        """The last axis as (term, level) for each factor. With `skip`, it lacks the first factor."""
        start = self.spans[skip].start
        return [
            effects[..., span.start - start : span.stop - start].reshape(
                *effects.shape[:-1], factor.terms, -1
            )
            for factor, span in zip(self.factors[skip:], self.spans[skip:], strict=True)
        ]

    def times(self, matrices: Sequence[Array], effects: Array, skip: int = 0) -> Array:
        """Each level's effects times its factor's matrix. The first axis of each runs over points."""
        between = tuple(range(1, effects.ndim - 1))
        pairs = zip(matrices[skip:], self.parts(effects, skip), strict=True)
        products = [
            (np.matmul if matrix.shape[1] > 1 else np.multiply)(np.expand_dims(matrix, between), part)
            for matrix, part in pairs
        ]
        flat = [x.reshape(*x.shape[:-2], -1) for x in products]
        return np.concatenate(flat, axis=-1) if len(flat) > 1 else flat[0]

    def unwhitened(self, effects: Array) -> dict[str, Array]:
        """By factor, the effects of the terms as they were given, with the axes (point, level, term)."""
        parts = zip(self.names, self.factors, self.parts(effects), strict=True)
        return {name: (np.linalg.inv(factor.whitening) @ part).mT for name, factor, part in parts}
