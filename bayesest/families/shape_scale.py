"""What the families share whose logs have a location, ``log(beta)``, and a scale, ``1 / alpha``."""

from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt

from bayesest.builder.boundary_paths import Limit
from bayesest.builder.degenerations import Degeneration
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import POSITIVE, Parameter
from bayesest.core.prior import FLAT, Priors, least_value
from bayesest.core.support import POSITIVES
from bayesest.families.base import Distribution
from bayesest.priors.defaults import default_scale


class ShapeScale(Distribution):
    """Positive values whose CDF is a function of ``(x / beta) ** alpha``, and starts as that."""

    parameters = (Parameter("alpha", POSITIVE, role="shape"), Parameter("beta", POSITIVE, role="scale"))
    support, main = POSITIVES, "beta"
    power_tail: ClassVar[bool] = False
    """Whether the survival function ends as ``x ** -alpha``, and not faster than any power."""

    def __init__(self, alpha: Any = None, beta: Any = None) -> None:
        super().__init__({"alpha": alpha, "beta": beta})

    def defaults(self, stats: Arrays) -> Priors:
        if least_value(self.priors.get("alpha", FLAT)):
            return {}
        [start] = self.starts(stats, {"alpha": FLAT, "beta": FLAT})
        return {"beta": default_scale(start["beta"], 1 / (start["alpha"] * np.sqrt(stats["count"])))}

    def standardized(self, args: Tensors, y: Tensor) -> Tensor:
        return args["alpha"] * (pt.log(pt.maximum(y, 0)) - pt.log(args["beta"]))

    def degenerations(self, priors: Priors, at: Array) -> list[Degeneration]:
        least = least_value(priors["alpha"])
        large, small = (Limit("grows", "beta"),), (Limit("to_lower", "beta"),)
        slow = "With a small shape the likelihood hardly falls as beta grows"
        rate = least if self.power_tail or not least else np.inf
        return [
            Degeneration("up", large, least, 1, slow, "open" if least else "damped"),
            Degeneration("down", small, rate, 0, "The prior on beta is infinite at 0", "damped"),
            Degeneration("apart", (Limit("to_lower", "alpha"),), 1),
            Degeneration("point", (Limit("grows", "alpha"), Limit("settles", "beta", at=at))),
        ]
