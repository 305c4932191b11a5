"""Rank fits of the same data by information criteria and by leave-one-out prediction."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy import special

from bayesest.core.arrays import Array, chunks
from bayesest.core.errors import DataError, ModelError, listed, warn
from bayesest.core.options import TITLES
from bayesest.inference.density import loglik
from bayesest.learning import candidates
from bayesest.reporting import style
from bayesest.reporting.result import Page, Result
from bayesest.results.export import pointwise_loglik
from bayesest.results.family_fit import FamilyFit
from bayesest.results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_K = 0.7
"""Above this Pareto k, importance sampling cannot leave an observation out."""
_LEAST_DRAWS = 100
_CLOSE = 4
"""A lead of less deviance than this is weak evidence."""
_CRITERIA = {"aic": ("AIC", 1), "bic": ("BIC", 1), "elpd_loo": ("leave-one-out", -2)}
"""Each one's title, and the factor that makes it a deviance."""


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """Several fits of one data set, side by side.

    Attributes
    ----------
    table : DataFrame
        By model: its number of free ``parameters``; the highest ``loglik``; ``aic`` and ``bic``, for which
        lower is better; ``elpd_loo``, for which higher is, with its ``elpd_se`` and worst ``pareto_k``.
    problems : list of str
        Why an entry is NaN, or is not to be trusted.
    """

    table: pd.DataFrame
    problems: list[str]
    models: dict[Hashable, str]

    def _gaps(self) -> dict[str, Array]:
        """For each criterion that has a value, how far each model is behind the best."""
        deviances = {
            title: factor * self.table[name].to_numpy() for name, (title, factor) in _CRITERIA.items()
        }
        return {
            title: values - values[np.isfinite(values)].min()
            for title, values in deviances.items()
            if np.isfinite(values).any()
        }

    def plot(self) -> "Figure":
        """Draw how far each model is behind the best, by each criterion."""
        figure, [ax] = style.panels(1, size=(6, 1.4 + 0.45 * min(len(self.table), 30)))
        rows, gaps = np.arange(len(self.table)), self._gaps()
        for i, (title, gap) in enumerate(gaps.items()):
            ax.plot(gap, rows + style.spread(i, len(gaps)), "so^"[i], color=style.OTHERS[i], label=title)
        ax.axvline(0, color=style.LIGHT, zorder=0)
        ax.set_yticks(rows, [style.plain(label, 28) for label in self.models])
        ax.set(xlabel="deviance behind the best model (lower is better)", ylim=(len(rows) - 0.5, -0.5))
        return style.finish(figure, "Comparison of models")

    def _page(self) -> Page:
        labels = list(self.models)
        winners = []
        for title, gap in self._gaps().items():
            best, *close = (labels[i] for i in np.argsort(gap) if 0 <= gap[i] < _CLOSE)
            winners.append(
                f"Best by {title}: {best}"
                + (f", though not clearly ahead of {listed(close)}." if close else ".")
            )
        question = (
            "Which model describes these data best, allowing for its complexity? Lower AIC and BIC are "
            "better. So is a higher elpd_loo, each observation's log density as predicted from the others."
        )
        notes, models = [" ".join(winners)] if winners else [], candidates.described(self.models)
        return Page("Comparison of models", question, {"Criteria": self.table}, notes, self.problems, models)


def compare_models(fits: Mapping[Any, Fit]) -> Comparison:
    """Compare fits of the same observations by AIC, BIC and Pareto-smoothed leave-one-out.

    The first two use the ML estimate, and the last the posterior draws. Each is NaN for a fit without those.

    Parameters
    ----------
    fits : dict
        From a label to a fit.

    Returns
    -------
    Comparison
        With ``table``, whose rows are in the order given.

    Examples
    --------
    >>> counts = [1, 2, 2, 3, 3, 3, 4, 4, 5, 3]
    >>> fits = {"poisson": be.Poisson().fit(counts), "geometric": be.Geometric().fit(counts)}
    >>> be.compare_models(fits).table["aic"].round(1).to_dict()
    {'poisson': 35.5, 'geometric': 40.2}
    """
    named = candidates.labelled(fits, "fits")
    for label, fit in named.items():
        if not isinstance(fit, Fit):
            raise ModelError(
                f"{label!r} is a {type(fit).__name__}, not a fit. Pass what model.fit(data) returns."
            )
    count = _shared_count(named)
    rows, problems = [], []
    for label, fit in named.items():
        size, highest = _size_and_loglik(fit)
        rows.append(
            {
                "parameters": size,
                "loglik": highest,
                "aic": 2 * size - 2 * highest,
                "bic": np.log(count) * size - 2 * highest,
            }
            | _leave_one_out(fit)
        )
        for estimator, column, lost in (("ml", "aic", "AIC or BIC"), ("bayes", "elpd_loo", "elpd_loo")):
            if np.isnan(rows[-1][column]) and estimator in fit._settings.estimators:
                reason = fit.problems.get(estimator, f"It needs at least {_LEAST_DRAWS} draws.")
                problems.append(
                    f"Model {label} has no {lost}, which uses the {TITLES[estimator]} fit. {reason}"
                )
        if rows[-1]["pareto_k"] > _MOST_K:
            problems.append(
                f"The elpd_loo of model {label} is unreliable: an observation sways its posterior too much "
                f"(Pareto k = {rows[-1]['pareto_k']:.2f}, above {_MOST_K}). Use cross_validate, which refits."
            )
    if problems:
        warn(" ".join(problems))
    table = pd.DataFrame(rows, candidates.index_of(named))
    return Comparison(table, problems, {label: repr(fit.model) for label, fit in named.items()})


