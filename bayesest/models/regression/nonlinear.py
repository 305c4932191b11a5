"""Nonlinear regression."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.errors import DataError, ModelError, unknown
from bayesest.core.family import Errors
from bayesest.core.prior import FLAT, Prior, Priors, known_values
from bayesest.core.routes import Move, Route
from bayesest.core.sample import Sample
from bayesest.data.columns import numbers
from bayesest.data.expression import Expression
from bayesest.data.formula import sides
from bayesest.models.gaussian import Noise, decompose
from bayesest.models.regression.base import COEF, Regression
from bayesest.models.regression.curve_fit import Curve
from bayesest.models.regression.least_squares import t_errors
from bayesest.priors.special import numeric

NEGLIGIBLE = 1e-9
"""A plateau whose likelihood is below this share of the peak's is not counted against a flat prior."""
_HUMPS = 4


class NonlinearRegression(Regression, Noise):
    """A curve of any form, plus Gaussian noise.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ b1 * (1 - exp(-b2 * x))"``.
    start : dict or list of dict
        A starting value for each coefficient; any other name in the formula is a column.
        Further starts are scattered around it, or within the bounds.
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

    location = COEF
    curved = wild_mean = True
    curve: Expression
    names: tuple[str, ...]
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
            (curve.names, names),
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
        self._set(curve=curve, names=names, inputs=inputs, _starts=points, _bounds=limits)
        written = [{name: point[names.index(name)] for name in starts[0]} for point in points]
        bounds = bounds and {name: limits[:, names.index(name)] for name in bounds}
        super().__init__(
            formula,
            coef,
            self._name_noise(sigma, variance, None),
            start=written if len(written) > 1 else written[0],
            bounds=bounds,
        )

    @property
    def structure(self) -> Hashable:
        return super().structure, self.formula, self.names

    def predictors(self, frame: pd.DataFrame, like: Any) -> tuple[Arrays, tuple[str, ...], Any]:
        columns = [numbers(frame[name]) for name in self.inputs] or [np.zeros(len(frame))]
        return {"x": np.stack(columns, axis=1)}, self.names, None

    def predictor(self, values: Tensors, given: Tensors) -> Tensors:
        named = {name: values["coef"][i] for i, name in enumerate(self.names)}
        named |= {name: given["x"][:, i] for i, name in enumerate(self.inputs)}
        return {"mu": self.curve(named, pt) + pt.zeros_like(given["x"][:, 0])}

    def bounds(self, stats: Arrays) -> dict[str, tuple[Array, Array]]:
        return {"coef": tuple(self._bounds)}

    def _fixed(self, prior: Prior) -> Array:
        return known_values(prior, len(self.names))

    def reduce(self, sample: Sample) -> Arrays:
        """The data, and each data set's least-squares fit with what was learnt on the way."""
        x, scale = sample.given["x"][0], np.sqrt(sample.frequencies[0])
        fixed = self._fixed(self.written_priors(sample)["coef"])
        free = np.isnan(fixed)

        def function(coef: Array) -> Array:
            columns = iter(np.moveaxis(coef, -1, 0)[..., None])
            named = {
                name: next(columns) if is_free else value
                for name, is_free, value in zip(self.names, free, fixed, strict=True)
            }
            return np.broadcast_to(
                self.curve(named | dict(zip(self.inputs, x.T, strict=False))) * scale,
                (*coef.shape[:-1], len(x)),
            )

        fits = [
            self._fit(Curve(function, y * scale, *self._bounds[:, free]), fixed, sample.count[0])
            for y in sample.y
        ]
        data = {
            "count": sample.count,
            "x": x[None],
            "y": sample.y,
            "weights": sample.frequencies,
            "fixed": fixed[None],
        }
        return data | {name: np.array([fit[name] for fit in fits]) for name in fits[0]}

    def _fit(self, curve: Curve, fixed: Array, count: float) -> Arrays:
        free, starts = np.flatnonzero(np.isnan(fixed)), self._starts[:, np.isnan(fixed)]
        ends = curve.local_minima(starts, curve.scattered(starts[0]))
        if np.isinf(rss := curve.least_rss(ends[0])):
            raise DataError(
                f"The curve is not finite on these data at {self._written['start']}, or near it. Try another start."
            )
        jacobian, humps = np.zeros((len(curve.y), len(fixed))), np.tile(fixed, (_HUMPS, 1))
        jacobian[:, free] = curve.jacobian(ends[0])
        _, firsts = np.unique(ends / (np.abs(ends[0]) + 1e-300) // 0.01, axis=0, return_index=True)
        humps[:, free] = ends[np.resize(np.sort(firsts), _HUMPS)]
        stuck, plateau = (
            np.isin(np.arange(len(fixed)), free[curve.undetermined(ends[0], starts[0])]),
            np.zeros(len(fixed), dtype=bool),
        )
        noise = self._priors.get(self.noise, FLAT)
        for i, index in enumerate(free):
            far = curve.far_rss(ends[0], i)
            if noise.is_known:
                drop = (far - rss) / (2 * self.sd({self.noise: noise["value"]}) ** 2)
            else:
                drop = max(count - len(free), 0.01) / 2 * np.log(np.float64(far) / rss)
            plateau[index] = drop < -np.log(NEGLIGIBLE)
        root = np.linalg.qr(jacobian, "r")
        return {
            "humps": humps,
            "hump_rss": curve.rss(humps[:, free]),
            "rss": rss,
            "root": root,
            "stuck": stuck,
            "plateau": plateau,
        }

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        squares = (stats["weights"] * (stats["y"] - self.predictor(values, stats)["mu"]) ** 2).sum()
        return self.gaussian_loglik(values, stats["count"], squares)

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        humps = [(stats["humps"][:, i], stats["hump_rss"][:, i]) for i in range(_HUMPS)]
        if priors["coef"].is_flat:  # Then an equally good fit is the same curve under other labels.
            twins = np.isclose(stats["hump_rss"], stats["hump_rss"][:, :1], rtol=1e-6, atol=0)
            humps = [
                (np.where(twins[:, i, None], humps[0][0], coef), rss) for i, (coef, rss) in enumerate(humps)
            ]
        if stats["stuck"].any():
            humps.append((self._starts[0], stats["rss"]))
        return [{"coef": coef} | self.named(rss / stats["count"]) for coef, rss in humps]

    def sharpness(self, stats: Arrays, start: Arrays) -> Arrays:
        """No direction is let run past the coefficients' own sizes, where the curve is far from linear."""
        sd, size = self.sd(start), np.abs(start["coef"])
        caps = np.eye(len(self.names)) * np.where(stats["stuck"], 1 / np.where(size > 0, size, 1), 0)[:, None]
        return {"coef": np.hstack([stats["root"] / np.where(sd > 0, sd, 1)[:, None, None], caps])}

    def _is_fitted(self, stats: Arrays, priors: Priors) -> bool:
        """Whether the least-squares fit had these same known values."""
        return np.array_equal(self._fixed(priors["coef"]), stats["fixed"][0], equal_nan=True)

    def routes(self, stats: Arrays, priors: Priors) -> list[Route]:
        count, fitted = stats["count"], self._is_fitted(stats, priors)
        open_ended = np.isinf(self._bounds).any(0) & np.isnan(self._fixed(priors["coef"]))
        routes = []
        for stuck in np.unique(stats["stuck"][stats["stuck"].any(1) & fitted], axis=0):
            moves = tuple(Move("grows", "coef", int(i)) for i in np.flatnonzero(stuck))
            cause = "The data do not determine {}: the best fit is on a ridge or at infinity, or too far from the start"
            volume = 1 - len(moves) if open_ended[stuck].all() else -np.inf
            routes.append(Route(moves, 0, cause, (stats["stuck"] == stuck).all(1), volume))
        for i in np.flatnonzero(open_ended):
            cause = "The likelihood levels off instead of vanishing as {} goes to infinity"
            routes.append(
                Route((Move("grows", "coef", int(i)),), 0, cause, stats["plateau"][:, i], end="reachable")
            )
        free = np.flatnonzero(np.isnan(stats["fixed"][0]))
        settle = (Move("settles", "coef", int(i), at=stats["humps"][:, 0, i]) for i in free)
        exact = Route(
            (self.vanishing(), *settle),
            count,
            "The model fits the data exactly",
            (stats["rss"] == 0) & fitted,
            end="exact",
        )
        return [*routes, exact, self.widening(count, np.flatnonzero(open_ended).tolist())]

    def mode(self, stats: Arrays, priors: Priors) -> Arrays | None:
        flat = all(part.name in ("Flat", "Known") for prior in priors.values() for part in prior.parts)
        if not (flat and self._is_fitted(stats, priors)):
            return None
        return {"coef": stats["humps"][:, 0]} | self.named(stats["rss"] / stats["count"])

    def errors(self, stats: Arrays, priors: Priors, ml: Arrays, prob: float) -> dict[str, Errors]:
        _, inverse, rank = decompose(stats["root"])
        return t_errors(
            self, ml, inverse, stats["count"] - rank, stats["count"], priors[self.noise].is_known, prob
        )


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
