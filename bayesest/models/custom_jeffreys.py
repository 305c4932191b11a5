"""Jeffreys's prior for a user's PyMC model, from the family of each of its observed variables."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors, graph_replace
from pytensor.tensor.elemwise import DimShuffle

from bayesest.builder import information
from bayesest.builder.pymc_model import transform_for
from bayesest.core.arrays import Tensor, Tensors
from bayesest.core.errors import ModelError, listed
from bayesest.core.threads import building_graphs
from bayesest.inference.coordinates import natural_target
from bayesest.inference.model_problem import ModelProblem
from bayesest.models.text import families
from bayesest.priors.catalogue import CATALOGUE
from bayesest.priors.reference import JEFFREYS

_INPUTS = {name: entry.inputs for name, entry in CATALOGUE.items() if not entry.ndim} | {
    "Bernoulli": "p",
    "Binomial": "n p",
    "Geometric": "p",
    "NegativeBinomial": "alpha p",
    "Poisson": "mu",
}
"""The arguments of each distribution's Op, as the catalogue writes them."""
_MOST_UNKNOWNS = 50


def _refuse(reason: str) -> ModelError:
    return ModelError(f"Jeffreys's prior cannot be had for this model: {reason}. Write other priors into it.")


def _family_of(rv: Tensor, shape: tuple[int, ...], free: list[Tensor]) -> tuple[Any, Tensors, int]:
    """The family of an observed variable, without any censoring; its arguments; and the rows that share each."""
    node = rv.owner.inputs[0].owner if isinstance(rv.owner.op, pm.Censored.rv_type) else rv.owner
    known: dict[str, Any] = {name: cls for name, cls in families().items() if name in _INPUTS}
    name = next((name for name in known if type(node.op) is getattr(pm, name).rv_type), None)
    if name is None:
        raise _refuse(f"the distribution of {rv.name} is not one of {listed(known)}")
    family, args = known[name](**{"n": 1} if name == "Binomial" else {}), {}
    repeats = 1
    if all(all(x.type.broadcastable) for x in node.op.dist_params(node)):
        repeats, shape = int(np.prod(shape)), (1,) * len(shape)
    for key, x in zip(_INPUTS[name].split(), node.op.dist_params(node), strict=True):
        args[key.removeprefix("1/")] = (np.ones(shape) * (1 / x if key.startswith("1/") else x)).ravel()
        while x.owner and isinstance(x.owner.op, DimShuffle):
            [x] = x.owner.inputs
        if key == "p" and x.owner and x.owner.op == pt.sigmoid and x.ndim in (0, len(shape)):
            # The logit keeps its digits where the probability has rounded to 1.
            args["logit p"] = (np.ones(shape) * x.owner.inputs[0]).ravel()
    if name == "NegativeBinomial":
        args["mu"] = args["alpha"] * (1 - args["p"]) / args["p"]
    unknown = [key for key, x in args.items() if not set(free).isdisjoint(ancestors([x]))]
    if reason := family.irregular(unknown):
        raise _refuse(reason.partition(". ")[0])
    if spare := {*unknown} - {p.name for p in family.parameters} - {"p", "logit p"}:
        raise _refuse(f"{listed(spare)} of {rv.name} is not a parameter that has information")
    return family, args, repeats


@building_graphs()
def with_jeffreys(problem: ModelProblem) -> pm.Model:
    """The model with Jeffreys's prior in the place of its own, of which only the supports are kept."""
    source, variables = problem.model, problem.variables
    checks = {
        "it is a hierarchy, whose likelihood has no closed information": problem.is_hierarchy
        or any(len(problem.graph.parents([problem.graph.log_priors[v.name]])) > 1 for v in variables),
        "a pm.Potential has no distribution to take expectations over": source.potentials,
        "it has discrete or imputed variables": problem.discrete or len(variables) < len(source.free_RVs),
        "the elements of a variable constrain each other": problem.unconstrained_shapes,
        f"it has more than {_MOST_UNKNOWNS} unknowns": problem.width > _MOST_UNKNOWNS,
    }
    for reason in (reason for reason, holds in checks.items() if holds):
        raise _refuse(reason)
    parts = [
        _family_of(rv, np.shape(problem.observed[rv.name]), source.free_RVs) for rv in source.observed_RVs
    ]
    if not set(source.observed_RVs).isdisjoint(ancestors(x for _, args, _ in parts for x in args.values())):
        raise _refuse("one observed variable depends on another")
    model = pm.Model(coords=source.coords, model=None)
    own = {v.name: source[v.name] for v in variables}
    values = {}
    for v in variables:
        transform = transform_for(*(ends[0, problem.columns[v.name]] for ends in problem.supports))
        dims = source.named_vars_to_dims.get(v.name)
        with model:
            values[v.name] = pm.Flat(v.name, shape=v.shape, dims=dims, default_transform=transform)

    def at(values: Tensors, outputs: list[Tensor]) -> list[Tensor]:
        swaps = {own[name]: own[name].type.filter_variable(x) for name, x in values.items()}
        return graph_replace(outputs, swaps, strict=False)

    def terms_at(copies: Tensors) -> information.Terms:
        found = []
        for family, args, repeats in parts:
            moving, held = (dict(zip(args, at(x, [*args.values()]), strict=True)) for x in (copies, values))
            found += [(g, repeats * weight) for g, weight in family.information(moving, held)]
        return found

    blocks = [np.eye(len(v.scalar_names)).reshape(-1, *v.shape) for v in variables]
    directions = dict(zip(own, map(pt.as_tensor, information.spanning(blocks)), strict=True))
    with model:
        pm.Potential(JEFFREYS, information.log_root(terms_at, values, directions, pt.constant(1.0)))
        for rv in source.observed_RVs:
            model.register_rv(*at(values, [rv]), rv.name, observed=problem.observed[rv.name])
        for x in source.deterministics:
            pm.Deterministic(x.name, *at(values, [x]), dims=source.named_vars_to_dims.get(x.name))
        for x in source.data_vars:
            model.register_data_var(x)
    for name, start in problem.start.items():
        model.set_initval(model[name], start)
    trial = ModelProblem(model)
    if not np.isfinite(natural_target(trial, with_priors=True).logp_at(np.vstack(trial.starts()))).any():
        raise _refuse("its information is singular, so the data cannot tell some parameters apart")
    return model
