"""Modes and draws for an arbitrary PyMC model, where existence can only be judged numerically."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import IntervalTransform, LogOddsTransform, LogTransform
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.graph import FunctionGraph, ancestors, graph_replace
from pytensor.graph.rewriting.basic import in2out
from scipy.optimize import minimize

from bayesest.core.arrays import Array, Tensor
from bayesest.core.errors import ModelError, listed
from bayesest.core.evaluator import Evaluator
from bayesest.core.family import Errors
from bayesest.inference import intervals, nuts
from bayesest.inference.coordinates import LOG_END, LOGIT_END
from bayesest.inference.diagnostics import tail_orders
from bayesest.inference.importance import humps_of
from bayesest.inference.modes import not_reached, polish, values_at
from bayesest.inference.newton import Peaks, climb
from bayesest.inference.posterior import Integral, from_humps
from bayesest.inference.search import Search
from bayesest.inference.target import Density, Target

__all__ = ["tail_orders"]

MAX_COORDINATES = 300
"""Modes are checked against a dense Hessian, which costs two gradients per coordinate."""
_ONLY = np.zeros(1, dtype=int)


def guarded(terms: list[Tensor]) -> list[Tensor]:
    """Log densities that are -inf for invalid parameters, in place of raising."""
    graph = FunctionGraph(outputs=terms, clone=True, copy_inputs=False, copy_orphans=False)
    in2out(local_check_parameter_to_ninf_switch).rewrite(graph)
    return list(graph.outputs)


def has_flat_prior(model: pm.Model) -> bool:
    return any(isinstance(rv.owner.op, pm.Flat.rv_type | pm.HalfFlat.rv_type) for rv in model.free_RVs)


class Graphs:
    """A model's three log densities, over its own unconstrained values in one vector."""

    def __init__(self, model: pm.Model, start: list[Array]) -> None:
        self.model, self.start = model, np.concatenate([np.ravel(x) for x in start]).astype(float)
        self.point = pt.tensor("point", shape=self.start.shape)
        edges = np.cumsum([0, *(np.size(x) for x in start)])
        self.spans = [slice(a, b) for a, b in zip(edges[:-1], edges[1:], strict=True)]
        values = [model.rvs_to_values[rv] for rv in model.free_RVs]
        self._swap = {
            v: v.type.filter_variable(self.point[s].reshape(np.shape(x)).astype(v.dtype))
            for v, s, x in zip(values, self.spans, start, strict=True)
        }
        natural = self._on_point(model.replace_rvs_by_values(model.free_RVs))
        self.shapes = [np.shape(x) for x in Evaluator([self.point], natural)(self.start)]
        self._packed = pt.concatenate([x.ravel() for x in natural])
        self._natural = natural
        self.end = np.concatenate(
            [
                np.full(s.stop - s.start, _end(model.rvs_to_transforms[rv], rv))
                for rv, s in zip(model.free_RVs, self.spans, strict=True)
            ]
        )

    def _on_point(self, outputs: list[Tensor]) -> list[Tensor]:
        return graph_replace(outputs, self._swap, strict=False)

    def _target(self, logp: Tensor) -> Target:
        [logp] = self._on_point(guarded([logp]))
        density = Density(self.point, {}, logp + 0 * self.point.sum(), self._packed, vectorise=False)
        return Target(
            density, {}, -self.end[None], self.end[None], -self.end, self.end, np.empty((1, len(self.end), 0))
        )

    @cached_property
    def likelihood(self) -> Target:
        return self._target(self.model.logp(self.model.observed_RVs + self.model.potentials, jacobian=False))

    @cached_property
    def posterior(self) -> Target:
        return replace(self._target(self.model.logp(jacobian=False)), kinks=self._kinks()[None, :, None])

    @cached_property
    def sampling(self) -> Target:
        return self._target(self.model.logp(jacobian=True))

    @cached_property
    def dependent(self) -> list[str]:
        """The variables whose priors depend on others."""
        free = set(self.model.free_RVs)
        return [rv.name for rv in self.model.free_RVs if free.intersection(ancestors(rv.owner.inputs))]

    def _kinks(self) -> Array:
        kinks = np.full(len(self.start), np.nan)
        for rv, span, shape in zip(self.model.free_RVs, self.spans, self.shapes, strict=True):
            if isinstance(rv.owner.op, pm.Laplace.rv_type) and self.model.rvs_to_transforms[rv] is None:
                centre = rv.owner.op.dist_params(rv.owner)[0]
                if not set(self.model.free_RVs).intersection(ancestors([centre])):
                    kinks[span] = np.broadcast_to(Evaluator([], [centre])()[0], shape).ravel()
        return kinks

    def search(self, target: Target, peak: Peaks | None, tolerance: float) -> Search:
        """Climb from the model's own start, from a little beside it, and from the ML estimate."""
        if target.slope(self.start[None, None], _ONLY)[0][0, 0] == -np.inf and target is not self.likelihood:
            self._refuse_start(target)
        size = len(self.start)
        beside = self.start + np.random.default_rng(0).uniform(-1, 1, (2 if size <= 20 else 1, size))
        points = np.array([_rough(target, x) for x in (self.start, *beside, *(peak.point if peak else ()))])
        basis = np.eye(size) * np.where(target.curved, 0.1, np.maximum(np.abs(points) / 100, 0.1))[:, None]
        peaks = climb(target, np.zeros(len(points), dtype=int), points, basis, tolerance=tolerance, steps=200)
        peaks.converged &= _determined(peaks)
        return Search(peaks, np.arange(len(points))[None])

    def _refuse_start(self, target: Target) -> None:
        raise ModelError(
            "The model's log density is not finite at its initial point. Give the variables an initval."
        )


