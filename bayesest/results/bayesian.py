"""The evidence, Bayes rules, mixture weights and prior sizes of a fit."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError, listed, warn
from bayesest.core.losses import Loss, Squared, as_loss
from bayesest.core.options import generator_for
from bayesest.core.threads import few_threads
from bayesest.core.variables import scalar_names
from bayesest.inference.bayes_rules import bayes_estimates
from bayesest.results.prior_summaries import mixture_weights, prior_sizes
from bayesest.results.record import Record


class BayesianMethods:
    """The methods of a `Fit` that depend on a proper prior, or on a loss."""

    record: Record
    _asked: dict[str, str]
    """Why anything that was asked for here is NaN."""

    def _explain(self, key: str, what: str, reason: str) -> None:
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
        self._explain("log_evidence", "evidence", self.record.evidence.reason)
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
        self._explain(loss.label, f"{loss.label} estimate", reason)
        return record.labelled(found)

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
        return self.record.labelled(prior_sizes(self.record))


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
