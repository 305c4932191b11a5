"""Tests on a regression's residuals.

Residuals are projected off the curve's gradient. That is a refit to first order, so the p-values allow for
the estimated coefficients. They come from simulated responses, or for long data from large-sample theory.
"""

import numpy as np
from scipy import special

from bayesest.builder.family_problem import FamilyProblem
from bayesest.builder.observation import arguments
from bayesest.core.arrays import Array
from bayesest.core.sample import Sample
from bayesest.results.large_sample import deviate, drift, normal_tails
from bayesest.results.statistics import Tests, monte_carlo_p, normality

_CURVE, _SPREAD = "shape of the curve (cumulative residuals)", "spread (Pearson)"
_MOST_KEYS = 10
"""How many columns the residuals are followed along, besides the fitted values."""
_LEAST_FREEDOM = 1e-8
"""A row whose leverage is this close to 1 is fitted exactly, and its residual is rounding error."""


def _moments(problem: FamilyProblem, sample: Sample, packed: Array) -> tuple[Array, Array]:
    return problem.family.moments(arguments(problem.family, problem.unpack(packed), sample.given))


def _gradient(problem: FamilyProblem, sample: Sample, ml: Array, sd: Array, curved: bool) -> Array:
    """How each row's standardised mean moves with each free coefficient."""
    if curved:
        steps = np.diag(1e-6 * np.maximum(np.abs(ml), 1e-12))
        ahead, behind = (_moments(problem, sample, ml + sign * steps)[0] for sign in (1, -1))
        return (ahead - behind).T / sd[:, None]
    first = problem.unknowns[0]
    return sample.given["x"][0][:, first.free if first.shape else []] * sd[:, None]


def residual_tests(problem: FamilyProblem, many: Sample, ml: Array, curved: bool) -> tuple[Tests, Array]:
    """The tests and the data's standardised residuals. `many` holds the data, then any simulations."""
    mean, variance = (np.broadcast_to(x, (1, many.rows))[0] for x in _moments(problem, many, ml[None]))
    sd, gaussian = np.sqrt(np.maximum(variance, 1e-300)), not problem.family.discrete
    weights, simulated = many.frequencies[0], len(many.y) > 1
    root = np.sqrt(weights)[:, None]
    gradient = _gradient(problem, many, ml, sd, curved) * root
    gradient = gradient[:, gradient.any(0)]
    basis = np.linalg.qr(gradient / np.linalg.norm(gradient, axis=0))[0] / root
    residuals = (many.y - mean) / sd
    residuals -= (residuals * weights) @ basis @ basis.T
    tests: Tests = {}
    if (freedom := weights.sum() - basis.shape[1]) < 3:
        return tests, residuals[0]
    squares = residuals**2 @ weights
    distinct = 1 + np.sum(np.diff(np.sort(mean)) > 1e-9 * np.abs(mean).max())
    keys = [mean, *(column for column in many.given["x"][0].T[:_MOST_KEYS] if len(np.unique(column)) > 2)]
    most = np.array([np.inf if np.array_equal(mean, variance) else 1])  # A Poisson count, or a yes or no.
    if gaussian:
        room = 1 - (basis**2).sum(1)
        free = room > _LEAST_FREEDOM
        studentised = residuals[0, free] / np.sqrt(room[free])
        tests |= normal_tails(studentised, weights[free])
        tests |= normality(residuals[0], weights) if simulated else normality(studentised, weights[free])
        if all(unknown.name == "coef" for unknown in problem.unknowns):  # The noise is known.
            above = special.chdtrc(freedom, squares[0])
            tests[_SPREAD] = squares[0] / freedom, 2 * min(above, 1 - above)
        residuals /= np.sqrt(squares / weights.sum())[:, None]
        sd = np.ones(many.rows)
    elif simulated and many.y.max() > 1:
        tests[_SPREAD] = monte_carlo_p(squares / many.rows, two_sided=True)
    elif not simulated and (trials := many.given.get("n", most)).max() > 1:
        tests["spread (score test)"] = _dispersion_score(many.y[0], mean, variance, trials[0], weights)

    if distinct > basis.shape[1] and simulated:
        tests[_CURVE] = monte_carlo_p(sum(_wander(residuals * sd, key) for key in keys) / (sd @ sd))
    elif distinct > basis.shape[1]:
        tests[_CURVE] = drift(residuals[0] * sd, sd, basis, keys, weights)
    if gaussian and distinct > 1 and simulated:
        trend = (residuals**2 - 1) @ (mean - mean.mean()) / mean.std()
        tests["constant spread (Breusch-Pagan)"] = monte_carlo_p(trend**2 / (2 * many.rows))
    elif gaussian and distinct > 1:
        tests["constant spread (cumulative sizes)"] = _size_drift(
            np.abs(studentised), [key[free] for key in keys], weights[free]
        )
    return tests, residuals[0]


def _dispersion_score(
    y: Array, mean: Array, variance: Array, trials: Array, weights: Array
) -> tuple[float, float]:
    """Whether binomial counts, or Poisson ones with infinite `trials`, vary too much or too little.

    Each term is uncorrelated with its residual, so the estimated coefficients do not matter.
    """
    terms = (y - mean) ** 2 - variance - (1 - 2 * mean / trials) * (y - mean)
    scale = 1 / (2 + 2 * variance)  # Large counts do not swamp the others, and small ones step by 1.
    total, spread = weights @ (scale * terms), weights @ (2 * (scale * variance) ** 2 * (1 - 1 / trials))
    size = deviate(total, spread)
    return np.sign(total) * size, 2 * special.ndtr(-size)


def _size_drift(sizes: Array, keys: list[Array], weights: Array) -> tuple[float, float]:
    """Whether the residuals' sizes change along any key."""
    centred, count = sizes - np.average(sizes, weights=weights), weights.sum()
    scores = centred / (np.sqrt(weights @ centred**2 / count) or 1)
    return drift(scores, np.ones(len(sizes)), np.full((len(sizes), 1), count**-0.5), keys, weights)


def _wander(residuals: Array, key: Array) -> Array:
    """The mean square of the running sum of residuals, in the order of `key` (Stute, 1997)."""
    order = np.argsort(key)
    return (np.cumsum(residuals[:, order], axis=1)[:, np.diff(key[order], append=np.inf) > 0] ** 2).mean(1)
