"""Figures of a comparison of estimators."""

import itertools
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError
from bayesest.reporting import style
from bayesest.studies.display import FAILED, RATE, RISK, Display
from bayesest.studies.facets import Facets
from bayesest.studies.measures import MARGIN, share
from bayesest.studies.records import Series
from bayesest.studies.study_tables import percent
from bayesest.studies.truths import describe

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_BARS = 10
"""With more points than this on a curve, error bars would merge, so a band takes their place."""
_MOST_FACETS, _ZIP_LINES = 12, 300
_MARKERS = "so^Dv<>P"
_DASHES = ("-", "--", "-.", ":")


def _looks(display: Display) -> dict[str, dict[str, Any]]:
    """ML, MAP and Bayes keep their colours. Other methods, and further models, take the rest in turn."""
    looks, usual = dict[str, dict[str, Any]](), {"ml": 0, "map": 1, "mean": 2}
    places = [usual.pop(s.kind, None) for s in display.methods.values()]
    spare = itertools.cycle([i for i in (4, 3, 5, 6, 2, 1, 0, 7) if i not in places])
    for i, (name, place) in enumerate(zip(display.methods, places, strict=True)):
        colour = next(spare) if place is None else place
        looks[name] = {
            "color": style.PALETTE[colour],
            "marker": _MARKERS[colour],
            "label": style.plain(name, 40),
        }
        # Earlier lines are thicker, so that methods that agree can all be seen.
        looks[name] |= {
            "linestyle": _DASHES[i % 4],
            "linewidth": 1.9 - 0.2 * min(i, 3),
            "markersize": 5 - min(i, 3) / 2,
        }
    return looks


def _reference(display: Display, measure: str) -> float | None:
    level = display.protocol.ci_prob
    return {
        "bias": 0,
        "relative_bias": 0,
        "se_ratio": 1,
        "coverage": level,
        "bias_eliminated_coverage": level,
    }.get(measure)


def _curve(ax: Any, rows: pd.DataFrame, look: dict[str, Any]) -> None:
    rows = rows.sort_values("x", kind="stable")
    x, y = rows["x"].to_numpy(float), rows["value"].where(np.isfinite(rows["value"])).to_numpy(float)
    error, dense = MARGIN * rows["error"].to_numpy(float), len(rows) > _MOST_BARS
    jagged = {"linestyle": "-", "linewidth": 0.9} if len(rows) > 10 * _MOST_BARS else {}
    ax.plot(x, y, **look | ({"marker": ""} if dense else {}) | jagged)
    if dense and error.any():
        ax.fill_between(x, y - error, y + error, color=look["color"], alpha=0.2, linewidth=0)
    elif error.any():
        ax.vlines(x, y - error, y + error, color=look["color"], linewidth=0.8)


def _dots(ax: Any, rows: pd.DataFrame, looks: dict[str, dict[str, Any]]) -> None:
    """A line for each method, where nothing varies to go on an axis."""
    for i, row in enumerate(rows.itertuples()):
        look = looks[row.method] | {"linestyle": "none", "label": None, "markersize": 5}
        ax.plot([row.value], [i], **look)
        ax.hlines(i, row.value - MARGIN * row.error, row.value + MARGIN * row.error, color=look["color"])
    ax.set_yticks(range(len(rows)), [style.plain(name, 24) for name in rows["method"]])
    ax.set_ylim(len(rows) - 0.5, -0.5)


