"""The Laplace family."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.prior import Priors, are_flat
from bayesest.families.location_scale import LocationScale, location_and_scale, quantile
from bayesest.families.regression.least_deviations import deviation_limits
from bayesest.inference.problem import Intervals


class Laplace(LocationScale):
    """Values with the density ``exp(-abs(x - mu) / b) / (2 * b)``.

    Parameters
    ----------
    mu, b : prior or number, optional
        The location and the scale. With an even count, every `mu` between the middle two values is
        equally likely, and ML is the usual median, midway.

    Examples
    --------
    >>> be.Laplace().fit([1, 2, 4, 9], estimators="ml").ml
    {'mu': 3.0, 'b': 2.5}
    """

    parameters, main, kinked = location_and_scale("mu", "b"), "mu", "mu"
    least_deviations = True

    def __init__(self, mu: Any = None, b: Any = None) -> None:
        super().__init__({"mu": mu, "b": b})

    def distribution(self, args: Tensors) -> Tensor:
        return pm.Laplace.dist(args["mu"], args["b"])

    def standard_log_density(self, z: Tensor) -> Tensor:
        return -np.log(2) - pt.abs(z)

    def standard_log_cdf(self, z: Tensor) -> Tensor:
        return pt.switch(z < 0, z - np.log(2), pt.log1p(-pt.exp(-pt.switch(z < 0, 0, z)) / 2))

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        return args["mu"], 2 * args["b"] ** 2

    def tie_breaks(self, stats: Arrays) -> Arrays:
        return {"mu": quantile(stats, 0.5)}

    def mode(self, stats: Arrays, priors: Priors) -> Arrays | None:
        return self.starts(stats, priors)[0] if are_flat(priors) else None

    def intervals(self, stats: Arrays, priors: Priors, ml: Arrays, prob: float) -> dict[str, Intervals]:
        """Profile limits. A corner has no curvature, so the errors come from the expected information."""
        rise, scale = deviation_limits(stats["count"], ml["b"], priors["b"].is_known, prob)
        lower, upper = (side * _farthest(stats, side * stats["y"], side * ml["mu"], rise) for side in (-1, 1))
        return {"mu": Intervals(scale.se, lower, upper), "b": scale}


def _farthest(stats: Arrays, y: Array, median: Array, rise: Array) -> Array:
    """The point above the median from which the mean distance to `y` is greater by `rise`.

    That distance is convex and piecewise linear, so Newton's method from above ends exactly.
    """
    gaps, shares = y - median[:, None], stats["weights"] / stats["count"][:, None]
    goal = (shares * np.abs(gaps)).sum(1) + rise
    x, before = goal + (shares * gaps).sum(1), np.inf
    while (x < before).any():
        excess = (shares * np.abs(gaps - x[:, None])).sum(1) - goal
        slope = (shares * np.where(gaps < x[:, None], 1, -1)).sum(1)
        x, before = np.fmin(x, x - excess / slope), x
    return median + x
