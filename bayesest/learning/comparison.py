"""Rank fits of the same data by information criteria and by leave-one-out prediction."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array, chunks
from bayesest.core.errors import DataError, ModelError, listed, warn
from bayesest.core.options import TITLES
from bayesest.learning import candidates
from bayesest.learning.leave_one_out import LeaveOneOut, smoothed
from bayesest.reporting import style
from bayesest.reporting.result import Page, Result
from bayesest.results.export import pointwise_loglik
from bayesest.results.family_record import FamilyRecord
from bayesest.results.fit import Fit
from bayesest.results.model_record import ModelRecord

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_K = 0.7
"""Above this Pareto k, importance sampling cannot leave an observation out."""
_LEAST_DRAWS = 100
_CLOSE = 4
"""A lead of less deviance than this is weak evidence."""
_ERRORS = 2
"""So is a lead of fewer standard errors than this."""
_CRITERIA = {"aic": ("AIC", 1), "bic": ("BIC", 1), "elpd_loo": ("leave-one-out", -2)}
"""Each one's title, and the factor that makes it a deviance."""


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """Several fits of one data set, side by side.

    Attributes
    ----------
    table : DataFrame
        By model: its number of free ``parameters``; the highest ``loglik``; ``aic`` and ``bic``, for which
        lower is better; ``elpd_loo``, for which higher is, with its ``elpd_se`` and worst ``pareto_k``;
        ``elpd_diff``, the elpd_loo less the highest, with its paired error ``elpd_diff_se``.
    problems : list of str
        Why an entry is NaN, or is not to be trusted.
    """

    table: pd.DataFrame
    problems: list[str]
    models: dict[Hashable, str]

    def _standings(self) -> Iterator[tuple[str, Array, Array, Array]]:
        """For each criterion with a value: its title, the deviances behind the best, their margins, the leaders."""
        for name, (title, factor) in _CRITERIA.items():
            deviances = factor * self.table[name].to_numpy()
            if not (finite := np.isfinite(deviances)).any():
                continue
            gaps, margins = deviances - deviances[finite].min(), np.zeros(len(finite))
            if name == "elpd_loo":  # A paired error is at most the sum of the two models' own.
                own = self.table["elpd_se"]
                paired = self.table["elpd_diff_se"].fillna(own + own[gaps == 0].max())
                margins = _ERRORS * abs(factor) * paired.to_numpy()
            yield title, gaps, margins, finite & (gaps < np.fmax(margins, _CLOSE))

    def plot(self) -> "Figure":
        """Draw how far each model is behind the best, by each criterion. Models that tie for best are hollow."""
        figure, [ax] = style.panels(1, size=(6, 1.4 + 0.45 * min(len(self.table), 30)))
        standings = list(self._standings())
        for i, (title, gaps, margins, leaders) in enumerate(standings):
            rows, colour = np.arange(len(gaps)) + style.spread(i, len(standings)), style.OTHERS[i]
            ax.plot(gaps, rows, "so^"[i], color=colour, label=title)
            if margins.any():
                label = f"{_ERRORS} paired errors"
                ax.hlines(rows, gaps - margins, gaps + margins, colour, linewidth=1, label=label)
            if leaders.sum() > 1:
                ax.plot(gaps[leaders], rows[leaders], "so^"[i], color=colour, markerfacecolor="white")
                ax.plot([], [], "o", color=style.GREY, markerfacecolor="white", label="a tie for best")
        ax.axvline(0, color=style.LIGHT, zorder=0)
        ax.set_yticks(range(len(self.table)), [style.plain(label, 28) for label in self.models])
        ax.set(xlabel="deviance behind the best model (lower is better)", ylim=(len(self.table) - 0.5, -0.5))
        return style.finish(figure, "Comparison of models")

    def _page(self) -> Page:
        winners = [
            f"{'A tie' if leaders.sum() > 1 else 'Best'} by {title}: {listed(self.table.index[leaders])}."
            for title, _, _, leaders in self._standings()
        ]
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
    loos = {label: loo for label, fit in named.items() if (loo := _leave_one_out(fit))}
    best = max(loos.values(), key=lambda loo: np.nan_to_num(loo.total, nan=-np.inf), default=None)
    rows, problems = [], []
    for label, fit in named.items():
        size, highest = fit.record.require_problem().dimension, fit.loglik()
        rows.append(
            {
                "parameters": size,
                "loglik": highest,
                "aic": fit.aic,
                "bic": np.log(count) * size - 2 * highest,
            }
            | _elpd_columns(loos.get(label), best)
        )
        if potentials := _potentials(fit):
            problems.append(
                f"Model {label} has no BIC or elpd_loo: part of its likelihood is in {listed(potentials)}, and a "
                "pm.Potential has no rows to count, to leave out or to match with another model's. Write it as "
                "an observed variable, as with pm.Censored, or name it as a prior in from_pymc's potentials=."
            )
        for estimator, column, lost in (("ml", "aic", "AIC or BIC"), ("bayes", "elpd_loo", "elpd_loo")):
            if (
                np.isnan(rows[-1][column])
                and estimator in fit.record.settings.estimators
                and not (potentials and estimator == "bayes")
            ):
                reason = fit.record.estimates.problems().get(
                    estimator, f"It needs at least {_LEAST_DRAWS} draws."
                )
                problems.append(
                    f"Model {label} has no {lost}, which uses the {TITLES[estimator]} fit. {reason}"
                )
        if rows[-1]["pareto_k"] > _MOST_K:
            problems.append(
                f"The elpd_loo of model {label} is unreliable: an observation sways its posterior too much "
                f"(Pareto k = {rows[-1]['pareto_k']:.2f}, above {_MOST_K}). Use cross_validate, which refits."
            )
        if np.isfinite(rows[-1]["elpd_se"]) and np.isnan(rows[-1]["elpd_diff_se"]):
            problems.append(
                f"Model {label} has no elpd_diff_se: its rows cannot be matched with the best model's. "
                "Fit both to the same rows in the same order."
            )
    if problems:
        warn(" ".join(problems))
    table = pd.DataFrame(rows, candidates.index_of(named))
    return Comparison(table, problems, {label: repr(fit.model) for label, fit in named.items()})


