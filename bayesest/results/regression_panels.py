"""A regression's panels: the response against a predictor, and the residuals."""

from typing import Any

import numpy as np
import pandas as pd

from bayesest.builder import answers
from bayesest.builder.observation import arguments
from bayesest.core.arrays import Array
from bayesest.core.sample import Sample
from bayesest.reporting import panels, style
from bayesest.reporting.style import GREY, LIGHT, PALETTE, plain
from bayesest.results.curves import Curve, curves_of
from bayesest.results.family_record import FamilyRecord
from bayesest.results.residuals import quantile_residuals, uniforms_for

_QUANTILE_DRAWS = 200
"""Each draw's quantile may take a search, so fewer are used than for a mean."""
_LOG_SCALE = 100
"""Positive values that span this factor are drawn on a log scale."""
_FAR_OUT = 5
"""Where a family has no mean, rows more than this many interquartile ranges out are off the panel."""


def response(ax: Any, fit: FamilyRecord, curves: list[Curve]) -> None:
    """The response against the first numeric predictor, with any others held at typical values."""
    x, positions, rows, is_line = _predictor_axis(ax, fit)
    _observations(ax, fit, x)
    new = [c.fit.model.encode_new(rows, c.fit.table, c.fit.sample, response=False)[0] for c in curves]
    means = [_means(curve, own) for curve, own in zip(curves, new, strict=True)]
    has_mean, prob = all(np.isfinite(mean).all() for mean in means), fit.settings.ci_prob
    # The mean of censored lifetimes owes most to a tail that was not seen.
    centre = "mean" if has_mean and (fit.model.discrete or fit.sample.censored is None) else "median"
    for curve, own, mean in zip(curves, new, means, strict=True):
        drawn = (mean if centre == "mean" else _quantiles(curve, own, 0.5)) / _exposure(fit, own)
        lower, middle, upper = np.quantile(drawn, [(1 - prob) / 2, 0.5, (1 + prob) / 2], 0, method="nearest")
        look = curve.look(marker=not is_line) | ({} if is_line else {"linestyle": "none"})
        ax.plot(positions, middle if fit.model.wild_mean or centre == "median" else drawn.mean(0), **look)
        if curve.estimator == "bayes":
            band = {
                "color": PALETTE[2],
                "label": f"{100 * prob:g}% for the {centre}" + " of a level" * bool(fit.problem.latent),
            }
            if is_line:
                ax.fill_between(positions, lower, upper, alpha=0.2, linewidth=0, **band)
            else:
                ax.vlines(positions, lower, upper, alpha=0.3, linewidth=8, **band)
    if curves and is_line and not fit.model.discrete and _spread_varies(curves[0].fit):
        ends = [np.median(_quantiles(curves[0], new[0], (1 + side * prob) / 2), 0) for side in (-1, 1)]
        ax.plot(positions, ends[0], ":", color=GREY, linewidth=1, label=f"{100 * prob:g}% of the population")
        ax.plot(positions, ends[1], ":", color=GREY, linewidth=1)
    _response_axis(ax, fit, centre, has_mean)


def _predictor_axis(ax: Any, fit: FamilyRecord) -> tuple[Array, Array, pd.DataFrame, bool]:
    """Where the data stand, where the curves are drawn, the predictors there, and whether a line joins them."""
    frame, grouping = (
        fit.table.frame,
        getattr(fit.model, "only_grouping", ()),
    )  # The curves are of a new level.
    inputs = [name for name in fit.model.fitted_inputs(fit.table) if name not in grouping]
    categories = {name for coding in fit.sample.coding.values() for name in getattr(coding, "levels", {})}
    numeric = [name for name in inputs if name not in categories and frame[name].nunique() > 2]
    sizes = _sizes(fit)
    shown = [name for name in dict.fromkeys(numeric + inputs) if name not in sizes]
    along, typical = (shown or inputs or [""])[0], frame.iloc[style.some_rows(len(frame))]
    grid: Any
    if along in numeric:
        x = frame[along].to_numpy(float)
        is_coded = frame[along].nunique() <= 12 and _is_coded(fit, along)
        grid = positions = np.unique(x) if is_coded else np.linspace(x.min(), x.max(), 150)
    else:
        x, grid = pd.factorize(frame[along], sort=True) if along else (np.zeros(len(frame)), [0])
        positions = np.arange(len(grid))
        x = x + np.random.default_rng(0).uniform(-0.15, 0.15, len(x))
        ax.set_xticks(positions, [plain(label, 12) for label in grid])
    held = {
        name: typical[name].astype(float).quantile(0.5, "lower")
        if name in numeric
        else typical[name].mode().iloc[0]
        for name in inputs
    }
    ax.set_xlabel(plain(along, 25) + ", others at typical values" * (len(shown) > 1))
    return x, positions, pd.DataFrame(held | {along: list(grid)}), along in numeric


