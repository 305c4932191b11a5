"""What a fit says of its priors: the observations that a conjugate one is worth, and a mixture's weights."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesest.core.arrays import Array
from bayesest.core.prior import Each, each
from bayesest.core.variables import scalar_names
from bayesest.inference import diagnostics
from bayesest.inference.evidence import log_joint_mass
from bayesest.priors.composite import Mixture
from bayesest.results.family_record import FamilyRecord
from bayesest.results.record import Record


def prior_sizes(record: Record) -> Array:
    sizes = np.full(record.estimates.orders.shape[1], np.nan)
    if isinstance(record, FamilyRecord):
        problem = record.problem
        known = problem.family.prior_sizes(problem.stats, problem.priors)
        chosen = [prior.is_proper and not prior.default for prior in problem.scalar_priors()]
        sizes[: problem.width] = np.where(
            chosen, problem.pack(dict.fromkeys(problem.priors, np.nan) | known), np.nan
        )
    return sizes


def scalar_priors(record: Record) -> list[Any]:
    """The prior of each of the problem's columns, or None where a user's model has one that no family could."""
    if isinstance(record, FamilyRecord):
        return record.problem.scalar_priors()
    priors = [(record.problem.priors[v.name], len(v.scalar_names)) for v in record.problem.variables]
    return [prior and prior.parts[i % len(prior.parts)] for prior, count in priors for i in range(count)]


@np.errstate(all="ignore")
def mixture_weights(record: Record) -> pd.DataFrame:
    """A component's posterior weight is the mean, over the draws, of its share in the prior's density."""
    rows, names = list(record.given.get("mixture_weights", [])), scalar_names(record.variables)
    for column, prior in enumerate(scalar_priors(record) if record.problem else ()):
        if not isinstance(prior, Mixture):
            continue
        errors = np.zeros(len(prior.components))
        if (weights := _exact_weights(record, prior)) is None:
            logs = [part.logpdf(record.draws()[:, column]) for part in prior.components]
            shares = special.softmax(np.log(prior["w"]) + np.transpose(logs), axis=1)
            weights, errors = shares.mean(0), errors + np.nan
            if record.has_draws:
                by_chain = shares.reshape(*record.estimates.draws.shape[1:3], -1)
                errors = diagnostics.measures(by_chain)["mcse_mean"]
        columns = map(repr, prior.components), prior["w"].tolist(), weights.tolist(), errors.tolist()
        rows += [(names[column], *row) for row in zip(*columns, strict=True)]
    return pd.DataFrame(rows, columns=["parameter", "component", "prior", "posterior", "mcse"])


def _exact_weights(record: Record, prior: Mixture) -> Array | None:
    """From each component's evidence, if there is one unknown and all of them are conjugate."""
    if not isinstance(record, FamilyRecord) or record.problem.width > 1:
        return None
    problem, [unknown] = record.problem, record.problem.unknowns
    whole, logs = problem.priors[unknown.name], []
    for part in prior.components:
        own = each([part if x is prior else x for x in whole.parts]) if isinstance(whole, Each) else part
        component = replace(problem, priors=problem.priors | {unknown.name: own})
        logs.append(log_joint_mass(component, None, np.random.default_rng(0)).value)
    return None if np.isnan(logs).any() else special.softmax(np.log(prior["w"]) + logs)
