"""The record of one of the package's own families, which holds its data and can predict."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy import special

from bayesest.builder import answers, pymc_model
from bayesest.builder.family_problem import FamilyProblem
from bayesest.builder.predictive import MEASURES, Predictive
from bayesest.builder.prior_draws import log_priors
from bayesest.builder.specification import Specification
from bayesest.core.arrays import Array, Arrays, distinct_rows, take
from bayesest.core.errors import ModelError, unknown, warn
from bayesest.core.options import Settings, within_memory
from bayesest.core.prior import Prior
from bayesest.core.sample import Sample
from bayesest.core.threads import few_threads
from bayesest.data.table import Table
from bayesest.inference import bands
from bayesest.inference.estimate import estimate
from bayesest.inference.progress import clock
from bayesest.inference.search import inside
from bayesest.priors.reference import is_jeffreys
from bayesest.results import export, saved_table
from bayesest.results.functions import broadcast_values, in_order
from bayesest.results.record import Record
from bayesest.results.summaries import lacking_limits, warn_of_infinite

_EVENT_FAMILIES = ("Bernoulli", "Binomial", "BetaBinomial", "Poisson")


def checked_problem(model: Specification, sample: Sample, settings: Settings | None = None) -> FamilyProblem:
    """The model's problem, if there is something to estimate and room for its draws."""
    problem = model.problem(sample)
    if not problem.width:
        raise ModelError(
            f"Every parameter of {model} is known. Leave one out, or give it a prior, to estimate it."
        )
    if settings and "bayes" in settings.estimators:
        effects = sum(math.prod(v.shape) for v in problem.latent.variables) if problem.latent else 0
        within_memory(
            "The posterior draws",
            settings.size * (problem.width + effects) * problem.size,
            "Ask for fewer draws or chains.",
        )
    return problem


