"""One data set's estimates under several priors, as text. ML, which uses no prior, appears once."""

from typing import Any

import numpy as np
import pandas as pd

from bayesest.core.errors import listed
from bayesest.reporting import numbers
from bayesest.reporting.numbers import number
from bayesest.studies.study_tables import percent, with_error
from bayesest.studies.sweep import Sweep, distinct_ml

_WIDEST = 6
"""With more columns than this, and than priors, the priors go across instead."""


def printed(sweep: Sweep) -> dict[str, pd.DataFrame]:
    full, rules, prob = sweep.full, sweep.rules, sweep.settings.ci_prob
    flags = ["unchecked" if x is pd.NA else "yes" if x else "no" for x in sweep.conflicts["conflict"]]
    shown = numbers.estimates(
        full.drop(columns="prior"), tuple(x for x in sweep.settings.estimators if x != "ml"), prob
    )
    keys = pd.DataFrame({"prior": full["label"], "parameter": full["parameter"]})
    shown = shown.join(full[rules]).assign(shift_sd=full["shift_sd"].round(2), conflict=flags)
    tables = {"Estimates": keys.join(shown)}
    ml = pd.concat(
        [distinct_ml(rows) for _, rows in full.groupby("parameter", sort=False)], ignore_index=True
    )
    if len(ml):
        keys = ml[["parameter"]].assign(prior=ml["label"].str[len("ML, ") :])
        keys = keys[["prior", "parameter"] if keys["prior"].ne("").any() else ["parameter"]]
        tables["With no prior"] = keys.join(numbers.estimates(ml.drop(columns="prior"), ("ml",), prob))
    return tables


def _cell(row: pd.Series, measure: str, is_ml: bool) -> str:
    prefix = "ml" if is_ml else "bayes"
    error = row["ml_se" if is_ml else "sd"]
    if measure == "interval":
        ends = row[[f"{prefix}_lb", f"{prefix}_ub"]]
        return "" if ends.isna().all() else f"[{', '.join(_beside(end, error) for end in ends)}]"
    if measure != "estimate":
        text = f"{row[measure]:z.2f}" if measure == "shift_sd" else _beside(row[measure], error)
        return "" if is_ml or np.isnan(row[measure]) else text
    if not is_ml and np.isnan(row["bayes"]) and not np.isnan(row["median"]):
        return f"{number(row['median'])} (median)"
    return with_error(row[prefix], error)


def _beside(value: float, error: float) -> str:
    """With the digits that it would have beside this error."""
    return with_error(value, error).partition(" ")[0] if np.isfinite(value) else number(float(value))


def wide(sweep: Sweep, measure: Any, parameter: Any) -> dict[str, pd.DataFrame]:
    """One table, under its caption."""
    groups, by_prior, labels, prob = (
        sweep.rows(parameter),
        sweep.by_prior(),
        sweep.fits,
        sweep.settings.ci_prob,
    )
    choices = ("estimate", "interval", "map", "median", "shift_sd", *sweep.rules)
    measures = sweep.measures(measure, choices, 2 if len(groups) <= 2 else 1)
    own = [name for name in measures if name not in by_prior]
    titles = {"interval": percent(prob), "map": "MAP"}
    columns: dict[str, dict[tuple[bool, str], str]] = {}
    for name, rows in groups.items():
        lines = [(True, row) for _, row in distinct_ml(rows).iterrows()] + [
            (False, row) for _, row in rows.iterrows()
        ]
        for each in own:
            title = name if each == "estimate" else f"{name}: {titles.get(each, each)}"
            columns[title] = {(is_ml, number(row["label"])): _cell(row, each, is_ml) for is_ml, row in lines}
    for title, values, errors, _ in (by_prior[name] for name in measures if name in by_prior):
        texts = map(with_error, values, errors)
        columns[title] = {(False, number(label)): text for label, text in zip(labels, texts, strict=True)}
    lines = sorted(
        dict.fromkeys(key for cells in columns.values() for key in cells if cells[key]),
        key=lambda x: not x[0],
    )
    table = pd.DataFrame(
        [[cells.get(key, "") for cells in columns.values()] for key in lines], columns=list(columns)
    )
    table.index = pd.Index([label for _, label in lines], name="prior")
    if len(columns) > max(_WIDEST, len(lines)):
        table = table.T.rename_axis(index="parameter", columns=None)
    elif "estimate" in own:  # An interval stands beside its estimate.
        table = table.rename(
            columns={f"{name}: {percent(prob)}": f"{percent(prob)} interval" for name in groups}
        )
    return {_caption(sweep, measures): table.reset_index(allow_duplicates=True)}


def _caption(sweep: Sweep, measures: list[str]) -> str:
    caption, by_prior = "Estimates under each prior", sweep.by_prior()
    if "estimate" in measures:
        caption += ": ML with its standard error, and posterior means with their sds"
    if sweep.numeric:
        caption += f". Each prior is shown by its number: {sweep.varied}"
    if titles := [by_prior[name][0] for name in measures if name in by_prior]:
        caption += f". Monte Carlo errors are in brackets for {listed(titles)}"
    if "probability" in measures and len(sweep.tipping_points):
        tips = listed(f"{value:.3g}" for value in sweep.tipping_points["value"])
        caption += f". The probability crosses {sweep.threshold:g} at about {tips}"
    return caption
