"""One posterior's Bayes estimates under any loss, where the expected loss is finite.

Draws cannot show that it is not, so the tails are followed. Where an exponential loss puts its weight beyond the
draws, the posterior is tilted towards it and sampled again.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesest.core.arrays import Array, no_reasons, over_batch
from bayesest.core.losses import Absolute, Exponential, GeneralEntropy, Loss
from bayesest.inference import diagnostics, far_moments, quadrature
from bayesest.inference.coordinates import Coordinates
from bayesest.inference.evidence import by_importance
from bayesest.inference.expected_losses import TailPaths, beyond_orders
from bayesest.inference.importance import LocalModes
from bayesest.inference.newton import ROUGH_MODE, Maxima, maximize
from bayesest.inference.problem import Problem
from bayesest.inference.target import ONLY, Target
from bayesest.priors.reference import JEFFREYS

type Columns = Callable[[Array], Array]
"""From a problem's packed values to all the columns that are estimated."""

INFINITE = "is infinite: the loss grows faster than the posterior's tail falls"
UNMEASURED = "rests on a far tail that the draws cannot measure"
NOT_POSITIVE = "is undefined: this loss is for positive values only"
_NODES = 4096
_RADII = np.geomspace(0.1, 100, 60)
"""Where, in sds from its mode, a density is looked at for an abrupt end."""
_EDGE_SHARE = 1e-6
"""Nodes have reached far enough if the outermost hundredth of them holds less than this of an integral."""
_LEAST_EFFECTIVE = 0.25
"""Draws serve an exponential loss if its weights leave this share of them effective."""
_DIFFERENCE = 1e-5
"""The step, in coordinates, for the gradient of a loss's exponent."""
_LEAST_EIGENVALUE = 1e-12
"""The draws' correlation matrix is kept this far from singular, so that its root can be inverted."""


