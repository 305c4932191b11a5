"""The Poisson family."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from scipy import special, stats

from bayesest.builder.boundary_paths import BoundaryPath, Limit
from bayesest.builder.degenerations import Degeneration
from bayesest.builder.information import Terms
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import POSITIVE, Parameter
from bayesest.core.prior import Priors
from bayesest.core.sample import Sample
from bayesest.core.support import COUNTS
from bayesest.families.incomplete_functions import log_lower_gamma, log_upper_gamma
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

    parameters = (Parameter("mu", POSITIVE, endpoints=(0,), role="mean"),)
    support = COUNTS
    discrete, main = True, "mu"

    def __init__(self, mu: Any = None) -> None:
        super().__init__({"mu": mu})

    def distribution(self, args: Tensors) -> Tensor:
        return pm.Poisson.dist(args["mu"])

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        return log_upper_gamma(pt.floor(y) + 1, args["mu"])

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        return log_lower_gamma(pt.floor(y) + 1, args["mu"])

    def information(self, args: Tensors, held: Tensors) -> Terms:
        return [(args["log mu"] if "log mu" in args else pt.log(args["mu"]), args["mu"])]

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

    def degenerations(self, priors: Priors, at: Array) -> list[Degeneration]:
        return [
            Degeneration("down", (Limit("to_lower", "mu"),), 1, end="reachable"),
            Degeneration("up", (Limit("grows", "mu"),), spread=1),
        ]

    def predictive(self, shape: Array, rate: Array) -> Any:
        return stats.nbinom(shape, rate / (rate + 1))
