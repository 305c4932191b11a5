"""The posterior mean and sd of any function of the parameters, where they exist."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesest.core.arrays import TINY, Array, over_batch
from bayesest.inference import diagnostics, far_moments, importance, metropolis, tails
from bayesest.inference.coordinates import Coordinates
from bayesest.inference.draws import corrections, long_tailed, plain_moments, weighted_moments
from bayesest.inference.problem import Problem
from bayesest.inference.search import located
from bayesest.inference.target import ONLY, Target

_PROPOSALS = 2**14
"""Enough to reach far beyond the draws."""
_FEW_STEPS, _LIGHT = 2, 4
"""A count that moves so little, with moments of this order, has no far mass, though its rare steps look like some."""
_ROUNDING = 1e-14
"""A value within this share of a whole number is one, as the sum of some probabilities may be."""
_OUTWARDS = np.array([1, 1.1, 1.5])
"""Multiples of a draw's distance from the mode. Just past a pole a function shrinks, and in a tail it grows."""
_FAR, _MOST_HEAVY = np.array([1e7, 1e9]), 30
"""A function's growth is measured between these multiples of the draws' range, for this many heavy-tailed columns."""
_TIE = 1e-3
"""Powers are measured to within this share, and a moment of exactly the tail's order is infinite."""


@dataclass(frozen=True)
class _Derived(Target):
    """A target whose values are a function of the packed ones."""

    function: Callable[[Array], Array]

    def values(self, points: Array, rows: Array) -> Array:
        return over_batch(self.function, super().values(points, rows))


class Survey(NamedTuple):
    """A posterior's modes and tails, which take most of the time to find and are the same for every function."""

    modes: importance.LocalModes
    followed: tails.Tails | None


@np.errstate(all="ignore")
def survey(problem: Problem) -> Survey:
    coordinates, target, searched = located(problem)
    modes = metropolis.bulk(coordinates, target) if problem.walls else importance.distinct_modes(searched)
    around = modes.centres[:, 0], modes.bases[:, 0]
    return Survey(modes, None if problem.is_periodic else tails.follow(target, ONLY, *around))


@np.errstate(all="ignore")
def moments(
    problem: Problem,
    surveyed: Survey,
    function: Callable[[Array], Array],
    draws: Array,
    drawn: Array,
    own_orders: Array,
    rng: np.random.Generator,
    expensive: bool,
) -> tuple[Array, Array]:
    """For each column of a function that is `drawn` at the `draws`: the order below which its moments
    are finite; and its mean, with its sd and Monte Carlo error where the draws' own are too rough.
    Mass beyond the draws is not sought for a function that is `expensive` to evaluate.
    """
    coordinates, (modes, followed) = Coordinates(problem, sampling=True), surveyed
    target, centre = coordinates.target(), modes.centres[0, 0]
    found = np.vstack([drawn.mean(0), np.full((2, drawn.shape[1]), np.nan)])
    seen = diagnostics.tail_orders(drawn)
    orders = seen
    if followed:
        [orders] = tails.moment_orders(followed, function, own_orders[None])
    # Extreme draws come from a tail, which has been followed, or from a pole, as where a divisor is near 0.
    extremes = coordinates.of(draws[np.abs(drawn - np.median(drawn, axis=0)).argmax(0)])
    rays = centre + _OUTWARDS[:, None, None] * (extremes - centre)
    along = [np.diagonal(function(target.values(ray[None], ONLY)[0])) for ray in rays]
    outwards = (np.diff(np.abs(along - np.median(drawn, axis=0)), axis=0) > 0).all(0)
    orders = np.where(outwards & np.isfinite(drawn).all(0), orders, np.minimum(orders, seen))

    def reduce(values: Array, weights: Array, _: Array) -> Array:
        counted = weights[0] > 0
        return weighted_moments(function(values[0, counted])[None], weights[:, counted])[0]

    if (rough := np.isfinite(seen) & (orders > 1)).any():
        for _, weighted, _ in importance.sample(
            target, modes, rng, _PROPOSALS, len(draws), reduce, own_orders[None] > 2
        ):
            found[:, rough] = weighted[:, rough]
            break
        else:
            orders = np.minimum(orders, seen)
    if expensive or problem.is_local[0]:
        return orders, found

    derived = _Derived.like(target, function=function)
    is_steps = (np.abs(drawn - drawn.round()) < _ROUNDING * np.abs(drawn) + TINY).all(0) & (
        np.ptp(drawn, axis=0) <= _FEW_STEPS
    )
    wanted = (orders > 2) & ~(is_steps & (orders > _LIGHT) & (modes.counts == 1))
    so_far = np.where(wanted, np.where(np.isnan(found), plain_moments(drawn[None]), found), np.nan)
    suspect = long_tailed(drawn[None], wanted) | (modes.counts > 1)
    better = far_moments.measure(derived, modes, ONLY, so_far, suspect, 2, rng)
    [better], [measured] = corrections(so_far, better)
    return np.minimum(orders, measured), np.where(np.isnan(better), found, better)


@np.errstate(all="ignore")
def inherited(function: Callable[[Array], Array], draws: Array, own_orders: Array) -> Array:
    """Where tails cannot be followed: the order of each column of a function that reads one parameter alone."""
    orders, heaviest = np.array(np.inf), np.argsort(own_orders)[:_MOST_HEAVY]
    for column in heaviest[np.isfinite(own_orders[heaviest])]:
        own, usual = draws[:, column], draws[[0, -1]]
        usual[:, column] = own[0]
        alone = np.equal(*function(usual))
        for sign in (1, -1)[: 1 + (own.min() < 0)]:
            points = draws[[0, 0]]
            points[:, column] = sign * np.abs(own).max() * _FAR
            near, far = np.abs(function(points))
            power = np.where(np.isinf(far), np.inf, np.log(far / near) / np.diff(np.log(_FAR)))
            order = own_orders[column] / power * (1 - _TIE)
            orders = np.minimum(orders, np.where(alone & (power > 0), order, np.inf))
    return orders
