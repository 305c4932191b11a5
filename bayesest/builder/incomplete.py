"""The likelihood of censored and truncated rows, for any univariate family."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pytensor.tensor as pt

from bayesest.builder.family import Family
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors, under_prefix
from bayesest.core.sample import Sample

_NARROW = 1e-3
"""An interval that holds less than this share of its tail is integrated, since subtracting would cancel."""
_NODES = (0.5 - 12**-0.5, 0.5 + 12**-0.5)
"""Gauss's two-point rule, whose error there is about the fourth power of that share."""
_PARTS = ("exact", "censored", "left", "truncated")
"""Rows that are censored on the left stand apart from those on the right, so that each needs one tail only."""


def _finite(y: Tensor) -> Tensor:
    return pt.switch(pt.abs(y) < np.inf, y, 1)


def _where(
    rows: Tensor, family: Family, function: Callable, args: Tensors, y: Tensor, other: Tensor
) -> Tensor:
    """A function on some rows only. The arguments are masked too, or a NaN elsewhere would reach the gradient."""
    vectors = {p.name for p in family.parameters if p.dims}
    masked = {
        name: x if name in vectors or x.ndim > rows.ndim else pt.switch(rows, x, 1)
        for name, x in args.items()
    }
    # PyTensor merges switches on one condition, which would let an infinite `y` back in.
    return pt.switch(rows, function(masked, _finite(y)), other)


def log_probability(family: Family, args: Tensors, lower: Tensor | None, upper: Tensor | None) -> Tensor:
    """Of a value from `lower` to `upper`, inclusive. Either may be infinite, or None if it is in every row."""

    def tail(function: Callable, end: Tensor, if_open: float) -> Tensor:
        return _where(~pt.isinf(end), family, function, args, end, if_open)

    if lower is None:
        return tail(family.log_cdf, upper, 0)
    if upper is not None and (own := family.log_between(args, lower, upper)) is not None:
        return own
    lower = lower - 1 if family.discrete else lower
    above = tail(family.log_survival, lower, 0)
    if upper is None:
        return above
    # Work in the smaller tail, where the logs keep their digits.
    below = tail(family.log_cdf, upper, 0)
    whole = pt.minimum(above, below)
    beyond = pt.switch(
        above < below, tail(family.log_survival, upper, -np.inf), tail(family.log_cdf, lower, -np.inf)
    )
    gap = pt.switch(pt.isinf(beyond), -np.inf, beyond - whole)
    if family.discrete:
        return whole + pt.log1mexp(gap)

    def integral(args: Tensors, width: Tensor) -> Tensor:
        first, second = (family.log_density(args, _finite(lower) + node * width) for node in _NODES)
        return pt.log(width / 2) + first + pt.softplus(second - first)

    wide = whole + pt.log1mexp(pt.minimum(gap, -_NARROW))
    return _where(gap > -_NARROW, family, integral, args, upper - lower, wide)


def closed_ends(sample: Sample) -> tuple[str, ...]:
    """The bounds that close some censored or truncated row, and ``"both"`` if a censored row has two.

    Each of the others would only lengthen a graph.
    """
    rows = {"lower": sample.censored, "upper": sample.censored}
    closing = {name: np.isfinite(end) & rows.get(name, True) for name, end in sample.bounds.items()}
    closing["both"] = closing.get("lower", False) & closing.get("upper", False)
    return tuple(name for name, closes in closing.items() if np.any(closes))


def by_kind(sample: Sample) -> Iterator[tuple[Array, Sample]]:
    """One data set's rows, split so that none pays for a density or a tail that only others need."""
    if sample.censored is None:
        yield np.arange(sample.rows), sample
        return
    lower, upper = (end[0] for end in sample.ends)
    kinds = np.select([lower == upper, np.isinf(lower), np.isinf(upper)], [0, 1, 2], 3)
    for kind in np.unique(kinds):
        part = sample.select(rows := np.flatnonzero(kinds == kind))
        window = {name: end for name, end in part.bounds.items() if name not in ("lower", "upper")}
        yield rows, part if kind else replace(part, bounds=window)


def pointwise(family: Family, args: Tensors, y: Tensor, bounds: Tensors, closed: tuple[str, ...]) -> Tensor:
    """The log-likelihood of each row, with any of a sample's bounds, given its `closed_ends`."""

    def between(ends: Tensors) -> Tensor:
        lower, upper = (end if name in closed else None for name, end in ends.items())
        return 0 if lower is None and upper is None else log_probability(family, args, lower, upper)

    if "lower" in bounds:
        exact = pt.eq(bounds["lower"], bounds["upper"])
        ends = {
            name: pt.switch(exact, end, bounds[name]) for name, end in (("lower", -np.inf), ("upper", np.inf))
        }
        sides = [ends] if "both" in closed else [ends | {name: None} for name in ends]
        result = _where(exact, family, family.log_density, args, y, sum(map(between, sides)))
    else:
        result = family.log_density(args, y)
    if "truncated_lower" in bounds:
        result -= between({name: bounds[name] for name in ("truncated_lower", "truncated_upper")})
    return result


