"""Turn what a table says of how its rows were observed into the ends that hold each value."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array
from bayesest.core.errors import DataError
from bayesest.core.sample import Sample
from bayesest.core.support import Support
from bayesest.data.columns import numbers, require
from bayesest.data.table import FULLY_OBSERVED, Table


def informative(table: Table, response: Callable[[pd.DataFrame], pd.Series], support: Support) -> Table:
    """Without the rows that are censored at the lower end of the support, as a lifetime at 0 is: they say nothing."""
    if "censored" not in table.observed or np.isinf(support.lower):
        return table
    kept = ~(table.observed["censored"] & (numbers(response(table.frame)) == support.lower))
    if not kept.any():
        raise DataError(f"Every value is censored at {support.lower:g}, so there are no observations to fit.")
    return table if kept.all() else replace(table.select(kept), dropped=table.dropped)


def bounded(sample: Sample, table: Table, ends: tuple[Array, Array], discrete: bool, atom: bool) -> Sample:
    """The sample with its weights and `Sample.bounds`. `ends` are the support's, with an `atom` at the lower or not."""
    sample = replace(sample, weights=None if table.weights is None else table.weights[None])
    if not table.observed:
        return sample
    observed, y, column = FULLY_OBSERVED | table.observed, sample.y[0], table.frame.iloc[:, 0]
    least, most = (np.broadcast_to(end, (1, len(y)))[0] for end in ends)
    start, stop = (np.broadcast_to(observed[name], len(y)) for name in ("truncated_lower", "truncated_upper"))
    if discrete:
        start, stop = np.ceil(start), np.floor(stop)
    between = ~np.isnan(np.broadcast_to(observed["lower"], len(y)))
    lower = np.select([observed["left_censored"], between], [-np.inf, observed["lower"]], y)
    upper = np.select([observed["censored"], between], [np.inf, observed["upper"]], y)
    censored = lower < upper

    room = start <= stop if discrete else start < stop
    require(column, room, "its truncation must have a lower end below the upper")
    lower, upper = np.maximum(lower, start), np.minimum(upper, stop)
    inside = np.where(between, lower <= upper, (start <= y) & (y <= stop))
    require(column, inside, "it is outside its truncation, so it could not have been recorded")
    if not discrete:
        room = (np.maximum(lower, least) < np.minimum(upper, most)) | (atom & (upper == least))
        require(column, room | ~censored, "its bounds leave no room for a value")

    def opened(low: Array, high: Array, where: Array = True) -> tuple[Array, Array]:
        """An end that cuts off nothing of the support is open."""
        return np.where(where & (low <= least), -np.inf, low), np.where(where & (high >= most), np.inf, high)

    bounds = {}
    if (censored := lower < upper).any():
        bounds["lower"], bounds["upper"] = opened(lower, upper, censored)
    if np.isfinite(window := opened(start, stop)).any():
        bounds["truncated_lower"], bounds["truncated_upper"] = window
    return replace(
        sample, y=np.clip(y, lower, upper)[None], bounds={name: end[None] for name, end in bounds.items()}
    )
