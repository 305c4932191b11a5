"""The one record that every spelling of a prior becomes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np

from bayesest.core.arrays import Array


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
    """A typical value under each of its humps."""
    scale: float = np.inf
    kinks: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Prior:
    """What is assumed of a parameter: a distribution, a known value or a list of candidates.

    Besides PyMC's distributions, `name` may be ``Known``, ``OneOf``, ``Each`` (a prior for
    each element of a vector) or ``Conditional`` (the mean's half of a joint conjugate prior).
    """

    name: str
    args: Mapping[str, Any] = field(default_factory=dict)
    """Arrays, or further priors."""
    geometry: Geometry = field(default_factory=Geometry)
    positional: int = 99
    """How many arguments its text gives without their names."""
    default: bool = False
    """Whether the family chose it, for Bayes alone. A default's arguments have a leading batch axis."""

    def __getitem__(self, argument: str) -> Any:
        return self.args[argument]

    @property
    def is_flat(self) -> bool:
        return self.name == "Flat" or (self.name == "Each" and all(p.is_flat for p in self["parts"]))

    @property
    def is_known(self) -> bool:
        return self.name == "Known"

    @property
    def is_proper(self) -> bool:
        return all(part.name not in ("Flat", "HalfFlat") for part in self.parts)

    @property
    def parts(self) -> tuple["Prior", ...]:
        """The prior of each element, or this prior alone if it covers the whole parameter."""
        return self["parts"] if self.name == "Each" else (self,)

    def part(self, index: int | None) -> "Prior":
        return self["parts"][index] if self.name == "Each" and index is not None else self

    @property
    def skeleton(self) -> tuple:
        """Its form without its numbers. Priors of one skeleton share compiled code."""

        def form(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(part.skeleton for part in value)
            return value.skeleton if isinstance(value, Prior) else np.ndim(value) - self.default

        return (self.name, *((name, form(value)) for name, value in self.args.items()))

    def numbers(self) -> Iterator[Array]:
        """Its numeric arguments in the skeleton's order, each with a leading batch axis."""
        for value in self.args.values():
            if isinstance(value, Prior | tuple):
                for part in value if isinstance(value, tuple) else (value,):
                    yield from part.numbers()
            else:
                yield np.asarray(value if self.default else [value], dtype=float)

    def __repr__(self) -> str:
        if self.name in ("Known", "Each"):
            return text_of(*self.args.values())
        if self.name == "Conditional":
            return repr(self["joint"])
        values = [f"{value[0]:g}" if self.default else text_of(value) for value in self.args.values()]
        named = [f"{name}={value}" for name, value in zip(self.args, values, strict=True)]
        inside = ", ".join(values[: self.positional] + named[self.positional :])
        return f"{self.name}({inside})" if inside else self.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prior) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))


type Priors = dict[str, Prior]

FLAT = Prior("Flat")
LIGHT_TAILED = Geometry(tail=np.inf)


def known(value: Array) -> Prior:
    return Prior("Known", {"value": np.array(value, dtype=float)})


def least_value(prior: Prior) -> float:
    """The lowest that a positive parameter can be."""
    return float(prior["value"]) if prior.is_known else max(prior.geometry.lower, 0)


def known_values(prior: Prior, size: int) -> Array:
    """Each element's known value, or NaN."""
    values = prior["value"] if prior.is_known else [p["value"] if p.is_known else np.nan for p in prior.parts]
    return np.broadcast_to(values, size)


def each(parts: list[Prior]) -> Prior:
    """One prior for a vector, from those of its elements."""
    if all(part.is_known for part in parts):
        return known([part["value"] for part in parts])
    return Prior("Each", {"parts": tuple(parts)})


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
