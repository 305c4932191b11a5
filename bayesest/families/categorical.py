"""The categorical family."""

from collections.abc import Mapping
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayesest.builder.family import Family
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.errors import DataError, ModelError
from bayesest.core.labels import plain
from bayesest.core.sample import Sample
from bayesest.data.columns import codes, label_order, levels
from bayesest.data.table import Table
from bayesest.families.base import labels_from
from bayesest.families.bernoulli import Bernoulli
from bayesest.families.shares import Shares

MAX_CATEGORIES = 10_000


def declared(categories: Any) -> tuple | None:
    """The labels that ``categories=`` lists."""
    if categories is None:
        return None
    labels = plain(categories) if np.ndim(categories) == 1 else ()
    if len(set(labels)) < max(len(labels), 2):
        raise ModelError("categories must be a list of two or more different labels.")
    return labels


def totals_of(sample: Sample) -> Array:
    """How often each data set has each category."""
    size, batch = len(sample.labels["category"]), len(sample.y)
    totals = np.zeros((batch, size))
    for part in sample.parts():
        cells = part.y.astype(int) + size * np.arange(batch)[:, None]
        weights = np.broadcast_to(part.frequencies, cells.shape)
        totals += np.bincount(cells.ravel(), weights.ravel(), totals.size).reshape(totals.shape)
    return totals


class Categorical(Shares):
    """Labels, each with its own probability.

    Parameters
    ----------
    p : prior, sequence of float, or Series or dict by label, optional
        The probabilities. A Dirichlet prior is conjugate.
    categories : sequence, optional
        Every label, in the order of `p`. By default a pandas categorical's own, or else those
        seen, sorted.

    Examples
    --------
    >>> be.Categorical(categories=["a", "b", "c"]).fit(["a", "b", "b", "b"]).ml["p"].to_dict()
    {'a': 0.25, 'b': 0.75, 'c': 0.0}
    """

    one_choice = True
    categories: tuple | None

    def __init__(self, p: Any = None, *, categories: Any = None) -> None:
        self._set(categories=declared(categories))
        super().__init__({"p": p}, categories=self.categories)

    def _labels(self, column: pd.Series) -> tuple:
        seen = levels(column)
        if any(number.ndim > 1 for prior in self.priors.values() for number in prior.numbers()):
            named = labels_from({}, self.priors, self._written_labels)
            seen = tuple(sorted(named, key=label_order)) if set(seen) < set(named) else seen
        if not 2 <= len(seen) <= MAX_CATEGORIES:
            raise DataError(
                f"Categorical needs from 2 to {MAX_CATEGORIES:,} categories, and the data have {len(seen):,}. "
                "List any that were not seen in categories=."
            )
        return seen

    def numbers(self, frame: pd.DataFrame, like: Sample | None) -> Sample:
        labels = like.labels["category"] if like else self.categories or self._labels(frame.iloc[:, 0])
        return Sample(codes(frame.iloc[:, 0], labels)[None], labels={"category": labels})

    def for_groups(self, table: Table) -> Table:
        return table.with_levels(table.frame.columns[0], self.encode(table).labels["category"])

    def template(self, n: int, truth: Mapping[str, Any], design: Any) -> Sample:
        labels = self.categories or labels_from(truth, self.priors, self._written_labels)
        return replace(super().template(n, truth, design), labels={"category": labels})

    def distribution(self, args: Tensors) -> Tensor:
        return pm.Categorical.dist(args["p"])

    def log_density(self, args: Tensors, y: Tensor) -> Tensor:
        """For the axes (draw, row). PyMC's goes over every category again for each row."""
        if args["p"].ndim != 3 or y.ndim != 2:
            return super().log_density(args, y)
        p = args["p"][:, 0]
        return pt.log(p[pt.arange(p.shape[0])[:, None], y.astype("int64")])

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        return args["p"], args["p"] * (1 - args["p"])

    def components(self, args: Arrays) -> list[tuple[Family, Arrays]]:
        return [(Bernoulli(), {"p": p}) for p in np.moveaxis(args["p"], -1, 0)]

    def reduce(self, sample: Sample) -> Arrays:
        return {"count": sample.count, "totals": totals_of(sample), "constant": np.zeros(1)}

    def predictive(self, concentration: Array, given: Arrays) -> Any:
        p = concentration / concentration.sum()
        return SimpleNamespace(
            logpmf=lambda y: np.log(p)[y.astype(int)], cdf=lambda y: p.cumsum()[y.astype(int)]
        )
