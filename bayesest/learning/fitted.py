"""One estimator's fit to a batch, kept for predicting."""

from dataclasses import dataclass

import numpy as np

from bayesest.core.arrays import Array, Arrays, chunks
from bayesest.core.family import Family
from bayesest.core.sample import Sample
from bayesest.inference import posterior
from bayesest.inference.existence import judge
from bayesest.inference.modes import maximum_likelihood, modes
from bayesest.inference.observation import arguments
from bayesest.inference.predictive import Predictive
from bayesest.inference.problem import Problem

DRAWS = 1000
"""How many posterior draws stand in for a predictive distribution that has no closed form."""


@dataclass(frozen=True)
class Fitted:
    problem: Problem
    values: Array | None
    """Packed, with the axes (member, draw, column). A mode is one draw. None if the predictive is exact."""
    reasons: Array
    exact: Array = False
    """Whether each member's mode fits its data exactly."""

    @classmethod
    def of(cls, problem: Problem, estimator: str, rng: np.random.Generator) -> "Fitted":
        if estimator != "bayes" or not problem.width:
            mode = (maximum_likelihood if estimator == "ml" else modes)(problem)
            return cls(problem, mode.values[:, None], mode.reasons, mode.exact)
        reasons = judge(problem).improper
        if not (rows := np.flatnonzero(reasons == "")).size:
            return cls(problem, None, reasons)
        if (known := posterior.closed_form(problem.take(rows))) and known.predictive:
            return cls(problem, None, reasons)
        values = np.full((problem.size, DRAWS, problem.width), np.nan)
        drawn = posterior.draw(problem.take(rows), rng, DRAWS)
        values[rows], reasons[rows] = drawn.result, drawn.reasons
        return cls(problem, values, reasons)

    def predictive(self, member: int) -> Predictive:
        family = self.problem.family
        if self.values is None:
            return Predictive(family, {}, posterior.closed_form(self.problem.take(np.array([member]))))
        values = self.problem.unpack(self.values[member])
        return Predictive(family.limiting(values), values)

    def logpdf(self, member: int, new: Sample) -> Array:
        """The log predictive density of rows that are in the family's support."""
        return self.predictive(member).evaluate("density", new, np.ones(new.rows, dtype=bool))

    def curves(self, new: Sample) -> Array:
        """A regression's mean, with the axes (member, row). NaN for a member with a reason."""
        problem, result = self.problem, np.full((self.problem.size, new.rows), np.nan)
        if not (found := np.flatnonzero(self.reasons == "")).size:
            return result
        if (
            self.values is None
        ):  # The posterior of the coefficients is symmetric, and the mean linear in them.
            known = posterior.closed_form(problem.take(found))
            assert known and known.marginals
            result[found] = known.marginals["coef"].median() @ new.given["x"][0].T
        elif self.values.shape[1] == 1 or not getattr(problem.family, "curved", False):
            result[found] = _means(problem.family, problem.unpack(self.values[found].mean(1)), new)
        else:
            for member in found:
                values = problem.unpack(self.values[member])
                for rows in chunks(new.rows, DRAWS, 2**20):
                    result[member, rows] = _means(problem.family, values, new.select(rows)).mean(0)
        return result


def _means(family: Family, values: Arrays, new: Sample) -> Array:
    return family.moments(arguments(family, values, new.given))[0]
