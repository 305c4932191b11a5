"""Simulate data that are observed as a sample was: in its windows, to its limits and at its inspections.

The data show only part of how each row would have been observed, had its value been another. The rest is drawn
from product-limit estimates, as in the conditional bootstrap of censored data, and never depends on the new value.
"""

from dataclasses import replace

import numpy as np

from bayesest.builder.cells import Ends, between, places
from bayesest.builder.family import Family
from bayesest.builder.inverse_cdf import quantile_at_odds
from bayesest.builder.observation import simulate
from bayesest.core.arrays import Array, Arrays, chunks, weight_up_to
from bayesest.core.sample import Sample

_CERTAIN = 50.0
"""A cumulative hazard that no exponential draw exceeds. An infinite one would hide all that come after it."""


def recorded(family: Family, args: Arrays, like: Sample, count: int, rng: np.random.Generator) -> Array:
    """`count` values for each row, within its truncation and not yet censored."""
    y = simulate(family, args, (count, like.rows), rng)
    if not like.is_truncated:
        return y
    start, stop = (np.broadcast_to(end, y.shape) for end in like.window)
    outside = np.argwhere((y < start) | (y > stop))
    for part in chunks(len(outside), 1):
        at = tuple(outside[part].T)
        own = {name: np.broadcast_to(x, y.shape + x.shape[2:])[at][:, None] for name, x in args.items()}
        window = start[at][:, None], stop[at][:, None]
        odds = between(places(family, own, window), rng.random(window[0].shape))
        y[at] = np.clip(quantile_at_odds(family, own, odds), *window)[:, 0]
    return y


def observed_like(
    family: Family,
    args: Arrays,
    sample: Sample,
    count: int,
    rng: np.random.Generator,
    like: Sample | None = None,
) -> Sample:
    """`count` data sets with the rows of `like`, which are some of the sample's, or by default all."""
    like = sample if like is None else like
    y = recorded(family, args, like, count, rng)
    bounds = {name: np.broadcast_to(end, y.shape) for name, end in like.bounds.items()}
    if sample.censored is None:
        return replace(like, y=y, bounds=bounds)
    step, weights = family.discrete, sample.frequencies[0]
    (lower, upper), (start, stop) = _cells(sample, step), (end[0] for end in sample.window)
    own_lower, own_upper = _cells(like, step)
    exact, closed = ~sample.censored[0], np.isfinite(lower) & np.isfinite(upper)

    if closed.any():
        last = _limits((lower, upper), start - step, weights, (own_lower, own_upper), y.shape, rng)
        first = -_limits((-upper, -lower), -stop, weights, (-own_upper, -own_lower), y.shape, rng)
    else:  # Each row was looked at once.
        first = last = np.where(np.isfinite(own_lower), own_lower, own_upper)
    low, high = y - step, y
    if (closed & ~exact).any():
        before, after = _inspections((lower[closed], upper[closed]), weights[closed], exact[closed], y, rng)
        low, high = np.maximum(np.minimum(before, low), first), np.minimum(after, last)
    low = np.select([y > last, y <= first], [last, -np.inf], low) + step
    high = np.select([y > last, y <= first], [np.inf, first], high)

    low, high = np.maximum(low, like.window[0]), np.minimum(high, like.window[1])
    y = np.select([y > last, y <= first], [low, high], y)
    high = np.where((low < high) & (high >= family.ends(like.given)[1]), np.inf, high)
    return replace(like, y=y, bounds=bounds | {"lower": low, "upper": high})


def _cells(sample: Sample, step: bool) -> Ends:
    """Each value is above the first end, and at most the second. One that only truncation sets is open."""
    (lower, upper), (start, stop), censored = sample.ends, sample.window, sample.censored
    return (
        np.where(censored & (lower <= start), -np.inf, lower - step)[0],
        np.where(censored & (upper >= stop), np.inf, upper)[0],
    )


def _cumulative_hazard(shares: Array) -> Array:
    """Before each of the points at which something happens with these probabilities, and after the last."""
    with np.errstate(divide="ignore"):
        return np.r_[0, np.minimum(-np.log1p(-shares), _CERTAIN).cumsum()]


def _next(points: Array, hazard: Array, y: Array, shape: tuple, rng: np.random.Generator) -> Array:
    """The first of the points, from `y` on, at which it happens. Infinite if it never does."""
    reached = hazard[np.searchsorted(points, y)] - np.log(rng.random(shape))
    return np.r_[points, np.inf][np.searchsorted(hazard[1:], reached)]


def _limits(
    cells: Ends, entry: Array, weights: Array, own: Ends, shape: tuple, rng: np.random.Generator
) -> Array:
    """Each row's end of follow-up: a right-censored row's own, or else a later one drawn by Kaplan-Meier."""
    lower, upper = cells
    seen = np.isfinite(lower)
    if not (ended := seen & np.isinf(upper)).any():
        return np.full(shape, np.inf)
    points, which = np.unique(lower[ended], return_inverse=True)
    entered = weight_up_to(entry[seen], weights[seen], points)
    at_risk = entered - weight_up_to(lower[seen], weights[seen], points, inclusive=False)
    hazard = _cumulative_hazard(np.bincount(which, weights[ended]) / at_risk)
    kept = np.isfinite(own[0]) & np.isinf(own[1])
    return np.where(kept, own[0], _next(points, hazard, own[1], shape, rng))


def _inspections(cells: Ends, weights: Array, exact: Array, y: Array, rng: np.random.Generator) -> Ends:
    """The inspections on either side of each `y`; or `y` twice, as often as the values between them were exact.

    An end of an interval is an inspection for the share of the intervals around it that end there. So a
    common grid is kept as it is, and rows with their own inspections get intervals of the same mean width.
    """
    lower, upper, counts = cells[0][~exact], cells[1][~exact], weights[~exact]
    points, which = np.unique(np.r_[lower, upper], return_inverse=True)
    around = weight_up_to(lower, counts, points) - weight_up_to(upper, counts, points, inclusive=False)
    shares = np.bincount(which, np.r_[counts, counts]) / around
    after = _next(points, _cumulative_hazard(shares), y, y.shape, rng)
    just_below = np.nextafter(y, -np.inf)
    before = -_next(-points[::-1], _cumulative_hazard(shares[::-1]), -just_below, y.shape, rng)

    def held(values: Array, counts: Array) -> Array:
        return weight_up_to(values, counts, after) - weight_up_to(values, counts, before)

    exacts, intervals = held(cells[1][exact], weights[exact]), held((lower + upper) / 2, counts)
    overall = np.full(y.shape, np.average(exact, weights=weights))
    chance = np.divide(exacts, exacts + intervals, out=overall, where=exacts + intervals > 0)
    revealed = rng.random(y.shape) < chance
    return np.where(revealed, y, before), np.where(revealed, y, after)
