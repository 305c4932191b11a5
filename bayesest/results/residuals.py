"""Each row's residual: the randomised quantile residual of Dunn and Smyth (1996), Pearson's, or the plain one."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayesest.builder.family import Family
from bayesest.builder.observation import arguments, log_of
from bayesest.builder.predictive import Predictive
from bayesest.core.arrays import Array, Arrays, chunks
from bayesest.core.errors import ModelError, warn
from bayesest.core.options import choice
from bayesest.core.sample import Sample
from bayesest.results.family_record import FamilyRecord

KINDS = ("quantile", "pearson", "response")
_BLOCK = 2**20


class _Cut(NamedTuple):
    """The log probabilities on the two sides of a point. Each keeps its digits where the other rounds to 0."""

    below: Array
    above: Array

    def up_to(self, other: "_Cut") -> Array:
        """The log probability between this cut and a higher one."""
        whole = np.minimum(self.above, other.below)
        beyond = np.where(self.above < other.below, other.above, self.below)
        return np.where(np.isneginf(whole), whole, whole + np.log(-np.expm1(np.minimum(beyond - whole, 0))))


def _cut(family: Family, args: Arrays, x: Array, sample: Sample, before: bool) -> _Cut:
    """Just `before` each row's `x`, or just after it."""
    least, most = family.ends(sample.given)
    outside, open_cut = (x <= least, _Cut(-np.inf, 0)) if before else (x >= most, _Cut(0, -np.inf))
    at = np.where(outside, sample.y, x - (before and family.discrete))
    return _Cut(
        np.where(outside, open_cut.below, log_of("cdf", family, args, at)),
        np.where(outside, open_cut.above, log_of("survival", family, args, at)),
    )


def _ends(family: Family, args: Arrays, ends: tuple[Array, Array], sample: Sample) -> tuple[_Cut, _Cut]:
    return _cut(family, args, ends[0], sample, True), _cut(family, args, ends[1], sample, False)


@np.errstate(all="ignore")
def quantile_residuals(predictive: Predictive, sample: Sample, uniforms: Array) -> Array:
    """The normal deviate of each row's CDF, within its truncation. Under the model they are independent N(0, 1).

    A count or a censored row spans a range of the CDF, and `uniforms` say where in that it is put.
    """
    family, result = predictive.family, np.empty(sample.rows)
    for rows in chunks(sample.rows, predictive.draws, _BLOCK):
        part, share = sample.select(rows), uniforms[rows]
        args = arguments(family, predictive.values, part.given)
        sides = zip(*_ends(family, args, part.ends, part), strict=True)
        cut = _Cut(*(np.logaddexp(low + np.log1p(-share), high + np.log(share)) for low, high in sides))
        if part.is_truncated:
            start, stop = _ends(family, args, part.window, part)
            cut = _Cut(start.up_to(cut) - start.up_to(stop), cut.up_to(stop) - start.up_to(stop))
        below, above = (special.logsumexp(logs, axis=0) - np.log(len(logs)) for logs in cut)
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
