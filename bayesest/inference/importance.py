"""Adaptive importance sampling from a mixture of Student-t proposals, one at each mode.

A result is accepted only if its weights pass the diagnostics of Vehtari and others (2024).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats
from scipy import special

from bayesest.core.arrays import Array, apply, chunks
from bayesest.inference.search import Search, distance
from bayesest.inference.target import Target

type Reducer = Callable[[Array, Array, Array], Array]
"""From values (member, draw, column), normalised weights (member, draw) and `measured` to a result per member."""
type Weighed = Iterator[tuple[Array, Array, Array]]
"""Members, their reduced draws and their log evidence, a few at a time."""

_COMPONENTS = ((13 / 16, 5, 1.0), (3 / 16, 3, 3.0))
"""The share, degrees of freedom and scale of each Student-t in a proposal."""
_GROWTH = (1, 4, 16)
"""The multiples of the number of proposals that are tried in turn."""
_MOST_PARETO_K = 0.7
"""Weights with a heavier tail than this do not settle (Vehtari and others, 2024)."""
_SMALL_WEIGHT = 5
"""Weights that stay below this multiple of their mean have no tail to fit."""
_LOG_RANGE = 700
"""A weight whose log is further below the largest underflows."""
_LEAST_PRECISION = 0.8
"""Each mean needs this share of the effective draws that are asked for overall."""
_SLIGHT = 1e-4
"""A mode that adds less than this share to the variance is left out."""
_SAME_MODE = 0.3
"""Rough searches that end within this many sds of each other have found one mode."""
_FUNNEL = 3.5
"""A start that led to no mode may lie in a funnel, which has mass. It counts if this many sds from the main mode."""


@dataclass(frozen=True)
class LocalModes:
    """The distinct modes that carry mass, heaviest first, with the axes (member, mode, ...)."""

    centres: Array
    bases: Array
    counts: Array

    @classmethod
    def among(cls, centres: Array, bases: Array, kept: Array) -> "LocalModes":
        """Each member's `kept` ones, moved to the front in the same order."""
        at = np.arange(len(kept))[:, None], np.argsort(~kept, axis=1, kind="stable")
        return cls(centres[at], bases[at], kept.sum(1))


@np.errstate(all="ignore")
def distinct_modes(search: Search) -> LocalModes:
    """Keep each mode that is new, and heavy or distant enough to move the mean or the spread."""
    maxima = search.maxima
    mass = np.nan_to_num(search.logps + np.linalg.slogdet(maxima.basis)[1], nan=-np.inf, neginf=-np.inf)
    settled = search.table(np.where(maxima.converged, mass, -np.inf))
    logps = search.table(maxima.logp)
    highest = np.where(np.arange(logps.shape[1]) == logps.argmax(1)[:, None], logps, -np.inf)
    heaviest = np.take_along_axis(search.index, settled.argmax(1)[:, None], 1)
    apart = distance(maxima.basis[heaviest], maxima.point[search.index] - maxima.point[heaviest]) > _FUNNEL
    settled_or_apart = np.where(apart, search.table(mass), settled)
    mass = np.where(settled.max(1, keepdims=True) == -np.inf, highest, settled_or_apart)
    order = np.argsort(-mass, axis=1, kind="stable")
    index, mass = np.take_along_axis(search.index, order, 1), np.take_along_axis(mass, order, 1)
    centres, bases = maxima.point[index], maxima.basis[index]
    keep = mass > -np.inf
    for i in range(index.shape[1] - 1):
        gap = distance(bases[:, i : i + 1], centres[:, i + 1 :] - centres[:, i : i + 1])
        slight = mass[:, i + 1 :] - mass[:, :1] + 2 * np.log1p(gap) < np.log(_SLIGHT) if i == 0 else False
        keep[:, i + 1 :] &= ~(keep[:, i : i + 1] & ((gap < _SAME_MODE) | slight))
    return LocalModes.among(centres, bases, keep)


def _standard_points(size: int, dimension: int, rng: np.random.Generator) -> Array:
    """Evenly spread points from the proposal at unit scale.

    All members of a batch share their radii, and so any error in them. Those therefore take a coordinate of their own.
    """
    from scipy.stats import qmc

    parts = []
    for share, df, scale in _COMPONENTS:
        count = round(size * share) // 2
        sobol = qmc.Sobol(dimension + 1, bits=52, rng=rng)
        uniforms = sobol.random_base2(int(np.ceil(np.log2(count))))[:count]
        radii = scale * np.sqrt(dimension * special.fdtri(dimension, df, uniforms[:, :1]))
        directions = special.ndtri(uniforms[:, 1:])
        half = radii * directions / np.linalg.norm(directions, axis=1, keepdims=True)
        parts += [half, -half]
    return np.concatenate(parts)


