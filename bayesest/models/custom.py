"""The three estimates for a user's own PyMC model."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm

from bayesest.core.errors import ModelError, listed
from bayesest.core.foreign_options import checks_options
from bayesest.core.options import (
    ESTIMATORS,
    Seed,
    Settings,
    generator_for,
    probability,
    seed_of,
    whole,
    within_memory,
)
from bayesest.core.threads import few_threads
from bayesest.inference.estimate import estimate
from bayesest.inference.estimates import Estimates
from bayesest.inference.latent import hierarchy
from bayesest.inference.latent.marginal_problem import MarginalProblem
from bayesest.inference.model_problem import ModelProblem
from bayesest.inference.posterior import posterior
from bayesest.inference.progress import clock
from bayesest.models.custom_jeffreys import with_jeffreys
from bayesest.models.simulation import packed_truth, stated
from bayesest.priors.reference import is_jeffreys
from bayesest.results import model_simulation
from bayesest.results.fit import Fit
from bayesest.results.marginal_record import MarginalRecord, with_effects
from bayesest.results.model_record import ModelRecord
from bayesest.results.model_tails import prior_orders
from bayesest.results.prior_predictive import Observed, PriorPredictive


def from_pymc(
    model: pm.Model,
    *,
    latent: Iterable[str] | None = None,
    potentials: Mapping[str, str] | None = None,
    prior: str | None = None,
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
    prior : "Jeffreys", optional
        Takes the place of the model's own priors, of which only the supports are kept.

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
    if prior is not None:
        if not is_jeffreys(prior):
            raise ModelError(
                'The prior= of from_pymc takes only "Jeffreys". Write other priors into the model.'
            )
        model = with_jeffreys(from_pymc(model, potentials=potentials).problem)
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
        return [
            name
            for name in super().__dir__()
            if name in ("fit", "simulate", "prior_predictive") or name.startswith("_")
        ]

    def wrapping(self, model: pm.Model) -> "WrappedModel":
        """Another model, wrapped with the same options."""
        return WrappedModel(model, self.latent, self.potentials)

    def _check_rows(self, n: int | None) -> None:
        if n is not None and {whole("n", n)} != {
            (*np.shape(x), 1)[0] for x in self.problem.observed.values()
        }:
            raise ModelError(
                "A PyMC model has its own number of rows. Leave n out, or give new pm.Data in design=."
            )

    def simulate(
        self, n: int | None = None, truth: Any = "prior", design: Any = None, random_seed: Seed = None
    ) -> Any:
        """The observed variable's simulated values, or a dict of them if there are several.

        `design` gives new values of ``pm.Data``. A variable that `truth` leaves out is drawn from its prior.
        """
        self._check_rows(None if design is not None else n)
        truth, variables, rng = (
            stated(truth),
            self.problem.variables,
            np.random.default_rng(seed_of(random_seed)),
        )
        if truth is None:
            packed = model_simulation.prior_draws(self.problem, 1, rng)
        else:
            variables = [v for v in variables if not truth.keys().isdisjoint([v.name, *v.scalar_names])]
            packed = packed_truth(variables, truth)[None]
        data = model_simulation.simulated(self.problem, variables, packed, design, rng)
        return {name: x[0] for name, x in data.items()} if len(data) > 1 else next(iter(data.values()))[0]

    def prior_predictive(
        self,
        n: int | None = None,
        design: Any = None,
        *,
        draws: int = 1000,
        ci_prob: float = 0.95,
        random_seed: Seed = None,
    ) -> PriorPredictive:
        """What the priors expect of the observed variables. The arguments are those of a family's."""
        self._check_rows(None if design is not None else n)
        problem, prob, rng = (
            self.problem,
            probability("ci_prob", ci_prob),
            np.random.default_rng(seed := seed_of(random_seed)),
        )
        packed = model_simulation.prior_draws(problem, whole("draws", draws, 4), rng)
        data = model_simulation.simulated(problem, problem.variables, packed, design, rng)
        found = prior_orders(problem, packed, design)
        observed = [
            Observed(name, x, x.dtype.kind != "f", order=found[name][0], sd_order=found[name][1])
            for name, x in data.items()
        ]
        tails = np.array([geometry.tail for geometry in problem.geometries])
        # A prior that no family could have has the geometry of a flat one.
        [orders] = np.where(tails > 1, tails - 1, problem.pack({name: x[0] for name, x in found.items()}))
        return PriorPredictive(self, problem.variables, packed, observed, prob, seed, orders)

    @checks_options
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
        with few_threads(problem.dimension), np.errstate(all="ignore"), clock("Fitting", progressbar):
            record = self.record(settings, rng)
        return Fit.announced(record)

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
