"""Any prior as one PyMC random variable, for those that PyMC has no distribution of."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _logprob
from pytensor.tensor.random.op import RandomVariable

from bayesest.core.arrays import Array, Tensor
from bayesest.core.prior import Prior
from bayesest.priors import catalogue, numeric


class Term(NamedTuple):
    """Elements whose priors differ only in their numbers."""

    indices: tuple[int, ...] | None
    """None for the whole variable."""
    skeleton: tuple


def terms_of(prior: Prior) -> tuple[tuple[Term, ...], list[Array]]:
    """The density as a few terms, and their numbers in order, each with a leading batch axis."""
    groups: dict[tuple, list[int]] = {}
    for i, part in enumerate(prior.parts):
        if part.is_proper:  # Interpolated priors may differ in length, so they cannot be stacked.
            groups.setdefault((part.skeleton, i if part.name == "Interpolated" else 0), []).append(i)
    terms, numbers = [], []
    for (skeleton, _), indices in groups.items():
        stacked = [np.stack(n, axis=1) for n in zip(*(prior.part(i).numbers() for i in indices), strict=True)]
        numbers += stacked if len(indices) > 1 else [number[:, 0] for number in stacked]
        terms.append(Term(tuple(indices) if prior.name == "Each" else None, skeleton))
    return tuple(terms), numbers


class PriorRV(RandomVariable):
    """Its arguments are the point at which chains start, and then the numbers of its `terms`."""

    __props__ = (*RandomVariable.__props__, "prior", "terms")
    _print_name = ("Prior", "\\operatorname{Prior}")

    def __init__(self, prior: Prior, terms: tuple[Term, ...], **properties: Any) -> None:
        super().__init__(**properties)
        self.prior, self.terms = prior, terms

    def rng_fn(self, rng: np.random.Generator, start: Array, *arguments: Any) -> Array:
        if not self.prior.is_proper:
            raise NotImplementedError("Cannot sample from a flat prior.")
        size = () if arguments[-1] is None else tuple(arguments[-1])
        return numeric.draw(self.prior, rng, int(np.prod(size))).reshape(
            size + start.shape[start.ndim - self.ndim_supp :]
        )


def prior_variable(prior: Prior, terms: tuple[Term, ...], numbers: Sequence[Tensor], start: Array) -> Tensor:
    inputs = [pt.as_tensor(x, dtype="float64") for x in (start, *numbers)]
    axes = [f"({','.join(f'n{i}_{j}' for j in range(x.ndim))})" for i, x in enumerate(inputs)]
    op = PriorRV(prior, terms, name="prior", signature=f"{','.join(axes)}->{axes[0]}", dtype="float64")
    return op(*inputs, rng=pt.random.shared_rng(seed=None), return_next_rng=True)[1]


@_logprob.register(PriorRV)
def _log_density(
    op: PriorRV, values: list[Tensor], rng: Any, size: Any, start: Tensor, *numbers: Tensor, **_: Any
) -> Tensor:
    [value], remaining = values, iter(numbers)
    total = pt.zeros_like(value.sum() if value.ndim > 1 else value)  # Only a matrix's elements are tied.
    for indices, skeleton in op.terms:
        if indices is None:
            total += catalogue.log_density(skeleton, remaining, value)
        else:
            at = np.array(indices) if len(indices) > 1 else indices[0]
            total = total[at].inc(catalogue.log_density(skeleton, remaining, value[at]))
    return total


@_support_point.register(PriorRV)
def _start(op: PriorRV, rv: Tensor, rng: Any, size: Any, start: Tensor, *numbers: Tensor) -> Tensor:
    return start
