"""NUTS through nutpie, in coordinates whitened at the mode, with diagnostics and a harder retry."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from bayesest.core.arrays import Array, Arrays
from bayesest.core.threads import few_threads
from bayesest.inference import diagnostics
from bayesest.inference.progress import progress
from bayesest.inference.target import Target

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


USUAL = (Effort(200, 0.85), Effort(500, 0.97), Effort(1000, 0.99, 4, "low_rank"))
"""Each is tried until one passes. Whitening does most of the tuning beforehand."""
BRISK = Effort(150, 0.7)
"""Tried first on long data, whose posterior is nearly Gaussian and whose gradients are dear."""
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
    from bayesest.inference import native  # nutpie takes a second to import, which direct draws need not pay.

    def start(seed: int) -> Array:
        z = np.random.default_rng(seed).uniform(-1, 1, len(centre)) * [[1], [0.1], [0.001]]
        return z[np.argmax(target.height((centre + z @ basis.T)[None], np.array([row]))[0] > -np.inf)]

    model, length = native.model_for(target, row, centre, basis, start), max(draws, _FEWEST_DRAWS)
    if efforts is USUAL and target.length > native.LONG_DATA:
        efforts = (BRISK, *efforts)
    for effort in efforts:
        try:
            with few_threads():
                z, stats = _run(model, effort, length, chains, int(rng.integers(2**32)), progressbar)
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


def _run(
    model: Any, effort: Effort, draws: int, chains: int, seed: int, progressbar: bool
) -> tuple[Array, Arrays]:
    import nutpie

    finished = [0]
    running = nutpie.sample(
        model,
        draws=draws * effort.thin,
        tune=effort.tune,
        chains=chains,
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
        columns = [pa.array(batch.column(name))[effort.tune :] for batch in batches]
        flat = [(c.flatten() if name == "z" else c).to_numpy(zero_copy_only=False) for c in columns]
        return np.reshape(flat, (chains, draws, effort.thin, -1))

    kept = {ours: column(stats, name)[:, :, -1, 0] for name, ours in _STATS.items()}
    return column(positions, "z")[:, :, -1], kept | {"diverging": column(stats, "diverging").any((2, 3))}
