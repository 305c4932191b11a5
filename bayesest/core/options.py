"""Checks on the options that several entry points share."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from bayesest.core.errors import ModelError, unknown

type Seed = int | np.random.Generator | None

ESTIMATORS = ("ml", "map", "bayes")
TITLES = {"ml": "ML", "map": "MAP", "bayes": "Bayes"}
MAX_VALUES = 10**8
"""The most numbers held in one array of draws: 800 MB."""


def choice(what: str, value: Any, choices: Iterable[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ModelError(unknown(what, value, choices))
    return value


def whole(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ModelError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def probability(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ModelError(f"{name} must be between 0 and 1, not {value!r}.")
    return float(value)


def estimator_names(estimators: str | Iterable[str]) -> tuple[str, ...]:
    """The estimators asked for, in the usual order."""
    names = [estimators] if isinstance(estimators, str) else list(estimators)
    asked = {choice("estimator", name, ESTIMATORS) for name in names or [""]}
    return tuple(name for name in ESTIMATORS if name in asked)


def seed_of(random_seed: Seed) -> int:
    """The seed to record: the one given, the next from a generator, or a fresh one."""
    if random_seed is None or isinstance(random_seed, np.random.Generator | np.random.RandomState):
        return int(np.random.default_rng(random_seed).integers(2**32))
    return whole("random_seed", random_seed, 0)


def generator_for(seed: int, *arrays: Any) -> np.random.Generator:
    """A stream that depends on the arrays too, so that fits to different data are independent under one seed."""
    checksums = (0 if array is None else zlib.crc32(np.ascontiguousarray(array).data) for array in arrays)
    return np.random.default_rng([seed, *checksums])


def within_memory(what: str, count: int, cure: str) -> None:
    if count > MAX_VALUES:
        raise ModelError(f"{what} would be {count:,} numbers, and the limit is {MAX_VALUES:,}. {cure}")


@dataclass(frozen=True)
class Settings:
    """How the estimators are run."""

    estimators: tuple[str, ...] = ESTIMATORS
    sampler: str = "auto"
    draws: int = 1000
    chains: int = 4
    ci_prob: float = 0.95
    random_seed: int = 0
    target_accept: float | None = None
    progressbar: bool = False
    alone: bool = False
    """Whether this is a single fit, which uses ``pm.find_MAP`` and NUTS. Both are too slow for a batch."""
    keep_draws: bool = True
    """If not, only each posterior's moments and interval are kept."""
    summary_draws: int = 2000
    """Draws from a closed form, or twice the proposals, behind that summary. These leave errors of 2% of an sd."""

    def __post_init__(self) -> None:
        checked = {
            "estimators": estimator_names(self.estimators),
            "sampler": choice("sampler", self.sampler, ("auto", "nuts")),
            "draws": whole("draws", self.draws, 4),
            "chains": whole("chains", self.chains),
            "ci_prob": probability("ci_prob", self.ci_prob),
        }
        if self.target_accept is not None:
            checked["target_accept"] = probability("target_accept", self.target_accept)
        vars(self).update(checked)

    @classmethod
    def of(
        cls,
        estimators: Any,
        sampler: str,
        draws: int,
        chains: int,
        ci_prob: float,
        target_accept: float | None,
        random_seed: Seed,
        progressbar: bool,
        alone: bool = False,
    ) -> "Settings":
        """From the options of ``fit``, in its order and as users gave them."""
        seed = seed_of(random_seed)
        return cls(estimators, sampler, draws, chains, ci_prob, seed, target_accept, progressbar, alone)

    @property
    def size(self) -> int:
        return self.draws * self.chains
