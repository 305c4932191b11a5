"""Modes and draws for an arbitrary PyMC model, where existence can only be judged numerically."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from bayesest.core.arrays import Array
from bayesest.core.errors import listed
from bayesest.core.family import Errors
from bayesest.inference import intervals, nuts
from bayesest.inference.custom_graphs import Graphs, has_flat_prior
from bayesest.inference.diagnostics import tail_orders
from bayesest.inference.importance import Humps, humps_of
from bayesest.inference.modes import not_reached, polish, values_at
from bayesest.inference.newton import Peaks, climb
from bayesest.inference.posterior import Integral, from_chains, from_humps
from bayesest.inference.search import Search
from bayesest.inference.target import ONLY, Target

MAX_COORDINATES = 300
"""Modes are checked against a dense Hessian, which costs two gradients per coordinate."""
_FEW, _CORNERED, _PROBED = 20, 6, 8
"""Up to these sizes: Newton's method runs unaided, corners are sought, and tails are followed."""
_INSTEAD = "Use the Bayes estimate, under proper priors."
_UNBOUNDED = (
    "The {} has no proper mode: it grows without bound, as when a scale collapses to zero. " + _INSTEAD
)
_IMPROPER = (
    "The posterior is improper, or nearly so: it does not fall away in every direction. "
    "Use proper priors, or add data."
)


class Mode(NamedTuple):
    values: Array
    reason: str = ""
    peak: Peaks | None = None


def _none(graphs: Graphs, reason: str) -> Mode:
    return Mode(np.full(graphs.width, np.nan), reason)


def _rough(target: Target, point: Array) -> Array:
    """With many coordinates, a cheap gradient method does most of the climb."""

    def loss(x: Array) -> tuple[float, Array]:
        height, slope = target.slope(x[None, None], ONLY)
        return min(-height[0, 0], 1e300), -slope[0, 0]

    if len(point) <= _FEW:
        return point
    box = np.vstack([target.lower, target.upper]).T
    return minimize(loss, point, jac=True, method="L-BFGS-B", bounds=box, options={"maxiter": 500}).x


def _determined(peaks: Peaks) -> Array:
    """Whether the curvature is more than the rounding error along a straight ridge."""
    with np.errstate(all="ignore"):
        rows = np.nan_to_num(peaks.basis / np.linalg.norm(peaks.basis, axis=2, keepdims=True))
        return np.linalg.cond(rows) < 1e10


def _starts(graphs: Graphs, target: Target) -> Array:
    """The model's own start and points beside it, moved outwards if the data rule it out."""
    size, rng = len(graphs.start), np.random.default_rng(0)
    trials = (
        graphs.start + rng.uniform(-1, 1, (200, size)) * np.r_[0, 1, 1, np.geomspace(1, 50, 197)][:, None]
    )
    trials = np.clip(trials, target.lower, target.upper)
    feasible = (x for x in trials if target.height(x[None, None], ONLY)[0, 0] > -np.inf)
    return np.array(list(itertools.islice(feasible, 3 if size <= _FEW else 2)) or trials[:1])


def _search(graphs: Graphs, target: Target, ml: Peaks | None) -> Search:
    """Climb from those starts, and from the ML estimate."""
    points = np.array([_rough(target, x) for x in (*_starts(graphs, target), *(ml.point if ml else ()))])
    peaks = _climb(target, points)
    # A sign that the data cannot tell gives a second peak, which no nearby start finds.
    best = peaks.point[peaks.height.argmax()]
    plain = np.diag(~target.curved)[~target.curved]
    mirrors = np.where(np.vstack([plain[:_FEW], ~target.curved]), -best, best)
    high = target.height(mirrors[None], ONLY)[0] > peaks.height.max() - 30
    if (high := high & (mirrors != best).any(1) & peaks.converged.any()).any():
        peaks = peaks.joined(_climb(target, mirrors[high][:4]))
    return Search(peaks, np.arange(len(peaks.point))[None])


def _climb(target: Target, points: Array) -> Peaks:
    scales = np.where(target.curved, 0.1, np.maximum(np.abs(points) / 100, 0.1))
    rows = np.zeros(len(points), dtype=int)
    peaks = climb(target, rows, points, np.eye(points.shape[1]) * scales[:, None], tolerance=1e-8, steps=200)
    peaks.converged &= _determined(peaks)
    return peaks


