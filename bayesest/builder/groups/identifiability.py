"""Whether the data can tell the variances and covariances of group effects from each other, and from the noise.

Each adds a matrix of its own to the covariance of the rows. Those must be linearly independent.
"""

import itertools
from typing import Any

import numpy as np
from scipy import linalg

from bayesest.core.arrays import TINY, Array
from bayesest.core.errors import listed
from bayesest.inference.latent.design import Factor

_DEPENDENT, _INVOLVED = 1e-11, 1e-4
"""An eigenvalue of their cosines that is only rounding, and the least share that has a part in it."""


def _inner_products(one: Factor, other: Factor, weights: Array) -> Array:
    """Between the matrices that each pair of one factor's terms, and each pair of the other's, add."""
    cell = np.unique(one.level * other.levels + other.level, return_inverse=True)[1]
    sums = np.array([[np.bincount(cell, weights * a * b) for b in other.z.T] for a in one.z.T])
    return np.einsum("acj,bdj->abcd", sums, sums, optimize=True).reshape(one.terms**2, other.terms**2)


def confounded(problem: Any) -> str:
    """The reason, if some that have flat priors cannot be told apart."""
    design, weights = problem.latent.marginal.integral.design, problem.sample.frequencies[0]
    names, bases = [], []
    for g, factor in zip(problem.latent.marginal.groupings, design.factors, strict=True):
        priors = [problem.priors[g.sd.name].part(a) for a in range(g.terms)]
        flat = [(a, a) for a, prior in enumerate(priors) if prior.geometry.tail <= 1 and not prior.is_known]
        if g.correlated and problem.priors[g.corr.name].is_flat:
            flat += [(a, b) for a, b in g.pairs.T if (a, a) in flat and (b, b) in flat]
        columns = factor.whitening.T
        matrices = [np.outer(columns[a], columns[b]) + np.outer(columns[b], columns[a]) for a, b in flat]
        bases.append(np.linalg.qr(np.reshape(matrices, (len(flat), g.terms**2)).T)[0])
        names += [g.name] * len(flat)
    pairs = itertools.product(design.factors, repeat=2)
    products = [_inner_products(one, other, weights) for one, other in pairs]
    count, basis = len(design.factors), linalg.block_diag(*bases)
    gram = basis.T @ np.block([products[i * count : (i + 1) * count] for i in range(count)]) @ basis
    if noise := problem.family.free_noise(problem):
        traces = np.concatenate([((f.z.T * weights) @ f.z).ravel() for f in design.factors]) @ basis
        gram, names = np.block([[gram, traces[:, None]], [traces, weights.sum()]]), [*names, ""]
    sizes = np.sqrt(np.diag(gram)).clip(TINY)
    values, vectors = np.linalg.eigh(gram / sizes / sizes[:, None])
    involved = dict.fromkeys(
        np.array(names)[(vectors[:, values < _DEPENDENT] ** 2).sum(1) > _INVOLVED].tolist()
    )
    if not (factors := [name for name in involved if name]):
        return ""
    sds = listed(f"sd_{name}" for name in factors)
    if "" in involved:
        return (
            f"The effects of {listed(factors)} cannot be told from the noise, since each level has no more rows "
            f"than effects. Drop a group term, or give {sds} a proper prior{noise}."
        )
    return (
        f"The variances of the effects of {listed(factors)} cannot be told apart: two factors group the rows alike, "
        f"or a term hardly varies within the levels. Drop a group term, or give {sds} a proper prior."
    )
