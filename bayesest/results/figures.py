"""A fit's figure: what the prior, the likelihood and the posterior say of each parameter."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from bayesest.builder.prior_draws import draw_parameters
from bayesest.core.arrays import Array, Arrays
from bayesest.core.errors import ModelError, listed
from bayesest.core.options import ESTIMATORS, choice
from bayesest.core.threads import quietly
from bayesest.inference import intervals
from bayesest.priors.continuous import Univariate
from bayesest.priors.reference import Power
from bayesest.priors.special import OneOf
from bayesest.reporting import panels, style
from bayesest.reporting.style import Drawing
from bayesest.results import data_panels, effect_panels, population_panels, regression_panels, strata
from bayesest.results.family_record import FamilyRecord
from bayesest.results.record import Record

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PANELS = 8
"""With more parameters than this, one forest plot stands in for their panels."""
KINDS = ("auto", "data", "parameters", "coefficients", "residuals", "effects", *population_panels.KINDS)
_MOST_DENSITIES = 24
_SKEWED = 4
"""A positive parameter whose range reaches this many times as far above its centre as below gets a log axis."""
SINGLE = (6.2, 3.8)
"""The size of a figure's only panel."""


def check_view(kind: str, kinds: tuple[str, ...], **options: Any) -> None:
    """Refuse an option that this kind of plot would ignore."""
    choice("kind of plot", kind, kinds)
    for name in (name for name, value in options.items() if value is not None):
        if kind not in (takers := ("return_level",) if name == "rate" else population_panels.KINDS):
            raise ModelError(f"{name}= is for plots of the kind {listed(map(repr, takers))}, not {kind!r}.")


def figure(record: Record, kind: str, ax: Any, new: Any, estimator: str | None, rate: Any) -> "Figure":
    check_view(kind, KINDS, new=new, estimator=estimator, rate=rate)
    title, columns = repr(record.model), _columns(record)
    density: Any = _parameter if isinstance(record, FamilyRecord) else _posterior
    densities: list[Drawing] = [partial(density, fit=record, column=c) for c in columns[:_MOST_DENSITIES]]
    forest = partial(panels.coefficients, table=record.summary.iloc[columns])
    tall = 2 + 0.3 * min(len(columns), 60)
    if kind == "auto" and not isinstance(record, FamilyRecord):
        kind = "parameters" if len(columns) <= MOST_PANELS else "coefficients"
    if kind == "parameters":
        return style.draw(densities, title, ax)
    if kind == "coefficients":
        return style.draw([forest], title, ax, size=(SINGLE[0], tall))
    if not isinstance(record, FamilyRecord):
        raise ModelError(
            'Your own PyMC model has plots of the kinds "parameters" and "coefficients", and check().plot().'
        )
    data: list[Drawing] = [partial(data_panels.fitted, fit=record)]
    residuals: list[Drawing] = [partial(regression_panels.residuals, fit=record)] * record.model.conditional
    if kind == "auto":
        few = len(columns) <= (4 if record.model.conditional else MOST_PANELS)
        drawings = data + (densities if few else [forest]) + residuals + effect_panels.of(record)
        return style.draw(drawings, title, ax, size=(3.7, 2.9) if few else (4.3, tall))
    if kind in population_panels.KINDS:
        drawings = [population_panels.drawing(kind, strata.of(record, new), estimator, rate)]
    else:
        drawings = effect_panels.of(record) if kind == "effects" else data if kind == "data" else residuals
    if not drawings:
        needs = (
            'an estimate of a formula with group terms, such as "y ~ (1 | g)"'
            if kind == "effects"
            else "a formula"
        )
        raise ModelError(f"A plot of the kind {kind!r} needs {needs}.")
    return style.draw(drawings, title, ax, size=SINGLE if len(drawings) == 1 else (3.9, SINGLE[1]))


def _columns(record: Record) -> list[int]:
    """Those worth drawing: half of a symmetric matrix, and deterministics only while all can be labelled."""
    if not isinstance(record, FamilyRecord):
        return np.flatnonzero(
            (record.summary["prior"] != "Deterministic") | (len(record.summary) <= 60)
        ).tolist()
    return [
        u.columns.start + i
        for u in record.problem.unknowns
        for i, at in enumerate(u.free)
        if len(u.shape) < 2 or at // u.shape[1] >= at % u.shape[1]
    ]


def _posterior(ax: Any, fit: Record, column: int) -> None:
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
    return (
        smoothed(np.log(draws[draws > 0]), np.log(grid)) * np.mean(draws > 0) / grid
        if is_log
        else smoothed(draws, grid)
    )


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
            curves["posterior"] = density.reshape(len(grid), -1)[
                :, unknown.free[column - unknown.columns.start]
            ]
        else:
            curves["posterior"] = _density(draws, grid, is_log)
    if is_log and "likelihood" in curves:  # Its area is in the far tail, which the axis squeezes.
        peak = np.nan_to_num(curves["posterior" if "posterior" in curves else "likelihood"]).max()
        curves["likelihood"] *= peak / curves["likelihood"].max() if peak > 0 else 1
    panels.densities(ax, row.name, grid, curves, row)
    if is_log:
        style.log_axis(ax)
