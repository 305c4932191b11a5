"""Every outcome of a sample of counts, with its probability at each truth: a study with no simulation.

The rows fall into cells, and an outcome is each cell's statistic. The coarsest cells and statistics are taken
that are sufficient for every model and for users' own estimators, as tried on simulated data.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd
from scipy import special

from bayesest.builder import observation
from bayesest.core.arrays import Array, Arrays
from bayesest.core.errors import ModelError
from bayesest.core.options import within_memory
from bayesest.inference.coordinates import Coordinates
from bayesest.inference.problem import Problem
from bayesest.inference.search import first_basis, inside
from bayesest.studies import extras
from bayesest.studies.family_scenario import FamilyMember, FamilyScenario
from bayesest.studies.scenario import Scenario

MOST_OUTCOMES, _MOST_LISTED = 100_000, 4_000_000
"""The most that are fitted, and the most from which those are chosen."""
_FEW, _NEGLIGIBLE = 2000, 1e-16
"""Among more outcomes than the first, those below this probability at every truth are left out."""
_TRIALS = 200
"""The number of simulated data sets on which a statistic must prove sufficient."""
_CURE = "Give reps= a number, to simulate."


class _TooMany(Exception):
    pass


@dataclass(frozen=True)
class _Cell(ABC):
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
        if most > _FEW:
            mean, variance = (np.ravel(moment)[0] for moment in model.moments(args))
            low, high = (
                max(least, np.floor(mean - 60 * variance**0.5)),
                min(most, mean + 60 * variance**0.5 + 60),
            )
        while high - low < _MOST_LISTED / 10:
            counts = np.arange(low, high + 1)[None].astype(float)
            found = np.exp(observation.log_of("density", model, args, counts)).ravel()
            if high >= most or found[-1] < _NEGLIGIBLE**1.5:
                return _trimmed(int(low), found / found.sum(), np.isinf(most))
            high = min(most, 2 * high)
        raise _TooMany


def _trimmed(start: int, probabilities: Array, endless: bool) -> tuple[int, Array]:
    long = len(probabilities) > _FEW
    kept = np.flatnonzero(probabilities > _NEGLIGIBLE**1.25)
    first, last = kept[0] if long else 0, kept[-1] if long or endless else len(probabilities)
    return start + int(first), probabilities[first : last + 1]


class _Total(_Cell):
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
                raise _TooMany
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
        within_memory("The outcomes' probabilities", len(truths) * len(totals), _CURE)
        probabilities = np.zeros((len(truths), len(totals)))
        for row, (start, found) in zip(probabilities, parts, strict=True):
            row[np.searchsorted(totals, start) + np.arange(len(found))] = found
        return totals[:, None], probabilities


class _Tally(_Cell):
    """How many of some like rows have each value."""

    def statistic(self, y: Array) -> Array:
        return (y[..., None] == np.arange(self.most[0] + 1)).sum(1)

    def arranged(self, counts: Array) -> Array:
        return np.array([np.repeat(np.arange(len(each)), each) for each in counts])

    def distribution(self, truths: Sequence[Arrays]) -> tuple[Array, Array]:
        return _multinomial(
            len(self.rows), np.array([self._row(x, self.rows[0], self.most[0])[1] for x in truths])
        )


class _ColumnTotals(_Cell):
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
    if math.comb(trials + kinds - 1, kinds - 1) * max(kinds, len(shares)) > _MOST_LISTED:
        raise _TooMany
    bars = np.array(list(itertools.combinations(range(trials + kinds - 1), kinds - 1)))
    counts = np.diff(bars, axis=1, prepend=-1, append=trials + kinds - 1) - 1
    ways = special.gammaln(trials + 1) - special.gammaln(counts + 1).sum(1)
    return counts, np.array([np.exp(ways + special.xlogy(counts, each).sum(1)) for each in shares])


def _groups(given: Arrays, rows: Array, ignored: tuple[str, ...]) -> list[Array]:
    """The positions, among `rows`, of those that are given the same."""
    columns = [x[0, rows].reshape(len(rows), -1) for name, x in given.items() if not name.endswith(ignored)]
    codes = np.unique(np.hstack([np.zeros((len(rows), 1)), *columns]), axis=0, return_inverse=True)[1]
    return list(pd.Series(codes).groupby(codes).indices.values())


@dataclass(frozen=True)
class Outcomes:
    """Those of one sample size, which its truths share."""

    cells: list[_Cell]
    counts: list[Array]
    """Each cell's statistic, with the axes (outcome, count)."""

    def __len__(self) -> int:
        return len(self.counts[0])

    def data(self, some: slice) -> Array:
        """A data set for each of these outcomes."""
        y = np.empty((len(self.counts[0][some]), *self.cells[0].source.template.y.shape[1:]))
        for cell, counts in zip(self.cells, self.counts, strict=True):
            y[:, cell.rows] = cell.arranged(counts[some])
        return y


def _partitions(scenario: FamilyScenario) -> Iterator[list[_Cell]]:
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
    if (_Tally(source, rows).most <= _FEW).all():
        yield [_Tally(source, each) for each in _groups(given, rows, ())]


