"""Which fits are special cases of others, and the likelihood-ratio test between them."""

from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesest.core.arrays import Array, Arrays
from bayesest.families.exponential import Exponential
from bayesest.families.gamma import Gamma
from bayesest.families.gaussian import Noise
from bayesest.families.negative_binomial import NegativeBinomial
from bayesest.families.normal import Normal
from bayesest.families.poisson import Poisson
from bayesest.families.student_t import StudentT
from bayesest.families.weibull import Weibull
from bayesest.results.family_record import FamilyRecord
from bayesest.results.record import Record

_SPECIAL_CASES: dict[tuple[type, type], Callable[..., Arrays]] = {
    (Exponential, Gamma): lambda lam: {"alpha": 1, "beta": lam},
    (Exponential, Weibull): lambda lam: {"alpha": 1, "beta": 1 / lam},
    (Normal, StudentT): lambda mu, sigma: {"nu": np.inf, "mu": mu, "sigma": sigma},
    (Poisson, NegativeBinomial): lambda mu: {"mu": mu, "alpha": np.inf},
}
"""For a family that is part of another: its parameters as the other's."""
_SAME_VALUE = 1e-12
"""Known values that differ by less than this share are equal but for rounding."""
_WITHIN_SPAN = 1e-6
"""The sine of an angle between designs that is only rounding, for condition numbers up to about 1e9."""
_NO_GAIN = 1e-6
"""A likelihood-ratio statistic below this is the rounding error of two equal maxima."""


class RatioTest(NamedTuple):
    """A model against a smaller one that is nested in it."""

    against: Hashable
    lr: float
    df: int
    p: float
    remark: str
    """Why `p` is not that of the chi-squared distribution, if it is not."""


def ratio_tests(records: Mapping[Hashable, Record]) -> dict[Hashable, RatioTest]:
    """Each model against the largest one nested in it or, of several as large, the one that fits best."""
    usable = {
        label: record
        for label, record in records.items()
        if isinstance(record, FamilyRecord)
        and np.isfinite(record.highest_loglik)
        and not record.problem.candidates
    }
    descending = sorted(usable, key=lambda x: (-usable[x].problem.dimension, -usable[x].highest_loglik))
    tests = {}
    for label, large in usable.items():
        for against in descending:
            small = usable[against]
            df = large.problem.dimension - small.problem.dimension
            if df > 0 and (freed := freed_values(small, large)) is not None:
                lr = 2 * (large.highest_loglik - small.highest_loglik)
                lr = lr if lr > _NO_GAIN else 0.0
                tests[label] = RatioTest(against, lr, df, *_p_value(lr, df, freed, large))
                break
    return tests


def freed_values(small: FamilyRecord, large: FamilyRecord) -> Arrays | None:
    """The values that `small` fixes and `large` estimates, with NaN for the rest. None unless it is nested.

    A linear predictor's coefficients are left out, since the two designs may differ.
    """
    inner, outer = _known(small), _known(large)
    inner_given, outer_given = dict(small.sample.given), dict(large.sample.given)
    if convert := _SPECIAL_CASES.get((type(small.model), type(large.model))):
        inner = convert(**inner)
    elif type(small.model) is not type(large.model):
        return None
    if inner_given and not _same_rows(small, large):
        return None
    if small.model.curved:
        if not _is_same_curve(small, large):
            return None
        inner["coef"] = inner["coef"][_order(small, large)]
    elif small.model.conditional:
        predictors = (
            _linear_predictor(given.pop("x")[0], known.pop("coef"), given.pop("offset", [0])[0])
            for known, given in ((inner, inner_given), (outer, outer_given))
        )
        if not _is_within(*predictors):
            return None
    if inner_given.keys() != outer_given.keys() or not all(
        np.array_equal(array, outer_given[name]) for name, array in inner_given.items()
    ):
        return None
    freed = {}
    for name, value in outer.items():
        own, free = np.asarray(inner[name], dtype=float), np.isnan(value)
        if own.shape != value.shape or not np.allclose(own[~free], value[~free], _SAME_VALUE, 0):
            return None
        freed[name] = np.where(free, own, np.nan)
    return {name: values for name, values in freed.items() if not np.isnan(values).all()}


