"""The logistic family."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.families.location_scale import LocationScale, location_and_scale


class Logistic(LocationScale):
    """Values with the CDF ``1 / (1 + exp(-(x - mu) / s))``.

    Parameters
    ----------
    mu, s : prior or number, optional
        The location and the scale.

    Examples
    --------
    >>> round(be.Logistic().fit([1, 2, 4, 5], estimators="ml").ml["mu"], 8)
    3.0
    """

    parameters, main = location_and_scale("mu", "s"), "mu"

    def __init__(self, mu: Any = None, s: Any = None) -> None:
        super().__init__({"mu": mu, "s": s})

    def distribution(self, args: Tensors) -> Tensor:
        return pm.Logistic.dist(args["mu"], args["s"])

    def standard_log_density(self, z: Tensor) -> Tensor:
        return -pt.softplus(z) - pt.softplus(-z)

    def standard_log_cdf(self, z: Tensor) -> Tensor:
        return -pt.softplus(-z)

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        return args["mu"], (np.pi * args["s"]) ** 2 / 3
