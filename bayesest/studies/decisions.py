"""A posterior probability against a threshold, and where along a sweep the answer changes."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from bayesest.core.arrays import Array
from bayesest.core.options import Settings
from bayesest.inference.posterior import posterior
from bayesest.inference.problem import Problem
from bayesest.inference.quadrature import sobol_draws
from bayesest.studies.measures import MARGIN

YES, NO, CLOSE, NONE = "yes", "no", "too close to call", "no posterior"
_REPEATS = 16
"""Stratified draws are far more accurate than independent ones, by an amount that only repeats can tell."""
_WIDEST_DIRECT, _WIDEST_WEIGHTED = 50, 3
"""With more unknowns than these, direct and importance sampling gain little from their strata."""


class Tipping(NamedTuple):
    value: float
    mcse: float
    refined: bool


def _repeats(problem: Problem, size: int, rng: np.random.Generator) -> Iterator[Array]:
    """Independent sets of stratified posterior draws."""
    known = problem.closed_posterior()
    for _ in range(_REPEATS):
        if known:
            yield sobol_draws(problem, known, size, rng)[0][0]
        elif not (found := posterior(problem, Settings(draws=size, chains=1), rng)).reasons[0]:
            yield found.result[0]


def probability(
    holds: Callable[[Array], Array],
    problem: Problem,
    draws: Array,
    ess: float,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """The probability that a statement `holds` of packed values, and its error, which is above zero even at 0 and 1."""
    widest = _WIDEST_DIRECT if problem.closed_posterior() else _WIDEST_WEIGHTED
    if problem.width <= widest and not (problem.is_hierarchy or problem.discrete):
        size = 2 ** int(np.log2(len(draws)))
        shares = [holds(drawn).mean() for drawn in _repeats(problem, size, rng)]
        if len(shares) == _REPEATS:
            # The repeats may all miss a sliver, so the error is at least two draws' worth.
            error = np.hypot(np.std(shares, ddof=1) / np.sqrt(_REPEATS), 2 / (size * _REPEATS))
            return float(np.mean(shares)), float(error)
    share, ess = float(holds(draws).mean()), float(np.fmin(ess, len(draws)))
    shrunk = (share * ess + 2) / (ess + 4)
    return share, float(np.sqrt(shrunk * (1 - shrunk) / ess))


def verdict(share: float, mcse: float, threshold: float) -> str:
    if np.isnan(share):
        return NONE
    return CLOSE if abs(share - threshold) < MARGIN * mcse else YES if share > threshold else NO


def tipping_points(
    values: Array, shares: Array, mcses: Array, threshold: float, share_at: Callable[[float], float] | None
) -> list[Tipping]:
    """One crossing between each pair of clear and opposite verdicts, so that noise adds none.

    It is found by refitting if `share_at` is given, and else by interpolation.
    """
    order = [i for i in np.argsort(values) if not np.isnan(shares[i])]
    values, gaps, mcses = values[order], shares[order] - threshold, mcses[order]
    found = []
    for first, last in itertools.pairwise(np.flatnonzero(np.abs(gaps) >= MARGIN * mcses)):
        if gaps[first] * gaps[last] > 0:
            continue
        i = first + np.argmax(gaps[first + 1 :] * gaps[first] <= 0)
        seen = dict(zip(values[first : last + 1], gaps[first : last + 1], strict=True))
        root = None if share_at is None else _refine(values[i], values[i + 1], seen, share_at, threshold)
        value = (
            values[i] + (values[i + 1] - values[i]) * gaps[i] / (gaps[i] - gaps[i + 1])
            if root is None
            else root
        )
        error = np.interp(0, np.sort(gaps), mcses[np.argsort(gaps)])
        # The slope is taken between the nearest values at which the answer is beyond the noise.
        clear = {
            x: gap for x, gap in seen.items() if abs(gap) >= MARGIN * error or x in values[[first, last]]
        }
        low, high = max(x for x in clear if x <= value), min(x for x in clear if x > value)
        mcse = error * (high - low) / abs(clear[high] - clear[low])
        found.append(Tipping(float(value), float(mcse), root is not None))
    return found


def _refine(
    low: float, high: float, seen: dict[float, float], share_at: Callable[[float], float], threshold: float
) -> float | None:
    """None if a value on the way has no posterior."""

    def gap(value: float) -> float:
        if value not in seen:
            seen[value] = share_at(value) - threshold
        return 0.0 if np.isnan(seen[value]) else seen[value]

    unit = min(x for x in (abs(low), abs(high), high - low) if x > 0)
    root = brentq(gap, low, high, xtol=1e-4 * unit, rtol=1e-12, maxiter=25, disp=False)
    return None if np.isnan(list(seen.values())).any() else root
