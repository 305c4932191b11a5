"""The Cauchy family."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesest.builder.boundary_paths import BoundaryPath
from bayesest.builder.degenerations import Degeneration, power_tail_paths
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.prior import Priors
from bayesest.core.sample import Sample
from bayesest.families.location_scale import LocationScale, deviation, location_and_scale, quantile

_MOST_TRIED, _MOST_MODES = 200, 12
"""With a small scale, the likelihood is compared at so many of the values, and searched from the best."""


class Cauchy(LocationScale):
    """Values with tails so heavy that they have no mean.

    Parameters
    ----------
    alpha, beta : prior or number, optional
        The location, which is the median, and the scale, which is half the distance between the quartiles.

    Examples
    --------
    >>> round(be.Cauchy().fit([-90, 2, 3, 4, 96], estimators="ml").ml["alpha"], 8)
    3.0
    """

    parameters, main = location_and_scale("alpha", "beta"), "alpha"

    def __init__(self, alpha: Any = None, beta: Any = None) -> None:
        super().__init__({"alpha": alpha, "beta": beta})

    def distribution(self, args: Tensors) -> Tensor:
        return pm.Cauchy.dist(args["alpha"], args["beta"])

    def standard_log_density(self, z: Tensor) -> Tensor:
        return -np.log(np.pi) - pt.log1p(z**2)

    def standard_log_cdf(self, z: Tensor) -> Tensor:
        tail = pt.arctan2(1, pt.switch(z < 0, -z, z)) / np.pi
        return pt.switch(z < 0, pt.log(tail), pt.log1p(-tail))

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        return np.nan * args["alpha"], np.nan * args["beta"]

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        """The likelihood has one mode (Copas, 1975), unless the scale is held small: then one at every cluster."""
        y, location, scale = stats["y"], priors["alpha"], priors["beta"]
        alpha = location.known_or(quantile(stats, 0.5))
        beta = quantile(stats | {"y": np.abs(y - np.reshape(alpha, (-1, 1)))}, 0.5)
        starts = [{"alpha": alpha, "beta": np.where(beta > 0, beta, deviation(stats, alpha))}]
        if scale.is_flat or location.is_known:
            return starts
        beta = scale.known_or((*scale.geometry.centres, 1)[0])
        points = np.sort(y)[:, np.linspace(0, y.shape[1] - 1, min(y.shape[1], _MOST_TRIED), dtype=int)]
        losses = [(stats["weights"] * np.log1p(((y - x[:, None]) / beta) ** 2)).sum(1) for x in points.T]
        losses = np.transpose(losses) - location.logpdf(points.ravel()).reshape(points.shape)
        best = np.take_along_axis(points, np.argsort(losses)[:, :_MOST_MODES], 1)
        return starts + [{"alpha": alpha, "beta": beta} for alpha in best.T]

    def degenerations(self, priors: Priors, at: Array) -> list[Degeneration] | None:
        """Power tails have spikes that these cannot state, so with a formula the probes decide."""
        return None

    def paths_from_rows(self, sample: Sample, priors: Priors) -> list[BoundaryPath]:
        return power_tail_paths(*self.names, sample, priors, (1, 1))

    def predictive_order(self, stats: Arrays, priors: Priors) -> float:
        return 1
