"""A curve whose noise has a formula: the curve and the log sds are fitted in turn, each with the other held.

The two are orthogonal in the information, so this converges fast (Smyth 1989). It only has to find the local modes:
the estimators finish from there, on the whole likelihood.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesest.core.arrays import Array
from bayesest.families.regression.curve_fit import NEGLIGIBLE, Curve
from bayesest.families.regression.curve_plateaus import ROUGH_FIT
from bayesest.families.regression.least_squares import factorise
from bayesest.families.regression.reweighting import pilot_fit

_SETTLED, _MOST_ITERATIONS = 1e-6, 100
"""The iterations end when one gains less log-likelihood than this."""
_COLLAPSED = 1e-12
"""An sd below this share of a row's terms is on its way to 0, where only rounding stops it."""
_SAME_MODE = 1e-3
"""Searches that end within this much log-likelihood of each other have found the same mode."""
_MOST_MINIMA, _MOST_COLUMNS = 4, 4
"""Searches start from a few least-squares minima. Since a mode may fit one part of the data and leave another to a
wide noise, they also start with the log sds tilted either way along a few columns of the design."""
_TILT, _MOST_TILT = 2, 4
"""A log sd is tilted by the first for each sd of the column, up to the second, lest one row get all the weight."""
_RULED_OUT = NEGLIGIBLE / 3
"""A plateau that a constant noise makes negligible stays so, unless the formula lifts it to 1e-3 of the maximum."""


class Mode(NamedTuple):
    coef: Array
    log_sds: Array
    loglik: float
    """Without its constant."""


@dataclass(frozen=True)
class Spread:
    """A curve under constant noise, and log sds that are ``design @ coefficients + offset``."""

    curve: Curve
    design: Array
    offset: Array

    @cached_property
    def _basis(self) -> Array:
        return factorise(self.design)[0]

    def constant(self, coef: Array) -> Mode:
        """The log sds that come nearest to the least-squares one, or to 1 if the fit is exact."""
        squares = self.curve.residuals(coef) ** 2
        level = np.log(squares.sum() / self.curve.count if self.curve.least_rss(coef) else 1) / 2
        return self._mode(coef, self.offset + self._basis @ ((level - self.offset) @ self._basis), squares)

    def _mode(self, coef: Array, log_sds: Array, squares: Array) -> Mode:
        return Mode(coef, log_sds, -(self.curve.scale**2) @ log_sds - squares @ np.exp(-2 * log_sds) / 2)

    def fitted(self, coef: Array) -> Mode | None:
        """The best log sds for one curve. None if some collapse."""
        return self._spread_of(coef, self.curve.residuals(coef) ** 2)

    def _spread_of(self, coef: Array, squares: Array) -> Mode | None:
        q, weights = self._basis, self.curve.scale**2
        if not 0 < squares.sum() < np.inf:
            return None
        # In the log precision, this is the likelihood of Poisson counts with the squares for exposures.
        logs = np.log(np.where(squares > 0, squares, squares[squares > 0].min()) / weights)
        rough = (2 * self.offset - logs) @ q
        fit, _, settled = pilot_fit(
            q, weights[None], squares[None], -2 * self.offset, rough[None], lambda eta: (np.exp(eta),) * 2
        )
        return self._mode(coef, self.offset - q @ fit[0] / 2, squares) if settled[0] else None

    def weighted(self, mode: Mode) -> Curve:
        """The curve with each row in units of its own sd."""
        return self.curve.in_units_of(np.exp(mode.log_sds))

    def _iterate(self, mode: Mode, held: Array = False) -> Mode | None:
        return self.fitted(self.weighted(mode).descend(mode.coef[None], held=held)[0][0])

    def _collapses(self, mode: Mode) -> bool:
        """Whether some row's sd is little more than the rounding of its terms."""
        terms = np.abs(self.curve.y) + np.abs(self.curve.jacobian(mode.coef)) @ np.abs(mode.coef)
        return bool((np.exp(mode.log_sds) * self.curve.scale < _COLLAPSED * terms).any())

    def _maximize(self, mode: Mode) -> Mode | None:
        """The local mode above this point. None if the noise collapses on the way."""
        before = -np.inf
        for _ in range(_MOST_ITERATIONS):
            if (after := self._iterate(mode)) is None or self._collapses(after):
                return None
            if after.loglik < before + _SETTLED:
                break
            mode, before = after, after.loglik
        return after

    def modes(self, minima: Array, start: Array) -> list[Mode]:
        """The local modes that least-squares minima lead to, and the user's start, highest first."""
        starts = [self.constant(coef) for coef in minima[:_MOST_MINIMA]]
        columns = [(x - x.mean()) / x.std() for x in self.design.T if np.ptp(x) > 0][:_MOST_COLUMNS]
        tilts = [
            side * np.clip(_TILT * column, -_MOST_TILT, _MOST_TILT) for column in columns for side in (-1, 1)
        ]
        starts += [starts[0]._replace(log_sds=starts[0].log_sds + tilt) for tilt in tilts]
        # Where the noise grows with the curve, least squares sees only the top of it, and may end anywhere.
        if relative := self._spread_of(start, self.curve.y**2):
            starts.append(relative)
        modes: list[Mode] = []
        for mode in filter(None, map(self._maximize, starts)):
            if all(abs(mode.loglik - other.loglik) > _SAME_MODE for other in modes):
                modes.append(mode)
        return sorted(modes, key=lambda mode: -mode.loglik)

    def higher(self, highest: Mode, coef: Array) -> Mode | None:
        """The local mode above this curve, if it beats the maximum."""
        mode = self._maximize(highest._replace(coef=coef))
        return mode if mode and mode.loglik > highest.loglik + _SAME_MODE else None

    def drop(self, highest: Mode, least: float, probe: Array, held: Array) -> float:
        """How far a plateau is below the maximum once the noise is refitted too. `least` is the least-squares sum."""
        curve = self.curve
        [coef], [rss] = curve.descend(probe[None], *ROUGH_FIT, held)
        modes = [self.constant(coef)]
        for mode in (self.fitted(probe), self.fitted(coef)):
            modes += filter(None, [mode, mode and self._iterate(mode, held)])
        # As under constant noise, the coefficients take their degrees of freedom.
        drop = (highest.loglik - max(mode.loglik for mode in modes)) * (1 - len(coef) / curve.count)
        return max(drop, curve.drop(rss, least)) if drop > _RULED_OUT else drop
