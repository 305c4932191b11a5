"""The built-in estimators of a study, and their answers on a batch of data sets."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayesest.core.arrays import Array, Arrays, no_reasons
from bayesest.core.errors import ModelError, unknown
from bayesest.core.losses import Absolute, Loss, Squared, as_loss
from bayesest.core.options import ESTIMATORS, Settings
from bayesest.core.variables import scalar_names
from bayesest.inference.batch_limits import function_intervals
from bayesest.inference.batch_posteriors import Summaries
from bayesest.inference.estimate import estimate
from bayesest.inference.estimates import Estimates
from bayesest.inference.intervals import intervals
from bayesest.inference.problem import Intervals, Problem
from bayesest.results.bayesian import under_loss
from bayesest.results.record import Record
from bayesest.studies.estimands import Estimands

type Fitter = Callable[..., Record]
"""Fits one data set, given the settings and a generator last."""

FIELDS = ("estimate", "lb", "ub", "se")
_NAMED = ("ml", "wald", "map", "bayes")
_PRECISE_DRAWS = 16_384
"""Behind each posterior of an exact study, where no other replicate averages its error out."""
_DIFFERENCE = 1e-4
"""The step, in standard errors, for a derivative."""
_SINGLE_FIT = {"draws": 500, "chains": 2}
"""For a replicate that is fitted on its own. These add about 0.1% to a posterior mean's MSE."""


class Answers(NamedTuple):
    values: Arrays
    """By estimator, with the axes (replicate, parameter or estimand, `FIELDS`)."""
    reasons: Arrays
    """By estimator, why a replicate lacks some parameter's estimate."""
    probabilities: Array
    """Of the decision's statement."""

    def put(self, rows: Array, part: "Answers", names: tuple[str, ...]) -> None:
        for name in names:
            self.values[name][rows], self.reasons[name][rows] = part.values[name], part.reasons[name]
        self.probabilities[rows] = part.probabilities

    def take(self, rows: Array) -> "Answers":
        values, reasons = (
            {name: x[rows] for name, x in each.items()} for each in (self.values, self.reasons)
        )
        return Answers(values, reasons, self.probabilities[rows])


