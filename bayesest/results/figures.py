"""A fit's figure: which panels each kind of plot has."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesest.core.errors import ModelError, listed
from bayesest.core.options import choice
from bayesest.reporting import panels, style
from bayesest.reporting.style import Drawing
from bayesest.results import (
    data_panels,
    effect_panels,
    parameter_panels,
    population_panels,
    regression_panels,
    strata,
)
from bayesest.results.family_record import FamilyRecord
from bayesest.results.record import Record

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PANELS = 8
"""With more parameters than this, one forest plot stands in for their panels."""
KINDS = ("auto", "data", "parameters", "coefficients", "residuals", "effects", *population_panels.KINDS)
_MOST_DENSITIES = 24
SINGLE = (6.2, 3.8)
"""The size of a figure's only panel."""


def check_view(kind: str, kinds: tuple[str, ...], **options: Any) -> None:
    """Refuse an option that this kind of plot would ignore."""
    choice("kind of plot", kind, kinds)
    for name in (name for name, value in options.items() if value is not None):
        if kind not in (takers := ("return_level",) if name == "rate" else population_panels.KINDS):
            raise ModelError(f"{name}= is for plots of the kind {listed(map(repr, takers))}, not {kind!r}.")


def figure(record: Record, kind: str, ax: Any, new: Any, estimator: str | None, rate: Any) -> "Figure":
    check_view(kind, KINDS, new=new, estimator=estimator, rate=rate)
    title, columns = repr(record.model), _columns(record)
    densities: list[Drawing] = [
        partial(parameter_panels.draw, fit=record, column=column) for column in columns[:_MOST_DENSITIES]
    ]
    forest = partial(panels.coefficients, table=record.summary.iloc[columns])
    tall = 2 + 0.3 * min(len(columns), 60)
    if kind == "auto" and not isinstance(record, FamilyRecord):
        kind = "parameters" if len(columns) <= MOST_PANELS else "coefficients"
    if kind == "parameters":
        return style.draw(densities, title, ax)
    if kind == "coefficients":
        return style.draw([forest], title, ax, size=(SINGLE[0], tall))
    if not isinstance(record, FamilyRecord):
        raise ModelError(
            'Your own PyMC model has plots of the kinds "parameters" and "coefficients", and check().plot().'
        )
    data: list[Drawing] = [partial(data_panels.fitted, fit=record)]
    residuals: list[Drawing] = [partial(regression_panels.residuals, fit=record)] * record.model.conditional
    if kind == "auto":
        few = len(columns) <= (4 if record.model.conditional else MOST_PANELS)
        drawings = data + (densities if few else [forest]) + residuals + effect_panels.of(record)
        return style.draw(drawings, title, ax, size=(3.7, 2.9) if few else (4.3, tall))
    if kind in population_panels.KINDS:
        drawings = [population_panels.drawing(kind, strata.of(record, new), estimator, rate)]
    else:
        drawings = effect_panels.of(record) if kind == "effects" else data if kind == "data" else residuals
    if not drawings:
        needs = (
            'an estimate of a formula with group terms, such as "y ~ (1 | g)"'
            if kind == "effects"
            else "a formula"
        )
        raise ModelError(f"A plot of the kind {kind!r} needs {needs}.")
    return style.draw(drawings, title, ax, size=SINGLE if len(drawings) == 1 else (3.9, SINGLE[1]))


def _columns(record: Record) -> list[int]:
    """Those worth drawing: half of a symmetric matrix, and deterministics only while all can be labelled."""
    if not isinstance(record, FamilyRecord):
        return np.flatnonzero(
            (record.summary["prior"] != "Deterministic") | (len(record.summary) <= 60)
        ).tolist()
    return [
        u.columns.start + i
        for u in record.problem.unknowns
        for i, at in enumerate(u.free)
        if len(u.shape) < 2 or at // u.shape[1] >= at % u.shape[1]
    ]
