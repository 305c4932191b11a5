"""Where a mixed model's likelihood does not fall away: as sds grow, and as the noise within levels collapses.

As some sds grow as t, the density of each of their effects falls as 1 / t. It is made up for by the room that the
effects and the coefficients have together: the directions in which the rows' own likelihood never falls.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from bayesest.builder.boundary_paths import BoundaryPath, Limit
from bayesest.builder.groups.covariance import Grouping
from bayesest.core.arrays import Array
from bayesest.core.errors import listed
from bayesest.core.prior import Priors
from bayesest.core.sample import Sample
from bayesest.families.regression import paths
from bayesest.families.regression.paths import Sided
from bayesest.families.regression.ridges import cone_of, may_be_separated
from bayesest.inference.latent.design import by_row

_STEEP = 8
"""A mass that falls faster than this power leaves every moment that is reported, and is not followed further."""
_MOST_LEVELS, _MOST_SDS = 1000, 4
"""Caps on the levels in a linear program, and on the sds of which every combination is tried."""
_MOST_DENSE = 5_000_000
_FITTED = 1e-10
"""Residuals that are this share of the values' spread are rounding."""
_WITHIN = "The coefficients and the effects fit the data exactly, with no noise left within the levels of {0}"
_FEW = "{0} has too few levels, beyond those that the fixed terms account for or whose outcomes are all alike"
_SEPARATED = "Within every level of {0} the outcomes are all alike, or are separated by the predictors"


class Term(NamedTuple):
    grouping: Grouping
    column: int


def boundary_paths(model: Any, sample: Sample, priors: Priors) -> list[BoundaryPath]:
    terms = [Term(g, i) for g in model.groupings for i in range(g.terms)]
    wander = tuple(Limit("wanders", g.sd.name, i) for g, i in terms)
    found = [
        replace(path, limits=path.limits + wander)
        if path.limits[-1:] and path.limits[-1].kind == "wanders"
        else path
        for path in model.plain.paths_from_rows(sample, priors)
    ]
    parts = {term: priors[term.grouping.sd.name].part(term.column) for term in terms}
    heavy = [term for term, prior in parts.items() if prior.geometry.tail < np.inf and not prior.is_known]
    for member in range(count := len(sample.y)):
        own = sample.members([member])
        paths_of_member = [*_growing(model, own, priors, heavy), *_collapsing(model, own, priors, terms)]
        found += [replace(path, when=np.arange(count) == member) for path in paths_of_member]
    return found


def _growing(model: Any, sample: Sample, priors: Priors, terms: list[Term]) -> Iterator[BoundaryPath]:
    sided = next(paths.sided(model.plain, model.equations[0], sample))
    parts = [priors[name].part(i) for name, i in sided.columns]
    tails = np.array([np.inf if part.is_known else part.geometry.tail for part in parts])
    for free in [tails <= 1, *[tails < np.inf] * bool(((tails > 1) & (tails < np.inf)).any())]:
        own = sided._replace(design=sided.design[:, free], columns=[*itertools.compress(sided.columns, free)])
        alone = {term: path for term in terms if (path := _path(own, sample, priors, [term]))}
        yield from alone.values()
        sizes = range(2, len(alone) + 1) if len(alone) <= _MOST_SDS else [len(alone)]
        for together in (each for size in sizes for each in itertools.combinations(alone, size)):
            yield from filter(None, [_path(own, sample, priors, list(together))])


