"""Where a curve's likelihood does not fall away: on ridges and plateaus, and as its noise collapses or widens."""

from collections.abc import Iterator

import numpy as np

from bayesest.builder.boundary_paths import FEW, BoundaryPath, Limit
from bayesest.core.arrays import Array, Arrays
from bayesest.core.prior import Priors
from bayesest.core.sample import Sample
from bayesest.families.quadratic import decompose
from bayesest.families.regression.curve_fit import Curve
from bayesest.families.regression.curve_model import CurveModel
from bayesest.families.regression.curve_plateaus import follower_power
from bayesest.families.regression.curve_search import Search
from bayesest.families.regression.equation import Equation
from bayesest.families.regression.paths import EXACT, STEEP, collapsing_levels
from bayesest.families.regression.ridges import collinear_paths, elements

_NOT_FOUND = (
    "A best fit was not found: where the search ended, the fit is level or still improving along {}. "
    "Try other starts. If they all end so, no one value is best"
)
_PLATEAU = "The likelihood levels off instead of vanishing as {} goes to infinity"
_NEARLY_EXACT = 1e-12
"""A descent that leaves less than this share of the data's sum of squares is polished, to see if it leaves any."""


def is_fitted(model: CurveModel, stats: Arrays, priors: Priors) -> bool:
    """Whether the search had these same known values."""
    return np.array_equal(model.fixed(priors), stats["fixed"][0], equal_nan=True)


def boundary_paths(model: CurveModel, stats: Arrays, priors: Priors) -> list[BoundaryPath]:
    count, fitted = stats["count"], is_fitted(model, stats, priors)
    open_ended = np.isinf(model.limits).any(0) & model.free(priors)
    growing, exact = np.flatnonzero(open_ended).tolist(), (stats["rss"] == 0) & fitted
    paths = list(_spread_paths(model, model.spread, stats, priors, growing, exact)) if model.spread else []
    for stuck in np.unique(stats["stuck"][stats["stuck"].any(1) & fitted], axis=0):
        limits = tuple(Limit("grows", "coef", int(i)) for i in np.flatnonzero(stuck))
        volume = 1 - len(limits) if open_ended[stuck].all() else -np.inf
        paths.append(BoundaryPath(limits, 0, _NOT_FOUND, (stats["stuck"] == stuck).all(1), volume))
    paths += [_plateau(model, stats, priors, i) for i in growing]
    if model.noise not in priors:
        return paths
    free = np.flatnonzero(np.isnan(stats["fixed"][0]))
    settle = (Limit("settles", "coef", int(i), at=stats["minima"][:, 0, i]) for i in free)
    vanishing = BoundaryPath((model.vanishing(), *settle), count, EXACT, exact, end="exact")
    return [*paths, vanishing, model.widening(count, growing)]


@np.errstate(all="ignore")
def _plateau(model: CurveModel, stats: Arrays, priors: Priors, index: int) -> BoundaryPath:
    """The path on which a coefficient grows, with the most mass that the others' priors leave it."""
    parts = model.parts(priors)
    discounts, probes = stats["plateau_discounts"][..., index], stats["plateau_probes"][:, :, :, index]
    powers = np.where((discounts > 0) & parts[index].is_flat, -np.inf, -discounts)
    for i in np.flatnonzero(model.free(priors) & np.isnan(stats["fixed"][0])).tolist():
        if i != index:
            powers = powers + follower_power(parts[i], probes[..., 0, i], probes[..., 1, i])
    power = powers.max((1, 2), where=np.isinf(model.allowed(priors)[:, index]), initial=-np.inf)
    return BoundaryPath(
        (Limit("grows", "coef", index),), 0, _PLATEAU, power > -np.inf, power, end="reachable"
    )


def _spread_paths(
    model: CurveModel, spread: Equation, stats: Arrays, priors: Priors, growing: list[int], exact: Array
) -> Iterator[BoundaryPath]:
    design, curves = stats[spread.x][0], model.curves(stats, priors)
    free = model.free(priors)
    yield from collinear_paths(priors, elements(spread.name, design.shape[1]), np.linalg.qr(design, "r"))
    if whole := _overall_size(spread, design):
        yield BoundaryPath(whole, STEEP, EXACT, exact, 1 - len(whole))
        if growing and all(priors[spread.name].part(limit.index).geometry.tail < np.inf for limit in whole):
            wander = tuple(Limit("wanders", "coef", i) for i in growing)
            yield BoundaryPath(wander, -stats["count"], FEW, spread=1)

    def spare_rows(member: int, rows: Array) -> int | None:
        return _spare_rows(curves[member].on_rows(rows), stats["minima"][member, 0, free])

    yield from collapsing_levels(spread, Sample(stats["y"], given=stats), priors, spare_rows)


def _overall_size(spread: Equation, design: Array) -> tuple[Limit, ...]:
    """The coefficients that scale every row's noise alike: the intercept, or all the levels of a factor."""
    constant = np.flatnonzero((np.ptp(design, axis=0) == 0) & design.any(0))[:1]
    levels = np.flatnonzero(np.isin(design, (0, 1)).all(0))
    columns = constant if constant.size or not (design[:, levels].sum(1) == 1).all() else levels
    return tuple(Limit("grows", spread.name, i) for i in columns.tolist())


@np.errstate(all="ignore")
def _spare_rows(curve: Curve, best: Array) -> int | None:
    """If the curve can pass through these rows: how many more they are than the coefficients that they pin down."""
    [coef], [rss] = curve.descend(best[None])
    # With no more rows than coefficients, a fit is likely enough to be worth a search.
    if len(curve.y) <= len(best) and curve.least_rss(coef := curve.polish(coef)) > 0:
        coef = Search(curve, best[None]).minima()[0][0]
    elif rss < _NEARLY_EXACT * curve.y @ curve.y:
        coef = curve.polish(coef)
    return None if curve.least_rss(coef) > 0 else len(curve.y) - int(decompose(curve.jacobian(coef))[2])