def _log_proposal(squared: Array, dimension: int) -> Array:
    """The proposal's log density at unit scale, from the squared distance to its centre."""
    terms = [
        np.log(share)
        + special.gammaln((df + dimension) / 2)
        - special.gammaln(df / 2)
        - dimension / 2 * np.log(df * np.pi * scale**2)
        - (df + dimension) / 2 * np.log1p(squared / (df * scale**2))
        for share, df, scale in _COMPONENTS
    ]
    return np.logaddexp(*terms)


def _propose(standard: Array, centres: Array, bases: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Points, and their log density under each mode's proposal, with the axes (member, mode, point)."""
    count, modes, dimension = centres.shape
    turn, signs = np.linalg.qr(rng.standard_normal(bases.shape))  # Members then share no error.
    turn = turn * np.sign(np.diagonal(signs, 0, 2, 3))[:, :, None]
    points = (centres[:, :, None] + standard @ (bases @ turn).mT).reshape(count, -1, dimension)
    if modes == 1:
        squared = (standard**2).sum(1)
    else:
        squared = (((points[:, None] - centres[:, :, None]) @ np.linalg.inv(bases).mT) ** 2).sum(-1)
    return points, _log_proposal(squared, dimension) - np.linalg.slogdet(bases)[1][..., None] - np.log(modes)


def _passes(values: Array, weights: Array, log_weights: Array, least_ess: float) -> Array:
    """The diagnostics: enough effective draws, overall and for each mean, and a Pareto k below 0.7."""
    squares = (values - weights[:, None] @ values) ** 2
    variance, error = (weights[:, None] @ squares)[:, 0], (weights[:, None] ** 2 @ squares)[:, 0]
    precise = (variance >= _LEAST_PRECISION * least_ess * error).all(1)
    passed = (1 / (weights**2).sum(1) >= least_ess) & precise
    for row in np.flatnonzero(passed & (weights.max(1) * weights.shape[1] > _SMALL_WEIGHT)):
        _, k = array_stats.psislw(-np.maximum(log_weights[row], log_weights[row].max() - _LOG_RANGE))
        passed[row] = k < _MOST_PARETO_K
    return passed


def _adapt(points: Array, weights: Array, shares: Array, centres: Array, bases: Array) -> tuple[Array, Array]:
    """Move each proposal towards the weighted mean and covariance of its own points."""
    weights = np.nan_to_num(weights[:, None] * shares / (weights[:, None] * shares).sum(2, keepdims=True))
    whitened = (points[:, None] - centres[:, :, None]) @ np.linalg.inv(bases).mT
    mean = weights[:, :, None] @ whitened
    covariance = (whitened - mean).mT * weights[:, :, None] @ (whitened - mean)
    dimension, squares = centres.shape[2], (weights**2).sum(2)[..., None, None]
    trust = np.where(squares > 0, 1 / (1 + 2 * dimension * squares), 0)
    root = np.linalg.cholesky(trust * covariance + (1 - trust) * np.eye(dimension))
    return centres + apply(bases, (trust * mean)[:, :, 0]), bases @ root


def sample(
    target: Target,
    modes: LocalModes,
    rng: np.random.Generator,
    size: int,
    least_ess: float,
    reduce: Reducer,
    measured: Array,
) -> Weighed:
    """Yield members that pass the diagnostics, their reduced draws and their log evidence.

    A member that fails is tried again with adapted proposals and more draws. Those that never
    pass are not yielded. `measured` marks, by member and column, the values that have a mean and an sd.
    """
    dimension = modes.centres.shape[2]
    for count in np.unique(modes.counts[modes.counts > 0]):
        rows = np.flatnonzero(modes.counts == count)
        centres, bases = modes.centres[rows, :count], modes.bases[rows, :count]
        for growth in _GROWTH:
            standard = _standard_points(size * growth, dimension, rng)
            failed = np.zeros(len(rows), dtype=bool)
            for part in chunks(len(rows), len(standard) * dimension * count**2):
                with np.errstate(all="ignore"):
                    points, proposals = _propose(standard, centres[part], bases[part], rng)
                    proposal = np.logaddexp.reduce(proposals, axis=1)
                    log_weights = target.logp(points, rows[part]) - proposal
                    top = log_weights.max(1, keepdims=True)
                    weights = np.exp(log_weights - top)
                    evidence = top[:, 0] + np.log(weights.mean(1))
                    weights /= weights.sum(1, keepdims=True)
                    values = np.where(weights[..., None] > 0, target.values(points, rows[part]), 0)
                    passed = _passes(
                        np.where(measured[rows[part], None], values, 0), weights, log_weights, least_ess
                    )
                    failed[part] = ~passed
                    if (again := part.start + np.flatnonzero(~passed)).size:
                        shares = np.exp(proposals[~passed] - proposal[~passed, None])
                        centres[again], bases[again] = _adapt(
                            points[~passed], weights[~passed], shares, centres[again], bases[again]
                        )
                if passed.any():
                    done = rows[part][passed]
                    yield done, reduce(values[passed], weights[passed], measured[done]), evidence[passed]
            rows, centres, bases = rows[failed], centres[failed], bases[failed]
            if not rows.size:
                break
