"""Array code on draws: stratified uniforms, resampling and weighted summaries."""

from dataclasses import dataclass, field

import numpy as np

from bayesest.core.arrays import Array, Arrays, no_reasons
from bayesest.inference.problem import Uniforms

SUMMARY = ("bayes", "sd", "bayes_lb", "bayes_ub", "mcse_mean")


@dataclass
class PosteriorDraws:
    """What was made of each member's posterior."""

    result: Array
    """Draws, or the `SUMMARY`, with the axes (member, draw or measure, column). NaN wherever there is a reason."""
    reasons: Array
    """Why there are no draws."""
    orders: Array
    """By column, the order below which moments are finite, and are not a default prior's doing."""
    no_mean: Array
    predictive_order: Array
    sampler: Array
    evidence: Array
    """Its log, where importance sampling ran."""
    stats: Arrays = field(default_factory=dict)
    probabilities: Array = None
    """For a `OneOf`, each candidate's posterior probability."""

    @classmethod
    def empty(cls, size: int, length: int, width: int) -> "PosteriorDraws":
        return cls(
            result=np.full((size, length, width), np.nan),
            reasons=no_reasons(size),
            orders=np.full((size, width), np.inf),
            no_mean=no_reasons(size),
            predictive_order=np.full(size, np.inf),
            sampler=np.full(size, "direct", dtype=object),
            evidence=np.full(size, np.nan),
        )


def stratified(rng: np.random.Generator, size: int, batch: int) -> Uniforms:
    """A source of uniforms with one draw in each of `size` equal strata."""

    def uniforms(*shape: int, ordered: bool = False) -> Array:
        shape = (size, batch, *shape)
        strata = np.broadcast_to(np.arange(size).reshape(-1, *[1] * (len(shape) - 1)), shape)
        if not ordered:
            half = rng.permuted(strata[: size // 2], axis=0)
            half = np.where(rng.random(half.shape) < 0.5, half, size - 1 - half)
            strata = np.full(shape, size // 2)
            strata[: size - 1 : 2], strata[1::2] = half, size - 1 - half
        return np.clip((strata + rng.random(shape)) / size, 1e-300, 1 - 1e-16)

    return uniforms


def resample(values: Array, weights: Array, size: int, rng: np.random.Generator) -> Array:
    """`size` equally weighted draws for each member, by systematic resampling, shuffled."""
    drawn = np.empty((len(values), size, values.shape[2]))
    for row, (value, weight) in enumerate(zip(values, weights, strict=True)):
        order = np.argsort(value[:, 0], kind="stable")
        total = np.cumsum(weight[order])
        picks = np.searchsorted(total, (np.arange(size) + rng.random()) / size * total[-1])
        drawn[row] = value[order[rng.permutation(picks.clip(max=len(order) - 1))]]
    return drawn


def faithful(values: Array, weights: Array, measured: Array, size: int, rng: np.random.Generator) -> Array:
    """`resample`, but NaN for a member whose draws miss a `measured` weighted mean by more than they admit."""
    drawn = resample(values, weights, size, rng)
    error = np.abs(weights[:, None] @ (values - drawn.mean(1, keepdims=True)))[:, 0]
    drawn[(measured & (error > 5 * drawn.std(1) / np.sqrt(size))).any(1) & (size >= 100)] = np.nan
    return drawn


def summarise(values: Array, weights: Array, prob: float) -> Array:
    """The `SUMMARY` of weighted draws, with the axes (member, measure, column)."""
    mean = values[:, :1] + weights[:, None] @ (values - values[:, :1])
    squares = (values - mean) ** 2
    columns = np.ascontiguousarray(values.mT)
    order = np.argsort(columns, axis=2)
    total = np.cumsum(np.take_along_axis(weights[:, None], order, 2), axis=2)
    picks = np.stack([(total < level).sum(2) for level in ((1 - prob) / 2, (1 + prob) / 2)], axis=2)
    limits = np.take_along_axis(
        columns, np.take_along_axis(order, picks.clip(max=order.shape[2] - 1), 2), 2
    ).mT
    return np.hstack(
        [mean, np.sqrt(weights[:, None] @ squares), limits, np.sqrt(weights[:, None] ** 2 @ squares)]
    )
