"""Profile-likelihood limits of many like quantities, such as a curve at each row, in time linear in their number.

Points are whitened: the ML estimate is at 0, and the likelihood has unit curvature there.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesest.core.arrays import Array, chunks, take
from bayesest.inference import derived_limits, profile, profile_functions
from bayesest.inference.edge import ROUGHLY_SETTLED, SETTLED, to_edge, unit
from bayesest.inference.estimates import Estimates
from bayesest.inference.problem import Problem
from bayesest.inference.profile_functions import Region
from bayesest.inference.target import ONLY

type Quantities = Callable[[Array, Array], Array]
"""From packed values (point, column), and indices of quantities, to those quantities (point, quantity).

The indices have the shape (1, quantity), or (point, 1) where each point has a quantity of its own.
"""

_DIFFERENCE = 1e-2
"""The step, in sds, for a quantity's gradient. An error in its direction costs the limit only that error's square."""
_LEVEL = 1e-9
"""A quantity that moves by less than this share of itself in one sd has too few digits left to be followed."""
_FEW, _STRAIGHT = 4, 1e-6
"""With more coordinates than the first, a gradient that has turned by less than the second is not found again."""
_AFFORDABLE = 2**23
"""With more limits times rows of data than this, most limits are interpolated."""
_FIRST_ANCHORS, _MOST_ANCHORS = 32, 2048
_TURNS = 10
"""An interpolated limit whose direction has not settled after this many corrections is solved for."""
_INTERPOLATION_ERROR = 2e-3
"""In standard errors, at limits that the interpolation has not seen."""
_RELEASES = (1, 0.03, 1e-3, 3e-5)
"""Steps off a wall, as shares of the way to a limit. Small ones find gains that need other coordinates to move."""
_LEAST_GAIN = 1e-3
"""In log-likelihood, for the whole way off a wall. At a lower rate a limit gains only about its square."""
_SAFE_BLOCK = 32
"""The safe search costs the square of the number of quantities that it is given."""


@np.errstate(all="ignore")
def limits(problem: Problem, estimates: Estimates, quantities: Quantities, count: int, prob: float) -> Array:
    """For one data set with an ML estimate, the lower and upper limits of each of `count` quantities."""
    found, flat = np.full((2, count), np.nan), problem.flat()
    ml = estimates.values["ml"][:, : problem.width]
    if not (flat.candidates or estimates.exact[0]):
        region = derived_limits.region(flat, ml, flat.cutoff(ml, prob))
        # A limit may lie off a wall that holds the estimate, and the safe search is surer to find it.
        few_at_wall = region and region.maxima.held.any() and problem.width > 1 and count <= _SAFE_BLOCK
        if region and region.maxima.converged.all() and not few_at_wall:
            found = _Band(region, quantities, count).limits()
    rest = np.flatnonzero(np.isnan(found).any(0))
    for part in chunks(len(rest), 1, _SAFE_BLOCK) if rest.size else ():
        function = lambda packed: quantities(packed, rest[None, part])  # noqa: B023, E731
        found[:, rest[part]] = derived_limits.function_limits(problem, estimates, function, prob)
    return found


@dataclass(frozen=True)
class _Band:
    """A search raises the quantity `which` if its `side` is 1, and lowers it if that is -1."""

    region: Region
    quantities: Quantities
    count: int

    @property
    def size(self) -> int:
        return self.region.maxima.point.shape[1]

    def limits(self) -> Array:
        """NaN where the safe search is needed."""
        count = self.count
        side, which = np.repeat([-1, 1], count), np.tile(np.arange(count), 2)
        origin = np.zeros((2 * count, self.size))
        centre, gradient = self._values(origin, which), side[:, None] * self._first_gradients[which]
        points = self.region.cutoff * np.nan_to_num(unit(gradient))
        live = np.flatnonzero(np.linalg.norm(gradient, axis=1) > _LEVEL * np.abs(centre))
        costly = len(live) * self.region.target.length > _AFFORDABLE
        points[live] = (self._interpolated if costly else self._solved)(points[live], side[live], which[live])
        found = np.where(np.isnan(points[:, 0]), np.nan, self._values(np.nan_to_num(points), which))
        lower, upper = found = found.reshape(2, count)

        # A point of the region with a value beyond the limits shows another mode, or a pole.
        seeds = self.region.target.values_at(profile_functions.seeds_in(self.region))
        slack = _INTERPOLATION_ERROR * (upper - lower) + self.size * _LEVEL * np.abs(centre[:count])
        slack = np.nan_to_num(slack, posinf=0)
        for part in chunks(count, len(seeds)):
            seen = self.quantities(seeds, which[None, part])
            within = (seen >= (lower - slack)[part]) & (seen <= (upper + slack)[part])
            found[:, part] = np.where(within.all(0), found[:, part], np.nan)
        return found

    def _coordinates(self, points: Array) -> Array:
        return self.region.maxima.point + points @ self._axes

    def _values(self, points: Array, which: Array, move: Array = 0) -> Array:
        values = np.empty(len(points))
        for part in chunks(len(points), self.size):
            packed = self.region.target.values_at(self._coordinates(points[part]) + move)
            values[part] = self.quantities(packed, which[part, None])[:, 0]
        return values

    def _gradient(self, points: Array, side: Array, which: Array) -> Array:
        """A function of one linear predictor keeps the direction that it has at the estimate, as two probes show."""
        gradient, rest = np.empty(points.shape), np.arange(len(points))
        if self.size > _FEW:
            along, aslant = unit(self._first_gradients[which]), np.cos(np.arange(self.size))
            across = unit(aslant - along * (along @ aslant)[:, None])
            slope, turn = self._slopes(points, which, np.stack([along, across], 1) @ self._axes).T
            gradient, rest = (
                slope[:, None] * along,
                np.flatnonzero(~(np.abs(turn) < _STRAIGHT * np.abs(slope))),
            )
        gradient[rest] = self._slopes(points[rest], which[rest], self._axes[None])
        return side[:, None] * gradient

    @property
    def _axes(self) -> Array:
        """Each row is one standard deviation's move in the coordinates."""
        return self.region.maxima.root[0].T

    def _slopes(self, points: Array, which: Array, moves: Array) -> Array:
        """Along moves with the axes (point, move, coordinate)."""
        count = moves.shape[1]
        slopes = np.empty((len(points), count))
        for part in chunks(len(points), 2 * count * self.size) if len(points) else ():
            steps = _DIFFERENCE * take(moves, part)
            around = self._coordinates(points[part])[:, None] + np.hstack([steps, -steps])
            packed = self.region.target.values_at(around.reshape(-1, self.size))
            values = self.quantities(packed, which[part].repeat(2 * count)[:, None])
            slopes[part] = np.subtract(*values.reshape(-1, 2, count).swapaxes(0, 1))
        return slopes / (2 * _DIFFERENCE)

    @cached_property
    def _first_gradients(self) -> Array:
        """Every quantity's at the estimate, where they share their points."""
        steps = _DIFFERENCE * np.vstack([self._axes, -self._axes])
        packed, every = self.region.target.values_at(self.region.maxima.point + steps), np.arange(self.count)
        parts = chunks(self.count, len(packed), 2**20)
        rises = [np.subtract(*np.split(self.quantities(packed, every[None, part]), 2)) for part in parts]
        return np.hstack(rises).T / (2 * _DIFFERENCE)

    def _drop(self, points: Array, move: Array = 0) -> tuple[Array, Array]:
        """Twice the drop in the log-likelihood, infinite outside the box; and the log-likelihood's gradient."""
        (target, maxima, _), coordinates = self.region, self._coordinates(points) + move
        [logp], [gradient] = target.logp_and_gradient(coordinates[None], ONLY)
        inside = ((coordinates > target.lower) & (coordinates < target.upper) | maxima.held).all(1)
        return np.where(inside, 2 * (maxima.logp - logp), np.inf), gradient @ maxima.root[0]

    def _solved(self, starts: Array, side: Array, which: Array) -> Array:
        """The points of the limits. NaN where a search does not settle."""
        found = np.empty(starts.shape)
        for part in chunks(len(starts), self.size) if len(starts) else ():
            found[part] = self._search(starts[part], side[part], which[part])
        if self.region.maxima.held.any() and (live := np.flatnonzero(~np.isnan(found[:, 0]))).size:
            found[live[~self._stays_held(found[live], side[live], which[live])]] = np.nan
        return found

    @cached_property
    def _releases(self) -> list[tuple[float, Array]]:
        """For each coordinate that is held at a wall, shares of the way to its own limit, and those moves."""
        target, maxima, cutoff = self.region
        held = np.flatnonzero(maxima.held[0])
        ends = profile.coordinate_limits(target, maxima, held, cutoff)[0][:, np.arange(len(held)), held]
        whole = (np.clip(ends, target.lower[:, held], target.upper[:, held]) - maxima.point[:, held]).sum(0)
        found = []
        for share in _RELEASES:
            shorter = np.where(target.curved[held], np.abs(whole) + np.log(share), 0)
            lengths = np.sign(whole) * np.maximum(shorter, share * np.abs(whole))
            found += [(share, move) for move in np.eye(self.size)[held] * lengths[:, None]]
        return found

    def _stays_held(self, points: Array, side: Array, which: Array) -> Array:
        """Whether no limit would move outwards by leaving a wall, judged by the Lagrangian."""
        drop, gradient = self._drop(points)
        multiplier = np.linalg.norm(self._gradient(points, side, which), axis=1) / np.linalg.norm(
            gradient, axis=1
        )
        stays, values = np.ones(len(points), dtype=bool), self._values(points, which)
        for share, move in self._releases:
            gain = side * (self._values(points, which, move) - values) / multiplier
            stays &= gain - (self._drop(points, move)[0] - drop) / 2 < share * _LEAST_GAIN
        return stays

    def _search(self, step: Array, side: Array, which: Array) -> Array:
        return to_edge(
            step,
            lambda points, _: self._drop(points),
            lambda points, live: self._gradient(points, side[live], which[live]),
            self.region.cutoff,
        )

    def _interpolated(self, starts: Array, side: Array, which: Array) -> Array:
        """A limit is the point of the region's boundary whose normal is the gradient of its quantity.

        The boundary is interpolated between exact limits, whose number doubles until it predicts the new ones.
        """
        facing = unit(self._gradient(starts, side, which))
        anchors = np.empty(0, dtype=int)
        size = _FIRST_ANCHORS
        found, nearest = np.full(starts.shape, np.nan), np.zeros(len(starts), dtype=int)
        closeness, edge = np.where(np.isnan(facing).any(1), np.inf, -np.inf), None
        while size <= min(_MOST_ANCHORS, len(starts) // 2):
            new = _spread_out(facing, closeness, nearest, size - len(anchors))
            found[new] = self._solved(starts[new], side[new], which[new])
            anchors, size, new = np.r_[anchors, new], 2 * size, new[~np.isnan(found[new, 0])]
            if not new.size:
                break
            facing[new] = unit(self._gradient(found[new], side[new], which[new]))
            errors = ((edge(facing[new]) - found[new]) * facing[new]).sum(1) if edge else np.inf
            known = anchors[~np.isnan(found[anchors, 0])]
            edge = _edge_through(found[known], facing[known], self.region.cutoff)
            if np.abs(errors).max() < _INTERPOLATION_ERROR:
                live = np.flatnonzero(~np.isnan(found[nearest, 0] + facing[:, 0] + closeness))
                for _ in range(_TURNS):
                    points = edge(facing[live])
                    turned = unit(self._gradient(points, side[live], which[live]))
                    done = np.linalg.norm(turned - facing[live], axis=1) < ROUGHLY_SETTLED
                    found[live[done]], facing[live] = points[done], turned
                    if not (live := live[~done]).size:
                        break
                break
        rest = np.setdiff1d(np.flatnonzero(np.isnan(found[:, 0])), anchors)
        found[rest] = self._solved(starts[rest], side[rest], which[rest])
        return found


def _spread_out(directions: Array, closeness: Array, nearest: Array, count: int) -> Array:
    """More directions, each the farthest from those so far. It updates each one's `nearest`, and that cosine."""
    chosen = np.empty(count, dtype=int)
    for i in range(count):
        chosen[i] = closeness.argmin()
        cosines = directions @ directions[chosen[i]]
        closer = cosines > closeness
        closeness[closer], nearest[closer] = cosines[closer], chosen[i]
        closeness[chosen[i]] = np.inf
    return chosen


def _edge_through(points: Array, normals: Array, radius: Array) -> Callable[[Array], Array]:
    """From directions to the points of the edge that face them: a sphere's, plus a Gaussian kernel's correction."""
    kernel = np.exp(normals @ normals.T) + SETTLED**2 * np.eye(len(points))
    weights = np.linalg.solve(kernel, points - radius * normals)

    def edge(directions: Array) -> Array:
        parts = chunks(len(directions), len(points))
        return radius * directions + np.vstack(
            [np.exp(directions[part] @ normals.T) @ weights for part in parts]
        )

    return edge
