"""Names for one group's coefficients, such that a name means the same contrast in every group."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array
from bayesest.data.formula import Coding, Terms

_ROUNDING = 1e-8
"""A smaller weight of one unit-length column in another is rounding error."""


def group_labels(
    terms: Terms, frame: pd.DataFrame, design: Array, own: Coding, whole: Coding | None
) -> tuple:
    """The labels of a group's design. A column whose meaning depends on the levels that it lacks says so.

    `whole` is the coding of all the groups together, if there is one. A group that lacks the reference
    level has another, which changes the intercept and that factor's contrasts. Under sum coding any level counts.
    """
    everywhere = whole.categories if whole else {}
    differences = [
        _difference(factor, levels, everywhere.get(factor, []))
        for factor, levels in own.categories.items()
        if levels != everywhere.get(factor)
    ]
    if not differences:
        return own.labels
    changed = np.ones(len(own.labels), dtype=bool)
    if whole:
        shared = terms.design(frame, replace(whole, state=own.state))[0]
        changed = _changed(
            pd.DataFrame(design, columns=own.labels), pd.DataFrame(shared, columns=whole.labels)
        )
    return tuple(
        f"{label} ({'; '.join(differences)})" if differs else label
        for label, differs in zip(own.labels, changed, strict=True)
    )


def _difference(factor: str, levels: list[str], everywhere: list[str]) -> str:
    lacking = [level for level in everywhere if level not in levels]
    if 0 < len(lacking) <= len(levels):
        return f"{factor} without {', '.join(lacking)}"
    return f"{factor} only {', '.join(levels)}"


def _changed(own: pd.DataFrame, shared: pd.DataFrame) -> Array:
    """Which of a design's own columns differ from the shared coding's, or stand in for some that it lacks."""
    same = np.array([name in shared and np.array_equal(own[name], shared[name]) for name in own], dtype=bool)
    lacking = shared.drop(columns=own.columns[same])
    weights = np.linalg.lstsq(_unit_columns(own), _unit_columns(lacking))[0]
    return ~same | (np.abs(weights) > _ROUNDING).any(1)


def _unit_columns(design: pd.DataFrame) -> Array:
    lengths = np.linalg.norm(design, axis=0)
    return design.to_numpy() / np.where(lengths > 0, lengths, 1)
