"""The likelihood p ** successes * (1 - p) ** failures, and its conjugate Beta prior."""

from collections.abc import Callable
from typing import Any

import pytensor.tensor as pt
from scipy import stats

from bayesest.builder.boundary_paths import BoundaryPath, Limit
from bayesest.builder.degenerations import Degeneration
from bayesest.builder.information import Terms
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import UNIT, Parameter
from bayesest.core.prior import Priors
from bayesest.families.base import Distribution
from bayesest.families.special import log_shares, xlogy
from bayesest.inference.problem import Posterior


class Trials(Distribution):
    """A family whose statistics are ``successes``, ``failures`` and a ``constant``."""

    parameters = (Parameter("p", UNIT, endpoints=(0, 1), role="probability"),)
    discrete, main = True, "p"
    spread = 0
    """An observation's size goes as ``p ** -spread``."""

    def predictive(self, alpha: Array, beta: Array) -> Callable[[Arrays], Any] | None:
        """The predictive distribution under a Beta posterior."""
        return None

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        p = values["p"]
        return xlogy(stats["successes"], p) + xlogy(stats["failures"], 1 - p) + stats["constant"]

    def information(self, args: Tensors, held: Tensors) -> Terms:
        success, failure = log_shares(args, "p")
        return [(args.get("logit p", success - failure), args.get("n", 1) * pt.exp(success + failure))]

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        successes, total = stats["successes"], stats["successes"] + stats["failures"]
        return [{"p": (successes + 0.5) / (total + 1)}, {"p": successes / total}]

    def boundary_paths(self, stats: Arrays, priors: Priors) -> list[BoundaryPath]:
        to_0, to_1, spread = (Limit("to_lower", "p"),), (Limit("to_upper", "p"),), self.spread
        return [
            BoundaryPath(to_0, -stats["successes"], "There are no successes", spread=spread, end="reachable"),
            BoundaryPath(to_1, -stats["failures"], "There are no failures", end="reachable"),
        ]

    def degenerations(self, priors: Priors, at: Array) -> list[Degeneration]:
        return [
            Degeneration("down", (Limit("to_lower", "p"),), 1, end="reachable"),
            Degeneration("up", (Limit("to_upper", "p"),), 1, end="reachable"),
        ]

    def _beta(self, stats: Arrays, priors: Priors) -> tuple[Array, Array] | None:
        beta = priors["p"].as_beta()
        return (stats["successes"] + beta[0], stats["failures"] + beta[1]) if beta else None

    def prior_sizes(self, stats: Arrays, priors: Priors) -> Arrays:
        beta = priors["p"].as_beta()
        return {"p": beta[0] if self.spread else sum(beta)} if beta else {}

    def mode(self, stats: Arrays, priors: Priors) -> Arrays | None:
        form = self._beta(stats, priors)
        return form and {"p": (form[0] - 1) / (form[0] + form[1] - 2)}

    def posterior(self, statistics: Arrays, priors: Priors) -> Posterior | None:
        form = self._beta(statistics, priors)
        return form and Posterior.of("p", stats.beta(*form), self.predictive(*form))
