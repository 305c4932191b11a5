"""A prior's density, draws and geometry, as numbers."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.logprob.utils import ParameterValueError
from pytensor.graph import ancestors, graph_replace, vectorize_graph
from pytensor.tensor.random.type import RandomGeneratorType, random_generator_type
from scipy import stats
from scipy.special import logsumexp, softmax

from bayesest.backends.evaluator import Evaluator, symbol, unchecked
from bayesest.core.arrays import Array, Tensor
from bayesest.core.cache import compiled
from bayesest.core.errors import ModelError
from bayesest.core.prior import LIGHT_TAILED, Geometry, Prior
from bayesest.priors import catalogue
from bayesest.priors.catalogue import CATALOGUE
from bayesest.priors.special import Truncated

_LOG_RARE = np.log(0.01)
"""Where a truncation keeps less mass, rejection sampling is slow and a difference of CDFs loses digits."""
_STEPS = 2.0 ** np.arange(-200, 200, 1 / 8)
"""Distances at which a density is tabulated: any units, and close enough for five-point quadrature."""


def _symbols(prior: Prior) -> list[Tensor]:
    return [symbol("argument", number.ndim - 1) for number in prior.numbers()]


def _numbers(prior: Prior) -> list[Array]:
    return [number[0] for number in prior.numbers()]


def logpdf(prior: Prior, values: Array) -> Array:
    """The log density at each of `values`. Invalid arguments of a scalar prior are a `ModelError`."""
    ndim = CATALOGUE[prior.name].ndim

    def build() -> Evaluator:
        symbols, many = _symbols(prior), symbol("values", ndim + 1)
        if ndim == 0:
            return Evaluator([many, *symbols], [catalogue.log_density(prior.skeleton, iter(symbols), many)])
        one = symbol("value", ndim)
        density = unchecked([catalogue.log_density(prior.skeleton, iter(symbols), one)])
        return Evaluator([many, *symbols], vectorize_graph(density, {one: many}))

    try:
        [density] = compiled(("prior density", prior.skeleton), build)(values, *_numbers(prior))
    except ParameterValueError as error:
        raise ModelError(f"{prior} is not a valid prior: it needs {error}.") from None
    return np.broadcast_to(density, len(values))


def sampler(variable: Tensor, inputs: list[Tensor]) -> Evaluator:
    """A function of a generator and `inputs` that draws from a PyMC distribution."""
    owned = [v for v in ancestors([variable]) if isinstance(v.type, RandomGeneratorType) and v.owner is None]
    generators = [random_generator_type() for _ in owned]
    drawn = graph_replace(variable, dict(zip(owned, generators, strict=True)))
    evaluator = Evaluator([*generators, *inputs], [drawn])
    return lambda rng, *arrays: evaluator(*rng.spawn(len(owned)), *arrays)  # type: ignore[return-value]


def draw(prior: Prior, rng: np.random.Generator, size: int) -> Array:
    """Independent draws from a proper prior."""
    if prior.name == "Known":
        return np.broadcast_to(prior["value"], (size, *prior["value"].shape))
    if prior.name == "OneOf":
        return rng.choice(prior["values"], size, p=prior.args.get("probs"))
    if prior.name == "Each":
        return np.stack([draw(part, rng, size) for part in prior.parts], axis=-1)
    if prior.name == "InverseWishart":
        drawn = stats.invwishart.rvs(float(prior["nu"]), prior["scale"], size=size, random_state=rng)
        return np.reshape(drawn, (size, *prior["scale"].shape))
    if prior.name == "Interpolated":
        x = np.linspace(prior.geometry.lower, prior.geometry.upper, 10_001)
        mass = np.cumsum(np.interp((x[1:] + x[:-1]) / 2, prior["x_points"], prior["pdf_points"]))
        return np.interp(rng.uniform(0, mass[-1], size), np.r_[0, mass], x)
    if prior.name == "Mixture":
        choices, drawn = rng.choice(len(prior["w"]), size, p=prior["w"] / prior["w"].sum()), np.empty(size)
        for index, component in enumerate(prior["comp_dists"]):
            drawn[choices == index] = draw(component, rng, int((choices == index).sum()))
        return drawn
    if isinstance(prior, Truncated):
        return _draw_truncated(prior, rng, size)

    def build() -> Evaluator:
        symbols, count = _symbols(prior), pt.lscalar("size")
        return sampler(
            catalogue.distribution(prior.skeleton, iter(symbols), size=(count,)), [count, *symbols]
        )

    return compiled(("prior draws", prior.skeleton), build)(rng, np.array(size), *_numbers(prior))[0]


def _draw_truncated(prior: Truncated, rng: np.random.Generator, size: int) -> Array:
    lower, upper = prior.geometry.lower, prior.geometry.upper
    if prior.log_mass < _LOG_RARE:
        edges, log_masses = _tabulated(prior["dist"], lower, upper)
        return np.interp(rng.random(size), np.r_[0, softmax(log_masses).cumsum()], edges)
    kept = np.empty(0)
    while len(kept) < size:
        drawn = draw(prior["dist"], rng, size)
        kept = np.r_[kept, drawn[(lower <= drawn) & (drawn <= upper)]]
    return kept[:size]


def _tabulated(prior: Prior, lower: float, upper: float) -> tuple[Array, Array]:
    """Cells from `lower` to `upper`, finest near modes, corners and ends, and the log of the mass in each."""
    knots = np.array([lower, upper, *prior.geometry.centres, *prior.geometry.kinks])
    edges = np.unique(np.clip(knots[np.isfinite(knots), None] + np.r_[0, _STEPS, -_STEPS], lower, upper))
    nodes, weights = np.polynomial.legendre.leggauss(5)
    halves = np.diff(edges)[:, None] / 2
    points = edges[:-1, None] + halves * (nodes + 1)
    density = logpdf(prior, points.ravel()).reshape(points.shape)
    # Some densities overflow far out, or at a pole, in cells that hold no mass to speak of.
    return edges, logsumexp(np.where(density < np.inf, density, -np.inf), axis=1, b=halves * weights)


def _log_mass(prior: Prior, lower: float, upper: float) -> float:
    """The log of the probability between `lower` and `upper`."""
    lower, upper = max(lower, prior.geometry.lower), min(upper, prior.geometry.upper)
    if not lower < upper:
        return -np.inf
    if isinstance(prior, Truncated):
        return _log_mass(prior["dist"], lower, upper) - prior.log_mass
    if prior.name == "Mixture":
        return logsumexp([_log_mass(part, lower, upper) for part in prior["comp_dists"]], b=prior["w"])

    def build() -> Evaluator:
        symbols, ends = _symbols(prior), symbol("ends", 1)
        return Evaluator(
            [ends, *symbols], [pm.logcdf(catalogue.distribution(prior.skeleton, iter(symbols)), ends)]
        )

    if CATALOGUE[prior.name].has_cdf:  # Quadrature would miss mass at a pole, as of Gamma(0.001, 0.001).
        ends = np.array([lower, upper])
        cdf = np.exp(compiled(("prior cdf", prior.skeleton), build)(ends, *_numbers(prior))[0])
        below, up_to = np.where(ends == [prior.geometry.lower, prior.geometry.upper], [0, 1], cdf)
        if up_to - below > np.exp(_LOG_RARE):
            return np.log(up_to - below)
    return logsumexp(_tabulated(prior, lower, upper)[1])


def with_geometry(prior: Prior) -> Prior:
    """The prior with its geometry, which is read off its own density."""
    entry = CATALOGUE[prior.name]
    if entry.ndim:
        tail = np.inf
        if prior.name in ("MvStudentT", "InverseWishart"):
            power = float(prior["nu"]) + len(prior["scale"])
            tail = float(prior["nu"]) + 1 if entry.ndim == 1 else (power + 1) / 2
        at_lower = (prior["nu"] - len(prior["scale_chol"]) - 1) / 2 if prior.name == "Wishart" else np.inf
        return replace(prior, geometry=replace(LIGHT_TAILED, tail=tail, at_lower=float(at_lower)))
    if not prior.args:
        return replace(prior, geometry=Geometry(lower=float(entry.lower)))

    def argument(source: float | str | None, missing: Array) -> Array:
        return prior.args.get(source or "", missing) if isinstance(source, str | None) else source

    inner = [
        p.geometry for p in prior.args.get("comp_dists", [prior["dist"]] if "dist" in prior.args else [])
    ]
    lower = max(np.min(argument(entry.lower, -np.inf)), min((o.lower for o in inner), default=-np.inf))
    upper = min(np.max(argument(entry.upper, np.inf)), max((o.upper for o in inner), default=np.inf))
    if not lower < upper:
        raise ModelError(f"{prior} is not a valid prior: its lower end must be below its upper end.")
    if prior.name == "Truncated":
        log_mass = float(_log_mass(prior["dist"], lower, upper))
        prior = Truncated(prior.name, prior.args, positional=prior.positional, log_mass=log_mass)
    kinks = {*np.ravel(argument(entry.kinks, [])), *(k for o in inner for k in (*o.kinks, o.lower, o.upper))}
    centres = [c for o in inner for c in o.centres] or [_typical(prior)]
    step = min([(upper - lower) / 2, *(o.scale for o in inner), *(abs(c) or 1 for c in centres)])
    centres = [c if lower < c < upper else (lower + step if c <= lower else upper - step) for c in centres]
    scale = _scale(prior, centres[0])
    tails = [
        -_power(prior, centres[0], sign * scale * nearest, decades)
        for sign, end in ((-1, lower), (1, upper))
        for nearest, decades in ((1, 20), (1e3, 1))  # Some densities underflow far out.
        if np.isinf(end)
    ]
    geometry = Geometry(
        lower=float(lower),
        upper=float(upper),
        at_lower=_power_at_end(prior, lower, scale),
        at_upper=_power_at_end(prior, upper, -scale),
        tail=min(tails, default=np.inf),
        centres=tuple(map(float, centres)),
        scale=scale,
        kinks=tuple(sorted(float(kink) for kink in kinks if lower < kink < upper)),
    )
    return replace(prior, geometry=geometry)


def _typical(prior: Prior) -> float:
    if prior.name == "Interpolated":
        return prior["x_points"][np.argmax(prior["pdf_points"])]

    def build() -> Evaluator:
        symbols = _symbols(prior)
        return Evaluator(symbols, [support_point(catalogue.distribution(prior.skeleton, iter(symbols)))])

    logpdf(prior, np.zeros(1))
    return float(
        np.nan_to_num(compiled(("prior centre", prior.skeleton), build)(*_numbers(prior))[0], posinf=1)
    )


def _scale(prior: Prior, centre: float) -> float:
    """Roughly how far from its centre the density has changed by a factor of two, on both sides."""
    steps = 2.0 ** np.arange(-200, 200)
    density = logpdf(prior, np.r_[centre, centre - steps, centre + steps])
    if not np.isfinite(density[0]):
        raise ModelError(f"{prior} is not a valid prior: its density is not finite. Check its arguments.")
    changed = ~(np.abs(density[1:] - density[0]) < np.log(2)).reshape(2, -1)
    return float(steps[np.argmax(changed.all(0))])


def _power_at_end(prior: Prior, end: float, inward: float) -> float:
    if np.isinf(end):
        return 0.0
    if end == 0:
        return _power(prior, end, inward, -20)
    return _power(prior, end, np.copysign(abs(end), inward) * 1e-8, -2)


def _power(prior: Prior, origin: float, unit: float, decades: int) -> float:
    """The power that the density follows far from `origin`, or close to it if `decades` < 0."""
    points = origin + unit * 10.0 ** (decades * np.arange(1, 4))
    with np.errstate(all="ignore"):
        first, second = np.diff(logpdf(prior, points)) / np.diff(np.log(np.abs(points - origin)))
    return round(float(second), 4) if abs(second - first) < 1e-3 else float(np.copysign(np.inf, -decades))
