"""Read a PyMC distribution as a prior."""

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, graph_inputs
from pytensor.tensor.random.type import RandomGeneratorType

from bayesest.backends import pymc_variables
from bayesest.backends.evaluator import Evaluator
from bayesest.core.arrays import Array, Tensor
from bayesest.core.errors import ModelError
from bayesest.core.prior import Prior
from bayesest.priors.catalogue import CATALOGUE
from bayesest.priors.records import NESTED, records_of, stacked, whole


def from_pymc(variable: Tensor) -> Prior:
    records = _pymc_records(variable)
    return whole(records.reshape(()) if records.shape == (1,) else records)


def _pymc_records(variable: Tensor) -> Array:
    if (name := pymc_variables.name_among(CATALOGUE, variable)) is None:
        what = variable.owner.op if variable.owner else variable
        raise ModelError(
            f"{what} cannot be a prior here. Use one of PyMC's continuous distributions, "
            "as in pm.Normal.dist(0, 1), or write the whole model in PyMC and use be.from_pymc."
        )
    given = {}
    for key, tensor in zip(CATALOGUE[name].inputs.split(), pymc_variables.arguments(variable), strict=True):
        if key in NESTED:
            parts = [_pymc_records(component) for component in tensor]
            given[key] = stacked(parts) if len(parts) > 1 else parts[0]
        elif key.startswith("1/"):
            given[key[2:]] = np.vectorize(lambda x: float(f"{1 / x:.15g}") if x else np.inf)(
                _constant(tensor)
            )
        else:
            given[key] = _constant(tensor)
    given.pop("_", None)
    records = records_of(name, given)
    shape = variable.type.shape[: variable.ndim - CATALOGUE[name].ndim]
    if None in shape:
        shape = tuple(map(int, value_of(variable.shape)[: len(shape)]))
    try:
        return np.broadcast_to(records, shape)
    except ValueError:
        raise ModelError(f"The arguments of this {name} do not fit its shape, {shape}.") from None


def _constant(tensor: Tensor) -> Array:
    for variable in graph_inputs([tensor]):
        if isinstance(variable.type, RandomGeneratorType) or not isinstance(
            variable, Constant | SharedVariable
        ):
            raise ModelError(
                "A prior's arguments must be numbers. For a hierarchical model, use be.from_pymc."
            )
    return value_of(tensor)


def value_of(tensor: Tensor) -> Array:
    shared = [variable for variable in graph_inputs([tensor]) if isinstance(variable, SharedVariable)]
    return np.array(
        Evaluator(shared, [tensor])(*(variable.get_value() for variable in shared))[0], dtype=float
    )
