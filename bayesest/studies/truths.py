"""True values: from the ways that users write them to one number per scalar."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesest.builder.family_problem import FamilyProblem
from bayesest.core.arrays import Array, Arrays
from bayesest.core.errors import ModelError, listed, unknown
from bayesest.core.prior import known_values, text_of
from bayesest.core.variables import Variable, scalar_names

MAX_POINTS = 10_000

type Scalars = dict[str, Any]
"""Values under the names of a summary's rows: ``mu``, ``coef[x]``."""


def _numbers(name: object, value: Any) -> Array:
    try:
        return np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        raise ModelError(f"{name} must be given as numbers, not {value!r:.80}.") from None


def _grid(point: Mapping[Any, Any], ndims: Mapping[str, int]) -> list[dict[Any, Any]]:
    """Every combination of the values that have one more axis than their parameter."""
    choices: list[list[Any]] = []
    for name, value in point.items():
        if isinstance(value, Mapping):
            choices.append(_grid(value, {}))
        elif isinstance(value, list | tuple) and value and isinstance(value[0], Mapping | pd.Series):
            choices.append(list(value))
        elif (array := _numbers(name, value)).ndim == ndims.get(name, 0) + 1:
            choices.append(list(array))
        else:
            choices.append([value])
    if not 1 <= (count := math.prod(map(len, choices))) <= MAX_POINTS:
        raise ModelError(f"The grid of true values has {count:,} points. It needs from 1 to {MAX_POINTS:,}.")
    return [dict(zip(point, values, strict=True)) for values in itertools.product(*choices)]


def points_of(truth: Any, ndims: Mapping[str, int]) -> list[dict[str, Any]]:
    """The points of a dict, a grid or a list of dicts, each still in the user's spelling."""
    points = truth if isinstance(truth, list | tuple) else [{} if truth is None else truth]
    if not points or not all(isinstance(point, Mapping) for point in points):
        raise ModelError(
            f'truth must be a dict such as {{"p": 0.1}}, a list of dicts, or "prior", not {truth!r:.80}.'
        )
    return [each for point in points for each in _grid(point, ndims)]


def names_of(problem: FamilyProblem, name: str) -> list[str]:
    """The name of each element of a parameter, known or not."""
    return [problem.name_of(name, i) for i in range(math.prod(problem.shapes[name]))]


def _key(name: object) -> str:
    return "".join(str(name).replace("`", "").split())


class Names:
    """The scalars of the models in a study. A name means the same thing in all of them."""

    def __init__(self, variables: Sequence[Variable], noisy: bool = False) -> None:
        self.elements, self.noisy = {(v.name, v.shape): v.scalar_names for v in reversed(variables)}, noisy
        self.scalars = {
            _key(name): name for name in (*scalar_names(variables), *["sigma", "variance"] * noisy)
        }

    def ndim(self, name: str) -> int:
        return next((len(shape) for each, shape in self.elements if each == name), 0)

    def stated(self, point: Mapping[str, Any]) -> Scalars:
        if not np.isfinite(list((found := self.flatten(point)).values())).all():
            raise ModelError(f"True values must be finite, not {describe(found)}.")
        return found

    def flatten(self, values: Mapping[str, Any]) -> Scalars:
        """Numbers, lists, dicts by label and frames, as one number for each scalar."""
        found: Scalars = {}
        for name, value in values.items():
            if isinstance(value, pd.DataFrame):
                value = {f"{row}, {column}": cell for (row, column), cell in value.stack().items()}
            if isinstance(value, Mapping | pd.Series):
                found |= self.flatten({f"{name}[{label}]": cell for label, cell in value.items()})
            elif (name, (array := _numbers(name, value)).shape) in self.elements:
                found |= zip(self.elements[name, array.shape], array.ravel(), strict=True)
            elif shapes := [text_of(shape) for each, shape in self.elements if each == name]:
                wanted = " or ".join(shapes).replace("[]", "of one number")
                raise ModelError(f"{name} must have the shape {wanted}, not {text_of(array.shape)}.")
            elif _key(name) in self.scalars and not array.ndim:
                found[self.scalars[_key(name)]] = array[()]
            else:
                raise ModelError(unknown("parameter", name, self.scalars.values()))
        return found

    def completed(self, scalars: Scalars) -> Scalars:
        """With Gaussian noise under both of its names. A negative sigma stays invalid."""
        if self.noisy and "sigma" in scalars:
            return {"variance": scalars["sigma"] * abs(scalars["sigma"])} | scalars
        if self.noisy and "variance" in scalars:
            return {"sigma": np.sign(scalars["variance"]) * abs(scalars["variance"]) ** 0.5} | scalars
        return scalars


def columns(scalars: Scalars, names: Sequence[str], count: int) -> Array:
    """With a row for each of `count` replicates. NaN for a name that has no value."""
    found = np.empty((count, len(names)))
    for i, name in enumerate(names):
        found[:, i] = scalars.get(name, np.nan)
    return found


def known_scalars(problem: FamilyProblem) -> Scalars:
    """The values that the model itself fixes."""
    found: Scalars = {}
    for name, prior in problem.priors.items():
        names = names_of(problem, name)
        values = prior["value"].ravel() if prior.is_known else known_values(prior, len(names))
        found |= {each: value for each, value in zip(names, values, strict=True) if not np.isnan(value)}
    return found


def lacking(problem: FamilyProblem, scalars: Scalars) -> list[str]:
    return [name for name in problem.scalar_names() if name not in scalars]


def values_of(problem: FamilyProblem, scalars: Scalars) -> Arrays:
    """Checked values of every parameter, with a leading axis of length one."""
    if missing := lacking(problem, scalars):
        raise ModelError(f"To simulate from {problem.family}, truth= needs a value for {listed(missing)}.")
    values = {}
    for p in problem.family.parameters:
        value = np.reshape([scalars[each] for each in names_of(problem, p.name)], problem.shapes[p.name])
        if not p.allows(value):
            raise ModelError(f"The true {p.name} must be {p.domain.description}, not {text_of(value):.100}.")
        values[p.name] = value[None]
    if not problem.family.admits(values).all():
        raise ModelError(f"The true values {describe(scalars)} are outside the bounds of {problem.family}.")
    return values


def check_drawable(problem: FamilyProblem) -> None:
    vague = [
        name
        for name, prior in zip(problem.scalar_names(), problem.scalar_priors(), strict=True)
        if prior.default or not prior.is_proper
    ]
    if vague:
        raise ModelError(
            f'truth="prior" draws from the priors, so {problem.family} needs a proper one, written out, '
            f"for {listed(vague)}."
        )


def describe(scalars: Scalars) -> str:
    return listed((f"{name} = {value:g}" for name, value in scalars.items()), 12)