def _path(sided: Sided, sample: Sample, priors: Priors, terms: list[Term]) -> BoundaryPath | None:
    """That on which these terms' sds grow. None if a few of the levels show that the mass falls steeply."""
    rows, width = sided.source, sided.design.shape[1]
    levels = [sample.given[g.level][0, rows].astype(int) for g, _ in terms]
    values = [sample.given[g.z][0, rows, i] * (rows >= 0) for g, i in terms]
    bound = np.ones(len(rows), dtype=bool)
    for level, z in zip(levels, values, strict=True):
        # An effect that may run off one way frees all its rows.
        up, down = (
            np.bincount(level, sided.rises * (s * z > 0) + sided.falls * (s * z < 0)) for s in (1, -1)
        )
        bound &= (z == 0) | (up * down > 0)[level]
    informative, most = np.unique(levels[0][bound & (values[0] != 0)]), width + 2 * _STEEP
    while True:
        left_out = np.setdiff1d(informative, informative[:: -(-len(informative) // most) or 1])
        kept = bound & ~(np.isin(levels[0], left_out) & (values[0] != 0))
        effects = [_indicators(level[kept], z[kept]) for level, z in zip(levels, values, strict=True)]
        design = np.hstack([sided.design[kept], *effects])
        rises, falls = sided.rises[kept], sided.falls[kept]
        if not may_be_separated(design, rises, falls):
            rises = falls = np.ones(len(design), dtype=bool)
        dimension, involved = cone_of(design, rises, falls, list(range(design.shape[1])))
        if (mass := dimension - (design.shape[1] - width)) < -_STEEP:
            return None
        if not left_out.size or most > _MOST_LEVELS:
            break
        most *= 4
    moving = [sided.columns[i] for i in involved if i < width]
    growing = tuple(Limit("grows", g.sd.name, i) for g, i in terms)
    others = tuple(
        Limit("wanders" if priors[n].part(i).geometry.tail <= 1 else "grows", n, i) for n, i in moving
    )
    separated = dimension == design.shape[1] and (dimension > width or not informative.size)
    cause = (_SEPARATED if separated else _FEW).format(listed(dict.fromkeys(g.name for g, _ in terms)))
    power = 0 if separated else -1
    return BoundaryPath(growing + others, power, cause, volume=mass - power - len(others), blames=growing)


def _indicators(level: Array, z: Array) -> Array:
    return (level[:, None] == np.unique(level[z != 0])) * z[:, None]


def _collapsing(model: Any, sample: Sample, priors: Priors, terms: list[Term]) -> Iterator[BoundaryPath]:
    """The noise vanishes, if more rows can be fitted exactly than there are effects to fit them."""
    main, exact = model.equations[0], np.equal(*sample.ends)[0]
    for limits, ends in paths.spikes(model.plain, sample, priors) if exact.any() else ():
        x, rest = paths.free_part(main, sample, priors)
        lower, upper = ends[:, 0] - rest
        z = sparse.hstack([_effects_design(sample, term) for term in terms], format="csr")
        both = sparse.hstack([sparse.csr_array(np.linalg.qr(x)[0]), z], format="csr")
        if not (np.isfinite(lower[exact]).all() and _fits(both[exact], lower[exact])):
            continue
        if np.prod(both.shape) > _MOST_DENSE:
            rank = own = z.shape[1] if exact.all() else None
        elif (rank := paths.rank_if_fitted(both.toarray(), lower, upper)) is not None:
            own = np.linalg.matrix_rank(z[exact].toarray())
        if rank is not None and (spare := sample.total(exact[None])[0] - own) > 0:
            cause = _WITHIN.format(listed(g.name for g in model.groupings))
            yield BoundaryPath(limits, spare, cause, volume=own - rank)


def _effects_design(sample: Sample, term: Term) -> sparse.csr_array:
    (g, column), given = term, sample.given
    return by_row(given[g.z][0, :, column], given[g.level][0].astype(int), len(sample.labels[g.dims[0]]))


def _fits(design: sparse.csr_array, y: Array) -> bool:
    """Whether least squares leaves nothing. A rough solution rules that out for most data, at little cost."""
    design = design / np.sqrt((design**2).sum(0)).clip(1e-150)
    y = y / (np.linalg.norm(y) or 1)
    return all(
        lsqr(design, y, atol=tolerance, btol=_FITTED / 10)[3] < most
        for tolerance, most in ((1e-3, 0.1), (1e-13, _FITTED))
    )
