"""Draws from the prior of a user's model, and data simulated at any values of its variables."""

from typing import Any

import numpy as np
import pymc as pm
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
    rows = ModelRows(problem, design, whole=False)
    within_memory(
        "The simulated data", len(packed) * sum(map(np.prod, rows.shapes.values())), "Ask for fewer draws."
    )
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
        outputs = graph_replace(model.observed_RVs, held, strict=False)
        draw = pm.compile(
            list(held.values()), outputs, int(rng.integers(2**32)), "FAST_COMPILE", on_unused_input="ignore"
        )
        values = [
            x.astype(like.dtype) for x, like in zip(split(variables, packed).values(), held, strict=True)
        ]
        drawn = [draw(*(x[i] for x in values)) for i in range(len(packed))]
    return {rv.name: np.array(x) for rv, x in zip(model.observed_RVs, zip(*drawn, strict=True), strict=True)}
