"""Nonlinear least squares for one data set: the descent to a local minimum, and what holds there.

Coefficients that enter linearly are solved for rather than searched, which is variable projection.
Arrays of points have the axes (point, coefficient).
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import least_squares

from bayesest.core.arrays import Array, Arrays, apply, chunks
from bayesest.data.expression import Expression
from bayesest.families.quadratic import decompose
from bayesest.families.regression.curve_singularities import complex_step
from bayesest.families.regression.curve_terms import linear_names, period, sweep
from bayesest.families.regression.least_squares import is_rounding
from bayesest.families.regression.ridges import null_cone

NEGLIGIBLE = -np.log(1e-9)
"""A point whose log-likelihood is this far below the maximum carries no posterior mass worth counting."""
_STEP = 1e-20
"""A complex step that is this share of a coefficient has no truncation error."""
_RIDGE = 1e-13
"""Keeps the normal equations of unit-length columns solvable when those are collinear."""
_LOG_SAFE = 500
"""A column whose sum of squares has a log beyond this is rescaled, since that may overflow or underflow."""
_TOLERANCE = 1e-10
"""A descent ends when a step gains less than this share of the sum of squares."""
_FIRST_DAMPING, _MOST_DAMPING = 1e-3, 1e8
"""Marquardt's usual start, and the damping at which no step is left to take."""
_CATCH_UP = 1e-3
"""A point that gains less than this share of its lag behind the best, in one step, stops."""
_NO_GAIN, _NO_FALL, _NO_RISE = 1e-24, 1e-28, 1e-30
"""The shares of the data's sum of squares that count as rounding: in a descent, at its end, and in the polish."""
TINY, _HUGE = 1e-300, 1e300
"""Near the ends of floating point, with room left for a product."""
_FEWEST_DF = 0.01
"""Keeps the drop in the log-likelihood positive where there are no more rows than coefficients."""
_FINEST, _FINE = 1e-15, 1e-10
"""SciPy's least tolerance. Below the second its trust region is used, which ends nearer than MINPACK does."""
_POLISHED, _CONVERGED = 1e-7, 1e-5
"""Relative offsets (Bates and Watts 1981): one that Gauss-Newton steps can finish from, and that of R's ``nls``."""
_ON_BOUND, _LEAST_WIDTH = 1e-7, 1e-5
"""A coefficient within the first share of its range, or of its size plus the second, is tried on the bound."""
_SAME_RSS, _NO_WORSE = 1e-12, 1e-6
"""The shares by which the sum of squares may rise: on moving to a bound, and in a step that lessens the gradient."""
_IDLE = 1e-12
"""The curve ignores a coefficient whose doubling would move it by less than this share of the data."""
_MOVING = 0.01
"""At the end of an unsettled descent, a coefficient is blamed if its next step is this share of it."""


def regress(columns: Array, target: Array, damping: Array = 0.0, precise: bool = False) -> Array:
    """Damped least-squares coefficients of columns with the axes (point, column, row).

    The normal equations are quick, but lose twice the digits that a `precise` decomposition does.
    """
    gram = columns @ columns.mT
    unit = np.ones(gram.shape[:2])
    if (extreme := ~(np.abs(np.log(np.diagonal(gram, 0, 1, 2))) < _LOG_SAFE) & columns.any(2)).any():
        peaks = np.abs(columns[extreme]).max(1)
        unit[extreme] = np.nan_to_num(1 / peaks, posinf=0)
        columns = np.where(unit[..., None] > 0, columns * unit[..., None], 0)
        gram = columns @ columns.mT
    lengths = np.sqrt(np.diagonal(gram, 0, 1, 2))
    lengths = np.where(lengths > 0, lengths, np.inf)
    penalty = np.eye(unit.shape[1]) * (damping + _RIDGE * (not precise) + 0 * unit)[:, None]
    if precise and unit.size:
        left, inverse, _ = decompose(np.hstack([columns.mT / lengths[:, None], np.sqrt(penalty)]))
        found = apply(inverse, apply(left[:, : target.shape[1]].mT, target))
    else:
        gram = gram / lengths[:, None] / lengths[..., None] + penalty
        found = np.linalg.solve(gram, (apply(columns, target) / lengths)[..., None])[..., 0]
    return found / lengths * unit


def squares(residuals: Array) -> Array:
    return np.fmin((residuals**2).sum(-1), np.inf)  # NaN counts as infinite.


