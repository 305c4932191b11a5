"""How well estimates do, with Monte Carlo errors. A NaN estimate failed; an infinite one did not.

With `weights`, the replicates are all the outcomes and those are their probabilities. The errors are then 0,
unless each outcome's answer has `noise` of its own, from the draws of its posterior.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from bayesest.core.arrays import Array
from bayesest.core.losses import Loss

MEASURES = {
    "bias": "bias",
    "variance": "variance",
    "mse": "mean squared error",
    "median_ae": "median absolute error",
    "coverage": "coverage",
    "width": "interval width",
    "rmse": "RMSE",
    "relative_bias": "relative bias",
    "empirical_se": "empirical SE",
    "model_se": "model SE",
    "se_ratio": "model SE / empirical SE",
    "bias_eliminated_coverage": "bias-eliminated coverage",
}
OF_INTERVALS = ("coverage", "width", "bias_eliminated_coverage")

MARGIN = 2
"""Two things differ only if they are this many Monte Carlo errors apart."""
_SAME = 1e-6
"""Estimates whose errors agree to this share differ only in where a search stopped."""
_ROUNDING = 1e-13
"""A weighted mean this small beside its terms is 0."""

type Measured = tuple[float, float]
"""A value and its Monte Carlo standard error."""
EFFECTIVE_DRAWS = 4000
"""A sampled posterior of an exact study is at least as accurate as this many independent draws."""


class Noise(NamedTuple):
    """The Monte Carlo errors of each outcome's answers."""

    estimate: Array = 0.0
    limit: Array = 0.0

    @classmethod
    def of_draws(cls, lb: Array, ub: Array, prob: float) -> "Noise":
        """Those of the median and the limits of a Gaussian posterior that has these limits."""
        tail = (1 - prob) / 2
        z = -special.ndtri(tail)
        of_mean = np.nan_to_num(ub - lb, posinf=0) / (2 * z * np.sqrt(EFFECTIVE_DRAWS))
        return cls(of_mean * np.sqrt(np.pi / 2), of_mean * np.sqrt(tail * (1 - tail)) / stats.norm.pdf(z))


@np.errstate(all="ignore")
def crossing(gap: Array, noise: Array) -> Array:
    """The sd of whether a value lies above a level, if it was found at this `gap` from it with this `noise`."""
    if not np.any(noise):
        return 0.0
    chance = np.nan_to_num(special.ndtr(-np.abs(gap) / noise))
    return np.sqrt(chance * (1 - chance))


def _kept(values: Array, where: Array, weights: Array | None) -> tuple[Array, Array | None]:
    if weights is None:
        return values[where], None
    where = where & (weights > 0)
    return values[where], weights[where] / weights[where].sum()


def mean(values: Array, where: Array = ..., weights: Array | None = None, noise: Array = 0.0) -> Measured:
    noise = _kept(np.broadcast_to(noise, values.shape), where, weights)[0] if weights is not None else 0
    values, weights = _kept(values, where, weights)
    if not len(values):
        return np.nan, np.nan
    if weights is not None:
        value = weights @ values / weights.sum() if np.ptp(values) else values[0]
        if not np.isfinite(value):
            return value, np.nan
        error = float(np.linalg.norm(weights * np.nan_to_num(noise)))
        return value * (abs(value) > _ROUNDING * (weights @ np.abs(values))) + 0.0, error
    if len(values) == 1 or np.isinf(values).any():
        return values.mean(), np.nan
    gaps = values - values[0]  # Exactly zero if they are all equal.
    return values[0] + gaps.mean(), gaps.std(ddof=1) / np.sqrt(len(values))


def variance(values: Array, where: Array, weights: Array | None, noise: Array = 0.0) -> Measured:
    """Its error comes from the fourth moment, since estimates are seldom Gaussian."""
    kept = _kept(values, where, weights)[0]
    if (count := len(kept)) < (2 if weights is None else 1):
        return np.nan, np.nan
    if np.isinf(kept).any():
        return np.inf, np.nan
    squares = (values - mean(values, where, weights)[0]) ** 2
    if weights is not None:
        return mean(squares, where, weights, 2 * np.sqrt(squares) * noise)
    value = squares[where].sum() / (count - 1)
    return value, np.sqrt(((squares[where] ** 2).mean() - value**2 * (count - 3) / (count - 1)) / count)


def median(values: Array, where: Array, weights: Array | None, noise: Array = 0.0) -> Measured:
    """Its error is a quarter of the span of the order statistics two binomial errors either side."""
    noise = _kept(np.broadcast_to(noise, values.shape), where, weights)[0]
    values, weights = _kept(values, where, weights)
    if len(values) and weights is not None:
        order = np.argsort(values)
        middle = order[np.searchsorted(weights[order].cumsum(), 0.5)]
        return values[middle], noise[middle]
    if len(values) < 2:
        return mean(values)
    levels = np.clip(0.5 + np.array([-1, 1]) / np.sqrt(len(values)), 0, 1)
    return np.median(values), np.ptp(np.quantile(values, levels, method="inverted_cdf")) / 4


