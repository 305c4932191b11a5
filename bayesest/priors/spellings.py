"""Turn each way of writing a prior into a `Prior`."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, Variable, graph_inputs
from pytensor.tensor.random.type import RandomGeneratorType

from bayesest.backends.evaluator import Evaluator
from bayesest.core.arrays import Array, Tensor
from bayesest.core.errors import ModelError, listed, unknown
from bayesest.core.prior import FLAT, Each, Flat, HalfFlat, Known, Prior, each
from bayesest.core.threads import building_graphs
from bayesest.priors import special
from bayesest.priors.catalogue import ALIASES, CATALOGUE
from bayesest.priors.composite import Mixture, Truncated
from bayesest.priors.continuous import Interpolated, Univariate
from bayesest.priors.correlation import LKJ
from bayesest.priors.grammar import Call, parse
from bayesest.priors.labelled import Labelled, labelled
from bayesest.priors.multivariate import Dirichlet, InverseWishart, Multivariate, MvStudentT, Wishart
from bayesest.priors.random_variable import PriorRV
from bayesest.priors.reference import Jeffreys, LogFlat
from bayesest.priors.special import numeric

_OWN: dict[str, Any] = {
    cls.__name__: cls
    for cls in (special.OneOf, special.NormalInverseGamma, special.NormalInverseWishart, InverseWishart, LKJ)
} | {"LogFlat": LogFlat, "Jeffreys": lambda: Jeffreys()}
"""Priors that PyMC lacks, whose classes take their arguments as written."""
_CLASSES = {
    cls.__name__: cls
    for cls in (Flat, HalfFlat, Interpolated, Truncated, Mixture, Dirichlet, MvStudentT, Wishart)
}
_NESTED = ("dist", "comp_dists")
_LISTS = ("w", "comp_dists", "x_points", "pdf_points")
"""Arguments whose last axis belongs to one distribution. Any other axis runs over a vector's elements."""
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
        return _checked(_from_pymc(spelling), lambda x: _evaluated(pm.logp(spelling, x)))
    if hasattr(spelling, "as_prior") and not isinstance(spelling, type):
        return spelling.as_prior()
    if type(spelling).__module__.startswith("preliz."):
        prior = _from_preliz(spelling)
        if type(prior) is Multivariate:  # PreliZ's MvNormal takes a covariance of mixed units for singular.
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
    given = _bind(name, _signature(name), args, kwargs, build)
    given = {key: _argument(name, key, value) for key, value in given.items()}
    if name == "Wishart" and given.keys() == {"nu", "V"}:  # PyMC would round nu down.
        given["scale_chol"] = np.linalg.cholesky(given.pop("V"))
    if name in CATALOGUE and (set(given) == set(CATALOGUE[name].arguments) or set(given) & set(_NESTED)):
        return _whole(_records(name, given))
    try:
        with np.errstate(all="ignore"):
            return _from_pymc(build(**given))
    except (TypeError, ValueError, AssertionError, NotImplementedError) as error:
        raise ModelError(f"{name} cannot take these arguments: {error}") from None


def _argument(name: str, key: str, value: Any) -> Array:
    """An argument as an array: of records if it is a distribution, else of numbers."""
    if key == "comp_dists" and isinstance(value, list) and len(value) > 1:
        return _stacked([_argument(name, "dist", component) for component in value])
    if key in _NESTED:
        prior = as_prior(value[0] if isinstance(value, list) and len(value) == 1 else value)
        return np.array(prior.parts if isinstance(prior, Each) else prior, dtype=object)
    if name in ("MvNormal", "MvStudentT", "Wishart") and key in ("cov", "tau", "scale", "Sigma", "V"):
        return special.covariance(f"The {key} of {name}", value)
    return numeric(f"The {key} of {name}", value)


def _stacked(components: list[Array]) -> Array:
    if len({component.shape for component in components} - {(), (1,)}) > 1:
        raise ModelError(
            "The components of Mixture must be for single numbers, or for vectors of one length."
        )
    return np.stack(np.broadcast_arrays(*components), axis=-1)


def _signature(name: str) -> list[str]:
    parameters = inspect.signature(getattr(pm, name).dist).parameters
    return [key for key in parameters if key not in ("args", "kwargs", "max_n_steps")]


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


def _records(name: str, given: dict[str, Array]) -> Array:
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
        for key in element.keys() & _NESTED:
            element[key] = tuple(element[key]) if key in _LISTS else element[key].item()
        records[index] = _record(name, element)
    return records


def _whole(records: Array) -> Prior:
    """One prior from an array of records."""
    if records.ndim > 1 or not records.size or (records.ndim and isinstance(records[0], Multivariate)):
        raise ModelError(
            f"A prior is for one number, one vector or one covariance matrix. "
            f"This is a batch of distributions with shape {records.shape}."
        )
    return each(list(records)) if records.ndim else records.item()


