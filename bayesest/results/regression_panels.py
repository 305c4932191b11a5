"""A regression's panels: the response against a predictor, and the residuals."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesest.builder import answers
from bayesest.builder.observation import arguments
from bayesest.core.arrays import Array
from bayesest.core.sample import Sample
from bayesest.reporting import panels, style
from bayesest.reporting.style import GREY, LIGHT, PALETTE, plain
from bayesest.results.curves import Curve, curves_of, is_positive, response_label
from bayesest.results.family_record import FamilyRecord
from bayesest.results.residuals import quantile_residuals, uniforms_for
from bayesest.results.typical_rows import MOST_LEVELS, Predictors

_POINTS = 150
_QUANTILE_DRAWS = 200
"""Each draw's quantile may take a search, so fewer are used than for a mean."""
_LOG_SCALE = 100
"""Positive values that span this factor are drawn on a log scale."""
_FAR_OUT = 5
"""Where a family has no mean, rows more than this many interquartile ranges out are off the panel."""


def response(ax: Any, fit: FamilyRecord, curves: list[Curve]) -> None:
    """The response against the first numeric predictor, for each level of a factor. Others are at typical values."""
    predictors, frame = Predictors(fit), fit.table.frame
    x, positions, along = _predictor_axis(ax, predictors)
    is_line = next(iter(along)) in predictors.numeric
    factors = [name for name in predictors.factors if name not in along]
    # Where models are compared, the colours are theirs.
    factor = factors[0] if factors and all(curve.fit is fit for curve in curves) else None
    if len(predictors.shown) > 1 + (factor is not None):
        ax.set_xlabel(ax.get_xlabel() + ", others at typical values")
    if factor is None:
        _observations(ax, fit, x, np.arange(len(x)), None)
        return _response_axis(
            ax, fit, *_curves(ax, fit, curves, positions, predictors.at(along), is_line, None)
        )
    codes, levels = pd.factorize(frame[factor], sort=True)
    for i, (level, colour) in enumerate(zip(levels, style.level_colours(len(levels)), strict=True)):
        shift, label = (not is_line) * style.spread(i, len(levels), 0.8), plain(f"{factor} = {level}", 30)
        own = x if is_line else x.round() + (x - x.round()) / len(levels) + shift
        _observations(ax, fit, own, np.flatnonzero(codes == i), colour)
        span = x[codes == i]
        if len(positions) == _POINTS and is_line and np.ptp(span):  # A level's curve goes as far as its rows.
            grid = np.linspace(span.min(), span.max(), _POINTS)
            at = {next(iter(along)): list(grid)}
        else:
            grid, at = positions + shift, along
        rows = predictors.at(at | {factor: [level] * len(grid)})
        drawn = _curves(ax, fit, curves, grid, rows, is_line, colour, label)
    _response_axis(ax, fit, *drawn)


def _curves(
    ax: Any,
    fit: FamilyRecord,
    curves: list[Curve],
    positions: Array,
    rows: pd.DataFrame,
    is_line: bool,
    colour: Any,
    level: str = "",
) -> tuple[str, bool]:
    """Each estimator's curve, in its own colour or a level's. Returns what they show, and whether a mean exists."""
    new = [c.fit.model.encode_new(rows, c.fit.table, c.fit.sample, response=False)[0] for c in curves]
    means = [_means(curve, own) for curve, own in zip(curves, new, strict=True)]
    has_mean, prob = all(np.isfinite(mean).all() for mean in means), fit.settings.ci_prob
    # The mean of censored lifetimes depends mostly on a tail that was not observed.
    centre = "mean" if has_mean and (fit.model.discrete or fit.sample.censored is None) else "median"
    band = (
        partial(ax.fill_between, alpha=0.2, linewidth=0)
        if is_line
        else partial(ax.vlines, alpha=0.3, linewidth=8)
    )
    for curve, own, mean in zip(curves, new, means, strict=True):
        drawn = (mean if centre == "mean" else _quantiles(curve, own, 0.5)) / _exposure(fit, own)
        lower, middle, upper = np.quantile(drawn, [(1 - prob) / 2, 0.5, (1 + prob) / 2], 0, method="nearest")
        look = curve.look(marker=not is_line) | ({} if is_line else {"linestyle": "none"})
        shade = {
            "color": PALETTE[2],
            "label": f"{100 * prob:g}% for the {centre}" + " of a level" * bool(fit.problem.latent),
        }
        if level:  # The legend tells the estimators by their dashes, and the levels by their colours.
            ax.plot([], [], **look | {"color": GREY})
            look |= {"color": colour, "label": level if curve is curves[-1] else None}
            look |= {} if is_line else {"markersize": 7, "markeredgecolor": "black"}
        ax.plot(positions, middle if fit.model.wild_mean or centre == "median" else drawn.mean(0), **look)
        if curve.estimator == "bayes":
            band(positions, lower, upper, **{"color": colour} if level else shade)
            if level:
                band([], [], [], **shade | {"color": GREY})
    if curves and is_line and not fit.model.discrete and _spread_varies(curves[0].fit):
        for side in (-1, 1):
            end = np.median(_quantiles(curves[0], new[0], (1 + side * prob) / 2), 0)
            label = f"{100 * prob:g}% of the population"
            ax.plot(positions, end, ":", color=colour or GREY, linewidth=1, label=label)
    return centre, has_mean


