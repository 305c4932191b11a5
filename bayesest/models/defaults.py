"""Default priors for censored and truncated data, which are placed by a pilot fit."""

from dataclasses import replace

import numpy as np

from bayesest.builder.family_problem import FamilyProblem
from bayesest.core.arrays import Array
from bayesest.inference.coordinates import Coordinates
from bayesest.inference.search import search
from bayesest.priors.binding import default_scale

_ROUGH = 1e-4
"""A default is rounded, so its centre is needed only to this many squared sds."""


def with_incomplete_defaults(problem: FamilyProblem) -> FamilyProblem:
    """A family places its scale's default as if every value were exact, which may be far off."""
    main = problem.family.main
    if (
        problem.is_complete
        or main not in problem.priors
        or not problem.priors[main].default
        or problem.candidates
    ):
        return problem
    centre, root, found = _pilot(problem, main)
    rough = problem.priors[main]
    prior = default_scale(
        np.exp(np.where(found, centre[:, 0], rough["mu"])),
        np.where(found, np.linalg.norm(root[:, 0], axis=1), 1),
    )
    return replace(problem, priors=problem.priors | {main: prior})


def _pilot(problem: FamilyProblem, name: str) -> tuple[Array, Array, Array]:
    """A parameter's unconstrained ML estimate, the root of its covariance, and the members that have one."""
    flat = problem.flat()
    coordinates = Coordinates(flat, sampling=False)
    best, _ = search(coordinates, coordinates.target(), flat.starts(), _ROUGH).best()
    span = coordinates.spans[name]
    found = best.converged & (flat.existence().no_mode == "") & ~best.held[:, span].any(1)
    return best.point[:, span], best.root[:, span], found
