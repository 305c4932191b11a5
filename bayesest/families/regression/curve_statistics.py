"""What the search learns of a curve on each data set: its local minima, and what existence is judged from."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bayesest.core.arrays import Array, Arrays
from bayesest.core.errors import DataError
from bayesest.core.prior import Prior, Priors, known_values
from bayesest.core.sample import Sample
from bayesest.families.regression.curve_fit import Curve
from bayesest.families.regression.curve_model import CurveModel
from bayesest.families.regression.curve_plateaus import plateaus
from bayesest.families.regression.curve_ridge import Ridge, is_bent
from bayesest.families.regression.curve_search import Search
from bayesest.families.regression.curve_spread import Spread
from bayesest.families.regression.equation import Equation
from bayesest.families.regression.least_squares import factorise
from bayesest.families.regression.paths import free_part

_MOST_MINIMA = 64
"""The local minima that MAP and Bayes start from. Weighing them costs the square of their number."""
_BULK = 4
"""Most of a prior is within this many scales of its centres."""
_MOST_SEARCHES = 3
"""A search under new weights may find a higher mode, which changes the weights again."""


def statistics(model: CurveModel, sample: Sample) -> Arrays:
    """The data, and each data set's best fit with what was learnt on the way."""
    priors = model.written_priors(sample)
    data = {"count": sample.count, "y": sample.y, "weights": sample.frequencies}
    data |= {name: array[:1] for name, array in sample.given.items()} | {"fixed": model.fixed(priors)[None]}
    fits = [_fit(model, curve, sample, priors) for curve in model.curves(data, priors)]
    # The data sets share one array, so the best minimum fills up the shorter lists.
    order = np.arange(min(max(len(fit["minima"]) for fit in fits), _MOST_MINIMA))
    for fit in fits:
        rows = np.where(order < len(fit["minima"]), order, 0)
        fit |= {name: array[rows] for name, array in fit.items() if name.startswith("minima")}
    return data | {name: np.array([fit[name] for fit in fits]) for name in fits[0]}


def _fit(model: CurveModel, curve: Curve, sample: Sample, priors: Priors) -> Arrays:
    search = Search(curve, model.start_points[:, model.free(priors)])
    ends, sums = search.minima()
    if np.isinf(curve.least_rss(ends[0])):
        raise DataError(
            "The curve is not finite on these data at the start, or wherever else it was tried. Try another."
        )
    if model.spread and curve.sd is None:
        return _fit_with_spread(model, model.spread, search, ends, sums, sample, priors)
    found = _described(model, search, *_with_prior_minima(model, search, ends, sums, priors), priors)
    return found | {"minima_spread": np.zeros((len(found["minima"]), 1))}  # It has no unknowns to start.


def _fit_with_spread(
    model: CurveModel,
    equation: Equation,
    search: Search,
    ends: Array,
    sums: Array,
    sample: Sample,
    priors: Priors,
) -> Arrays:
    """From the search under constant noise, to one whose rows are weighted as at the highest mode."""
    design, rest = free_part(equation, sample, priors)
    spread, least = Spread(search.curve, design, rest / model.power), sums[0]
    modes = spread.modes(ends[np.sort(np.unique(sums, return_index=True)[1])], search.starts[0])
    # Where the likelihood has no mode, priors may still give one, so the noise starts out constant.
    highest = modes[0] if modes else spread.constant(ends[0])
    for _ in range(_MOST_SEARCHES):
        search = Search(spread.weighted(highest), np.vstack([search.starts, highest.coef]))
        ends, sums = search.minima()
        if not (higher := spread.higher(highest, ends[0])):
            break
        highest = higher
    ends, _ = _with_prior_minima(model, search, ends, sums, priors)
    minima = [(modes and spread.fitted(end)) or spread.constant(end) for end in ends]
    coefs, log_sds, logliks = map(np.array, zip(*minima, *modes[1:], strict=True))
    # These sums of squares would rank the minima alike under constant noise.
    sums = np.exp(2 * (logliks[0] - logliks) / spread.curve.count)
    found = _described(
        model, search, coefs, sums, priors, partial(spread.drop, highest, least) if modes else None
    )
    known = known_values(priors[equation.name], sample.given[equation.x].shape[2])
    spreads, (q, _, inverse) = np.tile(known, (len(coefs), 1)), factorise(design)
    spreads[:, np.isnan(known)] = (log_sds * model.power - rest) @ q @ inverse.T
    free, free_noise = model.free(priors), np.isnan(known)
    start = np.r_[coefs[0], spreads[0, free_noise] / model.power]
    best = Ridge(spread).descend(start[None])[0][0] if modes and not found["stuck"].any() else start * np.nan
    if settled := np.isfinite(best).all():
        found["minima"][0, free] = best[: free.sum()]
        spreads[0, free_noise] = best[free.sum() :] * model.power
    bent = settled and is_bent(spread.weighted(highest), coefs[0])
    return found | {"minima_spread": spreads, "fixed_spread": known, "settled": settled, "bent": bent}


