"""Run nutpie on a vector z. It is imported late, since that takes a second which direct draws need not pay."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from bayesest.core.arrays import Array, Arrays

_POLL = 0.2
"""Seconds between reports of progress."""


def from_python(
    size: int, logp: Callable[[Array], tuple[float, Array]], start: Callable[[int], Array]
) -> Any:
    """nutpie's model of z, from its log density and gradient, and a function from a seed to a starting point."""
    from nutpie.compiled_pyfunc import from_pyfunc

    expand = lambda *_: lambda z: {"z": z}  # noqa: E731
    return from_pyfunc(
        size, lambda: logp, expand, [np.dtype(float)], [(size,)], ["z"], make_initial_point_fn=start
    )


def draw(model: Any, stats: Iterable[str], report: Callable[[int], object], **options: Any) -> Arrays:
    """z and these statistics after tuning, with the axes (chain, draw, element). `options` are nutpie's."""
    raw = _sample(model, report, return_raw_trace=True, **options)
    try:
        return _columns(raw, stats, options["tune"])
    except (
        Exception
    ):  # Its layout is undocumented. The same seed gives the same draws as ArviZ's slower tree.
        tree = _sample(model, report, **options)
        found = {"z": tree["posterior"]["z"]} | {name: tree["sample_stats"][name] for name in stats}
        return {name: np.atleast_3d(values) for name, values in found.items()}


def _columns(raw: Any, stats: Iterable[str], tune: int) -> Arrays:
    def column(chains: list, name: str) -> Array:
        columns = [pa.array(chain.column(name))[tune:] for chain in chains]
        flat = [(c.flatten() if name == "z" else c).to_numpy(zero_copy_only=False) for c in columns]
        return np.reshape(flat, (len(columns), len(columns[0]), -1))

    positions, statistics = raw.get_arrow_trace()
    return {"z": column(positions, "z")} | {name: column(statistics, name) for name in stats}


def _sample(model: Any, report: Callable[[int], object], **options: Any) -> Any:
    """``nutpie.sample``, which reports the number of finished draws in this thread, and can be interrupted."""
    import nutpie

    finished = [0]
    running = nutpie.sample(
        model,
        progress_bar=False,
        progress_callback=lambda states: finished.append(sum(state.finished_draws for state in states)),
        blocking=False,
        **options,
    )
    try:
        while True:
            try:
                return running.wait(timeout=_POLL)
            except TimeoutError:
                report(finished[-1])
    except KeyboardInterrupt:
        running.cancel()
        raise
    except BaseException as error:
        # A start with no usable gradient makes nutpie panic. That class cannot be imported.
        if type(error).__name__ == "PanicException":
            raise RuntimeError(str(error)) from error
        raise
