"""The families that have no mean among their parameters, rewritten with one for a formula to model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from bayesest.core.parameter import POSITIVE, UNIT, Parameter


@dataclass(frozen=True)
class MeanForm:
    precision: Parameter
    mean: Parameter
    replaces: tuple[str, ...]
    """The family's own parameters that it does without."""
    to_own: Callable[[Any], dict]
    from_own: Callable[[Any], dict]


_GAMMA = MeanForm(
    Parameter("alpha", POSITIVE, role="shape"),
    Parameter("mu", POSITIVE, role="mean"),
    ("beta",),
    lambda x: {"beta": x["alpha"] / x["mu"]},
    lambda x: {"mu": x["alpha"] / x["beta"]},
)
_BETA = MeanForm(
    Parameter("nu", POSITIVE, role="precision"),
    Parameter("mu", UNIT, role="mean"),
    ("alpha", "beta"),
    lambda x: {"alpha": x["mu"] * x["nu"], "beta": (1 - x["mu"]) * x["nu"]},
    lambda x: {"mu": x["alpha"] / (x["alpha"] + x["beta"]), "nu": x["alpha"] + x["beta"]},
)
_BETA_BINOMIAL = replace(_BETA, precision=replace(_BETA.precision, tends_to="a Binomial"))
MEAN_FORMS = {"Gamma": _GAMMA, "HurdleGamma": _GAMMA, "Beta": _BETA, "BetaBinomial": _BETA_BINOMIAL}
