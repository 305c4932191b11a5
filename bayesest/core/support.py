"""The values that an observation can take."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesest.core.arrays import Array

MAX_INTEGER = 2**53
"""Floats hold every whole number up to this."""


@dataclass(frozen=True)
class Support:
    description: str
    holds: Callable[[Array], Array]
    lower: float = -np.inf
    upper: float = np.inf


def is_count(values: Array, least: int = 0) -> Array:
    return (values >= least) & (values <= MAX_INTEGER) & (values == np.floor(values))


REALS = Support("finite", np.isfinite)
POSITIVES = Support("above 0", lambda y: (y > 0) & (y < np.inf), 0)
NON_NEGATIVES = Support("0 or more", lambda y: (y >= 0) & (y < np.inf), 0)
COUNTS = Support("whole numbers from 0 to 2**53", is_count, 0)
