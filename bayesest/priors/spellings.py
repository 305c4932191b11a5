"""Turn each way of writing a prior into a `Prior`."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph import Variable

from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError, listed, unknown
from bayesest.core.prior import FLAT, Each, Known, Prior, each
from bayesest.core.threads import building_graphs
from bayesest.priors import special
from bayesest.priors.catalogue import ALIASES, CATALOGUE
from bayesest.priors.correlation import LKJ
from bayesest.priors.grammar import Call, parse
from bayesest.priors.labelled import Labelled, labelled
from bayesest.priors.multivariate import (
    InverseWishart,
    Multivariate,
    MvNormal,
)
from bayesest.priors.pymc_priors import from_pymc, value_of
from bayesest.priors.random_variable import PriorRV
from bayesest.priors.records import NESTED, argument_names, class_of, records_of, stacked, whole
from bayesest.priors.reference import Jeffreys, LogFlat
from bayesest.priors.special import numeric

_OWN: dict[str, Any] = {
    cls.__name__: cls
    for cls in (special.OneOf, special.NormalInverseGamma, special.NormalInverseWishart, InverseWishart, LKJ)
} | {"LogFlat": LogFlat, "Jeffreys": lambda: Jeffreys()}
"""Priors that PyMC lacks, whose classes take their arguments as written."""
_PRELIZ: dict[str, Callable[[Any, dict], dict]] = {
    "Truncated": lambda x, _: {"dist": x.dist, "lower": x.lower, "upper": x.upper},
    "Mixture": lambda x, _: {"w": x.weights, "comp_dists": list(x.dist)},
    "Dirichlet": lambda x, _: {"a": x.params[0]},
    "AsymmetricLaplace": lambda _, own: (
        own | {"b": 1 / numeric("The b of AsymmetricLaplace", own["b"], above=0)}
    ),
}
"""PyMC's arguments, from a PreliZ distribution and its own, where they differ. Its b is a scale, and PyMC's a rate."""
_PROBES, _LOGP_TOLERANCE = 5, 1e-3
"""A conversion is checked at this many points. The tolerance lets single-precision arguments pass."""


@building_graphs()
def as_prior(spelling: Any) -> Prior:
    """The record for text, a number, an array, or a PyMC, PreliZ or bayesest distribution."""
    if isinstance(spelling, str):
        spelling = parse(spelling)
    if spelling is None:
        return FLAT
    if isinstance(spelling, Prior):
        return spelling
    if isinstance(spelling, Call):
        return named(spelling.name, *spelling.args, **spelling.kwargs)
    if isinstance(spelling, Variable) and isinstance(getattr(spelling.owner, "op", None), PriorRV):
        return spelling.owner.op.prior
    if isinstance(spelling, Variable):
        return _checked(from_pymc(spelling), lambda x: value_of(pm.logp(spelling, x)))
    if hasattr(spelling, "as_prior") and not isinstance(spelling, type):
        return spelling.as_prior()
    if type(spelling).__module__.startswith("preliz."):
        prior = _from_preliz(spelling)
        if isinstance(prior, MvNormal):  # PreliZ's takes a covariance of mixed units for singular.
            return prior
        return _checked(prior, lambda points: [spelling.logpdf(x) for x in points])
    if isinstance(spelling, list | tuple) and not all(map(_is_numeric, spelling)):
        return each([as_prior(part) for part in spelling])
    if not _is_numeric(spelling):
        raise ModelError(
            f'{spelling!r:.100} is not a prior. Write text such as "Normal(0, 1)", a PyMC distribution '
            "such as pm.Normal.dist(0, 1), or a number for a known value."
        )
    return Known(numeric("A known value", spelling))


def with_labels(spelling: Any) -> Labelled | None:
    """The spelling, if it has labels. A model that serves as a prior keeps them as the dicts in its text."""
    if hasattr(spelling, "as_prior") and "{" in repr(spelling):
        spelling.as_prior()  # It refuses a model with unknowns.
        spelling = repr(spelling)
    return labelled(parse(spelling) if isinstance(spelling, str) else spelling, as_prior)


def _is_numeric(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_numeric, value))
    return isinstance(value, int | float) or (hasattr(value, "__array__") and not isinstance(value, Variable))


@building_graphs()
def named(name: str, /, *args: Any, **kwargs: Any) -> Prior:
    """The prior that PyMC calls `name`, with PyMC's arguments."""
    if name not in (*CATALOGUE, *ALIASES, *_OWN):
        raise ModelError(
            unknown("prior", name, [*CATALOGUE, *ALIASES, "OneOf", "LKJ", "LogFlat", "Jeffreys"])
        )
    if name in _OWN:
        return _OWN[name](
            **_bind(name, list(inspect.signature(_OWN[name]).parameters), args, kwargs, _OWN[name])
        )
    build = getattr(pm, name).dist
    given = _bind(name, argument_names(name), args, kwargs, build)
    given = class_of(name).own_arguments({key: _argument(name, key, value) for key, value in given.items()})
    if name in CATALOGUE and (set(given) == set(CATALOGUE[name].arguments) or set(given) & set(NESTED)):
        return whole(records_of(name, given))
    try:
        with np.errstate(all="ignore"):
            return from_pymc(build(**given))
    except (TypeError, ValueError, AssertionError, NotImplementedError) as error:
        raise ModelError(f"{name} cannot take these arguments: {error}") from None


