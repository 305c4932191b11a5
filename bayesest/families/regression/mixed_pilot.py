"""Rough group effects, which give a mixed model its starts; and the choice of how to integrate them out."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse.linalg import lsqr

from bayesest.builder.family_problem import FamilyProblem
from bayesest.builder.groups.marginal import Marginal
from bayesest.core.arrays import Array, Arrays, take
from bayesest.core.errors import DataError, listed
from bayesest.core.sample import Sample
from bayesest.families.regression.least_squares import factorise
from bayesest.inference.latent.design import Design, Factor
from bayesest.inference.latent.gaussian import GaussianIntegral, StandIn
from bayesest.inference.latent.integral import Integral
from bayesest.inference.latent.laplace import LaplaceIntegral, QuadratureIntegral
from bayesest.inference.search import inside

MAX_DENSE = 5_000
"""The most effects of all factors but the largest. Their matrix then takes 200 MB, and seconds to invert."""
_USUAL_VARIANCE = 0.5
"""That of effects on a log or a logit, where single rows say too little to guess it."""


def gaussian_noise(model: Any, sample: Sample) -> tuple[str, int] | None:
    """If exact rows are Gaussian around the predictor: the name of their spread, and its power that is the variance."""
    if model.family_name not in ("Normal", "LogNormal") or sample.bounds or len(model.equations) > 1:
        return None
    name = model.family.parameters[1].name
    return name, 1 if name == "variance" else 2


def prepared(model: Any, sample: Sample) -> tuple[FamilyProblem, Arrays, tuple[Marginal, ...]]:
    """The plain regression's problem around the rough effects, further statistics, and each member's marginal."""
    design, rows = _design(model, sample), model.rows(sample).sample
    rough = model.plain.rough_predictor(model.equations[0], rows)
    pilots = [
        _pilot(design, rows.members([i]), None if rough is None else rough[i]) for i in range(len(sample.y))
    ]
    effects, variances, units = (np.array(each) for each in zip(*pilots, strict=True))
    units = units if model.equations[0].link == "identity" and rough is not None else np.ones(len(units))
    shifts = (design.z @ effects.T).T
    plain = model.plain.problem(_around(model, rows, shifts if rough is not None else None))
    if any(prior.default for prior in plain.priors.values()):
        # Defaults must be wide enough for the groups' spread too.
        plain = replace(plain, priors=model.plain.problem(rows).priors)
    start = plain.unpack(inside(plain, plain.starts()[0]))
    groupings = [next(g for g in model.groupings if g.name == name) for name in design.names]
    shapes = {p.name: tuple(len(sample.labels[dim]) for dim in p.dims) for p in model.parameters}
    marginals = []
    for i, (shift, unit) in enumerate(zip(shifts, units, strict=True)):
        own = {name: take(x, [i]) for name, x in start.items()}
        marginals.append(
            Marginal.of(_integral(model, design, sample.members([i]), own, shift, unit), groupings, shapes)
        )
    stats = {"handle": np.array([marginal.handle for marginal in marginals])}
    for g, factor, own in zip(groupings, design.factors, design.parts(variances), strict=True):
        sizes = np.linalg.norm(factor.whitening, axis=0).clip(1e-150)
        inverse = np.linalg.inv(factor.whitening) if len(g.correlated) == g.terms else np.diag(1 / sizes)
        root = inverse * own.mean(2)[:, None] ** 0.5
        covariance = root @ root.mT
        stats[f"start {g.sd.name}"] = sd = np.sqrt(np.diagonal(covariance, 0, 1, 2))
        stats[f"start {g.corr.name}"] = (covariance / sd[:, None] / sd[:, :, None])[:, *g.pairs]
        stats[f"unit {g.name}"] = units[:, None] / sizes / np.sqrt(sample.trials[:, None])
    return plain, stats | {"coef root": _coef_root(design, rows, variances, units)}, tuple(marginals)


def _design(model: Any, sample: Sample) -> Design:
    sizes = {g.name: len(sample.labels[g.dims[0]]) * g.terms for g in model.groupings}
    if (dense := sum(sizes.values()) - max(sizes.values())) > MAX_DENSE:
        raise DataError(
            f"{listed(sorted(sizes, key=sizes.__getitem__)[:-1])} would have {dense:,} effects. The factor with "
            f"the most may have any number, but the limit for the others together is {MAX_DENSE:,}. "
            "Drop a group term, or merge levels."
        )
    factors = {
        g.name: Factor.of(sample.given[g.level][0], len(sample.labels[g.dims[0]]), sample.given[g.z][0])
        for g in model.groupings
    }
    return Design(factors)


def _pilot(design: Design, rows: Sample, rough: Array | None) -> tuple[Array, Array, float]:
    """By ridge regression on what each row says of its predictor: the effects, a variance for each, and a row's sd."""
    if rough is None:
        return np.zeros(design.size), np.full(design.size, _USUAL_VARIANCE / design.first.terms), 1.0
    root = np.sqrt(rows.frequencies[0])
    basis, z = factorise(rows.given["x"][0] * root[:, None])[0], design.z * root[:, None]
    residual = (rough - rows.given.get("offset", [0])[0]) * root
    residual = residual - basis @ (residual @ basis)
    size = np.sqrt((residual**2).sum() / rows.count[0]) or 1.0
    effects, sizes = lsqr(z, residual / size, damp=1, atol=1e-4, btol=1e-4)[0] * size, (z**2).sum(0)
    freedom = max(rows.count[0] - (sizes / (sizes + 1)).sum(), rows.count[0] / 4)
    unit = np.sqrt(((residual - z @ effects) ** 2).sum() / freedom) or size
    return effects, np.maximum(effects**2, unit**2 / (sizes + 1) / 4), unit


