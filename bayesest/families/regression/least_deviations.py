"""Laplace regression, whose maximum is on a corner that linear programming finds."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special
from scipy.optimize import linprog

from bayesest.core.arrays import Array, Arrays, take
from bayesest.core.prior import Priors, are_flat, known_values
from bayesest.families.regression.general import General
from bayesest.families.regression.least_squares import factorise
from bayesest.inference.problem import Intervals

_TILT = 1e-6
"""Quantiles this far to either side of the median are at the two ends of any range of ties."""


def deviation_limits(count: Array, b: Array, is_known: bool, prob: float) -> tuple[Array, Intervals]:
    """How far the mean absolute residual may rise within the confidence region; and the scale's own limits."""
    drop = special.chdtri(1, 1 - prob) / (2 * count)
    lower, upper = (-b / special.lambertw(-np.exp(-1 - drop), branch).real for branch in (-1, 0))
    return b * (drop if is_known else np.expm1(drop)), Intervals(b / np.sqrt(count), lower, upper)


@dataclass(frozen=True)
class _Program:
    """One data set, in units that suit the solver's tolerances: the free coefficients are `origin + axes @ z`."""

    design: Array
    residuals: Array
    weights: Array
    origin: Array
    axes: Array
    unit: float

    @classmethod
    def of(cls, x: Array, y: Array, weights: Array) -> "_Program":
        design, _, inverse = factorise(x)
        origin = inverse @ (design.T @ y)
        unit = np.abs(y - x @ origin).mean() or 1
        size = np.sqrt(len(y))
        return cls(design * size, (y - x @ origin) / unit, weights, origin, inverse * size * unit, unit)

    def quantile(self, level: float) -> Array:
        """From the dual, which has a constraint for each coefficient and not for each row."""
        bounds = np.outer(self.weights, [level - 1, level])
        found = linprog(-self.residuals, A_eq=self.design.T, b_eq=np.zeros(len(self.axes)), bounds=bounds)
        return -found.eqlin.marginals if found.success else np.full(len(self.axes), np.nan)

    def median(self) -> Array:
        return self.origin + self.axes @ (self.quantile(0.5 - _TILT) + self.quantile(0.5 + _TILT)) / 2

    def limits(self, deviations: float) -> Array:
        """The least and the most of each coefficient, with the sum of absolute residuals at most this."""
        rows, size = self.design.shape
        parts = sparse.hstack([self.design, sparse.eye(rows), -sparse.eye(rows)])
        total = np.r_[np.zeros(size), self.weights, self.weights][None]
        bounds = [(None, None)] * size + [(0, None)] * (2 * rows)

        def least(axis: Array) -> float:
            length = np.linalg.norm(axis)
            cost = np.r_[axis / length, np.zeros(2 * rows)]
            found = linprog(cost, total, [deviations / self.unit], parts, self.residuals, bounds)
            return found.fun * length if found.success else np.nan

        return self.origin + np.array([[side * least(side * axis) for axis in self.axes] for side in (1, -1)])


class LeastDeviations(General):
    """Median regression. Where several fits tie, ML is midway between two extremes, as the usual median is."""

    least_deviations = True

    def _programs(self, stats: Arrays, known: Array) -> list[_Program]:
        x, free = stats["x"][0], np.isnan(known)
        y = stats["y"] - x @ np.nan_to_num(known) - stats.get(self.equations[0].offset, 0)
        return [_Program.of(x[:, free], row, take(stats["weights"], [i])[0]) for i, row in enumerate(y)]

    def _deviations(self, stats: Arrays, coef: Array) -> Array:
        fitted = coef @ stats["x"][0].T + stats.get(self.equations[0].offset, 0)
        return (stats["weights"] * np.abs(stats["y"] - fitted)).sum(1)

    def mode(self, stats: Arrays, priors: Priors) -> Arrays | None:
        known = known_values(priors["coef"], stats["x"].shape[2])
        if not (are_flat(priors) and np.isnan(known).any()):
            return None
        coef = np.tile(known, (len(stats["count"]), 1))
        coef[:, np.isnan(known)] = [program.median() for program in self._programs(stats, known)]
        return {"coef": coef, "b": self._deviations(stats, coef) / stats["count"]}

    def intervals(
        self, stats: Arrays, priors: Priors, ml: Arrays, prob: float
    ) -> dict[str, Intervals] | None:
        """Profile limits, and errors from the expected information."""
        known = known_values(priors["coef"], stats["x"].shape[2])
        if not (free := np.isnan(known)).any():
            return None
        rise, scale = deviation_limits(stats["count"], ml["b"], priors["b"].is_known, prob)
        most = self._deviations(stats, ml["coef"]) + stats["count"] * rise
        found = np.zeros((3, *ml["coef"].shape))
        for i, program in enumerate(self._programs(stats, known)):
            inverse = factorise(program.design * np.sqrt(program.weights)[:, None])[2]
            found[0, i, free] = ml["b"][i] * np.linalg.norm(program.axes @ inverse, axis=1) / program.unit
            found[1:, i, free] = program.limits(most[i])
        return {"coef": Intervals(*found), "b": scale}
