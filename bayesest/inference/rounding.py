"""Which searches ended where a huge shape parameter leaves PyMC's log density to rounding."""

import numpy as np

from bayesest.core.arrays import Array
from bayesest.inference.coordinates import LOG_END, ROUGH_INFINITY
from bayesest.inference.newton import Maxima
from bayesest.inference.target import Target

_SMALL_STEP = 1e-3
"""Along a log or a logit: short enough for the density to follow its gradient, and well above rounding."""
_WAY_BACK = np.arange(0, LOG_END - np.log(ROUGH_INFINITY), 2)
"""Steps from the end of a log's range to where PyMC's densities keep their digits."""


def lost(target: Target, maxima: Maxima) -> Array:
    """The searches whose log density cannot be believed."""
    return _ran_off(target, maxima) | _erratic_at_end(target, maxima)


def stuck(target: Target, maxima: Maxima) -> Array:
    """The huge values that a failed search left on a step made by rounding, with the gradient pointing back."""
    return ~maxima.converged[:, None] & _huge(target, maxima) & (maxima.gradient < -1)


@np.errstate(all="ignore")
def _ran_off(target: Target, maxima: Maxima) -> Array:
    """The searches that ran off to where a huge shape swamps the density, which no longer follows its gradient."""
    step = _SMALL_STEP * np.sign(maxima.gradient) * target.curved
    rise = target.logp_at(maxima.point + step) - target.logp_at(maxima.point - step)
    follows = np.isclose(rise, 2 * (step * maxima.gradient).sum(1), rtol=0.5, atol=_SMALL_STEP / 10)
    follows &= maxima.gradient.any(1) | (maxima.logp <= 0)  # Or the terms have cancelled, leaving a constant.
    return ~maxima.converged & ~follows & _huge(target, maxima).any(1)


@np.errstate(all="ignore")
def _erratic_at_end(target: Target, maxima: Maxima) -> Array:
    """Likewise at the end of a log's range, where the terms cancel. The density rises steadily to a true limit."""
    at_end = maxima.point >= LOG_END * np.where(target.curved, 1, np.inf)
    erratic = np.zeros(len(at_end), dtype=bool)
    for i in np.flatnonzero(at_end.any(1)):
        way_back = target.logp_at(maxima.point[i] - _WAY_BACK[:, None] * at_end[i])
        erratic[i] = (np.diff(way_back[np.isfinite(way_back)]) > 1).any()
    return erratic


def _huge(target: Target, maxima: Maxima) -> Array:
    return maxima.point * target.curved > np.log(ROUGH_INFINITY)
