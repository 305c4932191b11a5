"""What the families with a location and a scale share."""

from abc import abstractmethod

import numpy as np
import pytensor.tensor as pt

from bayesest.builder.degenerations import Degeneration, location_scale
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import POSITIVE, REAL, Parameter
from bayesest.core.prior import Priors
from bayesest.families.base import Distribution


def location_and_scale(location: str, scale: str) -> tuple[Parameter, ...]:
    return Parameter(location, REAL, role="location"), Parameter(scale, POSITIVE, role="scale")


def quantile(stats: Arrays, level: float) -> Array:
    """Of each data set. Where the level falls between two values, it is midway."""
    order = np.argsort(stats["y"], axis=1)
    y, weights = (np.take_along_axis(x, order, 1) for x in np.broadcast_arrays(stats["y"], stats["weights"]))
    excess = weights.cumsum(1) - level * stats["count"][:, None]
    middle = np.column_stack([(excess >= 0).argmax(1), (excess > 0).argmax(1)])
    return np.take_along_axis(y, middle, 1).mean(1)


def deviation(stats: Arrays, centre: Array) -> Array:
    """The mean distance from a centre, or 1 if there is none."""
    mean = (stats["weights"] * np.abs(stats["y"] - np.reshape(centre, (-1, 1)))).sum(1) / stats["count"]
    return np.where(mean > 0, mean, 1)


class LocationScale(Distribution):
    """The first parameter plus the second times a standard variable, which is symmetric unless a family says more."""

    @property
    def names(self) -> tuple[str, str]:
        """Those of the location and the scale."""
        return self.parameters[0].name, self.parameters[1].name

    @abstractmethod
    def standard_log_density(self, z: Tensor) -> Tensor: ...

    @abstractmethod
    def standard_log_cdf(self, z: Tensor) -> Tensor: ...

    def standard_log_survival(self, z: Tensor) -> Tensor:
        return self.standard_log_cdf(-z)

    def standardized(self, args: Tensors, y: Tensor) -> Tensor:
        location, scale = self.names
        return (y - args[location]) / args[scale]

    def log_density(self, args: Tensors, y: Tensor) -> Tensor:
        return self.standard_log_density(self.standardized(args, y)) - pt.log(args[self.names[1]])

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        return self.standard_log_cdf(self.standardized(args, y))

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        return self.standard_log_survival(self.standardized(args, y))

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        location, scale = self.names
        centre = priors[location].known_or(quantile(stats, 0.5))
        return [{location: centre, scale: deviation(stats, centre)}]

    def information_root(self, stats: Arrays, start: Arrays) -> Arrays:
        location, scale = self.names
        return {location: np.sqrt(stats["count"]) / start[scale]}

    def degenerations(self, priors: Priors, at: Array) -> list[Degeneration] | None:
        return location_scale(*self.names, at)
