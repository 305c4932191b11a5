"""Test whether each class's rows are Gaussian."""

from functools import partial

import numpy as np

from bayesest.core.arrays import Array
from bayesest.families.base import Distribution
from bayesest.reporting.style import Drawing
from bayesest.results.check import Check, Tests, normal_quantiles
from bayesest.results.large_sample import normal_tails
from bayesest.results.statistics import bonferroni, normality


def is_gaussian(family: Distribution) -> bool:
    return family.gaussian_scale(np.ones(1)) is not None


def check_normality(x: Array, y: Array) -> Check:
    """Of all the features together or, where a class has too few rows for that, of its worst feature."""
    tests: Tests = {}
    drawings: list[Drawing] = []
    notes = []
    for label in np.unique(y).tolist():
        rows = x[y == label]
        rows, weights = rows[:, np.ptp(rows, axis=0) > 0], np.ones(len(rows))
        if rows.size and not (found := _normality(rows, weights)):
            worst, column = bonferroni([_normality(feature, weights) for feature in rows.T])
            found = {f"{name[:-1]}, worst feature)": test for name, test in worst.items()}
            rows = rows[:, column]
        if rows.size and found:
            tests |= {f"class {label}: {name}": test for name, test in found.items()}
            drawings.append(partial(normal_quantiles, y=rows, weights=weights, title=f"class {label}"))
        else:
            notes.append(f"Class {label} has too few distinct rows to test.")
    return Check.of("the Gaussian class densities", tests, drawings or [lambda ax: ax.set_axis_off()], notes)


def _normality(rows: Array, weights: Array) -> Tests:
    return normal_tails(rows, weights) | normality(rows, weights)
