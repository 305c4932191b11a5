"""The von Mises family."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import special

from bayesest.builder.boundary_paths import EQUAL, BoundaryPath, Limit
from bayesest.builder.degenerations import Degeneration
from bayesest.builder.family_problem import FamilyProblem
from bayesest.builder.information import Rule
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.errors import DataError
from bayesest.core.parameter import POSITIVE, REAL, Parameter
from bayesest.core.prior import FLAT, Prior, Priors
from bayesest.core.sample import Sample
from bayesest.core.support import Support
from bayesest.data.columns import numbers
from bayesest.data.table import Table
from bayesest.families.base import Distribution
from bayesest.families.special import NEGLIGIBLE, NODES, WEIGHTS, masked
from bayesest.inference.problem import Existence
from bayesest.priors.continuous import Univariate
from bayesest.priors.wrapped import Wrapped

_TURN = 2 * np.pi
_SLACK = 0.02
"""Users round pi: 3.15 and 6.3 are still radians, and a prior from 0 to 6.28 is meant for the whole circle."""
_BALANCED = 1e-14
"""A mean resultant length this small is zero but for rounding."""
_SHORTEST = 0.01
"""A start takes that length to be at least this, so that its kappa is above 0."""
_NO_DIRECTION = "The angles balance, so every mu fits equally well. Fix mu, give it a prior, or add data."
_DEGREES = np.linspace(-np.pi, np.pi, 360, endpoint=False)


class VonMises(Distribution):
    """Angles in radians, with density proportional to ``exp(kappa * cos(x - mu))``.

    Parameters
    ----------
    mu : prior or number, optional
        The mean direction. Its estimates and limits lie within half a turn of the data's own,
        which is from -pi to pi, so they may pass either.
    kappa : prior or number, optional
        The concentration.

    Examples
    --------
    >>> round(be.VonMises().fit([3.0, -3.1, 2.9], estimators="ml").ml["mu"], 3)
    3.028
    """

    parameters = (
        Parameter("mu", REAL, role="direction"),
        Parameter("kappa", POSITIVE, endpoints=(0,), role="concentration"),
    )
    support = Support(
        "angles in radians, within a turn of 0 (convert degrees with numpy.radians)",
        lambda y: np.abs(y) <= _TURN + _SLACK,
        -np.pi,
        np.pi,
    )
    main = circular = "mu"
    has_other_paths = True  # Arcs may also meet where the circle is cut.

    def __init__(self, mu: Any = None, kappa: Any = None) -> None:
        super().__init__({"mu": mu, "kappa": kappa})

    def numbers(self, frame: pd.DataFrame, like: Sample | None) -> Sample:
        sample = super().numbers(frame, like)
        return replace(sample, y=np.where(np.isfinite(sample.y), _wrap(np.nan_to_num(sample.y)), sample.y))

    def observed(self, sample: Sample, table: Table) -> Sample:
        if table.observed:
            ends = np.hstack([numbers(table.frame.iloc[:, 0]), *table.observed.values()])
            if (np.abs(ends[np.isfinite(ends)]) > np.pi + _SLACK).any():
                raise DataError(
                    "Censoring and truncation order angles from -pi to pi, so give them and their bounds in that range."
                )
        return super().observed(sample, table)

    def written_priors(self, sample: Sample) -> Priors:
        priors = super().written_priors(sample)
        mu = priors.get("mu")
        if isinstance(mu, Univariate) and mu.geometry.upper - mu.geometry.lower > _TURN - _SLACK:
            return priors | {"mu": Wrapped("Wrapped", {"dist": mu})}
        return priors

    def problem(self, sample: Sample) -> FamilyProblem:
        plain = super().problem(sample)
        stats = plain.stats | {"centre": _centre(plain.stats, plain.priors)}
        return _Problem(self, stats, plain.priors, plain.labels, sample)

    def distribution(self, args: Tensors) -> Tensor:
        return pm.VonMises.dist(args["mu"], args["kappa"])

    def log_density(self, args: Tensors, y: Tensor) -> Tensor:
        return -2 * args["kappa"] * pt.sin((y - args["mu"]) / 2) ** 2 - _log_total(args["kappa"])

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        return _log_arc(args["kappa"], -np.pi - args["mu"], pt.clip(y, -np.pi, np.pi) + np.pi)

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        return self.log_cdf(args | {"mu": -args["mu"]}, -y)

    def quadrature(self, args: Tensors) -> Rule:
        reach = 2 * pt.arcsin(pt.sqrt(NEGLIGIBLE / 2 / pt.maximum(args["kappa"], NEGLIGIBLE / 2 + _SLACK)))
        reach = pt.switch(args["kappa"] > NEGLIGIBLE / 2 + _SLACK, reach, np.pi)
        nodes = args["mu"] + np.r_[NODES, -NODES][:, None] * reach
        return nodes, pt.log(np.tile(WEIGHTS, 2)[:, None] * reach) + self.log_density(args, nodes)

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        """Within half a turn of `mu`."""
        kappa = np.asarray(args["kappa"])[..., None]
        with np.errstate(divide="ignore"):
            angles = NODES * 2 * np.arcsin(np.sqrt(np.minimum(NEGLIGIBLE / (2 * kappa), 1)))
        masses = WEIGHTS * np.exp(-2 * kappa * np.sin(angles / 2) ** 2)
        return args["mu"], (masses * angles**2).sum(-1) / masses.sum(-1)

    def reduce(self, sample: Sample) -> Arrays:
        first = sample.y[:, :1]  # From one of them, so that equal angles have exactly their own direction.
        resultant = sample.sum_of(lambda part: np.exp(1j * (part.y - first)))
        direction = _wrap(first[:, 0] + np.angle(resultant))
        spread = sample.mean_of(lambda part: 2 * np.sin((part.y - direction[:, None]) / 2) ** 2)
        return {"count": sample.count, "direction": direction, "centre": direction, "spread": spread}

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        spread = stats["spread"] * pt.cos(stats["direction"] - values["mu"])
        return stats["count"] * (self.log_density(values, stats["direction"]) - values["kappa"] * spread)

    def bounds(self, stats: Arrays) -> dict[str, tuple[Array, Array]]:
        """A single turn holds every direction."""
        mu = self.priors.get("mu", FLAT)
        if "centre" not in stats or (mu.is_proper and not isinstance(mu, Univariate)):
            return {}
        return {"mu": (stats["centre"] - np.pi, stats["centre"] + np.pi)}

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        nearest = stats["centre"] + _wrap(stats["direction"] - stats["centre"])
        mu = priors["mu"].known_or(nearest)
        kappa = _rough_kappa(_spread_about(stats, mu))
        return [{"mu": at, "kappa": kappa} for at in (mu, stats["centre"])[: 1 + priors["mu"].is_proper]]

    def information_root(self, stats: Arrays, start: Arrays) -> Arrays:
        return {"mu": np.sqrt(stats["count"] * start["kappa"] + 1)}

    def boundary_paths(self, stats: Arrays, priors: Priors) -> list[BoundaryPath]:
        mu = self.starts(stats, priors)[0]["mu"]
        point = (Limit("grows", "kappa", rate=2), Limit("settles", "mu", at=mu))
        return [BoundaryPath(point, stats["count"], EQUAL, _spread_about(stats, mu) < _BALANCED**2)]

    def degenerations(self, priors: Priors, at: Array) -> list[Degeneration]:
        return [Degeneration("point", (Limit("grows", "kappa", rate=2), Limit("settles", "mu", at=at)))]


class _Problem(FamilyProblem):
    def flat(self) -> Self:
        """No prior moves the turn in which ML is given."""
        return replace(super().flat(), stats=self.stats | {"centre": self.stats["direction"]})

    def existence(self, objective: str = "posterior density") -> Existence:
        found = super().existence(objective)
        if self.is_complete and self.priors["mu"].is_flat:
            balanced = self.stats["spread"] > 1 - _BALANCED
            found.no_mode[balanced] = found.no_mean[balanced] = _NO_DIRECTION
            found.orders[balanced, 0] = 0
        return found


def _wrap(angle: Array) -> Array:
    """The same direction from -pi to pi."""
    return angle - _TURN * np.round(angle / _TURN)


def _spread_about(stats: Arrays, mu: Array) -> Array:
    """The mean of ``1 - cos(y - mu)``."""
    return stats["spread"] + 2 * (1 - stats["spread"]) * np.sin((stats["direction"] - mu) / 2) ** 2


def _rough_kappa(spread: Array) -> Array:
    """Banerjee and others' (2005) approximation to its ML estimate."""
    length = np.maximum(1 - spread, _SHORTEST)
    return length * (2 - length**2) / np.where(spread > 0, np.minimum(spread, 1) * (1 + length), 1)


