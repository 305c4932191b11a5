"""Quantiles of a mixture over draws. Each is solved alone, so no row depends on the others."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special
from scipy.optimize.elementwise import bracket_root, find_root

from bayesest.builder import interpolation
from bayesest.builder.family import Family
from bayesest.builder.observation import cdf_arguments, log_of, random_variable
from bayesest.core.arrays import Array, Arrays, chunks, take, take_all

_SECANT_STEPS = 12
"""A mixture that needs more is far from normal, and its quantile is bracketed instead."""
_PROBIT_TOLERANCE, _SECANT_ERROR = 1e-6, 1e-8
"""A step is the last if it starts within the first, and at the latest rate of gain would end within the second."""
_CDF_TOLERANCE = 1e-11
"""About 1e-10 standard deviations, at the usual levels."""
_NODES, _NODES_FOR_COUNTS = 14, 9
"""Along each argument of a grid. They are enough for most rows once the data have about 100."""
_GRID_TOLERANCE = 1e-8
"""An interpolant this close to each draw's CDF has a mean that is far closer to theirs."""
MOST_COUNT = 2.0**62
"""PyMC's counts are 64-bit integers. A quantile beyond this is given as infinite."""


@dataclass(frozen=True)
class _Mixture:
    family: Family
    args: Arrays
    """With the axes (row, component), either of which may have length one."""
    weights: Array = None
    """Likewise. Without them the components count equally."""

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

    def cdf(self, y: Array, rows: Array) -> Array:
        def of(part: slice) -> Array:
            each = self.each(y[part], rows[part])
            return each.mean(1) if self.weights is None else np.vecdot(each, take(self.weights, rows[part]))

        return np.concatenate([*map(of, chunks(len(y), self.size))])


@np.errstate(all="ignore")
def quantiles(family: Family, args: Arrays, count: int, levels: Array) -> Array:
    """With the axes (level, row), for `count` rows of arguments that have the axes (draw, row)."""
    args = {name: np.ascontiguousarray(array.T) for name, array in args.items()}
    means, variances = np.atleast_2d(*family.moments(args))
    mixture = _Mixture(family, args)

    # Start from the normal with the mixture's moments, if it has them.
    level, rows = np.repeat(levels, count), np.tile(np.arange(count), len(levels))
    mean, sd = means.mean(1), np.sqrt(variances.mean(1) + means.var(1))
    mean = np.broadcast_to(np.where(np.isfinite(mean), mean, 0), count)[rows]
    sd = np.broadcast_to(np.where(np.isfinite(sd) & (sd > 0), sd, 1), count)[rows]
    search = rows, level, mean + sd * special.ndtri(level), sd

    @cache
    def typical() -> tuple[Array, Array]:
        """Unlike the mixture's moments, a typical draw's are not swayed by a few wild ones."""
        centre = np.nan_to_num(np.median(means, axis=1), posinf=0, neginf=0)
        spread = np.nan_to_num(np.median(variances, axis=1) ** 0.5, nan=1, posinf=1)
        return np.broadcast_to(centre, count), np.broadcast_to(spread, count)

    found = _on_grid(mixture, typical, *search)
    if (left := np.flatnonzero(np.isnan(found))).size:
        found[left] = _search(mixture, typical, *(x[left] for x in search))
    return found.reshape(-1, count)


def _on_grid(
    mixture: _Mixture, typical: Callable, rows: Array, level: Array, start: Array, sd: Array
) -> Array:
    """A shortcut where the CDF has one or two uncertain arguments. NaN wherever it is not smooth enough in them."""
    family, args = mixture.family, mixture.args
    varying = {name: args[name] for name in cdf_arguments(family, args) if args[name].shape[1] > 1}
    nodes = _NODES_FOR_COUNTS if family.discrete else _NODES
    if not 0 < len(varying) <= 2 or mixture.size <= nodes ** len(varying):
        return np.full(len(rows), np.nan)
    grid = interpolation.grid_over(varying, nodes)
    few = _Mixture(family, {name: x[:, :1] for name, x in args.items()} | grid.args, grid.weights)
    found = _search(few, typical, rows, level, start, sd)
    for y in (found - 1, found) if family.discrete else (found,):
        each = few.each(np.nan_to_num(y), rows)
        gap = np.abs(np.vecdot(each, take(grid.weights, rows)) - level)
        # A count needs only to be on the right side of the level.
        allowed = gap / 2 if family.discrete else _GRID_TOLERANCE
        found = np.where(grid.error(each) < allowed, found, np.nan)
    return found


def _search(
    mixture: _Mixture, typical: Callable, rows: Array, level: Array, start: Array, sd: Array
) -> Array:
    if mixture.family.discrete:
        return least_count(lambda y, at: mixture.cdf(y, rows[at]) >= level[at], start)
    found = _secant(mixture, rows, level, start, sd)
    if mixture.family.atom:
        least = np.full(len(rows), float(mixture.family.support.lower))
        found = np.where(mixture.cdf(least, rows) >= level, least, found)
    if (hard := np.flatnonzero(np.isnan(found))).size:
        found[hard] = _bracketed(mixture, rows[hard], level[hard], *(x[rows[hard]] for x in typical()))
    return found


def _secant(mixture: _Mixture, rows: Array, level: Array, y: Array, sd: Array) -> Array:
    """Secant steps on the probit of the CDF, which is nearly straight. NaN where they do not converge."""
    found, active = np.full(len(y), np.nan), np.arange(len(y))
    step, before = sd, None
    for _ in range(_SECANT_STEPS):
        miss = special.ndtri(mixture.cdf(y, rows[active])) - special.ndtri(level[active])
        step = -miss * (step if before is None else step / (miss - before))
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


def _bracketed(mixture: _Mixture, rows: Array, level: Array, centre: Array, spread: Array) -> Array:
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