def _end(transform: object, rv: Tensor) -> float:
    """How far a coordinate goes before it stands for an end of its support."""
    if isinstance(transform, IntervalTransform):
        return (
            LOG_END if any(end is None for end in transform.get_a_and_b(rv.owner.inputs)[2:]) else LOGIT_END
        )
    return {LogTransform: LOG_END, LogOddsTransform: LOGIT_END}.get(type(transform), np.inf)


def _rough(target: Target, point: Array) -> Array:
    """With many coordinates, a cheap gradient method does most of the climb."""
    if len(point) <= 20:
        return point

    def loss(x: Array) -> tuple[float, Array]:
        height, slope = target.slope(x[None, None], _ONLY)
        return min(-height[0, 0], 1e300), -slope[0, 0]

    return minimize(
        loss,
        point,
        jac=True,
        method="L-BFGS-B",
        bounds=np.vstack([target.lower, target.upper]).T,
        options={"maxiter": 500},
    ).x


def _determined(peaks: Peaks) -> Array:
    """Whether the curvature is more than the rounding error along a straight ridge."""
    with np.errstate(all="ignore"):
        rows = np.nan_to_num(peaks.basis / np.linalg.norm(peaks.basis, axis=2, keepdims=True))
        return np.linalg.cond(rows) < 1e10


def _mode(
    graphs: Graphs, target: Target, near: Peaks | None, subject: str
) -> tuple[Array, str, Peaks | None]:
    nothing = np.full(sum(np.prod(shape, dtype=int) for shape in graphs.shapes), np.nan)
    if len(graphs.start) > MAX_COORDINATES:
        return (
            nothing,
            f"The model has {len(graphs.start):,} free values, and modes are sought for up to {MAX_COORDINATES}. Use the Bayes estimate.",
            None,
        )
    peak = polish(target, graphs.search(target, near, 1e-6).best())
    peak.converged &= _determined(peak)
    with np.errstate(all="ignore"):
        peak.point[:] = (
            np.where(
                np.abs(peak.point - target.kinks.sum(2)) <= target.nudge(peak.point),
                target.kinks.sum(2),
                peak.point,
            )
            if target.kinks.size
            else peak.point
        )
        values = values_at(target, peak)[0]
    if np.isfinite(values).all():
        return values, "", peak
    if (np.abs(peak.slope[0]) > 1e-2)[np.abs(peak.point[0]) >= graphs.end].any() or (
        subject != "likelihood" and graphs.dependent
    ):
        return (
            nothing,
            f"The {subject} has no proper mode: it grows without bound, as when a scale collapses to zero. Use the Bayes estimate.",
            None,
        )
    return nothing, not_reached(subject), None


