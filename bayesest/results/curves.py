"""What the panels of data share: the fitted distributions that they draw, and the response's axis."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayesest.builder.predictive import Predictive
from bayesest.reporting.style import look, plain
from bayesest.results.family_record import FamilyRecord


class Curve(NamedTuple):
    """One fitted distribution to draw over the data."""

    fit: FamilyRecord
    estimator: str
    predictive: Predictive
    look: Callable[..., dict[str, Any]]
    """Its label and line style, with or without a ``marker``."""


def curves_of(fit: FamilyRecord) -> list[Curve]:
    """One for each estimate that exists. Fewer draws are used where each is a long sum."""
    draws = int(np.clip(50_000 // fit.model.tail_terms(fit.sample.given), 20, 1000))
    return [
        Curve(fit, estimator, predictive.thinned(draws), partial(look, estimator))
        for estimator in fit.settings.estimators
        if (predictive := fit.predictive(estimator))
    ]


def response_label(fit: FamilyRecord) -> str:
    name = (fit.model.conditional and fit.model.formula.split("~")[0].strip()) or fit.table.frame.columns[0]
    return "value" if name == 0 else plain(name)


def is_positive(fit: FamilyRecord) -> bool:
    """Whether its values may go on a log axis."""
    return (fit.model.support.lower, fit.model.support.upper) == (0, np.inf) and not fit.model.discrete
