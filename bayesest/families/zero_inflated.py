"""The zero-inflated Poisson and negative binomial families."""

from typing import Any

import numpy as np
import pymc as pm

from bayesest.builder.boundary_paths import Limit
from bayesest.builder.family import Family
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.prior import Priors, least_value
from bayesest.core.support import COUNTS
from bayesest.families.negative_binomial import NegativeBinomial
from bayesest.families.poisson import Poisson
from bayesest.families.zeros import PSI, WithZeros


class ZeroInflatedPoisson(WithZeros):
    """Counts that are Poisson with probability `psi`, and otherwise 0.

    Parameters
    ----------
    psi : prior or number, optional
        The probability of not being a structural zero. Its ML estimate is 1 if there are no excess zeros.
    mu : prior or number, optional
        The Poisson's mean.

    Examples
    --------
    >>> be.ZeroInflatedPoisson().fit([0, 1, 1, 2, 1], estimators="ml").ml["psi"]
    1.0
    """

    parameters = (PSI, *Poisson.parameters)
    support, widening = COUNTS, Limit("grows", "mu")
    discrete, main = True, "mu"

    def __init__(self, psi: Any = None, mu: Any = None) -> None:
        super().__init__(psi, Poisson, {"mu": mu})

    def distribution(self, args: Tensors) -> Tensor:
        return pm.ZeroInflatedPoisson.dist(args["psi"], args["mu"])

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        return _starts(stats, stats["events"] / stats["exposure"])


class ZeroInflatedNegativeBinomial(WithZeros):
    """Counts that are negative binomial with probability `psi`, and otherwise 0.

    Parameters
    ----------
    psi : prior or number, optional
        The probability of not being a structural zero. Its ML estimate is 1 if there are no excess zeros.
    mu, alpha : prior or number, optional
        The mean and the shape, with the defaults of `NegativeBinomial`. The ML estimate of
        `alpha` is infinite if a zero-inflated Poisson fits best.

    Examples
    --------
    >>> be.ZeroInflatedNegativeBinomial().fit([0, 0, 7, 8, 9], estimators="ml").ml["alpha"]
    inf
    """

    parameters = (PSI, *NegativeBinomial.parameters)
    support, widening = COUNTS, Limit("grows", "mu")
    discrete, main = True, "mu"

    def __init__(self, psi: Any = None, mu: Any = None, alpha: Any = None) -> None:
        super().__init__(psi, NegativeBinomial, {"mu": mu, "alpha": alpha})

    def defaults(self, stats: Arrays) -> Priors:
        mu = _starts(stats, stats["mean"])[0]["mu"]
        return self.plain.defaults(self.own(stats) | {"mean": mu})

    def distribution(self, args: Tensors) -> Tensor:
        return pm.ZeroInflatedNegativeBinomial.dist(args["psi"], mu=args["mu"], alpha=args["alpha"])

    def limiting(self, values: Arrays) -> Family:
        return ZeroInflatedPoisson() if np.isinf(values["alpha"]).all() else self

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        """Whatever psi is, E[Y (Y - 1)] / E[Y] is ``mu + mu / alpha``."""
        starts, ratio = _starts(stats, stats["mean"]), stats["variance"] / stats["mean"] + stats["mean"] - 1
        finite = [s | {"alpha": s["mu"] / np.maximum(ratio - s["mu"], 1 / 20)} for s in starts]
        return finite + [start | {"alpha": np.inf} for start in starts if priors["alpha"].is_flat]

    def predictive_order(self, stats: Arrays, priors: Priors) -> float:
        """The variance holds 1 / alpha, which each count above zero tames."""
        return np.inf if least_value(priors["alpha"]) or stats["positives"].all() else 2


def _starts(stats: Arrays, positive_mean: Array) -> list[Arrays]:
    """Roughly the Poisson whose counts above zero have that mean; and the end of psi's range."""
    mean = positive_mean * stats["positives"] / stats["count"]
    least = np.maximum(mean, 0.5 / stats["count"])
    mu = np.maximum(positive_mean - 1 / positive_mean, least)
    psi = least / mu * stats["count"] / (stats["count"] + 1)
    return [{"psi": psi, "mu": mu}, {"psi": np.sign(mean), "mu": mean}]
