"""The default priors that a plain family does not place: for censored and truncated data, and on coefficients."""

from dataclasses import replace

import numpy as np

from bayesest.builder.bound_family import Unknown
from bayesest.builder.family_problem import FamilyProblem
from bayesest.core.arrays import Array
from bayesest.core.parameter import POSITIVE, REAL
from bayesest.core.prior import Prior, each
from bayesest.inference.coordinates import Coordinates
from bayesest.inference.search import first_basis, inside, search
from bayesest.priors.defaults import ERRORS, WIDTHS, default_real, default_scale, default_vector

_ROUGH = 1e-4
"""A default is rounded, so its centre is needed only to this many squared sds."""


def with_defaults(problem: FamilyProblem, normals: dict[str, tuple[Array, Array]]) -> FamilyProblem:
    """`normals` are the mean and the root of the covariance of any coefficients' defaults."""
    priors = {u.name: _normal(problem, u, *normals[u.name]) for u in problem.unknowns if u.name in normals}
    if placed := _placed_by_pilot(problem):
        coordinates, centre, errors, widths = _pilot(problem)
        for u in placed:
            span = coordinates.spans[u.name]
            if u.parameter.domain is POSITIVE:
                priors[u.name] = default_scale(
                    np.exp(centre[:, span.start]), np.linalg.norm(errors[:, span.start], axis=1)
                )
            else:
                spread = np.concatenate([ERRORS * errors[:, span], WIDTHS * widths[:, span]], axis=2)
                priors[u.name] = _normal(problem, u, centre[:, span], spread)
    return replace(problem, priors=problem.priors | priors) if priors else problem


def _placed_by_pilot(problem: FamilyProblem) -> list[Unknown]:
    """A scale whose default the family placed as if every value were exact, and whatever truncation sets free.

    Cut off at one end, a distribution has a limit as its location runs off beyond that end, as a lognormal
    has in a Pareto. Cut off at both, it has another as its scale grows.
    """
    family, sample = problem.family, problem.sample
    if problem.is_complete or problem.candidates or sample is None:
        return []
    main = next((u for u in problem.unknowns if u.name in (family.main, "coef")), None)
    if main is None or main.name in family.bounds(problem.stats):
        return []
    below, above = np.isfinite(sample.window).all(2).any(1)
    if family.discrete or np.isfinite(family.support.upper) or not (below or above):
        return [main] if problem.priors[main.name].default else []
    free = [main] if main.parameter.domain is REAL or (above and not family.falling) else []
    if below and above:
        free += [
            u for u in problem.unknowns if u.parameter.role in ("sd", "variance", "scale") and u is not main
        ]
    flat = (u for u in free if any(part.is_flat for part in problem.priors[u.name].parts))
    return [main, *flat] if problem.priors[main.name].default else list(flat)


def _pilot(problem: FamilyProblem) -> tuple[Coordinates, Array, Array, Array]:
    """The unconstrained ML estimate and the root of its covariance; and that root for a single exact row.

    A member with no ML estimate has its start instead, as uncertain as a single row would leave it.
    """
    flat = problem.flat()
    coordinates, starts = Coordinates(flat, sampling=False), flat.starts()
    best, _ = search(coordinates, coordinates.target(), starts, _ROUGH).best()
    found = (
        best.converged & (flat.existence().no_mode == "") & (np.abs(best.point) < -coordinates.floor).all(1)
    )
    start = inside(flat, starts[0])
    widths = first_basis(coordinates, start) * np.sqrt(flat.counts)[:, None, None]
    centre = np.where(found[:, None], best.point, coordinates.of(start))
    return coordinates, centre, np.where(found[:, None, None], best.root, 2 * widths), widths


def _normal(problem: FamilyProblem, u: Unknown, mu: Array, spread: Array) -> Prior:
    """The parameter's prior, with a Normal default on whatever is flat. The arguments may omit known elements."""
    prior = problem.priors[u.name]
    if prior.is_flat and u.shape:
        return default_vector(mu, spread)
    parts, sds = list(prior.parts), np.linalg.norm(spread, axis=2)
    for column, i in enumerate(u.free.tolist() if mu.shape[1] < len(parts) else range(len(parts))):
        parts[i] = default_real(mu[:, column], sds[:, column]) if parts[i].is_flat else parts[i]
    return each(parts) if len(parts) > 1 or prior.parts[0] is not prior else parts[0]
