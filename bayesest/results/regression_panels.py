"""A regression's panels: the response against a predictor, and the residuals."""

from typing import Any

import numpy as np
import pandas as pd

from bayesest.reporting import panels, style
from bayesest.reporting.style import LIGHT, PALETTE, plain
from bayesest.results.curves import Curve, curves_of
from bayesest.results.family_record import FamilyRecord


def response(ax: Any, fit: FamilyRecord, curves: list[Curve]) -> None:
    """The response against the first numeric predictor, with any others held at typical values."""
    frame, sample, inputs = fit.table.frame, fit.sample, list(fit.model.fitted_inputs(fit.table))
    categories = {
        name: x for coding in sample.coding.values() for name, x in getattr(coding, "levels", {}).items()
    }
    numeric = [name for name in inputs if name not in categories and frame[name].nunique() > 2]
    along = (numeric or inputs or [""])[0]
    typical = frame.iloc[style.some_rows(len(frame))]
    grid: Any
    if along in numeric:
        x = frame[along].to_numpy(float)
        grid = positions = (
            np.linspace(x.min(), x.max(), 150)
            if frame[along].nunique() > 12 or not _is_coded(fit, along)
            else np.unique(x)
        )
    else:
        x, grid = pd.factorize(frame[along], sort=True) if along else (np.zeros(len(frame)), [0])
        positions = np.arange(len(grid))
        ax.set_xticks(positions, [plain(label, 12) for label in grid])
    held = {
        name: typical[name].astype(float).quantile(0.5, "lower")
        if name in numeric
        else typical[name].mode().iloc[0]
        for name in inputs
    }
    rows = pd.DataFrame(held | {along: list(grid)})
    panels.scatter(ax, x, (sample.y / sample.given.get("n", 1))[0])
    for curve in curves:
        new, _ = curve.fit.model.encode_new(rows, curve.fit.table, curve.fit.sample, response=False)
        means = curve.predictive.moments(new.given)[0] / new.given.get("n", np.ones((1, 1)))[0]
        ax.plot(
            positions,
            means.mean(0),
            **curve.look(marker=along not in numeric) | ({} if along in numeric else {"linestyle": "none"}),
        )
        if curve.estimator == "bayes":
            tail = (1 - fit.settings.ci_prob) / 2
            band, label = (
                np.quantile(means, [tail, 1 - tail], axis=0),
                f"{100 * fit.settings.ci_prob:g}% for the mean",
            )
            if along in numeric:
                ax.fill_between(positions, *band, color=PALETTE[2], alpha=0.2, linewidth=0, label=label)
            else:
                ax.vlines(positions, *band, color=PALETTE[2], alpha=0.3, linewidth=8, label=label)
    others = ", others at typical values" if len(inputs) > 1 else ""
    ax.set(xlabel=plain(along, 25) + others, ylabel=plain(fit.model.formula.split("~")[0].strip()))


def _is_coded(fit: FamilyRecord, name: str) -> bool:
    """Whether a formula makes categories of a numeric column, so that it cannot be drawn between its values."""
    return any(
        label.startswith(("C(", "factor(", "as.factor(")) and name in label
        for label in fit.sample.labels["term"]
    )


def residuals(ax: Any, fit: FamilyRecord) -> None:
    """Pearson residuals against fitted values, under the first estimate that exists. Binary outcomes are binned."""
    sample = fit.sample.select(style.some_rows(fit.sample.rows, 20_000))
    for curve in curves_of(fit)[:1]:
        mean, variance = (x.mean(0) for x in curve.predictive.thinned(100).moments(sample.given))
        mean, scaled = np.broadcast_arrays(
            mean, (sample.y[0] - mean) / np.sqrt(np.where(variance > 0, variance, np.inf))
        )
        binary = fit.model.discrete and sample.y.max() <= 1 and sample.rows >= 50
        if binary:
            weights, bins = sample.frequencies[0], np.array_split(np.argsort(mean), int(np.sqrt(sample.rows)))
            mean, scaled = np.transpose(
                [(mean[b].mean(), scaled[b] @ weights[b] / np.sqrt(weights[b].sum())) for b in bins]
            )
        ax.axhline(0, color=LIGHT)
        panels.scatter(ax, mean, scaled, None)
        ax.set(xlabel="fitted value", ylabel="binned residual, in sds" if binary else "residual, in sds")