@dataclass(frozen=True, eq=False, kw_only=True)
class FamilyRecord(Record):
    model: Specification
    problem: FamilyProblem
    table: Table
    sample: Sample
    kept: dict[str, Any] = field(default_factory=dict)
    """The defaults of the version that made this fit, where they differ from today's."""

    @classmethod
    def of(cls, model: Specification, table: Table, problem: FamilyProblem, **fields: Any) -> "FamilyRecord":
        assert problem.sample is not None
        return getattr(model, "record_type", cls)(
            model=model,
            table=table,
            problem=problem,
            sample=problem.sample,
            variables=problem.variables,
            **fields,
        )

    @classmethod
    def fitted(cls, model: Specification, table: Table, settings: Settings) -> "FamilyRecord":
        """Build the model on the table's rows, and estimate it."""
        with few_threads(), clock("Fitting", settings.progressbar):
            problem = checked_problem(model, sample := model.encode(table), settings)
            estimates = estimate(problem, settings, sample.generator(settings.random_seed))
        return cls.of(model, table, problem, estimates=estimates.member(0), settings=settings)

    @property
    def n(self) -> int:
        return int(self.problem.counts[0])

    def sizes(self) -> tuple[float, float]:
        return self.sample.trials[0], self.n

    def tallies(self) -> dict[str, float]:
        """An event is a success, a counted occurrence, or a time that was seen to end."""
        sample = self.sample
        tallies = {"trial": sample.trials[0]} if "n" in sample.given else {}
        if sample.censored is not None:
            tallies["censored"] = sample.total(sample.censored)[0]
            is_time = not self.model.discrete and self.model.support.lower >= 0
            if is_time and (sample.censored == sample.right_censored).all():
                tallies["event"] = self.n - tallies["censored"]
        elif self.model.family_name in _EVENT_FAMILIES:
            tallies["event"] = sample.total(sample.y)[0]
        return tallies

    def title(self) -> str:
        is_one_total = self.n == 1 and "n" in self.sample.given  # Its trials say how much data there are.
        counts = [] if is_one_total else [f"{self.n:,} observation{'s' * (self.n != 1)}"]
        counts += [
            f"{count:,.0f} {name}{'s' * bool(count != 1 and name != 'censored')}"
            for name, count in self.tallies().items()
        ]
        if self.sample.is_truncated:
            counts.append(f"{self.sample.total(np.isfinite(self.sample.window).any(0))[0]:,.0f} truncated")
        if self.table.dropped:
            counts.append(f"{self.table.dropped:,} dropped as missing")
        return f"{self.model}: {', '.join(counts)}"

    def notes(self) -> list[str]:
        return [note for note in [self.model.describe(self.sample)] if note]

    def own_prior_texts(self) -> list[str]:
        return prior_texts(self.problem)

    def known(self) -> dict[str, Any]:
        return {name: prior["value"][()] for name, prior in self.problem.priors.items() if prior.is_known}

    def pymc_model(self) -> pm.Model:
        start = np.median(self.draws(), axis=0)[None] if self.has_draws else self.problem.starts()[0]
        return pymc_model.on_rows(self.problem, inside(self.problem, start)[0])

    def data_groups(self) -> dict[str, xr.Dataset]:
        return export.data_groups(self.sample)

    def arviz_groups(self, idata: xr.DataTree) -> xr.DataTree:
        groups = export.groups(
            self.problem, self.sample, self.variables, self.predicting("bayes"), self.settings
        )
        return xr.DataTree.from_dict(idata.to_dict() | groups)

    def log_prior(self) -> Array:
        return sum(log_priors(self.problem, self.problem.unpack(self.draws())).values())

    def loglik(self, parameters: dict[str, Any]) -> Any:
        problem = self.problem
        for name in parameters.keys() - problem.priors.keys():
            raise ModelError(unknown("parameter", name, problem.priors))
        axes = {p.name: [problem.labels[dim] for dim in p.dims] for p in self.model.parameters}
        known = {
            name: np.asarray(in_order(name, x, axes[name]), dtype=float)
            for name, x in parameters.items()
            if name not in problem.columns
        }
        lead = np.broadcast_shapes(
            *(x.shape[: x.ndim - len(problem.shapes[name])] for name, x in known.items())
        )
        packed = broadcast_values(self.variables, parameters, lead)
        lead, values = packed.shape[:-1], problem.unpack(packed) | known
        flat = {
            n: np.broadcast_to(x, lead + problem.shapes[n]).reshape(-1, *problem.shapes[n])
            for n, x in values.items()
        }
        return problem.loglik_at(flat).reshape(lead)[()]

    def stored(self) -> tuple[dict[str, Any], Arrays]:
        if not self.model.maker.__module__.startswith("bayesest."):
            raise ModelError(
                f"{self.model.family_name} is your own class, which load could not rebuild. "
                "Keep the draws with fit.idata.to_netcdf(path), or pickle the fit."
            )
        facts, arrays = saved_table.pack_table(self.table)
        return facts | {"model": repr(self.model), "kept": self.kept}, arrays

    def predictive(self, estimator: str, rows: Sample | None = None) -> Predictive | None:
        """For these rows, by default the fitted ones. None if the estimator has nothing to predict with."""
        if (packed := self.predicting(estimator)) is None:
            return None
        values = self.problem.unpack(packed)
        exact = self.problem.closed_posterior() if estimator == "bayes" else None
        return Predictive(self.model.limiting(values), values, exact)

    def evaluate(self, what: str, x: Any, estimator: str) -> Any:
        new, _ = self.model.encode_new(x, self.table, self.sample, response=True)
        y, result = new.y[0], np.full(new.rows, np.nan)
        if what == "cdf" and y.ndim > 1:
            raise ModelError(f"{type(self.model).__name__} observations are vectors, which have no cdf here.")
        if (predictive := self.predictive(estimator, new)) is None:
            self.warn_of_no_prediction(estimator)
        else:
            result = predictive.evaluate(what, new, np.broadcast_to(self.model.possible(new), new.rows))
        return result[0] if np.isscalar(x) or (y.ndim > 1 and np.ndim(x) == 1 and new.rows == 1) else result

    def predict(self, new: Any, estimator: str) -> pd.DataFrame:
        rows, index = self.model.encode_new(new, self.table, self.sample, response=False)
        if not self.model.conditional and self.sample.labels:
            index = pd.Index(next(iter(self.sample.labels.values())))
        elif levels := self.sample.labels.get("category"):
            index = pd.MultiIndex.from_product([index.to_flat_index(), levels], names=[index.name, "level"])
        table = pd.DataFrame(np.nan, pd.RangeIndex(1) if index is None else index, list(MEASURES))
        if (predictive := self.predictive(estimator, rows)) is None:
            self.warn_of_no_prediction(estimator)
        else:
            table[:] = predictive.summary(rows.given, rows.rows, self.settings.ci_prob)
            if estimator == "bayes":
                orders = self.predictive_orders(rows).repeat(len(table) // rows.rows)
                table[["mean", "sd"]] = table[["mean", "sd"]].where(orders[:, None] > [1, 2])
            warn_of_infinite(table, "fit.mean()")
            if self.model.conditional and estimator != "bayes":
                table = self._with_limits(table, rows, estimator)
        return table if self.model.conditional else table.drop(columns=["mean_lb", "mean_ub"])

    def predictive_orders(self, rows: Sample) -> Array:
        """Each row's posterior predictive moments are finite below this order."""
        return np.full(rows.rows, self.estimates.predictive_order[0])

    def population(self, given: Arrays) -> FamilyProblem:
        """The problem whose family is the population's distribution, for rows that are given these."""
        return self.problem

    def population_rows(self, new: Any) -> tuple[Sample, Any]:
        """The rows at which the population is described, and their index."""
        return self.model.encode_new(new, self.table, self.sample, response=False)

    def _with_limits(self, table: pd.DataFrame, rows: Sample, estimator: str) -> pd.DataFrame:
        """Plug-in predictions, with ML's confidence limits for the curve. A MAP estimate has none."""
        problem, prob = self.problem, self.settings.ci_prob
        if self.estimates.exact[0] and not table["sd"].any():
            return table
        if estimator == "map":
            return table.assign(mean_lb=np.nan, mean_ub=np.nan)
        distinct, position = distinct_rows(rows.given, rows.rows)
        levels = np.arange(len(table) // rows.rows)
        position = (len(levels) * position[:, None] + levels).ravel()
        elements, distinct = np.tile(levels, len(distinct)), distinct.repeat(len(levels))
        means = answers.Answers(self.population(rows.given), answers.mean, elements, distinct, rows.given)
        if problem.candidates or not problem.is_least_squares:
            with few_threads():
                lower, upper = bands.limits(problem, self.estimates, means, len(distinct), prob)[:, position]
            if lacking := lacking_limits(table.index, table["mean"].to_numpy(), lower, upper):
                warn(lacking.replace("limit of", "limit for the curve at"))
            return table.assign(mean_lb=lower, mean_ub=upper)

        every, step = np.arange(len(distinct))[None], {} if self.model.curved else {"step": 1.0}
        se = self.derived_errors(lambda packed: means(packed, every), **step)[position]
        roots = problem.information_roots(self.value("ml")[None])
        coefficients = sum(root.shape[2] for root in roots.values())
        df = np.float64(self.n - coefficients if coefficients < problem.width else np.inf)
        mean, t = table["mean"].to_numpy(), special.stdtrit(df, (1 + prob) / 2)
        spread = np.hypot(se, table["sd"].to_numpy() * np.sqrt(1 + coefficients / df))
        return table.assign(
            lb=mean - t * spread, ub=mean + t * spread, mean_lb=mean - t * se, mean_ub=mean + t * se
        )

    def candidates(self) -> pd.DataFrame:
        problem, estimates = self.problem, self.estimates
        values = [problem.adopt(c, np.full(c.width, np.nan)) for c, _ in problem.candidates]
        logliks, posterior = (
            np.nan if x is None else x[0] for x in (estimates.logliks, estimates.probabilities)
        )
        prior = np.exp([log_prior for _, log_prior in problem.candidates])
        table = pd.DataFrame(values, columns=problem.scalar_names()).dropna(axis=1)
        return table.assign(prior=prior, likelihood=np.exp(logliks), loglik=logliks, posterior=posterior)


def prior_texts(problem: FamilyProblem, row: int = 0) -> list[str]:
    """The prior in force on each of one member's packed columns."""
    priors = problem.scalar_priors()
    texts = {key: repr(prior) for key, prior in {id(prior): prior for prior in priors}.items()}
    defaults = {
        column: _default_text(priors[column], *marginal, row)
        for column, marginal in problem.default_priors.items()
    }
    cut = dict.fromkeys(problem.priors, False) | problem.family.cut_off(problem.stats, problem.priors)
    written = getattr(problem.family, "written", {})
    for u in (u for u in problem.unknowns if not problem.has_jeffreys):
        if is_jeffreys(written.get("prior")) or is_jeffreys(written.get(u.name)):
            defaults |= {i: f"Jeffreys: {texts[id(priors[i])]}" for i in range(problem.width)[u.columns]}
    return [
        "Flat; Bayes: up to the plateau (default)" if is_cut else defaults.get(column, texts[id(prior)])
        for column, (prior, is_cut) in enumerate(zip(priors, problem.pack(cut)[row], strict=True))
    ]


def _default_text(prior: Prior, mu: Array, sigma: Array, row: int) -> str:
    mean, sd = take(mu, [row])[0], take(sigma, [row])[0]
    joint = f"Normal({0 if np.isclose(mean / sd, 0) else mean:.3g}, {sd:.2g}), jointly"
    return f"Flat; Bayes: {joint if prior.shape else prior.take([row])} (default)"