def reduce(family: Family, sample: Sample) -> Arrays:
    """The family's statistics, as if each `y` were exact; and under a prefix, those of each kind of row."""
    if not sample.bounds:
        return family.reduce(sample)
    (lower, upper), (start, stop), censored = sample.ends, sample.window, sample.censored
    plain = replace(sample, bounds={})
    if family.memoryless and np.isinf(stop).all() and ((lower == upper) | np.isinf(upper)).all():
        exposures = replace(plain, y=np.maximum(lower, 0) - np.maximum(start, 0))
        return family.reduce(exposures) | {"events": sample.total(lower == upper)}
    parts: dict[str, Arrays] = {}
    if censored is not None and censored.any():
        if not censored.all():
            parts["exact"] = _shortcuts(family).reduce(family, _rows(plain, ~censored))
        left, right = np.isinf(lower) & np.isfinite(upper), np.isinf(upper)
        if left.any() and right.any() and (censored == left | right).all():
            parts["left"], censored = _distinct_bounds(plain, left, lower, upper), right
        parts["censored"] = _distinct_bounds(plain, censored, lower, upper)
    if (truncated := np.isfinite(start) | np.isfinite(stop)).any():
        parts["truncated"] = _distinct_bounds(plain, truncated, start, stop)
    stats = family.reduce(plain)
    if "least" in stats:
        stats |= {"least": upper.min(1), "most": lower.max(1)}
    if "at_least" in stats:
        stats["at_least"] = sample.count_at_least()
    return stats | {f"{part} {name}": array for part, own in parts.items() for name, array in own.items()}


def _shortcuts(family: Family) -> type[Family]:
    """A regression's statistics may rest on every member's rows having the same weights, so it goes by rows."""
    return Family if getattr(family, "conditional", False) else type(family)


def _rows(sample: Sample, chosen: Array) -> Sample:
    """The rows that any member has `chosen`, with weight zero in the other members."""
    return replace(sample, weights=sample.frequencies * chosen).select(chosen.any(0))


def _distinct_bounds(sample: Sample, chosen: Array, lower: Array, upper: Array) -> Arrays:
    """The chosen rows' weights and ends, with what they are given. Equal rows are merged."""
    ends = {"lower": np.where(chosen, lower, -np.inf), "upper": np.where(chosen, upper, np.inf)}
    part = _rows(replace(sample, bounds=ends), chosen)
    if len(part.y) == 1 and not part.given:
        pairs = np.empty(part.rows, complex)  # These sort as pairs do, and far faster than rows.
        pairs.real, pairs.imag = (end[0] for end in part.ends)
        _, first, which = np.unique(pairs, return_index=True, return_inverse=True)
        part = replace(part.select(first), weights=np.bincount(which, part.frequencies[0])[None])
    elif len(part.y) > 1:
        part = part.merged()
    ends = {name: end for name, end in part.bounds.items() if np.isfinite(end).any() or name == "lower"}
    if "upper" in ends and np.isinf(ends["lower"]).all():
        del ends["lower"]
    # The prefix keeps the ends apart from a Uniform's parameters, which may be given.
    return {"weights": part.frequencies} | {f"y_{name}": end for name, end in ends.items()} | part.given


def is_complete(stats: Arrays) -> bool:
    """Whether the family's own statistics are sufficient, so that its closed forms hold."""
    return not any(name.partition(" ")[0] in _PARTS for name in stats)


def loglik(family: Family, values: Tensors, stats: Tensors) -> Tensor:
    """From what `reduce` gave."""
    exact, censored, left, truncated = (under_prefix(f"{part} ", stats) for part in _PARTS)

    def total(rows: Tensors) -> Tensor:
        weights, lower, upper = (rows.pop(name, None) for name in ("weights", "y_lower", "y_upper"))
        return (weights * log_probability(family, family.arguments(values, rows), lower, upper)).sum()

    result = total(censored) if censored else family.loglik(values, stats)
    if left:
        result += total(left)
    if exact:  # Some members of a batch may have no such row.
        some = exact["count"] > 0
        masked = {name: pt.switch(some, x, 1) for name, x in values.items()}
        result += pt.switch(some, _shortcuts(family).loglik(family, masked, exact), 0)
    return result - total(truncated) if truncated else result
