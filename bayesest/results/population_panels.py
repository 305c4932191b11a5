"""Survival curves, probability plots and return levels, each with its limits."""

from collections.abc import Iterator
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError
from bayesest.core.options import TITLES, choice
from bayesest.reporting import panels, style
from bayesest.reporting.style import GREY, Drawing, plain
from bayesest.results.curves import is_positive, response_label
from bayesest.results.data_panels import fit_to_survival
from bayesest.results.strata import Stratum

KINDS = ("survival", "probability", "return_level")
_POINTS = 40
"""Along a curve. Each has two profile limits to find."""
_TICKS = np.r_[
    0.5, 0.9, 0.99, 0.999, 0.9999, np.outer([1, 5, 2], 10.0 ** -np.arange(2, 8)).ravel(), 0.1, 0.25, 0.75
]
"""Powers of ten are placed first, and then these in order."""


def drawing(kind: str, strata: list[Stratum], estimator: str | None, rate: Any) -> Drawing:
    """One population shows every estimator, unless one is named. Several show the first that exists."""
    if estimator is not None:
        choice("estimator", estimator, strata[0].fit.settings.estimators)
    elif len(strata) > 1:
        estimator = max(
            strata[0].fit.settings.estimators, key=lambda name: sum(name in s.estimators for s in strata)
        )
    if kind == "survival":
        return partial(_survival, strata=strata, estimator=estimator)
    if not any(stratum.estimators for stratum in strata):
        raise ModelError(f"A plot of the kind {kind!r} needs an estimate, and there is none. See .problems.")
    if kind == "probability":
        return partial(_probability, strata=strata, estimator=estimator)
    if not (rate is None or (isinstance(rate, Real) and 0 < float(rate) < np.inf)):
        raise ModelError(
            f"rate is the number of observations in a unit of time, such as a year, not {rate!r:.60}."
        )
    return partial(
        _return_levels, strata=strata, estimator=estimator, rate=None if rate is None else float(rate)
    )


def _coloured(strata: list[Stratum]) -> Iterator[tuple[Stratum, Any]]:
    """A single population leaves the colours to the estimators."""
    return zip(strata, style.level_colours(len(strata)) if len(strata) > 1 else [None], strict=True)


def _fitted(
    ax: Any,
    strata: list[Stratum],
    estimator: str | None,
    what: str,
    at: Array,
    place: Array,
    upright: bool = False,
) -> None:
    """The curves of `what` `at` these values, drawn along `place`, which is the y axis if `upright`."""
    fill = ax.fill_betweenx if upright else ax.fill_between
    steps = what == "survival" and strata[0].fit.model.discrete
    limits = f"{100 * strata[0].fit.settings.ci_prob:g}%"
    shade = {"alpha": 0.16, "linewidth": 0, "step": "post" if steps else None}

    # With group effects every limit takes many integrals, so a third as many are found.
    few = slice(None, None, 3 if strata[0].fit.problem.latent and not steps else 1)

    def line(values: Array, along: Array = place, **look: Any) -> None:
        xy = (values, along) if upright else (along, values)
        ax.plot(*xy, drawstyle="steps-post" if steps else "default", **look)

    for stratum, colour in _coloured(strata):
        names = [name for name in stratum.estimators if estimator in (None, name)]
        for name in names:
            own = {"color": colour, "linestyle": "-", "label": plain(stratum.label, 40)} if colour else {}
            line(stratum.curve(what, at, name), **(look := style.look(name) | own))
            label = None if colour else f"{TITLES[name]} {limits}"
            if name == "ml" and "bayes" in names:  # Two shaded bands would blend into one.
                for end in stratum.band(what, at[few], name):
                    line(end, place[few], color=look["color"], linewidth=1.1, linestyle=":", label=label)
            elif name != "map":
                fill(
                    place[few], *stratum.band(what, at[few], name), color=look["color"], label=label, **shade
                )
    if len(strata) > 1 and estimator in ("ml", "bayes") and ax.collections:
        fill([], [], [], color=GREY, label=f"{TITLES[estimator]} {limits}", **shade)


