"""The hurdle gamma family."""

from typing import Any

import pymc as pm

from bayesest.builder.boundary_paths import Limit
from bayesest.core.arrays import Arrays, Tensor, Tensors
from bayesest.core.prior import Priors
from bayesest.core.support import NON_NEGATIVES
from bayesest.families.gamma import Gamma
from bayesest.families.zeros import PSI, WithZeros


class HurdleGamma(WithZeros):
    """Amounts that are Gamma with probability `psi`, and otherwise exactly 0.

    Parameters
    ----------
    psi : prior or number, optional
        The probability of a value above zero.
    alpha, beta : prior or number, optional
        The shape and the rate of those values.

    Examples
    --------
    >>> round(be.HurdleGamma().fit([0, 1, 4, 7], estimators="ml").ml["psi"], 6)
    0.75
    """

    parameters = (PSI, *Gamma.parameters)
    support, widening = NON_NEGATIVES, Limit("to_lower", "beta")
    atom = True

    def __init__(self, psi: Any = None, alpha: Any = None, beta: Any = None) -> None:
        super().__init__(psi, Gamma, {"alpha": alpha, "beta": beta})

    def distribution(self, args: Tensors) -> Tensor:
        return pm.HurdleGamma.dist(args["psi"], args["alpha"], args["beta"])

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        [start], positives = self.plain.starts(self.own(stats), priors), stats["positives"]
        return [start | {"psi": (positives + extra) / (stats["count"] + 2 * extra)} for extra in (0.5, 0)]
