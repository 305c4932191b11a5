"""Panels that show the data under the three fits, or under several models."""

from typing import Any

import numpy as np
from scipy import special

from bayesest.builder import cells
from bayesest.builder.observation import arguments, pointwise_loglik
from bayesest.core.arrays import Array
from bayesest.core.sample import Sample
from bayesest.reporting import panels, style
from bayesest.reporting.style import GREY, plain
from bayesest.results import nonparametric, regression_panels
from bayesest.results.curves import Curve, curves_of, response_label
from bayesest.results.family_record import FamilyRecord

type Window = tuple[float, float]


def fitted(ax: Any, fit: FamilyRecord, curves: list[Curve] | None = None) -> None:
    """The panel that suits the kind of data. `curves`, from any fits of those data, replace the fit's own."""
    sample = fit.sample
    curves = curves_of(fit) if curves is None else curves
    if fit.model.conditional:
        return regression_panels.response(ax, fit, curves)
    ax.set_xlabel(response_label(fit))
    if sample.labels:
        return _shares(ax, fit, curves) if fit.model.discrete else _ellipses(ax, fit, curves)
    if sample.censored is not None or not sample.has_one_window:
        return _survival(ax, fit, curves)
    return _counts(ax, fit, curves) if fit.model.discrete else _histogram(ax, fit, curves)


def _possible(fit: FamilyRecord, grid: Array) -> Array:
    return np.broadcast_to(fit.model.possible(Sample(grid[None])), len(grid))


def _window(fit: FamilyRecord) -> Window:
    start, stop = fit.sample.window
    return start.min(), stop.max()


def _at(curve: Curve, what: str, grid: Array, window: Window, trials: float | None = None) -> Array:
    """The log density or the CDF of the values within the window."""
    new = Sample(grid[None], given={} if trials is None else {"n": np.full((1, len(grid)), trials)})
    if np.isinf(window).all():
        possible = np.broadcast_to(curve.fit.model.possible(new), len(grid))
        return curve.predictive.evaluate(what, new, possible)
    family, (start, stop) = curve.predictive.family, np.reshape(window, (2, 1, 1))
    args = arguments(family, curve.predictive.values, new.given)
    if what == "cdf":
        logs = cells.log_share(cells.log_odds(family, args, new.y), cells.places(family, args, (start, stop)))
        return np.exp(logs).mean(0)
    bounds = {"truncated_lower": start, "truncated_upper": stop}
    logs = pointwise_loglik(family, args, Sample(new.y, bounds=bounds))
    return special.logsumexp(logs, axis=0) - np.log(len(logs))


def _cdf(curve: Curve, grid: Array, window: Window) -> Array:
    return np.mean([_at(curve, "cdf", grid, window, size) for size in _typical_trials(curve.fit)], axis=0)


def _given(window: Window) -> str:
    """The words that follow an axis label."""
    start, stop = window
    if np.isinf(stop):
        return "" if np.isinf(start) else f", given at least {start:.4g}"
    return f", given at most {stop:.4g}" if np.isinf(start) else f", given {start:.4g} to {stop:.4g}"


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
    bins, span = int(np.clip(np.sqrt(fit.n) * 1.3, 5, 50)), (low - margin / 1e3, high + margin / 1e3)
    heights, edges = np.histogram(y, bins, span, weights=weights)
    heights = heights / (fit.n * np.diff(edges))
    panels.bars(ax, (edges[1:] + edges[:-1]) / 2, heights, np.diff(edges))
    window = _window(fit)
    grid = np.linspace(max(low - margin, window[0]), min(high + margin, window[1]), 300)
    for curve in curves:
        x = grid[_possible(curve.fit, grid)]
        ax.plot(x, np.exp(_at(curve, "density", x, window)), **curve.look())
    ax.set(ylabel=label + _given(window), ylim=(0, min(ax.get_ylim()[1], 2 * heights.max())))


