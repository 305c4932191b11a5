"""For a batch of posteriors: summaries of functions of the parameters, Bayes rules, and an event's probability."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import special

from bayesest.core.arrays import Array, chunks, over_batch, take
from bayesest.core.losses import Absolute, Exponential, GeneralEntropy, Loss
from bayesest.inference import quadrature, tails
from bayesest.inference.batch_limits import Function
from bayesest.inference.draws import LEAST_ORDER, weighted_moments
from bayesest.inference.estimates import Estimates
from bayesest.inference.expected_losses import TailPaths, beyond_orders
from bayesest.inference.importance import distinct_modes
from bayesest.inference.poles import unbounded
from bayesest.inference.problem import Problem
from bayesest.inference.search import located

_BLOCK = 2**20
"""The most drawn numbers that are worked on at once."""
_FEWEST_NODES, _MOST_NODES = 256, 4096
_LEAST_INTEGRABLE = 1.2
"""Quadrature reaches far enough to measure the mean of a tail of this order."""
_UNSEEN = 1e-4
"""A function may be undefined on this much of a posterior, which the draws of a single fit would not meet."""
_POLE_SECOND_SHARE, _POLE_FIRST_SHARE = 0.15, 0.03
"""A draw that carries these shares of a second and of a first moment may be at a pole."""
_MOST_SHARE = 0.15
"""A mean to which one draw contributes more than this share is not trusted."""
_FAR, _FARTHER, _DIRECTIONS = 6, 12, 64
"""A function that gains nothing between these logs of the distance, in this many directions, is bounded."""


class Summaries:
    """Its columns are the problem's, and then those of `function`. Whatever does not exist is NaN.

    Attributes
    ----------
    means, sds, lower, upper, rules : array
        With the axes (member, column), after one for the `losses` in `rules`. A parameter has only its rules.
    probabilities : array
        That the statement `holds`.
    unsure : array
        The members for which the draws were too few, and which need a fit of their own.
    """

    def __init__(
        self,
        problem: Problem,
        function: Function,
        width: int,
        holds: Function | None,
        losses: Sequence[Loss],
        prob: float,
    ) -> None:
        self.problem, self.function, self.holds, self.losses = problem, function, holds, losses
        self.levels = np.array([(1 - prob) / 2, 0.5, (1 + prob) / 2])
        shape = (problem.size, problem.width + width)
        self.means, self.sds, self.lower, self.upper, self._medians = np.full((5, *shape), np.nan)
        self.rules, self.probabilities = np.full((len(losses), *shape), np.nan), np.full(problem.size, np.nan)
        self.seen, self.integrated = np.zeros((2, problem.size), dtype=bool)
        self._dominated, self._rough = np.zeros((2, problem.size, 1 + len(losses), shape[1]), dtype=bool)
        self._rays: dict[int, tuple[Array, Array]] = {}
        """For a member whose integrands one draw dominates: its centre, and those draws."""
        self.unsure = np.zeros(problem.size, dtype=bool)

    def _quantities(self, values: Array) -> Array:
        return np.concatenate([values, over_batch(self.function, values)], axis=-1)

    def _integrands(self, quantities: Array, rows: Array) -> Array:
        """What must have a mean: each quantity, then each loss. The axes are (member, point, integrand, column)."""
        parts = [quantities]
        for loss, rule in zip(self.losses, self.rules[:, rows, None], strict=True):
            parts.append(0 * quantities if isinstance(loss, Absolute) else loss(rule, quantities))
        return np.stack(parts, axis=2)

    def _integrands_at(self, row: int, packed: Array) -> Array:
        """The same as a function of one member's packed values."""
        return self._integrands(self._quantities(packed[None]), [row]).reshape(len(packed), -1)

    @np.errstate(all="ignore")
    def see(self, rows: Array, values: Array, weights: Array, columns: slice = slice(None)) -> None:
        """Summarise some members' weighted draws."""
        rows, heaviest = np.asarray(rows), weights.argmax(1)[:, None, None]

        def cleaned(x: Array, usable: Array) -> Array:
            rare = weights[:, None] @ ~usable < _UNSEEN
            return np.where(~usable & rare, np.take_along_axis(x, heaviest, 1), x) if not usable.all() else x

        values = cleaned(values, np.isfinite(values).all(2, keepdims=True) & (weights[..., None] > 0))
        quantities = self._quantities(values)
        quantities = cleaned(quantities, np.isfinite(quantities))
        moments = weighted_moments(quantities, weights).swapaxes(0, 1)[:2]
        lower, median, upper = _quantiles(quantities, weights, self.levels)
        wholes = self.means, self.sds, self.lower, self._medians, self.upper
        for whole, part in zip(wholes, (*moments, lower, median, upper), strict=True):
            whole[rows, columns] = part[:, columns]
        for rule, loss in zip(self.rules, self.losses, strict=True):
            usable = quantities
            if isinstance(loss, Exponential):
                usable = cleaned(quantities, np.isfinite(loss.exponent(quantities)))
            found = median if isinstance(loss, Absolute) else loss.rule(usable, weights)
            rule[rows, columns] = found[:, columns]
        if self.holds and columns.stop is None:
            self.probabilities[rows] = (weights * over_batch(self.holds, values)).sum(1)
        self.seen[rows] = True
        self._inspect(rows, values, weights, self._integrands(quantities, rows), columns)

    def _inspect(self, rows: Array, values: Array, weights: Array, integrands: Array, columns: slice) -> None:
        """Note the draws that may be at a pole, and the means that rest on a single draw."""
        heaviest = weights.argmax(1)
        sizes = np.abs(integrands - integrands[np.arange(len(rows)), heaviest, None])
        sizes = np.nan_to_num(sizes, copy=False, posinf=0)
        first = weights[..., None, None] * sizes
        second = first * sizes
        share = first.max(1) / first.sum(1)
        dominated = (share > _POLE_FIRST_SHARE) & (second.max(1) > _POLE_SECOND_SHARE * second.sum(1))
        dominated[..., : self.problem.width] = share[:, 0, : self.problem.width] = 0
        self._rough[rows, :, columns] = (share > _MOST_SHARE)[..., columns]
        if columns.stop is None:
            self._dominated[rows] = dominated
            for i in np.flatnonzero(dominated.any((1, 2))):
                extreme = np.unique(second[i].argmax(0)[dominated[i]])
                self._rays[rows[i]] = values[i, heaviest[i]], values[i, extreme]

    @np.errstate(all="ignore")
    def finish(self, estimates: Estimates, draws: int, precise: bool, rng: np.random.Generator) -> None:
        """Add the posteriors that were not sampled, and set to NaN what does not exist.

        If `precise`, a posterior of one unknown is integrated even though it was sampled.
        """
        problem, proper = self.problem, estimates.samplers != "none"
        rows = np.flatnonzero(proper & (~self.seen | (precise and problem.width == 1)))
        count = _MOST_NODES if precise else np.clip(2**17 // max(len(rows), 1), _FEWEST_NODES, _MOST_NODES)
        for part in chunks(len(rows), max(count, draws) * self.means.shape[1], _BLOCK) if rows.size else ():
            self._unsampled(rows[part], int(count), draws, rng)
        orders, exists = np.full(self.means.shape, np.inf), np.ones(self._dominated.shape, dtype=bool)
        orders[:, : problem.width] = estimates.orders
        if (rows := np.flatnonzero(proper & self.seen)).size and not problem.is_periodic:
            self._follow_tails(rows, orders, exists, rng)
        exists[:, 0] = orders > np.where(self.integrated, _LEAST_INTEGRABLE, LEAST_ORDER)[:, None]
        for row in np.flatnonzero((exists & self._dominated).any((1, 2))).tolist():
            centre, extremes = self._rays[row]
            # The pole may lie just past the draw. One at the edge of the support belongs to a tail.
            lower, upper = ((extremes + take(end, [row])) / 2 for end in problem.supports)
            ends = np.clip(centre + 1.2 * (extremes - centre), lower, upper)
            poles = unbounded(partial(self._integrands_at, row), centre, ends)
            exists[row] &= ~(self._dominated[row] & poles.any(0).reshape(exists[row].shape))
        self.unsure = proper & (~self.seen | (exists & self._rough).any((1, 2)))
        self.means[~exists[:, 0] | np.isinf(self.means)] = np.nan
        self.sds[~exists[:, 0] | (orders <= 2)] = np.nan
        self.rules[~exists[:, 1:].swapaxes(0, 1)] = np.nan
        for each in (self.means, self.sds, self.lower, self.upper, self.probabilities, *self.rules):
            each[~proper] = np.nan

    def _unsampled(self, rows: Array, count: int, draws: int, rng: np.random.Generator) -> None:
        part = self.problem.take(rows)
        known, own = part.closed_posterior(), slice(part.width)
        if known and (part.width > 1 or not known.marginals):
            if self.holds or self.means.shape[1] > part.width or not known.marginals:
                size, stretch = 2 ** int(np.log2(draws)), 1 + 0.5 / part.width
                self.see(rows, *quadrature.sobol_draws(part, known, size, rng, stretch))
            if not (known.marginals and self.losses):
                return
        if known and known.marginals:
            quantiles = quadrature.closed_quantiles(part, known.marginals)
        elif part.width == 1:
            quantiles = quadrature.numerical_quantiles(part)
        else:
            return
        # With several unknowns these points follow only the marginals, so they serve only the parameters.
        columns = slice(None) if part.width == 1 else own
        deviates, weights = quadrature.nodes(count, len(rows), rng)
        self.see(rows, values := quantiles(deviates), weights, columns)
        self.integrated[rows] = part.width == 1

        # A monotone function takes the parameter's quantiles with it.
        rises = np.diff(self._quantities(values)[:, np.abs(deviates[0]) < 6], axis=1)
        monotone = np.zeros((len(rows), self.means.shape[1]), dtype=bool)
        monotone[:, columns] = ((rises >= 0).all(1) | (rises <= 0).all(1))[:, columns]
        exact = self._quantities(quantiles(np.tile(special.ndtri(self.levels), (len(rows), 1))))
        lower, median, upper = np.sort(exact, axis=1).swapaxes(0, 1)
        medians = [(rule, median) for rule, x in zip(self.rules, self.losses, strict=True) if x == Absolute()]
        for whole, found in ((self.lower, lower), (self.upper, upper), *medians):
            whole[rows] = np.where(monotone, found, whole[rows])
        if self.holds and part.width == 1:
            self.probabilities[rows] = quadrature.probabilities(
                partial(over_batch, self.holds), quantiles, deviates
            )

    def _follow_tails(self, rows: Array, orders: Array, exists: Array, rng: np.random.Generator) -> None:
        """Fill in the orders below which the function's moments are finite, and which expected losses are."""
        problem, width = self.problem, self.problem.width
        losses = [(i, loss) for i, loss in enumerate(self.losses) if not isinstance(loss, Absolute)]
        bounded = orders.shape[1] == width or self._bounded(rows[:: -(-len(rows) // 4)], rng)
        if bounded and not losses:
            return
        coordinates, target, searched = located(problem.take(rows))
        modes, lower = distinct_modes(searched), np.zeros(orders.shape)
        for name, at in problem.columns.items():
            lower[:, at] = 0 if name in problem.unconstrained_shapes else problem.supports[0][:, at]
        for part in chunks(len(rows), 20 * width * (width**2 + orders.shape[1]), _BLOCK):
            some = rows[part]
            around = np.arange(len(rows))[part], modes.centres[part, 0], modes.bases[part, 0]
            if not bounded:
                orders[some, width:] = tails.moment_orders(
                    tails.follow(target, *around), self.function, orders[some, :width]
                )
            if not losses:
                continue
            paths = TailPaths(coordinates, target, *around, self._quantities)
            known = np.where(np.arange(orders.shape[1]) < width, orders[some], np.inf)
            for i, loss in losses:
                infinite = beyond_orders(loss, known, lower[some], True, bool(problem.default_priors))
                infinite |= isinstance(loss, GeneralEntropy) & (lower[some] < 0)
                exists[some, i + 1] = ~(infinite | paths.diverges(loss, self._medians[some]))

    def _bounded(self, rows: Array, rng: np.random.Generator) -> bool:
        _, target, searched = located(self.problem.take(rows))
        modes, size = distinct_modes(searched), self.problem.dimension
        directions = np.vstack([np.eye(size), -np.eye(size), rng.uniform(-1, 1, (_DIRECTIONS, size))])
        sds, reached = np.linalg.norm(modes.bases[:, :1], axis=3), []
        for reach in (0, _FAR, _FARTHER):
            points = modes.centres[:, :1] + directions * np.where(target.curved, reach, sds * np.expm1(reach))
            reached.append(over_batch(self.function, target.values(points, np.arange(len(rows)))))
        far, farther = (np.abs(x - reached[0]).max(1) for x in reached[1:])
        return bool(((farther <= 1.5 * far) & np.isfinite(far)).all())


def _quantiles(values: Array, weights: Array, levels: Array) -> Array:
    """With the axes (level, member, column). Each draw stands at the middle of its weight. NaN if any draw is."""
    columns = np.ascontiguousarray(values.mT)
    order = np.argsort(columns, axis=2)
    shares = np.take_along_axis(weights[:, None], order, 2)
    middles, found = np.cumsum(shares, axis=2) - shares / 2, []
    for level in levels:
        pair = (middles < level).sum(2, keepdims=True).clip(1, order.shape[2] - 1) + np.array([-1, 0])
        ends = np.take_along_axis(columns, np.take_along_axis(order, pair, 2), 2)
        low, high = np.moveaxis(ends, 2, 0)
        before, after = np.moveaxis(np.take_along_axis(middles, pair, 2), 2, 0)
        between = low + (high - low) * np.clip((level - before) / (after - before), 0, 1)
        found.append(np.where(np.isfinite(between), between, high))
    return np.where(np.isnan(columns).any(2), np.nan, found)
