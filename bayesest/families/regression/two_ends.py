"""Boundary paths for formulas on a family with a threshold on either side, as a Uniform has."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesest.builder.boundary_paths import FEW, BoundaryPath, Limit
from bayesest.core.arrays import Array
from bayesest.core.prior import Priors
from bayesest.core.sample import Sample
from bayesest.families.regression.least_squares import factorise
from bayesest.families.regression.linked import Linked
from bayesest.families.regression.paths import free_part, own_levels, rank_if_fitted

_MEET = (
    "The formulas let both ends meet on one value, such as that of the row with the most extreme predictors"
)
_FEW = "There are too few observations in the rows picked out by {}"
_MOST_TRIED = 50
"""The ends are tried on only this many rows, those of the highest leverage."""


class _End(NamedTuple):
    """A threshold, which is ``design @ unknowns + rest`` and must be from `least` to `most` in each row."""

    design: Array
    rest: Array
    least: Array
    most: Array
    levels: list[tuple[Array, tuple[Limit, ...]]]


def _end(model: Linked, sample: Sample, priors: Priors, name: str, least: Array, most: Array) -> _End:
    if equation := next((e for e in model.equations if e.parameter.name == name), None):
        design, rest = free_part(equation, sample, priors)
        return _End(design, rest, least, most, list(own_levels(equation, sample, priors)))
    if name in sample.given or priors[name].is_known:
        known = sample.given[name][0] if name in sample.given else priors[name]["value"]
        return _End(np.ones((sample.rows, 0)), known, least, most, [])
    every_row = np.ones(sample.rows, dtype=bool), (Limit("grows", name),)
    return _End(np.ones((sample.rows, 1)), 0, least, most, [every_row])


def boundary_paths(model: Linked, sample: Sample, priors: Priors) -> Iterator[BoundaryPath]:
    if len(model.family.thresholds) < 2 or not model.equations:
        return
    blames = tuple(Limit("grows", e.name) for e in model.equations)
    for member, (lower, upper) in enumerate(zip(*sample.ends, strict=True)):
        bounds = model.family.bounds({"least": upper, "most": lower})
        ends = [_end(model, sample, priors, name, *bound) for name, bound in bounds.items()]
        weights = np.broadcast_to(sample.frequencies, sample.y.shape)[member]
        when = np.arange(len(sample.y)) == member
        if (rows := _meeting(ends, lower, lower == upper)).any():
            free = sum(bool(end.design.size) for end in ends)
            yield BoundaryPath((), weights @ rows, _MEET, when, -free, blames=blames)
        # As an end leaves, each row that is bounded on its side has a probability of about 1 / t.
        for end, other, bounded in zip(ends, ends[::-1], np.isfinite([lower, upper]), strict=True):
            for rows, limits in () if sample.is_truncated else end.levels:
                along = [
                    Limit("wanders", x[0].name, x[0].index) for own, x in other.levels if (own == rows).all()
                ]
                power, cause = -weights @ (rows & bounded), FEW if rows.all() else _FEW
                yield BoundaryPath((*limits, *along), power, cause, when, 1 - len(limits))


def _meeting(ends: list[_End], y: Array, exact: Array) -> Array:
    """Some equal rows on which both ends can rest, with every other row between them; or none."""
    for end in (end for end in ends if end.design.shape[1] < 2 and (end.design == 1).all()):
        exact = exact & (
            (y == np.max(end.least)) | (y == np.min(end.most)) if end.design.size else y == end.rest
        )
    design = np.hstack([end.design for end in ends])
    leverage = (factorise(design)[0] ** 2).sum(1)
    for row in np.flatnonzero(exact)[np.argsort(-leverage[exact])[:_MOST_TRIED]]:
        on = exact & (design == design[row]).all(1) & (y == y[row])
        ranks = (
            rank_if_fitted(e.design, *(np.where(on, y, x) - e.rest for x in (e.least, e.most))) for e in ends
        )
        if None not in ranks:
            return on
    return np.zeros(len(y), dtype=bool)
