"""The gamma family."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special, stats

from bayesest.builder.boundary_paths import Limit
from bayesest.builder.degenerations import Degeneration
from bayesest.builder.information import Terms
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import POSITIVE, Parameter
from bayesest.core.prior import Priors, least_value
from bayesest.core.sample import Sample
from bayesest.core.support import POSITIVES
from bayesest.families.base import Distribution
from bayesest.families.incomplete_functions import log_gamma_kernel, log_lower_gamma, log_upper_gamma
from bayesest.families.rate import gamma_update
from bayesest.families.special import masked, trigamma_excess
from bayesest.inference.problem import Posterior


class Gamma(Distribution):
    """Positive values with density proportional to ``x ** (alpha - 1) * exp(-beta * x)``.

    Parameters
    ----------
    alpha : prior or number, optional
        The shape.
    beta : prior or number, optional
        The rate. With `alpha` known, a Gamma prior is conjugate.

    Examples
    --------
    >>> be.Gamma(alpha=2).fit([1, 4, 7]).ml
    {'beta': 0.5}
    """

    parameters = (Parameter("alpha", POSITIVE, role="shape"), Parameter("beta", POSITIVE, role="rate"))
    support = POSITIVES

    def __init__(self, alpha: Any = None, beta: Any = None) -> None:
        super().__init__({"alpha": alpha, "beta": beta})

    def distribution(self, args: Tensors) -> Tensor:
        return pm.Gamma.dist(args["alpha"], args["beta"])

    def log_density(self, args: Tensors, y: Tensor) -> Tensor:
        return masked(y > 0, lambda y: log_gamma_kernel(args["alpha"], args["beta"] * y) - pt.log(y), y)

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        return log_lower_gamma(args["alpha"], args["beta"] * y)

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        return log_upper_gamma(args["alpha"], args["beta"] * y)

    def information(self, args: Tensors, held: Tensors) -> Terms:
        alpha = args["alpha"]
        return [(pt.log(alpha) - pt.log(args["beta"]), alpha), (alpha, trigamma_excess(alpha))]

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        return args["alpha"] / args["beta"], args["alpha"] / args["beta"] ** 2

    def reduce(self, sample: Sample) -> Arrays:
        mean = sample.mean_of()

        def shortfall(part: Sample) -> Array:
            excess = (part.y - mean[:, None]) / mean[:, None]
            return excess - np.where(excess > -0.5, np.log1p(excess), np.log(part.y / mean[:, None]))

        gap = sample.sum_of(shortfall) / sample.count  # The log of the mean, less the mean log.
        return {"count": sample.count, "mean": mean, "gap": gap}

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        return stats["count"] * (
            self.log_density(values, stats["mean"]) - (values["alpha"] - 1) * stats["gap"]
        )

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        gap = np.where(stats["gap"] > 0, stats["gap"], 0.5)
        alpha = priors["alpha"].known_or((3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap))
        return [{"alpha": alpha, "beta": alpha / stats["mean"]}]

    def degenerations(self, priors: Priors, at: Array) -> list[Degeneration]:
        least, spike = least_value(priors["alpha"]), "The prior on beta is infinite at 0"
        return [
            Degeneration("up", (Limit("to_lower", "beta"),), least, 1, spike, "open" if least else "damped"),
            Degeneration("up", (Limit("grows", "alpha"),), spread=1),
            Degeneration("down", (Limit("grows", "beta"),)),
            Degeneration("down", (Limit("to_lower", "alpha"),), 1),
            Degeneration("point", (Limit("grows", "alpha", rate=2), Limit("grows", "beta", rate=2, width=1))),
        ]

    def _conjugate(self, stats: Arrays, priors: Priors) -> tuple[Array, Array] | None:
        if not priors["alpha"].is_known:
            return None
        count = stats["count"]
        return gamma_update(priors["beta"], count * priors["alpha"]["value"], count * stats["mean"])

    def prior_sizes(self, stats: Arrays, priors: Priors) -> Arrays:
        gamma = priors["alpha"].is_known and priors["beta"].as_gamma()
        return {"beta": gamma[0] / priors["alpha"]["value"]} if gamma else {}

    def mode(self, stats: Arrays, priors: Priors) -> Arrays | None:
        if priors["alpha"].is_flat and priors["beta"].is_flat:
            alpha = _ml_shape(stats["gap"], self.starts(stats, priors)[0]["alpha"])
            return {"alpha": alpha, "beta": alpha / stats["mean"]}
        form = self._conjugate(stats, priors)
        return form and {"beta": (form[0] - 1) / form[1]}

    def posterior(self, statistics: Arrays, priors: Priors) -> Posterior | None:
        form = self._conjugate(statistics, priors)
        return form and Posterior.of("beta", stats.gamma(form[0], scale=1 / form[1]))


def _ml_shape(gap: Array, alpha: Array) -> Array:
    """Solve log(alpha) - digamma(alpha) = gap: by Newton's method on 1 / alpha, or for a large shape by series."""
    for _ in range(5):
        excess = np.log(alpha) - special.digamma(alpha)
        slope = 1 / alpha - special.polygamma(1, alpha)
        series = 1 / (2 * gap) * (1 + 1 / (6 * alpha) - 1 / (60 * alpha**3))
        alpha = np.where(alpha > 1e3, series, 1 / (1 / alpha + (excess - gap) / (alpha**2 * slope)))
    return alpha
