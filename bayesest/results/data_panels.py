"""Panels that show the data under the three fits, or under several models."""

from typing import Any

import numpy as np
from scipy import special

from bayesest.core.arrays import Array
from bayesest.core.sample import Sample
from bayesest.reporting import panels, style
from bayesest.reporting.style import GREY, plain
from bayesest.results import regression_panels
from bayesest.results.curves import Curve, curves_of
from bayesest.results.family_record import FamilyRecord
from bayesest.results.statistics import kaplan_meier


def fitted(ax: Any, fit: FamilyRecord, curves: list[Curve] | None = None) -> None:
    """The panel that suits the kind of data. `curves`, from any fits of those data, replace the fit's own."""
    sample, name = fit.sample, fit.table.frame.columns[0]
    curves = curves_of(fit) if curves is None else curves
    if fit.model.conditional:
        return regression_panels.response(ax, fit, curves)
    ax.set_xlabel("value" if name == 0 else plain(name))
    if sample.labels:
        return _shares(ax, fit, curves) if fit.model.discrete else _ellipses(ax, fit, curves)
    if sample.censored is not None:
        return _survival(ax, fit, curves)
    return _counts(ax, fit, curves) if fit.model.discrete else _histogram(ax, fit, curves)


def _possible(fit: FamilyRecord, grid: Array) -> Array:
    return np.broadcast_to(fit.model.possible(Sample(grid[None])), len(grid))


def _at(curve: Curve, what: str, grid: Array, trials: float | None = None) -> Array:
    new = Sample(grid[None], given={} if trials is None else {"n": np.full((1, len(grid)), trials)})
    return curve.predictive.evaluate(what, new, np.broadcast_to(curve.fit.model.possible(new), len(grid)))


def _histogram(ax: Any, fit: FamilyRecord, curves: list[Curve]) -> None:
    y, weights = fit.sample.y[0], fit.sample.frequencies[0]
    label, atom = "density", fit.model.atom & (y == fit.model.support.lower)
    if atom.any() and not atom.all():  # A point mass has no density.
        label += f" ({weights[atom].sum() / fit.n:.0%} are {y[atom][0]:g})"
        y, weights = y[~atom], weights[~atom]
    low, first, third, high = np.quantile(y[style.some_rows(len(y), 100_000)], [0, 0.25, 0.75, 1])
    if third > first:
        low, high = max(low, first - 10 * (third - first)), min(high, third + 10 * (third - first))
    margin = 0.2 * ((high - low) or abs(high) or 1)
    heights, edges = np.histogram(
        y,
        int(np.clip(np.sqrt(fit.n) * 1.3, 5, 50)),
        (low - margin / 1e3, high + margin / 1e3),
        weights=weights,
    )
    heights = heights / (fit.n * np.diff(edges))
    panels.bars(ax, (edges[1:] + edges[:-1]) / 2, heights, np.diff(edges))
    grid = np.linspace(low - margin, high + margin, 300)
    for curve in curves:
        x = grid[_possible(curve.fit, grid)]
        ax.plot(x, np.exp(_at(curve, "density", x)), **curve.look())
    ax.set(ylabel=label, ylim=(0, min(ax.get_ylim()[1], 2 * heights.max())))


def _counts(ax: Any, fit: FamilyRecord, curves: list[Curve]) -> None:
    y, weights = fit.sample.y[0], fit.sample.frequencies[0]
    margin = np.ceil(3 * np.sqrt(y.max() + 1) if len(y) < 10 else 0.15 * np.ptp(y) + 1)
    trials: Array = fit.sample.given.get("n")
    low, high = max(y.min() - margin, 0), min(y.max() + margin, np.inf if trials is None else trials.max())
    edges = np.arange(low - 1, high + (width := np.ceil((high - low + 1) / 50)), width)
    edges = edges[: np.flatnonzero(_possible(fit, edges[1:]))[-1] + 2]
    centres = edges[1:] - (width - 1) / 2
    panels.bars(ax, centres, np.histogram(y, edges + 0.5, weights=weights)[0] / fit.n, 0.85 * width)
    for i, curve in enumerate(curves):
        cdf = np.mean([_at(curve, "cdf", edges, size) for size in _typical_trials(curve.fit)], axis=0)
        shift, width_of_line = (style.spread(i, len(curves)), 0) if len(centres) < 6 else (0, 1)
        ax.plot(centres + shift, np.diff(cdf), linewidth=width_of_line, **curve.look(marker=True))
    ax.locator_params("x", integer=True)
    ax.set_ylabel("share")


def _typical_trials(fit: FamilyRecord) -> Array:
    if (trials := fit.sample.given.get("n")) is None:
        return [None]
    return np.quantile(trials, (np.arange(20) + 0.5) / 20, method="lower")[:: 1 if np.ptp(trials) else 20]


def _survival(ax: Any, fit: FamilyRecord, curves: list[Curve]) -> None:
    sample, censored = fit.sample, np.asarray(fit.sample.censored)
    times, survival = kaplan_meier(sample.y[0], censored[0], sample.frequencies[0])
    grid = np.linspace(
        min(0, times[0]) if times[0] < 3 * np.ptp(times) else times[0] - 0.2 * np.ptp(times), times[-1], 200
    )
    ax.step(np.r_[grid[0], times], np.r_[1, survival], where="post", color=GREY, label="Kaplan-Meier")
    marks = sample.y[censored][:300]
    ax.plot(marks, survival[np.searchsorted(times, marks, "right") - 1], "|", color=GREY)
    for curve in curves:
        ax.plot(grid, 1 - _at(curve, "cdf", grid), **curve.look())
    ax.set(ylabel="survival", ylim=(0, 1.03))


def _shares(ax: Any, fit: FamilyRecord, curves: list[Curve]) -> None:
    labels, stats = fit.sample.labels["category"], fit.problem.stats
    totals = stats["totals" if "totals" in stats else "weights"][0]
    positions, step = np.arange(len(labels)), -(-len(labels) // 12)
    panels.bars(ax, positions, totals / totals.sum())
    for i, curve in enumerate(curves):
        means = curve.predictive.moments(fit.sample.select(slice(1)).given)[0].mean((0, 1))
        ax.plot(
            positions + style.spread(i, len(curves)),
            means / means.sum(),
            **curve.look(marker=True) | {"linestyle": "none"},
        )
    ax.set_xticks(
        positions[::step], [plain(label, 12) for label in labels[::step]], rotation=30 * (len(labels) > 4)
    )
    ax.set(ylabel="share", xlabel="")


def _ellipses(ax: Any, fit: FamilyRecord, curves: list[Curve]) -> None:
    """The first two columns, with the ellipse that each estimate says holds the interval's probability."""
    pair = [0, min(1, fit.sample.y.shape[2] - 1)]
    panels.scatter(ax, *fit.sample.y[0][:, pair].T)
    angles, radius = np.linspace(0, 2 * np.pi, 100), np.sqrt(special.chdtri(2, 1 - fit.settings.ci_prob))
    for curve in curves:
        if not np.isnan(packed := curve.fit.value(curve.estimator)).any():
            values = curve.fit.problem.unpack(packed)
            sd = np.sqrt(values["cov"][pair, pair])
            phase = np.arccos(np.clip(values["cov"][pair[0], pair[1]] / sd.prod(), -1, 1))
            ax.plot(
                *(values["mu"][pair, None] + radius * sd[:, None] * np.cos([angles, angles - phase])),
                **curve.look(),
            )
    ax.set(xlabel=plain(fit.table.frame.columns[pair[0]]), ylabel=plain(fit.table.frame.columns[pair[1]]))
