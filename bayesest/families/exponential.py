"""The exponential family."""

from typing import Any

import numpy as np
import pymc as pm
from scipy import stats

from bayesest.builder.boundary_paths import ALL_CENSORED, BoundaryPath, Limit
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import POSITIVE, Parameter
from bayesest.core.prior import Priors
from bayesest.core.sample import Sample
from bayesest.families.base import Support
from bayesest.families.rate import Rate


class Exponential(Rate):
    """Waiting times with density ``lam * exp(-lam * x)``. They may be censored.

    Parameters
    ----------
    lam : prior or number, optional
        The rate. A Gamma prior is conjugate.

    Examples
    --------
    >>> be.Exponential().fit([1, 3, 4], censored=[False, False, True]).ml
    {'lam': 0.25}
    """

    parameters = (Parameter("lam", POSITIVE, endpoints=(0,)),)
    support = Support("0 or more", lambda y: (y >= 0) & (y < np.inf))
    censorable = True

    def __init__(self, lam: Any = None) -> None:
        super().__init__({"lam": lam})

    def distribution(self, args: Tensors) -> Tensor:
        return pm.Exponential.dist(args["lam"])

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        return 1 / args["lam"], 1 / args["lam"] ** 2

    def reduce(self, sample: Sample) -> Arrays:
        events = sample.count if sample.censored is None else sample.total(1.0 - sample.censored)
        return {
            "count": sample.count,
            "events": events,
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

    def predictive(self, shape: Array, rate: Array) -> Any:
        return stats.lomax(shape, scale=rate)
