"""An observation's density, CDF and simulation, all derived from the family's PyMC distribution.

Arguments have the axes (draw, row, ...), either of which may have length one.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import Literal

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph import graph_inputs, vectorize_graph
from pytensor.tensor.random.op import RandomVariable

from bayesest.backends.evaluator import Evaluator, sampler, symbol, unchecked
from bayesest.builder import incomplete
from bayesest.builder.family import Family
from bayesest.core.arrays import Array, Arrays, Tensors, chunks
from bayesest.core.cache import compiled
from bayesest.core.sample import Sample


class WithEffects(Family):
    """A regression whose values include the effects of groups."""

    @abstractmethod
    def conditioned(self, values: Arrays, given: Arrays) -> tuple[Arrays, Arrays]:
        """What `predictor` reads, with the effects moved from the values to what the rows are given."""


def _cached[T](task: str, family: Family, arrays: Arrays, build: Callable[[Tensors], T]) -> T:
    key = (task, family.structure, *((name, np.ndim(array)) for name, array in arrays.items()))
    return compiled(
        key, lambda: build({name: symbol(name, np.ndim(array)) for name, array in arrays.items()})
    )


def arguments(family: Family, values: Arrays, given: Arrays) -> Arrays:
    """The distribution's arguments, for values with a leading draw axis.

    `given` is of one data set, or of one for each draw.
    """
    if isinstance(family, WithEffects):
        values, given = family.conditioned(values, given)
    batched = [*values, *(name for name, array in given.items() if len(array) > 1)]
    arrays = values | {name: array if name in batched else array[0] for name, array in given.items()}

    def build(inputs: Tensors) -> tuple[list[str], list[str], Evaluator]:
        one = {name: symbol(name, inputs[name].ndim - 1) for name in batched}
        found = family.predictor({name: one[name] for name in values}, inputs | one)
        many = (
            vectorize_graph(list(found.values()), {one[name]: inputs[name] for name in batched})
            if found
            else []
        )
        read = set(graph_inputs(found.values()))
        coefficients = [name for name, x in one.items() if x.ndim and x in read]
        return list(found), coefficients, Evaluator(list(inputs.values()), many)

    names, coefficients, evaluator = _cached("predictor", family, arrays, build)
    args = {name: value[:, None] for name, value in values.items() if name not in coefficients}
    args |= {name: array for name, array in given.items() if array.ndim == 2}
    return args | dict(zip(names, map(np.atleast_2d, evaluator(*arrays.values())), strict=True))


def evaluated(task: str, family: Family, args: Arrays, function: Callable[[Tensors], Tensors]) -> Arrays:
    """The tensors that a function makes of the arguments."""

    def build(inputs: Tensors) -> tuple[list[str], Evaluator]:
        found = function(inputs)
        return list(found), Evaluator(list(inputs.values()), list(found.values()))

    names, evaluator = _cached(task, family, args, build)
    return dict(zip(names, evaluator(*args.values()), strict=True))


def log_of(what: Literal["density", "cdf", "survival"], family: Family, args: Arrays, y: Array) -> Array:
    """The log density, CDF or survival function at `y`."""

    def build(inputs: Tensors) -> Evaluator:
        return Evaluator(
            list(inputs.values()), unchecked([getattr(family, f"log_{what}")(inputs, inputs["y"])])
        )

    arrays = args | {"y": y}
    terms = 1 if what == "density" else family.tail_terms(args)
    return _in_blocks(_cached(what, family, arrays, build), arrays, terms)


def cdf_arguments(family: Family, args: Arrays) -> list[str]:
    """The names of those that the CDF reads."""

    def build(inputs: Tensors) -> list[str]:
        read = set(graph_inputs([family.log_cdf(inputs, symbol("y", 2))]))
        return [name for name, x in inputs.items() if x in read]

    return _cached("cdf arguments", family, args, build)


def pointwise_loglik(family: Family, args: Arrays, sample: Sample) -> Array:
    """Of one data set's rows, as they were observed."""
    closed = incomplete.closed_ends(sample)

    def build(inputs: Tensors) -> Evaluator:
        bounds = {name: inputs[f"y_{name}"] for name in sample.bounds}
        logs = incomplete.pointwise(
            family, {name: inputs[name] for name in args}, inputs["y"], bounds, closed
        )
        return Evaluator(list(inputs.values()), unchecked([logs]))

    arrays = args | {"y": sample.y} | {f"y_{name}": end for name, end in sample.bounds.items()}
    terms = family.tail_terms(args) if sample.bounds else 1
    return _in_blocks(_cached(f"pointwise {closed}", family, arrays, build), arrays, terms)


def _in_blocks(evaluator: Evaluator, arrays: Arrays, terms: int) -> Array:
    """A few draws and rows at a time, if each value is a sum of many `terms`."""
    if terms == 1:
        return evaluator(*arrays.values())[0]
    whole = np.broadcast_arrays(*arrays.values())
    blocks = [evaluator(*(x.flat[part][None] for x in whole))[0][0] for part in chunks(whole[0].size, terms)]
    return np.concatenate(blocks).reshape(whole[0].shape)


def inverse_cdf(family: Family, args: Arrays, level: Array) -> Array:
    """PyMC's formula for the quantiles. NaN if it has none."""

    def build(inputs: Tensors) -> Evaluator:
        try:
            result = pm.icdf(family.distribution(inputs), inputs["level"], warn_rvs=False)
        except NotImplementedError:
            result = inputs["level"] * np.nan
        return Evaluator(list(inputs.values()), unchecked([result]))

    arrays = args | {"level": level}
    return _cached("inverse cdf", family, arrays, build)(*arrays.values())[0]


def random_variable(family: Family, args: Arrays) -> tuple[str, list[Array]]:
    """The name that PyTensor gives the distribution, and its parameters in PyTensor's own form, if it is no mixture."""

    def build(inputs: Tensors) -> tuple[str, Evaluator]:
        try:
            node = family.distribution(inputs).owner
        except NotImplementedError:
            return "", Evaluator(list(inputs.values()), [])
        numbers = node.op.dist_params(node) if isinstance(node.op, RandomVariable) else []
        return node.op.name, Evaluator(list(inputs.values()), unchecked(numbers))

    name, evaluator = _cached("random variable", family, args, build)
    return name, evaluator(*args.values())


def simulate(family: Family, args: Arrays, size: tuple[int, int], rng: np.random.Generator) -> Array:
    """Observations with the axes (draw, row, ...)."""

    def build(inputs: Tensors) -> Evaluator:
        shape = [pt.lscalar(), pt.lscalar()]
        return sampler(change_dist_size(family.distribution(inputs), shape), [*shape, *inputs.values()])

    return np.asarray(
        _cached("simulation", family, args, build)(rng, *map(np.array, size), *args.values())[0], dtype=float
    )
