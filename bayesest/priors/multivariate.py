"""Priors for a whole vector or covariance matrix."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import vectorize_graph
from scipy import stats

from bayesest.backends.evaluator import symbol, unchecked
from bayesest.core.arrays import Array, Arrays, Tensor
from bayesest.core.errors import ModelError
from bayesest.core.parameter import COVARIANCE, REAL, SIMPLEX, Parameter
from bayesest.core.prior import LIGHT_TAILED, Geometry, Prior
from bayesest.priors.catalogue import CATALOGUE
from bayesest.priors.continuous import Continuous
from bayesest.priors.special import covariance, inverse_wishart_arguments, numeric


class Multivariate(Continuous):
    @property
    def geometry(self) -> Geometry:
        return replace(LIGHT_TAILED, at_lower=np.inf)

    @property
    def shape(self) -> tuple[int, ...]:
        return max((value.shape for value in self.args.values()), key=len)[-CATALOGUE[self.name].ndim :]

    def validate(self) -> None:
        for key in self.args.keys() & {"cov", "scale"}:
            size = len(covariance(f"The {key} of {self.name}", self[key]))
            if self["mu"].shape != (size,):
                raise ModelError(f"The mu of {self.name} must have {size} elements, to match its {key}.")

    def suits(self, parameter: Parameter) -> bool:
        return len(self.shape) == len(parameter.dims) and parameter.domain in (REAL, COVARIANCE)

    def logpdf(self, values: Array) -> Array:
        def graph(inputs: Iterator[Tensor]) -> Tensor:
            many, one = next(inputs), symbol("value", values.ndim - 1)
            return vectorize_graph(unchecked([self.logp(one, inputs)]), {one: many})[0]

        return self._evaluate("density", graph, values)


class MvNormal(Multivariate):
    """Conjugate for a mean vector, or for coefficients."""


class MvStudentT(Multivariate):
    @property
    def geometry(self) -> Geometry:
        return replace(super().geometry, tail=float(self["nu"]) + 1)

    def validate(self) -> None:
        numeric("The nu of MvStudentT", self["nu"].tolist(), (0,), 0)
        super().validate()


class Dirichlet(Multivariate):
    def validate(self) -> None:
        numeric("The a of Dirichlet", self["a"].tolist(), (0, 1), 0)

    def suits(self, parameter: Parameter) -> bool:
        return parameter.domain is SIMPLEX

    def broadcast(self, shape: tuple[int, ...]) -> Prior:
        return replace(self, args={"a": np.broadcast_to(self["a"], shape)})


class Wishart(Multivariate):
    @classmethod
    def own_arguments(cls, given: Arrays) -> Arrays:
        """PyMC's conversion would round nu down."""
        is_whole = given.keys() == {"nu", "V"}
        return {"nu": given["nu"], "scale_chol": np.linalg.cholesky(given["V"])} if is_whole else given

    @property
    def geometry(self) -> Geometry:
        return replace(LIGHT_TAILED, at_lower=float(self["nu"] - self.shape[0] - 1) / 2)

    def validate(self) -> None:
        root = self["scale_chol"]
        inverse_wishart_arguments(self.name, self["nu"].tolist(), np.inner(root, root))
        if np.triu(root, 1).any() or np.diagonal(root).min() <= 0:
            raise ModelError("The scale_chol of Wishart must be lower triangular, with a positive diagonal.")


class InverseWishart(Multivariate):
    in_pymc = False

    def __init__(self, nu: Any, scale: Any) -> None:
        super().__init__("InverseWishart", inverse_wishart_arguments("InverseWishart", nu, scale))

    @property
    def geometry(self) -> Geometry:
        return replace(super().geometry, tail=(float(self["nu"]) + self.shape[0] + 1) / 2)

    def logp(self, value: Tensor, numbers: Iterator[Tensor]) -> Tensor:
        nu, scale = next(numbers), next(numbers)
        size = pt.cast(scale.shape[0], "float64")
        root, scale_root = pt.linalg.cholesky(value), pt.linalg.cholesky(scale)
        trace = pt.sqr(pt.linalg.solve_triangular(root, scale_root, lower=True)).sum()
        steps = pt.cumsum(pt.ones_like(scale[0])) - 1
        constant = (
            size * (nu / 2 * np.log(2) + (size - 1) / 4 * np.log(np.pi)) + pt.gammaln((nu - steps) / 2).sum()
        )
        logs = nu * pt.log(pt.diagonal(scale_root)) - (nu + size + 1) * pt.log(pt.diagonal(root))
        return logs.sum() - trace / 2 - constant

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        drawn = stats.invwishart.rvs(float(self["nu"]), self["scale"], size=size, random_state=rng)
        return np.reshape(drawn, (size, *self.shape))
