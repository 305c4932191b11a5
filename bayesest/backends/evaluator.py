"""Run a PyTensor graph on NumPy, with no compilation.

Compiling with numba takes longer than most fits do, and PyTensor's Python mode spends more
time checking than computing. Here each node is one NumPy call, so a graph is ready in
milliseconds, uses NumPy's vectorised exp and log, broadcasts at run time and works in float64
throughout. Operations with no entry below run through their own ``perform``.
"""

import threading
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.logprob.utils import local_check_parameter_to_ninf_switch, local_remove_check_parameter
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile.builders import OpFromGraph
from pytensor.conditional.op import IfElse
from pytensor.graph import Apply, Constant, FunctionGraph, ancestors, graph_replace, vectorize_graph
from pytensor.graph.rewriting.basic import MergeOptimizer, PatternNodeRewriter, in2out, node_rewriter
from pytensor.scan.op import Scan
from pytensor.tensor.basic import Alloc, AllocDiag, ARange, Join, Split
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.random.basic import CategoricalRV, MultinomialRV
from pytensor.tensor.random.type import RandomGeneratorType, random_generator_type
from pytensor.tensor.type import DenseTensorType

from bayesest.backends.batched import Batched
from bayesest.backends.branches import Branches
from bayesest.backends.program import Program, Step
from bayesest.core.arrays import Array, Tensor

NOT_ZERO = 1e-100
"""Added to the gradients that nutpie sees. It panics at a zero, as a Laplace has between its middle two values."""
_LARGE = 2**12
"""Reading a matrix with this many elements takes longer than the call that multiplies by it."""

_ELEMENTWISE: dict[type, Callable[..., Array]] = {
    ps.Identity: lambda x: x,
    ps.Second: lambda like, x: np.broadcast_to(x, np.broadcast(like, x).shape),
    ps.Clip: np.clip,
    ps.Sigmoid: lambda x: 1 / (1 + np.exp(-x)),
    ps.Softplus: lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    ps.Log1mexp: lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
}
_named = cache(resolve_name)


def _elementwise(node: Apply) -> Callable[..., Array] | None:
    scalar, dtype = node.op.scalar_op, node.outputs[0].dtype
    if isinstance(scalar, ps.Cast):
        return partial(np.asarray, dtype=float if "float" in dtype else dtype)
    function = _ELEMENTWISE.get(type(scalar))
    if function is None:
        if not getattr(scalar, "nfunc_spec", None):
            return None
        name, arity, _ = scalar.nfunc_spec
        if len(node.inputs) != arity or name in ("sum", "prod"):
            pairwise = {ps.Add: np.add, ps.Mul: np.multiply}.get(type(scalar))
            return pairwise and (lambda *terms: reduce(pairwise, sorted(terms, key=np.size)))
        function = _named(name if "." in name else f"numpy.{name}")
    if "float" in dtype and not any("float" in variable.dtype for variable in node.inputs):
        return lambda *args: function(*(np.asarray(arg, dtype=float) for arg in args))
    return function


def cholesky(matrix: Array) -> Array:
    """NaN for each matrix of a batch that is not positive definite."""
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return np.full_like(matrix, np.nan) if matrix.ndim == 2 else np.array([*map(cholesky, matrix)])


def _solve_triangular(op: Any, matrix: Array, right: Array) -> Array:
    """Substitution over a whole batch at once."""
    right = right[..., None] if op.b_ndim == 1 else right
    size = matrix.shape[-1]
    solution = np.zeros(np.broadcast_shapes(matrix.shape[:-2], right.shape[:-2]) + right.shape[-2:])
    for i in range(size) if op.lower else reversed(range(size)):
        rest = right[..., i, :] - (matrix[..., i : i + 1, :] @ solution)[..., 0, :]
        solution[..., i, :] = rest if op.unit_diagonal else rest / matrix[..., i, i, None]
    return solution[..., 0] if op.b_ndim == 1 else solution


def _matmul(left: Array, right: Array) -> Array:
    """NumPy would read a matrix anew for each vector of a batch, where one product of matrices will do."""
    if left.ndim == right.ndim > 2:
        if left.shape[-2] == 1 and _is_shared(right):
            rows = left.reshape(-1, left.shape[-1]) @ right.reshape(right.shape[-2:])
            return rows.reshape(*left.shape[:-1], right.shape[-1])
        if right.shape[-1] == 1 and _is_shared(left):
            return _matmul(right.mT, left.mT).mT
    return np.matmul(left, right)


def _is_shared(matrix: Array) -> bool:
    return matrix.size == matrix.shape[-2] * matrix.shape[-1] >= _LARGE


def _join(rank: int, axis: int, *parts: Array) -> Array:
    """Concatenation over a whole batch at once."""
    batch = np.broadcast_shapes(*(part.shape[:-rank] for part in parts))
    return np.concatenate([np.broadcast_to(x, batch + x.shape[-rank:]) for x in parts], axis % rank - rank)


