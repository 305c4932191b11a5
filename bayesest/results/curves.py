"""The fitted distributions that a panel draws over the data."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from bayesest.builder.predictive import Predictive
from bayesest.reporting.style import look
from bayesest.results.family_record import FamilyRecord


class Curve(NamedTuple):
    """One fitted distribution to draw over the data."""

    fit: FamilyRecord
    estimator: str
    predictive: Predictive
    look: Callable[..., dict[str, Any]]
    """Its label and line style, with or without a ``marker``."""


def curves_of(fit: FamilyRecord) -> list[Curve]:
    """One for each estimate that exists."""
    return [
        Curve(fit, estimator, predictive.thinned(1000), partial(look, estimator))
        for estimator in fit.settings.estimators
        if (predictive := fit.predictive(estimator))
    ]
