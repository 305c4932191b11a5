"""Fisher's expected information, as a graph of the parameters, and the log of its determinant's root.

One observation's information is a sum of terms ``weight * outer(grad(g), grad(g))``. In general each `g` is the
log density at a node of a quadrature rule, so that the sum is the score's variance. A family may know fewer terms.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import pushforward
from pytensor.graph import vectorize_graph
from scipy import special

from bayesest.core.arrays import Tensor, Tensors

type Terms = list[tuple[Tensor, Tensor]]
"""Each `g` with its weight. The last axis, if there is any, runs over the rows."""
type Rule = tuple[Tensor, Tensor]
"""The nodes for one observation and the logs of their probabilities, with the axes (node, row)."""

MOST_OUTCOMES = 2000
"""Expectations are summed over every outcome up to this one."""
_NEARLY_INFINITE = 1e8
"""Beyond this, the score of a shape is lost in rounding."""
_LOST = 1e-14
"""A direction with less than this share of its information to itself has only rounding, which would never fall away."""
_STEPS = np.arange(-2.7, 2.71, 0.15)
_HALF = special.expit(np.pi * np.sinh(_STEPS)) / 2
_HALF_WEIGHTS = 0.15 * np.pi * np.cosh(_STEPS) * _HALF * (1 - 2 * _HALF)
LEVELS, LOG_WEIGHTS = np.r_[_HALF, 1 - _HALF][:, None], np.log(np.tile(_HALF_WEIGHTS, 2))[:, None]
"""The tanh-sinh rule on each side of the median, where a score may jump. It gives about seven digits."""
_HANDOVER, _HANDOVER_SD = 16, 2.0
"""Counts are summed up to about the first, and integrated beyond it. The smooth blend keeps all the digits."""
_SINGLY, _SPREAD = np.arange(30.0)[:, None], np.linspace(0, 1, 80)[:, None]
_SDS, _DISPERSIONS = 8, 30
"""Counts are integrated to this many sds from their mean, and in a long tail this many variances over the mean."""


def regular_shape(shape: Tensor) -> Tensor:
    """A shape that levels off where its family has all but reached its limit, in whose reciprocal that is regular."""
    return 1 / (1 / shape + 1 / _NEARLY_INFINITE)


def count_rule(log_density: Callable[[Tensor], Tensor], mean: Tensor, variance: Tensor) -> Rule:
    """For counts with no upper end, whose log density is smooth between the whole numbers."""
    reach = _SDS * pt.sqrt(variance)
    first = pt.log(pt.maximum(mean - reach, _HANDOVER - 6 * _HANDOVER_SD))
    width = pt.log(mean + reach + _DISPERSIONS * variance / mean) - first
    far = pt.exp(first + _SPREAD * width)
    far_weights = far * width / (len(_SPREAD) - 1) * pt.erfc((_HANDOVER - far) / _HANDOVER_SD / 2**0.5) / 2
    level = pt.zeros_like(far[:1])
    nodes = pt.concatenate([_SINGLY + level, far])
    near_weights = special.log_ndtr((_HANDOVER - _SINGLY) / _HANDOVER_SD)
    return nodes, pt.concatenate([near_weights + level, pt.log(far_weights)]) + log_density(nodes)


def log_root(
    terms_at: Callable[[Tensors], Terms], values: Tensors, directions: Tensors, counts: Tensor
) -> Tensor:
    """Half the log determinant of the information in rows that occur `counts` times.

    `directions` gives, for each parameter that it is about, a first axis of changes that together span them all.
    `terms_at` is called with copies of the `values`, and only the copies are differentiated.
    """
    copies = {name: values[name].copy() for name in directions}
    changes = {name: copy.type() for name, copy in copies.items()}
    terms = [pt.broadcast_arrays(g, counts * weight) for g, weight in terms_at(values | copies)]
    slopes = pushforward(
        [g for g, _ in terms], list(copies.values()), list(changes.values()), disconnected_outputs="ignore"
    )
    kept = {value: value for value in values.values()}  # Or PyTensor may copy a random variable behind one.
    scores = vectorize_graph(slopes, kept | {changes[name]: directions[name] for name in directions})
    matrix = sum(_weighted_products(x, weight) for x, (_, weight) in zip(scores, terms, strict=True))
    pivots = pt.diagonal(pt.linalg.cholesky(matrix))
    return pt.switch(pivots**2 > _LOST * pt.diagonal(matrix), pt.log(pivots), -np.inf).sum()


def _weighted_products(scores: Tensor, weights: Tensor) -> Tensor:
    if scores.ndim == weights.ndim:  # It depends on known values alone.
        return 0
    rows = scores.swapaxes(0, -2)
    products = (rows * weights[..., None, :]) @ rows.mT
    return products.sum(0) if products.ndim > 2 else products


def spanning(blocks: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each block of directions, with rows of zeros where the others have theirs."""
    edges = np.cumsum([0, *map(len, blocks)])
    return [
        np.pad(block, [(start, edges[-1] - stop), *[(0, 0)] * (block.ndim - 1)])
        for block, start, stop in zip(blocks, edges, edges[1:], strict=False)
    ]
