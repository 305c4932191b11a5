"""Why a user's PyMC model has no mode, where its structure says so before any search."""

import itertools
from collections.abc import Sequence

import numpy as np

from bayesest.core.errors import listed
from bayesest.inference.posterior import MAX_COORDINATES
from bayesest.inference.problem import Problem

_INSTEAD = "Use the Bayes estimate, under proper priors."
_UNCHANGED = 1e-9
"""A change in the log-likelihood that is less than this share of another is rounding error."""


def no_mode_reason(problem: Problem, ambiguous: Sequence[str]) -> str:
    """Empty if a mode is worth a search. The `ambiguous` potentials could be prior or likelihood."""
    graph, names = problem.graph, list(problem.columns)
    if problem.discrete:
        return f"No gradient leads to a mode of the discrete {listed(problem.discrete)}. {_INSTEAD}"
    if problem.dimension > MAX_COORDINATES:
        return (
            f"Modes are sought for up to {MAX_COORDINATES} free values, not {problem.dimension:,}. {_INSTEAD}"
        )
    if imputed := [name for name in names if name.endswith("_unobserved")]:
        return f"A mode taken jointly with the imputed {listed(imputed)} understates every spread. {_INSTEAD}"
    if not problem.is_flat:
        return ""
    if problem.is_hierarchy:
        dependent = [name for name in names if graph.parents([graph.log_priors[name]]) not in ([name], [])]
        return f"The prior of {listed(dependent)} depends on other variables, so it cannot be made flat. {_INSTEAD}"
    if ambiguous:
        return (
            f"The potential {ambiguous[0]} reads no data, so it may be a prior. Say which it is, with "
            f'from_pymc(model, potentials={{"{ambiguous[0]}": "prior"}}) or "likelihood".'
        )
    if pair := _non_centred(problem):
        scale, effects = pair
        return (
            f"The likelihood sees {effects} only as scaled by {scale}, as in a non-centred hierarchy. Only the "
            f"prior of {effects} tells the two apart, so it cannot be made flat. {_INSTEAD}"
        )
    return ""


def _non_centred(problem: Problem) -> tuple[str, str] | None:
    """A scale and a real vector, such that doubling the one and halving the other leaves the likelihood alone."""
    columns, real = problem.columns, np.isinf(problem.supports).all(axis=(0, 1))
    vectors = [name for name, at in columns.items() if at.stop - at.start > 1 and real[at].all()]
    if not vectors or len(columns) < 2:
        return None
    # Effects tend to start at 0, where their scale has no bearing.
    start = problem.starts()[0] + real * np.random.default_rng(0).uniform(0.01, 0.1, problem.width)
    for scale, effects in itertools.product(columns, vectors):
        if scale == effects:
            continue
        points, value = start.repeat(5, axis=0), start[0, columns[scale]]
        points[1:, columns[effects]] /= 2
        points[2:, columns[scale]] = 2 * value, 4 * value, value + np.log(2)  # An sd, a variance or a log sd.
        logliks = problem.loglik(points)
        halved, *restored = np.abs(logliks[1:] - logliks[0])
        if np.isfinite(halved) and any(change < _UNCHANGED * halved for change in restored):
            return scale, effects
    return None
