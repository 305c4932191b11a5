"""Panels that show what the prior, the likelihood and the posterior say of one parameter."""

from typing import Any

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
from bayesest.results.family_record import FamilyRecord
from bayesest.results.record import Record

_SKEWED = 4
"""A positive parameter whose range reaches this many times as far above its centre as below gets a log axis."""


def draw(ax: Any, fit: Record, column: int) -> None:
    """A user's own model has only the posterior."""
    if isinstance(fit, FamilyRecord):
        return _with_prior_and_likelihood(ax, fit, column)
    row, draws = fit.summary.iloc[column], fit.draws()[:, column]
    grid, is_log = _grid(row, draws, 0 if (draws > 0).all() and row["prior"] != "Flat" else -np.inf)
    panels.densities(ax, row.name, grid, {"posterior": _density(draws, grid, is_log)}, row)
    if is_log:
        style.log_axis(ax)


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


def _grid(row: pd.Series, draws: Array, lower: float, upper: float = np.inf) -> tuple[Array, bool]:
    """A grid that covers a parameter's estimates and intervals, and whether it is for a log axis."""
    marks = np.r_[
        row[["ml", "map", "bayes", "ml_lb", "ml_ub"]].to_numpy(float), np.quantile(draws, [0.005, 0.995])
    ]
    marks = marks[np.isfinite(marks)] if np.isfinite(marks).any() else np.zeros(1)
    low, high, centre = marks.min(), marks.max(), marks[0] if np.isnan(row["median"]) else row["median"]
    if lower == 0 < low and upper == np.inf and high - centre > _SKEWED * (centre - low) > 0:
        margin = (high / low) ** 0.1
        return np.geomspace(low / margin, high * margin, 300), True
    margin = 0.2 * ((high - low) or abs(low) or 1)
    return np.linspace(max(low - margin, lower), min(high + margin, upper), 302)[1:-1], False


def _density(draws: Array, grid: Array, is_log: bool) -> Array:
    """On a log axis too it is the parameter's own density, so that it peaks where MAP does."""
    if not is_log:
        return smoothed(draws, grid)
    return smoothed(np.log(draws[draws > 0]), np.log(grid)) * np.mean(draws > 0) / grid


def smoothed(draws: Array, grid: Array) -> Array:
    """A density estimate on the grid, from the draws near it."""
    scaled = (draws - grid[0]) / np.ptp(grid)
    near = scaled[(scaled > -0.5) & (scaled < 1.5)]
    if len(np.unique(near)) < 10:
        return np.full(len(grid), np.nan)
    with quietly():
        x, density, _ = array_stats.kde(near)
    return np.interp(np.linspace(0, 1, len(grid)), x, density, 0, 0) * len(near) / len(draws) / np.ptp(grid)


def _with_prior_and_likelihood(ax: Any, fit: FamilyRecord, column: int) -> None:
    problem, row, draws = fit.problem, fit.summary.iloc[column], fit.draws()[:, column]
    prior = problem.scalar_priors()[column]
    unknown = next(u for u in problem.unknowns if column < u.columns.stop)
    if isinstance(prior, OneOf):
        table = fit.candidates().assign(likelihood=lambda t: np.exp(t["loglik"] - t["loglik"].max()))
        table = table.groupby(row.name).agg({"prior": "sum", "likelihood": "max", "posterior": "sum"})
        return panels.masses(ax, row.name, table.index.to_numpy(), dict((table / table.sum()).items()), row)
    grid, is_log = _grid(row, draws, unknown.parameter.domain.lower, unknown.parameter.domain.upper)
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
        curves["prior"] = _density(drawn[:, column], grid, is_log)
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
            element = unknown.free[column - unknown.columns.start]
            curves["posterior"] = density.reshape(len(grid), -1)[:, element]
        else:
            curves["posterior"] = _density(draws, grid, is_log)
    if is_log and "likelihood" in curves:  # Its area is in the far tail, which the axis squeezes.
        peak = np.nan_to_num(curves["posterior" if "posterior" in curves else "likelihood"]).max()
        curves["likelihood"] *= peak / curves["likelihood"].max() if peak > 0 else 1
    panels.densities(ax, row.name, grid, curves, row)
    if is_log:
        style.log_axis(ax)
