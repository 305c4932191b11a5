"""A fitted classifier's discriminants, for rows that have already been checked."""

from typing import Any

import numpy as np

from bayesest.core.arrays import Array
from bayesest.core.threads import few_threads


def log_joint(classifier: Any, x: Array, relative: bool = False) -> Array:
    """With the axes (class, row). If `relative`, a term that the classes share may be left out."""
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"), few_threads(x.shape[1]):
        return classifier.densities_.logpdf(x, relative) + np.log(classifier.class_prior_)[:, None]
