"""The population's quantiles, survival, hazard and mean, as tables like `derive`'s."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from bayesest.builder import answers
from bayesest.builder.answers import Answers
from bayesest.builder.observation import arguments
from bayesest.core.arrays import Array, chunks, distinct_rows
from bayesest.core.errors import ModelError, listed, warn_all
from bayesest.core.options import TITLES
from bayesest.core.sample import Sample
from bayesest.core.threads import few_threads
from bayesest.inference import bands
from bayesest.inference.problem import Intervals
from bayesest.inference.progress import clocked
from bayesest.reporting.tables import EstimateTable
from bayesest.results.family_record import FamilyRecord
from bayesest.results.record import Record
from bayesest.results.summaries import derived_notes, table_of

FORMULAS: dict[str, tuple[answers.Formula, Callable[[Array], Array]]] = {
    "quantile": (answers.quantile, np.asarray),
    "survival": (answers.loglog_survival, lambda loglog: np.exp(-np.exp(-loglog))),
    "hazard": (answers.log_hazard, np.exp),
    "mean": (answers.mean, np.asarray),
}
"""Each answer on a scale where it is smooth and keeps its digits, and the rising function that brings it back."""
_BLOCK = 2**20
"""The number of drawn values that are summarised at once."""


class Population:
    """The methods of a `Fit` that describe the population, each with its uncertainty.

    Each gives `derive`'s table: a row for each value and, within that, for each row of `new`.
    `new` is as for `predict`: a regression's predictors, or a number of trials.
    """

    record: Record

    @clocked("Finding limits")
    def quantile(self, q: Any, new: Any = None) -> pd.DataFrame:
        """The value that a share `q` of the population does not exceed: a B10 life, a return level, a value at risk.

        A count's quantile moves in steps, so it has limits but no standard error.

        Examples
        --------
        >>> fit = be.Exponential().fit([2, 5, 9, 14, 20])
        >>> fit.quantile([0.1, 0.5])[["ml", "ml_lb", "ml_ub"]].round(2)  # doctest: +NORMALIZE_WHITESPACE
               ml  ml_lb  ml_ub
        q
        0.1  1.05   0.49   2.94
        0.5  6.93   3.23  19.33
        """
        return _table(self.record, "quantile", q, new)

    @clocked("Finding limits")
    def survival(self, x: Any, new: Any = None) -> pd.DataFrame:
        """The share of the population that exceeds `x`, in a table like `quantile`'s.

        Examples
        --------
        >>> float(be.Exponential().fit([2, 5, 9, 14, 20]).survival(10).loc[10, "ml"].round(4))
        0.3679
        """
        return _table(self.record, "survival", x, new)

    @clocked("Finding limits")
    def hazard(self, x: Any, new: Any = None) -> pd.DataFrame:
        """The density at `x` over the survival; for counts, P(Y = x) / P(Y >= x). In a table like `quantile`'s.

        Examples
        --------
        >>> float(be.Geometric().fit([1, 4, 7]).hazard(3).loc[3, "ml"].round(4))
        0.25
        """
        return _table(self.record, "hazard", x, new)

    @clocked("Finding limits")
    def mean(self, new: Any = None) -> pd.DataFrame:
        """The population's mean, in a table like `quantile`'s. A vector or a category has a row for each element.

        Examples
        --------
        >>> be.Poisson().fit([3, 5, 4]).mean()[["ml", "ml_lb", "ml_ub"]].round(2)
               ml  ml_lb  ml_ub
        mean  4.0   2.14   6.71
        """
        return _table(self.record, "mean", None, new)


def _table(record: Record, what: str, values: Any, new: Any) -> pd.DataFrame:
    if not isinstance(record, FamilyRecord):
        raise ModelError(
            f"{what} is for the package's own families. For your own PyMC model, give its formula to fit.derive()."
        )
    rows, index = record.population_rows(new)
    if "cutpoint" in record.sample.labels and what in ("survival", "hazard"):
        labels = pd.Index(np.atleast_1d(values), name="x")
        return _estimated(record, what, labels, _positions(record, labels), rows, index)
    if not is_vector(record, rows):
        labels = pd.Index(["mean"]) if what == "mean" else _checked(what, values)
    elif what == "mean":
        axes = record.sample.labels
        labels = pd.Index(axes.get("category") or next(iter(axes.values())), tupleize_cols=False)
    else:
        raise ModelError(
            f"{record.model.family_name} observations are not single numbers, so they have no {what}. "
            "Use fit.mean() or fit.derive()."
        )
    x = np.arange(len(labels)) if what == "mean" else labels.to_numpy(float)
    return _estimated(record, what, labels, x, rows, index)


def _positions(record: FamilyRecord, labels: pd.Index) -> Array:
    """Those of ordered levels, from 0."""
    levels = record.sample.labels["category"]
    for label in (label for label in labels if label not in levels):
        raise ModelError(f"{label!r:.60} is not a level. The levels are: {listed(levels)}.")
    return np.array([levels.index(label) for label in labels], dtype=float)


def _estimated(
    record: FamilyRecord, what: str, labels: pd.Index, x: Array, rows: Sample, index: Any
) -> pd.DataFrame:
    distinct, position = distinct_rows(rows.given, rows.rows)
    quantities = Answers(
        record.population(rows.given),
        FORMULAS[what][0],
        x.repeat(len(distinct)),
        np.tile(distinct, len(x)),
        rows.given,
    )
    with few_threads():
        found = _summary(record, what, quantities, rows)
    found = found.iloc[(len(distinct) * np.arange(len(x))[:, None] + position).ravel()]

    names = [f"the {what}" if label == what else f"the {what} at {label}" for label in labels]
    if index is None:
        found.index = labels
    else:
        names = [f"{name} in row {row}" for name in names for row in index]
        each_row = index.to_flat_index()[np.tile(np.arange(len(index)), len(x))]
        both = pd.MultiIndex.from_arrays(
            [labels.repeat(len(index)), each_row], names=[labels.name, each_row.name or "row"]
        )
        found.index = index if labels.equals(pd.Index(["mean"])) else both
    warn_all(_notes(record, what, found, np.array(names)))
    return EstimateTable.of(found, record.settings)


def _checked(what: str, values: Any) -> pd.Index:
    numbers = np.empty(0)
    with suppress(ValueError):  # Ragged lists.
        numbers = np.atleast_1d(values)
    if (
        numbers.dtype.kind not in "iuf"
        or numbers.ndim > 1
        or not numbers.size
        or not np.isfinite(numbers).all()
    ):
        raise ModelError(f"{what} takes a finite number or a list of them, not {values!r:.60}.")
    if what == "quantile" and (outside := numbers[(numbers <= 0) | (numbers >= 1)]).size:
        raise ModelError(
            f"quantile takes probabilities between 0 and 1, such as 0.1, not {listed(outside, 5)}."
        )
    return pd.Index(numbers, name="q" if what == "quantile" else "x")


@np.errstate(all="ignore")
def is_vector(record: FamilyRecord, rows: Sample) -> bool:
    problem, given = record.population(rows.given), rows.select(slice(1)).given
    values = problem.unpack(np.ones((1, problem.width)))
    return np.ndim(problem.family.moments(arguments(problem.family, values, given))[0]) > 2


@np.errstate(all="ignore")
def _summary(record: FamilyRecord, what: str, quantities: Answers, rows: Sample) -> pd.DataFrame:
    is_step = what == "quantile" and record.model.discrete
    is_share = what == "survival" or (what == "hazard" and record.model.discrete)
    is_bounded = is_share or (what != "hazard" and answers.is_bounded(record.model, rows.given))
    # The mean of the population's mean is that of a new observation.
    is_infinite = what == "mean" and (record.predictive_orders(rows) <= 1).any()
    scale = back_transform(record, what)
    count, prob, tables = len(quantities.x), record.settings.ci_prob, []
    limits = np.full((2, count), np.nan)
    if not np.isnan(record.value("ml")).any():
        limits = scale(bands.limits(record.problem, record.estimates, quantities, count, prob))
    for part in chunks(count, max(len(record.draws()), 2 * record.problem.width), _BLOCK):
        which = np.arange(part.start, part.stop)[None]
        function = lambda packed: scale(quantities(packed, which))  # noqa: B023, E731
        found = record.derived_estimates(function, which.size, search_tails=not (is_bounded or is_infinite))
        if is_infinite:
            found.orders[:], found.values["bayes"][:] = 0, np.nan
        if is_bounded and record.has_draws:  # However skewed, it has every moment.
            bayes, drawn = found.values["bayes"], found.draws.mean((1, 2))
            found.orders[:], found.values["bayes"] = np.inf, np.where(np.isnan(bayes), drawn, bayes)
        ml = found.values["ml"]
        se = np.where(is_step | ~np.isfinite(ml), np.nan, record.derived_errors(function))
        lower, upper = limits[:, None, part]
        tables.append(table_of(found, Intervals(se, np.minimum(lower, ml), np.maximum(upper, ml)), prob))
    return pd.concat(tables)


def back_transform(record: FamilyRecord, what: str) -> Callable[[Array], Array]:
    """From the scale of an answer's formula to its own. A count's quantile is rounded up, and is never -0."""
    if what == "quantile" and record.model.discrete:
        return lambda values: np.ceil(values) + 0.0
    return FORMULAS[what][1]


def _notes(record: FamilyRecord, what: str, found: pd.DataFrame, names: Array) -> list[str]:
    """Why anything that was asked for is NaN."""
    notes, lacking = [], []
    for estimator in record.settings.estimators:
        is_bayes = estimator == "bayes"
        if not record.has_draws if is_bayes else np.isnan(record.value(estimator)).any():
            lacking.append(estimator)
        elif lost := listed(names[found["median" if is_bayes else estimator].isna()], 5):
            where = "over the posterior" if is_bayes else f"at the {TITLES[estimator]} estimate"
            notes.append(f"The population leaves {lost} undefined {where}.")
    return record.estimates.sentences(what=what, among=lacking) + notes + derived_notes(found, names)
