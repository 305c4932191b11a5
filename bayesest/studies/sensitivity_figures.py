"""Figures of one data set's estimates under several priors."""

from collections.abc import Hashable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array
from bayesest.core.options import ESTIMATORS
from bayesest.reporting import panels, style
from bayesest.reporting.numbers import number
from bayesest.results.record import Record
from bayesest.studies import facets, overlays
from bayesest.studies.measures import MARGIN
from bayesest.studies.sweep import Sweep, distinct_ml

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_OVERLAID = 6


def estimates(sweep: Sweep, measure: Any, parameter: Any, ax: Any) -> "Figure":
    groups, labels, by_prior = sweep.rows(parameter), list(sweep.fits), sweep.by_prior()
    measures = sweep.measures(measure, ("estimate", "shift_sd"), 1)

    def draw(measure: str, name: str, panel: Any) -> None:
        if measure in by_prior:
            title, values, errors, level = by_prior[measure]
            _values(panel, title, labels, values, errors, sweep.numeric, level)
            if measure == "bayes_factor" and (values > 0).any():
                style.log_axis(panel, "y" if sweep.numeric else "x")
        elif measure == "shift_sd":
            shifts = groups[name][measure]
            _values(
                panel, f"shift in {name}, in sds", groups[name]["label"], shifts, 0 * shifts, sweep.numeric, 0
            )
        elif sweep.numeric:
            _curves(panel, name, groups[name], sweep.rules, sweep.settings.ci_prob)
        else:
            _forest(panel, name, groups[name], sweep.rules)
        if sweep.numeric:
            _sweep_axis(panel, sweep)

    drawings = [
        partial(draw, each, name) for each in measures for name in ([""] if each in by_prior else groups)
    ]
    height = 2.9 if sweep.numeric else max(2.0, 1.4 + 0.35 * min(len(labels), 60))
    what = by_prior[measures[0]][0] if len(measures) == 1 and measures[0] in by_prior else "Estimates"
    return facets.draw(drawings, [f"{what} under each prior"], ax, size=(3.9, height))


def overlaid(sweep: Sweep, parameter: Any, ax: Any) -> "Figure":
    records = {label: fit.record for label, fit in sweep.fits.items()}
    draws = {label: each.all_draws() for label, each in sweep.refits.items()}
    drawings = [
        partial(_densities, name=name, rows=rows, records=records, draws=draws)
        for name, rows in sweep.rows(parameter).items()
    ]
    return facets.draw(drawings, ["Each posterior over its prior"], ax, size=(3.9, 2.9))


def _forest(ax: Any, name: str, rows: pd.DataFrame, rules: list[str]) -> None:
    """ML on a line of its own, and then each prior's estimates."""
    ml = distinct_ml(rows)
    table = pd.concat([ml[["ml", "ml_lb", "ml_ub"]], rows.drop(columns=["ml", "ml_lb", "ml_ub"])])
    panels.forest(ax, [*ml["label"], *map(number, rows["label"])], table, [])
    shown = [name for name in ("map", "bayes", *_further(rows, rules)) if np.isfinite(rows[name]).any()]
    places = np.arange(len(ml), len(table))
    ax.hlines(places, rows["bayes_lb"], rows["bayes_ub"], color=style.look("bayes")["color"], linewidth=1.2)
    ax.hlines(range(len(ml)), ml["ml_lb"], ml["ml_ub"], color=style.look("ml")["color"], linewidth=1.2)
    if len(ml):
        ax.plot(ml["ml"], range(len(ml)), **style.look("ml", marker=True) | {"linestyle": "none"})
    for i, estimator in enumerate(shown):
        look = style.look(estimator, i, marker=True) | {"linestyle": "none"}
        ax.plot(rows[estimator], places - 0.2 * (estimator == "map"), **look)
    ax.set_xlabel(style.plain(name))


def _further(rows: pd.DataFrame, rules: list[str]) -> list[str]:
    """The rules that were asked for, and the median where some posterior has no mean."""
    meanless = (rows["bayes"].isna() & rows["median"].notna()).any()
    return list(dict.fromkeys([*rules, *["median"] * bool(meanless)]))