@np.errstate(all="ignore")
def bayes_estimates(
    loss: Loss,
    problem: Problem | None,
    draws: Array,
    orders: Array,
    columns: Columns,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """For each column of the `draws`, the estimate; or NaN, and the end of a sentence about its expected loss.

    `orders` are those below which each column's moments are finite. With no `problem`, those and the draws decide.
    """
    found, reasons = loss.rule(draws), no_reasons(draws.shape[1])
    middle = np.median(draws, axis=0)  # If an expected loss is finite anywhere, it is here.
    smooth = bool(problem and not (problem.candidates or problem.discrete))
    quantiles = _quantiles(problem) if problem and smooth else None
    own = slice(problem.width if problem and quantiles else 0)
    if isinstance(loss, Absolute):
        found[own] = quantiles(np.zeros((1, 1)))[0, 0] if quantiles else ()
        return found, reasons
    if isinstance(loss, Exponential):
        shares = special.softmax(loss.exponent(draws), axis=0)
        rough = ~(1 / (shares**2).sum(0) >= _LEAST_EFFECTIVE * len(draws))
    else:
        rough = diagnostics.tail_orders(loss(found, draws)) <= 1
    if quantiles:
        deviates, [weights] = quadrature.nodes(_NODES, 1, rng)
        [values] = quantiles(deviates)
        found[own] = loss.rule(values, weights)
        shares = special.softmax(np.log(weights[:, None]) + loss.log_size(middle[own], values), axis=0)
        rough[own] = ~(np.delete(shares, slice(_NODES // 200, -_NODES // 200), 0).sum(0) < _EDGE_SHARE)

    lower = np.where(draws.min(0) > 0, 0, -np.inf)
    for name, at in problem.columns.items() if problem and smooth else ():
        if problem and name not in problem.unconstrained_shapes:
            lower[at] = problem.supports[0][0, at]
    tilted = None
    if problem and smooth and problem.dimension <= far_moments.MAX_COORDINATES:
        tilted = _Tails(problem, draws[:, : problem.width], columns)
    if tilted and tilted.target.density.gradient is not None:
        reasons[tilted.diverges(loss, middle)] = INFINITE
    else:
        tilted = None
    by_default = bool(problem and problem.default_priors)
    reasons[beyond_orders(loss, orders, lower, bool(tilted), by_default)] = (
        UNMEASURED if by_default else INFINITE
    )
    if isinstance(loss, GeneralEntropy):
        reasons[lower < 0] = NOT_POSITIVE
    for column in np.flatnonzero((rough | np.isnan(found)) & (reasons == "")).tolist():
        found[column] = (
            tilted.estimate(loss, column, rng) if tilted and isinstance(loss, Exponential) else np.nan
        )
    reasons[np.isnan(found) & (reasons == "")] = UNMEASURED
    return np.where(reasons == "", found, np.nan), reasons


def _quantiles(problem: Problem) -> quadrature.Quantiles | None:
    if (known := problem.closed_posterior()) and known.marginals:
        return quadrature.closed_quantiles(problem, known.marginals)
    alone = problem.width == 1 and Coordinates(problem, sampling=True).target().density.gradient is not None
    return quadrature.numerical_quantiles(problem) if alone and not problem.walls else None


@dataclass(frozen=True)
class _Tilted(Target):
    """The density times the exponential of a function of the values."""

    exponent: Callable[[Array], Array]

    def _tilt(self, points: Array, rows: Array) -> Array:
        return over_batch(self.exponent, self.values(points, rows))

    def logp(self, points: Array, rows: Array) -> Array:
        logp = super().logp(points, rows) + self._tilt(points, rows)
        return np.where(np.isfinite(logp), logp, -np.inf)

    def logp_and_gradient(self, points: Array, rows: Array) -> tuple[Array, Array]:
        logp, gradient = super().logp_and_gradient(points, rows)
        steps = _DIFFERENCE * np.eye(points.shape[2])
        rises = [self._tilt(points + step, rows) - self._tilt(points - step, rows) for step in steps]
        logp, gradient = logp + self._tilt(points, rows), gradient + np.stack(rises, 2) / (2 * _DIFFERENCE)
        defined = np.isfinite(logp) & np.isfinite(gradient).all(2)
        return np.where(defined, logp, -np.inf), np.where(defined[..., None], gradient, 0)


def _cut_short(target: Target, top: Maxima) -> bool:
    """Whether a density ends where it still has mass, as Jeffreys's does once the information is lost in rounding."""
    [basis] = top.basis
    rays = basis @ basis.T / np.linalg.norm(basis, axis=1)[:, None]
    points = top.point + np.vstack([rays, -rays])[:, None] * _RADII[:, None]
    drops = top.logp - target.logp_at(points.reshape(-1, len(basis))).reshape(-1, len(_RADII))
    return bool(((drops[:, :-1] < far_moments.SPENT) & np.isinf(drops[:, 1:])).any())


class _Tails:
    """A posterior's density, for the tails that its draws do not reach."""

    def __init__(self, problem: Problem, draws: Array, columns: Columns) -> None:
        self.coordinates = coordinates = Coordinates(problem, sampling=True)
        self.target, self.columns, self.width = coordinates.target(), columns, problem.width
        points = coordinates.of(draws[:: -(-len(draws) // 1000)])
        points = points.clip(*np.quantile(points, [0.01, 0.99], axis=0))
        self.centre, sds = np.median(points, axis=0), points.std(0)
        values, vectors = np.linalg.eigh(np.nan_to_num(np.atleast_2d(np.corrcoef(points.T))))
        self.basis = sds[:, None] * vectors * np.sqrt(values.clip(_LEAST_EIGENVALUE))

    def diverges(self, loss: Loss, estimates: Array) -> Array:
        paths = TailPaths(
            self.coordinates, self.target, ONLY, self.centre[None], self.basis[None], self.columns
        )
        return paths.diverges(loss, estimates[None])[0]

    def estimate(self, loss: Exponential, column: int, rng: np.random.Generator) -> float:
        """From the ratio of the tilted density's integral to its own. NaN if either cannot be measured."""
        tilted = _Tilted.like(self.target, exponent=lambda x: loss.exponent(self.columns(x)[:, column]))
        logs = []
        for target in (tilted, self.target):
            top = maximize(target, ONLY, self.centre[None], self.basis[None], tolerance=ROUGH_MODE)
            if JEFFREYS in self.coordinates.problem.graph.log_priors and _cut_short(target, top):
                return np.nan
            modes = LocalModes(top.point[None], top.basis[None], 1 * top.converged)
            logs.append(by_importance(target, modes, self.width, rng).value)
        return loss.value_at(logs[0] - logs[1])