def _near_start(problem: Problem, rng: np.random.Generator) -> Array:
    """A few packed values for each member, with the axes (point, member, column)."""
    if not problem.width:
        return np.empty((1, problem.size, 0))
    coordinates, start = Coordinates(problem, sampling=True), inside(problem, problem.starts()[0])
    steps = rng.normal(size=(len(start), 3, problem.dimension)) @ first_basis(coordinates, start).mT
    return (
        coordinates.target()
        .values(coordinates.of(start)[:, None] + steps, np.arange(len(start)))
        .swapaxes(0, 1)
    )


def _same_likelihoods(
    scenario: FamilyScenario, seen: Array, arranged: Array, rng: np.random.Generator
) -> bool:
    """Whether each model's likelihoods of the two batches are proportional, near where it would look."""
    for member in scenario.members:
        one, other = (
            member.model.problem(replace(member.template, y=np.concatenate([x.y for _, x in batches])))
            for batches in (scenario.samples(member, y) for y in (seen, arranged))
        )
        pairs = [(a, b) for (a, _), (b, _) in zip(one.candidates, other.candidates, strict=True)] or [
            (one, other)
        ]
        logliks = [(a.loglik(x), b.loglik(x)) for a, b in pairs for x in _near_start(a, rng)]
        own, others = np.swapaxes(logliks, 0, 1)
        size = np.abs(np.nan_to_num(own, neginf=0)).max(0)
        if (np.fmax.reduce(own - others) - np.fmin.reduce(own - others) > 1e-7 + 1e-10 * size).any():
            return False
    return True


def _check_countable(scenario: Scenario) -> None:
    if not isinstance(scenario, FamilyScenario):
        why = "the sufficient statistics of your own PyMC model are not known"
    elif not isinstance(scenario.source, FamilyMember):
        why = "the probabilities of a generator function's data are not known"
    elif not scenario.source.model.discrete:
        why = f"the data of {scenario.source.model} are not counts"
    elif any(each.problem.latent for each in (scenario.source, *scenario.members)):
        why = "group effects tie the rows together"
    elif scenario.censoring:
        why = "censored data have no few counts that are sufficient"
    elif scenario.drawn:
        why = 'with truth="prior" the truth is random too. A grid of truths can be exact'
    else:
        return
    raise ModelError(f'reps="exact" lists every outcome, but {why}. {_CURE}')


@np.errstate(all="ignore")
def enumerate_outcomes(scenarios: Sequence[Scenario], own: extras.Extras) -> tuple[Outcomes, Array]:
    """For the scenarios of one sample size: the outcomes, and their probabilities with the axes (point, outcome)."""
    _check_countable(scenarios[0])
    points: Sequence[FamilyScenario] = scenarios  # type: ignore[assignment]
    first, rng = points[0], np.random.default_rng(0)
    if any(each.source is not first.source for each in points):
        raise ModelError('With reps="exact", every truth must describe the same one of the models.')
    some = points[:: -(-len(points) // 5)]
    seen = np.concatenate(
        [each.draw(rng, -(-min(_TRIALS, each.step(2)) // len(some)) + 1, True)[1] for each in some]
    )
    why = "no few counts are sufficient for these models"
    for cells in _partitions(first):
        try:
            if 2 ** min(len(cells), 100) > _MOST_LISTED:
                raise _TooMany
            arranged = Outcomes(cells, [cell.statistic(seen[:, cell.rows]) for cell in cells]).data(
                slice(None)
            )
            if not _same_likelihoods(first, seen, arranged, rng):
                continue
            if fussy := [name for name in own if not _same_answers(name, own, first, seen, arranged)]:
                why = f"the estimator {fussy[0]!r} is random, or depends on more than the sufficient counts"
                continue
            return _joined(cells, [each.values or {} for each in points])
        except _TooMany:
            why = f"at n = {first.n} the sufficient counts have over {MOST_OUTCOMES:,} outcomes"
            break
    raise ModelError(f'reps="exact" lists every outcome, but {why}. {_CURE}')


def _same_answers(name: str, own: extras.Extras, scenario: Scenario, seen: Array, arranged: Array) -> bool:
    one, other = (extras.answers(name, own[name], scenario, y)[0] for y in (seen, arranged))
    return bool(np.allclose(one, other, rtol=1e-6, atol=1e-9, equal_nan=True))


def _joined(cells: list[_Cell], truths: Sequence[Arrays]) -> tuple[Outcomes, Array]:
    counts, weights = list[Array](), np.ones((len(truths), 1))
    for cell in cells:
        values, probabilities = cell.distribution(truths)
        if (size := weights.shape[1] * len(values)) > _MOST_LISTED:
            raise _TooMany
        within_memory("The outcomes' probabilities", size * len(truths), _CURE)
        weights = (weights[:, :, None] * probabilities[:, None]).reshape(len(truths), -1)
        kept = np.flatnonzero(weights.max(0) > _NEGLIGIBLE * (size > _FEW))
        counts = [*(each[kept // len(values)] for each in counts), values[kept % len(values)]]
        weights = weights[:, kept]
    if weights.shape[1] > MOST_OUTCOMES:
        raise _TooMany
    return Outcomes(cells, counts), weights / weights.sum(1, keepdims=True)
