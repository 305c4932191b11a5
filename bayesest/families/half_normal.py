"""The half-normal family."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesest.builder.boundary_paths import Limit
from bayesest.builder.degenerations import Degeneration
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import POSITIVE, Parameter
from bayesest.core.prior import Priors
from bayesest.core.support import NON_NEGATIVES
from bayesest.families.base import Distribution
from bayesest.families.special import log_half_normal_cdf, log_half_normal_survival


class HalfNormal(Distribution):
    """The size of a normal error whose mean is 0.

    Parameters
    ----------
    sigma : prior or number, optional
        The standard deviation of that error. Given as a number, it makes this a prior.

    Examples
    --------
    >>> round(be.HalfNormal().fit([1, 7], estimators="ml").ml["sigma"], 8)
    5.0
    """

    parameters = (Parameter("sigma", POSITIVE, role="scale"),)
    support, main = NON_NEGATIVES, "sigma"

    def __init__(self, sigma: Any = None) -> None:
        super().__init__({"sigma": sigma})

    def distribution(self, args: Tensors) -> Tensor:
        return pm.HalfNormal.dist(args["sigma"])

    def log_density(self, args: Tensors, y: Tensor) -> Tensor:
        inside = np.log(2 / np.pi) / 2 - pt.log(args["sigma"]) - (y / args["sigma"]) ** 2 / 2
        return pt.switch(y < 0, -np.inf, inside)

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        return log_half_normal_cdf(y / args["sigma"])

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        return log_half_normal_survival(y / args["sigma"])

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        return args["sigma"] * np.sqrt(2 / np.pi), args["sigma"] ** 2 * (1 - 2 / np.pi)

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        return [{"sigma": np.sqrt((stats["weights"] * stats["y"] ** 2).sum(1) / stats["count"])}]

    def degenerations(self, priors: Priors, at: Array) -> list[Degeneration]:
        return [
            Degeneration("up", (Limit("grows", "sigma"),), 1, spread=1),
            Degeneration("down", (Limit("to_lower", "sigma"),)),
        ]
