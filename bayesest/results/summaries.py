"""Tables of estimates, and the sentences that say why any of their entries is NaN."""

from typing import Any

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array
from bayesest.core.errors import listed, warn
from bayesest.inference.estimates import Estimates
from bayesest.inference.problem import Intervals


def table_of(estimates: Estimates, limits: Intervals, prob: float, index: Any = None) -> pd.DataFrame:
    """One data set's summary, with a row for each packed column."""
    columns = estimates.summary(limits, prob)
    return pd.DataFrame({name: column[0] for name, column in columns.items()}, index)


def warn_of_infinite(predictions: pd.DataFrame, population: str) -> None:
    """`population` is the call that gives the population's mean."""
    if lost := [name for name in ("mean", "sd") if predictions[name].isna().any()]:
        warn(
            f"The predictive distribution has no finite {' or '.join(lost)}: it gives weight, however "
            "little, to very heavy tails. Use the median and the interval, or a bounded prior."
            + f" For the population's mean, with its median and interval, use {population}."
            * ("mean" in lost)
        )


def derived_notes(table: pd.DataFrame, names: Array, saved: bool = False) -> list[str]:
    """Why a derived table lacks any posterior mean or confidence limit. A `saved` fit has no model."""
    notes = []
    if heavy := listed(names[(table["bayes"].isna() & table["median"].notna()).to_numpy()], 8):
        notes.append(
            f"The posterior of {heavy} is too heavy-tailed: it has no finite mean, or none that draws "
            "can measure. Use the median."
        )
    if lacking := lacking_limits(names, *table[["ml", "ml_lb", "ml_ub"]].to_numpy().T):
        notes.append("Profile limits need the PyMC model, which was not saved." if saved else lacking)
    return notes


def lacking_limits(names: Array, ml: Array, lb: Array, ub: Array) -> str:
    lacking = listed(np.asarray(names)[~np.isnan(ml) & (np.isnan(lb) | np.isnan(ub))], 8)
    return lacking and (
        f"A confidence limit of {lacking} was not found: there are too few observations to give one, or the "
        "profile likelihood has separate peaks, a corner or a pole, or runs to the edge of the family. "
        "Use the Bayes interval."
    )
