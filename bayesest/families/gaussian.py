"""Gaussian noise around a mean that is linear in the parameters: paths and conjugate forms.

A Normal sample is the case of one constant predictor.
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special, stats

from bayesest.builder.boundary_paths import FEW, BoundaryPath, Limit
from bayesest.builder.information import Terms
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.errors import ModelError
from bayesest.core.parameter import POSITIVE, Parameter
from bayesest.core.prior import FLAT, Priors, known_values
from bayesest.families.quadratic import Quadratic, minimise
from bayesest.families.special import LOG_2PI, log_ndtr
from bayesest.inference.inversion import invert
from bayesest.inference.problem import Posterior, Uniforms
from bayesest.models.base import Model
from bayesest.priors.conjugate import InverseGamma
from bayesest.priors.multivariate import MvNormal
from bayesest.priors.reference import Power, power_prior
from bayesest.priors.special import Conditional, NormalInverseGamma


class Noise(Model):
    """A model with Gaussian noise, whose size is named ``sigma`` or ``variance``."""

    joint_prior = NormalInverseGamma
    location: ClassVar[Parameter]

    def _name_noise(self, sigma: Any, variance: Any, prior: Any) -> dict[str, Any]:
        if sigma is not None and (variance is not None or prior is not None):
            raise ModelError("Give only one of sigma=, variance= and prior=.")
        name = "sigma" if variance is None and prior is None else "variance"
        noise = Parameter(name, POSITIVE, endpoints=(0,), role="sd" if name == "sigma" else name)
        self._set(parameters=(self.location, noise))
        return {"sigma": sigma, "variance": variance}

    @property
    def noise(self) -> str:
        return self.parameters[1].name

    @property
    def power(self) -> int:
        """The noise parameter is the standard deviation to this power."""
        return 1 if self.noise == "sigma" else 2

    def sd(self, values: Arrays | Tensors) -> Any:
        return values["sigma"] if self.power == 1 else values["variance"] ** 0.5

    def from_variance(self, variance: Array) -> Arrays:
        return {self.noise: variance ** (self.power / 2)}

    def gaussian_scale(self, y: Array) -> Array:
        return y

    def distribution(self, args: Tensors) -> Tensor:
        return pm.Normal.dist(args["mu"], self.sd(args))

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        return log_ndtr((y - args["mu"]) / self.sd(args))

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        return log_ndtr((args["mu"] - y) / self.sd(args))

    def information(self, args: Tensors, held: Tensors) -> Terms:
        sd = self.sd(args)
        return [(args["mu"], sd**-2), (pt.log(sd), 2.0)]

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        return args["mu"], self.sd(args) ** 2

    def cutoff(self, stats: Arrays, priors: Priors, prob: float) -> Array:
        """For least squares, the drop at which a linear function of the coefficients has its t limits."""
        if not self.conditional or priors[self.noise].is_known:
            return super().cutoff(stats, priors, prob)
        known = known_values(priors[self.location.name], stats["root"].shape[2])
        residual_df = stats["count"] - np.isnan(known).sum()
        return stats["count"] * np.log1p(special.stdtrit(residual_df, (1 + prob) / 2) ** 2 / residual_df)

    def gaussian_loglik(self, values: Tensors, count: Tensor, squares: Tensor) -> Tensor:
        sd = self.sd(values)
        return -count * (pt.log(sd) + LOG_2PI / 2) - squares / (2 * sd**2)

    def widening(self, count: Array, indices: Sequence[int | None]) -> BoundaryPath:
        """The path on which the noise grows, and the mean may go with it."""
        limits = (
            Limit("grows", self.noise, rate=self.power),
            *(Limit("wanders", self.location.name, i) for i in indices),
        )
        return BoundaryPath(limits, -count, FEW, spread=1)

    def vanishing(self) -> Limit:
        return Limit("to_lower", self.noise, rate=self.power)


class Gaussian(Noise):
    """Noise around a linear mean."""

    exact_cause: ClassVar[str]

    @abstractmethod
    def squares(self, stats: Arrays) -> tuple[Array, Array, Array]:
        """The root (batch, row, coefficient), centre (batch, coefficient) and least sum of squares."""

    def jeffreys(self, priors: Priors, names: list[str], shapes: dict[str, tuple]) -> Priors:
        """Each coefficient that shares the prior divides it by the sd once more."""
        name = self.location.name
        count = sum(not part.is_known for part in priors[name].parts) * (name in names)
        return {name: FLAT, self.noise: power_prior(-1 - count / self.power)}

    def _shaped(self, coefficients: Array) -> Array:
        return coefficients if self.location.dims else coefficients[..., 0]

    def boundary_paths(self, stats: Arrays, priors: Priors) -> list[BoundaryPath]:
        """Unlike a degeneration, an exact fit is an estimate."""
        prior, name, count = priors[self.location.name], self.location.name, stats["count"]
        fit = minimise(*self.squares(stats), prior)
        free = [i for i in range(fit.centre.shape[1]) if not prior.part(i).is_known]
        index = (lambda i: i) if self.location.dims else (lambda i: None)
        paths = [self.widening(count, [*map(index, free)])]
        if (exact := fit.rss == 0).any():
            unique, vanishing = fit.rank == len(free), self.vanishing()
            settle = (Limit("settles", name, index(i), at=fit.centre[:, i]) for i in free)
            paths += [
                BoundaryPath((vanishing, *settle), count, self.exact_cause, exact & unique, end="exact"),
                BoundaryPath((vanishing,), count, self.exact_cause, exact & ~unique, volume=-fit.rank),
            ]
        return paths

    def _conjugate(self, stats: Arrays, priors: Priors) -> tuple[Quadratic, Array, Array, Array] | None:
        """The completed square; then the known variance, or the joint density's v ** -power * exp(-scale / v)."""
        prior, noise = priors[self.location.name], priors[self.noise]
        root, centre, rss = self.squares(stats)
        size = centre.shape[1]
        normals = [part.as_normal() for part in prior.parts if not (part.is_flat or part.is_known)]
        variance: Array = self.sd({self.noise: noise["value"]}) ** 2 if noise.is_known else None
        rows: Array = None
        goal: Array = 0
        count = stats["count"]
        if isinstance(prior, Conditional):
            rows, goal, count = np.sqrt(prior["kappa"]) * np.eye(size), prior["mu"], count + size
        elif isinstance(prior, MvNormal) and noise.is_known:
            rows, goal = np.linalg.inv(np.linalg.cholesky(prior["cov"] / variance)), prior["mu"]
        elif normals and all(normals) and noise.is_known:
            goal, sigma = np.transpose([part.as_normal() or (0, np.inf) for part in prior.parts])
            rows = np.diag(np.sqrt(variance) / sigma)
        elif normals:
            return None
        if isinstance(noise, InverseGamma) and self.power == 2:
            power, scale = noise["alpha"] + 1, noise["beta"]
        elif isinstance(noise, Power):
            power, scale = -noise["power"] * self.power / 2, 0
        elif noise.is_known or not noise.is_proper:
            power, scale = 0, 0
        else:
            return None
        fit = minimise(root, centre, rss, prior, rows, goal)
        return fit, variance, count / 2 + power, fit.rss / 2 + scale

    def prior_sizes(self, stats: Arrays, priors: Priors) -> Arrays:
        """For a coefficient, its prior's precision over the information in an average row."""
        prior, noise = priors[self.location.name], priors[self.noise]
        each_row = (self.squares(stats)[0] ** 2).sum(1) / stats["count"][:, None]
        precision = prior["kappa"] if isinstance(prior, Conditional) else np.nan
        if noise.is_known and isinstance(prior, MvNormal):
            precision = self.sd({self.noise: noise["value"]}) ** 2 * np.diagonal(np.linalg.inv(prior["cov"]))
        elif noise.is_known:
            sds = np.array([(part.as_normal() or (0, np.nan))[1] for part in prior.parts])
            precision = (self.sd({self.noise: noise["value"]}) / sds) ** 2
        conjugate = isinstance(noise, InverseGamma) and self.power == 2
        with np.errstate(divide="ignore"):
            own = self._shaped(precision / each_row)
        return {self.location.name: own, self.noise: 2 * noise["alpha"] if conjugate else np.nan}

    def mode(self, stats: Arrays, priors: Priors) -> Arrays | None:
        if (form := self._conjugate(stats, priors)) is None:
            return None
        fit, _, power, scale = form
        return {self.location.name: self._shaped(fit.centre)} | self.from_variance(scale / power)

    def posterior(self, statistics: Arrays, priors: Priors) -> Posterior | None:
        if (form := self._conjugate(statistics, priors)) is None:
            return None
        fit, known, power, scale = form
        shape = power - fit.rank / 2 - self.power / 2

        def around(mean: Array, factor: Array, axes: tuple[int, ...] = ()) -> Any:
            """The distribution of a normal with this mean and `factor` times the noise variance."""
            if known is not None:
                return stats.norm(mean, np.sqrt(known * factor))
            return stats.t(
                np.expand_dims(2 * shape, axes), mean, np.sqrt(np.expand_dims(scale / shape, axes) * factor)
            )

        def draw(uniforms: Uniforms) -> Arrays:
            variance = known
            if known is None:
                variance = scale / invert(partial(special.gammainccinv, shape), uniforms(ordered=True))
            noise = special.ndtri(uniforms(fit.inverse.shape[2])) * np.sqrt(variance)[..., None]
            spread = (noise.swapaxes(0, 1) @ fit.inverse.mT).swapaxes(0, 1)
            return {self.location.name: self._shaped(fit.centre + spread)} | self.from_variance(variance)

        leverage = (fit.inverse**2).sum(2)
        marginals = {
            self.location.name: around(
                self._shaped(fit.centre), self._shaped(leverage), (1,) * len(self.location.dims)
            )
        }
        if known is None:
            marginals[self.noise] = stats.gengamma(shape, -2 / self.power, scale=scale ** (self.power / 2))

        def at(given: Arrays, noise: float) -> Any:
            if not self.location.dims:
                return around(fit.centre[:, 0], noise + leverage[:, 0])
            x = given["x"][0]
            mean = x @ fit.centre[0] + given.get("offset", [0])[0]
            return around(mean, np.maximum(noise + ((x @ fit.inverse[0]) ** 2).sum(1), 1e-300))

        def logpdf(values: Arrays) -> Array:
            variance = known if known is not None else self.sd(values) ** 2
            total = 0 if known is not None else marginals[self.noise].logpdf(values[self.noise])
            if self.location.name not in values:
                return total
            free = np.isnan(known_values(priors[self.location.name], fit.centre.shape[1]))
            gaps = values[self.location.name].reshape(-1, free.sum()) - fit.centre[:, free]
            squares = (np.linalg.solve(fit.inverse[0, free], gaps.T) ** 2).sum(0)
            volume = np.linalg.slogdet(fit.inverse[0, free])[1]
            return total - volume - (free.sum() * np.log(2 * np.pi * variance) + squares / variance) / 2

        return Posterior(
            draw,
            marginals,
            lambda given: at(given, 1),
            (lambda given: at(given, 0)) if self.conditional else None,
            logpdf=logpdf,
        )
