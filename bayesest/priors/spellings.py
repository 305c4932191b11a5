"""Turn each way of writing a prior into the one record."""

import inspect
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph import Variable, ancestors
from pytensor.tensor.random.type import RandomGeneratorType

from bayesest.core.arrays import Tensor
from bayesest.core.errors import ModelError, listed, unknown
from bayesest.core.evaluator import Evaluator
from bayesest.core.prior import FLAT, Prior, each, known
from bayesest.priors import special
from bayesest.priors.catalogue import ALIASES, CATALOGUE
from bayesest.priors.grammar import Call, parse
from bayesest.priors.numeric import outlined
from bayesest.priors.special import numeric

_OWN = {
    cls.__name__: cls for cls in (special.OneOf, special.NormalInverseGamma, special.NormalInverseWishart)
}
_NESTED = ("dist", "comp_dists")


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
    if isinstance(spelling, Variable):
        return _from_pymc(spelling)
    if hasattr(spelling, "as_prior") and not isinstance(spelling, type):
        return spelling.as_prior()
    if type(spelling).__module__.startswith("preliz."):
        return _from_preliz(spelling)
    if isinstance(spelling, list | tuple) and not all(map(_is_numeric, spelling)):
        return each([as_prior(part) for part in spelling])
    if not _is_numeric(spelling):
        raise ModelError(
            f'{spelling!r:.100} is not a prior. Write text such as "Normal(0, 1)", a PyMC distribution '
            "such as pm.Normal.dist(0, 1), or a number for a known value."
        )
    return known(numeric("A known value", spelling))


def _is_numeric(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_numeric, value))
    return isinstance(value, int | float) or (hasattr(value, "__array__") and not isinstance(value, Variable))


def named(name: str, /, *args: Any, **kwargs: Any) -> Prior:
    """The prior that PyMC calls `name`, with PyMC's arguments."""
    if name not in (*CATALOGUE, *ALIASES, *_OWN):
        raise ModelError(unknown("prior", name, [*CATALOGUE, *ALIASES, "OneOf"]))
    if name in _OWN:
        return _OWN[name](
            **_bind(name, list(inspect.signature(_OWN[name]).parameters), args, kwargs, _OWN[name])
        )
    if name == "InverseWishart":
        given = _bind(name, ["nu", "scale"], args, kwargs, lambda nu, scale: None)
        return outlined(Prior(name, special.inverse_wishart_arguments(name, **given)))
    build = getattr(pm, name).dist
    given = _bind(name, _signature(name), args, kwargs, build)
    for key, value in given.items():
        if key == "comp_dists":
            given[key] = tuple(
                p for part in (value if isinstance(value, list) else [value]) for p in as_prior(part).parts
            )
        else:
            given[key] = as_prior(value) if key == "dist" else numeric(f"The {key} of {name}", value)
    if name in CATALOGUE and (set(given) == set(CATALOGUE[name].arguments) or set(given) & set(_NESTED)):
        return _record(name, given)
    try:
        with np.errstate(all="ignore"):
            return _from_pymc(build(**given))
    except (TypeError, ValueError, AssertionError, NotImplementedError) as error:
        raise ModelError(f"{name} cannot take these arguments: {error}") from None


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


def _record(name: str, given: dict[str, Any]) -> Prior:
    """The checked record for a catalogue entry with its own arguments."""
    order = _signature(name)
    args = {
        k: given[k]
        for k in order
        if k in given and not (k in ("lower", "upper") and _is_open(name, given[k]))
    }
    positional = next((i for i, (a, b) in enumerate(zip(args, order, strict=False)) if a != b), len(args))
    numbers = {key: value for key, value in args.items() if key not in _NESTED}
    for key, value in numbers.items():
        numeric(f"The {key} of {name}", value.tolist(), above=-np.inf)
    prior = Prior(name, args, positional=positional)
    if CATALOGUE[name].ndim or name in ("Mixture", "Interpolated") or "dist" in args:
        _check_arrays(prior)
    elif any(value.ndim for value in numbers.values()):
        sizes = {value.shape for value in numbers.values()} - {(), (1,)}
        if len(sizes) > 1 or any(value.ndim > 1 for value in numbers.values()):
            raise ModelError(f"The arguments of {prior} must be numbers, or lists of one length.")
        columns = zip(*np.broadcast_arrays(*numbers.values()), strict=True)
        return each([_record(name, dict(zip(numbers, map(np.array, row), strict=True))) for row in columns])
    return outlined(prior)