@dataclass(frozen=True)
class Curve:
    """A curve and its data, as a function of the free coefficients."""

    expression: Expression
    names: tuple[str, ...]
    known: Arrays
    columns: Arrays
    scale: Array
    """The root of each row's weight."""
    y: Array
    """The response, times `scale`."""
    lower: Array
    upper: Array
    count: float
    """The number of observations."""
    sd: float | None
    """The noise, if it is known."""
    precise: bool = False
    """Whether descents start near their ends, and must reach them even where columns are nearly collinear."""

    @cached_property
    def linear(self) -> Array:
        return np.isin(self.names, list(linear_names(self.expression, self.names)))

    def on_rows(self, rows: Array) -> "Curve":
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, scale=self.scale[rows], y=self.y[rows])

    def in_units_of(self, sds: Array) -> "Curve":
        return replace(self, scale=self.scale / sds, y=self.y / sds)

    def thinned(self, count: int) -> "Curve":
        """The curve on at most `count` rows, chosen at random because a stride would alias a period."""
        if len(self.y) <= count:
            return self
        return self.on_rows(np.random.default_rng(0).choice(len(self.y), count, replace=False))

    def _values(self, coef: Array) -> Arrays:
        return {name: coef[..., i, None] for i, name in enumerate(self.names)} | self.known | self.columns

    def residuals(self, coef: Array) -> Array:
        return self.expression(self._values(coef)) * self.scale - self.y

    def rss(self, coef: Array) -> Array:
        return np.broadcast_to(squares(self.residuals(coef)), coef.shape[:-1])

    def drop(self, rss: Array, least: Array) -> Array:
        """How far the log-likelihood is below that at `least`."""
        if self.sd is not None:
            return (rss - least) / (2 * self.sd**2)
        return max(self.count - len(self.names), _FEWEST_DF) / 2 * np.log(rss / least)

    def period(self, points: Array, index: int) -> Array:
        return period(self.expression, self._values(points), self.names[index])

    def sweep(self, points: Array) -> Array:
        return np.broadcast_to(sweep(self.expression, self._values(points)), len(points))

    def derivatives(self, points: Array, which: Array) -> Array:
        """Those by some coefficients, with the axes (point, coefficient, row). Complex steps do not round."""
        values, sizes = self._values(points[:, None]), np.abs(points[:, which, None])
        sizes = np.maximum(
            _STEP * np.where(sizes > 0, sizes, np.where(self.linear[which, None], 1, _STEP**4)), TINY
        )
        for i, own in zip(np.flatnonzero(which), np.eye(which.sum())[..., None], strict=True):
            values[self.names[i]] = values[self.names[i]] + 1j * own * sizes
        stepped = self.expression(values)
        if not np.isfinite(stepped).all():
            stepped = self.expression(values, step=complex_step)
        found = np.imag(stepped) / sizes * self.scale
        found[~np.isfinite(found)] = 0
        return found

    def jacobian(self, coef: Array) -> Array:
        return self.derivatives(coef[None], np.ones(len(coef), dtype=bool))[0].T

    def project(self, points: Array, held: Array = False) -> tuple[Array, Array]:
        """The points with their linear coefficients solved for, unless `held`, and their residuals."""
        linear = self.linear
        points, free = points.copy(), (linear & ~np.broadcast_to(held, points.shape))[:, linear]
        points[:, linear] *= ~free
        columns, offset = self.derivatives(points, linear), self.residuals(points)
        found = np.zeros(free.shape)
        while free.any():  # A coefficient that passes a bound stays on it, and the rest are solved for again.
            wanted = regress(columns * free[..., None], -offset - apply(columns.mT, found), 0, self.precise)
            allowed = np.clip(wanted, self.lower[linear], self.upper[linear])
            if not (passed := free & (np.abs(allowed - wanted) > 0)).any():
                found += wanted
                break
            found, free = np.where(passed, allowed, found), free & ~passed
        points[:, linear] += found
        return points, offset + apply(columns.mT, found)

    def projected_rss(self, points: Array) -> tuple[Array, Array]:
        """`project` for any number of points, with sums of squares in place of residuals."""
        points, rss = points.copy(), np.empty(len(points))
        for rows in chunks(len(points), len(self.y)):
            points[rows], residuals = self.project(points[rows])
            rss[rows] = squares(residuals)
        return points, rss

    def descend(
        self, points: Array, tolerance: float = _TOLERANCE, steps: int = 60, held: Array = False
    ) -> tuple[Array, Array]:
        """Where each point leads, and its sum of squares."""
        held = np.broadcast_to(held, points.shape)
        ends = [
            self._descend(points[rows], tolerance, steps, held[rows])
            for rows in chunks(len(points), len(self.y))
        ]
        return np.concatenate([end for end, _ in ends]), np.concatenate([rss for _, rss in ends])

    def _descend(self, points: Array, tolerance: float, steps: int, held: Array) -> tuple[Array, Array]:
        """Levenberg-Marquardt from all points at once, with the linear coefficients undamped."""
        points, residuals = self.project(points, held)
        rss, damping = squares(residuals), np.full(len(points), _RIDGE if self.precise else _FIRST_DAMPING)
        rows = np.flatnonzero((rss < np.inf) & ~(held | self.linear).all(1))
        for _ in range(steps):
            if not rows.size:
                break
            here, columns = points[rows], self.derivatives(points[rows], np.ones(len(self.names), dtype=bool))
            columns[held[rows] | self._blocked(here, -apply(columns, residuals[rows]))] = 0
            step = regress(columns, -residuals[rows], damping[rows, None] * ~self.linear, self.precise)
            trial, after = self.project(np.clip(here + step, self.lower, self.upper), held[rows])
            gain = rss[rows] - squares(after)
            better = gain > 0
            points[rows[better]], residuals[rows[better]] = trial[better], after[better]
            rss = squares(residuals)
            damping[rows] *= np.where(better, 0.1, 10)
            behind = (rss[rows] - rss.min()) * (self.drop(rss[rows], rss.min()) > NEGLIGIBLE)
            going = np.abs(gain) > tolerance * rss[rows] + _CATCH_UP * behind + _NO_GAIN * self.y @ self.y
            rows = rows[going & (damping[rows] < _MOST_DAMPING)]
        return points, rss

    def _blocked(self, coef: Array, downhill: Array) -> Array:
        return ((coef <= self.lower) & (downhill < 0)) | ((coef >= self.upper) & (downhill > 0))

    def trust_region(self, start: Array, tolerance: float, evaluations: int) -> Array:
        """SciPy's descent, in every coefficient alike."""
        if not start.size or self.rss(start) > _HUGE:
            return start
        bounded = np.isfinite([self.lower, self.upper]).any()
        method = "trf" if bounded or tolerance < _FINE or len(self.y) < len(start) else "lm"
        tolerances = {"ftol": tolerance, "xtol": tolerance, "gtol": _FINEST if method == "lm" else None}
        try:
            return least_squares(
                self.residuals,
                start,
                self.jacobian,
                (self.lower, self.upper),
                method,
                x_scale="jac",
                max_nfev=evaluations,
                **tolerances,
            ).x
        except (ValueError, np.linalg.LinAlgError):
            return start

    def _step(self, coef: Array) -> tuple[Array, float]:
        """The Gauss-Newton step, with coefficients held that it would push out, and the fall that it promises."""
        jacobian, residuals = self.jacobian(coef), self.residuals(coef)
        held = self._blocked(coef, -residuals @ jacobian)
        left, inverse, _ = decompose(jacobian * ~held)
        explained = np.nan_to_num(residuals) @ left
        return -inverse @ explained * ~held, float(explained @ explained)

    def polish(self, coef: Array) -> Array:
        """Sums of squares stop telling points apart at half the digits; the gradient does not."""
        if not self.settled(coef, _POLISHED):
            coef = self.trust_region(coef, _FINEST, 3000)
        width = np.where(
            np.isfinite(self.upper - self.lower), self.upper - self.lower, np.abs(coef) + _LEAST_WIDTH
        )
        for bound in (self.lower, self.upper):
            snapped = np.where(np.abs(coef - bound) < _ON_BOUND * width, bound, coef)
            coef = snapped if self.rss(snapped) <= self.rss(coef) * (1 + _SAME_RSS) else coef
        step, fall = self._step(coef)
        for _ in range(200):
            trial = np.clip(coef + step, self.lower, self.upper)
            if (
                not self.rss(trial) <= self.rss(coef) * (1 + _NO_WORSE) + _NO_RISE * self.y @ self.y
                or not (after := self._step(trial))[1] < fall
            ):
                break
            coef, (step, fall) = trial, after
        return coef

    def _magnitude(self, coef: Array) -> float:
        """The size that rounding errors are a share of. The sine of a large angle has the angle's error."""
        return float(
            np.linalg.norm(np.abs(self.y) + np.abs(self.jacobian(coef)) @ np.abs(coef * ~self.linear))
        )

    def settled(self, coef: Array, tolerance: float) -> bool:
        if (rss := self.rss(coef)) == np.inf:
            return False
        fall = self._step(coef)[1]
        return bool(fall <= tolerance**2 * rss or fall <= _NO_FALL * self._magnitude(coef) ** 2)

    def least_rss(self, coef: Array) -> float:
        rss = float(self.rss(coef))
        return 0.0 if rss < np.inf and is_rounding(rss, 2 * self._magnitude(coef)) else rss

    def undetermined(self, coef: Array, start: Array, tolerance: float = _CONVERGED) -> list[int]:
        """The coefficients that lie on a ridge, or are on their way to infinity."""
        jacobian = self.jacobian(coef)
        # A coefficient is idle if the curve ignores it. Merely being near 0 must not look like that.
        size = np.maximum(np.abs(coef), np.where(start == 0, 1, np.abs(start)))
        idle = (np.linalg.norm(jacobian * size, axis=0) < _IDLE * np.linalg.norm(self.y)) & ~self.linear
        if ridge := null_cone(jacobian * ~idle, list(range(len(coef))))[1]:
            return ridge
        if self.settled(coef, tolerance):
            return []
        moves = np.abs(self._step(coef)[0]) / (np.abs(coef) + TINY)
        return np.flatnonzero(moves >= min(_MOVING, moves.max())).tolist()
