"""A graph as a list of calls on numbered slots, of which the first hold its inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesest.core.arrays import Array


class Step(NamedTuple):
    call: Callable[..., Any]
    several: bool
    """Whether it returns a list."""
    sources: list[int]
    targets: list[int]
    finished: set[int]
    """The slots that no later step reads."""


@dataclass(eq=False, repr=False)
class Program:
    constants: list[Any]
    """The slots after the inputs, with None in those that a step fills."""
    steps: list[Step]
    results: list[int]

    def __call__(self, *arrays: Any) -> list[Array]:
        memory = [*arrays, *self.constants]
        with np.errstate(all="ignore"):
            for call, several, sources, targets, finished in self.steps:
                result = call(*[memory[slot] for slot in sources])
                if several:
                    for slot, value in zip(targets, result, strict=True):
                        memory[slot] = value
                else:
                    memory[targets[0]] = result
                for slot in finished:
                    memory[slot] = None
        return [memory[slot] for slot in self.results]

    def fixing(self, *arrays: Array) -> "Program":
        """A function of the first input alone. Whatever follows from the others is computed now."""
        now, later, moving = [], [], {0}
        for step in self.steps:
            if moving.isdisjoint(step.sources):
                now.append(step._replace(finished=set()))
            else:
                later.append(step)
                moving.update(step.targets)
        slots = range(1, 1 + len(arrays) + len(self.constants))
        known = Program(self.constants, now, [*slots])(None, *arrays)
        read = {*self.results, *(slot for step in later for slot in step.sources)}
        kept = [value if slot in read else None for slot, value in zip(slots, known, strict=True)]
        return Program(kept, later, self.results)
