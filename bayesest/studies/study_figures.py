"""Figures of a study's performance measures, and of its decision's rate."""

import itertools
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesest.core.errors import ModelError
from bayesest.reporting import style
from bayesest.studies import facets
from bayesest.studies.display import FAILED, RATE, RISK, Display
from bayesest.studies.measures import MARGIN

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_BARS = 10
"""With more points than this on a curve, error bars would merge, so a band takes their place."""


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
    if facets.suits_logs(values, 8):
        ax.set_xscale("log")
    if name == "n":
        values = values[:: -(-len(values) // 6)]
        ax.set_xticks(values, map(str, values))
        ax.set_xticks([], minor=True)
    ax.set_xlabel(style.plain(name))


def _default_measures(display: Display, cells: pd.DataFrame, rows: int, ax: Any) -> list[str]:
    error = "median_ae" if np.isinf(cells["value"]).any() else "mse"
    if ax is not None and np.size(ax) == 1:
        return [error]
    return ["bias", "variance", error, "coverage"] if rows > 1 else list(display.titles)[:6]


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
    across, setting = display.setting(positions, axis)
    facet = {i: display.where(i, across) for i in positions}
    mses = display.cells(["mse"], parameters, positions, shared)
    failed = display.failed(parameters, positions)
    count = len({*facet.values()}) * len({*parameters} & {*display.performance.parameters})
    default = _default_measures(display, mses, count, ax) + [FAILED] * failed
    measures, looks = display.measures(measure, default), facets.looks(display)
    cells = display.cells(measures, parameters, positions, shared)
    cells["facet"] = cells["scenario"].map(facet)
    cells["x"] = display.scenarios[axis or "n"][cells["scenario"]].to_numpy()
    groups = dict(iter(cells.groupby(["parameter", "facet", "measure"], sort=False)))
    keys = list(itertools.product([*parameters, ""], dict.fromkeys(facet.values()), measures))
    places, columns = facets.grid(keys, groups, len({*facet.values()}))
    alone = len(places) == 1 or (ax is not None and np.size(ax) == 1)

    def draw(parameter: str, where: str, name: str, panel: Any) -> None:
        rows, title = groups[parameter, where, name], display.titles[name]
        if axis:
            for i, (method, line) in enumerate(rows.groupby("method", sort=False)):
                _curve(panel, line, looks.get(method) or style.model_look(method, i, marker=True))
            _label_axis(panel, axis, rows["x"])
            panel.set_ylabel(title if alone else "")
        else:
            _dots(panel, rows, {x: style.model_look(x, 0, marker=True) for x in rows["method"]} | looks)
        if (level := _reference(display, name)) is not None:
            (panel.axhline if axis else panel.axvline)(level, color=style.LIGHT, zorder=0)
        heading = f"{style.plain(parameter, 24)}: " * bool(parameter) + title
        panel.set_title(heading + f"\n{style.plain(where, 44)}" * bool(where), fontsize=10)
        if name == RISK and axis:
            panel.set_ylim(bottom=0)

    drawings = [partial(draw, *key) if key else None for key in places]
    return facets.draw(drawings, [setting, display.samples(measures, shared) * failed], ax, columns)


def decisions(display: Display, positions: list[int], ax: Any) -> "Figure":
    """The rate against n or the truth, whichever has more values, with a line for each value of the rest."""
    protocol, scenarios = display.protocol, display.scenarios
    if not protocol.decision:
        raise ModelError("This study has no decision=.")
    axis = scenarios.iloc[positions].nunique().idxmax()
    across, setting = display.setting(positions, axis)
    cells = display.cells([RATE], [], positions, False)
    cells["x"] = scenarios[axis][cells["scenario"]].to_numpy()
    cells["line"] = [display.where(i, across) for i in cells["scenario"]]
    by_model = not across or (ax is not None and np.size(ax) == 1)

    def draw(model: str, panel: Any) -> None:
        rows = cells if by_model else cells[cells["method"] == model]
        for i, ((method, line), some) in enumerate(rows.groupby(["method", "line"], sort=False)):
            label = ", ".join(filter(None, [method * (by_model and len(protocol.labels) > 1), line]))
            _curve(panel, some, style.model_look(label, i, marker=True) | {"color": style.PALETTE[i % 8]})
        panel.axhline(1 - (protocol.threshold or 0), color=style.LIGHT, zorder=0)
        _label_axis(panel, axis, rows["x"])
        panel.set(ylabel="probability of the decision", ylim=(0, 1.02))
        panel.set_title(style.plain(model) * (len(protocol.labels) > 1), fontsize=10)

    drawings = [partial(draw, model) for model in ([""] if by_model else cells["method"].unique())]
    return facets.draw(drawings, [display.decision, setting], ax)
