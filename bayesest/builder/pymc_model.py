"""The one builder: a family, its priors and its data as a ``pm.Model``.

Each unknown parameter is a random variable under its own name. The likelihood is an observed
variable ``y`` over the rows or, as a shortcut, a potential of the family's statistics.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.transforms import Interval, log, logodds

from bayesest.builder import incomplete, jeffreys
from bayesest.builder.bound_family import BoundFamily, Unknown
from bayesest.builder.distributions import Increasing, MixedIntervals, ScaledCholesky, incomplete_variable
from bayesest.builder.groups.covariance import PartialCorrelations
from bayesest.core.arrays import HUGE, Array, Arrays, Tensor, Tensors
from bayesest.core.parameter import CORRELATION, COVARIANCE, ORDERED, SIMPLEX
from bayesest.core.prior import Each, Prior, each
from bayesest.core.threads import building_graphs
from bayesest.priors.random_variable import numbers_of, prior_variable, terms_of
from bayesest.priors.reference import JEFFREYS
from bayesest.priors.special import Conditional, OneOf


@building_graphs()
def on_rows(bound: BoundFamily, start: Array | None = None) -> pm.Model:
    """The model of the first data set. Where a prior gives no hint, chains begin at the packed `start`."""
    assert bound.sample is not None
    family, sample = bound.family, bound.sample.expanded()
    with pm.Model(coords=_coords(bound), model=None, check_bounds=start is not None) as model:
        values = _parameters(bound, lambda _, array: pt.as_tensor(array[0]), start)
        given = {name: pm.Data(name, array[0]) for name, array in sample.given.items()}
        args = family.arguments(values, bound.given_to_rows(values, given))
        rows = next(iter(given.values())).shape[0] if given else sample.rows
        y = change_dist_size(family.distribution(args), (rows,))
        if sample.bounds:
            bounds = {name: pm.Data(f"y_{name}", end[0]) for name, end in sample.bounds.items()}
            y = incomplete_variable(family, y, args, bounds, incomplete.closed_ends(sample))
        model.register_rv(y, "y", observed=sample.y[0].astype(y.dtype))
        if bound.has_jeffreys:
            stats = {name: pt.as_tensor(np.asarray(x[0], dtype=float)) for name, x in bound.stats.items()}
            pm.Potential(JEFFREYS, jeffreys.log_density(family, values, stats))
    return model


@building_graphs()
def on_statistics(bound: BoundFamily) -> pm.Model:
    """The same model with the rows reduced."""
    return _reduced(bound, lambda _, array: pt.as_tensor(np.asarray(array[0], dtype=float)))


def template(bound: BoundFamily) -> pm.Model:
    """The reduced model with every number in a ``pm.Data``, to stand for any batch of the same structure."""
    return _reduced(bound, lambda name, array: pm.Data(name, np.ones((2,) * (array.ndim - 1))))


def inputs(bound: BoundFamily) -> tuple[tuple, Arrays]:
    """The structure of the `template`, and the batch's values for its ``pm.Data``."""
    arrays = {f"statistic {name}": np.asarray(array, dtype=float) for name, array in bound.stats.items()}
    arrays |= {f"known {name}": value[None] for name, value in bound.fixed.items()}
    structure: list = [bound.family.structure, bound.has_jeffreys]
    for u in bound.unknowns:
        prior = _free_prior(bound, u)
        arrays |= {f"prior {u.name} {i}": number for i, number in enumerate(numbers_of(prior))}
        terms = tuple((indices, term.skeleton) for indices, term in terms_of(prior).items())
        structure.append((u.name, u.shape, u.free.tobytes(), isinstance(prior, Each), terms))
    return (*structure, *((name, array.ndim) for name, array in arrays.items())), arrays


def _reduced(bound: BoundFamily, as_input: Callable[[str, Array], Tensor]) -> pm.Model:
    with pm.Model(coords=_coords(bound), model=None, check_bounds=False) as model:
        stats = {name: as_input(f"statistic {name}", array) for name, array in bound.stats.items()}
        values = _parameters(bound, as_input, None)
        pm.Potential("y", incomplete.loglik(bound.family, values, stats))
        if bound.has_jeffreys:
            pm.Potential(JEFFREYS, jeffreys.log_density(bound.family, values, stats))
    return model


def _coords(bound: BoundFamily) -> dict[str, tuple]:
    return {dim: labels for v in bound.variables for dim, labels in v.axes.items()}


def _free_prior(bound: BoundFamily, u: Unknown) -> Prior:
    prior = bound.priors[u.name]
    return each([prior.part(i) for i in u.free]) if len(u.free) < len(prior.parts) else prior


