"""Numerical tests of whether an estimate exists, for one data set of a model with no boundary rules.

A probe that cannot decide gives a reason, not a number.
"""

import itertools
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from bayesest.core.arrays import HUGE, Array
from bayesest.core.errors import listed
from bayesest.inference import far_moments, tails
from bayesest.inference.collapses import MOST_PROBED, collapsing_scales, funnels
from bayesest.inference.coordinates import ABOVE, BETWEEN, FREE, Coordinates
from bayesest.inference.importance import LocalModes, distinct_modes
from bayesest.inference.newton import Maxima, Status, maximize
from bayesest.inference.problem import Problem
from bayesest.inference.search import Search
from bayesest.inference.target import ONLY, Target

_MOST_FOR_CORNERS = 6
"""A search without gradients is dependable only in a few dimensions."""
_NOISE = 1e-4
"""The rounding error that PyMC's log densities may have where a shape parameter is huge."""
_LARGE, _LEVEL_SD = 1e3, 10
"""A value above `_LARGE`, whose log has an sd above `_LEVEL_SD`, may be diverging to infinity."""
_FINE = 1e-12
"""The Newton decrement for log densities that are compared to within `_NOISE`."""
_STILL = 1e-2
"""A coordinate that moves by fewer sds than this has not moved, but for the noise in such a density."""
_TIE = 1e-8
"""Searches without gradients find the same maximum's log density to within this."""
_SAME_CORNER, _SCATTERED = 1e-6, 1e-3
"""Their values agree to within the first share, unless they scatter about 0 by more than the second."""
_ROUNDING = 1e-9
"""A value this near an edge, as a share of the edge, or this near 0, as a share of the starts, is on it."""
_SIMPLEX_SIZES = (1, 0.1, 1e-3, 1e-5)
"""Nelder-Mead's simplex can collapse short of a corner, so it is restarted at each of these relative sizes."""
_SIMPLEX_TOLERANCES = {"xatol": 1e-12, "fatol": 1e-14}
"""Near the limit of precision, since no Newton step polishes the result."""
_NEAREST_TRIAL = 1e-3
"""Starts are tried ever nearer the first, down to this distance, in case the feasible region is narrow."""
_SWAPPED, _MOVED = 1e-2, 5e-2
"""A value has changed places if it is within the first share of another, and beyond the second of its own."""
_NEGLIGIBLE, _PLATEAU_STEPS = 1e-9, 2.0 ** np.arange(1, 11)
"""A family may cut off a plateau below this share of the modal density. It is sought at these numbers of sds."""
_UNBOUNDED = (
    "The {{}} is unbounded: it grows without limit as {0} collapses to zero. "
    "Use the Bayes estimate, or a prior that keeps {0} away from zero."
)
IMPROPER = (
    "The posterior is improper, or nearly so: it does not fall away {}. Use proper priors, or add data."
)
_LABELS = (
    "The posterior is the same with its components' labels switched, so a component has no mean of its own. "
    "Order the means, with transform=pm.distributions.transforms.ordered."
)


def level_limit(coordinates: Coordinates, target: Target, best: Maxima) -> tuple[Target, Maxima]:
    """The maximum at infinity, in place of `best`, if the density levels off there at a proper distribution's.

    If it levels off along a ridge, `best` is no maximum, though rounding may have stopped its search.
    """
    doubtful = ~best.converged[0] | (np.linalg.norm(best.root[0], axis=1) > _LEVEL_SD)
    far = (coordinates.kinds == ABOVE) & doubtful & (best.point[0] > np.log(_LARGE))
    for index in np.flatnonzero(far)[:MOST_PROBED]:
        infinite = np.arange(coordinates.problem.width) == coordinates.columns[index]
        boxed = Coordinates(coordinates.problem, False, infinite).target()
        pinned = np.arange(len(target.floor)) == index
        points = np.where(pinned, boxed.ceiling - np.array([[0], [2], [4]]), best.point)
        found = maximize(boxed, ONLY.repeat(3), points, best.basis.repeat(3, axis=0), pinned, _FINE, 50)
        # Beyond the ceiling, whatever log density a search reached is rounding.
        highest = best.point[0, index] > boxed.ceiling[index] or found.logp[0] > best.logp[0] - _NOISE
        last, before = -np.diff(found.logp)
        levelling = min(last, before) > -_NOISE and last < before / 2 + _NOISE
        rising = levelling and boxed.upper[0, index] == boxed.ceiling[index]
        # A likelihood that tends to 1 has no distribution as its limit.
        certain = abs(found.logp[0]) < _NOISE
        if rising and highest and not _others_settle(found, pinned):
            best = replace(best, status=np.array([Status.SINGULAR]))
        elif rising and highest and found.converged[0] and not certain:
            return boxed, found[ONLY]
    return target, best


