"""Importance sampling on a sinh scale, where a tail that falls as a power falls exponentially."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from bayesest.core.arrays import Array
from bayesest.inference.importance import LocalModes, Weighed
from bayesest.inference.problem import Problem
from bayesest.inference.target import Target

_LIGHT = 3
"""The plain proposals have moments below this order, so they cover tails that are lighter."""
_FARTHEST = 30
"""This is 5e12 sds from the mode. Beyond it, a likelihood is lost in rounding."""


@dataclass(frozen=True)
class _Stretched:
    """A target whose coordinates z stand for ``centre + scale * sinh(z)``."""

    target: Target
    centres: Array
    scales: Array

    def _points(self, z: Array, rows: Array) -> Array:
        return self.centres[rows, None] + self.scales[rows, None] * np.sinh(z)

    def logp(self, z: Array, rows: Array) -> Array:
        log_jacobian = np.log(self.scales[rows, None] * np.cosh(z)).sum(2)
        logp = self.target.logp(self._points(z, rows), rows) + log_jacobian
        return np.where((np.abs(z) < _FARTHEST).all(2), logp, -np.inf)

    def values(self, z: Array, rows: Array) -> Array:
        return self.target.values(self._points(z, rows), rows)


def heavy_tailed(problem: Problem, orders: Array, order: float = _LIGHT) -> Array:
    """The members with a power-law tail in some parameter on the whole real line, of this `order` or less."""
    lower, upper = problem.supports
    return ((orders <= order) & np.isinf(lower) & np.isinf(upper)).any(1)


def sample(
    weigh: Callable[[Target, LocalModes], Weighed], target: Target, modes: LocalModes, heavy: Array
) -> Weighed:
    """`weigh`, first on the sinh scale for `heavy` members, whose tails its proposals would cut short."""
    counts = modes.counts.copy()
    if (chosen := heavy & (counts == 1)).any():
        scales = np.linalg.norm(modes.bases[:, 0], axis=2)
        stretched = cast("Target", _Stretched(target, modes.centres[:, 0], scales))
        with np.errstate(all="ignore"):
            standard = LocalModes(
                np.zeros_like(modes.centres), modes.bases / scales[:, None, :, None], 1 * chosen
            )
        for found in weigh(stretched, standard):
            counts[found[0]] = 0
            yield found
    yield from weigh(target, replace(modes, counts=counts))
