"""Modes and profile limits where each row puts a kink or a wall across several coefficients.

Such a maximum is on a corner, which has no curvature for Newton's method. The ellipsoid method of Shor, Yudin and
Nemirovski needs none: each gradient rules out half of an ellipsoid, and a smaller one is put around the other half.
Its steps grow as the square of the number of unknowns. Everything here is for one data set.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesest.core.arrays import Array, apply, over_batch
from bayesest.inference.coordinates import Coordinates
from bayesest.inference.newton import Status
from bayesest.inference.problem import Problem
from bayesest.inference.search import first_basis, inside
from bayesest.inference.target import ONLY, Target

type Objective = Callable[[Array, Array], tuple[Array, Array]]
"""From points, and the indices of their searches, to values and gradients.

At a point that is ruled out the value is -inf, and the gradient leads back in, or is 0 if the way is not known.
"""

_RADIUS, _WIDENINGS = 30.0, 5
"""The first ellipsoid's radius, in sds. A search that ends far out in it is repeated in one as many times wider."""
_STEPS = 200
"""Times the squared number of coordinates. About two of those gain a factor of e."""
_AT_MODE, _AT_LIMIT = 1e-14, 1e-8
"""A search ends when its ellipsoid spans this much log density, or this many of a quantity's sds."""
_STARTS, _ROUNDS, _SCATTER = 12, 6, 10.0
"""This many searches start around the best point, this many sds apart, until they agree or none ends higher."""
_TIE, _APART = 1e-7, 1e-2
"""Distinct maxima tie: their log densities differ by under `_TIE`, and they are over `_APART` sds apart."""
_TILT = 1e-5
"""A linear term, per sd, that moves a search to the end of a flat region but hardly moves a strict maximum."""
_MOST_FACES, _PRESSED, _ASLANT = 32, 1e4, 0.1
"""Searches are also pressed against this many walls, by this gradient per sd, and by this share against others."""
_MOST_RIVALS, _SAME_VERTEX = 8, 0.2
"""Limits are sought from this many vertices too, which are at least this many sds apart."""
_MOST_RESTARTS, _GAIN = 50, 10
"""A search is begun again up to this often, while it gains this many times its tolerance."""
_SNAP = 1e-8
"""A coordinate within this many sds of the end of its range, or of a prior's kink, is on it."""
_DIFFERENCE = 1e-4
"""The step, in sds, for the derivatives of a user's function."""


@np.errstate(all="ignore")
def _ellipsoid(objective: Objective, points: Array, basis: Array, tolerance: float) -> tuple[Array, ...]:
    """From each point: the best point met, its value, and how the search ended. `basis` spans about one sd."""
    (count, size), whiten = points.shape, np.linalg.inv(basis)
    best, value, status = points.copy(), np.full(count, -np.inf), np.full(count, Status.DIVERGING)
    widening = size / np.sqrt(max(size**2 - 1, 1))
    for radius in _RADIUS ** np.arange(1, _WIDENINGS + 1):
        live, start = np.flatnonzero(status == Status.DIVERGING), best.copy()
        centre, axes = best[live], np.tile(radius * basis, (len(live), 1, 1))
        status[live] = Status.STALLED
        for _ in range(_STEPS * size**2):
            if not live.size:
                break
            found, gradient = objective(centre, live)
            gains = found >= np.maximum(value[live], -np.finfo(float).max)
            best[live[gains]], value[live[gains]] = centre[gains], found[gains]
            if (lost := np.isneginf(found) & ~gradient.any(1)).any():
                gradient[lost] = (best[live[lost]] - centre[lost]) @ whiten.T @ whiten
            cut = apply(axes.mT, gradient)
            span = np.linalg.norm(cut, axis=1, keepdims=True)
            reach = apply(axes, cut / span)
            moved = centre + reach / (size + 1)
            axes = widening * axes + (size / (size + 1) - widening) * reach[..., None] * (cut / span)[:, None]
            done = span[:, 0] < tolerance + np.abs(gradient * np.spacing(centre)).sum(1)
            status[live[done]] = Status.CONVERGED
            going = ~done & np.isfinite(moved).all(1)
            live, centre, axes = live[going], moved[going], axes[going]
        status[np.linalg.norm((best - start) @ whiten.T, axis=1) > radius / 2] = Status.DIVERGING
    return best, value, np.where(value > -np.inf, status, Status.INFEASIBLE)