def _points(ax: Any, x: Array, y: Array, colour: Any) -> None:
    """Evenly spaced ranks, and the extremes, where there are too many."""
    rows = np.arange(len(x))
    rows = rows[(rows % -(-len(x) // 300 or -1) == 0) | (rows < 30) | (rows >= len(x) - 30)]
    label = None if colour else "data"
    ax.plot(x[rows], y[rows], "o", color=colour or GREY, markersize=3.5, zorder=4, label=label)


def _held(strata: list[Stratum]) -> str:
    return ", others at typical values" * any(stratum.typical for stratum in strata)


def _survival(ax: Any, strata: list[Stratum], estimator: str | None) -> None:
    ends = np.concatenate([np.ravel(stratum.fit.sample.ends) for stratum in strata])
    low, high, model = ends[np.isfinite(ends)].min(), ends[np.isfinite(ends)].max(), strata[0].fit.model
    low = 0 if 0 <= low <= high - low or low == high > 0 else low - 0.1 * (high - low)
    grid = low + (high - low) * np.linspace(0.02, 1, _POINTS) ** 1.5  # Closer where the curve starts to fall.
    grid = np.unique(np.floor(grid)) if model.discrete else grid
    _fitted(ax, strata, estimator, "survival", grid, grid)
    for stratum, colour in _coloured(strata):
        if steps := stratum.steps():
            x = np.r_[min(max(low, steps.start), steps.x[0]), steps.x]
            above = 1 - np.r_[steps.cdf[0], steps.cdf]
            line, label = "steps-post" if model.discrete else "default", None if colour else steps.name
            ax.plot(x, above, color=colour or GREY, linewidth=1, drawstyle=line, label=label)
            if stratum.data is not None and steps.name != "Turnbull":
                times = stratum.data.y[stratum.data.right_censored] - model.discrete
                panels.censoring_marks(ax, times, x, above, colour or GREY)
            if colour:
                ax.plot([], [], color=GREY, linewidth=1, label=steps.name)
    ax.set(xlabel=response_label(strata[0].fit), ylabel="survival" + _held(strata))
    fit_to_survival(ax)


def _positions(strata: list[Stratum]) -> list[tuple[Array, Array]]:
    return [steps.points() if (steps := s.steps()) else (np.zeros(0), np.zeros(0)) for s in strata]


def _probability(ax: Any, strata: list[Stratum], estimator: str | None) -> None:
    """On the fitted family's own paper, where its CDF is a straight line."""
    points, model = _positions(strata), strata[0].fit.model
    logits = special.logit(np.concatenate([p for _, p in points]))
    lowest, highest = (logits.min() - 0.7, logits.max() + 0.7) if logits.size else (-4.7, 4.7)
    levels = special.expit(np.linspace(lowest, highest, _POINTS))
    _fitted(ax, strata, estimator, "quantile", levels, levels, upright=True)
    for (x, p), (_, colour) in zip(points, _coloured(strata), strict=True):
        _points(ax, x, p, colour)
    drawn = np.concatenate([line.get_xdata() for line in ax.lines])
    drawn = drawn[np.isfinite(drawn)]
    is_log = is_positive(strata[0].fit) and drawn.min() > 0
    scaled, unscaled = (np.log, np.exp) if is_log else (np.asarray, np.asarray)
    ax.set_xlim(
        unscaled(scaled([drawn.min(), drawn.max()]) + (np.ptp(scaled(drawn)) or 1) * np.array([-0.1, 0.1]))
    )
    if is_log:
        style.log_axis(ax)
    knots = np.linspace(lowest - 1, highest + 1, 200)
    with np.errstate(all="ignore"):
        heights = scaled(next(s for s in strata if s.estimators).curve("quantile", special.expit(knots)))
        if model.discrete or not (np.isfinite(heights).all() and (np.diff(heights) > 0).all()):
            heights = special.ndtri(special.expit(knots))
    _paper(ax, special.expit(knots), heights, levels[[0, -1]])
    ax.set(xlabel=response_label(strata[0].fit), ylabel="share at or below" + _held(strata))


def _paper(ax: Any, levels: Array, heights: Array, ends: Array) -> None:
    """A probability axis, with the `levels` at these `heights`, and ticks that do not crowd."""
    height = partial(np.interp, xp=levels, fp=heights)
    ax.set_ylim(ends)
    ax.set_yscale("function", functions=(height, partial(np.interp, xp=heights, fp=levels)))
    within, ticks = _TICKS[(ends[0] <= _TICKS) & (ends[1] >= _TICKS)], list[float]()
    for tick in sorted(within, key=lambda tick: not np.isclose(np.log10(tick) % 1, [0, 1]).any()):
        if all(abs(height(tick) - height(other)) > np.ptp(height(ends)) / 14 for other in ticks):
            ticks.append(tick)
    if len(ticks) > 1:
        ax.set_yticks(ticks := sorted(ticks), [f"{100 * tick:g}%" for tick in ticks])
    ax.grid(color=style.LIGHT, linewidth=0.5)


def _return_levels(ax: Any, strata: list[Stratum], estimator: str | None, rate: float | None) -> None:
    """The level that is exceeded once in each period, on average."""
    points = _positions(strata)
    longest = max(100, 5 / (1 - np.concatenate([p for _, p in points]).max(initial=0)))
    periods = np.geomspace(1.1, longest, _POINTS)
    _fitted(ax, strata, estimator, "quantile", 1 - 1 / periods, periods / (rate or 1))
    for (x, p), (_, colour) in zip(points, _coloured(strata), strict=True):
        shown = 1 / (1 - p) >= periods[0]
        _points(ax, 1 / (1 - p[shown]) / (rate or 1), x[shown], colour)
    style.log_axis(ax)
    drawn = np.concatenate([line.get_ydata() for line in ax.lines])
    low, middle, high = np.quantile(drawn[np.isfinite(drawn)], [0, 0.5, 1])
    if low > 0 and high > 10 * middle:
        style.log_axis(ax, "y")
    elif high > low:  # A limit far out in a heavy tail would flatten the curves.
        ax.set_ylim(max(ax.get_ylim()[0], 1.2 * low - 0.2 * high), min(ax.get_ylim()[1], 2 * high - low))
    unit = f"at {rate:.4g} observations in a unit of time" if rate else "in observations"
    ax.set(
        xlabel=f"return period, {unit}",
        ylabel=f"return level of {response_label(strata[0].fit)}" + _held(strata),
    )
