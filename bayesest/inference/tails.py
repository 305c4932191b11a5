"""Follow a posterior into its tails, where no draw goes, to see which means exist.

Each coordinate in turn is walked outwards while the others are maximised over. Laplace's method
(Tierney and Kadane, 1986) then gives its marginal density along the way.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesest.core.arrays import Array, over_batch
from bayesest.inference.coordinates import Coordinates
from bayesest.inference.newton import maximize
from bayesest.inference.problem import Guard
from bayesest.inference.target import Target

_LOG_REACH = np.arange(0, 13, 2.0)
"""A tail is followed until the parameter has grown by e to these powers."""
_DOUBLINGS = np.array([1, 2, 4, 8, 16.0])
_STEEP = 5
"""A tail that falls faster than this power where it was last seen is taken to go on falling."""
_NO_MASS, _MAX_DROP = 1000, 3000
"""This far below the mode's log density the mass, and its second moment, are negligible over any range of floats."""
GROWING = 0.5
"""A size whose log rises by less than this in a step is bounded, or grows slower than any power."""
_ROUNDING = 0.03
"""Orders are measured to about this, and a moment of exactly that order is infinite."""
_BESIDE = 0.01
"""The density at a guard is taken this share of its value inside it."""
BEYOND_DRAWS = 6
"""A value this many sds from the centre is too rare for draws to weigh."""
_ROUGH, _MOST_STEPS = 1e-4, 40
"""A point on a path is needed only to this many squared sds, and starts near enough for this many Newton steps."""
_HALVING = 0.7
"""A rate of decay that shrinks below this share of itself in a step counts as halving."""
_COLLAPSING = 3
"""An order that still shrinks by this factor in a step is on its way to 0."""


class Path(NamedTuple):
    """The way along a tail, with the axes (row, step, ...)."""

    densities: Array
    """The log marginal density: -inf where it vanishes, and NaN where the other coordinates have no maximum."""
    points: Array
    roots: Array
    """Of the other coordinates' covariance."""

    def bases(self, along: Array) -> Array:
        """For proposals that are as wide as the posterior across the path, and have the sds `along` it."""
        spans = np.nan_to_num(np.concatenate([self.roots, along[..., None]], axis=3))
        return np.linalg.qr(spans.mT, mode="r").mT


def marginal_path(
    target: Target,
    rows: Array,
    centre: Array,
    basis: Array,
    index: Array,
    offsets: Array,
    depth: float = _MAX_DROP,
) -> Path:
    """Move each row's coordinate `index` by its `offsets`, and maximise over the others, down to a `depth`."""
    pinned = np.broadcast_to(np.arange(centre.shape[1]) == np.reshape(index, (-1, 1)), centre.shape)
    densities, points = np.full(offsets.shape, -np.inf), np.empty((*offsets.shape, centre.shape[1]))
    roots = np.zeros((*points.shape, centre.shape[1]))
    point, basis, live = centre.copy(), basis.copy(), np.arange(len(rows))
    lowest = target.logp(centre[:, None], rows)[:, 0] - depth
    before = centre
    for step, offset in enumerate(offsets.T):
        trend, before = np.where(target.curved & ~pinned, point - before, 0), point
        point = np.where(pinned, centre + offset[:, None], point)
        if live.size:
            # Where standing still is hopeless, a scale or a shape may keep up by moving as it last did.
            onward = np.where(trend == 0, point, (point + trend).clip(target.floor, target.ceiling))
            starts = np.stack([point, onward], axis=1)[live]
            still, moved = target.logp(starts, rows[live]).T
            point[live] = starts[np.arange(live.size), 1 * (~(still > lowest[live]) & (moved > still))]
            search = rows[live], point[live], basis[live], pinned[live]
            found = maximize(target, *search, _ROUGH, _MOST_STEPS, needed=lambda _: lowest[live])  # noqa: B023
            point[live], basis[live], roots[live, step] = found.point, found.basis, found.root
            with np.errstate(all="ignore"):
                covariance = found.root @ found.root.mT + pinned[live, None] * np.eye(point.shape[1])
                density = found.logp + np.linalg.slogdet(covariance)[1] / 2
            going = found.logp > lowest[live]
            densities[live, step] = np.where(found.converged, density, np.where(going, np.nan, -np.inf))
            live = live[going]
        points[:, step] = point
    return Path(densities, points, roots)


def last_known(known: Array) -> Array:
    """The last step along axis 1 that is `known`, or the very last if none is."""
    return known.shape[1] - 1 - known[:, ::-1].argmax(1)


def at_step(values: Array, step: Array) -> tuple[Array, Array]:
    """The values along axis 1 just before this step, and at it."""
    before, final = (np.take_along_axis(values, np.maximum(at, 0)[:, None], 1) for at in (step - 1, step))
    return before[:, 0], final[:, 0]


