"""Gaussian class densities under the four covariance structures.

The estimates are the normal families' own, from the classes' statistics. Those are first put in
the prior's units, so that one prior serves every feature.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesest.core.arrays import Array, Arrays, chunks, take_all
from bayesest.core.errors import DataError
from bayesest.core.prior import FLAT, Known, Prior, Priors
from bayesest.core.sample import Sample
from bayesest.families.covariance import Elliptical, is_singular
from bayesest.families.mvnormal import MvNormal
from bayesest.families.normal import Normal
from bayesest.priors.conjugate import InverseGamma
from bayesest.priors.multivariate import InverseWishart
from bayesest.priors.special import Conditional

KAPPA = 0.01
"""The default prior of a class's mean is worth this many rows."""
_VECTOR: Any = MvNormal()
_SCALAR: Any = Normal(variance="Flat")


@dataclass(frozen=True)
class IndependentT:
    """A t distribution for each feature, all with the same `df`."""

    mean: Array
    shape: Array
    df: float

    def logpdf(self, x: Array) -> Array:
        squares = (x - self.mean) ** 2 / (self.df * self.shape)
        constant = len(self.mean) * special.betaln(self.df / 2, 0.5) + np.log(self.df * self.shape).sum() / 2
        return -(self.df + 1) / 2 * np.log1p(squares).sum(1) - constant


@dataclass(frozen=True)
class GaussianClasses:
    used: Array
    """The positions of the features that are not ignored."""
    densities: list[Any]
    spreads: list[Array]
    """Each class's estimated covariance, or its diagonal."""
    prior: str
    linear: bool = False
    """Whether the densities are normals with one covariance, whose log ratios are linear."""

    def _log_ratios(self, x: Array) -> Array:
        """Against the first class. Leaving out the quadratic term is quicker, and exact far from the data."""
        first, result = self.densities[0], np.empty((len(self.densities), len(x)))
        gaps = np.array([density.mean for density in self.densities]) - first.mean
        whitener = first.whitener
        slopes = gaps @ whitener.T @ whitener if whitener.ndim == 2 else gaps * whitener**2
        used = self.used if len(self.used) < x.shape[1] else slice(None)
        for rows in chunks(len(x), x.shape[1], 2**15):
            result[:, rows] = slopes @ (x[rows, used] - first.mean).T
        return result - (slopes * gaps).sum(1, keepdims=True) / 2

    def logpdf(self, x: Array, relative: bool) -> Array:
        """With the axes (class, row). If `relative`, a term that the classes share may be left out."""
        if relative and self.linear:
            return self._log_ratios(x)
        result = np.zeros((len(self.densities) or 1, len(x)))
        for rows in chunks(len(x), x.shape[1], max(2**15, 256 * x.shape[1])):
            block = np.ascontiguousarray(x[rows].T[self.used]).T
            for k, density in enumerate(self.densities):
                result[k, rows] = density.logpdf(block)
        return result

    def estimates(self, k: int, names: list[str]) -> dict[str, float]:
        if not self.densities:
            return {}
        names, spread = [names[j] for j in self.used], self.spreads[k]
        pairs = (f"cov[{a}, {b}]" for a in names for b in names)
        labels = [
            *(f"mu[{a}]" for a in names),
            *(pairs if spread.ndim == 2 else (f"variance[{a}]" for a in names)),
        ]
        return dict(zip(labels, np.r_[self.densities[k].mean, spread.ravel()], strict=True))


def fit_gaussians(
    x: Array,
    weights: Array | None,
    members: dict[Any, Array],
    covariance: str,
    estimator: str,
    prior: Prior | None,
) -> GaussianClasses:
    """`members` has the rows of each class. `prior` is a NormalInverseWishart, or None for the default."""
    matrices = covariance in ("full", "shared")
    count, mean, scatter = _reduce(x, weights, members, matrices)
    within = (np.diagonal(scatter, 0, 1, 2) if matrices else scatter).sum(0) / count.sum()
    if prior is None or estimator == "ml":
        used = np.flatnonzero((within > 0) | (np.ptp(mean, axis=0) > 0))
        mean, within, scatter = mean[:, used], within[used], scatter[:, used]
        scatter = scatter[:, :, used] if matrices else scatter
        centre, kappa, nu, scale = count @ mean / count.sum(), KAPPA, len(used) + 2, None
        variances = np.where(within > 0, within, count @ (mean - centre) ** 2 / count.sum())
        text = f"NormalInverseWishart(grand mean, {KAPPA}, {nu}, diag(pooled within-class variances))"
    else:
        if len(prior["scale"]) != x.shape[1] or prior["mu"].size not in (1, x.shape[1]):
            raise DataError(f"X has {x.shape[1]} features, which does not suit {prior!r:.100}.")
        used, (centre, kappa, nu, scale) = np.arange(x.shape[1]), prior.args.values()
        variances, text = np.diagonal(scale), repr(prior)
    if not (size := len(used)):
        return GaussianClasses(used, [], [], "none")
    unit = np.sqrt(np.full(size, variances.mean()) if covariance == "spherical" else variances)
    area = np.outer(unit, unit) if matrices else unit**2
    stats = {"count": count, "mean": (mean - centre) / unit, "scatter": scatter / area}
    if matrices:
        spread: Prior = InverseWishart(nu, np.eye(size) if scale is None else scale / area)
    else:  # The inverse Wishart's marginal for one variance.
        spread = InverseGamma("InverseGamma", {"alpha": (nu - size + 1) / 2, "beta": 0.5})
    priors: Priors = {"mu": Conditional(np.zeros(()), np.array(kappa))}
    priors = (
        dict.fromkeys(("mu", "cov", "variance"), FLAT)
        if estimator == "ml"
        else priors | {"cov": spread, "variance": spread}
    )
    pooled = covariance in ("shared", "spherical")
    means, shapes, dfs = (_pooled if pooled else _separate)(stats, priors, estimator)
    if estimator == "ml":
        _require_regular(shapes, list(members), pooled)
    kind = IndependentT if (covariance, estimator) == ("diagonal", "bayes") else Elliptical
    densities = [kind(centre + m * unit, s * area, df) for m, s, df in zip(means, shapes, dfs, strict=True)]
    # A predictive covariance is the posterior mean of the class's own, widened by the doubt about its mean.
    factors = np.ones(len(count))
    if estimator == "bayes":
        factors = dfs / np.where(dfs > 2, dfs - 2, np.nan) / (1 + 1 / (count + kappa))
    spreads = [density.shape * factor for density, factor in zip(densities, factors, strict=True)]
    return GaussianClasses(used, densities, spreads, text, pooled and estimator != "bayes")


