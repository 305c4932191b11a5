"""The negative binomial family."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesest.builder.boundary_paths import BoundaryPath, Limit
from bayesest.builder.degenerations import Degeneration
from bayesest.builder.family import Family
from bayesest.builder.information import Rule, Terms, count_rule, regular_shape
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import POSITIVE, Parameter
from bayesest.core.prior import FLAT, Priors, least_value
from bayesest.core.sample import Sample
from bayesest.core.support import COUNTS
from bayesest.families.base import Distribution
from bayesest.families.incomplete_functions import HUGE_SHAPE, log_beta_ratio
from bayesest.families.poisson import Poisson
from bayesest.families.special import log_rising, masked, xlogy
from bayesest.priors.defaults import default, default_scale

_SLOW = "With a small alpha the likelihood hardly falls as mu grows"


class NegativeBinomial(Distribution):
    """Counts with mean `mu` and variance ``mu + mu ** 2 / alpha``.

    Parameters
    ----------
    mu : prior or number, optional
        The mean. Unless `alpha` is bounded away from 0, Bayes takes a wide LogNormal by default.
    alpha : prior or number, optional
        The shape. Bayes takes LogNormal(0, 5) by default. Its ML estimate is infinite if a
        Poisson fits best.

    Examples
    --------
    >>> be.NegativeBinomial().fit([3, 4, 4, 5], estimators="ml").ml["alpha"]
    inf
    """

    parameters = (
        Parameter("mu", POSITIVE, endpoints=(0,), role="mean"),
        Parameter("alpha", POSITIVE, endpoints=(np.inf,), role="shape"),
    )
    support = COUNTS
    discrete, main = True, "mu"
    has_other_paths = True  # To the Poisson.

    def __init__(self, mu: Any = None, alpha: Any = None) -> None:
        super().__init__({"mu": mu, "alpha": alpha})

    def defaults(self, stats: Arrays) -> Priors:
        shape = {"alpha": default(1, 5)}
        if least_value(self.priors.get("alpha", FLAT)):
            return shape
        mean = np.maximum(stats["mean"], 0.5 / stats["count"])
        return shape | {"mu": default_scale(mean, np.sqrt(stats["variance"] / stats["count"]) / mean)}

    def distribution(self, args: Tensors) -> Tensor:
        return pm.NegativeBinomial.dist(mu=args["mu"], alpha=args["alpha"])

    def limiting(self, values: Arrays) -> Family:
        return Poisson() if np.isinf(values["alpha"]).all() else self

    def _trials(self, args: Tensors) -> tuple[Tensor, Tensor, Tensor]:
        """The successes to wait for, and the probabilities of a success and of a failure."""
        mu, alpha = args["mu"], pt.minimum(args["alpha"], HUGE_SHAPE)
        return alpha, alpha / (alpha + mu), mu / (alpha + mu)

    def log_kernel(self, args: Tensors, y: Tensor) -> Tensor:
        """The terms of a count's log probability that hold its mean."""
        mu, alpha = args["mu"], pt.minimum(args["alpha"], HUGE_SHAPE)
        log_power = y * args["log mu"] if "log mu" in args else xlogy(y, mu)
        return log_power - (alpha + y) * pt.log1p(mu / alpha)

    def log_normaliser(self, args: Tensors, y: Tensor) -> Tensor:
        """The other terms."""
        return log_rising(pt.minimum(args["alpha"], HUGE_SHAPE), y) - pt.gammaln(y + 1)

    def log_density(self, args: Tensors, y: Tensor) -> Tensor:
        return masked(y >= 0, lambda y: self.log_kernel(args, y) + self.log_normaliser(args, y), y)

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        alpha, success, failure = self._trials(args)
        return log_beta_ratio(alpha, pt.floor(y) + 1, success, failure)

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        alpha, success, failure = self._trials(args)
        return log_beta_ratio(pt.floor(y) + 1, alpha, failure, success)

    def information(self, args: Tensors, held: Tensors) -> Terms:
        return super().information(*(x | {"alpha": regular_shape(x["alpha"])} for x in (args, held)))

    def quadrature(self, args: Tensors) -> Rule:
        return count_rule(lambda y: self.log_density(args, y), *self.moments(args))

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        return args["mu"], args["mu"] + args["mu"] ** 2 / args["alpha"]

    def reduce(self, sample: Sample) -> Arrays:
        """Equal counts are merged, where that shortens the data."""
        y, weights = sample.y, sample.frequencies
        if len(distinct := np.unique(y)) < sample.rows:
            cells = (np.searchsorted(distinct, y) + len(distinct) * np.arange(len(y))[:, None]).ravel()
            weights = np.bincount(cells, np.broadcast_to(weights, y.shape).ravel(), len(y) * len(distinct))
            y, weights = distinct[None], weights.reshape(len(y), -1)
        mean = (weights * y).sum(1) / sample.count
        return {
            "count": sample.count,
            "y": y,
            "weights": weights,
            "mean": mean,
            "variance": (weights * (y - mean[:, None]) ** 2).sum(1) / sample.count,
            "largest": sample.y.max(1),
        }

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        mean = np.maximum(stats["mean"], 0.5 / stats["count"])
        alpha = mean**2 / np.maximum(stats["variance"] - mean, mean / 20)
        limit = [{"mu": stats["mean"], "alpha": np.inf}] if priors["alpha"].is_flat else []
        return [{"mu": mean, "alpha": alpha}, *limit]

    def boundary_paths(self, stats: Arrays, priors: Priors) -> list[BoundaryPath]:
        count, least, zeros = stats["count"], least_value(priors["alpha"]), "Every count is zero"
        level = "The likelihood levels off at a Poisson's as alpha grows"
        return [
            BoundaryPath((Limit("to_lower", "alpha"),), 0, zeros, stats["largest"] == 0),
            BoundaryPath((Limit("to_lower", "mu"),), -count * stats["mean"], zeros, end="reachable"),
            BoundaryPath((Limit("grows", "alpha"),), 0, level, end="reachable"),
            BoundaryPath(
                (Limit("grows", "mu"),), -count * least, _SLOW, spread=1, end="open" if least else "damped"
            ),
        ]

    def degenerations(self, priors: Priors, at: Array) -> list[Degeneration]:
        return [
            Degeneration("up", (Limit("grows", "mu"),), least_value(priors["alpha"]), 1, _SLOW, "damped"),
            Degeneration("down", (Limit("to_lower", "mu"),), 1, end="reachable"),
            Degeneration("down", (Limit("to_lower", "alpha"),), 1),
        ]

    def predictive_order(self, stats: Arrays, priors: Priors) -> float:
        """The variance holds 1 / alpha, which each count above zero tames."""
        return np.inf if least_value(priors["alpha"]) or stats["largest"].all() else 2