def _restarted(objective: Objective, points: Array, basis: Array, tolerance: float) -> tuple[Array, ...]:
    """`_ellipsoid` where the density is not concave, so that a cut may lose the best point: again until none gains."""
    points, live = points.copy(), np.arange(len(points))
    value, status = np.full(len(points), -np.inf), np.full(len(points), Status.INFEASIBLE)
    for _ in range(_MOST_RESTARTS):
        before = value[live]
        points[live], value[live], status[live] = _ellipsoid(
            lambda x, which: objective(x, live[which]),  # noqa: B023
            points[live],
            basis,
            tolerance,
        )
        live = live[(value[live] > before + _GAIN * tolerance) & (status[live] == Status.CONVERGED)]
        if not live.size:
            break
    status[live] = Status.STALLED
    return points, value, status


@dataclass(frozen=True)
class Cornered:
    """A problem that has `walls`, seen from near the packed `anchor`."""

    problem: Problem
    anchor: Array

    @cached_property
    def coordinates(self) -> Coordinates:
        return Coordinates(self.problem, sampling=False)

    @cached_property
    def target(self) -> Target:
        return self.coordinates.target()

    @cached_property
    def basis(self) -> Array:
        return first_basis(self.coordinates, self.anchor)[0]

    @cached_property
    def _walls(self) -> tuple[Array, Array]:
        """The problem's and the box's, with distances from them in sds. A coefficient is its own coordinate."""
        assert self.problem.walls is not None
        identity, target = np.eye(len(self.basis)), self.target
        normals = np.vstack([self.problem.walls.normals, identity, -identity])
        ends = np.r_[self.problem.walls.ends, target.upper[0], -target.lower[0]]
        lengths = np.linalg.norm(normals @ self.basis, axis=1)
        kept = np.isfinite(ends) & (lengths > 0)
        return normals[kept] / lengths[kept, None], ends[kept] / lengths[kept]

    def _logp(self, points: Array, _: Array = None) -> tuple[Array, Array]:
        """An `Objective`. Points stay clear of the walls by more than another order of sums could round."""
        [logp], [gradient] = self.target.logp_and_gradient(points[None], ONLY)
        normals, ends = self._walls
        if not ends.size:
            return logp, gradient
        beyond = points @ normals.T - ends + 4 * np.spacing(np.abs(points)) @ np.abs(normals).T
        out = beyond.max(1) > 0
        return np.where(out, -np.inf, logp), np.where(out[:, None], -normals[beyond.argmax(1)], gradient)

    def _tilted(self, point: Array, tilts: Array) -> Objective:
        """The log density plus each of these gradients."""

        def objective(points: Array, which: Array) -> tuple[Array, Array]:
            logp, gradient = self._logp(points)
            tilt = tilts[which] * np.isfinite(logp)[:, None]
            return logp + ((points - point) * tilt).sum(1), gradient + tilt

        return objective

    def _on_faces(self, point: Array) -> Array:
        """Vertices, highest first, at the walls with the most leverage. A Uniform may have a narrow mode at any."""
        assert self.problem.walls is not None
        if not (normals := np.unique(self.problem.walls.normals, axis=0)).size:
            return normals
        lengths = np.linalg.norm(normals @ self.basis, axis=1)
        chosen = np.argsort(-lengths)[: min(_MOST_FACES, np.count_nonzero(lengths))]
        faces = np.tile(normals[chosen] / lengths[chosen, None], (2, 1))
        others = np.random.default_rng(0).dirichlet(np.ones(len(faces)) / 4, len(faces)) @ faces
        pressing = self._tilted(point, _PRESSED * (faces + _ASLANT * others))
        points = _ellipsoid(pressing, np.tile(point, (len(faces), 1)), self.basis, _APART)[0]
        points = points[np.argsort(-self._logp(points)[0])]
        white = np.linalg.solve(self.basis, points.T).T
        return points[~np.tril(np.abs(white[:, None] - white).max(2) < _SAME_VERTEX, -1).any(1)]

    def mode(self) -> tuple[Array, Status, bool]:
        """The best point found, how its search ended, and whether it ties with a different point."""
        problem, rng, size = self.problem, np.random.default_rng(0), len(self.basis)
        starts = np.vstack([self.coordinates.of(inside(problem, start)) for start in problem.starts()])
        centres = [(*geometry.centres, np.nan)[0] for geometry in problem.geometries]
        central = self.coordinates.of(np.array([centres]))  # A heavy-tailed prior may add a mode there.
        central = np.where(np.isfinite(central), central, starts[0])
        if (pressed := self._on_faces(starts[0])).size:
            points, logps, _ = _ellipsoid(self._logp, pressed, self.basis / _RADIUS**2, _AT_LIMIT)
            starts = np.vstack([starts, points[logps.argmax()]])
        starts, top = np.vstack([starts, central]), -np.inf
        for _ in range(_ROUNDS):
            around = starts[0] + _SCATTER * rng.standard_normal((_STARTS, size)) @ self.basis.T
            points, logps, status = _ellipsoid(self._logp, np.vstack([starts, around]), self.basis, _AT_MODE)
            best = np.argmax(logps + _TIE * (status == Status.CONVERGED))
            if status[best] != Status.CONVERGED:
                return points[best], status[best], False
            if logps[best] < max(top, logps.min()) + _TIE:
                break
            starts, top = points[[best]], logps[best]
        else:
            return starts[0], Status.STALLED, False
        rivals = points[logps > logps[best] - _TIE]
        if np.abs(np.linalg.solve(self.basis, (rivals - points[best]).T)).max() < _APART:
            return self._snapped(points[best]), Status.CONVERGED, False
        return self._among_ties(points[best], rivals)

    def _among_ties(self, point: Array, rivals: Array) -> tuple[Array, Status, bool]:
        """The middle of a level stretch between kinks is an estimate, as the usual median is. Other ties have none."""
        whiten, least = np.linalg.inv(self.basis), self._logp(point[None])[0] - _TIE
        tilts = _TILT * np.outer([1, -1], np.cos(np.arange(len(point))) @ whiten)
        middle = _ellipsoid(self._tilted(point, tilts), np.tile(point, (2, 1)), self.basis, _AT_MODE)[0].mean(
            0
        )
        level = (self._logp(np.vstack([middle, (middle + rivals) / 2]))[0] > least).all()
        has_walls = bool(self.problem.walls and self.problem.walls.ends.size)
        return self._snapped(middle), Status.CONVERGED, has_walls or not level

    def _snapped(self, point: Array) -> Array:
        target = self.target
        marks = np.column_stack([target.lower[0], target.upper[0], target.kinks[0]])
        gaps = np.nan_to_num(np.abs(marks - point[:, None]), nan=np.inf)
        near = gaps.min(1) < _SNAP * np.linalg.norm(self.basis, axis=1)
        moved = np.where(near, marks[np.arange(len(point)), gaps.argmin(1)], point)
        return moved if np.isfinite(target.logp_at(moved[None])[0]) else point

    @np.errstate(all="ignore")
    def limits(self, function: Callable[[Array], Array], cutoff: Array) -> Array:
        """The profile limits of each column of a function, where `anchor` is the ML estimate.

        `cutoff` is twice the drop in the log-likelihood, for all the columns or for each.
        """
        target, size, start = self.target, len(self.basis), self.coordinates.of(self.anchor)

        def at_points(points: Array) -> Array:
            return function(target.values_at(points))

        steps = _DIFFERENCE * np.vstack([np.zeros(size), self.basis.T, -self.basis.T])
        sds = np.ptp(at_points(start + steps), axis=0) / (2 * _DIFFERENCE)
        count, whiten = len(sds), np.linalg.inv(self.basis) / (2 * _DIFFERENCE)
        units = np.outer([-1, 1], np.where(sds > 0, sds, 1)).ravel()
        level = np.tile(self.problem.loglik(self.anchor) - np.broadcast_to(cutoff, count) / 2, 2)

        def quantity(points: Array, which: Array) -> tuple[Array, Array]:
            (logp, gradient), which = self._logp(points), which % len(level)
            value = np.full(len(points), -np.inf)
            if (within := np.flatnonzero(logp >= level[which])).size:
                around = over_batch(at_points, points[within, None] + steps)
                own = around[np.arange(len(within)), :, which[within] % count]
                own = own / units[which[within], None]
                value[within], gradient[within] = own[:, 0], (own[:, 1 : size + 1] - own[:, -size:]) @ whiten
            return value, gradient

        points, found, status = _ellipsoid(quantity, start.repeat(2 * count, axis=0), self.basis, _AT_LIMIT)
        if (rivals := self._on_faces(start[0])).size:  # The region may be in pieces, and need not be convex.
            rivals = rivals[self._logp(rivals)[0] >= level.min()][:_MOST_RIVALS].repeat(2 * count, axis=0)
            ends = _restarted(quantity, np.vstack([points, rivals]), self.basis / _RADIUS, _AT_LIMIT)[0]
            ends = ends[self._logp(ends)[0] >= level.min()]  # One limit's search may end beyond another's.
            reached = quantity(ends.repeat(2 * count, axis=0), np.arange(2 * count * len(ends)))[0]
            best = ends[np.nan_to_num(reached.reshape(len(ends), -1), nan=-np.inf).argmax(0)]
            points, found, status = _restarted(quantity, best, self.basis / _RADIUS, _AT_LIMIT)
        for guard in self.problem.guards:  # The search was stopped there, short of a limit.
            index = self.coordinates.index(guard.column)
            stopped = np.abs(points[:, index] - guard.at) < _APART * np.linalg.norm(self.basis[index])
            status[stopped] = Status.STALLED
        found = np.select([status == Status.CONVERGED, status == Status.DIVERGING], [found, np.inf], np.nan)
        return (units * found).reshape(2, count)
