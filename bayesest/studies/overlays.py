"""The prior and the posterior density of each parameter and estimand of a fit, for drawing one over the other."""

from contextlib import suppress

import numpy as np
import pymc as pm

from bayesest.builder.prior_draws import draw_parameters
from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError
from bayesest.core.prior import Prior
from bayesest.core.threads import building_graphs, quietly
from bayesest.priors.continuous import Univariate
from bayesest.results.family_record import FamilyRecord
from bayesest.results.parameter_panels import smoothed
from bayesest.results.prior_summaries import scalar_priors
from bayesest.results.record import Record
from bayesest.studies.estimands import Estimands

_DRAWS = 20_000


def _chosen(prior: Prior | None) -> bool:
    return prior is not None and prior.is_proper and not prior.default


def _scalar_priors(record: Record) -> list[Prior | None]:
    """Each column's, where it has one of its own."""
    priors = scalar_priors(record)
    if not isinstance(record, FamilyRecord):
        return priors + [None] * (record.estimates.orders.shape[1] - len(priors))
    tied = [u.name in record.problem.unconstrained_shapes for u in record.problem.unknowns for _ in u.free]
    return [None if is_tied else prior for prior, is_tied in zip(priors, tied, strict=True)]


@np.errstate(all="ignore")
def prior_draws(record: Record) -> Array:
    """Packed, and NaN in a column that has no proper prior of the user's."""
    problem, rng = record.problem, np.random.default_rng(0)
    with suppress(ModelError, NotImplementedError, ValueError):
        if not isinstance(record, FamilyRecord):
            with building_graphs(), quietly():
                variables = [problem.model[v.name] for v in record.variables]
                drawn = pm.draw(variables, _DRAWS // 4, random_seed=rng, mode="FAST_COMPILE")
            return np.hstack([x.reshape(len(x), -1) for x in drawn])
        if all(map(_chosen, problem.scalar_priors())):
            return problem.pack(draw_parameters(problem, rng, _DRAWS), (_DRAWS,))
    nothing = np.full(_DRAWS, np.nan)
    return np.column_stack(
        [
            x.draw(rng, _DRAWS) if isinstance(x, Univariate) and _chosen(x) else nothing
            for x in _scalar_priors(record)
        ]
    )


def derived_draws(record: Record, estimands: Estimands) -> tuple[Array, Array]:
    """The estimands' draws from the prior and from the posterior. The first are NaN unless the priors decide them."""
    drawn, posterior = prior_draws(record), record.draws()
    one, other = (estimands(np.where(np.isnan(drawn), posterior[i], drawn)) for i in (0, -1))
    return np.where(np.isclose(one, other, equal_nan=True).all(0), one, np.nan), estimands(posterior)


@np.errstate(all="ignore")
def densities(
    record: Record, column: int, grid: Array, prior: Array, posterior: Array
) -> tuple[Array, Array]:
    """A column's prior and posterior on the grid: from their formulas if there are any, else from these draws."""
    own = [*_scalar_priors(record), None][min(column, record.estimates.orders.shape[1])]
    before = (
        np.exp(own.logpdf(grid)) if isinstance(own, Univariate) and _chosen(own) else smoothed(prior, grid)
    )
    problem = record.problem
    if (
        column < problem.width
        and (known := problem.closed_posterior())
        and known.marginals
        and record.has_draws
    ):
        with suppress(AttributeError):  # Not every marginal has a density.
            named = {
                v.name: known.marginals[v.name].pdf(grid.reshape(-1, *[1] * (1 + len(v.shape))))
                for v in problem.variables
            }
            return before, problem.pack(named, (len(grid), 1))[:, 0, column]
    return before, smoothed(posterior, grid)
