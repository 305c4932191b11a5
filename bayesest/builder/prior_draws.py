"""The priors of a whole problem: their draws, and their log densities."""

import numpy as np

from bayesest.builder import jeffreys
from bayesest.builder.bound_family import BoundFamily
from bayesest.core.arrays import Array, Arrays, apply
from bayesest.core.errors import ModelError
from bayesest.core.prior import Prior
from bayesest.priors.reference import JEFFREYS
from bayesest.priors.special import Conditional


def _root(problem: BoundFamily, prior: Prior, values: Arrays, size: int) -> Array:
    """The Cholesky factor of the mean's covariance under a joint conjugate prior."""
    spread = values[problem.family.parameters[-1].name]
    return np.linalg.cholesky(spread if spread.ndim > 1 else spread[:, None, None] * np.eye(size)) / np.sqrt(
        prior["kappa"]
    )


def draw_parameters(problem: BoundFamily, rng: np.random.Generator, size: int) -> Arrays:
    """Draws of every parameter from proper priors, among the values that the family admits."""
    kept: list[Arrays] = []
    for _ in range(1000):
        values: Arrays = {}
        for name, prior in reversed(problem.priors.items()):
            if isinstance(prior, Conditional):
                shape = problem.shapes[name]
                noise = rng.standard_normal((size, *(shape or (1,))))
                values[name] = prior["mu"] + apply(
                    _root(problem, prior, values, noise.shape[1]), noise
                ).reshape(size, *shape)
            else:
                values[name] = prior.draw(rng, size)
        inside = np.broadcast_to(problem.family.admits(values), size)
        kept.append({name: value[inside] for name, value in values.items()})
        if sum(len(next(iter(part.values()))) for part in kept) >= size:
            return {name: np.concatenate([part[name] for part in kept])[:size] for name in problem.priors}
    raise ModelError("The priors put almost no probability within the parameters' bounds.")


def log_priors(problem: BoundFamily, values: Arrays) -> Arrays:
    """Each unknown parameter's log prior at each draw. A flat prior gives zero."""

    def density(prior: Prior, value: Array) -> Array:
        if not isinstance(prior, Conditional):
            return prior.logpdf(value)
        gap = (value - prior["mu"]).reshape(len(value), -1)
        root = _root(problem, prior, values, gap.shape[1])
        z = np.linalg.solve(root, gap[..., None])[..., 0]
        return -((z**2 + np.log(2 * np.pi)) / 2 + np.log(np.diagonal(root, 0, 1, 2))).sum(1)

    if problem.has_jeffreys:
        return {JEFFREYS: jeffreys.log_density_at(problem.family, values, problem.stats)}
    return {u.name: density(problem.priors[u.name], values[u.name]) for u in problem.unknowns}
