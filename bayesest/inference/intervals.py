"""Standard errors and confidence limits for ML estimates."""

import numpy as np
from scipy import special
from scipy.interpolate import PchipInterpolator

from bayesest.core.arrays import Array, apply
from bayesest.core.family import Errors
from bayesest.inference.coordinates import Coordinates
from bayesest.inference.density import target_of
from bayesest.inference.modes import Modes, modes, snapped
from bayesest.inference.newton import Peaks, climb
from bayesest.inference.problem import Problem, members
from bayesest.inference.search import first_basis
from bayesest.inference.target import Target


def errors(problem: Problem, ml: Modes, prob: float) -> Errors:
    """Packed errors and limits. NaN where there is no estimate, or no curvature to give an error."""
    problem = problem.flat()
    result = np.full((3, problem.size, problem.width), np.nan)
    if problem.candidates:
        return _among_candidates(problem, ml, prob, result)
    if (rows := np.flatnonzero(ml.reasons == "")).size:
        some = problem.take(rows)
        with np.errstate(all="ignore"):
            own = problem.family.errors(some.stats, some.priors, some.unpack(ml.values[rows]), prob)
        if own is not None:
            result[:, rows] = [some.pack({name: each[i] for name, each in own.items()}) for i in range(3)]
            return Errors(*result)
    result[0, ml.exact], result[1:, ml.exact] = 0, ml.values[ml.exact]
    if (rows := np.flatnonzero((ml.reasons == "") & ~ml.exact)).size:
        result[:, rows] = _from_likelihood(problem.take(rows), ml.values[rows], prob)
    return Errors(*result)


def _among_candidates(problem: Problem, ml: Modes, prob: float, result: Array) -> Errors:
    """A `OneOf`'s limits span the candidates that a likelihood-ratio test keeps. Others' assume the best one."""
    with np.errstate(invalid="ignore"):
        kept = 2 * (ml.heights.max(1, keepdims=True) - ml.heights) <= special.chdtri(1, 1 - prob)
    values = np.array([problem.adopt(c, np.full(c.width, np.nan)) for c, _ in problem.candidates])
    spans = np.where((kept & (ml.reasons == "")[:, None])[..., None], values, np.nan)
    result[1:] = np.fmin.reduce(spans, axis=1), np.fmax.reduce(spans, axis=1)
    others, winners = (
        np.flatnonzero(np.isnan(values[0])),
        np.where(ml.reasons == "", ml.heights.argmax(1), -1),
    )
    for winner in np.unique(winners[winners >= 0]) if others.size else ():
        rows = np.flatnonzero(winners == winner)
        candidate = problem.candidates[winner][0].take(rows)
        result[:, rows[:, None], others] = errors(candidate, modes(candidate), prob)
    return Errors(*result)


def value_root(target: Target, peaks: Peaks) -> Array:
    """By the delta method, R such that R'R is the covariance of the packed values. NaN off a proper peak."""
    point, size = peaks.point[:, None], peaks.point.shape[1]
    steps = (
        1e-6
        * np.where(target.curved, 10, np.abs(peaks.point) + np.abs(peaks.basis).max(2))[:, None]
        * np.eye(size)
    )
    values = target.values(np.concatenate([point + steps, point - steps], axis=1), np.arange(len(point)))
    jacobian = (values[:, :size] - values[:, size:]) / (2 * steps.sum(2, keepdims=True))
    return np.where(peaks.converged[:, None, None], peaks.root.mT @ jacobian, np.nan)


def standard_errors(root: Array) -> Array:
    """NaN for a value held at a limit."""
    se = np.linalg.norm(root, axis=1)
    return np.where(se > 0, se, np.nan)


def correlation_from(root: Array) -> Array:
    scaled = root / standard_errors(root[None])
    return scaled.T @ scaled


def _peaks_at(problem: Problem, values: Array) -> tuple[Target, Peaks]:
    coordinates = Coordinates(problem, sampling=False)
    target = target_of(coordinates, sampling=False)
    point = np.clip(coordinates.of(values), target.lower, target.upper)
    return target, climb(
        target,
        np.arange(problem.size),
        point,
        first_basis(coordinates, point, values),
        tolerance=1e-12,
        steps=20,
    )


def correlation(problem: Problem, ml: Array) -> Array:
    """The correlation of one data set's packed ML estimates."""
    if problem.candidates or np.isnan(ml).any():
        return np.full((len(ml), len(ml)), np.nan)
    return correlation_from(value_root(*_peaks_at(problem.flat(), ml[None]))[0])


