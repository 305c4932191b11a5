"""A formula for a direction, whose likelihood repeats with every turn."""

import numpy as np

from bayesest.builder.boundary_paths import BoundaryPath, Limit
from bayesest.core.arrays import Array, Arrays
from bayesest.core.prior import Priors
from bayesest.core.sample import Sample
from bayesest.families.regression.general import General
from bayesest.families.regression.least_squares import factorise
from bayesest.families.regression.paths import free_part
from bayesest.priors.defaults import WIDTHS, default

_TURN = 2 * np.pi
_POINTS_PER_TURN, _MOST_TURNS = 8, 30
"""A slope is scanned this finely, and this far either way, in turns over its column's range."""
_SWEEPS, _STEPS = 2, 50
"""Of the scan over the columns, and of the ascent that follows it."""
_LEAST_ROWS, _MOST_LEVELS = 5, 100
"""Levels are kept apart in a scan if they average this many rows, and are fewer than this."""
_CLEAR = 8
"""Among that many slopes, chance seldom gains this much. One of over half a turn must."""
_DEEP = 12
"""A few thousand draws do not cross a valley that is this deep in log-likelihood."""
_SHALLOW = "The angles are too few or too scattered to tell one turn of {} from the next"


def _score(residuals: Array, weights: Array, cells: Array | None) -> Array:
    """Against scattered angles, about minus the log of a p-value. Any `cells` of rows have a direction each."""
    vectors = weights * np.exp(1j * residuals)
    total = vectors.real.sum(1) if cells is None else np.abs(vectors @ cells).sum(1)
    length = total / weights.sum(1)
    return -weights.sum(1) * np.log(np.maximum(1 - length * np.abs(length), np.finfo(float).eps))


def _rough_fit(design: Array, angles: Array, weights: Array) -> Array:
    """Each data set's coefficients of highest ``sum(cos(residual))``, by a periodogram for each column in turn.

    Some huge slope fits any angles, so none may move the direction by over half a turn in a typical gap.
    """
    coef, spans = np.zeros((len(angles), design.shape[1])), np.ptp(design, axis=0)
    constant = np.flatnonzero((spans == 0) & design.any(0))[:1]
    together = np.ones((len(design), 1)) if constant.size else None
    # Levels that face different ways would cancel a slope's signal, so slopes are scanned first, within levels.
    binary = np.isin(design, (0, 1)).all(0)
    level = np.unique(design[:, binary], axis=0, return_inverse=True)[1]
    few = 0 < level.max() < min(len(design) / _LEAST_ROWS, _MOST_LEVELS)
    apart = np.eye(level.max() + 1)[level] if few else together
    for j in np.tile([j for j in np.argsort(binary, kind="stable") if spans[j]], _SWEEPS):
        turns = min(spans[j] / np.median(np.diff(np.unique(design[:, j]))) / 2, _MOST_TURNS)
        steps = np.arange(int(turns * _POINTS_PER_TURN) + 1) * _TURN / _POINTS_PER_TURN / spans[j]
        coef[:, j], slopes, cells = 0, np.r_[steps, -steps], together if binary[j] else apart
        rest = angles - coef @ design.T
        scores = np.transpose([_score(rest - x * design[:, j], weights, cells) for x in slopes])
        coef[:, j] = slopes[(scores - _CLEAR * (np.abs(slopes) * spans[j] > np.pi)).argmax(1)]
    resultant = (weights * np.exp(1j * (angles - coef @ design.T))).sum(1, keepdims=True)
    coef[:, constant] = np.angle(resultant) / design[0, constant]
    roots = np.sqrt(weights.mean(0))
    q, _, inverse = factorise(design * roots[:, None])
    for _ in range(_STEPS):  # A cosine's curvature is at most 1, so these steps never overshoot.
        coef += (np.sin(angles - coef @ design.T) * roots) @ q @ inverse.T
    return coef


class Angles(General):
    """Estimates are those of one turn: the nearest to 0, or to the middle of a coefficient's prior."""

    def reduce(self, sample: Sample) -> Arrays:
        design, angles = sample.given["x"][0], sample.y - sample.given.get("offset", 0)
        rough = _rough_fit(design, angles, sample.frequencies)
        whole = (design == design.round()).all(0)  # A turn in such a column's coefficient changes nothing.
        detrended = self.family.reduce(Sample(angles - rough @ design.T, sample.weights))
        stats = super().reduce(sample) | {f"detrended {name}": x for name, x in detrended.items()}
        return stats | {"rough": rough, "repeats": 1.0 * whole[None]}

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        """Only one, since another could end at the same fit a turn away."""
        middles = [(*part.geometry.centres, 0)[0] for part in priors["coef"].parts]
        turns = np.round((stats["rough"] - middles) / _TURN) * stats["repeats"]
        return [super().starts(stats, priors)[0] | {"coef": stats["rough"] - _TURN * turns}]

    def knows_every_path(self, sample: Sample) -> bool:
        """The probes would only find the other turns."""
        return True

    def is_local(self, stats: Arrays, priors: Priors) -> Array:
        return True

    def _own_defaults(self, stats: Arrays) -> Priors:
        """The likelihood levels off as the log of kappa falls."""
        return {} if any(p.name == "kappa" for p in self.parameters) else {"kappa": default(1, WIDTHS)}

    def paths_from_rows(self, sample: Sample, priors: Priors) -> list[BoundaryPath]:
        """One turn's posterior is a distribution of its own only if deep valleys part it from the next."""
        design, rest = free_part(self.equations[0], sample, priors)
        paths, weights = super().paths_from_rows(sample, priors), sample.frequencies
        flat = [i for i in range(sample.given["x"].shape[2]) if priors["coef"].part(i).is_flat]
        if not flat:
            return paths
        residuals = sample.y - rest - _rough_fit(design, sample.y - rest, weights) @ design.T
        stats = self.family.reduce(Sample(residuals, sample.weights))
        kappa, length = self.family.starts(stats, self.own_priors(priors))[0]["kappa"], 1 - stats["spread"]
        inverse = factorise(design * np.sqrt(weights.mean(0))[:, None])[2]
        fewest = 1 / ((design @ inverse) ** 2).sum(1).max()  # The rows behind the least certain direction.
        # Either those rows are turned around, or kappa falls to 0 and all directions fit alike.
        depth = np.minimum(2 * kappa * length * fewest, stats["count"] * length**2)
        limits = tuple(Limit("grows", "coef", i) for i in flat)
        return [*paths, BoundaryPath(limits, 0, _SHALLOW, depth < _DEEP, end="reachable")]
