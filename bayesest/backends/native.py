"""Hand one of this package's log densities to nutpie as machine code, through the internals of both libraries.

nutpie's own route from a PyMC model compiles for over a second even with warm caches, most of it
for things that whitened coordinates do not need. Here there is one function to compile, and it
reads its centre, basis, data and hyperparameters from one buffer, so it serves every later fit,
in this process and, through the disk, in others.
"""

import ctypes
import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import FunctionType
from typing import Any, Protocol

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from numba import carray, types
from numba.core.errors import TypingError
from nutpie.compile_pymc import CompiledPyMCModel
from pymc.pytensorf import compile as compile_graph
from pytensor.graph import ancestors, graph_replace
from pytensor.link.numba.cache import CACHED_SRC_FUNCTIONS
from pytensor.tensor.subtensor import AdvancedSubtensor

from bayesest import __version__
from bayesest.backends.evaluator import NOT_ZERO
from bayesest.backends.linker import numba_mode
from bayesest.core.arrays import Array, Tensor, Tensors
from bayesest.core.threads import building_graphs, quietly

_DOUBLES = types.CPointer(types.double)


class Graph(Protocol):
    point: Tensor
    inputs: Tensors
    logp: Tensor
    whitened: int
    native: Any
    """Its machine code, once there is any."""


def _pack(arrays: list[Array]) -> Array:
    """The buffer: its own length, every array's shape, then their elements."""
    body = np.concatenate([[n for array in arrays for n in array.shape], *map(np.ravel, arrays)])
    return np.concatenate([[len(body) + 1], body])


def _left_out(logp: Tensor) -> list[str]:
    """The rewrites to compile without."""
    # On data this short these gain nothing, and their code takes a third of the time to compile.
    rewrites = ["BlasOpt", "inplace"]
    if any(v.owner and isinstance(v.owner.op, AdvancedSubtensor) for v in ancestors([logp])):
        # In PyTensor 3.4 it can spoil the gradient of crossed effects. Other graphs need it to sum quickly.
        rewrites.append("fuse_indexed_into_elemwise")
    return rewrites


def _jit(density: Graph) -> Any:
    """The log density and its gradient as a numba function of z and the buffer."""
    size, z, buffer = density.whitened, density.point.type(), pt.dvector()
    inputs = list(density.inputs.values())
    header, start = 4, 4 + sum(variable.ndim for variable in inputs)
    centre, basis = (
        buffer[start : start + size],
        buffer[start + size : start + size + size**2].reshape((size, size)),
    )
    if z.type.shape == (size,):
        swap = {density.point: pt.specify_shape(centre + (basis * z).sum(1), size)}
    else:
        swap = {density.point: pt.concatenate([centre + (basis * z[:size]).sum(1), z[size:]])}
    start += size + size**2
    for variable in inputs:
        shape = [buffer[header + axis].astype("int64") for axis in range(variable.ndim)]
        stop = start + pt.mul(1, 1, *shape) if shape else start + 1
        swap[variable] = variable.type.filter_variable(
            buffer[start:stop].reshape(shape) if shape else buffer[start]
        )
        header, start = header + variable.ndim, stop
    logp = graph_replace(density.logp, swap, strict=False)
    outputs = [logp, pt.grad(logp, z)]
    mode = numba_mode().excluding(*_left_out(density.logp))
    return compile_graph([z, buffer], outputs, mode=mode, on_unused_input="ignore").vm.jit_fn


def _evaluate(count: Any, z: Any, gradient: Any, log_density: Any, data: Any) -> int:
    """The callback. nutpie takes a positive code for a divergence."""
    try:
        buffer = carray(data, int(carray(data, 1, np.float64)[0]), np.float64)
        value, derivatives = jitted(carray(z, count), buffer)  # type: ignore[name-defined]  # noqa: F821
        log_density[0] = total = value.item()
        for i in range(count):
            gradient[i] = derivatives[i] + NOT_ZERO
            total += derivatives[i]
    except Exception:
        return 1
    return 0 if np.isfinite(total) else 3


def _callback(key: str | None, **names: Any) -> Any:
    """`_evaluate` with `jitted` among these names, or as PyTensor's disk cache has it under `key`."""
    function = FunctionType(_evaluate.__code__, globals() | names)
    if key:
        CACHED_SRC_FUNCTIONS[function] = key
    signature = types.int64(types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.voidptr)
    return numba.cfunc(signature, cache=bool(key))(function)


def _compile(density: Graph, agrees: Callable[[Any], bool]) -> Any:
    """The callback, kept on disk under a digest of the graph. What comes off the disk is used only if it `agrees`."""
    recipe = _left_out(density.logp), NOT_ZERO, __version__, pytensor.__version__, list(density.inputs)
    digest = hashlib.sha256(str(recipe).encode())
    digest.update(pytensor.dprint(density.logp, file="str", print_type=True).encode())
    for constant in (v for v in ancestors([density.logp]) if isinstance(v, pt.TensorConstant)):
        digest.update(constant.data.tobytes())
    key = digest.hexdigest() if pytensor.config.numba__cache else None
    try:
        if agrees(stored := _callback(key)):
            return stored
    except TypingError:  # It was not on the disk, and compiling it needs `jitted`.
        with suppress(Exception):
            return _callback(key, jitted=_jit(density))
    except Exception:  # An empty or truncated entry, which unpickling reports in many ways.
        pass
    with pytensor.config.change_flags(numba__cache=False):
        return _callback(None, jitted=_jit(density))


@cache
def _copier() -> Any:
    @numba.cfunc(types.int64(types.uint64, types.uint64, _DOUBLES, _DOUBLES, types.voidptr))
    def copy(count: Any, _: Any, z: Any, stored: Any, data: Any) -> int:
        for i in range(count):
            stored[i] = z[i]
        return 0

    return copy


def compiled_model(
    density: Graph,
    arrays: list[Array],
    centre: Array,
    basis: Array,
    size: int,
    logp: Callable,
    start: Callable,
) -> Any:
    """nutpie's model of z, for the density at ``centre + basis @ z``. `logp` computes the same on NumPy."""
    buffer = _pack([centre, basis, *arrays])

    def agrees(callback: Any) -> bool:
        z, gradient, log_density = start(0), np.empty(size), np.empty(1)
        pointers = [x.ctypes.data_as(ctypes.POINTER(ctypes.c_double)) for x in (z, gradient, log_density)]
        failed = callback.ctypes(size, *pointers, buffer.ctypes.data)
        value, derivatives = logp(z)
        return (
            not failed
            and np.allclose(log_density, value, 1e-9, 1e-6)
            and np.allclose(gradient, derivatives, 1e-4, 1e-4)
        )

    if density.native is None:
        # Fast math rounds differently in fresh and in cached code, so a seed would not give one result.
        with building_graphs(), quietly(), pytensor.config.change_flags(numba__fastmath=False):
            density.native = _compile(density, agrees)
    if not agrees(density.native):
        raise RuntimeError("The model was compiled wrongly.")
    return CompiledPyMCModel(
        compiled_logp_func=density.native,
        compiled_expand_func=_copier(),
        initial_point_func=start,
        user_data=buffer,
        n_expanded=size,
        shape_info=(["z"], [slice(size)], [(size,)]),
        _n_dim=size,
        _shapes={"z": (size,)},
        _coords={},
        dims={},
        shared_data={},
        shared_var_keys={},
        logp_func=None,
        expand_func=None,
    )
