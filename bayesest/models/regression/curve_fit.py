"""Nonlinear least squares for one data set: several starts, then Gauss-Newton to the last digit."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.optimize import least_squares
from scipy.stats import qmc

from bayesest.core.arrays import Array, chunks
from bayesest.models.gaussian import decompose
from bayesest.models.regression.least_squares import is_rounding
from bayesest.models.regression.ridges import null_cone

_SCREENED, _FOLLOWED = 512, 6
"""How many scattered starts are tried, and how many of the best are then followed downhill."""
_STEP = 1e-100


@dataclass(frozen=True)
class Curve:
    """A weighted response, and the weighted curve as a function of the free coefficients (last axis)."""

    function: Callable[[Array], Array]
    y: Array
    lower: Array
    upper: Array

    def residuals(self, coef: Array) -> Array:
        return self.function(coef) - self.y

    def rss(self, coef: Array) -> Array:
        return np.nan_to_num((self.residuals(coef) ** 2).sum(-1), nan=np.inf, posinf=np.inf)

    def jacobian(self, coef: Array) -> Array:
        """By complex steps, which have no rounding error."""
        return np.nan_to_num(
            self.function(coef + 1j * _STEP * np.eye(len(coef))).imag.T / _STEP, posinf=0, neginf=0
        )

    @cached_property
    def bounded(self) -> bool:
        return bool(np.isfinite([self.lower, self.upper]).any())

    def descend(self, start: Array, tolerance: float, evaluations: int, scale: str | float = "jac") -> Array:
        if not start.size or self.rss(start) > 1e300:
            return start
        method = "trf" if self.bounded or tolerance < 1e-10 or len(self.y) < len(start) else "lm"
        tolerances = {"ftol": tolerance, "xtol": tolerance, "gtol": 1e-15 if method == "lm" else None}
        try:
            return least_squares(
                self.residuals,
                start,
                self.jacobian,
                (self.lower, self.upper),
                method,
                x_scale=scale,
                max_nfev=evaluations,
                **tolerances,
            ).x
        except (ValueError, np.linalg.LinAlgError):
            return start

    def scattered(self, start: Array) -> Array:
        """The most promising of many points: even within bounds, else within a factor of 30 of the start."""
        spread = qmc.Sobol(len(start), rng=0).random(_SCREENED) if len(start) else np.empty((1, 0))
        around = np.where(start == 0, 20 * (spread - 0.5), start * 30 ** (2 * spread - 1))
        width = self.upper - self.lower
        points = np.clip(
            np.where(np.isfinite(width), self.lower + spread * width, around), self.lower, self.upper
        )
        scores = np.concatenate([self.rss(points[rows]) for rows in chunks(len(points), len(self.y))])
        return points[np.argsort(scores)[:_FOLLOWED]]

    def local_minima(self, starts: Array, scattered: Array) -> Array:
        """Where each start leads, best first. A later start must be clearly better to go before an earlier one."""
        ends: Array = [self.descend(start, 1e-8, 200) for start in starts]
        if not all(self.settled(end, 1e-3) for end in ends) or len(self.lower) > 2:
            ends = [
                self.descend(start, 1e-15, 3000, scale) for start in starts for scale in ("jac", 1.0)
            ] + ends
        ends = np.array(ends + [self.descend(start, 1e-8, 60) for start in scattered])
        scores = self.rss(ends)
        close = scores <= scores.min() * (1 + 1e-6) + 1e-24 * self.y @ self.y
        ends = ends[np.argsort(np.where(close, 0, scores), kind="stable")]
        ends[0] = self.polish(ends[0])
        mirrored = ends[0] * np.array(
            [*itertools.islice(itertools.product((1, -1), repeat=ends.shape[1]), 1024)]
        )
        inside = ((mirrored >= self.lower) & (mirrored <= self.upper)).all(1)
        scores = np.concatenate([self.rss(mirrored[rows]) for rows in chunks(len(mirrored), len(self.y))])
        return np.vstack([mirrored[inside & (scores <= scores[0] * (1 + 1e-9))], ends])

    def _step(self, coef: Array) -> tuple[Array, float]:
        """The Gauss-Newton step, with coefficients held that it would push out, and the fall that it promises."""
        jacobian, residuals = self.jacobian(coef), self.residuals(coef)
        downhill = -residuals @ jacobian
        held = ((coef <= self.lower) & (downhill < 0)) | ((coef >= self.upper) & (downhill > 0))
        left, inverse, _ = decompose(jacobian * ~held)
        explained = np.nan_to_num(residuals) @ left
        return -inverse @ explained * ~held, float(explained @ explained)

    def polish(self, coef: Array) -> Array:
        """Sums of squares stop telling points apart at half the digits; the gradient does not."""
        if not self.settled(coef, 1e-7):
            coef = self.descend(coef, 1e-15, 3000)
        width = np.where(np.isfinite(self.upper - self.lower), self.upper - self.lower, np.abs(coef) + 1e-5)
        for bound in (self.lower, self.upper):
            snapped = np.where(np.abs(coef - bound) < 1e-7 * width, bound, coef)
            coef = snapped if self.rss(snapped) <= self.rss(coef) * (1 + 1e-12) else coef
        step, fall = self._step(coef)
        for _ in range(200):
            trial = np.clip(coef + step, self.lower, self.upper)
            if (
                not self.rss(trial) <= self.rss(coef) * (1 + 1e-6) + 1e-30 * self.y @ self.y
                or not (after := self._step(trial))[1] < fall
            ):
                break
            coef, (step, fall) = trial, after
        return coef

    def settled(self, coef: Array, tolerance: float) -> bool:
        rss = self.rss(coef)
        return bool(rss < np.inf and self._step(coef)[1] <= tolerance**2 * rss + 1e-28 * self.y @ self.y)

    def least_rss(self, coef: Array) -> float:
        return 0.0 if is_rounding(rss := self.rss(coef), 2 * np.linalg.norm(self.y)) else float(rss)

    def undetermined(self, coef: Array, start: Array) -> list[int]:
        """The coefficients that lie on a ridge, or are on their way to infinity."""
        jacobian = self.jacobian(coef)
        idle = (np.linalg.norm(jacobian * coef, axis=0) < 1e-12 * np.linalg.norm(self.y)) & (
            np.abs(coef) > np.abs(start)
        )
        if ridge := null_cone(jacobian * ~idle, list(range(len(coef))))[1]:
            return ridge
        if self.settled(coef, 1e-5):
            return []
        moves = np.abs(self._step(coef)[0]) / (np.abs(coef) + 1e-300)
        return np.flatnonzero(moves >= min(0.01, moves.max())).tolist()

    def _with(self, index: int, value: float, others: Array) -> Array:
        return self.function(np.insert(others, index, value, axis=-1))

    def far_rss(self, coef: Array, index: int) -> float:
        """The least sum of squares with one coefficient a thousand times as far out, on either open side."""
        others = np.arange(len(coef)) != index
        reach = 1e3 * (
            abs(coef[index])
            + np.sqrt(self.rss(coef)) / max(np.linalg.norm(self.jacobian(coef)[:, index]), 1e-150)
        )
        best = np.inf
        for far, bound in ((-reach, self.lower[index]), (reach, self.upper[index])):
            if np.isinf(bound):
                rest = Curve(partial(self._with, index, far), self.y, self.lower[others], self.upper[others])
                best = min(best, rest.rss(rest.descend(coef[others], 1e-3, 30)))
        return best
