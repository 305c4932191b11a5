"""Fit each group of one data set separately."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesest.builder.family_problem import FamilyProblem
from bayesest.builder.specification import Specification
from bayesest.core.arrays import Array
from bayesest.core.errors import DataError, ModelError
from bayesest.core.options import Settings, generator_for
from bayesest.data import reading
from bayesest.data.columns import as_frame, find
from bayesest.inference.estimate import estimate
from bayesest.inference.estimates import Estimates
from bayesest.inference.progress import progress
from bayesest.results.family_record import checked_problem
from bayesest.results.groups import Groups


def fit_groups(
    model: Specification, data: Any, by: Any, options: dict[str, Any], settings: Settings
) -> Groups:
    frame = as_frame(data)
    names: list[Hashable] = [find(frame, name) for name in (by if isinstance(by, list) else [by])]
    indexed = isinstance(data, pd.Series | pd.DataFrame) and frame.index.is_unique
    frame = frame if frame.index.is_unique else frame.reset_index(drop=True)
    missing = options.get("missing", "error")
    keys = reading.read(frame, lambda rest: rest[names], missing=missing).frame
    rest = frame.drop(columns=[name for name in names if name not in getattr(model, "columns", ())])
    # As a dict, the rows have no index for a Series of weights to be aligned with.
    table = model.read(rest if indexed else dict(rest.items()), **options)
    table = model.for_groups(table.select(np.flatnonzero(table.frame.index.isin(keys.index))))
    members = _members(keys.loc[table.frame.index])
    empty = [key for key in _members(keys) if key not in members] if len(table.frame) < len(keys) else []
    parts: list[tuple[Array, FamilyProblem, Estimates]] = []
    with progress("Fitting groups", len(members), settings.progressbar) as bar:
        try:
            for positions, sample in model.batches(table, list(members.values())):
                problem = checked_problem(model, sample, settings)
                rng = generator_for(int(sample.generator(settings.random_seed).integers(2**63)), positions)
                found = estimate(problem, replace(settings, progressbar=False), rng)
                parts.append((positions, problem, found))
                bar.update(len(positions))
        except (DataError, ModelError) as error:
            if not model.conditional:  # Only a regression reads its groups one at a time.
                raise
            raise type(error)(f"In the group {list(members)[len(parts)]!r}: {error}") from None
    dropped = int((~frame.index.isin(table.frame.index)).sum()) if missing == "drop" else 0
    return Groups(model, replace(table, dropped=dropped), members, empty, names, parts, settings)


def _members(keys: pd.DataFrame) -> dict[Hashable, Array]:
    """The positions of each group's rows."""
    names = list(keys.columns)
    found = keys.groupby(names if len(names) > 1 else names[0], observed=True).indices
    return {key.item() if isinstance(key, np.generic) else key: rows for key, rows in found.items()}
