"""What a family's model needs and PyMC lacks: incomplete rows, a few distributions, and two transforms."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.distributions.transforms import Ordered
from pymc.logprob.transforms import IntervalTransform, Transform
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor.random.utils import normalize_size_param

from bayesest.backends.dispatch import (
    register_icdf,
    register_logccdf,
    register_logcdf,
    register_logp,
    register_support_point,
)
from bayesest.builder.family import Family
from bayesest.builder.incomplete import pointwise
from bayesest.core.arrays import Array, Tensor, Tensors


class IncompleteRV(SymbolicRandomVariable):
    """Rows of which some are censored or truncated. Its inputs: the plain variable, `bounds`, then `names`.

    Unlike ``pm.Censored``, it keeps its log-likelihood finite in far tails, and draws from the whole population.
    """

    ndim_supp, inline_logprob = 0, False
    _print_name = ("Incomplete", "\\operatorname{Incomplete}")
    family: Family
    names: tuple[str, ...]
    bounds: tuple[str, ...]
    closed: tuple[str, ...]


def incomplete_variable(
    family: Family, variable: Tensor, args: Tensors, bounds: Tensors, closed: tuple[str, ...]
) -> Tensor:
    inputs = [variable, *bounds.values(), *args.values()]
    inner = [x.type() for x in inputs]
    op = IncompleteRV(inputs=inner, outputs=[inner[0].copy()], on_unused_input="ignore")
    op.family, op.names, op.bounds, op.closed = family, tuple(args), tuple(bounds), closed
    return op(*inputs)


@register_logp(IncompleteRV)
def _log_density(
    op: IncompleteRV, values: list[Tensor], variable: Tensor, *inputs: Tensor, **_: Any
) -> Tensor:
    count = len(op.bounds)
    bounds, args = zip(op.bounds, inputs[:count], strict=True), zip(op.names, inputs[count:], strict=True)
    return pointwise(op.family, dict(args), values[0], dict(bounds), op.closed)


class InversionRV(SymbolicRandomVariable):
    """A family that PyMC lacks. It draws through the family's `inverse_cdf`, and has the family's log densities."""

    family: Any

    @property
    def _print_name(self) -> tuple[str, str]:
        return self.name, f"\\operatorname{{{self.name}}}"

    def rv_op(self, *values: Tensor, size: Any = None, rng: Any = None) -> Tensor:
        return by_inversion(self.family, self.named(values), size, rng)

    def named(self, values: tuple[Tensor, ...]) -> Tensors:
        return {p.name: value for p, value in zip(self.family.parameters, values, strict=True)}


def by_inversion(family: Any, args: Tensors, size: Any = None, rng: Any = None) -> Tensor:
    values = {p.name: pt.as_tensor(args[p.name]) for p in family.parameters}
    rng, size = normalize_rng_param(rng), normalize_size_param(size)
    if rv_size_is_none(size):
        size = implicit_size_from_params(*values.values(), ndims_params=[0] * len(values))
    inputs = [rng, size, *values.values()]
    inner = [x.type() for x in inputs]
    next_rng, level = pt.random.uniform(size=inner[1], rng=inner[0], return_next_rng=True)
    op = InversionRV(
        inputs=inner,
        outputs=[next_rng, family.inverse_cdf(dict(zip(values, inner[2:], strict=True)), level)],
        extended_signature=f"[rng],[size]{',()' * len(values)}->[rng],()",
        name=type(family).__name__,
    )
    op.family = family
    return op(*inputs)


def _from_family(method: str) -> Any:
    """The family's method with PyMC's arguments: the value, in a list for a density, then rng, size and parameters."""

    def call(op: InversionRV, value: Any, rng: Any, size: Any, *values: Tensor, **_: Any) -> Tensor:
        args = op.named(values)
        result = getattr(op.family, method)(args, value[0] if method == "log_density" else value)
        valid = [args[p.name] > p.domain.lower for p in op.family.parameters]
        return check_parameters(result, *valid, msg="each parameter is in its domain")

    return call


register_logp(InversionRV)(_from_family("log_density"))
register_logcdf(InversionRV)(_from_family("log_cdf"))
register_logccdf(InversionRV)(_from_family("log_survival"))
register_icdf(InversionRV)(_from_family("inverse_cdf"))


@register_support_point(InversionRV)
def _median(op: InversionRV, rv: Tensor, rng: Any, size: Any, *values: Tensor) -> Tensor:
    return op.family.inverse_cdf(op.named(values), pt.full(size, 0.5, dtype="float64"))


class Increasing(Ordered):
    """PyMC's transform. That fills an empty array, which a batch can only do one member at a time."""

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.concatenate([value[..., :1], pt.exp(value[..., 1:])], axis=-1).cumsum(-1)


class MixedIntervals(IntervalTransform):
    """For elements of which only some have ends. PyMC's gradient is NaN wherever an end is infinite."""

    def __init__(self, lower: Array, upper: Array) -> None:
        super().__init__(lambda *_: (pt.as_tensor(lower), pt.as_tensor(upper)))
        self.has_lower, self.has_upper = np.isfinite(lower), np.isfinite(upper)
        self.lower, self.upper = np.where(self.has_lower, lower, 0), np.where(self.has_upper, upper, 0)

    def backward(self, value: Tensor, *_: Tensor) -> Tensor:
        between = self.lower + (self.upper - self.lower) * pt.sigmoid(value)
        distance = pt.exp(value * (self.has_lower != self.has_upper))
        with_lower = pt.switch(self.has_upper, between, self.lower + distance)
        return pt.switch(self.has_lower, with_lower, pt.switch(self.has_upper, self.upper - distance, value))


class ScaledCholesky(Transform):
    """A covariance as its Cholesky factor's log diagonal, then the other entries over that: free of units."""

    name, ndim_supp = "cholesky", 2

    def __init__(self, size: int) -> None:
        self.size = size

    def forward(self, value: Tensor, *_: Tensor) -> Tensor:
        root = pt.linalg.cholesky(value)
        diagonal = pt.diagonal(root)
        return pt.concatenate([pt.log(diagonal), (root / diagonal[:, None])[np.tril_indices(self.size, -1)]])

    def backward(self, value: Tensor, *_: Tensor) -> Tensor:
        source = np.eye(size := self.size, dtype=int)
        source[np.tril_indices(size, -1)] = 2 + np.arange(size * (size - 1) // 2)
        root = pt.exp(value[:size])[:, None] * pt.concatenate([np.arange(2.0), value[size:]])[source]
        return root @ root.T

    def log_jac_det(self, value: Tensor, *_: Tensor) -> Tensor:
        return (self.size + 1) * value[: self.size].sum() + self.size * np.log(2)
