"""Means and sds that rest on mass too far out, and too slight, for a few thousand draws to measure.

A scan along straight rays finds the posteriors that may have such mass. Their tails are followed, and
Student-t proposals are laid along each path and at each mode. The proposals' shares are then adapted to
where the variance lies (population Monte Carlo: Cappé and others, 2008).
"""

import numpy as np
from scipy import special

from bayesest.core.arrays import Array, chunks
from bayesest.inference import tails
from bayesest.inference.draws import MOST_KURTOSIS, weighted_moments
from bayesest.inference.importance import LocalModes
from bayesest.inference.target import Target

MAX_COORDINATES = 30
"""With more, importance weights are too uneven to improve on the draws."""
_MOST_UNSEEN = 0.1
"""The share of a variance that may seem to lie beyond the draws. Losing it costs the sd 5%."""
_MOST_UNFOLLOWED = 0.03
"""If proposals find this share beyond the end of a path, more may lie where they do not reach."""
_PATHS, _STEPS = 4, 16
"""The number of rays whose tails are followed, which is all of them for two parameters, and the steps on each."""
_MOST_MODES = 4
"""Tails are followed from this many of the heaviest modes."""
_NEAREST, _FARTHEST, _FARTHEST_LOG = 1.5, 1e8, 40
"""A path's ends in sds, and its most for a log or a logit. They hold the variance of a tail of order 2.2."""
SPENT = 7
"""Where the log density has fallen this much, about a thousandth of the mass is left."""
_ENDED = 100
"""Where it has fallen this much, no value that is within reach has any of its variance left."""
_BENT = 2
"""A ridge bends if the log density half way between two of its points is this much below that at both."""
_RADII = np.exp(np.geomspace(1, np.log(_FARTHEST), 24))
"""Where a ray is scanned, in sds at the mode: closely at first, since what lies farther out is wider."""
_DF = 4
_PROPOSALS = (2**10, 2**12, 2**13, 2**15)
"""The numbers that are tried in turn. The first only finds the shares."""
_AIM, _MOST_ERROR = 0.015, 0.05
"""The relative Monte Carlo error of an sd at which to stop, and above which it counts as not measured."""
_EVEN = 0.1
"""This part of the proposals is always spread evenly, so that no weight can grow without bound."""


def _unseen_shares(target: Target, modes: LocalModes, rows: Array, moments: Array, order: int) -> Array:
    """A generous guess at the moment of this `order`, in sds, that lies beyond the draws along each ray.

    Rays go down and up each coordinate in turn. A column whose `moments` are NaN does not count.
    """
    centre, basis = modes.centres[rows, 0], modes.bases[rows, 0]
    dimension, sd = centre.shape[1], np.linalg.norm(basis, axis=2)
    radii = np.outer([-1, 1], _RADII)
    rays = (basis @ basis.mT / sd[..., None])[:, :, None, None] * radii[..., None]
    points = (centre[:, None] + rays.reshape(len(rows), -1, dimension)).clip(target.floor, target.ceiling)
    drop = target.logp(points, rows) - target.logp(centre[:, None], rows)
    distance = np.fmax.reduce(np.abs(target.values(points, rows) - moments[:, :1]) / moments[:, 1:2], axis=2)
    logs = np.where(distance > tails.BEYOND_DRAWS, drop + order * np.log(distance), -np.inf)
    # In a funnel the other coordinates widen: all of them with a scale, or one with the distance.
    widening = np.maximum((dimension - 1) * (sd * target.curved)[..., None] * _RADII, np.log(_RADII))
    widths = np.gradient(_RADII) / np.sqrt(2 * np.pi)
    logs = logs.reshape(rays.shape[:-1]) + (dimension > 1) * widening[:, :, None] + np.log(widths)
    within = (sd[..., None] * _RADII < _reach(target, basis)[..., None])[:, :, None]
    return np.nansum(np.exp(logs), axis=3, where=within).reshape(len(rows), -1)


@np.errstate(all="ignore")
def measure(
    target: Target,
    modes: LocalModes,
    rows: Array,
    rough: Array,
    suspect: Array,
    order: int,
    rng: np.random.Generator,
) -> Array:
    """The `MOMENTS` of these members, where `rough` ones may miss some of the moment of this `order`.

    They are NaN for a member that neither is `suspect` nor seems so, and in a column that is NaN in `rough`
    or turns out to have no long tail. An sd that could not be measured is infinite.
    """
    rough = np.where(rough[:, 1:2] > 0, rough, np.nan)
    found, shares = np.full(rough.shape, np.nan), _unseen_shares(target, modes, rows, rough, order)
    wanted = np.isfinite(rough[:, 1])
    chosen = np.flatnonzero((suspect | (shares.max(1) > _MOST_UNSEEN)) & wanted.any(1))
    if chosen.size and (chosen := chosen[within_reach(target, modes, rows[chosen])]).size:
        rays = np.argsort(-shares[chosen], axis=1, kind="stable")[:, :_PATHS]
        centres, bases, usable = _components(target, modes, rows[chosen], rays)
        for i, at in enumerate(chosen):
            mixture = centres[i, usable[i]], bases[i, usable[i]]
            found[at] = _integrate(target, rows[[at]], *mixture, rough[at], rng)
    return found


def _reach(target: Target, basis: Array) -> Array:
    """How far from the mode each coordinate is followed."""
    return np.minimum(
        _FARTHEST * np.linalg.norm(basis, axis=-1), np.where(target.curved, _FARTHEST_LOG, np.inf)
    )


