"""New observations of a user's model: a mixture over parameter values, which may be just one."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from pymc.distributions.moments.means import mean as mean_of
from pymc.exceptions import UndefinedMomentException
from scipy import special, stats

from bayesest.builder.predictive import MEASURES
from bayesest.core.arrays import Array, Tensor
from bayesest.core.errors import DataError, ModelError, listed
from bayesest.core.options import within_memory
from bayesest.inference import bands
from bayesest.inference.coordinates import ROUGH_INFINITY
from bayesest.inference.diagnostics import tail_orders
from bayesest.results.model_rows import ModelRows, random_streams
from bayesest.results.model_tails import at_edges, own_orders
from bayesest.results.record import Record
from bayesest.results.summaries import warn_of_infinite

_MOST_REPLICATES, _LEAST_REPLICATES, _BUDGET = 200_000, 4000, 10**7
"""Replicates of each row, and of all rows together. A 95% limit's error is then from 0.006 to 0.04 sd."""
_MOST_LIMITS = 1000
"""A user's model gives all its rows at once, so ML limits for the mean cost the square of their number."""
_NODES = np.linspace(-8, 8, 65)
"""Normal scores at which a quantile function is integrated. Beyond them a level rounds to 1."""


def _points(record: Record, estimator: str) -> Array | None:
    if (packed := record.predicting(estimator)) is None:
        record.warn_of_no_prediction(estimator)
        return None
    return np.where(packed == np.inf, ROUGH_INFINITY, packed)[:, : record.problem.width]


def evaluate(record: Record, what: str, x: Any, estimator: str) -> Any:
    """The log ``"density"`` or the ``"cdf"`` of each row. Several variables have their joint density."""
    problem = record.require_problem()
    names = list(ModelRows(problem).variables)
    if len(names) == 1 and not (isinstance(x, Mapping) or hasattr(x, "columns")):
        x = {names[0]: x}
    rows, terms = ModelRows(problem, x), []
    if not (given := [name for name in names if name in rows.given]):
        raise DataError(f"Give new values of {listed(names)}, by name.")
    if what == "cdf" and (len(given) > 1 or rows.element_axes(given[0])):
        raise ModelError("A cdf is of one variable, whose observations are single numbers.")
    with rows.working_on(listed(given)):
        shapes = {rows.given[n].shape[: rows.given[n].ndim - rows.element_axes(n)] for n in given}
        if len(shapes) > 1:
            raise DataError(f"{listed(given)} have different numbers of rows. Give them one at a time.")
        [shape] = shapes
        for name in given:
            axes = rows.element_axes(name)
            size = (1,) * (len(rows.shapes[name]) - axes - len(shape)) + shape
            y = rows.given[name].reshape(size + rows.given[name].shape[len(shape) :])
            terms.append(_log_of(what, rows.distribution(name, size), y, axes))
        if random_streams(terms):
            raise DataError(f"{listed(given)} depends on another observed variable. Give its values too.")
        if (points := _points(record, estimator)) is None:
            return np.full(shape, np.nan)[()]
        at, total = rows.function([sum(terms)]), np.full(shape, -np.inf)
        for point in points:
            total = np.logaddexp(total, at(point)[0].reshape(shape))
    total = total - np.log(len(points))
    return (np.exp(total) if what == "cdf" else total)[()]


def _log_of(what: str, rv: Tensor, y: Array, axes: int) -> Tensor:
    """PyMC's log density or log CDF, also at values that the variable's type cannot hold."""
    value = y if "float" in rv.dtype else np.floor(y)
    held = np.abs(y) < (np.inf if "float" in rv.dtype else 2**53)
    value = np.where(held, value, 0).astype(rv.dtype)
    if what == "cdf":
        return pm.math.where(held, pm.logcdf(rv, value, warn_rvs=False), np.where(y > 0, 0, -np.inf))
    possible = (value == y).all(tuple(range(y.ndim - axes, y.ndim)))
    return pm.math.where(possible, pm.logp(rv, value, warn_rvs=False), -np.inf)


def predict(record: Record, new: Any, estimator: str) -> pd.DataFrame:
    rows, points, tables = ModelRows(record.require_problem(), new), _points(record, estimator), {}
    for name in rows.predicted:
        table = pd.DataFrame(np.nan, _index(rows, name, new), list(MEASURES))
        if points is not None:
            with rows.working_on(name):
                table[:] = _summary(record, rows, name, points, estimator)
        tables[name] = table
    if len(tables) > 1:
        flat = {name: each.set_axis(each.index.to_flat_index()) for name, each in tables.items()}
        table = pd.concat(flat, names=["variable", "row"])
    if points is not None:
        warn_of_infinite(table, "fit.derive()")
    return table


