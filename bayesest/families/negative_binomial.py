"""The negative binomial family."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special

from bayesest.builder.boundary_paths import BoundaryPath, Limit
from bayesest.builder.family import Family
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import POSITIVE, Parameter
from bayesest.core.prior import FLAT, Priors, least_value
from bayesest.core.sample import Sample
from bayesest.core.support import COUNTS
from bayesest.families.base import Distribution
from bayesest.families.poisson import Poisson
from bayesest.families.special import log_rising, xlogy
from bayesest.priors.binding import default, default_scale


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
        Parameter("mu", POSITIVE, endpoints=(0,)),
        Parameter("alpha", POSITIVE, endpoints=(np.inf,)),
    )
    support = COUNTS
    discrete, main = True, "mu"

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
            "constant": -(weights * special.gammaln(y + 1)).sum(1),
        }

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        mu, alpha, mean = values["mu"], values["alpha"], stats["mean"]
        each = xlogy(mean, mu) - (alpha + mean) * pt.log1p(mu / alpha)
        return (
            stats["count"] * each
            + (stats["weights"] * log_rising(alpha, stats["y"])).sum()
            + stats["constant"]
        )

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        mean = np.maximum(stats["mean"], 0.5 / stats["count"])
        alpha = mean**2 / np.maximum(stats["variance"] - mean, mean / 20)
        limit = [{"mu": stats["mean"], "alpha": np.inf}] if priors["alpha"].is_flat else []
        return [{"mu": mean, "alpha": alpha}, *limit]

    def boundary_paths(self, stats: Arrays, priors: Priors) -> list[BoundaryPath]:
        count, least, zeros = stats["count"], least_value(priors["alpha"]), "Every count is zero"
        cause = "With a small alpha the likelihood hardly falls as mu grows"
        return [
            BoundaryPath((Limit("to_lower", "alpha"),), 0, zeros, stats["largest"] == 0),
            BoundaryPath((Limit("to_lower", "mu"),), -count * stats["mean"], zeros, end="reachable"),
            BoundaryPath(
                (Limit("grows", "alpha"),),
                0,
                "The likelihood levels off at a Poisson's as alpha grows",
                end="reachable",
            ),
            BoundaryPath(
                (Limit("grows", "mu"),), -count * least, cause, spread=1, end="open" if least else "damped"
            ),
        ]

    def predictive_order(self, stats: Arrays, priors: Priors) -> float:
        """The variance holds 1 / alpha, which each count above zero tames."""
        return np.inf if least_value(priors["alpha"]) or stats["largest"].all() else 2
