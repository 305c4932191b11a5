"""What inference reads from a ``pm.Model``: its log densities, as graphs of its free variables' values."""

import copy
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob import conditional_logp
from pymc.logprob.transforms import IntervalTransform, LogOddsTransform, LogTransform, Transform
from pytensor.compile import SharedVariable
from pytensor.graph import ancestors, graph_inputs, graph_replace, rewrite_graph
from pytensor.tensor.random.type import RandomGeneratorType

from bayesest.backends.evaluator import guarded, unchecked
from bayesest.core.arrays import Tensor

TRANSFORM_ENDS = {"log": (0, np.inf), "logodds": (0, 1), "circular": (-np.pi, np.pi)}
"""The range of a variable under each of PyMC's transforms that has fixed ends."""


class JointTransform(NamedTuple):
    """PyMC's map to a variable whose elements constrain each other, or whose limits depend on others."""

    unconstrained: Tensor
    """The input of the next two graphs."""
    backward: Tensor
    log_jacobian: Tensor
    forward: Tensor


class ModelGraph:
    """The inputs of these graphs are `values`, untransformed, and `data`.

    Parameters
    ----------
    model : pm.Model
    batched : bool
        Whether its ``pm.Data`` become the inputs `data`. Otherwise they are frozen as they stand.
    prior_potentials : collection of str
        The potentials that belong to the prior. The others belong to the likelihood.
    """

    def __init__(self, model: pm.Model, batched: bool, prior_potentials: Collection[str] = ()) -> None:
        self.check_bounds = model.check_bounds
        self.values = {rv.name: _tensor_like(rv) for rv in model.free_RVs}
        self.data = {x.name: _tensor_like(x) for x in model.data_vars} if batched else {}
        self.cache: dict[Any, Any] = {}
        """What has been built from these graphs."""
        own = {rv: rv.type.filter_variable(self.values[rv.name]) for rv in model.free_RVs}
        self._replacements = own | {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
        placeholders = {rv: rv.type() for rv in model.free_RVs}
        logps = conditional_logp(self._replacements | placeholders, warn_rvs=False)
        by_name = {rv.name: logps[value] for rv, value in (self._replacements | placeholders).items()}
        self._replacements |= {placeholders[rv]: own[rv] for rv in model.free_RVs}

        terms = by_name | {potential.name: potential for potential in model.potentials}
        terms = dict(zip(terms, self.of(list(terms.values())), strict=True))
        self.log_priors = {name: terms.pop(name) for name in (*self.values, *prior_potentials)}
        self.log_likelihoods = terms
        self.transforms = {
            rv.name: self._joint(rv, transform, model.rvs_to_values[rv])
            for rv in model.free_RVs
            if (transform := model.rvs_to_transforms[rv]) and not _is_elementwise(rv, transform, model)
        }

    def __getstate__(self) -> dict[str, Any]:
        """Compiled code is built again when it is needed."""
        return vars(self) | {"cache": {}}

    def of(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        """Variables of the model as plain tensors of `values` and `data`."""
        outputs = graph_replace(list(outputs), self._replacements, strict=False)
        shared = {
            x: self.data[x.name] if x.name in self.data else x.type.make_constant(x.get_value())
            for x in graph_inputs(outputs)
            if isinstance(x, SharedVariable) and not isinstance(x.type, RandomGeneratorType)
        }
        outputs = graph_replace(outputs, shared) if shared else outputs
        if any(hasattr(x.type, "dims") for x in ancestors(outputs)):  # A model written with pymc.dims.
            outputs = [pt.as_tensor(x, allow_xtensor_conversion=True) for x in outputs]
            outputs = list(rewrite_graph(outputs, include=("lower_xtensor",)))
        return list(outputs)

    def total(self, terms: Sequence[Tensor]) -> Tensor:
        """The sum of log densities, which is -inf for invalid parameters if the model checks for them."""
        total = sum((term.sum() for term in terms), pt.constant(0.0, dtype="float64"))
        return (guarded if self.check_bounds else unchecked)([total])[0]

    def without_priors(self, elements: Mapping[str, list[bool]]) -> "ModelGraph":
        """With flat priors on the marked elements of some variables."""
        kept = {
            name: pt.constant(0.0) if all(flat) else pt.switch(np.array(flat), 0, self.log_priors[name])
            for name, flat in elements.items()
        }
        graph = copy.copy(self)
        graph.cache, graph.log_priors = {}, self.log_priors | kept
        return graph

    def parents(self, outputs: Sequence[Tensor]) -> list[str]:
        """The free variables that these graphs read."""
        read = set(graph_inputs(outputs))
        return [name for name, value in self.values.items() if value in read]

    def prior_parents(self, name: str) -> set[str]:
        """The other free variables on which one's prior depends."""
        return set(self.parents([self.log_priors[name]])) - {name}

    def _joint(self, rv: Tensor, transform: Transform, value: Tensor) -> JointTransform:
        unconstrained, inputs = _tensor_like(value), rv.owner.inputs
        typed = value.type.filter_variable(unconstrained)
        maps = [
            transform.backward(typed, *inputs),
            transform.log_jac_det(typed, *inputs).sum(),
            transform.forward(self._replacements[rv], *inputs),
        ]
        return JointTransform(unconstrained, *self.of(maps))


def _tensor_like(variable: Tensor) -> Tensor:
    return pt.tensor(variable.name, shape=variable.type.shape, dtype=variable.dtype)


def _is_elementwise(rv: Tensor, transform: Transform, model: pm.Model) -> bool:
    """Whether a transform only takes each element off an interval with fixed ends."""
    if isinstance(transform, IntervalTransform):
        ends = [pt.as_tensor(end) for end in transform.get_a_and_b(rv.owner.inputs)[:2]]
        return set(model.free_RVs).isdisjoint(ancestors(ends))
    return isinstance(transform, LogTransform | LogOddsTransform) or transform.name in TRANSFORM_ENDS
