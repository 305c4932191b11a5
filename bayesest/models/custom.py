"""The three estimates for a user's own PyMC model."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
import pymc as pm

from bayesest.core.errors import ModelError, listed
from bayesest.core.options import ESTIMATORS, Seed, Settings, generator_for, within_memory
from bayesest.core.threads import few_threads
from bayesest.inference.estimate import estimate
from bayesest.inference.estimates import Estimates
from bayesest.inference.latent import hierarchy
from bayesest.inference.latent.marginal_problem import MarginalProblem
from bayesest.inference.model_problem import ModelProblem
from bayesest.inference.posterior import posterior
from bayesest.results.fit import Fit
from bayesest.results.marginal_record import MarginalRecord, with_effects
from bayesest.results.model_record import ModelRecord


def from_pymc(
    model: pm.Model, *, latent: Iterable[str] | None = None, potentials: Mapping[str, str] | None = None
) -> "WrappedModel":
    """Wrap a PyMC model, with its data, so that it can be fitted. The model is left untouched.

    Parameters
    ----------
    model : pm.Model
    latent : list of str, optional
        The variables that ML and MAP integrate out. By default they are any imputed values, and the effects of a
        centred or non-centred hierarchy.
    potentials : dict, optional
        ``"prior"`` or ``"likelihood"`` by the name of a ``pm.Potential``. One that reads an array of data
        is likelihood unless it is named here. One that reads none leaves ML undefined until it is.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model() as model:
    ...     mu = pm.Normal("mu", 0, 1)
    ...     _ = pm.Normal("y", mu, 1, observed=[1.0, 2.0, 6.0])
    >>> fit = be.from_pymc(model).fit(estimators=["ml", "map"])
    >>> round(fit.ml["mu"], 8), round(fit.map["mu"], 8)
    (3.0, 2.25)
    """
    return WrappedModel(model, latent, potentials)


class WrappedModel:
    """A PyMC model as it stood when it was wrapped."""

    def __init__(
        self, model: pm.Model, latent: Iterable[str] | None, potentials: Mapping[str, str] | None
    ) -> None:
        if (
            not isinstance(model, pm.Model)
            or not model.free_RVs
            or not (model.observed_RVs or model.potentials)
        ):
            raise ModelError("from_pymc needs a pm.Model with free variables and observed data.")
        self.problem, self.potentials = ModelProblem(model, potentials), potentials
        self.latent = None if latent is None else hierarchy.checked(self.problem, latent)

    @cached_property
    def marginal(self) -> MarginalProblem | None:
        """The problem with its effects integrated out, if it has any."""
        with np.errstate(all="ignore"):
            latent = hierarchy.found_in(self.problem) if self.latent is None else self.latent
            return MarginalProblem(self.problem, latent) if latent else None

    def __repr__(self) -> str:
        return f"PyMC model of {listed(self.problem.graph.log_likelihoods)}"

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if name == "fit" or name.startswith("_")]

    def wrapping(self, model: pm.Model) -> "WrappedModel":
        """Another model, wrapped with the same options."""
        return WrappedModel(model, self.latent, self.potentials)

    def fit(
        self,
        *,
        estimators: Iterable[str] = ESTIMATORS,
        sampler: str = "auto",
        draws: int = 1000,
        chains: int = 4,
        ci_prob: float = 0.95,
        target_accept: float | None = None,
        random_seed: Seed = None,
        progressbar: bool = True,
    ) -> Fit:
        """Estimate the free variables. The arguments are those of a family's ``fit``."""
        settings = Settings.of(
            estimators, sampler, draws, chains, ci_prob, target_accept, random_seed, progressbar, alone=True
        )
        problem = self.problem
        within_memory("The posterior draws", settings.size * problem.width, "Ask for fewer draws or chains.")
        # Data may sit anywhere in a model's graph, but they all leave their mark on its log-likelihood.
        rng = generator_for(
            settings.random_seed, problem.observations, problem.loglik(problem.pack(problem.start))
        )
        with few_threads(problem.dimension), np.errstate(all="ignore"):
            return Fit.announced(self.record(settings, rng))

    def record(self, settings: Settings, rng: np.random.Generator) -> ModelRecord:
        problem, marginal = self.problem, self.marginal
        if marginal is None:
            return ModelRecord.of(self, problem, estimate(problem, settings, rng).member(0), settings)
        if reason := marginal.too_large():
            found = Estimates.empty(1, problem.width)
            found.reasons |= {name: np.array([reason]) for name in settings.estimators}
        else:
            found = with_effects(marginal, estimate(marginal, settings, rng).member(0))
        is_proper = all(prior is None or prior.is_proper for prior in marginal.priors.values())
        if "bayes" in settings.estimators and found.draws is None and (reason or is_proper):
            found.record_posterior(posterior(problem, settings, rng), settings)  # As the model was written.
            found = found.member(0)
        if reason:
            return ModelRecord.of(self, problem, found, settings)
        return MarginalRecord.of(self, problem, found, settings, marginal=marginal)
