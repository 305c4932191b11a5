"""A study's numbers as text, each with its Monte Carlo error in brackets."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayesest.core.errors import ModelError, listed
from bayesest.core.options import TITLES
from bayesest.reporting.numbers import number
from bayesest.studies.display import FAILED, RATE, RISK, RISK_FAILED, Display
from bayesest.studies.measures import MARGIN, OF_INTERVALS, count, share
from bayesest.studies.records import Findings

_FURTHER = ["rmse", "relative_bias", "empirical_se", "model_se", "se_ratio"]


def with_error(value: float, error: float) -> str:
    """To the error's second digit."""
    if not 1e-12 * abs(value) < error < np.inf:
        exact = f"{value:#.4g}" if 1e-4 <= abs(value) < 1e3 else number(float(value))
        return "" if np.isnan(value) else exact
    decimals = 1 - int(np.floor(np.log10(error)))
    if not -6 < decimals < 9:
        return f"{value:.3g} ({error:.2g})"
    return "{:z.{d}f} ({:.{d}f})".format(round(value, decimals), round(error, decimals), d=max(decimals, 0))


def percent(value: float) -> str:
    return "<0.001%" if 0 < value < 1e-5 else f"{100 * value:.3g}%"


def _with_errors(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Measures as text, in place of their two columns."""
    cells = {name: list(map(with_error, table[name], table[f"{name}_mcse"])) for name in names}
    shown = table.assign(**cells).drop(columns=[f"{name}_mcse" for name in names])
    shown = shown.replace({"estimator": TITLES, "versus": TITLES}).drop(columns="point", errors="ignore")
    return shown.drop(columns="truth") if "truth" in shown and shown["truth"].isna().all() else shown


def _counted(where: Any, found: Findings) -> str:
    number, part = count(where, found.weights), percent(share(where, found.weights))
    return "0" if not number else f"{number:,} ({part})" if found.weights is None else part


def _long(display: Display, names: list[str], intervals: bool) -> pd.DataFrame:
    """A row for each scenario, parameter and method that has any of these measures."""
    about, table = display.rows[intervals], display.performance.table
    lacking = [
        _counted(np.isnan(s.lb) | np.isnan(s.ub) if intervals else np.isnan(s.estimate), found)
        for found, s in display.performance.all()
    ]
    keys = display.scenarios.iloc[about["scenario"]].reset_index(drop=True)
    keys = keys.assign(parameter=about["parameter"], estimator=about["method"])
    if len(display.factors) != 1 or display.factors != display.performance.parameters:
        keys["truth"] = table["truth"]
    columns = [*names, *(f"{name}_mcse" for name in names)]
    text = _with_errors(keys.assign(failed=lacking).join(table[columns]), names)
    return text[about["shown"] & ((text[names] != "").any(axis=1) | (not intervals))].reset_index(drop=True)


def printed(display: Display) -> dict[str, pd.DataFrame]:
    performance, protocol = display.performance, display.protocol
    shared = ["shared_mse"] if performance.problems else []
    tables = {
        "Estimates": _long(display, [*shared, "bias", "variance", "mse", "median_ae"], False),
        f"{percent(protocol.ci_prob)} intervals": _long(display, ["coverage", "width"], True),
    }
    if protocol.vectors:
        tables |= wide(display, RISK)
    if protocol.decision:
        tables[display.decision] = _with_errors(performance.decisions, [RATE])
    return {caption: table for caption, table in tables.items() if len(table)}


def details(display: Display) -> dict[str, pd.DataFrame]:
    performance = display.performance
    failures = [
        {**display.scenarios.iloc[[i]].to_dict("records")[0], "estimator": display.method(s)}
        | {"failed": percent(part), "commonest cause": causes.most_common(1)[0][0]}
        for found, s, part, causes in performance.failures()
        for i in [performance.sizes.index(found.n) * len(performance.points) + found.point]
    ]
    paired = (
        f"Paired differences in MSE, with the verdict on the first estimator. A tie is within {MARGIN} errors"
    )
    tables = {
        "Failures by scenario": pd.DataFrame(failures).drop_duplicates().reset_index(drop=True),
        "Further measures": _long(display, [*_FURTHER, *performance.losses], False),
        "Coverage with the bias taken out": _long(display, ["bias_eliminated_coverage"], True),
        paired: _with_errors(performance.differences, ["mse_difference"]),
    }
    return {caption: table for caption, table in tables.items() if len(table)}


def wide(
    display: Display,
    measure: Any = None,
    parameter: Any = None,
    n: Any = None,
    point: Any = None,
    shared: bool = True,
) -> dict[str, pd.DataFrame]:
    """By caption, tables with a column for each method."""
    default = ["bias", "rmse", "coverage", *[RATE] * bool(display.protocol.decision)]
    measures, parameters = display.measures(measure, default), display.parameters(parameter)
    positions, tables = display.positions(n, point), {}
    if own := [name for name in measures if name != RATE]:
        failed = display.failed(parameters, positions)
        failures = [RISK_FAILED if own == [RISK] else FAILED] * failed
        cells = display.cells(list(dict.fromkeys(own + failures)), parameters, positions, shared)
        if len(cells):
            sentences = [_caption(display, cells), _basis(display), display.samples(own, shared) * failed]
            sentences.append(_without_intervals(display, cells))
            tables[". ".join(filter(None, sentences))] = _pivoted(display, cells)
    if RATE in measures:
        cells = display.cells([RATE], parameters, positions, shared)
        cells["measure"] = display.performance.decisions["meaning"][_rows_of(display, positions)].to_numpy()
        fixed = [name for name, x in display.scenarios.iloc[positions].items() if x.nunique() == 1]
        caption = f"{display.decision}{' at ' * bool(fixed)}{display.where(positions[0], fixed)}"
        cells = cells.sort_values("measure", kind="stable", ascending=False)
        tables[f"{caption}. {_basis(display)}"] = _pivoted(display, cells, always=["measure"])
    if not tables:
        raise ModelError(f"No estimator of {listed(parameters, 6)} has a value of {listed(measures)}.")
    return tables


def _without_intervals(display: Display, cells: pd.DataFrame) -> str:
    """A sentence, if a measure of intervals leaves out samples that had an estimate, and so did not fail."""
    keys = ["scenario", "parameter", "method"]
    shown = {*cells[cells["measure"].isin(OF_INTERVALS)][keys].itertuples(index=False, name=None)}
    shares = [
        share(~np.isnan(s.estimate) & (np.isnan(s.lb) | np.isnan(s.ub)), found.weights)
        for i, found in enumerate(display.findings)
        for s in found.series
        if (i, s.parameter, display.method(s)) in shown
    ]
    most = max(shares, default=0)
    return f"Samples with an estimate but no interval, up to {percent(most)}, are left out" * (most > 0)


def _rows_of(display: Display, positions: list[int]) -> Any:
    return np.isin(np.arange(len(display.findings)), positions).repeat(len(display.protocol.labels))


def _basis(display: Display) -> str:
    if reps := display.protocol.reps:
        return f"From {reps:,} replicates, with Monte Carlo errors in brackets"
    if any(display.protocol.sampled):
        return "Over all outcomes, with errors from sampling their posteriors in brackets"
    return "Exact, over all outcomes"


def _caption(display: Display, cells: pd.DataFrame) -> str:
    measures = [name for name in cells["measure"].unique() if name != FAILED] or [FAILED]
    level = f"{percent(display.protocol.ci_prob)} "
    titles = [level * (name in OF_INTERVALS) + display.titles[name] for name in measures]
    what = " and ".join(filter(None, [", ".join(titles[:-1]), titles[-1]]))
    scenarios = display.scenarios.iloc[cells["scenario"]]
    fixed = display.where(cells["scenario"][0], scenarios.columns[scenarios.nunique(dropna=False) == 1])
    return f"{what[0].upper()}{what[1:]} for {listed(cells['parameter'].unique(), 4)}{' at ' * bool(fixed)}{fixed}"


def _pivoted(display: Display, cells: pd.DataFrame, always: Iterable[str] = ()) -> pd.DataFrame:
    """A label that only repeats the one above it is left blank."""
    texts = [
        percent(value) if name == FAILED else with_error(value, error)
        for name, value, error in zip(cells["measure"], cells["value"], cells["error"], strict=True)
    ]
    rank = {name: i for i, name in enumerate(cells["parameter"].unique())}
    cells = cells.assign(text=texts).sort_values(
        "parameter", key=lambda names: names.map(rank), kind="stable"
    )
    index = cells[["parameter", "measure", "scenario"]].drop_duplicates()
    body = cells.pivot(index=list(index), columns="method", values="text").reindex(
        pd.MultiIndex.from_frame(index)
    )
    order = dict.fromkeys([*display.methods, *cells["method"]])
    body = body[[name for name in order if name in body]].fillna("").reset_index(drop=True)
    keys = index.reset_index(drop=True).replace({"measure": display.titles | {FAILED: "failed"}})
    scenarios = display.scenarios.iloc[keys.pop("scenario")].reset_index(drop=True)
    keys = keys.join(scenarios.astype(object).map(number))
    keys = keys[[name for name in keys if name in always or keys[name].nunique() > 1] or ["n"]]
    repeats = (keys == keys.shift()).cummin(axis=1)
    return pd.concat([keys.mask(repeats, ""), body], axis=1).rename_axis(columns=None)
