"""The log-normal family."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesest.builder.degenerations import Degeneration
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import REAL, Parameter
from bayesest.core.prior import Priors
from bayesest.core.support import POSITIVES
from bayesest.families.normal import Normal
from bayesest.inference.problem import Posterior


class LogNormal(Normal):
    """Positive values whose logs are Gaussian.

    Parameters
    ----------
    mu, sigma, variance, prior : optional
        As for `Normal`, on the scale of the logs.

    Examples
    --------
    >>> round(be.LogNormal(sigma=1).fit([1, 10, 100]).ml["mu"], 6)
    2.302585
    """

    location = Parameter("mu", REAL, role="mean of the logs")
    support, tail_limit = POSITIVES, "a Pareto"
    wild_mean = True

    def gaussian_scale(self, y: Array) -> Array:
        return np.log(y)

    def distribution(self, args: Tensors) -> Tensor:
        return pm.LogNormal.dist(args["mu"], self.sd(args))

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        return super().log_cdf(args, pt.log(pt.maximum(y, 0)))

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        return super().log_survival(args, pt.log(pt.maximum(y, 0)))

    def degenerations(self, priors: Priors, at: Array) -> list[Degeneration]:
        return super().degenerations(priors, np.log(np.maximum(at, 0)))

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        variance = self.sd(args) ** 2
        mean = np.exp(args["mu"] + variance / 2)
        return mean, mean**2 * np.expm1(variance)

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        return super().loglik(values, stats) - stats["count"] * stats["mean"]

    def posterior(self, stats: Arrays, priors: Priors) -> Posterior | None:
        if (logs := super().posterior(stats, priors)) is None or (of_logs := logs.predictive) is None:
            return None

        def predictive(given: Arrays) -> Any:
            inner = of_logs(given)
            return SimpleNamespace(
                logpdf=lambda y: inner.logpdf(np.log(y)) - np.log(y),
                cdf=lambda y: inner.cdf(np.log(np.maximum(y, 0))),
            )

        return replace(logs, predictive=predictive)

    def predictive_order(self, stats: Arrays, priors: Priors) -> float:
        """Moment k needs a prior on the variance v that falls faster than exp(-k**2 v / 2)."""
        noise = priors[self.noise]
        if noise.is_known or noise.geometry.upper < np.inf:
            return np.inf
        if noise.geometry.tail < np.inf:
            return 0
        far = 1e12 * max(noise.geometry.scale, 1) ** (2 / self.power)
        decay = -noise.logpdf(np.array([far ** (self.power / 2)]))[0] / far
        # Under a heavy-tailed prior, mu spreads with sigma and adds to the variance.
        carried = 1 + (priors["mu"].geometry.tail < np.inf) / max(stats["count"].min(), 1)
        return float(np.sqrt(2 * decay / carried)) - 1e-6
