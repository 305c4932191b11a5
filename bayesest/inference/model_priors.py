"""The prior of a user's model as it acts: cut by transforms and the likelihood's domain, and tilted by potentials."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Ordered
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph import ancestors

from bayesest.core.arrays import Array, Tensor
from bayesest.core.errors import ModelError, listed
from bayesest.core.prior import Prior
from bayesest.core.threads import building_graphs, quietly
from bayesest.inference.coordinates import natural_target
from bayesest.inference.problem import LogIntegral
from bayesest.priors.increasing import Increasing
from bayesest.priors.reference import JEFFREYS

_TRIAL, _MOST, _MOST_SINGLY = 2000, 200_000, 20_000
"""Draws that look for a cut; and that measure it, in arrays or else one at a time through PyMC."""
_BUDGET = 2 * 10**8
"""Draws times rows."""


def _is_ordered(problem: Any, name: str) -> bool:
    transform = problem.model.rvs_to_transforms[problem.model[name]]
    return any(
        isinstance(x, Ordered) and x.ascending for x in getattr(transform, "transform_list", [transform])
    )


def _own_priors(problem: Any) -> dict[str, Prior] | None:
    """Each variable's, if all are priors that a family could have."""
    priors = {}
    for v in problem.variables:
        if (prior := problem.priors[v.name]) is None or prior.shape not in (v.shape, ()) or v.shape[1:]:
            return None
        prior = prior.broadcast(v.shape) if v.shape else prior
        ordered = _is_ordered(problem, v.name) and len(prior.parts) > 1
        priors[v.name] = Increasing(list(prior.parts)) if ordered else prior
    return priors


def why_improper(problem: Any) -> str:
    """The start of a sentence, if the prior is not a distribution that the user chose."""
    if JEFFREYS in problem.graph.log_priors:
        return "Jeffreys's prior is known only up to a constant"
    if problem.ambiguous:
        return f"The potential {problem.ambiguous[0]} may be part of the prior (say which in potentials=)"
    vague = [name for name, x in problem.priors.items() if x and (x.default or not x.is_proper)]
    for v in problem.variables:
        op, free = problem.model[v.name].owner.op, problem.unconstrained_shapes.get(v.name, v.shape)
        tied = np.prod(free) < np.prod(v.shape) and not getattr(op, "ndim_supp", 1)
        vague += [v.name] * (v.name not in vague and (tied or type(op).__name__.endswith("FlatRV")))
    return f"The prior of {listed(vague)} is flat, improper or a default" if vague else ""


@building_graphs()
def log_weight(problem: Any) -> Tensor:
    """What the prior's potentials add, or -inf outside the domains of the likelihood's parameters."""
    if "prior weight" not in (graph := problem.graph).cache:
        nodes = (x.owner for x in ancestors(graph.log_likelihoods.values()) if x.owner)
        checks = [x for node in nodes if isinstance(node.op, CheckParameterValue) for x in node.inputs[1:]]
        potentials = graph.total([x for name, x in graph.log_priors.items() if name not in graph.values])
        graph.cache["prior weight"] = potentials + sum(pt.switch(x, 0, -np.inf) for x in checks)
    return graph.cache["prior weight"]


@np.errstate(all="ignore")
def weighted_draws(problem: Any, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Packed draws from the variables' own distributions, and the logs of what the model multiplies those by."""
    if priors := _own_priors(problem):
        values = {name: prior.draw(rng, count) for name, prior in priors.items()}
    else:
        try:
            with building_graphs(), quietly():
                model = problem.model_as_wrapped()
                drawn = pm.draw([model[name] for name in problem.columns], count, rng, mode="FAST_COMPILE")
        except (ValueError, NotImplementedError) as error:
            raise ModelError(f"PyMC cannot draw from the prior: {str(error).splitlines()[0]:.200}.") from None
        values = dict(zip(problem.columns, drawn, strict=True))
    packed = problem.pack(values, (count,))
    logs = natural_target(problem, outputs=[log_weight(problem)]).values_at(packed)[:, 0].copy()
    lower, upper = problem.supports
    outside = ((packed < lower) | (packed > upper)).any(1) & (logs > -np.inf)
    if outside.any():  # A transform that only keeps clear of impossible data takes nothing from the prior.
        logs[outside] = np.where(problem.loglik(packed[outside]) > -np.inf, -np.inf, logs[outside])
    for name in (name for name in values if _is_ordered(problem, name)):
        logs[(np.diff(values[name]) < 0).reshape(count, -1).any(1)] = -np.inf
    return packed, np.where(np.isnan(logs), -np.inf, logs)


def log_mass(problem: Any, rng: np.random.Generator) -> LogIntegral:
    if reason := why_improper(problem):
        return LogIntegral.lacking(f"{reason}. The evidence needs a proper prior on every unknown.")
    priors = _own_priors(problem)
    try:
        if (logs := weighted_draws(problem, _TRIAL, rng)[1]).any():
            count = np.clip(
                _BUDGET // natural_target(problem).length, _TRIAL, _MOST if priors else _MOST_SINGLY
            )
            logs = weighted_draws(problem, int(count), rng)[1]
    except ModelError as error:
        return LogIntegral.lacking(f"{error} So it is not known whether it integrates to 1.")
    found = LogIntegral.of_mean(logs)
    return found._replace(value=found.value + sum(prior.log_total for prior in (priors or {}).values()))
