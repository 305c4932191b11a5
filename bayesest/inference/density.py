"""Build the log posterior of a problem. Data and hyperparameters are inputs, so it is built once."""

from dataclasses import replace

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import vectorize_graph

from bayesest.core.arrays import Array, Arrays, chunks, take
from bayesest.core.cache import compiled
from bayesest.core.evaluator import Evaluator, symbol, unchecked
from bayesest.core.parameter import POSITIVE
from bayesest.inference.coordinates import Coordinates
from bayesest.inference.problem import Problem
from bayesest.inference.target import Density, Target
from bayesest.priors import catalogue

type _Term = tuple[str, tuple[int, ...] | None, tuple, tuple[str, ...]]
"""A parameter, the elements concerned, their prior's skeleton and the names of its inputs."""


def _prior_terms(problem: Problem) -> tuple[list[_Term], Arrays]:
    """The priors as a few terms: elements whose priors differ only in their numbers share one."""
    terms: list[_Term] = []
    arrays: Arrays = {}
    for name, prior in problem.priors.items():
        groups: dict[tuple, list[int]] = {}
        for i, part in enumerate(prior.parts):
            if part.name not in ("Known", "Flat", "HalfFlat"):
                groups.setdefault((part.skeleton, i if part.name == "Interpolated" else 0), []).append(i)
        for (skeleton, _), indices in groups.items():
            numbers = [
                np.stack(n, axis=1) for n in zip(*(prior.part(i).numbers() for i in indices), strict=True)
            ]
            numbers = numbers if len(indices) > 1 else [number[:, 0] for number in numbers]
            named = {f"prior {name} {indices[0]} {j}": number for j, number in enumerate(numbers)}
            terms.append((name, tuple(indices) if prior.name == "Each" else None, skeleton, tuple(named)))
            arrays |= named
    return terms, arrays


def _build(coordinates: Coordinates, terms: list[_Term], arrays: Arrays, sampling: bool) -> Density:
    problem = coordinates.problem
    inputs = {name: symbol(name, array.ndim - 1) for name, array in arrays.items()}
    point = pt.tensor("point", shape=coordinates.kinds.shape)
    fixed = {name: inputs[f"fixed {name}"] for name in problem.priors}
    values, jacobian = coordinates.values(point, inputs["lower limit"], inputs["upper limit"], fixed)
    logp = problem.family.loglik(values, inputs) + (jacobian if sampling else 0)
    for name, indices, skeleton, names in terms:
        value = (
            values[name]
            if indices is None
            else values[name][np.array(indices) if len(indices) > 1 else indices[0]]
        )
        numbers = iter(inputs[each] for each in names)
        if skeleton[0] == "Conditional":
            spread = values[problem.family.parameters[-1].name]
            logp += catalogue.conditional_log_density(value, next(numbers), next(numbers), spread).sum()
        else:
            logp += catalogue.log_density(skeleton, numbers, value).sum()
    packed = pt.concatenate([_elements(values[u.name], u.shape, u.free) for u in problem.unknowns])
    return Density(point, inputs, *unchecked([logp, packed]))


def _elements(value: Array, shape: tuple[int, ...], free: Array) -> Array:
    return value[np.unravel_index(free, shape)] if shape else value[None]


def target_of(coordinates: Coordinates, sampling: bool) -> Target:
    """The log posterior density: of the coordinates if `sampling`, else of the parameters as named."""
    problem = coordinates.problem
    terms, arrays = _prior_terms(problem)
    arrays |= {name: np.asarray(array, dtype=float) for name, array in problem.stats.items()}
    arrays |= {f"fixed {name}": value[None] for name, value in problem.fixed.items()}
    arrays |= {"lower limit": coordinates.lower, "upper limit": coordinates.upper}
    key = (
        problem.family.structure,
        sampling,
        *terms,
        *((u.name, u.shape, u.free.tobytes()) for u in problem.unknowns),
        *((name, array.ndim) for name, array in arrays.items()),
        coordinates.kinds.tobytes(),
    )
    density = compiled(key, lambda: _build(coordinates, terms, arrays, sampling))
    floor, ceiling = coordinates.ends
    priors = problem.scalar_priors()
    corners = [priors[column].outline.kinks for column in coordinates.columns]
    kinks = np.full((max(map(len, corners)), len(corners)), np.nan)
    for i, corner in enumerate(corners):
        kinks[: len(corner), i] = corner
    kinks = coordinates.scalar(kinks[:, None]).transpose(1, 2, 0)
    target = Target(density, arrays, floor[None], ceiling[None], floor, ceiling, kinks)
    if sampling:
        return target
    lower, upper = (coordinates.scalar(limit[:, coordinates.columns]) for limit in problem.supports)
    return replace(
        target,
        lower=np.fmax(lower + target.nudge(lower), floor),
        upper=np.fmin(upper - target.nudge(upper), ceiling),
    )


def loglik(problem: Problem, values: Arrays) -> Array:
    """The log-likelihood of values with one leading axis, which is the batch's unless that is one."""
    names = [*problem.stats, *(f"value {name}" for name in values)]
    finite = [np.clip(value, -1e200, 1e200) for value in values.values()]
    arrays = [np.asarray(array, dtype=float) for array in (*problem.stats.values(), *finite)]

    def build() -> Evaluator:
        one = {name: symbol(name, array.ndim - 1) for name, array in zip(names, arrays, strict=True)}
        many = {variable: symbol(name, variable.ndim + 1) for name, variable in one.items()}
        total = unchecked([problem.family.loglik({name: one[f"value {name}"] for name in values}, one)])
        return Evaluator(list(many.values()), vectorize_graph(total, many))

    evaluator = compiled(
        ("loglik", problem.family.structure, *zip(names, map(np.ndim, arrays), strict=True)), build
    )
    count, cost = max(map(len, arrays)), max(array[0].size for array in arrays)
    total = np.empty(count)
    for rows in chunks(count, cost):
        total[rows] = evaluator(
            *(np.broadcast_to(take(a, rows), (rows.stop - rows.start, *a.shape[1:])) for a in arrays)
        )[0]
    allowed = problem.within_bounds(values)
    for parameter in problem.family.parameters:
        value = values[parameter.name]
        allowed = allowed & parameter.allows(value)
        if parameter.domain is POSITIVE and (edge := np.isnan(total) & (value == 0)).any():
            near = loglik(problem, values | {parameter.name: np.maximum(value, 1e-100)})
            total[edge] = np.copysign(np.inf, near[edge])
    missing = sum(np.isnan(value).reshape(len(value), -1).any(1) for value in values.values())
    return np.where(missing, np.nan, np.where(allowed, total, -np.inf))
