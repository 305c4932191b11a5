"""Where a curve's likelihood levels off as a coefficient goes to infinity, and the posterior's mass there.

Masses are powers of that coefficient's size ``t``, as on any boundary path. A plateau that is not negligible
has no discount. A lower one is discounted by as much as no floating-point ``t`` could make up.
"""

from collections.abc import Callable

import numpy as np

from bayesest.core.arrays import Array
from bayesest.core.prior import Prior
from bayesest.families.quadratic import decompose
from bayesest.families.regression.curve_fit import NEGLIGIBLE, Curve

FAR, _PROBES = 1e3, 3
"""Infinity is probed at the first few powers of this, times a coefficient's size plus its error."""
_LEVEL = 10
"""The sum of squares has levelled off if it grows less than this from probe to probe, as a logarithm does."""
_LOGARITHMIC = 0.02, 0.2
"""From probe to probe, log(t) grows as a power of t in this range."""
ROUGH_FIT = 1e-3, 20
"""The tolerance and steps of a refit at a probe: only the order of its sum of squares matters."""
_FOLLOWED = 0.01
"""A coefficient that a refit moves by more than this share is following the one that grows."""
_LOG_LARGEST = np.log(np.finfo(float).max)


def plateaus(
    curve: Curve,
    best: Array,
    least: float,
    phases: Array,
    stay: Array,
    refit: Callable[[Array, Array], float] | None = None,
) -> tuple[Array, Array]:
    """The discount of the plateau at each end of each coefficient, infinite if it has none, and two probes on it.

    The other coefficients are refitted, but for those that `stay`. The axes are (side, coefficient), and for the
    probes also (probe, coefficient). If more than the curve can be refitted, `refit` gives the drop in the
    log-likelihood from a probe and the coefficients to hold.
    """
    own = np.eye(len(best), dtype=bool)
    errors = np.hypot.reduce(decompose(curve.jacobian(best))[1], axis=1) * (curve.sd or np.sqrt(least))
    discounts, probes = np.full((2, len(best)), np.inf), np.tile(best, (2, len(best), 2, 1))
    sides, index = np.nonzero(np.isinf([curve.lower, curve.upper]) & ~phases)
    points = np.where(own[index], (np.where(sides, 1, -1) * (np.abs(best) + errors)[index])[:, None], best)
    rss = np.full(len(index), np.nan)
    for _ in range(_PROBES):
        moved = points * np.where(own[index], FAR, 1)
        farther, after = curve.descend(moved, *ROUGH_FIT, own[index] | stay)
        # A curve that overflows before a high plateau has ended is taken to stay on it.
        overflows = (after == np.inf) & (curve.drop(rss, least) < NEGLIGIBLE)
        farther[overflows], after[overflows] = moved[overflows], rss[overflows]
        # A linear coefficient needs others to make up for it, or its term is merely too small to show yet.
        followed = (~np.isclose(farther, moved, rtol=_FOLLOWED, atol=0)).any(1)
        level = (after < _LEVEL * rss) & (followed | ~curve.linear[index])
        room = _LOG_LARGEST - np.log(np.minimum(np.abs(best) + errors, 1))[index]
        at = sides[level], index[level]
        drops = curve.drop(after, least)
        if refit:
            refitted = np.flatnonzero(level & ~overflows)
            drops[refitted] = [refit(farther[i], own[index[i]] | stay) for i in refitted]
        discounts[at] = (np.maximum(drops - NEGLIGIBLE, 0) / room)[level]
        probes[at] = np.stack([points, farther], axis=1)[level]
        sides, index, points, rss = (x[~level & (after < np.inf)] for x in (sides, index, farther, after))
    for i in np.flatnonzero(phases).tolist():
        # A phase repeats the peak without end. One copy stands for all, if a valley parts them.
        turned = best + own[i] * curve.period(best, i) / 4
        if curve.drop(curve.projected_rss(turned[None])[1][0], least) < NEGLIGIBLE:
            discounts[:, i] = 0
    return discounts, probes


def follower_power(prior: Prior, near: Array, far: Array) -> Array:
    """The power of t in the prior mass of a coefficient that goes from `near` to `far` between two probes."""
    geometry = prior.geometry
    rate = np.nan_to_num(np.log(np.abs(far / near)) / np.log(FAR), posinf=0, neginf=0)
    creeps = (_LOGARITHMIC[0] < rate) & (rate <= _LOGARITHMIC[1])
    rate = np.where(np.abs(rate) > _LOGARITHMIC[1], rate.round(1), 0)  # The probes are fitted roughly.
    at_zero = geometry.at_lower * (geometry.lower == 0) or geometry.at_upper * (geometry.upper == 0)
    power = np.select([rate > 0, rate < 0], [rate * (1 - geometry.tail), rate * (1 + at_zero)], 0.0)
    if creeps.any() and not prior.shape:
        # Which light tails can stop a logarithm depends on their form, so follow it to the largest t.
        end = far + (far - near) * _LOG_LARGEST / np.log(FAR)
        fall = prior.logpdf(end[creeps]) - prior.logpdf(far[creeps])
        power[creeps] = np.nan_to_num(fall, nan=-np.inf) / _LOG_LARGEST
    goal = np.select([creeps | (rate > 0), rate < 0], [far * np.inf, 0], far)
    allowed = (geometry.lower <= np.minimum(far, goal)) & (np.maximum(far, goal) <= geometry.upper)
    return np.where(allowed, power, -np.inf)
