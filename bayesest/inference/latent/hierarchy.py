"""Which variables of a user's model are effects: those that the data are evidence about, but not parameters."""

from collections.abc import Iterable

import numpy as np

from bayesest.core.errors import ModelError, listed, unknown
from bayesest.inference.problem import Problem

_UNCHANGED = 1e-9
"""A change in the log-likelihood that is less than this share of another is rounding error."""


def found_in(problem: Problem) -> list[str]:
    """The imputed values that other variables read, and the effects of a centred or a non-centred hierarchy."""
    if problem.discrete:
        return []
    graph, latent = problem.graph, [name for name in problem.columns if name.endswith("_unobserved")]
    direct = set(graph.parents(list(graph.log_likelihoods.values())))
    for v in problem.variables:
        parents = graph.prior_parents(v.name)
        if parents & set(latent) or (parents - direct and np.prod(v.shape) > 1):
            latent.append(v.name)
    latent += [effects for _, effects in non_centred(problem, latent)]
    return [name for name in problem.columns if name in latent]


def checked(problem: Problem, names: str | Iterable[str]) -> list[str]:
    """Those that a user named."""
    names = [names] if isinstance(names, str) else list(names)
    for name in (name for name in names if name not in problem.graph.values):
        raise ModelError(unknown("free variable", name, problem.graph.values))
    latent = [name for name in problem.columns if name in names]
    if discrete := [name for name in latent if name in problem.discrete]:
        raise ModelError(f"latent= takes continuous variables, and {listed(discrete)} is discrete.")
    for name in (name for name in problem.columns if name not in latent):
        if parents := problem.graph.prior_parents(name) & set(latent):
            raise ModelError(
                f"The prior of {name} depends on {listed(sorted(parents))}, so latent= must name it too."
            )
    if len(latent) == len(problem.columns):
        raise ModelError("latent= names every free variable, which leaves nothing to estimate.")
    return latent


def non_centred(problem: Problem, besides: list[str], signed: bool = True) -> list[tuple[str, str]]:
    """Scales and vectors, real ones if `signed`, such that doubling the one and halving the other changes nothing."""
    columns = {name: at for name, at in problem.columns.items() if name not in besides}
    real = np.isinf(problem.supports).all(axis=(0, 1))
    vectors = [
        name for name, at in columns.items() if at.stop - at.start > 1 and (real[at].all() or not signed)
    ]
    if not vectors or len(columns) < 2:
        return []
    # Effects tend to start at 0, where their scale has no bearing.
    start = problem.starts()[0] + real * np.random.default_rng(0).uniform(0.01, 0.1, problem.width)

    def cancel(scale: str, effects: str) -> bool:
        points, value = start.repeat(5, axis=0), start[0, columns[scale]]
        points[1:, columns[effects]] /= 2
        points[2:, columns[scale]] = 2 * value, 4 * value, value + np.log(2)  # An sd, a variance or a log sd.
        logliks = problem.loglik(points)
        halved, *restored = np.abs(logliks[1:] - logliks[0])
        return bool(np.isfinite(halved) and any(change < _UNCHANGED * halved for change in restored))

    pairs: list[tuple[str, str]] = []
    # Of two vectors that multiply each other, the longer is the effects.
    for effects in sorted(vectors, key=lambda name: columns[name].start - columns[name].stop):
        scales = (name for name in columns if name not in (effects, *(taken for _, taken in pairs)))
        if all(effects != scale for scale, _ in pairs) and (
            scale := next((s for s in scales if cancel(s, effects)), "")
        ):
            pairs.append((scale, effects))
    return pairs
