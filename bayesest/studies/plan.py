"""A study as chunks of replicates. A chunk's result depends on nothing but the plan and its place."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array, Arrays
from bayesest.studies import extras
from bayesest.studies.methods import FIELDS, Methods
from bayesest.studies.outcomes import Outcomes
from bayesest.studies.records import Series
from bayesest.studies.scenario import Scenario

FORMAT = 2
"""Of checkpoints. Raise it whenever a seed comes to give other data or estimates, so that chunks never mix."""

_UNUSABLE = (
    "The simulated data overflowed, were rounded to the edge of the family's support, or were all censored "
    "there. Use less extreme true values, or narrower priors."
)
_UNDEFINED = "It is undefined at the parameters' estimates, as 0 / 0 is, or a correlation where an sd is 0."
_NO_NUMBER = {
    "own": "The estimator returned NaN.",
    "mean": "The estimand's posterior has no finite mean, or none that draws can measure. Use the median.",
    "rule": "The posterior expected loss is infinite or undefined, or too heavy-tailed for draws to measure.",
}


@dataclass(frozen=True)
class Plan:
    """What is done in every scenario."""

    reps: int | None
    """None if every outcome is listed."""
    methods: Methods
    extra: extras.Extras
    seed: int
    outcomes: dict[int, Outcomes] = field(default_factory=dict)
    """By sample size, if they are listed."""
    format: int = FORMAT
    """Lower if the results are those of an old checkpoint. Format 1 did not simulate by inversion."""

    def count(self, scenario: Scenario) -> int:
        return self.reps or len(self.outcomes[scenario.n])

    def step(self, scenario: Scenario) -> int:
        """The number of replicates in a chunk."""
        return scenario.step(self.format)

    def length(self, scenario: Scenario, start: int) -> int:
        return min(self.step(scenario), self.count(scenario) - start)

    def _rng(self, scenario: Scenario, start: int, stream: int) -> np.random.Generator:
        """The points of a grid share their random numbers, which keeps risk curves smooth."""
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(scenario.n, start, stream)))

    def simulate(self, scenario: Scenario, start: int) -> tuple[Array, Any]:
        reps = self.length(scenario, start)
        if self.outcomes:
            return scenario.true_values({}, reps), self.outcomes[scenario.n].data(slice(start, start + reps))
        return scenario.simulate(self._rng(scenario, start, 0), reps, self.format > 1)

    def run(self, scenario: Scenario, start: int) -> Arrays:
        """The chunk that begins at replicate `start`, as arrays of numbers and text."""
        truth, raw = self.simulate(scenario, start)
        found, reasons = {"truth": truth, "censored": scenario.censored_shares(raw)}, dict[str, Array]()
        for i, member in enumerate(scenario.members):
            answers = self.methods.empty(len(raw), len(member.names), _UNUSABLE)
            rng = self._rng(scenario, start, 1)
            for rows, part in scenario.answers(member, raw, self.methods, rng, bool(self.outcomes)):
                answers.put(rows, part, self.methods.names)
            found |= {f"{i} {name}": values for name, values in answers.values.items()}
            reasons |= {f"{i} {name}": sentences for name, sentences in answers.reasons.items()}
            found[f"probabilities {i}"] = answers.probabilities
        for i, (name, function) in enumerate(self.extra.items()):
            key = f"extra {i}"
            found[key], found[f"{key} named"], reasons[key] = extras.answers(name, function, scenario, raw)
        for key, sentences in reasons.items():
            found[f"{key} codes"], texts = pd.factorize(sentences)
            found[f"{key} texts"] = np.array(texts, dtype=str)
        return found

    def series(self, scenario: Scenario, labels: list[Hashable], parts: list[Arrays]) -> list[Series]:
        """A scenario's chunks, joined. A user's estimators stand beside those of every model."""
        keys = [key.removesuffix(" texts") for key in parts[0] if key.endswith(" texts")]
        values = {key: _all_fields(joined(parts, key)) for key in keys}
        reasons = {
            key: np.concatenate([part[f"{key} texts"].astype(object)[part[f"{key} codes"]] for part in parts])
            for key in keys
        }
        truth, found = joined(parts, "truth"), []
        named = [joined(parts, f"extra {j} named").any(0) for j in range(len(self.extra))]
        places = {name: place for place, name in enumerate(scenario.parameters)}
        kinds = dict.fromkeys(self.methods.losses, "rule") | {"bayes": "mean"}
        for i, (label, member) in enumerate(zip(labels, scenario.members, strict=True)):
            for column, parameter in enumerate(member.names):
                place = places[parameter]
                answers = [
                    (name, kinds.get(name, name), f"{i} {name}", column) for name in self.methods.names
                ]
                answers += [
                    (name, "own", f"extra {j}", place)
                    for j, name in enumerate(self.extra)
                    if named[j][place] or not named[j].any()
                ]
                for name, kind, key, at in answers:
                    estimate, lb, ub, se = values[key][:, at].T
                    if parameter in member.angles:
                        estimate, lb, ub = _nearest_turn(estimate, lb, ub, truth[:, place])
                    # With a posterior, its reason is about some parameter's mean, and not an estimand's.
                    of_parameter = (kind == "mean" and column >= len(member.parameter_names)) & ~np.isnan(lb)
                    why = np.where(np.isnan(estimate) & ~of_parameter, reasons[key], "")
                    why[np.isnan(estimate) & (why == "")] = _NO_NUMBER.get(kind, _UNDEFINED)
                    found.append(
                        Series(label, parameter, name, kind, truth[:, place], estimate, lb, ub, se, why)
                    )
        return found


def joined(parts: list[Arrays], key: str) -> Array:
    """One array of a scenario's chunks. NaN if their format had none."""
    return np.concatenate([part.get(key, np.full(len(part["truth"]), np.nan)) for part in parts])


def _nearest_turn(estimate: Array, lb: Array, ub: Array, truth: Array) -> tuple[Array, Array, Array]:
    """Angles moved by whole turns to be near the truth, so that 3.1 is no great error for -3.1."""

    def turns(angle: Array) -> Array:
        return 2 * np.pi * np.nan_to_num(np.round((truth - angle) / (2 * np.pi)), posinf=0, neginf=0)

    with np.errstate(invalid="ignore"):
        shift = turns((lb + ub) / 2)
    return estimate + turns(estimate), lb + shift, ub + shift


def _all_fields(values: Array) -> Array:
    """Format 1 kept no standard errors, and of users' estimators only the estimates."""
    values = np.atleast_3d(values)
    return np.pad(values, ((0, 0), (0, 0), (0, len(FIELDS) - values.shape[2])), constant_values=np.nan)
