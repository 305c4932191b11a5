"""Nonlinear regression."""

import numpy as np
from scipy import special

from bayesest.builder.boundary_paths import BoundaryPath
from bayesest.builder.family import Family
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.prior import Priors, are_flat, known_values
from bayesest.core.sample import Sample
from bayesest.families.quadratic import decompose
from bayesest.families.regression import curve_paths
from bayesest.families.regression.curve_limits import profile_limits
from bayesest.families.regression.curve_model import CurveModel
from bayesest.families.regression.curve_plateaus import FAR
from bayesest.families.regression.curve_ridge import Ridge
from bayesest.families.regression.curve_search import TIE
from bayesest.families.regression.curve_spread import Spread
from bayesest.families.regression.curve_statistics import statistics
from bayesest.families.regression.equation import Equation
from bayesest.families.regression.least_squares import t_errors
from bayesest.families.regression.paths import free_part
from bayesest.inference.problem import Intervals

_ALIKE = 1e-3
"""No prior tells apart two values that are within this share of each other."""
_NARROW = 30
"""A ridge is narrow if the Jacobian's columns, scaled to unit length, have a condition number above this."""


class NonlinearRegression(CurveModel):
    """A curve of any form, plus Gaussian noise.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ b1 * (1 - exp(-b2 * x))"``.
    start : dict or list of dict
        A starting value for each coefficient; any other name in the formula is a column.
        The search also covers the bounds, or other scales where there are none.
    bounds : dict, optional
        ``(lower, upper)`` by coefficient, with None for an open side. They hold for every estimator.
    coef : prior or dict, optional
        As for `LinearRegression`.
    sigma, variance : prior, number, Column or formula, optional
        The noise, under either name. ``Column("se")`` gives each row's, and ``"~ x"`` or a `Linear` models its log.

    Examples
    --------
    >>> data = {"x": [0, 1, 2, 3], "y": [8.1, 3.9, 2.1, 0.9]}
    >>> model = be.NonlinearRegression("y ~ a * exp(-k * x)", start={"a": 1, "k": 1})
    >>> model.fit(data, estimators="ml").ml["coef"].round(2).to_dict()
    {'a': 8.08, 'k': 0.71}
    """

    def reduce(self, sample: Sample) -> Arrays:
        return statistics(self, sample)

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        if self.noise not in values:
            return super().loglik(values, stats)
        squares = (stats["weights"] * (stats["y"] - self.predictor(values, stats)["mu"]) ** 2).sum()
        return self.gaussian_loglik(values, stats["count"], squares)

    def _flat(self, priors: Priors) -> Array:
        return np.array([part.is_flat for part in self.parts(priors)])

    def _at_minimum(self, stats: Arrays, which: Array) -> Arrays:
        """The parameters at one of the local minima of each data set."""
        at = np.arange(len(stats["minima"])), which
        if self.spread:
            return {"coef": stats["minima"][at], self.spread.name: stats["minima_spread"][at]}
        return {"coef": stats["minima"][at]} | self.from_variance(stats["minima_rss"][at] / stats["count"])

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        points, sums, flat = stats["minima"], stats["minima_rss"], self._flat(priors)
        lower, upper = self.allowed(priors)
        allowed = ((lower <= points) & (points <= upper)).all(2)
        beyond = self.cut_off(stats, priors)["coef"][:, None] & (np.abs(points) > FAR * np.abs(points[:, :1]))
        allowed &= ~(beyond.any(2) & (sums > sums[:, :1]))  # Such a minimum lies on the plateau.
        allowed |= ~allowed.any(1, keepdims=True)
        marks = points
        if (stats["phases"] & flat).any():  # Half a turn flips a sign, which a prior centred on 0 ignores.
            marks = np.where(
                [part.geometry.centres == (0,) for part in self.parts(priors)], np.abs(points), points
            )
        starts = []
        for i in range(sums.shape[1]):
            # An equally good fit that no prior tells from an earlier one is the same curve under other labels.
            same = (np.isclose(marks, marks[:, i, None], rtol=_ALIKE, atol=0) | flat).all(2)
            same &= np.isclose(sums, sums[:, i, None], rtol=TIE, atol=0)
            first = (allowed & (same | ~allowed[:, i, None])).argmax(1)
            if (first == i).any():
                starts.append(self._at_minimum(stats, first))
        if stats["stuck"].any():
            starts.append(self._best(stats) | {"coef": self.start_points[0]})
        return starts

    def _best(self, stats: Arrays) -> Arrays:
        """With no noise at all, if only rounding is left."""
        return self._at_minimum(stats, 0) | self.from_variance(stats["rss"] / stats["count"])

    def information_root(self, stats: Arrays, start: Arrays) -> Arrays:
        """No direction is let run past the coefficients' own sizes, where the curve is far from linear."""
        root, size = stats["root"], np.abs(start["coef"])
        if self.noise in start:  # Otherwise the rows are in units of their sds already.
            root = root / np.where((sd := self.sd(start)) > 0, sd, 1)[:, None, None]
        caps = np.eye(len(self.names)) * np.where(stats["stuck"], 1 / np.where(size > 0, size, 1), 0)[:, None]
        return {"coef": np.hstack([root, caps])} | {
            e.name: np.linalg.qr(stats[e.x] * np.sqrt(2 * stats["weights"][:1, :, None]), "r") / self.power
            for e in self.equations
        }

    def boundary_paths(self, stats: Arrays, priors: Priors) -> list[BoundaryPath]:
        return curve_paths.boundary_paths(self, stats, priors)

    def cut_off(self, stats: Arrays, priors: Priors) -> Arrays:
        discounts = stats["plateau_discounts"].min((1, 2))
        # Under truncation any curve levels off, as it sinks beyond the end and the noise grows.
        low = (discounts > 0) & (discounts < np.inf) | ("truncated weights" in stats)
        return {"coef": self._flat(priors) & low}

    def is_local(self, stats: Arrays, priors: Priors) -> Array:
        return (self.cut_off(stats, priors)["coef"] | (stats["phases"] & self._flat(priors))).any(1)

    def ridge_hint(self, stats: Arrays) -> str:
        root = np.nan_to_num(stats["root"][0])
        lengths = np.hypot.reduce(root, axis=0)
        if not lengths.any() or np.linalg.cond(root[:, lengths > 0] / lengths[lengths > 0]) < _NARROW:
            return ""
        for name, column in zip(self.variables, stats["x"][0].T, strict=False):
            if np.abs(column).min() > (span := np.ptp(column)) > 0:
                centre = round(float(column.mean()), -int(np.floor(np.log10(span / 2))))
                shifted = f"({name} {'-' if centre > 0 else '+'} {abs(centre):.15g})"
                return (
                    f" But {name} is far from 0, which ties the coefficients together along a curved ridge. So first "
                    f"centre it: write {shifted} in its place, or ({name} / {centre:.15g}) under a power or a log."
                )
        return ""

    def _is_bent(self, stats: Arrays, priors: Priors) -> bool:
        """Whether the noise has a formula, and a ridge that Newton's method could not follow."""
        if not (self.spread and "bent" in stats and stats["settled"].all() and stats["bent"].any()):
            return False
        searched = stats["fixed_spread"][0]
        return np.array_equal(known_values(priors[self.spread.name], len(searched)), searched, equal_nan=True)

    def mode(self, stats: Arrays, priors: Priors) -> Arrays | None:
        if self.spread and not self._is_bent(stats, priors):
            return None
        return self._best(stats) if are_flat(priors) and curve_paths.is_fitted(self, stats, priors) else None

    def cutoff(self, stats: Arrays, priors: Priors, prob: float) -> Array:
        if self.noise in priors:
            return super().cutoff(stats, priors, prob)
        return Family.cutoff(self, stats, priors, prob)

    def intervals(
        self, stats: Arrays, priors: Priors, ml: Arrays, prob: float
    ) -> dict[str, Intervals] | None:
        """Errors from the Jacobian, as NIST certifies them, and profile limits at the t distribution's cutoff."""
        if self.spread:
            bent = self._is_bent(stats, priors)
            return self._along_ridge(self.spread, stats, priors, ml, prob) if bent else None
        ml = {self.noise: np.ones(1)} | ml  # A known column is the unit of its rows.
        curves, free = self.curves(stats, priors), self.free(priors)
        coef = np.broadcast_to(ml["coef"], (len(curves), len(free)))
        inverse, rank = np.zeros((*coef.shape, len(free))), np.zeros(len(curves))
        for i, curve in enumerate(curves):
            _, root, rank[i] = decompose(curve.jacobian(coef[i, free]))
            inverse[i, free, : root.shape[1]] = root
        count, known = stats["count"], curves[0].sd is not None
        found = t_errors(self, ml, inverse, count - rank, count, known, prob)
        sds = self.sd(ml) * np.sqrt(count / np.where(known, count, count - rank))
        cutoffs = special.stdtrit(np.where(known, np.inf, count - rank), (1 + prob) / 2)
        for i in np.flatnonzero((sds > 0) & free.any()).tolist():
            limits = profile_limits(curves[i], coef[i, free], sds[i] * inverse[i, free], sds[i], cutoffs[i])
            found["coef"].lb[i, free], found["coef"].ub[i, free] = limits
        return found

    def _along_ridge(
        self, equation: Equation, stats: Arrays, priors: Priors, ml: Arrays, prob: float
    ) -> dict[str, Intervals]:
        design, rest = free_part(equation, Sample(stats["y"], given=stats), priors)
        known = np.r_[self.fixed(priors), known_values(priors[equation.name], ml[equation.name].shape[1])]
        free, units = np.isnan(known), np.where(np.arange(len(known)) < len(self.names), 1, self.power)
        points = np.hstack([ml["coef"], ml[equation.name]]) / units
        found = np.full((3, *points.shape), np.nan)
        for i, curve in enumerate(self.curves(stats, priors)):
            ridge, best = Ridge(Spread(curve, design, rest / self.power)), points[i, free]
            root = ridge.root(best)
            limits = profile_limits(ridge, best, root, 1, special.ndtri((1 + prob) / 2))
            found[:, i, free] = np.hypot.reduce(root, axis=1), *limits
        coef, noise = np.split(found * units, [len(self.names)], axis=2)
        return {"coef": Intervals(*coef), equation.name: Intervals(*noise)}
