"""What the regressions share: a formula, a frame, and priors keyed by term."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array, Arrays
from bayesest.core.errors import DataError, ModelError, listed, unknown
from bayesest.core.options import within_memory
from bayesest.core.parameter import REAL, Parameter
from bayesest.core.prior import FLAT, Priors, each
from bayesest.core.sample import Sample
from bayesest.data.columns import as_frame, find, numbers, require
from bayesest.data.expression import Expression
from bayesest.data.formula import Coding, sides
from bayesest.data.reading import read
from bayesest.data.table import Table
from bayesest.models.base import Model
from bayesest.priors.labelled import Labelled
from bayesest.priors.special import Conditional
from bayesest.priors.spellings import as_prior

COEF = Parameter("coef", REAL, ("term",))
INTERCEPT = "Intercept"


def _key(term: object) -> str:
    return "".join(str(term).replace("`", "").replace("^", "**").split())


def _term_indices(labels: tuple, coding: Coding | None, name: str) -> list[int]:
    """The design's columns for a column's or a term's name, however it is spaced."""
    terms = {label: [i] for i, label in enumerate(labels)} | (coding.terms if coding else {})
    if coding and coding.labels[:1] == (INTERCEPT,):  # A group may know it by a longer name.
        terms[INTERCEPT] = [0]
    if name in terms:
        return terms[name]
    for term, indices in terms.items():
        if _key(term) == _key(name):
            return indices
    raise ModelError(unknown("term", name, terms))


def column_of(expression: Expression, frame: pd.DataFrame, what: str) -> Array:
    """An expression's value in each row."""
    with np.errstate(all="ignore"):
        columns = {name: numbers(frame[name]) for name in expression.names_in(frame)}
        values = np.broadcast_to(expression(columns), len(frame))
    shown = frame[expression.names[0]] if expression.names else pd.Series(values)
    require(shown, np.isfinite(values), f"{what} must be finite")
    return values


