"""Losses, and the Bayes rule of each: the estimate with the least expected loss over some draws.

Draws have the axes (..., draw, column), and their weights (..., draw). Each column is estimated on its own.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError

_SCANNED = np.linspace(0, 1, 33)
"""A function's expected loss is first compared at these quantiles, in case it has several minima."""
_GOLDEN, _NARROWINGS = (3 - 5**0.5) / 2, 40
"""Golden-section search narrows a bracket to 4e-9 of its width in this many steps."""
_MOST_WIDENINGS = 40
"""A minimum that is not within this many doublings of the draws' range is taken not to exist."""


class Loss(ABC):
    """The cost of an estimate, given the truth."""

    @property
    @abstractmethod
    def label(self) -> str:
        """The name of its Bayes rule in a table."""

    @abstractmethod
    def __call__(self, estimate: Array, truth: Array) -> Array: ...

    @abstractmethod
    def _minimum(self, draws: Array, weights: Array) -> Array:
        """The weights sum to 1 over the draws, and have a last axis of length one."""

    def log_size(self, estimate: Array, truth: Array) -> Array:
        """About the log of the loss where that is large, even if it would overflow."""
        return np.log1p(np.abs(self(estimate, truth)))

    @np.errstate(all="ignore")
    def rule(self, draws: Array, weights: Array = None) -> Array:
        """The Bayes estimates, with the axes (..., column). Draws cannot tell whether an expected loss is finite."""
        draws = np.asarray(draws, dtype=float)
        weights = np.ones(draws.shape[-2]) if weights is None else weights
        found = self._minimum(draws, (weights / weights.sum(-1, keepdims=True))[..., None])
        return np.where(np.isnan(draws).any(-2), np.nan, found)


@dataclass(frozen=True)
class Squared(Loss):
    label = "bayes"

    def __call__(self, estimate: Array, truth: Array) -> Array:
        return (estimate - truth) ** 2

    def _minimum(self, draws: Array, weights: Array) -> Array:
        return (weights * draws).sum(-2)


@dataclass(frozen=True)
class Absolute(Loss):
    label = "median"

    def __call__(self, estimate: Array, truth: Array) -> Array:
        return np.abs(estimate - truth)

    def _minimum(self, draws: Array, weights: Array) -> Array:
        if (weights == weights[..., :1, :]).all():
            return np.median(draws, axis=-2)
        return _quantiles(draws, weights, np.array([0.5]))[..., 0, :]


class Exponential(Loss):
    """``exp(d) - d - 1``, where d is the `exponent` of the truth less that of the estimate."""

    @abstractmethod
    def exponent(self, value: Array) -> Array:
        """The Bayes rule needs only the expectation of its exponential."""

    @abstractmethod
    def value_at(self, exponent: Array) -> Array:
        """The inverse of `exponent`."""

    def __call__(self, estimate: Array, truth: Array) -> Array:
        gap = self.exponent(truth) - self.exponent(estimate)
        return np.expm1(gap) - gap

    def log_size(self, estimate: Array, truth: Array) -> Array:
        gap = self.exponent(truth) - self.exponent(estimate)
        return np.where(gap > 0, gap, np.log1p(np.abs(gap)))

    def _minimum(self, draws: Array, weights: Array) -> Array:
        exponents = self.exponent(draws)
        top = exponents.max(-2)
        # For a nearly symmetric loss the exponentials are all close to 1, and their digits are in the differences.
        shortfall = (weights * np.expm1(exponents - top[..., None, :])).sum(-2)
        plain = special.logsumexp(exponents, axis=-2, b=weights)
        return self.value_at(np.where(shortfall > -0.5, top + np.log1p(shortfall), plain))


@dataclass(frozen=True)
class Linex(Exponential):
    """The loss ``exp(a * d) - a * d - 1``, where d is the estimate less the truth.

    Parameters
    ----------
    a : float
        If it is positive, too high an estimate costs more than one that is as much too low.

    Examples
    --------
    >>> be.Linex(1).label, float(be.Linex(1)(3, 2).round(4))
    ('linex(1)', 0.7183)
    """

    a: float

    def __post_init__(self) -> None:
        _check_asymmetry("The a of Linex", self.a)

    @property
    def label(self) -> str:
        return f"linex({self.a:.15g})"

    def exponent(self, value: Array) -> Array:
        return -self.a * value

    def value_at(self, exponent: Array) -> Array:
        return -exponent / self.a


