"""The beta family."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesest.builder.boundary_paths import EQUAL, FEW, BoundaryPath, Limit
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import POSITIVE, Parameter
from bayesest.core.prior import Priors
from bayesest.core.sample import Sample
from bayesest.core.support import Support
from bayesest.families.base import Distribution
from bayesest.families.special import LOG_2PI, stirling


class Beta(Distribution):
    """Proportions with density proportional to ``x ** (alpha - 1) * (1 - x) ** (beta - 1)``.

    Parameters
    ----------
    alpha, beta : prior or number, optional
        The shapes. With both given as numbers, it serves as a prior.

    Examples
    --------
    >>> be.Bernoulli(p=be.Beta(2, 2))
    Bernoulli(p=Beta(2, 2))
    """

    parameters = (Parameter("alpha", POSITIVE), Parameter("beta", POSITIVE))
    support = Support("strictly between 0 and 1", lambda y: (y > 0) & (y < 1), 0, 1)

    def __init__(self, alpha: Any = None, beta: Any = None) -> None:
        super().__init__({"alpha": alpha, "beta": beta})

    def distribution(self, args: Tensors) -> Tensor:
        return pm.Beta.dist(args["alpha"], args["beta"])

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        total = args["alpha"] + args["beta"]
        return args["alpha"] / total, args["alpha"] * args["beta"] / (total**2 * (total + 1))

    def reduce(self, sample: Sample) -> Arrays:
        mean = sample.mean_of()
        return {
            "count": sample.count,
            "mean": mean,
            "variance": sample.sum_of(lambda part: (part.y - mean[:, None]) ** 2) / sample.count,
            "log": sample.mean_of(lambda part: np.log(part.y)),
            "log_rest": sample.mean_of(lambda part: np.log1p(-part.y)),
        }

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        """Through Stirling's formula, which keeps its digits when a shape is huge."""
        alpha, beta = values["alpha"], values["beta"]
        shares = alpha * (stats["log"] + pt.log1p(beta / alpha)) + beta * (
            stats["log_rest"] + pt.log1p(alpha / beta)
        )
        rest = (
            (pt.log(alpha * beta / (alpha + beta)) - LOG_2PI) / 2
            + stirling(alpha + beta)
            - stirling(alpha)
            - stirling(beta)
        )
        return stats["count"] * (shares + rest - stats["log"] - stats["log_rest"])

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        mean = stats["mean"]
        total = np.where(
            stats["variance"] > 0, np.maximum(mean * (1 - mean) / stats["variance"] - 1, 0.01), 2
        )
        if priors["alpha"].is_known or priors["beta"].is_known:
            total = priors["alpha"].args.get("value", 0) / mean + priors["beta"].args.get("value", 0) / (
                1 - mean
            )
        return [{"alpha": mean * total, "beta": (1 - mean) * total}]

    def boundary_paths(self, stats: Arrays, priors: Priors) -> list[BoundaryPath]:
        return [
            BoundaryPath(
                (Limit("grows", "alpha"), Limit("grows", "beta", width=0.5)),
                stats["count"] / 2,
                EQUAL,
                stats["variance"] == 0,
            ),
            BoundaryPath((Limit("to_lower", "alpha"), Limit("to_lower", "beta")), -stats["count"], FEW),
        ]