def _arange(dtype: str, start: Array, stop: Array, step: Array) -> Array:
    """A range for each member of a batch."""
    start, stop, step = np.broadcast_arrays(start, stop, step)
    [length] = np.unique(np.ceil((stop - start) / step).clip(0))  # Ranges of unlike lengths make no array.
    return (start[..., None] + step[..., None] * np.arange(length)).astype(dtype)


def _split(axis: int, whole: Array, sizes: Array) -> list[Array]:
    return np.split(whole, sizes.reshape(-1, sizes.shape[-1])[0].cumsum()[:-1], axis)


def _shortcut(node: Apply) -> Callable[..., Array] | None:
    """The NumPy call for a node with one output, if there is one."""
    op = node.op.core_op if isinstance(node.op, Blockwise) else node.op
    if isinstance(op, Elemwise):
        return _elementwise(node)
    if isinstance(node.op, DimShuffle):
        order, rank = op.shuffle + op.drop, len(op.shuffle)
        index = (*(None if axis == "x" else slice(None) for axis in op.new_order), *[0] * (len(order) - rank))
        return lambda x: np.asarray(x).transpose(order)[index]
    if isinstance(node.op, Alloc):
        return lambda x, *shape: np.broadcast_to(x, np.broadcast_shapes(np.shape(x), tuple(map(int, shape))))
    if isinstance(node.op, Sum):
        return partial(np.add.reduce, axis=op.axis)
    if isinstance(op, Join) and op is not node.op:
        return partial(_join, len(node.op.inputs_sig[0]), op.axis)
    if isinstance(op, ARange) and op is not node.op:
        return partial(_arange, op.dtype)
    if isinstance(op, AllocDiag) and not op.offset and len(op.fgraph.inputs[0].type.shape) == 1:
        return lambda x: np.where(np.eye(x.shape[-1], dtype=bool), x[..., None], 0)
    if isinstance(op, Dot):
        return _matmul
    if isinstance(op, pt.linalg.Cholesky) and op.lower:
        return cholesky
    if isinstance(op, pt.linalg.SolveTriangular):
        return partial(_solve_triangular, op)
    return None


def _typed(node: Apply, args: Sequence[Any]) -> list[Any]:
    return [
        np.asarray(arg, dtype=variable.dtype) if isinstance(variable.type, DenseTensorType) else arg
        for arg, variable in zip(args, node.inputs, strict=True)
    ]


def _perform(node: Apply, *args: Any) -> list[Any]:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, _typed(node, args), storage)
    return [cell[0] for cell in storage]


def _over_batch(node: Apply) -> Callable[..., list[Array]]:
    """An operation's inner graph for a whole batch at once. PyTensor would loop over the batch in Python."""
    inner, rank = node.op.core_op.fgraph.unfreeze(), node.op.batch_ndim(node)
    inputs = [variable.type() for variable in node.inputs]
    evaluator = Evaluator(
        inputs, vectorize_graph(inner.outputs, dict(zip(inner.inputs, inputs, strict=True)))
    )

    def call(*args: Array) -> list[Array]:
        batch = np.broadcast_shapes(*(arg.shape[:rank] for arg in args))
        pairs = zip(evaluator(*args), node.op.outputs_sig, strict=True)
        return [np.broadcast_to(x, batch + np.shape(x)[np.ndim(x) - len(core) :]) for x, core in pairs]

    return call


def _locked(function: Callable[..., list[Any]]) -> Callable[..., list[Any]]:
    """For code with storage of its own, which the threads of a sampler's chains would share."""
    lock = threading.Lock()

    def call(*args: Any) -> list[Any]:
        with lock:
            return function(*args)

    return call


def _draw_category(rng: np.random.Generator, size: Array, p: Array) -> list[Any]:
    uniforms = rng.random(p.shape[:-1] if size is None else tuple(size))
    edges = np.moveaxis(p.cumsum(-1)[..., :-1], -1, 0)
    return [rng, sum((uniforms > edge for edge in edges), np.zeros(uniforms.shape, int))]


_DRAWS: dict[type, Callable[..., list[Any]]] = {  # PyTensor draws these one at a time.
    CategoricalRV: _draw_category,
    MultinomialRV: lambda rng, size, n, p: [
        rng,
        rng.multinomial(n, p, None if size is None else tuple(size)),
    ],
}


