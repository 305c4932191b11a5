"""The survival curve of one censored or truncated data set, with no model.

SciPy's ``ecdf`` has no weights, late entry or intervals.
"""

from typing import NamedTuple

import numpy as np

from bayesest.builder.cells import Ends
from bayesest.core.arrays import Array, weight_up_to
from bayesest.core.sample import Sample

_MOST_EDGES = 300
"""Turnbull's estimate rounds the ends to this many, which is as fine as a figure shows."""
_MOST_STEPS, _SETTLED = 5000, 1e-7
"""Its iteration is slow near the end. When a step moves the curve by less than this, the rest would not show."""


class Survival(NamedTuple):
    name: str
    x: Array
    above: Array
    """The share above each `x`. Where it falls between two of them, the data do not say how."""
    window: tuple[float, float]
    """The shares are of the values within these ends."""


def survival(sample: Sample, discrete: bool) -> Survival:
    """Kaplan and Meier's estimate if the rows are exact or right-censored, and may enter late. Else Turnbull's."""
    sample = sample.select(sample.frequencies[0] > 0)
    (lower, upper), (start, stop) = ((low[0], high[0]) for low, high in (sample.ends, sample.window))
    weights, exact = sample.frequencies[0], lower == upper

    def just_below(x: Array) -> Array:
        return x - 1 if discrete else np.nextafter(x, -np.inf)

    # From here on, cells and windows leave out their lower ends.
    lower = np.where(exact | discrete, just_below(lower), lower)
    if np.isinf(stop).all() and (exact | np.isinf(upper)).all():
        x, above, entry = _kaplan_meier(np.where(exact, upper, lower), exact, start, weights)
        heights = np.column_stack([np.r_[1, above[:-1]], above]).ravel()
        return Survival("Kaplan-Meier", np.column_stack([just_below(x), x]).ravel(), heights, (entry, np.inf))
    x, above = _turnbull((lower, upper), (just_below(start), stop), weights)
    return Survival("Turnbull", x[np.isfinite(x)], above[np.isfinite(x)], (start.min(), stop.max()))


def _kaplan_meier(y: Array, exact: Array, entry: Array, weights: Array) -> tuple[Array, Array, float]:
    """The times, the survival after each, and the entry on which that is conditional.

    If all the rows at risk fail before others enter, the curve could say nothing of those. It is then of the
    stretch with the most rows.
    """
    times, which = np.unique(y, return_inverse=True)
    entered = weight_up_to(np.minimum(entry, y), weights, times)
    at_risk = entered - weight_up_to(y, weights, times, inclusive=False)
    hazard = np.bincount(which, weights * exact) / at_risk
    stretch = np.r_[0, np.cumsum(hazard[:-1] == 1)]
    kept = stretch == np.bincount(stretch[which], weights).argmax()
    return times[kept], np.cumprod(1 - hazard[kept]), entry[kept[which]].min()


def _turnbull(cells: Ends, windows: Ends, weights: Array) -> tuple[Array, Array]:
    """The ends, and the survival at each, by the self-consistency iteration of Turnbull (1976)."""
    edges = np.unique(np.concatenate([*cells, *windows]))
    if len(edges) > _MOST_EDGES:
        ranks = np.linspace(1, len(edges) - 2, _MOST_EDGES).round().astype(int)
        edges = edges[np.unique(np.r_[0, ranks, len(edges) - 1])]
    size = len(edges)

    def distinct(ends: Ends) -> tuple[Array, Array, Array]:
        """The positions of the edges around each interval, and its total weight."""
        first, last = np.searchsorted(edges, ends[0], "right") - 1, np.searchsorted(edges, ends[1])
        pairs, which = np.unique(first * size + last, return_inverse=True)
        return *np.divmod(pairs, size), np.bincount(which, weights)

    def gradient(cdf: Array, first: Array, last: Array, counts: Array) -> Array:
        """Of the intervals' total log probability, in the mass between each two edges."""
        each = counts / np.maximum(cdf[last] - cdf[first], np.finfo(float).eps)
        return (np.bincount(first, each, size) - np.bincount(last, each, size)).cumsum()[:-1]

    held, recordable = distinct(cells), distinct(windows)
    # Mass goes only where a cell starts or a window stops, and next a cell stops or a window starts.
    opens, closes = np.r_[held[0], recordable[1]], np.r_[held[1], recordable[0]]
    mass = np.isin(np.arange(size - 1), np.intersect1d(opens, closes - 1)).astype(float)
    cdf = np.r_[0, mass.cumsum()] / mass.sum()
    for _ in range(_MOST_STEPS):
        gain, loss = gradient(cdf, *held).clip(0), gradient(cdf, *recordable)
        mass = np.divide(np.diff(cdf) * gain, loss, out=np.zeros(size - 1), where=loss > 0)
        before, cdf = cdf, np.r_[0, mass.cumsum()] / mass.sum()
        if np.abs(cdf - before).max() < _SETTLED:
            break
    return edges, 1 - cdf
