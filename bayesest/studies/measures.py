"""How well estimates do, with Monte Carlo errors. A NaN estimate failed; an infinite one did not."""

import numpy as np

from bayesest.core.arrays import Array

MEASURES = {
    "bias": "bias",
    "variance": "variance",
    "mse": "mean squared error",
    "median_ae": "median absolute error",
    "coverage": "coverage",
    "width": "interval width",
}

MARGIN = 2
"""Two things differ only if they are this many Monte Carlo errors apart."""
_SAME = 1e-6
"""Estimates whose errors agree to this share differ only in where a search stopped."""

type Measured = tuple[float, float]
"""A value and its Monte Carlo standard error."""


def mean(values: Array) -> Measured:
    if not len(values):
        return np.nan, np.nan
    if len(values) == 1 or np.isinf(values).any():
        return values.mean(), np.nan
    gaps = values - values[0]  # Exactly zero if they are all equal.
    return values[0] + gaps.mean(), gaps.std(ddof=1) / np.sqrt(len(values))


def variance(values: Array) -> Measured:
    """Its error comes from the fourth moment, since estimates are seldom Gaussian."""
    if (count := len(values)) < 2:
        return np.nan, np.nan
    if np.isinf(values).any():
        return np.inf, np.nan
    squares = (values - mean(values)[0]) ** 2
    value = squares.sum() / (count - 1)
    return value, np.sqrt(((squares**2).mean() - value**2 * (count - 3) / (count - 1)) / count)


def median(values: Array) -> Measured:
    """Its error is a quarter of the span of the order statistics two binomial errors either side."""
    if len(values) < 2:
        return mean(values)
    levels = np.clip(0.5 + np.array([-1, 1]) / np.sqrt(len(values)), 0, 1)
    return np.median(values), np.ptp(np.quantile(values, levels, method="inverted_cdf")) / 4


def measures(truth: Array, estimate: Array, lb: Array, ub: Array) -> dict[str, float]:
    """The `MEASURES` of one estimator's replicates, each followed by its ``_mcse``.

    The variance is that of the errors, so it leaves out the spread of a truth drawn from a prior.
    An interval counts even with no estimate: a posterior that has no mean still has quantiles.
    """
    fine = ~np.isnan(estimate)
    bounded, aimed = ~np.isnan(lb) & ~np.isnan(ub), ~np.isnan(truth)
    with np.errstate(all="ignore"):
        errors = (estimate - truth)[fine & aimed]
        found = {
            "bias": mean(errors),
            "variance": variance(errors if aimed.any() else estimate[fine]),
            "mse": mean(errors**2),
            "median_ae": median(np.abs(errors)),
            "coverage": mean(((lb <= truth) & (truth <= ub))[bounded & aimed].astype(float)),
            "width": mean(np.where(ub == lb, 0, ub - lb)[bounded]),
        }
    row: dict[str, float] = {"failed": int((~fine).sum())}
    for name, (value, error) in found.items():
        row |= {name: float(value), f"{name}_mcse": float(error)}
    return row


def paired(truth: Array, first: Array, second: Array) -> dict[str, float | str]:
    """The first estimator's MSE less the second's, on the replicates where both answered."""
    both = ~np.isnan(first) & ~np.isnan(second) & ~np.isnan(truth)
    with np.errstate(all="ignore"):
        one, other = (first - truth)[both] ** 2, (second - truth)[both] ** 2
        value, error = mean(np.where(one == other, 0, one - other))
    if both.sum() < 2 or np.isnan(value):
        verdict = "unknown"
    elif abs(value) <= MARGIN * error + _SAME * other.mean() < np.inf or not value:
        verdict = "tie"
    else:
        verdict = "better" if value < 0 else "worse"
    return {
        "pairs": int(both.sum()),
        "mse_difference": float(value),
        "mse_difference_mcse": float(error),
        "verdict": verdict,
    }
