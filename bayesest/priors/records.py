"""Make checked priors from a catalogue entry's own arguments, which broadcast over a vector's elements."""

import inspect
from typing import Any

import numpy as np
import pymc as pm

from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError
from bayesest.core.prior import Flat, HalfFlat, Prior, each
from bayesest.priors.catalogue import CATALOGUE
from bayesest.priors.composite import Mixture, Truncated
from bayesest.priors.conjugate import Beta, Exponential, Gamma, InverseGamma, Normal, Pareto, Uniform
from bayesest.priors.continuous import Interpolated, Univariate
from bayesest.priors.multivariate import Dirichlet, Multivariate, MvNormal, MvStudentT, Wishart
from bayesest.priors.special import numeric

_CLASSES: dict[str, type[Prior]] = {
    cls.__name__: cls
    for cls in (
        *(Flat, HalfFlat, Interpolated, Truncated, Mixture),
        *(Beta, Exponential, Gamma, InverseGamma, Normal, Pareto, Uniform),
        *(Dirichlet, MvNormal, MvStudentT, Wishart),
    )
}
NESTED = ("dist", "comp_dists")
"""Arguments that are distributions."""
_LISTS = ("w", "comp_dists", "x_points", "pdf_points")
"""Arguments whose last axis belongs to one distribution. Any other axis runs over a vector's elements."""


def class_of(name: str) -> type[Prior]:
    return _CLASSES.get(name, Univariate)


def stacked(components: list[Array]) -> Array:
    if len({component.shape for component in components} - {(), (1,)}) > 1:
        raise ModelError(
            "The components of Mixture must be for single numbers, or for vectors of one length."
        )
    return np.stack(np.broadcast_arrays(*components), axis=-1)


def argument_names(name: str) -> list[str]:
    parameters = inspect.signature(getattr(pm, name).dist).parameters
    return [key for key in parameters if key not in ("args", "kwargs", "max_n_steps")]


def records_of(name: str, given: dict[str, Array]) -> Array:
    """An array with a record for each element. The arguments broadcast, as they do in PyMC."""
    if CATALOGUE[name].ndim:
        return np.array(_record(name, given), dtype=object)
    given = {key: np.atleast_1d(value) if key in _LISTS else value for key, value in given.items()}
    cores = {key: value.shape[-1:] if key in _LISTS else () for key, value in given.items()}
    try:
        shape = np.broadcast_shapes(*(v.shape[: v.ndim - len(cores[key])] for key, v in given.items()))
    except ValueError:
        raise ModelError(f"The arguments of {name} must be numbers, or lists of one length.") from None
    records = np.empty(shape, dtype=object)
    for index in np.ndindex(shape):
        element: dict[str, Any] = {
            key: np.broadcast_to(v, shape + cores[key])[*index, ...] for key, v in given.items()
        }
        for key in element.keys() & NESTED:
            element[key] = tuple(element[key]) if key in _LISTS else element[key].item()
        records[index] = _record(name, element)
    return records


def whole(records: Array) -> Prior:
    """One prior from an array of records."""
    if records.ndim > 1 or not records.size or (records.ndim and isinstance(records[0], Multivariate)):
        raise ModelError(
            f"A prior is for one number, one vector or one covariance matrix. "
            f"This is a batch of distributions with shape {records.shape}."
        )
    return each(list(records)) if records.ndim else records.item()


def _record(name: str, given: dict[str, Any]) -> Prior:
    """The checked record for a catalogue entry with its own arguments."""
    order = argument_names(name)
    ends = given.keys() & {"lower", "upper"} if CATALOGUE[name].open_ends else ()
    args = {k: given[k] for k in order if k in given and not (k in ends and np.isinf(given[k]).all())}
    positional = next((i for i, (a, b) in enumerate(zip(args, order, strict=False)) if a != b), len(args))
    for key, value in args.items():
        if key not in NESTED:
            numeric(f"The {key} of {name}", value.tolist(), above=-np.inf)
    if list(args) == ["dist"]:  # Truncated, with both ends open.
        return args["dist"]
    prior = class_of(name)(name, args, positional)
    prior.validate()
    return prior
