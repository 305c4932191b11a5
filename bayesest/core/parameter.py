"""A family's parameters and the sets that they live in."""

from dataclasses import astuple, dataclass

import numpy as np

from bayesest.core.arrays import Array

ROUNDING = 1e-8
"""Probabilities must sum to 1, and a correlation matrix be symmetric, to within this."""


@dataclass(frozen=True)
class Domain:
    """The values that a parameter can take."""

    description: str
    suggestion: str
    """Priors that would suit it."""
    lower: float = -np.inf
    upper: float = np.inf
    joint: bool = False
    """Whether its elements constrain one another."""

    @property
    def takes_scalar_priors(self) -> bool:
        """Whether each element may have a prior of its own."""
        return not self.joint or self is ORDERED

    def __reduce__(self) -> str | tuple:
        """Domains are told apart by identity, so the named ones are pickled by name."""
        return next((name for name, x in globals().items() if x is self), (Domain, astuple(self)))


REAL = Domain("a real number", "Normal(0, 10) or StudentT(3, 0, 10)")
POSITIVE = Domain("positive", "HalfNormal(10), Gamma(2, 1) or TruncatedNormal(1, 1, lower=0)", 0)
UNIT = Domain("between 0 and 1", "Beta(2, 2) or Uniform(0.2, 0.8)", 0, 1)
SIMPLEX = Domain("a vector of probabilities that sum to 1", "Dirichlet([2, 2, 2])", 0, 1, joint=True)
COVARIANCE = Domain("a positive definite matrix", "InverseWishart(4, [[1, 0], [0, 1]])", joint=True)
CORRELATION = Domain("a correlation between -1 and 1", "LKJ(2)", -1, 1, joint=True)
ORDERED = Domain("a vector in increasing order", "Normal(0, 3)", joint=True)


@dataclass(frozen=True)
class Parameter:
    """One keyword of a family."""

    name: str
    domain: Domain
    dims: tuple[str, ...] = ()
    """The names of its axes, whose labels come with the data."""
    endpoints: tuple[float, ...] = ()
    """The ends of the domain, infinity included, at which an estimate may lie."""
    role: str = ""
    """What it is, such as "shape", for printed tables."""
    tends_to: str = ""
    """The distribution outside the family, if any, at which the likelihood levels off as it goes to infinity."""
    regular_above: float = -np.inf
    """The information is finite only above this value."""

    def allows(self, value: Array) -> Array:
        """Whether each value, with the parameter's own axes last, is in the domain."""
        inside = (value > self.domain.lower) & (value < self.domain.upper) | np.isin(value, self.endpoints)
        if self.domain is SIMPLEX:
            inside &= np.abs(value.sum(-1, keepdims=True) - 1) < ROUNDING
        if self.domain is ORDERED:
            inside &= value == np.maximum.accumulate(value, axis=-1)
        if self.domain is COVARIANCE:
            with np.errstate(all="ignore"):
                scale = np.sqrt(np.diagonal(value, 0, -2, -1))
                correlation = np.nan_to_num(
                    value / scale[..., None] / scale[..., None, :], posinf=2, neginf=2
                )
            inside &= np.abs(correlation - correlation.mT) < ROUNDING
            inside &= np.linalg.eigvalsh(correlation)[..., :1, None] > 0
        return inside.all(axis=tuple(range(-len(self.dims), 0)))
