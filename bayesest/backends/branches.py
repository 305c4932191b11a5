"""Branches of a graph that the evaluator skips, with their gradients, when no element takes them."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.graph import Apply, FunctionGraph
from pytensor.tensor.elemwise import Elemwise

from bayesest.core.arrays import Array, Tensor


class _Rarely(ps.GT):
    """A comparison like any other, but for its type."""


def rarely(condition: Tensor) -> Tensor:
    """Mark a condition that seldom holds, for switches between floats.

    A branch is skipped if its arguments and its result all pass through switches on this. The other branch must
    read the same arguments, since it then sets the result's shape.
    """
    return Elemwise(_Rarely())(condition, 0)


def _is(node: Apply | None, kind: type) -> bool:
    return node is not None and isinstance(getattr(node.op, "scalar_op", None), kind)


def _rare_condition(node: Apply) -> Tensor | None:
    return node.inputs[0] if _is(node, ps.Switch) and _is(node.inputs[0].owner, _Rarely) else None


class Branches:
    """Takes a graph's nodes from last to first. A node that is skipped gives None."""

    def __init__(self, graph: FunctionGraph) -> None:
        self._clients = graph.clients
        self._conditions: dict[Apply, set[Tensor]] = {}
        """For each node, the rare conditions without which nothing reads it."""

    def _needs(self, client: Apply, index: int) -> set[Tensor]:
        own = _rare_condition(client) if index == 1 else None
        return self._conditions.get(client, set()) | ({own} if own is not None else set())

    def skipping(self, node: Apply, call: Callable[..., Any], several: bool) -> Callable[..., Any]:
        needs = (self._needs(*client) for output in node.outputs for client in self._clients[output])
        conditions = self._conditions[node] = reduce(set.intersection, needs)
        skipped, own = [None] * len(node.outputs) if several else None, _rare_condition(node)

        def unless_skipped(*args: Array) -> Any:
            return skipped if any(x is None for x in args) else call(*args)

        def switch(condition: Array, rare: Array, usual: Array) -> Array:
            if condition is None or usual is None or condition.any():
                return unless_skipped(condition, rare, usual)
            return None if own in conditions else np.broadcast_arrays(np.asarray(usual, float), condition)[0]

        return switch if own is not None else unless_skipped if conditions else call
