"""A family's quantiles at each set of parameter values. Arguments and levels have the axes (draw, row)."""

import numpy as np
from scipy import special

from bayesest.builder.family import Family
from bayesest.builder.observation import inverse_cdf, log_of
from bayesest.builder.quantiles import MOST_COUNT, least_count
from bayesest.core.arrays import Array, Arrays

_ACCURACY = 1e-12
_FAR_TAIL = 1e-3
"""Below this level, a formula that works with 1 - level has lost too many digits."""
_CLOSE = 1e-8
"""From this near in the log of the tail, the last Newton step leaves only rounding error."""
_NEWTON_STEPS = 30
"""After these, bisection alone takes over, which needs at most 64."""
_TIE = 1e-14
"""A count's CDF reaches a level that it misses by no more than rounding."""


class _Tails:
    """Each element's shorter tail, in which probabilities keep all their digits."""

    def __init__(self, family: Family, args: Arrays, odds: Array, wanted: Array) -> None:
        self.family, odds = family, np.broadcast_to(odds, wanted.shape)[wanted]
        self.args = {
            name: np.broadcast_to(x, wanted.shape + x.shape[2:])[wanted][:, None] for name, x in args.items()
        }
        self.lower, self.upper = (np.broadcast_to(np.ravel(end), len(odds)) for end in family.ends(self.args))
        self.sign = np.where(odds > 0, -1, 1)
        self.goal = special.log_expit(-np.abs(odds))

    def log_of(self, what: str, y: Array, at: Array) -> Array:
        args = {name: x[at] for name, x in self.args.items()}
        return log_of(what, self.family, args, y[:, None])[:, 0]  # type: ignore[arg-type]

    def excess(self, y: Array, at: Array) -> Array:
        """How far the log of the tail is from its goal: positive if `y` is beyond the quantile."""
        logs = np.empty(len(y))
        for what, some in (("cdf", self.sign[at] > 0), ("survival", self.sign[at] < 0)):
            if some.any():
                logs[some] = self.log_of(what, y[some], at[some])
        return self.sign[at] * (logs - self.goal[at])

    def guess(self) -> Array:
        """The quantile of the normal with the same moments, if there are any."""
        mean, variance = (np.ravel(x) for x in self.family.moments(self.args))
        sd = np.nan_to_num(np.sqrt(variance), nan=1, posinf=1)
        return np.nan_to_num(mean, posinf=1, neginf=-1) + sd * self.sign * special.ndtri_exp(self.goal)

    def least_counts(self) -> Array:
        return least_count(lambda y, at: (y >= self.lower[at]) & ~(self.excess(y, at) < -_TIE), self.guess())


def _everywhere(args: Arrays, level: Array) -> Array:
    return np.ones(np.broadcast_shapes(level.shape, *(x.shape[:2] for x in args.values())), dtype=bool)


def continuous_quantile(family: Family, args: Arrays, level: Array) -> Array:
    """PyMC's formula where there is one that has enough digits, else the root of the log CDF or log survival."""
    found = inverse_cdf(family, args, level) * _everywhere(args, level)
    wanted = np.isnan(found)
    if (level < _FAR_TAIL).any():
        wanted |= (level < _FAR_TAIL) & (found == inverse_cdf(family, args, level * (1 + _ACCURACY)))
    if wanted.any():
        tails = _Tails(family, args, special.logit(level), wanted)
        found[wanted] = _root(tails, np.where(np.isfinite(found[wanted]), found[wanted], tails.guess()))
    return found


@np.errstate(all="ignore")
def quantile_at_odds(family: Family, args: Arrays, odds: Array) -> Array:
    """At the log odds of a level, which may be too near 1 for a float."""
    tails = _Tails(family, args, odds, wanted := _everywhere(args, odds))
    return (tails.least_counts() if family.discrete else _root(tails, tails.guess())).reshape(wanted.shape)


def _root(tails: _Tails, y: Array) -> Array:
    """Newton's method, kept within a bracket. Halving the floats between its ends needs no scale or support."""
    low, high = np.nextafter(tails.lower, -np.inf), tails.upper.astype(float)
    start = y = np.where((y > low) & (y < high), y, _halfway(low, high))
    found, live = np.full(len(y), np.nan), np.arange(len(y))
    defined = np.zeros(len(y), dtype=bool)
    for count in range(_NEWTON_STEPS + 66):
        excess = tails.excess(y, live)
        defined[live] |= ~np.isnan(excess)
        beyond = np.where(np.isnan(excess), y > start[live], excess >= 0)
        low, high = np.where(beyond, low, y), np.where(beyond, y, high)
        log_tail = tails.goal[live] + tails.sign[live] * excess
        newton = y - excess * np.exp(log_tail - tails.log_of("density", y, live))
        # There may be an atom at the support's end, which bisection would creep up to through every exponent.
        middle = np.where(low < tails.lower[live], tails.lower[live], _halfway(low, high))
        close = (np.abs(excess) < _CLOSE) & (newton >= low) & (newton <= high)
        done = close | (np.nextafter(low, np.inf) >= high)
        found[live[done]] = np.where(close, newton, high)[done]
        usable = (newton > low) & (newton < high) & (count < _NEWTON_STEPS)
        live, y, low, high = (x[~done] for x in (live, np.where(usable, newton, middle), low, high))
        if not live.size:
            break
    return np.where(defined, found, np.nan)


def _halfway(low: Array, high: Array) -> Array:
    """The float with as many floats between it and either end. Floats of one sign are ordered as their bits are."""
    first, second = (np.abs(end).view(np.int64) for end in (low, high))
    size = (first + (second - first) // 2).view(float)
    return np.where((low < 0) & (high > 0), 0, np.where(low < 0, -size, size))


def count_quantile(family: Family, args: Arrays, level: Array) -> Array:
    """The quantile with its steps joined up, so that it has a gradient. Its ceiling is the true quantile."""
    wanted = _everywhere(args, level)
    tails, every = _Tails(family, args, special.logit(level), wanted), np.arange(wanted.size)
    counts = tails.least_counts()
    finite = np.minimum(counts, MOST_COUNT)
    excess = tails.sign * tails.excess(finite, every)
    spare = np.abs(np.expm1(excess)) * np.exp(tails.goal - tails.log_of("density", finite, every))
    joined = np.clip(counts - spare, np.nextafter(counts - 1, counts), counts)
    return np.where(np.isinf(counts), counts, joined).reshape(wanted.shape)
