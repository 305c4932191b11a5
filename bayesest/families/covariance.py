"""Array code on covariance matrices. None of it depends on the variables' units."""

import numpy as np
from scipy import linalg, special

from bayesest.core.arrays import Array, chunks
from bayesest.inference.problem import Uniforms


def is_singular(matrix: Array) -> Array:
    scale = np.sqrt(np.diagonal(matrix, 0, -2, -1))
    scale = np.where(scale > 0, scale, 1)
    return (
        np.linalg.eigvalsh(matrix / scale[..., None] / scale[..., None, :])[..., 0] < 1e-14 * matrix.shape[-1]
    )


class Elliptical:
    """A multivariate t, or with infinite `df` a normal. SciPy's take mixed units for a singular matrix.

    A `shape` with one axis is a diagonal matrix.
    """

    def __init__(self, mean: Array, shape: Array, df: float = np.inf) -> None:
        self.mean, self.shape, self.df = mean, shape, df
        if shape.ndim == 1:
            self.whitener, self.log_root = shape**-0.5, np.log(shape).sum() / 2
        else:
            root = np.linalg.cholesky(shape)
            self.whitener = linalg.solve_triangular(root, np.eye(len(mean)), lower=True)
            self.log_root = np.log(np.diagonal(root)).sum()

    def logpdf(self, x: Array) -> Array:
        """Fastest if each column of `x` is contiguous."""
        squared, size = np.empty(len(x)), len(self.mean)
        for rows in chunks(len(x), size, max(2**15, 256 * size)):
            gaps = x[rows].T - self.mean[:, None]
            if self.shape.ndim == 2:
                whitened = self.whitener @ gaps
                squared[rows] = np.einsum("ij,ij->j", whitened, whitened)
            else:
                squared[rows] = self.whitener**2 @ np.square(gaps, out=gaps)
        if np.isinf(self.df):
            return -(squared + size * np.log(2 * np.pi)) / 2 - self.log_root
        constant = (
            special.gammaln((self.df + size) / 2)
            - special.gammaln(self.df / 2)
            - size / 2 * np.log(self.df * np.pi)
        )
        return constant - self.log_root - (self.df + size) / 2 * np.log1p(squared / self.df)


def draw_inverse_wishart(nu: Array, scale: Array, uniforms: Uniforms) -> Array:
    """Square roots of inverse Wishart draws, by Bartlett's decomposition."""
    size = scale.shape[-1]
    levels = np.concatenate([uniforms(1, ordered=True), uniforms(size - 1)], axis=-1)
    bartlett = np.sqrt(special.chdtri(nu[:, None] - np.arange(size), levels))[..., None] * np.eye(size)
    bartlett[..., *np.tril_indices(size, -1)] = special.ndtri(uniforms(size * (size - 1) // 2))
    return np.linalg.cholesky(scale) @ np.linalg.inv(bartlett).mT


def covariance_limits(cov: Array, cutoff: Array) -> tuple[Array, Array]:
    """Each entry's extremes where twice the drop in log-likelihood, per observation, is at most `cutoff`.

    An entry is the difference of two variances that are independent at the estimate. If they are
    rescaled by d and e, the drop is h(d) + h(e) with h(d) = 1 / d + log(d) - 1. So the search is
    over how to share the cutoff between them.
    """
    scale = np.sqrt(np.diagonal(cov, 0, 1, 2))
    product = scale[:, :, None] * scale[:, None]

    def factor(drop: Array, branch: int) -> Array:
        return np.where(drop > 1e-15, -1 / special.lambertw(-np.exp(-1 - drop), branch).real, 1)

    def highest(entry: Array) -> Array:
        def value(angle: Array) -> Array:
            total = cutoff[:, None, None]
            share = np.sin(angle) ** 2 * total
            return (product + entry) * factor(share, 0) - (product - entry) * factor(total - share, -1)

        centre, step = np.full(cov.shape, np.pi / 4), np.pi / 4
        for _ in range(16):
            step /= 2
            centre = centre + step * np.sign(value(centre + step / 8) - value(centre - step / 8))
        return value(centre) / 2

    return -highest(-cov), highest(cov)
