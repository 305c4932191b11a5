"""Users' functions of the parameters, as further parameters; and the statement of a decision."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import wraps
from typing import Any

import numpy as np

from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError, listed
from bayesest.core.variables import Variable, columns_of, scalar_names
from bayesest.results.functions import ParameterFunction, probability_of
from bayesest.studies.labels import wording

type Functions = dict[str, Callable[..., Any]]


def by_model(estimands: Any, labels: Sequence[Hashable]) -> list[Functions]:
    """Each model's functions. An estimand is one function for all, or a dict of them by the models' labels."""
    estimands = {} if estimands is None else estimands
    if not isinstance(estimands, Mapping) or not all(isinstance(name, str) and name for name in estimands):
        raise ModelError(
            'estimands must be a dict from names to functions, such as {"odds": lambda p: p / (1 - p)}.'
        )
    for name, each in estimands.items():
        if isinstance(each, Mapping) and set(each) != set(labels):
            raise ModelError(
                f"The estimand {name!r} needs one function, or one for each of: {listed(labels)}."
            )
    return [
        {name: each[label] if isinstance(each, Mapping) else each for name, each in estimands.items()}
        for label in labels
    ]


def in_words(functions: Sequence[Functions]) -> dict[str, str]:
    """Each estimand's definition, as far as its source can be read."""
    return {
        name: ", or ".join(
            dict.fromkeys(wording(each[name], "a function of the parameters") for each in functions)
        )
        for name in functions[0]
    }


class _Guarded:
    """A function of packed values. It is NaN where an argument is, and where Python's arithmetic gives up.

    A study takes it far into the tails, where ``math.exp`` overflows and ``math.log`` meets 0.
    """

    def __init__(
        self,
        name: str,
        function: Any,
        variables: Sequence[Variable],
        known: Mapping[str, Any],
        typical: Array,
    ) -> None:
        try:
            plain = ParameterFunction(function, variables, known)
            self.variable, self.typical = plain.variable(name, typical), plain(typical[None])[0]
            if plain.at(typical) is None or not self.typical.size:
                raise ModelError("It must return a number, or several.")
        except Exception as error:
            cause = error if isinstance(error, ModelError) else f"It raised {error!r:.200}."
            raise ModelError(f"The function for {name} cannot be used. {cause}") from error
        shape, columns = self.variable.shape, columns_of(variables)

        @wraps(function)
        def guarded(**arguments: Any) -> Any:
            try:
                return function(**arguments)
            except (ArithmeticError, ValueError) as error:
                return np.full(shape, np.inf if isinstance(error, OverflowError) else np.nan)

        self._function = ParameterFunction(guarded, variables, known)
        self._read = np.zeros(len(typical), dtype=bool)
        for variable in plain.used:
            self._read[columns[variable.name]] = True

    def __call__(self, packed: Array) -> Array:
        usable = ~np.isnan(packed[:, self._read]).any(1)
        if usable.all() and len(packed):
            return self._function(packed)
        found = np.full((len(packed), len(self.typical)), np.nan)
        if usable.any():
            found[usable] = self._function(packed[usable])
        return found


class Estimands:
    """One model's estimands, as a function from its packed values to further columns.

    Each function is first tried at the `typical` values, where any error is the user's to see.
    """

    def __init__(
        self,
        functions: Functions,
        decision: Callable[..., Any] | None,
        variables: Sequence[Variable],
        known: Mapping[str, Any],
        typical: Array,
    ) -> None:
        for name in functions.keys() & {*known, *(v.name for v in variables), *scalar_names(variables)}:
            raise ModelError(f"{name!r} is already a parameter. Give the estimand another name.")
        self._parts = [_Guarded(name, f, variables, known, typical) for name, f in functions.items()]
        self.variables = [part.variable for part in self._parts]
        self.names, self._decision = scalar_names(self.variables), None
        if decision is not None:  # It may name estimands too.
            extended = np.concatenate([typical, *(part.typical for part in self._parts)])
            self._decision = _Guarded(
                "the decision", decision, [*variables, *self.variables], known, extended
            )
            probability_of(self._decision.typical[None])

    def __call__(self, packed: Array) -> Array:
        return np.hstack([packed[:, :0], *(part(packed) for part in self._parts)])

    def extended(self, packed: Array) -> Array:
        return np.hstack([packed, self(packed)])

    @property
    def decides(self) -> bool:
        return self._decision is not None

    def answers(self, packed: Array) -> Array:
        """Whether the decision's statement is true: 1, 0, or NaN where that cannot be told."""
        return self._decision(self.extended(packed))[:, 0] if self._decision else np.full(len(packed), np.nan)

    def holds(self, packed: Array) -> Array:
        return (self.answers(packed) == 1).astype(float)
