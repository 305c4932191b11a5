"""Nonlinear regression."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from scipy import special

from bayesest.builder.boundary_paths import BoundaryPath, Limit
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.errors import DataError, ModelError, unknown
from bayesest.core.prior import FLAT, Prior, Priors, known_values
from bayesest.core.sample import Sample
from bayesest.data.columns import numbers
from bayesest.data.expression import CONSTANTS, Expression
from bayesest.data.formula import sides
from bayesest.families.gaussian import Noise, decompose
from bayesest.families.regression.base import COEF, Regression
from bayesest.families.regression.curve_fit import Curve
from bayesest.families.regression.curve_limits import profile_limits
from bayesest.families.regression.curve_plateaus import FAR, follower_power, plateaus
from bayesest.families.regression.curve_search import Search
from bayesest.families.regression.curve_singularities import tensor_step
from bayesest.families.regression.least_squares import t_errors
from bayesest.inference.problem import Intervals
from bayesest.priors.special import numeric

_MOST_HUMPS = 64
"""The local minima that MAP and Bayes start from. Weighing them costs the square of their number."""
_NOT_FOUND = (
    "A best fit was not found: where the search ended, the fit is level or still improving along {}. "
    "Try other starts. If they all end so, no one value is best"
)
_PLATEAU = "The likelihood levels off instead of vanishing as {} goes to infinity"


class NonlinearRegression(Regression, Noise):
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
    coef, sigma, variance : optional
        As for `LinearRegression`.

    Examples
    --------
    >>> data = {"x": [0, 1, 2, 3], "y": [8.1, 3.9, 2.1, 0.9]}
    >>> model = be.NonlinearRegression("y ~ a * exp(-k * x)", start={"a": 1, "k": 1})
    >>> model.fit(data, estimators="ml").ml["coef"].round(2).to_dict()
    {'a': 8.08, 'k': 0.71}
    """

    location, univariate = COEF, False
    curved = wild_mean = least_squares = True
    curve: Expression
    names: tuple[str, ...]
    variables: tuple[str, ...]
    """The columns of ``x``. One that is `optional` and not in the data holds its constant."""
    _starts: Array
    _bounds: Array

    def __init__(
        self,
        formula: str = "",
        *,
        start: Any = None,
        bounds: Any = None,
        coef: Any = None,
        sigma: Any = None,
        variance: Any = None,
    ) -> None:
        curve = Expression(sides(formula)[1])
        starts = [
            dict(each)
            for each in (start if isinstance(start, list | tuple) else [start])
            if isinstance(each, Mapping | pd.Series)
        ]
        if not starts or not starts[0] or any(each.keys() != starts[0].keys() for each in starts):
            raise ModelError(
                'NonlinearRegression needs a start for each coefficient, as in start={"b1": 1, "b2": 0.5}.'
            )
        if not isinstance(bounds, Mapping | None):
            raise ModelError('bounds is a dict, as in bounds={"b2": (0, 1)}.')
        fixed = (
            {n: v for n, v in coef.items() if isinstance(v, int | float)} if isinstance(coef, Mapping) else {}
        )
        names = tuple(starts[0] | fixed)
        for choices, used in (
            (curve.names_in(names), names),
            (names, bounds or ()),
            (names, coef if isinstance(coef, Mapping) else ()),
        ):
            for name in set(used) - set(choices):
                raise ModelError(unknown("coefficient", name, choices))
        points = numeric(
            "start", [[(each | fixed)[name] for name in names] for each in starts], (2,), -np.inf
        )
        limits = np.array([_bound(name, (bounds or {}).get(name, (None, None))) for name in names]).T
        if ((points < limits[0]) | (points > limits[1])).any():
            raise ModelError(f"The start {start} is outside the bounds {bounds}.")
        inputs = tuple(name for name in curve.names if name not in names)
        optional = tuple(name for name in curve.optional if name not in names)
        self._set(optional=optional, variables=(*inputs, *optional))
        self._set(curve=curve, names=names, inputs=inputs, _starts=points, _bounds=limits)
        written = [{name: point[names.index(name)] for name in starts[0]} for point in points]
        bounds = bounds and {name: limits[:, names.index(name)] for name in bounds}
        super().__init__(
            formula,
            {"coef": coef},
            self._name_noise(sigma, variance, None),
            start=written if len(written) > 1 else written[0],
            bounds=bounds,
        )

    @property
    def structure(self) -> Hashable:
        return super().structure, self.formula, self.names

    def predictors(self, frame: pd.DataFrame, like: dict) -> tuple[Arrays, dict[str, tuple], dict]:
        frame = frame.assign(**{name: CONSTANTS[name] for name in self.optional if name not in frame})
        columns = [numbers(frame[name]) for name in self.variables] or [np.zeros(len(frame))]
        return {"x": np.stack(columns, axis=1)}, {"term": self.names}, {}

    def predictor(self, values: Tensors, given: Tensors) -> Tensors:
        named = {name: values["coef"][i] for i, name in enumerate(self.names)}
        named |= {name: given["x"][:, i] for i, name in enumerate(self.variables)}
        return {"mu": self.curve(named, pt, tensor_step) + pt.zeros_like(given["x"][:, 0])}

    def bounds(self, stats: Arrays) -> dict[str, tuple[Array, Array]]:
        return {"coef": tuple(self._bounds)}

    def _fixed(self, prior: Prior) -> Array:
        return known_values(prior, len(self.names))

    def _support(self, prior: Prior) -> Array:
        """The lower and upper ends of what the bounds and the prior both allow."""
        geometries = [prior.part(i).geometry for i in range(len(self.names))]
        return np.clip(
            np.transpose([(geometry.lower, geometry.upper) for geometry in geometries]), *self._bounds
        )

    def _curves(self, data: Arrays, priors: Priors) -> list[Curve]:
        """The curve on each data set, in the coefficients that these priors leave free."""
        fixed, noise = self._fixed(priors["coef"]), priors.get(self.noise, FLAT)
        names = tuple(name for name, value in zip(self.names, fixed, strict=True) if np.isnan(value))
        known = {name: value for name, value in zip(self.names, fixed, strict=True) if name not in names}
        columns = dict(zip(self.variables, np.ascontiguousarray(data["x"][0].T), strict=False))
        scale, (lower, upper) = np.sqrt(data["weights"][0]), self._bounds[:, np.isnan(fixed)]
        sd = float(self.sd({self.noise: noise["value"]})) if noise.is_known else None
        return [
            Curve(self.curve, names, known, columns, scale, y * scale, lower, upper, sd) for y in data["y"]
        ]

    def reduce(self, sample: Sample) -> Arrays:
        """The data, and each data set's least-squares fit with what was learnt on the way."""
        priors = self.written_priors(sample)
        data = {
            "count": sample.count,
            "x": sample.given["x"][:1],
            "y": sample.y,
            "weights": sample.frequencies,
            "fixed": self._fixed(priors["coef"])[None],
        }
        fits = [self._fit(curve, priors["coef"]) for curve in self._curves(data, priors)]
        # The data sets share one array, so the best minimum fills up the shorter lists.
        order = np.arange(min(max(len(fit["humps"]) for fit in fits), _MOST_HUMPS))
        for fit in fits:
            rows = np.where(order < len(fit["humps"]), order, 0)
            fit |= {"humps": fit["humps"][rows], "hump_rss": fit["hump_rss"][rows]}
        return data | {name: np.array([fit[name] for fit in fits]) for name in fits[0]}

    def _fit(self, curve: Curve, prior: Prior) -> Arrays:
        fixed = self._fixed(prior)
        free = np.flatnonzero(np.isnan(fixed))
        search = Search(curve, self._starts[:, free])
        ends, sums = search.minima()
        if np.isinf(rss := curve.least_rss(best := ends[0])):
            raise DataError(
                "The curve is not finite on these data at the start, or wherever else it was tried. Try another."
            )
        # Where the priors point away from the best fit, the posterior may peak at a minimum in their range.
        lower, upper = np.clip(
            np.reshape([_bulk(prior.part(i)) for i in free.tolist()], (-1, 2)).T, curve.lower, curve.upper
        )
        if (((best < lower) | (best > upper)) & ~curve.linear).any() and (lower < upper).all():
            within = Search(replace(curve, lower=lower, upper=upper), np.clip(search.starts, lower, upper))
            more, more_sums = within.minima()
            half = _MOST_HUMPS // 2
            ends, sums = np.vstack([ends[:half], more]), np.r_[sums[:half], more_sums]
        jacobian, humps = np.zeros((len(curve.y), len(fixed))), np.tile(fixed, (len(ends), 1))
        jacobian[:, free], humps[:, free] = curve.jacobian(best), ends
        stuck, phases = np.zeros((2, len(fixed)), dtype=bool)
        stuck[free[curve.undetermined(best, search.starts[0])]] = True
        phases[free] = search.phases
        # A proper prior may keep its coefficient from following another to infinity, and leave a lower plateau.
        proper = np.array([prior.part(i).is_proper for i in free.tolist()], dtype=bool)
        discounts = np.full((2, 2, len(fixed)), np.inf)
        probes = np.zeros((*discounts.shape, 2, len(fixed)))
        for way in range(1 + proper.any()):
            stay = proper & bool(way)
            start = np.where(stay, np.clip(best, *self._support(prior)[:, free]), best)
            found = plateaus(curve, start, rss, search.phases, stay)
            discounts[way][:, free], probes[way][np.ix_(range(2), free, range(2), free)] = found
        return {
            "humps": humps,
            "hump_rss": sums,
            "rss": rss,
            "root": np.linalg.qr(jacobian, "r"),
            "stuck": stuck,
            "phases": phases,
            "plateau_discounts": discounts,
            "plateau_probes": probes,
        }

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        squares = (stats["weights"] * (stats["y"] - self.predictor(values, stats)["mu"]) ** 2).sum()
        return self.gaussian_loglik(values, stats["count"], squares)

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        points, sums = stats["humps"], stats["hump_rss"]
        parts = [priors["coef"].part(i) for i in range(len(self.names))]
        flat = np.array([part.is_flat for part in parts])
        lower, upper = self._support(priors["coef"])
        allowed = ((lower <= points) & (points <= upper)).all(2)
        beyond = self.cut_off(stats, priors)["coef"][:, None] & (np.abs(points) > FAR * np.abs(points[:, :1]))
        allowed &= ~(beyond.any(2) & (sums > sums[:, :1]))  # Such a minimum lies on the plateau.
        allowed |= ~allowed.any(1, keepdims=True)
        marks = points
        if (stats["phases"] & flat).any():  # Half a turn flips a sign, which a prior centred on 0 ignores.
            marks = np.where([part.geometry.centres == (0,) for part in parts], np.abs(points), points)
        humps = []
        for i in range(sums.shape[1]):
            # An equally good fit that no prior tells from an earlier one is the same curve under other labels.
            same = (np.isclose(marks, marks[:, i, None], rtol=1e-3, atol=0) | flat).all(2)
            same &= np.isclose(sums, sums[:, i, None], rtol=1e-6, atol=0)
            first = np.arange(len(points)), (allowed & (same | ~allowed[:, i, None])).argmax(1)
            if (first[1] == i).any():
                humps.append((points[first], sums[first]))
        if stats["stuck"].any():
            humps.append((self._starts[0], stats["rss"]))
        return [{"coef": coef} | self.named(rss / stats["count"]) for coef, rss in humps]

    def information_root(self, stats: Arrays, start: Arrays) -> Arrays:
        """No direction is let run past the coefficients' own sizes, where the curve is far from linear."""
        sd, size = self.sd(start), np.abs(start["coef"])
        caps = np.eye(len(self.names)) * np.where(stats["stuck"], 1 / np.where(size > 0, size, 1), 0)[:, None]
        return {"coef": np.hstack([stats["root"] / np.where(sd > 0, sd, 1)[:, None, None], caps])}

    def _is_fitted(self, stats: Arrays, priors: Priors) -> bool:
        """Whether the least-squares fit had these same known values."""
        return np.array_equal(self._fixed(priors["coef"]), stats["fixed"][0], equal_nan=True)

    def boundary_paths(self, stats: Arrays, priors: Priors) -> list[BoundaryPath]:
        count, fitted = stats["count"], self._is_fitted(stats, priors)
        open_ended = np.isinf(self._bounds).any(0) & np.isnan(self._fixed(priors["coef"]))
        paths = []
        for stuck in np.unique(stats["stuck"][stats["stuck"].any(1) & fitted], axis=0):
            limits = tuple(Limit("grows", "coef", int(i)) for i in np.flatnonzero(stuck))
            volume = 1 - len(limits) if open_ended[stuck].all() else -np.inf
            paths.append(BoundaryPath(limits, 0, _NOT_FOUND, (stats["stuck"] == stuck).all(1), volume))
        paths += [self._plateau(stats, priors["coef"], i) for i in np.flatnonzero(open_ended).tolist()]
        free = np.flatnonzero(np.isnan(stats["fixed"][0]))
        settle = (Limit("settles", "coef", int(i), at=stats["humps"][:, 0, i]) for i in free)
        exact = BoundaryPath(
            (self.vanishing(), *settle),
            count,
            "The model fits the data exactly",
            (stats["rss"] == 0) & fitted,
            end="exact",
        )
        return [*paths, exact, self.widening(count, np.flatnonzero(open_ended).tolist())]

    @np.errstate(all="ignore")
    def _plateau(self, stats: Arrays, prior: Prior, index: int) -> BoundaryPath:
        """The path on which a coefficient grows, with the most mass that the others' priors leave it."""
        discounts, probes = stats["plateau_discounts"][..., index], stats["plateau_probes"][:, :, :, index]
        powers = np.where((discounts > 0) & prior.part(index).is_flat, -np.inf, -discounts)
        for i in np.flatnonzero(np.isnan(self._fixed(prior)) & np.isnan(stats["fixed"][0])).tolist():
            if i != index:
                powers = powers + follower_power(prior.part(i), probes[..., 0, i], probes[..., 1, i])
        power = powers.max((1, 2), where=np.isinf(self._support(prior)[:, index]), initial=-np.inf)
        return BoundaryPath(
            (Limit("grows", "coef", index),), 0, _PLATEAU, power > -np.inf, power, end="reachable"
        )

    def cut_off(self, stats: Arrays, priors: Priors) -> Arrays:
        flat = [priors["coef"].part(i).is_flat for i in range(len(self.names))]
        discounts = stats["plateau_discounts"].min((1, 2))
        return {"coef": flat & (discounts > 0) & (discounts < np.inf)}

    def is_local(self, stats: Arrays, priors: Priors) -> Array:
        flat = [priors["coef"].part(i).is_flat for i in range(len(self.names))]
        return (self.cut_off(stats, priors)["coef"] | (stats["phases"] & flat)).any(1)

    def mode(self, stats: Arrays, priors: Priors) -> Arrays | None:
        flat = all(part.is_flat or part.is_known for prior in priors.values() for part in prior.parts)
        if not (flat and self._is_fitted(stats, priors)):
            return None
        return {"coef": stats["humps"][:, 0]} | self.named(stats["rss"] / stats["count"])

    def intervals(self, stats: Arrays, priors: Priors, ml: Arrays, prob: float) -> dict[str, Intervals]:
        """Errors from the Jacobian, as NIST certifies them, and profile limits at the t distribution's cutoff."""
        curves, free = self._curves(stats, priors), np.isnan(self._fixed(priors["coef"]))
        coef = np.broadcast_to(ml["coef"], (len(curves), len(free)))
        inverse, rank = np.zeros((*coef.shape, len(free))), np.zeros(len(curves))
        for i, curve in enumerate(curves):
            _, root, rank[i] = decompose(curve.jacobian(coef[i, free]))
            inverse[i, free, : root.shape[1]] = root
        count, known = stats["count"], priors[self.noise].is_known
        found = t_errors(self, ml, inverse, count - rank, count, known, prob)
        sds = self.sd(ml) * np.sqrt(count / np.where(known, count, count - rank))
        cutoffs = special.stdtrit(np.where(known, np.inf, count - rank), (1 + prob) / 2)
        for i in np.flatnonzero((sds > 0) & free.any()).tolist():
            limits = profile_limits(curves[i], coef[i, free], sds[i] * inverse[i, free], sds[i], cutoffs[i])
            found["coef"].lb[i, free], found["coef"].ub[i, free] = limits
        return found


def _bulk(prior: Prior) -> tuple[float, float]:
    """The range that holds most of a prior."""
    geometry = prior.geometry
    lower = min(geometry.centres, default=-np.inf) - 4 * geometry.scale
    upper = max(geometry.centres, default=np.inf) + 4 * geometry.scale
    return max(lower, geometry.lower), min(upper, geometry.upper)


def _bound(name: str, pair: Any) -> Array:
    if not isinstance(pair, list | tuple | np.ndarray) or len(pair) != 2:
        raise ModelError(f"The bounds of {name} must be a pair (lower, upper), not {pair!r:.60}.")
    ends = numeric(
        f"The bounds of {name}",
        [end if given is None else given for given, end in zip(pair, (-np.inf, np.inf), strict=True)],
        (1,),
    )
    if not ends[0] < ends[1]:
        raise ModelError(f"The lower bound of {name} must be below the upper, unlike {pair!r}.")
    return ends
