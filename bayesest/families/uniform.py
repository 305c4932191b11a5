"""The uniform family."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import stats

from bayesest.builder.boundary_paths import EQUAL, FEW, BoundaryPath, Limit
from bayesest.builder.degenerations import Degeneration
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.errors import ModelError
from bayesest.core.parameter import REAL, Parameter
from bayesest.core.prior import FLAT, Priors, are_flat
from bayesest.core.sample import Sample
from bayesest.data.columns import require
from bayesest.families.base import Distribution
from bayesest.families.special import masked
from bayesest.inference.problem import Posterior, Uniforms
from bayesest.priors.conjugate import Pareto


class Uniform(Distribution):
    """Values spread evenly from `lower` to `upper`.

    Parameters
    ----------
    lower, upper : prior or number, optional
        With ``lower=0``, a Pareto prior on `upper` is conjugate.

    Examples
    --------
    >>> be.Uniform(lower=0).fit([2.1, 7.4, 3.3]).ml
    {'upper': 7.4}
    """

    parameters = (Parameter("lower", REAL), Parameter("upper", REAL))

    main = "upper"
    has_other_paths = True  # Its ends may also slide between the rows' bounds.

    def __init__(self, lower: Any = None, upper: Any = None) -> None:
        super().__init__({"lower": lower, "upper": upper})
        if not self._ends[0] < self._ends[1]:
            raise ModelError(f"In {self}, lower must be below upper.")

    @property
    def _ends(self) -> tuple[float, float]:
        lower, upper = (self.priors.get(name, FLAT) for name in ("lower", "upper"))
        return lower.known_or(-np.inf), upper.known_or(np.inf)

    def numbers(self, frame: pd.DataFrame, like: Sample | None) -> Sample:
        sample, (lower, upper) = super().numbers(frame, like), self._ends
        if like is None:
            inside = (sample.y[0] >= lower) & (sample.y[0] <= upper)
            require(frame.iloc[:, 0], inside, f"data must be from {lower} to {upper}")
        return sample

    def distribution(self, args: Tensors) -> Tensor:
        return pm.Uniform.dist(args["lower"], args["upper"])

    def _log_share(self, args: Tensors, length: Tensor) -> Tensor:
        width = args["upper"] - args["lower"]
        return masked(length > 0, lambda length: pt.log(pt.minimum(length / width, 1)), length)

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        return self._log_share(args, y - args["lower"])

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        return self._log_share(args, args["upper"] - y)

    def log_between(self, args: Tensors, lower: Tensor, upper: Tensor) -> Tensor:
        """Exact however narrow the interval, and wherever an end of the support cuts it."""
        return self._log_share(args, pt.minimum(upper, args["upper"]) - pt.maximum(lower, args["lower"]))

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        return (args["lower"] + args["upper"]) / 2, (args["upper"] - args["lower"]) ** 2 / 12

    def reduce(self, sample: Sample) -> Arrays:
        return {"count": sample.count, "least": sample.y.min(1), "most": sample.y.max(1)}

    def bounds(self, stats: Arrays) -> dict[str, tuple[Array, Array]]:
        return {"lower": (-np.inf, stats["least"]), "upper": (stats["most"], np.inf)}

    def admits(self, values: Arrays) -> Array:
        return values["lower"] < values["upper"]

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        return -stats["count"] * pt.log(values["upper"] - values["lower"])

    def _tightest(self, stats: Arrays, priors: Priors) -> tuple[Array, Array]:
        return priors["lower"].known_or(stats["least"]), priors["upper"].known_or(stats["most"])

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        lower, upper = self._tightest(stats, priors)
        margin = np.where(upper > lower, upper - lower, 1) / stats["count"]
        return [{"lower": lower - margin, "upper": upper + margin}]

    def information_root(self, stats: Arrays, start: Arrays) -> Arrays:
        return dict.fromkeys(("lower", "upper"), stats["count"] / (start["upper"] - start["lower"]))

    def boundary_paths(self, stats: Arrays, priors: Priors) -> list[BoundaryPath]:
        count, point = stats["count"], stats["most"]
        meeting = (Limit("settles", "lower", at=point), Limit("settles", "upper", at=point))
        return [
            BoundaryPath(meeting, count, EQUAL, stats["least"] == point),
            BoundaryPath((Limit("grows", "upper"), Limit("wanders", "lower")), -count, FEW, spread=1),
            BoundaryPath((Limit("grows", "lower"), Limit("wanders", "upper")), -count, FEW, spread=1),
        ]

    def degenerations(self, priors: Priors, at: Array) -> list[Degeneration]:
        return [
            Degeneration("up", (Limit("grows", "upper", side=1),), 1, spread=1),
            Degeneration("down", (Limit("grows", "lower", side=-1),), 1, spread=1),
            Degeneration("point", (Limit("settles", "lower", at=at), Limit("settles", "upper", at=at))),
        ]

    def _pareto(self, stats: Arrays, priors: Priors) -> tuple[Array, Array, Array] | None:
        """The tightest ends, and the power at which the density falls with the width, less one."""
        lower, upper = self._tightest(stats, priors)
        if isinstance(priors["upper"], Pareto) and priors["lower"].known_or(np.nan) == 0:
            return lower, np.maximum(upper, priors["upper"]["m"]), stats["count"] + priors["upper"]["alpha"]
        return (lower, upper, stats["count"] - 1) if are_flat(priors) else None

    def prior_sizes(self, stats: Arrays, priors: Priors) -> Arrays:
        return {"upper": priors["upper"].args.get("alpha", np.nan)} if self._pareto(stats, priors) else {}

    def mode(self, stats: Arrays, priors: Priors) -> Arrays | None:
        form = self._pareto(stats, priors)
        return form and {"lower": form[0], "upper": form[1]}

    def posterior(self, statistics: Arrays, priors: Priors) -> Posterior | None:
        if (form := self._pareto(statistics, priors)) is None:
            return None
        lower, upper, power = form
        width, free = upper - lower, [name for name, prior in priors.items() if not prior.is_known]
        first = power - (len(free) - 1)

        def draw(uniforms: Uniforms) -> Arrays:
            """One end from its marginal, then the other given it."""
            gaps = {free[0]: stats.lomax.ppf(uniforms(ordered=True), first) * width}
            if len(free) == 2:
                gaps[free[1]] = stats.lomax.ppf(uniforms(), power) * (width + gaps[free[0]])
            return {"lower": lower - gaps.get("lower", 0), "upper": upper + gaps.get("upper", 0)}

        beyond = stats.lomax(first, scale=width)
        marginals = {"lower": _Shifted(beyond, lower, -1), "upper": _Shifted(beyond, upper, 1)}
        return Posterior(draw, marginals)


class _Shifted:
    """The distribution of ``end + sign * gap``."""

    def __init__(self, gap: Any, end: Array, sign: int) -> None:
        self.mean = lambda: end + sign * gap.mean()
        self.std = gap.std
        self.logpdf = lambda x: gap.logpdf(sign * (x - end))
        self.ppf = lambda level: end + sign * (gap.ppf if sign > 0 else gap.isf)(level)
        self.isf = lambda level: end + sign * (gap.isf if sign > 0 else gap.ppf)(level)
