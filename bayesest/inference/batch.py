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
    """By estimator, why each member lacks some estimate, or an empty string."""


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
        posteriors, reasons["bayes"] = _bayes(problem, rng, prob)
        columns |= posteriors
    return Estimates(columns, reasons)


def _bayes(problem: Problem, rng: np.random.Generator, prob: float) -> tuple[Arrays, Array]:
    """Every proper posterior has its intervals, and whichever of its moments are finite."""
    verdict = judge(problem)
    reasons, orders = verdict.no_bayes, verdict.orders
    result = np.full((problem.size, len(SUMMARY), problem.width), np.nan)
    if (rows := np.flatnonzero(verdict.improper == "")).size:
        found = posterior.summaries(problem.take(rows), rng, prob)
        result[rows], reasons[rows] = (
            found.result,
            np.where(found.reasons == "", reasons[rows], found.reasons),
        )
        if found.orders is not None:
            orders[rows] = np.minimum(orders[rows], found.orders)
    for row in np.flatnonzero((reasons == "") & (orders <= 1).any(1)):
        reasons[row] = posterior.undecided(problem, orders[row])
    columns = dict(zip(SUMMARY, result.swapaxes(0, 1), strict=True))
    for name, order in (("bayes", 1), ("sd", 2), ("mcse_mean", 2)):
        columns[name][orders <= order] = np.nan
    return columns, reasons
