"""Derivatives of a curve whose formula passes through infinity, as ``t / (1 + (e / x)**h)`` does at x = 0.

Such a step's result is 0, infinite or a limit whatever the coefficients are, so its derivative is 0, where
the chain rule makes it 0 times infinity. Each function here applies one step of a formula with that mended.
"""

import operator
from collections.abc import Callable
from functools import reduce

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad

from bayesest.backends.dispatch import view
from bayesest.core.arrays import Array, Tensor

_ADDITIVE = (operator.add, operator.sub, operator.neg)
"""Their derivatives are finite everywhere."""


def tensor_step(function: Callable[..., Tensor], *operands: Tensor) -> Tensor:
    """No gradient flows back from the rows at which the step is singular."""
    result = function(*operands)
    tensors = [x for x in operands if isinstance(x, pt.TensorVariable)]
    if function in _ADDITIVE or not tensors:
        return result
    singular = reduce(operator.or_, (pt.isinf(disconnected_grad(x)) for x in (result, *tensors)))
    if function in (operator.pow, pt.sqrt):  # A root is infinitely steep at 0.
        base, exponent = (disconnected_grad(pt.as_tensor(x)) for x in (*operands, 0.5)[:2])
        singular |= pt.eq(base, 0) & (exponent < 1)

    def shielded(x: Tensor) -> Tensor:
        """The view keeps PyTensor from moving the function inside the switch before it differentiates."""
        return view(pt.switch(singular, disconnected_grad(x), x))

    return function(*(shielded(x) if isinstance(x, pt.TensorVariable) else x for x in operands))


def complex_step(function: Callable[..., Array], *operands: Array) -> Array:
    """Complex arithmetic makes NaN of infinities, so those rows keep the real result."""
    result, real = function(*operands), function(*map(np.real, operands))
    return np.where(np.isfinite(result) & np.isfinite(real), result, real)
