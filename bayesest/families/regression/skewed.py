"""A formula for a skew-normal's location, whose likelihood may be highest with every residual on one side."""

import numpy as np
from scipy.optimize import nnls

from bayesest.core.arrays import Array, Arrays
from bayesest.core.prior import Priors, known_values
from bayesest.core.sample import Sample
from bayesest.families.regression.general import General
from bayesest.families.regression.least_squares import factorise

_INFEASIBLE = 1e-12
"""The dual problem has no residual, but for rounding, if no fit lies below every value."""


def _fit_from_below(design: Array, y: Array, weights: Array) -> Array:
    """Least squares with no negative residual, if that can be, by Lawson and Hanson's least distance programming."""
    roots = np.sqrt(weights)
    q, _, inverse = factorise(design * roots[:, None])
    fitted = (y * roots) @ q
    residuals = y * roots - q @ fitted
    unit = np.linalg.norm(residuals) or 1
    rows, goal = -np.vstack([q.T, residuals / unit])[:, weights > 0], np.eye(len(fitted) + 1)[-1]
    gap = rows @ nnls(rows, goal)[0] - goal
    return inverse @ (fitted - unit * gap[:-1] / gap[-1] if gap[-1] < -_INFEASIBLE else fitted)


class Skewed(General):
    """It starts from the two half-normal regressions too, which no search from a moderate skew would reach."""

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        starts = super().starts(stats, priors)
        if "alpha" not in priors or priors["alpha"].is_proper or priors["alpha"].is_known:
            return starts
        design = stats["x"][0]
        known = known_values(priors["coef"], design.shape[1])
        if not (free := np.isnan(known)).any():
            return starts
        y = stats["y"] - stats.get("offset", 0) - design @ np.nan_to_num(known)
        y, weights = np.broadcast_arrays(y, stats["weights"])
        for side in (1, -1):
            coef = np.tile(known, (len(y), 1))
            coef[:, free] = [
                side * _fit_from_below(design[:, free], *each) for each in zip(side * y, weights, strict=True)
            ]
            residuals = self.family.reduce(Sample(y - coef[:, free] @ design[:, free].T, weights))
            start = self.family.half_normal(residuals, side)
            coef += start["mu"][:, None] * stats["constant of coef"] * free
            others = {e.name: self._start(e, start, stats, priors, "pooled") for e in self.equations}
            starts.append(self._constant(start) | others | {"coef": coef})
        return starts
