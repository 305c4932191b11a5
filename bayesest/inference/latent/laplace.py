"""The integral for rows of any family: by adaptive quadrature for one scalar effect, else by Laplace's method.

Derivatives of the rows beyond the first are differences, so every gradient in the parameters is that of one
weighted sum of the rows' log-likelihoods, at a few values of the linear predictor.
"""

from typing import Protocol

import numpy as np

from bayesest.core.arrays import Array, Arrays, chunks
from bayesest.inference.latent import conditional
from bayesest.inference.latent.design import Design, by_row
from bayesest.inference.latent.integral import Integral, Point, covariance_gradients
from bayesest.inference.latent.precision import Precision

_FOR_LAPLACE, _FOR_NODES = 1e-9, 1e-3
"""Newton decrements. One more step follows, which squares them."""
_ASIDE = np.array([-1.0, 0, 1])[:, None]
_BLOCK = 2**19


class Rows(Protocol):
    """The rows' log-likelihoods, for linear predictors with the axes (point, node, row)."""

    def logp_and_slope(self, others: Arrays, eta: Array) -> list[Array]: ...

    def gradient(self, others: Arrays, eta: Array, weights: Array) -> tuple[Array, Arrays]:
        """Of their weighted sum over nodes: in each row's predictor, and in the other parameters."""


def derivatives(rows: Rows, others: Arrays, eta: Array, step: float) -> tuple[Array, ...]:
    """Each row's log-likelihood, its slope, its curvature (positive at a peak) and its third derivative."""
    logp, slope = rows.logp_and_slope(others, eta[:, None] + step * _ASIDE)
    behind, here, ahead = slope.swapaxes(0, 1)
    return logp[:, 1], here, (behind - ahead) / (2 * step), (ahead - 2 * here + behind) / step**2


class LaplaceIntegral(Integral):
    """`pilot` is a rough linear predictor at rough values of the `others`, and `unit` the rough sd of one row."""

    method, is_exact = "by Laplace's method", False

    def __init__(
        self, design: Design, x: Array, offset: Array, rows: Rows, pilot: Array, others: Arrays, unit: float
    ) -> None:
        self.design, self.x, self.offset, self.rows = design, x, offset, rows
        self.unit, self._pilot = unit, pilot
        weights = np.nan_to_num(self.derivatives(others, pilot[None])[2], posinf=0).clip(0)
        self.unit /= max(1, unit * np.sqrt(np.median(weights)))
        self.cost = int(
            len(x) * (15 + design.first.terms**2) + (design.cell_counts**2).sum() + design.rest**2
        )

    def derivatives(self, others: Arrays, eta: Array) -> tuple[Array, ...]:
        return derivatives(self.rows, others, eta, self.step)

    def fixed(self, point: Point) -> Array:
        return point.coef @ self.x.T + self.offset

    def _by_row(self, effects: Array) -> Array:
        return (self.design.z @ effects.T).T

    def _precision(self, weights: Array, roots: list[Array]) -> Precision:
        """Where some rows curve upwards so far that there is no peak, they count as level."""
        precision = Precision(self.design, self.design.products(weights), roots)
        if (lost := np.isnan(precision.log_root) & (weights < 0).any(1)).any():
            return Precision(
                self.design, self.design.products(np.where(lost[:, None], weights.clip(0), weights)), roots
            )
        return precision

    def _maximum(self, point: Point, tolerance: float) -> Array:
        fixed, roots = self.fixed(point), point.roots

        def step_from(u: Array, live: Array) -> conditional.Step:
            own = [root[live] for root in roots]
            eta = fixed[live] + self._by_row(self.design.times(own, u))
            logp, slope, weights, _ = self.derivatives(point.take(live).others, eta)
            precision = self._precision(weights, own)
            white = precision.whiten(precision.scaled(slope @ self.design.z) - u)
            return conditional.Step(
                logp.sum(1) - (u**2).sum(1) / 2, precision.colour(white), (white**2).sum(1)
            )

        # The start is the weighted fit to the pilot, which is near the data whatever the coefficients are.
        pilots = np.broadcast_to(self._pilot, fixed.shape)[: None if point.others else 1]
        weights = np.broadcast_to(self.derivatives(point.others, pilots)[2], fixed.shape)
        precision = self._precision(weights := np.nan_to_num(weights, posinf=0).clip(0), roots)
        start = precision.colour(
            precision.whiten(precision.scaled(weights * (self._pilot - fixed) @ self.design.z))
        )
        return conditional.maximize(step_from, start, tolerance)

    def _at(self, point: Point, u: Array) -> tuple[Array, tuple[Array, ...], Precision]:
        eta = self.fixed(point) + self._by_row(self.design.times(roots := point.roots, u))
        derivatives = self.derivatives(point.others, eta)
        return eta, derivatives, self._precision(derivatives[2], roots)

    def mode(self, point: Point) -> tuple[Array, Precision]:
        return (u := self._maximum(point, _FOR_LAPLACE)), self._at(point, u)[2]

    def loglik(self, point: Point, gradient: bool) -> tuple[Array, Point | None]:
        u = self._maximum(point, _FOR_LAPLACE)
        eta, (logp, _, _, third), precision = self._at(point, u)
        value = logp.sum(1) - (u**2).sum(1) / 2 - precision.log_root
        if not gradient:
            return value, None
        variances = self.design.variances(precision.covariance())
        pull = precision.colour(precision.whiten(precision.scaled(variances * third / 2 @ self.design.z)))
        # The weights of a first and of a second difference.
        first, second = (
            self._by_row(precision.effects(pull)) / (2 * self.step),
            variances / (2 * self.step**2),
        )
        weights = np.stack([second - first, 1 - 2 * second, second + first], axis=1)
        slope, others = self.rows.gradient(point.others, eta[:, None] + self.step * _ASIDE, weights)
        return value, Point(slope @ self.x, covariance_gradients(precision, u, pull), others)

    def draw(self, point: Point, rng: np.random.Generator) -> Array:
        """Exact for a single factor. Any others are drawn from Laplace's approximation."""
        (mode, precision), first = self.mode(point), self.design.first
        white, rest = np.split(rng.standard_normal(mode.shape), [first.size], axis=1)
        fixed, levels = self.fixed(point), by_row(np.ones(len(first.level)), first.level, first.levels)

        def placed(own: Array) -> Array:
            return mode + precision.colour(np.hstack([own.reshape(len(own), -1), rest]))

        def logp_at(own: Array) -> Array:
            eta = fixed + self._by_row(precision.effects(u := placed(own)))
            logp = self.rows.logp_and_slope(point.others, eta[:, None])[0][:, 0]
            return logp @ levels - (self.design.parts(u)[0] ** 2).sum(1) / 2

        return precision.effects(
            placed(conditional.corrected(logp_at, white.reshape(len(white), first.terms, -1), rng))
        )


