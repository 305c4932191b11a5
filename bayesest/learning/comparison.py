"""Rank models of the same data by information criteria and by leave-one-out prediction."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array
from bayesest.core.errors import DataError, ModelError, listed, warn
from bayesest.core.options import TITLES, seed_of
from bayesest.inference.progress import clock
from bayesest.learning import candidates, evidence
from bayesest.learning.comparison_result import TEST_COLUMNS, Comparison
from bayesest.learning.nesting import ratio_tests
from bayesest.learning.pointwise import Pointwise
from bayesest.learning.row_scores import LEAST_DRAWS, row_scores
from bayesest.learning.same_data import potentials_of, shared_count
from bayesest.models.custom import WrappedModel
from bayesest.results.fit import Fit

_ROUNDING = 1e-13
"""A difference below this share of a total comes from the order of its sum, and is shown as 0."""
_MOST_K = 0.7
"""Above this Pareto k, importance sampling cannot leave an observation out."""
_DECIMALS = 6
"""Criteria that agree to this many decimals, as for models that differ only in their priors, are sorted as equal."""


def compare_models(models: Any = None, data: Any = None, *, fits: Any = None, **options: Any) -> Comparison:
    """Compare models of the same data by AIC, BIC, leave-one-out, evidence and, if nested, the likelihood ratio.

    Leave-one-out uses the posterior draws, and the others the ML estimate. Each is NaN for a fit without those.
    The evidence needs proper priors. A model may have no unknowns.

    Parameters
    ----------
    models : list or dict
        Models, as objects or text; or, with no `data`, fits or wrapped PyMC models. A dict gives their labels.
    data : list, array, column or frame, optional
        What to fit the models to. One that cannot take these data gets a row of NaN, and the reason.
    fits : list or dict, optional
        Another name for `models`.
    **options
        Passed to each model's ``fit``.

    Returns
    -------
    Comparison
        With ``table`` and ``fits``. Models come best first, and fits in the order given.

    Examples
    --------
    >>> counts = [1, 2, 2, 3, 3, 3, 4, 4, 5, 3]
    >>> be.compare_models([be.Geometric(), be.Poisson()], counts).table["aic"].round(1).to_dict()
    {'Poisson': 35.5, 'Geometric': 40.2}
    """
    named = _labelled(fits if models is None else models, data is not None or "interval" in options)
    to_fit = not all(isinstance(item, Fit) for item in named.values())
    if options and not to_fit:
        raise ModelError(f"These are already fits, so {listed(options)} cannot apply. Pass models and data.")
    found, problems = _fitted(named, data, options)
    with clock("Comparing", all(fit.record.settings.progressbar for fit in found.values())):
        table = _criteria(found)
    grouped = any(fit.record.likelihood.latent for fit in found.values())
    sharing: dict[str, list[Hashable]] = {}
    for i, label in enumerate(found):
        for lack in _problems(found[label], table.iloc[i], grouped):
            sharing.setdefault(lack, []).append(label)
    problems += [
        f"Models {listed(labels)} have {lack}" if len(labels) > 1 else f"Model {labels[0]} has {lack}"
        for lack, labels in sharing.items()
    ]
    if swayed := listed(table.index[table["pareto_k"] > _MOST_K]):
        problems.append(
            f"The elpd_loo of {swayed} is unreliable: an observation sways the posterior too much "
            f"(Pareto k is above {_MOST_K}). Use cross_validate, which refits."
        )
    if to_fit:
        table = table.iloc[_best_first(table)]
        found = {label: found[label] for label in table.index}
    table[evidence.COLUMNS] = evidence.weighed(found).to_numpy()
    tests = ratio_tests({label: fit.record for label, fit in found.items()})
    rows = [(test.lr, test.df, test.p) for test in tests.values()]
    table = table.join(pd.DataFrame(rows, candidates.index_of(tests), TEST_COLUMNS, float))
    if problems:
        warn(" ".join(problems))
    texts = {label: repr(_model_of(named[label])) for label in found | named}
    return Comparison(table.reindex(candidates.index_of(texts)), problems, texts, found, tests)


def _model_of(item: Any) -> Any:
    return item.model if isinstance(item, Fit) else item


def _labelled(items: Any, has_data: bool) -> dict[Hashable, Any]:
    """The models or fits by label."""
    if not isinstance(items, Mapping | list | tuple) or not items:
        raise ModelError(
            "Give a list or a dict of models, as in compare_models([be.Gamma(), be.Weibull()], data)."
        )
    named = candidates.labelled(items, "models")
    for label, item in named.items():
        if not has_data and not isinstance(item, Fit | WrappedModel):
            raise ModelError(
                f"{label!r} is a {type(item).__name__}, not a fit. Pass the data too, or what model.fit(data) returns."
            )
        if has_data and isinstance(item, Fit | WrappedModel):
            raise ModelError(
                f"{_model_of(item)} has its own data. Fit the others too, and leave the data out."
            )
        named[label] = candidates.as_model(item) if has_data else item
    if isinstance(items, Mapping):
        return named
    return dict(zip(candidates.names_of([*map(_model_of, named.values())]), named.values(), strict=True))


def _fitted(
    named: dict[Hashable, Any], data: Any, options: dict[str, Any]
) -> tuple[dict[Hashable, Fit], list[str]]:
    """The fits, all under one seed, and the reason for each that is missing."""
    options = options | {"random_seed": seed_of(options.get("random_seed"))}
    fits, errors = {}, {}
    for label, item in named.items():
        try:
            fits[label] = item if isinstance(item, Fit) else evidence.fit_any(item, data, options)
        except (DataError, ModelError) as error:
            errors[label] = error
    reasons = [f"Model {label} could not be fitted. {error}" for label, error in errors.items()]
    if not fits:
        first = next(iter(errors.values()))
        raise first if len({*map(str, errors.values())}) == 1 else type(first)(" ".join(reasons))
    return fits, reasons


def _criteria(fits: dict[Hashable, Fit]) -> pd.DataFrame:
    count = shared_count(fits)
    table = pd.DataFrame(
        [(fit.record.likelihood.dimension, fit.loglik(), fit.aic) for fit in fits.values()],
        candidates.index_of(fits),
        ["parameters", "loglik", "aic"],
    )
    at_ml, loos = zip(*map(row_scores, fits.values()), strict=True)
    table["aic_diff"], errors = _behind_best(table["aic"].to_numpy(), at_ml)
    table["aic_diff_se"] = 2 * errors
    table["bic"] = np.log(count) * table["parameters"] - 2 * table["loglik"]
    table[["elpd_loo", "elpd_se", "pareto_k"]] = [
        (loo.total, loo.se, loo.pareto_k) if loo else (np.nan,) * 3 for loo in loos
    ]
    gaps, errors = _behind_best(-table["elpd_loo"].to_numpy(), loos)
    return table.assign(elpd_diff=0 - gaps, elpd_diff_se=errors)


def _behind_best(losses: Array, scores: tuple[Pointwise | None, ...]) -> tuple[Array, Array]:
    """Each loss less the lowest, and the paired standard error of the difference in total log density."""
    if not np.isfinite(losses).any():
        return np.full(len(losses), np.nan), np.full(len(losses), np.nan)
    first = np.where(np.isfinite(losses), losses, np.inf).argmin()
    best = scores[first]
    errors = [rows.paired_se(best) if rows and best else np.nan for rows in scores]
    both = np.array([losses - losses[first], errors])
    gaps, paired = np.where(both < _ROUNDING * abs(losses[first]), 0, both)
    return gaps, paired


def _best_first(table: pd.DataFrame) -> Array:
    """By AIC and then leave-one-out, or the other way round if only that has a value for every model."""
    aic, loo = table["aic"].replace(-np.inf, np.nan).round(_DECIMALS), -table["elpd_loo"]
    return np.lexsort([aic, loo] if aic.hasnans and not loo.hasnans else [loo, aic])


def _problems(fit: Fit, row: pd.Series, grouped: bool) -> Iterator[str]:
    """What a fit's row lacks, and why. With `grouped` rows AIC has no paired error."""
    if potentials := potentials_of(fit):
        yield (
            f"no BIC or elpd_loo: part of its likelihood is in {listed(potentials)}, and a "
            "pm.Potential has no rows to count, to leave out or to match with another model's. Write it as "
            "an observed variable, as with pm.Censored, or name it as a prior in from_pymc's potentials=."
        )
    for estimator, column, lost in (("ml", "aic", "AIC or BIC"), ("bayes", "elpd_loo", "elpd_loo")):
        asked = estimator in fit.record.settings.estimators
        if np.isnan(row[column]) and asked and not (potentials and estimator == "bayes"):
            reason = fit.record.estimates.problems().get(estimator, f"It needs at least {LEAST_DRAWS} draws.")
            yield f"no {lost}, which uses the {TITLES[estimator]} fit. {reason}"
    errors = {"aic_diff_se": np.nan if grouped else row["aic"], "elpd_diff_se": row["elpd_se"]}
    unpaired = [name for name, own in errors.items() if np.isfinite(own) and np.isnan(row[name])]
    if unpaired and not potentials:
        yield (
            f"no {' or '.join(unpaired)}: its rows cannot be matched with the best model's. "
            "Fit both to the same rows in the same order."
        )
