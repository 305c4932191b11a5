"""Reference priors: Jeffreys's, and the improper powers that it often comes to."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pytensor.tensor as pt
from scipy import special

from bayesest.core.arrays import Array, Tensor
from bayesest.core.parameter import Parameter
from bayesest.core.prior import Geometry, Pair, Prior

JEFFREYS = "Jeffreys prior"
"""The name of its potential in a PyMC model."""


class Jeffreys(Prior):
    """Stands for a parameter's share in the root of the information's determinant, which is one term of the model."""

    is_proper, geometry = False, Geometry()

    def __init__(self, geometry: Geometry = geometry) -> None:
        super().__init__("Jeffreys")
        vars(self).update(geometry=geometry)

    def suits(self, parameter: Parameter) -> bool:
        return True


class Improper(Prior):
    """A density that has no finite integral."""

    is_proper, in_pymc, has_density = False, False, True


class Power(Improper):
    """``x ** power``; or for a probability, that times ``(1 - x) ** complement``."""

    @property
    def geometry(self) -> Geometry:
        power = float(self["power"])
        if "complement" in self.args:
            return Geometry(0.0, 1.0, power, float(self["complement"]))
        return Geometry(0.0, at_lower=power, tail=-power)

    def as_gamma(self) -> Pair | None:
        return None if "complement" in self.args else (self["power"] + 1, 0)

    def as_beta(self) -> Pair | None:
        return (self["power"] + 1, self["complement"] + 1) if "complement" in self.args else None

    def logp(self, value: Tensor, numbers: Iterator[Tensor]) -> Tensor:
        logp = next(numbers) * pt.log(value)
        logp = logp + next(numbers) * pt.log1p(-value) if "complement" in self.args else logp
        return pt.switch(value >= 0, logp, -np.inf)

    def logpdf(self, values: Array) -> Array:
        return special.xlogy(self["power"], values) + special.xlog1py(self.args.get("complement", 0), -values)


class LogFlat(Power):
    """Flat in the log: the density ``1 / x``."""

    def __init__(self) -> None:
        super().__init__("LogFlat", {"power": -1.0})

    def __repr__(self) -> str:
        return self.name


class DeterminantPower(Improper):
    """``det(matrix) ** power``."""

    def __init__(self, power: float) -> None:
        super().__init__("DeterminantPower", {"power": power})

    @property
    def geometry(self) -> Geometry:
        return Geometry(at_lower=self["power"], tail=-self["power"])

    def logp(self, value: Tensor, numbers: Iterator[Tensor]) -> Tensor:
        return 2 * next(numbers) * pt.log(pt.diagonal(pt.linalg.cholesky(value))).sum()

    def logpdf(self, values: Array) -> Array:
        return self["power"] * np.linalg.slogdet(values)[1]


def power_prior(power: float) -> Prior:
    return LogFlat() if power == -1 else Power("Power", {"power": float(power)})


def is_jeffreys(spelling: Any) -> bool:
    """Whether this is the prior, its name, or its name as parsed from model text."""
    text = spelling if isinstance(spelling, str) else repr(spelling) if hasattr(spelling, "args") else ""
    return text.strip() in ("Jeffreys", "Jeffreys()")
