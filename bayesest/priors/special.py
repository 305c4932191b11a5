"""Candidates and the joint conjugate priors, and the checks of a prior's arguments."""

from typing import Any, ClassVar

import numpy as np

from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError
from bayesest.core.parameter import COVARIANCE, ROUNDING, Parameter
from bayesest.core.prior import LIGHT_TAILED, Prior, check_values
from bayesest.priors.labelled import TakesLabels


def numeric(what: str, value: Any, ndims: tuple[int, ...] = (0, 1, 2), above: float | None = None) -> Array:
    """A private, read-only float copy of an argument."""
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError, OverflowError):
        array = np.array(np.nan)
    if np.isnan(array).any() or array.ndim not in ndims or not array.size:
        kinds = " or ".join(
            ("a number", "a list of numbers", "a matrix", "a list of matrices")[n] for n in ndims
        )
        raise ModelError(f"{what} must be {kinds}, not {value!r:.100}.")
    if above is not None and not ((array > above) & np.isfinite(array)).all():
        raise ModelError(f"{what} must be finite and above {above:g}, not {value!r:.100}.")
    array.flags.writeable = False
    return array


def covariance(what: str, value: Any) -> Array:
    matrix = numeric(what, value, (2,))
    if len(matrix) != matrix.shape[1] or not Parameter(what, COVARIANCE, ("row", "column")).allows(matrix):
        raise ModelError(
            f"{what} must be a symmetric, positive definite matrix, not {matrix.tolist()!r:.100}."
        )
    return matrix


def inverse_wishart_arguments(name: str, nu: Any, scale: Any) -> dict[str, Array]:
    scale = covariance(f"The scale of {name}", scale)
    return {"nu": numeric(f"The nu of {name}", nu, (0,), len(scale) - 1), "scale": scale}


class OneOf(TakesLabels, Prior):
    """The parameter is one of a few values. Every estimator, ML too, weighs only these.

    Parameters
    ----------
    values : sequence
        The candidates.
    probs : sequence of float, optional
        Their prior probabilities. Equal if left out.

    Examples
    --------
    >>> be.Binomial(n=100, p=be.OneOf([0.25, 0.5, 0.75])).fit([65]).ml
    {'p': 0.75}
    """

    geometry = LIGHT_TAILED

    def __init__(self, values: Any, probs: Any = None) -> None:
        args = {"values": numeric("The values of OneOf", values, (1, 2, 3))}
        if len(np.unique(args["values"], axis=0)) < len(args["values"]):
            raise ModelError(f"The values of OneOf must all differ, and {values!r:.100} do not.")
        if probs is not None:
            probs = args["probs"] = numeric("The probs of OneOf", probs, (1,))
            if len(probs) != len(args["values"]) or probs.min() < 0 or abs(probs.sum() - 1) > ROUNDING:
                raise ModelError(
                    f"OneOf needs one probability per value, none negative and summing to 1, not {probs.tolist()}."
                )
        super().__init__("OneOf", args, positional=1)

    @property
    def shape(self) -> tuple[int, ...]:
        return self["values"].shape[1:]

    @property
    def probs(self) -> Array:
        return self.args.get("probs", np.full(len(self["values"]), 1 / len(self["values"])))

    def flattened(self) -> Prior:
        return OneOf(self["values"])

    def check_suits(self, parameter: Parameter) -> None:
        check_values(self, self["values"], parameter)

    def logpdf(self, values: Array) -> Array:
        matches = (values[:, None] == self["values"]).reshape(len(values), len(self.probs), -1).all(2)
        return np.log(matches @ self.probs)

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        return rng.choice(self["values"], size, p=self.args.get("probs"))


class Joint(TakesLabels, Prior):
    """A conjugate prior of a mean and a spread. Its arguments are mu, kappa, and those of the spread's prior."""

    spread: ClassVar[str]
    """The name of that prior."""

    def check_suits(self, parameter: Parameter) -> None:
        raise ModelError(f"{self.name} is a joint prior. Pass it as prior=, not as {parameter.name}=.")


class Conditional(Prior):
    """The mean's half of a joint prior: normal, with the spread over `kappa` as its covariance."""

    geometry = LIGHT_TAILED

    def __init__(self, mu: Array, kappa: Array, joint: Prior | None = None) -> None:
        super().__init__("Conditional", {"mu": mu, "kappa": kappa})
        self._joint = joint

    @property
    def shape(self) -> tuple[int, ...]:
        return max(self["mu"].shape, self["kappa"].shape)

    def broadcast(self, shape: tuple[int, ...]) -> Prior:
        return self

    def __repr__(self) -> str:
        return repr(self._joint)


class NormalInverseGamma(Joint):
    """The conjugate prior of a mean and a variance, for ``prior=``.

    ``variance ~ InverseGamma(alpha, beta)`` and ``mean | variance ~ Normal(mu, variance / kappa)``.
    In a regression, `mu` and `kappa` may have a value for each coefficient.

    Examples
    --------
    >>> be.Normal(prior=be.NormalInverseGamma(0, 1, 2, 2)).fit([1, 2, 6]).map
    {'mu': 2.25, 'variance': 2.475}
    """

    spread = "InverseGamma"

    def __init__(self, mu: Any, kappa: Any, alpha: float, beta: float) -> None:
        args = {
            "mu": numeric("The mu of NormalInverseGamma", mu, (0, 1), -np.inf),
            "kappa": numeric("The kappa of NormalInverseGamma", kappa, (0, 1), 0),
            "alpha": numeric("The alpha of NormalInverseGamma", alpha, (0,), 0),
            "beta": numeric("The beta of NormalInverseGamma", beta, (0,), 0),
        }
        super().__init__("NormalInverseGamma", args)


class NormalInverseWishart(Joint):
    """The conjugate prior of a mean vector and a covariance matrix, for ``prior=``.

    ``cov ~ InverseWishart(nu, scale)`` and ``mean | cov ~ MvNormal(mu, cov / kappa)``.
    """

    spread = "InverseWishart"

    def __init__(self, mu: Any, kappa: float, nu: float, scale: Any) -> None:
        args = {
            "mu": numeric("The mu of NormalInverseWishart", mu, (0, 1), -np.inf),
            "kappa": numeric("The kappa of NormalInverseWishart", kappa, (0,), 0),
        }
        super().__init__(
            "NormalInverseWishart", args | inverse_wishart_arguments("NormalInverseWishart", nu, scale)
        )
