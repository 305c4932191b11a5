"""Priors for the elements of a vector, restricted to increasing order."""

import numpy as np

from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError
from bayesest.core.prior import Each

_TRIALS, _MOST_ROUNDS = 100_000, 200
"""Draws are tried this many at a time, for a few seconds at most."""


class Increasing(Each):
    """As under PyMC's ordered transform, its density is the product of its parts', and is not rescaled."""

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        if len(set(self.parts)) == 1:
            return np.sort(super().draw(rng, size))
        kept = np.empty((0, len(self.parts)))
        for _ in range(_MOST_ROUNDS):
            drawn = super().draw(rng, _TRIALS)
            kept = np.vstack([kept, drawn[(np.diff(drawn) > 0).all(1)]])
            if len(kept) >= size:
                return kept[:size]
        raise ModelError(f"The priors {self!r:.100} put almost no probability on increasing order.")
