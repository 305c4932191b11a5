"""A user's model with its effects integrated out."""

import copy
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesest.backends.batched import Batched
from bayesest.core.arrays import Array, Tensor
from bayesest.core.errors import listed
from bayesest.core.threads import building_graphs
from bayesest.inference.coordinates import Coordinates
from bayesest.inference.latent.integrand import Integrand
from bayesest.inference.latent.model_effects import ModelEffects
from bayesest.inference.model_copies import with_density
from bayesest.inference.model_problem import ModelProblem
from bayesest.priors.correlation import pairs_of

MAX_EFFECTS, MAX_PROBED, MAX_WORK = 3_000, 10**8, 10**8
"""The most effects, the most of them times rows, and the most numbers in one Newton step."""


class MarginalProblem(ModelProblem):
    """Its variables are the others. Its likelihood is the integral over the `latent` ones of theirs and the data's."""

    @building_graphs()
    def __init__(self, joint: ModelProblem, latent: list[str]) -> None:
        integrand = Integrand(joint, latent)
        vars(self).update(joint.essentials(), _estimated=[v.name for v in integrand.parameters])
        self.own = np.concatenate(
            [np.arange(joint.width)[joint.columns[v.name]] for v in integrand.parameters]
        )
        """Its columns among the joint problem's."""
        coordinates = Coordinates(joint, sampling=True)
        moves = np.random.default_rng(0).uniform(-0.5, 0.5, (2, joint.dimension))
        probes = coordinates.target().values_at(
            np.nan_to_num(coordinates.of(joint.pack(joint.start))) + moves
        )
        self._effects = ModelEffects(integrand, probes[:, self.own])
        graph = self._graph = copy.copy(joint.graph)
        vector = pt.concatenate(
            [graph.values[v.name].astype("float64").ravel() for v in integrand.parameters]
        )
        graph.cache, graph.log_likelihoods = {}, {"marginal": Batched(self._effects.loglik)(vector)}
        graph.log_priors = {name: term for name, term in graph.log_priors.items() if name not in latent}

    @property
    def latent(self) -> ModelEffects:
        return self._effects

    @property
    def terms_of_data(self) -> list[Tensor]:
        return self._effects.integrand.problem.terms_of_data

    def cheap_loglik(self, packed: Array) -> Array:
        return self._effects.integrand_at(packed)

    @property
    def edge_hint(self) -> str:
        return (
            " If the model has a corner or a jump in its effects, they cannot be integrated out accurately."
        )

    @property
    def log_gaps(self) -> Array:
        """The diagonal of an ``LKJCholeskyCov`` closes where the covariance is singular, as an ML estimate may be."""
        gaps = super().log_gaps
        for name, at in self.columns.items():
            if getattr(self._model.rvs_to_transforms[self._model[name]], "name", "") == "cholesky-cov-packed":
                size = pairs_of(at.stop - at.start).max()
                gaps[at] = np.equal(*np.tril_indices(size))
        return gaps

    def too_large(self) -> str:
        """Why the effects are not integrated out after all, if so."""
        effects = self._effects
        few = effects.integrand.size <= MAX_EFFECTS and effects.integrand.size * effects.count <= MAX_PROBED
        if few and effects.blocks.cost * 2 * self.dimension <= MAX_WORK:
            return ""
        return (
            f"The {effects.integrand.size:,} effects in {listed(effects.integrand.latent)} are too many, or too "
            "entangled, to integrate out of your own model. "
            "Write it as a formula with group terms, or use the Bayes estimate."
        )

    @cached_property
    def model(self) -> pm.Model:
        priors = [
            self.graph.log_priors[name]
            for name in self.graph.log_priors
            if name in self.columns or name not in self.graph.values
        ]
        terms = [*self.graph.log_likelihoods.values(), *(() if self.is_flat else priors)]
        return with_density(self._model, self.variables, self.graph.values, self.graph.total(terms))

    @property
    def observations(self) -> Array:
        """No scale can collapse onto one of them, since the effects blur each."""
        return np.empty(0)
