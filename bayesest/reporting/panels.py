"""Kinds of panel that several figures use."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array
from bayesest.core.options import ESTIMATORS, TITLES
from bayesest.reporting.style import (
    GREY,
    LIGHT,
    PALETTE,
    label_ticks,
    log_axis,
    look,
    plain,
    some_rows,
    spread,
)

_CURVES: dict[str, dict[str, Any]] = {
    "prior": {"color": GREY, "linestyle": ":"},
    "likelihood": {"color": PALETTE[0], "linewidth": 1.2, "zorder": 2.5},
    "posterior": {"color": PALETTE[2], "linewidth": 1.2},
}
_LEAST_SHARE = 1 / 20
"""An interval that is less of its axis than this gets another."""
_MOST_SCALES = 6
_LARGEST_AREA = 90
"""In square points, for the row with the greatest weight."""
_ENDS = ["ml", "map", "median", "ml_lb", "ml_ub", "bayes_lb", "bayes_ub"]


def _mark_estimates(ax: Any, estimates: Mapping[str, float]) -> None:
    for estimator in ESTIMATORS:
        if np.isfinite(estimates[estimator]):
            ax.axvline(estimates[estimator], linewidth=1.5, **look(estimator))


def densities(
    ax: Any, name: str, grid: Array, curves: Mapping[str, Array], estimates: Mapping[str, float]
) -> None:
    """The prior, the likelihood and the posterior of one parameter, with its estimates."""
    for label, curve in curves.items():
        ax.plot(grid, curve, label=None if label == "posterior" else label, **_CURVES[label])
    if "posterior" in curves:
        ax.fill_between(
            grid, curves["posterior"], color=PALETTE[2], alpha=0.2, linewidth=0, label="posterior"
        )
    _mark_estimates(ax, estimates)
    top = max(
        (np.nanquantile(curve, 0.99) for curve in curves.values() if np.isfinite(curve).any()), default=1
    )
    ax.set(xlabel=plain(name), yticks=[], ylim=(0, 1.1 * top if 0 < top < np.inf else 1))


def masses(
    ax: Any, name: str, values: Array, bars: Mapping[str, Array], estimates: Mapping[str, float]
) -> None:
    """The same for a parameter with a few candidates."""
    gap = np.diff(np.sort(values)).min() if len(values) > 1 else 1
    for i, (label, heights) in enumerate(bars.items()):
        positions = values + gap * spread(i, 3, 0.6)
        ax.bar(positions, heights, gap * 0.19, color=_CURVES[label]["color"], alpha=0.5, label=label)
    _mark_estimates(ax, estimates)
    ax.set(xlabel=plain(name), ylabel="probability")


def forest(
    ax: Any, labels: Sequence[object], table: pd.DataFrame, estimators: Sequence[str] = ESTIMATORS
) -> None:
    """Rows of a summary as points, with the intervals that they have. A median stands in for a missing mean."""
    shown = [name for name in estimators if np.isfinite(table["median" if name == "bayes" else name]).any()]
    for i, estimator in enumerate(shown):
        rows, style = np.arange(len(table)) + spread(i, len(shown), 0.7), look(estimator, marker=True)
        if f"{estimator}_lb" in table:
            ax.hlines(
                rows, table[f"{estimator}_lb"], table[f"{estimator}_ub"], color=style["color"], linewidth=1.2
            )
        style["linestyle"] = "none"
        if table[estimator].notna().any():
            ax.plot(table[estimator], rows, **style)
        if estimator == "bayes" and (medians := table["median"].where(table["bayes"].isna())).notna().any():
            ax.plot(medians, rows, **style | {"markerfacecolor": "white", "label": "posterior median"})
    label_ticks(ax.yaxis, labels, 60, 28)
    ax.set_ylim(len(labels) - 0.5, -0.5)


def coefficients(ax: Any, table: pd.DataFrame) -> None:
    """A forest plot with a line at zero. Rows of unlike size get axes of their own, in the place of this one."""
    scales = _scales(table) if ax.get_subplotspec() else [list(range(len(table)))]
    axes = [ax]
    if len(scales) > 1:
        heights = [len(rows) + 0.5 for rows in scales]
        gap = {} if ax.get_figure(root=True).get_layout_engine() else {"hspace": 0.5}
        cells = ax.get_subplotspec().subgridspec(len(scales), 1, height_ratios=heights, **gap)
        ax.set_subplotspec(cells[0])
        axes += [ax.figure.add_subplot(cells[i]) for i in range(1, len(scales))]
    for each, rows in zip(axes, scales, strict=True):
        each.axvline(0, color=GREY, linewidth=0.8, zorder=0)
        forest(each, table.index[rows], table.iloc[rows])
        each.spines[["top", "right"]].set_visible(False)
        each.tick_params(labelsize=9)
        each.locator_params("x", nbins=5)


def _scales(table: pd.DataFrame) -> list[list[int]]:
    """The rows that can share an axis which holds zero, from the largest down."""
    ends = table[_ENDS].where(np.isfinite)
    lower, upper = (end.fillna(0).to_numpy() for end in (ends.min(axis=1), ends.max(axis=1)))
    reach, scales = np.maximum(upper, -lower), list[list[int]]()
    tops, bottoms = np.zeros((2, _MOST_SCALES))
    for row in np.argsort(-reach, kind="stable").tolist():
        spans = np.maximum(tops, upper[row]) - np.minimum(bottoms, lower[row])
        suits = (
            (upper[row] - lower[row] > _LEAST_SHARE * spans) | (reach[row] >= spans / 3) | (not reach[row])
        )
        at = min(np.r_[suits[: len(scales)], True].argmax(), _MOST_SCALES - 1)
        if at == len(scales):
            scales.append([])
        scales[at].append(row)
        tops[at], bottoms[at] = max(tops[at], upper[row]), min(bottoms[at], lower[row])
    return [sorted(rows) for rows in scales]


def groups(ax: Any, labels: Sequence[object], table: pd.DataFrame, name: str) -> None:
    """A forest plot of one parameter in several groups."""
    forest(ax, labels, table)
    ends = table[_ENDS].where(np.isfinite).stack()
    if name.startswith("coef["):
        ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    elif ends.max() > 20 * ends.min() > 0:
        log_axis(ax)
    ax.set_xlabel(plain(name))


def scatter(
    ax: Any, x: Array, y: Array, label: str | None = "data", color: Any = GREY, shares: Array | None = None
) -> None:
    """`shares` are the rows' weights over the greatest weight, which the points' areas then follow."""
    rows = some_rows(len(x))
    if shares is not None:
        areas = np.maximum(_LARGEST_AREA * shares[rows], 1)
        ax.scatter(x[rows], y[rows], areas, color=color, alpha=0.5, linewidths=0, label=label)
        return
    ax.plot(x[rows], y[rows], ".", color=color, markersize=5 if len(x) < 300 else 2.5, alpha=0.6, label=label)


def bars(ax: Any, positions: Array, heights: Array, width: Array = 0.8) -> None:
    ax.bar(positions, heights, width, color=LIGHT, label="data")


def censoring_marks(ax: Any, times: Array, x: Array, survival: Array, color: Any = GREY) -> None:
    """Ticks on a survival curve at the first few hundred censored times."""
    times = times[:300]
    times = times[(times >= x[0]) & (times <= x[-1])]
    ax.plot(times, survival[np.searchsorted(x, times, "right") - 1], "|", color=color)


def quantiles(ax: Any, expected: Array, observed: Array, names: tuple[str, str]) -> None:
    """A Q-Q plot."""
    scatter(ax, expected, observed, None)
    ends = [np.nanmin(expected), np.nanmax(expected)]
    ax.plot(ends, ends, **look("ml") | {"label": f"a perfect {TITLES['ml']} fit"})
    ax.set(xlabel=names[0], ylabel=names[1])
