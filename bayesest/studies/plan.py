"""A study as chunks of replicates. A chunk's result depends on nothing but the plan and its place."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array, Arrays, no_reasons
from bayesest.core.errors import ModelError, listed
from bayesest.core.options import Settings
from bayesest.inference.estimate import estimate
from bayesest.inference.intervals import intervals
from bayesest.studies.scenario import Member, Scenario

CHUNK_REPS = 500
CHUNK_VALUES = 2**20
"""The most replicates in a chunk, and the most observed numbers unless one replicate is larger."""

FORMAT = 2
"""Of checkpoints. Raise it whenever a seed comes to give other data or estimates, so that chunks never mix."""

_UNUSABLE = (
    "The simulated data overflowed, or were rounded to the edge of the family's support. "
    "Use less extreme true values, or narrower priors."
)
_NO_NUMBER = "The estimator returned NaN."


class Series(NamedTuple):
    """One estimator's answers for one scalar of one model, in every replicate."""

    model: Hashable
    parameter: str
    estimator: str
    truth: Array
    estimate: Array
    lb: Array
    ub: Array
    reasons: Array


@dataclass(frozen=True)
class Plan:
    """What is done in every scenario."""

    reps: int
    estimators: tuple[str, ...]
    extra: dict[str, Callable[[Any], Any]]
    ci_prob: float
    seed: int
    format: int = FORMAT
    """Lower if the results are those of an old checkpoint. Format 1 did not simulate by inversion."""

    def step(self, scenario: Scenario) -> int:
        """The number of replicates in a chunk."""
        template = scenario.members[0].template
        varying = [] if isinstance(scenario.source, Member) else template.given.values()
        return int(np.clip(CHUNK_VALUES // sum(x.size for x in (template.y, *varying)), 1, CHUNK_REPS))

    def _rng(self, scenario: Scenario, start: int, stream: int) -> np.random.Generator:
        """The points of a grid share their random numbers, which keeps risk curves smooth."""
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(scenario.n, start, stream)))

    def simulate(self, scenario: Scenario, start: int) -> tuple[Array, Any]:
        reps = min(self.step(scenario), self.reps - start)
        return scenario.simulate(self._rng(scenario, start, 0), reps, self.format > 1)

    def run(self, scenario: Scenario, start: int) -> Arrays:
        """The chunk that begins at replicate `start`, as arrays of numbers and text."""
        truth, raw = self.simulate(scenario, start)
        found, reasons = {"truth": truth}, {}
        for i, member in enumerate(scenario.members):
            rng = self._rng(scenario, start, 1)
            for name in self.estimators:
                found[f"{i} {name}"] = np.full((len(raw), member.problem.width, 3), np.nan)
                reasons[f"{i} {name}"] = np.full(len(raw), _UNUSABLE, dtype=object)
            for rows, sample in scenario.samples(member, raw):
                problem = member.model.problem(sample)
                result = estimate(
                    problem, Settings(self.estimators, ci_prob=self.ci_prob, keep_draws=False), rng
                )
                columns = result.summary(intervals(problem, result, self.ci_prob), self.ci_prob)
                for name in self.estimators:
                    reasons[f"{i} {name}"][rows] = result.reasons[name]
                    for j, column in enumerate((name, f"{name}_lb", f"{name}_ub")):
                        found[f"{i} {name}"][rows, :, j] = columns.get(column, np.nan)
        for i, name in enumerate(self.extra):
            found[f"extra {i}"], found[f"extra {i} named"], reasons[f"extra {i}"] = self.own(
                name, scenario, raw
            )
        for key, sentences in reasons.items():
            found[f"{key} codes"], texts = pd.factorize(sentences)
            found[f"{key} texts"] = np.array(texts, dtype=str)
        return found

    def own(self, name: str, scenario: Scenario, raw: Any) -> tuple[Array, Array, Array]:
        """A user's estimates, which parameters they name, and the error that each replicate raised."""
        parameters, reasons = scenario.parameters, no_reasons(len(raw))
        values, named = np.full((len(raw), len(parameters)), np.nan), set[str]()
        for row, each in enumerate(raw):
            data = scenario.data(each)
            try:
                answer = self.extra[name](data)
            except Exception as error:  # A failure on one data set is a result of the study.
                reasons[row] = f"It raised {type(error).__name__}: {error!s:.200}"
                continue
            if not isinstance(answer, Mapping):
                if len(unknowns := {u.name for m in scenario.members for u in m.problem.unknowns}) > 1:
                    raise ModelError(
                        f"The estimator {name!r} must return a dict with some of the keys "
                        f"{listed(sorted(unknowns))}, not {answer!r:.80}."
                    )
                answer = {unknowns.pop(): answer}
            try:
                scalars = scenario.names.completed(scenario.names.flatten(answer))
            except ModelError as error:
                raise ModelError(
                    f"The estimator {name!r} gave an answer that does not fit. {error}"
                ) from None
            values[row] = [scalars.get(parameter, np.nan) for parameter in parameters]
            named |= scalars.keys()
        return values, np.array([[parameter in named for parameter in parameters]]), reasons

    def series(self, scenario: Scenario, labels: list[Hashable], parts: list[Arrays]) -> list[Series]:
        """A scenario's chunks, joined. A user's estimators stand beside those of every model."""

        def joined(key: str) -> Array:
            return np.concatenate([part[key] for part in parts])

        keys = [key.removesuffix(" texts") for key in parts[0] if key.endswith(" texts")]
        values = {key: joined(key) for key in keys}
        reasons = {
            key: np.concatenate([part[f"{key} texts"].astype(object)[part[f"{key} codes"]] for part in parts])
            for key in keys
        }
        truth, none, found = joined("truth"), np.broadcast_to(np.nan, self.reps), []
        named = [joined(f"extra {j} named").any(0) for j in range(len(self.extra))]
        places = {name: place for place, name in enumerate(scenario.parameters)}
        for i, (label, member) in enumerate(zip(labels, scenario.members, strict=True)):
            for column, parameter in enumerate(member.problem.scalar_names()):
                place = places[parameter]
                answers = [
                    (name, f"{i} {name}", *values[f"{i} {name}"][:, column].T) for name in self.estimators
                ]
                answers += [
                    (name, f"extra {j}", values[f"extra {j}"][:, place], none, none)
                    for j, name in enumerate(self.extra)
                    if named[j][place] or not named[j].any()
                ]
                for name, key, value, lb, ub in answers:
                    why = np.where(np.isnan(value), reasons[key], "")
                    why[np.isnan(value) & (why == "")] = _NO_NUMBER
                    found.append(Series(label, parameter, name, truth[:, place], value, lb, ub, why))
        return found
