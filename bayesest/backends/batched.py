"""A NumPy function of a batch of vectors, with its gradient, as a PyTensor operation."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op, ancestors

from bayesest.core.arrays import Array, Tensor

type Function = Callable[[Array, bool], tuple[Array, Array | None]]
"""From vectors with the axes (point, element) to a number for each and, if it is asked for, its gradient."""


class Batched(Op):
    """Its outputs are the function's value and gradient. It has no second derivative, and cannot be compiled."""

    __props__ = ("function",)
    gufunc_signature = "(n)->(),(n)"
    default_output = 0

    def __init__(self, function: Function) -> None:
        self.function = function

    def make_node(self, vector: Tensor) -> Apply:
        vector = pt.as_tensor(vector).astype("float64")
        return Apply(self, [vector], [pt.dscalar(), vector.type()])

    @np.errstate(all="ignore")
    def evaluate(self, vectors: Array, gradient: bool = True) -> list[Any]:
        """With any leading axes."""
        value, slope = self.function(vectors.reshape(-1, vectors.shape[-1]), gradient)
        return [value.reshape(vectors.shape[:-1]), None if slope is None else slope.reshape(vectors.shape)]

    def perform(self, node: Apply, inputs: list[Array], outputs: list[list[Any]]) -> None:
        outputs[0][0], outputs[1][0] = self.evaluate(inputs[0])

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]) -> list[Tensor]:
        return [cotangents[0] * outputs[1]]


def batched_value(graph: Tensor) -> Tensor | None:
    """The output of such an operation that a graph reads, if there is one."""
    return next((x for x in ancestors([graph]) if x.owner and isinstance(x.owner.op, Batched)), None)
