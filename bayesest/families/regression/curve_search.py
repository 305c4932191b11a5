"""The search for every least-squares minimum that matters, over the coefficients that enter nonlinearly."""

import itertools
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.stats import qmc

from bayesest.core.arrays import Array, apply, chunks
from bayesest.families.regression.curve_fit import NEGLIGIBLE, TINY, Curve, regress, squares

_SCREENED, _FOLLOWED = 512, 6
"""How many scattered points are tried, and how many of the best are then followed downhill."""
_FACTORS = np.geomspace(1e-6, 1e6, 49)
"""A scan starts from these multiples of the start, so that a start in the wrong units does no harm."""
_TURN = 0.6
"""The angle between the curves at neighbouring points of a scan. A peak between them loses a tenth at most."""
_MOST_POINTS, _MOST_VALUES = 2**18, 2**26
"""The points in a scan, and its points times rows: some seconds of work."""
_ROWS, _MOST_ROWS = 256, 8192
"""Enough rows to rank points by, before all rows are used on the best; and enough to see a narrow peak."""
TIE, _BOTH_EXACT = 1e-6, 1e-20
"""Sums of squares this close, as a share of themselves or of the data's, are the same curve under other labels."""
_COPY, _SAME_ALIAS = 0.01, 1e-3
"""Copies of a minimum agree to the first share in every coefficient, and to the second in their sines' angles."""
_REPEATS = 1e-12
"""A whole turn of a phase changes the curve by less than this share, in squares, of what part of a turn does."""
_DIRECT, _NEARLY_SETTLED = 1e-8, 1e-3
"""The tolerance of the descent from the user's start, and the relative offset within which that found a minimum."""
_DIP = 1e-10
"""A dip must be deeper than this share, or it may be rounding."""
_MISSED = 0.3
"""The share of a dip's depth by which the grid may have missed its floor."""
_LINEAR_SAY = 0.1
"""The start of a linear coefficient says this much of the labels, beside that of another."""
_NUDGE = 1e-9
"""The relative step of a finite difference, which must be small beside the period of a fast wave."""
_MOST_DIPS, _MOST_VARIANTS = 32, 1024
"""How many dips of a scan are looked into, and how many changes of sign and phase are tried on a minimum."""


@cache
def _sobol(dimension: int) -> Array:
    return qmc.Sobol(dimension, rng=0).random(_SCREENED)


