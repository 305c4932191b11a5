"""Directions in which a linear predictor's likelihood never falls: collinearity and separation."""

import itertools
from collections.abc import Callable

import numpy as np
from scipy.optimize import linprog

from bayesest.core.arrays import Array
from bayesest.core.prior import Prior
from bayesest.core.routes import Move, Route
from bayesest.models.gaussian import decompose

type Cone = tuple[int, list[int]]
"""The dimension of a set of such directions, and the columns that they involve."""

COLLINEAR = "The columns of {} are collinear (one follows from the others, or there are too few rows)"
_MOST_PAIRS = 100


def null_cone(matrix: Array, columns: list[int], tolerance: float = 0) -> Cone:
    """The combinations of some columns that vanish."""
    part = matrix[:, columns]
    if not part.size:
        return len(columns), columns
    lengths = np.linalg.norm(part, axis=0)
    part = part * (lengths > tolerance)
    left, inverse, rank = decompose(part)
    kept = np.einsum("ij,ji->i", inverse @ left.T, part)  # The diagonal of the projector onto the row space.
    return len(columns) - int(rank), [
        c for c, share in zip(columns, kept, strict=True) if rank < len(columns) and share < 1 - 1e-9
    ]


def separating_cone(design: Array, rises: Array, falls: Array, columns: list[int]) -> Cone:
    """The directions that lower no row that `rises` and raise no row that `falls`, by linear programs."""
    if not columns:
        return 0, []
    left, _, rank = decompose(design[:, columns])
    basis = left[:, :rank] * np.sqrt(len(design))
    rows, level = (
        np.vstack([basis[rises], -basis[falls]]),
        np.r_[np.flatnonzero(rises), np.flatnonzero(falls)],
    )
    tight = np.ones(len(rows), dtype=bool)
    while rank and tight.any():
        direction = linprog(-rows[tight].sum(0), -rows, np.zeros(len(rows)), bounds=(-1, 1)).x
        if direction is None or not (moved := tight & (rows @ direction > 1e-6)).any():
            break
        tight &= ~moved
    if tight.all():
        return 0, []
    return null_cone(design[level[tight]], columns, 1e-10 * np.linalg.norm(design[:, columns], axis=0))


def ridge_routes(
    prior: Prior, size: int, cone: Callable[[list[int]], Cone], cause: str, when: Array = True
) -> list[Route]:
    """A route for each set of coefficients whose priors are heavy enough to matter."""
    tails = {i: prior.part(i).outline.tail for i in range(size) if not prior.part(i).is_known}
    flat, heavy = [i for i, t in tails.items() if t <= 1], [i for i, t in tails.items() if 1 < t < np.inf]
    if not (widest := cone(sorted(flat + heavy)))[0]:
        return []
    heavy = [i for i in heavy if i in widest[1]]
    extras = [(), *((i,) for i in heavy), *itertools.islice(itertools.combinations(heavy, 2), _MOST_PAIRS)]
    cones = [cone(sorted([*flat, *extra])) for extra in extras if len(extra) < len(heavy)]
    routes = []
    for dimension, columns in [*cones, widest]:
        if dimension:
            moves = tuple(Move("grows", "coef", i) for i in columns)
            routes.append(Route(moves, 0, cause, when, dimension - len(columns)))
    return routes
