"""A grouping factor's covariance as sds and correlations, and the coordinates in which those are searched."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayesest.core.arrays import Array, Arrays, Tensor
from bayesest.core.parameter import CORRELATION, POSITIVE, Parameter
from bayesest.inference.graph import JointTransform
from bayesest.inference.latent.triangular import cholesky
from bayesest.priors.correlation import JITTER, from_partials, matrix_of, pairs_of

_LEAST_VARIANCE = 1e-100
"""Keeps an sd's gradient, and a correlation, defined where the sd is 0."""


@dataclass(frozen=True)
class Grouping:
    """The names of what belongs to one grouping factor and, once the data have said, its shape."""

    name: str
    terms: int = 0
    correlated: tuple[int, ...] = ()
    """The terms that are correlated with each other."""

    @property
    def sd(self) -> Parameter:
        return Parameter(f"sd_{self.name}", POSITIVE, (f"{self.name}_term",), endpoints=(0,))

    @property
    def corr(self) -> Parameter:
        return Parameter(f"corr_{self.name}", CORRELATION, (f"{self.name}_pair",), endpoints=(-1, 1))

    @property
    def effects(self) -> str:
        return f"effects_{self.name}"

    @property
    def dims(self) -> tuple[str, str]:
        """Those of its effects."""
        return f"{self.name}_level", f"{self.name}_term"

    @property
    def level(self) -> str:
        """The key, among what the rows are given, of their levels: from 0, or -1 for a new one."""
        return f"level_{self.name}"

    @property
    def z(self) -> str:
        """Likewise, of their terms."""
        return f"z_{self.name}"

    @property
    def pairs(self) -> Array:
        return np.array(self.correlated, dtype=int)[np.array(np.triu_indices(len(self.correlated), 1))]

    def correlation(self, values: Any) -> Any:
        if not self.correlated:
            return np.eye(self.terms)
        return matrix_of(values[self.corr.name], self.pairs, self.terms)

    def covariance(self, values: Any) -> Any:
        """From arrays with any leading axes, or from tensors."""
        sd = values[self.sd.name]
        return sd[..., :, None] * sd[..., None, :] * self.correlation(values)

    def gradients(self, values: Arrays, in_covariance: Array) -> Arrays:
        sd, (a, b) = values[self.sd.name], self.pairs
        return {
            self.sd.name: 2 * (in_covariance * self.correlation(values) * sd[:, None]).sum(2),
            self.corr.name: 2 * in_covariance[:, a, b] * sd[:, a] * sd[:, b],
        }


def _tangents(correlations: Tensor, pairs: Array) -> Tensor:
    """Each partial correlation over the root of 1 less its square."""
    root = cholesky(matrix_of(correlations, pairs, size := pairs.max() + 1), size, JITTER)
    return pt.stack([root[b][a] / pt.sqrt(sum(x**2 for x in root[b][a + 1 :])) for a, b in pairs.T])


class PartialCorrelations(Transform):
    """Correlations as the inverse hyperbolic tangents of their partial correlations."""

    name, ndim_supp = "partial", 1

    def __init__(self, count: int) -> None:
        self.pairs = pairs_of(count)

    def forward(self, value: Tensor, *_: Tensor) -> Tensor:
        return pt.arcsinh(_tangents(value, self.pairs))

    def backward(self, value: Tensor, *_: Tensor) -> Tensor:
        return pt.stack(from_partials(pt.tanh(value), 1 / pt.cosh(value), self.pairs))

    def log_jac_det(self, value: Tensor, *_: Tensor) -> Tensor:
        return -((self.pairs.max() + 1 - self.pairs[0]) * pt.log(pt.cosh(value))).sum()


def as_angles(correlations: Tensor) -> JointTransform:
    """For modes: each partial correlation is a sine, so that 1 and -1 are ordinary points."""
    angles, pairs = correlations.type(), pairs_of(correlations.type.shape[0])
    backward = pt.stack(from_partials(pt.sin(angles), pt.cos(angles), pairs))
    return JointTransform(angles, backward, pt.constant(0.0), pt.arctan(_tangents(correlations, pairs)))


def as_cholesky(grouping: Grouping, values: dict[str, Tensor]) -> dict[str, JointTransform]:
    """For modes under flat priors: a Cholesky factor with entries of either sign, as lme4 has it.

    The likelihood is smooth in those, and a singular covariance is an ordinary point at which it may have its maximum.
    """
    size, (a, b), sd, corr = grouping.terms, grouping.pairs, grouping.sd.name, grouping.corr.name
    identity, diagonal, below = np.eye(size), pt.tensor(shape=(size,)), pt.tensor(shape=(len(a),))
    root = identity * diagonal
    if grouping.correlated:
        root += (below[:, None, None] * (identity[b, :, None] * identity[a, None])).sum(0)
    sds = pt.sqrt((root**2).sum(1) + _LEAST_VARIANCE)
    own = cholesky(grouping.correlation(values), size, JITTER)
    entries = [
        values[sd][i] * own[i][j] for i, j in (*((i, i) for i in range(size)), *zip(b, a, strict=True))
    ]
    found = {sd: JointTransform(diagonal, sds, pt.constant(0.0), pt.stack(entries[:size]))}
    if grouping.correlated:
        unit = root / sds[:, None]
        correlations = ((identity[a] @ unit) * (identity[b] @ unit)).sum(1)
        found[corr] = JointTransform(below, correlations, pt.constant(0.0), pt.stack(entries[size:]))
    return found
