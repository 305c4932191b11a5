"""The Student-t family."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesest.builder.boundary_paths import FEW, BoundaryPath, Limit
from bayesest.builder.degenerations import Degeneration, location_scale
from bayesest.builder.family import Family
from bayesest.builder.information import Terms
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import POSITIVE, REAL, Parameter
from bayesest.core.prior import Known, Priors, least_value
from bayesest.core.sample import Sample
from bayesest.families.base import Distribution
from bayesest.families.incomplete_functions import HUGE_SHAPE, log_beta_ratio
from bayesest.families.normal import Normal
from bayesest.families.special import LOG_2PI, log_rising, trigamma_excess
from bayesest.priors.defaults import default
from bayesest.priors.special import OneOf

_TINY_NU = 1e-3
"""Below this, values would overflow."""
_LARGE_NU = 100
_CENTRAL = 1e-8
"""Within this many scales of `mu`, the CDF is linear to the last digit."""


class StudentT(Distribution):
    """Heavy-tailed values: `mu` plus `sigma` times a t with `nu` degrees of freedom.

    Parameters
    ----------
    nu : prior or number, optional
        Bayes takes LogNormal(2, 3) by default. The likelihood has an unbounded spike near 0, so ML
        is its highest mode apart from that, and is infinite if a Gaussian fits best.
    mu, sigma : prior or number, optional
        The location and the scale.

    Examples
    --------
    >>> be.StudentT().fit([1, 2, 3, 4, 5], estimators="ml").ml["nu"]
    inf
    """

    parameters = (
        Parameter("nu", POSITIVE, endpoints=(np.inf,), role="degrees of freedom"),
        Parameter("mu", REAL, role="location"),
        Parameter("sigma", POSITIVE, endpoints=(0,), role="scale"),
    )

    main = "mu"
    has_other_paths = True  # Its tails fall as a power of nu.

    def __init__(self, nu: Any = None, mu: Any = None, sigma: Any = None) -> None:
        super().__init__({"nu": nu, "mu": mu, "sigma": sigma})

    def defaults(self, stats: Arrays) -> Priors:
        return {"nu": default(np.exp(2), 3)}

    def floors(self, stats: Arrays, maximizing: bool) -> Arrays:
        """The spike at three or more equal values has infinite mass too (Fernandez and Steel, 1999)."""
        if isinstance(self.priors.get("nu"), Known | OneOf):
            return {}
        return {"nu": np.where(maximizing | (stats["ties"] > 2), stats["floor"], _TINY_NU)}

    def distribution(self, args: Tensors) -> Tensor:
        return pm.StudentT.dist(args["nu"], mu=args["mu"], sigma=args["sigma"])

    def limiting(self, values: Arrays) -> Family:
        return Normal() if np.isinf(values["nu"]).all() else self

    def log_density(self, args: Tensors, y: Tensor) -> Tensor:
        nu, z = pt.minimum(args["nu"], HUGE_SHAPE), (y - args["mu"]) / args["sigma"]
        return _log_peak(nu) - pt.log(args["sigma"]) - (nu + 1) / 2 * pt.log1p(z**2 / nu)

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        return _log_tail(args["nu"], (args["mu"] - y) / args["sigma"])

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        return _log_tail(args["nu"], (y - args["mu"]) / args["sigma"])

    def information(self, args: Tensors, held: Tensors) -> Terms:
        """As in Fonseca, Ferreira and Migon (2008). For a large `nu` its own term cancels, so a series stands in."""
        nu, sigma = args["nu"], args["sigma"]
        small, u = pt.minimum(nu, 2 * _LARGE_NU), 1 / pt.maximum(nu, _LARGE_NU / 2)
        exact = (trigamma_excess(small / 2) - trigamma_excess((small + 1) / 2)) / 4 - 1 / (
            small * (small + 1) ** 2
        )
        series = u**4 / 2 * (3 - u * (6 - u * (7 - u * (6 - 11 * u))))
        return [
            (args["mu"], (nu + 1) / (nu + 3) / sigma**2),
            (pt.log(sigma) + pt.log1p(1 / nu), 2 * nu / (nu + 3)),
            (nu, pt.switch(nu < _LARGE_NU, exact, series)),
        ]

    def irregular(self, names: Collection[str]) -> str:
        if {"nu", "mu", "sigma"} <= set(names):
            return "with nu, mu and sigma all unknown its posterior is improper for any data. Fix nu"
        return ""

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        nu = args["nu"]
        variance = args["sigma"] ** 2 * nu / (nu - 2)
        return np.where(nu > 1, args["mu"], np.nan), np.where(nu > 2, variance, np.nan)

    def reduce(self, sample: Sample) -> Arrays:
        order = np.argsort(sample.y, axis=1)
        y = np.take_along_axis(sample.y, order, 1)
        weights = np.take_along_axis(np.broadcast_to(sample.frequencies, y.shape), order, 1)
        total = weights.cumsum(1)
        before = np.maximum.accumulate(np.where(np.diff(y, prepend=-np.inf) > 0, total - weights, 0), axis=1)
        tied = (total - before).argmax(1)[:, None]
        ties = (total - before).max(1)
        return {
            # The likelihood is unbounded for nu below ties / (count - ties). Stay well clear of that.
            "floor": np.minimum(1, 2 * ties / (sample.count - ties)),
            "count": sample.count,
            "y": y,
            "weights": weights,
            "ties": ties,
            "commonest": np.take_along_axis(y, tied, 1)[:, 0],
        }

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        """The median and the mean; and in a small sample, whose likelihood may have several modes, tight clusters."""
        y, weights = stats["y"], stats["weights"]
        share = weights.cumsum(1) / stats["count"][:, None]

        def quantile(level: Array) -> Array:
            return y[np.arange(len(y)), (share < level).sum(1).clip(max=y.shape[1] - 1)]

        mean = priors["mu"].known_or((weights * y).sum(1) / stats["count"])
        sd = np.sqrt((weights * (y - np.reshape(mean, (-1, 1))) ** 2).sum(1) / stats["count"])
        sd = np.where(sd > 0, sd, 1)

        def between_quantiles(nu: float, low: float, high: float) -> Arrays:
            width = (quantile(high) - quantile(low)) / 2
            return {"nu": nu, "mu": quantile((low + high) / 2), "sigma": np.where(width > 0, width, sd / 10)}

        starts = [
            between_quantiles(4, 0.25, 0.75),
            {"nu": np.inf if priors["nu"].is_flat else 20, "mu": mean, "sigma": sd},
        ]
        if not priors["sigma"].is_flat:  # A small sigma gives the likelihood a mode at every cluster.
            nu = priors["nu"].known_or(1.1)
            sigma = priors["sigma"].known_or((*priors["sigma"].geometry.centres, 1)[0])
            points = y[:, np.linspace(0, y.shape[1] - 1, min(y.shape[1], 60)).round().astype(int)]
            losses = [(weights * np.log1p(((y - x[:, None]) / sigma) ** 2 / nu)).sum(1) for x in points.T]
            best = np.take_along_axis(points, np.argsort(losses, axis=0).T[:, :6], 1)
            starts += [{"nu": nu, "mu": mu, "sigma": sigma} for mu in best.T]
        elif y.shape[1] < 20:
            starts += [between_quantiles(1.1, low, low + 0.4) for low in (0.01, 0.2, 0.4, 0.6)]
        return starts

    def information_root(self, stats: Arrays, start: Arrays) -> Arrays:
        return {"mu": np.sqrt(stats["count"]) / start["sigma"]}

    def _least_nu(self, priors: Priors) -> float:
        return max(least_value(priors["nu"]), _TINY_NU)

    def boundary_paths(self, stats: Arrays, priors: Priors) -> list[BoundaryPath]:
        count, ties, at = stats["count"], stats["ties"], stats["commonest"]
        if priors["mu"].is_known:
            at = priors["mu"]["value"]
            ties = (stats["weights"] * (stats["y"] == at)).sum(1)
        floor = 0 if priors["nu"].is_known else stats["floor"]
        collapse = (Limit("to_lower", "sigma"), Limit("settles", "mu", at=at))
        power = ties - np.maximum(self._least_nu(priors), floor) * (count - ties)
        level = "The likelihood levels off at a Gaussian's as nu grows"
        return [
            BoundaryPath(collapse, power, "Too large a share of the values are equal", end="reachable"),
            BoundaryPath((Limit("grows", "nu"),), 0, level, end="reachable"),
            BoundaryPath((Limit("grows", "sigma"), Limit("wanders", "mu")), -count, FEW, spread=1),
            BoundaryPath((Limit("grows", "mu"),), -count * (self._least_nu(priors) + 1), FEW, spread=1),
        ]

    def degenerations(self, priors: Priors, at: Array) -> list[Degeneration]:
        return location_scale("mu", "sigma", at)

    def predictive_order(self, stats: Arrays, priors: Priors) -> float:
        return self._least_nu(priors)


def _log_peak(nu: Tensor) -> Tensor:
    """The standard t's log density at 0."""
    return log_rising(nu / 2, 0.5) - LOG_2PI / 2


def _log_tail(nu: Tensor, z: Tensor) -> Tensor:
    """The log probability that it exceeds `z`. At 0 the beta ratio's gradient is infinite, so a line stands in."""
    nu, central = pt.minimum(nu, HUGE_SHAPE), pt.abs(z) < _CENTRAL
    odds = pt.switch(central, 1, z**2 / nu)
    smaller = log_beta_ratio(nu / 2, pt.as_tensor(0.5), 1 / (1 + odds), 1 / (1 + 1 / odds)) - np.log(2)
    line = -np.log(2) - 2 * z * pt.exp(_log_peak(nu))
    return pt.switch(central, line, pt.switch(z > 0, smaller, pt.log1mexp(smaller)))
