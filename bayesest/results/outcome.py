"""What the estimators found for one data set, as packed arrays, and its summary."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bayesest.core.arrays import Array, Arrays
from bayesest.core.errors import warn
from bayesest.core.family import Errors
from bayesest.core.options import ESTIMATORS, TITLES
from bayesest.inference import diagnostics
from bayesest.inference.intervals import errors
from bayesest.inference.modes import Modes
from bayesest.inference.posterior import Integral
from bayesest.inference.problem import Problem

COLUMNS = (
    "ml",
    "ml_se",
    "ml_lb",
    "ml_ub",
    "map",
    "bayes",
    "median",
    "sd",
    "bayes_lb",
    "bayes_ub",
    "mcse_mean",
    "ess_bulk",
    "ess_tail",
    "r_hat",
)


@dataclass
class Outcome:
    estimates: Arrays
    orders: Array
    """Each column's posterior moments are finite below this order."""
    predictive_order: float = np.inf
    problems: dict[str, str] = field(default_factory=dict)
    exact: bool = False
    """Whether the ML fit is exact."""
    draws: Array = None
    """With the axes (chain, draw, column). A proper posterior has them even if its mean is infinite."""
    sampler: str = "none"
    stats: Arrays = field(default_factory=dict)
    logliks: Array = None
    probabilities: Array = None
    """Of each `OneOf` candidate: the highest log-likelihood, and the posterior probability."""

    @classmethod
    def empty(cls, width: int) -> "Outcome":
        return cls({name: np.full(width, np.nan) for name in ESTIMATORS}, np.full(width, np.inf))

    def record(self, estimator: str, values: Array, reason: str) -> None:
        self.estimates[estimator] = np.full_like(values, np.nan) if reason else values
        if reason:
            self.problems[estimator] = str(reason)

    def record_draws(self, found: Integral, row: int, chains: int) -> None:
        drawn = np.ascontiguousarray(found.result[row])
        if not found.reasons[row]:
            self.draws, self.sampler, self.stats = (
                drawn.reshape(chains, -1, drawn.shape[1]),
                found.sampler,
                found.stats,
            )
            self.probabilities = None if found.probabilities is None else found.probabilities[row]
        with np.errstate(all="ignore"):
            self.record(
                "bayes",
                drawn[0] + (drawn - drawn[0]).mean(0),
                self.problems.get("bayes") or found.reasons[row],
            )

    def sentences(self) -> list[str]:
        partly = {
            name: "" if np.isnan(x).all() else " of some parameters" for name, x in self.estimates.items()
        }
        return [
            f"No {TITLES[name]} estimate{partly[name]}. {reason}" for name, reason in self.problems.items()
        ]

    def warn(self) -> None:
        if self.problems:
            warn(" ".join(self.sentences()))


def ml_errors(problem: Problem, outcomes: Sequence[Outcome], prob: float) -> Errors:
    """The errors and limits of a batch's ML estimates."""
    values = np.array([outcome.estimates["ml"] for outcome in outcomes])
    reasons = np.where(np.isnan(values).any(1), "none", "").astype(object)
    if (reasons != "").all():
        return Errors(values, values, values)
    heights = np.array([outcome.logliks for outcome in outcomes]) if problem.candidates else None
    return errors(
        problem, Modes(values, reasons, np.array([outcome.exact for outcome in outcomes]), heights), prob
    )


def summary_columns(outcomes: Sequence[Outcome], limits: Errors, prob: float) -> Arrays:
    """The `COLUMNS`, each with the axes (member, column)."""
    columns = {name: np.full(limits.se.shape, np.nan) for name in COLUMNS}
    columns |= {name: np.array([outcome.estimates[name] for outcome in outcomes]) for name in ESTIMATORS}
    columns |= {"ml_se": limits.se, "ml_lb": limits.lb, "ml_ub": limits.ub}
    for row, outcome in enumerate(outcomes):
        if outcome.draws is None:
            continue
        with np.errstate(all="ignore"):
            found = diagnostics.measures(outcome.draws) | {"sd": outcome.draws.std((0, 1), ddof=1)}
            found["bayes_lb"], found["median"], found["bayes_ub"] = np.quantile(
                outcome.draws, [(1 - prob) / 2, 0.5, (1 + prob) / 2], axis=(0, 1)
            )
        for name, values in found.items():
            infinite = name in ("sd", "mcse_mean") and (outcome.orders <= 2) | np.isnan(
                outcome.estimates["bayes"]
            )
            columns[name][row] = np.where(infinite, np.nan, values)
    return columns
