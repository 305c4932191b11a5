"""The geometric family."""

from typing import Any

import numpy as np
import pymc as pm

from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import UNIT, Parameter
from bayesest.core.sample import Sample
from bayesest.core.support import Support, is_count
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

    parameters = (Parameter("p", UNIT, endpoints=(1,)),)
    support = Support("whole numbers from 1 to 2**53", lambda y: is_count(y, 1), 1)
    spread = 1

    def __init__(self, p: Any = None) -> None:
        super().__init__({"p": p})

    def distribution(self, args: Tensors) -> Tensor:
        return pm.Geometric.dist(args["p"])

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
