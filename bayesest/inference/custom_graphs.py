"""The log densities of an arbitrary PyMC model, in the form that the optimiser and samplers take."""

import itertools
import math
from dataclasses import replace
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import IntervalTransform, LogOddsTransform, LogTransform
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.graph import ancestors, graph_replace

from bayesest.core.arrays import Array, Tensor
from bayesest.core.evaluator import Evaluator, rewritten
from bayesest.inference.coordinates import LOG_END, LOGIT_END
from bayesest.inference.target import Density, Target


def guarded(terms: list[Tensor]) -> list[Tensor]:
    """Log densities that are -inf for invalid parameters, in place of raising."""
    return rewritten(terms, local_check_parameter_to_ninf_switch)


def has_flat_prior(model: pm.Model) -> bool:
    return any(isinstance(rv.owner.op, pm.Flat.rv_type | pm.HalfFlat.rv_type) for rv in model.free_RVs)


class Graphs:
    """A model's three log densities, over its own unconstrained values in one vector."""

    def __init__(self, model: pm.Model, start: list[Array]) -> None:
        self.model, self.start = model, np.concatenate([np.ravel(x) for x in start]).astype(float)
        self.point = pt.tensor("point", shape=self.start.shape)
        edges = itertools.pairwise(np.cumsum([0, *map(np.size, start)]))
        self.spans = dict(zip(model.free_RVs, itertools.starmap(slice, edges), strict=True))
        self._swap, self.end = {}, np.empty(len(self.start))
        for (rv, span), x in zip(self.spans.items(), start, strict=True):
            value = model.rvs_to_values[rv]
            self._swap[value] = value.type.filter_variable(
                self.point[span].reshape(np.shape(x)).astype(value.dtype)
            )
            self.end[span] = _end(model.rvs_to_transforms[rv], rv)
        natural = graph_replace(model.replace_rvs_by_values(model.free_RVs), self._swap, strict=False)
        self.shapes = [np.shape(x) for x in Evaluator([self.point], natural)(self.start)]
        self.width = sum(map(math.prod, self.shapes))
        self._packed = pt.concatenate([x.ravel() for x in natural])

    def _target(self, logp: Tensor) -> Target:
        [logp] = graph_replace(guarded([logp]), self._swap, strict=False)
        density = Density(self.point, {}, logp, self._packed, vectorise=False)
        no_kinks = np.empty((1, len(self.end), 0))
        return Target(density, {}, -self.end[None], self.end[None], -self.end, self.end, no_kinks)

    @cached_property
    def likelihood(self) -> Target:
        return self._target(self.model.logp(self.model.observed_RVs + self.model.potentials, jacobian=False))

    @cached_property
    def posterior(self) -> Target:
        kinks = np.full(len(self.start), np.nan)
        for (rv, span), shape in zip(self.spans.items(), self.shapes, strict=True):
            if isinstance(rv.owner.op, pm.Laplace.rv_type) and self.model.rvs_to_transforms[rv] is None:
                centre = rv.owner.op.dist_params(rv.owner)[0]
                if self.spans.keys().isdisjoint(ancestors([centre])):
                    kinks[span] = np.broadcast_to(Evaluator([], [centre])()[0], shape).ravel()
        return replace(self._target(self.model.logp(jacobian=False)), kinks=kinks[None, :, None])

    @cached_property
    def sampling(self) -> Target:
        return self._target(self.model.logp(jacobian=True))

    @cached_property
    def dependent(self) -> list[str]:
        """The variables whose priors depend on others."""
        return [rv.name for rv in self.spans if not self.spans.keys().isdisjoint(ancestors(rv.owner.inputs))]


def _end(transform: object, rv: Tensor) -> float:
    """How far a coordinate goes before it stands for an end of its support."""
    if isinstance(transform, IntervalTransform):
        bounded = transform.get_a_and_b(rv.owner.inputs)[2:]
        return LOGIT_END if all(bounded) else LOG_END
    return {LogTransform: LOG_END, LogOddsTransform: LOGIT_END}.get(type(transform), np.inf)
