"""Numerical tests of whether a density grows without limit as one of its scales collapses to zero."""

import itertools

import numpy as np

from bayesest.core.arrays import Array
from bayesest.inference.coordinates import Coordinates, natural_target
from bayesest.inference.newton import Maxima, maximize
from bayesest.inference.target import ONLY, Target

MOST_PROBED = 12
"""Each probe follows at most this many coordinates."""
_RISING = 1e-2
"""A gradient above this, along a log at the end of its range, is that of a power and not of a finite limit."""
_SMALL_SHAPE, _POLE_STEPS = 20, np.array([50, 100, 150])
"""With one log lowered by the first, a density that rises equally at these steps down another follows a power."""
_HOPELESS = 1e4
"""A search that loses this much log density in one step has left any funnel."""
_ROUGH = 1e-3
"""The Newton decrement for log densities that are compared to within 1."""
_SHRUNK = np.exp([-40, -60])
"""At these shares of its size, a scale is far below the gap between any two observed values."""
_BESIDE = np.pi * 1e-7
"""This share of the data's size is far wider than a spike, and is not a gap between rounded values."""
_ROUNDING = 1e-12
"""The relative error of a log density that sums many rows."""


def collapsing_scales(coordinates: Coordinates, target: Target, best: Maxima) -> Array:
    """The scales at whose 0 the density is infinite, whether or not the search has ended there."""
    if (reached := (best.point[0] <= target.floor) & (best.gradient[0] < -_RISING)).any():
        return reached
    return _spikes(coordinates, target, best) | _poles(coordinates, target, best)


def _may_vanish(coordinates: Coordinates, target: Target) -> Array:
    return np.flatnonzero(target.curved & (coordinates.lower[0] == 0) & (target.lower[0] == target.floor))


@np.errstate(invalid="ignore")
def _poles(coordinates: Coordinates, target: Target, best: Maxima) -> Array:
    """The scales at whose 0 a prior's pole outgrows the likelihood once another is small, as a Gamma's shape may be."""
    found, scales = np.zeros(len(target.curved), dtype=bool), _may_vanish(coordinates, target)[:MOST_PROBED]
    if coordinates.problem.is_flat or coordinates.problem.latent or len(scales) < 2:
        return found
    pairs = np.array(list(itertools.permutations(scales, 2)))
    shrinking, small = np.eye(len(found))[pairs.T][:, :, None]
    points = best.point - _SMALL_SHAPE * small - _POLE_STEPS[:, None] * shrinking
    rises = np.diff(target.logp_at(points.reshape(-1, len(found))).reshape(len(pairs), -1))
    steady = np.isclose(rises, rises[:, :1], rtol=_RISING, atol=0).all(1)
    found[pairs[steady & (rises[:, 0] > _RISING * _POLE_STEPS[0]), 0]] = True
    return found


def _spikes(coordinates: Coordinates, target: Target, best: Maxima) -> Array:
    """The scales that make the density unbounded by shrinking, with some location put on an observed value.

    A slope that is put there, as if it were a location, fits so badly that a smaller scale may help for a while.
    That rise is no spike, and it is told from one by being the same just beside the observed value.
    """
    problem = coordinates.problem
    scales = _may_vanish(coordinates, target)
    places = np.flatnonzero(np.isinf(problem.supports[0][0]) & np.isinf(problem.supports[1][0]))
    found, mode = np.zeros(len(target.curved), dtype=bool), target.values_at(best.point)[0]
    observed, counts = np.unique(problem.observations, return_counts=True)
    if not (scales.size and places.size and observed.size):
        return found
    density = natural_target(problem, not problem.is_flat)
    sites = observed[np.array([0, counts.argmax(), -1])]
    moved = np.arange(len(mode)) == places[:MOST_PROBED, None]
    on, beside = (
        np.where(moved, sites[:, None, None] + shift, mode).reshape(-1, len(mode))
        for shift in (0, _BESIDE * (np.abs(sites).max() or 1))
    )
    for index in scales[:MOST_PROBED]:
        column = coordinates.columns[index]
        if (rising := _rises(density, on, column)).any():
            sharp = ~_rises(natural_target(problem), beside[rising], column)
            found[index] = sharp.any() or _rises(density, mode[None], column)[0]
    return found


@np.errstate(invalid="ignore")
def _rises(density: Target, values: Array, column: int) -> Array:
    """For each row of packed values, whether the density still rises once the column is all but 0."""
    points = values[:, None].repeat(2, axis=1)
    points[..., column] *= _SHRUNK
    near, nearer = density.logp_at(points.reshape(-1, values.shape[1])).reshape(-1, 2).T
    return nearer - near > 1 + _ROUNDING * np.abs(near)


def funnels(target: Target, best: Maxima) -> bool:
    """Whether the density is still rising when some scale has shrunk a millionfold, the rest following it."""
    for index in np.flatnonzero(target.curved)[:MOST_PROBED]:
        pinned, trial = np.arange(len(target.curved)) == index, best
        for _ in range(5):
            before = trial.logp[0]
            trial = maximize(target, ONLY, trial.point - 3.0 * pinned, trial.basis, pinned, _ROUGH, 15)
            if not trial.logp[0] > before - _HOPELESS:
                break
        if trial.logp[0] > before + 1:
            return True
    return False
