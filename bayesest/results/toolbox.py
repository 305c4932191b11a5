"""What a fit says of its prior and under other losses: the evidence, Bayes rules, mixture weights and prior sizes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError, listed, warn
from bayesest.core.losses import Loss, Squared, as_loss
from bayesest.core.options import generator_for
from bayesest.core.prior import Each, each
from bayesest.core.threads import few_threads
from bayesest.core.variables import scalar_names, split
from bayesest.inference import diagnostics
from bayesest.inference.bayes_rules import bayes_estimates
from bayesest.inference.evidence import log_joint_mass
from bayesest.priors.composite import Mixture
from bayesest.results.family_record import FamilyRecord
from bayesest.results.record import Record


class Toolbox:
    """The part of `Fit` that weighs its prior, and takes other losses."""

    record: Record
    _asked: dict[str, str]
    """Why anything that was asked for here is NaN."""

    def _lacks(self, key: str, what: str, reason: str) -> None:
        if reason:
            self._asked[key] = reason
            warn(f"No {what}. {reason}")

    @property
    def log_evidence(self) -> float:
        """The log of the data's probability under the prior, with the likelihood's constants.

        It is exact for a conjugate prior, and otherwise has the error `log_evidence_mcse`. It is NaN, with a
        warning and the reason in `problems`, under a flat, improper or default prior, or if that error is above 0.1.

        Examples
        --------
        >>> round(be.Binomial(n=100, p="Beta(2, 2)").fit([65]).log_evidence, 6)
        -4.309889
        """
        self._lacks("log_evidence", "evidence", self.record.evidence.reason)
        return self.record.evidence.value

    @property
    def log_evidence_mcse(self) -> float:
        """The Monte Carlo error of `log_evidence`, which is 0 if that is exact."""
        return self.record.evidence.mcse

    def bayes_estimate(self, loss: Any = "squared") -> dict[str, Any]:
        """Like ``bayes``, the estimate of each parameter that has the least posterior expected loss.

        Parameters
        ----------
        loss : {"squared", "absolute"}, Linex, GeneralEntropy or function
            A function takes an estimate and the truth. Where the expected loss is infinite the estimate is
            NaN, with a warning and the reason in `problems`. The median, for ``"absolute"``, always exists.

        Examples
        --------
        >>> fit = be.Exponential(lam="Gamma(2, 1)").fit([1, 1, 2, 2, 4])
        >>> [round(fit.bayes_estimate(loss)["lam"], 7) for loss in (be.Linex(1), "absolute")]
        [0.6090796, 0.6063306]
        """
        loss, record = as_loss(loss), self.record
        found, reason = record.value("bayes"), record.estimates.problems().get("bayes", "")
        if (record.has_draws or not reason) and not isinstance(loss, Squared):
            found, reason = under_loss(record, loss, scalar_names(record.variables))
        self._lacks(loss.label, f"{loss.label} estimate", reason)
        values = split(record.variables, found)
        return {v.name: v.labelled(values[v.name]) for v in record.variables}

    @property
    def mixture_weights(self) -> pd.DataFrame:
        """For each component of a mixture prior: its ``prior`` and ``posterior`` weight, and the latter's ``mcse``.

        Examples
        --------
        >>> fit = be.Bernoulli(p="Mixture([0.5, 0.5], [Beta(1, 1), Beta(2, 1)])").fit([1])
        >>> fit.mixture_weights["posterior"].round(4).tolist()
        [0.4286, 0.5714]
        """
        if (table := mixture_weights(self.record)).empty:
            raise ModelError("Only a fit with a Mixture prior has mixture weights.")
        return table

    @property
    def prior_ess(self) -> dict[str, Any]:
        """Like ``bayes``, how many observations each conjugate prior is worth. NaN for any other prior.

        A binomial or multinomial row counts once for each trial.

        Examples
        --------
        >>> be.Bernoulli(p="Beta(2, 8)").fit([1, 0]).prior_ess
        {'p': 10.0}
        """
        values = split(self.record.variables, prior_sizes(self.record))
        return {v.name: v.labelled(values[v.name]) for v in self.record.variables}


def under_loss(
    record: Record, loss: Loss, names: Sequence[str], function: Callable[[Array], Array] = np.asarray
) -> tuple[Array, str]:
    """The Bayes estimates of the record's columns and of any that `function` appends, and why some are NaN."""
    draws = function(record.draws("bayes_estimate"))
    own, rng = record.estimates.orders[0], generator_for(record.settings.random_seed, record.draws())
    orders = np.r_[own, np.full(draws.shape[1] - len(own), np.inf)]
    with few_threads():
        found, ends = bayes_estimates(
            loss, record.problem, draws, orders, lambda packed: function(record.extended(packed)), rng
        )
    reasons = [
        f"The expected loss of {listed(np.array(names)[ends == end], 8)} {end}."
        for end in sorted({*ends} - {""})
    ]
    return found, " ".join(reasons + ["Use the median, another loss, or a firmer prior."] * bool(reasons))