class QuadratureIntegral(LaplaceIntegral):
    """For a single factor with a single term."""

    method, is_exact = "by adaptive quadrature", True

    def loglik(self, point: Point, gradient: bool) -> tuple[Array, Point | None]:
        factor, fixed, [root] = self.design.first, self.fixed(point), point.roots
        mode = self._maximum(point, _FOR_NODES)
        sd, levels = (
            self._at(point, mode)[2].block[:, 0, 0],
            by_row(np.ones(len(factor.z)), factor.level, factor.levels),
        )

        def blocks(nodes: Array, live: Array) -> list[tuple[Array, slice, Array]]:
            """Some points and nodes at a time, with their linear predictors."""
            return [
                (
                    some,
                    part,
                    fixed[live[some], None]
                    + (root[live[some]] * nodes[some, part])[..., factor.level] * factor.z[:, 0],
                )
                for some in chunks(len(live), nodes.shape[1] * len(factor.z), _BLOCK)
                for part in chunks(nodes.shape[1], len(factor.z), _BLOCK)
            ]

        def logp_at(nodes: Array, live: Array) -> tuple[Array, Array]:
            logp, slope = np.zeros((2, *nodes.shape))
            for some, part, eta in blocks(nodes, live):
                logs, slopes = (
                    x.reshape(-1, len(factor.z))
                    for x in self.rows.logp_and_slope(point.take(live[some]).others, eta)
                )
                logp[some, part] += (logs @ levels).reshape(*eta.shape[:2], -1)
                slope[some, part] += (slopes @ self.design.z).reshape(*eta.shape[:2], -1) * root[live[some]]
            return logp, slope

        value = np.full(len(fixed), np.nan)
        slopes = Point(0 * point.coef, [0 * root], {name: 0 * x for name, x in point.others.items()})
        for live, log_integral, nodes, weights, slope in conditional.integrate(logp_at, mode, sd, gradient):
            value[live] = log_integral
            if not gradient:
                continue
            slopes.covariances[0][live] = (weights * nodes * slope).sum((1, 2), keepdims=True) / (
                2 * root[live] ** 2
            )
            for some, part, eta in blocks(nodes, live):
                own = live[some]
                by_eta, others = self.rows.gradient(
                    point.take(own).others, eta, weights[some, part][..., factor.level]
                )
                slopes.coef[own] += by_eta @ self.x
                for name, each in others.items():
                    slopes.others[name][own] += each
        return value, slopes if gradient else None
