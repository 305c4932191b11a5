"""Logistic regression."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import binomln

from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.options import whole
from bayesest.core.sample import Sample
from bayesest.core.support import is_count
from bayesest.data.columns import binary, codes, counts, levels, require, truth_values
from bayesest.data.predictors import used_levels
from bayesest.data.table import Table
from bayesest.families.binomial import log_choose
from bayesest.families.regression.glm import GeneralisedLinear


class LogisticRegression(GeneralisedLinear):
    """A probability whose log odds are linear in the coefficients.

    The response is 0 or 1, true or false, yes or no, or any two labels, of which the second in
    order counts as 1. With `trials` it is the number of successes.

    Parameters
    ----------
    formula : str
    coef : prior or dict, optional
        As for `LinearRegression`.
    trials : str or int, optional
        The column that holds each row's number of trials, or one number for all.

    Examples
    --------
    >>> data = {"x": [0, 1], "hits": [1, 3], "shots": [4, 4]}
    >>> fit = be.LogisticRegression("hits ~ x", trials="shots").fit(data, estimators="ml")
    >>> fit.ml["coef"].round(4).to_dict()
    {'Intercept': -1.0986, 'x': 2.1972}
    """

    separated = "The outcomes are separated by {}"
    trials: str | int | None

    def __init__(self, formula: str = "", coef: Any = None, *, trials: str | int | None = None) -> None:
        self._set(trials=trials if trials is None or isinstance(trials, str) else whole("trials", trials))
        self._set_terms(formula, (trials,) if isinstance(trials, str) else ())
        super().__init__(formula, coef, {}, trials=self.trials)

    def predictors(self, frame: pd.DataFrame, like: Any) -> tuple[Arrays, tuple[str, ...], Any]:
        given, labels, coding = super().predictors(frame, like)
        if self.trials is not None:
            given["n"] = (
                counts(frame[self.trials], "trials", 1)
                if isinstance(self.trials, str)
                else np.full(len(frame), float(self.trials))
            )
        return given, labels, coding

    def outcome(self, frame: pd.DataFrame, given: Arrays, like: Any) -> tuple[Array, Any]:
        column = frame[self.response.names[0]]
        if self.trials is not None or not self.response.is_name:
            y, _ = super().outcome(frame, given, like)
            require(
                column,
                is_count(y) & (y <= given.get("n", 1)),
                "successes must be whole numbers, and no more than the trials",
            )
            return y, None
        if like is None:
            values = truth_values(column)
            labelled = (
                not np.isin(values, (0, 1)).all()
                and not (values > np.floor(values)).any()
                and not np.isinf(values).any()
            )
            choices = (levels(column), used_levels(column)) if labelled else ()
            like = next((labels for labels in choices if len(labels) == 2), ())
        y = (
            codes(column, like).astype(float)
            if like
            else binary(column, "a response that is not two labels and has no trials=")
        )
        return y, like

    def for_groups(self, table: Table) -> Table:
        coding = self.outcome(table.frame, {}, None)[1] if self.trials is None else None
        return table.with_levels(self.response.names[0], coding) if coding else table

    def describe(self, sample: Sample) -> str:
        return f"The model is of the probability of {sample.coding[1][1]!r}." if sample.coding[1] else ""

    def distribution(self, args: Tensors) -> Tensor:
        if "n" in args:
            return pm.Binomial.dist(pt.cast(args["n"], "int64"), logit_p=args["eta"])
        return pm.Bernoulli.dist(logit_p=args["eta"])

    def log_density(self, args: Tensors, y: Tensor) -> Tensor:
        """Written in the log odds, since a probability rounds to 1 long before they are infinite."""
        n = args.get("n", 1.0)
        return binomln(n, y) - y * pt.softplus(-args["eta"]) - (n - y) * pt.softplus(args["eta"])

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        mean, variance = self.rates(args["eta"])
        return args.get("n", 1) * mean, args.get("n", 1) * variance

    def cumulant(self, eta: Tensor) -> Tensor:
        return pt.softplus(eta)

    def rates(self, eta: Array) -> tuple[Array, Array]:
        odds = np.exp(-np.abs(eta))
        return np.where(eta > 0, 1, odds) / (1 + odds), odds / (1 + odds) ** 2

    def row_terms(self, y: Array, n: Array) -> tuple[Array, Array, Array]:
        return (
            np.log((y + 0.5) / (n - y + 0.5)),
            np.zeros_like(y) if self.trials is None else log_choose(n, y),
            y < n,
        )
