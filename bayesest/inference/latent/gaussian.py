"""A shortcut for Gaussian rows: the integral is exact, and needs only their cross products."""

import numpy as np

from bayesest.core.arrays import Array
from bayesest.inference.latent.design import Design, Products
from bayesest.inference.latent.integral import Integral, Point, covariance_gradients
from bayesest.inference.latent.precision import Precision


class GaussianIntegral(Integral):
    """Each row's variance is the noise over its precision, and it counts as often as its frequency.

    `noise` is the name of the parameter for it, or empty, and its power that is the variance.
    """

    method, is_exact = "exactly", True

    def __init__(
        self,
        design: Design,
        x: Array,
        y: Array,
        frequencies: Array,
        precisions: Array,
        noise: tuple[str, int],
        jacobian: float,
        unit: float,
    ) -> None:
        weights = frequencies * precisions
        self.design, self.unit, (self._noise, self._power), self._count = (
            design,
            unit,
            noise,
            frequencies.sum(),
        )
        self._constant = jacobian + (frequencies * np.log(precisions / (2 * np.pi))).sum() / 2
        self._products = design.products(weights[None])
        # Taken around the least-squares fit, so that a large mean costs no digits.
        root, sizes = np.sqrt(weights)[:, None], np.linalg.norm(x, axis=0)
        sizes[sizes == 0] = 1
        self._centre = np.linalg.lstsq(root * x / sizes, root[:, 0] * y)[0] / sizes
        both = np.column_stack([x, y - x @ self._centre])
        self._root, self._sums = np.linalg.qr(root * both, "r"), (weights[:, None] * both).T @ design.z
        pairs = (design.cell_counts**2).sum() * design.first.terms
        self.cost = int(
            design.size * design.first.terms + pairs / 4 + design.rest**2 * (1 + design.rest / 100)
        )

    def _solved(self, point: Point) -> tuple[Array, Array, Array, Precision]:
        """The noise's variance, the combination of the columns that is the residual, and the whitened mode."""
        ones = np.ones((len(point.coef), 1))
        variance = point.others[self._noise][:, None] ** self._power if self._noise else ones
        combination = np.hstack([self._centre - point.coef, ones])
        products = Products(*((part.T / variance[:, 0]).T for part in self._products))
        precision = Precision(self.design, products, point.roots)
        white = precision.whiten(precision.scaled(combination / variance @ self._sums))
        return variance, combination, white, precision

    def loglik(self, point: Point, gradient: bool) -> tuple[Array, Point | None]:
        variance, combination, white, precision = self._solved(point)
        residual = combination @ self._root.T
        squares = (residual**2 / variance).sum(1) - (white**2).sum(1)
        value = self._constant - precision.log_root - (self._count * np.log(variance[:, 0]) + squares) / 2
        if not gradient:
            return value, None
        u, others = precision.colour(white), {}
        coef = (residual @ self._root - precision.effects(u) @ self._sums.T)[:, :-1] / variance
        covariances = covariance_gradients(precision, u)
        if self._noise:  # Scaling every variance alike changes only the sum of squares and the determinant.
            shares = sum((a * b).sum((1, 2)) for a, b in zip(covariances, point.covariances, strict=True))
            others[self._noise] = (
                ((squares - self._count) / 2 - shares) * self._power / point.others[self._noise]
            )
        return value, Point(coef, covariances, others)

    def mode(self, point: Point) -> tuple[Array, Precision]:
        _, _, white, precision = self._solved(point)
        return precision.colour(white), precision


class StandIn(GaussianIntegral):
    """For rows with a corner, which no rule integrates smoothly: Gaussian rows, only to show NUTS where to start."""

    method, is_exact = "", False

    @property
    def step(self) -> float:
        """Wide enough to see the corners as curvature."""
        return self.unit
