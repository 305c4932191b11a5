"""Copies of a user's PyMC model: as it stands, and with flat priors."""

from collections.abc import Iterable
from contextlib import suppress

import pymc as pm
from pymc.model.transform.optimization import freeze_dims_and_data
from pytensor.graph import graph_replace

from bayesest.backends.pymc_variables import without_initial_values
from bayesest.core.arrays import Tensor, Tensors
from bayesest.core.threads import building_graphs
from bayesest.core.variables import Variable


class _FixedTransform(pm.distributions.transforms.Transform):
    """One variable's transform, for use on another. PyMC's read their limits from the variable's arguments."""

    name, ndim_supp = "unconstrained", 0

    def __init__(self, transform: pm.distributions.transforms.Transform, inputs: list[Tensor]) -> None:
        self.transform, self.inputs = transform, inputs

    @classmethod
    def of(cls, transform: object, rv: Tensor) -> "_FixedTransform | None":
        return transform and cls(transform, rv.owner.inputs)  # type: ignore[return-value]

    def forward(self, value: Tensor, *_: Tensor) -> Tensor:
        return self.transform.forward(value, *self.inputs)

    def backward(self, value: Tensor, *_: Tensor) -> Tensor:
        return self.transform.backward(value, *self.inputs)

    def log_jac_det(self, value: Tensor, *_: Tensor) -> Tensor:
        return self.transform.log_jac_det(value, *self.inputs)


def copied(model: pm.Model) -> pm.Model:
    """A copy with its own data, where PyMC can make one. It has no initial values, which PyMC cannot copy."""
    for prepared in (without_initial_values, lambda model: model):
        with suppress(Exception):  # Such as changed internals, or a model that PyMC refuses to copy.
            own = freeze_dims_and_data(prepared(model), dims=[], data=[])
            own.free_RVs.sort(key=lambda rv: model.free_RVs.index(model[rv.name]))  # Copying reorders them.
            return own
    return model


def _flat(source: pm.Model, variables: Iterable[Variable]) -> Tensors:
    """Within a model's context: flat variables with the transforms of the source's."""
    transforms = {
        v: _FixedTransform.of(source.rvs_to_transforms[source[v.name]], source[v.name]) for v in variables
    }
    return {v.name: pm.Flat(v.name, shape=v.shape, default_transform=own) for v, own in transforms.items()}


@building_graphs()
def with_density(source: pm.Model, variables: Iterable[Variable], values: Tensors, logp: Tensor) -> pm.Model:
    """The model of some of the source's variables whose log density is this graph of their `values`."""
    with pm.Model(model=None) as model:
        flat = {
            values[name]: values[name].type.filter_variable(x) for name, x in _flat(source, variables).items()
        }
        pm.Potential("logp", graph_replace(logp, flat, strict=False))
    return model


@building_graphs()
def with_flat_priors(source: pm.Model, variables: Iterable[Variable], likelihood: Iterable[str]) -> pm.Model:
    """The model whose mode is the ML estimate. `likelihood` names the observed variables and potentials to keep."""
    with pm.Model(model=None) as model:
        flat = {
            source[name]: source[name].type.filter_variable(x) for name, x in _flat(source, variables).items()
        }
        terms = [source[name] for name in likelihood]
        for old, new in zip(terms, graph_replace(terms, flat, strict=False), strict=True):
            if old in source.potentials:
                pm.Potential(old.name, new)
            else:
                model.register_rv(new, old.name, observed=source.rvs_to_values[old])
    return model
