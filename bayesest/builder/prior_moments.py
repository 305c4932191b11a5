"""Which moments are infinite under the priors alone. Draws cannot tell where a moment only just diverges.

An order is that below which moments are finite.
"""

from collections.abc import Callable, Iterator

import numpy as np

from bayesest.builder.bound_family import BoundFamily
from bayesest.builder.observation import arguments
from bayesest.core.arrays import Array, Arrays
from bayesest.core.parameter import COVARIANCE
from bayesest.core.sample import Sample
from bayesest.priors.special import Conditional

_FAR, _NEAR = np.array([1e7, 1e9]), np.array([6, 12])
"""A moment's growth is measured between these multiples of a parameter's spread: the second in a light tail."""
_LIGHT = 1000
"""A tail is light if the log of its mass falls by more than this between the far multiples."""
_TIE = 1e-2
"""A growth and a fall that are this close, as a share, are equal."""


def tail(
    logpdf: Callable[[Array], Array], middle: float, spread: float, end: float, far: Array = _FAR
) -> Iterator[tuple[float, Array]]:
    """How much the log of a prior's mass falls between two values on the way to an `end`, and those values."""
    for multiples in (far, _NEAR):
        steps = np.sign(end) * spread * multiples if np.isinf(end) else (middle - end) / multiples
        values = (middle if np.isinf(end) else end) + steps
        if (fall := -np.diff(logpdf(values) + np.log(np.abs(steps)))[0]) < _LIGHT:
            yield fall, values
            return


def order_of(growth: Array, fall: float) -> Array:
    """1, 2 or infinity, from how much the logs of the first two moments (axis 0) grow as that of the mass falls."""
    return np.select(list(growth > fall * (1 - _TIE)), [1, 2], np.inf)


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
    for fall, points in _tails(problem, typical):
        values = [problem.unpack(point[None]) for point in points]
        if problem.family.admits(values[1]).all():
            near, far = (_moments(problem, rows, each) for each in values)
            growth = np.where(np.isposinf(far), np.inf, np.log(far / near))
            orders = np.minimum(orders, order_of(growth, fall))
    return np.maximum.accumulate(orders)  # An sd has every moment that the observations have.


def _tails(problem: BoundFamily, typical: Array) -> Iterator[tuple[float, Array]]:
    """For each end of each prior: the fall in the log of its mass between two packed points on the way there."""
    orders, priors, [decades] = parameter_orders(problem), problem.scalar_priors(), np.diff(np.log(_FAR))
    for column, (prior, parameter) in enumerate(zip(priors, problem.scalar_parameters(), strict=True)):
        geometry, moving = prior.geometry, np.arange(problem.width) == column
        if isinstance(prior, Conditional):
            continue
        found = []
        for end in filter(np.isinf, (geometry.lower, geometry.upper)):
            if np.isfinite(orders[column]):
                found.append((orders[column] * decades, np.sign(end) * abs(typical[column]) * _FAR))
            elif not prior.shape:
                found += tail(prior.logpdf, geometry.centres[0], geometry.scale, end)
        if geometry.lower == parameter.domain.lower == 0 and np.isfinite(geometry.at_lower):
            found.append(((geometry.at_lower + 1) * decades, typical[column] / _FAR))
        yield from ((fall, np.where(moving, values[:, None], typical)) for fall, values in found)


def _moments(problem: BoundFamily, rows: Sample, values: Arrays) -> Array:
    """Roughly the first and second absolute moments (axis 0) of an observation and of a data set's sd (axis 1)."""
    family = problem.family
    values = problem.with_effects(values, 1, np.random.default_rng(0))
    means, variances = np.broadcast_arrays(*family.moments(arguments(family, values, rows.given)))
    square = (means**2 + variances).mean()
    spread = np.inf if np.isinf(means).any() else variances.mean() + means.var(1).mean()
    size = means.mean() if family.support.lower >= 0 else np.sqrt(square)
    return np.array([[size, np.sqrt(spread)], [square, spread]])
