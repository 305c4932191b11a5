"""Poisson regression."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import special

from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.errors import ModelError
from bayesest.core.support import is_count
from bayesest.data.columns import require
from bayesest.data.expression import Expression
from bayesest.families.regression.base import column_of
from bayesest.families.regression.glm import GeneralisedLinear


class PoissonRegression(GeneralisedLinear):
    """Counts whose log mean is linear in the coefficients.

    Parameters
    ----------
    formula : str
    coef : prior or dict, optional
        As for `LinearRegression`.
    offset : str, optional
        A column that is added to the log mean, or an expression such as ``"log(years)"``.

    Examples
    --------
    >>> data = {"claims": [2, 6], "years": [1, 3]}
    >>> fit = be.PoissonRegression("claims ~ 1", offset="log(years)").fit(data, estimators="ml")
    >>> fit.ml["coef"].round(4).to_dict()
    {'Intercept': 0.6931}
    """

    wild_mean = True
    separated = "The counts are all zero in a set of rows picked out by {}"
    offset: Expression | None

    def __init__(self, formula: str = "", coef: Any = None, *, offset: str | None = None) -> None:
        if not isinstance(offset, str | None):
            raise ModelError('offset must be the name of a column, or an expression such as "log(years)".')
        self._set(offset=offset and Expression(offset if set(offset) & set("(`") else f"`{offset}`"))
        self._set_terms(formula, *((self.offset.names, self.offset.optional) if self.offset else ()))
        super().__init__(formula, coef, {}, offset=offset)

    def predictors(self, frame: pd.DataFrame, like: Any) -> tuple[Arrays, tuple[str, ...], Any]:
        given, labels, coding = super().predictors(frame, like)
        return (
            given | ({"offset": column_of(self.offset, frame, "the offset")} if self.offset else {}),
            labels,
            coding,
        )

    def outcome(self, frame: pd.DataFrame, given: Arrays, like: Any) -> tuple[Array, Any]:
        y, _ = super().outcome(frame, given, like)
        require(frame[self.response.names[0]], is_count(y), "counts must be whole numbers, 0 or more")
        return y, None

    def distribution(self, args: Tensors) -> Tensor:
        return pm.Poisson.dist(pt.exp(args["eta"]))

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        return self.rates(args["eta"])

    def cumulant(self, eta: Tensor) -> Tensor:
        return pt.exp(eta)

    def rates(self, eta: Array) -> tuple[Array, Array]:
        return (mean := np.exp(eta)), mean

    def row_terms(self, y: Array, n: Array) -> tuple[Array, Array, Array]:
        return np.log(y + 0.5), -special.gammaln(y + 1), True
