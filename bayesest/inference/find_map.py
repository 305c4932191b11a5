"""Run ``pm.find_MAP`` on a log density that is already built.

The optimiser sees whitened coordinates around a start, so it cannot be misled by units, and it
sees the density as a single operation, so it has next to nothing to compile.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph import Op

from bayesest.core.arrays import Array, Tensor
from bayesest.core.threads import building_graphs, quietly
from bayesest.inference.target import ONLY, Target


class _LogDensity(Op):
    """The rise in the log density at ``start + root @ z``, and its gradient."""

    itypes = (pt.dvector,)
    otypes = (pt.dscalar, pt.dvector)

    def __init__(self, target: Target, start: Array, root: Array) -> None:
        self.target, self.start, self.root = target, start, root
        self.base = target.slope(self.point(np.zeros(root.shape[1])), ONLY)[0][0, 0]

    def point(self, z: Array) -> Array:
        return np.clip(self.start + self.root @ z, self.target.lower, self.target.upper)[None]

    def perform(self, node: Any, inputs: list[Array], outputs: list[list[Array]]) -> None:
        height, slope = self.target.slope(self.point(inputs[0]), ONLY)
        outputs[0][0], outputs[1][0] = np.array(height[0, 0] - self.base), self.root.T @ slope[0, 0]

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]) -> list[Tensor]:
        return [cotangents[0] * outputs[1]]


@building_graphs()
def find_map(target: Target, start: Array, root: Array) -> tuple[Array, float]:
    """Where ``pm.find_MAP`` ends from a start, and how much higher that is."""
    if not (root.any() and np.isfinite(root).all()):
        return start, 0.0
    density = _LogDensity(target, start, root)
    if np.isinf(density.base):
        return start, 0.0
    with pm.Model(model=None) as model:
        pm.Potential("log_density", density(pt.specify_shape(pm.Flat("z", shape=root.shape[1]), (None,)))[0])
    with (
        quietly(),
        np.errstate(all="ignore"),
    ):  # Its verdict on itself is unreliable.
        found = pm.find_MAP(
            model=model,
            jitter=False,
            random_seed=0,
            progressbar=False,
            return_inferencedata=True,
            compile_kwargs={"mode": Mode("py", None)},
            maxiter=50,
        )
    point = density.point(found["posterior"]["z"].values[0, 0])
    gain = target.slope(point, ONLY)[0][0, 0] - density.base
    return (point[0, 0], gain) if gain > 0 else (start, 0.0)
