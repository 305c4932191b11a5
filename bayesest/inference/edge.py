"""The point of a likelihood region's edge at which a quantity is highest, for many searches at once.

Points are whitened: the ML estimate is at 0, and the likelihood has unit curvature there.
"""

from collections.abc import Callable, Iterable

import numpy as np

from bayesest.core.arrays import Array
from bayesest.inference.quasi_newton import bfgs_turn

_STEPS = 40
SETTLED, ROUGHLY_SETTLED = 1e-4, 1e-2
"""A step of fewer sds than this leaves an error of about its square: when solving, and when interpolating."""


def to_edge(
    step: Array,
    drop_at: Callable[[Array, Array], tuple[Array, Array]],
    rise_at: Callable[[Array, Array], Array],
    cutoffs: Array,
) -> Array:
    """Venzon and Moolgavkar's (1988) iteration from the estimate, with each search's curvature learnt by BFGS.

    At the points of the searches still live, `drop_at` gives twice the log-likelihood's drop and its gradient,
    and `rise_at` the gradient of the quantity to raise. A search that does not settle ends at NaN.
    """
    found, live = np.full(step.shape, np.nan), np.arange(len(step))
    point, gradient, ascent = np.zeros(step.shape), np.zeros(step.shape), unit(step)
    multiplier, cutoff = np.zeros((len(step), 1)), np.broadcast_to(cutoffs, len(step))
    # Each search's basis is a product of rank-one updates, which for many coordinates is far smaller than a matrix.
    updates: list[tuple[Array, Array]] = []
    in_basis = step
    for _ in range(_STEPS):
        step = _through(updates[::-1], in_basis)
        drop, new_gradient = drop_at(point + step, live)
        new_ascent = unit(rise_at(point + step, live))
        change = gradient - new_gradient + multiplier * (ascent - new_ascent)
        taken = ((drop < (2 * cutoff) ** 2) & np.isfinite(change).all(1))[:, None]
        turn = bfgs_turn(in_basis, _through(map(reversed, updates), change))
        updates.append((in_basis, np.where(taken, turn, 0)))
        point = point + taken * step
        gradient, ascent = np.where(taken, new_gradient, gradient), np.where(taken, new_ascent, ascent)

        to_maximum, outwards = _through(map(reversed, updates), np.stack([gradient, ascent]))
        room = np.maximum((to_maximum**2).sum(1) + cutoff**2 - drop, 0)
        multiplier = np.where(taken, np.sqrt(room / (outwards**2).sum(1))[:, None], multiplier)
        in_basis = np.where(taken, to_maximum + multiplier * outwards, in_basis / 2)
        length = np.linalg.norm(step := _through(updates[::-1], in_basis), axis=1)
        in_basis /= np.maximum(1, length / cutoff)[:, None]
        done = taken[:, 0] & (length < SETTLED) & (np.abs(drop - cutoff**2) < ROUGHLY_SETTLED)
        found[live[done]] = (point + step)[done]
        if not (going := ~done & np.isfinite(length)).any():
            break
        live, point, in_basis, gradient, ascent, multiplier, cutoff = (
            x[going] for x in (live, point, in_basis, gradient, ascent, multiplier, cutoff)
        )
        updates = [(left[going], right[going]) for left, right in updates]
    return found


def _through(updates: Iterable[Iterable[Array]], vectors: Array) -> Array:
    """Multiply by ``1 + outer(left, right)`` for each pair in turn."""
    for left, right in updates:
        vectors = vectors + left * np.vecdot(right, vectors)[..., None]
    return vectors


def unit(vectors: Array) -> Array:
    scaled = vectors / np.abs(vectors).max(1, keepdims=True, initial=0)  # Or the squares might overflow.
    return scaled / np.linalg.norm(scaled, axis=1, keepdims=True)
