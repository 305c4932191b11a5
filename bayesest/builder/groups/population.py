"""The distribution of a row whose levels are new: a mixture over their effects, summed on an even grid."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesest.builder.family import Family
from bayesest.builder.observation import WithEffects, evaluated
from bayesest.core.arrays import HUGE, Array, Arrays, Tensor, Tensors

_REACH = 10
"""In sds. Under a log link the mean is dominated by effects that are several sds out."""
_FEWEST, _MOST = 64, 4096


class Averaged(WithEffects):
    """`mixed` is a regression with group terms. `ratio` is about the effects' sd over that of a row given them.

    The trapezoid rule converges geometrically once its step is below the rows' own sd.
    """

    def __init__(self, mixed: Any, ratio: float) -> None:
        self.mixed, self.ratio = mixed, ratio
        count = int(np.clip(2 ** np.ceil(np.log2(np.nan_to_num(4 * _REACH * ratio) + 1)), _FEWEST, _MOST))
        self._nodes = np.linspace(-_REACH, _REACH, count)[:, None, None]
        self._log_weights = -(self._nodes**2) / 2 - np.logaddexp.reduce(-(self._nodes**2) / 2)
        shared = ("parameters", "support", "discrete", "atom", "heavy_above", "groupings")
        vars(self).update({name: getattr(mixed, name) for name in shared})
        self.circular = mixed.circular and "predictor"  # A direction's only link is the identity.

    @property
    def structure(self) -> Hashable:
        return type(self), self.mixed.structure, len(self._nodes)

    def limiting(self, values: Arrays) -> Family:
        return Averaged(self.mixed.limiting(values), self.ratio)

    def conditioned(self, values: Arrays, given: Arrays) -> tuple[Arrays, Arrays]:
        return self.mixed.with_spread(values, given)

    def predictor(self, values: Tensors, given: Tensors) -> Tensors:
        _, *others = self.mixed.equations
        args = {name: x for equation in others for name, x in equation.arguments(values, given).items()}
        return args | {"predictor": given["x"] @ values["coef"] + given["offset"]}

    def _at_nodes(self, args: Tensors) -> Tensors:
        """The family's own arguments, with a leading axis of nodes."""
        own = args | self.mixed.equations[0].at(args["predictor"] + args["spread"] * self._nodes)
        return own | self.mixed.form.to_own(own) if self.mixed.form else own

    def _mean(self, logs: Tensor) -> Tensor:
        logs = logs + self._log_weights
        top = pt.maximum(logs.max(0), -HUGE)
        return top + pt.log(pt.exp(logs - top).sum(0))

    def log_density(self, args: Tensors, y: Tensor) -> Tensor:
        return self._mean(self.mixed.log_density(self._at_nodes(args), y))

    def log_cdf(self, args: Tensors, y: Tensor) -> Tensor:
        return self._mean(self.mixed.log_cdf(self._at_nodes(args), y))

    def log_survival(self, args: Tensors, y: Tensor) -> Tensor:
        return self._mean(self.mixed.log_survival(self._at_nodes(args), y))

    def log_between(self, args: Tensors, lower: Tensor, upper: Tensor) -> Tensor | None:
        logs = self.mixed.log_between(self._at_nodes(args), lower, upper)
        return None if logs is None else self._mean(logs)

    def tail_terms(self, args: Arrays) -> int:
        return len(self._nodes) * self.mixed.tail_terms(args) if "cutpoints" not in args else 1

    def distribution(self, args: Tensors) -> Tensor:
        raise NotImplementedError("PyMC has no such distribution.")

    def starts(self, stats: Arrays, priors: Any) -> list[Arrays]:
        raise NotImplementedError("It only predicts.")

    def moments(self, args: Arrays) -> tuple[Array, Array]:
        means, variances = np.broadcast_arrays(
            *self.mixed.moments(evaluated("nodes", self, args, self._at_nodes))
        )
        weights = np.exp(self._log_weights).reshape(-1, *[1] * (means.ndim - 1))
        mean = (weights * means).sum(0)
        return mean, (weights * (variances + (means - mean) ** 2)).sum(0)

    def components(self, args: Arrays) -> list[tuple[Family, Arrays]] | None:
        if not (parts := self.mixed.components(evaluated("nodes", self, args, self._at_nodes))):
            return None
        return [(part, {"p": (np.exp(self._log_weights) * own["p"]).sum(0)}) for part, own in parts]