def _centre(stats: Arrays, priors: Priors) -> Array:
    """The middle of the turn that `mu` is confined to: near the posterior's circular mean, so that its mean is that."""
    prior: Prior = priors["mu"]
    if not isinstance(prior, Univariate):
        return stats["direction"]
    if not isinstance(prior, Wrapped):
        return np.full_like(stats["direction"], (prior.geometry.lower + prior.geometry.upper) / 2)
    grid = stats["direction"] + _DEGREES[:, None]
    spread = _spread_about(stats, grid)
    kappa = priors["kappa"].known_or(_rough_kappa(spread))
    logs = prior.logpdf(grid.ravel()).reshape(grid.shape) - stats["count"] * (
        kappa * spread + np.log(special.i0e(kappa))
    )
    return stats["direction"] + np.angle(np.exp(1j * _DEGREES) @ special.softmax(logs, axis=0))


def _slope_area(kappa: Tensor, near: Tensor, far: Tensor) -> Tensor:
    """The area between two distances from `mu`, of up to pi, under the density divided by its height at the nearer."""
    level = pt.sin(near / 2) ** 2
    steep = 2 * kappa * (pt.sin(far / 2) ** 2 - level) > NEGLIGIBLE
    rise = pt.switch(steep, level + NEGLIGIBLE / pt.switch(steep, 2 * kappa, 1), 0.5)
    width = pt.switch(steep, 2 * pt.arcsin(pt.sqrt(rise)), far) - near
    half = width[..., None] * NODES / 2
    heights = pt.exp(-2 * kappa[..., None] * pt.sin(half) * pt.sin(near[..., None] + half))
    return width * (heights * WEIGHTS).sum(-1)


