"""Exact prior predictive p-values under conjugate priors: the probability of a result no likelier than that seen."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import optimize, stats

from bayesest.builder.family_problem import FamilyProblem
from bayesest.core.arrays import Array
from bayesest.families.gamma import Gamma
from bayesest.families.gaussian import Gaussian
from bayesest.families.geometric import Geometric
from bayesest.families.quadratic import minimise
from bayesest.families.rate import Rate, gamma_update
from bayesest.families.shares import Shares
from bayesest.families.trials import Trials
from bayesest.priors.conjugate import Beta, InverseGamma
from bayesest.priors.multivariate import Dirichlet
from bayesest.priors.special import Conditional

_ONE_BY_ONE, _LARGEST = 10**5, 1e12
"""Counts are summed singly up to the first, and on a grid up to the second, past which log pmfs lose their digits."""
_TIE = 1e-7
"""Log probabilities this close are equal but for rounding."""


def _of_count(distribution: Any, seen: float) -> float:
    top = min(distribution.support()[1], _LARGEST)
    counts = np.arange(min(top, _ONE_BY_ONE) + 1)
    if top > _ONE_BY_ONE:
        counts = np.union1d(counts, np.geomspace(_ONE_BY_ONE, top, _ONE_BY_ONE).round())
    logs = distribution.logpmf(counts)
    likelier = logs > distribution.logpmf(seen) + _TIE
    return max(0, 1 - np.exp(logs[likelier]) @ np.gradient(counts)[likelier])


def _of_ratio(a: float, b: float, seen: float) -> float:
    """For a ratio of two gamma variables with these shapes, whose density has one mode."""
    ratio = stats.betaprime(a, b)
    if a <= 1:
        return ratio.sf(seen)
    mode, level = (a - 1) / (b + 1), ratio.logpdf(seen)
    far = 1e-100 if seen > mode else 1e100
    if level >= ratio.logpdf(mode):
        return 1.0
    if ratio.logpdf(far) < level:
        far = np.exp(optimize.brentq(lambda x: ratio.logpdf(np.exp(x)) - level, np.log(mode), np.log(far)))
    return ratio.cdf(min(seen, far)) + ratio.sf(max(seen, far))


def _gaussian(family: Gaussian, problem: FamilyProblem) -> Iterator[float]:
    location, noise = problem.priors[family.location.name], problem.priors[family.noise]
    fit = minimise(*family.squares(problem.stats), location)
    leverages = (fit.inverse[0] ** 2).sum(1)
    for i, leverage in enumerate(leverages):
        if isinstance(prior := location.part(i), Conditional):
            spread = np.sqrt(noise["beta"] / noise["alpha"] * (1 / prior["kappa"] + leverage))
            gap = fit.centre[0, i] - np.broadcast_to(prior["mu"], len(leverages))[i]
            yield 2 * stats.t.sf(abs(gap) / spread, 2 * noise["alpha"])
        elif prior.as_normal() and noise.is_known:
            spread = np.hypot(prior["sigma"], family.sd(problem.fixed) * np.sqrt(leverage))
            yield 2 * stats.norm.sf(abs(fit.centre[0, i] - prior["mu"]) / spread)
        elif not prior.is_known:
            yield np.nan
    if isinstance(noise, InverseGamma) and family.power == 2:
        df = problem.stats["count"][0] - fit.rank[0]
        yield _of_ratio(df / 2, noise["alpha"], fit.rss[0] / 2 / noise["beta"])
    elif not noise.is_known:
        yield np.nan


def exact_p_values(problem: FamilyProblem, ml: Array) -> Array:
    """For each column of a fit to complete data, or NaN where there is no closed form."""
    family, prior, found = problem.family, problem.scalar_priors()[0], np.full(problem.width, np.nan)
    seen = {name: value[0] for name, value in problem.stats.items()}
    gamma = gamma_update(prior, 0, 0)
    if isinstance(family, Gaussian):
        found[:] = list(_gaussian(family, problem))
    elif isinstance(family, Shares) and isinstance(prior, Dirichlet):
        marginals = (stats.betabinom(seen["totals"].sum(), a, prior["a"].sum() - a) for a in prior["a"])
        found[:] = list(map(_of_count, marginals, seen["totals"]))
    elif isinstance(family, Trials) and isinstance(prior, Beta):
        if isinstance(family, Geometric):
            total = stats.betanbinom(seen["successes"], prior["alpha"], prior["beta"])
        else:
            total = stats.betabinom(seen["successes"] + seen["failures"], prior["beta"], prior["alpha"])
        found[0] = _of_count(total, seen["failures"])
    elif gamma and isinstance(family, Rate) and family.discrete:
        found[0] = _of_count(stats.nbinom(gamma[0], gamma[1] / (gamma[1] + seen["exposure"])), seen["events"])
    elif gamma and isinstance(family, Rate | Gamma) and problem.scalar_names() in (["lam"], ["beta"]):
        events = seen["count"] * problem.fixed.get("alpha", 1)
        found[0] = _of_ratio(gamma[0], events, gamma[1] * ml[0] / events)
    return found
