"""PyTensor modes: the evaluator, so that PyMC's own functions can run with no compilation, and numba."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pytensor.compile.mode import Mode, get_mode
from pytensor.graph import FunctionGraph
from pytensor.link.basic import JITLinker

from bayesest.backends.evaluator import Evaluator


class EvaluatorLinker(JITLinker):
    def fgraph_convert(self, fgraph: FunctionGraph, **_: Any) -> Evaluator:
        return Evaluator(fgraph.inputs, fgraph.outputs)

    def jit_compile(self, evaluator: Evaluator) -> Callable[..., list]:
        return lambda *arrays: [np.array(result) for result in evaluator(*arrays)]

    def create_thunk_inputs(self, storage_map: dict) -> list:
        return [storage_map[variable] for variable in self.fgraph.inputs]


def numpy_mode() -> Mode:
    return Mode(EvaluatorLinker(), optimizer=None)


def numba_mode() -> Mode:
    """Without a rewrite that, in PyTensor 3.4, takes the first element for the last of a reversed vector."""
    return get_mode("NUMBA").excluding("local_dimshuffle_subtensor")
