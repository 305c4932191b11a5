"""The multivariate normal family."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special, stats

from bayesest.builder.boundary_paths import FEW, BoundaryPath, Limit
from bayesest.builder.family import Family
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors, apply
from bayesest.core.errors import ModelError
from bayesest.core.parameter import COVARIANCE, REAL, Parameter
from bayesest.core.prior import FLAT, Prior, Priors, known_values
from bayesest.core.sample import Sample
from bayesest.families.base import Vector
from bayesest.families.covariance import Elliptical, covariance_limits, draw_inverse_wishart, is_singular
from bayesest.families.normal import Normal
from bayesest.families.quadratic import minimise
from bayesest.families.special import LOG_2PI
from bayesest.inference.problem import Intervals, Posterior, Uniforms
from bayesest.priors import multivariate
from bayesest.priors.multivariate import InverseWishart
from bayesest.priors.reference import DeterminantPower
from bayesest.priors.special import Conditional, NormalInverseWishart


def _normal_posterior(mean: Array, root: Array, cov: Array) -> Posterior:
    """Of the mean, when the covariance of the rows is known."""

    def logpdf(values: Arrays) -> Array:
        squares = (np.linalg.solve(root[0], (values["mu"] - mean).T) ** 2).sum(0)
        return -np.linalg.slogdet(root[0])[1] - (mean.shape[1] * LOG_2PI + squares) / 2

    return Posterior(
        lambda uniforms: {"mu": mean + apply(root, special.ndtri(uniforms(mean.shape[1])))},
        {"mu": stats.norm(mean, np.linalg.norm(root, axis=2))},
        lambda given: Elliptical(mean[0], cov + root[0] @ root[0].T),
        logpdf=logpdf,
    )


def _is_partly_known(mu: Prior) -> bool:
    """The known elements then inform the others through their correlations, which no closed form here allows for."""
    return not mu.is_known and any(part.is_known for part in mu.parts)


class MvNormal(Vector):
    """Rows of jointly Gaussian values.

    Parameters
    ----------
    mu : prior or sequence of float, optional
        The mean vector. A prior for one number applies to each element. With `cov` known, Gaussians are conjugate.
    cov : prior or matrix, optional
        The covariance. ``"InverseWishart(nu, scale)"`` is conjugate.
    prior : NormalInverseWishart, optional
        The joint conjugate prior.

    Examples
    --------
    >>> be.MvNormal().fit([[0, 0], [2, 0], [0, 4], [2, 4]], estimators="ml").ml["cov"]
         0    1
    0  1.0  0.0
    1  0.0  4.0
    """

    axis = ("feature", "feature_bis")
    parameters = (Parameter("mu", REAL, axis[:1]), Parameter("cov", COVARIANCE, axis))
    joint_prior = NormalInverseWishart

    def __init__(self, mu: Any = None, cov: Any = None, *, prior: Any = None) -> None:
        super().__init__({"mu": mu, "cov": cov}, prior)

    def gaussian_scale(self, y: Array) -> Array:
        return y

    def distribution(self, args: Tensors) -> Tensor:
        return pm.MvNormal.dist(args["mu"], args["cov"])

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        return args["mu"], np.diagonal(args["cov"], 0, -2, -1)

    def components(self, args: Arrays) -> list[tuple[Family, Arrays]]:
        means, variances = (np.moveaxis(moment, -1, 0) for moment in self.moments(args))
        return [(Normal(), {"mu": mu, "sigma": np.sqrt(v)}) for mu, v in zip(means, variances, strict=True)]

    def reduce(self, sample: Sample) -> Arrays:
        mean, scatter = sample.mean_of(), 0
        for part in sample.parts():
            deviations = part.y - mean[:, None]
            scatter += deviations.mT @ (
                deviations if part.weights is None else deviations * part.weights[..., None]
            )
        return {"count": sample.count, "mean": mean, "scatter": scatter}

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        root, gap = pt.linalg.cholesky(values["cov"]), stats["mean"] - values["mu"]
        half = pt.linalg.solve_triangular(
            root, stats["scatter"] + stats["count"] * gap[:, None] * gap, lower=True
        )
        trace = pt.diagonal(pt.linalg.solve_triangular(root, half.T, lower=True)).sum()
        return -stats["count"] * (pt.log(pt.diagonal(root)) + LOG_2PI / 2).sum() - trace / 2

    def _scatter(self, stats: Arrays, priors: Priors) -> Array:
        """The scatter about the mean, or about whichever of its elements are known."""
        gap = np.nan_to_num(stats["mean"] - known_values(priors["mu"], stats["mean"].shape[1]))
        return stats["scatter"] + stats["count"][:, None, None] * gap[:, :, None] * gap[:, None]

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        cov = self._scatter(stats, priors) / stats["count"][:, None, None]
        variances = np.diagonal(cov, 0, 1, 2)
        ridge = np.eye(cov.shape[1]) * np.where(variances > 0, variances / 100, 1)[:, None]
        return [{"mu": stats["mean"], "cov": cov + ridge}]

    def information_root(self, stats: Arrays, start: Arrays) -> Arrays:
        return {"mu": np.linalg.inv(np.linalg.cholesky(start["cov"] / stats["count"][:, None, None]))}

    def boundary_paths(self, stats: Arrays, priors: Priors) -> list[BoundaryPath]:
        count, size = stats["count"], stats["mean"].shape[1]
        wide = Limit("grows", "cov", rate=2, width=2 * size)
        heaviest = min(
            range(size),
            key=lambda i: np.inf if priors["mu"].part(i).is_known else priors["mu"].part(i).geometry.tail,
        )
        singular = (
            "The sample covariance is singular (too few rows, or a column is constant or follows from others)"
        )
        return [
            BoundaryPath(
                (Limit("to_lower", "cov", rate=2),),
                count,
                singular,
                is_singular(self._scatter(stats, priors)),
                volume=priors["mu"].is_known - 1,
            ),
            BoundaryPath((wide, Limit("wanders", "mu", heaviest)), -count, FEW, spread=1),
        ]

    def jeffreys(self, priors: Priors, names: list[str], shapes: dict[str, tuple]) -> Priors:
        if len(names) > 1 and any(part.is_known for part in priors["mu"].parts):
            raise ModelError("Jeffreys's prior for MvNormal needs all of mu known, or none of it.")
        return {"mu": FLAT, "cov": DeterminantPower(-(shapes["mu"][0] + len(names)) / 2)}

    def _conjugate(self, stats: Arrays, priors: Priors) -> tuple[Array, Array, Array, Array] | None:
        """The mean and its weight, then the joint density's |cov| ** (-power / 2) * exp(-tr(scale / cov) / 2)."""
        prior, cov, count = priors["mu"], priors["cov"], stats["count"]
        mean, weight, power, scale = stats["mean"], count, count, self._scatter(stats, priors)
        if isinstance(prior, Conditional):
            gap, weight, power = mean - prior["mu"], count + prior["kappa"], count + 1
            scale = scale + (count * prior["kappa"] / weight)[:, None, None] * gap[:, :, None] * gap[:, None]
            mean = mean - (prior["kappa"] / weight)[:, None] * gap
        elif prior.is_known:
            mean, weight = np.broadcast_to(prior["value"], mean.shape), np.full_like(count, np.inf)
        elif not prior.is_flat:
            return None
        if isinstance(cov, InverseWishart):
            return mean, weight, power + cov["nu"] + mean.shape[1] + 1, scale + cov["scale"]
        if isinstance(cov, DeterminantPower):
            return mean, weight, power - 2 * cov["power"], scale
        return (mean, weight, power, scale) if cov.is_flat or cov.is_known else None

    def _normal_mean(self, stats: Arrays, priors: Priors) -> tuple[Array, Array] | None:
        """Under a known covariance and a Gaussian prior, the posterior's mean and the root of its covariance."""
        prior, size = priors["mu"], stats["mean"].shape[1]
        parts = [(0, np.inf) if part.is_flat else part.as_normal() for part in prior.parts]
        if (
            not priors["cov"].is_known
            or prior.is_flat
            or not (isinstance(prior, multivariate.MvNormal) or all(parts))
        ):
            return None
        if all(parts):
            centre, sds = np.broadcast_to(np.transpose(np.array(parts, dtype=float)), (2, size))
            rows = np.diag(1 / sds)
        else:
            centre, rows = prior["mu"], np.linalg.inv(np.linalg.cholesky(prior["cov"]))
        data = np.sqrt(stats["count"])[:, None, None] * np.linalg.inv(
            np.linalg.cholesky(priors["cov"]["value"])
        )
        found = minimise(data, stats["mean"], 0, FLAT, rows, centre)
        return found.centre, found.inverse

    def prior_sizes(self, stats: Arrays, priors: Priors) -> Arrays:
        sizes = {"cov": priors["cov"]["nu"]} if isinstance(priors["cov"], InverseWishart) else {}
        return sizes | {"mu": priors["mu"]["kappa"]} if isinstance(priors["mu"], Conditional) else sizes

    def mode(self, stats: Arrays, priors: Priors) -> Arrays | None:
        if normal := self._normal_mean(stats, priors):
            return {"mu": normal[0]}
        form = self._conjugate(stats, priors)
        return form and {"mu": form[0], "cov": form[3] / form[2][:, None, None]}

    def posterior(self, statistics: Arrays, priors: Priors) -> Posterior | None:
        if (form := self._conjugate(statistics, priors)) is None:
            normal = self._normal_mean(statistics, priors)
            return normal and _normal_posterior(*normal, priors["cov"]["value"])
        mean, weight, power, scale = form
        if priors["cov"].is_known:
            cov = priors["cov"]["value"]
            return _normal_posterior(mean, np.linalg.cholesky(cov) / np.sqrt(weight)[:, None, None], cov)
        size = mean.shape[1]
        nu = power - size - 1 - np.isfinite(weight)

        def draw(uniforms: Uniforms) -> Arrays:
            root = draw_inverse_wishart(nu, scale, uniforms)
            errors = apply(root, special.ndtri(uniforms(size))) / np.sqrt(weight)[:, None]
            return {"mu": mean + errors, "cov": root @ root.mT}

        def predictive(given: Arrays) -> Any:
            df = nu[0] - size + 1
            return Elliptical(mean[0], (1 + 1 / weight[0]) * scale[0] / df, df)

        def moments() -> dict[str, tuple[Array, Array]]:
            spare = (nu - size)[:, None, None]
            cov = scale / (spare - 1)
            variances = np.diagonal(cov, 0, 1, 2)
            products = (spare + 1) * cov**2 + (spare - 1) * variances[:, :, None] * variances[:, None]
            return {
                "mu": (mean, np.sqrt(variances / weight[:, None])),
                "cov": (cov, np.sqrt(products / (spare * (spare - 3)))),
            }

        def logpdf(values: Arrays) -> Array:
            total = InverseWishart(nu[0], scale[0]).logpdf(values["cov"])
            if "mu" not in values:
                return total
            cov, gaps = values["cov"] / weight[0], values["mu"] - mean
            squares = (gaps * np.linalg.solve(cov, gaps[..., None])[..., 0]).sum(1)
            return total - (size * LOG_2PI + np.linalg.slogdet(cov)[1] + squares) / 2

        return Posterior(draw, None, predictive, moments=moments, logpdf=logpdf)

    def joint_profile(self, stats: Arrays, priors: Priors, index: int, grid: Array) -> Array | None:
        """The limits at each cutoff trace the profile out."""
        count, cov = stats["count"][0], self._scatter(stats, priors)[0] / stats["count"][0]
        if is_singular(cov) or _is_partly_known(priors["mu"]):
            return None
        pair, drops = list(divmod(index, len(cov))), np.linspace(0, 6, 40) ** 2
        lower, upper = covariance_limits(np.tile(cov[np.ix_(pair, pair)], (40, 1, 1)), drops / count)
        return -np.interp(grid, np.r_[lower[::-1, 0, 1], upper[:, 0, 1]], np.r_[drops[::-1], drops]) / 2

    def intervals(
        self, stats: Arrays, priors: Priors, ml: Arrays, prob: float
    ) -> dict[str, Intervals] | None:
        if _is_partly_known(priors["mu"]):
            return None
        count, cov = stats["count"][:, None], ml["cov"]
        variances, cutoff = np.diagonal(cov, 0, 1, 2), special.chdtri(1, 1 - prob) / count
        margin = np.sqrt(variances * (cutoff if priors["cov"].is_known else np.expm1(cutoff)))
        found = {"mu": Intervals(np.sqrt(variances / count), ml["mu"] - margin, ml["mu"] + margin)}
        if priors["cov"].is_known:
            return found
        se = np.sqrt((variances[:, :, None] * variances[:, None] + cov**2) / count[..., None])
        return found | {"cov": Intervals(se, *covariance_limits(cov, cutoff[:, 0]))}
