"""What the estimators work on: a PyMC model, a batch of data for it, and any shortcuts."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pymc as pm
from scipy import special

from bayesest.core.arrays import Array, Arrays, no_reasons
from bayesest.core.prior import Geometry
from bayesest.core.variables import Variable, columns_of, scalar_names
from bayesest.inference.graph import ModelGraph
from bayesest.inference.inversion import invert

_ON_GUARD = 1e-9
"""A value within this share of a guard rests on it, but for the rounding of its transform."""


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
    moments: Callable[[], dict[str, tuple[Array, Array]]] | None = None
    """Each variable's mean and sd, if there are no `marginals` to give them."""
    logpdf: Callable[[Arrays], Array] | None = None
    """The joint log density of a single member's unknowns, if there are several."""

    @classmethod
    def of(cls, name: str, marginal: Any, predictive: Callable[[Arrays], Any] | None = None) -> "Posterior":
        """The posterior of a single scalar."""
        return cls(lambda uniforms: {name: invert(marginal.ppf, uniforms())}, {name: marginal}, predictive)


class LogIntegral(NamedTuple):
    """The log of an integral with its Monte Carlo error, or NaN with the reason."""

    value: float
    mcse: float = 0.0
    reason: str = ""

    @classmethod
    def lacking(cls, reason: str) -> "LogIntegral":
        return cls(np.nan, np.nan, reason)

    @classmethod
    def of_mean(cls, logs: Array) -> "LogIntegral":
        """From the logs of independent weights."""
        if not np.isfinite(top := logs.max()):
            return cls(np.nan, np.inf)
        weights = np.exp(logs - top)
        return cls(top + np.log(weights.mean()), weights.std() / weights.mean() / np.sqrt(len(logs)))


class Intervals(NamedTuple):
    """Standard errors and confidence limits of ML estimates."""

    se: Array
    lb: Array
    ub: Array


class Walls(NamedTuple):
    """The data are possible only at packed values with ``normals @ values <= ends``."""

    normals: Array
    ends: Array


class Guard(NamedTuple):
    """A floor or a ceiling, beyond which the likelihood degenerates. A value on one is not a valid estimate."""

    column: int
    side: int
    """-1 for a floor, and 1 for a ceiling."""
    at: Array
    """By member."""

    def stops(self, packed: Array, rows: Array | slice = slice(None)) -> Array:
        """Which values rest on it. Their first axis runs over these members."""
        at = self.at[rows]
        return (self.side * (packed[..., self.column].T - at) >= -_ON_GUARD * np.abs(at)).T

    def reason(self, row: int, objective: str, names: list[str]) -> str:
        name, moves = names[self.column], "grows" if self.side > 0 else "falls"
        about = float(f"{self.at[row]:.1g}")
        return (
            f"The {objective} has no peak: it keeps rising as {name} {moves} to about {about:g}, towards "
            f"an unbounded spike at one observed value. Fix {name}, or give it a prior that keeps it away from there."
        )


@dataclass
class Existence:
    """What is known to exist before any search, for each member of a batch. A reason is empty where it does."""

    impossible: Array
    """The priors or known values give the data no probability."""
    no_mode: Array
    exact: Array
    """The mode is an exact fit."""
    improper: Array
    no_mean: Array
    orders: Array
    """For each packed column, posterior moments are finite below this order."""
    predictive_order: Array

    @classmethod
    def unrestricted(cls, size: int, width: int) -> "Existence":
        return cls(
            impossible=np.zeros(size, dtype=bool),
            no_mode=no_reasons(size),
            exact=np.zeros(size, dtype=bool),
            improper=no_reasons(size),
            no_mean=no_reasons(size),
            orders=np.full((size, width), np.inf),
            predictive_order=np.full(size, np.inf),
        )


