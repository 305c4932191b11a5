"""The binomial family."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.errors import ModelError
from bayesest.core.labels import are_positions, plain
from bayesest.core.sample import Sample
from bayesest.core.support import COUNTS, is_count
from bayesest.data.columns import as_frame, counts, find, require
from bayesest.data.table import Table, beside
from bayesest.families.base import Distribution
from bayesest.families.incomplete_functions import log_beta_ratio
from bayesest.families.special import log_choose, log_shares, log_ways, times
from bayesest.families.trials import Trials
from bayesest.priors.special import numeric


def _plain_index(index: pd.Index) -> pd.Index:
    """With labels that model text can hold."""
    return index if index.dtype.kind in "iuf" else pd.Index(plain(index))


class Successes(Distribution):
    """A family whose observations are successes out of `n` trials."""

    support, discrete = COUNTS, True
    n: Any
    _by_row: pd.Series | None

    def __init__(self, spellings: Mapping[str, Any], n: Any) -> None:
        by_row = pd.Series(n) if isinstance(n, Mapping | pd.Series) else None
        if not isinstance(n, str):
            n = n if by_row is None else by_row.to_numpy()
            n = numeric(f"{type(self).__name__}'s n", np.ravel(n) if np.ndim(n) == 2 else n, (0, 1))
            if not is_count(n, 1).all():
                raise ModelError(
                    f"{type(self).__name__}'s n must be whole numbers of at least 1, not {n.tolist()!r:.100}."
                )
        written = n
        if by_row is not None:
            by_row = pd.Series(n, _plain_index(by_row.index))
            if by_row.index.is_unique and not are_positions(by_row.index):
                written = by_row.to_dict()
        self._set(n=n, _by_row=by_row)
        super().__init__(spellings, n=written)

    def read(self, data: Any, **options: Any) -> Table:
        """Labelled numbers of trials are aligned with the rows, as weights are."""
        if self._by_row is None or not isinstance(data, pd.Series | pd.DataFrame):
            return super().read(data, **options)
        rows = pd.DataFrame(index=_plain_index(data.index))
        family: Any = type(self)
        return family(n=beside(rows, self._by_row, "n").to_numpy()).read(data, **options)

    def choose(self, frame: pd.DataFrame, column: Any) -> pd.DataFrame:
        if not isinstance(self.n, str) and not self.n.ndim:
            return super().choose(frame, column)
        trials = beside(frame, self.n, "n")
        chosen = super().choose(frame.drop(columns=trials.name) if isinstance(self.n, str) else frame, column)
        return chosen.assign(**{"trials" if trials.name in chosen else str(trials.name): trials.array})

    def numbers(self, frame: pd.DataFrame, like: Sample | None) -> Sample:
        sample = super().numbers(frame, like)
        n = (
            counts(frame.iloc[:, 1], "trials", 1)
            if frame.shape[1] > 1
            else np.broadcast_to(self.n, len(frame))
        )
        if like is None:
            require(frame.iloc[:, 0], sample.y[0] <= n, "there cannot be more successes than trials")
        return replace(sample, given={"n": n[None]})

    def encode_new(self, data: Any, table: Table, sample: Sample, response: bool) -> tuple[Sample, Any]:
        """With no response, the data are the numbers of trials: by default, those that were fitted."""
        if response:
            return super().encode_new(data, table, sample, response)
        frame = as_frame(np.unique(sample.given["n"]) if data is None else data)
        n = counts(frame[find(frame, self.n)] if frame.shape[1] > 1 else frame.iloc[:, 0], "trials", 1)
        return Sample(np.zeros((1, len(n))), given={"n": n[None]}), pd.Index(n.astype(int), name="n")

    def template(self, n: int, truth: Mapping[str, Any], design: Any) -> Sample:
        trials = (
            counts(beside(as_frame(design), self.n, "n"), "trials", 1) if isinstance(self.n, str) else self.n
        )
        return Sample(np.zeros((1, n)), given={"n": np.resize(trials, (1, n))})


class Binomial(Successes, Trials):
    """The number of successes in `n` trials, each with probability `p`.

    Parameters
    ----------
    n : int, sequence of int or str
        The number of trials: one for all, one per observation, or the name of a column.
        A Series is aligned with the data's index.
    p : prior or number, optional
        A Beta prior is conjugate.

    Examples
    --------
    >>> be.Binomial(n=[10, 30]).fit([3, 7]).ml
    {'p': 0.25}
    """

    def __init__(self, n: Any = None, p: Any = None) -> None:
        super().__init__({"p": p}, n)

    def distribution(self, args: Tensors) -> Tensor:
        return pm.Binomial.dist(pt.cast(args["n"], "int64"), args["p"])

    def log_density(self, args: Tensors, y: Tensor) -> Tensor:
        n, (success, failure) = args["n"], log_shares(args, "p")
        return pt.switch(
            (y >= 0) & (y <= n), log_ways(n, y) + times(y, success) + times(n - y, failure), -np.inf
        )

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        success, failure = map(pt.exp, log_shares(args, "p"))
        return log_beta_ratio(args["n"] - pt.floor(y), pt.floor(y) + 1, failure, success)

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        success, failure = map(pt.exp, log_shares(args, "p"))
        return log_beta_ratio(pt.floor(y) + 1, args["n"] - pt.floor(y), success, failure)

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        return args["n"] * args["p"], args["n"] * args["p"] * (1 - args["p"])

    def reduce(self, sample: Sample) -> Arrays:
        y, n = sample.y, sample.given["n"]
        constant = sample.sum_of(lambda part: log_choose(part.given["n"], part.y))
        return {
            "count": sample.count,
            "successes": sample.total(y),
            "failures": sample.total(n - y),
            "constant": constant,
        }
