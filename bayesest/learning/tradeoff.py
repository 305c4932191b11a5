"""Split the error of regression models into squared bias, variance and noise, by simulation."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesest.core import options
from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError, warn_all
from bayesest.core.sample import Sample
from bayesest.core.threads import few_threads
from bayesest.data.columns import as_frame, numbers
from bayesest.inference.progress import progress
from bayesest.learning import candidates
from bayesest.learning.fitted import Fitted
from bayesest.models.base import Model
from bayesest.priors.special import numeric
from bayesest.reporting import style
from bayesest.reporting.result import Page, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BLOCKS = 50
"""Replicates in one block share their bootstrap rows, so that one factorisation serves them all."""
_PARTS = {"bias2": "squared bias", "variance": "variance", "noise": "noise", "error": "error"}


@dataclass(frozen=True, repr=False, eq=False)
class Tradeoff(Result):
    """Where each model's error comes from.

    Attributes
    ----------
    table : DataFrame
        Indexed by model, with a row for each ``estimator``: ``bias2``, ``variance`` and ``noise``, their sum
        ``error`` with its ``error_mcse``, and how many fits ``failed`` and were left out.
    """

    table: pd.DataFrame
    problems: list[str]
    models: dict[Hashable, Model]
    reps: int
    average: int
    random_seed: int

    def plot(self, *, ax: Any = None) -> "Figure":
        """Draw the error and its parts against the model, with a panel for each estimator."""
        groups = self.table.groupby("estimator", sort=False)
        drawings = [partial(self._draw, estimator=estimator, rows=rows) for estimator, rows in groups]
        return style.draw(drawings, self._title(), ax, size=(4, 3.3))

    def _draw(self, ax: Any, estimator: str, rows: pd.DataFrame) -> None:
        looks = ("s--", "^-.", ":", "o-"), (*style.OTHERS[:2], style.GREY, "black")
        top, least = self.table["error"].max(), self.table["error"].min()
        for (part, name), line, colour in zip(_PARTS.items(), *looks, strict=True):
            ax.plot(rows[part].to_numpy(), line, color=colour, markersize=4.5, label=name)
        if top > 20 * least > 0:
            ax.set(yscale="log", ylim=(max(least / 300, top / 1e12), 2 * top))
        elif top > 0:
            ax.set_ylim(0, 1.05 * top)
        ax.set_title(options.TITLES[estimator], fontsize=10)
        ax.set_ylabel("mean squared error")
        candidates.label_axis(ax, self.models)

    def _title(self) -> str:
        bagged = f", {self.average} fits averaged" if self.average > 1 else ""
        return f"Bias and variance over {self.reps:,} data sets{bagged}"

    def _page(self) -> Page:
        question = (
            "Why does each model miss a new observation? Squared bias is how far its average fit lies from "
            "the truth, variance is how much the fit changes between data sets, and noise is what no model "
            "can predict."
        )
        models = candidates.described(self.models)
        return Page(
            self._title(), question, {"Error": self.table}, [], self.problems, models, self.random_seed
        )


def bias_variance(
    models: Mapping[Any, Any],
    truth: Callable[[Any], Any],
    x: Any,
    noise: float = 1.0,
    reps: int = 200,
    average: int = 1,
    *,
    estimators: str | Iterable[str] = ("ml",),
    random_seed: options.Seed = None,
    progressbar: bool = True,
) -> Tradeoff:
    """Fit models to many data sets ``truth(x) + noise``, and split their error on new observations at `x`.

    Parameters
    ----------
    models : dict
        From a label, such as a degree, to a linear or nonlinear regression. All see the same data sets.
    truth : callable
        The true mean, as a function of `x`.
    x : array or frame
        The values of the one predictor, or a frame of several.
    noise : float
        The standard deviation of the Gaussian noise. The table has its square.
    reps : int
        The number of data sets.
    average : int
        Above 1, score the mean of this many fits to bootstrap resamples of each data set's rows.
    estimators : sequence of {"ml", "map", "bayes"}
        Each gets a row for each model.
    random_seed : int or Generator, optional
    progressbar : bool

    Returns
    -------
    Tradeoff
        With ``table``.

    Examples
    --------
    >>> models = {0: be.LinearRegression("y ~ 1"), 1: be.LinearRegression("y ~ x")}
    >>> result = be.bias_variance(models, truth=lambda x: 3 * x, x=[-1, 0, 1] * 10, random_seed=1)
    >>> result.table["bias2"].round(1).tolist()
    [6.0, 0.0]
    """
    named = {label: candidates.as_model(m) for label, m in candidates.labelled(models, "models").items()}
    estimators, seed = options.estimator_names(estimators), options.seed_of(random_seed)
    reps, average = options.whole("reps", reps, 2), options.whole("average", average)
    if not 0 <= (noise := float(numeric("noise", noise, (0,)))) < np.inf:
        raise ModelError(f"noise is a standard deviation, so it must be finite and at least 0, not {noise}.")
    frame, mean = _true_mean(truth, x)
    options.within_memory("The simulated data", reps * len(mean), "Use fewer reps.")
    designs = {label: _design(model, frame) for label, model in named.items()}
    rng = np.random.default_rng(seed)
    y = mean + noise * rng.standard_normal((reps, len(mean)))
    blocks = np.array_split(np.arange(reps), min(reps, _BLOCKS) if average > 1 else 1)
    rows, problems, widest = [], {}, max(len(design.labels["term"]) for design in designs.values())
    with (
        progress("Simulating", len(named) * len(estimators) * len(blocks), progressbar) as bar,
        few_threads(widest),
    ):
        for label, estimator in ((label, estimator) for label in named for estimator in estimators):
            total, fits, design = np.zeros(y.shape), np.zeros(reps), designs[label]
            resampler = np.random.default_rng([seed, 1])
            for block in blocks:
                sample = replace(design, y=y[block])
                for _ in range(average):
                    picks = resampler.integers(len(mean), size=len(mean)) if average > 1 else slice(None)
                    fitted = Fitted.of(named[label].problem(sample.select(picks)), estimator, rng)
                    found = fitted.reasons == ""
                    total[block[found]] += fitted.curves(design)[found]
                    fits[block] += found
                    if not found.all():
                        problems[f"model {label} by {options.TITLES[estimator]}"] = fitted.reasons[~found][0]
                bar.update()
            parts = _parts(total[fits > 0] / fits[fits > 0, None] - mean, noise)
            rows.append({"estimator": estimator} | parts | {"failed": int(reps * average - fits.sum())})
    sentences = [f"Fits of {which} failed, and are left out. {why}" for which, why in problems.items()]
    warn_all(sentences)
    table = pd.DataFrame(rows, candidates.index_of(named).repeat(len(estimators)))
    return Tradeoff(table, sentences, named, reps, average, seed)


def _true_mean(truth: Callable[[Any], Any], x: Any) -> tuple[pd.DataFrame, Array]:
    if not callable(truth):
        raise ModelError(f"truth must be a function of x, such as np.sin, not {truth!r:.60}.")
    frame = as_frame(x)
    if not len(frame):
        raise ModelError("x must have at least one value.")
    single = frame.shape[1] == 1 and not (isinstance(x, Mapping) or hasattr(x, "columns"))
    frame = frame.set_axis(pd.RangeIndex(1), axis=1) if single else frame
    mean = np.ravel(numeric("truth(x)", truth(numbers(frame[0]).copy() if single else frame.copy())))
    if len(mean) not in (1, len(frame)) or not np.isfinite(mean).all():
        raise ModelError(f"truth(x) must be a finite number for each of the {len(frame)} rows of x.")
    return frame, np.broadcast_to(mean, len(frame))


def _design(model: Model, frame: pd.DataFrame) -> Sample:
    if not candidates.is_gaussian_regression(model):
        raise ModelError(
            f"bias_variance adds Gaussian noise, so it takes linear or nonlinear regressions, not {model}."
        )
    return model.template(len(frame), {}, frame)


def _parts(misses: Array, noise: float) -> dict[str, float]:
    """The measures, from each replicate's fitted curve less the true one."""
    if len(misses) < 2:
        return dict.fromkeys((*_PARTS, "error_mcse"), np.nan) | {"noise": noise**2}
    errors = (misses**2).mean(1) + noise**2
    return {
        "bias2": (misses.mean(0) ** 2).mean(),
        "variance": misses.var(0).mean(),
        "noise": noise**2,
        "error": errors.mean(),
        "error_mcse": errors.std(ddof=1) / np.sqrt(len(errors)),
    }
