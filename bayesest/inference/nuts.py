"""NUTS through nutpie, in coordinates whitened at the mode, with diagnostics and a harder retry."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import graph_replace

from bayesest.backends.evaluator import NOT_ZERO, Evaluator
from bayesest.backends.linker import numba_mode
from bayesest.backends.nutpie_calls import draw, from_python
from bayesest.core.arrays import Array, Arrays
from bayesest.core.options import Settings
from bayesest.core.threads import building_graphs, few_threads, quietly
from bayesest.core.variables import split
from bayesest.inference import diagnostics
from bayesest.inference.problem import Problem
from bayesest.inference.progress import progress
from bayesest.inference.target import Density, Target

LONG_DATA = 10_000
"""Beyond this many rows, NumPy's vectorised exp and log beat compiled scalar code, unless there are effects."""
_SMALL = 20_000
"""Up to this many coordinates times rows, a whitened run through Python ends before nutpie could compile it."""
_JUDGED_EFFECTS = 20
"""Only so many effects are diagnosed, since among thousands some would fail by chance."""
_THIN = 3
"""A run that only mixed slowly is repeated this many times as long."""
_FEWEST_DRAWS = 250
"""Shorter chains cannot be diagnosed, so they are run this long and then cut."""
_START_SIZES = (1, 0.1, 0.001, *2.0 ** np.arange(1, 12))
"""A chain starts within the first of these numbers of sds that will do."""
_LEVEL = 1e-10
"""A gradient below this, per sd, may be 0 but for rounding."""
_CHECKED_DRAWS = 4
"""At so many draws of each chain, the compiled log density is compared with the evaluator's."""
_SAME_DENSITY, _ROUNDING = 0.01, 1e-9
"""They may differ by the first, and by the second as a share."""
_FAILED = (
    "The sampler failed even when tried harder ({}). "
    "Give the parameters firmer priors, add data, or ask for more draws."
)
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "depth": "tree_depth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "logp": "lp",
}


@dataclass(frozen=True)
class Effort:
    tune: int
    target_accept: float
    thin: int = 1
    adaptation: str = "diag"


USUAL = (Effort(200, 0.85), Effort(500, 0.97), Effort(1000, 0.99, 4, "low_rank"))
"""Each is tried until one passes. Whitening does most of the tuning beforehand."""
BRISK = Effort(150, 0.7)
"""Tried first on long data, whose posterior is nearly Gaussian and whose gradients are dear."""
WITH_EFFECTS = (Effort(300, 0.85), USUAL[1], Effort(1000, 0.99, 4))
UNWHITENED = (Effort(1000, 0.9), USUAL[-1])


@dataclass(frozen=True)
class Chains:
    values: Array
    """Packed, with the axes (chain, draw, column). None if there is a reason."""
    stats: Arrays = field(default_factory=dict)
    reason: str = ""
    sampler: str = ""
    """Its name, if it is not one of PyMC's."""