@dataclass(frozen=True)
class Methods:
    names: tuple[str, ...]
    losses: dict[str, Loss]
    """Those of the names that are Bayes rules, other than the mean."""
    prob: float

    @classmethod
    def of(cls, estimators: Any, prob: float) -> "Methods":
        single = isinstance(estimators, str) or not hasattr(estimators, "__iter__")
        named, losses = set(), dict[str, Loss]()
        for each in [estimators] if single else list(estimators) or [""]:
            if isinstance(each, str) and each in _NAMED:
                named.add(each)
                continue
            try:
                loss = as_loss(each)
            except ModelError:
                if isinstance(each, str) and "(" not in each:
                    choices = (*_NAMED, "median", "linex(a)", "entropy(c)")
                    raise ModelError(unknown("estimator", each, choices)) from None
                raise
            if loss == Squared():
                named.add("bayes")
            elif loss not in losses.values():
                taken = loss.label in (*_NAMED, *losses) or (loss.label == "median" and loss != Absolute())
                losses[f"{loss.label} {len(losses) + 1}" if taken else loss.label] = loss
        return cls((*(name for name in _NAMED if name in named), *losses), losses, prob)

    @property
    def posterior(self) -> tuple[str, ...]:
        """The estimators that come from the posterior."""
        return tuple(name for name in self.names if name == "bayes" or name in self.losses)

    def empty(self, size: int, width: int, reason: str = "") -> Answers:
        return Answers(
            {name: np.full((size, width, len(FIELDS)), np.nan) for name in self.names},
            {name: no_reasons(size) + reason for name in self.names},
            np.full(size, np.nan),
        )

    def _settings(self, estimands: Estimands, **options: Any) -> Settings:
        wanted = {"ml": {"ml", "wald"} & {*self.names}, "map": "map" in self.names}
        names = tuple(name for name in ESTIMATORS if wanted.get(name, self.posterior or estimands.decides))
        return Settings(names, ci_prob=self.prob, **options)

    def on_batch(
        self, problem: Problem, estimands: Estimands, fit: Fitter, rng: np.random.Generator, precise: bool
    ) -> Answers:
        """All members at once where the problem allows. Otherwise each is `fit` on its own."""
        further = bool(estimands.names or estimands.decides or self.losses)
        found = self.empty(problem.size, problem.width + len(estimands.names))
        if problem.latent or (further and (problem.candidates or not problem.has_rules)):
            for row in np.arange(problem.size)[:, None]:
                found.put(
                    row, self.on_one(partial(fit, problem.take(row)), estimands, rng, precise), self.names
                )
            return found
        settings = self._settings(estimands, keep_draws=False)
        settings = replace(settings, summary_draws=_PRECISE_DRAWS) if precise else settings
        integrate = precise and problem.width == 1 and problem.has_rules and not problem.candidates
        holds, losses = estimands.holds if estimands.decides else None, list(self.losses.values())
        summaries = Summaries(problem, estimands, len(estimands.names), holds, losses, self.prob)
        result = estimate(problem, settings, rng, summaries.see if further else None)
        if "bayes" in settings.estimators and (further or integrate):
            summaries.finish(result, settings.summary_draws // 2, integrate, rng)

        own = _with_endpoints(problem, result.values["ml"], intervals(problem, result, self.prob))
        columns = result.summary(own, self.prob)
        drawn = {"bayes": summaries.means, "sd": summaries.sds}
        drawn |= {"bayes_lb": summaries.lower, "bayes_ub": summaries.upper}
        for name, values in drawn.items():
            if integrate:
                better = (result.samplers != "direct")[:, None] & ~np.isnan(columns[name] + values[:, :1])
                columns[name] = np.where(better, values[:, :1], columns[name])
            columns[name] = np.hstack([columns[name], values[:, problem.width :]])
        if estimands.names:
            limits = function_intervals(problem, result, own, estimands, self.prob)
            for name, values in zip(("ml_se", "ml_lb", "ml_ub"), limits, strict=True):
                columns[name] = np.hstack([columns[name], values])
            columns |= {name: estimands.extended(columns[name]) for name in ("ml", "map")}
        found = self._answers(result, columns, summaries.rules, summaries.probabilities)
        for row in np.flatnonzero(summaries.unsure)[:, None]:
            bayes = replace(self, names=self.posterior)
            found.put(row, bayes.on_one(partial(fit, problem.take(row)), estimands, rng, True), bayes.names)
        return found

    def on_one(
        self, fit: Fitter, estimands: Estimands, rng: np.random.Generator, precise: bool = False
    ) -> Answers:
        """As a single fit would answer. This asks nothing more of a model than that it can be fitted."""
        size = {} if precise else _SINGLE_FIT
        record = fit(self._settings(estimands, random_seed=int(rng.integers(2**32)), **size), rng)
        own = _with_endpoints(record.problem, record.estimates.values["ml"], record.intervals)
        columns = record.estimates.summary(own, self.prob)
        columns |= {name: record.reported(name)[None] for name in ("ml", "map")}
        if estimands.names:
            derived = record.derived(estimands, estimands.variables)[0]
            if (own.se == 0).any():
                derived["ml_se"] = derived["ml_se"].fillna(
                    pd.Series(_errors(record, estimands, own.se), derived.index)
                )
            columns = {name: np.hstack([x, [derived[name]]]) for name, x in columns.items()}
        names = scalar_names([*record.variables, *estimands.variables])
        rules = [
            under_loss(record, loss, names, estimands.extended)[0][None]
            if record.has_draws
            else columns["bayes"]
            for loss in self.losses.values()
        ]
        probability = estimands.holds(record.draws()).mean() if record.has_draws else np.nan
        return self._answers(record.estimates, columns, rules, np.array([probability]))

    def _answers(self, result: Estimates, columns: Arrays, rules: Any, probabilities: Array) -> Answers:
        ml, se, none = columns["ml"], columns["ml_se"], np.full_like(columns["ml"], np.nan)
        with np.errstate(invalid="ignore"):
            margin = np.where(np.isfinite(ml), special.ndtri((1 + self.prob) / 2) * se, np.nan)
        spread = (columns["bayes_lb"], columns["bayes_ub"], columns["sd"])
        fields = {
            "ml": (ml, columns["ml_lb"], columns["ml_ub"], se),
            "wald": (ml, ml - margin, ml + margin, se),
            "map": (columns["map"], none, none, none),
            "bayes": (columns["bayes"], *spread),
        } | {name: (rule, *spread) for name, rule in zip(self.losses, rules, strict=True)}
        no_posterior = np.where(result.samplers == "none", result.reasons["bayes"], "")
        reasons = result.reasons | {"wald": result.reasons["ml"]}
        return Answers(
            {name: np.stack(fields[name], axis=-1) for name in self.names},
            {name: reasons.get(name, no_posterior).copy() for name in self.names},
            probabilities,
        )


def _with_endpoints(problem: Problem, ml: Array, own: Intervals) -> Intervals:
    """An estimate such as p = 0 has a standard error of 0, so that its Wald interval is scored, as a point."""
    ended = np.zeros(ml.shape, dtype=bool)
    ended[:, : problem.width] = np.equal(ml[:, None, : problem.width], problem.domains).any(1)
    return own._replace(se=np.where(ended & np.isfinite(ml) & np.isnan(own.se), 0, own.se))


@np.errstate(all="ignore")
def _errors(record: Record, estimands: Estimands, se: Array) -> Array:
    """By the delta method, where some of these standard errors are 0."""
    width = record.problem.width
    ml = record.value("ml")[:width]
    steps = _DIFFERENCE * np.nan_to_num(record.correlation_root) * se[:, :width]
    rises = estimands(record.extended(ml + steps)) - estimands(record.extended(ml - steps))
    return np.hypot.reduce(rises, initial=0) / (2 * _DIFFERENCE)
