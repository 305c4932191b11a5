"""The logs of the incomplete gamma and beta ratios, which are the tails of most of the classical families.

They hold for huge shapes and where the ratios underflow. A beta's argument comes with its complement, `x` with
``rest = 1 - x``, since either may be too small to recover from the other.
"""

from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt

from bayesest.backends.branches import rarely
from bayesest.backends.scalar_ops import LowerBeta, LowerGamma, Tail, UpperBeta, UpperGamma
from bayesest.core.arrays import Tensor
from bayesest.families.special import LOG_2PI, stirling

HUGE_SHAPE = 1e50
"""With a shape this large, a family equals its limit to the last digit: a beta is a gamma, and a t is normal."""
_FAR = 1e-200
"""A smaller ratio lies 30 sds out, where `_DEPTH` terms of its continued fraction are enough."""
_DEPTH = 3
_NEAR_ONE = 1e-3
"""A smaller complement is worked with directly, which is ten times slower but keeps its digits."""
_LARGE = 100
"""SciPy's lower gamma ratio loses digits as the shape grows. Beyond this, it is taken from a beta's."""
_SLOW_SHAPES, _SLOW_BELOW = (0.1, 1.25), 1.1
"""Here SciPy's upper gamma ratio is ten times as slow as the lower, and over 0.02, so 1 - lower is as good."""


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


class _GammaTail(Tail):
    def density(self, *inputs: Tensor) -> Tensor:
        return pt.exp(log_gamma_kernel(*inputs) - pt.log(inputs[1]))


class _BetaTail(Tail):
    def density(self, *inputs: Tensor) -> Tensor:
        a, b, x = inputs
        return pt.exp(log_beta_kernel(a, b, x, 1 - x) - pt.log(x * (1 - x)))


_gammainc, _gammaincc = _GammaTail(LowerGamma()), _GammaTail(UpperGamma())
_betainc, _betaincc = _BetaTail(LowerBeta()), _BetaTail(UpperBeta())


def _only(condition: Tensor, ratio: Callable[..., Tensor], *args: Tensor) -> Tensor:
    """A ratio where a condition holds. Elsewhere its last argument is 0, at which SciPy answers at once."""
    return ratio(*(pt.switch(condition, x, 1) for x in args[:-1]), pt.switch(condition, args[-1], 0))


def _log_of(ratio: Tensor, a: Tensor, b: Tensor, x: Tensor, rest: Tensor) -> Tensor:
    """The log of a beta ratio, by DiDonato and Morris's (1992) continued fraction where it underflows."""
    far = rarely(ratio < _FAR)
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
    near = rarely(rest < _NEAR_ONE)
    ratio = pt.switch(near, _only(near, _betaincc, b, a, rest), _betainc(a, b, pt.switch(near, 0, x)))
    return pt.switch(inside, _log_of(ratio, a, b, x, rest), outside)


def _lower_gamma(a: Tensor, x: Tensor) -> Tensor:
    large = rarely(a > _LARGE)
    as_beta = _only(large, lambda a, x: _betainc(a, HUGE_SHAPE, pt.minimum(x / HUGE_SHAPE, 0.5)), a, x)
    return pt.switch(large, as_beta, _gammainc(a, pt.switch(large, 0, x)))


def log_lower_gamma(a: Tensor, x: Tensor) -> Tensor:
    """Of the probability that a Gamma(a, 1) is at most `x`."""
    inside = (x > 0) & (a > 0) & pt.isfinite(a + x)
    outside = pt.switch((a <= 0) | ((x > 0) & (a < np.inf)), 0, -np.inf)
    a, x = (pt.switch(inside, value, 1) for value in (a, x))
    total = HUGE_SHAPE + x
    logs = _log_of(_lower_gamma(a, x), a, HUGE_SHAPE, x / total, HUGE_SHAPE / total)
    return pt.switch(inside, logs, outside)


def log_upper_gamma(a: Tensor, x: Tensor) -> Tensor:
    """Of the probability that it exceeds `x`."""
    inside = (x > 0) & (a > 0) & pt.isfinite(a + x)
    outside = pt.switch((a > 0) & (x < np.inf), 0, -np.inf)
    a, x = (pt.switch(inside, value, 1) for value in (a, x))
    slow = (a > _SLOW_SHAPES[0]) & (a < _SLOW_SHAPES[1]) & (x < _SLOW_BELOW)
    low, total = rarely(slow | ((a > _LARGE) & (x < a - pt.sqrt(a)))), HUGE_SHAPE + x
    ratio = pt.switch(low, 1 - _only(low, _lower_gamma, a, x), _gammaincc(a, pt.switch(low, 0, x)))
    return pt.switch(inside, _log_of(ratio, HUGE_SHAPE, a, HUGE_SHAPE / total, x / total), outside)
