"""Newton's method in a box, for many starts and data sets at once.

The Hessian comes from differences of the gradient along a basis that is whitened anew at each
step, so neither the units nor the conditioning of a problem matter. A coordinate at a wall or at
a kink is held there while the gradient points outwards: an active-set method (Nocedal and Wright, 2006).
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, fields
from enum import IntEnum

import numpy as np

from bayesest.core.arrays import Array, apply, members
from bayesest.inference.target import Target

_DIFFERENCE = 1e-3
"""The step for differences, in standard deviations."""
_WIDEST, LONGEST = 10.0, 3.0
"""Caps on the basis and on a step, along logs and logits."""
SURE = 1e-7
"""Below this Newton decrement, in squared sds, rounding in the log density can hide what a step gains."""
_WORST_CONDITION = 1e10
"""A curvature this near to singular, for coordinates in like units, is the rounding error along a ridge."""
_WIDEST_DIFFERENCE = 0.3
"""Where rounding calls for a longer step for differences, it stays below this many standard deviations."""
_SADDLE = -0.25
"""A whitened curvature below this is clearly negative."""
_MOST_LOG_VOLUME = 2000
"""A basis whose log determinant is beyond this has been rescaled without end, and the search is given up."""
EXACT_MODE, ROUGH_MODE = 1e-20, 1e-3
"""Newton decrements, in squared sds: for all the digits that a mode can have, and for a sampler's centre."""
_NO_GAIN, _NEARLY_LEVEL = 1e-10, 1e-3
"""Decrements below which a long step leads to an endpoint, and an irregular curvature is a ridge's."""
_SETTLED = 1e-5
"""A step along a log or a logit must be below this too: on the way to an endpoint only the decrement is small."""
_WEAKEST_PUSH, _NO_PUSH = 1e-9, 1e-12
"""Gradients that are only rounding: per standard deviation at a wall, and at the end of a log or a logit."""
_PUSH_AT_KINK = 1e-6
"""Crossing to and fro leaves this much error in the gradient, which would make the end of a ridge seem a peak."""
_RANK = 1e-13
"""Singular values below this share of the largest are zero, among the directions of held coordinates."""
_LEAST_CURVATURE = 1e-15
"""Eigenvalues below this share of the largest are rounding, and are not divided by."""
_MOST_STRETCH = 1e3
"""The factor by which one step may widen the basis, or lengthen a step towards an endpoint."""
_SYMMETRIC = 0.1
"""Forward and backward differences of a whitened, smooth density agree to within this."""
_PAST_WALL = 1 + 1e-9
"""A step aimed this far is sure to be clipped onto the wall, whatever the rounding."""
_ROUNDING, _SURE_LOSS = 1e-14, 1e-4
"""The log density that a step may lose: as a share of its size, and outright where the step is sure."""
_NO_USE = 1e-3
"""A step that could gain only this share of the tolerance is not worth trying."""
_ON_TIE = 1e-6
"""A coordinate within this many standard deviations of its tie-break is on it."""
_PATIENCE = 3
"""The number of steps over which a search's rate of gain is judged."""
_MOST_IDLE, _LEAST_GAIN = 30, 1e-5
"""A search that has gained less than the second in so many moves is circling, or creeping off to infinity."""
_WAYS_IN = 2.0 ** np.arange(-1, 10)
"""The distances, in standard deviations, at which to look for a start that has some density."""


class Status(IntEnum):
    """How a search ended."""

    CONVERGED = 0
    """The gradient is zero and the curvature is that of a proper maximum."""
    INFEASIBLE = 1
    DIVERGING = 2
    SINGULAR = 3
    STALLED = 4