def sample(
    target: Target,
    row: int,
    centre: Array,
    basis: Array,
    settings: Settings,
    rng: np.random.Generator,
    efforts: tuple[Effort, ...] = USUAL,
) -> Chains:
    """Draws for one member, or the reason why none can be trusted. Coordinates beyond `centre` are effects."""
    draws, chains = settings.draws, settings.chains
    brief = not target.density.own_code and efforts is USUAL and len(centre) * target.length <= _SMALL
    effects = len(target.floor) - len(centre)
    model_for = cache(partial(_whitened, target, row, centre, basis))
    if settings.target_accept:
        first, *others = efforts
        harder = (
            replace(each, target_accept=max(each.target_accept, settings.target_accept)) for each in others
        )
        efforts = (replace(first, target_accept=settings.target_accept), *harder)
    elif efforts is USUAL and target.length > LONG_DATA:
        efforts = (BRISK, *efforts)
    mixing_slowly, compiled = None, True
    for planned in efforts:
        effort = (
            replace(mixing_slowly, thin=_THIN) if mixing_slowly and planned is not efforts[-1] else planned
        )
        model = model_for(in_python := brief and effort is efforts[0], compiled)
        try:
            with few_threads():
                z, stats = _run(
                    model,
                    effort,
                    max(draws, _FEWEST_DRAWS),
                    chains,
                    int(rng.integers(2**32)),
                    settings.progressbar,
                    in_python,
                )
        except RuntimeError as error:
            fault = f"it could not run: {str(error).splitlines()[0]}"
            continue
        points, rows = _placed(z, centre, basis), np.full(chains, row)
        logps = target.logp(points[:, :_CHECKED_DRAWS], rows)
        if compiled and not np.allclose(stats["lp"][:, :_CHECKED_DRAWS], logps, _ROUNDING, _SAME_DENSITY):
            fault, compiled = "the model was compiled wrongly", False
            continue
        values = target.values(points, rows)
        own = values.shape[2] - effects
        judged = values[..., np.r_[:own, own : own + effects : 1 + effects // _JUDGED_EFFECTS]]
        if not (fault := diagnostics.fault(judged, stats["diverging"], last=effort is efforts[-1])):
            return Chains(values[:, :draws], {name: stat[:, :draws] for name, stat in stats.items()})
        # Smaller steps cure divergences, and do not help a chain through a long tail.
        mixing_slowly = effort if effort.thin == 1 and not stats["diverging"].any() else None
    return Chains(None, reason=_FAILED.format(fault))


def sample_without_gradients(problem: Problem, settings: Settings, rng: np.random.Generator) -> Chains:
    """``pm.sample`` with its own choice of steps, for discrete variables or a density with no derivative."""
    length, first = max(settings.draws, _FEWEST_DRAWS), split(problem.variables, problem.starts()[0][0])
    start = {name: value.astype(problem.graph.values[name].dtype) for name, value in first.items()}
    for thin in (2, 10):
        with building_graphs(), quietly():
            options = {
                "chains": settings.chains,
                "cores": 1,
                "quiet": True,
                "compute_convergence_checks": False,
            }
            drawn = pm.sample(
                length * thin,
                model=problem.model,
                initvals=start,
                random_seed=rng,
                nuts_sampler="pymc",
                **options,
            )
        named = {v.name: drawn["posterior"][v.name].values[:, ::thin] for v in problem.variables}
        values = problem.pack(named, (settings.chains, length))
        if not (fault := diagnostics.fault(values, np.zeros(values.shape[:2]), last=True)):
            return Chains(values[:, : settings.draws])
    return Chains(None, reason=_FAILED.format(fault))


def _placed(z: Array, centre: Array, basis: Array) -> Array:
    return np.concatenate([centre + z[..., : len(centre)] @ basis.T, z[..., len(centre) :]], axis=-1)


def _in_z(gradient: Array, basis: Array) -> Array:
    return np.concatenate([gradient[..., : len(basis)] @ basis, gradient[..., len(basis) :]], axis=-1)


def _whitened(target: Target, row: int, centre: Array, basis: Array, brief: bool, compiled: bool) -> Any:
    """nutpie's model of z, for one member's density at ``centre + basis @ z``."""
    density, arrays, size = target.density, target.member(row), len(target.floor)
    at = density.single.fixing(*arrays) if isinstance(density.single, Evaluator) else density.single

    def logp(z: Array) -> tuple[float, Array]:
        value, gradient = at(_placed(z, centre, basis))
        return float(value), _in_z(gradient, basis) + NOT_ZERO

    def start(seed: int) -> Array:
        """nutpie takes its first scales from the gradient, so the density should not be level there."""
        z = np.random.default_rng(seed).uniform(-1, 1, size) * np.reshape(_START_SIZES, (-1, 1))
        logps, gradients = target.logp_and_gradient(_placed(z, centre, basis)[None], np.array([row]))
        return z[np.argmax((logps[0] > -np.inf) * (1 + (np.abs(_in_z(gradients[0], basis)) > _LEVEL).all(1)))]

    if not compiled:
        return from_python(size, logp, start)
    routes: list[Callable[[], Any]] = []
    if density.own_code and (target.length <= LONG_DATA or size > len(centre)):
        routes.append(lambda: _native(density, arrays, centre, basis, size, logp, start))
    if brief:
        routes.append(lambda: from_python(size, _compiled(density, centre, basis), start))
    if routes or not density.own_code:
        routes.append(lambda: _through_pymc(target, arrays, centre, basis))
    routes.append(lambda: from_python(size, logp, start))
    for route in routes:
        with suppress(Exception):  # Such as changed internals, a damaged cache, or code that numba refuses.
            return route()
    return _through_pymc(target, arrays, centre, basis)


def _compiled(density: Density, centre: Array, basis: Array) -> Callable[[Array], tuple[float, Array]]:
    """The density of z and its gradient, compiled by PyMC. Only one thread may call it."""
    z, shift, root = density.point.type(), density.point.type(), pt.dmatrix(shape=basis.shape)
    centre, basis = np.array(centre), np.ascontiguousarray(basis)
    with building_graphs(), quietly(), pytensor.config.change_flags(numba__fastmath=False):
        logp, gradient = graph_replace(
            [density.logp, density.gradient], {density.point: shift + (root * z).sum(1)}
        )
        outputs = [logp, (root * gradient[:, None]).sum(0) + NOT_ZERO]
        function = pm.compile([z, shift, root], outputs, mode=numba_mode(), trust_input=True)
        function(0 * centre, centre, basis)

    def call(z: Array) -> tuple[float, Array]:
        value, gradient = function(z, centre, basis)
        return float(value), gradient

    return call


def _native(*arguments: Any) -> Any:
    from bayesest.backends import native

    return native.compiled_model(*arguments)


def _through_pymc(target: Target, arrays: list[Array], centre: Array, basis: Array) -> Any:
    """The same by PyMC's and nutpie's public calls alone."""
    import nutpie

    density = target.density
    # Fast math rounds differently in fresh and in cached code, so a seed would not give one result.
    with building_graphs(), quietly(), pytensor.config.change_flags(numba__fastmath=False):
        with pm.Model(model=None) as model:
            z = pm.Flat("z", shape=len(target.floor))
            own, effects = z[: len(centre)], z[len(centre) :]
            step = (
                own if np.array_equal(basis, np.eye(len(basis))) else (pm.Data("basis", basis) * own).sum(1)
            )
            given = {
                x: x.type.filter_variable(array)
                for x, array in zip(density.inputs.values(), arrays, strict=True)
            }
            given[density.point] = density.point.type.filter_variable(
                pt.concatenate([pm.Data("centre", centre) + step, effects])
            )
            pm.Potential("logp", graph_replace(density.logp, given, strict=False) + NOT_ZERO * z.sum())
        return nutpie.compile_pymc_model(model)


def _run(
    model: Any, effort: Effort, draws: int, chains: int, seed: int, progressbar: bool, in_python: bool
) -> tuple[Array, Arrays]:
    """Chains that spend their time in Python take turns, since they would only contend for its lock."""
    with progress("Sampling", chains * (effort.tune + draws * effort.thin), progressbar) as bar:
        found = draw(
            model,
            _STATS,
            lambda finished: bar.update(finished - bar.n),
            draws=draws * effort.thin,
            tune=effort.tune,
            chains=chains,
            cores=1 if in_python else None,
            seed=seed,
            target_accept=effort.target_accept,
            adaptation=effort.adaptation,
        )
    runs = {name: values.reshape(chains, draws, effort.thin, -1) for name, values in found.items()}
    kept = {ours: runs[name][:, :, -1, 0] for name, ours in _STATS.items()}
    return runs["z"][:, :, -1], kept | {"diverging": runs["diverging"].any((2, 3))}
