"""What the families share whose support starts at one of their parameters."""

import numpy as np
import pandas as pd

from bayesest.builder.boundary_paths import BoundaryPath, Limit
from bayesest.core.arrays import Array, Arrays
from bayesest.core.sample import Sample
from bayesest.data.columns import require
from bayesest.families.base import Distribution

JUST_BELOW = 1e-3
"""A threshold starts this many of its errors below the smallest value, since truncation may level what is lower."""


class Threshold(Distribution):
    """The parameter that is `kinked` is the least that a value can be."""

    def numbers(self, frame: pd.DataFrame, like: Sample | None) -> Sample:
        sample, prior = super().numbers(frame, like), self.priors.get(self.kinked)
        if like is None and prior and prior.is_known:
            wanted = f"{type(self).__name__} data must be at least {self.kinked}, which is {prior}"
            require(frame.iloc[:, 0], sample.y[0] >= prior["value"], wanted)
        return sample

    def reduce(self, sample: Sample) -> Arrays:
        return super().reduce(sample) | {"least": sample.y.min(1), "most": sample.y.max(1)}

    def bounds(self, stats: Arrays) -> dict[str, tuple[Array, Array]]:
        return {self.kinked: (-np.inf, stats.get("least", np.inf))}

    def hidden_threshold(self, sample: Sample, *limits: Limit) -> BoundaryPath:
        """The path on which the threshold falls, if truncation hides it."""
        hidden = sample.window[0].min(1) >= sample.ends[1].min(1)
        return BoundaryPath(limits, 0, "The smallest value is where every row's truncation starts", hidden)
