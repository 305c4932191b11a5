"""One estimator's fit to a batch, kept for predicting."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from bayesest.builder.family import Family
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
    problem: Any
    """A family's. One with group effects has a single member, whose values include those."""
    values: Array | None
    """Packed, with the axes (member, draw, column). A mode is one draw. None if the predictive is exact."""
    reasons: Array
    exact: Array = False
    """Whether each member's mode fits its data exactly."""

    @classmethod
    def of(
        cls, problem: Any, estimator: str, rng: np.random.Generator, needs_draws: bool = False
    ) -> "Fitted":
        if estimator != "bayes" or not problem.width:
            found = estimate(problem, Settings((name := "ml" if estimator == "ml" else "map",)), rng)
            packed = found.values[name]
            if problem.latent and not found.reasons[name][0]:
                packed = problem.with_latent(packed, None, rng)
            return cls(problem, packed[:, None], found.reasons[name], found.exact)
        reasons = problem.existence().improper
        proper = np.flatnonzero(reasons == "")
        if not proper.size:
            return cls(problem, None, reasons)
        if not needs_draws and (known := problem.take(proper).closed_posterior()) and known.predictive:
            return cls(problem, None, reasons)
        found = estimate(problem, Settings(("bayes",), draws=DRAWS, chains=1), rng)
        draws = found.draws[:, 0]
        if found.latent is not None:
            draws = problem.with_latent(draws[0], found.latent, rng)[None]
        return cls(problem, draws, np.where(found.samplers == "none", found.reasons["bayes"], ""))

    def predictive(self, member: int) -> Predictive:
        family = self.problem.family
        if self.values is None:
            return Predictive(family, {}, self.problem.take(np.array([member])).closed_posterior())
        values = self.problem.unpack(self.values[member])
        return Predictive(family.limiting(values), values)

    def logpdf(self, member: int, new: Sample) -> Array:
        """The log predictive density of rows that are in the family's support, as they were observed."""
        problem = self.problem
        if problem.latent and self.values is not None and self.values.shape[1] == 1:
            new = replace(new, given=problem.unseen_as_new(new.given))
            problem = replace(problem, family=problem.averaged(self.values[member], new.given))
        if new.bounds or self.problem.latent:
            assert self.values is not None
            logs = pointwise_loglik(problem, new, self.values[member])
            return special.logsumexp(logs, axis=0) - np.log(len(logs))
        return self.predictive(member).evaluate("density", new, np.ones(new.rows, dtype=bool))

    def curves(self, new: Sample) -> Array:
        """A regression's mean, with the axes (member, row). NaN for a member with a reason."""
        problem, result = self.problem, np.full((self.problem.size, new.rows), np.nan)
        if not (found := np.flatnonzero(self.reasons == "")).size:
            return result
        if self.values is None:
            # The posterior of the coefficients is symmetric, and the mean is linear in them.
            known = problem.take(found).closed_posterior()
            assert known and known.marginals
            coef = known.marginals["coef"].median()
            result[found] = coef @ new.given["x"][0].T + new.given.get("offset", 0)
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
