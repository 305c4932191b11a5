"""The generalised Pareto family."""

import numpy as np
import pytensor.tensor as pt
from scipy import special

from bayesest.builder.boundary_paths import BoundaryPath, Limit
from bayesest.builder.degenerations import Degeneration, Extent, paths_of
from bayesest.builder.information import Terms
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.prior import FLAT, Priors
from bayesest.core.sample import Sample
from bayesest.families.extreme_value import ExtremeValue
from bayesest.families.location_scale import deviation, quantile
from bayesest.families.special import log_exponential_cdf
from bayesest.families.threshold import JUST_BELOW, Threshold


class GenPareto(ExtremeValue, Threshold):
    """Values from `mu` upwards, with survival function ``(1 + xi * (x - mu) / sigma) ** (-1 / xi)``.

    Parameters
    ----------
    mu : prior or number, optional
        The threshold, which is usually known. Its ML estimate is the smallest value.
    sigma : prior or number, optional
        The scale.
    xi : prior or number, optional
        The shape: positive for a heavy tail, 0 for an exponential one, and negative for an upper bound.
        The likelihood is unbounded below -1, so estimates are sought above that.

    Examples
    --------
    >>> round(be.GenPareto(mu=10, xi=0).fit([11, 12, 16], estimators="ml").ml["sigma"], 8)
    3.0
    """

    main, kinked = "sigma", "mu"

    def standard_log_density(self, z: Tensor) -> Tensor:
        return pt.switch(z >= 0, -z, -np.inf)

    def standard_log_cdf(self, z: Tensor) -> Tensor:
        return log_exponential_cdf(z)

    def standard_log_survival(self, z: Tensor) -> Tensor:
        return -pt.maximum(z, 0)

    def standard_quantile(self, level: Tensor) -> Tensor:
        return -pt.log1p(-level)

    def information(self, args: Tensors, held: Tensors) -> Terms:
        xi = args["xi"]
        return [(pt.log(args["sigma"] * (1 + xi)), 1 / (1 + 2 * xi)), (xi, (1 + xi) ** -2)]

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        xi = args["xi"]
        excess = np.where(xi < 1, args["sigma"] / (1 - xi), np.nan)
        return args["mu"] + excess, np.where(xi < 1 / 2, excess**2 / (1 - 2 * xi), np.nan)

    def start(self, stats: Arrays, priors: Priors, xi: float) -> Arrays:
        """Match the median, but leave room for the largest value."""
        mu = priors["mu"].known_or(stats["least"])
        sigma = np.maximum(
            (quantile(stats, 0.5) - mu) / special.boxcox(2, xi), -1.2 * xi * (stats["most"] - mu)
        )
        sigma = priors["sigma"].known_or(np.where(sigma > 0, sigma, deviation(stats, mu)))
        return {"mu": mu - JUST_BELOW * sigma / stats["count"], "sigma": sigma}

    def information_root(self, stats: Arrays, start: Arrays) -> Arrays:
        return {"mu": stats["count"] / start["sigma"]}

    def spike_rows(self, stats: Arrays) -> Array:
        threshold = self.priors.get("mu", FLAT).known_or(stats["least"])
        return stats["at_least"] * (stats["least"] == threshold)

    def paths_from_rows(self, sample: Sample, priors: Priors) -> list[BoundaryPath]:
        """The mass also goes up as the scale grows, alone or with the shape."""
        extent, scale = Extent.of(sample, self.ends({}), False), Limit("grows", "sigma")
        ways = [
            Degeneration("up", (scale,), 1, spread=1),
            Degeneration("up", (Limit("grows", "xi", side=1), Limit("wanders", "sigma")), 1),
        ]
        own = [path for way in ways for path in paths_of(way, extent, sample)]
        hidden = self.hidden_threshold(sample, Limit("grows", "mu", side=-1), Limit("wanders", "sigma"))
        return [*super().paths_from_rows(sample, priors), *own, hidden]