@dataclass
class Maxima:
    """Where each search stands."""

    point: Array
    logp: Array
    gradient: Array
    basis: Array
    """Columns along which the density has about unit curvature."""
    root: Array
    """``root @ root.T`` is the inverse curvature, with held coordinates fixed."""
    held: Array
    status: Array

    @property
    def converged(self) -> Array:
        return self.status == Status.CONVERGED

    def without_ridges(self) -> "Maxima":
        """With a curvature that is singular but for rounding counted as singular."""
        with np.errstate(all="ignore"):
            rows = np.nan_to_num(self.basis / np.linalg.norm(self.basis, axis=2, keepdims=True))
            self.status[self.converged & ~(np.linalg.cond(rows) < _WORST_CONDITION)] = Status.SINGULAR
        return self

    def __getitem__(self, rows: Array) -> "Maxima":
        return Maxima(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __setitem__(self, rows: Array, other: "Maxima") -> None:
        for field in fields(self):
            getattr(self, field.name)[rows] = getattr(other, field.name)

    def joined(self, other: "Maxima") -> "Maxima":
        return Maxima(
            *(np.concatenate([getattr(x, field.name) for x in (self, other)]) for field in fields(self))
        )


@np.errstate(all="ignore")
def maximize(
    target: Target,
    rows: Array,
    point: Array,
    basis: Array,
    pinned: Array = False,
    tolerance: float = EXACT_MODE,
    steps: int = 300,
    delta: float = _DIFFERENCE,
    needed: Callable[[Maxima], Array] | None = None,
) -> Maxima:
    """Search from each point on the data of its row. `tolerance` is a squared number of standard deviations.

    A finer `delta` for differences counts only where it is longer than the Newton step. Otherwise any density
    that levels off would pass for a maximum. A search gives up if it gains too slowly to reach what is `needed`.
    """
    lower, upper, kinks = (members(array, rows) for array in (target.lower, target.upper, target.kinks))
    point = np.clip(point, lower, upper)
    point = np.where((kinks == point[..., None]).any(-1), point + target.nudge(point), point)
    pinned, sds = np.broadcast_to(pinned, point.shape), np.linalg.norm(basis, axis=2)
    logp, gradient = target.logp_and_gradient_each(point, rows)
    if (out := np.flatnonzero(np.isneginf(logp) & pinned.any(1) & ~pinned.all(1))).size:
        point[out], logp[out], gradient[out] = _feasible(
            target, rows[out], point[out], (sds * ~pinned)[out], lower[out], upper[out]
        )
    status = np.full(len(rows), Status.INFEASIBLE)
    maxima = Maxima(point, logp, gradient, basis.copy(), basis.copy(), pinned.copy(), status)
    # A smaller gradient holds no coordinate at a wall, so that a ridge along one is found to be singular.
    slack = np.where(np.isfinite(kinks).any(-1), _PUSH_AT_KINK, _WEAKEST_PUSH) / sds
    ties = members(np.atleast_2d(target.tie_breaks), rows)
    live, previous = np.flatnonzero(logp > -np.inf), np.full(len(rows), np.inf)
    trail = deque([logp.copy()], _PATIENCE)
    record, idle = logp.copy(), np.zeros(len(rows), int)
    steady: Array = np.zeros(len(rows), bool)
    is_regular: Array = np.zeros(len(rows), bool)
    lowest: Array = np.zeros(len(rows))
    for _ in range(steps + kinks.shape[-1]):
        if not live.size:
            break
        low, high = _piece(
            target, maxima, live, rows[live], lower[live], upper[live], kinks[live], slack[live]
        )
        point, gradient = maxima.point[live], maxima.gradient[live]
        at_end = (point <= target.floor) | (point >= target.ceiling)
        pushed = _pushed(point, gradient, low, high) & (at_end | (np.abs(gradient) > slack[live]))
        held = pinned[live] | pushed | (at_end & (np.abs(gradient) < _NO_PUSH))
        level = _level(target, rows[live], point, gradient, sds[live], low, high) & ~pinned[live]
        held |= level
        stale = ~steady[live] | (held != maxima.held[live]).any(1)
        if (at := live[stale]).size:
            maxima.basis[at], maxima.root[at], is_regular[at], lowest[at] = _curvature(
                target, rows[at], point[stale], maxima.basis[at], held[stale], low[stale], high[stale], delta
            )
        maxima.held[live] = held
        basis, root, regular, least = (x[live] for x in (maxima.basis, maxima.root, is_regular, lowest))

        step = _step(root, point, gradient, low, high)
        decrement, far = (step * gradient).sum(1), np.abs(step * target.curved).max(1)
        if delta < _DIFFERENCE:
            regular &= (decrement < delta**2) & (least > 0.25)
        close = (decrement < SURE) & regular
        stalled = close & (decrement > previous[live] / 4)
        done = regular & ((decrement < tolerance) | stalled) & (far < max(_SETTLED, tolerance**0.5 * 10))
        step /= np.maximum(1, far / LONGEST)[:, None]
        # Long steps that gain nothing lead to an endpoint, so go straight there.
        no_gain = (decrement < _NO_GAIN) & (least > 0)
        step[no_gain[:, None] & target.curved & (np.abs(step) > 0.5)] *= _MOST_STRETCH
        # No gradient leads off a saddle, but the direction of most negative curvature does.
        step += root[..., 0] / 2 * ((decrement < SURE) & (least < _SADDLE))[:, None]

        going, moved = ~done & np.isfinite(decrement), np.zeros(len(live), dtype=bool)
        shortest = _NO_USE * tolerance / np.fmax(decrement, tolerance)
        moved[going] = advance(
            target, maxima, *(x[going] for x in (live, rows[live], step, low, high, close, shortest))
        )
        at_resolution = close & ~moved & (far < _SETTLED)
        endings = [done | at_resolution, ~regular & (decrement < _NEARLY_LEVEL), moved]
        maxima.status[live] = np.select(
            endings, [Status.CONVERGED, Status.SINGULAR, Status.DIVERGING], Status.STALLED
        )
        undecided = (level & (np.abs(point - ties[live]) > _ON_TIE * sds[live])).any(1)
        maxima.status[live[undecided]] = Status.SINGULAR
        # The curvature was regular over more than this step, so it stands, unless the step may cross a kink.
        previous[live], steady[live] = decrement, close & (far < _DIFFERENCE) & (not kinks.shape[-1])
        rescaling = going & ~regular & (np.abs(np.linalg.slogdet(basis)[1]) < _MOST_LOG_VOLUME)
        idle[live] += moved
        gained = maxima.logp > record + _LEAST_GAIN
        record[gained], idle[gained] = maxima.logp[gained], 0
        live = live[(moved | rescaling) & (idle[live] < _MOST_IDLE)]
        if needed and len(trail) == _PATIENCE:
            hope = maxima.logp + (maxima.logp - trail[0]) * steps / _PATIENCE
            live = live[~(hope < needed(maxima))[live]]
        trail.append(maxima.logp.copy())
    return maxima


def _feasible(
    target: Target, rows: Array, point: Array, sds: Array, lower: Array, upper: Array
) -> tuple[Array, Array, Array]:
    """The best point along the axes, with its log density and gradient, for a start that has no density.

    Where the support of the data depends on several parameters, pinning one may call for moving another.
    """
    moves = np.multiply.outer(np.r_[_WAYS_IN, -_WAYS_IN], np.eye(point.shape[1])).reshape(-1, point.shape[1])
    trials = np.clip(point[:, None] + moves * sds[:, None], lower[:, None], upper[:, None])
    logps = target.logp(trials, rows)
    best = np.where(np.isfinite(logps).any(1)[:, None], trials[np.arange(len(rows)), logps.argmax(1)], point)
    return best, *target.logp_and_gradient_each(best, rows)


def _level(
    target: Target, rows: Array, point: Array, gradient: Array, sds: Array, low: Array, high: Array
) -> Array:
    """The coordinates with a tie-break along which the density is level here, and a little to either side."""
    level = np.isfinite(np.atleast_2d(target.tie_breaks)).any(0) & (np.abs(gradient) * sds < _WEAKEST_PUSH)
    if level.any():
        aside = point[:, None] + [[-_DIFFERENCE], [_DIFFERENCE]] * (sds * level)[:, None]
        _, gradients = target.logp_and_gradient(np.clip(aside, low[:, None], high[:, None]), rows)
        level &= np.abs(gradients).max(1) * sds < _WEAKEST_PUSH
    return level


def _pushed(point: Array, direction: Array, low: Array, high: Array) -> Array:
    return ((point <= low) & (direction <= 0)) | ((point >= high) & (direction >= 0))


def _piece(
    target: Target,
    maxima: Maxima,
    live: Array,
    rows: Array,
    lower: Array,
    upper: Array,
    kinks: Array,
    slack: Array,
) -> tuple[Array, Array]:
    """The smooth part of the box around each point, after stepping over any kink towards which the gradient points."""
    if not kinks.shape[-1]:
        return lower, upper

    def walls(point: Array) -> tuple[Array, Array]:
        below = np.where(kinks < point[..., None], kinks, -np.inf).max(-1)
        above = np.where(kinks > point[..., None], kinks, np.inf).min(-1)
        return np.maximum(lower, below + target.nudge(below)), np.minimum(upper, above - target.nudge(above))

    point = maxima.point[live]
    crossing = _pushed(point, maxima.gradient[live], *walls(point)) & (point > lower) & (point < upper)
    crossing &= np.abs(maxima.gradient[live]) > slack
    if crossing.any():
        gaps = np.nan_to_num(np.abs(kinks - point[..., None]), nan=np.inf)
        nearest = np.take_along_axis(kinks, gaps.argmin(-1)[..., None], -1)[..., 0]
        beyond = nearest + np.sign(nearest - point) * target.nudge(nearest)
        # All at once, and where the density jumps down on the way, one at a time.
        for columns in (True, *np.eye(point.shape[1], dtype=bool)[crossing.any(0)]):
            if not (some := np.flatnonzero((crossing & columns).any(1))).size:
                continue
            trial, before = np.where(crossing & columns, beyond, point)[some], maxima.logp[live[some]]
            logp, gradient = target.logp_and_gradient_each(trial, rows[some])
            kept = logp >= before - SURE * (1 + np.abs(before))
            point[some[kept]], crossing[some[kept]] = trial[kept], (crossing & ~np.array(columns))[some[kept]]
            taken = live[some[kept]]
            maxima.point[taken] = trial[kept]
            maxima.logp[taken] = logp[kept]
            maxima.gradient[taken] = gradient[kept]
    return walls(point)


def _projector(basis: Array, held: Array) -> Array:
    """The projector onto the combinations of a basis that leave the held coordinates alone."""
    identity = np.eye(held.shape[1])
    if not held.any():
        return identity[None]
    rows = np.nan_to_num(basis / np.linalg.norm(basis, axis=2, keepdims=True)) * held[..., None]
    return identity - np.linalg.pinv(rows, rcond=_RANK) @ rows


def _curvature(
    target: Target,
    rows: Array,
    point: Array,
    basis: Array,
    held: Array,
    low: Array,
    high: Array,
    least_delta: float,
) -> tuple[Array, ...]:
    """The next basis, the root of the inverse curvature, whether that is regular, and its least eigenvalue."""
    size = point.shape[1]
    rounding = np.spacing(np.abs(point))
    basis = basis * np.fmax(1, 50 * rounding / np.abs(basis).max(2))[..., None]
    projector = _projector(basis, held)
    free = (basis @ projector) * ~held[..., None]
    reach = np.abs(free).max(2)
    delta = (32 * rounding / reach).max(1, where=reach > 0, initial=0).clip(least_delta, _WIDEST_DIFFERENCE)
    delta = np.minimum(delta, ((high - low) / (4 * reach)).min(1))[:, None, None]
    centre = np.clip(point, low + delta[:, 0] * reach, high - delta[:, 0] * reach)[:, None]
    # Rounding must not take a difference across a jump.
    ahead, behind = (
        np.clip(centre + sign * delta * free.mT, low[:, None], high[:, None]) for sign in (1, -1)
    )
    logp, gradient = target.logp_and_gradient(np.concatenate([ahead, behind, centre], axis=1), rows)
    free = (ahead - behind).mT / (2 * delta)  # The steps as they were rounded.
    forward, backward = (
        (gradient[:, part] - gradient[:, -1:]) @ free / delta for part in (slice(size), slice(size, -1))
    )
    hessian = (backward - forward) / 2
    hessian = (hessian + hessian.mT) / 2 + np.eye(size) - projector
    broken = ~(np.isfinite(logp).all(1) & np.isfinite(hessian).all((1, 2)))
    hessian[broken] = 100 * np.eye(size)
    values, vectors = np.linalg.eigh(hessian)
    stretch = np.maximum(np.abs(values), _LEAST_CURVATURE * np.maximum(values[:, -1:], 1)) ** -0.5
    turned = (free + basis - basis @ projector) @ vectors
    units = np.where(target.curved, 1, np.nan_to_num(1 / members(np.atleast_2d(target.scales), rows)))
    room = _WIDEST / np.abs(turned * units[..., None]).max(1)
    whitened = ((values < 4) & ((values > 0.25) | (room < 2))).all(1)
    symmetric = np.abs(forward + backward).max((1, 2)) < _SYMMETRIC
    basis = turned * np.minimum(np.minimum(stretch, room), _MOST_STRETCH)[:, None]
    return basis, free @ vectors * stretch[:, None], (values[:, 0] > 0) & whitened & symmetric, values[:, 0]


def _step(root: Array, point: Array, gradient: Array, low: Array, high: Array) -> Array:
    """The Newton step, with any coordinate fixed that it would take straight out of the box."""
    blocked = np.zeros(point.shape, dtype=bool)
    while True:
        step = apply(root, apply(_projector(root, blocked), apply(root.mT, gradient))) * ~blocked
        outward = _pushed(point, step, low, high) & (step != 0) & ~blocked & np.isfinite(step)
        if not outward.any():
            return step
        blocked |= outward


def advance(
    target: Target,
    maxima: Maxima,
    live: Array,
    rows: Array,
    step: Array,
    low: Array,
    high: Array,
    sure: Array,
    shortest: Array,
) -> Array:
    """Backtracking line search, down to a `shortest` share of each step. A `sure` step is too small to judge."""
    start, moved = maxima.point[live], np.zeros(len(live), dtype=bool)
    room = np.where(step > 0, high, low) - start
    to_wall = np.where(step == 0, np.inf, room / step).min(1, initial=np.inf) * _PAST_WALL
    length, trying = np.ones(len(live)), np.arange(len(live))
    for _ in range(40):
        if not trying.size:
            break
        point = np.clip(start[trying] + length[trying, None] * step[trying], low[trying], high[trying])
        logp, gradient = target.logp_and_gradient_each(point, rows[trying])
        before = maxima.logp[live[trying]]
        better = logp >= before - np.where(sure[trying], _SURE_LOSS, 0) - _ROUNDING * np.abs(before)
        taken = live[trying[better]]
        maxima.point[taken] = point[better]
        maxima.logp[taken] = logp[better]
        maxima.gradient[taken] = gradient[better]
        moved[trying[better]] = (point != start[trying]).any(1)[better]
        trying = trying[~better]
        length = np.where((length > to_wall) & (length / 4 < to_wall), to_wall, length / 4)
        trying = trying[(length[trying] >= shortest[trying]) | (length[trying] == to_wall[trying])]
    return moved
