"""Unconstrained coordinates for a problem's variables, and its log density in them.

Modes are sought in coordinates that remove only the domain's limits; a prior's support is then a
box, whose walls a mode may touch. Sampling needs coordinates that remove every limit.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import graph_replace
from scipy.special import logit

from bayesest.backends.evaluator import Evaluator, symbol
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors
from bayesest.core.threads import building_graphs
from bayesest.core.variables import slices, split
from bayesest.inference.problem import Problem
from bayesest.inference.target import TINY, Density, Target

FREE, ABOVE, BELOW, BETWEEN, JOINT = range(5)
"""Kinds of coordinate: the value itself, log(value - lower), log(upper - value), a logit, or other."""
LOG_END, LOGIT_END = 100.0, 34.0
"""Stand-ins for the ends of a domain. A logit beyond this rounds to the end itself."""
INFINITY, ROUGH_INFINITY = 1e9, 1e7
"""Stand-ins for an infinite estimate: in a family's stable density, and in PyMC's, which rounding spoils sooner."""
_STRONG_POLE = -0.7
"""A prior that rises to an end as a higher power than this has under 1e-4 of its mass within rounding of it."""
_NEAR_END = 1e-11
"""A value this close to an end, as a share of the end, still has five digits of its distance."""
_POLE_DEPTH = 40
"""A pole is followed until the log of its mass has fallen by this much."""


class Coordinates:
    """The map between coordinates and packed values. The columns that are `infinite` end at a stand-in for that."""

    def __init__(self, problem: Problem, sampling: bool, infinite: Array = False) -> None:
        self.problem, self.sampling = problem, sampling
        joint, at = problem.unconstrained_shapes, problem.columns
        self.shapes = {v.name: joint.get(v.name, v.shape) for v in problem.variables}
        self.spans = slices({name: math.prod(shape) for name, shape in self.shapes.items()})
        self.columns = np.concatenate(
            [at[name].start + np.arange(s.stop - s.start) for name, s in self.spans.items()]
        )
        """For each coordinate that is not joint, its packed column."""
        limits = problem.supports if sampling else problem.domains
        self.lower, self.upper = (np.atleast_2d(limit)[:, self.columns] for limit in limits)
        self.kinds = np.isfinite(self.lower[0]) * ABOVE + np.isfinite(self.upper[0]) * BELOW
        for name in joint:
            self.kinds[self.spans[name]] = JOINT
        end = np.array([np.inf, LOG_END, LOG_END, LOGIT_END, np.inf])[self.kinds]
        end[problem.log_gaps[self.columns]] = LOG_END
        infinite = (problem.may_be_infinite | infinite)[self.columns] & (self.kinds == ABOVE)
        self.floor = -end
        self.ceiling = np.where(infinite, np.log(INFINITY if problem.has_rules else ROUGH_INFINITY), end)
        self.poles = self._poles() if sampling and not problem.is_flat else {}
        self.deepest = self.floor
        """How far down a posterior may have mass. That is below the `floor` only at a pole."""
        if self.poles:
            [edges], [rates] = self.poles.values()
            with np.errstate(divide="ignore"):
                reach = np.where(rates > 0, np.abs(edges) + _POLE_DEPTH / rates, 0)
            self.deepest, self.ceiling = np.fmin(self.floor, -reach[0]), np.fmax(self.ceiling, reach[1])

    def _poles(self) -> Arrays:
        """Where a prior has mass within rounding of an end, as Beta(0.05, 0.05) has, the density is continued.

        The log density falls at these rates, below the first row of the edges and above the second.
        """
        edges, rates = np.outer([-np.inf, np.inf], np.ones(len(self.kinds))), np.zeros((2, len(self.kinds)))
        geometries = self.problem.geometries
        for i in np.flatnonzero((self.kinds != FREE) & (self.kinds != JOINT)):
            prior = geometries[self.columns[i]]
            for end, power, limit, inward in (
                (prior.lower, prior.at_lower, self.lower, 1),
                (prior.upper, prior.at_upper, self.upper, -1),
            ):
                if -1 < power < _STRONG_POLE and (limit[:, i] == end).all():
                    side = int(inward < 0 and self.kinds[i] == BETWEEN)
                    near = end + inward * max(_NEAR_END * abs(end), TINY)
                    edges[side, i], rates[side, i] = self.scalar(near)[0, i], 1 + power
        return {"pole edges": edges[None], "pole rates": rates[None]} if rates.any() else {}

    def index(self, column: int) -> int:
        """The coordinate of a packed column that is not joint."""
        return int(np.flatnonzero(self.columns == column)[0])

    def scalar(self, value: Array) -> Array:
        """Coordinates for values with one column per coordinate. NaN outside the limits."""
        with np.errstate(all="ignore"):
            above, below = value - self.lower, self.upper - value
            choices = [value, np.log(above), np.log(below), logit(above / (self.upper - self.lower)), np.nan]
        return np.choose(self.kinds, choices)

    def of(self, packed: Array) -> Array:
        """Coordinates for packed values."""
        return np.where(self.kinds == JOINT, self.of_joint(packed), self.scalar(packed[:, self.columns]))

    def of_joint(self, packed: Array) -> Array:
        """The joint ones alone, which are the same for every member."""
        problem, point = self.problem, np.full((len(packed), len(self.kinds)), np.nan)
        for name in problem.unconstrained_shapes:
            inputs = [problem.graph.values[v.name] for v in problem.variables]
            forward = problem.graph.transforms[name].forward
            function = _built(problem, ("forward", name), lambda: Evaluator(inputs, [forward.ravel()]))  # noqa: B023
            rows = [function(*split(problem.variables, row).values())[0] for row in packed]
            point[:, self.spans[name]] = np.nan_to_num(rows, posinf=LOG_END, neginf=-LOG_END)
        return point

    def target(self, within_supports: bool = True) -> Target:
        """The log posterior density: of the coordinates if `sampling`, else of the variables as named."""
        problem = self.problem
        key = (self.sampling, problem.is_flat, self.kinds.tobytes(), bool(self.poles))
        limits = {"lower limit": self.lower, "upper limit": self.upper} | self.poles
        ties = problem.tie_breaks[:, self.columns]
        target = Target(
            _built(problem, key, self._density),
            problem.data | limits,
            self.floor[None],
            self.ceiling[None],
            self.floor,
            self.ceiling,
            self._kinks(),
            scales=problem.joint_scales[:, self.columns],
            tie_breaks=np.where(self.kinds == JOINT, ties, self.scalar(ties)),
        )
        if self.sampling or not within_supports:
            return target
        ends = np.array([self.scalar(limit[:, self.columns]) for limit in problem.supports])
        lower, upper = np.where(self.kinds == BELOW, ends[::-1], ends)
        return replace(
            target,
            lower=np.fmax(lower + target.nudge(lower), self.floor),
            upper=np.fmin(upper - target.nudge(upper), self.ceiling),
        )

    def _kinks(self) -> Array:
        """The corners of the priors and, where a mode is sought, of the likelihood."""
        problem = self.problem
        corners = [np.atleast_2d(problem.geometries[column].kinks) for column in self.columns]
        for column, own in () if self.sampling else problem.kinks.items():
            at = self.index(column)
            corners[at] = np.hstack([corners[at].repeat(len(own), axis=0), own])
        members, most = np.max([corner.shape for corner in corners], axis=0)
        kinks = np.full((most, members, len(corners)), np.nan)
        for i, corner in enumerate(corners):
            kinks[: corner.shape[1], :, i] = corner.T
        return self.scalar(kinks).transpose(1, 2, 0)

    def _density(self) -> Density:
        problem = self.problem
        point = pt.tensor("point", shape=self.kinds.shape)
        limits = {"lower limit": self.lower, "upper limit": self.upper} | self.poles
        inputs = {
            name: symbol(name, x.ndim - 1) if problem.is_own_code else pt.constant(x[0])
            for name, x in limits.items()
        }
        lower, upper, *poles = inputs.values()
        values, log_jacobian = self._values(point, lower, upper)
        packed = pt.concatenate(
            [values[v.name].ravel() if v.axes else values[v.name][None] for v in problem.variables]
        )
        if poles:
            edges, rates = poles
            within = pt.clip(point, edges[0], edges[1])
            values, log_jacobian = self._values(within, lower, upper)
            log_jacobian -= (pt.switch(point < within, -rates[0], rates[1]) * (point - within)).sum()
        logp = _log_density(problem, values, not problem.is_flat) + (log_jacobian if self.sampling else 0)
        inputs = problem.graph.data | (inputs if problem.is_own_code else {})
        return Density(point, inputs, logp, packed, problem.is_own_code)

    def _values(self, point: Tensor, lower: Tensor, upper: Tensor) -> tuple[Tensors, Tensor]:
        """The variables at a point, and the log Jacobian."""
        graph = self.problem.graph
        values: Tensors = {}
        log_jacobian = 0.0
        joint = {
            each.unconstrained: _shaped(point, self.spans[name], self.shapes[name], each.unconstrained)
            for name, each in graph.transforms.items()
            if name in self.spans
        }
        for name in (name for name in graph.values if name in self.spans):  # Parents come first.
            span, shape = self.spans[name], self.shapes[name]
            if transform := graph.transforms.get(name):
                known = {graph.values[other]: value for other, value in values.items()} | joint
                value, term = graph_replace([transform.backward, transform.log_jacobian], known, strict=False)
            else:
                parts = (x[span] if shape else x[span.start] for x in (point, lower, upper))
                value, term = _constrained(self.kinds[span], *parts)
                value = value.reshape(shape) if len(shape) > 1 else value
            values[name], log_jacobian = _typed(value, graph.values[name]), log_jacobian + term
        return values, log_jacobian


def natural_target(problem: Problem, with_priors: bool = False, outputs: Sequence[Tensor] = ()) -> Target:
    """The log-likelihood, or posterior density, of the packed values themselves. Its values are the `outputs`."""

    def build() -> Density:
        graph, point = problem.graph, pt.tensor("point", shape=(problem.width,))
        values = {
            v.name: _shaped(point, problem.columns[v.name], v.shape, graph.values[v.name])
            for v in problem.variables
        }
        packed = pt.concatenate([x.astype("float64").ravel() for x in outputs]) if outputs else point
        packed = graph_replace(packed, {graph.values[name]: x for name, x in values.items()}, strict=False)
        return Density(
            point, graph.data, _log_density(problem, values, with_priors), packed, problem.is_own_code
        )

    density = _built(problem, ("natural", with_priors, *outputs), build)
    return Target.unbounded(density, problem.data, problem.width)


def _built[T](problem: Problem, key: Hashable, build: Callable[[], T]) -> T:
    with building_graphs():
        if key not in (cache := problem.graph.cache):
            cache[key] = build()
        return cache[key]


def _log_density(problem: Problem, values: Tensors, with_priors: bool) -> Tensor:
    graph = problem.graph
    priors = [term for name, term in graph.log_priors.items() if name in values or name not in graph.values]
    total = graph.total([*graph.log_likelihoods.values(), *(priors if with_priors else ())])
    return graph_replace(total, {graph.values[name]: value for name, value in values.items()}, strict=False)


def _typed(value: Tensor, like: Tensor) -> Tensor:
    return like.type.filter_variable(value.astype(like.dtype))


def _shaped(point: Tensor, span: slice, shape: tuple[int, ...], like: Tensor) -> Tensor:
    return _typed(point[span].reshape(shape) if shape else point[span.start], like)


def _constrained(kinds: Array, point: Tensor, lower: Tensor, upper: Tensor) -> tuple[Tensor, Tensor]:
    """The values at coordinates of these kinds, and the log Jacobian."""
    if len(distinct := np.unique(kinds)) > 1:
        groups = [np.flatnonzero(kinds == kind) for kind in distinct]
        values, terms = zip(
            *(_constrained(kinds[i], point[i], lower[i], upper[i]) for i in groups), strict=True
        )
        return pt.concatenate(values)[np.argsort(np.concatenate(groups))], sum(terms)
    if kinds[0] == FREE:
        return point, 0.0
    if kinds[0] == BETWEEN:
        log_jacobian = pt.log(upper - lower) - pt.softplus(point) - pt.softplus(-point)
        return lower + (upper - lower) * pt.sigmoid(point), log_jacobian.sum()
    return (lower + pt.exp(point) if kinds[0] == ABOVE else upper - pt.exp(point)), point.sum()
