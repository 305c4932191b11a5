"""Numbers as text. Rounding happens here and nowhere else."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayesest.core.options import ESTIMATORS, TITLES
from bayesest.core.parameter import Parameter

_MOST_ERRORS = 100
"""A limit more than this many standard errors from its estimate is not rounded by them."""
_CENTRES = {"ml": "ml", "bayes": "median"}
"""The estimators that have an interval, and the column that each interval surrounds."""


def number(value: Any, uncertainty: float = math.nan) -> str:
    """Four significant digits, or as many as reach the uncertainty's second."""
    if not isinstance(value, float | np.floating):
        return str(value)
    if not math.isfinite(value) or value == 0:
        return {"nan": "NaN", "-0.0": "0", "0.0": "0"}.get(str(float(value)), str(float(value)))
    value = float(value)
    whole = _order(value) + 1
    reach = whole - _order(uncertainty) + 1 if 0 < uncertainty < math.inf else 0
    return f"{value:.{min(16, max(4, reach, whole if whole <= 10 else 0))}g}"


def criterion(value: float) -> str:
    """A log-likelihood, or a criterion made from one. Only differences matter, so its size sets no digits."""
    return f"{value:z,.2f}" if math.isfinite(value) else number(value)


def _order(value: float) -> int:
    return math.floor(math.log10(abs(value)))


def estimate(value: float, uncertainty: float, size: float, fewest_digits: int = 2) -> str:
    """To the second digit of the uncertainty or the third of `size`, whichever is finer."""
    if not (math.isfinite(value) and value and 0 < uncertainty < math.inf):
        return number(value)
    order, last_place = _order(value), min(_order(uncertainty) - 1, _order(size) - 2)
    digits = min(16, max(order - last_place + 1, fewest_digits))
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


def _rounded(row: dict[Any, Any]) -> dict[str, str]:
    """A summary row's estimates and limits, to one decimal place."""
    scale = np.fmin(row["sd"], row["ml_se"])
    size = max((abs(row[name]) for name in ("ml", "map", "median") if np.isfinite(row[name])), default=0)
    size += 2 * scale
    # The lower limit of a skewed ratio or scale matters however small it is beside the rest.
    fewest_digits = 1 if any(row[f"{name}_lb"] < 0 < row[f"{name}_ub"] for name in _CENTRES) else 2
    texts = {name: estimate(row[name], scale, size, fewest_digits) for name in (*ESTIMATORS, "median")}
    for name, centre in _CENTRES.items():
        for limit in (f"{name}_lb", f"{name}_ub"):
            # A limit far out in a long tail needs no more digits than its distance gives it.
            coarser = abs(row[limit] - row[centre]) / _MOST_ERRORS
            rounding = (scale, size) if coarser <= scale else (coarser, abs(row[limit]))
            texts[limit] = estimate(row[limit], *rounding, fewest_digits)
    return texts


def estimates(summary: pd.DataFrame, estimators: tuple[str, ...], prob: float) -> pd.DataFrame:
    """The compact form of a summary."""
    rows = []
    for row in summary.to_dict("records"):
        texts = _rounded(row)
        cells = {TITLES[name]: texts[name] for name in estimators}
        if "bayes" in estimators and np.isnan(row["bayes"]) and not np.isnan(row["median"]):
            cells["Bayes"] = f"{texts['median']} (median)"
        for name in (name for name in estimators if name in _CENTRES):
            lower, upper = texts[f"{name}_lb"], texts[f"{name}_ub"]
            cells[f"{TITLES[name]} {100 * prob:g}%"] = (
                "" if lower == upper == "NaN" else f"[{lower}, {upper}]"
            )
        if prior := row.get("prior"):
            cells["prior"] = prior if len(prior) <= 50 else prior[:47] + "..."
        rows.append(cells)
    return pd.DataFrame(rows, summary.index)
