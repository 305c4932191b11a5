"""Give each parameter its prior: of its own shape, from a joint prior, or by default."""

import numpy as np

from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError
from bayesest.core.parameter import ORDERED, Parameter
from bayesest.core.prior import Each, Prior, text_of
from bayesest.priors.continuous import Default
from bayesest.priors.increasing import Increasing
from bayesest.priors.special import Conditional
from bayesest.priors.spellings import named

_LEAST_SIGMA, _ERRORS = 3, 8
"""A scale's default spans a factor of 20 each way at least, and costs under 1% of the information."""


def shaped(parameter: Parameter, prior: Prior, shape: tuple[int, ...]) -> Prior:
    """The prior for a parameter of this shape: one for a single number goes to every element."""
    if not shape or (prior.is_flat and parameter.domain.joint):
        return prior
    if prior.shape not in (shape, ()):
        raise ModelError(
            f"{parameter.name} has shape {text_of(shape)} for these data, "
            f"but {prior!r:.100} has shape {text_of(prior.shape)}."
        )
    prior = prior.broadcast(shape)
    return Increasing(list(prior.parts)) if parameter.domain is ORDERED and isinstance(prior, Each) else prior


def split_joint(joint: Prior) -> tuple[Prior, Prior]:
    """A joint conjugate prior as that of the mean given the spread, and that of the spread."""
    mu, kappa, *rest = joint.args.values()
    return Conditional(mu, kappa, joint), named(joint.name.removeprefix("Normal"), *rest)


def default(median: Array, sigma: Array) -> Prior:
    """A family's default prior, which is weak on the log scale. Its arguments may vary over a batch."""
    # Rounded, so that the text in a summary is the prior that was used.
    mu, sigma = np.log(np.atleast_1d(median)).round(1), np.atleast_1d(sigma).astype(float).round(1)
    return Default("LogNormal", {"mu": mu, "sigma": sigma})


def default_real(mean: Array, sigma: Array) -> Prior:
    """The default of a parameter that may be any real number, rounded to the second digit of `sigma`."""
    unit = 10 ** (np.floor(np.log10(np.atleast_1d(sigma))) - 1)
    return Default(
        "Normal", {"mu": (mean / unit).round() * unit + 0.0, "sigma": (sigma / unit).round() * unit}
    )


def default_scale(estimate: Array, log_se: Array) -> Prior:
    """The default of a parameter that has units: around a rough estimate, and far wider than its error."""
    return default(estimate, np.maximum(_LEAST_SIGMA, _ERRORS * log_se))
