"""A fit's figure: what the prior, the likelihood and the posterior say of each parameter."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from bayesest.builder.prior_draws import draw_parameters
from bayesest.core.arrays import Array, Arrays
from bayesest.core.options import ESTIMATORS
from bayesest.core.threads import quietly
from bayesest.inference import intervals
from bayesest.priors.continuous import Univariate
from bayesest.priors.reference import Power
from bayesest.priors.special import OneOf
from bayesest.reporting import panels, style
from bayesest.results import data_panels, effect_panels, regression_panels
from bayesest.results.family_record import FamilyRecord
from bayesest.results.record import Record

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PANELS = 8
"""With more parameters than this, one forest plot stands in for their panels."""


def family_figure(fit: FamilyRecord) -> "Figure":
    summary, problem = fit.summary, fit.problem
    columns = [
        u.columns.start + i
        for u in problem.unknowns
        for i, at in enumerate(u.free)
        if len(u.shape) < 2 or at // u.shape[1] >= at % u.shape[1]
    ]
    few = len(columns) <= (4 if fit.model.conditional else MOST_PANELS)
    shrunken = effect_panels.of(fit)
    count = (len(columns) if few else 1) + 1 + fit.model.conditional + len(shrunken)
    figure, axes = style.panels(count, size=(3.7, 2.9) if few else (4.3, 1.8 + 0.2 * min(len(columns), 60)))
    data_panels.fitted(axes.pop(0), fit)
    for draw in reversed(shrunken):
        draw(axes.pop())
    if fit.model.conditional:
        regression_panels.residuals(axes.pop(), fit)
    if few:
        for ax, column in zip(axes, columns, strict=True):
            _parameter(ax, fit, column)
    else:
        panels.forest(axes[0], summary.index[columns], summary.iloc[columns])
    return style.finish(figure, repr(fit.model))


def posterior_figure(record: Record) -> "Figure":
    summary, draws = record.summary, record.draws()
    shown = (summary["prior"] != "Deterministic").to_numpy() | (len(summary) <= 60)  # As many as get labels.
    summary, draws = summary[shown], draws[:, shown]
    if len(summary) > MOST_PANELS:
        figure, [ax] = style.panels(1, size=(6, 1.5 + 0.22 * min(len(summary), 60)))
        panels.forest(ax, summary.index, summary)
    else:
        figure, axes = style.panels(len(summary))
        for ax, (name, row), column in zip(axes, summary.iterrows(), draws.T, strict=True):
            grid = window(row, column)
            panels.densities(ax, name, grid, {"posterior": smoothed(column, grid)}, row)
    return style.finish(figure, repr(record.model))


def _profile(fit: FamilyRecord, anchor: Array, column: int, grid: Array) -> Array | None:
    problem = fit.problem.flat()
    unknown = next(u for u in problem.unknowns if column < u.columns.stop)
    if problem.candidates:
        return None
    if unknown.parameter.domain.joint:
        return problem.family.joint_profile(
            problem.stats, problem.priors, column - unknown.columns.start, grid
        )
    return intervals.profile_curve(problem, anchor, column, grid)


def window(row: pd.Series, draws: Array, lower: float = -np.inf, upper: float = np.inf) -> Array:
    """A grid that covers a parameter's estimates and intervals."""
    marks = np.r_[
        row[["ml", "map", "bayes", "ml_lb", "ml_ub"]].to_numpy(float), np.quantile(draws, [0.005, 0.995])
    ]
    marks = marks[np.isfinite(marks)] if np.isfinite(marks).any() else np.zeros(1)
    margin = 0.2 * (np.ptp(marks) or abs(marks[0]) or 1)
    grid = np.linspace(max(marks.min() - margin, lower), min(marks.max() + margin, upper), 302)
    return grid[1:-1]


def smoothed(draws: Array, grid: Array) -> Array:
    """A density estimate on the grid, from the draws near it."""
    scaled = (draws - grid[0]) / np.ptp(grid)
    near = scaled[(scaled > -0.5) & (scaled < 1.5)]
    if len(np.unique(near)) < 10:
        return np.full(len(grid), np.nan)
    with quietly():
        x, density, _ = array_stats.kde(near)
    return np.interp(np.linspace(0, 1, len(grid)), x, density, 0, 0) * len(near) / len(draws) / np.ptp(grid)


def _parameter(ax: Any, fit: FamilyRecord, column: int) -> None:
    problem, row, draws = fit.problem, fit.summary.iloc[column], fit.draws()[:, column]
    prior, unknown = (
        problem.scalar_priors()[column],
        next(u for u in problem.unknowns if column < u.columns.stop),
    )
    if isinstance(prior, OneOf):
        table = fit.candidates().assign(likelihood=lambda t: np.exp(t["loglik"] - t["loglik"].max()))
        table = table.groupby(row.name).agg({"prior": "sum", "likelihood": "max", "posterior": "sum"})
        return panels.masses(ax, row.name, table.index.to_numpy(), dict((table / table.sum()).items()), row)
    grid = window(row, draws, unknown.parameter.domain.lower, unknown.parameter.domain.upper)
    curves: Arrays = {}
    if isinstance(prior, Power):
        height = np.where(grid > 0, np.exp(prior.logpdf(np.abs(grid))), 0)
        curves["prior"] = 0.5 * height / np.trapezoid(height, grid)
    elif not (prior.is_proper or prior.has_density or problem.has_jeffreys):
        curves["prior"] = np.where(grid > prior.geometry.lower, 0.5 / np.ptp(grid), 0)
    elif isinstance(prior, Univariate) and not unknown.parameter.domain.joint:
        curves["prior"] = np.exp(prior.logpdf(grid))
    elif all(each.is_proper for each in problem.priors.values()):
        drawn = problem.pack(draw_parameters(problem, np.random.default_rng(0), 20_000), (20_000,))
        curves["prior"] = smoothed(drawn[:, column], grid)
    anchors = [
        x for x in (*map(fit.value, ESTIMATORS), np.median(fit.draws(), axis=0)) if not np.isnan(x).any()
    ]
    if (
        anchors
        and not fit.estimates.exact[0]
        and (logs := _profile(fit, anchors[0], column, grid)) is not None
    ):
        curves["likelihood"] = (height := np.exp(logs - logs.max())) / np.trapezoid(height, grid)
    if fit.has_draws:
        known = problem.closed_posterior()
        marginal: Any = known.marginals[unknown.name] if known and known.marginals else None
        if hasattr(marginal, "pdf"):
            density = marginal.pdf(grid.reshape(-1, *[1] * (1 + len(unknown.shape))))
            curves["posterior"] = density.reshape(len(grid), -1)[
                :, unknown.free[column - unknown.columns.start]
            ]
        else:
            curves["posterior"] = smoothed(draws, grid)
    panels.densities(ax, row.name, grid, curves, row)
