"""Directions in which a linear predictor's likelihood never falls: collinearity and separation."""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import linprog

from bayesest.builder.boundary_paths import BoundaryPath, Limit
from bayesest.core.arrays import Array
from bayesest.core.prior import Priors
from bayesest.families.quadratic import decompose
from bayesest.families.regression.least_squares import factorise, gram_root
from bayesest.families.regression.reweighting import logistic_rates, pilot_fit

type Element = tuple[str, int]
"""The parameter that a column of a design multiplies, and the index in it."""
type Cone = tuple[int, list[int]]
"""The dimension of a set of such directions, and the columns that they involve."""

COLLINEAR = "The columns of {} are collinear (one follows from the others, or there are too few rows)"
_FIRTH = 'prior="Jeffreys", whose MAP is Firth\'s estimate'
_MOST_PAIRS, _MOST_ROWS_TO_PRUNE = 100, 5_000
"""Each pair of heavy priors, and each column that is pruned, costs linear programs."""
_MOST_PRUNED = 12
"""With more columns than this, one linear program picks the culprits before any is tried alone."""
SPANNED = 1 - 1e-9
"""A leverage above this is 1, but for rounding."""
_MOVED = 1e-6
"""A row must move by more than the linear program's own tolerance, which is 1e-7."""
_VANISHING = 1e-10
"""A column that has less than this share of its length in some rows is zero there, but for rounding."""


def null_cone(matrix: Array, columns: list[int], tolerance: float = 0) -> Cone:
    """The combinations of some columns that vanish."""
    part = matrix[:, columns]
    if not part.size:
        return len(columns), columns
    lengths = np.hypot.reduce(part, axis=0, initial=0)
    part = part * (lengths > tolerance)
    left, inverse, rank = decompose(part)
    kept = np.einsum("ij,ji->i", inverse @ left.T, part)  # The diagonal of the projector onto the row space.
    return len(columns) - int(rank), [
        c for c, share in zip(columns, kept, strict=True) if rank < len(columns) and share < SPANNED
    ]


def cone_of(design: Array, rises: Array, falls: Array, columns: list[int]) -> Cone:
    """The directions that lower no row that `rises` and raise no row that `falls`, by linear programs."""
    if not columns or (rises & falls).all():
        return null_cone(design, columns)
    left, _, rank = decompose(design[:, columns])
    basis = left[:, :rank] * np.sqrt(len(design))
    rows = np.vstack([basis[rises], -basis[falls]])
    source = np.r_[np.flatnonzero(rises), np.flatnonzero(falls)]
    tight = np.ones(len(rows), dtype=bool)
    while rank and tight.any():
        direction = linprog(-rows[tight].sum(0), -rows, np.zeros(len(rows)), bounds=(-1, 1)).x
        if direction is None or not (moved := tight & (rows @ direction > _MOVED)).any():
            break
        tight &= ~moved
    return null_cone(design[source[tight]], columns, _VANISHING * np.linalg.norm(design[:, columns], axis=0))


def _sparsest(design: Array, rises: Array, falls: Array, columns: list[int]) -> list[int]:
    """The columns of the separating direction that has the least L1 norm, which tends to need few of them."""
    rows = np.vstack([design[rises], -design[falls]])[:, columns]
    rows = np.hstack([rows, -rows]) / np.tile(np.linalg.norm(rows, axis=0).clip(_VANISHING), 2)
    found = linprog(np.ones(rows.shape[1]), -np.vstack([rows, rows.sum(0)]), np.r_[np.zeros(len(rows)), -1]).x
    used = np.ones(len(columns)) if found is None else found.reshape(2, -1).sum(0)
    return [column for column, size in zip(columns, used, strict=True) if size > _MOVED * used.max()]


def elements(name: str, count: int) -> list[Element]:
    return [(name, i) for i in range(count)]


def collinear_paths(priors: Priors, columns: list[Element], root: Array) -> list[BoundaryPath]:
    level = np.ones(len(root), dtype=bool)
    return _ridge_paths(priors, columns, root, level, level, COLLINEAR)


def may_be_separated(design: Array, rises: Array, falls: Array) -> bool:
    """False where a logistic fit shows, without any linear program, that every such direction leaves the rows level."""
    if (held := rises & falls).all() or not design.size or gram_root(design[held]) is not None:
        return False
    counted = rises | falls
    q = factorise(design)[0][counted]
    size = (1.0 * rises + falls)[None, counted]
    spanned = counted.all() or np.linalg.matrix_rank(q, _VANISHING) == q.shape[1]
    start = np.zeros((1, q.shape[1]))
    return not (spanned and pilot_fit(q, 1.0 * rises[None, counted], size, 0, start, logistic_rates)[2][0])


def separation_paths(
    priors: Priors,
    columns: list[Element],
    design: Array,
    rises: Array,
    falls: Array,
    cause: str,
    when: Array,
    firth: bool = True,
) -> list[BoundaryPath]:
    """The directions that lower no row that `rises`, and raise no row that `falls`. `firth` is a cure."""
    if not may_be_separated(design, rises, falls):
        return []
    prune = len(when) == 1 and len(design) <= _MOST_ROWS_TO_PRUNE
    paths = _ridge_paths(priors, columns, design, rises, falls, cause, when, prune)
    return [replace(path, cure=_FIRTH) for path in paths] if firth else paths


def _ridge_paths(
    priors: Priors,
    named: list[Element],
    design: Array,
    rises: Array,
    falls: Array,
    cause: str,
    when: Array = True,
    prune: bool = False,
) -> list[BoundaryPath]:
    """A path for each set of coefficients whose priors are heavy enough to matter.

    To `prune` is to blame only as few columns as still leave a path.
    """
    parts = [priors[name].part(index) for name, index in named]
    geometries = {i: part.geometry for i, part in enumerate(parts) if not part.is_known}
    flat = [i for i, geometry in geometries.items() if geometry.tail <= 1]
    heavy = [i for i, geometry in geometries.items() if 1 < geometry.tail < np.inf]
    if sided := [i for i in flat + heavy if np.isfinite([geometries[i].lower, geometries[i].upper]).any()]:
        # A prior that is bounded on one side acts as one more row.
        upwards = np.isfinite([geometries[i].lower for i in sided])
        design = np.vstack([design, np.diag(np.abs(design).max(0) + (~design.any(0)))[sided]])
        rises, falls = np.r_[rises, upwards], np.r_[falls, ~upwards]
    cone = partial(cone_of, design, rises, falls)
    if not (widest := cone(sorted(flat + heavy)))[0]:
        return []
    heavy = [i for i in heavy if i in widest[1]]
    extras = [(), *((i,) for i in heavy), *itertools.islice(itertools.combinations(heavy, 2), _MOST_PAIRS)]
    paths = []
    for dimension, columns in [*(cone(sorted([*flat, *e])) for e in extras if len(e) < len(heavy)), widest]:
        if not dimension:
            continue
        culprits = list(columns)
        if prune and len(columns) > _MOST_PRUNED:
            culprits = _sparsest(design, rises, falls, columns)
        for column in culprits[::-1] if prune and len(culprits) <= _MOST_PRUNED else ():
            if cone([other for other in culprits if other != column])[0]:
                culprits.remove(column)
        limits, blames = (tuple(Limit("grows", *named[i]) for i in each) for each in (columns, culprits))
        paths.append(BoundaryPath(limits, 0, cause, when, dimension - len(columns), blames=blames))
    return paths
