"""Sums of squares that are quadratic in some coefficients, minimised whatever the columns' units and rank."""

from dataclasses import dataclass

import numpy as np

from bayesest.core.arrays import Array, apply
from bayesest.core.prior import Prior, known_values

_RANK_TOLERANCE = 1e-13
"""Columns of unit length whose smallest singular value is below this share of the largest are collinear."""
_ROUNDING = 1e-28
"""A sum of squares below this share of its terms' squared size is rounding error."""


@dataclass(frozen=True)
class Quadratic:
    """The sum of squares ``rss + |root @ (b - centre)|**2``, over the coefficients that are free."""

    rss: Array
    centre: Array
    """Every coefficient, known ones included."""
    inverse: Array
    """The inverse of `root`, with rows of zeros for known coefficients."""
    rank: Array


def decompose(matrix: Array) -> tuple[Array, Array, Array]:
    """Left singular vectors U, a matrix W with ``matrix @ W = U``, and the rank. Both are zero beyond it."""
    lengths = np.abs(matrix).max(-2, initial=np.finfo(float).tiny)  # Squares could overflow.
    lengths *= np.linalg.norm(matrix / lengths[..., None, :], axis=-2)
    lengths = np.where(lengths > 0, lengths, 1)
    left, singular, right = np.linalg.svd(matrix / lengths[..., None, :], full_matrices=False)
    kept = singular > _RANK_TOLERANCE * singular[..., :1]
    inverse = right.mT * (kept / np.where(kept, singular, 1))[..., None, :] / lengths[..., None]
    return left * kept[..., None, :], inverse, kept.sum(-1)


def minimise(
    root: Array, centre: Array, rss: Array, prior: Prior, rows: Array = None, goal: Array = 0
) -> Quadratic:
    """Fix the known coefficients, add a prior's ``|rows @ (b - goal)|**2``, and complete the square."""
    size = centre.shape[1]
    fixed = known_values(prior, size)
    free, start = np.isnan(fixed), np.where(np.isnan(fixed), centre, fixed)
    gap = apply(root, centre - start)
    rounding = _ROUNDING * (apply(np.abs(root), np.abs(centre)) ** 2).sum(1)
    if rows is not None:
        root = np.hstack([root, np.broadcast_to(rows, (len(root), *rows.shape))])
        gap = np.hstack([gap, (goal - start) @ rows.T])
    left, part, rank = decompose(root[..., free])
    inverse = np.zeros((len(root), size, part.shape[2]))
    inverse[:, free] = part
    explained = apply(left.mT, gap)
    extra = ((gap - apply(left, explained)) ** 2).sum(1)
    return Quadratic(
        rss + np.where(extra > rounding, extra, 0), start + apply(inverse, explained), inverse, rank
    )
