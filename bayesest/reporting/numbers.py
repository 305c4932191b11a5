"""Numbers as text. Rounding happens here and nowhere else."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayesest.core.options import TITLES
from bayesest.core.parameter import Parameter

_MOST_ERRORS = 100
"""A limit more than this many standard errors from its estimate is not rounded by them."""


def number(value: Any, uncertainty: float = math.nan) -> str:
    """Four significant digits, or as many as reach the uncertainty's second."""
    if not isinstance(value, float | np.floating):
        return str(value)
    if not math.isfinite(value) or value == 0:
        return {"nan": "NaN", "-0.0": "0", "0.0": "0"}.get(str(float(value)), str(float(value)))
    value = float(value)
    whole = math.floor(math.log10(abs(value))) + 1
    reach = whole - math.floor(math.log10(uncertainty)) + 1 if 0 < uncertainty < math.inf else 0
    return f"{value:.{min(16, max(4, reach, whole if whole <= 10 else 0))}g}"


def estimate(value: float, uncertainty: float) -> str:
    """To the uncertainty's second digit, with at least three significant ones, or two if it is far smaller."""
    if not (math.isfinite(value) and value and 0 < uncertainty < math.inf):
        return number(value)
    order = math.floor(math.log10(abs(value)))
    reach = order - math.floor(math.log10(uncertainty)) + 2
    digits = min(16, max(reach, 3 if abs(value) > uncertainty / 10 else 2))
    if not -5 <= order < max(digits, 10):
        return f"{value:.{digits - 1}e}"
    decimals = digits - 1 - order
    return f"{round(value, decimals):.{max(decimals, 0)}f}"


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype(object).map(number)


def with_roles(table: pd.DataFrame, parameters: Iterable[Parameter]) -> pd.DataFrame:
    """With the names in its index's last level saying what they are, as in "alpha (shape)"."""
    roles = {p.name: f" ({p.role})" for p in parameters if p.role not in ("", p.name)}
    level = table.index.nlevels - 1
    return table.rename(lambda name: name + roles.get(name.partition("[")[0], ""), level=level or None)


def estimates(summary: pd.DataFrame, estimators: tuple[str, ...], prob: float) -> pd.DataFrame:
    """The compact form of a summary."""
    rows = []
    for row in summary.to_dict("records"):
        scale = np.fmin(row["sd"], row["ml_se"])
        cells = {TITLES[name]: estimate(row[name], scale) for name in estimators}
        if "bayes" in estimators and np.isnan(row["bayes"]) and not np.isnan(row["median"]):
            cells["Bayes"] = f"{estimate(row['median'], scale)} (median)"
        for name in (name for name in estimators if name != "map"):
            ends, centre = (row[f"{name}_lb"], row[f"{name}_ub"]), row["ml" if name == "ml" else "median"]
            # A limit far out in a long tail needs no more digits than its distance gives it.
            lower, upper = (estimate(end, np.fmax(scale, abs(end - centre) / _MOST_ERRORS)) for end in ends)
            interval = "" if np.isnan(ends).all() else f"[{lower}, {upper}]"
            cells[f"{TITLES[name]} {100 * prob:g}%"] = interval
        if prior := row.get("prior"):
            cells["prior"] = prior if len(prior) <= 50 else prior[:47] + "..."
        rows.append(cells)
    return pd.DataFrame(rows, summary.index)
