"""A fit's figure: what the prior, the likelihood and the posterior say of each parameter."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from bayesest.core.arrays import Array, Arrays
from bayesest.core.threads import quietly
from bayesest.inference import intervals, posterior
from bayesest.inference.prior_draws import draw_parameters
from bayesest.priors import numeric
from bayesest.priors.catalogue import CATALOGUE
from bayesest.reporting import panels, style
from bayesest.results import data_panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayesest.results.family_fit import FamilyFit

MOST_PANELS = 8
"""With more parameters than this, one forest plot stands in for their panels."""


def fit_figure(fit: "FamilyFit") -> "Figure":
    summary, problem = fit._summary, fit._problem
    columns = [
        u.columns.start + i
        for u in problem.unknowns
        for i, at in enumerate(u.free)
        if len(u.shape) < 2 or at // u.shape[1] >= at % u.shape[1]
    ]
    few = len(columns) <= (4 if fit.model.conditional else MOST_PANELS)
    count = (len(columns) if few else 1) + 1 + fit.model.conditional
    figure, axes = style.panels(count, size=(3.7, 2.9) if few else (4.3, 1.8 + 0.2 * min(len(columns), 60)))
    data_panels.fitted(axes.pop(0), fit)
    if fit.model.conditional:
        data_panels.residuals(axes.pop(), fit)
    if few:
        for ax, column in zip(axes, columns, strict=True):
            _parameter(ax, fit, column)
    else:
        panels.forest(axes[0], summary.index[columns], summary.iloc[columns])
    return style.finish(figure, repr(fit.model))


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


def _parameter(ax: Any, fit: "FamilyFit", column: int) -> None:
    problem, row, draws = fit._problem, fit._summary.iloc[column], fit._draws()[:, column]
    prior, unknown = (
        problem.scalar_priors()[column],
        next(u for u in problem.unknowns if column < u.columns.stop),
    )
    if prior.name == "OneOf":
        table = fit.candidates.assign(likelihood=lambda t: np.exp(t["loglik"] - t["loglik"].max()))
        table = table.groupby(row.name).agg({"prior": "sum", "likelihood": "max", "posterior": "sum"})
        return panels.masses(ax, row.name, table.index.to_numpy(), dict((table / table.sum()).items()), row)
    grid = window(row, draws, unknown.parameter.domain.lower, unknown.parameter.domain.upper)
    curves: Arrays = {}
    if not prior.is_proper:
        curves["prior"] = np.where(grid > prior.outline.lower, 0.5 / np.ptp(grid), 0)
    elif prior.name in CATALOGUE and not CATALOGUE[prior.name].ndim:
        curves["prior"] = np.exp(numeric.logpdf(prior, grid))
    elif all(each.is_proper for each in problem.priors.values()):
        drawn = problem.pack(draw_parameters(problem, np.random.default_rng(0), 20_000), (20_000,))
        curves["prior"] = smoothed(drawn[:, column], grid)
    anchors = [
        x
        for x in (*fit._outcome.estimates.values(), np.median(fit._draws(), axis=0))
        if not np.isnan(x).any()
    ]
    if (
        anchors
        and not fit._outcome.exact
        and (logs := intervals.profile_curve(problem, anchors[0], column, grid)) is not None
    ):
        curves["likelihood"] = (height := np.exp(logs - logs.max())) / np.trapezoid(height, grid)
    if fit._outcome.draws is not None:
        known = posterior.closed_form(problem)
        marginal: Any = known.marginals[unknown.name] if known and known.marginals else None
        if hasattr(marginal, "pdf"):
            density = marginal.pdf(grid.reshape(-1, *[1] * (1 + len(unknown.shape))))
            curves["posterior"] = density.reshape(len(grid), -1)[
                :, unknown.free[column - unknown.columns.start]
            ]
        else:
            curves["posterior"] = smoothed(draws, grid)
    panels.densities(ax, row.name, grid, curves, row)
