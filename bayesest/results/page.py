"""A fit as it is printed."""

from functools import partial

import numpy as np
import pandas as pd

from bayesest.reporting import numbers
from bayesest.reporting.result import Page
from bayesest.results.family_record import FamilyRecord
from bayesest.results.prior_summaries import mixture_weights, prior_sizes
from bayesest.results.ratios import RatioTable
from bayesest.results.record import Record

QUESTION = (
    "What are the model's parameters, given these data? ML is the value that makes the data most probable. "
    "MAP is the most probable value once the prior is counted too. Bayes is the mean of the posterior."
)


def page(record: Record, ratios: RatioTable | None, problems: dict[str, str]) -> Page:
    shown = partial(numbers.estimates, estimators=record.settings.estimators, prob=record.settings.ci_prob)
    tables = {"Estimates": shown(record.summary)}
    if isinstance(record, FamilyRecord):
        tables["Estimates"] = numbers.with_roles(tables["Estimates"], record.model.parameters)
        tables |= {"Candidates": record.candidates()} if record.problem.candidates else {}
    if ratios and not (ratios.index.empty or np.isnan(record.typical()).all()):
        tables["Ratios"] = shown(ratios.summary(means=False))
    more, remarks = _about_priors(record)
    notes = record.notes() + _criteria(record) + remarks
    others = dict.fromkeys(text for key, text in problems.items() if key not in record.estimates.problems())
    reasons, seed = [*record.estimates.sentences(), *others], record.settings.random_seed
    return Page(record.title(), QUESTION, tables | more, notes, reasons, [repr(record.model)], seed)


def _criteria(record: Record) -> list[str]:
    if record.problem is None or np.isnan(record.value("ml")).all() or not np.isfinite(record.max_loglik):
        return []
    loglik, aic = map(numbers.criterion, (record.max_loglik, record.aic))
    return [f"At the ML estimate, the log-likelihood is {loglik} and AIC is {aic}."]


def _about_priors(record: Record) -> tuple[dict[str, pd.DataFrame], list[str]]:
    weights, sizes = mixture_weights(record), prior_sizes(record)
    known = ~np.isnan(sizes)
    notes = []
    if known.any():
        least, most = sizes[known].min(), sizes[known].max()
        span = f"{least:.4g}" + f" to {most:.4g}" * bool(most > least)
        unit = "trial" if isinstance(record, FamilyRecord) and "n" in record.sample.given else "observation"
        notes.append(f"The conjugate prior is worth {span} {unit}{'s' * (span != '1')}.")
    censored = isinstance(record, FamilyRecord) and record.sample.censored is not None
    if censored and record.summary["prior"].str.startswith("Jeffreys").any():
        notes.append("Jeffreys's prior is that of rows with no censoring.")
    return {} if weights.empty else {"Weights of the mixture prior's components": weights}, notes