def _with_prior_minima(
    model: CurveModel, search: Search, ends: Array, sums: Array, priors: Priors
) -> tuple[Array, Array]:
    """Where the priors point away from the best fit, the posterior may peak at a minimum in their range."""
    curve, bulks = search.curve, [_bulk(part) for part in model.parts(priors) if not part.is_known]
    lower, upper = np.clip(np.reshape(bulks, (-1, 2)).T, curve.lower, curve.upper)
    if not ((((ends[0] < lower) | (ends[0] > upper)) & ~curve.linear).any() and (lower < upper).all()):
        return ends, sums
    within = Search(replace(curve, lower=lower, upper=upper), np.clip(search.starts, lower, upper))
    (more, more_sums), half = within.minima(), _MOST_MINIMA // 2
    return np.vstack([ends[:half], more]), np.r_[sums[:half], more_sums]


def _bulk(prior: Prior) -> tuple[float, float]:
    """The range that holds most of a prior."""
    geometry = prior.geometry
    lower = min(geometry.centres, default=-np.inf) - _BULK * geometry.scale
    upper = max(geometry.centres, default=np.inf) + _BULK * geometry.scale
    return max(lower, geometry.lower), min(upper, geometry.upper)


def _described(
    model: CurveModel, search: Search, ends: Array, sums: Array, priors: Priors, refit: Callable | None = None
) -> Arrays:
    """The minima, and what holds at and beyond the best of them, with a place for every coefficient."""
    curve, fixed, best = search.curve, model.fixed(priors), ends[0]
    free, rss = np.flatnonzero(np.isnan(fixed)), curve.least_rss(best)
    jacobian, minima = np.zeros((len(curve.y), len(fixed))), np.tile(fixed, (len(ends), 1))
    jacobian[:, free], minima[:, free] = curve.jacobian(best), ends
    stuck, phases = np.zeros((2, len(fixed)), dtype=bool)
    stuck[free[curve.undetermined(best, search.starts[0])]] = True
    phases[free] = search.phases
    # A proper prior may keep its coefficient from following another to infinity, and leave a lower plateau.
    proper = np.array([part.is_proper for part in model.parts(priors) if not part.is_known], dtype=bool)
    discounts = np.full((2, 2, len(fixed)), np.inf)
    probes = np.zeros((*discounts.shape, 2, len(fixed)))
    for way in range(1 + proper.any()):
        stay = proper & bool(way)
        start = np.where(stay, np.clip(best, *model.allowed(priors)[:, free]), best)
        found = plateaus(curve, start, rss, search.phases, stay, refit)
        discounts[way][:, free], probes[way][np.ix_(range(2), free, range(2), free)] = found
    return {
        "minima": minima,
        "minima_rss": sums,
        "rss": rss,
        "root": np.linalg.qr(jacobian, "r"),
        "stuck": stuck,
        "phases": phases,
        "plateau_discounts": discounts,
        "plateau_probes": probes,
    }
