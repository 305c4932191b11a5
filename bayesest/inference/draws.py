"""Array code on draws: stratified uniforms, resampling and weighted summaries."""

from dataclasses import dataclass, field

import numpy as np

from bayesest.core.arrays import Array, Arrays, no_reasons
from bayesest.inference.problem import Uniforms

MOMENTS = ("bayes", "sd", "mcse_mean")
SUMMARY = (*MOMENTS, "bayes_lb", "bayes_ub")
UNIFORM_ENDS = (1e-300, 1 - 1e-16)
"""Quantiles at 0 and 1 may be infinite."""
_MOST_ERRORS, _FEWEST_JUDGED = 5, 100
"""The mean of at least this many draws is normal enough never to be this many standard errors out by chance."""
MOST_KURTOSIS = 9
"""An exponential's. Up to this, 2,000 effective draws give an sd to 3%."""
LEAST_ORDER = 1.5
"""The error of a mean of S draws falls as S ** (1 / order - 1), so at this order 4,000 still leave 6%."""
_AGREEING = 0.05
"""Draws whose sd is right to this share are summarised as they are, so that ArviZ's summary is the same."""
_UNMEASURED = (
    "Mass far beyond the draws moves a mean, and could not be measured. "
    "Use the median and the interval, or priors with lighter tails."
)

BLOCK = 2**22
"""The most drawn numbers that are worked on at once."""


@dataclass
class PosteriorDraws:
    """Each member's posterior draws or their summary, or the reason why it has none."""

    result: Array
    """Draws, or the `SUMMARY`, with the axes (member, draw or measure, column). NaN wherever there is a reason."""
    moments: Array
    """The `MOMENTS` likewise, where they are known better than from `result`. NaN elsewhere."""
    reasons: Array
    """Why there are no draws."""
    orders: Array
    """By column, the order below which moments are finite and do not rest on a default prior's tail."""
    no_mean: Array
    predictive_order: Array
    sampler: Array
    evidence: Array
    """Its log, where importance sampling ran."""
    stats: Arrays = field(default_factory=dict)
    latent: dict[int, Array] = field(default_factory=dict)
    """By member, the draws of any effects that its likelihood has integrated out."""
    probabilities: Array = None
    """For a `OneOf`, each candidate's posterior probability."""

    @classmethod
    def empty(cls, size: int, length: int, width: int) -> "PosteriorDraws":
        return cls(
            result=np.full((size, length, width), np.nan),
            moments=np.full((size, len(MOMENTS), width), np.nan),
            reasons=no_reasons(size),
            orders=np.full((size, width), np.inf),
            no_mean=no_reasons(size),
            predictive_order=np.full(size, np.inf),
            sampler=np.full(size, "direct", dtype=object),
            evidence=np.full(size, np.nan),
        )

    def drop_unmeasurable_means(self) -> None:
        """Where a mean only just exists and the draws do reach into that tail, no number of them would measure it."""
        barely = (self.orders > 1) & (self.orders <= LEAST_ORDER) & (self.sampler != "direct")[:, None]
        for row in np.flatnonzero(barely.any(1) & (self.reasons == "")):
            if (lost := barely[row] & long_tailed(self.result[row].T[..., None])).any():
                self.orders[row, lost], self.no_mean[row] = 1, self.no_mean[row] or _UNMEASURED

    def correct(self, rows: Array, rough: Array, better: Array) -> None:
        self.moments[rows], orders = corrections(rough, better)
        self.orders[rows] = np.minimum(self.orders[rows], orders)
        lost = (orders <= 1).any(1) & (self.no_mean[rows] == "")
        self.no_mean[rows] = np.where(lost, _UNMEASURED, self.no_mean[rows])


@np.errstate(all="ignore")
def corrections(rough: Array, better: Array) -> tuple[Array, Array]:
    """The `better` moments where `rough` ones are off, else NaN; and the order below which moments were measured."""
    shift = np.abs(rough[:, 0] - better[:, 0])
    shifted = shift > _MOST_ERRORS * np.hypot(rough[:, 2], better[:, 2])
    off = (shifted | (np.abs(rough[:, 1] / better[:, 1] - 1) > _AGREEING)) & np.isfinite(better).all(1)
    orders = np.select([~np.isinf(better[:, 1]), shifted | (shift > rough[:, 1])], [np.inf, 1], 2)
    return np.where(off[:, None], better, np.nan), orders


@np.errstate(all="ignore")
def long_tailed(draws: Array, wanted: Array = True) -> Array:
    """The members for whom a few draws make up much of some `wanted` column's variance."""
    columns = np.ascontiguousarray(draws.mT)
    squares = (columns - columns.mean(2, keepdims=True)) ** 2
    kurtosis = ((squares / squares.mean(2, keepdims=True)) ** 2).mean(2)
    return (wanted & (kurtosis > MOST_KURTOSIS)).any(1)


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
        return np.clip((strata + rng.random(shape)) / size, *UNIFORM_ENDS)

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


def checked_resample(
    values: Array, weights: Array, measured: Array, size: int, rng: np.random.Generator
) -> Array:
    """`resample`, but NaN for a member whose draws miss a `measured` weighted mean by many standard errors."""
    drawn = resample(values, weights, size, rng)
    error = np.abs(weights[:, None] @ (values - drawn.mean(1, keepdims=True)))[:, 0]
    missed = (measured & (error > _MOST_ERRORS * drawn.std(1) / np.sqrt(size))).any(1)
    drawn[missed & (size >= _FEWEST_JUDGED)] = np.nan
    return drawn


def weighted_moments(values: Array, weights: Array) -> Array:
    """The `MOMENTS` of weighted draws, with the axes (member, measure, column)."""
    # Taken around one draw, to keep the digits of values far from 0.
    origin = np.take_along_axis(values, weights.argmax(1)[:, None, None], 1)
    mean = origin + weights[:, None] @ (values - origin)
    squares = (values - mean) ** 2
    return np.hstack([mean, np.sqrt(weights[:, None] @ squares), np.sqrt(weights[:, None] ** 2 @ squares)])


@np.errstate(all="ignore")
def plain_moments(draws: Array) -> Array:
    return weighted_moments(draws, np.full(draws.shape[:2], 1 / draws.shape[1]))


@np.errstate(all="ignore")
def mixed_moments(moments: Array, shares: Array) -> Array:
    """The `MOMENTS` of a mixture, from its parts' with the axes (member, part, measure, column)."""
    means, sds, errors = np.moveaxis(moments, 2, 0)
    mean, between, _ = np.split(weighted_moments(means, shares), len(MOMENTS), axis=1)
    shares = shares[:, None]
    return np.hstack([mean, np.sqrt(between**2 + shares @ sds**2), np.sqrt(shares**2 @ errors**2)])


def summarise(values: Array, weights: Array, prob: float) -> Array:
    """The `SUMMARY` of weighted draws, with the axes (member, measure, column)."""
    columns = np.ascontiguousarray(values.mT)
    order = np.argsort(columns, axis=2)
    total = np.cumsum(np.take_along_axis(weights[:, None], order, 2), axis=2)
    picks = np.stack([(total < level).sum(2) for level in ((1 - prob) / 2, (1 + prob) / 2)], axis=2)
    picks = np.take_along_axis(order, picks.clip(max=order.shape[2] - 1), 2)
    limits = np.take_along_axis(columns, picks, 2).mT
    return np.hstack([weighted_moments(values, weights), limits])