def profile_curve(problem: Problem, anchor: Array, column: int, grid: Array) -> Array | None:
    """One packed column's profile log-likelihood on a grid, climbing from the packed `anchor`."""
    problem = problem.flat()
    unknown = next(u for u in problem.unknowns if column < u.columns.stop)
    if unknown.parameter.domain.joint or problem.candidates:
        return (
            None
            if problem.candidates
            else problem.family.joint_profile(
                problem.stats, problem.priors, column - unknown.columns.start, grid
            )
        )
    coordinates = Coordinates(problem, sampling=False)
    target = target_of(coordinates, sampling=False)
    lower, upper = (limit[0, column] for limit in problem.supports)
    if (inside := (grid >= lower) & (grid <= upper)).sum() < 2:
        return None
    knots = np.linspace(grid[inside][0], grid[inside][-1], 120 if target.length < 1000 else 20)
    packed = np.where(np.arange(len(anchor)) == column, knots[:, None], anchor)
    point = np.clip(coordinates.of(packed), target.lower, target.upper)
    basis = np.broadcast_to(
        first_basis(coordinates, point[:1], anchor[None]), (len(knots), *[point.shape[1]] * 2)
    )
    heights = climb(
        target, np.zeros(len(knots), dtype=int), point, basis, coordinates.columns == column, 1e-4, 25
    ).height
    if not np.isfinite(heights).any():
        return None
    return np.where(inside, PchipInterpolator(knots, np.maximum(heights, heights.max() - 100))(grid), -np.inf)


def wald(values: Array, se: Array, prob: float) -> Errors:
    margin = special.ndtri((1 + prob) / 2) * se
    return Errors(se, values - margin, values + margin)


def _from_likelihood(problem: Problem, values: Array, prob: float) -> Errors:
    target, peaks = _peaks_at(problem, values)
    se = standard_errors(value_root(target, peaks))
    if problem.family.limits == "wald":
        return wald(values, se, prob)
    cutoff = np.sqrt(special.chdtri(problem.family.profile_df, 1 - prob))
    return Errors(se, *(snapped(problem, limit) for limit in profile(target, peaks, cutoff)))


def profile(target: Target, peaks: Peaks, cutoff: float) -> tuple[Array, Array]:
    """Where the root of twice the profile's drop reaches `cutoff`, on each side of each coordinate.

    That root is nearly linear in the coordinate, so Newton's method finds it in a few steps.
    A bracket keeps it safe.
    """
    count, size = peaks.point.shape
    side, rows, which = (
        grid.ravel() for grid in np.meshgrid([-1, 1], range(count), range(size), indexing="ij")
    )
    pinned, origin = np.eye(size, dtype=bool)[which], peaks.point[rows, which]
    room = side * (
        np.where(side[:, None] > 0, members(target.upper, rows), members(target.lower, rows))[pinned] - origin
    )
    basis, root = peaks.basis[rows], peaks.root[rows]
    spread = np.linalg.norm(np.where(peaks.held[rows][..., None], basis, root)[pinned], axis=1)
    offset = np.minimum(cutoff * spread, np.where(target.curved[which], np.minimum(room, 3), room))
    point = peaks.point[rows] + (side * offset / spread**2)[:, None] * apply(root, root[pinned])
    near, far = np.zeros(len(rows)), np.full(len(rows), np.inf)
    live = np.flatnonzero(room > 0)
    with np.errstate(all="ignore"):
        for _ in range(100):
            if not live.size:
                break
            point[live, which[live]] = (origin + side * offset)[live]
            best = climb(
                target,
                rows[live],
                point[live],
                basis[live],
                pinned[live],
                tolerance=1e-9,
                steps=40 * (size > 1),
            )
            point[live], basis[live], tried = best.point, best.basis, offset[live]
            signed = np.sqrt(2 * np.maximum(peaks.height[rows[live]] - best.height, 0))
            short = signed < cutoff
            near[live], far[live] = np.where(short, tried, near[live]), np.where(short, far[live], tried)
            guess = tried + (signed - cutoff) * signed / (side[live] * best.slope[pinned[live]])
            usable = (
                (guess >= near[live]) & (guess <= far[live]) & (signed < 4 * cutoff) & (signed > cutoff / 20)
            )
            fallback = np.where(np.isinf(far[live]), 3 * tried, (near[live] + far[live]) / 2)
            offset[live] = np.minimum(np.where(usable, guess, fallback), room[live])
            done = (
                (usable & (np.abs(signed - cutoff) < 1e-4))
                | (short & (tried >= room[live]))
                | (offset[live] == tried)
            )
            live = live[~done]
    limit = origin + side * offset
    ends = (offset >= room) & (
        (limit <= target.floor[which] + 1e-9) | (limit >= target.ceiling[which] - 1e-9)
    )
    point[pinned] = np.where(ends, side * np.inf, limit)
    values = target.values(point[:, None], rows)[:, 0][pinned]
    values[live] = np.nan
    return values[side < 0].reshape(count, size), values[side > 0].reshape(count, size)
