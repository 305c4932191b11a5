"""The ML estimate and its limits for a curve whose noise has a formula, on a ridge too bent for Newton's method.

``a * exp(b * year)`` has such a ridge. Fitting the curve and the noise in turn follows it, as the linear
coefficients are solved for. Points hold the curve's free coefficients, and then those of the log sd.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from bayesest.core.arrays import Array
from bayesest.families.quadratic import decompose
from bayesest.families.regression.curve_fit import Curve
from bayesest.families.regression.curve_spread import Spread
from bayesest.families.regression.least_squares import factorise

_BENT = 100
"""A straight step of one standard error raises the weighted sum of squares by 1 on a straight ridge."""
_SETTLED, _MOST_ITERATIONS = 1e-7, 200
"""The iterations end when no log sd changes by more than this."""
_EXACT = 1e-14
"""The tolerance of the curve's fit in one iteration."""
_DIFFERENCE = 1e-4
"""The step for the curve's second derivatives, in standard errors with the other coefficients held."""


def is_bent(weighted: Curve, best: Array) -> bool:
    """The rows of the `weighted` curve are in units of their sds."""
    steps = decompose(weighted.jacobian(best))[1].T
    return bool((weighted.rss(best + np.vstack([steps, -steps])) > weighted.rss(best) + _BENT).any())


@dataclass(frozen=True)
class Ridge:
    """It stands in for a `Curve` in `profile_limits`, with the deviance for the sum of squares."""

    spread: Spread
    precise: bool = True

    @property
    def lower(self) -> Array:
        return np.r_[self.spread.curve.lower, np.full(self.spread.design.shape[1], -np.inf)]

    @property
    def upper(self) -> Array:
        return np.r_[self.spread.curve.upper, np.full(self.spread.design.shape[1], np.inf)]

    def _split(self, point: Array) -> list[Array]:
        return np.split(point, [len(self.spread.curve.names)])

    def _weighted(self, point: Array) -> Curve:
        log_sds = self.spread.design @ self._split(point)[1] + self.spread.offset
        return replace(self.spread.curve.in_units_of(np.exp(log_sds)), precise=self.precise)

    def rss(self, point: Array) -> Array:
        (coef, noise), spread = self._split(point), self.spread
        log_sds = spread.design @ noise + spread.offset
        return 2 * spread.curve.scale**2 @ log_sds + self._weighted(point).rss(coef)

    def descend(
        self, points: Array, tolerance: float = _EXACT, steps: int = _MOST_ITERATIONS, held: Array = False
    ) -> tuple[Array, Array]:
        """Where each point leads, and its deviance, which is NaN if the noise collapses or never settles."""
        pairs = zip(points, np.broadcast_to(held, points.shape), strict=True)
        ends = np.array([self._maximize(point.copy(), own, tolerance, steps) for point, own in pairs])
        return ends, np.where(np.isnan(ends).any(1), np.nan, [self.rss(end) for end in ends])

    def _maximize(self, point: Array, held: Array, tolerance: float, iterations: int) -> Array:
        (coef, noise), (held_coef, held_noise), whole = self._split(point), self._split(held), self.spread
        offset = whole.offset + whole.design[:, held_noise] @ noise[held_noise]
        spread = replace(whole, design=whole.design[:, ~held_noise], offset=offset)
        for _ in range(iterations):
            coef[:] = self._weighted(point).descend(coef[None], tolerance, held=held_coef)[0][0]
            if held_noise.all() or self.rss(point) == np.inf:
                return point
            if (mode := spread.fitted(coef)) is None:
                break
            change = mode.log_sds - offset - spread.design @ noise[~held_noise]
            q, _, inverse = factorise(spread.design)
            noise[~held_noise] += change @ q @ inverse.T
            if np.abs(change).max() < _SETTLED:
                return point
        return point * np.nan if iterations else point

    def root(self, best: Array) -> Array:
        """``root @ root.T`` is the inverse of the observed information. NaN unless that is of a maximum."""
        curve, coef, design = self._weighted(best), self._split(best)[0], self.spread.design
        jacobian, residuals = curve.jacobian(coef), curve.residuals(coef)
        lengths = np.hypot.reduce(jacobian, axis=0)
        steps = np.diag(_DIFFERENCE / lengths)
        changes = np.array([curve.jacobian(coef + step) - curve.jacobian(coef - step) for step in steps])
        bends, jacobian = residuals @ (changes / lengths) / (2 * _DIFFERENCE), jacobian / lengths
        # The expected information whitens it first, so that nothing ill-conditioned is squared.
        own, noise = decompose(jacobian)[1], factorise(design)[2]
        by_coef, by_noise = jacobian @ own, design @ noise * residuals[:, None]
        cross = -2 * by_coef.T @ by_noise
        curvature = by_coef.T @ by_coef + own.T @ (bends + bends.T) @ own / 2
        information = np.block([[curvature, cross], [cross.T, 2 * by_noise.T @ by_noise]])
        values, vectors = np.linalg.eigh(np.nan_to_num(information))
        return block_diag(own / lengths[:, None], noise) @ vectors / np.sqrt(values)
