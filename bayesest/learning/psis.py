"""Leave-one-out densities by Pareto-smoothed importance sampling (Vehtari and others, 2024).

The results are ArviZ's. It smooths one row at a time, which takes five times as long.
"""

import numpy as np
from scipy import special

from bayesest.core.arrays import Array, chunks

_SURE = 0.1
"""A row that every draw finds this near certain, as an early censored one may be, sways nothing whatever its k."""
_LONG, _EVEN, _ALWAYS_SMOOTHED = 2000, 1, 50
"""In long data, weights whose logs span little are left as they are, but for so many of a block's widest."""
_FEWEST_VALUES = 5
"""Weights of which this many share the highest value have no tail to smooth."""
_PRIOR_SHAPE, _PRIOR_SIZE = 0.5, 10
"""The estimate of k is shrunk towards the first, as if by this many more draws."""


@np.errstate(all="ignore")
def smoothed(logs: Array, total: float) -> tuple[Array, Array]:
    """From log-likelihoods with the axes (row, draw): each row's leave-one-out log density and Pareto k.

    These rows are some of a `total`.
    """
    least, most, draws = logs.min(1), logs.max(1), logs.shape[1]
    spans, length = most - least, int(min(draws / 5, 3 * draws**0.5))
    is_even = (spans < min(_EVEN, np.sort(spans)[-_ALWAYS_SMOOTHED:][0])) & (total > _LONG)
    rows = np.flatnonzero(np.isfinite(spans) & ~is_even & (np.maximum(-least, most) >= _SURE))

    # A raw weight times its likelihood is the same for every draw, so only the tail's terms differ from 1.
    top = np.nan_to_num(least, posinf=0, neginf=0)
    log_weights = np.subtract(top[:, None], logs, order="C")
    log_weights.partition(draws - length - 1, axis=1)
    body, log_tail = np.exp(log_weights[:, :-length]), np.sort(log_weights[:, -length:], axis=1)
    tail, shapes = np.exp(log_tail), np.full(len(logs), np.nan)
    terms = np.full(len(logs), float(draws))
    for part in chunks(len(rows), draws) if rows.size else ():
        cutoff = body[at := rows[part], -1:]
        shape, excesses = _pareto_tail(tail[at] - cutoff)
        shapes[at] = np.where(log_tail[at, -_FEWEST_VALUES] < 0, shape, np.nan)
        at, excesses = at[fitted := np.isfinite(shapes[at])], excesses[fitted]
        tail[at] = np.minimum(cutoff[fitted] + excesses, 1)
        terms[at] += np.exp(np.log(tail[at]) - log_tail[at]).sum(1) - length
    return top + np.log(terms) - np.log(body.sum(1) + tail.sum(1)), shapes


def _pareto_tail(excesses: Array) -> tuple[Array, Array]:
    """Zhang and Stephens's (2009) generalized Pareto fit to each sorted row: its shape, and its expected values."""
    count = excesses.shape[1]
    size, quartile = 30 + int(count**0.5), excesses[:, [int(count / 4 + 0.5) - 1]]
    grid = 1 / excesses[:, -1:] + (1 - np.sqrt(size / np.arange(0.5, size))) / (3 * quartile)
    shapes = np.log1p(-grid[..., None] * excesses[:, None]).mean(2)
    profile = count * (np.log(-grid / shapes) - shapes - 1)
    theta = (grid * special.softmax(profile, axis=1)).sum(1, keepdims=True)
    shape = np.log1p(-theta * excesses).mean(1, keepdims=True)
    scale, shape = -shape / theta, (count * shape + _PRIOR_SIZE * _PRIOR_SHAPE) / (count + _PRIOR_SIZE)
    shape = np.where(quartile > excesses[:, :1], np.nan_to_num(shape, nan=np.inf, posinf=np.inf), np.nan)
    return shape[:, 0], scale * np.expm1(-shape * np.log1p(-np.arange(0.5, count) / count)) / shape
