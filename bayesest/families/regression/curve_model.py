"""A nonlinear regression's arguments, and how it reads data. `nonlinear.py` adds what the estimators need."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from bayesest.core.arrays import Array, Arrays, Tensors
from bayesest.core.errors import ModelError, unknown
from bayesest.core.prior import FLAT, Prior, Priors, known_values
from bayesest.core.sample import Sample
from bayesest.data.columns import numbers
from bayesest.data.expression import CONSTANTS, Expression
from bayesest.data.formula import sides
from bayesest.families.gaussian import Noise
from bayesest.families.normal import Normal
from bayesest.families.regression.base import COEF, Regression
from bayesest.families.regression.curve_fit import Curve
from bayesest.families.regression.curve_singularities import tensor_step
from bayesest.families.regression.equation import Equation, varying
from bayesest.families.regression.linked import Linked
from bayesest.families.regression.paths import free_part
from bayesest.priors.special import numeric


class CurveModel(Linked, Noise):
    """A Normal family whose mean is the curve, and has no equation. The noise may have one, or be a known column."""

    location = COEF
    curved = True
    curve: Expression
    names: tuple[str, ...]
    variables: tuple[str, ...]
    """The columns of ``x``. One that is `optional` and not in the data holds its constant."""
    start_points: Array
    limits: Array
    """The lower and the upper bounds of the coefficients."""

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
        curve = Expression(sides(formula, needs_response=False)[1])
        starts = _starts(start)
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
        self._set(curve=curve, names=names, start_points=points, limits=limits)
        constant, varied = self._set_noise(formula, sigma, variance)
        inputs = tuple(name for name in curve.names if name not in names)
        optional = tuple(name for name in curve.optional if name not in names)
        self._set(
            variables=(*inputs, *optional),
            inputs=tuple(dict.fromkeys((*inputs, *self.inputs))),
            optional=(*optional, *self.optional),
            parameters=(COEF, *self.parameters),
            wild_mean=True,
            least_squares=not self.equations,
        )
        coefs = {e.name: varied[self.noise].coef for e in self.equations}
        written = [{name: point[names.index(name)] for name in starts[0]} for point in points]
        Regression.__init__(
            self,
            formula,
            {"coef": coef} | coefs,
            constant,
            start=written if len(written) > 1 else written[0],
            bounds=bounds and {name: limits[:, names.index(name)] for name in bounds},
            **varied,
        )
        for name in coefs:  # Its formula says it.
            self.written.pop(name, None)

    def _set_noise(self, formula: str, sigma: Any, variance: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """The noise's spelling by name: in the first dict if it is constant, and in the second if it varies."""
        spellings, noise = self._name_noise(sigma, variance, None), self.parameters[1]
        varied = {noise.name: found} if (found := varying(spellings[noise.name])) else {}
        self._set(family=Normal(**{noise.name: FLAT}), main="", by_mean=False, trials=None)
        self._set_equations(formula, {noise.name: noise}, varied)
        return {} if varied else spellings, varied

    @property
    def noise(self) -> str:
        return self.family.noise

    @property
    def spread(self) -> Equation | None:
        """The equation of the noise, if it has one."""
        return self.equations[0] if self.equations else None

    @property
    def structure(self) -> Hashable:
        return super().structure, self.formula, self.names

    def predictors(self, frame: pd.DataFrame, like: dict) -> tuple[Arrays, dict[str, tuple], dict]:
        given, labels, codings = super().predictors(frame, like)
        frame = frame.assign(**{name: CONSTANTS[name] for name in self.optional if name not in frame})
        columns = [numbers(frame[name]) for name in self.variables] or [np.zeros(len(frame))]
        return {"x": np.stack(columns, axis=1)} | given, {"term": self.names} | labels, codings

    def predictor(self, values: Tensors, given: Tensors) -> Tensors:
        named = {name: values["coef"][i] for i, name in enumerate(self.names)}
        named |= {name: given["x"][:, i] for i, name in enumerate(self.variables)}
        mean = self.curve(named, pt, tensor_step) + pt.zeros_like(given["x"][:, 0])
        return super().predictor(values, given) | {"mu": mean}

    def bounds(self, stats: Arrays) -> dict[str, tuple[Array, Array]]:
        return {"coef": tuple(self.limits)}

    def fixed(self, priors: Priors) -> Array:
        """The known coefficients, with NaN for the others."""
        return known_values(priors["coef"], len(self.names))

    def free(self, priors: Priors) -> Array:
        """Which coefficients are not known."""
        return np.isnan(self.fixed(priors))

    def parts(self, priors: Priors) -> list[Prior]:
        """The prior of each coefficient."""
        return [priors["coef"].part(i) for i in range(len(self.names))]

    def allowed(self, priors: Priors) -> Array:
        """The lower and upper ends of what the bounds and the priors both allow."""
        ends = [(part.geometry.lower, part.geometry.upper) for part in self.parts(priors)]
        return np.clip(np.transpose(ends), *self.limits)

    def known_sd(self, given: Arrays, priors: Priors) -> Array | None:
        """That of every row, or of each, if the noise has nothing to estimate."""
        if self.known_columns:
            return self.sd(given)[0]
        if self.spread:
            design, rest = free_part(self.spread, Sample(given["x"], given=given), priors)
            return None if design.size else np.exp(rest / self.power)
        noise = priors.get(self.noise, FLAT)
        return float(self.sd({self.noise: noise["value"]})) if noise.is_known else None

    def curves(self, data: Arrays, priors: Priors) -> list[Curve]:
        """The curve on each data set, in the coefficients that these priors leave free.

        Rows whose sds are known and differ are in units of those sds.
        """
        fixed, sd = self.fixed(priors), self.known_sd(data, priors)
        names = tuple(name for name, value in zip(self.names, fixed, strict=True) if np.isnan(value))
        known = {name: value for name, value in zip(self.names, fixed, strict=True) if name not in names}
        columns = dict(zip(self.variables, np.ascontiguousarray(data["x"][0].T), strict=False))
        scale, (lower, upper) = np.sqrt(data["weights"][0]), self.limits[:, np.isnan(fixed)]
        scale, sd = (scale / sd, 1.0) if isinstance(sd, np.ndarray) else (scale, sd)
        return [
            Curve(self.curve, names, known, columns, scale, y * scale, lower, upper, data["count"][0], sd)
            for y in data["y"]
        ]


def _starts(start: Any) -> list[dict]:
    starts = [
        dict(each)
        for each in (start if isinstance(start, list | tuple) else [start])
        if isinstance(each, Mapping | pd.Series)
    ]
    if not starts or not starts[0] or any(each.keys() != starts[0].keys() for each in starts):
        raise ModelError(
            'NonlinearRegression needs a start for each coefficient, as in start={"b1": 1, "b2": 0.5}.'
        )
    return starts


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