def within_reach(target: Target, modes: LocalModes, rows: Array) -> Array:
    """Whether the paths reach the end of the mass. Towards a prior's pole they may not, though the draws do."""
    steps = _FARTHEST_LOG * np.eye(len(target.curved))[target.curved]
    logps = target.logp(modes.centres[rows, :1] + np.vstack([0 * target.curved, steps, -steps]), rows)
    return ~(logps[:, 1:] > logps[:, :1] - SPENT).any(1)


def _components(target: Target, modes: LocalModes, rows: Array, rays: Array) -> tuple[Array, Array, Array]:
    """The centres and bases of proposals at the modes and along the `rays`' tails, and which of them can be used."""
    count = modes.counts[rows].max()
    member, mode, ray = np.indices((len(rows), min(count, _MOST_MODES), rays.shape[1])).reshape(3, -1)
    each, (index, side) = rows[member], np.divmod(rays[member, ray], 2)
    mode, sign = mode % modes.counts[each], 2 * side - 1
    centre, basis = modes.centres[each, mode], modes.bases[each, mode]
    path = _walk(target, each, centre, basis, index, sign)
    half_steps, dimension = np.diff(path.points, axis=1, prepend=centre[:, None]) / 2, centre.shape[1]
    bases = path.bases(half_steps).reshape(len(rows), -1, dimension, dimension)
    usable = np.isfinite(path.densities.reshape(len(rows), -1) + np.linalg.slogdet(bases)[1])
    return (
        np.hstack([modes.centres[rows, :count], path.points.reshape(len(rows), -1, dimension)]),
        np.hstack([modes.bases[rows, :count], bases]),
        np.hstack([np.arange(count) < modes.counts[rows, None], usable]),
    )


def _walk(target: Target, rows: Array, centre: Array, basis: Array, index: Array, sign: Array) -> tails.Path:
    """Straight proposals miss most of a ridge that bends, so it is walked again, only as far as its mass goes."""
    own = np.arange(len(rows)), index
    nearest = _NEAREST * np.linalg.norm(basis[own], axis=1)

    def up_to(farthest: Array, at: Array | slice) -> tails.Path:
        offsets = sign * np.geomspace(np.minimum(nearest, farthest / _STEPS), farthest, _STEPS)
        return tails.marginal_path(target, rows[at], centre[at], basis[at], index[at], offsets.T[at])

    path = up_to(_reach(target, basis)[own], slice(None))
    logps = target.logp(path.points, rows)
    between = target.logp((path.points[:, 1:] + path.points[:, :-1]) / 2, rows)
    live = ~(path.densities < np.fmax.reduce(path.densities, axis=1, keepdims=True) - _ENDED)
    bends = live[:, 1:] & (between < np.minimum(logps[:, 1:], logps[:, :-1]) - _BENT)
    if (again := bends.any(1) & ~live[:, -1]).any():
        end = path.points[own[0], np.minimum(tails.last_known(live) + 1, _STEPS - 1), index]
        for whole, part in zip(path, up_to(np.abs(end - centre[own]), again), strict=True):
            whole[again] = part
    return path


def _integrate(
    target: Target, row: Array, centres: Array, bases: Array, rough: Array, rng: np.random.Generator
) -> Array:
    """One member's `MOMENTS`, by importance sampling from a mixture with these components."""
    wanted, shares = np.isfinite(rough[1]), np.full(len(centres), 1 / len(centres))
    for size in _PROPOSALS:
        counts = np.ceil(size * shares).astype(int)
        points, log_proposal = _propose(centres, bases, counts, rng)
        inside = (points < target.ceiling).all(1)  # Past it, a likelihood may be lost in rounding.
        weights = special.softmax(np.where(inside, target.logp(points[None], row)[0] - log_proposal, -np.inf))
        values = np.where((weights[:, None] > 0) & wanted, target.values(points[None], row)[0], rough[0])
        found = weighted_moments(values[None], weights[None])[0]
        excess = (weights[:, None] * (((values - found[0]) / found[1]) ** 2 - 1))[:, wanted]
        error = np.linalg.norm(excess, axis=0) / 2
        if not np.isfinite(error).all() or (error.max() < _AIM and size > _PROPOSALS[0]):
            break
        needs = np.add.reduceat(weights + np.abs(excess).max(1), np.cumsum(counts) - counts)
        shares = (1 - _EVEN) * needs / needs.sum() + _EVEN / len(centres)
    beyond = (np.abs(points - centres[0]) > _reach(target, bases[0])).any(1)
    settled = (error < _MOST_ERROR) & (excess[beyond].sum(0) < _MOST_UNFOLLOWED)
    found[1, np.flatnonzero(wanted)[~settled]] = np.inf
    # With no long tail the draws are the better measure, since these proposals may miss a stretch between modes.
    fourth = np.maximum(*(weights @ ((values - mean) / sd) ** 4 for mean, sd, _ in (rough, found)))
    return np.where(fourth < MOST_KURTOSIS, np.nan, found)


def _propose(centres: Array, bases: Array, counts: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """`counts` points from each component in turn, and the mixture's log density there but for a constant."""
    source, dimension = np.repeat(np.arange(len(counts)), counts), centres.shape[1]
    standard = rng.standard_normal((len(source), dimension))
    standard /= np.sqrt(rng.chisquare(_DF, (len(source), 1)) / _DF)
    points, densities = centres[source] + np.einsum("nij,nj->ni", bases[source], standard), []
    inverses, log_constants = np.linalg.inv(bases), np.log(counts) - np.linalg.slogdet(bases)[1]
    for part in chunks(len(points), centres.size):
        whitened = inverses @ (points[part].T - centres[..., None])
        terms = log_constants[:, None] - (_DF + dimension) / 2 * np.log1p((whitened**2).sum(1) / _DF)
        densities.append(special.logsumexp(terms, axis=0))
    return points, np.concatenate(densities)
