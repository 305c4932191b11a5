"""What the generalised extreme value and Pareto families share: an inverse Box-Cox transform of a standard variable."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesest.builder.boundary_paths import BoundaryPath, Limit
from bayesest.builder.degenerations import Degeneration, power_tail_paths
from bayesest.builder.distributions import by_inversion
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import REAL, Parameter
from bayesest.core.prior import FLAT, Known, Prior, Priors
from bayesest.core.sample import Sample
from bayesest.families.location_scale import LocationScale, location_and_scale
from bayesest.priors.special import OneOf

_SERIES = 1e-3
"""Below this, five terms of a series are exact, and the gradient of the closed form would cancel."""
_LEAST_XI = -0.99
"""At a shape of -1 the likelihood is highest on the very end of the support, where no search converges."""
_HUGE_XI = 100
"""Above this, values would overflow."""
_SHAPES = (0, 0.7, -0.4)
"""Searches start from a tail of each kind."""


def _most(prior: Prior) -> float:
    return float(prior["value"]) if prior.is_known else prior.geometry.upper


class ExtremeValue(LocationScale):
    """``mu + sigma * (exp(xi * z) - 1) / xi``, for a standard variable z."""

    parameters = (*location_and_scale("mu", "sigma"), Parameter("xi", REAL, role="shape", regular_above=-0.5))
    heavy_above = True

    def __init__(self, mu: Any = None, sigma: Any = None, xi: Any = None) -> None:
        super().__init__({"mu": mu, "sigma": sigma, "xi": xi})

    @abstractmethod
    def standard_quantile(self, level: Tensor) -> Tensor: ...

    @abstractmethod
    def start(self, stats: Arrays, priors: Priors, xi: float) -> Arrays:
        """The location and scale that suit a shape, with every value inside the support."""

    @abstractmethod
    def spike_rows(self, stats: Arrays) -> Array:
        """How many values the density can spike at when the shape is large."""

    def distribution(self, args: Tensors) -> Tensor:
        return by_inversion(self, args)

    def inverse_cdf(self, args: Tensors, level: Tensor) -> Tensor:
        z, xi = self.standard_quantile(level), args["xi"]
        bent = pt.switch(pt.eq(xi, 0), z, pt.expm1(xi * z) / pt.switch(pt.eq(xi, 0), 1, xi))
        return args["mu"] + args["sigma"] * bent

    def _beyond(self, args: Tensors, y: Tensor) -> Tensor:
        """Whether `y` is past the end that the shape gives the support."""
        return args["xi"] * super().standardized(args, y) <= -1

    def standardized(self, args: Tensors, y: Tensor) -> Tensor:
        """It is 0 beyond the end of the support, which keeps gradients finite."""
        plain = pt.switch(self._beyond(args, y), 0, super().standardized(args, y))
        small = pt.abs(x := args["xi"] * plain) < _SERIES
        near, far = pt.switch(small, x, 0), pt.switch(small, 1, x)
        series = 1 - near * (1 / 2 - near * (1 / 3 - near * (1 / 4 - near / 5)))
        return pt.switch(small, plain * series, pt.log1p(far) / pt.switch(small, 1, args["xi"]))

    def log_density(self, args: Tensors, y: Tensor) -> Tensor:
        inside = super().log_density(args, y) - args["xi"] * self.standardized(args, y)
        return pt.switch(self._beyond(args, y), -np.inf, inside)

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        outside = pt.switch(args["xi"] < 0, 0, -np.inf)
        return pt.switch(self._beyond(args, y), outside, super().log_cdf(args, y))

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        outside = pt.switch(args["xi"] < 0, -np.inf, 0)
        return pt.switch(self._beyond(args, y), outside, super().log_survival(args, y))

    def reduce(self, sample: Sample) -> Arrays:
        return super().reduce(sample) | {"at_least": sample.count_at_least()}

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        geometry = priors["xi"].geometry
        margin = min((geometry.upper - geometry.lower) / 10, 0.05)
        shapes = np.clip(_SHAPES, geometry.lower + margin, geometry.upper - margin).tolist()
        shapes = [float(priors["xi"]["value"])] if priors["xi"].is_known else shapes
        return [self.start(stats, priors, xi) | {"xi": xi} for xi in dict.fromkeys(shapes)]

    @property
    def _shape_is_free(self) -> bool:
        return not isinstance(self.priors.get("xi"), Known | OneOf)

    def floors(self, stats: Arrays, maximizing: bool) -> Arrays:
        """Below -1 the density is infinite at the upper end, which can be put on the largest value."""
        floor = np.full(len(stats["count"]), _LEAST_XI if maximizing else -1.0)
        return {"xi": floor} if self._shape_is_free else {}

    def ceilings(self, stats: Arrays, maximizing: bool) -> Arrays:
        """The scale can shrink onto the k smallest values once the shape is above (n - k) / k. Stay well clear.

        Under a prior with light tails, the spike at a single value has no mass to speak of.
        """
        rows, light = self.spike_rows(stats), self.priors.get("xi", FLAT).geometry.tail == np.inf
        with np.errstate(divide="ignore"):
            ceiling = np.maximum((stats["count"] - rows) / (2 * rows), 1)
        harmless = (rows == 0) | ((rows == 1) & light & (not maximizing))
        return {"xi": np.where(harmless, _HUGE_XI, ceiling.clip(max=_HUGE_XI))} if self._shape_is_free else {}

    def degenerations(self, priors: Priors, at: Array) -> list[Degeneration] | None:
        """Power tails have spikes that these cannot state, so with a formula the probes decide."""
        return None

    def paths_from_rows(self, sample: Sample, priors: Priors) -> list[BoundaryPath]:
        stats = self.reduce(sample) | {"least": sample.ends[1].min(1)}
        most = np.minimum(_most(priors["xi"]), self.ceilings(stats, True).get("xi", np.inf))
        with np.errstate(divide="ignore"):
            paths = power_tail_paths("mu", "sigma", sample, priors, (np.inf, 1 / np.maximum(most, 0)))
        lower, upper = sample.ends
        reaches = ((lower == upper) & (lower == lower.max(1, keepdims=True))).any(1)
        cause = "With xi below -1 the density is infinite at its upper end, which can be the largest value"
        shape = (Limit("grows", "xi"),)
        return [*paths, BoundaryPath((), 1, cause, reaches & (most < -1), volume=-2, blames=shape)]

    def predictive_order(self, stats: Arrays, priors: Priors) -> float:
        return 1 / most if (most := _most(priors["xi"])) > 0 else np.inf
