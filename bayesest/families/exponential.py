"""The exponential family."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats

from bayesest.builder.boundary_paths import BoundaryPath, Limit
from bayesest.builder.degenerations import ALL_CENSORED, Degeneration
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import POSITIVE, Parameter
from bayesest.core.prior import Priors
from bayesest.core.sample import Sample
from bayesest.core.support import NON_NEGATIVES
from bayesest.families.rate import Rate
from bayesest.families.special import masked


class Exponential(Rate):
    """Waiting times with density ``lam * exp(-lam * x)``.

    Parameters
    ----------
    lam : prior or number, optional
        The rate. A Gamma prior is conjugate.

    Examples
    --------
    >>> be.Exponential().fit([1, 3, 4], censored=[False, False, True]).ml
    {'lam': 0.25}
    """

    parameters = (Parameter("lam", POSITIVE, endpoints=(0,), role="rate"),)
    support, main = NON_NEGATIVES, "lam"
    memoryless = falling = True

    def __init__(self, lam: Any = None) -> None:
        super().__init__({"lam": lam})

    def distribution(self, args: Tensors) -> Tensor:
        return pm.Exponential.dist(args["lam"])

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        return masked(y > 0, lambda y: pt.log1mexp(-args["lam"] * y), y)

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        return -args["lam"] * pt.maximum(y, 0)

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        return 1 / args["lam"], 1 / args["lam"] ** 2

    def reduce(self, sample: Sample) -> Arrays:
        return {
            "count": sample.count,
            "events": sample.count,
            "exposure": sample.total(sample.y),
            "constant": np.zeros(1),
        }

    def boundary_paths(self, stats: Arrays, priors: Priors) -> list[BoundaryPath]:
        return [
            BoundaryPath(
                (Limit("to_lower", "lam"),), -stats["events"], ALL_CENSORED, spread=1, end="reachable"
            ),
            BoundaryPath(
                (Limit("grows", "lam"),), stats["events"], "Every value is zero", stats["exposure"] == 0
            ),
        ]

    def degenerations(self, priors: Priors, at: Array) -> list[Degeneration]:
        return [
            Degeneration("up", (Limit("to_lower", "lam"),), 1, spread=1, end="reachable"),
            Degeneration("down", (Limit("grows", "lam"),)),
        ]

    def predictive(self, shape: Array, rate: Array) -> Any:
        return stats.lomax(shape, scale=rate)