def prior_sizes(record: Record) -> Array:
    sizes = np.full(record.estimates.orders.shape[1], np.nan)
    if isinstance(record, FamilyRecord):
        problem = record.problem
        known = problem.family.prior_sizes(problem.stats, problem.priors)
        chosen = [prior.is_proper and not prior.default for prior in problem.scalar_priors()]
        sizes[: problem.width] = np.where(
            chosen, problem.pack(dict.fromkeys(problem.priors, np.nan) | known), np.nan
        )
    return sizes


def scalar_priors(record: Record) -> list[Any]:
    """The prior of each of the problem's columns, or None where a user's model has one that no family could."""
    if isinstance(record, FamilyRecord):
        return record.problem.scalar_priors()
    priors = [(record.problem.priors[v.name], len(v.scalar_names)) for v in record.problem.variables]
    return [prior and prior.parts[i % len(prior.parts)] for prior, count in priors for i in range(count)]


@np.errstate(all="ignore")
def mixture_weights(record: Record) -> pd.DataFrame:
    """A component's posterior weight is the mean, over the draws, of its share in the prior's density."""
    rows, names = list(record.given.get("mixture_weights", [])), scalar_names(record.variables)
    for column, prior in enumerate(scalar_priors(record) if record.problem else ()):
        if not isinstance(prior, Mixture):
            continue
        errors = np.zeros(len(prior.components))
        if (weights := _exact_weights(record, prior)) is None:
            logs = [part.logpdf(record.draws()[:, column]) for part in prior.components]
            shares = special.softmax(np.log(prior["w"]) + np.transpose(logs), axis=1)
            weights, errors = shares.mean(0), errors + np.nan
            if record.has_draws:
                errors = diagnostics.measures(shares.reshape(*record.estimates.draws.shape[1:3], -1))[
                    "mcse_mean"
                ]
        columns = map(repr, prior.components), prior["w"].tolist(), weights.tolist(), errors.tolist()
        rows += [(names[column], *row) for row in zip(*columns, strict=True)]
    return pd.DataFrame(rows, columns=["parameter", "component", "prior", "posterior", "mcse"])


def _exact_weights(record: Record, prior: Mixture) -> Array | None:
    """From each component's evidence, if there is one unknown and all of them are conjugate."""
    if not isinstance(record, FamilyRecord) or record.problem.width > 1:
        return None
    problem, [unknown] = record.problem, record.problem.unknowns
    whole, logs = problem.priors[unknown.name], []
    for part in prior.components:
        own = each([part if x is prior else x for x in whole.parts]) if isinstance(whole, Each) else part
        component = replace(problem, priors=problem.priors | {unknown.name: own})
        logs.append(log_joint_mass(component, None, np.random.default_rng(0)).value)
    return None if np.isnan(logs).any() else special.softmax(np.log(prior["w"]) + logs)


def described(record: Record) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """The tables and notes that a printed fit has about its priors."""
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
