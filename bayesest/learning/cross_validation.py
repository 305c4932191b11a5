"""Choose among models by their error on rows that they were not fitted to."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from bayesest.core.arrays import Array, chunks
from bayesest.core.errors import DataError, ModelError, listed, warn_all
from bayesest.core.foreign_options import checks_options
from bayesest.core.options import ESTIMATORS, TITLES, Seed, choice, seed_of
from bayesest.core.sample import Sample
from bayesest.core.threads import few_threads
from bayesest.data.columns import as_frame, find
from bayesest.data.reading import rows_of
from bayesest.inference.progress import progress
from bayesest.learning import candidates, splits
from bayesest.learning.fitted import Fitted
from bayesest.models.base import Model
from bayesest.reporting import style
from bayesest.reporting.result import Page, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SAME = 1e-6
"""Errors that differ by less than this share of their spread over the folds differ by rounding alone."""


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation(Result):
    """The held-out errors of several models.

    Attributes
    ----------
    table : DataFrame
        By model: its free ``parameters``, its mean ``error`` over the folds, and that mean's ``se``;
        ``error_diff``, the error less the least, and its ``error_diff_se``, paired over the folds.
    scores : DataFrame
        Each model's error in each fold.
    problems : dict
        For each model whose error is NaN, the cause and the cure.
    """

    table: pd.DataFrame
    scores: pd.DataFrame
    problems: dict[Hashable, str]
    models: dict[Hashable, Model]
    estimator: str
    measure: str
    random_seed: int

    @np.errstate(invalid="ignore")
    def _equals(self, position: int) -> Array:
        """Which models have the same error as this one in every fold."""
        scores = self.scores.to_numpy()
        own = scores[position]
        close = np.abs(scores - own) <= _SAME * (own.std() + _SAME * np.abs(own).max())
        return close.all(1) | (scores == own).all(1)

    def _leaders(self) -> tuple[Array, Array, Array]:
        """The positions of the models with the least error, of those that tie with them, and of the simplest."""
        error, se, size, gap, paired = (
            self.table[["error", "se", "parameters", "error_diff", "error_diff_se"]].to_numpy().T
        )
        if not (error < np.inf).any():
            return (np.zeros(0, dtype=int),) * 3
        least = int(np.nanargmin(error))
        best = self._equals(least)
        tied = best | (gap <= special.stdtrit(self.scores.shape[1] - 1, 0.975) * paired)
        near = best | (error <= error[least] + np.nan_to_num(se[least]))
        simple = min(np.flatnonzero(near).tolist(), key=lambda i: (size[i], error[i]))
        simplest = self._equals(simple) & (size == size[simple])
        return np.flatnonzero(best), np.flatnonzero(tied), np.flatnonzero(simplest)

    def _alone(self, positions: Array) -> Any:
        return list(self.models)[positions[0]] if len(positions) == 1 else None

    @property
    def best(self) -> Any:
        """The label of the model with the least error. None if several share it, or none has a finite one."""
        return self._alone(self._leaders()[0])

    @property
    def simplest(self) -> Any:
        """The label of the model with the fewest parameters within one standard error of the least error.

        None if several such models have the same error.
        """
        return self._alone(self._leaders()[2])

    def plot(self, *, ax: Any = None) -> "Figure":
        """Draw each model's error and standard error, and mark the best, or a tie, and the simplest."""
        return style.draw([self._draw], self._title(), ax, size=(6, 3.4))

    def _draw(self, ax: Any) -> None:
        error, se = (self.table[name].where(np.isfinite).to_numpy() for name in ("error", "se"))
        ax.errorbar(range(len(error)), error, se, **style.look(self.estimator, marker=True))
        best, tied, simplest = self._leaders()
        if best.size:
            ax.axhline(error[best[0]] + se[best[0]], color=style.GREY, linestyle=":", label="least + 1 se")
            ring = {"markersize": 12, "fillstyle": "none"}
            label = "a tie" if tied.size > 1 else "best"
            ax.plot(tied, error[tied], "o", color=style.OTHERS[0], label=label, **ring)
            if simplest.size == 1:
                ax.plot(simplest, error[simplest], "D", color=style.OTHERS[1], label="simplest", **ring)
            if np.nanmax(error) > 20 * error[best[0]] > 0:
                ax.set_yscale("log")
        ax.set_ylabel(self.measure)
        candidates.label_axis(ax, self.models)

    def _title(self) -> str:
        return f"{self.scores.shape[1]}-fold cross-validation of the {TITLES[self.estimator]} fits"

    def sentences(self) -> list[str]:
        return [f"Model {label} has no error. {reason}" for label, reason in self.problems.items()]

    def _verdicts(self) -> Iterator[str]:
        best, tied, simplest = (self.table.index[positions] for positions in self._leaders())
        if best.empty:
            yield "No model has a finite error."
        elif len(tied) == 1:
            yield f"Best: {listed(best)}."
        elif len(tied) == len(best):
            yield f"A tie: {listed(tied)} have the same error in every fold."
        else:
            yield f"A tie, by the errors paired over the folds: {listed(tied)}. The least is that of {listed(best)}."
        if len(simplest) == 1:
            yield f"Simplest within one standard error of the least: {listed(simplest)}."
        if self.estimator == "ml" and any(self._equals(i).sum() > 1 for i in range(len(self.table))):
            yield 'ML ignores priors: to compare models that differ only in those, use estimator="bayes" or "map".'

    def _page(self) -> Page:
        return Page(
            self._title(),
            "Which model best predicts rows that it was not fitted to? Less error is better.",
            {"Held-out error": self.table},
            [" ".join([f"The error is the {self.measure}.", *self._verdicts()])],
            self.sentences(),
            candidates.described(self.models),
            self.random_seed,
        )


