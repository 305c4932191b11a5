"""Goodness-of-fit statistics, as array code. The first axis runs over data sets."""

import numpy as np
from scipy import special, stats

from bayesest.builder.cells import Ends, log_share
from bayesest.core.arrays import Array

type Tests = dict[str, tuple[float, float]]
"""Each test's statistic and p-value, by name."""
MOST_ROWS = 5_000
"""The longest data that are simulated at their own length, or that Shapiro-Wilk's p-value is made for."""
_MOST_PAIRED_ROWS = 2_000
"""Henze-Zirkler's test visits every pair of rows."""
_LEAST_VARIANCE = 0.05
"""A floor on a count's variance, without which one event in a rare category outweighs all other rows."""
_LEAST_EXPECTED = 0.01
"""Where the fit can match every cell, a distance and its expectation are both zero but for rounding."""


def anderson_darling(log_cdf: Array, weights: Array) -> Array:
    """From the log CDF at each observation."""
    order = np.argsort(log_cdf, axis=1)
    logs, weights = (np.take_along_axis(x, order, 1) for x in (log_cdf.clip(-700, -1e-16), weights))
    count = weights.sum(1)
    middle = (weights.cumsum(1) - weights / 2) / count[:, None]
    return -count - 2 * (weights * (middle * logs + (1 - middle) * np.log(-np.expm1(logs)))).sum(1)


def _kaplan_meier(y: Array, censored: Array, weights: Array) -> tuple[Array, Array]:
    """The sorted times, and the estimated survival just after each."""
    order = np.lexsort((censored, y), axis=-1)
    y, censored, weights = (
        np.take_along_axis(np.broadcast_to(x, y.shape), order, -1) for x in (y, censored, weights)
    )
    at_risk = weights[..., ::-1].cumsum(-1)[..., ::-1]
    return y, np.cumprod(1 - weights * ~censored / at_risk, axis=-1)


def survival_distance(cdf: Array, censored: Array, weights: Array) -> Array:
    """The Cramer-von Mises distance between the fit and the Kaplan-Meier curve, over the observed range."""
    levels, survival = _kaplan_meier(cdf, censored, weights)
    edges = np.pad(levels, ((0, 0), (1, 0)))
    heights = 1 - np.pad(survival, ((0, 0), (1, 0)), constant_values=1)[:, :-1]
    return weights.sum(1) * ((edges[:, 1:] - heights) ** 3 - (edges[:, :-1] - heights) ** 3).sum(1) / 3


def cell_distance(cells: Ends, windows: Ends, grid: Array, weights: Array, scores: Array) -> Array:
    """The sum of squares, over a grid of places, of how many more rows lie below each than their windows predict.

    A censored row is spread over its cell as the fit says, so each term has mean zero however the rows were
    censored. The sum is a multiple of its expectation, which is less by what the parameters' `scores` explain.
    So its distribution depends little on the censoring, which simulations can only approximate.
    """
    root = np.sqrt(weights)
    basis, squares, expected = np.linalg.qr(scores * root[..., None])[0], 0, _LEAST_EXPECTED
    for at in grid.T[..., None]:
        excess = root * (np.exp(log_share(at, cells)) - np.exp(log_share(at, windows)))
        squares += (root * excess).sum(1) ** 2
        expected += (excess**2).sum(1) - ((excess[:, None] @ basis) ** 2).sum((1, 2))
    return squares / expected


def count_distance(y: Array, grid: Array, cdf: Array, weights: Array) -> Array:
    """The Anderson-Darling distance for counts, from the fitted CDF on a grid."""
    cells = [
        np.bincount(np.searchsorted(grid, row), w, len(grid) + 1) for row, w in zip(y, weights, strict=True)
    ]
    empirical = np.cumsum(cells, axis=1)[:, :-1] / weights.sum(1, keepdims=True)
    terms = (empirical - cdf) ** 2 * np.diff(cdf, prepend=0) / np.maximum(cdf * (1 - cdf), 1e-12)
    return weights.sum(1) * terms.sum(1)


def dispersion(y: Array, mean: Array, variance: Array, weights: Array) -> Array:
    """The sum of squared Pearson residuals, as a multiple of its expectation."""
    floored = np.broadcast_to(np.maximum(variance, _LEAST_VARIANCE), y.shape)
    observed, expected = (
        (weights * (squares / floored).reshape(*weights.shape, -1).sum(2)).sum(1)
        for squares in ((y - mean) ** 2, variance)
    )
    return np.divide(observed, expected, out=np.ones(len(y)), where=expected > 0)