def _reduce(
    x: Array, weights: Array | None, members: dict[Any, Array], matrices: bool
) -> tuple[Array, Array, Array]:
    """Each class's count, mean, and scatter matrix or its diagonal."""
    parts = []
    with np.errstate(all="ignore"):
        for rows in members.values():
            columns = np.empty((x.shape[1], len(rows)))
            for part in chunks(len(rows), x.shape[1], 2**15):
                columns[:, part] = x.take(rows[part], axis=0).T
            own = None if weights is None else weights[None, rows]
            if matrices:
                stats = _VECTOR.reduce(Sample(columns.T[None], own))
                parts.append((stats["count"][0], stats["mean"][0], stats["scatter"][0]))
            else:
                stats = _SCALAR.reduce(Sample(columns, own))
                parts.append((stats["count"][0], stats["mean"], stats["squares"]))
    count, mean, scatter = (np.array(part, dtype=float) for part in zip(*parts, strict=True))
    if not np.isfinite(scatter).all():
        raise DataError("The features are too large to square. Rescale them.")
    return count, mean, scatter


def _as_scalars(count: Array, mean: Array, squares: Array) -> Arrays:
    """The normal family's statistics, with a member for each class and feature."""
    count = np.repeat(count, mean.shape[1])
    return {"count": count, "mean": mean.ravel(), "squares": squares.ravel()}


def _separate(stats: Arrays, priors: Priors, estimator: str) -> tuple[Array, Array, Array]:
    """Each class's centre, shape and degrees of freedom."""
    shape, normal = stats["mean"].shape, np.full(len(stats["count"]), np.inf)
    if stats["scatter"].ndim == 2:
        scalars = _as_scalars(*stats.values())
        if estimator != "bayes":
            mode = _SCALAR.mode(scalars, priors)
            return mode["mu"].reshape(shape), mode["variance"].reshape(shape), normal
        df, mean, scale = (a.reshape(shape) for a in _SCALAR.posterior(scalars, priors).predictive({}).args)
        return mean, scale**2, df[:, 0]
    if estimator != "bayes":
        mode = _VECTOR.mode(stats, priors)
        return mode["mu"], mode["cov"], normal
    each = [_VECTOR.posterior(take_all(stats, [k]), priors).predictive({}) for k in range(shape[0])]
    return np.array([t.mean for t in each]), np.array([t.shape for t in each]), np.array([t.df for t in each])


def _pooled(stats: Arrays, priors: Priors, estimator: str) -> tuple[Array, Array, Array]:
    """The same with one spread for all: the fit to every row's distance from its class's estimated mean.

    The prior's centre is one more such row for each class, of weight kappa. It counts towards a
    joint mode, but not once the means are integrated out.
    """
    count, kappa = stats["count"], priors["mu"].args.get("kappa", 0)
    means = _separate(stats, priors, "map")[0]
    gaps = np.vstack([np.sqrt(count)[:, None] * (stats["mean"] - means), np.sqrt(kappa) * means])
    rows, size = count.sum() + len(count) * (estimator == "map"), means.shape[1]
    if stats["scatter"].ndim == 3:
        scatter, zero = stats["scatter"].sum(0) + gaps.T @ gaps, np.zeros(size)
    else:
        scatter, zero, rows = np.array([stats["scatter"].sum() + (gaps**2).sum()]), np.zeros(1), rows * size
    residuals = {"count": np.array([rows]), "mean": zero[None], "scatter": scatter[None]}
    _, shape, df = _separate(residuals, priors | {"mu": Known(zero)}, estimator)
    widening = 1 + (estimator == "bayes") / (count + kappa)
    shape = np.broadcast_to(shape[0], stats["scatter"].shape[1:])
    return means, np.multiply.outer(widening, shape), np.repeat(df, len(count))


def _require_regular(shapes: Array, labels: list, pooled: bool) -> None:
    if (singular := is_singular(shapes) if shapes.ndim == 3 else (shapes <= 0).any(1)).any():
        whose = "pooled over the classes" if pooled else f"of class {labels[singular.argmax()]!r}"
        raise DataError(
            f"The ML covariance {whose} is singular: there are too few rows, or a feature is constant "
            'within a class or follows from others. Use estimator="bayes" or "map", whose prior mends that, '
            'or a covariance with fewer parameters ("shared", "diagonal" or "spherical").'
        )
