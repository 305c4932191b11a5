"""A problem as an ordinary PyMC model, on the unreduced data."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import CholeskyCovTransform, Interval, log, logodds

from bayesest.core.arrays import Array, Tensor, Tensors
from bayesest.core.parameter import COVARIANCE, SIMPLEX, Parameter
from bayesest.core.prior import Prior
from bayesest.core.sample import Sample
from bayesest.core.threads import building_graphs
from bayesest.inference.problem import Problem
from bayesest.priors import catalogue, numeric


@building_graphs()
def build(problem: Problem, sample: Sample, typical: Array) -> pm.Model:
    """The model. Where a prior gives no hint, chains start at the packed `typical` values."""
    family, sample = problem.family, sample.expanded()
    lower, upper, start = (
        problem.unpack(x) for x in (problem.supports[0][0], problem.supports[1][0], typical)
    )
    values: Tensors = {}
    with pm.Model(coords=problem.labels, model=None) as model:
        for parameter in reversed(family.parameters):  # A conditional prior needs the spread first.
            name, prior = parameter.name, problem.priors[parameter.name]
            ends = np.stack([lower[name], upper[name], start[name]], axis=-1)
            if prior.name == "Each" and not _alike(prior, ends):
                parts = [
                    _variable(
                        problem.name_of(name, i), Parameter(name, parameter.domain), part, ends[i], values
                    )
                    for i, part in enumerate(prior.parts)
                ]
                values[name] = pm.Deterministic(name, pt.stack(parts), dims=parameter.dims)
            else:
                values[name] = _variable(name, parameter, prior, ends, values)

        def arguments(rows: Array | slice) -> Tensors:
            given = {name: pt.as_tensor(array[0][rows]) for name, array in sample.given.items()}
            return values | given | family.predictor(values, given)

        y = sample.y[0].astype(int if family.discrete else float)
        observed = slice(None) if sample.censored is None else ~sample.censored[0]
        distribution = family.distribution(arguments(observed))
        sized = pm.distributions.shape_utils.change_dist_size(distribution, (len(y[observed]),))
        model.register_rv(sized, "y", observed=y[observed])
        if sample.censored is not None:
            pm.Potential(
                "censored",
                family.log_survival(arguments(sample.censored[0]), pt.as_tensor(y[sample.censored[0]])),
            )
    return model


def _alike(prior: Prior, ends: Array) -> bool:
    """Whether a vector's elements can be one random variable."""
    [first, *others] = prior.parts
    same = all(part.skeleton == first.skeleton for part in others) and (ends[:, :2] == ends[0, :2]).all()
    return same and first.name not in ("OneOf", "Interpolated")


def _variable(name: str, parameter: Parameter, prior: Prior, ends: Array, values: Tensors) -> Tensor:
    model, dims, start = pm.modelcontext(None), parameter.dims or None, ends[..., 2]
    if prior.is_known:
        return pt.as_tensor(prior["value"])
    if prior.name == "OneOf":
        count = len(prior["values"])
        choice = pm.Categorical(f"{name}_choice", prior.args.get("probs", np.full(count, 1 / count)))
        return pm.Deterministic(name, pt.as_tensor(prior["values"])[choice], dims=dims)
    first, limits = prior.parts[0], tuple(ends.reshape(-1, 3)[0, :2])
    if parameter.domain is SIMPLEX:
        return pm.Dirichlet(name, prior.args.get("a", np.ones(start.shape)), dims=dims)
    if first.name == "Conditional":
        spread = next(iter(values.values())) / prior["kappa"]
        if parameter.dims and next(iter(values.values())).ndim:
            return pm.MvNormal(name, prior["mu"] * np.ones(start.shape), spread, dims=dims)
        return pm.Normal(name, prior["mu"], pt.sqrt(spread), shape=start.shape, dims=dims)
    numbers = [np.concatenate(each) for each in zip(*(part.numbers() for part in prior.parts), strict=True)]
    if prior.name != "Each" or first.name == "Interpolated":
        numbers = [number[0] for number in numbers]
    transform = _transform(parameter, limits, len(start) if start.ndim else 0)
    if not (np.isfinite(start).all() and parameter.allows(start)):
        start = np.eye(len(start)) if parameter.domain is COVARIANCE else _within(limits, start.shape)
    if first.name in ("Flat", "HalfFlat", "InverseWishart"):
        # PyMC's own Flat would start a chain at 0, whatever the data's units. It has no inverse Wishart.
        flat = pm.CustomDist.dist(
            logp=lambda value: pt.zeros_like(value),
            support_point=lambda *_: pt.as_tensor(start),
            shape=start.shape,
        )
        variable = model.register_rv(flat, name, dims=dims, default_transform=transform)
        if first.args:
            pm.Potential(
                f"{name}_prior", catalogue.log_density(first.skeleton, map(pt.as_tensor, numbers), variable)
            )
        return variable
    if not numeric.is_in_pymc(prior):
        variable = numeric.custom_distribution(prior, start)
        return model.register_rv(variable, name, dims=dims, default_transform=transform)
    variable = catalogue.distribution(first.skeleton, iter(numbers), shape=start.shape)
    if first.name == "Mixture":  # PyMC finds no transform where the components' supports differ.
        return model.register_rv(variable, name, dims=dims, default_transform=transform)
    if parameter.domain is COVARIANCE or limits == (first.outline.lower, first.outline.upper):
        return model.register_rv(variable, name, dims=dims)
    return model.register_rv(variable, name, dims=dims, default_transform=transform, initval=start)


def _transform(parameter: Parameter, limits: tuple[float, float], size: int) -> Any:
    if parameter.domain is COVARIANCE:
        return CholeskyCovTransform(size)
    usual = {(-np.inf, np.inf): None, (0, np.inf): log, (0, 1): logodds}
    return usual[limits] if limits in usual else Interval(*(x if np.isfinite(x) else None for x in limits))


def _within(limits: tuple[float, float], shape: tuple[int, ...]) -> Array:
    lower, upper = limits
    return np.full(
        shape, (lower + upper) / 2 if np.isfinite(limits).all() else np.clip(0, lower + 1, upper - 1)
    )
