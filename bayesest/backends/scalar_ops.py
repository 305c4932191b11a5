"""SciPy's incomplete gamma and beta ratios as PyTensor operations with quick gradients.

PyTensor lacks `betaincc`, and its gradients of the others are series that are summed element by element and
give up for large shapes. Along a shape, these take differences of the ratio's log, which is nearly linear in the tails.
"""

from pkgutil import resolve_name

import pytensor.scalar as ps
from pytensor.graph import ancestors
from pytensor.tensor.elemwise import Elemwise

from bayesest.core.arrays import Tensor

_STEP = 1e-3
"""As a share of an argument's scale. Fourth-order differences then keep about ten digits."""
_LEAST = 1e-300
"""A ratio that underflows is given a gradient of zero."""


class _Ratio(ps.ScalarOp):
    nfunc_spec: tuple[str, int, int]
    """The function that the evaluator and numba call."""
    sign = 1
    """That of the slope along the last argument."""

    def impl(self, *inputs: float) -> float:
        return resolve_name(self.nfunc_spec[0])(*inputs)

    def scales(self, *inputs: Tensor) -> list[Tensor]:
        """For each argument, a change over which the ratio is smooth."""
        raise NotImplementedError

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], gradients: list[Tensor]) -> list[Tensor]:
        def slope(index: int, step: Tensor) -> Tensor:
            def at(change: Tensor) -> Tensor:
                moved = [x + change if i == index else x for i, x in enumerate(inputs)]
                return ps.log(ps.maximum(self(*moved), _LEAST))

            return (8 * (at(step) - at(-step)) - (at(2 * step) - at(-2 * step))) / (12 * step)

        scales = enumerate(self.scales(*inputs))
        return [gradients[0] * outputs[0] * slope(index, _STEP * scale) for index, scale in scales]


class LowerGamma(_Ratio):
    nin, nfunc_spec = 2, ("scipy.special.gammainc", 2, 1)

    def scales(self, *inputs: Tensor) -> list[Tensor]:
        return [x / ps.sqrt(1 + inputs[0]) for x in inputs]


class UpperGamma(LowerGamma):
    sign, nfunc_spec = -1, ("scipy.special.gammaincc", 2, 1)


class LowerBeta(_Ratio):
    nin, nfunc_spec = 3, ("scipy.special.betainc", 3, 1)

    def scales(self, *inputs: Tensor) -> list[Tensor]:
        a, b, x = inputs
        return [size / ps.sqrt(1 + ps.minimum(a, b)) for size in (a, b, x * (1 - x))]


class UpperBeta(LowerBeta):
    sign, nfunc_spec = -1, ("scipy.special.betaincc", 3, 1)


class Tail(Elemwise):
    """One of those over arrays. Along its last argument, the slope is a density and needs no differences."""

    def density(self, *inputs: Tensor) -> Tensor:
        raise NotImplementedError

    def _bgrad(self, inputs: list[Tensor], outputs: list[Tensor], ograds: list[Tensor]) -> list[Tensor]:
        *shapes, _ = super()._bgrad(inputs, outputs, ograds)
        return [*shapes, ograds[0] * self.scalar_op.sign * self.density(*inputs)]


def has_ratio(graph: Tensor) -> bool:
    """Whether a graph holds one of these, whose gradient costs five times as much as its value."""
    ops = (x.owner.op for x in ancestors([graph]) if x.owner)
    return any(isinstance(getattr(op, "scalar_op", None), _Ratio) for op in ops)
