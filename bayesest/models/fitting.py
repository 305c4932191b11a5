"""Run the estimators on one data set, or on the groups of one."""

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesest.core.arrays import chunks
from bayesest.core.errors import ModelError
from bayesest.core.options import generator_for, within_memory
from bayesest.core.sample import Sample
from bayesest.data import table as tables
from bayesest.data.columns import find
from bayesest.data.table import Table
from bayesest.inference import posterior
from bayesest.inference.existence import judge
from bayesest.inference.modes import maximum_likelihood, modes
from bayesest.inference.problem import Problem
from bayesest.inference.progress import progress
from bayesest.results.family_fit import FamilyFit
from bayesest.results.groups import Groups
from bayesest.results.outcome import Outcome
from bayesest.results.subject import Settings

if TYPE_CHECKING:
    from bayesest.models.base import Model


def checked_problem(model: "Model", sample: Sample, settings: Settings | None = None) -> Problem:
    """The model's problem, if there is something to estimate and room for its draws."""
    problem = model.problem(sample)
    if not problem.width:
        raise ModelError(
            f"Every parameter of {model} is known. Leave one out, or give it a prior, to estimate it."
        )
    if settings and "bayes" in settings.estimators:
        within_memory(
            "The posterior draws",
            settings.size * problem.width * problem.size,
            "Ask for fewer draws or chains.",
        )
    return problem


def outcomes(
    problem: Problem,
    settings: Settings,
    rng: np.random.Generator,
    alone: bool = False,
    progressbar: bool = False,
) -> list[Outcome]:
    """Each member's estimates and draws. One that is fitted `alone` goes through PyMC and NUTS."""
    found = [Outcome.empty(problem.width) for _ in range(problem.size)]
    for name, locate in (("ml", maximum_likelihood), ("map", modes)):
        if name in settings.estimators:
            mode = locate(problem, alone)
            for row, outcome in enumerate(found):
                outcome.record(name, mode.values[row], mode.reasons[row])
                if name == "ml":
                    outcome.exact, outcome.logliks = (
                        mode.exact[row],
                        None if mode.heights is None else mode.heights[row],
                    )
    if "bayes" not in settings.estimators:
        return found
    verdict = judge(problem)
    for row, outcome in enumerate(found):
        outcome.record("bayes", outcome.estimates["bayes"], verdict.no_bayes[row])
        outcome.orders, outcome.predictive_order = verdict.orders[row], verdict.predictive_order[row]
    proper = np.flatnonzero(verdict.improper == "")
    singly = alone or settings.sampler == "nuts"
    for part in (
        chunks(len(proper), 2**22 if singly else settings.size * problem.width, 2**22) if proper.size else ()
    ):
        some = problem.take(proper[part])
        if singly:
            drawn = posterior.chains(
                some, rng, settings.draws, settings.chains, settings.sampler == "nuts", progressbar
            )
        else:
            drawn = posterior.draw(some, rng, settings.size)
        for i, row in enumerate(proper[part]):
            outcome = found[row]
            outcome.record_draws(drawn, i, settings.chains)
            if drawn.orders is not None and "bayes" not in outcome.problems:
                outcome.orders = np.minimum(outcome.orders, drawn.orders[i])
                if reason := posterior.undecided(some, outcome.orders):
                    outcome.estimates["bayes"][outcome.orders <= 1], outcome.problems["bayes"] = (
                        np.nan,
                        reason,
                    )
    return found


def fit(model: "Model", table: Table, settings: Settings, progressbar: bool) -> FamilyFit:
    sample = model.encode(table)
    problem = checked_problem(model, sample, settings)
    [outcome] = outcomes(problem, settings, sample.generator(settings.random_seed), True, progressbar)
    outcome.warn()
    return FamilyFit(model, table, sample, problem, outcome, settings)


def fit_groups(
    model: "Model",
    frame: pd.DataFrame,
    by: Any,
    options: dict[str, Any],
    settings: Settings,
    progressbar: bool,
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
    with progress("Fitting groups", len(rows), progressbar) as bar:
        for positions, sample in model.batches(table, rows):
            problem = checked_problem(model, sample, settings)
            rng = generator_for(int(sample.generator(settings.random_seed).integers(2**63)), positions)
            parts.append((positions, problem, outcomes(problem, settings, rng)))
            bar.update(len(positions))
    dropped = int((~frame.index.isin(table.frame.index)).sum()) if options["missing"] == "drop" else 0
    return Groups(model, replace(table, dropped=dropped), dict(members), names, parts, settings)
