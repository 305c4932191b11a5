"""The priors of one number that the families' closed forms recognise."""

from bayesest.core.prior import Pair
from bayesest.priors.continuous import Univariate


class Normal(Univariate):
    def as_normal(self) -> Pair:
        return self["mu"], self["sigma"]


class Gamma(Univariate):
    def as_gamma(self) -> Pair:
        return self["alpha"], self["beta"]


class Exponential(Univariate):
    def as_gamma(self) -> Pair:
        return 1, self["lam"]


class Beta(Univariate):
    def as_beta(self) -> Pair:
        return self["alpha"], self["beta"]


class Uniform(Univariate):
    def as_beta(self) -> Pair | None:
        return (1, 1) if (self["lower"], self["upper"]) == (0, 1) else None


class InverseGamma(Univariate):
    """Conjugate for a variance."""


class Pareto(Univariate):
    """Conjugate for a Uniform's upper end."""
