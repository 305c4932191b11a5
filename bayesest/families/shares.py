"""The likelihood of counts in several categories, and its conjugate Dirichlet prior."""

from abc import abstractmethod
from functools import partial
from typing import Any

import numpy as np
from scipy import special, stats

from bayesest.builder.boundary_paths import BoundaryPath, Limit
from bayesest.builder.family_problem import FamilyProblem
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.options import Settings
from bayesest.core.parameter import SIMPLEX, Parameter
from bayesest.core.prior import FLAT, Priors
from bayesest.families.base import Distribution
from bayesest.families.bernoulli import Bernoulli
from bayesest.families.special import xlogy
from bayesest.inference.estimate import estimate
from bayesest.inference.intervals import intervals
from bayesest.inference.inversion import invert
from bayesest.inference.problem import Intervals, Posterior, Uniforms
from bayesest.priors.spellings import named


class Shares(Distribution):
    """A family whose statistics are the ``totals`` of its categories, and a ``constant``."""

    parameters = (Parameter("p", SIMPLEX, ("category",), endpoints=(0, 1)),)
    discrete, univariate = True, False

    @abstractmethod
    def predictive(self, concentration: Array, given: Arrays) -> Any:
        """The predictive distribution under a Dirichlet posterior."""

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        return xlogy(stats["totals"], values["p"]).sum() + stats["constant"]

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        concentration = self._dirichlet(stats, priors)
        return [{"p": concentration / concentration.sum(1, keepdims=True)}]

    def jeffreys(self, priors: Priors, names: list[str], shapes: dict[str, tuple]) -> Priors:
        return {"p": named("Dirichlet", np.full(shapes["p"], 0.5))}

    def _dirichlet(self, stats: Arrays, priors: Priors) -> Array:
        return stats["totals"] + priors["p"].args.get("a", 1)

    def boundary_paths(self, stats: Arrays, priors: Priors) -> list[BoundaryPath]:
        """The prior's power is counted here, because each share has its own."""
        if priors["p"].is_known:
            return []
        power = 1 - self._dirichlet(stats, priors)
        cause = "A category was never seen, and its Dirichlet prior is below 1"
        return [BoundaryPath((Limit("settles", "p", at=0.0),), power.max(1), cause, end="reachable")]

    def prior_sizes(self, stats: Arrays, priors: Priors) -> Arrays:
        return {"p": np.sum(priors["p"].args.get("a", np.nan))}

    def mode(self, stats: Arrays, priors: Priors) -> Arrays:
        excess = self._dirichlet(stats, priors) - 1
        return {"p": excess / excess.sum(1, keepdims=True)}

    def posterior(self, statistics: Arrays, priors: Priors) -> Posterior:
        concentration = self._dirichlet(statistics, priors)

        def draw(uniforms: Uniforms) -> Arrays:
            gammas = invert(partial(special.gammaincinv, concentration), uniforms(concentration.shape[1]))
            return {"p": gammas / gammas.sum(-1, keepdims=True)}

        marginal = stats.beta(concentration, concentration.sum(1, keepdims=True) - concentration)
        alpha = concentration[0]

        def logpdf(values: Arrays) -> Array:
            constant = special.gammaln(alpha.sum()) - special.gammaln(alpha).sum()
            return constant + special.xlogy(alpha - 1, values["p"]).sum(1)

        return Posterior(draw, {"p": marginal}, lambda given: self.predictive(alpha, given), logpdf=logpdf)

    def joint_profile(self, stats: Arrays, priors: Priors, index: int, grid: Array) -> Array:
        totals = stats["totals"][0]
        return special.xlogy(totals[index], grid) + special.xlog1py(totals.sum() - totals[index], -grid)

    def intervals(self, stats: Arrays, priors: Priors, ml: Arrays, prob: float) -> dict[str, Intervals]:
        """One share's profile likelihood is that of its category against the rest."""
        totals = stats["totals"]
        return {"p": share_intervals(totals, totals.sum(1, keepdims=True) - totals, prob)}


def share_intervals(ones: Array, rest: Array, prob: float) -> Intervals:
    """Those of a Bernoulli's probability, for each pair of counts."""
    two = {"successes": ones.ravel(), "failures": rest.ravel(), "constant": np.zeros(1)}
    problem = FamilyProblem(Bernoulli(), two | {"count": (ones + rest).ravel()}, {"p": FLAT}, {})
    found = intervals(problem, estimate(problem, Settings(("ml",)), np.random.default_rng(0)), prob)
    return Intervals(*(each.reshape(ones.shape) for each in found))
