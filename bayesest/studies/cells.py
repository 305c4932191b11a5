"""Cells of rows, the counts that may be sufficient in each, and the distributions of those counts."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd
from scipy import special

from bayesest.builder import observation
from bayesest.core.arrays import Array, Arrays
from bayesest.core.options import within_memory
from bayesest.studies.family_scenario import FamilyMember, FamilyScenario

MOST_OUTCOMES, MOST_LISTED = 100_000, 4_000_000
"""The most that are fitted, and the most from which those are chosen."""
FEW, NEGLIGIBLE = 2000, 1e-16
"""Among more outcomes than the first, those below this probability at every truth are left out."""
_REACH = 60
"""Counts are first listed this many sds either side of the mean, and this many counts more above it."""
CURE = "Give reps= a number, to simulate."


class TooManyOutcomes(Exception):
    """There are more than can be listed or fitted."""


@dataclass(frozen=True)
class Cell(ABC):
    source: FamilyMember
    rows: Array

    @abstractmethod
    def statistic(self, y: Array) -> Array:
        """Of each data set's rows in the cell, with the axes (data set, count)."""

    @abstractmethod
    def arranged(self, counts: Array) -> Array:
        """Rows that have this statistic."""

    @abstractmethod
    def distribution(self, truths: Sequence[Arrays]) -> tuple[Array, Array]:
        """Every value of the statistic, and its probability with the axes (truth, value)."""

    @property
    def most(self) -> Array:
        """The greatest value of each row."""
        source = self.source
        ends = np.broadcast_to(source.model.ends(source.template.given)[1], (1, source.template.rows))[0]
        if categories := source.template.labels.get("category"):
            ends = ends if source.template.y.ndim > 2 else np.minimum(ends, len(categories) - 1)
        return ends[self.rows]

    def _arguments(self, truth: Arrays, row: int) -> Arrays:
        return observation.arguments(self.source.model, truth, self.source.template.select([row]).given)

    def _row(self, truth: Arrays, row: int, most: float) -> tuple[int, Array]:
        """One row's probabilities, from the first count on at which they matter."""
        model, args = self.source.model, self._arguments(truth, row)
        least = int(max(model.support.lower, 0))
        low, high = least, most
        if most > FEW:
            mean, variance = (np.ravel(moment)[0] for moment in model.moments(args))
            reach = _REACH * variance**0.5
            low, high = max(least, np.floor(mean - reach)), min(most, mean + reach + _REACH)
        while high - low < MOST_LISTED / 10:
            counts = np.arange(low, high + 1)[None].astype(float)
            found = np.exp(observation.log_of("density", model, args, counts)).ravel()
            if high >= most or found[-1] < NEGLIGIBLE**1.5:
                return _trimmed(int(low), found / found.sum(), np.isinf(most))
            high = min(most, 2 * high)
        raise TooManyOutcomes


def _trimmed(start: int, probabilities: Array, endless: bool) -> tuple[int, Array]:
    long = len(probabilities) > FEW
    kept = np.flatnonzero(probabilities > NEGLIGIBLE**1.25)
    first, last = kept[0] if long else 0, kept[-1] if long or endless else len(probabilities)
    return start + int(first), probabilities[first : last + 1]


