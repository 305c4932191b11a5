"""The normal family."""

from typing import Any

import numpy as np

from bayesest.builder.boundary_paths import ALL_CENSORED, EQUAL, BoundaryPath, Limit
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import REAL, Parameter
from bayesest.core.prior import Priors
from bayesest.core.sample import Sample
from bayesest.families.base import Distribution, censored_loglik, equal_paths, split_censored
from bayesest.families.gaussian import Gaussian
from bayesest.inference.problem import Posterior


class Normal(Distribution, Gaussian):
    """The Gaussian distribution. Values may be censored.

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

    location = Parameter("mu", REAL)
    exact_cause = EQUAL
    censorable = True

    def __init__(self, mu: Any = None, sigma: Any = None, *, variance: Any = None, prior: Any = None) -> None:
        super().__init__({"mu": mu} | self._name_noise(sigma, variance, prior), prior)

    def reduce(self, sample: Sample) -> Arrays:
        events, stats = split_censored(sample)
        mean = events.mean_of(lambda part: self.gaussian_scale(part.y))
        squares = events.sum_of(lambda part: (self.gaussian_scale(part.y) - mean[:, None]) ** 2)
        stats |= {"mean": mean, "squares": squares}
        if sample.censored is not None:
            scaled = self.gaussian_scale(sample.y)
            stats |= {"rough_mean": scaled.mean(1), "rough_sd": scaled.std(1), "highest": scaled.max(1)}
        return stats

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        squares = stats["squares"] + stats["events"] * (values["mu"] - stats["mean"]) ** 2
        return self.gaussian_loglik(values, stats["events"], squares) + censored_loglik(self, values, stats)

    def squares(self, stats: Arrays) -> tuple[Array, Array, Array]:
        return np.sqrt(stats["events"])[:, None, None], stats["mean"][:, None], stats["squares"]

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        mean = priors["mu"]["value"] if priors["mu"].is_known else stats.get("rough_mean", stats["mean"])
        variance = (
            stats.get("rough_sd", 0) ** 2 + stats["squares"] / stats["count"] + (mean - stats["mean"]) ** 2
        )
        return [{"mu": mean} | self.named(variance)]

    def information_root(self, stats: Arrays, start: Arrays) -> Arrays:
        return {"mu": np.sqrt(stats["count"]) / self.sd(start)}

    def boundary_paths(self, stats: Arrays, priors: Priors) -> list[BoundaryPath]:
        if "bounds" not in stats:
            return self.gaussian_paths(stats, priors, stats["count"])
        events = stats["events"]
        unexceeded = (stats["highest"] <= stats["mean"]) & (events > 0)
        collapse = (self.vanishing(), Limit("settles", "mu", at=stats["mean"]))
        return [
            BoundaryPath((Limit("grows", "mu"),), 0, ALL_CENSORED, events == 0),
            self.widening(events, [None]),
            *equal_paths(collapse, events, stats | {"equal": unexceeded & (stats["squares"] == 0)}),
        ]

    def mode(self, stats: Arrays, priors: Priors) -> Arrays | None:
        return None if "bounds" in stats else super().mode(stats, priors)

    def posterior(self, stats: Arrays, priors: Priors) -> Posterior | None:
        return None if "bounds" in stats else super().posterior(stats, priors)
