"""Quantiles of a mixture over draws. Each is solved alone, so no row depends on the others."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
from scipy import special
from scipy.optimize.elementwise import bracket_root, find_root

from bayesest.builder import interpolation
from bayesest.builder.family import Family
from bayesest.builder.observation import cdf_arguments, log_of, random_variable
from bayesest.core.arrays import Array, Arrays, chunks, members, take, take_all

_SECANT_STEPS = 12
"""A mixture that needs more is far from normal, and its quantile is bracketed instead."""
_MOST_TO_END = 0.9
"""A step goes no more than this share of the way to the support's lower end."""
_PROBIT_TOLERANCE, _SECANT_ERROR = 1e-6, 1e-8
"""A step is the last if it starts within the first, and at the latest rate of gain would end within the second."""
_CDF_TOLERANCE = 1e-11
"""About 1e-10 standard deviations, at the usual levels."""
_NODES, _NODES_FOR_COUNTS = (8, 12), (6, 10)
"""Along each argument of the grids that are tried in turn. The first suits most rows once the data have about 100."""
_GRID_TOLERANCE = 1e-8
"""For the estimated error in a mixture's CDF, which is about ten times the true one."""
_MOST_RANGE = 0.5
"""A count's CDF that changes by more over a grid may step between two nodes."""
_SHARE_OF_GAP = 0.1
"""A count needs only to be on the right side of the level, so its error may be this share of the way there."""
MOST_COUNT = 2.0**62
"""PyMC's counts are 64-bit integers. A quantile beyond this is given as infinite."""


@dataclass(frozen=True)
class Mixture:
    family: Family
    args: Arrays
    """With the axes (row, component), either of which may have length one."""
    weights: Array = None
    """Likewise. Without them the components count equally."""

    @classmethod
    def over_draws(cls, family: Family, args: Arrays) -> "Mixture":
        """From arguments with the axes (draw, row)."""
        return cls(family, {name: np.ascontiguousarray(array.T) for name, array in args.items()})

    @cached_property
    def own_moments(self) -> tuple[Array, Array]:
        """Each component's mean and variance."""
        return np.atleast_2d(*self.family.moments(self.args))

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """Each row's mean and sd, where the components count equally."""
        means, variances = self.own_moments
        gaps = means - (mean := means.mean(1))[:, None]
        between = np.vecdot(gaps, gaps) / means.shape[1] if means.shape[1] > 1 else 0
        return mean, np.sqrt(variances.mean(1) + between)

    @property
    def rows(self) -> int:
        return max(map(len, self.args.values()))

    @property
    def size(self) -> int:
        return max(array.shape[1] for array in self.args.values())

    def each(self, y: Array, rows: Array) -> Array:
        """The components' CDFs, each of the `rows` at its own `y`."""
        args = take_all(self.args, rows)
        name, parameters = random_variable(self.family, args)
        if name == "normal":  # Several times as fast as PyMC's log CDF.
            return special.ndtr((y[:, None] - parameters[0]) / parameters[1])
        return np.exp(log_of("cdf", self.family, args, y[:, None]))

    def average(self, each: Array, rows: Array) -> Array:
        return each.mean(1) if self.weights is None else np.vecdot(each, take(self.weights, rows))

    def cdf(self, y: Array, rows: Array) -> Array:
        parts = chunks(len(y), self.size)
        return np.concatenate([self.average(self.each(y[part], rows[part]), rows[part]) for part in parts])

    @np.errstate(all="ignore")
    def quantiles(self, count: int, levels: Array) -> Array:
        """With the axes (level, row), for `count` rows."""
        level, rows = np.repeat(levels, count), np.tile(np.arange(count), len(levels))
        mean, sd = (np.broadcast_to(x, count)[rows] for x in self.moments)
        if self.family.discrete and self.family.support.upper == 1:  # A mixture of Bernoullis is a Bernoulli.
            return (level > 1 - mean).astype(float).reshape(-1, count)

        search = rows, level, *_start(self.family, mean, sd, special.ndtri(level))

        @cache
        def typical() -> tuple[Array, Array]:
            """Unlike the mixture's moments, a typical draw's are not swayed by a few wild ones."""
            centre, variance = (np.broadcast_to(np.median(x, axis=1), count) for x in self.own_moments)
            return np.nan_to_num(centre, posinf=0, neginf=0), np.nan_to_num(variance**0.5, nan=1, posinf=1)

        sizes = _NODES_FOR_COUNTS if self.family.discrete else _NODES
        found = np.full(len(rows), np.nan)
        solvers: list[Callable] = [*(partial(_on_grid, nodes) for nodes in sizes), _search]
        for solve in solvers:
            if (left := np.flatnonzero(np.isnan(found))).size:
                found[left] = solve(self, typical, *(x[left] for x in search))
        return found.reshape(-1, count)


def quantiles(family: Family, args: Arrays, count: int, levels: Array) -> Array:
    """With the axes (level, row), for `count` rows of arguments that have the axes (draw, row)."""
    return Mixture.over_draws(family, args).quantiles(count, levels)


