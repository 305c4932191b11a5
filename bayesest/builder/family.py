"""The contract that a family fulfils.

Three methods are required: `distribution`, `moments` and `starts`. The others add what the family knows:
stabler tails, a cheaper likelihood, closed forms, and the paths that decide whether an estimate exists.
Whatever takes ``stats`` is about exact, untruncated rows; `incomplete.py` does the rest.
Arrays have a leading batch axis. Tensors do not: they describe one data set.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable
from typing import ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special

from bayesest.builder.boundary_paths import BoundaryPath
from bayesest.builder.degenerations import Degeneration, Extent, path_to_zero, paths_of
from bayesest.builder.information import LEVELS, LOG_WEIGHTS, MOST_OUTCOMES, Rule, Terms
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.errors import ModelError
from bayesest.core.parameter import Parameter
from bayesest.core.prior import Priors
from bayesest.core.sample import Sample
from bayesest.core.support import NON_NEGATIVES, REALS, Support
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
    support: Support = REALS
    discrete: bool = False
    main: str = ""
    """The name of its location, mean, scale or probability."""
    falling: bool = False
    """Whether observations get smaller as that grows, as they do with a rate."""
    levels_off: bool = False
    """Whether the likelihood has a plateau as that grows, even on the log scale."""
    tail_limit: str = ""
    """The distribution that its far upper tail tends to, for messages."""
    kinked: str = ""
    """The parameter, if any, in which the likelihood has a corner at each row's value and ends."""
    circular: str = ""
    """If observations are angles, the name of their mean direction."""
    heavy_above: bool = False
    """Whether only its upper tail can be too heavy for a mean, which is then infinite and not undefined."""
    atom: bool = False
    """Whether, though not discrete, it gives the lower end of its support a probability."""
    has_other_paths: ClassVar[bool] = False
    """Whether its `degenerations` leave out some ways to the edge, such as a limit that is itself a distribution."""
    memoryless: ClassVar[bool] = False
    """Whether its hazard is constant. Its statistics then include the number of ``events``."""
    least_squares: ClassVar[bool] = False
    """Whether `information_root` is exact, and its parameters uncorrelated with the others."""
    least_deviations: ClassVar[bool] = False
    """Whether that holds of the expected information, and its `mode` is on a corner that has no curvature."""
    wild_mean: bool = False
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

    def ends(self, given: Arrays) -> tuple[Array, Array]:
        """Those of each row's support. Where there are trials, it ends at their number."""
        return self.support.lower, given.get("n", self.support.upper)

    def log_density(self, args: Tensors, y: Tensor) -> Tensor:
        return pm.logp(variable := self.distribution(args), pt.cast(y, variable.dtype))

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        """The log probability of at most `y`. Where PyMC's underflows in a far tail, a family has its own."""
        return pm.logcdf(variable := self.distribution(args), pt.cast(y, variable.dtype))

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        """The log probability of exceeding `y`, likewise."""
        return pm.logccdf(variable := self.distribution(args), pt.cast(y, variable.dtype))

    def log_between(self, args: Tensors, lower: Tensor, upper: Tensor) -> Tensor | None:
        """The log probability from `lower` to `upper`, inclusive, if a difference of tails could cancel."""
        return None

    def tail_terms(self, args: Arrays) -> int:
        """How many terms `log_cdf` and `log_survival` hold in memory for each value."""
        return 1

    def reduce(self, sample: Sample) -> Arrays:
        """The statistics that the other methods read. ``count`` must be among them."""
        return {"count": sample.count, "y": sample.y, "weights": sample.frequencies} | sample.given

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        """The log-likelihood from the statistics, constants included."""
        return (stats["weights"] * self.log_density(self.arguments(values, stats), stats["y"])).sum()

    def arguments(self, values: Tensors, rows: Tensors) -> Tensors:
        """Those of `distribution`, for rows with whatever they are given."""
        return rows | values | self.predictor(values, rows)

    @abstractmethod
    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        """Rough estimates of every parameter, one near each local mode that the likelihood may have."""

    def information_root(self, stats: Arrays, start: Arrays) -> Arrays:
        """For real parameters, a matrix R such that R'R is roughly the information."""
        return {}

    def information(self, args: Tensors, held: Tensors) -> Terms:
        """The terms of one observation's Fisher information. `held` is `args`, but is not differentiated."""
        # The information does not depend on a location, and values around a large one would lose their digits.
        for name in (p.name for p in self.parameters if p.role == "location" and not self.discrete):
            args, held = args | {name: args[name] - held[name]}, held | {name: 0 * held[name]}
        nodes, log_weights = self.quadrature(held)
        return [(self.log_density(args, nodes), pt.exp(log_weights))]

    def quadrature(self, args: Tensors) -> Rule:
        """For expectations over one observation: all its ``outcomes`` if they are few, or else its quantiles."""
        if "outcomes" in args:
            return (nodes := args["outcomes"][:, None]), self.log_density(args, nodes)
        if self.discrete:
            raise ModelError(
                f"Jeffreys's prior for {type(self).__name__} is a sum over its outcomes, "
                f"and the limit is {MOST_OUTCOMES:,} of them."
            )
        try:
            return pm.icdf(self.distribution(args), pt.as_tensor(LEVELS), warn_rvs=False), LOG_WEIGHTS
        except NotImplementedError:
            raise ModelError(
                f"Jeffreys's prior needs the quantiles of {type(self).__name__}, and PyMC has no formula for them."
            ) from None

    def irregular(self, names: Collection[str]) -> str:
        """Why Jeffreys's prior for these parameters cannot be had, if it cannot."""
        if ends := sorted(self.thresholds.intersection(names)):
            return (
                f"{ends[0]} is an end of the support, so it has no Fisher information. "
                'Leave it flat, or give it "LogFlat" or a proper prior'
            )
        return ""

    def jeffreys(self, priors: Priors, names: list[str], shapes: dict[str, tuple]) -> Priors | None:
        """Jeffreys's prior for these parameters together, where it has a closed form."""
        return None

    def bounds(self, stats: Arrays) -> dict[str, tuple[Array, Array]]:
        """Limits on parameters, beyond their domains, that hold for every estimator.

        Those that the data set come from ``least`` and ``most``: the support must reach both.
        """
        return {}

    @property
    def thresholds(self) -> set[str]:
        """The parameters that are ends of the support."""
        return set(self.bounds({"least": np.inf, "most": -np.inf}))

    def floors(self, stats: Arrays, maximizing: bool) -> Arrays:
        """Values of parameters below which the likelihood degenerates. A value on one is not an estimate."""
        return {}

    def ceilings(self, stats: Arrays, maximizing: bool) -> Arrays:
        """Likewise, those above which it does."""
        return {}

    def tie_breaks(self, stats: Arrays) -> Arrays:
        """The conventional estimate of a parameter, for when the likelihood is level there."""
        return {}

    def cut_off(self, stats: Arrays, priors: Priors) -> Arrays:
        """The elements whose flat prior, for Bayes alone, ends short of a plateau of negligible likelihood."""
        return {}

    def is_local(self, stats: Arrays, priors: Priors) -> Array:
        """The members whose posterior is only the mass around its modes, though the density goes on."""
        return False

    def ridge_hint(self, stats: Arrays) -> str:
        """A sentence to add where an estimator fails, if writing the model otherwise would straighten a ridge."""
        return ""

    def admits(self, values: Arrays) -> Array:
        """Which parameter values, with one leading axis, the family allows before any data are seen."""
        return within(self.bounds({}), values)

    def boundary_paths(self, stats: Arrays, priors: Priors) -> list[BoundaryPath] | None:
        """Every way to the edge along which the likelihood goes as a power, if `degenerations` do not say it all."""
        return None

    def degenerations(self, priors: Priors, at: Array) -> list[Degeneration] | None:
        """Every way in which the distribution degenerates. A point mass is anywhere between the two ends `at`.

        With neither these nor `boundary_paths`, numerical probes decide which estimates exist.
        """
        return None

    def paths_from_rows(self, sample: Sample, priors: Priors) -> list[BoundaryPath]:
        extent = Extent.of(sample, self.ends(sample.given), self.discrete)
        with np.errstate(all="ignore"):
            degenerations = self.degenerations(priors, extent.common) or ()
        paths = [path for each in degenerations for path in paths_of(each, extent, sample)]
        if self.support is NON_NEGATIVES and not self.atom:
            paths += [path_to_zero(each, sample) for each in degenerations if each.mass == "down"]
        return paths

    def knows_every_path(self, sample: Sample) -> bool:
        """Whether `paths_from_rows` leaves nothing for the probes to find."""
        stated = type(self).degenerations is not Family.degenerations
        return stated and not (self.has_other_paths or sample.is_truncated)

    def cutoff(self, stats: Arrays, priors: Priors, prob: float) -> Array:
        """Twice the drop in the log-likelihood at a confidence limit."""
        return special.chdtri(1, 1 - prob)

    def prior_sizes(self, stats: Arrays, priors: Priors) -> Arrays:
        """How many observations each conjugate prior is worth."""
        return {}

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
