"""The Gumbel family."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special

from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.prior import Priors
from bayesest.families.location_scale import LocationScale, deviation, location_and_scale, quantile
from bayesest.families.special import log_gumbel_cdf


class Gumbel(LocationScale):
    """Maxima with the CDF ``exp(-exp(-(x - mu) / beta))``.

    Parameters
    ----------
    mu, beta : prior or number, optional
        The location and the scale.

    Examples
    --------
    >>> be.Gumbel(beta=2).fit([3, 3], estimators="ml").ml
    {'mu': 3.0}
    """

    parameters, main = location_and_scale("mu", "beta"), "mu"

    def __init__(self, mu: Any = None, beta: Any = None) -> None:
        super().__init__({"mu": mu, "beta": beta})

    def distribution(self, args: Tensors) -> Tensor:
        return pm.Gumbel.dist(args["mu"], args["beta"])

    def standard_log_density(self, z: Tensor) -> Tensor:
        return -z - pt.exp(-z)

    def standard_log_cdf(self, z: Tensor) -> Tensor:
        return -pt.exp(-z)

    def standard_log_survival(self, z: Tensor) -> Tensor:
        return log_gumbel_cdf(-z)

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        return args["mu"] + np.euler_gamma * args["beta"], (np.pi * args["beta"]) ** 2 / 6

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        """The lower tail is so light that no value may start far down it."""
        mu = priors["mu"].known_or(quantile(stats, 0.5))
        beta = np.maximum(deviation(stats, mu), (mu - stats["y"].min(1)) / np.log1p(stats["count"]))
        beta = np.reshape(priors["beta"].known_or(beta), (-1, 1))
        shares = stats["weights"] / stats["count"][:, None]
        best = -beta * special.logsumexp(-stats["y"] / beta, axis=1, b=shares, keepdims=True)
        return [{"mu": best[:, 0], "beta": beta[:, 0]}]
