"""Why a user's PyMC model has no mode, where its structure says so before any search."""

from collections.abc import Sequence

from bayesest.core.errors import listed
from bayesest.inference.latent.hierarchy import non_centred
from bayesest.inference.posterior import MAX_COORDINATES
from bayesest.inference.problem import Problem

_INSTEAD = "Use the Bayes estimate, under proper priors."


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
        dependent = [name for name in names if graph.prior_parents(name)]
        return f"The prior of {listed(dependent)} depends on other variables, so it cannot be made flat. {_INSTEAD}"
    if ambiguous:
        return (
            f"The potential {ambiguous[0]} reads no data, so it may be a prior. Say which it is, with "
            f'from_pymc(model, potentials={{"{ambiguous[0]}": "prior"}}) or "likelihood".'
        )
    for scale, effects in non_centred(problem, [], signed=False):
        return (
            f"The likelihood sees {effects} only as scaled by {scale}, as in a non-centred hierarchy. Only the "
            f"prior of {effects} tells the two apart, so it cannot be made flat. {_INSTEAD}"
        )
    return ""
