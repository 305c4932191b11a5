"""What the estimators found for a batch, as packed arrays, and its summary."""

from collections.abc import Collection
from dataclasses import dataclass, field, fields, replace

import numpy as np

from bayesest.core.arrays import Array, Arrays, no_reasons
from bayesest.core.errors import cause_of, either, merged
from bayesest.core.options import ESTIMATORS, TITLES, Settings
from bayesest.inference import diagnostics
from bayesest.inference.draws import MOMENTS, SUMMARY, PosteriorDraws
from bayesest.inference.modes import Modes
from bayesest.inference.problem import Intervals

_ML_ERRORS = ("ml_se", "ml_lb", "ml_ub")
_DIAGNOSTICS = ("mcse_mean", "ess_bulk", "ess_tail", "r_hat")
_INDEPENDENT, _MOST_DIAGNOSED = ("direct", "importance"), 300
"""These samplers' draws are no chains. In a table of more rows than this, they are not diagnosed as if they were."""
COLUMNS = ("ml", *_ML_ERRORS, "map", "bayes", "median", "sd", "bayes_lb", "bayes_ub", *_DIAGNOSTICS)


@dataclass
class Estimates:
    """Every array has the batch as its first axis."""

    values: Arrays
    """By estimator, packed. NaN where there is a reason, or the estimator was not asked for."""
    reasons: Arrays
    """By estimator, why each member lacks some estimate, or an empty string."""
    orders: Array
    """Each column's posterior moments are finite below this order."""
    predictive_order: Array
    exact: Array
    """Whether the mode fits the data exactly."""
    samplers: Array
    """How each member's draws were made. A proper posterior has them even if its mean is infinite."""
    draws: Array = None
    """With the axes (member, chain, draw, column)."""
    latent: Array = None
    """Likewise, those of any effects that the likelihood has integrated out."""
    sampler_stats: Arrays = field(default_factory=dict)
    measures: Arrays = field(default_factory=dict)
    """Columns of the summary that were found without keeping draws, or more exactly than from them. Else NaN."""
    logliks: Array = None
    probabilities: Array = None
    """Of each `OneOf` candidate: the highest log-likelihood, and the posterior probability."""

    @classmethod
    def empty(cls, size: int, width: int) -> "Estimates":
        return cls(
            values={name: np.full((size, width), np.nan) for name in ESTIMATORS},
            reasons={name: no_reasons(size) for name in ESTIMATORS},
            orders=np.full((size, width), np.inf),
            predictive_order=np.full(size, np.inf),
            exact=np.zeros(size, dtype=bool),
            samplers=np.full(size, "none", dtype=object),
            measures={name: np.full((size, width), np.nan) for name in MOMENTS[1:]},
        )

    def member(self, row: int) -> "Estimates":
        """A batch of one."""

        def taken(value: Array) -> Array:
            if isinstance(value, dict):
                return {name: taken(array) for name, array in value.items()}
            return None if value is None else value[row : row + 1]

        one = replace(self, **{each.name: taken(getattr(self, each.name)) for each in fields(self)})
        return replace(one, draws=None, latent=None, sampler_stats={}) if one.samplers[0] == "none" else one

    def beside(self, other: "Estimates") -> "Estimates":
        """With another's columns after its own."""

        def joined(own: Array, further: Array) -> Array:
            return None if own is None else np.concatenate([own, further], axis=-1)

        values = {name: joined(own, other.values[name]) for name, own in self.values.items()}
        measures = {name: joined(own, other.measures[name]) for name, own in self.measures.items()}
        return replace(
            self,
            values=values,
            measures=measures,
            orders=joined(self.orders, other.orders),
            draws=joined(self.draws, other.draws),
        )

    def record_mode(self, estimator: str, mode: Modes) -> None:
        self.values[estimator], self.reasons[estimator] = mode.values, mode.reasons
        self.exact |= mode.exact
        if estimator == "ml":
            self.logliks = mode.logps

    def record_posterior(self, found: PosteriorDraws, settings: Settings) -> None:
        self.orders, self.predictive_order = found.orders, found.predictive_order
        self.samplers = np.where(found.reasons == "", found.sampler, "none")
        self.probabilities = found.probabilities
        self.reasons["bayes"] = np.where(found.reasons == "", found.no_mean, found.reasons)
        if settings.keep_draws:
            self.draws = found.result.reshape(len(found.result), settings.chains, settings.draws, -1)
            self.sampler_stats = found.stats
            for row, effects in found.latent.items():
                if self.latent is None:
                    self.latent = np.full((*self.draws.shape[:3], effects.shape[-1]), np.nan)
                self.latent[row] = effects.reshape(self.latent.shape[1:])
            with np.errstate(all="ignore"):  # Taken around one draw, to keep the digits of values far from 0.
                mean = found.result[:, 0] + (found.result - found.result[:, :1]).mean(1)
        else:
            self.measures = dict(zip(SUMMARY, found.result.swapaxes(0, 1), strict=True))
            mean = self.measures.pop("bayes")
        better = dict(zip(MOMENTS, found.moments.swapaxes(0, 1), strict=True))
        known = ~np.isnan(better["bayes"])
        mean = np.where(known, better.pop("bayes"), mean)
        self.measures |= {name: np.where(known, x, self.measures[name]) for name, x in better.items()}
        self.values["bayes"] = np.where((found.reasons == "")[:, None] & (found.orders > 1), mean, np.nan)

    def problems(self, row: int = 0) -> dict[str, str]:
        return {name: str(reasons[row]) for name, reasons in self.reasons.items() if reasons[row]}

    def sentences(self, row: int = 0, what: str = "", among: Collection[str] = ESTIMATORS) -> list[str]:
        """The problems, with each cause explained once. They are why there is no estimate, or no `what`."""
        shared: dict[tuple[str, str], dict[str, str]] = {}
        for name, reason in self.problems(row).items():
            has_none = np.isnan(self.values[name][row]).all()
            lacking = what or ("estimate" if has_none else "estimate of some parameters")
            if name in among:
                shared.setdefault((lacking, cause_of(reason)), {})[TITLES[name]] = reason
        return [
            f"No {either(own)} {lacking}. {merged([*own.values()])}" for (lacking, _), own in shared.items()
        ]

    def summary(self, intervals: Intervals, prob: float) -> Arrays:
        """The `COLUMNS`, each with the axes (member, column). ArviZ supplies the diagnostics."""
        columns = {name: np.full(self.orders.shape, np.nan) for name in COLUMNS}
        columns |= self.values | dict(zip(_ML_ERRORS, intervals, strict=True))
        for row in np.flatnonzero(self.samplers != "none") if self.draws is not None else ():
            draws = self.draws[row]
            independent = self.samplers[row] in _INDEPENDENT and self.orders.size > _MOST_DIAGNOSED
            with np.errstate(all="ignore"):
                found = {"sd": draws.std((0, 1), ddof=1)}
                found |= (
                    diagnostics.of_independent(draws, found["sd"])
                    if independent
                    else diagnostics.measures(draws)
                )
                quantiles = _quantiles(draws.reshape(-1, draws.shape[-1]), prob)
            found |= dict(zip(("bayes_lb", "median", "bayes_ub"), quantiles, strict=True))
            for name, values in found.items():
                columns[name][row] = values
        for name, values in self.measures.items():
            columns[name] = np.where(np.isnan(values), columns[name], values)
        for name in ("sd", "mcse_mean"):
            columns[name][self.orders <= 2] = np.nan
        return columns


def _quantiles(draws: Array, prob: float) -> Array:
    """Each column's interval and median. A function of the parameters may be infinite, or undefined, at some draws."""
    levels = [(1 - prob) / 2, 0.5, (1 + prob) / 2]
    found = np.quantile(draws, levels, axis=0)
    for i in np.flatnonzero(np.isnan(found).any(0)):
        defined = draws[~np.isnan(draws[:, i]), i]
        if len(defined) > (1 + prob) / 2 * len(draws):  # The others are too few to fill a tail.
            found[:, i] = np.quantile(defined, levels, method="inverted_cdf")
    return found
