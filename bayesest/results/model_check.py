"""Posterior predictive checks of a user's model (Gelman, Meng and Stern, 1996).

At each posterior draw, a statistic of the data is compared with that of a data set simulated there. The
data helped to fit the posterior, so such p-values crowd towards 1/2: they are conservative.
"""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.moments.means import mean
from pymc.exceptions import UndefinedMomentException

from bayesest.builder.distributions import IncompleteRV
from bayesest.core.arrays import Array, Arrays, Tensor
from bayesest.core.errors import ModelError, listed
from bayesest.core.options import within_memory
from bayesest.reporting import panels, style
from bayesest.reporting.style import Drawing
from bayesest.results.check import LEVEL, Check
from bayesest.results.model_record import ModelRecord
from bayesest.results.model_rows import ModelRows
from bayesest.results.statistics import Tests

_LEAST_SIMULATIONS, _BUDGET = 999, 2 * 10**6
"""Data sets, and values in all of them. With fewer data sets no p-value could be small enough to fail."""
_ONE_SIDED = ("outliers", "curve", "even spread")
_MOST_SCORE = 8
"""Beyond this normal score a CDF rounds to 1."""
_ROUNDING = 1e-9
"""Statistics that are this close, relatively, are tied."""
_LEAST_FOR_SHAPE = 4
"""Fewer standardised residuals than this have a fixed kurtosis."""


def check(fit: ModelRecord) -> Check:
    problem, rng = fit.require_problem(), np.random.default_rng([fit.settings.random_seed, 2])
    if fit.potentials:
        raise ModelError(
            f"Part of the likelihood is in {listed(fit.potentials)}, and a pm.Potential cannot be simulated. Write it "
            f'as an observed variable or, if it is a prior, pass potentials={{"{fit.potentials[0]}": "prior"}}.'
        )
    draws, rows = fit.draws("check")[:, : problem.width], ModelRows(problem, whole=False)
    count = max(min(_BUDGET // problem.observations.size, len(draws)), _LEAST_SIMULATIONS)
    within_memory("The simulated data", count * problem.observations.size, "Check a fit to fewer rows.")
    points = draws[np.linspace(0, len(draws) - 1, count).astype(int)]
    tests: Tests = {}
    drawings: list[Drawing] = []
    for name, y in problem.observed.items():
        if isinstance(problem.model[name].owner.op, IncompleteRV):
            raise ModelError(
                f"{name} is censored or truncated, and this model simulates the whole population. "
                "Call check() on the fit that it came from."
            )
        if not fit.bounds(name)[1]:
            raise ModelError(
                f"{name} cannot be simulated: the model gives a censoring time only for the rows that were censored."
            )
        with rows.working_on(name):
            rv = rows.distribution(name)
            at = rows.function([rv, *_residual_graphs(rv, y.astype(rv.dtype))])
            drawn = [[np.broadcast_to(x, y.shape).ravel() for x in at(point, rng)] for point in points]
            replicates, fitted, *residuals = np.array(drawn, dtype=float).swapaxes(0, 1)
            mixed = rng.permutation(y.size)  # Rows with equal means have no order.
            order = mixed[np.argsort(fitted[:, mixed], axis=1)]
            own, simulated = (
                _statistics(values, np.take_along_axis(scores, order, 1), "float" not in rv.dtype)
                for values, scores in zip((y.reshape(1, -1), replicates), residuals, strict=True)
            )
        for test in own:
            if np.ptp(simulated[test]) or (own[test] != simulated[test]).any():
                label = f"{test} of {name}" if len(rows.variables) > 1 else test
                tests[label] = own[test].mean(), _p_value(own[test], simulated[test], test in _ONE_SIDED)
        drawings.append(partial(_sorted_values, name=name, observed=np.sort(y, None), band=_band(replicates)))
        if np.ptp(fitted[-1]):
            drawings.append(partial(_residuals, name=name, fitted=fitted[-1], scores=residuals[0][-1]))
    note = f"The p-values are from {count:,} data sets drawn from the posterior, and are conservative."
    return Check.of(repr(fit.model), tests, drawings, [note], fit.settings.random_seed)


def _residual_graphs(rv: Tensor, y: Array) -> list[Tensor]:
    """The mean, and the residuals of the data and of a replicate: normal scores if there is a CDF."""
    fitted = pm.math.zeros(y.shape)
    with suppress(NotImplementedError, UndefinedMomentException):
        fitted = mean(rv)
    try:
        steps = (0,) if "float" in rv.dtype else (0, 1)  # A count is put midway up its step.
        levels = [
            sum(pm.math.exp(pm.logcdf(rv, x - step, warn_rvs=False)) for step in steps) / len(steps)
            for x in (y, rv)
        ]
    except NotImplementedError:
        return [fitted, y - fitted, rv - fitted]
    return [fitted, *(pm.math.clip(pm.math.probit(level), -_MOST_SCORE, _MOST_SCORE) for level in levels)]


def _statistics(values: Array, residuals: Array, discrete: bool) -> Arrays:
    """Of each data set. Its residuals are in the order of the rows' means."""
    centred = residuals - residuals.mean(1, keepdims=True)
    scaled = centred / centred.std(1, keepdims=True)
    sizes, places = np.abs(scaled), np.linspace(-1, 1, residuals.shape[1])
    trends = np.linalg.qr(np.polynomial.legendre.legvander(places, 3))[0][:, 1:]  # Linear to cubic.
    statistics = {
        "mean": values.mean(1),
        "sd": values.std(1),
        "dispersion": np.square(residuals).mean(1),
        "skewness": (scaled**2 * scaled).mean(1),
        "kurtosis": np.square(scaled**2).mean(1),
        "outliers": np.abs(residuals).max(1),
        "curve": np.square(scaled @ trends).sum(1),
        "even spread": np.square(sizes @ trends[:, :2]).sum(1),
    }
    if values.shape[1] < _LEAST_FOR_SHAPE:
        statistics = {name: statistics[name] for name in ("mean", "dispersion")}
    statistics |= {"zeros": (values == 0).mean(1)} if discrete else {}
    return {name: np.nan_to_num(x) for name, x in statistics.items()}


def _p_value(own: Array, simulated: Array, one_sided: bool) -> float:
    tied = np.isclose(own, simulated, rtol=_ROUNDING, atol=0)
    above, below = (
        (1 + (side | tied).sum()) / (1 + len(simulated)) for side in (simulated > own, simulated < own)
    )
    return above if one_sided else min(1, 2 * min(above, below))


def _band(replicates: Array) -> Array:
    return np.quantile(np.sort(replicates), [LEVEL / 2, 0.5, 1 - LEVEL / 2], axis=0)


def _sorted_values(ax: Any, name: str, observed: Array, band: Array) -> None:
    shown = style.some_rows(len(observed))
    levels, (low, middle, high) = ((np.arange(len(observed)) + 0.5) / len(observed))[shown], band[:, shown]
    ax.fill_between(
        levels, low, high, color=style.PALETTE[2], alpha=0.2, linewidth=0, label="95% of replicates"
    )
    ax.plot(levels, middle, **style.look("bayes") | {"label": "their median"})
    panels.scatter(ax, levels, observed[shown])
    ax.set(xlabel="share of the rows", ylabel=f"sorted {style.plain(name)}")


def _residuals(ax: Any, name: str, fitted: Array, scores: Array) -> None:
    panels.scatter(ax, fitted, scores)
    ax.axhline(0, color=style.LIGHT, zorder=0)
    ax.set(xlabel=f"predicted {style.plain(name)}", ylabel="residual, at one draw")