def _observations(fit: Fit) -> Array:
    """The distinct values, whether each is censored, and how often each was seen."""
    if isinstance(fit.record, FamilyRecord):
        sample = fit.record.sample
        y, weights = sample.y[0].reshape(sample.rows, -1), sample.frequencies[0, :, None]
        flags = False if sample.censored is None else sample.censored[0, :, None]
    else:
        assert isinstance(fit.record, ModelRecord)
        observed = fit.record.require_problem().observed
        y, weights = fit.record.problem.observations, np.ones(1)
        flags = np.concatenate([[], *(np.ravel(fit.record.censoring(name)[0]) for name in observed)])
    keys, which = np.unique((y + 1j * np.asarray(flags)).ravel(), return_inverse=True)
    return np.array([keys, np.bincount(which, np.broadcast_to(weights, y.shape).ravel())])


def _shared_count(fits: dict[Hashable, Fit]) -> float:
    """BIC's sample size. The observations must be the same ones for every fit."""
    first, *others = fits
    hidden = {label: names for label, fit in fits.items() if (names := _potentials(fit, with_data=True))}
    if 0 < len(hidden) < len(fits):
        label, names = next(iter(hidden.items()))
        raise ModelError(
            f"{label!r} has data in {listed(names)}, and a pm.Potential has no rows to match with the other "
            "models'. Write it as an observed variable, as with pm.Censored."
        )
    seen = _observations(fits[first])
    for label in others:
        if not np.array_equal(seen, _observations(fits[label])):
            raise DataError(
                f"{first!r} and {label!r} were fitted to different observations, so their likelihoods "
                "cannot be compared. Fit every model to the same rows and the same response."
            )
    families = [fit for fit in fits.values() if isinstance(fit.record, FamilyRecord)]
    if len({kinds for fit in fits.values() if (kinds := _discreteness(fit))}) > 1:
        raise ModelError("Some models give probabilities and others densities, which cannot be compared.")
    trials, rows = np.transpose([fit.record.sizes() for fit in families or fits.values()])
    # Where only some models see trials in the counts, one size must serve for all.
    return (trials[0] if np.ptp(trials) == 0 else rows[0]) or np.nan


def _discreteness(fit: Fit) -> frozenset[bool]:
    """Whether each observed variable is discrete."""
    if isinstance(fit.record, FamilyRecord):
        return frozenset([fit.model.discrete])
    return frozenset("float" not in rv.dtype for rv in fit.record.problem.model.observed_RVs)


def _potentials(fit: Fit, with_data: bool = False) -> list[str]:
    names = fit.record.potentials if isinstance(fit.record, ModelRecord) else []
    return [name for name in names if not (with_data and name in fit.record.problem.ambiguous)]


def _leave_one_out(fit: Fit) -> LeaveOneOut | None:
    if len(draws := fit.record.draws()) < _LEAST_DRAWS or _potentials(fit):
        return None
    if isinstance(fit.record, FamilyRecord):
        sample = fit.record.sample.select(fit.record.sample.frequencies[0] > 0)
        parts = map(sample.select, chunks(sample.rows, len(draws), 2**21))
        blocks = [smoothed(pointwise_loglik(fit.record.problem, part, draws).T) for part in parts]
        keys = {"y": _row_keys(sample.y[0], sample.rows)}
        if sample.censored is not None:
            keys["censored"] = sample.censored[0]
        for name, array in sample.given.items():
            if name == "x":
                terms = fit.model.inputs if fit.model.curved else sample.labels["term"]
                keys |= {f"x[{term}]": column for term, column in zip(terms, array[0].T, strict=False)}
            else:
                keys[name] = array[0]
        weights = sample.frequencies[0]
    else:
        assert isinstance(fit.record, ModelRecord)
        observed = fit.record.problem.observed
        logs = {name: fit.record.pointwise_loglik(name) for name in observed}
        blocks = [smoothed(x) for x in logs.values()]
        seen = [_row_keys(observed[name], len(x)) for name, x in logs.items()]
        keys = {"y": np.concatenate(seen)}
        weights = np.ones(len(keys["y"]))
    elpd, shapes = map(np.concatenate, zip(*blocks, strict=True))
    return LeaveOneOut(elpd, shapes, weights, pd.DataFrame(keys))


def _row_keys(y: Array, rows: int) -> Array:
    """One number for each observation, which may be a vector."""
    frame = pd.DataFrame(np.asarray(y, dtype=float).reshape(rows, -1))
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()


@np.errstate(invalid="ignore")
def _elpd_columns(loo: LeaveOneOut | None, best: LeaveOneOut | None) -> dict[str, float]:
    names = ("elpd_loo", "elpd_se", "pareto_k", "elpd_diff", "elpd_diff_se")
    if loo is None or best is None:
        return dict.fromkeys(names, np.nan)
    values = loo.total, loo.se, np.fmax.reduce(loo.pareto_k), loo.total - best.total, loo.paired_se(best)
    return dict(zip(names, values, strict=True))
