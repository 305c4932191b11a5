"""The inverse gamma family."""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesest.builder.degenerations import Degeneration
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import POSITIVE, Parameter
from bayesest.core.prior import Priors, least_value
from bayesest.core.sample import Sample
from bayesest.families.gamma import Gamma
from bayesest.families.incomplete_functions import log_gamma_kernel, log_lower_gamma, log_upper_gamma
from bayesest.families.special import masked


class InverseGamma(Gamma):
    """Positive values whose reciprocals are Gamma(alpha, beta). The tail falls as ``x ** -alpha``.

    Parameters
    ----------
    alpha : prior or number, optional
        The shape.
    beta : prior or number, optional
        The scale. With `alpha` known, a Gamma prior is conjugate.

    Examples
    --------
    >>> be.InverseGamma(alpha=3).fit([1, 2]).ml
    {'beta': 4.0}
    """

    parameters = (Parameter("alpha", POSITIVE, role="shape"), Parameter("beta", POSITIVE, role="scale"))
    main = "beta"
    heavy_above = True

    def distribution(self, args: Tensors) -> Tensor:
        return pm.InverseGamma.dist(args["alpha"], args["beta"])

    def log_density(self, args: Tensors, y: Tensor) -> Tensor:
        return masked(y > 0, lambda y: log_gamma_kernel(args["alpha"], args["beta"] / y) - pt.log(y), y)

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        return masked(y > 0, lambda y: log_upper_gamma(args["alpha"], args["beta"] / y), y)

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        return masked(y > 0, lambda y: log_lower_gamma(args["alpha"], args["beta"] / y), y, 0)

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        alpha = args["alpha"]
        mean = args["beta"] / np.where(alpha > 1, alpha - 1, np.nan)
        return mean, mean**2 / np.where(alpha > 2, alpha - 2, np.nan)

    def reduce(self, sample: Sample) -> Arrays:
        """Those of the reciprocals, so that the gamma's starts and closed forms hold."""
        return super().reduce(replace(sample, y=1 / sample.y))

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        at_mean = self.log_density(values, 1 / stats["mean"])
        return stats["count"] * (at_mean - (values["alpha"] + 1) * stats["gap"])

    def degenerations(self, priors: Priors, at: Array) -> list[Degeneration]:
        mirrored: dict[str, Any] = {"up": {"mass": "down", "spread": 0}, "down": {"mass": "up", "spread": 1}}
        return [replace(each, **mirrored.get(each.mass, {})) for each in super().degenerations(priors, at)]

    def predictive_order(self, stats: Arrays, priors: Priors) -> float:
        return least_value(priors["alpha"])