def _parameters(bound: BoundFamily, as_input: Callable[[str, Array], Tensor], start: Array | None) -> Tensors:
    """Every parameter, with a random variable for its unknown elements."""
    unknowns = {u.name: u for u in bound.unknowns}
    values: Tensors = {}
    for parameter in reversed(bound.family.parameters):  # A conditional prior needs the spread first.
        name, u = parameter.name, unknowns.get(parameter.name)
        whole = u is not None and len(u.free) == bound.fixed[name].size
        value: Tensor = None if whole else as_input(f"known {name}", bound.fixed[name][None])
        if u is not None:
            prior = _free_prior(bound, u)
            tensors = [as_input(f"prior {name} {i}", number) for i, number in enumerate(numbers_of(prior))]
            lower, upper = (ends[0, u.columns] for ends in bound.supports)
            begin = None if start is None else start[u.columns]
            free = _variable(name, u, prior, tensors, lower, upper, begin, values)
            value = free if whole else pt.set_subtensor(value[u.free], free)
        values[name] = value
    return values


def _variable(
    name: str,
    u: Unknown,
    prior: Prior,
    numbers: list[Tensor],
    lower: Array,
    upper: Array,
    start: Array | None,
    others: Tensors,
) -> Tensor:
    dims, domain = u.parameter.dims or None, u.parameter.domain
    shape = (len(u.free),) if len(u.shape) == 1 else u.shape
    if any(isinstance(part, OneOf) for part in prior.parts):
        return _with_candidates(u, prior, lower, upper, start)
    if domain is SIMPLEX:
        return pm.Dirichlet(name, numbers[0] if numbers else np.ones(shape), shape=shape, dims=dims)
    if domain is ORDERED:  # PyMC's own distributions would ignore the order in their draws and starts.
        variable = prior_variable(prior, numbers, np.arange(shape[0]) if start is None else start)
        return pm.modelcontext(None).register_rv(variable, name, dims=dims, default_transform=Increasing())
    if domain is CORRELATION:
        variable, transform = prior_variable(prior, numbers, np.zeros(shape)), PartialCorrelations(shape[0])
        return pm.modelcontext(None).register_rv(variable, name, dims=dims, default_transform=transform)
    if isinstance(prior, Conditional):
        (mu, kappa), [spread] = numbers, others.values()
        if spread.ndim:
            return pm.MvNormal(name, mu * pt.ones(shape), spread / kappa, shape=shape, dims=dims)
        return pm.Normal(name, mu, pt.sqrt(spread / kappa), shape=shape, dims=dims)
    transform = ScaledCholesky(shape[0]) if domain is COVARIANCE else transform_for(lower, upper)
    own_ends = [(part.geometry.lower, part.geometry.upper) for part in prior.parts]
    # PyMC starts a chain within a prior's support, or at 0 for a flat one, whatever the data say.
    misleads = start is not None and (not prior.is_proper or (np.transpose(own_ends) != [lower, upper]).any())
    terms = list(terms_of(prior).values())
    alike = len(terms) == 1 and prior.is_proper and terms[0].in_pymc
    marked = prior.default and start is not None  # So that the model says which priors are for Bayes alone.
    if alike and not (misleads or marked):
        variable = terms[0].dist(iter(numbers), shape=shape)
    elif not terms and not misleads:
        variable = (pm.HalfFlat if transform is log else pm.Flat).dist(shape=shape)
    else:
        begin = np.zeros(shape) if start is None else start.reshape(shape)
        # Draws of a default would ignore its floor, below which simulation overflows.
        floored = prior.default and bool((lower > prior.geometry.lower).any())
        variable = prior_variable(prior, numbers, begin, drawable=not floored)
    return pm.modelcontext(None).register_rv(variable, name, dims=dims, default_transform=transform)


def _with_candidates(u: Unknown, prior: Prior, lower: Array, upper: Array, start: Array | None) -> Tensor:
    """A `OneOf` is a categorical choice among its values, since that is what PyMC can sample."""
    parts = []
    for i, part in enumerate(prior.parts):
        name, at = f"{u.name}[{i}]" if isinstance(prior, Each) else u.name, slice(i, i + 1)
        if isinstance(part, OneOf):
            choice = pm.Categorical(f"{name}_choice", part.probs)
            parts.append(pt.as_tensor(part["values"])[choice])
        else:
            element = replace(u, parameter=replace(u.parameter, dims=()), shape=())
            tensors = [pt.as_tensor(x[0]) for x in numbers_of(part)]
            begin = None if start is None else start[at]
            parts.append(_variable(name, element, part, tensors, lower[at], upper[at], begin, {}))
    return pm.Deterministic(
        u.name, pt.stack(parts) if isinstance(prior, Each) else parts[0], dims=u.parameter.dims or None
    )


def transform_for(lower: Array, upper: Array) -> Any:
    if np.ptp(np.nan_to_num([lower, upper], posinf=HUGE, neginf=-HUGE), axis=1).any():
        return MixedIntervals(lower, upper)
    ends, usual = (lower[0], upper[0]), {(-np.inf, np.inf): None, (0, np.inf): log, (0, 1): logodds}
    return usual[ends] if ends in usual else Interval(*(end if np.isfinite(end) else None for end in ends))
