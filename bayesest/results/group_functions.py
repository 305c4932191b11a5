"""Users' functions of several groups' parameters. Only the groups that a function reads are touched."""

import inspect
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError, unknown, warn
from bayesest.core.variables import Variable
from bayesest.inference import diagnostics, independent
from bayesest.inference.draws import LEAST_ORDER
from bayesest.inference.estimates import Estimates
from bayesest.inference.problem import Intervals
from bayesest.results.fit import Fit
from bayesest.results.functions import ParameterFunction, probability_of
from bayesest.results.record import MOST_SEARCHED, Record
from bayesest.results.summaries import derived_notes, table_of

_EXAMPLE = 'lambda fits: fits["a"]["mu"] - fits["b"]["mu"]'


class _AnotherGroup(Exception):
    """The function has read a group that it had not before, so the work starts again."""


class _Parameters(dict):
    def __missing__(self, name: str) -> Any:
        raise ModelError(unknown("parameter", name, self))


class _Fits(Mapping):
    """What a function is handed: each group's parameters by name."""

    def __init__(self, groups: Mapping[Hashable, Fit], values: Callable[[Hashable], dict[str, Any]]) -> None:
        self._groups, self._values = groups, values

    def __len__(self) -> int:
        return len(self._groups)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._groups)

    def __contains__(self, key: object) -> bool:
        return key in self._groups

    def get(self, key: Hashable, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def __getitem__(self, key: Hashable) -> dict[str, Any]:
        if not isinstance(key, Hashable) or key not in self._groups:
            raise ModelError(unknown("group", key, map(repr, self._groups)))
        return _Parameters(self._values(key))


class GroupFunction:
    """A function whose arguments name groups, or are ``fits``. Packed values are those groups', side by side."""

    def __init__(self, function: Callable[..., Any], groups: Mapping[Hashable, Fit]) -> None:
        if not callable(function):
            raise ModelError(f"Expected a function of the groups, such as {_EXAMPLE}, not {function!r:.60}.")
        self._function, self._groups, self._names = function, groups, []
        for name, parameter in inspect.signature(function).parameters.items():
            if name in groups or name == "fits":
                self._names.append(name)
            elif parameter.default is parameter.empty:
                raise ModelError(
                    f"{unknown('group', name, groups)} Or take all the groups, as in {_EXAMPLE}."
                )
        self.records: dict[Hashable, Record] = {}
        self._answer(self._typical)
        if not self.records:
            raise ModelError(f"The function must read a group, as {_EXAMPLE} does.")

    def _answer(self, values: Callable[[Hashable], dict[str, Any]]) -> Any:
        fits = _Fits(self._groups, values)
        with np.errstate(all="ignore"):
            return self._function(**{name: fits.get(name, fits) for name in self._names})

    def _typical(self, key: Hashable) -> dict[str, Any]:
        record = self.records.setdefault(key, self._groups[key].record)
        everything = ParameterFunction(lambda **values: values, record.variables, record.known())
        return everything.at(record.typical())

    def _packed(self) -> ParameterFunction:
        places = {key: i for i, key in enumerate(self.records)}

        def function(**values: Any) -> Any:
            def own(key: Hashable) -> dict[str, Any]:
                record = self.records.setdefault(key, self._groups[key].record)
                if key not in places:
                    raise _AnotherGroup
                return {v.name: values[f"{places[key]} {v.name}"] for v in record.variables} | record.known()

            return self._answer(own)

        variables = [
            Variable(f"{i} {v.name}", v.axes)
            for key, i in places.items()
            for v in self.records[key].variables
        ]
        return ParameterFunction(function, variables, {})

    def run[T](self, task: Callable[[ParameterFunction, dict[Hashable, Record]], T]) -> T:
        """Do a task with the function of packed values, and the records of the groups that it reads."""
        while True:
            try:
                return task(self._packed(), dict(self.records))
            except _AnotherGroup:
                continue


def prob(function: ParameterFunction, records: dict[Hashable, Record]) -> float:
    for key, record in records.items():
        if not record.has_draws and (reason := record.estimates.problems().get("bayes")):
            warn(f"No posterior probability. In {key}: {reason}")
            return np.nan
    return probability_of(function(np.hstack([record.draws("prob") for record in records.values()])))


@np.errstate(all="ignore")
def derived(
    name: str, function: ParameterFunction, groups: dict[Hashable, Record]
) -> tuple[pd.DataFrame, list[str]]:
    """The summary of a function, and what it lacks."""
    records = list(groups.values())
    variable = function.variable(name, np.hstack([record.typical() for record in records]))
    notes = [f"In {key}: {text}" for key, record in groups.items() for text in record.estimates.sentences()]
    if len(records) == 1:
        table, lacking = records[0].derived(function, [variable])
    else:
        found = _estimates(function, records, len(variable.scalar_names))
        limits, prob = np.full((3, *found.orders.shape), np.nan), records[0].settings.ci_prob
        if not np.isnan(found.values["ml"]).all():
            ml = [record.value("ml") for record in records]
            errors = [r.derived_errors(partial(_with_others, function, ml, i)) for i, r in enumerate(records)]
            limits[0, 0] = np.hypot.reduce(errors)
            limits[1:, 0] = independent.function_limits(
                [(r.problem, r.estimates) for r in records], function, prob
            )
        table = table_of(found, Intervals(*limits), prob, variable.scalar_names)
        lacking = derived_notes(table, table.index)
    has_nan = table[list(records[0].settings.estimators)].isna().any(axis=None)
    return table, (notes[:3] if has_nan else []) + lacking


def _with_others(function: ParameterFunction, others: list[Array], index: int, packed: Array) -> Array:
    """The function of one group's values, with the others' held fixed."""
    before, after = (
        np.tile(np.hstack([[], *x]), (len(packed), 1)) for x in (others[:index], others[index + 1 :])
    )
    return function(np.hstack([before, packed, after]))


def _estimates(function: ParameterFunction, records: list[Record], width: int) -> Estimates:
    """A mean exists if the draws can measure it, and no one group's tail makes it infinite."""
    found = Estimates.empty(1, width)
    for name in ("ml", "map"):
        if not any(np.isnan(record.value(name)).all() for record in records):
            found.values[name] = function(np.hstack([record.value(name) for record in records])[None])
    if not all(record.has_draws for record in records):
        return found
    drawn = function(np.hstack([record.draws() for record in records]))
    orders, others = diagnostics.tail_orders(drawn), [record.draws()[0] for record in records]
    for i, record in enumerate(records):
        if len(records) <= MOST_SEARCHED or np.isfinite(record.estimates.orders).any():
            own = record.derived_estimates(partial(_with_others, function, others, i), width)
            orders = np.minimum(orders, own.orders[0])
    found.orders[0] = np.where(orders > LEAST_ORDER, orders, 0)
    found.values["bayes"][0] = np.where(orders > LEAST_ORDER, drawn.mean(0), np.nan)
    first = records[0].estimates
    return replace(found, draws=drawn.reshape(*first.draws.shape[:-1], width), samplers=first.samplers)
