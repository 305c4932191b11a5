"""The likelihood of rows with a linear predictor Xb + Zu, with the Gaussian effects u integrated out."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from bayesest.core.arrays import Array, Arrays
from bayesest.inference.latent.design import Design
from bayesest.inference.latent.precision import Precision, covariance_gradient, root_of


class Point(NamedTuple):
    """Values of the parameters, or a gradient in them. Each array has a leading axis of points."""

    coef: Array
    covariances: list[Array]
    """Of each factor's whitened terms, in the design's order."""
    others: Arrays

    def take(self, rows: Array | slice) -> "Point":
        others = {name: value[rows] for name, value in self.others.items()}
        return Point(self.coef[rows], [each[rows] for each in self.covariances], others)

    @property
    def roots(self) -> list[Array]:
        return [root_of(each) for each in self.covariances]


class Integral(ABC):
    """For one data set."""

    design: Design
    method: str
    """How it is found, to follow "integrated out". Empty if it is not the rows' own."""
    is_exact: bool
    cost: int
    """Roughly how many numbers one point takes."""
    unit: float
    """Roughly the distance along its linear predictor over which a row's likelihood changes."""

    @property
    def step(self) -> float:
        """For differences along a linear predictor."""
        return 1e-3 * self.unit

    @abstractmethod
    def loglik(self, point: Point, gradient: bool) -> tuple[Array, Point | None]: ...

    @abstractmethod
    def mode(self, point: Point) -> tuple[Array, Precision]:
        """The standardised effects' conditional mode, and their precision there."""

    def draw(self, point: Point, rng: np.random.Generator) -> Array:
        """The effects, given the parameters and the data."""
        u, precision = self.mode(point)
        return precision.effects(u + precision.colour(rng.standard_normal(u.shape)))


def covariance_gradients(precision: Precision, u: Array, pull: Array = 0) -> list[Array]:
    """Of Laplace's approximation at the mode `u`. `pull` is what the log determinant adds as the mode moves."""
    design = precision.design
    parts = zip(
        precision.roots, design.parts(u / 2 + pull), design.parts(u), precision.shrinkages(), strict=True
    )
    return [covariance_gradient(root, left @ right.mT - shrunk / 2) for root, left, right, shrunk in parts]
