"""Profile-likelihood limits of functions, where some share's ML estimate is 0.

A simplex's unconstrained coordinates put that face at infinity, from where no search returns. So the limits are
sought among the values themselves, by sequential quadratic programming (Kraft, 1988).
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import optimize

from bayesest.core.arrays import Array
from bayesest.inference.problem import Problem

_EMPTY = 1e-9
"""A search leaves a share that belongs at 0 below this."""
_MOST_COLUMNS = 100
"""The search costs the cube of their number."""
_SCALES = np.geomspace(1e-12, 1e8, 81)
"""The steps among which each value's scale is chosen."""
_INSIDE, _DIFFERENCE, _SECOND_DIFFERENCE = 1e-8, 1e-7, 1e-3
"""In those scales: how far from a bound a search stays, and the steps for first and second derivatives."""
_START = 1e-3
"""The steps off their bounds at which searches start add up to this, so that a log or a ratio is finite there."""
_SETTLED, _ON_EDGE = 1e-10, 1e-4
"""The change in the scaled function at which a search ends, and how far past the cutoff it may then be."""


def _simplexes(problem: Problem, ml: Array) -> list[Array]:
    """The columns of each vector of shares."""
    found = []
    for v in (v for v in problem.variables if v.name in problem.unconstrained_shapes and v.shape):
        vectors = np.arange(problem.width)[problem.columns[v.name]].reshape(-1, v.shape[-1])
        one_fewer = problem.unconstrained_shapes[v.name] == (*v.shape[:-1], v.shape[-1] - 1)
        if one_fewer and (ml[vectors] >= 0).all() and np.allclose(ml[vectors].sum(1), 1):
            found += list(vectors)
    return found


def on_face(problem: Problem, ml: Array) -> bool:
    """Whether some share is 0 among one data set's packed estimates."""
    return any((ml[columns] < _EMPTY).any() for columns in _simplexes(problem, ml))


class Likelihood:
    """That of some independent fits, over scaled steps from their estimates.

    The largest share of each simplex is held, and the shares are then divided by their sum.
    """

    def __init__(self, problems: Sequence[Problem], mls: Sequence[Array]) -> None:
        self.problems, self.ml = problems, np.concatenate(mls)
        self.edges = np.cumsum([0, *map(len, mls)])
        parts = zip(problems, mls, self.edges, strict=False)
        self.simplexes = [start + each for problem, ml, start in parts for each in _simplexes(problem, ml)]
        self.free = np.setdiff1d(range(len(self.ml)), [x[self.ml[x].argmax()] for x in self.simplexes])
        ends = np.hstack([np.reshape(problem.domains, (2, -1)) for problem in problems])
        ends[:, np.concatenate(self.simplexes)] = [[0], [np.inf]]
        joint = sum(
            len(p.scalar_names()[p.columns[name]]) for p in problems for name in p.unconstrained_shapes
        )
        self.searchable = joint == sum(map(len, self.simplexes)) and len(self.ml) <= _MOST_COLUMNS
        self.searchable &= bool(np.isfinite(self.ml).all())
        self.scales, self.top = np.ones(len(self.free)), self._loglik(self.ml[None])
        if self.searchable:
            self.scales = np.array([self._scale(unit) for unit in np.eye(len(self.free))])
        self.lower, self.upper = (ends - self.ml)[:, self.free] / self.scales + [[_INSIDE], [-_INSIDE]]

    def _loglik(self, packed: Array) -> Array:
        parts = zip(self.problems, np.split(packed, self.edges[1:-1], axis=1), strict=True)
        return sum(problem.loglik(own) for problem, own in parts)

    def _scale(self, unit: Array) -> float:
        """The step upwards that costs about as much as one standard error."""
        return _SCALES[np.argmax(~(self.drop(_SCALES[:, None] * unit) < 1) | (_SCALES[-1] == _SCALES))]

    def values(self, steps: Array) -> Array:
        packed = np.tile(self.ml, (len(steps), 1))
        packed[:, self.free] += steps * self.scales
        for columns in self.simplexes:
            packed[:, columns] /= packed[:, columns].sum(1, keepdims=True)
        return packed

    def drop(self, steps: Array) -> Array:
        """Twice the fall in the log-likelihood."""
        return 2 * (self.top - self._loglik(self.values(steps)))

    @np.errstate(all="ignore")
    def covariance_root(self) -> Array:
        """R such that R'R is the covariance of the packed estimates, with those at a bound held there."""
        root = np.zeros((len(self.ml), len(self.ml)))
        inside = (self.lower < -2 * _SECOND_DIFFERENCE) & (self.upper > 2 * _SECOND_DIFFERENCE)
        steps = _SECOND_DIFFERENCE * np.eye(len(self.free))[inside]
        if not (self.searchable and len(steps)):
            return root if self.searchable else root * np.nan
        pairs = [
            [self.drop(a * step + b * steps) * a * b for a in (-1, 1) for b in (-1, 1)] for step in steps
        ]
        sizes, axes = np.linalg.eigh(np.nan_to_num(np.sum(pairs, axis=1) / 8))
        root[: len(steps)] = (axes / np.sqrt(sizes)).T @ (self.values(steps) - self.values(-steps)) / 2
        return root

    @np.errstate(all="ignore")
    def limits(self, function: Callable[[Array], Array], cutoff: float) -> Array:
        """The lower and upper limits of each column of a function of the packed values. NaN where a search fails."""
        [centre] = function(self.ml[None])
        found = np.full((2, len(centre)), np.nan)
        if not self.searchable:
            return found
        size = len(self.free)
        starts = np.vstack([np.full(size, 1 / size), np.eye(size), -np.eye(size)]) / 2
        starts = starts.clip(self.lower + _START / size, self.upper - _START / size)
        seen = function(self.values(starts))
        for column in np.flatnonzero(~np.isnan(centre)).tolist():
            unit = np.ptp(seen[:, column])
            for side, sign in enumerate((-1, 1)):
                if not unit or sign * centre[column] == np.inf:
                    found[side, column] = centre[column]
                    continue

                def gain(steps: Array, column: int = column, factor: float = sign / unit) -> Array:
                    return factor * function(self.values(steps))[:, column]

                best = np.fmax.reduce(
                    [self._most(gain, x, cutoff) for x in starts[[0, gain(starts).argmax()]]]
                )
                found[side, column] = sign * np.maximum(best * unit, sign * centre[column])
        return found

    def _most(self, gain: Callable[[Array], Array], start: Array, cutoff: float) -> float:
        def gradient(function: Callable[[Array], Array], point: Array) -> Array:
            ahead, behind = (point + _DIFFERENCE * np.eye(len(point)) * sign for sign in (1, -1))
            ahead, behind = ahead.clip(max=self.upper), behind.clip(min=self.lower)
            return (function(ahead) - function(behind)) / np.diag(ahead - behind)

        within = {"fun": lambda x: cutoff - self.drop(x[None]), "jac": lambda x: -gradient(self.drop, x)}
        origin = gain(start[None])[0]
        found = optimize.minimize(
            lambda x: origin - gain(x[None])[0],
            start,
            jac=lambda x: -gradient(gain, x),
            method="SLSQP",
            bounds=optimize.Bounds(self.lower, self.upper),
            constraints={"type": "ineq", **within},
            options={"ftol": _SETTLED, "maxiter": 200},
        )
        settled = found.success and self.drop(found.x[None])[0] < cutoff + _ON_EDGE
        return origin - found.fun if settled else np.nan
