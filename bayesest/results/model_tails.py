"""Which moments of a user's model's values are infinite. Draws cannot tell where a moment only just diverges.

An order is that below which moments are finite.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
from scipy import special

from bayesest.builder.prior_moments import order_of, tail
from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError
from bayesest.core.threads import building_graphs
from bayesest.core.variables import Variable
from bayesest.inference.coordinates import natural_target
from bayesest.inference.model_priors import log_weight
from bayesest.inference.model_problem import ModelProblem
from bayesest.results.model_rows import ModelRows, random_streams
from bayesest.results.model_simulation import simulator

_FAR = np.array([1e50, 1e100])
"""Between these a power tail is a straight line in logs, and their squares do not overflow."""
_ROUNDING = 1e-3
"""A moment of exactly the tail's order is infinite, and orders are measured to within this."""
_REPLICATES = 100
"""Of the other variables and the data, at each point of a prior's tail."""
_SCORE = 1.5
"""The normal score of the quantile that gives the spread of those replicates."""
_SMALL_SHAPES = np.array([1e3, 1e5])
"""These many times nearer its end, a shape has its limiting effect, and is not yet rounded away in PyMC's densities."""
_SIZES = np.exp(np.arange(-20, 42, 0.4))
"""A positive variable's moments are summed over these, the largest of which is still a 64-bit count."""
_AGREEING = 0.1
"""Such a sum counts if its odd and even terms agree to this share, and its end terms are far smaller."""


def _log_density(rows: ModelRows, name: str, values: Array) -> Callable[[Array], Array] | None:
    """From a packed point to an observed variable's log density by value and element, if PyMC has that."""
    shape = (len(values), *rows.shapes[name])
    try:
        rv = rows.distribution(name, shape)
        logp = pm.logp(rv, values.reshape(-1, *[1] * (len(shape) - 1)), warn_rvs=False)
    except NotImplementedError:
        return None
    if random_streams([logp]):
        return None
    at = rows.function([logp])
    return lambda point: np.broadcast_to(at(point)[0], shape).reshape(len(values), -1)


def own_orders(rows: ModelRows, name: str, points: Array) -> Array:
    """By point and element of an observed variable, from the slope of its log density far out."""
    shape, far = rows.shapes[name], np.r_[_FAR, -_FAR]
    orders = np.full((len(points), np.prod(shape, dtype=int)), np.inf)
    if rows.element_axes(name) or "float" not in rows.variables[name].dtype:
        return orders
    if not (log_density := _log_density(rows, name, far)):
        return orders
    for found, point in zip(orders, points, strict=True):
        with suppress(ValueError):  # A point near an edge may not be valid.
            logs = log_density(point).reshape(2, 2, -1)
            slopes = (logs[:, 0] - logs[:, 1]) / np.log(_FAR[1] / _FAR[0])
            found[:] = np.fmin.reduce(slopes, initial=np.inf) - 1 - _ROUNDING
    return orders


def at_edges(problem: ModelProblem, point: Array) -> Array:
    """A draw, and then each value in turn at its lower end, where a shape may make tails heavier than in any draw."""
    lower = problem.supports[0][0]
    moved = np.arange(len(point)) == np.flatnonzero(np.isfinite(lower))[:, None]
    return np.vstack([point, np.where(moved, lower + 1e-6 * (point - lower), point)])


@np.errstate(all="ignore")
def prior_orders(problem: ModelProblem, draws: Array, design: Any) -> dict[str, Array]:
    """Under the prior that gave these draws: the order of each variable's values, and of their sd.

    Each variable in turn is taken into the tails of its prior, and all the others are simulated.
    """
    rows, names = ModelRows(problem, design, whole=False), list(problem.columns)
    orders = {name: np.full(2, np.inf) for name in (*names, *rows.variables)}
    densities = {}
    for name in rows.variables:
        with rows.working_on(name):
            points = np.vstack([draws[:_REPLICATES], at_edges(problem, draws[0])])
            orders[name][:] = own_orders(rows, name, points).min()
            if density := _positive_density(rows, name, draws[0]):
                densities[name] = density
    for v in (v for v in problem.variables if v.name not in problem.discrete):
        simulate = simulator(problem, [v], design, names)
        for fall, points in _tails(problem, v, draws):
            try:
                own = points[:, problem.columns[v.name]]
                near, far = (simulate(np.tile(point, (_REPLICATES, 1)), 0) for point in own)
                growths = {name: _growth(near[name], far[name]) for name in orders}
            except ModelError:  # NumPy refuses to draw counts beyond 64 bits.
                growths = dict.fromkeys(rows.variables, np.full(2, np.inf))
            for name, growth in growths.items():
                orders[name] = np.minimum(orders[name], order_of(growth, fall))
        for fall, points in _tails(problem, v, draws, bounds_only=True) if densities else ():
            for name, density in densities.items():
                orders[name] = np.minimum(orders[name], order_of(_summed_growth(density, points), fall))
    return {name: np.maximum.accumulate(each) for name, each in orders.items()}


