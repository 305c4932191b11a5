"""How far a posterior moves when the prior, or the likelihood, is raised to a power."""

import numpy as np
import pandas as pd

from bayesest.inference import diagnostics
from bayesest.results.record import Record

_SENSITIVE = 0.05
"""ArviZ's threshold."""
_CONSTANT = 1e-9
"""A log density that varies by less than this over the draws is flat, but for rounding."""


def power_scale(record: Record) -> pd.DataFrame:
    draws, problem = record.draws("power_scale"), record.require_problem()
    scaled = (draws - draws.mean(0)) / np.where(draws.std(0) > 0, draws.std(0), 1)
    table = pd.DataFrame(0.0, record.summary.index, ["prior", "likelihood"])
    for name, logs in zip(
        table, (record.log_prior(), problem.loglik(draws[:, : problem.width])), strict=True
    ):
        if np.ptp(logs) > _CONSTANT:
            table[name] = diagnostics.power_sensitivity(scaled, logs)
    sensitive = table.to_numpy() >= _SENSITIVE
    verdicts = ["possible prior-data conflict", "strong prior, weak likelihood"]
    return table.assign(diagnosis=np.select([sensitive.all(1), sensitive[:, 0]], verdicts, "-"))