def _counts(ax: Any, fit: FamilyRecord, curves: list[Curve]) -> None:
    y, weights = fit.sample.y[0], fit.sample.frequencies[0]
    margin = np.ceil(3 * np.sqrt(y.max() + 1) if len(y) < 10 else 0.15 * np.ptp(y) + 1)
    trials: Array = fit.sample.given.get("n")
    low, high = max(y.min() - margin, 0), min(y.max() + margin, np.inf if trials is None else trials.max())
    low, high = np.clip([low, high], *(window := _window(fit)))
    edges = np.arange(low - 1, high + (width := np.ceil((high - low + 1) / 50)), width)
    edges = edges[: np.flatnonzero(_possible(fit, edges[1:]))[-1] + 2]
    centres = edges[1:] - (width - 1) / 2
    panels.bars(ax, centres, np.histogram(y, edges + 0.5, weights=weights)[0] / fit.n, 0.85 * width)
    for i, curve in enumerate(curves):
        cdf = _cdf(curve, edges, window)
        shift, width_of_line = (style.spread(i, len(curves)), 0) if len(centres) < 6 else (0, 1)
        ax.plot(centres + shift, np.diff(cdf), linewidth=width_of_line, **curve.look(marker=True))
    ax.locator_params("x", integer=True)
    ax.set_ylabel("share" + _given(window))


def _typical_trials(fit: FamilyRecord) -> Array:
    if (trials := fit.sample.given.get("n")) is None:
        return [None]
    return np.quantile(trials, (np.arange(20) + 0.5) / 20, method="lower")[:: 1 if np.ptp(trials) else 20]


def _survival(ax: Any, fit: FamilyRecord, curves: list[Curve]) -> None:
    sample, discrete = fit.sample, fit.model.discrete
    name, x, above, window = nonparametric.survival(sample, discrete)
    low = min(0, x[0]) if x[0] < 3 * np.ptp(x) else x[0] - 0.2 * np.ptp(x)
    low = window[0] - discrete if np.isfinite(window[0]) else low
    grid = np.linspace(low, x[-1], 200)
    grid = np.unique(np.floor(grid)) if discrete else grid
    steps = {"drawstyle": "steps-post"} if discrete else {}
    if above[0] == 1:
        x, above = np.r_[min(low, x[0]), x], np.r_[1, above]
    if discrete and name == "Turnbull":  # The share of a range of counts is spread over them.
        x, above = grid[grid >= x[0]], np.interp(grid[grid >= x[0]], x, above)
    ax.plot(x, above, color=GREY, label=name, **steps)
    if name == "Kaplan-Meier":
        panels.censoring_marks(ax, sample.y[sample.right_censored] - discrete, x, above)
    for curve in curves:
        ax.plot(grid, 1 - _cdf(curve, grid, window), **curve.look(), **steps)
    if discrete:
        ax.locator_params("x", integer=True)
    ax.set_ylabel("survival" + _given(window))
    fit_to_survival(ax)


def fit_to_survival(ax: Any) -> None:
    """Where most rows outlast the study, only the top of the scale is in use."""
    fall = 1 - ax.dataLim.ymin
    reach = 1.1 * fall if 0 < fall < 0.6 else 1
    ax.set_ylim(1 - reach, 1 + 0.03 * reach)


def _shares(ax: Any, fit: FamilyRecord, curves: list[Curve]) -> None:
    labels, stats = fit.sample.labels["category"], fit.problem.stats
    totals = stats["totals" if "totals" in stats else "weights"][0]
    positions = np.arange(len(labels))
    panels.bars(ax, positions, totals / totals.sum())
    for i, curve in enumerate(curves):
        means = curve.predictive.moments(fit.sample.select(slice(1)).given)[0].mean((0, 1))
        look = curve.look(marker=True) | {"linestyle": "none"}
        ax.plot(positions + style.spread(i, len(curves)), means / means.sum(), **look)
    style.label_ticks(ax.xaxis, labels, 12, 12, rotation=30 * (len(labels) > 4))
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
            ellipse = values["mu"][pair, None] + radius * sd[:, None] * np.cos([angles, angles - phase])
            ax.plot(*ellipse, **curve.look())
    ax.set(xlabel=plain(fit.table.frame.columns[pair[0]]), ylabel=plain(fit.table.frame.columns[pair[1]]))
