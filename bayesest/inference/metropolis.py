"""Random-walk Metropolis for one posterior with discontinuities, at which NUTS diverges."""

import numpy as np

from bayesest.core.arrays import Array
from bayesest.core.options import Settings
from bayesest.inference import diagnostics
from bayesest.inference.coordinates import Coordinates
from bayesest.inference.importance import LocalModes
from bayesest.inference.nuts import Chains
from bayesest.inference.search import first_basis, inside
from bayesest.inference.target import Target

_TRIALS, _SCATTERS = 4096, (0.01, 100)
"""Walkers start as the best of this many points, from and to so many sds around a centre."""
_WALKERS, _FEWEST_KEPT = 128, 20
"""Each keeps at least so many draws, for R-hat."""
_WARM_UP, _THINNING = 200, 30
"""Steps for each coordinate. A random walk forgets its past in about ten."""
_FAILED = (
    "The random walks did not settle ({}), so the posterior may be improper. Use firmer priors, or add data."
)


def _step(target: Target, points: Array, logps: Array, moves: Array, rng: np.random.Generator) -> None:
    """A Metropolis step for each walker, in place."""
    trials = points + moves * rng.uniform(0, 2 / np.sqrt(points.shape[1]), (len(points), 1))
    found = target.logp_at(trials)
    taken = found > logps - rng.standard_exponential(len(points))
    points[taken], logps[taken] = trials[taken], found[taken]


def _warmed_up(target: Target, centre: Array, basis: Array, rng: np.random.Generator) -> Array:
    """Where walkers go, by (step, walker, coordinate). The gaps between them are their moves (ter Braak 2006)."""
    scatter = np.geomspace(*_SCATTERS, _TRIALS)[:, None] * rng.standard_normal((_TRIALS, len(basis)))
    logps = target.logp_at(points := centre + scatter @ basis.T)
    best = np.resize(np.argsort(-logps)[: max(np.isfinite(logps).sum(), 1)], _WALKERS)
    points, logps, visited = points[best], logps[best], []
    for _ in range(_WARM_UP * len(basis)):
        _step(target, points, logps, rng.permutation(points) - rng.permutation(points), rng)
        visited.append(points.copy())
    return np.array(visited[len(visited) // 2 :: len(basis)])


@np.errstate(all="ignore")
def bulk(coordinates: Coordinates, target: Target) -> LocalModes:
    """The posterior's rough mean and covariance, in the form of a mode. Its count is 0 if no walker could move."""
    start = inside(coordinates.problem, coordinates.problem.starts()[0])
    basis, rng = first_basis(coordinates, start)[0], np.random.default_rng(0)
    points = _warmed_up(target, coordinates.of(start), basis, rng).reshape(-1, len(basis))
    root = np.linalg.qr((points - points.mean(0)) / np.sqrt(len(points)), "r").T
    moved = np.isfinite(root).all() and np.ptp(points, axis=0).all()
    return LocalModes(
        points.mean(0)[None, None], (root if moved else basis)[None, None], np.array([int(moved)])
    )


@np.errstate(all="ignore")
def sample(
    target: Target, centre: Array, basis: Array, settings: Settings, rng: np.random.Generator
) -> Chains:
    """Thinned draws from independent walkers. `basis` is the root of the posterior's covariance."""
    points = _warmed_up(target, centre, basis, rng)[-1]
    logps = target.logp_at(points)
    kept: list[Array] = []
    while len(kept) < max(settings.size / _WALKERS, _FEWEST_KEPT):
        for _ in range(_THINNING * len(basis)):
            _step(target, points, logps, 2**0.5 * rng.standard_normal(points.shape) @ basis.T, rng)
        kept.append(target.values_at(points))
    draws = np.stack(kept, axis=1)
    if fault := diagnostics.fault(draws, np.zeros(draws.shape[:2], dtype=bool), last=True):
        return Chains(None, reason=_FAILED.format(fault))
    return Chains(draws.reshape(1, -1, draws.shape[2])[:, : settings.size], sampler="metropolis")