def _start(family: Family, mean: Array, sd: Array, score: Array) -> tuple[Array, Array]:
    """The quantile of a normal with these moments, or for positive values a lognormal; and its slope by `score`."""
    mean, sd = np.where(np.isfinite(mean), mean, 0), np.where(np.isfinite(sd) & (sd > 0), sd, 1)
    spread = np.sqrt(np.log1p((sd / mean) ** 2))
    skewed = mean * np.exp(spread * (score - spread / 2))
    positive = (skewed > 0) & (family.support.lower == 0) & (not family.discrete)
    return np.where(positive, skewed, mean + sd * score), np.where(positive, skewed * spread, sd)


def _on_grid(
    nodes: int, mixture: Mixture, typical: Callable, rows: Array, level: Array, start: Array, sd: Array
) -> Array:
    """A shortcut where the CDF has one or two uncertain arguments. NaN wherever it is not smooth enough in them."""
    family, args = mixture.family, mixture.args
    varying = {name: args[name] for name in cdf_arguments(family, args) if args[name].shape[1] > 1}
    if not 0 < len(varying) <= 2 or mixture.size <= nodes ** len(varying):
        return np.full(len(rows), np.nan)
    own, place = np.unique(rows, return_inverse=True)
    grid = interpolation.grid_over(varying if len(own) == mixture.rows else take_all(varying, own), nodes)
    few = Mixture(
        family, take_all({name: x[:, :1] for name, x in args.items()}, own) | grid.args, grid.weights
    )
    found, at = np.full(len(rows), np.nan), np.flatnonzero(np.isfinite(members(few.weights[:, 0], place)))
    if not at.size:
        return found
    found[at] = _search(few, lambda: [x[own] for x in typical()], place[at], level[at], start[at], sd[at])
    for y in (found - 1, found) if family.discrete else (found,):
        each = few.each(np.nan_to_num(y), place)
        gap = np.abs(few.average(each, place) - level) - members(grid.beyond, place)
        is_gentle = np.ptp(each, axis=1) < _MOST_RANGE
        allowed = is_gentle * gap * _SHARE_OF_GAP if family.discrete else _GRID_TOLERANCE
        found = np.where(grid.error(each, place) < allowed, found, np.nan)
    return found


def _search(mixture: Mixture, typical: Callable, rows: Array, level: Array, start: Array, sd: Array) -> Array:
    if mixture.family.discrete:
        return least_count(lambda y, at: mixture.cdf(y, rows[at]) >= level[at], start)
    found = _secant(mixture, rows, level, start, sd)
    if mixture.family.atom:
        least = np.full(len(rows), float(mixture.family.support.lower))
        found = np.where(mixture.cdf(least, rows) >= level, least, found)
    if (hard := np.flatnonzero(np.isnan(found))).size:
        found[hard] = _bracketed(mixture, rows[hard], level[hard], *(x[rows[hard]] for x in typical()))
    return found


def _secant(mixture: Mixture, rows: Array, level: Array, y: Array, sd: Array) -> Array:
    """Secant steps on the probit of the CDF, which is nearly straight. NaN where they do not converge."""
    found, active = np.full(len(y), np.nan), np.arange(len(y))
    step, before = sd, None
    for _ in range(_SECANT_STEPS):
        miss = special.ndtri(mixture.cdf(y, rows[active])) - special.ndtri(level[active])
        step = -miss * (step if before is None else step / (miss - before))
        step = np.maximum(step, _MOST_TO_END * (mixture.family.support.lower - y))
        y = y + step
        close = (
            0 if before is None else np.minimum(_PROBIT_TOLERANCE, np.sqrt(_SECANT_ERROR * np.abs(before)))
        )
        done = np.abs(miss) < np.maximum(close, _CDF_TOLERANCE)
        found[active[done]] = y[done]
        going = ~done & np.isfinite(y)
        if not going.any():
            break
        active, y, step, before = active[going], y[going], step[going], miss[going]
    return found


def _bracketed(mixture: Mixture, rows: Array, level: Array, centre: Array, spread: Array) -> Array:
    def excess(y: Array, rows: Array, level: Array) -> Array:
        return mixture.cdf(y, rows.astype(int)) - level

    spread = np.maximum(spread, np.spacing(np.abs(centre)))
    bracket = bracket_root(excess, centre - spread, centre + spread, factor=4, args=(rows, level)).bracket
    root = find_root(excess, bracket, args=(rows, level), tolerances={"fatol": _CDF_TOLERANCE})
    # Where mass piles up within rounding of the support's end, take the side that is in the support.
    return np.where(root.f_x + level >= 1, root.bracket[0], root.x)


def least_count(reaches: Callable[[Array, Array], Array], start: Array) -> Array:
    """The least count that `reaches` each level: steps that double until they pass it, then bisection."""
    low, high = np.full(len(start), -1.0), np.full(len(start), np.inf)
    y, active, step = np.round(start).clip(0, MOST_COUNT), np.arange(len(start)), 1.0
    while active.size:
        reached = reaches(y, active)
        high[active[reached]], low[active[~reached]] = y[reached], y[~reached]
        active = np.flatnonzero((high - low > np.maximum(1, np.spacing(low))) & (low < MOST_COUNT))
        below, above = low[active], high[active]
        middle = np.floor((below + above) / 2)
        y = np.where(below < 0, np.maximum(above - step, middle), np.minimum(below + step, middle))
        y, step = np.minimum(y, MOST_COUNT), 2 * step
    return high
