"""Priors for the elements of a vector, restricted to increasing order."""

from functools import cached_property

import numpy as np
from scipy import special

from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError
from bayesest.core.prior import Each
from bayesest.priors.geometry import tabulate

_TRIALS, _MOST_ROUNDS = 100_000, 200
"""Rejection sampling draws this many at a time, for at most this many rounds: a few seconds."""
_SPLITS = np.arange(8) / 8
"""Each cell of a prior's table is split at these, which gives the probability of the order to four digits."""


class Increasing(Each):
    """As under PyMC's ordered transform, its density is the product of its parts', and is not rescaled."""

    @cached_property
    @np.errstate(all="ignore")
    def log_total(self) -> float:  # type: ignore[override]
        """The probability that independent draws increase, by one cumulative sum for each."""
        if len(set(self.parts)) == 1:
            return -special.gammaln(len(self.parts) + 1)
        cells = [tabulate(part, part.geometry.lower, part.geometry.upper) for part in set(self.parts)]
        edges = np.unique(np.concatenate([own for own, _ in cells]))
        edges = np.unique(np.r_[(edges[:-1, None] + np.diff(edges)[:, None] * _SPLITS).ravel(), edges[-1]])
        middles, below = (edges[1:] + edges[:-1]) / 2, np.zeros(len(edges) - 1)
        for part in self.parts:
            density = part.logpdf(middles)
            masses = below + special.log_softmax(
                np.where(density < np.inf, density, -np.inf) + np.log(np.diff(edges))
            )
            total = np.logaddexp.accumulate(masses)
            below = np.logaddexp(total, np.r_[-np.inf, total[:-1]]) - np.log(2)
        return float(total[-1])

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
