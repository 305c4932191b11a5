"""The skew-normal family."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesest.builder.boundary_paths import EQUAL, FEW, BoundaryPath, Limit
from bayesest.builder.degenerations import Degeneration, location_scale
from bayesest.builder.information import Rule
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import POSITIVE, REAL, Parameter
from bayesest.core.prior import Priors
from bayesest.core.sample import Sample
from bayesest.families.base import Distribution
from bayesest.families.special import (
    LOG_2PI,
    NEGLIGIBLE,
    NODES,
    WEIGHTS,
    log_half_normal_cdf,
    log_half_normal_survival,
    log_ndtr,
    masked,
)
from bayesest.priors.defaults import default_real

_FAR = 1e5
"""An `alpha` this many times the sample size leaves the log-likelihood within about 1e-4 of a half-normal's."""
_CLEAR = 4
"""There, `mu` is best about this many times ``sigma / alpha`` short of the nearest value."""
_LEAST_SD, _SD_PER_ROW = 10, 0.25
"""Of the default prior. n values can measure an `alpha` of up to about n / 10, so it widens with them."""


class SkewNormal(Distribution):
    """Values whose density is a normal's times ``2 * Phi(alpha * (x - mu) / sigma)``.

    Parameters
    ----------
    mu, sigma : prior or number, optional
        The location and the scale, which are the mean and the sd only if `alpha` is 0.
    alpha : prior or number, optional
        The skew. There is no ML estimate if a half-normal, its limit, fits best. Bayes takes a
        wide Normal by default.

    Examples
    --------
    >>> be.SkewNormal(alpha=0).fit([1, 3], estimators="ml").summary()["ml"].round(6).tolist()
    [2.0, 1.0]
    """

    parameters = (
        Parameter("mu", REAL, role="location"),
        Parameter("sigma", POSITIVE, role="scale"),
        Parameter("alpha", REAL, role="shape", tends_to="a half-normal"),
    )
    main = "mu"
    has_other_paths = True  # To the half-normals.

    def __init__(self, mu: Any = None, sigma: Any = None, alpha: Any = None) -> None:
        super().__init__({"mu": mu, "sigma": sigma, "alpha": alpha})

    def defaults(self, stats: Arrays) -> Priors:
        return {"alpha": default_real(0, np.maximum(_LEAST_SD, _SD_PER_ROW * stats["count"]))}

    def distribution(self, args: Tensors) -> Tensor:
        return pm.SkewNormal.dist(alpha=args["alpha"], mu=args["mu"], sigma=args["sigma"])

    def log_density(self, args: Tensors, y: Tensor) -> Tensor:
        z = (y - args["mu"]) / args["sigma"]
        return pt.log(2 / args["sigma"]) - (LOG_2PI + z**2) / 2 + log_ndtr(args["alpha"] * z)

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        z = (y - args["mu"]) / args["sigma"]
        return masked(pt.isfinite(z), lambda z: _log_cdf(z, args["alpha"]), z, pt.log(z > 0))

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        return self.log_cdf(args | {"mu": -args["mu"], "alpha": -args["alpha"]}, -y)

    def quadrature(self, args: Tensors) -> Rule:
        """The nodes crowd in on `mu` from both sides, since a large `alpha` makes a step there."""
        steps = np.tile(np.arange(-20, 9, 0.3), 2)[:, None]
        nodes = (
            args["mu"] + args["sigma"] * np.logaddexp(0, steps) * np.repeat([-1, 1], len(steps) // 2)[:, None]
        )
        return nodes, pt.log(0.3 * args["sigma"] / (1 + np.exp(-steps))) + self.log_density(args, nodes)

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        shift = _standard_mean(args["alpha"])
        return args["mu"] + args["sigma"] * shift, args["sigma"] ** 2 * (1 - shift**2)

    def reduce(self, sample: Sample) -> Arrays:
        mean = sample.mean_of()
        variance = sample.mean_of(lambda part: (part.y - mean[:, None]) ** 2)
        third = sample.mean_of(lambda part: (part.y - mean[:, None]) ** 3)
        return super().reduce(sample) | {
            "mean": mean,
            "variance": variance,
            "side": np.where(third < 0, -1, 1),
        }

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        """Each side of 0, where the likelihood is stationary but seldom highest; and each half-normal."""
        mean, variance = stats["mean"], np.where(stats["variance"] > 0, stats["variance"], 1)

        def by_moments(alpha: Array) -> Arrays:
            sigma = np.sqrt(variance / (1 - _standard_mean(alpha) ** 2))
            return {"mu": mean - sigma * _standard_mean(alpha), "sigma": sigma, "alpha": alpha}

        if priors["alpha"].is_known:
            return [by_moments(priors["alpha"]["value"])]
        starts = [by_moments(size * stats["side"]) for size in (2, -2, 10)]
        return starts if priors["alpha"].is_proper else starts + [self.half_normal(stats, s) for s in (1, -1)]

    def half_normal(self, stats: Arrays, side: int) -> Arrays:
        """A start that is as good as the best half-normal on one side of `mu`."""
        edge, alpha = side * (side * stats["y"]).min(1), side * _FAR * stats["count"]
        sigma = np.sqrt(np.where(stats["variance"] > 0, stats["variance"], 1) + (stats["mean"] - edge) ** 2)
        return {"mu": edge - _CLEAR * sigma / alpha, "sigma": sigma, "alpha": alpha}

    def information_root(self, stats: Arrays, start: Arrays) -> Arrays:
        root, size = np.sqrt(stats["count"]), 1 + np.abs(start["alpha"])
        return {"mu": root * np.sqrt(size) / start["sigma"], "alpha": 2 / size}

    def boundary_paths(self, stats: Arrays, priors: Priors) -> list[BoundaryPath]:
        count, level = stats["count"], "The likelihood levels off at a half-normal's as alpha grows"
        point = (Limit("to_lower", "sigma"), Limit("settles", "mu", at=stats["mean"]))
        return [
            BoundaryPath(point, count, EQUAL, stats["variance"] == 0),
            BoundaryPath((Limit("grows", "sigma"), Limit("wanders", "mu")), -count, FEW, spread=1),
            BoundaryPath(
                (Limit("grows", "alpha"),), 0, level, self._may_be_half(stats, priors), end="reachable"
            ),
        ]

    def _may_be_half(self, stats: Arrays, priors: Priors) -> Array:
        """Whether `mu` can lie to one side of every value."""
        mu = priors["mu"]
        lower, upper = (mu["value"],) * 2 if mu.is_known else (mu.geometry.lower, mu.geometry.upper)
        return (lower <= stats["y"].min(1)) | (upper >= stats["y"].max(1))

    def degenerations(self, priors: Priors, at: Array) -> list[Degeneration]:
        return location_scale("mu", "sigma", at)


def _standard_mean(alpha: Array) -> Array:
    return np.sqrt(2 / np.pi) * alpha / np.hypot(1, alpha)


def _log_cdf(z: Tensor, alpha: Tensor) -> Tensor:
    """That of the half-normal on alpha's side, with the short tail added or taken away. Neither cancels."""
    short = _log_short_tail(pt.switch(z > 0, z, -z), pt.switch(alpha < 0, -alpha, alpha))
    inner, outer = log_half_normal_cdf(z), pt.switch(z > 0, 0, log_half_normal_survival(-z))
    larger = pt.switch(inner > short, inner, short)
    added = larger + pt.log(pt.exp(inner - larger) + pt.exp(short - larger))
    return pt.switch(alpha < 0, outer + pt.log1mexp(short - outer), added)


def _log_short_tail(distance: Tensor, alpha: Tensor) -> Tensor:
    """The log probability of lying a `distance` or more below 0, where neither it nor `alpha` is negative.

    It is integrated, since the usual form with Owen's T cancels. In the variable ``s = t * sqrt(1 + alpha ** 2)``
    the density is a normal's times a slowly changing erfcx.
    """
    stretch = pt.sqrt(1 + alpha**2)
    start = distance * stretch
    span = 2 * NEGLIGIBLE / (pt.sqrt(start**2 + 2 * NEGLIGIBLE) + start)
    steps, slant = span[..., None] * NODES, (alpha / stretch / np.sqrt(2))[..., None]
    heights = pt.exp(-steps * (start[..., None] + steps / 2)) * pt.erfcx(slant * (start[..., None] + steps))
    return pt.log(span * (heights * WEIGHTS).sum(-1) / stretch) - (start**2 + LOG_2PI) / 2
