"""Parameters along which the density levels off, at that of a distribution outside the family."""

import numpy as np

from bayesest.core.arrays import Array, no_reasons
from bayesest.inference.coordinates import Coordinates
from bayesest.inference.newton import Maxima, maximize
from bayesest.inference.search import first_basis
from bayesest.inference.target import Target

_FARTHER = 1e6
"""A parameter that grows by this factor is treated as infinite."""
_LEVEL = 1e-4
"""Log densities this close are level."""


def _at_infinity(target: Target, points: Array, index: int) -> tuple[Array, Array]:
    """Each member's log density with one parameter far along from its point, and the sign that it then has."""
    at, farther, curved = points[:, index], points.copy(), target.curved[index]
    side = np.where(curved | (at > 0), 1, -1)
    farther[:, index] = at + np.log(_FARTHER) if curved else side * _FARTHER * (1 + np.abs(at))
    return target.logp(farther[:, None], np.arange(len(points)))[:, 0], side


def run_off(coordinates: Coordinates, target: Target, best: Maxima, objective: str) -> Array:
    """The reason for each member whose density is as high at infinity as at its best point."""
    problem, reasons = coordinates.problem, no_reasons(coordinates.problem.size)
    for column, limit in problem.plateaus.items():
        logp, side = _at_infinity(target, best.point, coordinates.index(column))
        name = problem.scalar_names()[column]
        for row in np.flatnonzero(logp > best.logp - _LEVEL):
            reasons[row] = (
                f"The {objective} has no maximum: it keeps rising as {name} goes to {'minus ' * int(side[row] < 0)}"
                f"infinity, towards that of {limit}. Fix {name}, or use MAP or Bayes with a proper prior on it."
            )
    return reasons


def open_limits(coordinates: Coordinates, target: Target, least: Array, limits: Array) -> None:
    """Make each of the packed `limits` infinite if its plateau's log-likelihood is above the `least`."""
    problem, rows = coordinates.problem, np.arange(coordinates.problem.size)
    for column in problem.plateaus:
        index = coordinates.index(column)
        pinned = np.arange(len(target.curved)) == index
        for start in problem.starts():
            found = maximize(
                target, rows, coordinates.of(start), first_basis(coordinates, start), pinned, _LEVEL, 20
            )
            logp, side = _at_infinity(target, found.point, index)
            inside = logp > least
            limits[1 * (side[inside] > 0), inside, column] = side[inside] * np.inf