def _index(rows: ModelRows, name: str, new: Any) -> pd.Index:
    shape = rows.shapes[name]
    axes = [
        pd.Index(labels, tupleize_cols=False) for labels in rows.problem.variable(name, shape).axes.values()
    ]
    if axes and rows.given:  # The model's labels are those of the fitted rows.
        is_frame = isinstance(new, pd.DataFrame) and len(new) == shape[0]
        axes[0] = new.index if is_frame else pd.RangeIndex(shape[0])
    return pd.MultiIndex.from_product(axes) if len(axes) > 1 else axes[0] if axes else pd.RangeIndex(1)


def _summary(record: Record, rows: ModelRows, name: str, points: Array, estimator: str) -> Array:
    """The `MEASURES` of each element of a variable."""
    shape, prob = rows.shapes[name], record.settings.ci_prob
    size, count = shape[: len(shape) - rows.element_axes(name)], math.prod(shape)
    levels = np.array([0.5, (1 - prob) / 2, (1 + prob) / 2])
    rng = np.random.default_rng([record.settings.random_seed, 3])

    def on_rows(build: Callable[[Tensor], Tensor], *lead: int) -> Callable[[Array], Array] | None:
        """A function of the distribution, if PyMC has it and nothing else has to be drawn first."""
        with suppress(NotImplementedError, UndefinedMomentException):
            if not random_streams([output := build(rows.distribution(name, (*lead, *size)))]):
                at = rows.function([output])
                return lambda point: np.broadcast_to(at(point)[0], (*lead, *shape)).reshape(*lead, count)
        return None

    def column(values: Array) -> Array:
        return values.reshape(-1, *[1] * len(shape))

    rv = rows.distribution(name, size)
    smooth, mean = "float" in rv.dtype and size == shape, on_rows(mean_of)
    grid = np.r_[levels, special.ndtr(_NODES)]
    exact = (
        smooth
        and len(points) == 1
        and on_rows(lambda rv: pm.icdf(rv, column(grid), warn_rvs=False), len(grid))
    )
    # PyMC's quantiles of some truncated distributions are NaN.
    if exact and not np.isnan(quantiles := exact(points[0])).any():
        (median, lb, ub), values = np.split(quantiles, [len(levels)])
        weights, orders = special.softmax(stats.norm.logpdf(_NODES)), np.full(count, np.inf)
    else:
        total = int(np.clip(_BUDGET // count, _LEAST_REPLICATES, _MOST_REPLICATES))
        redraws_parents = len(random_streams([rv])) > 1 and not mean
        repeated = points.repeat(-(-_LEAST_REPLICATES // len(points)) if redraws_parents else 1, axis=0)
        each = -(-total // len(repeated))
        within_memory("The replicates", each * len(repeated) * count, "Predict fewer rows at a time.")
        draw = rows.function([rows.distribution(name, (each, *size))])
        values = np.concatenate([draw(point, rng)[0].reshape(each, count) for point in repeated], dtype=float)
        median, lb, ub = np.quantile(values, levels, axis=0, method="inverted_cdf")
        weights, orders = np.full(len(values), 1 / len(values)), tail_orders(values)

    means = np.array([mean(point) for point in points]) if mean else np.full((1, count), np.nan)
    centre = means.mean(0) if mean else weights @ values
    sd = np.sqrt(weights @ (values - centre) ** 2)
    curve = np.quantile(means, levels[1:], axis=0) if estimator == "bayes" else np.full((2, count), np.nan)
    if estimator == "ml" and mean and count <= _MOST_LIMITS:
        curve = _curve_limits(record, mean, count)
    own = own_orders(
        rows, name, np.vstack([points, at_edges(record.problem, points[0])]) if len(points) > 1 else points
    )
    orders = np.minimum(orders, own.min(0))
    curve = np.where(np.median(own[: len(points)], axis=0) > 1, curve, np.nan)
    if len(points) > 1:
        orders = np.minimum(orders, _mixed_orders(record, rows.function([rv]), mean, count))
    return np.column_stack(
        [np.where(orders > 1, centre, np.nan), median, np.where(orders > 2, sd, np.nan), lb, ub, *curve]
    )


def _curve_limits(record: Record, mean: Callable[[Array], Array], count: int) -> Array:
    def means(packed: Array, which: Array) -> Array:
        return np.take_along_axis(np.array([mean(point) for point in packed]), which, 1)

    if record.likelihood is not record.problem:  # The mean is a function of effects, which have no profile.
        return np.full((2, count), np.nan)
    return bands.limits(record.problem, record.estimates, means, count, record.settings.ci_prob)


def _mixed_orders(
    record: Record, draw: Callable[..., list], mean: Callable[[Array], Array] | None, count: int
) -> Array:
    """The order that the posterior's own tails allow: that of a row's size, as a function of the parameters."""

    def sizes(packed: Array) -> Array:
        found = np.full((len(packed), count), np.nan)
        for size, point in zip(found, packed[:, : record.problem.width], strict=True):
            with suppress(ValueError, OverflowError):  # NumPy refuses to draw at extreme values.
                drawn = draw(point, np.random.default_rng(0))[0].ravel()
                size[:] = np.abs(drawn) + (np.abs(mean(point)) if mean else 0)
        return found

    return record.derived_estimates(sizes, count, costly=True).orders[0]
