"""Which fits are special cases of others, and the likelihood-ratio test between them."""

from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesest.builder.family import Family
from bayesest.core.arrays import Arrays
from bayesest.families.regression.linked import Linked
from bayesest.learning.spans import Ranges, Span, group_spreads, is_within, ranges_of
from bayesest.results.family_record import FamilyRecord
from bayesest.results.record import Record

_ONE, _INFINITE = np.array(1.0), np.array(np.inf)
_SPECIAL_CASES: dict[tuple[str, str], Callable[..., Ranges]] = {
    ("Exponential", "Gamma"): lambda lam: {"alpha": _ONE, "beta": lam, "mu": lam**-1.0},
    ("Exponential", "Weibull"): lambda lam: {"alpha": _ONE, "beta": lam**-1.0},
    ("Binomial", "BetaBinomial"): lambda p: {"mu": p, "nu": _INFINITE},
    ("Gumbel", "GenExtreme"): lambda mu, beta: {"mu": mu, "sigma": beta, "xi": np.array(0.0)},
    ("Cauchy", "StudentT"): lambda alpha, beta: {"nu": _ONE, "mu": alpha, "sigma": beta},
    ("Normal", "StudentT"): lambda **own: own | {"nu": _INFINITE},
    ("Poisson", "NegativeBinomial"): lambda **own: own | {"alpha": _INFINITE},
    ("Poisson", "ZeroInflatedPoisson"): lambda **own: own | {"psi": _ONE},
    ("NegativeBinomial", "ZeroInflatedNegativeBinomial"): lambda **own: own | {"psi": _ONE},
    ("ZeroInflatedPoisson", "ZeroInflatedNegativeBinomial"): lambda **own: own | {"alpha": _INFINITE},
}
"""For a family that is part of another: its parameters as the other's."""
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
        and np.isfinite(record.max_loglik)
        and not record.problem.candidates
    }
    descending = sorted(usable, key=lambda x: (-usable[x].problem.dimension, -usable[x].max_loglik))
    tests = {}
    for label, large in usable.items():
        for against in descending:
            small = usable[against]
            df = large.problem.dimension - small.problem.dimension
            if df > 0 and (freed := freed_values(small, large)) is not None:
                lr = 2 * (large.max_loglik - small.max_loglik)
                lr = lr if lr > _NO_GAIN else 0.0
                tests[label] = RatioTest(against, lr, df, *_p_value(lr, df, freed, large))
                break
    return tests


def freed_values(small: FamilyRecord, large: FamilyRecord) -> Arrays | None:
    """The values that `small` fixes and `large` estimates, with NaN for the rest. None unless it is nested."""
    if small.model.curved != large.model.curved or not _same_rows(small, large):
        return None
    inner, outer = ranges_of(small), ranges_of(large)
    if convert := _SPECIAL_CASES.get((small.model.family_name, large.model.family_name)):
        inner = convert(**inner)
    elif len({(type(x), getattr(x, "link", None)) for x in (_family(small), _family(large))}) > 1:
        return None
    if small.model.curved:
        if not _is_same_curve(small, large):
            return None
        inner["coef"] = np.asarray(inner["coef"])[_order(small, large)]
    if (spreads := group_spreads(small, large)) is None:
        return None
    inner |= spreads
    forms = [record.model.form for record in (small, large) if isinstance(record.model, Linked)]
    if (form := next(filter(None, forms), None)) and not any(isinstance(x, Span) for x in inner.values()):
        inner = (form.to_own if form.mean.name in inner else form.from_own)(inner) | inner
    freed = {}
    for name, own in outer.items():
        if name not in inner or not is_within(inner[name], own):
            return None
        if not isinstance(value := inner[name], Span):
            freed[name] = value if isinstance(own, Span) else np.where(np.isnan(own), value, np.nan)
    return {name: values for name, values in freed.items() if not np.isnan(values).all()}


def _family(record: FamilyRecord) -> Family:
    return record.model.family if isinstance(record.model, Linked) else record.model


def _order(small: FamilyRecord, large: FamilyRecord) -> list[int]:
    """Where each coefficient of one curve stands in the other."""
    return [small.sample.labels["term"].index(name) for name in large.sample.labels["term"]]


def _is_same_curve(small: FamilyRecord, large: FamilyRecord) -> bool:
    """Whether two nonlinear regressions have one formula, and the larger's bounds hold the smaller's values."""
    forms = {("".join(r.model.formula.split()), frozenset(r.sample.labels["term"])) for r in (small, large)}
    if len(forms) > 1:
        return False
    known = np.asarray(ranges_of(small)["coef"])
    ends = np.where(np.isnan(known), small.model.bounds(small.problem.stats)["coef"], known)
    low, high = ends[:, _order(small, large)]
    lower, upper = large.model.bounds(large.problem.stats)["coef"]
    return bool(((lower <= low) & (high <= upper)).all())


def _same_rows(small: FamilyRecord, large: FamilyRecord) -> bool:
    """Whether they hold the same values, observed in the same way. A plain family's may be in any order."""
    tables = []
    for sample in (small.sample, large.sample):
        given = [sample.given[name] for name in ("n", "x")[: 1 + small.model.curved] if name in sample.given]
        rows = np.hstack([x[0].reshape(sample.rows, -1) for x in (*sample.ends, *sample.window, *given)])
        weights = sample.frequencies[0]
        if not small.model.conditional:
            rows, which = np.unique(rows, axis=0, return_inverse=True)
            weights = np.bincount(which, weights)
        tables.append(np.column_stack([rows, weights])[weights > 0])
    return np.array_equal(*tables)


def _p_value(lr: float, df: int, freed: Arrays, large: FamilyRecord) -> tuple[float, str]:
    """Wilks's chi-squared, or Self and Liang's (1987) mixture for one value on the boundary of its domain."""
    bounds = (large.model if large.model.curved else _family(large)).bounds(large.problem.stats)
    varying = {name for name, own in ranges_of(large).items() if isinstance(own, Span)}
    if not large.model.curved and (ends := [name for name in bounds if name in freed.keys() | varying]):
        return np.nan, f"The data limit {ends[0]}, so lr has no chi-squared distribution, and no p-value."
    parameters = (*_family(large).parameters, *large.model.parameters)
    ranges = {p.name: (p.domain.lower, p.domain.upper) for p in parameters} | bounds
    on_boundary = [
        name
        for name in freed.keys() & ranges.keys()
        for end in ranges[name]
        for _ in np.flatnonzero(freed[name] == end)
    ]
    if lost := [name for name in on_boundary if name in varying]:
        return np.nan, f"At the tested value of {lost[0]} its terms have no effect, so there is no p-value."
    if len(on_boundary) > 1:
        return np.nan, "Several tested values are on the boundary of their range, so there is no p-value."
    if not on_boundary:
        return special.chdtrc(df, lr), ""
    fewer = special.chdtrc(df - 1, lr) if df > 1 else float(lr == 0)
    return (fewer + special.chdtrc(df, lr)) / 2, (
        f"The tested value of {on_boundary[0]} is on the boundary of its range, so lr_p is from an equal "
        f"mixture of chi-squared distributions with {df - 1} and {df} degrees of freedom."
    )
