"""Any prior as one PyMC random variable, for those that PyMC has no distribution of."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.random.op import RandomVariable

from bayesest.backends.dispatch import register_logp, register_support_point
from bayesest.core.arrays import Array, Tensor
from bayesest.core.prior import FLAT, Each, Prior
from bayesest.priors.continuous import Interpolated


def terms_of(prior: Prior) -> dict[tuple[int, ...], Any]:
    """The parts with a density whose priors differ only in their numbers: their indices, and the first of them."""
    groups: dict[tuple, list[int]] = {}
    for i, part in enumerate(prior.parts):
        if part.has_density:  # Interpolated priors may differ in length, so they cannot be stacked.
            groups.setdefault((part.skeleton, i if isinstance(part, Interpolated) else 0), []).append(i)
    return {tuple(indices): prior.part(indices[0]) for indices in groups.values()}


def numbers_of(prior: Prior) -> list[Array]:
    """The numbers of its terms in order, each with a leading batch axis."""
    return [
        np.stack(np.broadcast_arrays(*alike), axis=1) if len(alike) > 1 else alike[0]
        for indices in terms_of(prior)
        for alike in zip(*(prior.part(i).numbers() for i in indices), strict=True)
    ]


class PriorRV(RandomVariable):
    """Its arguments are the point at which chains start, and then the numbers of its prior's terms."""

    __props__ = (*RandomVariable.__props__, "prior", "drawable")
    _print_name = ("Prior", "\\operatorname{Prior}")

    def __init__(self, prior: Prior, drawable: bool, **properties: Any) -> None:
        super().__init__(**properties)
        self.prior, self.drawable = prior, drawable

    def rng_fn(self, rng: np.random.Generator, start: Array, *arguments: Any) -> Array:
        size = () if arguments[-1] is None else tuple(arguments[-1])
        shape = size + start.shape[start.ndim - self.ndim_supp :]
        return (self.prior if self.drawable else FLAT).draw(rng, int(np.prod(size))).reshape(shape)


def prior_variable(prior: Prior, numbers: Sequence[Tensor], start: Array, drawable: bool = True) -> Tensor:
    """Unless it is `drawable`, forward sampling refuses it as it does a flat prior."""
    inputs = [pt.as_tensor(x, dtype="float64") for x in (start, *numbers)]
    axes = [f"({','.join(f'n{i}_{j}' for j in range(x.ndim))})" for i, x in enumerate(inputs)]
    op = PriorRV(prior, drawable, name="prior", signature=f"{','.join(axes)}->{axes[0]}", dtype="float64")
    return op(*inputs, rng=pt.random.shared_rng(seed=None), return_next_rng=True)[1]


@register_logp(PriorRV)
def _log_density(
    op: PriorRV, values: list[Tensor], rng: Any, size: Any, start: Tensor, *numbers: Tensor, **_: Any
) -> Tensor:
    [value], remaining = values, iter(numbers)
    terms = terms_of(op.prior)
    if not isinstance(op.prior, Each):
        zero = pt.zeros_like(value.sum() if value.ndim > 1 else value)  # Only a matrix's elements are tied.
        return sum((term.logp(value, remaining) for term in terms.values()), zero)
    # Gathered and not scattered, since only that is quick for many points at once.
    logps = [term.logp(value[np.array(indices)], remaining) for indices, term in terms.items()]
    proper = [i for indices in terms for i in indices]
    source = np.full(len(op.prior.parts), len(proper))
    source[proper] = range(len(proper))
    return pt.concatenate([*logps, pt.zeros_like(value[:1])])[source]


@register_support_point(PriorRV)
def _start(op: PriorRV, rv: Tensor, rng: Any, size: Any, start: Tensor, *numbers: Tensor) -> Tensor:
    return start