class Problem(ABC):
    """Values are packed: a column for each scalar of `variables`. Arrays have a leading batch axis.

    The abstract members describe the model. The others are shortcuts, and without them the answers
    are the same, only slower.
    """

    @property
    @abstractmethod
    def model(self) -> pm.Model:
        """The model of the batch's first member, which is what ``pm.find_MAP`` optimises."""

    @property
    @abstractmethod
    def graph(self) -> ModelGraph: ...

    @property
    @abstractmethod
    def variables(self) -> list[Variable]:
        """The free variables that are estimated."""

    @property
    @abstractmethod
    def unconstrained_shapes(self) -> dict[str, tuple[int, ...]]:
        """For each variable that has a joint transform."""

    @property
    @abstractmethod
    def domains(self) -> tuple[Array, Array]:
        """Each column's limits in the likelihood, with no batch axis."""

    @property
    @abstractmethod
    def supports(self) -> tuple[Array, Array]:
        """Each column's limits under the priors too."""

    @property
    @abstractmethod
    def geometries(self) -> list[Geometry]:
        """Each column's."""

    @property
    @abstractmethod
    def is_flat(self) -> bool:
        """Whether the posterior density is the likelihood."""

    @property
    @abstractmethod
    def observations(self) -> Array:
        """The first member's observed values."""

    @abstractmethod
    def loglik(self, packed: Array) -> Array:
        """With constants, for one row of values a member, or any number for a single member."""

    @abstractmethod
    def flat(self) -> Self:
        """The problem whose mode is the ML estimate."""

    @abstractmethod
    def starts(self) -> list[Array]:
        """Packed values to search from, the most promising first."""

    @abstractmethod
    def existence(self, objective: str = "posterior density") -> Existence:
        """`objective` names the function whose maximum the mode is."""

    def log_prior_mass(self, rng: np.random.Generator) -> LogIntegral:
        """The integral of the priors' densities over the values that the model allows. It divides the evidence."""
        return LogIntegral.lacking("It is not known whether the prior of this kind of model integrates to 1.")

    @property
    def has_rules(self) -> bool:
        """Whether `existence` is complete. If not, the numerical probes decide the rest."""
        return False

    @property
    def discrete(self) -> list[str]:
        return []

    @property
    def is_hierarchy(self) -> bool:
        """Whether some variables reach the data only through the priors of others."""
        return False

    @property
    def latent(self) -> Any:
        """The first member's `Latent`, if the likelihood has effects integrated out."""
        return None

    @property
    def is_least_squares(self) -> bool:
        """Whether `information_roots` are exact, and their variables uncorrelated with the others."""
        return False

    @property
    def is_least_deviations(self) -> bool:
        """Likewise, for a likelihood whose maximum is on a corner."""
        return False

    @property
    def is_own_code(self) -> bool:
        """Whether its graphs are this package's, which can be vectorised and kept on disk."""
        return False

    @property
    def compiles_slowly(self) -> bool:
        """Whether importance sampling would finish long before NUTS had compiled."""
        return False

    @property
    def data(self) -> Arrays:
        """The values of the graph's `data`."""
        return {}

    @property
    def counts(self) -> Array:
        """Each member's number of observations, or a guess that only sets the size of the first steps."""
        return np.array([25])

    @property
    def size(self) -> int:
        return len(self.counts)

    @cached_property
    def columns(self) -> dict[str, slice]:
        return columns_of(self.variables)

    @property
    def width(self) -> int:
        return max((columns.stop for columns in self.columns.values()), default=0)

    @property
    def dimension(self) -> int:
        """The number of unknowns, less those that follow from the others."""
        tied = {name: np.prod(shape, dtype=int) for name, shape in self.unconstrained_shapes.items()}
        return int(sum(tied.get(name, at.stop - at.start) for name, at in self.columns.items()))

    def scalar_names(self) -> list[str]:
        return scalar_names(self.variables)

    def pack(self, values: Arrays, lead: tuple[int, ...] | None = None) -> Array:
        """Values by name as one array. `lead` gives the leading axes, by default the batch."""
        lead = (self.size,) if lead is None else lead
        parts = [np.broadcast_to(values[v.name], lead + v.shape).reshape(*lead, -1) for v in self.variables]
        return np.concatenate(parts, axis=-1, dtype=float)

    def take(self, rows: Array | slice) -> Self:
        """Some members of the batch."""
        return self

    def for_mode(self) -> Self:
        """The problem whose mode is the MAP estimate."""
        return self

    @property
    def may_be_infinite(self) -> Array:
        """The columns whose estimate is known to be infinite for some data."""
        return np.zeros(self.width, dtype=bool)

    @property
    def log_gaps(self) -> Array:
        """The columns whose joint coordinate is the log of a gap to the column before, which may close."""
        return np.zeros(self.width, dtype=bool)

    @property
    def resolution(self) -> Array:
        """Where joint coordinates pass through the end of a column's domain: how near to it a value is on it."""
        return np.zeros((1, self.width))

    @property
    def joint_scales(self) -> Array:
        """Rough errors of the joint coordinates of variables that have one for each column, or NaN."""
        return np.full((1, self.width), np.nan)

    def undefined(self, packed: Array) -> Array:
        """The columns that do not affect the likelihood at these values of the others."""
        return np.zeros(self.width, dtype=bool)

    def allows(self, packed: Array) -> Array:
        """Whether values at the ends of their domains are estimates."""
        return np.ones(len(packed), dtype=bool)

    def missed_peak(self, draws: Array) -> str:
        """Why packed draws are not the posterior's although their chains agree, if that can be seen."""
        return ""

    @property
    def edge_hint(self) -> str:
        """What it usually means when a search runs off, if anything is known of that."""
        return ""

    @property
    def ridge_hint(self) -> str:
        """How to rewrite a model that has a curved ridge, on which a search or a sampler may fail."""
        return ""

    @property
    def guards(self) -> list[Guard]:
        return []

    @property
    def kinks(self) -> dict[int, Array]:
        """By column, where the likelihood has corners, with the axes (member, kink) and padded with NaN."""
        return {}

    @property
    def walls(self) -> Walls | None:
        """The first member's, if each row puts a corner across several columns. Mere kinks leave them empty."""
        return None

    @property
    def tie_breaks(self) -> Array:
        """Packed conventional estimates, for when the likelihood is level there. NaN where there is none."""
        return np.full((1, self.width), np.nan)

    @property
    def plateaus(self) -> dict[int, str]:
        """By column, the distribution at which the density levels off towards infinity, where no estimate may lie."""
        return {}

    @property
    def levelling(self) -> list[int]:
        """The columns along which the likelihood levels off in that way, whatever their priors."""
        return []

    @property
    def default_priors(self) -> dict[int, tuple[Array, Array]]:
        """By column, the mu and sigma of each prior that the user did not choose: LogNormal, or Normal if real."""
        return {}

    @property
    def is_local(self) -> Array:
        """The members whose posterior leaves out far mass by design: a plateau, or other turns of a phase."""
        return np.zeros(self.size, dtype=bool)

    @property
    def is_periodic(self) -> bool:
        """Whether the posterior is that of one turn of a direction, beyond which lie other turns and no tails."""
        return False

    @property
    def candidates(self) -> list[tuple[Any, float]]:
        """If some parameters take a few values only: a problem with each combination known, and its log prior."""
        return []

    def adopt(self, candidate: Any, packed: Array) -> Array:
        """A candidate's packed values in this problem's columns."""
        raise NotImplementedError

    def columns_free_in(self, candidate: Any) -> Array:
        """Which of this problem's columns a candidate still estimates."""
        return np.isnan(self.adopt(candidate, np.full(candidate.width, np.nan)))

    def information_roots(self, packed: Array) -> Arrays:
        """For real variables, a matrix R such that R'R is roughly the information at these values."""
        return {}

    def closed_mode(self) -> Array | None:
        return None

    def closed_posterior(self) -> Posterior | None:
        """For a batch whose members all have a proper posterior."""
        return None

    def closed_intervals(self, ml: Array, prob: float) -> Intervals | None:
        return None

    def jumps(self, ml: Array) -> Array:
        """The columns at whose estimate the likelihood falls to 0, where `cutoff` does not allow for that."""
        return np.zeros(self.width, dtype=bool)

    def cutoff(self, ml: Array, prob: float) -> Array:
        """Twice the drop in the log-likelihood at a confidence limit."""
        return special.chdtri(1, 1 - prob)
