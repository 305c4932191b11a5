"""What the regressions share: a formula, a frame, and priors keyed by term."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array, Arrays
from bayesest.core.errors import DataError, ModelError, unknown
from bayesest.core.options import within_memory
from bayesest.core.parameter import REAL, Parameter
from bayesest.core.prior import FLAT, Priors, each
from bayesest.core.sample import Sample
from bayesest.data.columns import as_frame, find, numbers, require
from bayesest.data.contrasts import group_labels
from bayesest.data.expression import Expression
from bayesest.data.formula import Coding, Terms, sides
from bayesest.data.predictors import alike
from bayesest.data.reading import read
from bayesest.data.table import Table
from bayesest.models.base import Model
from bayesest.priors.special import Conditional
from bayesest.priors.spellings import as_prior

COEF = Parameter("coef", REAL, ("term",))
INTERCEPT = "Intercept"


def _key(term: object) -> str:
    return "".join(str(term).replace("`", "").replace("^", "**").split())


def _intercept_first(sample: Sample) -> bool:
    """Whether the formula has an intercept, which a group may know by a longer name."""
    return getattr(sample.coding[0], "labels", ())[:1] == (INTERCEPT,)


def term_indices(sample: Sample, name: str) -> list[int]:
    """The design's columns for a column's or a term's name, however it is spaced."""
    columns = {label: [i] for i, label in enumerate(sample.labels["term"])}
    terms = columns | getattr(sample.coding[0], "terms", {})
    if _intercept_first(sample):
        terms[INTERCEPT] = [0]
    matches = (
        [terms[name]]
        if name in terms
        else [indices for term, indices in terms.items() if _key(term) == _key(name)]
    )
    if not matches:
        raise ModelError(unknown("term", name, terms))
    return matches[0]


def column_of(expression: Expression, frame: pd.DataFrame, what: str) -> Array:
    """An expression's value in each row."""
    with np.errstate(all="ignore"):
        values = np.broadcast_to(
            expression({name: numbers(frame[name]) for name in expression.names_in(frame)}), len(frame)
        )
    require(
        frame[expression.names[0]] if expression.names else pd.Series(values),
        np.isfinite(values),
        f"{what} must be finite",
    )
    return values


class Regression(Model):
    """A response that depends on predictors. A sample's coding is that of the predictors, then the response's."""

    conditional = True
    response: Expression
    optional: tuple[str, ...] = ()
    """Inputs, such as ``pi``, that are constants if the data have no such column."""
    _by_term: Priors

    def __init__(
        self, formula: str, coef: Any, spellings: Mapping[str, Any], prior: Any = None, **options: Any
    ) -> None:
        by_term = {}
        if isinstance(coef, Mapping | pd.Series):
            by_term = {str(term): as_prior(spelling) for term, spelling in coef.items()}
            for term, term_prior in by_term.items():
                term_prior.check_suits(Parameter(f"coef[{term}]", REAL))
            if prior is not None:
                raise ModelError("Give only one of coef= and prior=.")
            coef, options = None, options | {"coef": by_term}
        self._set(
            formula=formula, response=Expression(sides(formula)[0], needs_column=True), _by_term=by_term
        )
        if not self.response.names:
            raise ModelError(f"The response of {formula!r:.100} must use a column.")
        super().__init__({"coef": coef, **spellings}, prior, formula=formula, **options)

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that the model names."""
        return tuple(
            dict.fromkeys((*self.response.names, *self.inputs, *self.response.optional, *self.optional))
        )

    def inputs_in(self, frame: pd.DataFrame) -> tuple[str, ...]:
        """The columns of a user's frame that the response depends on."""
        return (*self.inputs, *(name for name in self.optional if name in frame))

    def fitted_inputs(self, table: Table) -> tuple[str, ...]:
        outputs = {*self.response.names_in(table.frame)} - {*self.inputs, *self.optional}
        return tuple(name for name in table.frame.columns if name not in outputs)

    @abstractmethod
    def predictors(self, frame: pd.DataFrame, like: Any) -> tuple[Arrays, tuple[str, ...], Any]:
        """What the rows are given, the coefficients' labels, and the coding."""

    def outcome(self, frame: pd.DataFrame, given: Arrays, like: Any) -> tuple[Array, Any]:
        """The checked response, and its coding."""
        return column_of(self.response, frame, "the response"), None

    def column_of(self, table: Table) -> Table:
        """Further data are read by the fitted columns, whatever others they have."""
        return table

    def choose(self, frame: pd.DataFrame, column: Any) -> pd.DataFrame:
        if isinstance(column, Table):
            return _named(frame, tuple(column.frame.columns))
        if column is not None:
            raise ModelError("A regression's formula names its columns, so it takes no column=.")
        return _named(frame, tuple(dict.fromkeys((*self.response.names_in(frame), *self.inputs_in(frame)))))

    def _sample(self, frame: pd.DataFrame, like: Any, response: bool) -> Sample:
        given, labels, coding = self.predictors(frame, like[0])
        y, outcome_coding = (
            self.outcome(frame, given, like[1]) if response else (np.zeros(len(frame)), like[1])
        )
        given = {name: array[None] for name, array in given.items()}
        return Sample(y[None], given=given, labels={"term": labels}, coding=(coding, outcome_coding))

    def encode(self, table: Table) -> Sample:
        sample = self._sample(table.frame, (None, None), response=True)
        if table.weights is not None and getattr(sample.coding[0], "learns", False):
            within_memory(
                "The rows that center, scale or poly must see",
                int(table.weights.sum()) * len(sample.labels["term"]),
                "Transform the columns yourself.",
            )
            repeated = table.frame.iloc[np.repeat(np.arange(sample.rows), table.weights.astype(int))]
            sample = self._sample(table.frame, (self.predictors(repeated, None)[2], None), response=True)
        labels = {"term": table.terms} if table.terms else sample.labels
        return self.observed(replace(sample, labels=labels), table)

    def _frame(self, data: Any, names: tuple[str, ...]) -> pd.DataFrame:
        frame = as_frame(
            {n: np.atleast_1d(v) if np.isscalar(v) else v for n, v in data.items()}
            if isinstance(data, dict)
            else data
        )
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
        return self._sample(frame.iloc[np.arange(n) % len(frame)], (None, None), response=False)

    def written_priors(self, sample: Sample) -> Priors:
        """One prior for a single number goes to every term but the intercept."""
        priors = super().written_priors(sample)
        labels, shared = getattr(sample.coding[0], "labels", sample.labels["term"]), priors.get("coef", FLAT)
        if shared.shape or isinstance(shared, Conditional):
            return priors
        parts = [FLAT if label == INTERCEPT else shared for label in labels]
        for term, prior in sorted(
            self._by_term.items(), key=lambda item: -len(term_indices(sample, item[0]))
        ):
            for i in term_indices(sample, term):
                parts[i] = prior
        return priors | {"coef": each(parts)}


