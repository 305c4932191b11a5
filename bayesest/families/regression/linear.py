"""A shortcut for a Normal mean that is linear in the coefficients: least squares, and its closed forms."""

import numpy as np

from bayesest.builder.boundary_paths import BoundaryPath
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.prior import Priors
from bayesest.core.sample import Sample
from bayesest.families.gaussian import Gaussian
from bayesest.families.quadratic import minimise
from bayesest.families.regression.base import COEF
from bayesest.families.regression.general import WithPaths
from bayesest.families.regression.least_squares import solve, t_errors
from bayesest.families.regression.paths import EXACT
from bayesest.families.regression.ridges import collinear_paths, elements
from bayesest.inference.problem import Intervals


class LeastSquares(WithPaths, Gaussian):
    location = COEF
    least_squares = True
    exact_cause = EXACT

    def reduce(self, sample: Sample) -> Arrays:
        weights = None if sample.weights is None else sample.weights[0]
        y = sample.y - sample.given.get("offset", 0)
        return {"count": sample.count} | solve(sample.given["x"][0], y, weights)

    def squares(self, stats: Arrays) -> tuple[Array, Array, Array]:
        return stats["root"], stats["centre"], stats["rss"]

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        squares = stats["rss"] + ((stats["root"] @ (values["coef"] - stats["centre"])) ** 2).sum()
        return self.gaussian_loglik(values, stats["count"], squares)

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        fit = minimise(*self.squares(stats), priors["coef"])
        return [{"coef": fit.centre} | self.from_variance(fit.rss / stats["count"])]

    def information_root(self, stats: Arrays, start: Arrays) -> Arrays:
        sd = self.sd(start)
        return {"coef": stats["root"] / np.where(sd > 0, sd, 1)[:, None, None]}

    def boundary_paths(self, stats: Arrays, priors: Priors) -> list[BoundaryPath]:
        ridges = collinear_paths(priors, elements("coef", stats["root"].shape[2]), stats["root"][0])
        return ridges + super().boundary_paths(stats, priors)

    def intervals(self, stats: Arrays, priors: Priors, ml: Arrays, prob: float) -> dict[str, Intervals]:
        fit, count = minimise(*self.squares(stats), priors["coef"]), stats["count"]
        return t_errors(self, ml, fit.inverse, count - fit.rank, count, priors[self.noise].is_known, prob)
