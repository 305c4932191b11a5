"""Draws from the prior of a user's model, and data simulated at any values of its variables."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pymc as pm
from pymc.pytensorf import collect_default_updates, reseed_rngs
from pytensor.graph import graph_replace
from scipy import special

from bayesest.core.arrays import Array, Arrays
from bayesest.core.errors import ModelError
from bayesest.core.options import within_memory
from bayesest.core.threads import building_graphs, quietly
from bayesest.core.variables import Variable, split
from bayesest.inference import model_priors
from bayesest.inference.model_problem import ModelProblem
from bayesest.results.model_rows import ModelRows

_MOST_SPARE = 64
"""At most this many times as many draws are made, to stand for a prior that the model cuts or tilts."""


def prior_draws(problem: ModelProblem, count: int, rng: np.random.Generator) -> Array:
    """Packed."""
    if reason := model_priors.why_improper(problem):
        raise ModelError(f"{reason}, so nothing can be drawn from it. Use proper priors, or state the truth.")
    for spare in (1, 8, _MOST_SPARE):
        packed, logs = model_priors.weighted_draws(problem, spare * max(count, 100), rng)
        if not logs.any():
            return packed[:count]
        with np.errstate(invalid="ignore"):
            weights = special.softmax(logs)
        if 1 / (weights**2).sum() >= count:
            return packed[rng.choice(len(packed), count, replace=np.ptp(logs[logs > -np.inf]) > 0, p=weights)]
    raise ModelError("The model's constraints and potentials keep too little of its priors to draw from.")


def simulated(
    problem: ModelProblem, variables: list[Variable], packed: Array, design: Any, rng: np.random.Generator
) -> Arrays:
    """Each observed variable at each row of `packed`. Other free variables are drawn, and `design` sets ``pm.Data``."""
    return simulator(problem, variables, design)(packed, int(rng.integers(2**32)))


def simulator(
    problem: ModelProblem, variables: list[Variable], design: Any, free: Iterable[str] = ()
) -> Callable[[Array, int], Arrays]:
    """`simulated` as a function of the packed values and a seed, which gives these `free` variables too."""
    rows = ModelRows(problem, design, whole=False)
    with rows.working_on("The data"), building_graphs(), quietly():
        model = problem.model_as_wrapped()
        data = {x.name: rows.given[x.name] for x in model.data_vars if x.name in rows.given}
        for rv in model.observed_RVs if data else ():
            if (own := model.rvs_to_values[rv]) in model.data_vars:  # PyMC takes the variable's size from it.
                data[own.name] = np.zeros(rows.shapes[rv.name], own.dtype)
        for name, value in data.items():
            model[name].set_value(value)
            for dim, length in zip(model.named_vars_to_dims.get(name, ()), value.shape, strict=False):
                if hasattr(model.dim_lengths.get(dim), "set_value"):
                    model.dim_lengths[dim].set_value(length)
        held = {model[v.name]: model[v.name].type() for v in variables}
        names = [*(rv.name for rv in model.observed_RVs), *free]
        outputs = [held.get(model[name], model[name]) for name in names]
        outputs = graph_replace(outputs, held, strict=False)
        draw = pm.compile(list(held.values()), outputs, 0, "FAST_COMPILE", on_unused_input="ignore")
        generators = list(collect_default_updates(inputs=list(held.values()), outputs=outputs))

    def simulate(packed: Array, seed: int) -> Arrays:
        size = len(packed) * sum(map(np.prod, rows.shapes.values()))
        within_memory("The simulated data", size, "Ask for fewer draws.")
        values = [
            x.astype(like.dtype) for x, like in zip(split(variables, packed).values(), held, strict=True)
        ]
        reseed_rngs(generators, seed)
        with rows.working_on("The data"), quietly():
            drawn = [draw(*(x[i] for x in values)) for i in range(len(packed))]
        return dict(zip(names, map(np.array, zip(*drawn, strict=True)), strict=True))

    return simulate