def _corner(graphs: Graphs, target: Target) -> tuple[Array, Array] | None:
    """The point and values of a maximum at a kink, a jump or an edge, which has no curvature to check.

    It is believed only if searches without gradients, from different starts, end at the same values.
    On a ridge or on the way to infinity they do not.
    """

    def loss(x: Array) -> float:
        return min(-target.height(x[None, None], ONLY)[0, 0], 1e300)

    if len(graphs.start) > _CORNERED or len(points := _starts(graphs, target)) < 3:
        return None
    starts = target.values(points[None], ONLY)[0]
    for i, step in itertools.product(range(3), (1, 0.1, 1e-3, 1e-5)):
        simplex = points[i] + step * np.maximum(np.abs(points[i]) / 10, 1) * np.eye(
            points.shape[1] + 1, points.shape[1], -1
        )
        options = {"initial_simplex": simplex, "xatol": 1e-12, "fatol": 1e-14, "maxfev": 300 * len(simplex)}
        points[i] = minimize(loss, points[i], method="Nelder-Mead", options=options).x
    heights, values = target.height(points[None], ONLY)[0], target.values(points[None], ONLY)[0]
    best, tiny = heights.argmax(), 1e-9 * np.abs(starts).max(0)
    values = np.where(
        (np.abs(values) < tiny) & (np.ptp(values, axis=0) > 1e-3 * np.abs(values).max(0)), 0, values
    )
    agreed = np.ptp(heights) < 1e-8 and np.allclose(values, values[best], rtol=1e-6, atol=0)
    return (points[best], values[best]) if agreed and np.isfinite(values).all() else None


def _mode(graphs: Graphs, target: Target, ml: Peaks | None, subject: str) -> Mode:
    if (size := len(graphs.start)) > MAX_COORDINATES:
        return _none(
            graphs, f"Modes are sought for up to {MAX_COORDINATES} free values, not {size:,}. {_INSTEAD}"
        )
    peak, tied = _search(graphs, target, ml).best()
    if tied[0]:
        return _none(graphs, not_reached(subject))
    peak = polish(target, peak)
    peak.converged &= _determined(peak)
    for kink in np.moveaxis(target.kinks, 2, 0):
        peak.point[:] = np.where(np.abs(peak.point - kink) <= target.nudge(kink), kink, peak.point)
    if np.isfinite(values := values_at(target, peak)[0]).all():
        return Mode(values, "", peak)
    if graphs.dependent or ((np.abs(peak.slope) > 1e-2) & (np.abs(peak.point) >= graphs.end)).any():
        return _none(graphs, _UNBOUNDED.format(subject))
    with np.errstate(all="ignore"):
        corner = _corner(graphs, target)
    if corner and target.height(corner[0][None, None], ONLY)[0, 0] > peak.height[0] - 1e-8:
        return Mode(corner[1])
    return _none(graphs, not_reached(subject))


def maximum_likelihood(graphs: Graphs) -> Mode:
    if graphs.dependent:
        cause = f"The prior of {listed(graphs.dependent)} depends on other free variables"
        return _none(graphs, f"{cause}, so it cannot be made flat. {_INSTEAD}")
    return _mode(graphs, graphs.likelihood, None, "likelihood")


def posterior_mode(graphs: Graphs, ml: Peaks | None) -> Mode:
    mode = _mode(graphs, graphs.posterior, ml, "posterior density")
    if mode.peak and graphs.dependent and _collapses(graphs.posterior, mode.peak):
        return _none(graphs, _UNBOUNDED.format("posterior density"))
    return mode


def _collapses(target: Target, peak: Peaks) -> bool:
    """Whether the density is still rising when some scale has shrunk a millionfold, the rest following it."""
    for index in np.flatnonzero(target.curved)[:10]:
        pinned, trial = np.arange(len(target.curved)) == index, peak
        for _ in range(5):
            before = trial.height[0]
            trial = climb(target, ONLY, trial.point - 3.0 * pinned, trial.basis, pinned, 1e-3, 15)
            if not trial.height[0] > before - 1e4:
                break
        if trial.height[0] > before + 1:
            return True
    return False


