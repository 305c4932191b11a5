"""What a population is like at given parameter values: its quantiles, survival, hazard and mean.

Each is a function of a family, its arguments and a value `x`, all with the axes (draw, row).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesest.builder.bound_family import BoundFamily
from bayesest.builder.family import Family
from bayesest.builder.inverse_cdf import continuous_quantile, count_quantile
from bayesest.builder.observation import arguments, log_of
from bayesest.builder.quantiles import MOST_COUNT
from bayesest.core.arrays import TINY, Array, Arrays
from bayesest.inference.coordinates import ROUGH_INFINITY

type Formula = Callable[[Family, Arrays, Array], Array]


def mean(family: Family, args: Arrays, element: Array) -> Array:
    means = family.moments(args)[0]
    if np.ndim(means) > 2:
        return np.take_along_axis(means, element[..., None].astype(int), 2)[..., 0]
    return np.where(np.isnan(means) & family.heavy_above, np.inf, means)


def quantile(family: Family, args: Arrays, level: Array) -> Array:
    found = (count_quantile if family.discrete else continuous_quantile)(family, args, level)
    centre, variance = family.moments(args)
    return np.where(variance == 0, centre - family.discrete * (1 - level), found)


def log_survival(family: Family, args: Arrays, x: Array) -> Array:
    (lower, upper), (centre, variance) = family.ends(args), family.moments(args)
    logs = log_of("survival", family, args, _within_support(family, args, x))
    if np.ndim(centre) > 2:  # Ordered levels, whose moments are those of each level's indicator.
        return np.where(x < lower, 0, logs)
    return np.select(
        [x < lower, x >= upper, variance == 0], [0, -np.inf, np.log(centre > x)], np.minimum(logs, 0)
    )


def _within_support(family: Family, args: Arrays, x: Array) -> Array:
    """A family's own formulas may hold only there."""
    return np.clip(np.floor(x).clip(max=MOST_COUNT) if family.discrete else x, *family.ends(args))


def loglog_survival(family: Family, args: Arrays, x: Array) -> Array:
    """-log(-log(survival)), which keeps its digits, and is nearly linear, in both tails."""
    return -np.log(-log_survival(family, args, x))


def log_hazard(family: Family, args: Arrays, x: Array) -> Array:
    within, beyond = _within_support(family, args, x), log_survival(family, args, x)
    density = np.where(x == within, log_of("density", family, args, within), -np.inf)
    if (unknown := np.isnan(density) & (x == 0)).any():  # A power of x has a limit there all the same.
        near, far = (log_of("density", family, args, np.full_like(x, y)) for y in (TINY, TINY**0.5))
        density = np.where(unknown, np.where(np.isclose(near, far), near, (near - far) * np.inf), density)
    has_mass = family.discrete | (family.atom & (x == family.support.lower))
    return density - np.where(has_mass, np.logaddexp(density, beyond), beyond)


def is_bounded(family: Family, given: Arrays) -> bool:
    """Whether every row's values lie between two finite ends."""
    return all(np.isfinite(end).all() for end in family.ends(given))


@dataclass(frozen=True)
class Answers:
    """A formula at pairs of a value and a row, as the `Quantities` of `inference.bands`."""

    problem: BoundFamily
    formula: Formula
    x: Array
    rows: Array
    given: Arrays
    """Of one data set."""

    @np.errstate(all="ignore")
    def __call__(self, packed: Array, which: Array) -> Array:
        result = np.full((len(packed), which.shape[1]), np.nan)
        for family, points in self._families(packed):
            own = which[points] if len(which) > 1 else which
            given = {name: array[0][self.rows[own]] for name, array in self.given.items()}
            args = arguments(family, self.problem.unpack(packed[points]), given)
            result[points] = self.formula(family, args, self.x[own])
        return result

    def _families(self, packed: Array) -> list[tuple[Family, Array]]:
        """The family at each set of points. A search stands in for infinity by a number that PyMC rounds badly."""
        problem, known = self.problem, ~np.isnan(packed).any(1)
        endless = [u.columns for u in problem.unknowns if np.inf in u.parameter.endpoints]
        limit, found = packed.copy(), []
        for columns in endless:
            limit[:, columns][limit[:, columns] > ROUGH_INFINITY / 2] = np.inf
        at_limit = np.isposinf(limit).any(1)
        for points in (np.flatnonzero(known & at_limit), np.flatnonzero(known & ~at_limit)):
            if points.size:
                found.append((problem.family.limiting(problem.unpack(limit[points])), points))
        return found
