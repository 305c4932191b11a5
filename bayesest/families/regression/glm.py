"""What logistic and Poisson regression share: the likelihood y * eta - size * cumulant(eta)."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from bayesest.builder.boundary_paths import BoundaryPath
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors, chunks, take
from bayesest.core.prior import Priors
from bayesest.core.sample import Sample
from bayesest.families.gaussian import minimise
from bayesest.families.regression.base import COEF, LinearPredictor
from bayesest.families.regression.least_squares import factorise
from bayesest.families.regression.ridges import collinear_paths, ridge_paths

_MOST_ROWS_TO_PRUNE = 5_000


class GeneralisedLinear(LinearPredictor):
    """A regression with a canonical link. It is worked in an orthonormal basis, around a pilot fit."""

    parameters = (COEF,)
    discrete = True
    separated: ClassVar[str]

    @abstractmethod
    def cumulant(self, eta: Tensor) -> Tensor:
        """The log normaliser of one trial."""

    @abstractmethod
    def rates(self, eta: Array) -> tuple[Array, Array]:
        """The mean and variance of one trial."""

    @abstractmethod
    def row_terms(self, y: Array, n: Array) -> tuple[Array, Array, Array]:
        """For each row: a rough eta, the log-likelihood's constant, and whether a large eta is unlikely."""

    def predictor(self, values: Tensors, given: Tensors) -> Tensors:
        return {"eta": given["x"] @ values["coef"] + given.get("offset", 0)}

    def reduce(self, sample: Sample) -> Arrays:
        q, root, inverse = factorise(sample.given["x"][0])
        n, offset = sample.given.get("n", np.ones((1, sample.rows))), sample.given.get("offset", 0)
        rough, constant, falls = self.row_terms(sample.y, n)
        events, size = sample.y * sample.frequencies[:1], n * sample.frequencies[:1]
        pilot, curvature, exists = self._pilot(q, events, size, offset, (rough - offset) @ q)
        eta = pilot @ q.T + offset
        return {
            "count": sample.count,
            "basis": np.ascontiguousarray(q.T)[None],
            "root": root[None],
            "pilot": pilot @ inverse.T,
            "eta": eta,
            "size": size,
            "score": events @ q,
            "constant": sample.total(constant) + (events * eta).sum(1),
            "information_root": np.linalg.cholesky(curvature).mT @ root,
            "exists": exists,
            "rises": (sample.y > 0) if not exists.all() else np.zeros((1, 0)),
            "falls": np.broadcast_to(falls, sample.y.shape) if not exists.all() else np.zeros((1, 0)),
        }

    def _pilot(
        self, q: Array, events: Array, size: Array, offset: Array, rough: Array
    ) -> tuple[Array, Array, Array]:
        """Reweighted least squares: the fit and its curvature, or a rough one where it does not settle.

        A Newton step that moves no row's eta by 1 or more leaves residuals of the right signs
        that are orthogonal to the design. That proves that the data are not separated.
        """
        fit, settled = rough.copy(), np.zeros(len(events), dtype=bool)
        live, rank = np.arange(len(events)), q.shape[1]
        curvature = np.empty((len(events), rank, rank))
        for turn in range(25):
            mean, variance = self.rates(fit[live] @ q.T + offset)
            weights = size * variance
            hessian = np.concatenate(
                [(q.T * weights[rows, None]) @ q for rows in chunks(len(live), q.size, 2**21)]
            )
            hessian += np.eye(rank) * (1e-14 * weights.max(1))[:, None, None]
            step = np.linalg.solve(hessian, ((events[live] - size * mean) @ q)[..., None])[..., 0]
            reach = np.abs(step @ q.T).max(1)
            fit[live] += step / np.maximum(1, reach / 4)[:, None]
            settled[live] = self._spanned(q, weights, reach < 1e-4)
            keep = settled[live] | (turn == 0)
            curvature[live[keep]] = hessian[keep]
            if not (live := live[~(reach < 1e-4) & np.isfinite(reach)]).size:
                break
        return np.where(settled[:, None], fit, rough), curvature, settled

    @staticmethod
    def _spanned(q: Array, weights: Array, converged: Array) -> Array:
        """Whether the rows whose weights did not underflow still pin down every direction."""
        counted = weights > 1e-11 * weights.max(1, keepdims=True)
        spanned = converged.copy()
        for row in np.flatnonzero(converged & ~counted.all(1)):
            spanned[row] = np.linalg.eigvalsh((q.T * counted[row]) @ q)[0] > 1e-10
        return spanned

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        shift = stats["root"] @ (values["coef"] - stats["pilot"])
        normaliser = (stats["size"] * self.cumulant(stats["eta"] + shift @ stats["basis"])).sum()
        return stats["constant"] + (stats["score"] * shift).sum() - normaliser

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        """The pilot fit, with the free coefficients making up for any known ones."""
        fit = minimise(stats["information_root"], stats["pilot"], np.zeros(1), priors["coef"])
        return [{"coef": fit.centre}]

    def information_root(self, stats: Arrays, start: Arrays) -> Arrays:
        return {"coef": stats["information_root"]}

    def boundary_paths(self, stats: Arrays, priors: Priors) -> list[BoundaryPath]:
        root, count = stats["root"][0], len(stats["count"])
        paths = collinear_paths(priors["coef"], root)
        for row in np.flatnonzero(~stats["exists"]):
            design = stats["basis"][0].T @ root
            rises, falls = (take(stats[side], [row])[0] for side in ("rises", "falls"))
            prune = count == 1 and len(design) <= _MOST_ROWS_TO_PRUNE
            paths += ridge_paths(
                priors["coef"], design, rises, falls, self.separated, np.arange(count) == row, prune
            )
        return paths
