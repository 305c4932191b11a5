"""The links between a parameter and its linear predictor."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from scipy import special

from bayesest.core.arrays import Array, Tensor
from bayesest.core.errors import ModelError, listed
from bayesest.core.parameter import POSITIVE, REAL, UNIT, Domain, Parameter
from bayesest.families.special import log_gumbel_cdf, log_ndtr

_CERTAIN = 500
"""Beyond this cloglog a failure is as good as impossible, and an overflow would soon leave NaN gradients."""


@dataclass(frozen=True)
class Link:
    domain: Domain
    of: Callable[[Array], Array]
    inverse: Callable[[Tensor], Tensor]
    log_odds: Callable[[Tensor], Tensor] | None = None
    """From the predictor. A probability rounds to 1 long before these are infinite."""


LINKS = {
    "identity": Link(REAL, lambda x: x, lambda eta: eta),
    "log": Link(POSITIVE, np.log, pt.exp),
    "logit": Link(UNIT, special.logit, pt.sigmoid, lambda eta: eta),
    "probit": Link(
        UNIT, special.ndtri, lambda eta: pt.exp(log_ndtr(eta)), lambda eta: log_ndtr(eta) - log_ndtr(-eta)
    ),
    "cloglog": Link(
        UNIT,
        lambda p: np.log(-np.log1p(-p)),
        lambda eta: -pt.expm1(-pt.exp(pt.minimum(eta, _CERTAIN))),
        lambda eta: log_gumbel_cdf(eta) + pt.exp(pt.minimum(eta, _CERTAIN)),
    ),
}
"""The first for each domain is its default."""


def link_for(parameter: Parameter, name: str | None) -> str:
    ends = parameter.domain.lower, parameter.domain.upper
    choices = [key for key, link in LINKS.items() if (link.domain.lower, link.domain.upper) == ends]
    if parameter.dims or not choices:
        raise ModelError(f"{parameter.name} is {parameter.domain.description}, so it cannot take a formula.")
    if name is not None and name not in choices:
        raise ModelError(
            f"{parameter.name} is {parameter.domain.description}, so its link may be {listed(choices)}, "
            f"not {name!r:.60}."
        )
    return name or choices[0]
