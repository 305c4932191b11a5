"""The generalised extreme value family."""

from collections.abc import Collection

import numpy as np
import pytensor.tensor as pt
from numpy.polynomial.polynomial import polyval
from scipy import special

from bayesest.core.arrays import Array, Arrays, Tensor
from bayesest.core.prior import Priors
from bayesest.families.extreme_value import ExtremeValue
from bayesest.families.gumbel import Gumbel
from bayesest.families.location_scale import deviation, quantile

_SMALL_XI, _ORDERS = 0.01, np.arange(2, 10)
"""Below this shape, these terms give log Gamma(1 - xi) exactly, and the moments' closed forms would cancel."""


class GenExtreme(ExtremeValue):
    """Maxima with the CDF ``exp(-(1 + xi * (x - mu) / sigma) ** (-1 / xi))``.

    Parameters
    ----------
    mu, sigma : prior or number, optional
        The location and the scale.
    xi : prior or number, optional
        The shape: positive for a heavy tail, 0 for a `Gumbel`, and negative for an upper bound. It is minus
        SciPy's ``c``. The likelihood is unbounded below -1, so estimates are sought above that.

    Examples
    --------
    >>> floods = [310, 420, 365, 290, 540, 385, 450, 330, 700, 400]
    >>> round(be.GenExtreme().fit(floods, estimators="ml").ml["xi"], 2)
    0.28
    """

    main = "mu"
    standard_log_density = Gumbel.standard_log_density
    standard_log_cdf = Gumbel.standard_log_cdf
    standard_log_survival = Gumbel.standard_log_survival

    def standard_quantile(self, level: Tensor) -> Tensor:
        return -pt.log(-pt.log(level))

    def irregular(self, names: Collection[str]) -> str:
        if "xi" in names:
            return "it grows faster than any power of xi, so the posterior is improper for any data. Fix xi"
        return ""

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        xi, terms = args["xi"], special.zeta(_ORDERS) / _ORDERS
        small, first, second = np.abs(xi) < _SMALL_XI, special.gammaln(1 - xi), special.gammaln(1 - 2 * xi)
        slope = np.where(small, np.euler_gamma + xi * polyval(xi, terms), first / xi)
        bend = np.where(small, polyval(xi, terms * (2**_ORDERS - 2)), (second - 2 * first) / xi**2)
        mean = args["mu"] + args["sigma"] * slope * special.exprel(first)
        variance = args["sigma"] ** 2 * np.exp(2 * first) * bend * special.exprel(second - 2 * first)
        return np.where(xi < 1, mean, np.nan), np.where(xi < 1 / 2, variance, np.nan)

    def start(self, stats: Arrays, priors: Priors, xi: float) -> Arrays:
        """Match the quartiles, but keep the smallest and the largest value from being far out in a light tail."""

        def standard(level: Array) -> Array:
            return -special.boxcox(-np.log(level), -xi)

        mu = priors["mu"].known_or(quantile(stats, np.exp(-1)))
        sigma = (quantile(stats, 0.75) - quantile(stats, 0.25)) / (standard(0.75) - standard(0.25))
        least, most, rare = stats["y"].min(1), stats["y"].max(1), 0.1 / stats["count"]
        low, high = standard(rare), standard(1 - rare) if xi < 0 else np.inf
        sigma = np.max([sigma, (least - mu) / low, (most - mu) / high], axis=0)
        sigma = priors["sigma"].known_or(np.where(sigma > 0, sigma, deviation(stats, mu)))
        return {"mu": np.maximum(np.minimum(mu, least - sigma * low), most - sigma * high), "sigma": sigma}

    def spike_rows(self, stats: Arrays) -> Array:
        """With none, a flat prior on the scale would still leave infinite mass at large shapes."""
        return np.maximum(stats["at_least"], 1)
