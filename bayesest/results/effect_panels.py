"""How far each level's effect is shrunk from what its own rows alone would give."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesest.core.variables import split
from bayesest.reporting import panels, style
from bayesest.results import effects
from bayesest.results.family_record import FamilyRecord

_MOST_PANELS, _MOST_LEVELS = 6, 40
"""With more levels than the second, evenly spaced ones are drawn, and the extremes."""


def of(fit: FamilyRecord) -> list[Callable[[Any], None]]:
    """A drawing for each term of each grouping factor."""
    latent, typical = fit.problem.latent, fit.typical()
    if not latent or np.isnan(typical).any():
        return []
    drawings: list[Callable[[Any], None]] = []
    for variable in latent.variables:
        factor, table = variable.name.removeprefix("effects_"), effects.table(fit, variable)
        unpooled = split(latent.variables, latent.unpooled(typical[None], factor))
        table["unpooled"] = unpooled[variable.name].ravel()
        for term in table.index.unique("term"):
            rows = table.xs(term, level="term")
            drawings.append(partial(_shrinkage, table=rows, title=f"{term} by {factor}"))
    return drawings[:_MOST_PANELS]


def _shrinkage(ax: Any, table: pd.DataFrame, title: str) -> None:
    pooled = table[["median", "ml", "map"]].bfill(axis=1).iloc[:, 0]
    order = np.argsort(pooled.to_numpy())[
        np.unique(np.linspace(0, len(table) - 1, _MOST_LEVELS).round().astype(int))
    ]
    table, pooled, rows = table.iloc[order], pooled.iloc[order], np.arange(len(order))
    ax.axvline(0, color=style.LIGHT, zorder=0)
    ax.hlines(rows, table["unpooled"], pooled, color=style.GREY, linewidth=0.6, linestyle=":")
    ax.plot(table["unpooled"], rows, "o", color=style.GREY, fillstyle="none", markersize=4, label="unpooled")
    panels.forest(ax, table.index, table.drop(columns=["ml_lb", "ml_ub"]))
    ax.tick_params(axis="y", labelsize=8 if len(table) <= 25 else 6)
    ax.set_xlabel(style.plain(f"effect of {title}", 40))