@dataclass(frozen=True)
class Search:
    """A curve and the user's starts. The first start sets the scales and the labels."""

    curve: Curve
    starts: Array

    @cached_property
    def phases(self) -> Array:
        """Which coefficients bring the curve back to itself when they turn its sines by a full circle."""
        curve = self.curve.thinned(_ROWS)
        phases = np.zeros(len(curve.names), dtype=bool)
        # Uneven values, so that no term vanishes or cancels by chance.
        point = np.where(self.starts[0] == 0, 1, self.starts[0]) * (
            1 + np.sqrt(np.arange(len(phases)) + 2) / 97
        )
        for i in np.flatnonzero(~curve.linear).tolist():
            if 0 < (period := curve.period(point, i)) < np.inf:
                moved = point + np.outer([0, 0.3, 1], np.arange(len(point)) == i) * period
                base, part, whole = curve.residuals(moved)
                phases[i] = squares(whole - base) < _REPEATS * squares(part - base) < np.inf
        return phases

    @cached_property
    def _landmarks(self) -> Array:
        """Values spread over each column, where a peak or a midpoint may lie."""
        columns = [column for column in self.curve.columns.values() if np.ptp(column) > 0] or [np.zeros(1)]
        return np.quantile(columns, np.linspace(0, 1, 17), axis=1).T

    def minima(self) -> tuple[Array, Array]:
        """Local minima and their sums of squares, best first, each followed by its other labellings."""
        curve, searched = self.curve, np.flatnonzero(~self.curve.linear & ~self.phases).tolist()
        direct = np.array([curve.trust_region(start, _DIRECT, 200) for start in self.starts])
        trials = [direct, self._phased(self.starts)]
        if (
            len(searched) == 1
            or self.phases.any()
            or curve.undetermined(direct[0], self.starts[0], _NEARLY_SETTLED)
        ):
            trials += [self._scan(self.starts[0], i) for i in searched]
        scattered = self._scattered() if len(searched) > 1 else []
        points, rss = curve.descend(np.vstack([*trials, *map(self._screen, scattered)]))
        # One coefficient's peak may show only once the others are near theirs.
        for attempt in range(2 * len(searched) if len(searched) > 1 else 0):
            best, least = points[rss.argmin()], rss.min()
            trials = [self._scan(best, i) for i in searched]
            if len(searched) > 2:  # One term of several may be lost, in more than one of its coefficients.
                kept = np.random.default_rng(attempt).random(scattered[0].shape) < 0.5
                trials += [self._screen(np.where(kept, best, each)) for each in scattered]
            ends, found = curve.descend(np.vstack([best, *trials]))
            points, rss = np.vstack([points, ends]), np.r_[rss, found]
            if self._ties(least, rss.min()):
                break
        led_to = points[: len(direct)][self._ties(rss[: len(direct)], rss.min())]
        return self._distinct(points, rss, led_to)

    def _ties(self, rss: Array, least: Array) -> Array:
        return rss <= least * (1 + TIE) + _BOTH_EXACT * self.curve.y @ self.curve.y

    def _distinct(self, points: Array, rss: Array, led_to: Array) -> tuple[Array, Array]:
        """The minima that carry mass, and the next few in case a prior favours them."""
        curve, least = self.curve, rss.min()
        labels = self._labellings(np.vstack([led_to, points[self._ties(rss, least)]]), least, self.starts[0])
        best = curve.polish(self._wrapped(led_to)[0] if len(led_to) else labels[0])
        minima, sums, minor = [best, *labels], [curve.rss(best)] * (1 + len(labels)), 0
        last = least
        for value in np.sort(rss[rss < np.inf]):
            if self._ties(value, last):
                continue
            minor += curve.drop(value, least) > NEGLIGIBLE
            if minor > 3:
                break
            same = points[(rss >= value) & self._ties(rss, value)]
            labels = same[:1] if minor else self._labellings(same, value, best)
            minima, sums, last = [*minima, *labels], sums + [value] * len(labels), value
        table, values = np.array(minima), np.array(sums)
        close = np.isclose(table[:, None], table, rtol=_COPY, atol=0).all(2) & (values[:, None] == values)
        keep = ~np.tril(close, -1).any(1)
        return table[keep], values[keep]

    def _labellings(self, points: Array, rss: float, like: Array) -> Array:
        """Points with one sum of squares, and those of other signs and phases. The most `like` comes first."""
        points = self._by_likeness(self._wrapped(points), like)
        choices = [[value] if self.curve.linear[i] else [value, -value] for i, value in enumerate(points[0])]
        for i in np.flatnonzero(self.phases).tolist():
            choices[i] += [value + self.curve.period(points[0], i) / 2 for value in choices[i]]
        variants = np.array([*itertools.islice(itertools.product(*choices), _MOST_VARIANTS)])
        variants, found = self.curve.projected_rss(self._wrapped(variants))
        return self._by_likeness(np.vstack([points, variants[self._ties(found, rss)]]), like)

    def _by_likeness(self, points: Array, like: Array) -> Array:
        """Faster aliases last, and otherwise by log ratio to `like`, which a change of sign makes complex."""
        gaps = np.where(self.phases | (like == 0), 0, np.abs(np.log(points / like + 0j)) ** 2)
        gaps = gaps @ np.where(self.curve.linear, _LINEAR_SAY, 1)
        sweeps = self.curve.sweep(points)
        return points[np.lexsort([gaps, ~np.isclose(sweeps, sweeps.min(), rtol=_SAME_ALIAS)])]

    def _wrapped(self, points: Array) -> Array:
        """Within the bounds, and with each phase on the circle nearest to its start."""
        points, lower, upper = points.copy(), self.curve.lower, self.curve.upper
        for i in np.flatnonzero(self.phases).tolist():
            period = self.curve.period(points, i)
            edge = np.maximum(np.minimum(self.starts[0, i] - period / 2, upper[i] - period), lower[i])
            wrapped = edge + (points[:, i] - edge) % period
            points[:, i] = np.where(wrapped <= upper[i], wrapped, points[:, i])
        return np.clip(points, lower, upper)

    def _phased(self, points: Array) -> Array:
        """Each point at the two best quarter turns of each phase, as a bound may stop one of them."""
        for i in np.flatnonzero(self.phases).tolist():
            turned = np.repeat(points[None], 4, axis=0)
            turned[..., i] += np.arange(4)[:, None] / 4 * self.curve.period(points, i)
            turned = self._wrapped(turned.reshape(-1, points.shape[1]))
            ranks = self.curve.projected_rss(turned)[1].reshape(4, -1).argsort(0)
            points = turned[(ranks[:2] * len(points) + np.arange(len(points))).ravel()]
        return points

    def _scattered(self) -> list[Array]:
        """Points spread over all coefficients at once: around the start, and on the scales of the columns."""
        start, lower, upper, marks = self.starts[0], self.curve.lower, self.curve.upper, self._landmarks
        spread, rng = _sobol(len(start)), np.random.default_rng(0)
        factor, column = 30 ** (2 * spread - 1), rng.integers(len(marks), size=spread.shape)
        around = np.where(start == 0, 20 * (spread - 0.5), start * factor)
        around = np.where(
            np.isfinite(upper - lower), lower + spread * (upper - lower), around.clip(lower, upper)
        )
        # A start may say nothing of the units, so each coefficient is tried as a position, a width or a rate.
        span, signed = np.ptp(marks, axis=1)[column], np.where(start < 0, -factor, factor)
        roles = [marks[column, 0] + spread * span, signed * span / 10, signed * 3 / span]
        scaled = np.choose(rng.integers(len(roles), size=spread.shape), roles)
        return [around, np.where((lower < scaled) & (scaled < upper), scaled, around)]

    def _screen(self, points: Array) -> Array:
        return points[self.curve.thinned(_ROWS).projected_rss(points)[1].argsort()[:_FOLLOWED]]

    def _scan(self, base: Array, index: int) -> Array:
        """The most promising dips in the sum of squares along one coefficient."""
        values = self._grid(base, index)
        points = np.where(np.arange(len(base)) == index, values[:, None], base)
        rss = self._scores(
            self.curve.thinned(max(_ROWS, min(8 * len(values), _MOST_VALUES // len(values)))), points
        )
        padded = np.r_[np.inf, rss, np.inf]
        dips = np.flatnonzero((rss <= padded[2:]) & (rss < padded[:-2] * (1 - _DIP)))
        dips = dips[np.argsort(rss[dips])]
        # The best dips may all be aliases of one nearer the start, so each doubling of the distance has a place.
        distance = np.abs(dips - np.searchsorted(values, self.starts[0, index]))
        _, nearer = np.unique(np.log2(1 + distance).astype(int), return_index=True)
        dips = dips[np.union1d(nearer, np.arange(len(dips))[:_MOST_DIPS])]
        if len(dips) > _FOLLOWED:
            rss = self._scores(self.curve, points[dips])
            hopeful = (rss - rss.min() < _MISSED * (np.median(rss) - rss.min())) | (
                self.curve.drop(rss, rss.min()) < NEGLIGIBLE
            )
            dips = dips[hopeful | (rss.argsort().argsort() < _FOLLOWED)]
        return self._phased(points[dips])

    def _design(self, curve: Curve, points: Array) -> Array:
        """Columns whose span holds the curve for any linear coefficients and phases."""
        points = np.where(curve.linear, np.sqrt(np.arange(points.shape[1]) + 2), points)
        parts = [curve.derivatives(points, which) for which in (curve.linear, self.phases) if which.any()]
        return np.hstack(parts) if parts else np.empty((len(points), 0, len(curve.y)))

    def _scores(self, curve: Curve, points: Array) -> Array:
        """The sums of squares, with linear coefficients and phases at their best."""
        if not self.phases.any():
            return curve.projected_rss(points)[1]
        scores = np.empty(len(points))
        for rows in chunks(len(points), len(curve.y)):
            offset = curve.residuals(points[rows] * ~curve.linear)
            scores[rows] = squares(_unexplained(self._design(curve, points[rows]), offset))
        return scores

    def _grid(self, base: Array, index: int) -> Array:
        """Values of one coefficient so close together that the curve changes little from each to the next."""
        lower, upper, start = self.curve.lower[index], self.curve.upper[index], self.starts[0, index]
        sizes = (abs(start) or 1) * _FACTORS
        coarse = np.r_[-sizes, sizes, base[index], self._landmarks.ravel(), np.linspace(lower, upper, 17)]
        coarse = np.unique(coarse[np.isfinite(coarse) & (coarse >= lower) & (coarse <= upper)])
        # Probes avoid round values, such as a period of two rows, at which a term may vanish.
        knots = np.arange(len(coarse))
        probes = np.r_[0.0618, knots[:-1] + 0.382]
        at = np.interp(probes, knots, coarse)
        points, speeds = np.where(np.arange(len(base)) == index, at[:, None], base), np.empty(len(at))
        # A narrow peak could fall between a few rows, so its possible positions get many.
        among = (at >= self._landmarks.min()) & (at <= self._landmarks.max())
        for part, rows in ((among, _MOST_ROWS), (~among, _ROWS)):
            speeds[part] = self._speeds(self.curve.thinned(rows), points[part], index)
        fine = np.linspace(0, knots[-1], 16 * knots[-1] + 1)
        values = np.interp(fine, knots, coarse)
        smooth = np.exp(np.interp(fine, probes, np.log(speeds + TINY)))
        speeds = np.maximum(smooth[1:], np.repeat(speeds[1:], 16))
        steps = np.r_[0, np.cumsum(np.diff(values) * speeds / _TURN)]
        # A frequency may have no end of peaks. The scan then covers what evenly spaced rows could tell apart.
        whole = np.isfinite(upper - lower) and steps[-1] < _MOST_POINTS
        reach = _MOST_POINTS if whole else min(2 * len(self.curve.y) + 256, _MOST_POINTS // 2)
        centre = np.interp(start, values, steps)
        within_reach = np.arange(max(centre - reach, 0), min(centre + reach, steps[-1]))
        return np.union1d(coarse, np.interp(within_reach, steps, values))

    def _speeds(self, curve: Curve, points: Array, index: int) -> Array:
        """The angle through which the curve's terms turn, per unit of one coefficient."""
        moved = points.copy()
        moved[:, index] *= 1 + _NUDGE

        def terms(at: Array) -> Array:
            offset = curve.residuals(at * ~curve.linear) + curve.y
            return np.hstack([self._design(curve, at), offset[:, None]])

        before, after = terms(points), terms(moved)
        turns = [
            squares(_unexplained(before, after[:, i] - before[:, i])) / squares(before[:, i])
            for i in range(before.shape[1])
        ]
        speeds = np.sqrt(np.fmax.reduce(turns)) / np.abs(moved - points)[:, index]
        return np.where(speeds < np.inf, speeds, 0)


def _unexplained(columns: Array, target: Array) -> Array:
    return target - apply(columns.mT, regress(columns, target))
