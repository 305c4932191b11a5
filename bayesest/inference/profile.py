"""Profile-likelihood limits: the extremes of each coordinate where the log-likelihood has dropped by a given amount.

`cutoff` is the root of twice that drop. A quick iteration finds most limits, and a safe one the rest.
"""

from collections.abc import Callable

import numpy as np

from bayesest.core.arrays import Array, apply, chunks, members
from bayesest.inference.newton import Maxima, Status, maximize
from bayesest.inference.target import Target

_QUICK_STEPS = 16
_FARTHEST = 2
"""Beyond this multiple of Wald's limit, the curvature at the maximum is too poor an approximation."""
_FARTHEST_LOG = 3
"""Likewise this far along a log or a logit, where a vanishing gradient may only be that of a plateau."""
SETTLED = 1e-4
"""A step of fewer sds than this leaves an error of about its square."""
_OFF_CENTRE = 0.01
"""Searches start this many sds aside, so that symmetry does not hold them on a saddle."""
UNFINISHED = 1e-3
"""A profile point that could still gain this much log-likelihood gives no limit."""
_AT_ESTIMATE = 1e-6
"""A discontinuity this near the estimate is the jump at the estimate itself."""
_NO_GAIN = 1e-9
"""A profile point is maximised to within this much log-likelihood."""
_INSIDE = np.arange(-20.0, 21, 2)
"""The logs and logits to which a coordinate may jump from the end of its range."""
_WALL = 1e3
"""A drop in the log-likelihood that is far beyond any cutoff."""
_FAR_LOG = 3
"""A profile that is level along a log or a logit, this far from the estimate, is near its asymptote."""
PLATEAU = 1e9
"""A profile that has not dropped this many sds out never will, and farther out it is lost in rounding."""
_AT_END = 1e-9
"""A log or a logit this near the stand-in for the end of its domain has reached it."""


@np.errstate(all="ignore")
def venzon_moolgavkar(
    target: Target, maxima: Maxima, rows: Array, direction: Callable[[Array, Array], Array], cutoff: Array
) -> tuple[Array, Array]:
    """Venzon and Moolgavkar's (1988) iteration with the curvature held at the maximum's, at one gradient a step.

    `direction` gives the whitened gradient of each quantity to raise. Returns the points, and which settled.
    """
    count, size = len(rows), maxima.point.shape[1]
    root, lower, upper = (members(x, rows) for x in (maxima.root, target.lower, target.upper))
    point, settled, walked = maxima.point[rows], np.zeros(count, dtype=bool), np.zeros((count, size))
    live = np.flatnonzero((maxima.converged & ~maxima.held.any(1))[rows])
    logp, gradient = maxima.logp[rows], np.tile(_OFF_CENTRE * np.cos(np.arange(size)), (count, 1))
    for _ in range(_QUICK_STEPS):
        if not live.size:
            break
        ascent, drop = direction(live, point[live]), maxima.logp[rows[live]] - logp[live]
        length = np.sqrt((gradient[live] ** 2).sum(1) - 2 * drop + cutoff[rows[live]] ** 2)
        step = gradient[live] + ascent * (length / np.linalg.norm(ascent, axis=1))[:, None]
        point[live] += _times(root, live, step)
        walked[live] += step
        inside = ((point[live] > lower[live]) & (point[live] < upper[live])).all(1)
        inside &= np.linalg.norm(walked[live], axis=1) < _FARTHEST * cutoff[rows[live]]
        inside &= (np.abs(point[live] - maxima.point[rows[live]]) * target.curved < _FARTHEST_LOG).all(1)
        settled[live] = inside & (np.linalg.norm(step, axis=1) < SETTLED)
        if (live := live[inside & ~settled[live]]).size:
            values, gradients = _at(target, point[live], rows[live])
            logp[live], gradient[live] = values, _times(root.mT, live, gradients)
    return point, settled


def _times(matrices: Array, rows: Array, vectors: Array) -> Array:
    """Each row's matrix times its vector, without copying a matrix that they all share."""
    return vectors @ matrices[0].T if not matrices.strides[0] else apply(matrices[rows], vectors)