def errors(graphs: Graphs, ml: Mode, prob: float) -> tuple[Errors, Array | None]:
    """Wald limits, and the estimates' correlation."""
    if ml.peak is None:
        return Errors(*np.full((3, 1, graphs.width), np.nan)), None
    root = intervals.value_root(graphs.likelihood, ml.peak)
    limits = intervals.wald(ml.values[None], intervals.standard_errors(root), prob)
    return limits, intervals.correlation_from(root[0])


def posterior_draws(
    graphs: Graphs, ml: Peaks | None, rng: np.random.Generator, draws: int, chains: int, progressbar: bool
) -> tuple[Integral, Array]:
    """The draws, and for each column the order below which its moments are finite."""
    target, size = graphs.sampling, len(graphs.start)
    orders: Array = np.full(graphs.width, np.inf)
    humps = None
    if not graphs.dependent and size <= MAX_COORDINATES:
        found = _search(graphs, target, ml)
        best, _ = found.best()
        inside = (np.abs(best.point) < graphs.end).all()
        if best.converged[0] and inside:
            humps = humps_of(found)
        elif inside and (corner := _corner(graphs, target)):
            humps = Humps(corner[0][None, None], np.eye(size)[None, None] / 5, np.ones(1, dtype=int))
        elif has_flat_prior(graphs.model) or not inside:
            nothing = np.full((chains, draws, graphs.width), np.nan)
            return from_chains(nuts.Chains(nothing, reason=_IMPROPER)), orders
    if humps:
        drawn = from_humps(target, humps, rng, draws, chains, progressbar)
    else:
        start, efforts = _starts(graphs, target)[0], nuts.UNWHITENED
        run = nuts.sample(
            target,
            0,
            start,
            np.eye(size),
            rng,
            draws=draws,
            chains=chains,
            progressbar=progressbar,
            efforts=efforts,
        )
        drawn = from_chains(run)
    if drawn.reasons[0]:
        return drawn, orders
    orders = tail_orders(drawn.result[0])
    if humps and size == graphs.width <= _PROBED:
        followed = _tail_powers(target, humps.centres[0, 0], humps.bases[0, 0], drawn.result[0])
        orders = np.where(np.isnan(followed), orders, followed)
    return drawn, orders


def _tail_powers(target: Target, centre: Array, basis: Array, draws: Array) -> Array:
    """The power at which each marginal's tail mass falls, by Laplace's method far out. NaN if unknown.

    Draws tell a mean that is just infinite from one that is just finite only by luck. A column is
    followed if its draws show a long tail at all.
    """
    first, middle, third = np.quantile(draws, [0.25, 0.5, 0.75], axis=0)
    powers = np.full(len(centre), np.nan)
    for i in np.flatnonzero(np.abs(draws - middle).max(0) > 6 * (third - first)).tolist():
        powers[i] = (
            np.min([_tail_power(target, centre, basis, i, sign, middle[i]) for sign in (-1, 1)]) - 0.01
        )
    return powers


def _tail_power(target: Target, centre: Array, basis: Array, i: int, sign: int, median: float) -> float:
    pinned, curved = np.arange(len(centre)) == i, target.curved[i]
    point, turned = centre[None], basis[None]
    masses, sizes = [], []
    for step in range(2, 13, 2):
        offset = step if curved else np.linalg.norm(basis[i]) * np.exp(step)
        peak = climb(target, ONLY, np.where(pinned, centre + sign * offset, point), turned, pinned, 1e-8, 40)
        point, turned, root = peak.point, peak.basis, peak.root[0, ~pinned]
        volume = np.linalg.slogdet(root @ root.T)[1] / 2 + (0 if curved else np.log(offset))
        masses.append(peak.height[0] + volume if peak.converged[0] else np.nan)
        sizes.append(np.log(np.abs(target.values(point[None], ONLY)[0, 0, i] - median)))
    growth = sizes[-1] - sizes[-2]
    return (masses[-2] - masses[-1]) / growth if growth > 1 and peak.height[0] > -np.inf else np.inf
