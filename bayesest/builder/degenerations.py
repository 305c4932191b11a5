"""Boundary paths for rows observed in any way, from the ways in which a distribution degenerates.

A family says where its mass goes along each path, whatever the data. How many rows that leaves with
a vanishing probability then gives the likelihood's power.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from bayesest.builder.boundary_paths import EQUAL, FEW, BoundaryPath, Limit
from bayesest.core.arrays import Array, weight_up_to
from bayesest.core.prior import Prior, Priors
from bayesest.core.sample import Sample

ALL_CENSORED = "Every value is censored"
_ALL_LOWEST = "Every value is only an upper bound, or is the least that could have been recorded"
_ALL_HIGHEST = "Every value is only a lower bound, or is the most that could have been recorded"
_ONE_SIDED = "Every value is censored on one side or the other"
_LAST = "There is a single failure, and it is the last: no censored value exceeds it"
_TIED_LAST = "The failures are all at one value, and no censored value exceeds it"
_TIES = "Too large a share of the values are equal"
_COMMON = "One value lies within every row's bounds"


@dataclass(frozen=True)
class Degeneration:
    """One way for the parameters to leave for the edge of their domain, as ``t`` grows."""

    mass: Literal["up", "down", "apart", "point"]
    """It goes to the top of the support; to the bottom; partly to each; or within ``1 / t`` of one value."""
    limits: tuple[Limit, ...]
    rate: Array = np.inf
    """The probability of any interval that it leaves falls as ``t ** -rate``: by default, faster than any power."""
    spread: float = 0
    cause: str = FEW
    end: Literal["open", "reachable", "damped"] = "open"
    """These three are as for a `BoundaryPath`."""


def location_scale(location: str, scale: str, at: Array, power: int = 1) -> list[Degeneration]:
    """Those of a location and a scale, or its `power`, where the tails fall faster than any power."""
    return [
        Degeneration("up", (Limit("grows", location, side=1),)),
        Degeneration("down", (Limit("grows", location, side=-1),)),
        Degeneration("apart", (Limit("grows", scale, rate=power), Limit("wanders", location)), 1, spread=1),
        Degeneration("point", (Limit("to_lower", scale, rate=power), Limit("settles", location, at=at))),
    ]


@dataclass(frozen=True)
class Extent:
    """What the paths need to know of each member's rows."""

    closed_below: Array
    closed_above: Array
    """Which rows rule out the bottom of the support, and which the top."""
    counts: dict[str, Array]
    """For each place that the mass may go, how many rows it leaves."""
    exact: Array
    common: Array
    """The highest lower end and the lowest upper end. Any value between them lies in every row."""

    @classmethod
    def of(cls, sample: Sample, ends: tuple[Array, Array], discrete: bool) -> "Extent":
        (lower, upper), (start, stop) = sample.ends, sample.window
        common, censored = np.array([lower.max(1), upper.min(1)]), sample.censored
        if censored is None and not discrete:
            everywhere = np.broadcast_to(True, sample.y.shape)
            counts = dict.fromkeys(("up", "down", "apart"), sample.count)
            return cls(everywhere, everywhere, counts, sample.count, common)
        below, above = np.isfinite(lower), np.isfinite(upper)
        if discrete:
            below, above = lower > np.maximum(start, ends[0]), upper < np.minimum(stop, ends[1])
        counts = {
            "up": sample.total(above),
            "down": sample.total(below),
            "apart": sample.total(above & below),
        }
        exact = sample.count if censored is None else sample.total(~censored)
        return cls(below, above, counts, exact, common)


