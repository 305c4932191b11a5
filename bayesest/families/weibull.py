"""The Weibull family."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special

from bayesest.builder.boundary_paths import ALL_CENSORED, BoundaryPath, Limit
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import POSITIVE, Parameter
from bayesest.core.prior import FLAT, Priors, least_value
from bayesest.core.sample import Sample
from bayesest.families.base import (
    POSITIVES,
    Distribution,
    all_equal,
    equal_paths,
    split_censored,
)
from bayesest.priors.binding import default_scale


class Weibull(Distribution):
    """Lifetimes with survival function ``exp(-(x / beta) ** alpha)``. They may be censored.

    Parameters
    ----------
    alpha : prior or number, optional
        The shape.
    beta : prior or number, optional
        The scale. A flat prior leaves the posterior improper unless `alpha` is bounded away from 0,
        so Bayes then takes a wide LogNormal by default.

    Examples
    --------
    >>> round(be.Weibull(alpha=2).fit([1, 7], estimators="ml").ml["beta"], 8)
    5.0
    """

    parameters = (Parameter("alpha", POSITIVE), Parameter("beta", POSITIVE))
    support = POSITIVES
    censorable = True

    def __init__(self, alpha: Any = None, beta: Any = None) -> None:
        super().__init__({"alpha": alpha, "beta": beta})

    def defaults(self, stats: Arrays) -> Priors:
        if least_value(self.priors.get("alpha", FLAT)):
            return {}
        [start], events = self.starts(stats, {"alpha": FLAT, "beta": FLAT}), np.maximum(stats["events"], 1)
        extrapolation = np.hypot(1, np.log(stats["count"] / events))
        return {"beta": default_scale(start["beta"], extrapolation / (start["alpha"] * np.sqrt(events)))}

    def distribution(self, args: Tensors) -> Tensor:
        return pm.Weibull.dist(args["alpha"], args["beta"])

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        return -((y / args["beta"]) ** args["alpha"])

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        first, second = (special.gammaln(1 + k / args["alpha"]) for k in (1, 2))
        mean = args["beta"] * np.exp(first)
        return mean, mean**2 * np.expm1(second - 2 * first)

    def reduce(self, sample: Sample) -> Arrays:
        events, _ = split_censored(sample)
        largest = sample.y.max(1)
        logs = np.log(sample.y / largest[:, None])
        return {
            "count": sample.count,
            "events": events.count,
            "largest": largest,
            "logs": logs,
            "weights": sample.frequencies,
            "mean_log": events.mean_of(lambda part: np.log(part.y / largest[:, None])),
            "equal": all_equal(events, sample),
        }

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        alpha, log_scale = values["alpha"], pt.log(values["beta"] / stats["largest"])
        each = pt.log(alpha / values["beta"]) + (alpha - 1) * (stats["mean_log"] - log_scale)
        return stats["events"] * each - (stats["weights"] * pt.exp(alpha * (stats["logs"] - log_scale))).sum()

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        """A few rounds of the likelihood equation for the shape, then the best scale for it."""
        logs, alpha = stats["logs"], np.ones(len(stats["count"]))
        for _ in range(6):
            tilted = stats["weights"] * np.exp(alpha[:, None] * logs)
            gap = (tilted * logs).sum(1) / tilted.sum(1) - stats["mean_log"]
            alpha = np.where((gap > 0) & (stats["events"] > 0), np.sqrt(alpha / gap), 1)
        if priors["alpha"].is_known:
            alpha = np.full_like(alpha, priors["alpha"]["value"])
        exposure = (stats["weights"] * np.exp(alpha[:, None] * logs)).sum(1)
        beta = stats["largest"] * (exposure / np.maximum(stats["events"], 1)) ** (1 / alpha)
        if priors["beta"].is_known:
            alpha = np.minimum(alpha, 1 / np.abs(np.log(priors["beta"]["value"] / beta)))
        return [{"alpha": alpha, "beta": beta}]

    def boundary_paths(self, stats: Arrays, priors: Priors) -> list[BoundaryPath]:
        events, least = stats["events"], least_value(priors["alpha"])
        large, cause = (
            (Limit("grows", "beta"),),
            "With a small shape the likelihood hardly falls as beta grows",
        )
        return [
            *equal_paths(
                (Limit("grows", "alpha"), Limit("settles", "beta", at=stats["largest"])), events, stats
            ),
            BoundaryPath(large, 0, ALL_CENSORED, events == 0, spread=1),
            BoundaryPath(
                (Limit("grows", "alpha"),),
                0,
                ALL_CENSORED,
                (events == 0) & (priors["beta"].args.get("value", np.inf) >= stats["largest"]),
            ),
            BoundaryPath(large, -events * least, cause, spread=1, end="open" if least else "damped"),
            BoundaryPath(
                (Limit("to_lower", "beta"),), 0, "The prior on beta is infinite at 0", not least, end="damped"
            ),
        ]

    def predictive_order(self, stats: Arrays, priors: Priors) -> float:
        """Gamma(1 + 1 / alpha) outgrows the posterior's fall as the shape goes to 0."""
        return np.inf if least_value(priors["alpha"]) else 0
