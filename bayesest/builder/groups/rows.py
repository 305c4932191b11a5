"""A regression's rows as a function of their main linear predictor."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import vectorize_graph

from bayesest.backends.evaluator import Evaluator, symbol, unchecked
from bayesest.builder import incomplete
from bayesest.builder.family import Family
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.cache import compiled
from bayesest.core.sample import Sample


@dataclass(frozen=True)
class PredictedRows:
    """`family` has no group terms, and `sample` is one data set without theirs."""

    family: Family
    sample: Sample

    @cached_property
    def arrays(self) -> Arrays:
        """What `logp` reads."""
        sample = self.sample
        given = {name: x for name, x in sample.given.items() if name not in ("x", "offset")}
        own = {"y": sample.y} | ({} if sample.weights is None else {"weights": sample.weights})
        return {
            name: x[0] for name, x in (given | own | {f"y_{n}": x for n, x in sample.bounds.items()}).items()
        }

    @cached_property
    def structure(self) -> tuple:
        return self.family.structure, incomplete.closed_ends(self.sample), *self.arrays

    def logp(self, others: Tensors, eta: Tensor, inputs: Tensors) -> Tensor:
        bounds = {name: inputs[f"y_{name}"] for name in self.sample.bounds}
        given = {name: inputs[name] for name in self.sample.given if name in inputs}
        args = self.family.arguments(
            others | {"coef": pt.zeros(1)}, given | {"x": pt.zeros((1, 1)), "offset": eta}
        )
        logs = incomplete.pointwise(self.family, args, inputs["y"], bounds, self.structure[1])
        return unchecked([logs * inputs["weights"] if "weights" in inputs else logs])[0]

    def _evaluator(self, weighted: bool, others: Arrays) -> Evaluator:
        def build() -> Evaluator:
            inputs = {name: symbol(name, x.ndim) for name, x in self.arrays.items()}
            one = {name: symbol(name, x.ndim - 1) for name, x in others.items()}
            many = {name: symbol(name, x.ndim) for name, x in others.items()}
            eta, etas, weights = symbol("eta", 1), symbol("etas", 3), symbol("weights", 3)
            batch = {one[name]: x[:, None] for name, x in many.items()} | {eta: etas}
            logp = vectorize_graph(self.logp(one, eta, inputs), batch)
            if weighted:
                slope, *rest = pt.grad(
                    (weights * logp).sum(), [etas, *many.values()], disconnected_inputs="ignore"
                )
                return Evaluator([*inputs.values(), *many.values(), etas, weights], [slope.sum(1), *rest])
            return Evaluator([*inputs.values(), *many.values(), etas], [logp, pt.grad(logp.sum(), etas)])

        return compiled(("predicted rows", weighted, self.structure, *others), build)

    def logp_and_slope(self, others: Arrays, eta: Array) -> list[Array]:
        found = self._evaluator(False, others)(*self.arrays.values(), *others.values(), eta)
        return [np.broadcast_to(x, eta.shape) for x in found]

    def gradient(self, others: Arrays, eta: Array, weights: Array) -> tuple[Array, Arrays]:
        slope, *rest = self._evaluator(True, others)(*self.arrays.values(), *others.values(), eta, weights)
        return slope, dict(zip(others, rest, strict=True))
