"""One sample size and one truth: what a study needs of any way to simulate data and to fit them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError, listed
from bayesest.core.variables import Variable, scalar_names
from bayesest.studies import truths
from bayesest.studies.estimands import Estimands, Functions
from bayesest.studies.methods import Answers, Methods
from bayesest.studies.truths import Names, Scalars

type Generator = Callable[[np.random.Generator, int], Any]

CHUNK_REPS, SLOW_CHUNK_REPS = 500, 10
"""The most replicates in a chunk: if they are fitted at once, and if one by one."""


@dataclass(frozen=True, kw_only=True)
class Member:
    """A model at one sample size."""

    model: Any
    problem: Any
    """On placeholder data: it gives the parameters' names, shapes and priors."""
    variables: list[Variable]
    """What it estimates."""
    constants: dict[Variable, Array] = field(default_factory=dict)
    """The parameters that it takes as known."""
    angles: tuple[str, ...] = ()
    """The scalars that mean the same after a whole turn."""
    functions: Functions = field(default_factory=dict)
    decision: Callable[..., Any] | None = None
    typical: Array = None
    """Packed values at which to try those functions."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "estimands"}

    @cached_property
    def parameter_names(self) -> list[str]:
        return scalar_names(self.variables)

    @property
    def names(self) -> list[str]:
        return self.parameter_names + self.estimands.names

    @cached_property
    def estimands(self) -> Estimands:
        return self._estimands_given({})

    def _estimands_given(self, truth: Scalars) -> Estimands:
        """With the truth in place of any known value that it contradicts."""
        known = {
            v.name: np.reshape(list(map(truth.get, v.scalar_names, np.ravel(value))), v.shape)[()]
            for v, value in self.constants.items()
        }
        return Estimands(self.functions, self.decision, self.variables, known, self.typical)

    def at(self, truth: Scalars, reps: int) -> Array:
        """The true value of each estimand, and last whether the decision's statement is true, for each replicate."""
        if any(np.ndim(truth.get(name, 0)) for name in scalar_names(list(self.constants))):
            whole = {name: np.broadcast_to(x, reps) for name, x in truth.items()}
            return np.vstack([self.at({name: x[i] for name, x in whole.items()}, 1) for i in range(reps)])
        estimands, packed = self._estimands_given(truth), truths.columns(truth, self.parameter_names, reps)
        return np.column_stack([estimands(packed), estimands.answers(packed)])


@dataclass(frozen=True, kw_only=True)
class Scenario(ABC):
    n: int
    point: int
    """Which of the true values this is."""
    members: tuple[Any, ...]
    source: Any
    """The member that is simulated, or a user's function."""
    names: Names
    stated: Scalars
    """The true values that the user gave."""
    truth: Scalars
    """All that are the same in every replicate."""
    drawn: bool = False
    """Whether each replicate draws its whole truth from the source's priors."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, reps: int, inverted: bool) -> tuple[Scalars, Any]:
        """The true values that were drawn, and the raw replicates: by inversion if that is asked and can be done."""

    @abstractmethod
    def data(self, raw: Any) -> Any:
        """A copy of one raw replicate, in the form that users see."""

    @abstractmethod
    def answers(
        self, member: Any, raw: Any, methods: Methods, rng: np.random.Generator, precise: bool
    ) -> Iterator[tuple[Array, Answers]]:
        """The positions of some replicates, and a member's answers on them. Those that are unusable are left out."""

    @abstractmethod
    def step(self, version: int) -> int:
        """The number of replicates in a chunk, in this format of checkpoints."""

    @abstractmethod
    def conditions(self) -> list[Array]:
        """What the data are conditioned on, for a checkpoint to tell one study from another."""

    @abstractmethod
    def account(self) -> list[str]:
        """Sentences for a report, on whatever shapes the data besides the source and the truth."""

    def censored_shares(self, raw: Any) -> Array:
        return np.zeros(len(raw))

    @cached_property
    def parameters(self) -> list[str]:
        """Every scalar that some model estimates, the estimands last."""
        own = [name for member in self.members for name in member.parameter_names]
        return list(dict.fromkeys(own + [name for member in self.members for name in member.estimands.names]))

    def simulate(self, rng: np.random.Generator, reps: int, inverted: bool) -> tuple[Array, Any]:
        """The `true_values` of each replicate, and the raw replicates."""
        drawn, raw = self.draw(rng, reps, inverted)
        return self.true_values(drawn, reps), raw

    def true_values(self, drawn: Scalars, reps: int) -> Array:
        """The true `parameters`, and last whether the decision's statement is true. NaN where nothing says."""
        truth, count = self.names.completed(self.truth | drawn), reps if drawn else 1
        found = truths.columns(truth, [*self.parameters, ""], count)
        for member in sorted(self.members, key=lambda each: each is not self.source):
            if member.functions or member.decision:
                places = [*map(self.parameters.index, member.estimands.names), -1]
                found[:, places] = np.where(
                    np.isnan(found[:, places]), member.at(truth, count), found[:, places]
                )
        return np.broadcast_to(found, (reps, found.shape[1]))

    def checked(self) -> Self:
        """With the estimands among its true values."""
        aims = dict(zip(self.parameters, self.true_values({}, 1)[0], strict=False))
        if not (truth := {name: x for name, x in aims.items() if not np.isnan(x)}):
            raise ModelError(
                f"With generator=, truth= must say what the estimates of {listed(self.parameters)} aim at."
            )
        return replace(self, truth=self.truth | truth)


def with_functions[M: Member](
    members: Sequence[M], functions: Sequence[Functions], decision: Any, typical: Callable[[M], Array]
) -> tuple[M, ...]:
    """The members with their estimands and the decision."""
    return tuple(
        replace(
            member, functions=own, decision=decision, typical=typical(member) if own or decision else None
        )
        for member, own in zip(members, functions, strict=True)
    )


def of_parameters(point: Mapping[str, Any], functions: Sequence[Functions]) -> dict[str, Any]:
    """A truth without the values that it gives to estimands."""
    return {name: value for name, value in point.items() if name not in functions[0]}
