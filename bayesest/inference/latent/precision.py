"""The precision I + L'Z'WZL of standardised effects u, for a batch of roots L of the effects' covariance.

The largest factor's part is block diagonal, so it is eliminated first, and only the Schur complement over the
other factors is dense. As in Bates and others (2015) the effects are Lu, so their covariance may be singular.
"""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from bayesest.core.arrays import Array, apply, chunks
from bayesest.inference.latent import triangular
from bayesest.inference.latent.design import Design, Products, by_row

_LEAST_VARIANCE = 1e-200
"""A smaller eigenvalue is raised to this, so that a root can be inverted. Its square root does not underflow."""
_ROUNDING = 1e-9
"""An eigenvalue that is negative by more than this share of the largest is not that of a covariance."""
_BLOCK = 2**22


def root_of(covariance: Array) -> Array:
    """A root with orthogonal columns, so that each keeps its own digits however short it is. NaN if there is none."""
    finite = np.isfinite(covariance).all((1, 2), keepdims=True)
    values, vectors = np.linalg.eigh(np.where(finite, covariance, 0))
    valid = finite[:, 0] & (values[:, :1] >= -_ROUNDING * values[:, -1:])
    return vectors * np.where(valid, np.maximum(values, _LEAST_VARIANCE), np.nan)[:, None] ** 0.5


def covariance_gradient(root: Array, standardised: Array) -> Array:
    """The gradient in a covariance, from that in the covariance of the standardised effects."""
    inverse = root / (root**2).sum(1, keepdims=True)
    return inverse @ (standardised + standardised.mT) / 2 @ inverse.mT


def _product(left: Array, right: Array) -> Array:
    """Of matrices with the axes (point, row, column, level)."""
    return np.einsum("pabj,pbcj->pacj", left, right)


def _applied(matrices: Array, vectors: Array) -> Array:
    return np.einsum("pabj,pbj->paj", matrices, vectors)


def _between(matrix: Array, blocks: Array) -> Array:
    """``matrix @ block @ matrix.T`` for each level's block."""
    count, size = matrix.shape[:2]
    both = (matrix[:, :, None, :, None] * matrix[:, None, :, None]).reshape(count, size**2, size**2)
    return (both @ blocks.reshape(len(blocks), size**2, -1)).reshape(count, size, size, -1)


