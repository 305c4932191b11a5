"""The Bernoulli family."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import stats

from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.sample import Sample
from bayesest.core.support import Support
from bayesest.data.columns import binary
from bayesest.families.special import log_shares
from bayesest.families.trials import Trials


class Bernoulli(Trials):
    """Outcomes that are 1 with probability `p`, and otherwise 0. True and false, or yes and no, will do.

    Parameters
    ----------
    p : prior or number, optional
        The probability of a 1. A Beta prior is conjugate.

    Examples
    --------
    >>> be.Bernoulli().fit(["yes", "no", "no", "no"]).ml
    {'p': 0.25}
    """

    one_choice = True
    support = Support("0 or 1", lambda y: (y == 0) | (y == 1), 0, 1)

    def __init__(self, p: Any = None) -> None:
        super().__init__({"p": p})

    def numbers(self, frame: pd.DataFrame, like: Sample | None) -> Sample:
        if like is not None and frame.dtypes.iloc[0].kind in "iuf":
            return super().numbers(frame, like)
        return Sample(binary(frame.iloc[:, 0], "Bernoulli data")[None])

    def distribution(self, args: Tensors) -> Tensor:
        return pm.Bernoulli.dist(args["p"])

    def log_density(self, args: Tensors, y: Tensor) -> Tensor:
        success, failure = log_shares(args, "p")
        return pt.switch(pt.eq(y, 1), success, pt.switch(pt.eq(y, 0), failure, -np.inf))

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        return pt.switch(y < 0, -np.inf, pt.switch(y < 1, log_shares(args, "p")[1], 0))

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        return pt.switch(y < 0, 0, pt.switch(y < 1, log_shares(args, "p")[0], -np.inf))

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        return args["p"], args["p"] * (1 - args["p"])

    def reduce(self, sample: Sample) -> Arrays:
        ones = sample.total(sample.y)
        return {
            "count": sample.count,
            "successes": ones,
            "failures": sample.count - ones,
            "constant": np.zeros(1),
        }

    def predictive(self, alpha: Array, beta: Array) -> Callable[[Arrays], Any]:
        return lambda given: stats.bernoulli(alpha / (alpha + beta))
