"""Jeffreys's prior in a family's model: its density, and how that behaves along a boundary path.

What the density needs of the data is among the statistics, under a prefix. Censoring does not enter it, since the
data do not say where an exact row would have been censored.
"""

import numpy as np
from pytensor.graph import vectorize_graph

from bayesest.backends.evaluator import Evaluator, symbol, unchecked
from bayesest.builder import information
from bayesest.builder.bound_family import BoundFamily
from bayesest.builder.boundary_paths import BoundaryPath
from bayesest.builder.family import Family
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors, chunks, under_prefix
from bayesest.core.cache import compiled
from bayesest.core.parameter import ORDERED, POSITIVE, UNIT

ROWS, ALONG = "information in ", "information along "
"""The prefixes of the distinct rows with their ``counts``, and of each parameter's directions."""
_FAR = np.array([1e5, 1e6])
"""A power is measured between these sizes, where it has settled and rounding has not yet set in."""


def log_density(family: Family, values: Tensors, stats: Tensors) -> Tensor:
    rows, directions = under_prefix(ROWS, stats), under_prefix(ALONG, stats)
    counts, held = rows.pop("counts"), family.arguments(values, rows)
    return information.log_root(
        lambda at: family.information(family.arguments(at, rows), held), values, directions, counts
    )


def log_density_at(family: Family, values: Arrays, stats: Arrays) -> Array:
    """For the first data set, at values with one leading axis."""
    own = {name: np.asarray(x[0], dtype=float) for name, x in stats.items() if name.startswith((ROWS, ALONG))}

    def build() -> Evaluator:
        one = {name: symbol(name, x.ndim - 1) for name, x in values.items()}
        fixed = {name: symbol(name, x.ndim) for name, x in own.items()}
        many = {x: symbol(name, x.ndim + 1) for name, x in one.items()}
        logs = vectorize_graph(unchecked([log_density(family, one, fixed)]), many)
        return Evaluator([*many.values(), *fixed.values()], logs)

    key = ("Jeffreys", family.structure, *((name, x.ndim) for name, x in (values | own).items()))
    evaluator, count = compiled(key, build), len(next(iter(values.values())))
    parts = chunks(count, max(x.size for x in own.values()), 2**12)
    return np.concatenate([evaluator(*(x[at] for x in values.values()), *own.values())[0] for at in parts])


def unit_values(bound: BoundFamily) -> Array:
    """Packed values of ordinary size, whatever the data."""
    middles = {POSITIVE: 1.0, UNIT: 0.5}
    values: Arrays = {u.name: middles.get(u.parameter.domain, 0) for u in bound.unknowns}
    values |= {u.name: np.arange(*u.shape) for u in bound.unknowns if u.parameter.domain is ORDERED}
    return bound.pack(values, (1,))


def power_along(bound: BoundFamily, path: BoundaryPath, start: Array) -> float:
    """The power of t that the density follows, as the path's single numbers leave the packed `start`."""
    scalars = {u.name: u for u in bound.unknowns if not u.shape}
    leaving = [x for x in path.limits if x.name in scalars and x.kind not in ("settles", "wanders")]
    if not leaving:
        return 0.0
    times, points = _FAR ** (1 / max(limit.rate for limit in leaving)), start.repeat(2, axis=0)
    for limit in leaving:
        size, domain = times**limit.rate, scalars[limit.name].parameter.domain
        ends = {"grows": (limit.side or 1) * size, "to_lower": domain.lower + 1 / size}
        points[:, scalars[limit.name].columns.start] = ends.get(limit.kind, domain.upper - 1 / size)
    with np.errstate(all="ignore"):
        logs = log_density_at(bound.family, bound.unpack(points), bound.stats)
        [power] = np.diff(logs) / np.diff(np.log(times))
    return round(4 * power) / 4 if np.isfinite(power) else 0.0
