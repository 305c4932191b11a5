"""The record of a user's model whose effects ML and MAP integrate out. Their columns hold the conditional modes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from bayesest.core.arrays import TINY, Array
from bayesest.core.errors import listed
from bayesest.core.variables import scalar_names
from bayesest.inference import derived_limits, diagnostics, intervals
from bayesest.inference.estimates import Estimates
from bayesest.inference.latent.marginal_problem import MarginalProblem
from bayesest.inference.model_problem import ModelProblem
from bayesest.inference.problem import Intervals
from bayesest.results.model_record import ModelRecord

_STEP = 1e-4
"""For differences, in standard errors."""


def _merged(marginal: MarginalProblem, own: Array, effects: Array) -> Array:
    """The parameters' and the effects' columns in the model's order."""
    effects = np.broadcast_to(effects, (*own.shape[:-1], len(scalar_names(marginal.latent.variables))))
    order = np.r_[marginal.own, np.setdiff1d(np.arange(own.shape[-1] + effects.shape[-1]), marginal.own)]
    return np.concatenate([own, effects], axis=-1)[..., np.argsort(order)]


def with_effects(marginal: MarginalProblem, found: Estimates) -> Estimates:
    """The marginal problem's estimates as the whole model's."""
    effects = {
        name: np.nan if np.isnan(found.values[name]).any() else marginal.latent.modes(found.values[name])[0]
        for name in ("ml", "map")
    }
    effects["bayes"], orders, draws = np.nan, np.inf, None
    if found.draws is not None:
        drawn = found.latent.reshape(-1, found.latent.shape[-1])
        draws = _merged(marginal, found.draws, found.latent)
        orders = diagnostics.tail_orders(drawn)
        effects["bayes"] = np.where(orders > 1, drawn.mean(0), np.nan)
    return replace(
        found,
        values={name: _merged(marginal, found.values[name], x) for name, x in effects.items()},
        measures={name: _merged(marginal, x, np.nan) for name, x in found.measures.items()},
        orders=_merged(marginal, found.orders, orders),
        draws=draws,
        latent=None,
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class MarginalRecord(ModelRecord):
    marginal: MarginalProblem

    @property
    def likelihood(self) -> MarginalProblem:
        return self.marginal

    def for_evidence(self) -> tuple[ModelProblem, Array | slice]:
        return (self.marginal, self.marginal.own) if self.marginal.latent.is_exact else super().for_evidence()

    @cached_property
    def _own(self) -> Estimates:
        """The marginal problem's ML estimate."""
        return replace(self.estimates, values={"ml": self.estimates.values["ml"][:, self.marginal.own]})

    @cached_property
    def max_loglik(self) -> float:
        return float(self.marginal.loglik(self._own.values["ml"])[0])

    @cached_property
    def _own_intervals(self) -> Intervals:
        return intervals.intervals(self.marginal, self._own, self.settings.ci_prob)

    @cached_property
    @np.errstate(all="ignore")
    def _covariance_root(self) -> Array:
        """An effect errs by its conditional sd, and as its mode follows the estimates (Booth and Hobert, 1998)."""
        ml, latent = self._own.values["ml"], self.marginal.latent
        if np.isnan(ml).any():
            return np.full((1, self.problem.width), np.nan)
        own = np.nan_to_num(intervals.correlation_root(self.marginal, ml[0]) * self._own_intervals.se)
        following = np.subtract(*(latent.modes(ml + step * own)[0] for step in (_STEP, -_STEP))) / (2 * _STEP)
        alone = latent.covariance_root(ml)
        fixed = np.zeros((len(alone), own.shape[1]))
        return _merged(self.marginal, np.vstack([own, fixed]), np.vstack([following, alone]))

    @np.errstate(all="ignore")
    def _moved(self, steps: Array) -> Array:
        """The ML values after steps to either side, taken along logs and logits so that they keep to their ranges."""
        ml, (lower, upper) = self.value("ml")[: self.problem.width], self.problem.supports
        above, below = ml - lower, upper - ml
        steps = np.multiply.outer(
            [-1, 1], special.ndtri((1 + self.settings.ci_prob) / 2) * np.nan_to_num(steps)
        )
        growth = np.exp(steps * (1 / above + 1 / below))
        between = ml + above * below * (growth - 1) / (above * growth + below)
        bounded = [np.isfinite(above + below), np.isfinite(above), np.isfinite(below)]
        moved = np.select(bounded, [between, lower + above * growth, upper - below / growth], ml + steps)
        return np.where(steps == 0, ml, moved)

    def free_intervals(self) -> Intervals:
        se = np.linalg.norm(self._covariance_root, axis=0, keepdims=True)
        found = np.array([se, *self._moved(se)])
        found[..., self.marginal.own] = self._own_intervals
        return Intervals(*found)

    def _predicted(self, function: Callable[[Array], Array]) -> Array:
        """The errors of a function of the effects, and its values where it has moved fastest by so many of those."""
        ml, root = self.value("ml")[: self.problem.width], self._covariance_root
        slopes = np.subtract(*(function(self.extended(ml + x * root)) for x in (_STEP, -_STEP))) / (2 * _STEP)
        se = np.linalg.norm(slopes, axis=0)
        ends = [function(self.extended(side)).diagonal() for side in self._moved((slopes / se).T @ root)]
        return np.array([se, *np.sort(ends, axis=0)])

    @cached_property
    def correlation_root(self) -> Array:
        return self._covariance_root / np.linalg.norm(self._covariance_root, axis=0).clip(TINY)

    @np.errstate(all="ignore")
    def derived_intervals(self, function: Callable[[Array], Array], ml: Array, se: Array) -> Intervals:
        """Only a function of the parameters alone has a profile likelihood. Others' limits are from their errors."""
        if np.isnan(ml).all():
            return Intervals(*np.full((3, 1, len(ml)), np.nan))
        modes = np.delete(self.value("ml")[None, : self.problem.width], self.marginal.own, axis=1)

        def of_own(packed: Array, effects: Array = modes) -> Array:
            return function(self.extended(_merged(self.marginal, packed, effects)))

        probes = np.vstack([self.marginal.latent.probes, self._own.values["ml"]])
        moved = modes * 0.9 + np.random.default_rng(0).uniform(0, 0.1, (len(probes), modes.size))
        alone = np.isclose(of_own(probes), of_own(probes, moved), rtol=0, atol=0, equal_nan=True).all(0)
        found = self._predicted(function)
        found[0, alone] = self.derived_errors(function, se)[alone]
        if alone.any():
            found[1:, alone] = derived_limits.function_limits(
                self.marginal, self._own, lambda packed: of_own(packed)[:, alone], self.settings.ci_prob
            )
        return Intervals(*found[:, None])

    def notes(self) -> list[str]:
        return [
            f"ML and MAP integrate out {listed(self.marginal.latent.integrand.latent)} {self.marginal.latent.method}. "
            "For those, and functions of them, they give the conditional modes, "
            "with ML limits from their errors of prediction."
        ]
