"""Quantiles of a mixture over draws. Each is solved alone, so no row depends on the others."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.optimize.elementwise import bracket_root, find_root

from bayesest.builder.family import Family
from bayesest.builder.observation import log_of, random_variable
from bayesest.core.arrays import Array, Arrays, chunks, take

_SECANT_STEPS = 8
"""A mixture that needs more is far from normal, and its quantile is bracketed instead."""
_PROBIT_TOLERANCE = 1e-6
"""From this close, the last secant step leaves an error of about 1e-10 standard deviations."""
_CDF_TOLERANCE = 1e-11
"""The same accuracy, for a bracketed search."""
_COARSE_GRIDS = (16, 128)
"""How many intervals between sorted draws bound a count's CDF, before all the draws are used."""
MOST_COUNT = 2.0**62
"""PyMC's counts are 64-bit integers. A quantile beyond this is given as infinite."""


@dataclass(frozen=True)
class _Mixture:
    family: Family
    args: Arrays
    """With the axes (row, draw), either of which may have length one."""
    monotone: bool
    """Whether a row's CDF is monotone along the draws."""

    @property
    def draws(self) -> int:
        return max(array.shape[1] for array in self.args.values())

    def _each(self, y: Array, rows: Array, draws: Array | slice) -> Array:
        """The given draws' CDFs, each of the `rows` at its own `y`."""
        args = {name: take(x[:, draws] if x.shape[1] > 1 else x, rows) for name, x in self.args.items()}
        name, parameters = random_variable(self.family, args)
        if name == "normal":  # Several times as fast as PyMC's log CDF.
            return special.ndtr((y[:, None] - parameters[0]) / parameters[1])
        return np.exp(log_of("cdf", self.family, args, y[:, None]))

    def cdf(self, y: Array, rows: Array) -> Array:
        parts = chunks(len(y), self.draws)
        return np.concatenate([self._each(y[part], rows[part], slice(None)).mean(1) for part in parts])

    def reaches(self, y: Array, rows: Array, level: Array) -> Array:
        """Whether the CDF is at least `level`. Bounds from a few of the sorted draws settle most cases."""
        result, unsure = np.zeros(len(y), dtype=bool), np.arange(len(y))
        for size in _COARSE_GRIDS:
            if self.monotone and size < self.draws and unsure.size:
                edges = np.linspace(0, self.draws, size + 1).astype(int)
                cdf = self._each(y[unsure], rows[unsure], edges.clip(max=self.draws - 1))
                shares = np.diff(edges) / self.draws
                one, other = (ends @ shares >= level[unsure] for ends in (cdf[:, :-1], cdf[:, 1:]))
                result[unsure], unsure = one, unsure[one != other]
        if unsure.size:
            result[unsure] = self.cdf(y[unsure], rows[unsure]) >= level[unsure]
        return result


@np.errstate(all="ignore")
def quantiles(family: Family, args: Arrays, count: int, levels: Array) -> Array:
    """With the axes (level, row), for `count` rows of arguments that have the axes (draw, row)."""
    args = {name: np.ascontiguousarray(array.T) for name, array in args.items()}
    varying = [name for name, array in args.items() if array.shape[1] > 1]
    means, variances = np.atleast_2d(*family.moments(args))
    monotone = (
        family.discrete and len({x.removeprefix("logit ") for x in varying}) == 1 and means.shape[1] > 1
    )
    for name in varying if monotone else ():
        args[name] = np.sort(args[name], axis=1)
    mixture = _Mixture(family, args, monotone)

    # Start from the normal with the mixture's moments, if it has them.
    level, rows = np.repeat(levels, count), np.tile(np.arange(count), len(levels))
    mean, sd = means.mean(1), np.sqrt(variances.mean(1) + means.var(1))
    mean = np.broadcast_to(np.where(np.isfinite(mean), mean, 0), count)[rows]
    sd = np.broadcast_to(np.where(np.isfinite(sd) & (sd > 0), sd, 1), count)[rows]
    start = mean + sd * special.ndtri(level)
    if family.discrete:
        return least_count(lambda y, at: mixture.reaches(y, rows[at], level[at]), start).reshape(-1, count)
    found = _secant(mixture, rows, level, start, sd)
    if family.atom:
        least = np.full(len(rows), float(family.support.lower))
        found = np.where(mixture.cdf(least, rows) >= level, least, found)
    if (hard := np.flatnonzero(np.isnan(found))).size:
        # Unlike the mixture's moments, a typical draw's are not swayed by a few extreme ones.
        centre = np.broadcast_to(np.nan_to_num(np.median(means, axis=1), posinf=0, neginf=0), count)
        spread = np.broadcast_to(np.nan_to_num(np.median(variances, axis=1) ** 0.5, nan=1, posinf=1), count)
        found[hard] = _bracketed(mixture, rows[hard], level[hard], centre[rows[hard]], spread[rows[hard]])
    return found.reshape(-1, count)


def _secant(mixture: _Mixture, rows: Array, level: Array, y: Array, sd: Array) -> Array:
    """Secant steps on the probit of the CDF, which is nearly straight. NaN where they do not converge."""
    found, active = np.full(len(y), np.nan), np.arange(len(y))
    step, before = sd, None
    for _ in range(_SECANT_STEPS):
        miss = special.ndtri(mixture.cdf(y, rows[active])) - special.ndtri(level[active])
        step = -miss * (step if before is None else step / (miss - before))
        y = y + step
        done = np.abs(miss) < (_CDF_TOLERANCE if before is None else _PROBIT_TOLERANCE)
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