@dataclass(frozen=True)
class GeneralEntropy(Exponential):
    """The loss ``r ** c - c * log(r) - 1``, where r is the estimate over the truth, which must be positive.

    Parameters
    ----------
    c : float
        If it is positive, too high an estimate costs more. At -1 the Bayes estimate is the posterior mean.
    """

    c: float

    def __post_init__(self) -> None:
        _check_asymmetry("The c of GeneralEntropy", self.c)

    @property
    def label(self) -> str:
        return f"entropy({self.c:.15g})"

    def exponent(self, value: Array) -> Array:
        return -self.c * np.log(value)

    def value_at(self, exponent: Array) -> Array:
        return np.exp(-exponent / self.c)


@dataclass(frozen=True)
class Custom(Loss):
    """A user's function of the estimate and the truth. Its expectation is minimised by search."""

    function: Callable[[Any, Any], Any]

    @property
    def label(self) -> str:
        return getattr(self.function, "__name__", "loss").replace("<lambda>", "loss")

    def __call__(self, estimate: Array, truth: Array) -> Array:
        shape = np.broadcast_shapes(np.shape(estimate), np.shape(truth))
        with suppress(TypeError, ValueError):  # It may be written for single numbers.
            if (losses := np.asarray(self.function(estimate, truth), dtype=float)).shape == shape:
                return losses
        try:
            return np.vectorize(self.function, otypes=[float])(estimate, truth)
        except TypeError as error:
            raise ModelError(f"A loss takes an estimate and the truth, and gives a number: {error}") from None

    def _minimum(self, draws: Array, weights: Array) -> Array:
        def risk(estimate: Array) -> Array:
            expected = (weights * self(estimate[..., None, :], draws)).sum(-2)
            return np.where(np.isnan(expected), np.inf, expected)

        grid = np.moveaxis(_quantiles(draws, weights, _SCANNED), -2, 0)
        best = np.take_along_axis(grid, np.array([risk(x) for x in grid]).argmin(0)[None], 0)[0]
        step, least = grid[-1] - grid[0], risk(best)
        lower = np.where(grid < best, grid, best - step).max(0)
        upper = np.where(grid > best, grid, best + step).min(0)
        for _ in range(_MOST_WIDENINGS):  # The minimum may lie outside the draws.
            left, right = risk(lower) < least, risk(upper) < least
            if not (left | right).any():
                break
            step = 2 * step
            moves = [(lower - step, lower, best), (best, upper, upper + step)]
            lower, best, upper = np.select([left, right], moves, (lower, best, upper))
            least = risk(best)
        for _ in range(_NARROWINGS):
            above = upper - best > best - lower
            trial = best + _GOLDEN * np.where(above, upper - best, lower - best)
            better = (expected := risk(trial)) < least
            best, worse = np.where(better, (trial, best), (best, trial))
            lower, upper = np.where(better == above, (worse, upper), (lower, worse))
            least = np.minimum(least, expected)
        return np.where(np.isfinite(least) & ~(left | right), best, np.nan)


_NAMED = {"squared": Squared(), "absolute": Absolute(), "median": Absolute()}
_CALLED: dict[str, Callable[[float], Loss]] = {
    "linex": Linex,
    "entropy": GeneralEntropy,
    "generalentropy": GeneralEntropy,
}


def as_loss(spelling: Any) -> Loss:
    """The loss for a name, a label such as ``"linex(1)"``, or a function of the estimate and the truth."""
    if isinstance(spelling, Loss):
        return spelling
    if callable(spelling) and not isinstance(spelling, type):
        return Custom(spelling)
    text = spelling.strip().lower() if isinstance(spelling, str) else ""
    if text in _NAMED:
        return _NAMED[text]
    call = re.fullmatch(r"(\w+)\(\s*(?:[ac]\s*=\s*)?([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*\)", text)
    if call and call[1] in _CALLED:
        return _CALLED[call[1]](float(call[2]))
    raise ModelError(
        f'{spelling!r:.100} is not a loss. Use "squared", "absolute", Linex(a), GeneralEntropy(c), '
        "or a function of the estimate and the truth."
    )


def _check_asymmetry(what: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < abs(float(value)) < np.inf:
        raise ModelError(f"{what} must be a finite number other than 0, not {value!r:.60}.")


def _quantiles(draws: Array, weights: Array, levels: Array) -> Array:
    """With the axes (..., level, column)."""
    weights = np.broadcast_to(weights, draws.shape)
    found = np.quantile(draws, levels, axis=-2, weights=weights, method="inverted_cdf")
    return np.moveaxis(found, 0, -2)
