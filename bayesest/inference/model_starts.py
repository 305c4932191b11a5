"""Where the searches of a user's model start: its own initial point, the best of many trials, and a scan's peaks."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import ancestors

from bayesest.core.arrays import Array
from bayesest.inference import scans
from bayesest.inference.coordinates import Coordinates, natural_target
from bayesest.inference.posterior import MAX_COORDINATES
from bayesest.inference.target import Target

_SCREENED, _SPARINGLY, _FOLLOWED = 512, 32, 5
"""How many scattered starts are scored, or if each is dear; and how many of the best are searched from."""
_SCANNED = 2048
"""A coordinate with many peaks is scanned at this many points each: of its prior, its start and the data's range."""
_MOST_VALUES = 2**21
"""It gets fewer points if they would hold more numbers than this."""
_FEW = 20
"""With more coordinates than this, each search is expensive, so there are only two."""
_MISSED = (
    "The posterior has another peak near {} = {:.4g}, which no chain visited. Confine its prior to one peak."
)


def starts(problem: Any) -> list[Array]:
    density, own = natural_target(problem, with_priors=not problem.is_flat), problem.pack(problem.start)
    best, count = scattered(problem, not problem.is_flat), _FOLLOWED if problem.width <= _FEW else 1
    best = best[:count] if problem.latent or count == 1 else best[_by_peak(density, best, count)[:count]]
    if not (problem.discrete or problem.is_hierarchy or problem.dimension > MAX_COORDINATES):
        coordinates = Coordinates(problem, sampling=not problem.is_flat)
        best = np.vstack([best, scans.peaks(coordinates, best, _to_scan(problem), problem.cheap_loglik)])
    return [own] * bool(density.logp_at(own)[0] > -np.inf) + [*best[:, None]]


def missed_peak(problem: Any, draws: Array) -> str:
    """Why the packed draws of chains that started from no mode are not the posterior's, if a scan shows that."""
    found = scans.unvisited(
        Coordinates(problem, sampling=True), draws, _to_scan(problem), problem.cheap_loglik
    )
    return _MISSED.format(problem.scalar_names()[found[0]], found[1]) if found else ""


def scattered(problem: Any, with_priors: bool) -> Array:
    """Trials in order of their density."""
    points = _trials(problem, _SCREENED if problem.width <= _FEW and not problem.latent else _SPARINGLY)
    logp = natural_target(problem, with_priors).logp_at(points)
    best = np.argsort(-logp, kind="stable")
    return points[best[: max(1, np.isfinite(logp).sum())]]


def _trials(problem: Any, count: int) -> Array:
    """The initial point, draws from the priors and points around it."""
    rng, start = np.random.default_rng(0), problem.pack(problem.start)
    coordinates = Coordinates(problem, sampling=True)
    reach = np.geomspace(0.5, 50, count)[:, None] * rng.uniform(-1, 1, (count, problem.dimension))
    around = coordinates.target().values_at(np.nan_to_num(coordinates.of(start)) + reach)
    drawn = np.repeat(start, count, axis=0)
    for name, prior in problem.priors.items():
        if prior and prior.is_proper and name not in problem.graph.transforms:
            draws, at = prior.draw(rng, count).reshape(count, -1), problem.columns[name]
            drawn[:, at] = draws[:, np.arange(at.stop - at.start) % draws.shape[1]]
    return np.vstack([start, drawn, around])


def _to_scan(problem: Any) -> Array:
    """Trials, with more over the range of each array in the likelihood, where a location may lie whatever its prior."""
    nodes = ancestors(problem.terms_of_data)
    arrays = (x.data for x in nodes if isinstance(x, pt.TensorConstant) and isinstance(x.data, np.ndarray))
    ranges = sorted({(float(x.min()), float(x.max())) for x in arrays if x.size > 1 and np.isfinite(x).all()})
    count = int(np.clip(_MOST_VALUES // problem.width, _SPARINGLY, _SCANNED))
    across = [np.linspace([low] * problem.width, high, count // len(ranges)) for low, high in ranges]
    return np.vstack([_trials(problem, count), *across])


def _by_peak(density: Target, points: Array, count: int) -> Array:
    """An order for points that come best first, which begins with up to `count` that valleys keep apart."""
    logps, left = density.logp_at(points), np.arange(len(points))
    peaks: list[int] = []
    while left.size and len(peaks) < count:
        peaks.append(left[0])
        left = left[1:]
        if left.size:
            left = left[density.logp_at((points[left] + points[peaks[-1]]) / 2) < logps[left]]
    return np.r_[peaks, np.delete(np.arange(len(points)), peaks)]