def _argument(name: str, key: str, value: Any) -> Array:
    """An argument as an array: of records if it is a distribution, else of numbers."""
    if key == "comp_dists" and isinstance(value, list) and len(value) > 1:
        return stacked([_argument(name, "dist", component) for component in value])
    if key in NESTED:
        prior = as_prior(value[0] if isinstance(value, list) and len(value) == 1 else value)
        return np.array(prior.parts if isinstance(prior, Each) else prior, dtype=object)
    if issubclass(class_of(name), Multivariate) and key in ("cov", "tau", "scale", "Sigma", "V"):
        return special.covariance(f"The {key} of {name}", value)
    return numeric(f"The {key} of {name}", value)


def _bind(name: str, names: list[str], args: tuple, kwargs: dict[str, Any], like: Any) -> dict[str, Any]:
    """The arguments by name, with those that are None left out."""
    for key in kwargs.keys() - set(names):
        raise ModelError(unknown(f"argument of {name}", key, names))
    given = dict(zip(names, args, strict=False))
    if len(args) > len(names) or given.keys() & kwargs.keys():
        raise ModelError(f"{name} has too many arguments. It takes: {listed(names) or 'none'}.")
    given = {key: value for key, value in (given | kwargs).items() if value is not None}
    try:
        inspect.signature(like).bind(**given)
    except TypeError as error:
        raise ModelError(f"{name} is {error}. It takes: {listed(names)}.") from None
    return given


def _checked(prior: Prior, own_logpdf: Callable[[Array], Any]) -> Prior:
    """The prior, once its density is seen to be that of the object that it was converted from."""
    if not prior.is_proper:
        return prior
    points = prior.draw(np.random.default_rng(0), _PROBES)
    columns = points.T if isinstance(prior, Each) else [points]
    ours = np.column_stack([part.logpdf(x) for part, x in zip(prior.parts, columns, strict=True)])
    with np.errstate(all="ignore"):
        try:
            own = np.reshape(own_logpdf(points), ours.shape)
        except (NotImplementedError, AttributeError, ValueError):  # The object cannot give its own density.
            return prior
        # The object's normalising constant is lost to rounding far out in a tail, so it is left out.
        gaps = np.where(np.isfinite(ours) & (own < np.inf), own - ours, np.nan)
        differs = np.isinf(gaps).any() or (np.abs(gaps - gaps[:, None]) > _LOGP_TOLERANCE).any()
    if differs:
        raise ModelError(
            f"This distribution was read as {prior!r:.100}, which has another density. Write the prior as text."
        )
    return prior


def _from_preliz(distribution: Any) -> Prior:
    name = type(distribution).__name__
    if name not in (*CATALOGUE, *ALIASES):
        raise ModelError(
            f"PreliZ's {name} cannot be a prior here. Use one of the continuous distributions that PyMC has too, "
            "or write the whole model in PyMC and use be.from_pymc."
        )
    if not distribution.is_frozen:
        raise ModelError(f"The PreliZ {name} has no parameter values yet.")
    given = dict(zip(distribution.param_names, distribution.params, strict=False))
    return named(name, **_PRELIZ[name](distribution, given) if name in _PRELIZ else given)
