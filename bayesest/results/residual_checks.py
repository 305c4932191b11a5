"""Tests on a regression's residuals.

Responses are simulated from the fit, and their residuals are projected off the curve's gradient.
That is a refit to first order, so the p-values allow for the estimated coefficients.
"""

import numpy as np

from bayesest.core.arrays import Array
from bayesest.core.sample import Sample
from bayesest.inference.observation import arguments
from bayesest.inference.problem import Problem
from bayesest.results.statistics import Tests, monte_carlo_p, normality


def _moments(problem: Problem, sample: Sample, packed: Array) -> tuple[Array, Array]:
    return problem.family.moments(arguments(problem.family, problem.unpack(packed), sample.given))


def _gradient(problem: Problem, sample: Sample, ml: Array, sd: Array, curved: bool) -> Array:
    """How each row's standardised mean moves with each free coefficient."""
    if curved:
        steps = np.diag(1e-6 * np.maximum(np.abs(ml), 1e-12))
        ahead, behind = (_moments(problem, sample, ml + sign * steps)[0] for sign in (1, -1))
        return (ahead - behind).T / sd[:, None]
    first = problem.unknowns[0]
    return sample.given["x"][0][:, first.free if first.shape else []] * sd[:, None]


def residual_tests(problem: Problem, many: Sample, ml: Array, curved: bool) -> tuple[Tests, Array]:
    """The tests and the data's standardised residuals. `many` holds the data, then the simulations."""
    mean, variance = (np.broadcast_to(x, (1, many.rows))[0] for x in _moments(problem, many, ml[None]))
    sd, gaussian = np.sqrt(np.maximum(variance, 1e-300)), not problem.family.discrete
    gradient = _gradient(problem, many, ml, sd, curved)
    gradient = gradient[:, gradient.any(0)]
    basis = np.linalg.qr(gradient / np.linalg.norm(gradient, axis=0))[0]
    residuals = (many.y - mean) / sd
    residuals -= residuals @ basis @ basis.T
    squares = (residuals**2).mean(1)
    tests: Tests = {}
    if many.rows < basis.shape[1] + 3:
        return tests, residuals[0]
    if gaussian:
        tests |= normality(residuals[0])
        residuals /= np.sqrt(squares)[:, None]
    elif many.y.max() > 1:
        tests["spread (Pearson)"] = monte_carlo_p(squares, two_sided=True)
    distinct = 1 + np.sum(np.diff(np.sort(mean)) > 1e-9 * np.abs(mean).max())
    if distinct > basis.shape[1]:
        along = [mean, *(column for column in many.given["x"][0].T[:10] if len(np.unique(column)) > 2)]
        wander = sum(_wander(residuals * sd, key) for key in along) / (sd @ sd)
        tests["shape of the curve (cumulative residuals)"] = monte_carlo_p(wander)
    if gaussian and distinct > 1:
        trend = (residuals**2 - 1) @ (mean - mean.mean()) / mean.std()
        tests["constant spread (Breusch-Pagan)"] = monte_carlo_p(trend**2 / (2 * many.rows))
    return tests, residuals[0]


def _wander(residuals: Array, key: Array) -> Array:
    """The mean square of the running sum of residuals, in the order of `key` (Stute, 1997)."""
    order = np.argsort(key)
    return (np.cumsum(residuals[:, order], axis=1)[:, np.diff(key[order], append=np.inf) > 0] ** 2).mean(1)
