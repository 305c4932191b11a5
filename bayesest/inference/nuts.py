"""NUTS through nutpie, in coordinates whitened at the mode, with diagnostics and a harder retry."""

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from threadpoolctl import threadpool_limits

from bayesest.core.arrays import Array, Arrays
from bayesest.inference import diagnostics
from bayesest.inference.progress import progress
from bayesest.inference.target import Target

_LONG_DATA = 10_000
"""Beyond this many rows NumPy's vectorised functions beat numba, and they release the GIL."""
_FEWEST_DRAWS = 250
"""Shorter chains cannot be diagnosed, so they are run this long and then cut."""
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


USUAL = (Effort(150, 0.8), Effort(400, 0.95), Effort(1000, 0.99, 4, "low_rank"))
"""Each is tried until one passes. Whitening does most of the tuning beforehand."""
UNWHITENED = (Effort(1000, 0.9), USUAL[-1])


@dataclass(frozen=True)
class Chains:
    values: Array
    """Packed, with the axes (chain, draw, column)."""
    stats: Arrays = field(default_factory=dict)
    reason: str = ""


def sample(
    target: Target,
    row: int,
    centre: Array,
    basis: Array,
    rng: np.random.Generator,
    *,
    draws: int = 1000,
    chains: int = 4,
    progressbar: bool = False,
    efforts: tuple[Effort, ...] = USUAL,
) -> Chains:
    """Draws for one member, or the reason why none can be trusted."""
    length, arrays = max(draws, _FEWEST_DRAWS), target.member(row)
    centre, basis = np.array(centre, order="C"), np.array(basis, order="C")
    long = target.length > _LONG_DATA
    logp = _interpreted(target, centre, basis, arrays) if long else _compiled(target, centre, basis, arrays)
    cores = min(chains, os.cpu_count() or 1) if long else 1
    for effort in efforts:
        try:
            with threadpool_limits(1) if long else np.errstate(all="ignore"):
                z, stats = _run(
                    logp, len(centre), effort, length, chains, cores, int(rng.integers(2**32)), progressbar
                )
        except RuntimeError as error:
            fault = f"it could not run: {str(error).splitlines()[0]}"
            continue
        values = target.values(centre + z @ basis.T, np.full(chains, row))
        if not (fault := diagnostics.fault(values, stats["diverging"], last=effort is efforts[-1])):
            return Chains(values[:, :draws], {name: stat[:, :draws] for name, stat in stats.items()})
    reason = f"The sampler failed even when tried harder ({fault}). Give the parameters firmer priors, or add data."
    return Chains(
        np.full((chains, draws, target.values(centre[None, None], np.array([row])).shape[-1]), np.nan),
        {},
        reason,
    )


def _compiled(target: Target, centre: Array, basis: Array, arrays: list[Array]) -> Callable[[Array], tuple]:
    with warnings.catch_warnings(action="ignore"):  # Numba remarks on what it cannot cache or speed up.
        jitted = target.density.jitted
        jitted(np.zeros(len(centre)), centre, basis, *arrays)
    inputs = (centre, basis, *arrays)
    return lambda z: jitted(z, *inputs)


def _interpreted(
    target: Target, centre: Array, basis: Array, arrays: list[Array]
) -> Callable[[Array], tuple]:
    single = target.density.single

    def logp(z: Array) -> tuple[float, Array]:
        height, slope = single(centre + basis @ z, *arrays)
        return float(height), slope @ basis

    return logp


def _run(
    logp: Callable[[Array], tuple],
    size: int,
    effort: Effort,
    draws: int,
    chains: int,
    cores: int,
    seed: int,
    progressbar: bool,
) -> tuple[Array, Arrays]:
    import nutpie  # Importing it takes a second, which fits with a known posterior need not pay.
    from nutpie.compiled_pyfunc import from_pyfunc

    def start(seed: int) -> Array:
        z = np.random.default_rng(seed).uniform(-1, 1, size)
        return next((z * shrink for shrink in (1, 0.1) if np.isfinite(logp(z * shrink)[0])), z / 1e3)

    model = from_pyfunc(
        size,
        lambda: logp,
        lambda *seeds: lambda z: {"z": z},
        [np.dtype(float)],
        [(size,)],
        ["z"],
        make_initial_point_fn=start,
    )
    finished = [0]
    running = nutpie.sample(
        model,
        draws=draws * effort.thin,
        tune=effort.tune,
        chains=chains,
        cores=cores,
        seed=seed,
        target_accept=effort.target_accept,
        adaptation=effort.adaptation,
        progress_bar=False,
        progress_callback=lambda states: finished.append(sum(state.finished_draws for state in states)),
        return_raw_trace=True,
        blocking=False,
    )
    with progress("Sampling", chains * (effort.tune + draws * effort.thin), progressbar) as bar:
        try:
            while True:
                try:
                    trace = running.wait(timeout=0.2)
                    break
                except TimeoutError:
                    bar.update(finished[-1] - bar.n)
        except KeyboardInterrupt:
            running.cancel()
            raise
    positions, stats = trace.get_arrow_trace()

    def column(batches: list, name: str) -> Array:
        import pyarrow as pa

        columns = [pa.array(batch.column(name))[effort.tune :] for batch in batches]
        flat = [(c.flatten() if name == "z" else c).to_numpy(zero_copy_only=False) for c in columns]
        return np.reshape(flat, (chains, draws, effort.thin, -1))

    kept = {ours: column(stats, name)[:, :, -1, 0] for name, ours in _STATS.items()}
    return column(positions, "z")[:, :, -1], kept | {"diverging": column(stats, "diverging").any((2, 3))}
