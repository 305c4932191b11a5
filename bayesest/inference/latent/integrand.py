"""A user's model as a function of its parameters and of standardised effects u, one term for each row.

The terms add up to the log density of the data and of u, less that of standard normals. An effect with a location
and a scale is that location plus the scale times u, so the model is smooth even where the scale is 0.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import graph_replace

from bayesest.backends.evaluator import guarded
from bayesest.core.arrays import Tensor, Tensors
from bayesest.core.variables import columns_of, slices

type Placing = Callable[[Tensor, slice, Tensor, Tensor], Tensor]
"""From some coordinates, their places among all, and their effects' location and scale, to u."""

_LOCATION_SCALE = ("normal", "lognormal", "t", "laplace", "logistic", "cauchy", "gumbel")
"""PyTensor's names for the distributions whose last two arguments are those, or the log's."""
_JITTER = 1e-13
"""Variances are raised by this share, so that a singular covariance has a Cholesky factor."""


class Integrand:
    def __init__(self, problem: Any, latent: list[str]) -> None:
        self.problem, self.latent = problem, latent
        self.parameters = [v for v in problem.variables if v.name not in latent]
        own = {v.name: v.shape for v in problem.variables}
        self._shapes = {name: problem.unconstrained_shapes.get(name, own[name]) for name in latent}
        self._spans = slices({name: int(np.prod(shape)) for name, shape in self._shapes.items()})
        self.size = self._spans[latent[-1]].stop

    def at(
        self, parameters: Tensor, standard: Tensor, placing: Placing | None = None
    ) -> tuple[Tensor, Tensors]:
        """The terms; and each effect's ``value``, ``u`` and ``scale``."""
        graph, columns = self.problem.graph, columns_of(self.parameters)
        known = {
            graph.values[v.name]: self._typed(v.name, parameters[columns[v.name]].reshape(v.shape))
            for v in self.parameters
        }
        terms, parts = [], []
        for name, span in self._spans.items():
            u, value, scale, logp = self._effect(
                name, standard[span].reshape(self._shapes[name]), known, placing
            )
            known[graph.values[name]] = self._typed(name, value)
            compensation = u**2 / 2 + np.log(2 * np.pi) / 2
            terms += [logp + compensation] if logp is not None and logp.ndim == u.ndim else []
            terms += [logp, compensation] if logp is not None and logp.ndim != u.ndim else []
            parts.append((value, u, scale * pt.ones_like(u)))
        terms += graph_replace(list(graph.log_likelihoods.values()), known, strict=False)
        joined = [
            pt.concatenate([x.astype("float64").ravel() for x in each])
            for each in (terms, *zip(*parts, strict=True))
        ]
        return guarded(joined[:1])[0], dict(zip(("value", "u", "scale"), joined[1:], strict=True))

    def _typed(self, name: str, value: Tensor) -> Tensor:
        like = self.problem.graph.values[name]
        return like.type.filter_variable(value.astype(like.dtype))

    def _effect(
        self, name: str, u: Tensor, known: dict[Tensor, Tensor], placing: Placing | None
    ) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
        """Its u, its value, the scale between them, and the log density of u unless that is standard normal."""
        model, graph = self.problem.model, self.problem.graph
        rv = model[name]
        op, transform = rv.owner.op, model.rvs_to_transforms[rv]
        kind = getattr(op, "name", "") if isinstance(op, pt.random.op.RandomVariable) else ""
        usual = transform is None or (kind == "lognormal" and transform.name == "log")
        if usual and kind in (*_LOCATION_SCALE, "multivariate_normal"):
            *others, location, scale = graph_replace(graph.of(op.dist_params(rv.owner)), known, strict=False)
            if kind == "multivariate_normal":
                return (
                    u,
                    location
                    + (pt.linalg.cholesky(scale * (1 + _JITTER * pt.eye(u.shape[-1]))) * u[..., None, :]).sum(
                        -1
                    ),
                    1.0,
                    None,
                )
            if kind == "laplace":  # Through its quantiles, since no rule integrates across its corner.
                side = pt.switch(u > 0, 1, -1)
                return (
                    u,
                    location - scale * side * (pt.log(pt.erfcx(side * u / np.sqrt(2))) - u**2 / 2),
                    scale,
                    None,
                )
            u = placing(u, self._spans[name], location, scale) if placing and kind != "lognormal" else u
            value = pt.exp(location + scale * u) if kind == "lognormal" else location + scale * u
            is_normal = kind in ("normal", "lognormal")
            return (
                u,
                value,
                scale,
                None if is_normal else pm.logp(rv.owner.op(*others, 0.0, 1.0, size=u.shape), u),
            )
        value, log_jacobian = u, 0.0
        if transform is not None:
            inputs = rv.owner.inputs
            typed = model.rvs_to_values[rv].type.filter_variable(u)
            maps = graph.of([transform.backward(typed, *inputs), transform.log_jac_det(typed, *inputs)])
            value, log_jacobian = graph_replace(maps, known, strict=False)
        logp = graph_replace(
            graph.log_priors[name], known | {graph.values[name]: self._typed(name, value)}, strict=False
        )
        alike = getattr(log_jacobian, "ndim", 0) == logp.ndim or transform is None
        return u, value, 1.0, logp + log_jacobian if alike else logp.sum() + pt.sum(log_jacobian)
