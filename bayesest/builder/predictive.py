"""The distribution of a new observation: a mixture over parameter values, which may be just one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from bayesest.builder.family import Family
from bayesest.builder.observation import arguments, log_of
from bayesest.builder.quantiles import Mixture
from bayesest.core.arrays import Array, Arrays, chunks, distinct_rows, take_all
from bayesest.core.sample import Sample
from bayesest.core.support import MAX_INTEGER
from bayesest.core.threads import in_threads
from bayesest.inference.diagnostics import tail_orders
from bayesest.inference.problem import Posterior

MEASURES = ("mean", "median", "sd", "lb", "ub", "mean_lb", "mean_ub")
_BLOCK, _SUMMARY_BLOCK = 2**18, 2**20
_SAME_VALUE = 1e-12
"""An observation within this share of an exact fit's prediction equals it but for rounding."""


@dataclass(frozen=True)
class Predictive:
    """Methods take one data set's `given`, and work through its rows in blocks."""

    family: Family
    values: Arrays
    """Every parameter, with a leading draw axis."""
    exact: Posterior | None = None
    """A closed form, used in place of the draws where it has what is needed."""

    @property
    def draws(self) -> int:
        return max(map(len, self.values.values()))

    def thinned(self, most: int) -> "Predictive":
        return replace(
            self, values={name: value[:: -(-self.draws // most)] for name, value in self.values.items()}
        )

    @np.errstate(all="ignore")
    def moments(self, given: Arrays) -> tuple[Array, Array]:
        """The mean and the variance of each draw and row."""
        return self.family.moments(arguments(self.family, self.values, given))

    def _closed(self, given: Arrays) -> Any:
        return self.exact.predictive(given) if self.exact and self.exact.predictive else None

    def evaluate(self, what: str, new: Sample, possible: Array) -> Array:
        """The log ``"density"`` or the ``"cdf"`` at one data set's rows, of which some are `possible` values."""
        y, result = new.y[0], np.full(new.rows, -np.inf)
        if what == "cdf":
            possible, result = (
                np.abs(y) < (MAX_INTEGER if self.family.discrete else np.inf),
                (y > 0).astype(float),
            )
            new = replace(new, y=np.floor(new.y)) if self.family.discrete else new
        if not possible.any():
            return result
        new = new if possible.all() else new.select(possible)
        method = "cdf" if what == "cdf" else "logpmf" if self.family.discrete else "logpdf"
        with np.errstate(all="ignore"):
            if closed := getattr(self._closed(new.given), method, None):
                result[possible] = np.ravel(closed(new.y[0]))
            else:
                logs = self._average(what, new.y[0], new.given)
                result[possible] = np.exp(logs) if what == "cdf" else logs
        return result

    def _average(self, what: str, y: Array, given: Arrays) -> Array:
        result = np.empty(len(y))
        for rows in chunks(len(y), self.draws * y[0].size, _BLOCK):
            args = arguments(self.family, self.values, _select(given, rows))
            logs = log_of(what, self.family, args, y[None, rows])  # type: ignore[arg-type]
            if self.draws == 1 and not self.family.discrete and y.ndim == 1:
                logs = _point_masses(what, *self.family.moments(args), y[rows], logs)
            result[rows] = special.logsumexp(logs, axis=0) - np.log(len(logs))
        return result

    def summary(self, given: Arrays, count: int, prob: float) -> Array:
        """The `MEASURES`, for each of `count` rows and, if an observation is a vector, each of its elements."""
        levels = np.array([0.5, (1 - prob) / 2, (1 + prob) / 2])
        closed = self._closed(given)
        if self.exact and hasattr(closed, "ppf"):
            median, lb, ub = closed.ppf(levels[:, None])
            curve = self.exact.curve(given).ppf(levels[1:, None]) if self.exact.curve else [np.nan] * 2
            return np.column_stack(np.broadcast_arrays(closed.mean(), median, closed.std(), lb, ub, *curve))
        distinct, position = distinct_rows(given, count)

        def parts(rows: slice) -> list[tuple[Family, Arrays]]:
            args = arguments(self.family, self.values, _select(given, distinct[rows]))
            return self.family.components(args) or [(self.family, args)]

        def summarise(rows: slice) -> Array:
            return np.stack([_summary(*part, rows.stop - rows.start, levels) for part in parts(rows)], 1)

        cost = self.draws * (len(parts(slice(1))) if len(distinct) > 1 else 1)
        blocks = in_threads(summarise, [*chunks(len(distinct), cost, _SUMMARY_BLOCK)])
        return np.concatenate(blocks)[position].reshape(-1, len(MEASURES))


def _select(given: Arrays, rows: Array | slice) -> Arrays:
    return {name: array[:, rows] for name, array in given.items()}


def _point_masses(what: str, mean: Array, variance: Array, y: Array, logs: Array) -> Array:
    """An exact fit predicts one value, which PyMC's densities do not allow for."""
    if what == "density":
        certain = np.where(np.isclose(y, mean, rtol=_SAME_VALUE, atol=0), np.inf, -np.inf)
    else:
        certain = np.where(y >= mean, 0, -np.inf)
    return np.where(variance == 0, certain, logs)


def _ranked(values: Array, low: int, high: int) -> tuple[Array, Array]:
    """Two order statistics of each row. NumPy finds them five times as fast one after the other as together."""
    values = np.partition(values, low, axis=1)
    lower = values[:, low].copy()
    values[:, low:].partition(high - low, axis=1)
    return lower, values[:, high]


@np.errstate(all="ignore")
def _summary(family: Family, args: Arrays, count: int, levels: Array) -> Array:
    mixture = Mixture.over_draws(family, args)
    mean, sd = (np.broadcast_to(x, count) for x in mixture.moments)
    means = mixture.own_moments[0]
    curve = _ranked(means, *np.round(levels[1:] * (means.shape[1] - 1)).astype(int))
    found = np.tile(mean.astype(float), (3, 1))
    certain = (sd == 0) | (np.isinf(mean) & (means.shape[1] == 1))
    if (rows := np.flatnonzero(~certain)).size:
        if certain.any():
            mixture = Mixture(family, take_all(mixture.args, rows))
        turn = mean[rows] if family.circular else 0
        if name := family.circular:  # Cut the circle opposite the mean.
            mixture = Mixture(family, mixture.args | {name: mixture.args[name] - mean[rows, None]})
        found[:, rows] = turn + mixture.quantiles(len(rows), levels)
    median, lb, ub = found
    if family.wild_mean:
        orders = tail_orders(means.T)
        mean, sd = np.where(orders > 1, mean, np.nan), np.where(orders > 2, sd, np.nan)
    return np.column_stack(np.broadcast_arrays(mean, median, sd, lb, ub, *curve))
