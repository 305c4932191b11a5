"""Pieces of log-likelihoods, in forms that keep their digits at the edges."""

from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from scipy import special

from bayesest.core.arrays import Array, Tensor, Tensors

LOG_2PI = float(np.log(2 * np.pi))
NODES, WEIGHTS = special.roots_sh_legendre(28)
NEGLIGIBLE = 34
"""That Gauss rule on (0, 1) integrates a bell to about 13 digits, over a range where its log falls by this."""
_LINEAR = 40
"""exp(-40) is lost in rounding beside 1."""


def log_choose(n: Array, k: Array) -> Array:
    return -np.log1p(n) - special.betaln(n - k + 1, k + 1)


def log_ways(n: Tensor, k: Tensor) -> Tensor:
    """`log_choose` in a graph."""
    return pt.gammaln(n + 1) - pt.gammaln(k + 1) - pt.gammaln(n - k + 1)


def xlogy(x: Tensor, y: Tensor) -> Tensor:
    """x log(y), which is zero where x is."""
    return x * pt.log(pt.switch(pt.eq(x, 0), 1, y))


def times(count: Tensor, log: Tensor) -> Tensor:
    """The log of a power, which is zero where the count is."""
    return count * pt.switch(pt.eq(count, 0), 0, log)


def masked(
    inside: Tensor, function: Callable[[Tensor], Tensor], x: Tensor, other: Tensor = -np.inf
) -> Tensor:
    """A function where `x` is inside its domain. Elsewhere it is given 1/2, so that its gradient is not NaN."""
    return pt.switch(inside, function(pt.switch(inside, x, 0.5)), other)


def log_shares(args: Tensors, name: str) -> tuple[Tensor, Tensor]:
    """The logs of a probability and of its complement: from its log odds, if a link gave those too."""
    if (odds := args.get(f"logit {name}")) is None:
        return pt.log(args[name]), pt.log1p(-args[name])
    return -pt.softplus(-odds), -pt.softplus(odds)


def log_ndtr(z: Tensor) -> Tensor:
    """The standard normal's log CDF. Each branch sees only its own side, or its gradient would be NaN on the other."""
    low, high = pt.switch(z < 0, z, 0) / np.sqrt(2), pt.switch(z < 0, 0, z) / np.sqrt(2)
    return pt.switch(z < 0, pt.log(pt.erfcx(-low) / 2) - low**2, pt.log1p(-pt.erfc(high) / 2))


def log_half_normal_cdf(z: Tensor) -> Tensor:
    return masked(z > 0, lambda z: pt.log(pt.erf(z / np.sqrt(2))), z)


def log_half_normal_survival(z: Tensor) -> Tensor:
    return pt.switch(z < 0, 0, np.log(2) + log_ndtr(-z))


def log_gumbel_cdf(z: Tensor) -> Tensor:
    """log(1 - exp(-exp(z))), which is z itself long before exp(z) underflows."""
    return pt.switch(z < -_LINEAR, z, pt.log1mexp(-pt.exp(pt.clip(z, -_LINEAR, _LINEAR))))


def log_exponential_cdf(z: Tensor) -> Tensor:
    """log(1 - exp(-z)) for any z, with a finite gradient where it is -inf."""
    return pt.switch(z > 0, pt.log1mexp(-pt.switch(z > 0, z, 1)), -np.inf)


def stirling(a: Tensor) -> Tensor:
    """What Stirling's formula leaves of log Gamma(a). It goes to zero without cancellation."""
    small, inverse = pt.minimum(a, 60), 1 / pt.maximum(a, 40)
    series = inverse * (1 / 12 - inverse**2 * (1 / 360 - inverse**2 / 1260))
    return pt.switch(a < 50, pt.gammaln(small) - (small - 0.5) * pt.log(small) + small - LOG_2PI / 2, series)


def trigamma_excess(a: Tensor) -> Tensor:
    """The trigamma function less 1 / a, by ten steps of its recurrence and then its series. Nothing cancels."""
    steps, inverse = a[..., None] + np.arange(10.0), 1 / (a + 10)
    series = 1 / 6 - inverse**2 * (
        1 / 30 - inverse**2 * (1 / 42 - inverse**2 * (1 / 30 - inverse**2 * 5 / 66))
    )
    return (1 / (steps**2 * (steps + 1))).sum(-1) + inverse**2 * (1 / 2 + inverse * series)


def log_rising(a: Tensor, x: Tensor) -> Tensor:
    """log(Gamma(a + x) / (Gamma(a) a ** x)), which goes to zero as a grows."""
    return (a + x - 0.5) * pt.log1p(x / a) - x + stirling(a + x) - stirling(a)
