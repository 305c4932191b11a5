"""Optimise a problem's model with ``pm.find_MAP``."""

import logging

import numpy as np
import pymc as pm

from bayesest.backends.linker import numpy_mode
from bayesest.core.arrays import Array
from bayesest.core.threads import building_graphs, quietly
from bayesest.core.variables import split
from bayesest.inference.problem import Problem

_MOST_ITERATIONS = 100
"""L-BFGS crawls on a badly scaled model, where the Newton steps that follow it do not."""
_MANY_ROWS, _FEW_ITERATIONS = 10_000, 3
"""With more rows, each integral over group effects is so slow that the better-scaled steps take over early."""
# The optimiser logs each step that a model rejects, as when it makes a curve NaN. Callers judge where it ends.
logging.getLogger("better_optimize.wrapper").addFilter(
    lambda record: "ParameterValueError" not in record.getMessage()
)


def find_map(problem: Problem, start: Array) -> Array:
    """Where ``pm.find_MAP`` ends from packed values. It does not report convergence reliably, so callers check."""
    model, initvals = problem.model, split(problem.variables, start[0])
    is_slow = problem.latent and not problem.latent.is_cheap and problem.counts[0] > _MANY_ROWS
    with building_graphs(), quietly(), np.errstate(all="ignore"), model:
        try:
            found = pm.find_MAP(
                vars=[model[name] for name in initvals],
                model=model,
                initvals=initvals,
                jitter=False,
                random_seed=0,
                progressbar=False,
                return_inferencedata=True,
                compile_kwargs={"mode": numpy_mode()},
                maxiter=_FEW_ITERATIONS if is_slow else _MOST_ITERATIONS,
            )["posterior"]
        except Exception:  # It raises for a start of zero density, or a step that the model rejects.
            return start
    ended = np.concatenate([found[name].values.ravel() for name in initvals])[None]
    return ended if np.isfinite(ended).all() else start
