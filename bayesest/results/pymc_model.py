"""A problem as an ordinary PyMC model, on the unreduced data."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import CholeskyCovTransform, Interval

from bayesest.core.arrays import Array, Tensor, Tensors
from bayesest.core.parameter import COVARIANCE, SIMPLEX, Parameter
from bayesest.core.prior import Prior
from bayesest.core.sample import Sample
from bayesest.inference.problem import Problem
from bayesest.priors import catalogue


def build(problem: Problem, sample: Sample, typical: Array) -> pm.Model:
    """The model. Its chains start at the packed `typical` values, where those are finite."""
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
    first, options = prior.parts[0], {"dims": dims}
    if parameter.domain is SIMPLEX:
        return pm.Dirichlet(name, prior.args.get("a", np.ones(start.shape)), **options)
    if parameter.domain is COVARIANCE:
        options["default_transform"] = CholeskyCovTransform(len(start))
    elif (limits := tuple(ends.reshape(-1, 3)[0, :2])) != (first.outline.lower, first.outline.upper):
        log = limits == (0, np.inf)
        options["default_transform"] = (
            pm.distributions.transforms.log
            if log
            else Interval(*(x if np.isfinite(x) else None for x in limits))
        )
    if np.isfinite(start).all() and parameter.allows(start):
        options["initval"] = start
    if first.name == "Conditional":
        spread = next(iter(values.values()))
        if spread.ndim:
            return pm.MvNormal(name, prior["mu"] * np.ones(start.shape), spread / prior["kappa"], **options)
        return pm.Normal(name, prior["mu"], pt.sqrt(spread / prior["kappa"]), shape=start.shape, **options)
    numbers = [np.concatenate(each) for each in zip(*(part.numbers() for part in prior.parts), strict=True)]
    numbers = (
        numbers
        if prior.name == "Each" and first.name != "Interpolated"
        else [number[0] for number in numbers]
    )
    if first.name == "InverseWishart":
        variable = pm.Flat(
            name, shape=start.shape, **options | {"initval": options.get("initval", prior["scale"])}
        )
        pm.Potential(
            f"{name}_prior", catalogue.log_density(prior.skeleton, map(pt.as_tensor, numbers), variable)
        )
        return variable
    return model.register_rv(
        catalogue.distribution(first.skeleton, iter(numbers), shape=start.shape), name, **options
    )