class _Total(Cell):
    """The sum of the counts."""

    def statistic(self, y: Array) -> Array:
        return y.sum(1, keepdims=True)

    def arranged(self, counts: Array) -> Array:
        room = np.r_[0, np.where(np.isinf(self.most), 1, self.most).astype(int).cumsum()]
        return np.diff(counts.astype(int) * room // room[-1], axis=1)

    def distribution(self, truths: Sequence[Arrays]) -> tuple[Array, Array]:
        most = self.most
        kinds = _groups(self.source.template.given, self.rows, ())

        def added(one: tuple[int, Array], other: tuple[int, Array]) -> tuple[int, Array]:
            if len(one[1]) * len(other[1]) > MOST_OUTCOMES**2 / 4:
                raise TooManyOutcomes
            return _trimmed(one[0] + other[0], np.convolve(one[1], other[1]), np.isinf(most).any())

        def repeated(one: tuple[int, Array], times: int) -> tuple[int, Array]:
            if times == 1:
                return one
            half = repeated(one, times // 2)
            return added(added(half, half), one) if times % 2 else added(half, half)

        parts = [
            reduce(
                added, (repeated(self._row(truth, self.rows[at[0]], most[at[0]]), len(at)) for at in kinds)
            )
            for truth in truths
        ]
        totals = reduce(np.union1d, (start + np.arange(len(found)) for start, found in parts))
        within_memory("The outcomes' probabilities", len(truths) * len(totals), CURE)
        probabilities = np.zeros((len(truths), len(totals)))
        for row, (start, found) in zip(probabilities, parts, strict=True):
            row[np.searchsorted(totals, start) + np.arange(len(found))] = found
        return totals[:, None], probabilities


class _Tally(Cell):
    """How many of some like rows have each value."""

    def statistic(self, y: Array) -> Array:
        return (y[..., None] == np.arange(self.most[0] + 1)).sum(1)

    def arranged(self, counts: Array) -> Array:
        return np.array([np.repeat(np.arange(len(each)), each) for each in counts])

    def distribution(self, truths: Sequence[Arrays]) -> tuple[Array, Array]:
        return _multinomial(
            len(self.rows), np.array([self._row(x, self.rows[0], self.most[0])[1] for x in truths])
        )


class _ColumnTotals(Cell):
    """Of multinomial rows."""

    def statistic(self, y: Array) -> Array:
        return y.sum(1)

    def arranged(self, counts: Array) -> Array:
        corners = np.minimum(self.most.cumsum()[:, None], counts.cumsum(1)[:, None])
        return np.diff(np.diff(corners, axis=1, prepend=0), axis=2, prepend=0)

    def distribution(self, truths: Sequence[Arrays]) -> tuple[Array, Array]:
        return _multinomial(int(self.most.sum()), np.array([truth["p"][0] for truth in truths]))


def _multinomial(trials: int, shares: Array) -> tuple[Array, Array]:
    kinds = shares.shape[1]
    if math.comb(trials + kinds - 1, kinds - 1) * max(kinds, len(shares)) > MOST_LISTED:
        raise TooManyOutcomes
    bars = np.array(list(itertools.combinations(range(trials + kinds - 1), kinds - 1)))
    counts = np.diff(bars, axis=1, prepend=-1, append=trials + kinds - 1) - 1
    ways = special.gammaln(trials + 1) - special.gammaln(counts + 1).sum(1)
    return counts, np.array([np.exp(ways + special.xlogy(counts, each).sum(1)) for each in shares])


def _groups(given: Arrays, rows: Array, ignored: tuple[str, ...]) -> list[Array]:
    """The positions, among `rows`, of those that are given the same."""
    columns = [x[0, rows].reshape(len(rows), -1) for name, x in given.items() if not name.endswith(ignored)]
    codes = np.unique(np.hstack([np.zeros((len(rows), 1)), *columns]), axis=0, return_inverse=True)[1]
    return list(pd.Series(codes).groupby(codes).indices.values())


def partitions(scenario: FamilyScenario) -> Iterator[list[Cell]]:
    """From the coarsest to the finest."""
    source, rows = scenario.source, np.arange(scenario.n)
    if source.template.y.ndim > 2:
        yield [_ColumnTotals(source, rows)]
        return
    given = {
        f"{i} {name}": x
        for i, member in enumerate((source, *scenario.members))
        for name, x in member.template.given.items()
    }
    for ignored in (("",), (" n", "offset"), (" n",)):
        yield [_Total(source, each) for each in _groups(given, rows, ignored)]
    if (_Tally(source, rows).most <= FEW).all():
        yield [_Tally(source, each) for each in _groups(given, rows, ())]
