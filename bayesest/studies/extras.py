"""Users' own estimators: their answers on each data set, as numbers."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayesest.core.arrays import Array, no_reasons
from bayesest.core.errors import ModelError, listed
from bayesest.core.options import ESTIMATORS
from bayesest.studies.methods import FIELDS
from bayesest.studies.scenario import Scenario
from bayesest.studies.truths import Names

type Extras = dict[str, Callable[[Any], Any]]


def checked_extras(extra: Any, taken: tuple[str, ...]) -> Extras:
    extra = {} if extra is None else extra
    if not isinstance(extra, Mapping) or not all(
        isinstance(k, str) and callable(f) for k, f in extra.items()
    ):
        raise ModelError(
            'extra must be a dict from names to functions of the data, as in {"median": np.median}.'
        )
    for name in extra.keys() & {*ESTIMATORS, *taken}:
        raise ModelError(f"The name {name!r} is taken. Give your estimator another.")
    return dict(extra)


def _fields(answer: Mapping[str, Any], names: Names) -> list[dict[str, Any]]:
    """The estimates, the lower limits, the upper limits and the standard errors in an answer."""
    fields: list[dict[str, Any]] = [{} for _ in FIELDS]
    for name, value in answer.items():
        if isinstance(value, Mapping):
            parts: Any = _fields({f"{name}[{label}]": cell for label, cell in value.items()}, names)
        else:
            several = isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim)
            bounded = several and len(value) in (3, 4) and _ndim(value[0]) == names.ndim(name)
            parts = [{name: each} for each in (value if bounded else [value])]
        for field, part in zip(fields, parts, strict=False):
            field |= part
    return fields


def _ndim(value: Any) -> int:
    return 1 if isinstance(value, Mapping) else np.ndim(value)


def answers(
    name: str, function: Callable[[Any], Any], scenario: Scenario, raw: Any
) -> tuple[Array, Array, Array]:
    """The `FIELDS` of each replicate and parameter, which parameters were named, and what each replicate raised."""
    names, places = scenario.names, {parameter: i for i, parameter in enumerate(scenario.parameters)}
    values, reasons = np.full((len(raw), len(places), len(FIELDS)), np.nan), no_reasons(len(raw))
    named = np.zeros(len(places), dtype=bool)
    unknowns = {v.name for member in scenario.members for v in member.variables}
    for row, each in enumerate(raw):
        data = scenario.data(each)
        try:
            answer = function(data)
        except Exception as error:  # A failure on one data set is a result of the study.
            reasons[row] = f"It raised {type(error).__name__}: {error!s:.200}"
            continue
        if not isinstance(answer, Mapping):
            if len(unknowns) > 1:
                raise ModelError(
                    f"The estimator {name!r} must return a dict with some of the keys "
                    f"{listed(sorted(unknowns))}, not {answer!r:.80}."
                )
            answer = dict.fromkeys(unknowns, answer)
        try:
            fields = [names.flatten(field) for field in _fields(answer, names)]
        except ModelError as error:
            raise ModelError(f"The estimator {name!r} gave an answer that does not fit. {error}") from None
        for i, scalars in enumerate([*map(names.completed, fields[:3]), fields[3]]):
            if given := {places[key]: x for key, x in scalars.items() if key in places}:
                values[row, list(given), i], named[list(given)] = list(given.values()), True
    if (values[..., 1] > values[..., 2]).any():
        raise ModelError(
            f"The estimator {name!r} gave a lower limit above its upper. Return (estimate, lb, ub)."
        )
    for member in scenario.members:  # An estimand that it leaves out is the function at its estimates.
        own, derived = (
            [places[key] for key in keys] for keys in (member.parameter_names, member.estimands.names)
        )
        for place, found in zip(derived, member.estimands(values[:, own, 0]).T, strict=True):
            if not named[place]:
                values[:, place, 0], named[place] = found, not np.isnan(found).all()
    return values, named[None], reasons
