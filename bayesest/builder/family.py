"""The contract that a family fulfils.

Three methods are required: `distribution`, `moments` and `starts`. The others add what the family knows:
a cheaper likelihood, closed forms, and the paths that decide whether an estimate exists.
Arrays have a leading batch axis. Tensors do not: they describe one data set.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special

from bayesest.builder.boundary_paths import BoundaryPath
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import Parameter
from bayesest.core.prior import Priors
from bayesest.core.sample import Sample
from bayesest.inference.problem import Intervals, Posterior


def within(bounds: dict[str, tuple[Array, Array]], values: Arrays) -> Array:
    """Whether values, with one leading axis, respect the bounds."""
    inside = np.ones(1, dtype=bool)
    for name in bounds.keys() & values.keys():
        fits = ~((values[name] < bounds[name][0]) | (values[name] > bounds[name][1]))
        inside = inside & fits.reshape(len(fits), -1).all(1)
    return inside


class Family(ABC):
    """A parametric likelihood, and what is known about it."""

    parameters: tuple[Parameter, ...]
    discrete: ClassVar[bool] = False
    least_squares: ClassVar[bool] = False
    """Whether `information_root` is exact, and its parameters uncorrelated with the others."""
    wild_mean: ClassVar[bool] = False
    """Whether a row's predictive mean may be infinite in ways that only the draws can tell."""

    @property
    def structure(self) -> Hashable:
        """Families of equal structure build the same graphs, and share compiled code."""
        return type(self), self.parameters

    @abstractmethod
    def distribution(self, args: Tensors) -> Tensor:
        """The PyMC distribution of an observation, from the parameters, `given` and `predictor`."""

    def predictor(self, values: Tensors, given: Tensors) -> Tensors:
        """Further arguments of the distribution, with one value per row."""
        return {}

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        """The log probability of exceeding `y`."""
        return pm.logccdf(self.distribution(args), y)

    def pointwise(self, args: Tensors, y: Tensor, censored: Tensor | None = None) -> Tensor:
        """The log-likelihood of each row."""
        density = pm.logp(self.distribution(args), y)
        return density if censored is None else pt.switch(censored, self.log_survival(args, y), density)

    def reduce(self, sample: Sample) -> Arrays:
        """The statistics that the other methods read. ``count`` must be among them."""
        rows = sample.given | ({} if sample.censored is None else {"censored": sample.censored})
        return {"count": sample.count, "y": sample.y, "weights": sample.frequencies} | rows

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        """The log-likelihood from the statistics, constants included."""
        args = stats | values | self.predictor(values, stats)
        return (stats["weights"] * self.pointwise(args, stats["y"], stats.get("censored"))).sum()

    @abstractmethod
    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        """Rough estimates of every parameter, one near each hump that the likelihood may have."""

    def information_root(self, stats: Arrays, start: Arrays) -> Arrays:
        """For real parameters, a matrix R such that R'R is roughly the information."""
        return {}

    def bounds(self, stats: Arrays) -> dict[str, tuple[Array, Array]]:
        """Limits on parameters, beyond their domains, that hold for every estimator."""
        return {}

    def floors(self, stats: Arrays, maximizing: bool) -> Arrays:
        """Values of parameters below which the likelihood degenerates. An estimate that rests on one is none."""
        return {}

    def cut_off(self, stats: Arrays, priors: Priors) -> Arrays:
        """The elements whose flat prior, for Bayes alone, ends short of a plateau of negligible likelihood."""
        return {}

    def admits(self, values: Arrays) -> Array:
        """Which parameter values, with one leading axis, the family allows before any data are seen."""
        return within(self.bounds({}), values)

    def boundary_paths(self, stats: Arrays, priors: Priors) -> list[BoundaryPath] | None:
        """Every way to the edge along which the likelihood goes as a power. With None, numerical probes look."""
        return None

    def cutoff(self, stats: Arrays, priors: Priors, prob: float) -> Array:
        """Twice the drop in the log-likelihood at a confidence limit."""
        return special.chdtri(1, 1 - prob)

    def mode(self, stats: Arrays, priors: Priors) -> Arrays | None:
        """The posterior mode, where these priors have a closed form."""
        return None

    def posterior(self, stats: Arrays, priors: Priors) -> Posterior | None:
        """The posterior, where these priors have a closed form."""
        return None

    def intervals(
        self, stats: Arrays, priors: Priors, ml: Arrays, prob: float
    ) -> dict[str, Intervals] | None:
        """Standard errors and limits, where the family has its own."""
        return None

    def joint_profile(self, stats: Arrays, priors: Priors, index: int, grid: Array) -> Array | None:
        """For drawing: the profile log-likelihood of one element of a parameter whose elements are tied."""
        return None

    @abstractmethod
    def moments(self, args: Arrays) -> tuple[Array, Array]:
        """The mean and variance of an observation."""

    def predictive_order(self, stats: Arrays, priors: Priors) -> float:
        """Predictive moments of this order and above are infinite, whatever the paths say."""
        return np.inf

    def limiting(self, values: Arrays) -> "Family":
        """The family that this one becomes when a parameter is infinite."""
        return self

    def components(self, args: Arrays) -> "list[tuple[Family, Arrays]] | None":
        """The distribution of each element, if an observation is a vector or a category."""
        return None