@checks_options
def cross_validate(
    models: Mapping[Any, Any],
    data: Any = None,
    estimator: str = "ml",
    cv: Any = 10,
    *,
    groups: Any = None,
    column: Any = None,
    weights: Any = None,
    censored: Any = None,
    event: Any = None,
    left_censored: Any = None,
    interval: Any = None,
    truncated: Any = None,
    missing: str = "error",
    random_seed: Seed = None,
    progressbar: bool = True,
) -> CrossValidation:
    """Score models on held-out rows, in folds that they all share.

    The error is the mean squared error if every model is a Gaussian regression, and otherwise the
    mean negative log predictive density. A censored row counts with its probability, so with censoring
    or truncation the error is always the second.

    Parameters
    ----------
    models : dict
        From a label, such as a degree, to a model. All must describe the same observations.
    data : list, array, column or frame
        As for ``fit``, and so are all the options that are given by name.
    estimator : {"ml", "map", "bayes"}
        What predicts: a plug-in estimate, or the posterior predictive.
    cv : int, scikit-learn splitter, or (train, test) pairs of row positions
        A number gives that many shuffled folds, and the number of rows gives leave-one-out.
    groups : str or array, optional
        Each row's group, for a splitter such as ``LeaveOneGroupOut()``. A number of folds keeps each group whole.

    Returns
    -------
    CrossValidation
        With ``table``, ``best`` and ``simplest``. A model with no estimate in some fold has a NaN error.

    Examples
    --------
    >>> data = {"x": range(8), "y": [0.1, 0.9, 2.2, 2.8, 4.1, 5.0, 5.8, 7.2]}
    >>> models = {"level": be.LinearRegression("y ~ 1"), "line": be.LinearRegression("y ~ x")}
    >>> be.cross_validate(models, data, cv=4, random_seed=1).best
    'line'
    """
    named = {label: candidates.as_model(m) for label, m in candidates.labelled(models, "models").items()}
    estimator, seed = choice("estimator", estimator, ESTIMATORS), seed_of(random_seed)
    data = list(data) if isinstance(data, Iterator) else data
    options = {"censored": censored, "event": event, "left_censored": left_censored}
    options |= {"interval": interval, "truncated": truncated, "weights": weights, "missing": missing}
    frame = as_frame(rows_of(interval) if data is None and interval is not None else data)
    indexed = isinstance(data, pd.Series | pd.DataFrame) and frame.index.is_unique
    codes = splits.group_codes(frame, groups, indexed)
    apart = [find(frame, groups)] if codes is not None and np.ndim(groups) == 0 else []
    frame = frame if frame.index.is_unique else frame.reset_index(drop=True)
    tables = []
    for model in named.values():
        own = data
        if data is not None and (codes is not None or not isinstance(cv, int)):
            own = frame.drop(columns=[name for name in apart if name not in model.columns])
            own = own if indexed else dict(own.items())  # With no index to align a Series of weights with.
        tables.append(model.read(own, column=column, **options))
    samples = [model.encode(table).expanded() for model, table in zip(named.values(), tables, strict=True)]
    _require_comparable(named, samples)
    folds = splits.folds(cv, frame.index, tables[0], samples[0].y[0], codes, seed)
    incomplete = any(sample.bounds for sample in samples)
    squared = not incomplete and all(map(candidates.is_gaussian_regression, named.values()))
    scores, problems, sizes = np.full((len(named), len(folds)), np.nan), {}, []
    widest = max((len(labels) for sample in samples for labels in sample.labels.values()), default=1)
    with progress("Cross-validating", scores.size, progressbar) as bar, few_threads(widest):
        for row, ((label, model), sample) in enumerate(zip(named.items(), samples, strict=True)):
            sizes.append(model.problem(sample).dimension)
            rng = np.random.default_rng(seed)
            for positions, training in _training_sets(model, sample, folds):
                fitted = Fitted.of(model.problem(training), estimator, rng, needs_draws=incomplete)
                for member, fold in enumerate(positions):
                    new = sample.select(folds[fold].held_out)
                    if reason := fitted.reasons[member]:
                        problems[label] = f"A fold has no {TITLES[estimator]} estimate. {reason}"
                    elif squared:
                        scores[row, fold] = np.mean((fitted.curves(new) - new.y) ** 2)
                    else:
                        scores[row, fold] = -fitted.logpdf(member, new).mean()
                bar.update(len(positions))
    index = candidates.index_of(named)
    errors = candidates.mean_and_error(scores)
    with np.errstate(invalid="ignore"):
        paired = candidates.mean_and_error(scores - scores[np.argsort(errors["error"])[0]])
    widening = np.sqrt(splits.reuse(folds))
    errors["se"] *= widening
    errors |= {"error_diff": paired["error"], "error_diff_se": widening * paired["se"]}
    result = CrossValidation(
        pd.DataFrame({"parameters": sizes} | errors, index),
        pd.DataFrame(scores, index).rename_axis(columns="fold"),
        problems,
        named,
        estimator,
        "mean squared error" if squared else "mean negative log density",
        seed,
    )
    warn_all(result.sentences())
    return result


def _require_comparable(models: dict[Hashable, Model], samples: list[Sample]) -> None:
    first = next(iter(models))
    for (label, model), sample in zip(models.items(), samples, strict=True):
        if not np.array_equal(sample.y, samples[0].y):
            raise DataError(
                f"Models {first!r} and {label!r} describe different observations, so their errors cannot be "
                "compared. Give them the same response, and drop incomplete rows beforehand."
            )
        if model.discrete != models[first].discrete:
            raise ModelError(
                f"Of models {first!r} and {label!r}, one gives probabilities and the other densities, "
                "which cannot be compared."
            )


def _training_sets(model: Model, sample: Sample, folds: list[splits.Fold]) -> Iterator[tuple[Array, Sample]]:
    """Folds of one size go together, unless each has its own design."""
    sizes = np.array([len(fold.left_out) for fold in folds])
    for alike in (np.flatnonzero(sizes == size) for size in pd.unique(sizes)):
        for part in chunks(len(alike), 2**20 if model.conditional else sample.y.size, 2**20):
            index = np.array([np.delete(np.arange(sample.rows), folds[i].left_out) for i in alike[part]])
            yield alike[part], sample.gathered(index)
