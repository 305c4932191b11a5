"""The geometric family."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesest.builder.boundary_paths import Limit
from bayesest.builder.degenerations import Degeneration
from bayesest.builder.information import Terms
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import UNIT, Parameter
from bayesest.core.prior import Priors
from bayesest.core.sample import Sample
from bayesest.core.support import Support, is_count
from bayesest.families.special import log_shares, masked, times
from bayesest.families.trials import Trials


class Geometric(Trials):
    """The number of trials up to and including the first success: 1, 2, 3 and so on.

    Parameters
    ----------
    p : prior or number, optional
        The probability of success. A Beta prior is conjugate.

    Examples
    --------
    >>> be.Geometric().fit([1, 4, 7]).ml
    {'p': 0.25}
    """

    parameters = (Parameter("p", UNIT, endpoints=(1,), role="probability"),)
    support = Support("whole numbers from 1 to 2**53", lambda y: is_count(y, 1), 1)
    spread, falling = 1, True

    def __init__(self, p: Any = None) -> None:
        super().__init__({"p": p})

    def distribution(self, args: Tensors) -> Tensor:
        return pm.Geometric.dist(args["p"])

    def log_density(self, args: Tensors, y: Tensor) -> Tensor:
        success, failure = log_shares(args, "p")
        return pt.switch(y >= 1, success + times(y - 1, failure), -np.inf)

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        return masked(y >= 1, lambda log: pt.log1mexp(-log), -self.log_survival(args, y))

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        return times(pt.maximum(pt.floor(y), 0), log_shares(args, "p")[1])

    def information(self, args: Tensors, held: Tensors) -> Terms:
        success, failure = log_shares(args, "p")
        return [(success - failure, pt.exp(failure))]

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        return 1 / args["p"], (1 - args["p"]) / args["p"] ** 2

    def reduce(self, sample: Sample) -> Arrays:
        failures = sample.total(sample.y) - sample.count
        return {
            "count": sample.count,
            "successes": sample.count,
            "failures": failures,
            "constant": np.zeros(1),
        }

    def degenerations(self, priors: Priors, at: Array) -> list[Degeneration]:
        return [
            Degeneration("up", (Limit("to_lower", "p"),), 1, spread=1),
            Degeneration("down", (Limit("to_upper", "p"),), 1, end="reachable"),
        ]
