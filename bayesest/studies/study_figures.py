"""Figures of a comparison of estimators."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesest.core.options import TITLES
from bayesest.reporting import style
from bayesest.studies.measures import MARGIN, MEASURES
from bayesest.studies.plan import Series

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PARAMETERS = 6
_WIDTHS = {"ml": 2.6, "map": 1.8, "bayes": 1.1}
"""Later lines are thinner, so that estimators that agree can all be seen."""
_DASHES, _MARKERS = ("-", "--", ":", "-."), "osD^v<>P"


def _looks(pairs: Iterable[tuple[Hashable, str]]) -> dict[tuple[Hashable, str], dict[str, Any]]:
    """Colour tells the estimator, and with several models the line tells the model."""
    pairs = list(dict.fromkeys(pairs))
    models = list(dict.fromkeys(model for model, _ in pairs))
    own = list(dict.fromkeys(name for _, name in pairs if name not in TITLES))
    looks = {}
    for model, name in pairs:
        look = looks[model, name] = style.look(name, own.index(name) if name in own else 0, marker=True)
        width = _WIDTHS.get(name, 1.3)
        look |= {"linewidth": width, "markersize": 1.5 + 2 * width}
        if len(models) > 1 and name not in own:
            i, label = models.index(model), f"{look['label']}, {style.plain(model, 24)}"
            look |= {"linestyle": _DASHES[i % 4], "marker": _MARKERS[i % 8], "label": label}
    return looks


def curves(table: pd.DataFrame, axis: str, prob: float, title: str) -> "Figure":
    """Measures against the column ``x``, with bars of two Monte Carlo errors: a row for each parameter."""
    table = (table if "model" in table else table.assign(model="")).sort_values("x", kind="stable")
    looks = _looks(zip(table["model"], table["estimator"], strict=True))
    groups = list(table.groupby("parameter", sort=False))[:_MOST_PARAMETERS]
    shown = [
        ["bias", "variance", "median_ae" if np.isinf(rows["mse"]).any() else "mse", "coverage"]
        for _, rows in groups
    ]
    if len(groups) == 1:
        shown = [list(MEASURES)]
    if failures := bool(table["failed"].any()):
        shown = [[*names, "failed_share"] for names in shown]
        title += "\nAll but coverage are on the samples where no estimator failed"
    figure, axes = style.panels(sum(map(len, shown)), (3 if len(groups) == 1 else 4) + failures, (3.1, 2.5))
    for (parameter, rows), names in zip(groups, shown, strict=True):
        for name in names:
            ax = axes.pop(0)
            for key, line in rows.groupby(["model", "estimator"], sort=False):
                if (line := line[np.isfinite(line[name])]).size:
                    x, y, error = line["x"], line[name], MARGIN * line.get(f"{name}_mcse", 0)
                    ax.plot(x, y, **looks[key] | ({"marker": ""} if len(x) > 15 else {}))
                    ax.vlines(x, y - error, y + error, color=looks[key]["color"], linewidth=0.8)
            if name in ("bias", "coverage"):
                ax.axhline(0 if name == "bias" else prob, color=style.LIGHT, zorder=0)
            if axis == "n":
                sizes = rows["x"].unique()
                sizes = sizes[:: -(-len(sizes) // 6)]
                ax.set_xscale("log")
                ax.set_xticks(sizes, map(str, sizes))
                ax.set_xticks([], minor=True)
            ax.set_xlabel(style.plain(axis))
            ax.set_title(
                f"{style.plain(parameter, 20)}: {MEASURES.get(name, 'share that failed')}", fontsize=10
            )
    return style.finish(figure, title.strip())


def distributions(found: list[Series], drawn: bool, title: str) -> "Figure":
    """Each parameter's estimates, or their errors if the truth was `drawn`, less the farthest 1%."""
    looks = _looks((series.model, series.estimator) for series in found)
    parameters = list(dict.fromkeys(series.parameter for series in found))[: 2 * _MOST_PARAMETERS]
    figure, axes = style.panels(len(parameters))
    for ax, parameter in zip(axes, parameters, strict=True):
        some = [series for series in found if series.parameter == parameter]
        values = [series.estimate - (series.truth if drawn else 0) for series in some]
        finite = [x[np.isfinite(x)] for x in values]
        ax.set(
            xlabel=("error in " if drawn else "estimate of ") + style.plain(parameter, 30),
            ylabel="share of samples",
        )
        failures = [
            f"{looks[series.model, series.estimator]['label']} failed in {100 * share:.3g}%"
            for series in some
            if (share := np.isnan(series.estimate).mean())
        ]
        ax.set_title("\n".join(failures), fontsize=9)
        if not (pooled := np.concatenate(finite)).size:
            continue
        low, high = np.quantile(pooled, [0.005, 0.995])
        bins = int(np.clip(2 * len(values[0]) ** (1 / 3), 5, 50))
        edges = np.linspace(low, high, bins + 1) if low < high else low + np.array([-0.5, 0.5])
        few = all(len(np.unique(x)) <= min(40, len(x) / 4) for x in finite)
        for series, x in zip(some, finite, strict=True):
            look = looks[series.model, series.estimator]
            if few and x.size:
                places, counts = np.unique(x, return_counts=True)
                ax.vlines(places, 0, counts / len(series.estimate), color=look["color"], linewidth=1)
                ax.plot(places, counts / len(series.estimate), **look | {"linestyle": "none"})
            elif x.size:
                shares = np.histogram(x, edges)[0] / len(series.estimate)
                ax.plot((edges[1:] + edges[:-1]) / 2, shares, **look | {"marker": ""})
        if np.isfinite(truth := 0 if drawn else some[0].truth[0]):
            ax.axvline(truth, color=style.GREY, linestyle=":", label="truth", zorder=0)
        ax.set_ylim(bottom=0)
    return style.finish(figure, title)
