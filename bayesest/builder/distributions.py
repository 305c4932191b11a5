"""What a family's model needs of PyMC and does not find there: incomplete rows, and two transforms."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.logprob.transforms import IntervalTransform, Transform

from bayesest.backends.dispatch import register_logp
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


def incomplete_variable(family: Family, variable: Tensor, args: Tensors, bounds: Tensors) -> Tensor:
    inputs = [variable, *bounds.values(), *args.values()]
    inner = [x.type() for x in inputs]
    op = IncompleteRV(inputs=inner, outputs=[inner[0].copy()], on_unused_input="ignore")
    op.family, op.names, op.bounds = family, tuple(args), tuple(bounds)
    return op(*inputs)


@register_logp(IncompleteRV)
def _log_density(
    op: IncompleteRV, values: list[Tensor], variable: Tensor, *inputs: Tensor, **_: Any
) -> Tensor:
    count = len(op.bounds)
    bounds, args = zip(op.bounds, inputs[:count], strict=True), zip(op.names, inputs[count:], strict=True)
    return pointwise(op.family, dict(args), values[0], dict(bounds))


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
