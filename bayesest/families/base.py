"""What the families of independent observations share: reading data, and serving as a prior."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array, chunks
from bayesest.core.errors import DataError, ModelError, listed
from bayesest.core.labels import plain
from bayesest.core.prior import Each, Prior, Priors
from bayesest.core.sample import Sample
from bayesest.data.columns import as_frame, find, numbers, require
from bayesest.data.table import Table
from bayesest.families.regression.choice import regression
from bayesest.models.base import Model
from bayesest.priors.spellings import named


class Distribution(Model):
    """A family whose observations are single numbers. Given a formula or a `Column`, it makes a regression."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        found = regression(cls, args, kwargs) if cls.univariate or cls.main else None
        return found or super().__new__(cls, *args, **kwargs)

    def as_prior(self) -> Prior:
        """With every parameter known, the same distribution as a prior."""
        if len(self.priors) < len(self.parameters) or not all(
            prior.is_known for prior in self.priors.values()
        ):
            raise ModelError(f"{self} cannot be a prior until every parameter is a number.")
        values = {name: prior["value"] for name, prior in self.priors.items()}
        if "variance" in values:
            values["sigma"] = np.sqrt(values.pop("variance"))
        return named(type(self).__name__, **values)

    def choose(self, frame: pd.DataFrame, column: Any) -> pd.DataFrame:
        if column is not None:
            return frame[[find(frame, column)]]
        if frame.shape[1] != 1:
            raise DataError(
                f"{type(self).__name__} fits one column. Name it with column=, from: {listed(frame.columns)}."
            )
        return frame

    def column_of(self, table: Table) -> Any:
        return table.frame.columns[0]

    def numbers(self, frame: pd.DataFrame, like: Sample | None) -> Sample:
        """The observations as numbers: checked against the support, unless they are `like` fitted ones."""
        column = frame.iloc[:, 0]
        y = numbers(column, infinite=like is not None)
        if like is None:
            fine = np.concatenate([self.support.holds(y[rows]) for rows in chunks(len(y), 1)])
            require(column, fine, f"{type(self).__name__} data must be {self.support.description}")
        return Sample(y[None])

    def possible(self, sample: Sample) -> Array:
        return self.support.holds(sample.y[0])

    def within_intervals(self, table: Table) -> Table:
        """The table, with a value that the family can take standing for each row that is an interval."""
        return table

    def encode(self, table: Table) -> Sample:
        table = self.within_intervals(table)
        return self.observed(self.numbers(table.frame, None), table)

    def encode_new(self, data: Any, table: Table, sample: Sample, response: bool) -> tuple[Sample, Any]:
        if response:
            data = [data] if isinstance(data, str) else data  # One label.
            frame = self.read(data, like=replace(table, sources={})).frame
            return self.numbers(frame, sample), frame.index
        if data is not None:
            raise ModelError(f"{type(self).__name__} has no predictors, so it takes no new rows.")
        return sample.select(slice(1)), None

    def template(self, n: int, truth: Mapping[str, Any], design: Any) -> Sample:
        if design is not None:
            raise ModelError(f"{type(self).__name__} has no predictors, so it takes no design.")
        return Sample(np.zeros((1, n)))

    def batches(self, table: Table, groups: list[Array]) -> Iterator[tuple[Array, Sample]]:
        """Groups of like size go together, padded with rows of weight zero."""
        whole, sizes = self.encode(table), np.array([len(rows) for rows in groups])
        for bucket in np.unique(buckets := np.log2(sizes).astype(int)):
            members = np.flatnonzero(buckets == bucket)
            for part in chunks(len(members), 2 ** (bucket + 1) + 256, 2**18):
                steps = np.arange(sizes[members[part]].max())
                index = np.array([groups[i][np.where(steps < sizes[i], steps, 0)] for i in members[part]])
                batch, real = whole.gathered(index), steps < sizes[members[part], None]
                yield members[part], replace(batch, weights=batch.frequencies * real)


class Vector(Distribution):
    """A family whose observations are rows of several numbers."""

    univariate = False
    axis: ClassVar[tuple[str, ...]]
    """The dims that the columns label."""

    def frame_of(self, data: Any, like: Table | None) -> pd.DataFrame:
        frame = as_frame(data)
        return (
            frame.T
            if frame.shape[1] == 1 and like is not None and len(frame) == like.frame.shape[1] > 1
            else frame
        )

    def choose(self, frame: pd.DataFrame, column: Any) -> pd.DataFrame:
        names = column if isinstance(column, list | tuple) else [column]
        if column is None:
            return frame
        # By position, since pandas would take the names True and False for a mask.
        return frame.iloc[:, [frame.columns.get_loc(find(frame, name)) for name in names]]

    def column_of(self, table: Table) -> Any:
        return None if isinstance(table.frame.columns, pd.RangeIndex) else list(table.frame.columns)

    def read(self, data: Any, *, like: Table | None = None, **options: Any) -> Table:
        table = super().read(data, like=like, **options)
        if like is not None and table.frame.shape[1] != like.frame.shape[1]:
            raise DataError(
                f"The fitted data have {like.frame.shape[1]} columns, and these have {table.frame.shape[1]}."
            )
        return table

    def numbers(self, frame: pd.DataFrame, like: Sample | None) -> Sample:
        columns = [Distribution.numbers(self, column.to_frame(), like).y for _, column in frame.items()]
        return Sample(np.stack(columns, axis=-1), labels=dict.fromkeys(self.axis, plain(frame.columns)))

    def possible(self, sample: Sample) -> Array:
        return super().possible(sample).all(-1)

    def template(self, n: int, truth: Mapping[str, Any], design: Any) -> Sample:
        super().template(n, truth, design)
        labels = labels_from(truth, self.priors, self._written_labels)
        return Sample(np.zeros((1, n, len(labels))), labels=dict.fromkeys(self.axis, labels))


def labels_from(truth: Mapping[str, Any], priors: Priors, written: tuple) -> tuple:
    """The labels of a vector parameter, where only true values and priors tell its length."""
    for value in truth.values():
        if isinstance(value, Mapping | pd.Series | pd.DataFrame):
            return plain(value.keys())
    if written:
        return written
    lengths = [np.shape(value)[-1] for value in truth.values() if np.ndim(value)]
    lengths += [len(prior.parts) for prior in priors.values() if isinstance(prior, Each)]
    lengths += [
        number.shape[-1] for prior in priors.values() for number in prior.numbers() if number.ndim > 1
    ]
    if not lengths:
        raise ModelError(
            "The length of the vector is not known. Give true values, or a prior, with one entry per element."
        )
    return tuple(range(lengths[0]))
