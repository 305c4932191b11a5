"""The beta family."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesest.builder.boundary_paths import EQUAL, FEW, BoundaryPath, Limit
from bayesest.builder.degenerations import Degeneration
from bayesest.builder.information import Terms
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import POSITIVE, Parameter
from bayesest.core.prior import Priors
from bayesest.core.sample import Sample
from bayesest.core.support import Support
from bayesest.families.base import Distribution
from bayesest.families.incomplete_functions import log_beta_kernel, log_beta_ratio
from bayesest.families.special import masked, trigamma_excess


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

    parameters = (Parameter("alpha", POSITIVE, role="shape"), Parameter("beta", POSITIVE, role="shape"))
    support = Support("strictly between 0 and 1", lambda y: (y > 0) & (y < 1), 0, 1)

    def __init__(self, alpha: Any = None, beta: Any = None) -> None:
        super().__init__({"alpha": alpha, "beta": beta})

    def distribution(self, args: Tensors) -> Tensor:
        return pm.Beta.dist(args["alpha"], args["beta"])

    def log_density(self, args: Tensors, y: Tensor) -> Tensor:
        def inside(y: Tensor) -> Tensor:
            return log_beta_kernel(args["alpha"], args["beta"], y, 1 - y) - pt.log(y) - pt.log1p(-y)

        return masked((y > 0) & (y < 1), inside, y)

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        return log_beta_ratio(args["alpha"], args["beta"], y, 1 - y)

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        return log_beta_ratio(args["beta"], args["alpha"], 1 - y, y)

    def information(self, args: Tensors, held: Tensors) -> Terms:
        alpha, beta, total = args["alpha"], args["beta"], args["alpha"] + args["beta"]
        shapes = [
            (alpha, trigamma_excess(alpha)),
            (beta, trigamma_excess(beta)),
            (total, -trigamma_excess(total)),
        ]
        return [(pt.log(alpha) - pt.log(beta), alpha * beta / total), *shapes]

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        total = args["alpha"] + args["beta"]
        return args["alpha"] / total, args["alpha"] * args["beta"] / (total**2 * (total + 1))

    def reduce(self, sample: Sample) -> Arrays:
        mean = sample.mean_of()
        return {
            "count": sample.count,
            "mean": mean,
            "variance": sample.sum_of(lambda part: (part.y - mean[:, None]) ** 2) / sample.count,
            "gap": np.log(mean) - sample.mean_of(lambda part: np.log(part.y)),
            "gap_of_rest": np.log1p(-mean) - sample.mean_of(lambda part: np.log1p(-part.y)),
        }

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        gaps = (values["alpha"] - 1) * stats["gap"] + (values["beta"] - 1) * stats["gap_of_rest"]
        return stats["count"] * (self.log_density(values, stats["mean"]) - gaps)

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        mean, variance, alpha, beta = stats["mean"], stats["variance"], priors["alpha"], priors["beta"]
        total = np.where(variance > 0, np.maximum(mean * (1 - mean) / variance - 1, 0.01), 2)
        if alpha.is_known or beta.is_known:
            total = alpha.known_or(0) / mean + beta.known_or(0) / (1 - mean)
        return [{"alpha": mean * total, "beta": (1 - mean) * total}]

    def degenerations(self, priors: Priors, at: Array) -> list[Degeneration]:
        return [
            Degeneration("up", (Limit("grows", "alpha"),)),
            Degeneration("up", (Limit("to_lower", "beta"),), 1),
            Degeneration("down", (Limit("grows", "beta"),)),
            Degeneration("down", (Limit("to_lower", "alpha"),), 1),
            Degeneration("apart", (Limit("to_lower", "alpha"), Limit("to_lower", "beta")), 1),
            Degeneration("point", (Limit("grows", "alpha", rate=2), Limit("grows", "beta", rate=2, width=1))),
        ]

    def boundary_paths(self, stats: Arrays, priors: Priors) -> list[BoundaryPath]:
        point = (Limit("grows", "alpha"), Limit("grows", "beta", width=0.5))
        return [
            BoundaryPath(point, stats["count"] / 2, EQUAL, stats["variance"] == 0),
            BoundaryPath((Limit("to_lower", "alpha"), Limit("to_lower", "beta")), -stats["count"], FEW),
        ]