def _observations(fit: Fit) -> Array:
    """The distinct values, whether each is censored, and how often each was seen."""
    if isinstance(fit, FamilyFit):
        sample = fit._sample
        y, weights = sample.y[0].reshape(sample.rows, -1), sample.frequencies[0, :, None]
        flags = False if sample.censored is None else sample.censored[0, :, None]
    else:
        observed = fit._data_groups()["observed_data"].values()
        y, weights, flags = (
            np.concatenate([[], *(np.ravel(values) for values in observed)]),
            np.ones(1),
            False,
        )
    keys, which = np.unique((y + 1j * np.asarray(flags)).ravel(), return_inverse=True)
    return np.array([keys, np.bincount(which, np.broadcast_to(weights, y.shape).ravel())])


def _shared_count(fits: dict[Hashable, Fit]) -> float:
    """The number of observations, which must be the same ones for every fit."""
    first, *others = fits
    seen = _observations(fits[first])
    for label in others:
        if not np.array_equal(seen, _observations(fits[label])):
            raise DataError(
                f"{first!r} and {label!r} were fitted to different observations, so their likelihoods "
                "cannot be compared. Fit every model to the same rows and the same response."
            )
    families = [fit for fit in fits.values() if isinstance(fit, FamilyFit)]
    if len({fit.model.discrete for fit in families}) > 1:
        raise ModelError("Some models give probabilities and others densities, which cannot be compared.")
    return families[0].n if families else seen[1].real.sum() or np.nan


def _size_and_loglik(fit: Any) -> tuple[int, float]:
    if isinstance(fit, FamilyFit):
        problem = fit._problem
        values = problem.unpack(fit._outcome.estimates["ml"][None])
        return candidates.free_parameters(problem), float(loglik(problem, values)[0])
    size = sum(np.size(value) for value in fit.pymc_model.initial_point().values())
    return size, np.nan if np.isnan(fit._outcome.estimates["ml"]).any() else float(fit.loglik(**fit.ml))


def _pointwise(fit: Fit) -> Iterator[tuple[Array, Array]]:
    """Blocks of log-likelihoods with the axes (row, draw), and the rows' frequencies."""
    draws = fit._draws()
    if isinstance(fit, FamilyFit):
        for rows in chunks(fit._sample.rows, len(draws), 2**21):
            part = fit._sample.select(rows)
            yield pointwise_loglik(fit._problem, part, draws).T, part.frequencies[0]
    else:
        for values in fit.to_arviz()["log_likelihood"].data_vars.values():
            logs = values.to_numpy().reshape(len(draws), -1).T
            yield logs, np.ones(len(logs))


def _leave_one_out(fit: Fit) -> dict[str, float]:
    if len(fit._draws()) < _LEAST_DRAWS or not (blocks := [(*_smoothed(x), w) for x, w in _pointwise(fit)]):
        return dict.fromkeys(("elpd_loo", "elpd_se", "pareto_k"), np.nan)
    elpd, shapes, weights = map(np.concatenate, zip(*blocks, strict=True))
    with np.errstate(invalid="ignore"):
        se = np.sqrt(weights @ (elpd - np.average(elpd, weights=weights)) ** 2 / (1 - 1 / weights.sum()))
    return {"elpd_loo": weights @ elpd, "elpd_se": se, "pareto_k": np.fmax.reduce(shapes)}


def _smoothed(logs: Array) -> tuple[Array, Array]:
    """Each row's leave-one-out log density and Pareto k. Weights with few values have no tail to smooth."""
    log_weights, shapes = -logs, np.full(len(logs), np.nan)
    lowest = np.partition(logs, [0, 4], axis=1)
    with np.errstate(all="ignore"):
        if (tailed := np.isfinite(logs).all(1) & (lowest[:, 4] > lowest[:, 0])).any():
            log_weights[tailed], shapes[tailed] = array_stats.psislw(logs[tailed])
        return special.logsumexp(logs + log_weights, axis=1) - special.logsumexp(log_weights, axis=1), shapes
