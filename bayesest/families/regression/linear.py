"""Linear regression."""

from typing import Any

import numpy as np

from bayesest.builder.boundary_paths import BoundaryPath
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.prior import Priors
from bayesest.core.sample import Sample
from bayesest.families.gaussian import Gaussian, minimise
from bayesest.families.regression.base import COEF, LinearPredictor
from bayesest.families.regression.least_squares import solve, t_errors
from bayesest.families.regression.ridges import collinear_paths
from bayesest.inference.problem import Intervals


class LinearRegression(LinearPredictor, Gaussian):
    """A response that is linear in the coefficients, plus Gaussian noise.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ x + I(x**2) + C(site)"``. Quote a name that has spaces with backticks.
    coef : prior or dict, optional
        One prior for every term but the intercept, or priors and known values by term.
        A Laplace prior makes the MAP estimate the lasso.
    sigma, variance : prior or number, optional
        The noise, under either name.
    prior : NormalInverseGamma, optional
        The joint conjugate prior of every coefficient and the variance.

    Examples
    --------
    >>> data = {"x": [0, 1, 2, 3, 4], "y": [1.1, 2.9, 5.2, 6.8, 9.0]}
    >>> be.LinearRegression("y ~ x").fit(data).ml["coef"].round(2).to_dict()
    {'Intercept': 1.06, 'x': 1.97}
    """

    location = COEF
    least_squares = True
    exact_cause = "The model fits the data exactly"

    def __init__(
        self,
        formula: str = "",
        coef: Any = None,
        sigma: Any = None,
        *,
        variance: Any = None,
        prior: Any = None,
    ) -> None:
        self._set_terms(formula)
        super().__init__(formula, coef, self._name_noise(sigma, variance, prior), prior)

    def predictor(self, values: Tensors, given: Tensors) -> Tensors:
        return {"mu": given["x"] @ values["coef"]}

    def reduce(self, sample: Sample) -> Arrays:
        weights = None if sample.weights is None else sample.weights[0]
        return {"count": sample.count} | solve(sample.given["x"][0], sample.y, weights)

    def squares(self, stats: Arrays) -> tuple[Array, Array, Array]:
        return stats["root"], stats["centre"], stats["rss"]

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        squares = stats["rss"] + ((stats["root"] @ (values["coef"] - stats["centre"])) ** 2).sum()
        return self.gaussian_loglik(values, stats["count"], squares)

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        fit = minimise(*self.squares(stats), priors["coef"])
        return [{"coef": fit.centre} | self.named(fit.rss / stats["count"])]

    def information_root(self, stats: Arrays, start: Arrays) -> Arrays:
        sd = self.sd(start)
        return {"coef": stats["root"] / np.where(sd > 0, sd, 1)[:, None, None]}

    def boundary_paths(self, stats: Arrays, priors: Priors) -> list[BoundaryPath]:
        ridges = collinear_paths(priors["coef"], stats["root"][0])
        return ridges + self.gaussian_paths(stats, priors, stats["count"])

    def intervals(self, stats: Arrays, priors: Priors, ml: Arrays, prob: float) -> dict[str, Intervals]:
        fit = minimise(*self.squares(stats), priors["coef"])
        return t_errors(
            self,
            ml,
            fit.inverse,
            stats["count"] - fit.rank,
            stats["count"],
            priors[self.noise].is_known,
            prob,
        )
