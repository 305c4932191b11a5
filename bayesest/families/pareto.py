"""The Pareto family."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesest.builder.boundary_paths import BoundaryPath, Limit
from bayesest.builder.degenerations import Degeneration
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import POSITIVE, Parameter
from bayesest.core.prior import Priors, least_value
from bayesest.core.sample import Sample
from bayesest.core.support import POSITIVES
from bayesest.families.location_scale import deviation
from bayesest.families.special import log_exponential_cdf
from bayesest.families.threshold import JUST_BELOW, Threshold


class Pareto(Threshold):
    """Values from `m` upwards, with survival function ``(m / x) ** alpha``.

    Parameters
    ----------
    alpha : prior or number, optional
        The shape. Only moments of a lower order are finite.
    m : prior or number, optional
        The scale, which a formula models. Its ML estimate is the smallest value.

    Examples
    --------
    >>> be.Pareto().fit([2.5, 4, 11], estimators="ml").ml["m"]
    2.5
    """

    parameters = (Parameter("alpha", POSITIVE, role="shape"), Parameter("m", POSITIVE, role="scale"))
    support, main, kinked = POSITIVES, "m", "m"
    heavy_above = True

    def __init__(self, alpha: Any = None, m: Any = None) -> None:
        super().__init__({"alpha": alpha, "m": m})

    def distribution(self, args: Tensors) -> Tensor:
        return pm.Pareto.dist(args["alpha"], args["m"])

    def log_density(self, args: Tensors, y: Tensor) -> Tensor:
        inside = pt.log(args["alpha"] / y) - args["alpha"] * pt.log(y / args["m"])
        return pt.switch(y >= args["m"], inside, -np.inf)

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        return log_exponential_cdf(-self.log_survival(args, y))

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        return -args["alpha"] * pt.log1p(pt.maximum(y - args["m"], 0) / args["m"])

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        alpha = args["alpha"]
        mean = np.where(alpha > 1, args["m"] * alpha / (alpha - 1), np.nan)
        return mean, np.where(alpha > 2, mean**2 / (alpha * (alpha - 2)), np.nan)

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        m = priors["m"].known_or(stats["least"])
        alpha = 1 / deviation(stats | {"y": np.log(stats["y"])}, np.log(m))
        return [{"alpha": alpha, "m": m * np.exp(-JUST_BELOW / (alpha * stats["count"]))}]

    def degenerations(self, priors: Priors, at: Array) -> list[Degeneration]:
        least, small = least_value(priors["alpha"]), (Limit("to_lower", "m"),)
        return [
            Degeneration("up", (Limit("to_lower", "alpha"),), 1),
            Degeneration("up", (Limit("grows", "m"),)),
            Degeneration("down", small, least, 0, "The prior on m is infinite at 0", "damped"),
            Degeneration("point", (Limit("grows", "alpha"), Limit("settles", "m", at=at))),
        ]

    def paths_from_rows(self, sample: Sample, priors: Priors) -> list[BoundaryPath]:
        return [
            *super().paths_from_rows(sample, priors),
            self.hidden_threshold(sample, Limit("to_lower", "m")),
        ]

    def predictive_order(self, stats: Arrays, priors: Priors) -> float:
        return least_value(priors["alpha"])