def _at(target: Target, points: Array, rows: Array) -> tuple[Array, Array]:
    if (rows == rows[0]).all():
        return tuple(x[0] for x in target.logp_and_gradient(points[None], rows[:1]))
    return target.logp_and_gradient_each(points, rows)


def coordinate_limits(target: Target, maxima: Maxima, indices: Array, cutoff: Array) -> Array:
    """The points at which each of these coordinates is least and most, with the axes (member, side, index, coordinate).

    A limit at the end of a domain has an infinite coordinate, and one that was not found is NaN.
    """
    count, size = maxima.point.shape
    rows, side, which = (grid.ravel() for grid in np.meshgrid(range(count), [-1, 1], indices, indexing="ij"))
    cutoff, ascent = np.broadcast_to(cutoff, count), side[:, None] * maxima.root[rows, which]
    points, settled = venzon_moolgavkar(target, maxima, rows, lambda live, _: ascent[live], cutoff)
    rest = np.flatnonzero(~settled)
    for part in chunks(len(rest), size**2, 2**22) if rest.size else ():
        at = rest[part]
        points[at] = _bracketed(target, maxima[rows[at]], rows[at], side[at], which[at], cutoff[rows[at]])
    return points.reshape(count, 2, len(indices), size)


def spreads(maxima: Maxima) -> Array:
    """Each coordinate's standard error or, where it is held, the scale of its search."""
    return np.linalg.norm(np.where(maxima.held[..., None], maxima.basis, maxima.root), axis=2)


def _over_the_others(target: Target, rows: Array, point: Array, basis: Array, pinned: Array) -> Maxima:
    """The maximum with some coordinates pinned. No gradient leads off the end of a log or a logit, but a jump may."""
    steps = 40 * (pinned.shape[1] > 1)
    best = maximize(target, rows, point, basis, pinned, _NO_GAIN, steps)
    ended = ((best.point <= target.floor) | (best.point >= target.ceiling)) & ~pinned
    for index in np.flatnonzero(ended.any(0)):
        some = np.flatnonzero(ended[:, index])
        trials = np.where(np.arange(point.shape[1]) == index, _INSIDE[:, None], best.point[some, None])
        trials = np.clip(trials, *(members(end, rows[some])[:, None] for end in (target.lower, target.upper)))
        logps = np.nan_to_num(target.logp(trials, rows[some]), nan=-np.inf)
        gains = logps.max(1) > best.logp[some] + _NO_GAIN
        if (at := some[gains]).size:
            starts = trials[gains, logps[gains].argmax(1)]
            again = maximize(target, rows[at], starts, best.basis[at], pinned[at], _NO_GAIN, steps)
            order = np.arange(len(rows))
            order[at] = len(rows) + np.arange(len(at))
            best = best.joined(again)[order]
    return best


