"""Each row's residual: the randomised quantile residual of Dunn and Smyth (1996), Pearson's, or the plain one."""

import numpy as np
import pandas as pd
from scipy import special

from bayesest.builder import cells
from bayesest.builder.observation import arguments
from bayesest.builder.predictive import Predictive
from bayesest.core.arrays import Array, chunks
from bayesest.core.errors import ModelError, warn
from bayesest.core.options import choice
from bayesest.core.sample import Sample
from bayesest.results.family_record import FamilyRecord

KINDS = ("quantile", "pearson", "response")
_BLOCK = 2**20


@np.errstate(all="ignore")
def quantile_residuals(predictive: Predictive, sample: Sample, uniforms: Array) -> Array:
    """The normal deviate of each row's CDF, within its truncation. Under the model they are independent N(0, 1).

    A count or a censored row spans a range of the CDF, and `uniforms` say where in that it is put.
    """
    family, result = predictive.family, np.empty(sample.rows)
    for rows in chunks(sample.rows, predictive.draws, _BLOCK):
        part = sample.select(rows)
        ends = cells.residuals(family, arguments(family, predictive.values, part.given), part)
        odds = cells.between(ends, uniforms[rows])
        below, above = (
            special.logsumexp(special.log_expit(x), axis=0) - np.log(len(x)) for x in (odds, -odds)
        )
        result[rows] = np.where(below < above, 1, -1) * special.ndtri_exp(np.minimum(below, above))
    return result


def uniforms_for(fit: FamilyRecord, rows: int) -> Array:
    return np.random.default_rng([fit.settings.random_seed, 3]).random(rows)


def residuals(fit: FamilyRecord, kind: str, estimator: str | None) -> pd.Series:
    sample, result = fit.sample, pd.Series(np.nan, fit.table.frame.index, name=choice("kind", kind, KINDS))
    is_ordinal = "cutpoint" in sample.labels
    if sample.y.ndim > 2 or ("category" in sample.labels and not (is_ordinal and kind == "quantile")):
        raise ModelError(
            f"{fit.model.family_name} observations are not single numbers, so they have no {kind} residuals."
            + ' Use kind="quantile".' * is_ordinal
        )
    if estimator is None:
        asked = fit.settings.estimators
        estimator = next((name for name in asked if fit.predicting(name) is not None), asked[0])
    if (predictive := fit.predictive(estimator)) is None:
        fit.warn_of_no_prediction(estimator)
    elif kind == "quantile":
        result[:] = quantile_residuals(predictive, sample, uniforms_for(fit, sample.rows))
    else:
        order = fit.estimates.predictive_order[0] if estimator == "bayes" else np.inf
        if order > 1 + (kind == "pearson"):
            result[:] = _from_moments(predictive, sample, kind)
        if lacking := result.isna().sum():
            warn(
                f"{lacking:,} rows have no {kind} residual: they are censored or truncated, or their "
                'distribution lacks the moments. Use kind="quantile".'
            )
    return result


@np.errstate(all="ignore")
def _from_moments(predictive: Predictive, sample: Sample, kind: str) -> Array:
    result = np.empty(sample.rows)
    for rows in chunks(sample.rows, predictive.draws, _BLOCK):
        means, variances = np.atleast_2d(*predictive.moments(sample.select(rows).given))
        sd = np.sqrt(variances.mean(0) + means.var(0)) if kind == "pearson" else 1
        gap = sample.y[0, rows] - means.mean(0)
        result[rows] = np.where(np.isfinite(gap * sd), np.where(gap == 0, 0, gap / sd), np.nan)
    return np.where((np.equal(*sample.ends) & np.isinf(sample.window).all(0))[0], result, np.nan)
