"""The distributions that can be priors."""

from typing import NamedTuple

import numpy as np


class Entry(NamedTuple):
    """One distribution."""

    inputs: str
    """The arguments in the order of its PyMC Op. ``_`` is one we omit, ``1/`` one held inverted."""
    lower: float | str = -np.inf
    """An end of the support, or the argument that gives it."""
    upper: float | str = np.inf
    kinks: str | None = None
    """The argument at which the density has corners."""
    ndim: int = 0
    has_cdf: bool = True
    """Whether PyMC has its CDF, and so can truncate it."""
    open_ends: bool = False
    """Whether an infinite `lower` or `upper` is the same as leaving it out."""

    @property
    def arguments(self) -> list[str]:
        return [name.removeprefix("1/") for name in self.inputs.split() if name != "_"]


CATALOGUE = {
    "AsymmetricLaplace": Entry("b kappa mu", kinks="mu", has_cdf=False),
    "Beta": Entry("alpha beta", 0, 1),
    "Cauchy": Entry("alpha beta"),
    "ExGaussian": Entry("mu sigma nu"),
    "Exponential": Entry("1/lam", 0),
    "Flat": Entry(""),
    "Gamma": Entry("alpha 1/beta", 0),
    "Gumbel": Entry("mu beta"),
    "HalfCauchy": Entry("beta", 0),
    "HalfFlat": Entry("", 0),
    "HalfNormal": Entry("_ sigma", 0),
    "HalfStudentT": Entry("nu sigma", 0, has_cdf=False),
    "Interpolated": Entry("x_points pdf_points _", "x_points", "x_points", "x_points"),
    "InverseGamma": Entry("alpha beta", 0),
    "Kumaraswamy": Entry("a b", 0, 1),
    "Laplace": Entry("mu b", kinks="mu"),
    "LogNormal": Entry("mu sigma", 0),
    "Logistic": Entry("mu s"),
    "LogitNormal": Entry("mu sigma", 0, 1),
    "Mixture": Entry("w comp_dists"),
    "Moyal": Entry("mu sigma"),
    "Normal": Entry("mu sigma"),
    "Pareto": Entry("alpha m", "m"),
    "Rice": Entry("b sigma", 0, has_cdf=False),
    "SkewNormal": Entry("mu sigma alpha", has_cdf=False),
    "SkewStudentT": Entry("a b mu sigma"),
    "StudentT": Entry("nu mu sigma"),
    "Triangular": Entry("lower c upper", "lower", "upper", "c"),
    "Truncated": Entry("dist lower upper", "lower", "upper", open_ends=True),
    "TruncatedNormal": Entry("mu sigma lower upper", "lower", "upper", open_ends=True),
    "Uniform": Entry("lower upper", "lower", "upper"),
    "VonMises": Entry("mu kappa", -np.pi, np.pi, has_cdf=False),
    "Wald": Entry("mu lam alpha", "alpha"),
    "Weibull": Entry("alpha beta", 0),
    "Dirichlet": Entry("a", ndim=1),
    "MvNormal": Entry("mu cov", ndim=1),
    "MvStudentT": Entry("nu mu scale", ndim=1),
    "InverseWishart": Entry("nu scale", ndim=2),
    "Wishart": Entry("nu scale_chol", ndim=2),
}
ALIASES = ("ChiSquared", "NormalMixture")
"""Names that PyMC builds from the distributions above."""
