"""Each observation's log density, at an estimate or as predicted from the others, and the errors of its sums."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from bayesest.core.arrays import Array

_ROUNDING = 1e-16
"""Log densities with less variance than this are equal but for rounding."""
_SURE = 0.1
"""A row that every draw finds this near certain, as an early censored one may be, sways nothing whatever its k."""
_LONG, _EVEN, _ALWAYS_SMOOTHED = 500, 1, 50
"""In long data, weights whose logs span little are left as they are, but for so many of a block's widest."""


@dataclass(frozen=True)
class Pointwise:
    """One fit's log densities, by row."""

    logs: Array
    weights: Array
    keys: pd.DataFrame
    """What tells the rows apart: the observation as ``y``, and whatever it was conditioned on."""
    pareto_k: float = np.nan
    """The worst row's, if they were left out by importance sampling."""

    @property
    def total(self) -> float:
        return self.weights @ self.logs

    @property
    def se(self) -> float:
        """Like ArviZ's, it allows for the estimated mean, and `paired_se` does not."""
        with np.errstate(invalid="ignore"):
            return _error_of_sum(self.logs, self.weights) / np.sqrt(1 - 1 / self.weights.sum())

    @np.errstate(invalid="ignore")
    def paired_se(self, other: "Pointwise") -> float:
        """The standard error of the difference in totals. NaN if the rows cannot be matched."""
        shared = [
            name
            for name in self.keys.columns.intersection(other.keys.columns)
            if name == "y" or np.array_equal(np.unique(self.keys[name]), np.unique(other.keys[name]))
        ]
        keys = self.keys[shared], other.keys[shared]
        if keys[0].equals(keys[1]) and np.array_equal(self.weights, other.weights):
            return _error_of_sum(self.logs - other.logs, self.weights)
        # The rows are in another order, or merged. Among rows with equal keys it does not matter which
        # is paired with which, so long as one of the fits gives them all the same density.
        groups = np.split(pd.concat(keys).groupby(shared).ngroup().to_numpy(), [len(self.keys)])
        (counts, means, scatter), (other_counts, other_means, other_scatter) = map(
            _by_group, (self, other), groups
        )
        if (
            not np.array_equal(counts, other_counts)
            or (np.minimum(scatter, other_scatter) > _ROUNDING * counts).any()
        ):
            return np.nan
        return _error_of_sum(means - other_means, counts, scatter.sum() + other_scatter.sum())


def _by_group(rows: Pointwise, groups: Array) -> tuple[Array, Array, Array]:
    """Each group's number of observations, mean log density, and sum of squares about that."""
    counts = np.bincount(groups, rows.weights)
    with np.errstate(invalid="ignore"):
        means = np.bincount(groups, rows.weights * rows.logs) / counts
        return counts, means, np.bincount(groups, rows.weights * (rows.logs - means[groups]) ** 2)


@np.errstate(invalid="ignore")
def _error_of_sum(values: Array, weights: Array, scatter: float = 0) -> float:
    return np.sqrt(scatter + weights @ (values - np.average(values, weights=weights)) ** 2)


def smoothed(logs: Array, total: float) -> tuple[Array, Array]:
    """Each row's leave-one-out log density and Pareto k. Weights with few values have no tail to smooth.

    These rows are some of a `total`.
    """
    log_weights, shapes = -logs, np.full(len(logs), np.nan)
    with np.errstate(all="ignore"):
        spans = np.ptp(logs, axis=1)
        is_even = (spans < min(_EVEN, np.sort(spans)[-_ALWAYS_SMOOTHED:][0])) & (total > _LONG)
        rows = np.flatnonzero(np.isfinite(spans) & ~is_even & (np.abs(logs).max(1) >= _SURE))
        lowest = np.partition(logs[rows], [0, 4], axis=1)
        if (rows := rows[lowest[:, 4] > lowest[:, 0]]).size:
            log_weights[rows], shapes[rows] = array_stats.psislw(logs[rows])
        return _log_sum(logs + log_weights) - _log_sum(log_weights), shapes


def _log_sum(logs: Array) -> Array:
    """By row, several times as fast as SciPy's."""
    top = np.nan_to_num(logs.max(1), posinf=0, neginf=0)
    return top + np.log(np.exp(logs - top[:, None]).sum(1))
