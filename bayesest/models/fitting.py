"""Fit the groups of one data set."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesest.builder.specification import Specification
from bayesest.core.options import Settings, generator_for
from bayesest.data import table as tables
from bayesest.data.columns import find
from bayesest.inference.estimate import estimate
from bayesest.inference.progress import progress
from bayesest.results.family_record import checked_problem
from bayesest.results.groups import Groups


def fit_groups(
    model: Specification,
    frame: pd.DataFrame,
    by: Any,
    options: dict[str, Any],
    settings: Settings,
) -> Groups:
    names: list[Hashable] = [find(frame, name) for name in (by if isinstance(by, list) else [by])]
    for option in ("weights", "censored"):
        if options[option] is not None and not isinstance(options[option], str):
            options[option] = tables.beside(frame, options[option], option).array
    frame = frame if frame.index.is_unique else frame.reset_index(drop=True)
    keys = tables.read(frame, lambda rest: rest[names], missing=options["missing"]).frame
    table = model.read(
        frame.drop(columns=[name for name in names if name not in getattr(model, "columns", ())]), **options
    )
    table = model.for_groups(table.select(np.flatnonzero(table.frame.index.isin(keys.index))))
    members = (
        keys.loc[table.frame.index].groupby(names if len(names) > 1 else names[0], observed=True).indices
    )
    rows = list(members.values())
    parts = []
    with progress("Fitting groups", len(rows), settings.progressbar) as bar:
        for positions, sample in model.batches(table, rows):
            problem = checked_problem(model, sample, settings)
            rng = generator_for(int(sample.generator(settings.random_seed).integers(2**63)), positions)
            parts.append((positions, problem, estimate(problem, replace(settings, progressbar=False), rng)))
            bar.update(len(positions))
    dropped = int((~frame.index.isin(table.frame.index)).sum()) if options["missing"] == "drop" else 0
    return Groups(model, replace(table, dropped=dropped), dict(members), names, parts, settings)
