"""Give each parameter its prior: of its own shape, or from a joint prior."""

from bayesest.core.errors import ModelError
from bayesest.core.parameter import ORDERED, Parameter
from bayesest.core.prior import Each, Prior, text_of
from bayesest.priors.increasing import Increasing
from bayesest.priors.special import Conditional, Joint
from bayesest.priors.spellings import named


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


def split_joint(joint: Joint) -> tuple[Prior, Prior]:
    """A joint conjugate prior as that of the mean given the spread, and that of the spread."""
    mu, kappa, *rest = joint.args.values()
    return Conditional(mu, kappa, joint), named(joint.spread, *rest)
