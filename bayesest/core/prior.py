"""What every prior can do, and the priors that need no PyMC: flat, known, and one for each element."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np

from bayesest.core.arrays import Array, Arrays
from bayesest.core.errors import ModelError
from bayesest.core.parameter import Parameter

type Pair = tuple[Array, Array]


@dataclass(frozen=True)
class Geometry:
    """What inference needs to know of a prior's shape. The defaults describe a flat prior."""

    lower: float = -np.inf
    upper: float = np.inf
    at_lower: float = 0.0
    """The density goes as this power of the distance to a finite lower end."""
    at_upper: float = 0.0
    tail: float = 0.0
    """The density falls as ``|x| ** -tail`` in its heavier tail; infinite if faster than any power."""
    centres: tuple[float, ...] = ()
    """A typical value near each of its modes."""
    scale: float = np.inf
    kinks: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Prior:
    """What is assumed of a parameter. Each kind is a subclass, and two priors with one text are equal."""

    name: str
    args: Mapping[str, Any] = field(default_factory=dict)
    """Arrays, or further priors."""
    positional: int = 99
    """How many arguments its text gives without their names."""

    is_flat, is_known, is_proper = False, False, True
    log_total = 0.0
    """The log of the integral of its density, if it is proper."""
    default = False
    """Whether the family chose it, or a part of it, for Bayes alone."""

    @classmethod
    def own_arguments(cls, given: Arrays) -> Arrays:
        """The arguments as written, with any that it converts itself converted."""
        return given

    def __getitem__(self, argument: str) -> Any:
        return self.args[argument]

    @property
    def has_density(self) -> bool:
        """Whether it adds a term of its own to the model's log density."""
        return self.is_proper

    @property
    def geometry(self) -> Geometry:
        return Geometry()

    @property
    def shape(self) -> tuple[int, ...]:
        """That of its values. A prior for a single number can go to every element of a vector."""
        return ()

    @property
    def parts(self) -> tuple["Prior", ...]:
        """The prior of each element, or this prior alone if it covers the whole parameter."""
        return (self,)

    def part(self, index: int | None) -> "Prior":
        return self

    def known_or(self, other: Array) -> Array:
        """The parameter's value if that is known, and otherwise `other`."""
        return self["value"] if self.is_known else other

    def take(self, rows: Array | slice) -> "Prior":
        """For some members of a batch. Only a default differs between them."""
        return self

    def for_mode(self) -> "Prior":
        """What MAP keeps of it."""
        return FLAT if self.default else self

    def default_marginals(self) -> dict[int, tuple[Array, Array]]:
        """For each element that has a default: the mean and sd of that Normal, or of the log of that LogNormal."""
        return {}

    def as_normal(self) -> Pair | None:
        """Its mean and sd, if it is a Normal."""
        return None

    def as_gamma(self) -> Pair | None:
        """Its shape and rate, if it is a Gamma or a limit of one."""
        return None

    def as_beta(self) -> Pair | None:
        """Its two shapes, if it is a Beta or a limit of one."""
        return None

    def flattened(self) -> "Prior":
        """What ML keeps of it."""
        return FLAT

    def broadcast(self, shape: tuple[int, ...]) -> "Prior":
        return self if self.shape else each([self] * shape[0])

    def validate(self) -> None:
        """Raise a `ModelError` unless its arguments are valid."""

    def suits(self, parameter: Parameter) -> bool:
        domain, geometry = parameter.domain, self.geometry
        return (
            domain.takes_scalar_priors and domain.lower <= geometry.lower and geometry.upper <= domain.upper
        )

    def check_suits(self, parameter: Parameter) -> None:
        """Raise a `ModelError` unless it keeps to the parameter's domain."""
        domain, name = parameter.domain, parameter.name
        if not self.suits(parameter):
            raise ModelError(
                f"{self!r:.100} does not suit {name}, which is {domain.description}. Try {domain.suggestion}."
            )

    def logpdf(self, values: Array) -> Array:
        """The log density at each of `values`. It is zero for a flat prior or a known value."""
        return np.zeros(len(values))

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        raise NotImplementedError("Cannot sample from flat variable")  # As pm.Flat says it.

    @property
    def skeleton(self) -> tuple:
        """Its form without its numbers. Priors of one skeleton share compiled code."""
        return (self.name, *self.args, *(number.ndim for number in self.numbers()))

    def numbers(self) -> Iterator[Array]:
        """The numbers that its graph reads, in order, each with a leading batch axis."""
        return (np.asarray([value], dtype=float) for value in self.args.values())

    def __repr__(self) -> str:
        values = [text_of(value) for value in self.args.values()]
        named = [f"{name}={value}" for name, value in zip(self.args, values, strict=True)]
        inside = ", ".join(values[: self.positional] + named[self.positional :])
        return f"{self.name}({inside})" if inside else self.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prior) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))


