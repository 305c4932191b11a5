"""Check that a prior suits its parameter, and give it the parameter's shape."""

from dataclasses import replace

import numpy as np

from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError
from bayesest.core.parameter import COVARIANCE, REAL, SIMPLEX, Parameter
from bayesest.core.prior import LIGHT_TAILED, Prior, each, known, text_of
from bayesest.priors.catalogue import CATALOGUE
from bayesest.priors.spellings import named

_LEAST_SIGMA, _ERRORS = 3, 8
"""A scale's default spans a factor of 20 each way at least, and costs under 1% of the information."""


def check_suits(parameter: Parameter, prior: Prior) -> None:
    """Raise a `ModelError` unless the prior keeps to the parameter's domain."""
    domain, name = parameter.domain, parameter.name
    if prior.name in ("Known", "OneOf"):
        values = prior["values"] if prior.name == "OneOf" else prior["value"][None]
        whole = values.ndim - 1 == len(parameter.dims) and len(set(values.shape[1:])) <= 1
        endpoints = (
            parameter.endpoints if domain.upper == 1 else ()
        )  # Only a probability may be known to be 0.
        usable = replace(parameter, dims=parameter.dims[: values.ndim - 1], endpoints=endpoints)
        if not (whole or (values.ndim == 1 and not domain.joint)) or not usable.allows(values).all():
            raise ModelError(f"{name} must be {domain.description}, not {prior!r:.100}.")
    elif prior.name == "Each" and parameter.dims and not domain.joint:
        for part in prior.parts:
            check_suits(replace(parameter, dims=()), part)
    elif prior.name.startswith("NormalInverse"):
        raise ModelError(f"{prior.name} is a joint prior. Pass it as prior=, not as {name}=.")
    elif prior.name != "Flat" and not _suits(parameter, prior):
        raise ModelError(
            f"{prior!r:.100} does not suit {name}, which is {domain.description}. Try {domain.suggestion}."
        )


def _suits(parameter: Parameter, prior: Prior) -> bool:
    domain = parameter.domain
    if prior.name == "Each":
        return False
    if prior.name == "Dirichlet" or domain is SIMPLEX:
        return prior.name == "Dirichlet" and domain is SIMPLEX
    ndim = CATALOGUE[prior.name].ndim
    if ndim or domain is COVARIANCE:
        return ndim == len(parameter.dims) and (domain is REAL or domain is COVARIANCE)
    return domain.lower <= prior.geometry.lower and prior.geometry.upper <= domain.upper


def shaped(parameter: Parameter, prior: Prior, shape: tuple[int, ...]) -> Prior:
    """The prior for a parameter of this shape: one for a single number goes to every element."""
    if not shape or (prior.name == "Flat" and parameter.domain.joint):
        return prior
    found: tuple[int, ...] = ()
    if prior.name == "Known":
        found = prior["value"].shape
    elif prior.name == "OneOf":
        found = prior["values"].shape[1:]
    elif prior.name == "Each":
        found = (len(prior.parts),)
    elif prior.name == "Conditional":
        found = max(prior["mu"].shape, prior["kappa"].shape)
    elif CATALOGUE[prior.name].ndim:
        found = max((value.shape for value in prior.args.values()), key=len)[-len(shape) :]
    if found not in (shape, ()):
        raise ModelError(
            f"{parameter.name} has shape {text_of(shape)} for these data, "
            f"but {prior!r:.100} has shape {text_of(found)}."
        )
    if prior.name == "Dirichlet":
        return replace(prior, args={"a": np.broadcast_to(prior["a"], shape)})
    if found or prior.name == "Conditional":
        return prior
    return known(np.full(shape, prior["value"])) if prior.is_known else each([prior] * shape[0])


def split_joint(joint: Prior) -> tuple[Prior, Prior]:
    """A joint conjugate prior as that of the mean given the spread, and that of the spread."""
    mean = Prior("Conditional", {"mu": joint["mu"], "kappa": joint["kappa"], "joint": joint}, LIGHT_TAILED)
    return mean, named(joint.name.removeprefix("Normal"), *list(joint.args.values())[2:])


def default(median: Array, sigma: Array) -> Prior:
    """A family's default prior, which is weak on the log scale. Its arguments may vary over a batch."""
    # Rounded, so that the text in a summary is the prior that was used.
    args = {
        "mu": np.log(np.atleast_1d(median)).round(1),
        "sigma": np.atleast_1d(sigma).astype(float).round(1),
    }
    return Prior("LogNormal", args, replace(LIGHT_TAILED, lower=0, at_lower=np.inf), default=True)


def default_scale(estimate: Array, log_se: Array) -> Prior:
    """The default of a parameter that has units: around a rough estimate, and far wider than its error."""
    return default(estimate, np.maximum(_LEAST_SIGMA, _ERRORS * log_se))
