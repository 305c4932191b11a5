"""One estimator's fit to a batch, kept for predicting."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesest.builder.family import Family
from bayesest.builder.family_problem import FamilyProblem
from bayesest.builder.observation import arguments
from bayesest.builder.predictive import Predictive
from bayesest.core.arrays import Array, Arrays, chunks
from bayesest.core.options import Settings
from bayesest.core.sample import Sample
from bayesest.inference.estimate import estimate
from bayesest.results.export import pointwise_loglik

DRAWS = 1000
"""How many posterior draws stand in for a predictive distribution that has no closed form."""


@dataclass(frozen=True)
class Fitted:
    problem: FamilyProblem
    values: Array | None
    """Packed, with the axes (member, draw, column). A mode is one draw. None if the predictive is exact."""
    reasons: Array
    exact: Array = False
    """Whether each member's mode fits its data exactly."""

    @classmethod
    def of(
        cls, problem: FamilyProblem, estimator: str, rng: np.random.Generator, needs_draws: bool = False
    ) -> "Fitted":
        if estimator != "bayes" or not problem.width:
            found = estimate(problem, Settings((name := "ml" if estimator == "ml" else "map",)), rng)
            return cls(problem, found.values[name][:, None], found.reasons[name], found.exact)
        reasons = problem.existence().improper
        proper = np.flatnonzero(reasons == "")
        if not proper.size:
            return cls(problem, None, reasons)
        if not needs_draws and (known := problem.take(proper).closed_posterior()) and known.predictive:
            return cls(problem, None, reasons)
        found = estimate(problem, Settings(("bayes",), draws=DRAWS, chains=1), rng)
        return cls(problem, found.draws[:, 0], np.where(found.samplers == "none", found.reasons["bayes"], ""))

    def predictive(self, member: int) -> Predictive:
        family = self.problem.family
        if self.values is None:
            return Predictive(family, {}, self.problem.take(np.array([member])).closed_posterior())
        values = self.problem.unpack(self.values[member])
        return Predictive(family.limiting(values), values)

    def logpdf(self, member: int, new: Sample) -> Array:
        """The log predictive density of rows that are in the family's support, as they were observed."""
        if new.bounds:
            assert self.values is not None
            logs = pointwise_loglik(self.problem, new, self.values[member])
            return special.logsumexp(logs, axis=0) - np.log(len(logs))
        return self.predictive(member).evaluate("density", new, np.ones(new.rows, dtype=bool))

    def curves(self, new: Sample) -> Array:
        """A regression's mean, with the axes (member, row). NaN for a member with a reason."""
        problem, result = self.problem, np.full((self.problem.size, new.rows), np.nan)
        if not (found := np.flatnonzero(self.reasons == "")).size:
            return result
        if (
            self.values is None
        ):  # The posterior of the coefficients is symmetric, and the mean linear in them.
            known = problem.take(found).closed_posterior()
            assert known and known.marginals
            result[found] = known.marginals["coef"].median() @ new.given["x"][0].T + new.given.get(
                "offset", 0
            )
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
