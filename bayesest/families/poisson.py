"""The Poisson family."""

from typing import Any

import pymc as pm
from scipy import special, stats

from bayesest.builder.boundary_paths import BoundaryPath, Limit
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import POSITIVE, Parameter
from bayesest.core.prior import Priors
from bayesest.core.sample import Sample
from bayesest.core.support import COUNTS
from bayesest.families.rate import Rate


class Poisson(Rate):
    """Counts with mean `mu`.

    Parameters
    ----------
    mu : prior or number, optional
        A Gamma prior is conjugate.

    Examples
    --------
    >>> be.Poisson(mu="Gamma(3, 1)").fit([2, 4, 6]).map
    {'mu': 3.5}
    """

    parameters = (Parameter("mu", POSITIVE, endpoints=(0,)),)
    support = COUNTS
    discrete, main = True, "mu"

    def __init__(self, mu: Any = None) -> None:
        super().__init__({"mu": mu})

    def distribution(self, args: Tensors) -> Tensor:
        return pm.Poisson.dist(args["mu"])

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        return args["mu"], args["mu"]

    def reduce(self, sample: Sample) -> Arrays:
        constant = -sample.sum_of(lambda part: special.gammaln(part.y + 1))
        return {
            "count": sample.count,
            "events": sample.total(sample.y),
            "exposure": sample.count,
            "constant": constant,
        }

    def boundary_paths(self, stats: Arrays, priors: Priors) -> list[BoundaryPath]:
        return [
            BoundaryPath((Limit("to_lower", "mu"),), -stats["events"], "Every count is zero", end="reachable")
        ]

    def predictive(self, shape: Array, rate: Array) -> Any:
        return stats.nbinom(shape, rate / (rate + 1))
