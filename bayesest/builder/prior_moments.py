"""Which moments are infinite under the priors alone. Draws cannot tell where a moment only just diverges.

An order is that below which moments are finite.
"""

from collections.abc import Iterator

import numpy as np

from bayesest.builder.bound_family import BoundFamily
from bayesest.builder.observation import arguments
from bayesest.core.arrays import Array, Arrays
from bayesest.core.parameter import COVARIANCE
from bayesest.core.sample import Sample
from bayesest.priors.special import Conditional

_FAR = np.array([1e7, 1e9])
"""A moment's growth is measured between these multiples of a parameter's typical size."""
_TIE = 1e-2
"""Powers that are this close are equal."""


def parameter_orders(problem: BoundFamily) -> Array:
    """The order of each packed column."""
    orders = np.array([prior.geometry.tail - 1 for prior in problem.scalar_priors()])
    for u in reversed(problem.unknowns):
        if u.parameter.domain is COVARIANCE:  # A variance grows along with the rest of its row.
            orders[u.columns] -= u.shape[0] - 1
        if isinstance(problem.priors[u.name], Conditional):  # Its sd is the root of the last parameter.
            orders[u.columns] = 2 * orders[-1]
    return orders


@np.errstate(all="ignore")
def observation_orders(problem: BoundFamily, rows: Sample, typical: Array) -> Array:
    """The orders of an observation and of a data set's sd: 1, 2 or infinity. `typical` is a packed draw."""
    orders = np.full(2, np.inf)
    for order, points in _power_tails(problem, typical):
        values = [problem.unpack(point[None]) for point in points]
        if problem.family.admits(values[1]).all():
            near, far = (_moments(problem, rows, each) for each in values)
            growth = np.log(far / near) / np.diff(np.log(_FAR))
            first, second = np.isposinf(far) | (growth > order * (1 - _TIE))
            orders = np.minimum(orders, np.select([first, second], [1, 2], np.inf))
    return np.maximum.accumulate(orders)  # An sd has every moment that the observations have.


def _power_tails(problem: BoundFamily, typical: Array) -> Iterator[tuple[float, Array]]:
    """For each end at which a prior's mass falls as a power: that power, and two points on the way there."""
    orders, priors = parameter_orders(problem), problem.scalar_priors()
    for column, (prior, parameter) in enumerate(zip(priors, problem.scalar_parameters(), strict=True)):
        geometry, moving = prior.geometry, np.arange(problem.width) == column
        if isinstance(prior, Conditional):
            continue
        for end in (geometry.lower, geometry.upper):
            if np.isinf(end) and np.isfinite(orders[column]):
                yield orders[column], np.where(moving, np.sign(end) * abs(typical) * _FAR[:, None], typical)
        if geometry.lower == parameter.domain.lower == 0 and np.isfinite(geometry.at_lower):
            yield geometry.at_lower + 1, np.where(moving, typical / _FAR[:, None], typical)


def _moments(problem: BoundFamily, rows: Sample, values: Arrays) -> Array:
    """Roughly the first and second absolute moments (axis 0) of an observation and of a data set's sd (axis 1)."""
    family = problem.family
    values = family.with_effects(values, rows, 1, np.random.default_rng(0))
    means, variances = np.broadcast_arrays(*family.moments(arguments(family, values, rows.given)))
    square = (means**2 + variances).mean()
    spread = np.inf if np.isinf(means).any() else variances.mean() + means.var(1).mean()
    size = means.mean() if family.support.lower >= 0 else np.sqrt(square)
    return np.array([[size, np.sqrt(spread)], [square, spread]])
