"""The log-logistic family."""

import numpy as np
import pytensor.tensor as pt

from bayesest.builder.distributions import by_inversion
from bayesest.builder.information import Terms
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.prior import Priors, least_value
from bayesest.families.location_scale import deviation, quantile
from bayesest.families.shape_scale import ShapeScale


class LogLogistic(ShapeScale):
    """Lifetimes with survival function ``1 / (1 + (x / beta) ** alpha)``.

    Parameters
    ----------
    alpha : prior or number, optional
        The shape. Only moments of a lower order are finite.
    beta : prior or number, optional
        The scale, which is the median. Bayes takes the same default as for a `Weibull`.

    Examples
    --------
    >>> round(be.LogLogistic().fit([2, 4, 8], estimators="ml").ml["beta"], 8)
    4.0
    """

    power_tail = heavy_above = True

    def distribution(self, args: Tensors) -> Tensor:
        return by_inversion(self, args)

    def inverse_cdf(self, args: Tensors, level: Tensor) -> Tensor:
        return args["beta"] * (level / (1 - level)) ** (1 / args["alpha"])

    def log_density(self, args: Tensors, y: Tensor) -> Tensor:
        z = self.standardized(args, y)
        return pt.switch(y > 0, pt.log(args["alpha"] / y) - pt.softplus(z) - pt.softplus(-z), -np.inf)

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        return -pt.softplus(-self.standardized(args, y))

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        return pt.switch(y > 0, -pt.softplus(self.standardized(args, pt.switch(y > 0, y, 1))), 0)

    def information(self, args: Tensors, held: Tensors) -> Terms:
        return [(pt.log(args["beta"]), args["alpha"] ** 2 / 3), (pt.log(args["alpha"]), (3 + np.pi**2) / 9)]

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        alpha, beta = args["alpha"], args["beta"]
        first, second = (np.where(alpha > k, 1 / np.sinc(k / alpha), np.nan) for k in (1, 2))
        return beta * first, beta**2 * (second - first**2)

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        """A standard logistic's mean distance from its median is log(4)."""
        logs = stats | {"y": np.log(stats["y"])}
        centre = np.log(priors["beta"]["value"]) if priors["beta"].is_known else quantile(logs, 0.5)
        return [{"alpha": np.log(4) / deviation(logs, centre), "beta": np.exp(centre)}]

    def predictive_order(self, stats: Arrays, priors: Priors) -> float:
        return least_value(priors["alpha"])
