"""The Weibull family."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special

from bayesest.builder.information import Terms
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.prior import Priors, least_value
from bayesest.core.sample import Sample
from bayesest.families.shape_scale import ShapeScale
from bayesest.families.special import log_gumbel_cdf


class Weibull(ShapeScale):
    """Lifetimes with survival function ``exp(-(x / beta) ** alpha)``.

    Parameters
    ----------
    alpha : prior or number, optional
        The shape.
    beta : prior or number, optional
        The scale. A flat prior leaves the posterior improper unless `alpha` is bounded away from 0,
        so Bayes then takes a wide LogNormal by default.

    Examples
    --------
    >>> round(be.Weibull(alpha=2).fit([1, 7], estimators="ml").ml["beta"], 8)
    5.0
    """

    def distribution(self, args: Tensors) -> Tensor:
        return pm.Weibull.dist(args["alpha"], args["beta"])

    def log_density(self, args: Tensors, y: Tensor) -> Tensor:
        z = self.standardized(args, y)
        return pt.log(args["alpha"] / y) + z - pt.exp(z)

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        return log_gumbel_cdf(self.standardized(args, y))

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        return -pt.exp(self.standardized(args, y))

    def information(self, args: Tensors, held: Tensors) -> Terms:
        alpha = args["alpha"]
        return [
            (pt.log(args["beta"]) + (1 - np.euler_gamma) / alpha, alpha**2),
            (pt.log(alpha), np.pi**2 / 6),
        ]

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        first, second = (special.gammaln(1 + k / args["alpha"]) for k in (1, 2))
        mean = args["beta"] * np.exp(first)
        return mean, mean**2 * np.expm1(second - 2 * first)

    def reduce(self, sample: Sample) -> Arrays:
        largest = sample.y.max(1)
        logs = np.log(sample.y / largest[:, None])
        return {
            "count": sample.count,
            "largest": largest,
            "logs": logs,
            "weights": sample.frequencies,
            "mean_log": sample.total(logs) / sample.count,
        }

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        alpha, log_scale = values["alpha"], pt.log(values["beta"] / stats["largest"])
        each = pt.log(alpha / values["beta"]) + (alpha - 1) * (stats["mean_log"] - log_scale)
        return stats["count"] * each - (stats["weights"] * pt.exp(alpha * (stats["logs"] - log_scale))).sum()

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        """A few rounds of the likelihood equation for the shape, then the best scale for it."""
        logs, alpha = stats["logs"], np.ones(len(stats["count"]))
        for _ in range(6):
            tilted = stats["weights"] * np.exp(alpha[:, None] * logs)
            gap = (tilted * logs).sum(1) / tilted.sum(1) - stats["mean_log"]
            alpha = np.where(gap > 0, np.sqrt(alpha / gap), 1)
        if priors["alpha"].is_known:
            alpha = np.full_like(alpha, priors["alpha"]["value"])
        exposure = (stats["weights"] * np.exp(alpha[:, None] * logs)).sum(1)
        beta = stats["largest"] * (exposure / stats["count"]) ** (1 / alpha)
        if priors["beta"].is_known:
            alpha = np.minimum(alpha, 1 / np.abs(np.log(priors["beta"]["value"] / beta)))
        return [{"alpha": alpha, "beta": beta}]

    def predictive_order(self, stats: Arrays, priors: Priors) -> float:
        """Gamma(1 + 1 / alpha) outgrows the posterior's fall as the shape goes to 0."""
        return np.inf if least_value(priors["alpha"]) else 0