def _named(frame: pd.DataFrame, names: tuple[str, ...]) -> pd.DataFrame:
    if names and isinstance(frame.columns, pd.RangeIndex):
        raise DataError(f"A regression needs a frame or a dict with the columns {', '.join(names)}.")
    return frame[[find(frame, name) for name in names]].set_axis(names, axis=1)


class LinearPredictor(Regression):
    """A regression on the terms of a formula."""

    terms: Terms

    def _set_terms(self, formula: str, others: tuple[str, ...] = (), optional: tuple[str, ...] = ()) -> None:
        """`others` and `optional` are the columns of the trials or the offset."""
        left, right = sides(formula)
        response = Expression(left)
        terms = Terms(right, taken=(*response.names, *response.optional, *others, *optional))
        inputs = tuple(dict.fromkeys((*terms.names, *others)))
        self._set(terms=terms, inputs=inputs, optional=(*terms.optional, *optional))

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*super().columns, *self.terms.beside_dot)))

    def inputs_in(self, frame: pd.DataFrame) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.terms.names_in(frame), *super().inputs_in(frame))))

    def frame_of(self, data: Any, like: Table | None) -> pd.DataFrame:
        frame = as_frame(data)
        for name in () if like else self.terms.beside_dot:
            find(frame, name)  # Or a misspelt "- x" would leave x in.
        return frame

    def read(self, data: Any, *, like: Table | None = None, **options: Any) -> Table:
        table = super().read(data, like=like, **options)
        if like is None:
            return table
        names = (name for name in self.terms.names_in(like.frame) if name in table.frame)
        return replace(
            table, frame=table.frame.assign(**{n: alike(table.frame[n], like.frame[n]) for n in names})
        )

    def predictors(self, frame: pd.DataFrame, like: Any) -> tuple[Arrays, tuple[str, ...], Any]:
        design, coding = self.terms.design(frame, like)
        return {"x": design}, coding.labels, coding

    def batches(self, table: Table, groups: list[Array]) -> Iterator[tuple[Array, Sample]]:
        @cache
        def whole() -> Coding | None:
            try:
                return self.terms.design(table.frame)[1]
            except DataError:  # The groups may have too many levels between them for one design.
                return None

        for positions, sample in super().batches(table, groups):
            if (coding := sample.coding[0]).categories:
                frame = table.frame.iloc[groups[positions[0]]]
                labels = group_labels(self.terms, frame, sample.given["x"][0], coding, whole())
                sample = replace(sample, labels={"term": labels})
            yield positions, sample