class Precision:
    """Arrays have a leading axis of points, which the `products` may share. Where it is not positive, they are NaN."""

    def __init__(self, design: Design, products: Products, roots: list[Array]) -> None:
        self.design, self.roots, self._transposed = design, roots, [root.mT for root in roots]
        terms = design.first.terms
        self._scaled = _between(roots[0].mT, products.blocks)
        root = triangular.cholesky(np.moveaxis(self._scaled, 0, 2), terms, plus=1)
        self.block = np.stack(triangular.forward(root, np.eye(terms)[..., None, None]), 0).transpose(
            2, 0, 1, 3
        )
        """The inverse root of each level of the first factor."""
        self.log_root = sum(np.log(root[a][a]).sum(1) for a in range(terms))
        """Half the log determinant."""
        if design.rest:
            self._eliminate(products)

    def _eliminate(self, products: Products) -> None:
        design, count, size = self.design, len(self.block), self.design.rest
        self._cells = _applied(self.block[..., design.cell_level], self.roots[0].mT @ products.cross)
        # The points' sparse matrices lie along the diagonal of one.
        columns = np.broadcast_to(
            design.cell_column + size * np.arange(count)[:, None, None], self._cells.shape
        )
        starts = np.r_[0, np.tile(design.cell_counts, count * design.first.terms).cumsum()]
        self._cross = sparse.csr_array(
            (self._cells.ravel(), columns.ravel(), starts), (len(starts) - 1, count * size)
        )
        gram = (self._cross.T @ self._cross).tocoo()
        gram = sparse.coo_array((gram.data, (gram.row, gram.col % size)), (count * size, size)).toarray()
        self._schur = self._both_sides(self._transposed, products.rest - gram.reshape(count, size, size))
        self._inverse = self._schur.copy()
        self._inverse.reshape(count, -1)[:, :: size + 1] += 1
        for matrix in self._inverse:  # In place, which LAPACK does for the transpose.
            failed = (
                lapack.dpotrf(matrix.T, overwrite_a=True)[1] or lapack.dtrtri(matrix.T, overwrite_c=True)[1]
            )
            if failed:
                matrix[:] = np.nan
        self.log_root = self.log_root - np.log(np.diagonal(self._inverse, 0, 1, 2)).sum(1)

    def _both_sides(self, roots: list[Array], symmetric: Array) -> Array:
        return self.design.times(roots, self.design.times(roots, symmetric, skip=1).mT, skip=1)

    def effects(self, u: Array) -> Array:
        return self.design.times(self.roots, u)

    def scaled(self, gradient: Array) -> Array:
        """A gradient in the effects as one in u."""
        return self.design.times(self._transposed, gradient)

    def whiten(self, gradient: Array) -> Array:
        """A gradient in u, in coordinates where the precision is the identity."""
        design, count = self.design, len(gradient)
        first = _applied(self.block, design.parts(gradient)[0]).reshape(count, -1)
        if not design.rest:
            return first
        explained = design.times(self._transposed, (first.ravel() @ self._cross).reshape(count, -1), skip=1)
        return np.hstack([first, apply(self._inverse, gradient[:, design.first.size :] - explained)])

    def colour(self, white: Array) -> Array:
        """The u at those coordinates. With `whiten` it solves for u, and from standard normals it draws."""
        design, count = self.design, len(white)
        first, rest = np.split(white, [design.first.size], axis=1)
        if design.rest:
            rest = apply(self._inverse.mT, rest)
            first = first - (self._cross @ design.times(self.roots, rest, skip=1).ravel()).reshape(count, -1)
        first = _applied(self.block.swapaxes(1, 2), first.reshape(count, design.first.terms, -1))
        return np.hstack([first.reshape(count, -1), rest])

    @cached_property
    def _rest_covariance(self) -> Array:
        lower = self._inverse.copy()
        for matrix in lower:
            lapack.dlauum(matrix.T, overwrite_c=True)
        both = lower + lower.mT
        both.reshape(len(both), -1)[:, :: both.shape[1] + 1] /= 2
        return both

    @cached_property
    def _through_rest(self) -> tuple[Array, Array, Array]:
        """The rest's covariance as effects, the cross term's product with it, and what that adds to each block."""
        design, cross = self.design, self._cross
        covariance = self._both_sides(self.roots, self._rest_covariance)
        stacked, products = covariance.reshape(-1, design.rest), []
        for rows in chunks(cross.shape[0], design.rest, _BLOCK):
            part = cross[rows].tocoo()
            products.append((cross[rows] @ stacked)[part.row, part.col % design.rest])
        cells = np.concatenate(products).reshape(self._cells.shape)
        outer = cells[:, :, None] * self._cells[:, None]
        by_level = by_row(np.ones(outer.shape[3]), design.cell_level, design.first.levels)
        added = (outer.reshape(-1, outer.shape[3]) @ by_level).reshape(*outer.shape[:3], -1)
        return covariance, cells, _product(self.block.swapaxes(1, 2), _product(added, self.block))

    @cached_property
    def _block_inverse(self) -> Array:
        return _product(self.block.swapaxes(1, 2), self.block)

    def shrinkages(self) -> list[Array]:
        """By factor, the sum over levels of I less the covariance of u. It is found without subtracting."""
        found = [np.einsum("pabj,pbcj->pac", self._block_inverse, self._scaled)]
        if not self.design.rest:
            return found
        left, right = (self.design.parts(x, skip=1) for x in (self._rest_covariance, self._schur))
        others = [np.einsum("pkaj,pkbj->pab", *pair) for pair in zip(left, right, strict=True)]
        return [found[0] - self._through_rest[2].sum(3), *others]

    def covariance(self) -> Products:
        """That of the effects, wherever a row can see it."""
        if not self.design.rest:
            nothing = np.empty((len(self.block), 0))
            return Products(_between(self.roots[0], self._block_inverse), nothing, nothing)
        rest, cells, added = self._through_rest
        cross = -self.roots[0] @ _applied(self.block[..., self.design.cell_level].swapaxes(1, 2), cells)
        return Products(_between(self.roots[0], self._block_inverse + added), cross, rest)

    def sds(self) -> dict[str, Array]:
        """Those of the effects, as `Design.unwhitened` gives them."""
        design, (first, _, rest) = self.design, self.covariance()
        blocks = [first]
        for factor, span in zip(design.factors[1:], design.spans[1:], strict=True):
            at = np.arange(span.start, span.stop).reshape(factor.terms, -1) - design.first.size
            blocks.append(rest[:, at[:, None], at])
        return {
            name: np.diagonal(_between(np.linalg.inv(factor.whitening)[None], own[:1]), 0, 1, 2).clip(0)
            ** 0.5
            for name, factor, own in zip(design.names, design.factors, blocks, strict=True)
        }
