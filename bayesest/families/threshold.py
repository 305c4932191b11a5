"""What the families share whose support starts at one of their parameters."""

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array, Arrays
from bayesest.core.sample import Sample
from bayesest.data.columns import require
from bayesest.families.base import Distribution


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
