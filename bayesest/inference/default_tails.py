"""Whether a posterior moment rests on the tail of a default prior, which the user did not choose."""

import numpy as np
from scipy import special

from bayesest.core.arrays import Array
from bayesest.core.errors import listed
from bayesest.inference.coordinates import Coordinates
from bayesest.inference.draws import PosteriorDraws
from bayesest.inference.importance import LocalModes
from bayesest.inference.shoulders import SHAPE_STEP, shape_walk
from bayesest.inference.tails import BEYOND_DRAWS, marginal_path
from bayesest.inference.target import Target

_STILL_MOVING = 1.1
"""A column whose shift grows by less than this factor in the last step along a tail has settled."""
_DEFAULT_REACH = 4
"""A Normal default, even made wider, has next to no mass beyond this many of its sds."""
_WIDER = 1.5
_MOST_SHIFT = 0.1
"""A default prior decides a moment if, made `_WIDER`, it moves that by this many posterior sds."""
_LINEAR = 0.01
"""Values are linear in the coordinates over this many sds."""


def _orders(mean_shift: Array, variance_shift: Array) -> Array:
    """1 where a wider default moves the mean too far, 2 where it so moves the sd, else infinity."""
    return np.select([mean_shift > _MOST_SHIFT, variance_shift > 2 * _MOST_SHIFT], [1, 2], np.inf)


@np.errstate(all="ignore")
def orders_under_default(
    target: Target, centre: Array, basis: Array, index: int, column: int, mu: Array, sigma: Array
) -> Array:
    """By member and column, the `_orders` that one default prior leaves.

    The prior of `column` is Normal in coordinate `index`, which is the value or its log, with this `mu` and `sigma`.
    """
    if target.curved[index]:
        reaches = [np.minimum(2 * (_WIDER * sigma) ** 2, target.ceiling[index] - centre[:, index])]
    else:
        reaches = [sign * (_DEFAULT_REACH * sigma + np.abs(centre[:, index] - mu)) for sign in (-1, 1)]
    mean, variance = np.sum([_shifts(target, centre, basis, index, column, mu, sigma, x) for x in reaches], 0)
    return _orders(mean, variance)


def _shifts(
    target: Target,
    centre: Array,
    basis: Array,
    index: int,
    column: int,
    mu: Array,
    sigma: Array,
    reach: Array,
) -> Array:
    """How far a wider default moves each mean, in sds, and each variance, in its own size, along one tail."""
    rows, sd = np.arange(len(centre)), np.linalg.norm(basis[:, index], axis=1)
    steps = np.geomspace(2 * sd, np.maximum(np.abs(reach), BEYOND_DRAWS * sd), 5).T
    offsets = np.copysign(np.column_stack([np.zeros(len(rows)), steps]), np.reshape(reach, (-1, 1)))
    density, points, roots = marginal_path(target, rows, centre, basis, index, offsets)
    gain = (1 - _WIDER**-2) / 2 * ((centre[:, [index]] + offsets - mu[:, None]) / sigma[:, None]) ** 2
    added = density - density[:, :1] + gain + np.log(-np.expm1(-gain))
    widths = np.abs(np.gradient(offsets, axis=1)) / (np.sqrt(2 * np.pi) * sd[:, None])

    roots[:, 0] = basis
    values, spreads = _linearised(target, rows, points, roots)
    shifts = np.abs(values - values[:, :1])
    distances = np.stack([shifts, np.hypot(shifts, spreads)])[:, :, 1:] / spreads[:, :1]
    # Another column that only settles at a nearby limit, as on a plateau, owes little to the prior.
    follows = shifts[:, -1:] > np.maximum(_STILL_MOVING * shifts[:, -2:-1], spreads[:, :1])
    counted = (distances > BEYOND_DRAWS) | follows | (np.arange(values.shape[2]) == column)
    mean, variance = (
        np.nansum(widths[:, 1:, None] * np.exp(added[:, 1:, None] + order * np.log(distance)), axis=1)
        for order, distance in enumerate(np.where(counted, distances, 0), 1)
    )
    return np.array([mean, variance])


def _linearised(target: Target, rows: Array, points: Array, roots: Array) -> tuple[Array, Array]:
    """The values at points with the axes (row, step, coordinate), and their sds by the delta method."""
    count, steps, dimension = points.shape
    beside = (points[:, :, None] + _LINEAR * roots.mT).reshape(count, -1, dimension)
    values = target.values(points, rows)
    changes = target.values(beside, rows).reshape(count, steps, dimension, -1) - values[:, :, None]
    return values, np.linalg.norm(changes, axis=2) / _LINEAR


@np.errstate(all="ignore")
def _shape_orders(target: Target, modes: LocalModes, index: int, mu: Array, sigma: Array) -> Array:
    """The `_orders` of a shape with a Normal default.

    The other parameters converge as it grows, so they hardly depend on the default.
    """
    points, _, masses = shape_walk(target, modes, index)
    shapes = points[..., index]
    gain = (1 - _WIDER**-2) / 2 * ((shapes - mu[:, None]) / sigma[:, None]) ** 2
    weights = special.softmax([masses, masses + gain], axis=2)
    means = (weights * shapes).sum(2)
    variances = (weights * (shapes - means[..., None]) ** 2).sum(2) + (SHAPE_STEP / 2) ** 2
    shift, growth = np.abs(means[1] - means[0]) / np.sqrt(variances[0]), variances[1] / variances[0] - 1
    return _orders(shift, growth)


def judge_defaults(
    found: PosteriorDraws, coordinates: Coordinates, target: Target, modes: LocalModes
) -> None:
    """Count as infinite each moment that the tail of a default prior would decide."""
    problem, around = coordinates.problem, (target, modes.centres[:, 0], modes.bases[:, 0])
    names, deciding = np.array(problem.scalar_names()), np.zeros(found.orders.shape, dtype=bool)
    for column, prior in problem.default_priors.items():
        if column in problem.levelling and not target.curved[index := coordinates.index(column)]:
            orders = np.full(found.orders.shape, np.inf)
            orders[:, column] = _shape_orders(target, modes, index, *prior)
        else:
            orders = orders_under_default(*around, coordinates.index(column), column, *prior)
        found.orders, deciding[:, column] = np.minimum(found.orders, orders), (orders <= 1).any(1)
    for row in np.flatnonzero(deciding.any(1)):
        found.no_mean[row] = (
            f"The data leave {listed(names[found.orders[row] <= 1])} so long a tail that the default prior "
            f"would decide its mean. Use the median and the interval, or give {listed(names[deciding[row]])} a prior."
        )
