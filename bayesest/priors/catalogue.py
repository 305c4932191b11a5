"""The distributions that can be priors, and how each is built in PyMC."""

from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesest.core.arrays import Tensor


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
    "Mixture": Entry("w comp_dists", has_cdf=False),
    "Moyal": Entry("mu sigma"),
    "Normal": Entry("mu sigma"),
    "Pareto": Entry("alpha m", "m"),
    "Rice": Entry("b sigma", 0, has_cdf=False),
    "SkewNormal": Entry("mu sigma alpha", has_cdf=False),
    "SkewStudentT": Entry("a b mu sigma"),
    "StudentT": Entry("nu mu sigma"),
    "Triangular": Entry("lower c upper", "lower", "upper", "c"),
    "Truncated": Entry("dist lower upper", "lower", "upper", has_cdf=False),
    "TruncatedNormal": Entry("mu sigma lower upper", "lower", "upper"),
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


def _arguments(skeleton: tuple, numbers: Iterator[Tensor]) -> dict[str, Any]:
    def argument(form: Any) -> Any:
        if isinstance(form, int):
            return next(numbers)
        if isinstance(form[0], str):
            return distribution(form, numbers)
        return [distribution(part, numbers) for part in form]

    return {name: argument(form) for name, form in skeleton[1:]}


def distribution(skeleton: tuple, numbers: Iterator[Tensor], **shape: Any) -> Tensor:
    """The PyMC distribution of this skeleton, which takes its arguments from `numbers`."""
    if skeleton[0] in ("Truncated", "Mixture"):
        next(numbers)  # Only our own density needs the constant that comes before the arguments.
    arguments = _arguments(skeleton, numbers)
    if skeleton[0] == "Wishart":  # PyMC rounds nu down, unless it is a tensor already.
        arguments["nu"] = pt.as_tensor(arguments["nu"])
    return getattr(pm, skeleton[0]).dist(**arguments, **shape)


def log_density(skeleton: tuple, numbers: Iterator[Tensor], value: Tensor) -> Tensor:
    """The log density at `value`."""
    match skeleton[0]:
        case "Truncated":
            return _truncated(dict(skeleton[1:]), numbers, value)
        case "Mixture":
            return _mixture(dict(skeleton[1:])["comp_dists"], numbers, value)
        case "Interpolated":
            return _interpolated(value, next(numbers), next(numbers))
        case "InverseWishart":
            return _inverse_wishart(value, **_arguments(skeleton, numbers))
    return pm.logp(distribution(skeleton, numbers), value)


def _interpolated(value: Tensor, x: Tensor, height: Tensor) -> Tensor:
    """PyMC's version takes only constants, and numba cannot compile it."""
    area = (pt.diff(x) * (height[1:] + height[:-1])).sum() / 2
    tents = pt.clip((value[..., None] - x[:-1]) / pt.diff(x), 0, 1)
    inside = (value >= x[0]) & (value <= x[-1])
    return pt.switch(inside, pt.log((height[0] + (tents * pt.diff(height)).sum(-1)) / area), -np.inf)


def _truncated(forms: dict[str, Any], numbers: Iterator[Tensor], value: Tensor) -> Tensor:
    """PyMC's version needs a CDF, and loses it to rounding far out in a tail."""
    log_mass, logp = next(numbers), log_density(forms["dist"], numbers, value)
    lower = next(numbers) if "lower" in forms else -np.inf
    upper = next(numbers) if "upper" in forms else np.inf
    return pt.switch((value >= lower) & (value <= upper), logp - log_mass, -np.inf)


def _mixture(components: tuple, numbers: Iterator[Tensor], value: Tensor) -> Tensor:
    """PyMC's version underflows in the tails, and its gradient is NaN outside any component's support."""
    supports, weights = next(numbers), next(numbers)
    terms = []
    for i, component in enumerate(components):
        lower, centre, upper = (supports[..., i, j] for j in range(3))
        inside = (value >= lower) & (value <= upper)
        logp = log_density(component, numbers, pt.switch(inside, value, centre))
        terms.append(pt.switch(inside, pt.log(weights[..., i]) + logp, -np.inf))
    largest = reduce(pt.maximum, terms, np.finfo(float).min)
    return largest + pt.log(sum(pt.exp(term - largest) for term in terms))


def _inverse_wishart(value: Tensor, nu: Tensor, scale: Tensor) -> Tensor:
    size = pt.cast(scale.shape[0], "float64")
    root, scale_root = pt.linalg.cholesky(value), pt.linalg.cholesky(scale)
    trace = pt.sqr(pt.linalg.solve_triangular(root, scale_root, lower=True)).sum()
    steps = pt.cumsum(pt.ones_like(scale[0])) - 1
    constant = (
        size * (nu / 2 * np.log(2) + (size - 1) / 4 * np.log(np.pi)) + pt.gammaln((nu - steps) / 2).sum()
    )
    logs = nu * pt.log(pt.diagonal(scale_root)) - (nu + size + 1) * pt.log(pt.diagonal(root))
    return logs.sum() - trace / 2 - constant
