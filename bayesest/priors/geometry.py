"""The geometry of a prior for one number, read off its own density."""

import numpy as np
from scipy.special import logsumexp

from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError
from bayesest.core.prior import Geometry, Prior

_STEPS = 2.0 ** np.arange(-200, 200, 1 / 8)
"""Distances at which a density is tabulated: any units, and close enough for five-point quadrature."""
_NEAR_POLE = 1e-10
"""Within this share of an end, the distance from it has too few digits."""
_NEAR_END = 1e-8
"""A power at an end other than 0 is read within this share of that end, which leaves digits for the distance."""
_SAME_POWER = 1e-3
"""A density follows a power if two successive estimates of that power agree to within this."""


def tabulate(prior: Prior, lower: float, upper: float) -> tuple[Array, Array]:
    """Cells from `lower` to `upper`, finest near modes, corners and ends, and the log of the mass in each."""
    knots = np.array([lower, upper, *prior.geometry.centres, *prior.geometry.kinks])
    edges = np.unique(np.clip(knots[np.isfinite(knots), None] + np.r_[0, _STEPS, -_STEPS], lower, upper))
    nodes, weights = np.polynomial.legendre.leggauss(5)
    halves = np.diff(edges)[:, None] / 2
    points = edges[:-1, None] + halves * (nodes + 1)
    density = prior.logpdf(points.ravel()).reshape(points.shape)
    # Some densities overflow far out, or at a pole, in cells of negligible mass.
    masses = logsumexp(np.where(density < np.inf, density, -np.inf), axis=1, b=halves * weights)
    own = prior.geometry
    if lower == own.lower and -1 < own.at_lower < 0:
        edges, masses = _from_pole(prior, edges, masses, own.at_lower)
    if upper == own.upper and -1 < own.at_upper < 0:
        edges, masses = (x[::-1] for x in _from_pole(prior, edges[::-1], masses[::-1], own.at_upper))
    return edges, masses


def _from_pole(prior: Prior, edges: Array, masses: Array, power: float) -> tuple[Array, Array]:
    """With the cells that are too near a pole at the first edge for quadrature joined, and integrated as its power."""
    gaps = np.abs(edges - edges[0])
    first = max(1, min(np.searchsorted(gaps, _NEAR_POLE * abs(edges[0])), len(masses)))
    mass = prior.logpdf(edges[[first]]) + np.log(gaps[first] / (1 + power))
    return np.r_[edges[0], edges[first:]], np.r_[mass, masses[first:]]


def measure(
    prior: Prior, lower: float, upper: float, centres: list[float], corners: Array, inner: list[Geometry]
) -> Geometry:
    """The geometry of a prior on this support. `inner` has those of its components."""
    kinks = {*corners, *(k for o in inner for k in (*o.kinks, o.lower, o.upper))}
    step = min([(upper - lower) / 2, *(o.scale for o in inner), *(abs(c) or 1 for c in centres)])
    centres = [c if lower < c < upper else (lower + step if c <= lower else upper - step) for c in centres]
    scale = _scale(prior, centres[0])
    tails = [
        -_power(prior, centres[0], sign * scale * nearest, decades)
        for sign, end in ((-1, lower), (1, upper))
        for nearest, decades in ((1, 20), (1e3, 1))  # Some densities underflow far out.
        if np.isinf(end)
    ]
    return Geometry(
        lower=float(lower),
        upper=float(upper),
        at_lower=_power_at_end(prior, lower, scale),
        at_upper=_power_at_end(prior, upper, -scale),
        tail=min(tails, default=np.inf),
        centres=tuple(map(float, centres)),
        scale=scale,
        kinks=tuple(sorted(float(kink) for kink in kinks if lower < kink < upper)),
    )


def _scale(prior: Prior, centre: float) -> float:
    """Roughly how far from its centre the density has changed by a factor of two, on both sides."""
    steps = 2.0 ** np.arange(-200, 200)
    density = prior.logpdf(np.r_[centre, centre - steps, centre + steps])
    if not np.isfinite(density[0]):
        raise ModelError(f"{prior} is not a valid prior: its density is not finite. Check its arguments.")
    changed = ~(np.abs(density[1:] - density[0]) < np.log(2)).reshape(2, -1)
    return float(steps[np.argmax(changed.all(0))])


def _power_at_end(prior: Prior, end: float, inward: float) -> float:
    if np.isinf(end):
        return 0.0
    if end == 0:
        return _power(prior, end, inward, -20)
    return _power(prior, end, np.copysign(abs(end), inward) * _NEAR_END, -2)


def _power(prior: Prior, origin: float, unit: float, decades: int) -> float:
    """The power that the density follows far from `origin`, or close to it if `decades` < 0."""
    points = origin + unit * 10.0 ** (decades * np.arange(1, 4))
    with np.errstate(all="ignore"):
        first, second = np.diff(prior.logpdf(points)) / np.diff(np.log(np.abs(points - origin)))
    if abs(second - first) < _SAME_POWER:
        return round(float(second), 4)
    return float(np.copysign(np.inf, -decades))