def paths_of(degeneration: Degeneration, extent: Extent, sample: Sample) -> list[BoundaryPath]:
    """Under truncation, only those that are certain: what is left of the rest depends on the family's tails."""
    mass, limits, spread = degeneration.mass, degeneration.limits, degeneration.spread
    if mass == "point":
        return point_paths(limits, extent.exact, sample, *extent.common)
    left, censored = extent.counts[mass], np.isinf(sample.ends[1]).all(1)
    # With the mass apart, the likelihood tends to a Bernoulli's, and a maximum may still lie elsewhere.
    reachable = mass == "apart" or (degeneration.end == "reachable" and not sample.is_truncated)
    cause = {"up": _ALL_HIGHEST, "down": _ALL_LOWEST, "apart": _ONE_SIDED}[mass]
    level = BoundaryPath(limits, 0, cause, left == 0, spread=spread, end="reachable" if reachable else "open")
    paths = [replace(level, cause=ALL_CENSORED, when=(left == 0) & censored), level]
    if not sample.is_truncated:
        power = -degeneration.rate * np.maximum(left, 1)
        paths.append(
            replace(level, power=power, cause=degeneration.cause, when=left > 0, end=degeneration.end)
        )
    return paths


def path_to_zero(degeneration: Degeneration, sample: Sample) -> BoundaryPath:
    """Where 0 itself may be observed, its density grows as the mass goes down to within ``1 / t`` of it."""
    lower, upper = sample.ends
    zeros = sample.total(upper == 0)
    return BoundaryPath(
        degeneration.limits, zeros, "Every exact value is zero", (lower <= 0).all(1) & (zeros > 0)
    )


def point_paths(
    limits: tuple[Limit, ...], exact: Array, sample: Sample, low: Array, high: Array
) -> list[BoundaryPath]:
    """The paths on which the mass closes in on any value from `low` to `high`, each with its true cause."""
    last = (exact > 0) & np.isinf(sample.ends[1]).any(1) & np.isfinite(sample.ends[0]).all(1)
    causes = {EQUAL: exact == sample.count, _LAST: last & (exact == 1), _TIED_LAST: last, _COMMON: True}
    settles = any(limit.kind == "settles" for limit in limits)  # If so, that limit knows its own room.
    volume = 0 if settles else 1 * (low < high)
    return [
        BoundaryPath(limits, exact, cause, (low <= high) & when, volume) for cause, when in causes.items()
    ]


def power_tail_paths(
    location: str, scale: str, sample: Sample, priors: Priors, tails: tuple[Array, Array]
) -> list[BoundaryPath]:
    """Those of a location and a scale, where the lower and the upper tail's probability fall as these powers."""
    extent = Extent.of(sample, (-np.inf, np.inf), discrete=False)
    up, down, apart, point = location_scale(location, scale, extent.common)
    ways = [apart, point]
    for way, tail in zip((up, down), tails, strict=True):  # A row with two ends loses one power more.
        ways.append(replace(way, rate=tail + extent.counts["apart"] / np.maximum(extent.counts[way.mass], 1)))
    members = np.broadcast_arrays(*sample.ends, sample.frequencies, *(np.reshape(x, (-1, 1)) for x in tails))
    power, at = np.transpose([_highest_spike(priors[location], *each) for each in zip(*members, strict=True)])
    tied = sample.total(1.0 * (sample.y == at[:, None])) > 1
    limits = Limit("to_lower", scale), Limit("settles", location, at=at)
    spikes = [BoundaryPath(limits, power, _TIES, tied), BoundaryPath(limits, power, FEW)]
    return [path for way in ways for path in paths_of(way, extent, sample)] + spikes


def _highest_spike(
    location: Prior, lower: Array, upper: Array, weights: Array, lower_tail: Array, upper_tail: Array
) -> tuple[float, float]:
    """For one data set, the likelihood's greatest power as the scale shrinks, and the location that gives it."""
    exact, geometry = lower == upper, location.geometry
    sites = np.unique(lower[exact & (lower >= geometry.lower) & (lower <= geometry.upper)])
    sites = np.atleast_1d(location["value"]) if location.is_known else sites
    if not sites.size:
        return -np.inf, 0

    below, up_to = (partial(weight_up_to, points=sites, inclusive=each) for each in (False, True))
    powers = up_to(lower, weights * exact) - below(lower, weights * exact)
    left_out = below(upper, weights), weights.sum() - up_to(lower, weights)
    for count, tail in zip(left_out, (lower_tail[0], upper_tail[0]), strict=True):
        powers = powers - count * np.where(count > 0, tail, 0)
    return powers.max(), sites[powers.argmax()]
