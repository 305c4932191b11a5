"""Profile limits of a curve's coefficients (Bates and Watts 1988, section 6.1), as R's ``confint`` gives for ``nls``.

Each coefficient is walked away from its estimate while the others are refitted. Solving for the linear ones
follows ridges that are too curved for Newton's method, such as that of ``a * exp(b * year)``.
"""

from dataclasses import replace

import numpy as np

from bayesest.core.arrays import Array
from bayesest.families.regression.curve_fit import Curve
from bayesest.families.regression.curve_ridge import Ridge

_SETTLED = 1e-7
"""A limit is reached when the profile t statistic is this close to the cutoff, relatively."""
_ROUNDING = 1e-2
"""The same, where rounding in the sum of squares allows no better."""
_GROWTH, _MOST_STEPS = 4, 400
"""Steps grow or shrink at most fourfold, so these cover a hundred orders of magnitude."""
_NEAR_ZERO = 1e-6
"""A walk stops at this share of the estimate before changing sign, lest it leap to another branch."""
_FAR, _LEVEL = 1e3, 1e-3
"""There is no limit if, this many errors out, a long step gains less than this share of what remains."""
_REFITTED, _MOST_REFITS = 1e-12, 200
"""The tolerance and steps of each refit, whose error must be far below `_SETTLED`."""


def profile_limits(curve: Curve | Ridge, best: Array, root: Array, sd: float, cutoff: float) -> Array:
    """Each coefficient's lower and upper limits: where the sum of squares has risen by ``(cutoff * sd)**2``.

    ``root @ root.T`` is the covariance. A limit is a bound, or infinite, if the rise is less up to there,
    and NaN if it was not found.
    """
    curve, size = replace(curve, precise=True), len(best)
    side, held = np.repeat([-1, 1], size), np.tile(np.eye(size, dtype=bool), (2, 1))
    errors, ends = np.tile(np.hypot.reduce(root, axis=1), 2), np.r_[curve.lower, curve.upper]
    points, origin, least = np.tile(best, (2 * size, 1)), np.tile(best, 2), curve.rss(best)
    # How the others move, for each standard error that the held coefficient does.
    trend = side[:, None] * (np.tile(root, (2, 1)) / errors[:, None]) @ root.T
    step, gap, pull = np.full(2 * size, cutoff / 2), np.ones(2 * size), np.ones(2 * size)
    limits = np.where(origin == ends, ends, np.nan)
    live = np.flatnonzero(np.isnan(limits) & (errors > 0))
    for _ in range(_MOST_STEPS):
        if not live.size:
            break
        here, own = points[live], held[live]
        value, stop = here[own] + side[live] * step[live] * errors[live], _NEAR_ZERO * origin[live]
        value = np.where((here[own] / stop > 1) & (value / stop < 0), stop, value)
        value = np.where(side[live] > 0, np.minimum(value, ends[live]), np.maximum(value, ends[live]))
        taken = np.abs(value - here[own]) / errors[live]
        guesses = np.where(own, value[:, None], [here, here + taken[:, None] * trend[live]])
        trial, rss = _refit(curve, guesses.clip(curve.lower, curve.upper), own)
        short = 1 - np.sqrt(np.maximum(rss - least, 0)) / (sd * cutoff)
        inside, gain = short > 0, gap[live] - short
        # The secant's step from whichever point is kept. As in the Illinois method, each overshoot counts double.
        share = np.where(inside, short / np.maximum(gain, 0), gap[live] / (gap[live] - pull[live] * short))
        step[live] = taken * np.where(inside, np.minimum(share, _GROWTH), np.maximum(share, 1 / _GROWTH))
        pull[live] = np.where(inside, 1, 2 * pull[live])
        kept = live[inside]
        trend[kept] = np.nan_to_num((trial - here) / taken[:, None])[inside]
        points[kept], gap[kept] = trial[inside], short[inside]

        distance = np.abs(value - origin[live]) / errors[live]
        level = (distance > _FAR) & (taken > distance / 2) & (gain < _LEVEL * short)
        unbounded = inside & ((value == ends[live]) | (level & np.isinf(ends[live])))
        stalled = step[live] * errors[live] <= np.spacing(np.abs(value)) + _SETTLED**2 * errors[live] * (
            rss == np.inf
        )
        # Where the curve stops being defined, its range ends as at a bound.
        reached = (np.abs(short) < _SETTLED) | (stalled & ((gap[live] < _ROUNDING) | (rss == np.inf)))
        limits[live] = np.select([unbounded, reached], [ends[live], value], np.nan)
        live = live[~(unbounded | reached | stalled)]
    return limits.reshape(2, size)


def _refit(curve: Curve | Ridge, guesses: Array, held: Array) -> tuple[Array, Array]:
    """The best fits with some coefficients held, each from the best of its guesses, which are on the first axis."""
    before = [curve.descend(each, steps=0, held=held)[1] for each in guesses]
    return curve.descend(
        guesses[np.argmin(before, axis=0), np.arange(len(held))], _REFITTED, _MOST_REFITS, held
    )