def _others_settle(found: Maxima, pinned: Array) -> bool:
    """Whether the other coordinates have limits too. On a ridge they follow, as a BetaBinomial's second shape does."""
    moves = np.abs(found.point[0] - found.point[1])
    return bool((pinned | (moves <= _STILL * np.linalg.norm(found.root[0], axis=1))).all())


def checked_mode(
    coordinates: Coordinates, target: Target, best: Maxima, values: Array, reason: str, tied: bool
) -> tuple[Array, str]:
    """The packed mode and the reason for none, given what Newton's method made of them."""
    problem, names = coordinates.problem, coordinates.problem.scalar_names()
    if (collapsing := collapsing_scales(coordinates, target, best)).any():
        return values, _UNBOUNDED.format(names[coordinates.columns[collapsing.argmax()]])
    if problem.is_hierarchy and (reason or funnels(target, best)):
        return values, _UNBOUNDED.format("a scale")
    found = corner(coordinates, target) if reason and not tied else None
    if found and target.logp_at(found[0][None])[0] > best.logp[0] - _TIE:
        values, reason = found[1], ""
    return values, reason or at_edge_of_prior(problem, values)


def at_edge_of_prior(problem: Problem, values: Array) -> str:
    """The reason, if the packed values are no ML estimate because a prior's support has stopped them."""
    lower, upper = (ends[0] for ends in problem.supports)
    at_edge = (np.isclose(values, lower, _ROUNDING, 0) & (lower > problem.domains[0])) | (
        np.isclose(values, upper, _ROUNDING, 0) & (upper < problem.domains[1])
    )
    at_edge &= ~problem.jumps(values[None])
    for guard in problem.guards:  # It has a reason of its own.
        at_edge &= ~guard.stops(values[None])
    # A family's flat problem has no priors left, only the bounds that hold for every estimator.
    if problem.is_own_code or not (problem.is_flat and at_edge.any()):
        return ""
    edges = listed(np.array(problem.scalar_names())[at_edge])
    return f"The likelihood is still rising at the edge of the prior of {edges}. Widen that prior."


@np.errstate(all="ignore")
def corner(coordinates: Coordinates, target: Target) -> tuple[Array, Array] | None:
    """The point and values of a maximum at a kink, a jump or an edge, which has no curvature to check.

    It is believed only if Nelder-Mead searches from different starts end at the same values. On a
    ridge or on the way to infinity they do not.
    """

    def loss(x: Array) -> float:
        """Finite, since Nelder-Mead subtracts one loss from another."""
        inside = ((x >= target.lower) & (x <= target.upper)).all()
        return min(-target.logp_at(x[None])[0], HUGE) if inside else HUGE

    size = len(target.curved)
    if size > _MOST_FOR_CORNERS or coordinates.problem.latent:  # A marginal likelihood is smooth.
        return None
    first = np.clip(coordinates.of(coordinates.problem.starts()[0]), target.lower, target.upper)
    distances = np.r_[0, np.geomspace(1, _NEAREST_TRIAL, 59)][:, None]
    trials = first + np.random.default_rng(0).uniform(-1, 1, (len(distances), size)) * distances
    if len(points := trials[[loss(x) < HUGE for x in trials]][:3]) < 3:
        return None
    tiny = _ROUNDING * np.abs(target.values_at(points)).max(0)
    for i, step in itertools.product(range(3), _SIMPLEX_SIZES):
        simplex = points[i] + step * np.maximum(np.abs(points[i]) / 10, 1) * np.eye(size + 1, size, -1)
        options = _SIMPLEX_TOLERANCES | {"initial_simplex": simplex, "maxfev": 300 * len(simplex)}
        points[i] = minimize(loss, points[i], method="Nelder-Mead", options=options).x
    logps, values = target.logp_at(points), target.values_at(points)
    values = np.where(
        (np.abs(values) < tiny) & (np.ptp(values, axis=0) > _SCATTERED * np.abs(values).max(0)), 0, values
    )
    best = logps.argmax()
    agreed = np.ptp(logps) < _TIE and np.allclose(values, values[best], rtol=_SAME_CORNER, atol=0)
    # Searches also agree where they are stopped by the stand-in for infinity, or round to 0 on their way there.
    usable = (points[best] < target.ceiling - 1).all() and coordinates.problem.allows(values[[best]])[0]
    return (points[best], values[best]) if agreed and usable and np.isfinite(values).all() else None