def maximum_likelihood(graphs: Graphs) -> tuple[Array, str, Peaks | None]:
    """The packed estimate, the reason if there is none, and its peak."""
    if graphs.dependent:
        reason = f"The prior of {listed(graphs.dependent)} depends on other free variables, so it cannot be made flat. Use the Bayes estimate."
        return np.full(sum(np.prod(shape, dtype=int) for shape in graphs.shapes), np.nan), reason, None
    return _mode(graphs, graphs.likelihood, None, "likelihood")


def posterior_mode(graphs: Graphs, ml: Peaks | None) -> tuple[Array, str]:
    values, reason, peak = _mode(graphs, graphs.posterior, ml, "posterior density")
    if peak and graphs.dependent and _collapses(graphs, peak):
        return (
            values * np.nan,
            "The posterior density grows without bound as a scale collapses to zero. Use the Bayes estimate.",
        )
    return values, reason


def _collapses(graphs: Graphs, peak: Peaks) -> bool:
    """Whether a local mode is outdone as some scale shrinks, in steps, with the rest following it."""
    target = graphs.posterior
    for index in np.flatnonzero(target.curved)[:10]:
        pinned, trial = np.arange(len(graphs.start)) == index, peak
        for _ in range(5):
            before, trial = (
                trial.height[0],
                climb(target, _ONLY, trial.point - 3.0 * pinned, trial.basis, pinned, 1e-3, 15),
            )
            if not trial.height[0] > before - 1e3:
                break
        if trial.height[0] > before + 1:
            return True
    return False


def errors(graphs: Graphs, peak: Peaks | None, values: Array, prob: float) -> tuple[Errors, Array | None]:
    """Wald limits, which keep to the supports, and the estimates' correlation."""
    if peak is None:
        return Errors(*np.full((3, 1, len(values)), np.nan)), None
    root = intervals.value_root(graphs.likelihood, peak)
    se = intervals.standard_errors(root)
    return intervals.wald(values[None], se, prob), intervals.correlation_from(root[0])


def posterior_draws(
    graphs: Graphs, ml: Peaks | None, rng: np.random.Generator, draws: int, chains: int, progressbar: bool
) -> Integral:
    target, size = graphs.sampling, len(graphs.start)
    if not graphs.dependent and size <= MAX_COORDINATES:
        found = graphs.search(target, ml, 1e-6)
        best = found.best()
        if best.converged[0] and (np.abs(best.point) < graphs.end).all():
            return from_humps(target, humps_of(found), rng, draws, chains, progressbar)
        if has_flat_prior(graphs.model) and not best.held.any() or (np.abs(best.point) >= graphs.end).any():
            reason = "The posterior is improper, or nearly so: it does not fall away in every direction. Use proper priors, or add data."
            width = target.values(best.point[:, None], _ONLY).shape[2]
            return Integral(
                np.full((1, draws * chains, width), np.nan), np.array([reason], dtype=object), "none"
            )
    centre = graphs.start if graphs.dependent else _rough(target, graphs.start)
    run = nuts.sample(
        target,
        0,
        centre,
        np.eye(size),
        rng,
        draws=draws,
        chains=chains,
        progressbar=progressbar,
        efforts=nuts.UNWHITENED,
    )
    return Integral(
        run.values.reshape(1, draws * chains, -1), np.array([run.reason], dtype=object), "nuts", run.stats
    )
