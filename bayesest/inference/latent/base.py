"""What inference needs of the effects that a problem's likelihood has integrated out."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import graph_replace, vectorize_graph

from bayesest.backends.batched import batched_value
from bayesest.backends.evaluator import Evaluator
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.threads import building_graphs
from bayesest.core.variables import Variable
from bayesest.inference.target import ArrayFunction, Density, Target


class Latent(ABC):
    """For one data set. Methods take the problem's packed values, and give packed effects, a row for each."""

    variables: list[Variable]
    method: str
    """How they are integrated out, to follow those words."""
    is_exact: bool
    """Whether that leaves no error, so that the posterior of the parameters alone can be sampled."""
    is_cheap: bool
    """Whether it is also quicker than sampling the effects with them."""

    @abstractmethod
    def modes(self, packed: Array) -> tuple[Array, Array]:
        """The conditional modes, and the sds that the curvature there gives."""

    @abstractmethod
    def draw(self, packed: Array, rng: np.random.Generator) -> Array: ...

    @abstractmethod
    def joint(self, marginal: Target, row: int, centre: Array) -> Target:
        """The posterior of the marginal's coordinates and then of the effects, standardised around `centre`."""


class JointDensity(Density):
    """A marginal density, with the integral in it replaced by its integrand.

    `integrand` gives the log density and the packed effects, from the integral's input and the further coordinates.
    """

    def __init__(
        self, marginal: Density, inputs: Tensors, integrand: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
    ) -> None:
        integral, point = batched_value(marginal.logp), pt.dvector("point")
        assert integral is not None
        logp, effects = integrand(integral.owner.inputs[0], point[marginal.whitened :])
        outputs = [graph_replace(marginal.logp, {integral: logp}), pt.concatenate([marginal.values, effects])]
        own = pt.specify_shape(point[: marginal.whitened], marginal.whitened)
        logp, values = graph_replace(outputs, {marginal.point: own})
        super().__init__(point, marginal.inputs | inputs, logp, values, marginal.own_code)
        self.whitened = marginal.whitened

    @building_graphs()
    def _many(self, output: Tensor, gradient: bool = False) -> ArrayFunction:
        """It serves one data set, whose arrays index others and so cannot have a batch axis."""
        inputs, points = list(self.inputs.values()), pt.dmatrix()
        at_once = output is self.values and self.own_code
        function: ArrayFunction
        if at_once:
            function = Evaluator([points, *inputs], [vectorize_graph(output, {self.point: points})])
        else:
            function = self.single if gradient else Evaluator([self.point, *inputs], [output])

        def many(points: Array, *arrays: Array) -> list[Array]:
            flat, own = points.reshape(-1, points.shape[-1]), [array[0, 0] for array in arrays]
            results = (
                function(flat, *own) if at_once else zip(*(function(x, *own) for x in flat), strict=True)
            )
            return [np.reshape(each, points.shape[:2] + np.shape(each[0])) for each in results]

        return many


def joint_target(density: Density, marginal: Target, row: int, arrays: Arrays, effects: int) -> Target:
    """For one member of the marginal's batch, with further `arrays` that have no batch axis."""
    arrays = dict(zip(marginal.density.inputs, marginal.member(row), strict=True)) | arrays
    batch = {name: np.asarray(array, dtype=float)[None] for name, array in arrays.items()}
    return Target.unbounded(density, batch, density.whitened + effects)