def _order(small: FamilyRecord, large: FamilyRecord) -> list[int]:
    """Where each coefficient of one curve stands in the other."""
    return [small.sample.labels["term"].index(name) for name in large.sample.labels["term"]]


def _is_same_curve(small: FamilyRecord, large: FamilyRecord) -> bool:
    """Whether two nonlinear regressions have one formula, and the larger's bounds hold the smaller's values."""
    if (
        len({("".join(r.model.formula.split()), frozenset(r.sample.labels["term"])) for r in (small, large)})
        > 1
    ):
        return False
    known = _known(small)["coef"]
    ends = np.where(np.isnan(known), small.model.bounds(small.problem.stats)["coef"], known)
    (low, high), (lower, upper) = (
        ends[:, _order(small, large)],
        large.model.bounds(large.problem.stats)["coef"],
    )
    return bool(((lower <= low) & (high <= upper)).all())


def _known(record: FamilyRecord) -> Arrays:
    """Every parameter, with NaN for what is estimated. Gaussian noise is ``sigma``, however it was written."""
    values = record.problem.unpack(np.full(record.problem.width, np.nan))
    if isinstance(record.model, Noise) and "variance" in values:
        values["sigma"] = np.sqrt(values.pop("variance"))
    return values


def _same_rows(a: FamilyRecord, b: FamilyRecord) -> bool:
    return np.array_equal(a.sample.y, b.sample.y) and np.array_equal(
        a.sample.frequencies, b.sample.frequencies
    )


def _linear_predictor(design: Array, coef: Array, offset: Array) -> tuple[Array, Array]:
    """An orthonormal basis for its free part, and its known part."""
    free = np.isnan(coef)
    return np.linalg.qr(design[:, free])[0], offset + design[:, ~free] @ coef[~free]


def _is_within(inner: tuple[Array, Array], outer: tuple[Array, Array]) -> bool:
    """Whether the outer linear predictor can take every value that the inner one can."""
    (inner_basis, inner_known), (basis, known) = inner, outer
    columns = np.column_stack([inner_basis, inner_known - known])
    outside = np.linalg.norm(columns - basis @ (basis.T @ columns), axis=0)
    rounding = _SAME_VALUE * (np.linalg.norm(inner_known) + np.linalg.norm(known))
    return bool((outside[:-1] < _WITHIN_SPAN).all() and outside[-1] <= rounding)


def _p_value(lr: float, df: int, freed: Arrays, large: FamilyRecord) -> tuple[float, str]:
    """Wilks's chi-squared, or Self and Liang's (1987) mixture for one value on the boundary of its domain."""
    bounds = large.model.bounds(large.problem.stats)
    if not large.model.curved and (ends := [name for name in freed if name in bounds]):
        return np.nan, f"The data limit {ends[0]}, so lr has no chi-squared distribution, and no p-value."
    ranges = {p.name: (p.domain.lower, p.domain.upper) for p in large.model.parameters} | bounds
    on_boundary = [
        name
        for name in freed.keys() & ranges.keys()
        for end in ranges[name]
        for _ in np.flatnonzero(freed[name] == end)
    ]
    if len(on_boundary) > 1:
        return np.nan, "Several tested values are on the boundary of their range, so there is no p-value."
    if not on_boundary:
        return special.chdtrc(df, lr), ""
    fewer = special.chdtrc(df - 1, lr) if df > 1 else float(lr == 0)
    return (fewer + special.chdtrc(df, lr)) / 2, (
        f"The tested value of {on_boundary[0]} is on the boundary of its range, so lr_p is from an equal "
        f"mixture of chi-squared distributions with {df - 1} and {df} degrees of freedom."
    )