def _is_open(name: str, end: Any) -> bool:
    return name.startswith("Truncated") and bool(np.isinf(end).all())


def _check_arrays(prior: Prior) -> None:
    """Check the arguments that are not plain numbers."""
    args, name = prior.args, prior.name
    inner = args.get("comp_dists", [args["dist"]] if "dist" in args else [])
    if any(
        p.name not in CATALOGUE or CATALOGUE[p.name].ndim or not p.is_proper or p.name == "Interpolated"
        for p in inner
    ):
        raise ModelError(f"{name} is built from proper distributions of one number, which {prior} is not.")
    for key in args.keys() & {"nu", "lower", "upper"}:
        numeric(f"The {key} of {name}", args[key], (0,), 0 if key == "nu" else None)
    for key in args.keys() & {"cov", "scale"}:
        size = len(special.covariance(f"The {key} of {name}", args[key]))
        if args["mu"].shape != (size,):
            raise ModelError(f"The mu of {name} must have {size} elements, to match its {key}.")
    if name == "Dirichlet":
        numeric("The a of Dirichlet", args["a"].tolist(), (0, 1), 0)
    if name == "Wishart":
        special.inverse_wishart_arguments(name, args["nu"], np.inner(args["scale_chol"], args["scale_chol"]))
    if name == "Mixture" and args["w"].shape != (len(inner),):
        raise ModelError(f"Mixture needs one weight for each of its {len(inner)} components.")
    if name == "Interpolated":
        x, height = args.values()
        if (
            x.ndim != 1
            or len(x) < 2
            or x.shape != height.shape
            or (np.diff(x) <= 0).any()
            or height.min() < 0
        ):
            raise ModelError("Interpolated needs increasing x_points, and a density of 0 or more at each.")


def _from_pymc(variable: Tensor) -> Prior:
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
    if name == "Mixture":
        _, weights, *components = node.inputs
        parts = tuple(part for component in components for part in _from_pymc(component).parts)
        return _record(name, {"w": _constant(weights).ravel(), "comp_dists": parts})
    if name == "Truncated":
        *inputs, lower, upper = node.inputs
        inner = _from_pymc(op.base_rv_op.make_node(*inputs).default_output())
        return _record(name, {"dist": inner.parts[0], "lower": _constant(lower), "upper": _constant(upper)})
    given = {}
    for key, tensor in zip(CATALOGUE[name].inputs.split(), op.dist_params(node), strict=True):
        value = _constant(tensor)
        if key.startswith("1/"):
            value = np.vectorize(lambda x: float(f"{1 / x:.15g}") if x else np.inf)(value)
        given[key.removeprefix("1/")] = value
    return _record(name, given)


def _constant(tensor: Tensor) -> Any:
    if any(isinstance(variable.type, RandomGeneratorType) for variable in ancestors([tensor])):
        raise ModelError("A prior's arguments must be numbers. For a hierarchical model, use be.from_pymc.")
    shared = [variable for variable in ancestors([tensor]) if hasattr(variable, "get_value")]
    value = np.array(
        Evaluator(shared, [tensor])(*(variable.get_value() for variable in shared))[0], dtype=float
    )
    return value.reshape(()) if value.shape == (1,) else value


def _from_preliz(distribution: Any) -> Prior:
    if not distribution.is_frozen:
        raise ModelError(f"The PreliZ {type(distribution).__name__} has no parameter values yet.")
    name = type(distribution).__name__
    if name in ("Truncated", "Mixture"):
        return _from_pymc(distribution.to_pymc())
    if name == "Dirichlet":
        return named(name, *distribution.params)
    return named(name, **dict(zip(distribution.param_names, distribution.params, strict=True)))
