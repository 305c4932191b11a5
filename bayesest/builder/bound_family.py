"""A family, its priors and a batch of reduced data: what the builder and the boundary rules read."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesest.builder import incomplete
from bayesest.builder.boundary_paths import BoundaryPath
from bayesest.builder.family import Family, within
from bayesest.core.arrays import Array, Arrays, Tensors, take_all
from bayesest.core.errors import ModelError
from bayesest.core.parameter import Parameter
from bayesest.core.prior import Each, Known, Prior, Priors, each
from bayesest.core.sample import Sample
from bayesest.core.variables import Variable
from bayesest.inference.problem import Guard
from bayesest.priors.reference import Jeffreys
from bayesest.priors.special import OneOf

MAX_CANDIDATES = 10_000
LARGEST_VALUE = 1e200
"""Stands in for an infinite parameter in a family's density, with room to multiply it by the data."""


@dataclass(frozen=True)
class Unknown:
    """A parameter with elements to estimate."""

    parameter: Parameter
    shape: tuple[int, ...]
    free: Array
    """The flat indices of its elements that are not known."""
    columns: slice
    """Where those stand among all the unknown scalars."""

    @property
    def name(self) -> str:
        return self.parameter.name


@dataclass(frozen=True)
class BoundFamily:
    """Estimates are packed: a column for each unknown scalar, in the order of `unknowns`."""

    family: Family
    stats: Arrays
    priors: Priors
    labels: dict[str, tuple]
    sample: Sample | None = None
    """The rows that were reduced."""
    maximizing: bool = False
    """Whether a mode is sought, and not an integral."""

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {p.name: tuple(len(self.labels[dim]) for dim in p.dims) for p in self.family.parameters}

    @property
    def size(self) -> int:
        return len(self.stats["count"])

    @cached_property
    def unknowns(self) -> list[Unknown]:
        unknowns, start = [], 0
        for parameter in self.family.parameters:
            prior, shape = self.priors[parameter.name], self.shapes[parameter.name]
            free = [i for i in range(math.prod(shape)) if not prior.part(i).is_known]
            if free:
                unknowns.append(Unknown(parameter, shape, np.array(free), slice(start, start + len(free))))
                start += len(free)
        return unknowns

    @property
    def width(self) -> int:
        return self.unknowns[-1].columns.stop if self.unknowns else 0

    @cached_property
    def fixed(self) -> Arrays:
        """Every parameter's known elements, with zero for the others."""
        return {
            name: np.reshape([p["value"] if p.is_known else 0.0 for p in prior.parts], self.shapes[name])
            if isinstance(prior, Known | Each)
            else np.zeros(self.shapes[name])
            for name, prior in self.priors.items()
        }

    def pack(self, values: Arrays, lead: tuple[int, ...] | None = None) -> Array:
        """Values by name as one array. `lead` gives the leading axes, by default the batch."""
        lead = (self.size,) if lead is None else lead
        columns = [
            np.broadcast_to(values[u.name], lead + u.shape).reshape(*lead, math.prod(u.shape))[..., u.free]
            for u in self.unknowns
        ]
        return np.concatenate([np.empty((*lead, 0)), *columns], axis=-1)

    def unpack(self, packed: Array) -> Arrays:
        """Values by name, known ones included."""
        lead = packed.shape[:-1]
        values = {name: np.broadcast_to(value, lead + value.shape) for name, value in self.fixed.items()}
        for u in self.unknowns:
            value = values[u.name].reshape(*lead, math.prod(u.shape)).copy()
            value[..., u.free] = packed[..., u.columns]
            values[u.name] = value.reshape(lead + u.shape)
        return values

    def with_effects(self, values: Arrays, count: int, rng: np.random.Generator) -> Arrays:
        """The values, with `count` fresh draws of the effects of any groups."""
        return values

    def given_to_rows(self, values: Tensors, given: Tensors) -> Tensors:
        """Within a model's context: what the rows are given, with any group effects as random variables."""
        return given

    def take(self, rows: Array | slice) -> Self:
        """Some members of the batch."""
        priors = {name: prior.take(rows) for name, prior in self.priors.items()}
        stats = take_all(self.stats, rows) | {"count": self.stats["count"][rows]}
        return replace(self, stats=stats, priors=priors, sample=self.sample and self.sample.members(rows))

    def for_mode(self) -> Self:
        """The problem whose mode is the MAP estimate: default priors are for Bayes alone."""
        priors = {name: prior.for_mode() for name, prior in self.priors.items()}
        return replace(self, priors=priors, maximizing=True)

    def flat(self) -> Self:
        """The problem whose mode is the ML estimate."""
        priors = {name: prior.flattened() for name, prior in self.priors.items()}
        return replace(self, priors=priors, maximizing=True)

    @cached_property
    def candidates(self) -> list[tuple[Self, float]]:
        """For each combination of `OneOf` values, the problem with them known, and its log prior."""
        places = {
            (name, i): part
            for name, prior in self.priors.items()
            for i, part in enumerate(prior.parts)
            if isinstance(part, OneOf)
        }
        if not places:
            return []
        lists = places.values()
        if (count := math.prod(len(prior["values"]) for prior in lists)) > MAX_CANDIDATES:
            raise ModelError(
                f"The OneOf priors give {count:,} combinations, and the limit is {MAX_CANDIDATES:,}."
            )
        candidates = []
        for picks in itertools.product(*(range(len(prior["values"])) for prior in lists)):
            priors, probability = dict(self.priors), 1.0
            for (name, i), prior, pick in zip(places, lists, picks, strict=True):
                parts = list(priors[name].parts)
                parts[i] = Known(prior["values"][pick])
                priors[name] = each(parts) if isinstance(priors[name], Each) else parts[0]
                probability *= prior.probs[pick]
            candidates.append(
                (replace(self, priors=priors), math.log(probability) if probability else -np.inf)
            )
        return candidates

    def adopt(self, candidate: "BoundFamily", packed: Array) -> Array:
        """A candidate's packed values in this problem's columns."""
        return self.pack(candidate.unpack(packed), packed.shape[:-1])

    @cached_property
    def has_jeffreys(self) -> bool:
        """Whether Jeffreys's prior is a term of the model, beside the parameters' own priors."""
        return any(isinstance(part, Jeffreys) for prior in self.priors.values() for part in prior.parts)

    @cached_property
    def is_complete(self) -> bool:
        return incomplete.is_complete(self.stats)

    @cached_property
    def has_own_paths(self) -> bool:
        return self.is_complete and type(self.family).boundary_paths is not Family.boundary_paths

    @cached_property
    def boundary_paths(self) -> list[BoundaryPath]:
        if self.has_own_paths or self.sample is None:
            return self.family.boundary_paths(self.stats, self.priors) or []
        return self.family.paths_from_rows(self.sample, self.priors)

    @cached_property
    def guards(self) -> list[Guard]:
        sides = {-1: self.family.floors, 1: self.family.ceilings}
        ends = {side: method(self.stats, self.maximizing) for side, method in sides.items()}
        return [
            Guard(u.columns.start, side, ends[side][u.name])
            for u in self.unknowns
            for side in sides
            if u.name in ends[side]
        ]

    @cached_property
    def variables(self) -> list[Variable]:
        variables = []
        for u in self.unknowns:
            axes = {dim: self.labels[dim] for dim in u.parameter.dims}
            free = {dim: tuple(labels[i] for i in u.free) for dim, labels in axes.items() if len(axes) == 1}
            variables.append(Variable(u.name, free or axes))
        return variables

    @cached_property
    def supports(self) -> tuple[Array, Array]:
        """The packed lower and upper limits that the domains, the data and the priors leave."""
        bounds = self.family.bounds(self.stats)
        floors = self.family.floors(self.stats, self.maximizing)
        ceilings = self.family.ceilings(self.stats, self.maximizing)
        lower, upper = {}, {}
        for u in self.unknowns:
            domain, geometries = u.parameter.domain, [part.geometry for part in self.priors[u.name].parts]
            shape = u.shape if len(geometries) > 1 else ()
            least = np.reshape([max(o.lower, domain.lower) for o in geometries], shape)
            most = np.reshape([min(o.upper, domain.upper) for o in geometries], shape)
            low, high = bounds.get(u.name, (-np.inf, np.inf))
            lower[u.name] = np.maximum(np.maximum(low, floors.get(u.name, -np.inf)), least)
            upper[u.name] = np.minimum(np.minimum(high, ceilings.get(u.name, np.inf)), most)
        return self.pack(lower), self.pack(upper)

    def name_of(self, name: str, index: int | None) -> str:
        """A parameter's name, or that of its element at a flat index, as ArviZ writes it."""
        dims = next(p.dims for p in self.family.parameters if p.name == name)
        if index is None or not dims:
            return name
        at = np.unravel_index(index, self.shapes[name])
        return f"{name}[{', '.join(str(self.labels[dim][i]) for dim, i in zip(dims, at, strict=True))}]"

    def scalar_names(self) -> list[str]:
        """The name of each packed column."""
        return [self.name_of(u.name, i) for u in self.unknowns for i in u.free]

    def scalar_parameters(self) -> list[Parameter]:
        """The parameter of each packed column."""
        return [u.parameter for u in self.unknowns for _ in u.free]

    def scalar_priors(self) -> list[Prior]:
        """The prior of each packed column."""
        return [self.priors[u.name].part(i) for u in self.unknowns for i in u.free]

    def within_bounds(self, values: Arrays) -> Array:
        """Whether values, with one leading axis, respect the family's bounds."""
        return within(self.family.bounds(self.stats), values)
