"""How a family states where its likelihood does not fall away fast.

A sampler does not notice an improper posterior, and an optimiser hardly notices a maximum at
infinity. So each family lists the paths along which its parameters can leave for the edge of
their domain, as ``t`` grows, with the likelihood behaving as a power of ``t``. Adding the
priors' own powers then decides, for any prior, which modes and moments exist. Paths on which
the likelihood falls exponentially are left out.
"""

from dataclasses import dataclass
from typing import Literal

from bayesest.core.arrays import Array


@dataclass(frozen=True)
class Limit:
    """What one parameter, or one element of it, does along a path."""

    kind: Literal["grows", "wanders", "to_lower", "to_upper", "settles"]
    """It goes to infinity; may do so or stay; goes to an end of its domain; or closes in on `at`."""
    name: str
    index: int | None = None
    rate: float = 1
    """Its size goes as ``t ** rate``, or its distance from its goal as ``t ** -rate``."""
    width: float | None = None
    """The room that it has goes as ``t ** width``. By default, as its size or distance does."""
    side: int = 0
    """The sign with which it grows, if only one will do."""
    at: Array = None
    """By member. With a first axis of two, anywhere within those ends."""


@dataclass(frozen=True)
class BoundaryPath:
    """One way to the edge of the parameter space."""

    limits: tuple[Limit, ...]
    power: Array
    """The likelihood goes as ``t ** power``."""
    cause: str
    """What in the data leaves this path open, as the start of a sentence. ``{}`` names the parameters at fault."""
    when: Array = True
    """The members of the batch that have this path."""
    volume: Array = 0
    """A power of ``t`` in the path's volume, beyond the widths of its moves."""
    spread: float = 0
    """A new observation's size goes as ``t ** spread``."""
    blames: tuple[Limit, ...] = ()
    """The parameters at fault, if they are fewer than all those in `limits`."""
    cure: str = ""
    """A prior that closes this path, other than a proper one on those parameters."""
    end: Literal["open", "reachable", "exact", "damped"] = "open"
    """What a power of zero or more means.

    ``open``: there is no maximum. ``reachable``: a power of zero leads to a proper endpoint.
    ``exact``: the model fits exactly, and that point is the mode. ``damped``: logarithmic
    factors make a power of zero count as negative.
    """


FEW = "There are too few observations"
EQUAL = "The observed values are all equal"
