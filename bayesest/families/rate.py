"""The likelihood rate ** events * exp(-rate * exposure), and its conjugate Gamma prior."""

from abc import abstractmethod
from typing import Any

from scipy import stats

from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.prior import Prior, Priors
from bayesest.families.base import Distribution
from bayesest.families.special import xlogy
from bayesest.inference.problem import Posterior


def gamma_update(prior: Prior, events: Array, exposure: Array) -> tuple[Array, Array] | None:
    """The shape and rate of the posterior, if the prior is a Gamma of some kind."""
    gamma = prior.as_gamma()
    return (events + gamma[0], exposure + gamma[1]) if gamma else None


class Rate(Distribution):
    """A family whose statistics are ``events``, ``exposure`` and a ``constant``."""

    @property
    def rate(self) -> str:
        return self.parameters[0].name

    @abstractmethod
    def predictive(self, shape: Array, rate: Array) -> Any:
        """The predictive distribution under a Gamma posterior."""

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        rate = values[self.rate]
        return xlogy(stats["events"], rate) - rate * stats["exposure"] + stats["constant"]

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        return [{self.rate: (stats["events"] + extra) / stats["exposure"]} for extra in (0.5, 0)]

    def prior_sizes(self, stats: Arrays, priors: Priors) -> Arrays:
        """A count adds 1 to the exposure, and a waiting time adds 1 to the events."""
        gamma = priors[self.rate].as_gamma()
        return {self.rate: gamma[self.discrete]} if gamma else {}

    def mode(self, stats: Arrays, priors: Priors) -> Arrays | None:
        form = gamma_update(priors[self.rate], stats["events"], stats["exposure"])
        return form and {self.rate: (form[0] - 1) / form[1]}

    def posterior(self, statistics: Arrays, priors: Priors) -> Posterior | None:
        form = gamma_update(priors[self.rate], statistics["events"], statistics["exposure"])
        return form and Posterior.of(
            self.rate, stats.gamma(form[0], scale=1 / form[1]), lambda _: self.predictive(*form)
        )