def _call_for(node: Apply, wanted: list[bool]) -> tuple[Callable[..., Any], bool]:
    """A function that computes the node, or at least the outputs that are wanted; and whether it returns a list."""
    if isinstance(op := getattr(node.op, "core_op", node.op), Batched):
        return partial(op.evaluate, gradient=wanted[1]), True
    if isinstance(node.op, OpFromGraph):
        inner = node.op.fgraph.unfreeze()
        return Evaluator(inner.inputs, inner.outputs), True
    for kind, draw in _DRAWS.items():
        if isinstance(node.op, kind):
            return draw, True
    shortcut = _shortcut(node) if len(node.outputs) == 1 else None
    if shortcut:
        return shortcut, False
    if isinstance(node.op, Blockwise) and isinstance(node.op.core_op, Split):
        rank = len(node.op.inputs_sig[0])
        return partial(_split, node.op.core_op.axis % rank - rank), True
    if isinstance(node.op, IfElse):  # It has no perform, and here both branches have been computed.
        return lambda condition, *both: both[: len(both) // 2] if condition else both[len(both) // 2 :], True
    if isinstance(node.op, Scan):  # It has to be compiled, so PyTensor runs it.
        inputs = [variable.type() for variable in node.inputs]
        function = pytensor.function(inputs, node.op(*inputs, return_list=True), mode="FAST_COMPILE")
        return _locked(lambda *args: function(*_typed(node, args))), True
    if isinstance(node.op, Blockwise) and isinstance(node.op.core_op, OpFromGraph):
        return _over_batch(node), True
    if isinstance(node.op, Blockwise):
        node.op.prepare_node(node, None, None, impl="py")  # Left to itself, it would compile C for a second.
        return _locked(partial(_perform, node)), True
    return partial(_perform, node), True


@node_rewriter([pt.softplus])
def _by_size(_: FunctionGraph, node: Apply) -> list[Tensor]:
    """So that the logs of a probability and of its complement share their exp and log."""
    [x] = node.inputs
    unsigned = x.owner.inputs[0] if x.owner and x.owner.op == pt.neg else x
    if x.owner and x.owner.op == pt.mul and len(x.owner.inputs) == 2 and _is_minus_one(x.owner.inputs[0]):
        unsigned = x.owner.inputs[1]
    return [(pt.maximum(x, 0) + pt.log1p(pt.exp(-abs(unsigned)))).astype(node.outputs[0].dtype)]


class Evaluator(Program):
    """A function from arrays for `inputs` to a list of arrays for `outputs`."""

    def __init__(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        graph = FunctionGraph(list(inputs), list(outputs), clone=True)
        if sum(node.op == pt.softplus for node in graph.apply_nodes) > 1:
            in2out(_by_size).rewrite(graph)
        MergeOptimizer().rewrite(graph)
        others = [variable for variable in graph.variables if variable not in graph.inputs]
        slots = {variable: slot for slot, variable in enumerate([*graph.inputs, *others])}
        results = [slots[variable] for variable in graph.outputs]
        steps, needed, branches = [], set(results), Branches(graph)
        for node in reversed(graph.toposort()):
            sources = [slots[variable] for variable in node.inputs]
            targets = [slots[variable] for variable in node.outputs]
            call, several = _call_for(node, [slot in needed for slot in targets])
            call = branches.skipping(node, call, several)
            steps.append(Step(call, several, sources, targets, set(sources) - needed))
            needed.update(sources)
        constants = [_widened(v.data) if isinstance(v, Constant) else None for v in others]
        super().__init__(constants, steps[::-1], results)


def sampler(variable: Tensor, inputs: list[Tensor]) -> Evaluator:
    """A function of a generator and `inputs` that draws from a PyMC distribution."""
    owned = [v for v in ancestors([variable]) if isinstance(v.type, RandomGeneratorType) and v.owner is None]
    generators = [random_generator_type() for _ in owned]
    drawn = graph_replace(variable, dict(zip(owned, generators, strict=True)))
    evaluator = Evaluator([*generators, *inputs], [drawn])
    return lambda rng, *arrays: evaluator(*rng.spawn(len(owned)), *arrays)  # type: ignore[return-value]


def _widened(data: Any) -> Any:
    return data.astype(float) if isinstance(data, np.ndarray) and data.dtype.kind == "f" else data


def rewritten(outputs: Sequence[Tensor], rewrite: Any) -> list[Tensor]:
    """Copies of the graphs, on the same inputs, with one node rewrite applied."""
    graph = FunctionGraph(outputs=list(outputs), clone=True, copy_inputs=False, copy_orphans=False)
    in2out(rewrite).rewrite(graph)
    return list(graph.outputs)


def unchecked(outputs: Sequence[Tensor]) -> list[Tensor]:
    """The graphs without PyMC's parameter checks, which fail a whole batch for one bad member."""
    return rewritten(outputs, local_remove_check_parameter)


def guarded(outputs: Sequence[Tensor]) -> list[Tensor]:
    """Log densities that are -inf for invalid parameters, in place of raising."""
    return rewritten(outputs, local_check_parameter_to_ninf_switch)


def _is_minus_one(x: Tensor) -> bool:
    return isinstance(x, Constant) and bool(np.all(x.data == -1))


_LOG_COMPLEMENT = PatternNodeRewriter(
    (pt.log1p, (pt.mul, {"pattern": "sign", "constraint": _is_minus_one}, (pt.sigmoid, "x"))),
    (pt.neg, (pt.softplus, "x")),
    allow_multiple_clients=True,
)


def stabilised(logp: Tensor) -> Tensor:
    """PyMC's rewrites, and one that they miss: the log of 1 - p, which rounds to -inf beyond a logit of 37."""
    return rewritten([rewrite_pregrad(logp)], _LOG_COMPLEMENT)[0]


def symbol(name: str, ndim: int) -> Tensor:
    """A float64 input of any shape."""
    return pt.tensor(name, shape=(None,) * ndim, dtype="float64")
