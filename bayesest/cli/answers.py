"""The options of `fit` that ask for more than the parameters, such as --quantile, --effects and --loss."""

from typing import Any

import numpy as np
import pandas as pd

from bayesest.cli.arguments import numbers
from bayesest.core.options import estimator_names
from bayesest.reporting.numbers import estimates
from bayesest.reporting.tables import lines_of


def asked_in(options: dict[str, Any]) -> dict[str, list[Any]]:
    """Take these options out of a command's. Returns the arguments for each method of a fit that is asked for."""
    values = {name: numbers(f"--{name}", options.pop(name)) for name in ("quantile", "survival", "hazard")}
    asked: dict[str, list[Any]] = {name: [x] for name, x in values.items() if x}
    asked |= {"mean": []} if options.pop("mean") else {}
    return asked | ({"effects": list(factors)} if (factors := options.pop("effects")) else {})


def table(result: Any, asked: dict[str, list[Any]], by: tuple[str, ...]) -> pd.DataFrame | None:
    """The answers of a fit or of each group, indexed as its summary is."""
    if not asked:
        return None
    if by:
        each = {key: table(fit, asked, ()).assign(n=fit.n) for key, fit in result.items()}  # type: ignore[union-attr]
        return pd.concat(each, names=result.summary().index.names)
    tables = []
    for name, arguments in asked.items():
        if name == "effects":
            found = pd.concat({factor: result.effects(factor) for factor in arguments})
        else:
            found = getattr(result, name)(*arguments)
        tables.append(found.set_axis([_label(name, key) for key in found.index]))
    return pd.concat(tables).rename_axis("parameter")


def _label(name: str, key: Any) -> str:
    """Such as ``quantile(0.1)``, followed by any row or element in brackets."""
    parts = list(key) if isinstance(key, tuple) else [] if key == name else [key]
    name += f"_{parts.pop(0)}" if name == "effects" else ""
    value = "" if name.startswith(("mean", "effects")) else f"({parts.pop(0):.15g})"
    return name + value + (f"[{', '.join(map(str, parts))}]" if parts else "")


def text(answers: pd.DataFrame, asked: dict[str, list[Any]], options: dict[str, Any]) -> str:
    """Rounded, to follow the printed fit."""
    shown = estimates(answers, estimator_names(options["estimators"]), options["ci_prob"])
    shown.index.names = [*shown.index.names[:-1], None]
    titles = dict.fromkeys("group effects" if name == "effects" else "population" for name in asked)
    return "\n".join(["", f"The {' and the '.join(titles)}", *lines_of(shown)])


def further_columns(result: Any, losses: list[Any], evidence: bool) -> pd.DataFrame:
    """A column for each loss and two for the evidence, with the rows of a fit's summary or of its groups'."""
    tables = []
    for fit in result.values() if hasattr(result, "values") else [result]:
        found = {x.label: np.hstack([*map(np.ravel, fit.bayes_estimate(x).values())]) for x in losses}
        if evidence:
            found |= {"log_evidence": fit.log_evidence, "log_evidence_mcse": fit.log_evidence_mcse}
        tables.append(pd.DataFrame(found, range(len(fit.summary()))))
    return pd.concat(tables).set_axis(result.summary().index)
