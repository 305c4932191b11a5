"""Find the poles of a function within a confidence region, as of a ratio whose divisor may be 0."""

from collections.abc import Callable

import numpy as np

from bayesest.core.arrays import Array, over_batch

_GRID, _ZOOMS = np.linspace(0, 1, 33), 7
_GROWTH = 1e4
"""Between neighbouring points a smooth function's step shrinks as they close in, and a pole's grows this much."""
_SHRINKING = 200
"""A step that has shrunk this much is no pole's, even if the first began by chance right beside one."""


@np.errstate(all="ignore")
def unbounded(function: Callable[[Array], Array], centre: Array, ends: Array) -> Array:
    """Whether each column of a function goes to -inf, and to inf, between the `centre` and any of the `ends`."""

    def along(first: Array, last: Array) -> tuple[Array, Array]:
        points = first[:, None] + _GRID[:, None] * (last - first)[:, None]
        return points, over_batch(function, points)

    def steps(values: Array) -> Array:
        return np.nan_to_num(np.abs(np.diff(values, axis=1)), posinf=0)

    points, values = along(np.broadcast_to(centre, ends.shape), ends)
    columns, sizes = np.arange(values.shape[2]), steps(values).reshape(-1, values.shape[2])
    line, at = np.divmod(sizes.argmax(0), len(_GRID) - 1)
    found, first = np.zeros((2, len(columns)), dtype=bool), sizes.max(0)
    least = first.copy()
    for _ in range(_ZOOMS):
        # The pole may lie just past the longest step, so its neighbours come too.
        points, values = along(
            points[line, np.maximum(at - 1, 0)], points[line, np.minimum(at + 2, len(_GRID) - 1)]
        )
        values = values[np.arange(len(columns)), :, columns]
        least[columns] = np.minimum(least[columns], steps(values).max(1))
        line = np.flatnonzero(steps(values).max(1) > first[columns] / _SHRINKING)
        columns, values, at = columns[line], values[line], steps(values[line]).argmax(1)
        if not columns.size:
            return found
    for side, extreme in enumerate(np.nanmax([np.negative(values), values], axis=2)):
        found[side, columns] = (steps(values).max(1) > _GROWTH * least[columns]) & (
            extreme > least[columns] * 100
        )
    return found
