"""BFGS steps, at one gradient each, to come near a maximum before Newton's method pays for a Hessian.

The inverse curvature is kept as its root, the basis (Brodlie, Gourlay and Greenstadt, 1973).
"""

import numpy as np

from bayesest.core.arrays import Array, apply, members
from bayesest.inference.newton import LONGEST, SURE, Maxima, advance
from bayesest.inference.target import Target

_STEPS = 40
_NEAR = 1e-4
"""A search that ends with a larger decrement, in squared sds, is of no use."""
_RUN_OFF = 1e3
"""Nor is one whose basis has grown by this factor, as on a plateau."""


@np.errstate(all="ignore")
def approach(
    target: Target, rows: Array, start: Array, first: Array, tolerance: float
) -> tuple[Array, Array]:
    """Better points and bases. Where the steps meet a wall, or lead to no maximum, they are those given."""
    lower, upper = (members(end, rows) for end in (target.lower, target.upper))
    logp, gradient = target.logp_and_gradient_each(start, rows)
    state = Maxima(start.copy(), logp, gradient, first.copy(), None, None, None)
    decrement, live = np.full(len(rows), np.inf), np.flatnonzero(logp > -np.inf)

    def inside() -> Array:
        return ((state.point > lower) & (state.point < upper)).all(1)

    for _ in range(_STEPS):
        slope = apply(state.basis[live].mT, state.gradient[live])
        before, decrement[live] = decrement[live], (slope**2).sum(1)
        at_rounding = (before < SURE**1.5) & (decrement[live] > before)
        going = (decrement[live] > tolerance) & inside()[live] & ~at_rounding
        if not (live := live[going]).size:
            break
        slope, basis, point = slope[going], state.basis[live], state.point[live]
        whole = apply(basis, slope)
        step = whole / np.maximum(1, np.abs(whole * target.curved).max(1, keepdims=True) / LONGEST)
        ends, sure = (lower[live], upper[live]), decrement[live] < SURE
        moved = advance(target, state, live, rows[live], step, *ends, sure, np.zeros(len(live)))
        share = np.linalg.norm(state.point[live] - point, axis=1) / np.linalg.norm(whole, axis=1)
        change = slope - apply(basis.mT, state.gradient[live])
        turn = bfgs_turn(taken := slope * share[:, None], change)
        state.basis[live] = basis + apply(basis, taken)[:, :, None] * turn[:, None]
        live = live[moved]
    bounded = np.linalg.norm(state.basis, axis=2) < _RUN_OFF * np.linalg.norm(first, axis=2)
    good = (decrement < _NEAR) & inside() & bounded.all(1)
    return np.where(good[:, None], state.point, start), np.where(good[:, None, None], state.basis, first)


def bfgs_turn(step: Array, change: Array) -> Array:
    """BFGS multiplies a basis by ``1 + outer(step, turn)``. Negative curvature is ignored.

    The step, and the fall in the gradient over it, are both in that basis.
    """
    curvature = (step * change).sum(1, keepdims=True)
    turn = step / np.sqrt(curvature * (step**2).sum(1, keepdims=True)) - change / curvature
    return np.where(curvature > 0, turn, 0)
