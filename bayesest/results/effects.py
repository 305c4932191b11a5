"""The table of a fit's group effects."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError, listed, unknown
from bayesest.core.variables import Variable, columns_of
from bayesest.inference.estimates import Estimates
from bayesest.inference.problem import Intervals
from bayesest.results.record import Record
from bayesest.results.summaries import table_of


def conditional_modes(record: Record, estimator: str) -> tuple[Array, Array]:
    """All the effects' modes at an estimate, and their sds given that."""
    latent, packed = record.problem.latent, record.value(estimator)[None]
    if np.isnan(packed).any():
        return (np.full((1, sum(np.prod(v.shape) for v in latent.variables)), np.nan),) * 2
    return latent.modes(packed)


def named(record: Record, factor: str | None) -> Variable:
    """The effects of a grouping factor, which may be left out if there is only one."""
    if not (record.problem and record.problem.latent):
        raise ModelError(
            'effects is for a formula with group terms, such as "y ~ x + (1 | g)". '
            "Those of your own PyMC model are rows of summary()."
        )
    variables = {v.name.removeprefix("effects_"): v for v in record.problem.latent.variables}
    if factor is None and len(variables) > 1:
        raise ModelError(f"Name the grouping factor, from: {listed(variables)}.")
    if factor is None:
        return next(iter(variables.values()))
    if isinstance(factor, str) and (
        found := variables.get(factor) or variables.get(factor.replace(":", "_"))
    ):
        return found
    raise ModelError(unknown("grouping factor", factor, variables))


def table(record: Record, variable: Variable) -> pd.DataFrame:
    at, prob = columns_of(record.problem.latent.variables)[variable.name], record.settings.ci_prob
    found, estimates = Estimates.empty(1, at.stop - at.start), record.estimates
    ml, se = (x[:, at] for x in conditional_modes(record, "ml"))
    found.values |= {"ml": ml, "map": conditional_modes(record, "map")[0][:, at]}
    margin = special.ndtri((1 + prob) / 2) * se
    if record.has_draws:
        # An effect has the tails of its sd, at worst.
        own = record.problem.columns.get(variable.name.replace("effects", "sd", 1), slice(0))
        found.orders[:] = estimates.orders[0, own].min(initial=np.inf)
        found = replace(found, draws=estimates.latent[..., at], samplers=estimates.samplers)
        found.values["bayes"] = np.where(found.orders > 1, found.draws.mean((1, 2)), np.nan)
    index = pd.MultiIndex.from_product([*map(list, variable.axes.values())], names=["level", "term"])
    return table_of(found, Intervals(se, ml - margin, ml + margin), prob, index)
