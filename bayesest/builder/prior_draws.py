"""The priors of a whole problem: their draws, and their log densities."""

import numpy as np

from bayesest.builder import jeffreys
from bayesest.builder.bound_family import BoundFamily
from bayesest.core.arrays import HUGE, Array, Arrays, apply
from bayesest.core.errors import ModelError, listed
from bayesest.core.prior import Prior
from bayesest.inference.problem import LogIntegral
from bayesest.priors.reference import JEFFREYS
from bayesest.priors.special import Conditional

_FOR_SHARE = 400_000
"""Draws that measure the share of the priors within a family's bounds. At one half its error is 0.2%."""


def _root(problem: BoundFamily, prior: Prior, values: Arrays, size: int) -> Array:
    """The Cholesky factor of the mean's covariance under a joint conjugate prior."""
    spread = values[problem.family.parameters[-1].name]
    return np.linalg.cholesky(spread if spread.ndim > 1 else spread[:, None, None] * np.eye(size)) / np.sqrt(
        prior["kappa"]
    )


def why_improper(problem: BoundFamily) -> str:
    """The start of a sentence, if the priors are not a distribution that the user chose."""
    if problem.has_jeffreys:
        return "Jeffreys's prior for this model is known only up to a constant"
    priors = zip(problem.scalar_names(), problem.scalar_priors(), strict=True)
    vague = [name for name, prior in priors if prior.default or not prior.is_proper]
    return f"The prior of {listed(vague, 8)} is flat, improper or a default" if vague else ""


def log_prior_mass(problem: BoundFamily, rng: np.random.Generator) -> LogIntegral:
    """An order among cutpoints, and bounds that hold before any data are seen, each keep only part of the priors."""
    if reason := why_improper(problem):
        return LogIntegral.lacking(
            f"{reason}. The evidence needs a proper prior on every unknown, written out: "
            "an intercept's by name, and Beta(1, 1) for a flat probability."
        )
    total = sum(problem.priors[u.name].log_total for u in problem.unknowns)
    if all(
        problem.family.admits(problem.unpack(np.full((1, problem.width), far)))[0] for far in (-HUGE, HUGE)
    ):
        return LogIntegral(total)
    with np.errstate(divide="ignore"):
        share = LogIntegral.of_mean(np.log(1.0 * problem.family.admits(_draws(problem, rng, _FOR_SHARE))))
    return share._replace(value=share.value + total)


def _draws(problem: BoundFamily, rng: np.random.Generator, size: int) -> Arrays:
    values: Arrays = {}
    for name, prior in reversed(problem.priors.items()):
        if isinstance(prior, Conditional):
            shape = problem.shapes[name]
            noise = rng.standard_normal((size, *(shape or (1,))))
            spread = apply(_root(problem, prior, values, noise.shape[1]), noise)
            values[name] = prior["mu"] + spread.reshape(size, *shape)
        else:
            values[name] = prior.draw(rng, size)
    return values


def draw_parameters(problem: BoundFamily, rng: np.random.Generator, size: int) -> Arrays:
    """Draws of every parameter from proper priors, among the values that the family admits."""
    kept: list[Arrays] = []
    for _ in range(1000):
        values = _draws(problem, rng, size)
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
