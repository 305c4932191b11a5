"""ArviZ's convergence diagnostics, and the limits that a run must meet."""

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import softmax

from bayesest.core.arrays import Array, Arrays
from bayesest.core.threads import one_thread_at_a_time, quietly

_DRAWS_PER_DIVERGENCE = 1000
"""The last try may diverge once in this many draws, which is too seldom to move an estimate."""
_MOST_R_HAT, _R_HAT_NOISE = 1.005, 5
"""The limit on R-hat is ``_MOST_R_HAT + _R_HAT_NOISE / draws``: for 1,000 draws a chain, the usual 1.01."""
_LEAST_ESS, _LEAST_LAST_ESS = 1 / 4, 1 / 10
"""As shares of the draws. The second is the usual 100 a chain (Vehtari and others, 2021)."""
_FEWEST_FOR_TAIL = 200
"""Fewer draws leave too few in a tail to fit its shape."""
_LONG_TAIL = 8
"""A tail is fitted only if it reaches this many interquartile ranges, about as far as an exponential's."""
_NO_MEAN_K, _NO_SD_K = 0.75, 0.55
"""Moments stop at order 1 / k. Draws fail to measure a mean well before k is 1, and an sd just after it is 0.5."""
_POWER_STEP = 0.01
"""The change of power in a finite difference, as in Kallioinen and others (2024)."""


def _by_column(draws: Array) -> Array:
    """Draws with the axes (column, chain, draw). A single chain counts as its two halves."""
    if len(draws) == 1:
        draws = draws[:, : draws.shape[1] // 2 * 2].reshape(2, -1, draws.shape[2])
    return np.moveaxis(draws, 2, 0)


def measures(draws: Array) -> Arrays:
    """The diagnostic columns of ArviZ's summary, for draws with the axes (chain, draw, column)."""
    columns = _by_column(draws)
    with one_thread_at_a_time(), quietly():  # A constant column has no R-hat.
        return {
            "mcse_mean": array_stats.mcse(columns / (scale := _scale(columns))[:, None, None]) * scale,
            "ess_bulk": array_stats.ess(columns),
            "ess_tail": array_stats.ess(columns, method="tail", prob=(0.05, 0.95)),
            "r_hat": array_stats.rhat(columns),
        }


def of_independent(draws: Array, sd: Array) -> Arrays:
    """The values that `measures` scatter around when the draws are independent."""
    count = draws.shape[0] * draws.shape[1]
    return {"mcse_mean": sd / np.sqrt(count), "ess_bulk": count, "ess_tail": count, "r_hat": 1}


def _scale(columns: Array) -> Array:
    """ArviZ takes draws that span under 1e-15 for constant, so they go in at unit scale."""
    spread = columns.std((1, 2))
    return np.where(spread > 0, spread, 1)


def fault(draws: Array, diverging: Array, last: bool) -> str:
    """What is wrong with a run, if anything. The last try is held to the usual limits, others to stricter ones."""
    columns, total = _by_column(draws), diverging.size
    columns = columns[np.ptp(columns, axis=(1, 2)) != 0]
    if not np.isfinite(columns).all():
        return "its draws ran off to infinity"
    if diverging.sum() > (total // _DRAWS_PER_DIVERGENCE if last else 0):
        return f"{diverging.sum()} divergences"
    with one_thread_at_a_time(), quietly():
        r_hat, ess = array_stats.rhat(columns).max(initial=1), array_stats.ess(columns).min(initial=total)
    if not r_hat < _MOST_R_HAT + _R_HAT_NOISE / columns.shape[2]:
        return f"R-hat {r_hat:.3f}"
    return (
        "" if ess > total * (_LEAST_LAST_ESS if last else _LEAST_ESS) else f"an effective sample of {ess:.0f}"
    )


def tail_orders(draws: Array) -> Array:
    """Where only draws can tell: 1 for a column whose mean cannot be trusted, 2 for its sd, else infinity."""
    orders = np.where(np.isfinite(draws).all(0), np.inf, 1.0)
    if len(draws) < _FEWEST_FOR_TAIL:
        return orders
    with one_thread_at_a_time(), quietly():
        ranks = np.linspace(0, len(draws) - 1, 5).round().astype(int)
        least, first, middle, third, most = np.sort(draws.T)[:, ranks].T  # It is quicker than np.quantile.
        reach = _LONG_TAIL * (third - first)
        long = {"left": middle - least > reach, "right": most - middle > reach}
        for i in np.flatnonzero((long["left"] | long["right"]) & (third > first) & (orders > 1)):
            scaled = (draws[None, :, i] - middle[i]) / (third[i] - first[i])
            k = max(array_stats.pareto_khat(scaled, r_eff=1, tail=side) for side in long if long[side][i])
            orders[i] = 1 if k > _NO_MEAN_K else 2 if k > _NO_SD_K else np.inf
    return orders


def power_sensitivity(draws: Array, logs: Array) -> Array:
    """How far each column's distribution moves as one term of the log density is scaled."""
    columns = draws.T[:, None]
    lower, upper = (
        np.broadcast_to(softmax(change * logs), columns.shape) for change in (-_POWER_STEP, _POWER_STEP)
    )
    with np.errstate(all="ignore"):
        return np.nan_to_num(
            array_stats.power_scale_sense(columns, lower, upper, 1 - _POWER_STEP, 1 + _POWER_STEP)
        )