def _tails(
    problem: ModelProblem, variable: Variable, draws: Array, bounds_only: bool = False
) -> Iterator[tuple[float, Array]]:
    """`tail` at each end of its heaviest element, with packed points."""
    at = problem.columns[variable.name]
    column = at.start + np.argmin([geometry.tail for geometry in problem.geometries[at]])
    low, middle, high = np.quantile(draws[:, column], [0.16, 0.5, 0.84])
    typical, moving = draws[np.abs(draws[:, column] - middle).argmin()], np.arange(problem.width) == column
    with building_graphs():
        own = problem.graph.total([problem.graph.log_priors[variable.name]]) + log_weight(problem)
    target = natural_target(problem, outputs=[own])

    def placed(values: Array) -> Array:
        return np.where(moving, values[:, None], typical)

    along = partial(tail, lambda x: target.values_at(placed(x))[:, 0], middle, (high - low) / 2)
    for end in (ends[0, column] for ends in problem.supports):
        if np.isfinite(end) or not bounds_only:
            for fall, values in along(end, _SMALL_SHAPES) if bounds_only else along(end):
                yield fall, placed(values)


def _positive_density(rows: ModelRows, name: str, point: Array) -> Callable[[Array], Array] | None:
    """`_log_density` at `_SIZES`, for a scalar variable that cannot be negative."""
    values = np.r_[-1, _SIZES].astype(float if "float" in rows.variables[name].dtype else int)
    if rows.element_axes(name) or not (log_density := _log_density(rows, name, values)):
        return None
    return (lambda at: log_density(at)[1:]) if np.isneginf(log_density(point)[0]).all() else None


def _summed_growth(log_density: Callable[[Array], Array], points: Array) -> Array:
    """`_growth` of the second moment, by quadrature. As a shape nears 0, it comes from values that are never drawn."""
    try:
        terms = np.exp([log_density(point) for point in points]) * _SIZES[:, None] ** 3
    except ValueError:  # A point in a tail may not be valid.
        return np.zeros((2, 2))
    odd, even, ends = terms[:, 1::2].sum(1), terms[:, ::2].sum(1), terms[:, [0, -1]].sum(1)
    resolved = ((np.abs(odd / even - 1) < _AGREEING) & (ends < _AGREEING**2 * even)).all(0)
    near, far = np.log(odd + even)
    return np.outer([0, 1], np.full(2, (far - near).max(initial=0, where=resolved)))


def _growth(near: Array, far: Array) -> Array:
    """How much the logs of two absolute moments (axis 0) grow, for some values and for their sd (axis 1).

    Sizes are taken to be lognormal above their median, since a growing scale has most effect on what is too rare
    to be drawn.
    """
    values = np.array([near, far], dtype=float).reshape(2, len(near), -1)
    sizes = np.nan_to_num(np.dstack([np.abs(values), values.std(2)]), nan=np.inf, posinf=np.inf)
    median, high = np.quantile(sizes, [0.5, special.ndtr(_SCORE)], axis=1, method="inverted_cdf")
    unit = np.where(median[0] > 0, median[0], np.fmax(high[0], 1))
    median, high = np.log(np.maximum([median, high], unit))
    [shift], [variance] = np.diff(median, axis=0), np.diff(((high - median) / _SCORE) ** 2, axis=0)
    growth = np.nan_to_num([shift + variance / 2, 2 * shift + 2 * variance], nan=np.inf)
    return np.column_stack([growth[:, :-1].max(1), growth[:, -1]])