def _root(measured: Measured) -> Measured:
    value, error = np.sqrt(measured[0]), measured[1]
    return value, error / (2 * value) if error else error


def _se_ratio(se: Array, errors: Array, where: Array, weights: Array | None, noise: Array) -> Measured:
    """Its error is by the delta method, and allows for the two varying together."""
    model, empirical = mean(se**2, where, weights)[0], variance(errors, where, weights)[0]
    gaps = errors - mean(errors, where, weights)[0]
    influence, noise = se**2 / model - gaps**2 / empirical, 2 * noise * np.hypot(se / model, gaps / empirical)
    ratio = np.sqrt(np.divide(model, empirical))
    return ratio, ratio * mean(influence, where, weights, noise)[1] / 2


@np.errstate(all="ignore")
def measures(
    truth: Array,
    estimate: Array,
    lb: Array,
    ub: Array,
    se: Array,
    weights: Array | None = None,
    losses: Mapping[str, Loss] | None = None,
    among: Array = True,
    noise: Noise = Noise(),  # noqa: B008
) -> dict[str, float]:
    """The `MEASURES` of one estimator's replicates, and its risk under the `losses`, each followed by its ``_mcse``.

    The variance is that of the errors, so it leaves out the spread of a truth drawn from a prior.
    An interval counts even with no estimate: a posterior that has no mean still has quantiles.
    """
    fine, aimed = ~np.isnan(estimate) & among, ~np.isnan(truth)
    bounded, scored = ~np.isnan(lb) & ~np.isnan(ub) & among, fine & aimed
    errors = estimate - truth
    spread, varied = (errors, scored) if aimed.any() else (estimate, fine)
    bias, bias_error = mean(spread, varied, weights)
    centre, with_se, own = bias + (truth if aimed.any() else 0), varied & ~np.isnan(se), noise.estimate

    def coverage(aim: Array) -> Measured:
        flips = np.hypot(crossing(lb - aim, noise.limit), crossing(ub - aim, noise.limit))
        return mean(1.0 * ((lb <= aim) & (aim <= ub)), bounded & np.isfinite(aim), weights, flips)

    found = {
        "bias": mean(errors, scored, weights, own),
        "variance": variance(spread, varied, weights, own),
        "mse": mean(errors**2, scored, weights, 2 * errors * own),
        "median_ae": median(np.abs(errors), scored, weights, own),
        "coverage": coverage(truth),
        "width": mean(np.where(ub == lb, 0, ub - lb), bounded, weights, np.sqrt(2) * noise.limit),
    }
    # With counts, coverage jumps as the centre crosses a limit, and the centre is itself uncertain.
    centred, near = coverage(centre), [coverage(centre + side * MARGIN * bias_error)[0] for side in (-1, 1)]
    found |= {
        "rmse": _root(found["mse"]),
        "relative_bias": mean(errors / truth, scored & (truth != 0).all(), weights, own / truth),
        "empirical_se": _root(found["variance"]),
        "model_se": _root(mean(se**2, with_se, weights, 2 * se * own)),
        "se_ratio": _se_ratio(se, spread, with_se, weights, own),
        "bias_eliminated_coverage": (centred[0], np.fmax(centred[1], np.ptp(near) / (2 * MARGIN))),
    }
    for name, loss in (losses or {}).items():
        each = loss(estimate, truth)
        found[name] = mean(each, scored, weights, loss(estimate + own, truth) - each)
    row: dict[str, float] = {"failed": count(np.isnan(estimate) & among, weights)}
    for name, (value, error) in found.items():
        row |= {name: float(value), f"{name}_mcse": float(error)}
    return row


def count(where: Array, weights: Array | None) -> int:
    """Of replicates, or of outcomes that are possible."""
    return int((where if weights is None else where & (weights > 0)).sum())


def share(where: Array, weights: Array | None) -> float:
    return float(where.mean() if weights is None else weights @ where)


@np.errstate(all="ignore")
def paired(
    truth: Array,
    first: Array,
    second: Array,
    weights: Array | None = None,
    among: Array = True,
    noises: tuple[Array, Array] = (0.0, 0.0),
) -> dict[str, float | str]:
    """The first estimator's MSE less the second's, on the replicates where both answered."""
    both = ~np.isnan(first) & ~np.isnan(second) & ~np.isnan(truth) & among
    one, other = (first - truth) ** 2, (second - truth) ** 2
    noise = 2 * np.hypot((first - truth) * noises[0], (second - truth) * noises[1])
    value, error = mean(np.where(one == other, 0, one - other), both, weights, noise)
    if count(both, weights) < (2 if weights is None else 1) or np.isnan(value):
        verdict = "unknown"
    elif abs(value) <= MARGIN * error + _SAME * mean(other, both, weights)[0] < np.inf or not value:
        verdict = "tie"
    else:
        verdict = "better" if value < 0 else "worse"
    return {
        "pairs": count(both, weights),
        "mse_difference": float(value),
        "mse_difference_mcse": float(error),
        "verdict": verdict,
    }