def _curves(ax: Any, name: str, rows: pd.DataFrame, rules: list[str], prob: float) -> None:
    rows = rows.sort_values("label")
    band = {"color": style.look("bayes")["color"], "label": f"Bayes {100 * prob:g}%"}
    ax.fill_between(rows["label"], rows["bayes_lb"], rows["bayes_ub"], alpha=0.15, linewidth=0, **band)
    for i, estimator in enumerate([*ESTIMATORS, *_further(rows, rules)]):
        if np.isfinite(rows[estimator]).any():
            marker = len(rows) <= 12 and estimator != "ml"
            ax.plot(rows["label"], rows[estimator], **style.look(estimator, i - len(ESTIMATORS), marker))
    ax.set_ylabel(style.plain(name))


def _values(
    ax: Any, title: str, labels: Any, found: Any, errors: Any, sweep: bool, level: float | None
) -> None:
    """One number for each prior, with bars of two Monte Carlo errors and a line at the `level`."""
    look = {"color": "black", "marker": "o", "markersize": 3.5, "linewidth": 1}
    rows = pd.DataFrame({"label": list(labels), "value": list(found), "error": list(MARGIN * errors)})
    if sweep:
        rows = rows.sort_values("label")
        ax.errorbar(rows["label"], rows["value"], rows["error"], **look)
        ax.set_ylabel(style.plain(title, 36))
    else:
        panels.forest(ax, list(map(number, rows["label"])), rows, ())
        ax.errorbar(rows["value"], range(len(rows)), xerr=rows["error"], linestyle="none", **look)
        ax.set_xlabel(style.plain(title, 36))
    if level is not None:
        label = "threshold" if 0 < level < 1 else None
        (ax.axhline if sweep else ax.axvline)(level, color=style.GREY, linestyle=":", label=label)


def _sweep_axis(ax: Any, sweep: Sweep) -> None:
    if facets.suits_logs(list(sweep.fits), 20):
        ax.set_xscale("log")
    ax.set_xlabel(style.plain(sweep.varied, 44))
    for value in sweep.tipping_points["value"]:
        ax.axvline(value, color=style.OTHERS[1], linewidth=1, label="tipping point")


def _densities(
    ax: Any,
    name: str,
    rows: pd.DataFrame,
    records: Mapping[Hashable, Record],
    draws: Mapping[Hashable, tuple[Array, Array]],
) -> None:
    """Each prior, dashed, under its posterior. Of a long sweep, a few that are evenly spread."""
    rows = rows.iloc[np.unique(np.linspace(0, len(rows) - 1, _MOST_OVERLAID).round().astype(int))]
    own = {
        label: [x[:, column] for x in draws[label]]
        for label, column in zip(rows["label"], rows["column"], strict=True)
    }
    ends = [np.quantile(x, [0.002, 0.995]) for _, x in own.values() if np.isfinite(x).all()]
    marks = np.r_[np.ravel(ends), rows["ml"].dropna()]
    marks = marks[np.isfinite(marks)] if np.isfinite(marks).any() else np.zeros(1)
    margin, seen = 0.15 * np.ptp(marks) or 1, np.concatenate([x for pair in own.values() for x in pair])
    lower = 0 if marks.min() >= 0 and not (seen < 0).any() else -np.inf
    grid, top = np.linspace(max(marks.min() - margin, lower), marks.max() + margin, 302)[1:-1], 0.0
    for i, (label, column) in enumerate(zip(rows["label"], rows["column"], strict=True)):
        prior, posterior = overlays.densities(records[label], column, grid, *own[label])
        colour = style.OTHERS[i]
        ax.plot(grid, prior, color=colour, linestyle="--", linewidth=1)
        ax.plot(grid, posterior, color=colour, linewidth=1.6, label=style.plain(number(label), 30))
        top = np.fmax(top, np.fmax.reduce(posterior[np.isfinite(posterior)], initial=0))
    ax.plot([], [], color=style.GREY, linestyle="--", linewidth=1, label="its prior")
    for label, value in distinct_ml(rows)[["label", "ml"]].to_numpy():
        ax.axvline(value, **style.look("ml") | {"linestyle": ":", "label": style.plain(label, 30)})
    ax.set(
        xlabel=style.plain(name),
        ylabel="density",
        yticks=[],
        xlim=(grid[0] - 0.1 * margin, grid[-1]),
        ylim=(0, 1.25 * top or 1),
    )
