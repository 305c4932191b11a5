"""The Wald, or inverse Gaussian, family."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesest.builder.boundary_paths import EQUAL, FEW, BoundaryPath, Limit
from bayesest.builder.degenerations import Degeneration
from bayesest.builder.information import Terms
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import POSITIVE, Parameter
from bayesest.core.prior import Priors, are_flat
from bayesest.core.sample import Sample
from bayesest.core.support import POSITIVES
from bayesest.families.base import Distribution
from bayesest.families.special import LOG_2PI, masked
from bayesest.priors.defaults import default

_DEFAULT_SIGMA = 3
"""With few values the likelihood is nearly level above their mean, so a wider default would carry `mu` far off."""
_CLOSE = 1e-5
"""Between points this close, a slope gives the drop in erfcx more exactly than subtracting does."""


class Wald(Distribution):
    """The inverse Gaussian: first passage times, with mean `mu` and variance ``mu ** 3 / lam``.

    Parameters
    ----------
    mu : prior or number, optional
        The mean. The likelihood levels off as it grows, so Bayes takes a wide LogNormal by default.
    lam : prior or number, optional
        The shape, in the data's units.

    Examples
    --------
    >>> be.Wald().fit([1, 3], estimators="ml").ml
    {'mu': 2.0, 'lam': 6.0}
    """

    parameters = (
        Parameter("mu", POSITIVE, role="mean", tends_to="a Levy distribution, which has no mean"),
        Parameter("lam", POSITIVE, role="shape"),
    )
    support, main = POSITIVES, "mu"
    has_other_paths = levels_off = True  # To the Levy distribution.

    def __init__(self, mu: Any = None, lam: Any = None) -> None:
        super().__init__({"mu": mu, "lam": lam})

    def defaults(self, stats: Arrays) -> Priors:
        return {"mu": default(stats["mean"], _DEFAULT_SIGMA)}

    def distribution(self, args: Tensors) -> Tensor:
        return pm.Wald.dist(args["mu"], args["lam"])

    def log_density(self, args: Tensors, y: Tensor) -> Tensor:
        def inside(y: Tensor) -> Tensor:
            squares = args["lam"] / y * (y * _reciprocal_mean(args) - 1) ** 2
            return (pt.log(args["lam"]) - 3 * pt.log(y) - LOG_2PI - squares) / 2

        return masked(y > 0, inside, y)

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        return masked((y > 0) & (y < np.inf), lambda y: _log_tails(args, y)[0], y, pt.log(y > 0))

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        return masked((y > 0) & (y < np.inf), lambda y: _log_tails(args, y)[1], y, pt.log(y <= 0))

    def information(self, args: Tensors, held: Tensors) -> Terms:
        inverse = _reciprocal_mean(args)
        return [(pt.log(inverse), args["lam"] * inverse), (pt.log(args["lam"]), 0.5)]

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        return args["mu"], args["mu"] ** 3 / args["lam"]

    def reduce(self, sample: Sample) -> Arrays:
        mean = sample.mean_of()
        # The mean reciprocal, less the reciprocal of the mean.
        gap = sample.mean_of(lambda part: (part.y / mean[:, None] - 1) ** 2 / part.y)
        log_gap = np.log(mean) - sample.mean_of(lambda part: np.log(part.y))
        return {"count": sample.count, "mean": mean, "gap": gap, "log_gap": log_gap}

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        gaps = (3 * stats["log_gap"] - values["lam"] * stats["gap"]) / 2
        return stats["count"] * (self.log_density(values, stats["mean"]) + gaps)

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        mean = stats["mean"]
        gap = stats["gap"] + (mean / priors["mu"].known_or(mean) - 1) ** 2 / mean
        return [{"mu": mean, "lam": priors["lam"].known_or(np.where(gap > 0, 1 / gap, mean))}]

    def mode(self, stats: Arrays, priors: Priors) -> Arrays | None:
        return self.starts(stats, priors)[0] if are_flat(priors) else None

    def boundary_paths(self, stats: Arrays, priors: Priors) -> list[BoundaryPath]:
        count, level = stats["count"], "The likelihood levels off as mu grows"
        point = (Limit("grows", "lam", rate=2), Limit("settles", "mu", at=stats["mean"]))
        return [
            BoundaryPath(point, count, EQUAL, stats["gap"] == 0),
            BoundaryPath((Limit("grows", "mu"),), 0, level, spread=1, end="reachable"),
            BoundaryPath((Limit("to_lower", "lam"),), -count / 2, FEW, spread=0.5),
            BoundaryPath((Limit("to_lower", "mu"), Limit("to_lower", "lam", rate=2)), -count, FEW),
        ]

    def degenerations(self, priors: Priors, at: Array) -> list[Degeneration]:
        return [
            Degeneration("up", (Limit("grows", "mu"), Limit("grows", "lam")), spread=1),
            Degeneration("down", (Limit("to_lower", "mu"),)),
            Degeneration("down", (Limit("to_lower", "lam"),), 0.5),
            Degeneration("point", (Limit("grows", "lam", rate=2), Limit("settles", "mu", at=at))),
        ]


def _reciprocal_mean(args: Tensors) -> Tensor:
    """From its log, if a link gave that too: far along the plateau the mean overflows, and its gradient is NaN."""
    return pt.exp(-args["log mu"]) if "log mu" in args else 1 / args["mu"]


def _log_tails(args: Tensors, y: Tensor) -> tuple[Tensor, Tensor]:
    """The log CDF and survival function. Their two normal terms share a factor, which leaves erfcx of each."""
    root = pt.sqrt(args["lam"] / y / 2)
    middle = root * y * _reciprocal_mean(args)
    near, far, low = middle - root, middle + root, middle - root < -1
    first, second = pt.erfcx(pt.switch(low, -near, near)), pt.erfcx(far)
    slope = 2 / np.sqrt(np.pi) - 2 * middle * pt.erfcx(middle)
    drop = pt.switch(root < _CLOSE * (1 + middle), 2 * root * slope, first - second)
    own = pt.log(pt.maximum(pt.switch(low, first + second, drop) / 2, np.finfo(float).tiny)) - near**2
    return pt.switch(low, own, pt.log1mexp(own)), pt.switch(low, pt.log1mexp(own), own)
