"""Unconstrained coordinates for a problem's unknowns.

Modes are sought in coordinates that remove only the domain's limits; a prior's support is then a
box, whose walls a mode may touch. Sampling needs coordinates that remove every limit.
"""

from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from scipy.special import logit

from bayesest.core.arrays import Array, Tensor, Tensors
from bayesest.core.parameter import SIMPLEX
from bayesest.inference.problem import Problem, Unknown

FREE, ABOVE, BELOW, BETWEEN, JOINT = range(5)
"""Kinds of coordinate: the value itself, log(value - lower), log(upper - value), a logit, or other."""
LOG_END, LOGIT_END, INFINITY = 100.0, 34.0, 1e9
"""Stand-ins for the ends of a domain, and for an estimate that may be infinite."""


class Coordinates:
    """The map between coordinates and packed values."""

    def __init__(self, problem: Problem, sampling: bool) -> None:
        self.problem, self.spans = problem, []
        columns: list[int] = []
        for u in problem.unknowns:
            self.spans.append((u, slice(len(columns), len(columns) + u.dimension)))
            columns.extend(range(u.columns.start, u.columns.start + u.dimension))
        self.columns = np.array(columns, dtype=int)
        """For each coordinate that is not joint, its packed column."""
        self.parameters = [u.parameter for u, span in self.spans for _ in columns[span]]
        if sampling:
            self.lower, self.upper = (limit[:, self.columns] for limit in problem.supports)
        else:
            self.lower = np.array([[p.domain.lower for p in self.parameters]], dtype=float)
            self.upper = np.array([[p.domain.upper for p in self.parameters]], dtype=float)
        self.kinds = np.isfinite(self.lower[0]) * ABOVE + np.isfinite(self.upper[0]) * BELOW
        self.kinds[[p.domain.joint for p in self.parameters]] = JOINT

    @cached_property
    def ends(self) -> tuple[Array, Array]:
        """The coordinates that stand for the two ends of each domain."""
        end = np.array([np.inf, LOG_END, LOG_END, LOGIT_END, np.inf])[self.kinds]
        return -end, np.where([np.inf in p.endpoints for p in self.parameters], np.log(INFINITY), end)

    def scalar(self, value: Array) -> Array:
        """Coordinates for values with one column per coordinate. NaN outside the limits."""
        with np.errstate(all="ignore"):
            above, below = value - self.lower, self.upper - value
            choices = [value, np.log(above), np.log(below), logit(above / (self.upper - self.lower)), np.nan]
        return np.choose(self.kinds, choices)

    def of(self, packed: Array) -> Array:
        """Coordinates for packed values."""
        point = self.scalar(packed[:, self.columns])
        for u, span in self.spans:
            if u.parameter.domain.joint:
                inverse = _from_simplex if u.parameter.domain is SIMPLEX else _from_covariance
                point[:, span] = inverse(packed[:, u.columns].reshape(-1, *u.shape))
        return point

    def values(self, point: Tensor, lower: Tensor, upper: Tensor, fixed: Tensors) -> tuple[Tensors, Tensor]:
        """Every parameter at a point, and the log Jacobian."""
        values, jacobian = dict(fixed), 0.0
        for u, span in self.spans:
            if u.parameter.domain.joint:
                values[u.name], term = (_simplex if u.parameter.domain is SIMPLEX else _covariance)(
                    point[span], u.shape[0]
                )
            elif not u.shape:
                values[u.name], term = _bounded(
                    self.kinds[span.start], *(x[span.start] for x in (point, lower, upper))
                )
            else:
                values[u.name], term = _vector(
                    u, self.kinds[span], point[span], lower[span], upper[span], fixed[u.name]
                )
            jacobian += term
        return values, jacobian


def _bounded(kind: int, point: Tensor, lower: Tensor, upper: Tensor) -> tuple[Tensor, Tensor]:
    if kind == FREE:
        return point, 0.0
    if kind == BETWEEN:
        jacobian = pt.log(upper - lower) - pt.softplus(point) - pt.softplus(-point)
        return lower + (upper - lower) * pt.sigmoid(point), jacobian.sum()
    return (lower + pt.exp(point) if kind == ABOVE else upper - pt.exp(point)), point.sum()


def _vector(
    u: Unknown, kinds: Array, point: Tensor, lower: Tensor, upper: Tensor, fixed: Tensor
) -> tuple[Tensor, Tensor]:
    if len(u.free) == u.shape[0] and len(set(kinds)) == 1:
        return _bounded(kinds[0], point, lower, upper)
    pieces, jacobian, source = [fixed], 0.0, np.arange(u.shape[0])
    for kind in np.unique(kinds):
        chosen = np.flatnonzero(kinds == kind)
        piece, term = _bounded(kind, point[chosen], lower[chosen], upper[chosen])
        source[u.free[chosen]] = u.shape[0] + np.sum(kinds < kind) + np.arange(len(chosen))
        pieces.append(piece)
        jacobian += term
    return pt.concatenate(pieces)[source], jacobian


def _simplex(point: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Log odds against the last element."""
    odds = pt.concatenate([point, np.zeros(1)])
    logs = odds - pt.log(pt.exp(odds).sum())
    return pt.exp(logs), logs.sum()


def _from_simplex(value: Array) -> Array:
    logs = np.log(np.maximum(value, 1e-100))
    return logs[:, :-1] - logs[:, -1:]


def _covariance(point: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The Cholesky factor's log diagonal, then its other entries over the diagonal: free of units."""
    source = np.eye(size, dtype=int)
    source[np.tril_indices(size, -1)] = 2 + np.arange(size * (size - 1) // 2)
    root = pt.exp(point[:size])[:, None] * pt.concatenate([np.arange(2.0), point[size:]])[source]
    return root @ root.T, (size + 1) * point[:size].sum() + size * np.log(2)


def _from_covariance(value: Array) -> Array:
    root = np.linalg.cholesky(value)
    diagonal = np.diagonal(root, 0, 1, 2)
    return np.hstack([np.log(diagonal), (root / diagonal[..., None])[:, *np.tril_indices(root.shape[1], -1)]])
