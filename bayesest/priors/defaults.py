"""The priors that Bayes alone takes where flat would be improper. Their arguments have a leading batch axis."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import numpy as np
import pytensor.tensor as pt

from bayesest.core.arrays import Array, Tensor, take_all
from bayesest.core.prior import LIGHT_TAILED, Prior
from bayesest.priors.conjugate import Normal
from bayesest.priors.continuous import Continuous, Univariate

WIDTHS, ERRORS = 3, 8
"""A default spans this many of the data's sds (for a scale, factors of e), and this many standard errors.

It then costs under 1% of the information.
"""


class _Batched(Continuous):
    default = True

    def numbers(self) -> Iterator[Array]:
        return iter(self.args.values())

    def take(self, rows: Array | slice) -> Self:
        return replace(self, args=take_all(self.args, rows))


class Default(_Batched, Univariate):
    """A Normal, of the parameter or of its log."""

    def default_marginals(self) -> dict[int, tuple[Array, Array]]:
        return {0: (self["mu"], self["sigma"])}

    def __repr__(self) -> str:
        return f"{self.name}({self['mu'][0]:.15g}, {self['sigma'][0]:g})"


class DefaultNormal(Default, Normal):
    geometry = replace(LIGHT_TAILED, at_lower=np.inf)


class DefaultLogNormal(Default):
    geometry = replace(DefaultNormal.geometry, lower=0)


class JointDefault(_Batched):
    """A Normal on a whole vector, under which ``root @ (x - mu)`` is standard. `root` is triangular.

    Following a design's correlations makes it the same prior whatever the predictors' units and offsets.
    """

    in_pymc, geometry = False, replace(LIGHT_TAILED, at_lower=np.inf)

    @property
    def shape(self) -> tuple[int, ...]:
        return self["mu"].shape[1:]

    def logp(self, value: Tensor, numbers: Iterator[Tensor]) -> Tensor:
        mu, root = next(numbers), next(numbers)
        return (
            pt.log(pt.abs(pt.diagonal(root))) - ((root * (value - mu)).sum(-1) ** 2 + np.log(2 * np.pi)) / 2
        )

    def logpdf(self, values: Array) -> Array:
        z = (values - self["mu"][0]) @ self["root"][0].T
        return (np.log(np.abs(np.diagonal(self["root"][0]))) - (z**2 + np.log(2 * np.pi)) / 2).sum(1)

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        return self["mu"][0] + np.linalg.solve(self["root"][0], rng.standard_normal((*self.shape, size))).T

    def default_marginals(self) -> dict[int, tuple[Array, Array]]:
        sds = np.linalg.norm(np.linalg.inv(self["root"]), axis=2)
        return {i: (self["mu"][:, i], sds[:, i]) for i in range(*self.shape)}

    def __repr__(self) -> str:
        return "MvNormal (default)"


def default(median: Array, sigma: Array) -> Prior:
    """For a positive parameter: weak on the log scale."""
    # Rounded, so that the text in a summary is the prior that was used.
    mu, sigma = np.log(np.atleast_1d(median)).round(1), np.atleast_1d(sigma).astype(float).round(1)
    return DefaultLogNormal("LogNormal", {"mu": mu, "sigma": sigma})


def default_scale(estimate: Array, log_se: Array) -> Prior:
    """For a positive parameter that has units: around a rough estimate, and far wider than its error."""
    return default(estimate, np.maximum(WIDTHS, ERRORS * log_se))


def default_real(mu: Array, sigma: Array) -> Prior:
    """For a real parameter, rounded to two digits of `sigma`."""
    mu, sigma = np.broadcast_arrays(np.atleast_1d(mu), np.atleast_1d(sigma))
    digits = 1 - np.floor(np.log10(sigma)).astype(int)
    rounded = (
        [round(float(x), n) + 0.0 for x, n in zip(each, digits.tolist(), strict=True)] for each in (mu, sigma)
    )
    return DefaultNormal("Normal", dict(zip(("mu", "sigma"), map(np.array, rounded), strict=True)))


def default_vector(mu: Array, spread: Array) -> Prior:
    """For coefficients, with the covariance ``spread @ spread.T``."""
    return JointDefault("MvNormal", {"mu": mu, "root": np.linalg.inv(np.linalg.qr(spread.mT, "r")).mT})