@np.errstate(all="ignore")
def mass_falls(target: Target, centre: Array, basis: Array, index: Array, sign: Array, grows: Array) -> Array:
    """For each coordinate and direction, the power of the parameter at which the mass falls far out. NaN if unknown.

    A parameter that `grows` may be one whose likelihood falls only as a power of its log. The fall
    then halves as that log doubles, and the limit is taken by Richardson's extrapolation.
    """
    if not (count := len(index)):
        return np.empty(0)
    curved = target.curved[index, None]
    room = np.where(sign > 0, target.ceiling[index] - centre[index], centre[index] - target.floor[index])
    logs = np.minimum(np.where(curved, 2, 1) * _DOUBLINGS, room[:, None])  # No search goes beyond these ends.
    reach = np.where(curved, logs, np.linalg.norm(basis[index], axis=1)[:, None] * np.exp(logs))
    centres, bases = np.tile(centre, (count, 1)), np.tile(basis, (count, 1, 1))
    rows = np.zeros(count, dtype=int)
    density = marginal_path(target, rows, centres, bases, index, sign[:, None] * reach, _NO_MASS).densities
    falls = -np.diff(density + np.where(curved, 0, logs)) / np.diff(logs)
    falls[np.diff(logs) < _DOUBLINGS[0]] = np.nan  # A step that an end cut short shows only rounding.
    falls[np.isneginf(density[:, 1:])] = np.inf
    before, final = at_step(falls, last := last_known(~np.isnan(falls)))
    halving = grows & curved[:, 0] & (last > 1) & (final + 1 < _HALVING * (before + 1)) & (before < np.inf)
    settled = (last > 1) | (final > _STEEP)
    return np.select([halving, settled], [-1, final], np.nan) - _ROUNDING


class Tails(NamedTuple):
    """Each member's paths down and up every coordinate. They serve any function of the values."""

    centres: Array
    """The values at each member's mode."""
    values: Array
    """With the axes (path, step, column)."""
    falls: Array
    """Of the log of the mass, from each step to the next."""


@np.errstate(all="ignore")
def follow(target: Target, members: Array, centres: Array, bases: Array) -> Tails:
    each, index, side = np.indices((*centres.shape, 2)).reshape(3, -1)
    curved, rows, sign = target.curved[index, None], members[each], 2 * side[:, None] - 1
    sds = np.linalg.norm(bases[each, index], axis=1)[:, None]
    reach = np.where(curved, _LOG_REACH, sds * np.exp(_LOG_REACH))
    density, points, _ = marginal_path(target, rows, centres[each], bases[each], index, sign * reach)
    falls = -np.diff(density + np.where(curved, 0, np.log(reach)))
    return Tails(target.values(centres[:, None], members)[:, 0], target.values(points, rows), falls)


@np.errstate(all="ignore")
def moment_orders(tails: Tails, function: Callable[[Array], Array], own_orders: Array) -> Array:
    """For each member and each column of a function of the values, the order below which its moments are finite.

    That is the power at which the mass falls against the function's size, at the end of the worst path.
    No parameter's tail counts as lighter than its `own_orders` say.
    """
    centres, values, fall = tails
    size = len(values) // len(centres) // 2
    each, index, _ = np.indices((len(centres), size, 2)).reshape(3, -1)
    # Another column may leap while it settles. With tied columns, any may be the one that is walked.
    walked = np.eye(size, dtype=bool)[index, None] if values.shape[2] == size else True
    grows = ((growth := _growth(values)) > GROWING) & walked
    fall = np.minimum(fall, np.where(grows, own_orders[each, None] * growth, np.inf).min(2))
    along = over_batch(function, values)
    middle = function(centres)
    middle = np.nan_to_num(middle, posinf=0, neginf=0)[each, None]
    growth = _growth(np.abs(middle) + np.abs(along - middle))  # Passing through 0 must not look like a leap.
    orders = np.where(growth > GROWING, fall[..., None] / growth, np.inf)
    # Judge at the last step at which both are known. An order that is still collapsing there goes to 0.
    orders = np.where(np.isnan(growth + fall[..., None]), np.nan, orders)
    before, final = at_step(orders, last := last_known(~np.isnan(orders)))
    # A linear function that is only now outgrowing its constant term seems to collapse, and then settles.
    earlier, grown = at_step(growth, last)
    linear = (grown > GROWING) & (grown < _LOG_REACH[1] + _ROUNDING)
    collapsing = (_COLLAPSING * final * np.where(linear, grown / earlier, 1) < before) & (before < np.inf)
    by_path = np.where(collapsing, 0, final).reshape(len(centres), 2 * size, -1)
    return np.fmin.reduce(by_path, axis=1, initial=np.inf) - _ROUNDING


def _growth(values: Array) -> Array:
    """How much the log of the size rises at each step along axis 1. NaN where it overflows, or leaves 0."""
    growth = np.diff(np.log(np.abs(np.where(np.isinf(values), np.nan, values))), axis=1)
    return np.where(growth == np.inf, np.nan, growth)


@np.errstate(all="ignore")
def rests_on(guard: Guard, coordinates: Coordinates, target: Target, centre: Array, basis: Array) -> Array:
    """Whether a parameter's density next to a guard is still half of its mode's: that of its log, if it is positive."""
    problem, index, rows = coordinates.problem, coordinates.index(guard.column), np.arange(len(centre))
    values = np.repeat(target.values(centre[:, None], rows), 2, axis=1)
    values[:, 1, guard.column] = guard.at - guard.side * _BESIDE * np.abs(guard.at)
    offset = (coordinates.of(values[:, 1]) - centre)[:, index]
    density = marginal_path(
        target, rows, centre, basis, index, np.column_stack([0 * offset, offset])
    ).densities
    x, lower, upper = values[..., guard.column], coordinates.lower[:, [index]], coordinates.upper[:, [index]]
    density -= np.log(x - lower) + np.where(np.isfinite(upper), np.log(upper - x), 0)
    top, edge = (density + (np.log(x) if problem.domains[0][guard.column] == 0 else 0)).T
    return edge - top > np.log(0.5)
