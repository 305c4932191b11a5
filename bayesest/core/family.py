"""The contract that a family fulfils.

Three methods are required: `distribution`, `moments` and `starts`. The others add what the family knows:
a cheaper likelihood, closed forms, and the routes that decide whether an estimate exists.
Arrays have a leading batch axis. Tensors do not: they describe one data set.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import Parameter
from bayesest.core.prior import Priors
from bayesest.core.routes import Route
from bayesest.core.sample import Sample


class Uniforms(Protocol):
    def __call__(self, *shape: int, ordered: bool = False) -> Array:
        """Stratified uniforms with the axes (draw, batch, *shape).

        They increase from draw to draw if `ordered`. Otherwise neighbouring draws mirror one
        another, so that a product with an ordered quantity averages out too.
        """


@dataclass(frozen=True)
class Posterior:
    """A posterior in closed form. Its distributions are SciPy's, with the batch as first axis."""

    draw: Callable[[Uniforms], Arrays]
    marginals: dict[str, Any] | None = None
    predictive: Callable[[Arrays], Any] | None = None
    """The distribution of a new observation, from what its row is given."""
    curve: Callable[[Arrays], Any] | None = None
    """The distribution of a regression's mean, likewise."""

    @classmethod
    def of(cls, name: str, marginal: Any, predictive: Callable[[Arrays], Any] | None = None) -> "Posterior":
        """The posterior of a single scalar."""
        return cls(lambda uniforms: {name: marginal.ppf(uniforms())}, {name: marginal}, predictive)


class Errors(NamedTuple):
    """Standard errors and confidence limits of ML estimates."""

    se: Array
    lb: Array
    ub: Array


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
    limits: ClassVar[Literal["profile", "wald"]] = "profile"
    """How confidence limits are found, where `errors` does not give them."""
    wild_mean: ClassVar[bool] = False
    """Whether a row's predictive mean may be infinite in ways that only the draws can tell."""
    profile_df: ClassVar[int] = 1
    """The degrees of freedom of twice the drop in the profile log-likelihood."""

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
        return {"count": sample.count, "y": sample.y, "weights": sample.frequencies}

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        """The log-likelihood from the statistics, constants included."""
        return (stats["weights"] * self.pointwise(values, stats["y"])).sum()

    @abstractmethod
    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        """Rough estimates of every parameter, one near each hump that the likelihood may have."""

    def sharpness(self, stats: Arrays, start: Arrays) -> Arrays:
        """For real parameters, a matrix R such that R'R is roughly the information."""
        return {}

    def bounds(self, stats: Arrays) -> dict[str, tuple[Array, Array]]:
        """Limits on parameters, beyond their domains, that hold for every estimator."""
        return {}

    def floors(self, stats: Arrays, maximizing: bool) -> Arrays:
        """Values of parameters below which the likelihood degenerates. An estimate that rests on one is none."""
        return {}

    def admits(self, values: Arrays) -> Array:
        """Which parameter values, with one leading axis, the family allows before any data are seen."""
        return within(self.bounds({}), values)

    def routes(self, stats: Arrays, priors: Priors) -> list[Route]:
        """The ways to the edge along which the likelihood goes as a power."""
        return []

    def mode(self, stats: Arrays, priors: Priors) -> Arrays | None:
        """The posterior mode, where these priors have a closed form."""
        return None

    def posterior(self, stats: Arrays, priors: Priors) -> Posterior | None:
        """The posterior, where these priors have a closed form."""
        return None

    def errors(self, stats: Arrays, priors: Priors, ml: Arrays, prob: float) -> dict[str, Errors] | None:
        """Standard errors and limits, where the family has its own."""
        return None

    def joint_profile(self, stats: Arrays, priors: Priors, index: int, grid: Array) -> Array | None:
        """For drawing: the profile log-likelihood of one element of a parameter whose elements are tied."""
        return None

    @abstractmethod
    def moments(self, args: Arrays) -> tuple[Array, Array]:
        """The mean and variance of an observation."""

    def predictive_order(self, stats: Arrays, priors: Priors) -> float:
        """Predictive moments of this order and above are infinite, whatever the routes say."""
        return np.inf

    def limiting(self, values: Arrays) -> "Family":
        """The family that this one becomes when a parameter is infinite."""
        return self

    def components(self, args: Arrays) -> "list[tuple[Family, Arrays]] | None":
        """The distribution of each element, if an observation is a vector or a category."""
        return None