class Regression(Model):
    """A response that depends on other columns.

    A sample's coding holds that of each design, by the name of its coefficients, and that of the ``response``.
    """

    conditional = True
    response: Expression | None
    """With None it is the table's first column, as ``column=`` or ``interval=`` chose that."""
    optional: tuple[str, ...] = ()
    """Inputs, such as ``pi``, that are constants if the data have no such column."""
    _by_term: dict[str, Priors]
    _by_label: dict[str, Labelled]
    """The labelled priors of the vectors other than ``coef``, which have terms of their own."""

    def __init__(
        self,
        formula: str,
        coefs: Mapping[str, Any],
        spellings: Mapping[str, Any],
        prior: Any = None,
        **options: Any,
    ) -> None:
        """`coefs` are the spellings of the vectors of coefficients, which may be by term."""
        by_term = {
            name: {str(term): as_prior(spelling) for term, spelling in coef.items()}
            for name, coef in coefs.items()
            if isinstance(coef, Mapping | pd.Series)
        }
        for name, priors in by_term.items():
            for term, term_prior in priors.items():
                term_prior.check_suits(Parameter(f"{name}[{term}]", REAL))
        if by_term and prior is not None:
            raise ModelError("Give only one of coef= and prior=.")
        by_label = {name: x for name, x in coefs.items() if name != "coef" and isinstance(x, Labelled)}
        self._set(formula=formula, response=response_of(formula), _by_term=by_term, _by_label=by_label)
        whole = {name: coef for name, coef in coefs.items() if name not in by_term}
        whole |= {name: x.ordered(x.labels) for name, x in by_label.items()}
        super().__init__({**whole, **spellings}, prior, formula=formula or None, **options, **by_term)

    @property
    def outputs(self) -> tuple[str, ...]:
        """The columns that the response names."""
        return (*self.response.names, *self.response.optional) if self.response else ()

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.outputs, *self.inputs, *self.optional)))

    def inputs_in(self, frame: pd.DataFrame) -> tuple[str, ...]:
        """The columns of a user's frame that the response depends on."""
        return (*self.inputs, *(name for name in self.optional if name in frame))

    def fitted_inputs(self, table: Table) -> tuple[str, ...]:
        outputs = {*(self.outputs or table.frame.columns[:1])} - {*self.inputs, *self.optional}
        return tuple(name for name in table.frame.columns if name not in outputs)

    @abstractmethod
    def predictors(self, frame: pd.DataFrame, like: dict) -> tuple[Arrays, dict[str, tuple], dict]:
        """What the rows are given, the labels of the coefficients' dims, and the designs' codings."""

    def response_in(self, frame: pd.DataFrame) -> pd.Series:
        """As it is in the frame or, if it is arithmetic, as numbers."""
        if self.response is None or self.response.is_name:
            return frame.iloc[:, 0]
        return pd.Series(
            column_of(self.response, frame, "the response"), frame.index, name=sides(self.formula)[0]
        )

    def encode_response(self, frame: pd.DataFrame, given: Arrays, like: Sample | None) -> Sample:
        """The checked response, with any labels and coding of its own."""
        return Sample(numbers(self.response_in(frame))[None])

    def column_of(self, table: Table) -> Table:
        """Further data are read by the fitted columns, whatever others they have."""
        return table

    def interval_column(self, column: Any, interval: tuple, like: Table | None) -> Hashable:
        if self.response and not self.response.is_name:
            raise ModelError(
                'interval= gives the values, so leave the response out of the formula, as in "~ x".'
            )
        return super().interval_column(self.response.names[0] if self.response else column, interval, like)

    def choose(self, frame: pd.DataFrame, column: Any) -> pd.DataFrame:
        if isinstance(column, Table):
            return _named(frame, tuple(column.frame.columns))
        if self.response and column not in (None, *self.response.names[: self.response.is_name]):
            raise ModelError("A regression's formula names its columns, so it takes no column=.")
        inputs = self.inputs_in(frame)
        if self.response is None and column is None:
            others = frame.columns.difference(_named(frame, inputs, rename=False).columns)
            if len(others) != 1:
                raise DataError(f"{self} names no response. Name it with column=, from: {listed(others)}.")
            [column] = others
        outputs = self.response.names_in(frame) if self.response else (find(frame, column),)
        return _named(frame, tuple(dict.fromkeys((*outputs, *inputs))))

    def _sample(self, frame: pd.DataFrame, like: dict, response: bool) -> Sample:
        given, labels, coding = self.predictors(frame, like)
        given, coded = {name: array[None] for name, array in given.items()}, like.get("response")
        own = self.encode_response(frame, given, coded) if response else Sample(np.zeros((1, len(frame))))
        coding["response"] = coded or own.select(slice(1))
        return Sample(own.y, given=given, labels=labels | coding["response"].labels, coding=coding)

    def encode(self, table: Table) -> Sample:
        sample = self._sample(table.frame, {}, response=True)
        if table.weights is not None and any(getattr(x, "learns", False) for x in sample.coding.values()):
            within_memory(
                "The rows that center, scale or poly must see",
                int(table.weights.sum()) * sum(map(len, sample.labels.values())),
                "Transform the columns yourself.",
            )
            repeated = table.frame.iloc[np.repeat(np.arange(sample.rows), table.weights.astype(int))]
            sample = self._sample(table.frame, self.predictors(repeated, {})[2], response=True)
        labels = sample.labels | table.terms
        return self.observed(replace(sample, labels=labels), table)

    def new_frame(self, data: Any) -> pd.DataFrame:
        """A dict may give a single row as plain values."""
        if isinstance(data, dict):
            data = {name: np.atleast_1d(x) if np.isscalar(x) else x for name, x in data.items()}
        return as_frame(data)

    def _frame(self, data: Any, names: tuple[str, ...]) -> pd.DataFrame:
        frame = self.new_frame(data)
        if isinstance(frame.columns, pd.RangeIndex) and frame.shape[1] == len(names) == 1:
            frame = frame.set_axis(names, axis=1)
        return read(frame, lambda rest: _named(rest, names)).frame

    def encode_new(self, data: Any, table: Table, sample: Sample, response: bool) -> tuple[Sample, Any]:
        if data is None:
            return sample, table.frame.index
        frame = self._frame(data, tuple(table.frame.columns) if response else self.fitted_inputs(table))
        return self._sample(frame, sample.coding, response), frame.index

    def template(self, n: int, truth: Mapping[str, Any], design: Any) -> Sample:
        """The design's rows are repeated, or cut, to make `n`."""
        if design is None:
            raise ModelError(
                "A regression needs design=: a frame of predictors, or a function from n to one."
            )
        frame = self._frame(design, self.inputs_in(as_frame(design)))
        like = {"response": self.response_template(truth)}
        return self._sample(frame.iloc[np.arange(n) % len(frame)], like, response=False)

    def response_template(self, truth: Mapping[str, Any]) -> Sample | None:
        """The labels and coding of a simulated response, if it has any."""
        return None

    def written_priors(self, sample: Sample) -> Priors:
        """One prior for a single number goes to every term but the intercept."""
        priors = dict(super().written_priors(sample))
        for p in (p for p in self.parameters if p.dims and p.dims[0].startswith("term")):
            shared = priors.get(p.name, FLAT)
            coding, labels = sample.coding.get(p.name), sample.labels[p.dims[0]]
            if p.name in self._by_label:
                priors[p.name] = shared = as_prior(self._by_label[p.name].ordered(labels))
            if shared.shape or isinstance(shared, Conditional):
                continue
            parts = [
                FLAT if label == INTERCEPT else shared for label in (coding.labels if coding else labels)
            ]
            by_term = [
                (_term_indices(labels, coding, term), x) for term, x in self._by_term.get(p.name, {}).items()
            ]
            for indices, prior in sorted(by_term, key=lambda item: -len(item[0])):
                for i in indices:
                    parts[i] = prior
            priors[p.name] = each(parts)
        return priors


def response_of(formula: str) -> Expression | None:
    if not (text := formula and sides(formula, needs_response=False)[0]):
        return None
    if not (response := Expression(text, needs_column=True)).names:
        raise ModelError(f"The response of {formula!r:.100} must use a column.")
    return response


def _named(frame: pd.DataFrame, names: tuple[str, ...], rename: bool = True) -> pd.DataFrame:
    if names and isinstance(frame.columns, pd.RangeIndex):
        raise DataError(f"A regression needs a frame or a dict with the columns {listed(names)}.")
    chosen = frame[[find(frame, name) for name in names]]
    return chosen.set_axis(names, axis=1) if rename else chosen
