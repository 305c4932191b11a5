"""Profile-likelihood limits of a function of several independent fits, whose log-likelihoods add up."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from bayesest.core.arrays import Array
from bayesest.inference import derived_limits, profile_functions, simplex_faces
from bayesest.inference.derived_limits import Branch
from bayesest.inference.estimates import Estimates
from bayesest.inference.newton import Maxima
from bayesest.inference.problem import Problem
from bayesest.inference.profile_functions import Region
from bayesest.inference.target import Target


@np.errstate(all="ignore")
def function_limits(
    fits: Sequence[tuple[Problem, Estimates]], function: Callable[[Array], Array], prob: float
) -> Array:
    """The lower and upper limits of each column of a function of the fits' packed values, side by side."""
    limits, cutoff = [], special.chdtri(1, 1 - prob)
    for branches in itertools.product(*(derived_limits.branches(*fit, prob) for fit in fits)):
        if (left := cutoff - sum(branch.drop for branch in branches)) >= 0:
            limits.append(_limits(branches, function, left, prob))
    return np.array([np.min(limits, axis=0)[0], np.max(limits, axis=0)[1]])


def _limits(
    branches: Sequence[Branch], function: Callable[[Array], Array], left: float, prob: float
) -> Array:
    """With `left` as twice the drop in the joint log-likelihood."""
    free = {i: branch for i, branch in enumerate(branches) if not branch.is_fixed}
    edges = np.cumsum([branch.problem.width for branch in free.values()], dtype=int)

    def of_free(packed: Array) -> Array:
        values = dict(zip(free, np.split(packed, edges[:-1], axis=1), strict=False))
        parts = [values.get(i, branch.ml.repeat(len(packed), axis=0)) for i, branch in enumerate(branches)]
        return function(np.hstack([branch.whole(x) for branch, x in zip(branches, parts, strict=True)]))

    centre = function(np.hstack([branch.whole(branch.ml) for branch in branches])).repeat(2, axis=0)
    if not free:
        return centre
    problems, mls = [b.problem for b in free.values()], [b.ml[0] for b in free.values()]
    if any(map(simplex_faces.on_face, problems, mls)):
        return simplex_faces.Likelihood(problems, mls).limits(of_free, left)
    found = (derived_limits.region(b.problem, b.ml, b.problem.cutoff(b.ml, prob)) for b in free.values())
    if len(regions := [region for region in found if region]) < len(free):
        return centre * np.nan
    # A fit with a cutoff of its own, as least squares has, is weighted so that alone it would keep its limits.
    weights = np.array([special.chdtri(1, 1 - prob) / np.squeeze(region.cutoff) ** 2 for region in regions])
    return profile_functions.function_limits(_joint(regions, weights, np.sqrt(left)), of_free)


def _joint(regions: Sequence[Region], weights: Array, cutoff: float) -> Region:
    targets, maxima = [region.target for region in regions], [region.maxima for region in regions]
    pairs = list(zip(weights, maxima, strict=True))
    target = _Product(
        density=targets[0].density,
        arrays={},
        lower=np.hstack([each.lower for each in targets]),
        upper=np.hstack([each.upper for each in targets]),
        floor=np.hstack([each.floor for each in targets]),
        ceiling=np.hstack([each.ceiling for each in targets]),
        kinks=np.empty((1, sum(len(each.floor) for each in targets), 0)),
        factors=targets,
        weights=weights,
    )
    joint = Maxima(
        point=np.hstack([each.point for each in maxima]),
        logp=sum(weight * each.logp for weight, each in pairs),
        gradient=np.hstack([weight * each.gradient for weight, each in pairs]),
        basis=linalg.block_diag(*(each.basis[0] / weight**0.5 for weight, each in pairs))[None],
        root=linalg.block_diag(*(each.root[0] / weight**0.5 for weight, each in pairs))[None],
        held=np.hstack([each.held for each in maxima]),
        status=np.max([each.status for each in maxima], axis=0),
    )
    return Region(target, joint, cutoff)


@dataclass(frozen=True)
class _Product(Target):
    """Its coordinates are the factors', side by side."""

    factors: Sequence[Target]
    weights: Array

    def _each(self, points: Array) -> list[tuple[Target, float, Array]]:
        edges = np.cumsum([len(factor.floor) for factor in self.factors])[:-1]
        return list(zip(self.factors, self.weights, np.split(points, edges, axis=-1), strict=True))

    def logp(self, points: Array, rows: Array) -> Array:
        return sum(weight * factor.logp(own, rows) for factor, weight, own in self._each(points))

    def logp_and_gradient(self, points: Array, rows: Array) -> tuple[Array, Array]:
        parts = [
            [weight * x for x in factor.logp_and_gradient(own, rows)]
            for factor, weight, own in self._each(points)
        ]
        return sum(logp for logp, _ in parts), np.concatenate([gradient for _, gradient in parts], axis=-1)

    def values(self, points: Array, rows: Array) -> Array:
        return np.concatenate([factor.values(own, rows) for factor, _, own in self._each(points)], axis=-1)
