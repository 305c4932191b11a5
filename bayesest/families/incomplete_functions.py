"""The logs of the incomplete gamma and beta ratios, which are the tails of most of the classical families.

They hold for huge shapes and where the ratios underflow. A beta's argument comes with its complement, `x` with
``rest = 1 - x``, since either may be too small to recover from the other.
"""

import numpy as np
import pytensor.tensor as pt

from bayesest.backends.scalar_ops import betainc, betaincc, gammaincc
from bayesest.core.arrays import Tensor
from bayesest.families.special import LOG_2PI, stirling

HUGE_SHAPE = 1e50
"""With a shape this large, a family equals its limit to the last digit: a beta is a gamma, and a t is normal."""
_FAR = 1e-200
"""A smaller ratio lies 30 sds out, where `_DEPTH` terms of its continued fraction are enough."""
_DEPTH = 3
_NEAR_ONE = 1e-3
"""A smaller complement is worked with directly, which is ten times slower but keeps its digits."""


def _log_power(shape: Tensor, x: Tensor, excess: Tensor) -> Tensor:
    """``shape * log(x / shape) - excess``, where ``excess = x - shape``. It is small where the two are close."""
    close = pt.abs(excess) < shape / 2
    log_ratio = pt.switch(close, pt.log1p(pt.switch(close, excess, 0) / shape), pt.log(x) - pt.log(shape))
    return shape * log_ratio - excess


def log_gamma_kernel(a: Tensor, x: Tensor) -> Tensor:
    """Of ``x ** a * exp(-x) / Gamma(a)``, through Stirling's formula (Loader, 2000)."""
    return _log_power(a, x, x - a) + (pt.log(a) - LOG_2PI) / 2 - stirling(a)


def log_beta_kernel(a: Tensor, b: Tensor, x: Tensor, rest: Tensor) -> Tensor:
    """Of ``x ** a * rest ** b / B(a, b)``, likewise."""
    total, excess = a + b, b * x - a * rest
    powers = _log_power(a, total * x, excess) + _log_power(b, total * rest, -excess)
    constant = (pt.log(a) + pt.log(b) - pt.log(total) - LOG_2PI) / 2
    return powers + constant + stirling(total) - stirling(a) - stirling(b)


def _log_of(ratio: Tensor, a: Tensor, b: Tensor, x: Tensor, rest: Tensor) -> Tensor:
    """The log of a beta ratio, by DiDonato and Morris's (1992) continued fraction where it underflows."""
    far = ratio < _FAR
    a, b, x, rest = (pt.switch(far, value, 0.5) for value in (a, b, x, rest))
    shortfall = a * rest - b * x + 1

    def denominator(m: int) -> Tensor:
        last = (a + m) / (a + (2 * m + 1)) * (shortfall + m * (1 + rest))
        return m + m * (b - m) * x / (a + (2 * m - 1)) + last if m else last

    fraction = denominator(_DEPTH)
    for m in range(_DEPTH, 0, -1):
        share = x / (a + (2 * m - 1))
        numerator = ((a + (m - 1)) * share) * ((a + b + (m - 1)) * share) * m * (b - m)
        fraction = denominator(m - 1) + numerator / fraction
    return pt.switch(far, log_beta_kernel(a, b, x, rest) - pt.log(fraction), pt.log(pt.maximum(ratio, _FAR)))


def log_beta_ratio(a: Tensor, b: Tensor, x: Tensor, rest: Tensor) -> Tensor:
    """Of the probability that a Beta(a, b) is at most `x`. A shape of 0 or less, or of infinity, puts it at an end."""
    inside = (x > 0) & (rest > 0) & (a > 0) & (b > 0) & pt.isfinite(a + b)
    outside = pt.switch((a <= 0) | ((b > 0) & (x > 0) & (a < np.inf)), 0, -np.inf)
    a, b, x, rest = (pt.switch(inside, value, 0.5) for value in (a, b, x, rest))
    near = rest < _NEAR_ONE
    # SciPy answers at once for the rows that are masked with 0.
    ratio = pt.switch(near, betaincc(b, a, pt.switch(near, rest, 0)), betainc(a, b, pt.switch(near, 0, x)))
    return pt.switch(inside, _log_of(ratio, a, b, x, rest), outside)


def log_lower_gamma(a: Tensor, x: Tensor) -> Tensor:
    """Of the probability that a Gamma(a, 1) is at most `x`. SciPy's own ratio loses its digits for shapes over 1e5."""
    share = pt.clip(x, 0, HUGE_SHAPE) / HUGE_SHAPE
    return log_beta_ratio(a, pt.as_tensor(HUGE_SHAPE), share, 1 - share)


def log_upper_gamma(a: Tensor, x: Tensor) -> Tensor:
    """Of the probability that it exceeds `x`."""
    inside = (x > 0) & (a > 0) & pt.isfinite(a + x)
    outside = pt.switch((a > 0) & (x < np.inf), 0, -np.inf)
    a, x = (pt.switch(inside, value, 1) for value in (a, x))
    low, total = x < a - pt.sqrt(a), HUGE_SHAPE + x
    ratio = pt.switch(low, 1 - betainc(a, HUGE_SHAPE, pt.switch(low, x / total, 0)), gammaincc(a, x))
    return pt.switch(inside, _log_of(ratio, HUGE_SHAPE, a, HUGE_SHAPE / total, x / total), outside)
