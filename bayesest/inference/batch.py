"""The batch path: the three estimates for many data sets at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesest.core.arrays import Array, Arrays
from bayesest.inference import posterior
from bayesest.inference.draws import SUMMARY
from bayesest.inference.existence import judge
from bayesest.inference.intervals import errors
from bayesest.inference.modes import maximum_likelihood, modes
from bayesest.inference.problem import Problem


@dataclass(frozen=True)
class Estimates:
    columns: Arrays
    """Packed values under the names of a summary's columns, with the axes (member, column)."""
    reasons: dict[str, Array]
    """By estimator, why each member has no estimate, or an empty string."""


def estimate(problem: Problem, estimators: Sequence[str], rng: np.random.Generator, prob: float) -> Estimates:
    """Each estimator asked for, with its interval."""
    columns: Arrays = {}
    reasons: Arrays = {}
    if "ml" in estimators:
        ml = maximum_likelihood(problem)
        columns |= dict(
            zip(("ml", "ml_se", "ml_lb", "ml_ub"), (ml.values, *errors(problem, ml, prob)), strict=True)
        )
        reasons["ml"] = ml.reasons
    if "map" in estimators:
        mode = modes(problem)
        columns["map"], reasons["map"] = mode.values, mode.reasons
    if "bayes" in estimators:
        verdict = judge(problem)
        reasons["bayes"] = verdict.no_bayes
        result = np.full((problem.size, len(SUMMARY), problem.width), np.nan)
        if (rows := np.flatnonzero(reasons["bayes"] == "")).size:
            found = posterior.summaries(problem.take(rows), rng, prob)
            result[rows], reasons["bayes"][rows] = found.result, found.reasons
        columns |= dict(zip(SUMMARY, result.swapaxes(0, 1), strict=True))
        columns["sd"][verdict.orders <= 2] = np.nan
    return Estimates(columns, reasons)
