"""Draws, or their summary, from a posterior that is known in closed form."""

import numpy as np

from bayesest.core.arrays import Array, chunks
from bayesest.core.options import Settings
from bayesest.inference.draws import (
    BLOCK,
    MOMENTS,
    SUMMARY,
    PosteriorDraws,
    corrections,
    long_tailed,
    plain_moments,
    stratified,
    summarise,
)
from bayesest.inference.problem import Posterior, Problem


def _closed_moments(problem: Problem, known: Posterior, size: float = np.inf) -> Array:
    """The `MOMENTS` from their formulas, or NaN. The error is the upper bound that `size` direct draws report."""
    if known.marginals:
        named = {name: (x.mean(), x.std()) for name, x in known.marginals.items()}
    elif known.moments:
        named = known.moments()
    else:
        return np.full((problem.size, len(MOMENTS), problem.width), np.nan)
    mean, sd = (problem.pack({name: pair[i] for name, pair in named.items()}) for i in range(2))
    return np.stack([mean, sd, sd / np.sqrt(size)], axis=1)


@np.errstate(all="ignore")
def sample(
    problem: Problem, known: Posterior, settings: Settings, rng: np.random.Generator
) -> PosteriorDraws:
    if settings.keep_draws:
        return _drawn(problem, known, settings.size, rng)
    found, prob = PosteriorDraws.empty(problem.size, len(SUMMARY), problem.width), settings.ci_prob
    if known.marginals:
        found.result[:, : len(MOMENTS)] = _closed_moments(problem, known)
        for i, level in enumerate([(1 - prob) / 2, (1 + prob) / 2], len(MOMENTS)):
            found.result[:, i] = problem.pack({name: x.ppf(level) for name, x in known.marginals.items()})
        return found
    count = settings.summary_draws
    for rows in chunks(problem.size, count * problem.width, BLOCK):
        own = (part := problem.take(rows)).closed_posterior()
        assert own is not None
        drawn = _drawn(part, own, count, rng).result
        found.result[rows] = summarise(drawn, np.full(drawn.shape[:2], 1 / count), prob)
    return found


def _drawn(problem: Problem, known: Posterior, count: int, rng: np.random.Generator) -> PosteriorDraws:
    size = problem.size
    found = PosteriorDraws.empty(size, count, problem.width)
    drawn = problem.pack(known.draw(stratified(rng, count, size)), (count, size))
    # Stratified draws come in order, so each member needs a shuffle of its own.
    order = rng.permuted(np.tile(np.arange(count), (size, 1)), axis=1)
    found.result = drawn[order, np.arange(size)[:, None]]
    if (rows := long_tailed(found.result)).any():
        closed = _closed_moments(problem, known, count)[rows]
        better, _ = corrections(plain_moments(found.result[rows]), closed)
        # Where there is no variance, the mean of draws cannot be relied on either.
        found.moments[rows] = np.where(np.isfinite(closed[:, 1:2]), better, closed)
    return found
