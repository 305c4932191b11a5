"""The values that a model lets each parameter take over the rows, and whether one model's include another's."""

from dataclasses import dataclass, replace

import numpy as np

from bayesest.builder.observation import arguments
from bayesest.core.arrays import Array
from bayesest.families.regression.links import LINKS
from bayesest.results.family_record import FamilyRecord

_SAME_VALUE = 1e-12
"""Known values that differ by less than this share are equal but for rounding."""
_WITHIN_SPAN = 1e-6
"""The sine of an angle between designs that is only rounding, for condition numbers up to about 1e9."""


@dataclass(frozen=True)
class Span:
    """A parameter whose `link` is the `known` part plus any combination of the `free` columns."""

    link: str
    free: Array
    known: Array

    def __pow__(self, power: float) -> "Span":
        """Of a positive parameter, whose link is the log."""
        return replace(self, known=power * self.known)

    def includes(self, inner: "Span") -> bool:
        basis, inner_basis = np.linalg.qr(self.free)[0], np.linalg.qr(inner.free)[0]
        columns = np.column_stack([inner_basis, inner.known - self.known])
        outside = np.linalg.norm(columns - basis @ (basis.T @ columns), axis=0)
        rounding = _SAME_VALUE * (np.linalg.norm(inner.known) + np.linalg.norm(self.known))
        return inner.link == self.link and (outside[:-1] < _WITHIN_SPAN).all() and outside[-1] <= rounding


type Ranges = dict[str, Span | Array]
"""By parameter. An array has its known values, which may be one for each row, and NaN for a free constant."""


@np.errstate(all="ignore")
def ranges_of(record: FamilyRecord) -> Ranges:
    """Gaussian noise is ``sigma``, however it was written."""
    model, problem, given = record.model, record.problem, record.sample.given
    values = problem.unpack(np.full(problem.width, np.nan))
    ranges: Ranges = values | {p.name: given[p.name][0] for p in getattr(model, "known_columns", ())}
    for equation in getattr(model, "equations", ()):
        design, coef, name = given[equation.x][0], values[equation.name], equation.parameter.name
        free = np.isnan(coef)
        columns, known = design[:, free], given.get(equation.offset, [0])[0] + design[:, ~free] @ coef[~free]
        del ranges[equation.name]
        if not free.any():
            some = problem.unpack(np.ones((1, problem.width)))
            ranges[name] = np.ravel(arguments(getattr(model, "plain", model), some, given)[name])
        elif not (np.ptp(columns, axis=0).any() or np.ptp(known)):
            ranges[name] = np.array(np.nan)
        elif np.isnan(values.get("cutpoints", 0)).any():  # They stand in for the intercept.
            ranges[name] = Span(equation.link, np.column_stack([columns, np.ones(len(known))]), known)
        else:
            ranges[name] = Span(equation.link, columns, known)
    if "variance" in ranges:
        ranges["sigma"] = ranges.pop("variance") ** 0.5
    return ranges


def group_spreads(small: FamilyRecord, large: FamilyRecord) -> Ranges | None:
    """One model's sds and correlations in the places of another's, with 0 for those that it lacks.

    None unless the other has all its group terms, on the same levels and with the same values.
    """
    inner, outer = (
        {g.name: g for g in getattr(record.problem, "groupings", ())} for record in (small, large)
    )
    values = small.problem.unpack(np.full(small.problem.width, np.nan))
    found: Ranges = {}
    if inner.keys() - outer.keys():
        return None
    for name, g in outer.items():
        sd, corr = np.zeros(g.terms), np.zeros((g.terms, g.terms))
        if own := inner.get(name):
            given, other = small.sample.given, large.sample.given
            same = (given[g.z][0][:, :, None] == other[g.z][0][:, None]).all(0)
            if not (same.any(1).all() and np.array_equal(given[g.level], other[g.level])):
                return None
            at = same.argmax(1)
            sd[at], (a, b) = values[g.sd.name], at[own.pairs]
            corr[a, b] = corr[b, a] = values.get(g.corr.name, 0)
            if np.count_nonzero(corr) > 2 * np.count_nonzero(corr[*g.pairs]):
                return None
        found |= {g.sd.name: sd, g.corr.name: corr[*g.pairs]}
    return found


@np.errstate(all="ignore")
def is_within(inner: Span | Array, outer: Span | Array) -> bool:
    """Whether the outer can take, or at an end of its domain approach, every value that the inner can."""
    if isinstance(inner, Span):
        return isinstance(outer, Span) and outer.includes(inner)
    if isinstance(outer, Span):
        linked, ones = LINKS[outer.link].of(inner), np.ones((len(outer.known), 1))
        if np.isfinite(linked).all():
            return outer.includes(Span(outer.link, ones[:, :0], linked * ones[:, 0]))
        known = outer.known if np.isinf(linked).all() else 0 * outer.known
        return not np.ndim(inner) and outer.includes(Span(outer.link, ones, known))
    free = np.isnan(outer)
    if free.any() and np.shape(inner) != np.shape(outer):
        return np.ndim(outer) == 0 and np.ptp(inner) == 0
    return bool((free | np.isclose(inner, outer, _SAME_VALUE, 0)).all())
