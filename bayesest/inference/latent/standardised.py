"""Coordinates in which effects are nearly independent standard normals, whatever the parameters are.

The rows' likelihood is taken as Gaussian in the linear predictor, once, near the posterior's centre. Each level's
effects are then placed by their conditional mean and sd under that approximation, as in Tan (2021). It is an exact
change of variables: centred where the data are strong, non-centred where they are weak, and so free of funnels.
Factors are placed from the smallest to the largest, each with the larger ones integrated out.
"""

import numpy as np
import pytensor.tensor as pt
from scipy import sparse

from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.inference.latent import triangular
from bayesest.inference.latent.design import Design, Factor


def approximation(
    design: Design, covariances: list[Array], slope: Array, weights: Array, effects: Array, shifts: Array
) -> Arrays:
    """The inputs of `placed`, from the rows' `slope` and curvature at some `effects`.

    `shifts` is how the slope changes with each of some parameters, with the axes (row, parameter).
    """
    curvature = (design.z.T @ (design.z * weights[:, None])).tocsr()
    pulls = design.z.T @ np.column_stack([slope + weights * (design.z @ effects), shifts])
    arrays: Arrays = {}
    for i, (factor, covariance) in enumerate(zip(design.factors, covariances, strict=True)):
        size, at = factor.size, np.arange(factor.size).reshape(factor.terms, -1)
        own, cross = curvature[:size, :size], curvature[:size, size:]
        blocks = np.array([[own[a][:, b].diagonal() for b in at] for a in at])
        cells = cross.tocoo()
        arrays |= {f"blocks {i}": blocks, f"pulls {i}": pulls[:size]}
        arrays |= {f"cross {i}": cells.data, f"cross rows {i}": cells.row, f"cross columns {i}": cells.col}
        if cross.shape[1]:
            gain = _gain(factor, covariance, blocks) if i == 0 else _dense_gain(factor, covariance, own)
            weighted = (gain @ cross).T
            curvature, pulls = (
                (curvature[size:, size:] - weighted @ cross).tocsr(),
                pulls[size:] - weighted @ pulls[:size],
            )
    return arrays


def _gain(factor: Factor, covariance: Array, blocks: Array) -> sparse.csr_array:
    """The effects' conditional covariance, where it is block diagonal."""
    each = np.linalg.solve(np.eye(factor.terms) + covariance @ blocks.T, covariance).T
    return sparse.block_array(
        [[sparse.diags_array(entries) for entries in row] for row in each], format="csr"
    )


def _dense_gain(factor: Factor, covariance: Array, curvature: sparse.csr_array) -> sparse.csr_array:
    whole = np.kron(covariance, np.eye(factor.levels))
    return sparse.csr_array(np.linalg.solve(np.eye(factor.size) + whole @ curvature, whole))


def placed(
    standard: Tensor, covariances: list[Tensor], terms: list[int], moved: Tensor, inputs: Tensors
) -> tuple[list[Tensor], Tensor]:
    """Each factor's effects with the axes (term, level), and their log density in the `standard` coordinates.

    `moved` is how far the parameters of the `shifts` are from where the approximation was made.
    """
    effects: list[Tensor] = []
    logp, start = 0, 0
    for i, size in reversed(list(enumerate(terms))):
        blocks, pulls = inputs[f"blocks {i}"], inputs[f"pulls {i}"]
        pull = pulls[:, 0] + (pulls[:, 1:] * moved).sum(1)
        if effects:
            rows, columns = (inputs[f"cross {name} {i}"].astype("int64") for name in ("rows", "columns"))
            smaller = pt.concatenate([each.ravel() for each in effects])
            pull = pt.inc_subtensor(pull[rows], -inputs[f"cross {i}"] * smaller[columns])
        root = pt.linalg.cholesky(covariances[i]) if size > 1 else pt.sqrt(covariances[i])
        scaled = _times(root.T, pull.reshape((size, -1)))
        half = [_times(root.T, blocks[a]) for a in range(size)]
        whole = [_times(root.T, pt.stack([row[a] for row in half])) for a in range(size)]
        precision = triangular.cholesky(whole, size, plus=1)
        own, start = standard[start : start + pull.shape[0]].reshape((size, -1)), start + pull.shape[0]
        white = [mean + own[a] for a, mean in enumerate(triangular.forward(precision, scaled))]
        u = pt.stack(triangular.backward(precision, white))
        logp -= (u**2).sum() / 2 + sum(pt.log(precision[a][a]).sum() for a in range(size))
        effects.insert(0, _times(root, u))
    return effects, logp


def _times(matrix: Tensor, vectors: Tensor) -> Tensor:
    """A product with so short a side that a call to BLAS would cost more."""
    return (matrix[:, :, None] * vectors).sum(1)