@np.errstate(all="ignore")
def _bracketed(
    target: Target, maxima: Maxima, rows: Array, side: Array, which: Array, cutoff: Array
) -> Array:
    """Newton's method on the root of twice the profile's drop, which is nearly linear. A bracket keeps it safe."""
    pinned = np.arange(maxima.point.shape[1]) == which[:, None]
    origin, basis, root = maxima.point[pinned], maxima.basis.copy(), maxima.root
    wall = np.where(side[:, None] > 0, members(target.upper, rows), members(target.lower, rows))[pinned]
    room = side * (wall - origin)
    spread = spreads(maxima)[pinned]
    unit = np.where(target.curved[which], 1, np.fmin(spread, 1))
    endless = np.isinf(room) & target.density.own_code
    room = np.where(endless, PLATEAU * spread, room)
    offset = np.minimum(cutoff * spread, np.where(target.curved[which], np.minimum(room, 3), room))
    # The others move with the pinned coordinate. Left behind, they could be millions of sds off a narrow ridge.
    point, trend = maxima.point.copy(), np.nan_to_num(apply(root, root[pinned]) / spread[:, None] ** 2)
    near, far, unfinished = np.zeros(len(rows)), np.full(len(rows), np.inf), np.zeros(len(rows), dtype=bool)
    live, levelled = np.flatnonzero(room > 0), np.zeros(len(rows), dtype=bool)
    for _ in range(100):
        if not live.size:
            break
        before = point[live]
        point[live] += trend[live] * (origin + side * offset - point[pinned])[live, None]
        point[live, which[live]] = (origin + side * offset)[live]
        best = _over_the_others(target, rows[live], point[live], basis[live], pinned[live])
        found = best.logp > -np.inf
        # A search that stalled at a far lower density, or on a plateau outside the region, is a poor start.
        deepest = np.where(best.status == Status.SINGULAR, cutoff[live] ** 2, _WALL)
        kept = found & (best.converged | (maxima.logp[live] - best.logp < deepest))
        point[live] = np.where(kept[:, None], best.point, before)
        basis[live], tried = np.where(kept[:, None, None], best.basis, maxima.basis[live]), offset[live]
        unfinished[live] = (apply(best.root.mT, best.gradient * ~pinned[live]) ** 2).sum(1) > UNFINISHED
        signed, goal = np.sqrt(2 * np.maximum(maxima.logp[live] - best.logp, 0)), cutoff[live]
        short = signed < goal
        # On a plateau the ridge has turned from its direction at the maximum, so follow its latest stretch.
        level = kept & (signed < goal - SETTLED**0.5) & (tried > _FARTHEST * goal * spread[live])
        if (level := level & np.isinf(far[live])).any():
            moved = (best.point - before)[level]
            trend[live[level]] = np.nan_to_num(
                moved / moved[pinned[live[level]]][:, None], posinf=0, neginf=0
            )
        trend[live] *= ~best.held | pinned[live]  # What rests on a wall stays there.
        level = best.converged & (np.abs(best.gradient[pinned[live]]) < UNFINISHED) & (signed > 0)
        levelled[live] |= short & level & target.curved[which[live]] & (tried > _FAR_LOG)
        near[live], far[live] = np.where(short, tried, near[live]), np.where(short, far[live], tried)
        guess = tried + (signed - goal) * signed / (side[live] * best.gradient[pinned[live]])
        usable = (guess >= near[live]) & (guess <= np.minimum(far[live], 3 * tried))
        usable &= (signed < 4 * goal) & (signed > goal / 20)
        fallback = np.where(np.isinf(far[live]), 3 * tried, (near[live] + far[live]) / 2)
        offset[live] = np.minimum(np.where(usable, guess, fallback), room[live])
        at_wall = short & (tried >= room[live])
        # A search may end at a jump caused by rounding and, in a user's model, stall on a kink.
        off_estimate = near[live] > _AT_ESTIMATE * (unit + abs(origin))[live]
        unfinished[live] |= (np.abs(signed - goal) > UNFINISHED) & off_estimate
        # An unconverged search has no reliable curvature. Along a log or a logit, judge its gradient alone.
        sloping = (np.abs(best.gradient * (target.curved & ~best.held)) > UNFINISHED**0.5).any(1)
        if pinned.shape[1] > 1:
            unfinished[live] |= found & ~best.converged & (sloping | (not target.density.own_code))
        # Another coordinate may still be pushing at the stand-in for the end of its domain.
        pushing = (best.point <= target.floor) & (best.gradient < -UNFINISHED) & ~pinned[live]
        unfinished[live] |= pushing.any(1)
        unfinished[live] &= ~at_wall
        live = live[~((usable & (np.abs(signed - goal) < SETTLED)) | at_wall | (offset[live] == tried))]
    limit = origin + side * offset
    at_end = (limit <= target.floor[which] + _AT_END) | (limit >= target.ceiling[which] - _AT_END)
    ends = (offset >= room) & (endless | at_end)
    point += trend * (limit - point[pinned])[:, None]
    point[pinned] = np.where(ends, side * np.inf, limit)
    point[live], point[unfinished] = np.nan, np.nan
    # A search that was lost in rounding, after the profile had levelled off, has the end of the domain as its limit.
    lost = np.flatnonzero(levelled & np.isnan(point[pinned]))
    point[lost, which[lost]] = side[lost] * np.inf
    return point