class Flat(Prior):
    is_flat, is_proper = True, False

    def suits(self, parameter: Parameter) -> bool:
        return True

    def as_gamma(self) -> Pair:
        return 1, 0

    def as_beta(self) -> Pair:
        return 1, 1


class HalfFlat(Prior):
    geometry, is_proper = Geometry(lower=0.0), False

    def as_gamma(self) -> Pair:
        return 1, 0


class Known(Prior):
    is_known = True

    def __init__(self, value: Array) -> None:
        super().__init__("Known", {"value": np.array(value, dtype=float)})

    @property
    def shape(self) -> tuple[int, ...]:
        return self["value"].shape

    def flattened(self) -> Prior:
        return self

    def broadcast(self, shape: tuple[int, ...]) -> Prior:
        return Known(np.full(shape, self["value"]))

    def check_suits(self, parameter: Parameter) -> None:
        check_values(self, self["value"][None], parameter)

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        return np.broadcast_to(self["value"], (size, *self.shape))

    def __repr__(self) -> str:
        return text_of(self["value"])


class Each(Prior):
    """A prior for each element of a vector."""

    def __init__(self, parts: list[Prior]) -> None:
        super().__init__("Each", {"parts": tuple(parts)})
        vars(self).update(is_flat=all(p.is_flat for p in parts), is_proper=all(p.is_proper for p in parts))
        vars(self).update(default=any(p.default for p in parts))

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.parts),)

    @property
    def parts(self) -> tuple[Prior, ...]:
        return self["parts"]

    def part(self, index: int | None) -> Prior:
        return self if index is None else self.parts[index]

    def take(self, rows: Array | slice) -> Prior:
        return Each([part.take(rows) for part in self.parts]) if self.default else self

    def for_mode(self) -> Prior:
        return Each([part.for_mode() for part in self.parts]) if self.default else self

    def default_marginals(self) -> dict[int, tuple[Array, Array]]:
        return {i: part.default_marginals()[0] for i, part in enumerate(self.parts) if part.default}

    def flattened(self) -> Prior:
        return each([part.flattened() for part in self.parts])

    def suits(self, parameter: Parameter) -> bool:
        return bool(parameter.dims) and parameter.domain.takes_scalar_priors

    def check_suits(self, parameter: Parameter) -> None:
        super().check_suits(parameter)
        for part in self.parts:
            part.check_suits(replace(parameter, dims=()))

    def logpdf(self, values: Array) -> Array:
        return sum(part.logpdf(values[:, i]) for i, part in enumerate(self.parts))

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        return np.stack([part.draw(rng, size) for part in self.parts], axis=-1)

    def __repr__(self) -> str:
        return text_of(self.parts)


type Priors = dict[str, Prior]

FLAT = Flat("Flat")
LIGHT_TAILED = Geometry(tail=np.inf)


def check_values(prior: Prior, values: Array, parameter: Parameter) -> None:
    """Raise a `ModelError` unless the parameter, or each of its elements, can take each of `values`."""
    domain = parameter.domain
    whole = len(prior.shape) == len(parameter.dims) and len(set(prior.shape)) <= 1
    endpoints = parameter.endpoints if domain.upper == 1 else ()  # Only a probability may be known to be 0.
    usable = replace(parameter, dims=parameter.dims[: len(prior.shape)], endpoints=endpoints)
    if not (whole or not (prior.shape or domain.joint)) or not usable.allows(values).all():
        raise ModelError(f"{parameter.name} must be {domain.description}, not {prior!r:.100}.")


def least_value(prior: Prior) -> float:
    """The lowest that a positive parameter can be."""
    return float(prior["value"]) if prior.is_known else max(prior.geometry.lower, 0)


def are_flat(priors: Priors) -> bool:
    """Whether every element that is not known has a flat prior."""
    return all(part.is_flat or part.is_known for prior in priors.values() for part in prior.parts)


def known_values(prior: Prior, size: int) -> Array:
    """Each element's known value, or NaN."""
    values = prior["value"] if prior.is_known else [p["value"] if p.is_known else np.nan for p in prior.parts]
    return np.broadcast_to(values, size)


def each(parts: list[Prior]) -> Prior:
    """One prior for a vector, from those of its elements."""
    if all(part.is_known for part in parts):
        return Known([part["value"] for part in parts])
    return Each(parts)


def text_of(value: Any) -> str:
    """A value as model text writes it, with every digit."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{text_of(key)}: {text_of(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(text_of, value)) + "]"
    if isinstance(value, float) and 1e-3 < abs(value) < 1e3 and len(repr(value)) > 15:
        fraction = Fraction(value).limit_denominator(100)
        if float(fraction) == value:
            return str(fraction)
    return repr(value).removesuffix(".0")
