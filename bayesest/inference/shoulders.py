"""Mass that lies beside a posterior's modes with no mode of its own, where samplers that start at them seldom go.

The wide component of a mixture prior leaves such a shoulder, and so does a likelihood that levels off along a real
parameter. That coordinate is walked, and importance sampling gets further proposals where Laplace's method finds mass.
"""

import numpy as np
from scipy import special

from bayesest.core.arrays import Array
from bayesest.inference import diagnostics, tails
from bayesest.inference.coordinates import Coordinates
from bayesest.inference.importance import LocalModes
from bayesest.inference.nuts import Chains
from bayesest.inference.problem import Problem
from bayesest.inference.search import distance
from bayesest.inference.target import Target

_SLIGHT = 1e-3
"""A shoulder with less than this share of the mass hardly moves an interval. `far_moments` corrects the sd."""
_COVERED = 3.5
"""A mode's own proposal covers what is within this many of its sds."""
_MIXTURE_STEPS = 2 * 3.0 ** np.arange(16)
"""In sds at the mode."""
SHAPE_STEP = 0.7
_SHAPES = np.sinh(SHAPE_STEP * (np.arange(14) + 0.5))
"""The sizes at which a shape with no units is visited: evenly near 0, and then in proportion."""
_WORTH_VISITING, _FEWEST_VISITS = 5e-3, 8
"""Chains must go this many separate times to each mode or shoulder that has this share of the mass."""
_FAR = 10
"""One that is more sds away than this moves the mean, and its share counts for more in proportion."""
_WITHIN = 0.999
"""A visit is to the ellipsoid that would hold this much of a normal distribution there."""


@np.errstate(all="ignore")
def with_shoulders(coordinates: Coordinates, target: Target, modes: LocalModes) -> LocalModes:
    """The modes, followed by a centre and a basis for each shoulder."""
    problem, parts = coordinates.problem, []
    for index, column in enumerate(coordinates.columns.tolist()):
        if column in problem.levelling and not target.curved[index]:
            parts.append(_along_shape(target, modes, index))
        elif len(problem.geometries[column].centres) > 1:
            parts += [_under_mixture(target, modes, index, sign) for sign in (-1, 1)]
    if not parts:
        return modes
    own = np.arange(modes.centres.shape[1]) < modes.counts[:, None]
    centres, bases, kept = map(np.hstack, zip((modes.centres, modes.bases, own), *parts, strict=True))
    return LocalModes.among(centres, bases, kept & own[:, :1])


def _walk(target: Target, modes: LocalModes, index: int, offsets: Array) -> tuple[Array, Array, Array]:
    """At offsets from the first mode: the points, their bases, and the log mass of each step's stretch."""
    centre, basis = modes.centres[:, 0], modes.bases[:, 0]
    path = tails.marginal_path(target, np.arange(len(centre)), centre, basis, index, offsets)
    bases = path.bases(np.gradient(path.points, axis=1) / 2)
    masses = path.densities + np.log(np.abs(np.gradient(offsets, axis=1)) / np.sqrt(2 * np.pi))
    return path.points, bases, np.where(np.isfinite(masses + np.linalg.slogdet(bases)[1]), masses, -np.inf)


def _masses(target: Target, centres: Array, bases: Array, rows: Array) -> Array:
    """The log mass around each centre by Laplace's method, on the scale of `_walk`."""
    return target.logp(centres, rows) + np.linalg.slogdet(bases)[1]


def _neglected(
    target: Target, modes: LocalModes, index: int, points: Array, masses: Array
) -> tuple[Array, Array]:
    """Which points of a walk have mass that is not negligible, and which are beyond the reach of every mode."""
    first = _masses(target, modes.centres[:, :1], modes.bases[:, :1], np.arange(len(points)))
    sds = np.linalg.norm(modes.bases[:, :, index], axis=2)
    near = np.abs(points[:, :, None, index] - modes.centres[:, None, :, index]) < _COVERED * sds[:, None]
    own = np.arange(sds.shape[1]) < modes.counts[:, None, None]
    return masses > first + np.log(_SLIGHT), ~(near & own).any(2)


def _under_mixture(target: Target, modes: LocalModes, index: int, sign: int) -> tuple[Array, Array, Array]:
    """One proposal, where the mass in each tripling of the distance has risen again to its highest."""
    sd = np.linalg.norm(modes.bases[:, 0, index], axis=1)
    points, bases, masses = _walk(target, modes, index, sign * np.outer(sd, _MIXTURE_STEPS))
    heavy, beyond = _neglected(target, modes, index, points, masses)
    rising = heavy & beyond & (np.diff(masses, axis=1, prepend=np.inf) > 0)
    at = np.arange(len(sd))[:, None], np.where(rising, masses, -np.inf).argmax(1)[:, None]
    return points[at], bases[at], rising[at]


def shape_walk(target: Target, modes: LocalModes, index: int) -> list[Array]:
    sides = (_walk(target, modes, index, sign * _SHAPES - modes.centres[:, 0, [index]]) for sign in (-1, 1))
    return [np.hstack(arrays) for arrays in zip(*sides, strict=True)]


def _along_shape(target: Target, modes: LocalModes, index: int) -> tuple[Array, Array, Array]:
    """Proposals all along a curved ridge, unless a single mode covers it."""
    points, bases, masses = shape_walk(target, modes, index)
    heavy, beyond = _neglected(target, modes, index, points, masses)
    return points, bases, heavy & ((heavy & beyond).any(1) | (modes.counts > 1))[:, None]


@np.errstate(all="ignore")
def visits_all(problem: Problem, target: Target, modes: LocalModes, row: int, chains: Chains) -> bool:
    """Whether one member's chains go freely to the far side of each of its modes and shoulders."""
    if chains.reason:
        return False
    coordinates = Coordinates(problem.take(np.array([row])), sampling=True)
    points = np.array([coordinates.of(chain) for chain in chains.values])
    centres, bases = modes.centres[row, : modes.counts[row]], modes.bases[row, : modes.counts[row]]
    shares = special.softmax(_masses(target, centres[None], bases[None], np.array([row]))[0])
    radius, whiten = np.sqrt(special.chdtri(points.shape[2], 1 - _WITHIN)), np.linalg.inv(bases[0])
    pulls = shares * np.maximum(1, distance(bases[0], centres - centres[0]) / _FAR)
    for other in 1 + np.flatnonzero(pulls[1:] > _WORTH_VISITING):
        gaps = points - centres[other]
        outwards = whiten.T @ whiten @ (centres[other] - centres[0])
        there = 1.0 * ((distance(bases[other], gaps) < radius) & (gaps @ outwards > 0))
        visits = (np.diff(there, axis=1) > 0).sum()
        if visits < _FEWEST_VISITS or diagnostics.fault(there[..., None], np.zeros(there.shape), last=True):
            return False
    return True
