"""Zeros beside another family: a value is one of that family's with probability ``psi``, and otherwise 0."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad

from bayesest.builder import incomplete
from bayesest.builder.boundary_paths import EQUAL, FEW, BoundaryPath, Limit
from bayesest.builder.degenerations import ALL_CENSORED
from bayesest.builder.information import Terms
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import UNIT, Parameter
from bayesest.core.prior import Priors
from bayesest.core.sample import Sample
from bayesest.families.base import Distribution
from bayesest.families.special import log_shares, times

PSI = Parameter("psi", UNIT, endpoints=(0, 1), role="probability of no structural zero")
_ALL_ZERO = "No value is above zero"
_NO_ZEROS = "Zeros could not have been recorded, and only they tell psi (fit the family without it)"
_LOWER_BOUNDS = "Every value above zero is only a lower bound"
_CAUSES = {
    EQUAL: "The values above zero are all equal",
    FEW: "There are too few values above zero",
    ALL_CENSORED: _LOWER_BOUNDS,
}
"""The plain family's causes, which here hold only for the rows above zero."""


class WithZeros(Distribution):
    """Its statistics are the `plain` family's of the rows above zero, and the number of those ``positives``."""

    plain: Distribution
    widening: ClassVar[Limit]
    """How the plain family's values grow without limit."""

    def __init__(self, psi: Any, family: type[Distribution], spellings: Mapping[str, Any]) -> None:
        super().__init__({"psi": psi, **spellings})
        self._set(plain=family(**spellings))

    def information(self, args: Tensors, held: Tensors) -> Terms:
        """The plain family's, as if a structural zero could be told from its own; and then with the two as one."""
        log_psi, log_rest = log_shares(args, "psi")
        terms = [(g, args["psi"] * weight) for g, weight in self.plain.information(args, held)]
        if self.atom:
            return [*terms, (log_psi - log_rest, pt.exp(log_psi + log_rest))]
        zero = pt.constant(0.0, dtype="float64")
        own, either = log_psi + self.plain.log_density(args, zero), self.log_density(args, zero)
        return [*terms, (log_psi, args["psi"]), (own, -pt.exp(own)), (either, pt.exp(either))]

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        psi, (mean, variance) = args["psi"], self.plain.moments(args)
        return psi * mean, psi * (variance + (1 - psi) * mean**2)

    def log_density(self, args: Tensors, y: Tensor) -> Tensor:
        return _mixed(args, self.plain.log_density(args, y), pt.eq(y, 0))

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        """Near 1, only its complement keeps its digits."""
        own = self.plain.log_cdf(args, y)
        above = -pt.exp(log_shares(args, "psi")[0]) * pt.expm1(own)
        high = (above < 0.5) & (y >= 0)
        return pt.switch(high, pt.log1p(-above * high), _mixed(args, own, y >= 0))

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        return pt.switch(y < 0, 0, log_shares(args, "psi")[0] + self.plain.log_survival(args, y))

    def log_between(self, args: Tensors, lower: Tensor, upper: Tensor) -> Tensor:
        return _mixed(args, incomplete.log_probability(self.plain, args, lower, upper), lower <= 0)

    def reduce(self, sample: Sample) -> Arrays:
        positives = sample.total(sample.y > 0)
        return self.plain.reduce(_above_zero(sample)) | {"count": sample.count, "positives": positives}

    def own(self, stats: Arrays) -> Arrays:
        """The plain family's statistics."""
        return stats | {"count": stats["positives"] + (stats["positives"] < 1)}

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        positives = stats["positives"]
        masked = {name: pt.switch(positives > 0, x, 1) for name, x in values.items()}
        return (
            times(stats["count"] - positives, self.log_density(values, pt.constant(0.0, dtype="float64")))
            + times(positives, log_shares(values, "psi")[0])
            + times(positives > 0, self.plain.loglik(masked, self.own(stats)))
        )

    def knows_every_path(self, sample: Sample) -> bool:
        """Unless the plain family has zeros too, rows with a lower bound above zero are its business alone."""
        lower, upper = sample.ends
        sure = self.atom and not sample.is_truncated and bool(((lower > 0) | (upper == 0)).all())
        return sure or not sample.bounds

    def paths_from_rows(self, sample: Sample, priors: Priors) -> list[BoundaryPath]:
        positives, zeros = sample.total(sample.ends[0] > 0), sample.total(sample.ends[1] == 0)
        paths = self._without_positives(positives == 0, priors)
        if not self.knows_every_path(sample):
            return paths + self._from_bounds(sample, priors)
        above = _above_zero(sample)
        with np.errstate(all="ignore"):
            own = self.plain.boundary_paths(self.plain.reduce(above), priors)
        paths += [
            replace(path, when=path.when & (positives > 0), cause=_CAUSES.get(path.cause, path.cause))
            for path in own or self.plain.paths_from_rows(above, priors)
        ]
        cause = "No value is zero" if self.atom else "The data need no structural zeros"
        return [
            *paths,
            BoundaryPath((Limit("to_lower", "psi"),), -positives, _ALL_ZERO, end="reachable"),
            BoundaryPath((Limit("to_upper", "psi"),), -zeros * self.atom, cause, end="reachable"),
        ]

    def _from_bounds(self, sample: Sample, priors: Priors) -> list[BoundaryPath]:
        """The level paths of censored and truncated rows, on which a search would stop anywhere."""
        (lower, upper), (start, stop) = sample.ends, sample.window
        unseen = (start > 0).all(1) & priors["psi"].is_flat
        unbounded = ((lower <= 0) | np.isinf(upper)).all(1) & np.isinf(stop).all(1)
        level = BoundaryPath((self.widening,), 0, _LOWER_BOUNDS, unbounded, spread=1, end="reachable")
        return [
            BoundaryPath((Limit("to_lower", "psi"),), 0, _NO_ZEROS, unseen),
            replace(level, when=unbounded & ((upper == 0) | np.isinf(upper)).all(1), end="open"),
            level,
        ]

    def _without_positives(self, when: Array, priors: Priors) -> list[BoundaryPath]:
        """Structural zeros then explain the data, whatever the plain family's parameters are."""
        level = BoundaryPath((self.widening,), 0, _ALL_ZERO, when, spread=1, end="reachable")
        ridge = (Limit("to_lower", "psi"), self.widening)
        paths = [level, BoundaryPath(ridge, 0, _ALL_ZERO, when & priors["psi"].is_flat)]
        for parameter in self.plain.parameters:
            paths.append(replace(level, limits=(Limit("grows", parameter.name),), spread=0))
            if 0 not in parameter.endpoints:
                paths.append(BoundaryPath((Limit("to_lower", parameter.name),), 0, _ALL_ZERO, when))
        return paths


def _mixed(args: Tensors, own: Tensor, has_zero: Tensor) -> Tensor:
    """The log probability of an event, from the plain family's `own`. Unlike PyTensor's sum it needs no rewrite."""
    log_psi, log_rest = log_shares(args, "psi")
    first, second = log_psi + own, pt.switch(has_zero, log_rest, -np.inf)
    larger = disconnected_grad(pt.maximum(first, second))
    none = pt.isinf(larger)
    shift = pt.switch(none, 0, larger)
    return larger + pt.log(pt.exp(first - shift) + pt.exp(second - shift) + none)


def _above_zero(sample: Sample) -> Sample:
    """The other rows become padding. A data set of nothing else is given a single 1, which is then ignored."""
    positive = sample.ends[0] > 0
    some, first = positive.any(1, keepdims=True), positive.argmax(1, keepdims=True)
    index = np.where(positive, np.arange(sample.rows), first)
    y, *ends = (
        np.where(some, np.take_along_axis(x, index, 1), 1) for x in (sample.y, *sample.bounds.values())
    )
    weights = np.where(some, sample.frequencies * positive, np.arange(sample.rows) == 0)
    return replace(sample, y=y, weights=weights, bounds=dict(zip(sample.bounds, ends, strict=True)))