def checked_posterior(
    coordinates: Coordinates, target: Target, searched: Search
) -> tuple[str, LocalModes | None, Array]:
    """Why the posterior cannot be summarised, if so; its modes, if it has any; and by column, the order below which
    moments are finite, which is NaN where only the draws can tell.
    """
    problem, (best, _) = coordinates.problem, searched.best()
    orders = np.full(problem.width, np.nan)
    if not best.converged[0]:
        if found := corner(coordinates, target):
            point, basis = found[0], np.eye(len(found[0])) / 5
            return "", LocalModes(point[None, None], basis[None, None], np.ones(1, dtype=int)), orders
        improper_prior = any(geometry.tail <= 1 for geometry in problem.geometries)
        suspect = improper_prior or best.status[0] == Status.DIVERGING
        return IMPROPER.format("in every direction") * bool(suspect), None, orders
    if _switches_labels(target, modes := distinct_modes(searched)):
        return _LABELS, None, orders
    geometries = [problem.geometries[column] for column in coordinates.columns]
    heavy = np.array([geometry.tail < np.inf for geometry in geometries])
    grows = np.array([heavy & (coordinates.kinds == FREE), heavy & np.isin(coordinates.kinds, (FREE, ABOVE))])
    shrinks = target.curved & [geometry.at_lower < np.inf for geometry in geometries]
    side, index = np.nonzero([grows[0] | shrinks, grows[1]])
    chosen = np.isin(index, np.unique(index)[:MOST_PROBED])
    side, index = side[chosen], index[chosen]
    falls = tails.mass_falls(target, best.point[0], best.basis[0], index, 2 * side - 1, grows[side, index])
    if problem.is_local[0] and (at := np.flatnonzero(falls <= 0)).size:
        falls[at[_dips(target, best, index[at], 2 * side[at] - 1)]] = np.inf
    if (level := falls <= 0).any():
        name = problem.scalar_names()[coordinates.columns[index[level.argmax()]]]
        return IMPROPER.format(f"as {name} goes to an end of its range"), None, orders
    orders[coordinates.columns[np.isin(coordinates.kinds, (FREE, ABOVE)) & ~heavy]] = np.inf
    if problem.dimension <= far_moments.MAX_COORDINATES and not (problem.is_local[0] or problem.latent):
        # A bounded value has every moment, and its far mass is measured, however long a tail its draws show.
        orders[coordinates.columns[coordinates.kinds == BETWEEN]] = np.inf
    for i in np.unique(index[grows[side, index]]):
        orders[coordinates.columns[i]] = falls[(index == i) & grows[side, index]].min()
    return "", modes, orders


def _dips(target: Target, best: Maxima, index: Array, sign: Array) -> Array:
    """Whether the density becomes negligible as each coordinate goes one way, so that a plateau can be cut off."""
    rows = np.zeros(len(index), dtype=int)
    offsets = np.outer(sign * np.linalg.norm(best.basis[0, index], axis=1), _PLATEAU_STEPS)
    path = tails.marginal_path(target, rows, best.point[rows], best.basis[rows], index, offsets)
    low = target.logp(path.points, rows) < best.logp[0] + np.log(_NEGLIGIBLE)
    return (low & ~np.isnan(path.densities)).any(1)


def _switches_labels(target: Target, modes: LocalModes) -> bool:
    """Whether two equally high modes differ by some values changing places."""
    centres = modes.centres[0, : modes.counts[0]]
    logps, values = target.logp_at(centres), target.values_at(centres)
    for a, b in itertools.combinations(values[logps > logps.max() - _NOISE], 2):
        crossed = np.isclose(a[:, None], b, rtol=_SWAPPED, atol=0) & ~np.isclose(a, b, rtol=_MOVED, atol=0)
        if (crossed & crossed.T).any():
            return True
    return False
