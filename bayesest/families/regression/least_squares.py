"""Linear least squares to full accuracy, and the errors of any least-squares fit."""

import numpy as np
from scipy import linalg, special

from bayesest.backends.evaluator import cholesky
from bayesest.core.arrays import Array, Arrays
from bayesest.families.gaussian import Noise
from bayesest.families.quadratic import decompose
from bayesest.inference.problem import Intervals

_WELL_CONDITIONED, _LITTLE_CANCELLED = 100, 1e6
"""QR loses a few digits at most, if the scaled condition number is below the first of these, and the squared size of
the terms is within the second times the sum of squares."""
_TALL, _FOR_GRAM = 10_000, 30
"""With this many rows the cross products are far quicker than QR, and below this condition number keep 13 digits."""


@np.errstate(all="ignore")
def gram_root(design: Array) -> Array | None:
    """R, if the design is tall and its columns are far from collinear."""
    if len(design) < _TALL or not design.size:
        return None
    root = cholesky(design.T @ design)
    scaled = root / np.linalg.norm(root, axis=1, keepdims=True)
    return root.T if np.isfinite(scaled).all() and np.linalg.cond(scaled) < _FOR_GRAM else None


def factorise(design: Array) -> tuple[Array, Array, Array]:
    """Orthonormal Q, R with ``design = Q @ R``, and R's pseudo-inverse, all cut to the design's rank."""
    if (r := gram_root(design)) is not None:
        inverse = linalg.solve_triangular(r, np.eye(len(r)), check_finite=False)
        return design @ inverse, r, inverse
    q, r = linalg.qr(design, mode="economic", check_finite=False)
    left, inverse, rank = decompose(r)
    if rank == design.shape[1]:
        return q, r, linalg.solve_triangular(r, np.eye(rank), check_finite=False)
    return q @ left[:, :rank], left[:, :rank].T @ r, inverse[:, :rank]


def is_rounding(rss: Array, size: Array) -> Array:
    """Whether residuals are no more than the rounding of terms whose norm is `size`."""
    return np.sqrt(rss) <= 2 * np.finfo(float).eps * size


def solve(design: Array, responses: Array, weights: Array | None) -> Arrays:
    """The ``root``, ``centre`` and ``rss`` of each response, a row of `responses`, on one design."""
    scale: Array = 1.0 if weights is None else np.sqrt(weights)
    q, root, inverse = factorise(design if weights is None else design * scale[:, None])
    centre = (responses * scale) @ q @ inverse.T
    rss = (((responses - centre @ design.T) * scale) ** 2).sum(1)
    lengths = np.linalg.norm(root, axis=0)
    size = np.abs(centre) @ lengths
    if (
        np.linalg.norm(inverse * lengths[:, None]) > _WELL_CONDITIONED
        or (size**2 > _LITTLE_CANCELLED * rss).any()
    ):
        # Refine on the normal equations in extended precision, which also mends a large residual's error.
        wide, centre = design.astype(np.longdouble), centre.astype(np.longdouble)
        for _ in range(3):
            residuals = responses - centre @ wide.T
            centre += (residuals if weights is None else residuals * weights) @ wide @ inverse @ inverse.T
        rss = (((responses - centre @ wide.T) * scale) ** 2).sum(1).astype(float)
    return {
        "root": root[None],
        "centre": centre.astype(float),
        "rss": np.where(is_rounding(rss, size), 0, rss),
    }


def t_errors(
    model: Noise, ml: Arrays, inverse: Array, residual_df: Array, count: Array, known: bool, prob: float
) -> dict[str, Intervals]:
    """t limits for the coefficients and chi-squared limits for the noise; normal limits if that is `known`."""
    noise, tail = ml[model.noise], (1 - prob) / 2
    variance = model.sd(ml) ** 2 * (1 if known else count / residual_df)
    se = np.sqrt(variance[:, None]) * np.hypot.reduce(inverse, axis=2, initial=0)
    margin = se * -(special.ndtri(tail) if known else special.stdtrit(residual_df, tail)[:, None])
    limits = (
        noise * (count / special.chdtri(residual_df, level)) ** (model.power / 2)
        for level in (tail, 1 - tail)
    )
    return {
        "coef": Intervals(se, ml["coef"] - margin, ml["coef"] + margin),
        model.noise: Intervals(model.power * noise / np.sqrt(2 * count), *limits),
    }
