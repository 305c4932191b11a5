"""Goodness-of-fit statistics, as array code. The first axis runs over data sets."""

import numpy as np
from scipy import special, stats

from bayesest.core.arrays import Array

type Tests = dict[str, tuple[float, float]]
"""Each test's statistic and p-value, by name."""


def anderson_darling(log_cdf: Array) -> Array:
    """From the log CDF at each observation."""
    logs, size = np.sort(log_cdf, axis=1).clip(-700, -1e-16), log_cdf.shape[1]
    return -size - (2 * np.arange(size) + 1) @ (logs + np.log(-np.expm1(logs))[:, ::-1]).T / size


def kaplan_meier(y: Array, censored: Array, weights: Array = 1.0) -> tuple[Array, Array]:
    """The sorted times, and the estimated survival just after each."""
    order = np.lexsort((censored, y), axis=-1)
    y, censored, weights = (
        np.take_along_axis(np.broadcast_to(x, y.shape), order, -1) for x in (y, censored, weights)
    )
    at_risk = weights[..., ::-1].cumsum(-1)[..., ::-1]
    return y, np.cumprod(1 - weights * ~censored / at_risk, axis=-1)


def survival_distance(cdf: Array, censored: Array) -> Array:
    """The Cramer-von Mises distance between the fit and the Kaplan-Meier curve, over the observed range."""
    levels, survival = kaplan_meier(cdf, censored)
    edges, heights = (
        np.pad(levels, ((0, 0), (1, 0))),
        1 - np.pad(survival, ((0, 0), (1, 0)), constant_values=1)[:, :-1],
    )
    return cdf.shape[1] * ((edges[:, 1:] - heights) ** 3 - (edges[:, :-1] - heights) ** 3).sum(1) / 3


def count_distance(y: Array, grid: Array, cdf: Array) -> Array:
    """The Anderson-Darling distance for counts, from the fitted CDF on a grid."""
    empirical = np.array([np.searchsorted(row, grid, "right") for row in np.sort(y, axis=1)]) / y.shape[1]
    terms = (empirical - cdf) ** 2 * np.diff(cdf, prepend=0) / np.maximum(cdf * (1 - cdf), 1e-12)
    return y.shape[1] * terms.sum(1)


def mahalanobis(y: Array) -> tuple[Array, Array]:
    """One data set's whitened rows, and their squared lengths."""
    whitened = np.linalg.qr(y - y.mean(0))[0] * np.sqrt(len(y))
    return whitened, (whitened**2).sum(1)


def henze_zirkler(y: Array) -> tuple[float, float]:
    """The statistic of Henze and Zirkler (1990) for one data set, and its log-normal p-value."""
    (n, d), (whitened, squared) = y.shape, mahalanobis(y)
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


def normality(y: Array) -> Tests:
    """Shapiro-Wilk's test of one column, or Henze-Zirkler's of several. Empty if there is too little to test."""
    y = y.reshape(len(y), -1)
    centred = y - y.mean(0)
    if (
        len(y) < y.shape[1] + 2
        or not np.ptp(y, axis=0).all()
        or np.linalg.matrix_rank(centred / centred.std(0)) < y.shape[1]
    ):
        return {}
    if y.shape[1] > 1:
        return {"normality (Henze-Zirkler)": henze_zirkler(y[:2000])}
    return {"normality (Shapiro-Wilk)": tuple(map(float, stats.shapiro(centred[:, 0] / centred.std())))}  # type: ignore[dict-item]


def monte_carlo_p(statistics: Array, two_sided: bool = False) -> tuple[float, float]:
    """The first statistic, which is the data's, and its p-value among the simulated ones after it."""
    observed, known = statistics[0], statistics[np.isfinite(statistics) | (np.arange(len(statistics)) == 0)]
    tie = 1e-9 * abs(np.nan_to_num(observed, posinf=0))
    above, below = np.mean(known >= observed - tie), np.mean(known <= observed + tie)
    return float(observed), float(min(1, 2 * min(above, below)) if two_sided else above)
