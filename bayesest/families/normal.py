"""The normal family."""

from typing import Any

import numpy as np

from bayesest.builder.boundary_paths import EQUAL
from bayesest.builder.degenerations import Degeneration, location_scale
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import REAL, Parameter
from bayesest.core.prior import Priors
from bayesest.core.sample import Sample
from bayesest.families.base import Distribution
from bayesest.families.gaussian import Gaussian


class Normal(Distribution, Gaussian):
    """The Gaussian distribution.

    Parameters
    ----------
    mu, sigma : prior or number, optional
        The mean and the standard deviation.
    variance : prior or number, optional
        In place of `sigma`. The results then name ``variance``.
    prior : NormalInverseGamma, optional
        The joint conjugate prior of `mu` and `variance`.

    Examples
    --------
    >>> be.Normal().fit([2, 4, 4, 4, 5, 5, 7, 9]).ml
    {'mu': 5.0, 'sigma': 2.0}
    """

    location = Parameter("mu", REAL, role="mean")
    exact_cause = EQUAL
    main, tail_limit = "mu", "an Exponential"

    def __init__(self, mu: Any = None, sigma: Any = None, *, variance: Any = None, prior: Any = None) -> None:
        super().__init__({"mu": mu} | self._name_noise(sigma, variance, prior), prior)

    def reduce(self, sample: Sample) -> Arrays:
        mean = sample.mean_of(lambda part: self.gaussian_scale(part.y))
        squares = sample.sum_of(lambda part: (self.gaussian_scale(part.y) - mean[:, None]) ** 2)
        return {"count": sample.count, "mean": mean, "squares": squares}

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        squares = stats["squares"] + stats["count"] * (values["mu"] - stats["mean"]) ** 2
        return self.gaussian_loglik(values, stats["count"], squares)

    def squares(self, stats: Arrays) -> tuple[Array, Array, Array]:
        return np.sqrt(stats["count"])[:, None, None], stats["mean"][:, None], stats["squares"]

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        mean = priors["mu"].known_or(stats["mean"])
        variance = stats["squares"] / stats["count"] + (mean - stats["mean"]) ** 2
        return [{"mu": mean} | self.from_variance(variance)]

    def information_root(self, stats: Arrays, start: Arrays) -> Arrays:
        return {"mu": np.sqrt(stats["count"]) / self.sd(start)}

    def degenerations(self, priors: Priors, at: Array) -> list[Degeneration]:
        return location_scale("mu", self.noise, at, self.power)