def _predictor_axis(ax: Any, predictors: Predictors) -> tuple[Array, Array, dict[str, list]]:
    """Where the data stand, where the curves are drawn, and the predictor's values there."""
    frame, along = predictors.fit.table.frame, (predictors.shown or predictors.inputs or [""])[0]
    grid: Any
    if along in predictors.numeric:
        x = frame[along].to_numpy(float)
        grid = positions = np.linspace(x.min(), x.max(), _POINTS)
    else:
        x, grid = pd.factorize(frame[along], sort=True) if along else (np.zeros(len(frame)), [0])
        positions = np.arange(len(grid))
        x = x + np.random.default_rng(0).uniform(-0.15, 0.15, len(x))
        style.label_ticks(ax.xaxis, grid, MOST_LEVELS, 12)
    ax.set_xlabel(plain(along, 25))
    return x, positions, {along: list(grid)}


def _weight_shares(sample: Sample, rows: Array) -> Array | None:
    """These rows' weights over the greatest of all, unless all are equal."""
    weights = sample.frequencies[0]
    return weights[rows] / weights.max() if np.ptp(weights) else None


def _exposure(fit: FamilyRecord, rows: Sample) -> Array:
    """Counts are drawn as shares of their trials, or as rates."""
    return rows.given.get("n", np.exp(rows.given.get("offset", 0)) if Predictors(fit).sizes else 1)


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


def _observations(ax: Any, fit: FamilyRecord, x: Array, rows: Array, colour: Any) -> None:
    """A censored row points to where its value is."""
    sample, rows = fit.sample, rows[style.some_rows(len(rows))]
    lower, upper = ((end / _exposure(fit, sample))[0, rows] for end in sample.ends)
    x, exact = x[rows], lower == upper
    jitter = np.random.default_rng(1).uniform(-0.15, 0.15, len(x)) * ("category" in sample.labels)
    if exact.any():
        shares = _weight_shares(sample, rows[exact])
        panels.scatter(
            ax, x[exact], (lower + jitter)[exact], None if colour else "data", colour or GREY, shares
        )
    marks = {"color": colour or GREY, "markersize": 4, "alpha": 0.6, "fillstyle": "none"}
    for open_end, end, marker, label in ((upper, lower, "^", "at least"), (lower, upper, "v", "at most")):
        if (some := np.isinf(open_end) & np.isfinite(end)).any():
            ax.plot(x[some], end[some], marker, label=label, **marks)
    if (some := ~exact & np.isfinite(upper - lower)).any():
        ax.vlines(
            x[some], lower[some], upper[some], color=colour or GREY, alpha=0.4, linewidth=1, label="between"
        )


def _response_axis(ax: Any, fit: FamilyRecord, centre: str, has_mean: bool) -> None:
    per = f" per {plain(sizes[0], 15)}" if (sizes := Predictors(fit).sizes) else ""
    ax.set_ylabel(response_label(fit) + per + " (lines: median)" * (centre == "median"))
    first, third = np.quantile(fit.sample.y, [0.25, 0.75])
    if levels := fit.sample.labels.get("category"):
        style.label_ticks(ax.yaxis, levels, 12, 12)
    elif is_positive(fit):
        if ax.dataLim.ymax > _LOG_SCALE * ax.dataLim.ymin > 0:
            style.log_axis(ax, "y")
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
            fitted, label = _predictor_axis(ax, Predictors(fit))[0][rows], ax.get_xlabel()
        elif is_positive(fit) and fitted.max() > _LOG_SCALE * fitted.min():
            ax.set_xscale("log")
        ax.axhline(0, color=LIGHT)
        panels.scatter(ax, fitted, z, None, shares=_weight_shares(fit.sample, rows))
        ax.set(xlabel=label, ylabel="quantile residual")
