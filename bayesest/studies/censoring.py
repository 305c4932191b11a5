"""How simulated values are censored on the right: at a time, after some failures, or at random."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from bayesest.builder import observation
from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError, listed
from bayesest.core.options import whole
from bayesest.models.base import Model


class Scheme(ABC):
    @abstractmethod
    def limits(self, y: Array, rng: np.random.Generator) -> Array:
        """When observation ends for each value, with the axes (replicate, row). Any beyond its limit is censored."""

    @abstractmethod
    def describe(self) -> str:
        """A sentence for a report."""


@dataclass(frozen=True)
class _AtTime(Scheme):
    time: float

    def limits(self, y: Array, rng: np.random.Generator) -> Array:
        return np.full(y.shape, self.time)

    def describe(self) -> str:
        return f"Values were censored at {self.time:.15g} (type I)."


@dataclass(frozen=True)
class _AtRandom(Scheme):
    model: Model

    def limits(self, y: Array, rng: np.random.Generator) -> Array:
        values = {name: prior["value"][None] for name, prior in self.model.priors.items()}
        given = self.model.template(y.shape[1], {}, None).given
        return observation.simulate(
            self.model, observation.arguments(self.model, values, given), y.shape, rng
        )

    def describe(self) -> str:
        return f"Each value was censored at its own independent time, drawn from {self.model}."


class AfterFailures(Scheme):
    """Type II censoring: observation ends at a failure, and the units still running are censored then.

    Parameters
    ----------
    failures : int or float
        How many failures are seen: a count, or a share of n, which is rounded to the nearest count.
    removals : sequence of int, optional
        For progressive censoring, how many survivors are withdrawn at random at the first failure, the second,
        and so on. Whatever the list leaves over is withdrawn at the last. Alone, it sets `failures` by its length.

    Examples
    --------
    >>> be.AfterFailures(0.8).plan(10).tolist()
    [0, 0, 0, 0, 0, 0, 0, 2]
    >>> be.AfterFailures(4, removals=[3, 1]).plan(10).tolist()
    [3, 1, 0, 2]
    """

    def __init__(self, failures: float | None = None, removals: Iterable[int] | None = None) -> None:
        if removals is not None and np.ndim(removals) != 1:  # type: ignore[arg-type]
            raise ModelError(
                f"removals must list how many are withdrawn at each failure, not {removals!r:.60}."
            )
        self.removals = [
            whole("Each of the removals", each, 0) for each in ([] if removals is None else removals)
        ]
        number: Any = len(self.removals) or None if failures is None else failures
        is_number = isinstance(number, Real) and not isinstance(number, bool) and 0 < float(number) < np.inf
        if not is_number or (number > 1 and number % 1):
            raise ModelError(
                f"AfterFailures takes a count, or a share between 0 and 1, not {failures!r:.60}."
            )
        self.failures = int(number) if isinstance(number, Integral) or number > 1 else float(number)

    def __repr__(self) -> str:
        return f"AfterFailures({self.failures}{f', removals={self.removals}' if self.removals else ''})"

    def plan(self, n: int) -> Array:
        """How many of `n` units are withdrawn at each failure."""
        share = isinstance(self.failures, float)
        count = max(1, int(round(self.failures * n, 9) + 0.5)) if share else int(self.failures)
        left = n - count - sum(self.removals)
        if len(self.removals) > count:
            raise ModelError(
                f"{self} lists {len(self.removals)} removals, but sees {count} failures at n = {n}."
            )
        if left < 0 or (left and len(self.removals) == count):
            raise ModelError(f"The failures and removals of {self} add up to {n - left}, but n is {n}.")
        removals = np.pad(np.array(self.removals, dtype=int), (0, count - len(self.removals)))
        removals[-1] += left
        return removals

    def limits(self, y: Array, rng: np.random.Generator) -> Array:
        removals, order = self.plan(y.shape[1]), np.argsort(y, axis=1)
        times, lots = np.take_along_axis(y, order, 1), rng.random(y.shape)
        limits = np.full(y.shape, np.inf)
        for stage in np.flatnonzero(removals):
            kept = np.isinf(limits)
            now = np.take_along_axis(times, (kept.cumsum(1) > stage).argmax(1)[:, None], 1)
            running = np.where(kept & (times > now), lots, np.inf)
            last = np.partition(running, removals[stage] - 1, axis=1)[:, [removals[stage] - 1]]
            limits = np.where((running <= last) & np.isfinite(running), now, limits)
        return np.take_along_axis(limits, np.argsort(order, axis=1), 1)

    def describe(self) -> str:
        share = isinstance(self.failures, float)
        end = (
            f"{100 * self.failures:.15g}% of the units had failed"
            if share
            else f"failure number {self.failures}"
        )
        if not self.removals:
            return f"Observation ended {'when' if share else 'at'} {end} (type II censoring)."
        return (
            f"Survivors were withdrawn at random at successive failures ({listed(self.removals)}), and observation "
            f"ended {'when' if share else 'at'} {end} (progressive type II censoring)."
        )


def scheme_of(censoring: Any) -> Scheme | None:
    if censoring is None or isinstance(censoring, Scheme):
        return censoring
    if isinstance(censoring, Real) and not isinstance(censoring, bool) and np.isfinite(float(censoring)):
        return _AtTime(float(censoring))
    if not isinstance(censoring, Model) or censoring.conditional or not censoring.univariate:
        raise ModelError(
            "censoring must be a time, AfterFailures(...), or the distribution of the censoring times, "
            f"such as Exponential(lam=0.1); not {censoring!r:.80}."
        )
    known = {name for name, prior in censoring.priors.items() if prior.is_known}
    if lacking := [p.name for p in censoring.parameters if p.name not in known]:
        raise ModelError(f"To draw censoring times from {censoring}, give a number for {listed(lacking)}.")
    return _AtRandom(censoring)


def censor(scheme: Scheme, y: Array, model: Model, rng: np.random.Generator) -> tuple[Array, Array]:
    """The recorded values, and which are only lower bounds. A count beyond its limit is at least the next count."""
    limits = scheme.limits(y, rng)
    censored = y > limits
    bounds = np.maximum(np.floor(limits) + 1 if model.discrete else limits, model.support.lower)
    return np.where(censored, bounds, y), censored
