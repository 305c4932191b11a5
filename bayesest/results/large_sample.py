"""Tests of one long data set whose p-values need no simulation. Each row counts as often as its weight."""

import numpy as np
from scipy import sparse, special

from bayesest.core.arrays import Array
from bayesest.results.statistics import Tests, is_spread, mahalanobis

TAIL_ROWS = 200
"""Past this many rows, one of them hardly moves the estimates or the other tests, so it needs its own."""
_RANK_STEP = 0.7
"""In log odds: towards either end, each rank is about half as far from it as the last."""
_LEAST_SHARE = 1e-9
"""A sum left with less of its variance than this is one that the fit makes zero."""


def ranks(count: float, step: float = _RANK_STEP) -> Array:
    """Ranks from 1 to `count`, closer together towards both ends."""
    lower = np.ceil(count * special.expit(np.arange(-np.log(count), 0, step)))
    return np.unique(np.r_[1, lower, count + 1 - lower, count])


def order_statistics(values: Array, weights: Array, at: Array) -> Array:
    order = np.argsort(values)
    return values[order[np.searchsorted(weights[order].cumsum(), at)]]


def tails(below: Array, above: Array, weights: Array) -> Tests:
    """Whether too many rows lie far out, from each one's chance of a value as low, and of one as high.

    The kth least of n uniform values is Beta(k, n - k + 1), as in the test of Berk and Jones.
    Counts, censoring and estimated parameters only make that conservative.
    """
    if (count := weights.sum()) <= TAIL_ROWS:
        return {}
    k = ranks(count)
    p = special.betainc(k, count - k + 1, [order_statistics(side, weights, k) for side in (below, above)])
    return {"outliers (tail probabilities)": (max(0, -special.ndtri(p.min())), min(1, p.min() * p.size))}


def normal_tails(y: Array, weights: Array) -> Tests:
    """`tails` of the rows' squared distances from their own mean, which are Beta if they are normal."""
    y = y.reshape(len(y), -1)
    count, width = weights.sum(), y.shape[1]
    if count <= TAIL_ROWS or not is_spread(y, weights):
        return {}
    shares = (mahalanobis(y, weights)[1] / (count - 1)).clip(max=1)
    above = special.betainc((count - width - 1) / 2, width / 2, 1 - shares)
    return tails(np.ones(len(y)), above, weights)  # Rounding can put a row at the very centre.


def drift(scores: Array, sd: Array, basis: Array, keys: list[Array], weights: Array) -> tuple[float, float]:
    """The running sum of `scores`, in the order of any key, that is most standard deviations from zero.

    The fit has made the standardised scores orthogonal to `basis`, whose weighted columns are orthonormal.
    """
    terms = np.column_stack([scores, sd**2, basis * sd[:, None]])
    at, found = ranks(weights.sum()), []
    for key in keys:
        cuts = np.unique(order_statistics(key, weights, at))
        bins = sparse.coo_array((weights, (np.searchsorted(cuts, key), np.arange(len(key)))))
        sums = (bins @ terms).cumsum(0)[:-1]
        variance = sums[:, 1] - (sums[:, 2:] ** 2).sum(1)
        free = variance > _LEAST_SHARE * sums[:, 1]
        found.extend(deviate(sums[free, 0], variance[free]))
    largest = max(found, default=0.0)
    return largest, min(1, 2 * special.ndtr(-largest) * max(len(found), 1))


def deviate(total: Array, variance: Array) -> Array:
    """The size of a sum of centred terms as a normal deviate, allowing for a Poisson's steps and skew."""
    excess = np.maximum(np.abs(total) - 0.5, 0)
    return np.sqrt(2 * special.kl_div(variance + excess, variance).clip(0))
