"""Simulation by inversion, so that nearby true values give nearby data from the same random numbers.

NumPy's samplers reject draws, or change method with the parameters, which puts jumps into a risk curve.
Those for the distributions that are not listed here only transform standard noise, and need no help.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special, stats

from bayesest.builder import observation
from bayesest.builder.family import Family
from bayesest.core.arrays import Array, Arrays


def _counts(distribution: Any, uniforms: Array, *parameters: Array) -> Array:
    """SciPy searches for each quantile anew, so a table of the CDF is used wherever it is the smaller job."""
    frozen = distribution(*(x if np.ptp(x) else x.flat[0] for x in parameters))
    low, high = frozen.ppf(uniforms.min()), frozen.ppf(uniforms.max())
    if not (span := np.max(high - low)) * low.size < uniforms.size:
        return frozen.ppf(uniforms)
    if not low.ndim:
        return low + np.searchsorted(frozen.cdf(low + np.arange(span)), uniforms)
    return sum((uniforms > frozen.cdf(low + step) for step in range(int(span))), low + 0 * uniforms)


def _multinomial(uniforms: Array, n: Array, p: Array) -> Array:
    """Each category's count is binomial, given those before it."""
    counts = np.zeros(uniforms.shape)
    for i in range(p.shape[-1] - 1):
        share = np.nan_to_num(p[..., i] / p[..., i:].sum(-1))
        counts[..., i] = _counts(stats.binom, uniforms[..., i], n - counts.sum(-1), share)
    counts[..., -1] = n - counts.sum(-1)
    return counts


_QUANTILES: dict[str, Callable[..., Array]] = {
    "bernoulli": lambda u, p: u > 1 - p,
    "binomial": partial(_counts, stats.binom),
    "poisson": partial(_counts, stats.poisson),
    "negative_binomial": partial(_counts, stats.nbinom),
    "geometric": lambda u, p: 1 + np.floor(np.log1p(-u) / np.log1p(-p)),
    "multinomial": _multinomial,
    "gamma": lambda u, shape, scale: scale * special.gammaincinv(shape, u),
    "beta": lambda u, alpha, beta: special.betaincinv(alpha, beta, u),
    "t": lambda u, nu, mu, sigma: mu + sigma * special.stdtrit(nu, u),
}
"""By the names of PyTensor's random variables, and with their parameters."""


def simulate(family: Family, args: Arrays, size: tuple[int, int], rng: np.random.Generator) -> Array:
    """Observations with the axes (draw, row, ...)."""
    name, parameters = observation.random_variable(family, args)
    if name in _QUANTILES:
        uniforms = rng.random(size + parameters[-1].shape[2:])
        y = np.asarray(_QUANTILES[name](uniforms, *parameters), dtype=float)
        if not np.isnan(y).any():  # SciPy gives up on huge counts.
            return y
    return observation.simulate(family, args, size, rng)