def _log_total(kappa: Tensor) -> Tensor:
    """log(2 pi I0(kappa)) - kappa. SciPy's Bessel function gives up on a huge `kappa`."""
    return pt.log(2 * _slope_area(kappa, pt.as_tensor(np.float64(0)), pt.as_tensor(np.float64(np.pi))))


def _log_arc(kappa: Tensor, start: Tensor, length: Tensor) -> Tensor:
    """The log probability of an arc that starts at this angle from `mu`: a sum over the half turns that it meets."""
    halves = np.arange(3.0)
    passed = pt.floor(start / np.pi)[..., None] + halves
    begin = start[..., None] - np.pi * passed
    end = begin + length[..., None]
    met = end >= 0
    begin, end = pt.switch(pt.eq(halves, 0), begin, 0), pt.switch(met & (end < np.pi), end, np.pi)
    falling = pt.eq(passed / 2, pt.floor(passed / 2))
    near, far = pt.switch(falling, begin, np.pi - end), pt.switch(falling, end, np.pi - begin)
    logs = pt.switch(met, -2 * kappa[..., None] * pt.sin(near / 2) ** 2, -np.inf)
    largest = logs.max(-1)
    area = (pt.exp(logs - largest[..., None]) * _slope_area(kappa[..., None], near, far)).sum(-1)
    return largest + masked(area > 0, pt.log, area) - _log_total(kappa)