def _is_coded(fit: FamilyRecord, name: str) -> bool:
    """Whether a formula makes categories of a numeric column, so that it cannot be drawn between its values."""
    labels = (str(label) for labels in fit.sample.labels.values() for label in labels)
    return any(label.startswith(("C(", "factor(", "as.factor(")) and name in label for label in labels)


def _sizes(fit: FamilyRecord) -> list[str]:
    """The columns that `_exposure` divides out."""
    model: Any = fit.model
    if model.discrete and model.main and model.equations[0].link == "log":
        return [name for offset in model.equations[0].terms.offsets for name in offset.names]
    return [model.trials] if isinstance(model.trials, str) else []


def _exposure(fit: FamilyRecord, rows: Sample) -> Array:
    """Counts are drawn as shares of their trials, or as rates."""
    return rows.given.get("n", np.exp(rows.given.get("offset", 0)) if _sizes(fit) else 1)


def _is_positive(fit: FamilyRecord) -> bool:
    return (fit.model.support.lower, fit.model.support.upper) == (0, np.inf) and not fit.model.discrete


def _spread_varies(fit: FamilyRecord) -> bool:
    model: Any = fit.model
    return bool(model.known_columns) or not all(equation.is_main for equation in model.equations)


def _means(curve: Curve, rows: Sample) -> Array:
    """By draw and row. An ordered level counts as its position."""
    means = curve.predictive.moments(rows.given)[0]
    means = means @ np.arange(means.shape[2]) if means.ndim > 2 else means
    return np.broadcast_to(means, (len(means), rows.rows))


@np.errstate(all="ignore")
def _quantiles(curve: Curve, rows: Sample, level: float) -> Array:
    few = curve.predictive.thinned(_QUANTILE_DRAWS)
    args = arguments(few.family, few.values, rows.given)
    return answers.quantile(few.family, args, np.full((1, rows.rows), level))


def _observations(ax: Any, fit: FamilyRecord, x: Array) -> None:
    """A censored row points to where its value is."""
    sample, rows = fit.sample, style.some_rows(len(x))
    lower, upper = ((end / _exposure(fit, sample))[0, rows] for end in sample.ends)
    x, exact = x[rows], lower == upper
    jitter = np.random.default_rng(1).uniform(-0.15, 0.15, len(x)) * ("category" in sample.labels)
    if exact.any():
        panels.scatter(ax, x[exact], (lower + jitter)[exact])
    marks = {"color": GREY, "markersize": 4, "alpha": 0.6, "fillstyle": "none"}
    for open_end, end, marker, label in ((upper, lower, "^", "at least"), (lower, upper, "v", "at most")):
        if (some := np.isinf(open_end) & np.isfinite(end)).any():
            ax.plot(x[some], end[some], marker, label=label, **marks)
    if (some := ~exact & np.isfinite(upper - lower)).any():
        ax.vlines(x[some], lower[some], upper[some], color=GREY, alpha=0.4, linewidth=1, label="between")


def _response_axis(ax: Any, fit: FamilyRecord, centre: str, has_mean: bool) -> None:
    name = fit.model.formula.split("~")[0].strip() or fit.table.frame.columns[0]
    per = f" per {plain(sizes[0], 15)}" if (sizes := _sizes(fit)) else ""
    ax.set_ylabel(plain(name) + per + " (lines: median)" * (centre == "median"))
    first, third = np.quantile(fit.sample.y, [0.25, 0.75])
    if levels := fit.sample.labels.get("category"):
        step = -(-len(levels) // 12)
        ax.set_yticks(range(0, len(levels), step), [plain(level, 12) for level in levels[::step]])
    elif _is_positive(fit):
        if ax.dataLim.ymax > _LOG_SCALE * ax.dataLim.ymin > 0:
            ax.set_yscale("log")
    elif not has_mean and third > first:
        reach, (bottom, top) = _FAR_OUT * (third - first), ax.get_ylim()
        ax.set_ylim(max(bottom, first - reach), min(top, third + reach))


def residuals(ax: Any, fit: FamilyRecord) -> None:
    """Quantile residuals under the first estimate that exists."""
    rows = style.some_rows(fit.sample.rows, 20_000)
    sample = fit.sample.select(rows)
    for curve in curves_of(fit)[:1]:
        few = curve._replace(predictive=curve.predictive.thinned(100))
        z = quantile_residuals(few.predictive, sample, uniforms_for(fit, fit.sample.rows)[rows])
        means = _means(few, sample)
        has_mean = np.isfinite(means).all()
        fitted = np.median((means if has_mean else _quantiles(few, sample, 0.5)) / _exposure(fit, sample), 0)
        label = "fitted mean" if has_mean else "fitted median"
        label += " level, from 0" * ("category" in sample.labels)
        if not np.ptp(fitted):
            fitted, label = _predictor_axis(ax, fit)[0][rows], ax.get_xlabel()
        elif _is_positive(fit) and fitted.max() > _LOG_SCALE * fitted.min():
            ax.set_xscale("log")
        ax.axhline(0, color=LIGHT)
        panels.scatter(ax, fitted, z, None)
        ax.set(xlabel=label, ylabel="quantile residual")
