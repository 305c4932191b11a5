"""Figures of a study's replicates: the distributions of their estimates, and zip plots of their intervals."""

import itertools
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesest.core.arrays import Array
from bayesest.reporting import style
from bayesest.studies import facets
from bayesest.studies.display import Display
from bayesest.studies.measures import share
from bayesest.studies.records import Series
from bayesest.studies.study_tables import percent

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_FACETS, _ZIP_LINES = 12, 300


def _some(display: Display, positions: list[int]) -> tuple[list[int], list[str], str]:
    """As many scenarios as there is room for, evenly spread; and their `Display.setting`."""
    across, setting = display.setting(positions)
    if len(positions) <= _MOST_FACETS:
        return positions, across, setting
    kept = [positions[i] for i in np.linspace(0, len(positions) - 1, _MOST_FACETS).round().astype(int)]
    return kept, across, f"{setting}{', ' * bool(setting)}{_MOST_FACETS} of {len(positions):,} scenarios"


def distributions(display: Display, parameters: list[str], positions: list[int], ax: Any) -> "Figure":
    """Each parameter's estimates, or their errors if the truth was drawn, less the farthest 1%."""
    (positions, across, setting), looks = _some(display, positions), facets.looks(display)
    scalars = [name for name in parameters if name in display.performance.parameters]
    columns = len(positions) if 1 < len(positions) <= 4 else 3

    def draw(parameter: str, position: int, panel: Any) -> None:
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

    drawings = [partial(draw, *key) for key in itertools.product(scalars, positions)]
    return facets.draw(
        drawings, [f"Sampling distributions{': ' * bool(setting)}{setting}"], ax, columns, (3.5, 2.7)
    )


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
    places, columns = facets.grid(list(series), series, len(positions))
    first: dict[tuple, Any] = {}

    def draw(key: tuple, panel: Any) -> None:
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

    title = f"{percent(display.protocol.ci_prob)} intervals{': ' * bool(setting)}{setting}"
    return facets.draw(
        [partial(draw, key) if key else None for key in places], [title], ax, columns, (3.1, 2.9)
    )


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