def _label_axis(ax: Any, name: str, values: pd.Series) -> None:
    values = np.sort(values.unique())
    if (
        values[0] > 0
        and len(values) > 2
        and values[-1] > 8 * values[0]
        and np.median(values) < values[-1] / 3
    ):
        ax.set_xscale("log")
    if name == "n":
        values = values[:: -(-len(values) // 6)]
        ax.set_xticks(values, map(str, values))
        ax.set_xticks([], minor=True)
    ax.set_xlabel(style.plain(name))


def _setting(display: Display, positions: list[int], axis: str | None = None) -> tuple[list[str], str]:
    """The columns that tell facets apart, and in words what all the scenarios share."""
    scenarios = display.scenarios.iloc[positions].drop(columns=axis or [])
    varies = scenarios.nunique(dropna=False) > 1
    stated = display.findings[positions[0]].stated
    fixed = {name: x for name, x in stated.items() if name not in display.performance.varying}
    truth = "truth drawn from the prior" if display.protocol.drawn else describe(fixed) * (len(fixed) <= 4)
    words = [display.where(positions[0], scenarios.columns[~varies]), truth and "true " * bool(fixed) + truth]
    return list(scenarios.columns[varies]), ", ".join(filter(None, words))


def _default_measures(display: Display, cells: pd.DataFrame, rows: int, ax: Any) -> list[str]:
    error = "median_ae" if np.isinf(cells["value"]).any() else "mse"
    if ax is not None and np.size(ax) == 1:
        return [error]
    return ["bias", "variance", error, "coverage"] if rows > 1 else list(display.titles)[:6]


def _grid(keys: list[tuple], present: Collection[tuple], facets: int) -> tuple[list[tuple | None], int]:
    """The keys that are present, in rows by all but their last item and in columns by that; and how many columns."""
    rows = list(dict.fromkeys(key[:-1] for key in keys if key in present))
    columns = list(dict.fromkeys(key[-1] for key in keys if key in present))
    if len(rows) > 1 and 1 < len(columns) <= 6:
        return [key if (key := (*row, last)) in present else None for row in rows for last in columns], len(
            columns
        )
    return [key for key in keys if key in present], facets if len(columns) == 1 and 1 < facets <= 5 else 3


def curves(
    display: Display,
    axis: str | None,
    measure: Any,
    parameters: list[str],
    positions: list[int],
    shared: bool,
    ax: Any,
) -> "Figure":
    """Measures against a column of the scenarios, with a row of panels for each parameter and other scenario."""
    across, setting = _setting(display, positions, axis)
    facet = {i: display.where(i, across) for i in positions}
    mses, failed = (
        display.cells(["mse"], parameters, positions, shared),
        display.failed(parameters, positions),
    )
    count = len({*facet.values()}) * len({*parameters} & {*display.performance.parameters})
    default = _default_measures(display, mses, count, ax) + [FAILED] * failed
    measures, looks = display.measures(measure, default), _looks(display)
    cells = display.cells(measures, parameters, positions, shared)
    cells["facet"] = cells["scenario"].map(facet)
    cells["x"] = display.scenarios[axis or "n"][cells["scenario"]].to_numpy()
    groups = dict(iter(cells.groupby(["parameter", "facet", "measure"], sort=False)))
    keys = list(itertools.product([*parameters, ""], dict.fromkeys(facet.values()), measures))
    subjects, columns = _grid(keys, groups, len({*facet.values()}))
    facets = Facets(subjects, ax, columns)
    for panel, (parameter, where, name) in facets.panels:
        rows, title = groups[parameter, where, name], display.titles[name]
        if axis:
            for i, (method, line) in enumerate(rows.groupby("method", sort=False)):
                _curve(panel, line, looks.get(method) or style.model_look(method, i, marker=True))
            _label_axis(panel, axis, rows["x"])
            panel.set_ylabel(title if len(facets.panels) == 1 else "")
        else:
            _dots(panel, rows, {x: style.model_look(x, 0, marker=True) for x in rows["method"]} | looks)
        if (level := _reference(display, name)) is not None:
            (panel.axhline if axis else panel.axvline)(level, color=style.LIGHT, zorder=0)
        heading = f"{style.plain(parameter, 24)}: " * bool(parameter) + title
        panel.set_title(heading + f"\n{style.plain(where, 44)}" * bool(where), fontsize=10)
        if name == RISK and axis:
            panel.set_ylim(bottom=0)
    return facets.finish(setting, display.samples(measures, shared) * failed)


def decisions(display: Display, positions: list[int], ax: Any) -> "Figure":
    """The rate against n or the truth, whichever has more values, with a line for each value of the rest."""
    protocol, scenarios = display.protocol, display.scenarios
    if not protocol.decision:
        raise ModelError("This study has no decision=.")
    axis = scenarios.iloc[positions].nunique().idxmax()
    across, setting = _setting(display, positions, axis)
    cells = display.cells([RATE], [], positions, False)
    cells["x"] = scenarios[axis][cells["scenario"]].to_numpy()
    cells["line"] = [display.where(i, across) for i in cells["scenario"]]
    by_model = not across or (ax is not None and np.size(ax) == 1)
    facets = Facets([""] if by_model else list(cells["method"].unique()), ax)
    for panel, model in facets.panels:
        rows = cells if by_model else cells[cells["method"] == model]
        for i, ((method, line), some) in enumerate(rows.groupby(["method", "line"], sort=False)):
            label = ", ".join(filter(None, [method * (by_model and len(protocol.labels) > 1), line]))
            _curve(panel, some, style.model_look(label, i, marker=True) | {"color": style.PALETTE[i % 8]})
        panel.axhline(1 - (protocol.threshold or 0), color=style.LIGHT, zorder=0)
        _label_axis(panel, axis, rows["x"])
        panel.set(ylabel="probability of the decision", ylim=(0, 1.02))
        panel.set_title(style.plain(model) * (len(protocol.labels) > 1), fontsize=10)
    return facets.finish(f"How often P({protocol.decision}) exceeds {protocol.threshold:g}", setting)


def _some(display: Display, positions: list[int]) -> tuple[list[int], list[str], str]:
    """As many scenarios as there is room for, evenly spread; and their `_setting`."""
    across, setting = _setting(display, positions)
    if len(positions) <= _MOST_FACETS:
        return positions, across, setting
    kept = [positions[i] for i in np.linspace(0, len(positions) - 1, _MOST_FACETS).round().astype(int)]
    return kept, across, f"{setting}{', ' * bool(setting)}{_MOST_FACETS} of {len(positions):,} scenarios"


def distributions(display: Display, parameters: list[str], positions: list[int], ax: Any) -> "Figure":
    """Each parameter's estimates, or their errors if the truth was drawn, less the farthest 1%."""
    (positions, across, setting), looks = _some(display, positions), _looks(display)
    scalars = [name for name in parameters if name in display.performance.parameters]
    columns = len(positions) if 1 < len(positions) <= 4 else 3
    facets = Facets(list(itertools.product(scalars, positions)), ax, columns, (3.5, 2.7))
    for panel, (parameter, position) in facets.panels:
        found = display.findings[position]
        some = display.series(found, parameter)
        drawn = bool(np.ptp(some[0].truth) > 0)
        weights = np.full(found.count, 1 / found.count) if found.weights is None else found.weights
        values = {display.method(s): s.estimate - (s.truth if drawn else 0) for s in some}
        _histograms(panel, values, weights, found.weights is not None, looks)
        if np.isfinite(truth := 0 if drawn else some[0].truth[0]):
            panel.axvline(truth, color=style.GREY, linestyle=":", label="truth", zorder=0)
        failures = [
            f"{looks[name]['label']} failed in {percent(part)}"
            for name, x in values.items()
            if (part := share(np.isnan(x), found.weights)) > 1e-6
        ]
        where = style.plain(display.where(position, across), 44)
        panel.set_title("\n".join(filter(None, [where, *failures[:3]])), fontsize=9)
        label = ("error in " if drawn else "estimate of ") + style.plain(parameter, 30)
        panel.set(xlabel=label, ylabel="share of samples", ylim=(0, None))
    return facets.finish(f"Sampling distributions{': ' * bool(setting)}{setting}")


def _histograms(
    ax: Any, values: dict[str, Array], weights: Array, exact: bool, looks: dict[str, dict]
) -> None:
    finite = {
        name: (x[kept], weights[kept])
        for name, x in values.items()
        if (kept := np.isfinite(x) & (weights > 1e-5 * exact)).any()
    }
    if not finite:
        return
    pooled, shares = map(np.concatenate, zip(*finite.values(), strict=True))
    low, high = np.quantile(pooled, [0.005, 0.995], weights=shares, method="inverted_cdf")
    bins = 30 if exact else int(np.clip(2 * len(weights) ** (1 / 3), 5, 50))
    edges = np.linspace(low, high, bins + 1) if low < high else low + np.array([-0.5, 0.5])
    few = all(len(np.unique(x)) <= (60 if exact else min(40, len(x) / 4)) for x, _ in finite.values())
    for name, (x, shares) in finite.items():
        if few:
            places, which = np.unique(x, return_inverse=True)
            ax.vlines(
                places, 0, heights := np.bincount(which, shares), color=looks[name]["color"], linewidth=1
            )
            ax.plot(places, heights, **looks[name] | {"linestyle": "none"})
        else:
            heights = np.histogram(x, edges, weights=shares)[0]
            ax.plot((edges[1:] + edges[:-1]) / 2, heights, **looks[name] | {"marker": ""})


def zips(display: Display, parameters: list[str], positions: list[int], ax: Any) -> "Figure":
    """Each method's intervals, ranked by how nearly they miss the truth, so that the misses gather at the top."""
    positions, across, setting = _some(display, positions)
    series = {
        (parameter, position, display.method(s)): s
        for parameter, position in itertools.product(parameters, positions)
        for s in display.series(display.findings[position], parameter, intervals=True)
        if (~np.isnan(s.lb + s.truth) & ~np.isnan(s.ub)).any()
    }
    subjects, columns = _grid(list(series), series, len(positions))
    facets, first = Facets(subjects, ax, columns, (3.1, 2.9)), dict[tuple, Any]()
    for panel, key in facets.panels:
        position, s = key[1], series[key]
        covered = _zip(panel, s, display.findings[position].weights)
        panel.axhline(
            100 * display.protocol.ci_prob,
            color="black",
            linestyle="--",
            linewidth=0.8,
            label="nominal level",
        )
        where = style.plain(display.where(position, across), 44)
        panel.set_title(
            f"{style.plain(display.method(s), 28)}: {percent(covered)} cover" + f"\n{where}" * bool(where),
            fontsize=10,
        )
        if (leader := first.setdefault((position, s.parameter), panel)) is not panel and ax is None:
            ends = np.array([leader.get_xlim(), panel.get_xlim()])
            panel.sharex(leader)
            leader.set_xlim(ends.min(), ends.max())
    return facets.finish(f"{percent(display.protocol.ci_prob)} intervals{': ' * bool(setting)}{setting}")


@np.errstate(all="ignore")
def _zip(ax: Any, s: Series, weights: Array | None) -> float:
    """Draw the intervals at evenly spaced ranks, and return the coverage."""
    kept, drawn = ~np.isnan(s.lb) & ~np.isnan(s.ub), bool(np.ptp(s.truth) > 0)
    lb, ub, estimate, truth = (
        x[kept] - (s.truth[kept] if drawn else 0) for x in (s.lb, s.ub, s.estimate, s.truth)
    )
    weights = (np.ones(len(kept)) if weights is None else weights)[kept]
    centre = np.where((lb < estimate) & (estimate < ub), estimate, (lb + ub) / 2)
    nearness = np.nan_to_num(np.abs((truth - centre) / np.where(truth < centre, centre - lb, ub - centre)))
    covers = (lb <= truth) & (truth <= ub)
    order, count = (
        np.lexsort([nearness, ~covers]),
        min(len(lb), _ZIP_LINES) if np.ptp(weights) == 0 else _ZIP_LINES,
    )
    centiles = (np.arange(count) + 0.5) / count
    picks = order[np.searchsorted(weights[order].cumsum() / weights.sum(), centiles)]
    ends = np.r_[lb[picks], ub[picks], truth[0]]
    low, high = np.quantile(ends[np.isfinite(ends)], [0.005, 0.995])
    margin = 0.05 * (high - low) or 1
    for holds, colour, label in ((True, style.PALETTE[5], "covers"), (False, style.PALETTE[4], "misses")):
        some = covers[picks] == holds
        left, right = (np.clip(x[picks][some], low - margin, high + margin) for x in (lb, ub))
        ax.hlines(
            100 * centiles[some], left, right, color=colour, linewidth=0.9, capstyle="projecting", label=label
        )
    ax.axvline(truth[0], color="black", linewidth=0.8, label="truth")
    label = "error in " * drawn + style.plain(s.parameter, 30)
    ax.set(xlabel=label, ylabel="centile", xlim=(low - margin, high + margin), ylim=(0, 101))
    return float(np.average(covers, weights=weights))
