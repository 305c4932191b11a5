"""The multinomial family."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import special, stats

from bayesest.builder.family import Family
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.errors import DataError
from bayesest.core.sample import Sample
from bayesest.core.support import COUNTS
from bayesest.data.columns import as_frame, counts
from bayesest.data.table import Table
from bayesest.families.base import Vector
from bayesest.families.binomial import Binomial
from bayesest.families.shares import Shares


class Multinomial(Vector, Shares):
    """Rows of counts, with a column for each category. A single list is one row.

    Parameters
    ----------
    p : prior or sequence of float, optional
        The categories' probabilities. A Dirichlet prior is conjugate.

    Examples
    --------
    >>> be.Multinomial().fit([[3, 1, 0], [1, 1, 2]]).ml["p"].tolist()
    [0.5, 0.25, 0.25]
    """

    axis = ("category",)
    support = COUNTS

    def __init__(self, p: Any = None) -> None:
        super().__init__({"p": p})

    def frame_of(self, data: Any, like: Table | None) -> pd.DataFrame:
        frame = as_frame(
            [data] if isinstance(data, Mapping) and all(map(np.isscalar, data.values())) else data
        )
        return frame.T if frame.shape[1] == 1 else frame

    def numbers(self, frame: pd.DataFrame, like: Sample | None) -> Sample:
        sample = super().numbers(frame, like)
        if like is None and (frame.shape[1] < 2 or not sample.y.any()):
            raise DataError("Multinomial needs two or more categories, and a count above zero.")
        return replace(sample, given={"n": sample.y.sum(-1)})

    def encode_new(self, data: Any, table: Table, sample: Sample, response: bool) -> tuple[Sample, Any]:
        """With no response, the data are one number of trials: by default, the median of those fitted."""
        if response:
            return super().encode_new(data, table, sample, response)
        n = counts(
            as_frame(np.ceil(np.median(sample.given["n"])) if data is None else data).iloc[:, 0], "trials", 1
        )
        if len(n) != 1:
            raise DataError("Multinomial predicts for one number of trials at a time.")
        return replace(sample.select(slice(1)), given={"n": n[None]}), None

    def template(self, n: int, truth: Mapping[str, Any], design: Any) -> Sample:
        """The design gives each row's number of trials, by default one."""
        trials = 1.0 if design is None else counts(as_frame(design).iloc[:, 0], "trials", 1)
        return replace(super().template(n, truth, None), given={"n": np.resize(trials, (1, n))})

    def distribution(self, args: Tensors) -> Tensor:
        return pm.Multinomial.dist(pt.cast(args["n"], "int64"), args["p"])

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        mean = args["n"][..., None] * args["p"]
        return mean, mean * (1 - args["p"])

    def components(self, args: Arrays) -> list[tuple[Family, Arrays]]:
        return [(Binomial(1), {"n": args["n"], "p": p}) for p in np.moveaxis(args["p"], -1, 0)]

    def reduce(self, sample: Sample) -> Arrays:
        constant = sample.sum_of(
            lambda part: special.gammaln(part.y.sum(-1) + 1) - special.gammaln(part.y + 1).sum(-1)
        )
        return {"count": sample.count, "totals": sample.total(sample.y), "constant": constant}

    def predictive(self, concentration: Array, given: Arrays) -> Any:
        return stats.dirichlet_multinomial(concentration, given["n"][0])