def _around(model: Any, rows: Sample, shifts: Array | None) -> Sample:
    """The rows with the rough effects taken out of their values. Counts keep theirs."""
    if shifts is None or model.discrete or model.circular or np.isfinite(model.support.upper):
        return rows
    bounds = {name: model.plain.detrended(end, shifts) for name, end in rows.bounds.items()}
    return replace(rows, y=model.plain.detrended(rows.y, shifts), bounds=bounds)


def _coef_root(design: Design, rows: Sample, variances: Array, units: Array) -> Array:
    """Roughly that of the coefficients' information, with the largest factor's intercepts integrated out."""
    x, level = rows.given["x"][0], design.first.level
    counts = np.bincount(level).clip(1)
    means = np.column_stack(
        [np.bincount(level, column) / counts for column in x.T] or [np.empty((len(counts), 0))]
    )
    ratio = variances[0, : design.first.levels].mean() / units[0] ** 2
    kept = x - ((1 - (1 + counts * ratio) ** -0.5)[:, None] * means)[level]
    return np.linalg.qr(kept * np.sqrt(rows.frequencies[0])[:, None], "r") / units[:, None, None]


def _integral(
    model: Any, design: Design, sample: Sample, start: Arrays, shift: Array, unit: float
) -> Integral:
    x, offset = sample.given["x"][0], sample.given.get("offset", np.zeros((1, 1)))[0]
    if noise := gaussian_noise(model, sample):
        (name, power), y, weights = noise, model.family.gaussian_scale(sample.y)[0], sample.frequencies[0]
        precisions = sample.given[name][0] ** -power if name in sample.given else np.ones(sample.rows)
        jacobian = -weights @ y if model.family_name == "LogNormal" else 0
        spread = ("", 0) if name in sample.given else noise
        return GaussianIntegral(design, x, y - offset, weights, precisions, spread, jacobian, unit)
    if model.kinked == model.main:
        noise, ones = (model.family.parameters[1].name, 2), np.ones(sample.rows)
        if noise[0] not in start:  # It varies from row to row.
            noise, ones = ("", 0), ones / unit**2
        return StandIn(design, x, sample.y[0] - offset, sample.frequencies[0], ones, noise, 0, unit)
    kind = QuadratureIntegral if design.size == design.first.levels else LaplaceIntegral
    others = {name: value for name, value in start.items() if name != "coef"}
    return kind(design, x, offset, model.rows(sample), x @ start["coef"][0] + offset + shift, others, unit)
