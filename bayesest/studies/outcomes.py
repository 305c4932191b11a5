"""Every outcome of a sample of counts, with its probability at each truth: a study with no simulation.

The rows fall into cells, and an outcome is each cell's statistic. The coarsest cells and statistics are taken
that are sufficient for every model and for users' own estimators, as tried on simulated data.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesest.core.arrays import Array, Arrays
from bayesest.core.errors import ModelError
from bayesest.core.options import within_memory
from bayesest.inference.coordinates import Coordinates
from bayesest.inference.problem import Problem
from bayesest.inference.search import first_basis, inside
from bayesest.studies import extras
from bayesest.studies.cells import (
    CURE,
    FEW,
    MOST_LISTED,
    MOST_OUTCOMES,
    NEGLIGIBLE,
    Cell,
    TooManyOutcomes,
    partitions,
)
from bayesest.studies.family_scenario import FamilyMember, FamilyScenario
from bayesest.studies.scenario import Scenario

_TRIALS = 200
"""The number of simulated data sets on which a statistic must prove sufficient."""
_ABSOLUTE, _RELATIVE = 1e-7, 1e-10
"""Log-likelihoods whose difference varies by less than this differ by a constant, but for rounding."""


@dataclass(frozen=True)
class Outcomes:
    """Those of one sample size, which its truths share."""

    cells: list[Cell]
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
        if (np.fmax.reduce(own - others) - np.fmin.reduce(own - others) > _ABSOLUTE + _RELATIVE * size).any():
            return False
    return True


def _refusal(why: str) -> ModelError:
    return ModelError(f'reps="exact" lists every outcome, but {why}. {CURE}')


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
    raise _refusal(why)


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
    for cells in partitions(first):
        try:
            if 2 ** min(len(cells), 100) > MOST_LISTED:
                raise TooManyOutcomes
            arranged = Outcomes(cells, [cell.statistic(seen[:, cell.rows]) for cell in cells]).data(
                slice(None)
            )
            if not _same_likelihoods(first, seen, arranged, rng):
                continue
            if dependent := [name for name in own if not _same_answers(name, own, first, seen, arranged)]:
                why = (
                    f"the estimator {dependent[0]!r} is random, or depends on more than the sufficient counts"
                )
                continue
            return _joined(cells, [each.values or {} for each in points])
        except TooManyOutcomes:
            why = f"at n = {first.n} the sufficient counts have over {MOST_OUTCOMES:,} outcomes"
            break
    raise _refusal(why)


def _same_answers(name: str, own: extras.Extras, scenario: Scenario, seen: Array, arranged: Array) -> bool:
    one, other = (extras.answers(name, own[name], scenario, y)[0] for y in (seen, arranged))
    return bool(np.allclose(one, other, rtol=1e-6, atol=1e-9, equal_nan=True))


def _joined(cells: list[Cell], truths: Sequence[Arrays]) -> tuple[Outcomes, Array]:
    counts, weights = list[Array](), np.ones((len(truths), 1))
    for cell in cells:
        values, probabilities = cell.distribution(truths)
        if (size := weights.shape[1] * len(values)) > MOST_LISTED:
            raise TooManyOutcomes
        within_memory("The outcomes' probabilities", size * len(truths), CURE)
        weights = (weights[:, :, None] * probabilities[:, None]).reshape(len(truths), -1)
        kept = np.flatnonzero(weights.max(0) > NEGLIGIBLE * (size > FEW))
        counts = [*(each[kept // len(values)] for each in counts), values[kept % len(values)]]
        weights = weights[:, kept]
    if weights.shape[1] > MOST_OUTCOMES:
        raise TooManyOutcomes
    return Outcomes(cells, counts), weights / weights.sum(1, keepdims=True)
