"""Whether a posterior expected loss is infinite, which no draws can show."""

from collections.abc import Callable

import numpy as np

from bayesest.core.arrays import Array, over_batch
from bayesest.core.losses import Exponential, GeneralEntropy, Loss
from bayesest.inference import tails
from bayesest.inference.coordinates import JOINT, Coordinates
from bayesest.inference.target import Target

_LOG_STEPS, _STEPS = 2.0 ** np.arange(-2, 7), np.arange(1, 10) * 3.0
"""How far a log or a logit is followed; and the logs of the numbers of sds that any other coordinate is."""
_NEARER = 8
"""A joint coordinate is followed this many times less far, since a covariance is soon lost in rounding."""
_DOUBLING = 1.5
"""A growth rate that rises by more than this factor in a step counts as doubling."""
_DEPTH = 100
"""A path is searched to this drop in log density for each row, which a tail that is a power never reaches."""
_LEVEL = 0.01
"""An integrand whose mass falls more slowly than this power counts as level."""
_POWER_MARGIN = 1.5
"""A mass that falls no faster than this multiple of a known power is in that power's tail."""


def beyond_orders(loss: Loss, orders: Array, lower: Array, followed: bool, by_default: bool) -> Array:
    """The columns whose known moments already show that the expected loss is infinite."""
    if isinstance(loss, GeneralEntropy):
        return orders <= -loss.c
    if not isinstance(loss, Exponential):
        return np.zeros(orders.shape, dtype=bool)
    outrun = np.isfinite(orders) & ((loss.exponent(1.0) > 0) | np.isinf(lower))
    return ((orders <= 1) & (not by_default)) | (outrun & (not followed))


class TailPaths:
    """Some members' posteriors, followed down and up each coordinate."""

    def __init__(
        self,
        coordinates: Coordinates,
        target: Target,
        members: Array,
        centres: Array,
        bases: Array,
        columns: Callable[[Array], Array],
    ) -> None:
        self.each, index, side = np.indices((*centres.shape, 2)).reshape(3, -1)
        self.curved = (target.curved | (coordinates.kinds == JOINT))[index, None]
        rows, sds = members[self.each], np.linalg.norm(bases[self.each, index], axis=1)[:, None]
        self.logs = logs = np.where(self.curved, _LOG_STEPS, _STEPS)
        logs[coordinates.kinds[index] == JOINT] /= _NEARER
        offsets = (2 * side[:, None] - 1) * np.where(self.curved, logs, sds * np.exp(logs))
        depth = _DEPTH * (30 + max(coordinates.problem.counts.max(), target.length))
        path = tails.marginal_path(target, rows, centres[self.each], bases[self.each], index, offsets, depth)
        points = _extrapolated(target, rows, path, centres[self.each], offsets)
        self.values = over_batch(columns, target.values(points, rows))
        # Where the others have no maximum, the density at the point reached still bounds the mass from below.
        logps = target.logp(points, rows)
        self.widths = np.where(np.isfinite(path.densities), path.densities - logps, np.nan)
        reached = (points >= target.floor).all(2) & (points <= target.ceiling).all(2)
        reached &= np.isclose(
            points[np.arange(len(rows)), :, index], centres[self.each, index, None] + offsets
        )
        self.mass = np.where(reached, logps + np.where(self.curved, 0, logs), np.nan)
        self._continue_powers(path.densities + logs, coordinates.problem.existence().orders.min(1)[rows])

    @np.errstate(invalid="ignore")
    def _continue_powers(self, masses: Array, orders: Array) -> None:
        """A tail that is known to fall as a power goes on doing so where overflow ends the search along it."""
        falls = (masses[:, :1] - masses[:, 1:2]) / (_STEPS[1] - _STEPS[0])
        power = np.isfinite(falls + orders[:, None]) & (falls <= _POWER_MARGIN * (orders[:, None] + 1))
        lost = power & ~self.curved & ~np.isfinite(masses).all(1, keepdims=True)
        self.mass = np.where(lost, masses[:, :1] - falls * (_STEPS - _STEPS[0]), self.mass)
        self.widths = np.where(lost, 0, self.widths)

    def diverges(self, loss: Loss, estimates: Array) -> Array:
        """By member, the columns whose loss times the posterior's mass does not fall away at the end of some path."""
        sizes = loss.log_size(estimates[self.each, None], self.values)
        rises = np.diff(self.mass[..., None] + sizes, axis=1) + np.nan_to_num(np.diff(self.widths))[..., None]
        slopes = rises / np.diff(self.logs)[..., None]
        known = np.isfinite(slopes)
        before, final = tails.at_step(slopes, last := tails.last_known(known))
        # A likelihood that falls as a power of a log has a slope that halves with each step.
        easing = self.curved & (last == slopes.shape[1] - 1) & (final > before)
        growth = np.diff(sizes, axis=1)
        easing &= growth[:, -1] > _DOUBLING * growth[:, -2]  # It still outruns a loss that is one too.
        grows = tails.at_step(growth, last)[1] > tails.GROWING
        found = (np.where(easing, 2 * final - before, final) > -_LEVEL) & known.any(1) & grows
        return found.reshape(len(estimates), -1, found.shape[1]).any(1)


def _extrapolated(target: Target, rows: Array, path: tails.Path, centres: Array, offsets: Array) -> Array:
    """A path's points. Where the density is too low to search, the other coordinates are extrapolated or held."""
    each, ended = np.arange(len(rows)), np.asarray(path.densities == -np.inf)
    last: Array = np.where(ended.any(1), ended.argmax(1), offsets.shape[1] - 1)
    points, reached = np.hstack([centres[:, None], path.points]), np.pad(offsets, ((0, 0), (1, 0)))
    trend = (points[each, last + 1] - points[each, last]) / np.diff(reached)[each, last, None]
    straight = (
        points[each, last + 1, None] + trend[:, None] * (offsets - offsets[each, last, None])[..., None]
    )
    beyond = np.arange(offsets.shape[1]) > last[:, None]
    higher = beyond & (target.logp(straight, rows) > target.logp(path.points, rows))
    return np.where(higher[..., None], straight, path.points)
