"""Where each row lies in its fitted distribution, however it was observed.

A row's cell is the interval that is known to hold its value, and its window the one in which it could have been
recorded. Places are log odds of the CDF, which keep their digits in both tails. Arrays have the axes (draw, row).
"""

import numpy as np
from scipy import special

from bayesest.builder.family import Family
from bayesest.builder.observation import log_of
from bayesest.core.arrays import Array, Arrays
from bayesest.core.sample import Sample

type Ends = tuple[Array, Array]


@np.errstate(all="ignore")
def log_odds(family: Family, args: Arrays, y: Array) -> Array:
    """Of a value up to `y`, which may be infinite or outside the support."""
    least, most = family.ends(args)
    under, over = (y < least) | np.isneginf(y), y >= most
    inside = np.where(under | over, np.clip(0.0, least, most), y)
    odds = log_of("cdf", family, args, inside) - log_of("survival", family, args, inside)
    return np.select([under, over], [-np.inf, np.inf], odds)


def places(family: Family, args: Arrays, ends: Ends) -> Ends:
    """The log odds of a value below the lower end, and of one up to the upper."""
    lower, upper = ends
    if family.atom:
        lower = np.where(lower > family.support.lower, lower, -np.inf)
    return log_odds(family, args, lower - family.discrete), log_odds(family, args, upper)


@np.errstate(all="ignore")
def log_share(odds: Array, ends: Ends) -> Array:
    """The log CDF at a place, given a value between the two places `ends`."""
    lower, upper = ends
    gaps = np.log(np.expm1(lower - odds) / np.expm1(lower - upper))
    inside = special.log_expit(odds) - special.log_expit(upper) + gaps
    return np.select([odds >= upper, odds <= lower], [0, -np.inf], inside)


@np.errstate(all="ignore")
def between(ends: Ends, share: Array) -> Array:
    """The place that has this share of the probability between two others below it."""
    below, above = (
        np.logaddexp(np.log1p(-share) + special.log_expit(lower), np.log(share) + special.log_expit(upper))
        for lower, upper in (ends, (-ends[0], -ends[1]))
    )
    return below - above


def residuals(family: Family, args: Arrays, sample: Sample) -> Ends:
    """The places of each row's cell in its own truncated distribution."""
    cell = places(family, args, sample.ends)
    if not sample.is_truncated:
        return cell
    start, stop = places(family, args, sample.window)
    lower, upper = (log_share(x, (start, stop)) - log_share(-x, (-stop, -start)) for x in cell)
    return lower, upper
