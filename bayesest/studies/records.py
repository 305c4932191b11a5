"""What a study was, and what it found: numbers and text, with no code, so that it can be saved."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from bayesest.core.arrays import Array
from bayesest.core.options import TITLES

POSTERIOR = ("mean", "rule")


class Series(NamedTuple):
    """One estimator's answers for one scalar of one model, in every replicate."""

    model: Hashable
    parameter: str
    estimator: str
    kind: str
    """``ml``, ``wald``, ``map``, the posterior ``mean``, another Bayes ``rule``, or a user's ``own``."""
    truth: Array
    estimate: Array
    lb: Array
    ub: Array
    se: Array
    reasons: Array

    @property
    def title(self) -> str:
        return "Wald" if self.kind == "wald" else TITLES.get(self.estimator, self.estimator)


@dataclass(frozen=True)
class Findings:
    """Those of one scenario."""

    n: int
    point: int
    stated: dict[str, float]
    """The true values that the user gave."""
    truth: dict[str, float]
    """All that are the same in every replicate."""
    series: list[Series]
    probabilities: list[Array]
    """Under each model, of the decision's statement."""
    holds: Array
    """Whether that statement is true."""
    censored: float
    """The mean share of the values that were censored."""
    weights: Array | None
    """If the replicates are all the outcomes, their probabilities."""

    @property
    def count(self) -> int:
        return len(self.series[0].estimate)


@dataclass(frozen=True)
class Protocol:
    """A study's design, in words."""

    labels: list[Hashable]
    labelled: bool
    models: list[str]
    reps: int | None
    """None if every outcome was listed."""
    ci_prob: float
    seed: int
    source: str
    drawn: bool
    """Whether the truth was drawn from the source's priors."""
    account: list[str]
    """What else shaped the data."""
    estimands: dict[str, str]
    vectors: dict[str, list[str]]
    """The scalars of each parameter or estimand that has several."""
    losses: list[str]
    """The labels of the losses under which risk is measured, besides the squared error."""
    decision: str
    threshold: float | None
    notes: list[str]
    sampled: list[list[str]]
    """For each model of an exact study, the scalars whose posteriors come from draws, and "" for the decision."""
