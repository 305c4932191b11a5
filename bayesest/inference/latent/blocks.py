"""The integral of a user's model over its effects, which fall into blocks that share no term.

One gradient moves an effect of every block at once, so the work grows with the size of the largest block.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bayesest.backends.evaluator import cholesky
from bayesest.core.arrays import Array, apply, chunks
from bayesest.core.threads import in_threads
from bayesest.inference.latent import conditional
from bayesest.inference.latent.design import by_row

type Terms = Callable[[Array, Array, Array], tuple[Array, Array, Array]]
"""From the parameters, u with the axes (point, node, effect) and a weight for each term: the terms, and their
weighted sum's gradients in u and in the parameters."""

_FOR_CURVATURE, _FOR_THIRD = 1e-4, 2e-3
"""The steps for differences: in u, and in conditional sds."""
_UNMOVED, _QUADRATIC = 1e-12, 1e-7
"""Changes, as shares, that are only rounding: in a term, and in a difference of gradients."""
_FOR_LAPLACE = 1e-9
_BLOCK = 2**19


class Blocks:
    """`probes` are a few ordinary values of the parameters, and `start` is where searches for u begin."""

    def __init__(self, terms: Terms, probes: Array, start: Array, count: int) -> None:
        self.terms, self.start, self.count = terms, start, count
        reads, rng = sparse.csr_array((len(start), count), dtype=bool), np.random.default_rng(0)
        for probe in probes[:, None]:
            u = start + rng.uniform(-0.3, 0.3, len(start))
            base, moved = self._at(probe, u[None, None])[0][0], []
            for part in chunks(len(u), count, _BLOCK):
                found = self._at(probe, u + 0.37 * np.eye(part.stop - part.start, len(u), part.start)[None])[
                    0
                ][0]
                moved.append(
                    sparse.csr_array(~np.isclose(found, base, rtol=_UNMOVED, atol=0, equal_nan=True))
                )
            reads = reads + sparse.vstack(moved)
        _, labels = connected_components(sparse.block_array([[None, reads], [reads.T, None]]), directed=False)
        own, self._block = np.unique(labels[: len(start)], return_inverse=True)
        self._term_block = np.searchsorted(own, labels[len(start) :]) * np.isin(labels[len(start) :], own)
        self._by_block = by_row(np.ones(count), self._term_block, len(own))
        order, sizes = np.argsort(self._block, kind="stable"), np.bincount(self._block)
        self._place = np.empty(len(start), dtype=int)
        self._place[order] = np.arange(len(start)) - (sizes.cumsum() - sizes).repeat(sizes)
        self.shape = len(own), int(sizes.max())
        """The number of blocks, and the size to which each is padded."""
        self.is_gaussian = False
        near, far = (
            self._expansion(probes, start + rng.uniform(-1, 1, (len(probes), len(start))))[2]
            for _ in range(2)
        )
        self.is_gaussian = np.allclose(near, far, rtol=0, atol=_QUADRATIC * np.abs(near).max())
        self.is_scalar = self.shape[1] == 1
        self.cost = (count + len(start)) * (2 * self.shape[1] + 2) * (1 if self.is_gaussian else 8)

    def _at(self, parameters: Array, u: Array, weights: Array = 1.0) -> tuple[Array, Array, Array]:
        return self.terms(parameters, u, np.broadcast_to(weights, (*u.shape[:2], self.count)))

    def _padded(self, u: Array) -> Array:
        """The last axis as (block, place)."""
        padded = np.zeros((*u.shape[:-1], *self.shape))
        padded[..., self._block, self._place] = u
        return padded

    def _unpadded(self, padded: Array) -> Array:
        return padded[..., self._block, self._place]

    def _expansion(self, parameters: Array, u: Array) -> tuple[Array, Array, Array]:
        """The log density of u, its gradient, and each block's precision."""
        size, step = self.shape[1], 1.0 if self.is_gaussian else _FOR_CURVATURE
        moves = step * (self._place == np.arange(size)[:, None])
        terms, slopes, _ = self._at(parameters, u[:, None] + np.vstack([0 * moves[:1], moves, -moves]))
        curvature = np.moveaxis(self._padded(slopes[:, 1 + size :] - slopes[:, 1 : 1 + size]), 1, 2) / (
            2 * step
        )
        return (
            terms[:, 0].sum(1) - (u**2).sum(1) / 2,
            slopes[:, 0] - u,
            np.eye(size) + (curvature + curvature.mT) / 2,
        )

    def mode(self, parameters: Array) -> tuple[Array, Array]:
        """With each block's root of the covariance there, which is triangular."""

        def step_from(u: Array, live: Array) -> conditional.Step:
            logp, slope, precision = self._expansion(parameters[live], u)
            values, vectors = np.linalg.eigh(np.nan_to_num(precision, posinf=0, neginf=0))
            scaled = apply(vectors.mT, self._padded(slope)) / np.where(values > 0, values, 1 - values)
            step = self._unpadded(apply(vectors, scaled))
            return conditional.Step(np.where(np.isnan(logp), -np.inf, logp), step, (step * slope).sum(1))

        u = np.tile(self.start, (len(parameters), 1))
        u = u if self.is_gaussian else conditional.maximize(step_from, u, _FOR_LAPLACE)
        _, slope, precision = self._expansion(parameters, u)
        lower = precision**0.5 if self.is_scalar else cholesky(precision)
        valid = np.isfinite(lower).all((2, 3), keepdims=True)
        root = (
            1 / lower if self.is_scalar else np.linalg.inv(np.where(valid, lower, np.eye(self.shape[1]))).mT
        )
        root = np.where(valid, root, np.nan)
        return u + self.solved(root, slope), root

    def solved(self, root: Array, slope: Array) -> Array:
        return self._unpadded(apply(root, apply(root.mT, self._padded(slope))))

    def directions(self, root: Array) -> Array:
        """Moves of u, with the axes (point, move, effect), whose squares add up to its covariance within blocks."""
        return self._unpadded(np.moveaxis(root, 3, 1))

    def apart(self, root: Array) -> Array:
        """Likewise, with a move for each effect, so that blocks move independently."""
        return self.directions(root)[:, self._place] * (self._block[:, None] == self._block)

    def loglik(self, parameters: Array, gradient: bool) -> tuple[Array, Array]:
        method = self._by_quadrature if self.is_scalar and not self.is_gaussian else self._by_laplace
        parts = [parameters[part] for part in chunks(len(parameters), self.cost, _BLOCK)]
        value, slope = map(
            np.concatenate, zip(*in_threads(lambda x: method(x, gradient), parts), strict=True)
        )
        return value, slope

    def _by_laplace(self, parameters: Array, gradient: bool) -> tuple[Array, Array]:
        """The log determinant changes as the second differences along the `directions` do."""
        u, root = self.mode(parameters)
        step = 1.0 if self.is_gaussian else _FOR_THIRD
        moves = step * self.directions(root)[:, : self.shape[1] * gradient]
        terms, slopes, gradients = self._at(
            parameters, u[:, None] + np.hstack([0 * u[:, None], moves, -moves])
        )
        value = terms[:, 0].sum(1) - (u**2).sum(1) / 2 + np.log(np.diagonal(root, 0, 2, 3)).sum((1, 2))
        in_u, in_parameters = ((x[:, 1:] - x[:, :1]).sum(1) / (2 * step**2) for x in (slopes, gradients))
        total = gradients[:, 0] + in_parameters
        if gradient and not self.is_gaussian:
            pull = step * self.solved(root, in_u)
            ahead, behind = self._at(parameters, u[:, None] + np.stack([pull, -pull], 1))[2].swapaxes(0, 1)
            total += (ahead - behind) / (2 * step)
        return value, total

    def _block_logps(self, parameters: Array, u: Array) -> tuple[Array, Array]:
        terms, slopes, _ = self._at(parameters, u)
        return (terms.reshape(-1, self.count) @ self._by_block).reshape(*u.shape[:2], -1), slopes

    def _by_quadrature(self, parameters: Array, gradient: bool) -> tuple[Array, Array]:
        def logp_at(nodes: Array, live: Array) -> tuple[Array, Array]:
            logps, slopes = self._block_logps(parameters[live], nodes)
            return logps[..., self._block], slopes

        (mode, root), value = self.mode(parameters), np.full(len(parameters), np.nan)
        total, effect = np.zeros(parameters.shape), np.argsort(self._block)[self._term_block]
        for live, log_integral, nodes, weights, _ in conditional.integrate(
            logp_at, mode, self.directions(root)[:, 0], gradient
        ):
            value[live] = log_integral
            if gradient:
                total[live] = self._at(parameters[live], nodes, weights[..., effect])[2].sum(1)
        return value, total

    def draw(self, parameters: Array, rng: np.random.Generator) -> Array:
        """Exact if the effects are Gaussian or scalar, which is when they are asked for."""
        mode, root = self.mode(parameters)

        def placed(white: Array) -> Array:
            return mode + self._unpadded(apply(root, white.mT))

        def logp_at(white: Array) -> Array:
            u = placed(white)
            return self._block_logps(parameters, u[:, None])[0][:, 0] - (self._padded(u) ** 2).sum(2) / 2

        white = rng.standard_normal((len(mode), *self.shape[::-1]))
        return placed(white if self.is_gaussian else conditional.corrected(logp_at, white, rng))
