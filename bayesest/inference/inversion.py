"""Draws by inversion for a large batch, where SciPy's quantile functions would take most of the time."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from bayesest.core.arrays import Array, chunks

_NODES = 32
_WORTHWHILE = 2**17
"""Fewer levels than this are inverted one by one."""
_TOLERANCE = 1e-8
"""An interpolant's error, as a change in the level's normal score."""


@np.errstate(all="ignore")
def invert(quantile: Callable[[Array], Array], levels: Array) -> Array:
    """A quantile function at levels with the axes (draw, member, ...).

    The log of a positive quantile is smooth in the level's normal score, and is interpolated wherever that is exact
    to the tolerance.
    """
    if levels.size < _WORTHWHILE or len(levels) < 4 * _NODES:
        return quantile(levels)
    reach = np.abs(special.ndtri([levels.min(), levels.max()])).max()
    points, others = chebyshev.chebpts1(_NODES), levels.shape[1:]
    nodes = special.ndtr(reach * points).reshape(-1, *[1] * len(others))
    logs = np.log(np.broadcast_to(quantile(nodes), (_NODES, *others))).reshape(_NODES, -1)
    # Levels near 1 are rounded, so each node's score is taken anew.
    basis = chebyshev.chebvander(special.ndtri(nodes.ravel()) / reach, _NODES - 1)
    coefficients = np.linalg.pinv(np.nan_to_num(basis, posinf=0, neginf=0)) @ logs
    least_slope = np.abs(np.diff(logs, axis=0) / np.diff(reach * points)[:, None]).min(0)
    negligible = np.abs(coefficients[::-1]).cumsum(0)[::-1] < _TOLERANCE * least_slope
    if not (smooth := negligible[-2]).any():
        return quantile(levels)
    needed, flat = coefficients[: negligible[:, smooth].all(1).argmax()], levels.reshape(len(levels), -1)
    found = np.empty(flat.shape)
    for part in chunks(len(flat), 4 * flat.shape[1]):
        found[part] = np.exp(chebyshev.chebval(special.ndtri(flat[part]) / reach, needed, tensor=False))
    found, smooth = found.reshape(levels.shape), smooth.reshape(others)
    # SciPy answers at once for a NaN.
    return found if smooth.all() else np.where(smooth, found, quantile(np.where(smooth, np.nan, levels)))