def _record(name: str, given: dict[str, Any]) -> Prior:
    """The checked record for a catalogue entry with its own arguments."""
    order = _signature(name)
    args = {
        k: given[k]
        for k in order
        if k in given and not (k in ("lower", "upper") and _is_open(name, given[k]))
    }
    positional = next((i for i, (a, b) in enumerate(zip(args, order, strict=False)) if a != b), len(args))
    for key, value in args.items():
        if key not in _NESTED:
            numeric(f"The {key} of {name}", value.tolist(), above=-np.inf)
    if list(args) == ["dist"]:  # Truncated, with both ends open.
        return args["dist"]
    prior = _CLASSES.get(name, Multivariate if CATALOGUE[name].ndim else Univariate)(name, args, positional)
    prior.validate()
    return prior


def _is_open(name: str, end: Any) -> bool:
    return name.startswith("Truncated") and bool(np.isinf(end).all())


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


def _from_pymc(variable: Tensor) -> Prior:
    records = _pymc_records(variable)
    return _whole(records.reshape(()) if records.shape == (1,) else records)


def _pymc_records(variable: Tensor) -> Array:
    node = variable.owner
    op = node and node.op
    name = next((n for n in CATALOGUE if type(op) is getattr(getattr(pm, n, None), "rv_type", None)), None)
    if str(op).startswith("LogitNormal"):  # PyMC builds it as a CustomDist.
        name = "LogitNormal"
    if name is None:
        raise ModelError(
            f"{op or variable} cannot be a prior here. Use one of PyMC's continuous distributions, "
            "as in pm.Normal.dist(0, 1), or write the whole model in PyMC and use be.from_pymc."
        )
    given = {}
    if name == "Mixture":
        _, weights, *components = node.inputs
        parts = [_pymc_records(component) for component in components]
        given = {"w": _constant(weights), "comp_dists": _stacked(parts) if len(parts) > 1 else parts[0]}
    elif name == "Truncated":
        *inputs, lower, upper = node.inputs
        inner = _pymc_records(op.base_rv_op.make_node(*inputs).default_output())
        given = {"dist": inner, "lower": _constant(lower), "upper": _constant(upper)}
    else:
        for key, tensor in zip(CATALOGUE[name].inputs.split(), op.dist_params(node), strict=True):
            value = _constant(tensor)
            if key.startswith("1/"):
                value = np.vectorize(lambda x: float(f"{1 / x:.15g}") if x else np.inf)(value)
            if key != "_":
                given[key.removeprefix("1/")] = value
    records = _records(name, given)
    shape = variable.type.shape[: variable.ndim - CATALOGUE[name].ndim]
    if None in shape:
        shape = tuple(map(int, _evaluated(variable.shape)[: len(shape)]))
    try:
        return np.broadcast_to(records, shape)
    except ValueError:
        raise ModelError(f"The arguments of this {name} do not fit its shape, {shape}.") from None


def _constant(tensor: Tensor) -> Array:
    for variable in graph_inputs([tensor]):
        if isinstance(variable.type, RandomGeneratorType) or not isinstance(
            variable, Constant | SharedVariable
        ):
            raise ModelError(
                "A prior's arguments must be numbers. For a hierarchical model, use be.from_pymc."
            )
    return _evaluated(tensor)


def _evaluated(tensor: Tensor) -> Array:
    shared = [variable for variable in graph_inputs([tensor]) if isinstance(variable, SharedVariable)]
    return np.array(
        Evaluator(shared, [tensor])(*(variable.get_value() for variable in shared))[0], dtype=float
    )


def _from_preliz(distribution: Any) -> Prior:
    name = type(distribution).__name__
    if name not in (*CATALOGUE, *ALIASES):
        raise ModelError(
            f"PreliZ's {name} cannot be a prior here. Use one of the continuous distributions that PyMC has too, "
            "or write the whole model in PyMC and use be.from_pymc."
        )
    if not distribution.is_frozen:
        raise ModelError(f"The PreliZ {name} has no parameter values yet.")
    if name == "Truncated":
        return named(name, distribution.dist, distribution.lower, distribution.upper)
    if name == "Mixture":
        return named(name, distribution.weights, list(distribution.dist))
    if name == "Dirichlet":
        return named(name, *distribution.params)
    given = dict(zip(distribution.param_names, distribution.params, strict=True))
    if name == "AsymmetricLaplace":  # PreliZ's b is a scale, and PyMC's a rate.
        given["b"] = 1 / numeric("The b of AsymmetricLaplace", given["b"], above=0)
    return named(name, **given)
