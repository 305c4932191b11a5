"""Weighted points that integrate a batch of posteriors with little or no noise."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate, special
from scipy.stats import qmc

from bayesest.core.arrays import Array
from bayesest.core.threads import quietly
from bayesest.inference.draws import UNIFORM_ENDS
from bayesest.inference.importance import distinct_modes
from bayesest.inference.problem import Posterior, Problem
from bayesest.inference.search import located

type Quantiles = Callable[[Array], Array]
"""From normal deviates (member, point) to each column's quantiles at those levels (member, point, column)."""

_REACH, _BEND = 20.0, 6.0
"""Nodes go out to the first of these deviates, and grow sparser beyond the second."""
_BISECTIONS = 40
_GRID = np.sinh(np.linspace(-14, 14, 8001))
"""Where, in sds from a mode, a density with no closed form is summed. Its quantiles are then right to 1e-5 sds."""


def nodes(count: int, members: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Deviates and weights of the trapezoidal rule, which is exact to rounding for a smooth function.

    Each member's nodes are shifted at random, so that the errors at a function's jumps do not all lean one way.
    """
    t = np.arcsinh(_REACH / _BEND) * (2 * (np.arange(count) + rng.random((members, 1))) / count - 1)
    deviates = _BEND * np.sinh(t)
    return deviates, special.softmax(np.log(np.cosh(t)) - deviates**2 / 2, axis=1)


def closed_quantiles(problem: Problem, marginals: dict) -> Quantiles:
    def of(marginal: Any, deviates: Array, ndim: int) -> Array:
        z = deviates.T.reshape(*deviates.T.shape, *[1] * ndim)
        tail, upper = special.ndtr(-np.abs(z)), z > 0
        # SciPy does not search for the quantile of a level that is NaN.
        below = marginal.ppf(np.where(upper, np.nan, tail))
        return np.where(upper, marginal.isf(np.where(upper, tail, np.nan)), below)

    @quietly()  # SciPy warns of a Beta's quantile that is within rounding of 0 or 1.
    def quantiles(deviates: Array) -> Array:
        named = {v.name: of(marginals[v.name], deviates, len(v.shape)) for v in problem.variables}
        return problem.pack(named, deviates.T.shape).swapaxes(0, 1)

    return quantiles


def numerical_quantiles(problem: Problem) -> Quantiles:
    """For a problem with one unknown."""
    coordinates, target, searched = located(problem)
    modes, rows = distinct_modes(searched), np.arange(problem.size)
    kept = np.minimum(np.arange(modes.counts.max()), modes.counts[:, None] - 1)
    grid = modes.centres[rows[:, None], kept] + modes.bases[rows[:, None], kept, 0] * _GRID
    grid = np.sort(grid.reshape(len(rows), -1).clip(coordinates.deepest, target.ceiling), axis=1)
    density = special.softmax(target.logp(grid[..., None], rows), axis=1)
    below = integrate.cumulative_trapezoid(density, grid, initial=0)
    above = -integrate.cumulative_trapezoid(density[:, ::-1], grid[:, ::-1], initial=0)[:, ::-1]
    levels = np.sign(above - below) * special.ndtri(np.minimum(below, above) / (below + above))
    levels = levels.clip(-2 * _REACH, 2 * _REACH)

    def quantiles(deviates: Array) -> Array:
        points = [np.interp(*each) for each in zip(deviates, levels, grid, strict=True)]
        return target.values(np.array(points)[..., None], rows)

    return quantiles


def probabilities(holds: Callable[[Array], Array], quantiles: Quantiles, deviates: Array) -> Array:
    """Of a statement about one unknown, from the places between the nodes at which its answer changes."""
    answers = holds(quantiles(deviates))
    found, changes, rows = answers[:, -1].copy(), np.diff(answers, axis=1), np.arange(len(answers))
    while changes.any():
        at = (changes != 0).argmax(1)
        low, high = deviates[rows, at], deviates[rows, at + 1]
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            same = holds(quantiles(middle[:, None]))[:, 0] == answers[rows, at]
            low, high = np.where(same, middle, low), np.where(same, high, middle)
        found -= changes[rows, at] * special.ndtr(low)
        changes[rows, at] = 0
    return found


def sobol_draws(
    problem: Problem, known: Posterior, count: int, rng: np.random.Generator, stretch: float = 1
) -> tuple[Array, Array]:
    """Jointly stratified values (member, draw, column), and their weights. A `stretch` puts more in the tails."""
    # A family may take uniforms for its known parameters too, hence the spare dimensions.
    columns = iter(qmc.Sobol(2 * problem.width, bits=52, rng=rng).random(count).T)
    log_weights = np.zeros((count, problem.size))

    def uniforms(*shape: int, ordered: bool = False) -> Array:
        points = np.transpose([next(columns) for _ in np.ndindex(shape)])[:, None]
        deviates = special.ndtri((points + rng.random((problem.size, points.shape[2]))) % 1)
        log_weights[:] += (1 - stretch**2) / 2 * (deviates**2).sum(2)
        return special.ndtr(stretch * deviates).clip(*UNIFORM_ENDS).reshape(count, -1, *shape)

    with np.errstate(over="ignore", divide="ignore"):
        values = problem.pack(known.draw(uniforms), log_weights.shape)
    return values.swapaxes(0, 1), special.softmax(log_weights.T, axis=1)