def mahalanobis(y: Array, weights: Array) -> tuple[Array, Array]:
    """One data set's whitened rows, and their squared lengths. Neither depends on the order of the rows."""
    root = np.sqrt(weights / weights.sum())[:, None]
    centred = root * (y - np.average(y, axis=0, weights=weights))
    left, _, right = np.linalg.svd(centred / np.linalg.norm(centred, axis=0), full_matrices=False)
    whitened = left @ right / root
    return whitened, (whitened**2).sum(1)


def jarque_bera(y: Array, weights: Array) -> tuple[float, float]:
    """Jarque and Bera's test of skewness and kurtosis, summed over one data set's whitened columns."""
    whitened = mahalanobis(y, weights)[0]
    squares, count = whitened**2, weights.sum()
    skewness, kurtosis = weights @ (squares * whitened) / count, weights @ squares**2 / count - 3
    statistic = count * (skewness**2 / 6 + kurtosis**2 / 24).sum()
    return statistic, special.chdtrc(2 * y.shape[1], statistic)


def henze_zirkler(y: Array) -> tuple[float, float]:
    """The statistic of Henze and Zirkler (1990) for one data set, and its log-normal p-value."""
    (n, d), (whitened, squared) = y.shape, mahalanobis(y, np.ones(len(y)))
    b = (n * (2 * d + 1) / 4) ** (2 / (d + 4)) / 2
    distances = squared[:, None] + squared - 2 * whitened @ whitened.T
    a, w = 1 + 2 * b, (1 + b) * (1 + 3 * b)
    statistic = (
        np.exp(-b * distances / 2).sum() / n
        - 2 * (1 + b) ** (-d / 2) * np.exp(-b * squared / (2 + 2 * b)).sum()
        + n * a ** (-d / 2)
    )
    mean = 1 - a ** (-d / 2) * (1 + d * b / a + d * (d + 2) * b**2 / (2 * a**2))
    variance = (
        2 * (1 + 4 * b) ** (-d / 2)
        + 2 * a**-d * (1 + 2 * d * b**2 / a**2 + 3 * d * (d + 2) * b**4 / (4 * a**4))
        - 4 * w ** (-d / 2) * (1 + 3 * d * b**2 / (2 * w) + d * (d + 2) * b**4 / (2 * w**2))
    )
    spread = np.log1p(variance / mean**2)
    return float(statistic), float(special.ndtr(-(np.log(statistic / mean) + spread / 2) / np.sqrt(spread)))


def is_spread(y: Array, weights: Array) -> bool:
    """Whether the rows are enough, and vary in enough directions, to have a shape."""
    if weights.sum() < y.shape[1] + 2 or not np.ptp(y, axis=0).all():
        return False
    return np.linalg.matrix_rank((y - y.mean(0)) / y.std(0)) == y.shape[1]


def normality(y: Array, weights: Array) -> Tests:
    """A test of one column or of several together. Empty if there is too little to test."""
    if not is_spread(y := y.reshape(len(y), -1), weights):
        return {}
    count, width = weights.sum(), y.shape[1]
    if count > (MOST_ROWS if width == 1 else _MOST_PAIRED_ROWS):
        return {"normality (Jarque-Bera)": jarque_bera(y, weights)}
    rows = np.repeat((y - y.mean(0)) / y.std(0), weights.astype(int), axis=0)
    if width > 1:
        return {"normality (Henze-Zirkler)": henze_zirkler(rows)}
    return {"normality (Shapiro-Wilk)": tuple(stats.shapiro(rows[:, 0]))}


def bonferroni(columns: list[Tests]) -> tuple[Tests, int]:
    """The test with the least p-value, multiplied by the number of tests, and the column that it is of."""
    tests = [(name, *test, i) for i, own in enumerate(columns) for name, test in own.items()]
    if not tests:
        return {}, 0
    name, statistic, p_value, column = min(tests, key=lambda test: test[2])
    return {name: (statistic, min(1, p_value * len(tests)))}, column


def monte_carlo_p(statistics: Array, two_sided: bool = False) -> tuple[float, float]:
    """The first statistic, which is the data's, and its p-value among the simulated ones after it."""
    observed, known = statistics[0], statistics[np.isfinite(statistics) | (np.arange(len(statistics)) == 0)]
    tie = 1e-9 * abs(np.nan_to_num(observed, posinf=0))
    above, below = np.mean(known >= observed - tie), np.mean(known <= observed + tie)
    return float(observed), float(min(1, 2 * min(above, below)) if two_sided else above)
