"""The effects of a user's model, given its parameters."""

from functools import cached_property

import numpy as np
import pytensor.tensor as pt

from bayesest.backends.evaluator import Evaluator
from bayesest.core.arrays import Array, Tensor, chunks
from bayesest.core.threads import building_graphs
from bayesest.inference.latent.base import JointDensity, Latent, joint_target
from bayesest.inference.latent.blocks import Blocks
from bayesest.inference.latent.integrand import Integrand
from bayesest.inference.target import Density, Target

_CHEAP, _MOST_WEIGHED = 5_000, 30
"""Up to this cost of a point, and this many parameters, importance sampling is quicker than NUTS on the effects."""
_STEP = 1e-4
"""For differences of the effects, in conditional sds."""


class ModelEffects(Latent):
    """`probes` are a few ordinary values of the parameters."""

    @building_graphs()
    def __init__(self, integrand: Integrand, probes: Array) -> None:
        self.integrand, self.probes = integrand, probes
        self.variables = [v for v in integrand.problem.variables if v.name in integrand.latent]
        width, size = probes.shape[1], integrand.size
        terms, _ = integrand.at(parameters := pt.dvector(), u := pt.dvector())
        self.count = len(Evaluator([parameters, u], [terms])(probes[0], np.zeros(size))[0])
        """Of its terms."""
        self._edges = [width, width + size]

    def __getstate__(self) -> dict:
        return {name: x for name, x in vars(self).items() if name not in ("_density", "_effects")}

    @cached_property
    @building_graphs()
    def _density(self) -> Density:
        """The weighted sum of the terms, whose gradient in the weights is the terms."""
        point, (width, end) = pt.tensor(shape=(self._edges[1] + self.count,)), self._edges
        terms, _ = self.integrand.at(point[:width], point[width:end])
        return Density(point, {}, (point[end:] * terms).sum(), point, own_code=False)

    @cached_property
    @building_graphs()
    def _effects(self) -> Density:
        point = pt.tensor(shape=(self._edges[1],))
        parts = self.integrand.at(point[: self._edges[0]], point[self._edges[0] :])[1]
        return Density(
            point, {}, point.sum(), pt.concatenate([parts["scale"], parts["value"]]), own_code=False
        )

    def _points(self, parameters: Array, u: Array, *rest: Array) -> Array:
        return np.concatenate(
            [np.broadcast_to(parameters[:, None], (*u.shape[:2], parameters.shape[1])), u, *rest], 2
        )

    def terms(self, parameters: Array, u: Array, weights: Array) -> tuple[Array, Array, Array]:
        gradient = self._density.gradients(self._points(parameters, u, weights))[1]
        in_parameters, in_u, terms = np.split(gradient, self._edges, axis=2)
        return terms, in_u, in_parameters

    def integrand_at(self, parameters: Array) -> Array:
        """Its log, at one ordinary value of the standardised effects."""
        u = np.random.default_rng(0).uniform(-0.3, 0.3, self.integrand.size)
        rest = np.r_[u, np.ones(self.count)]
        parts = (parameters[part] for part in chunks(len(parameters), len(rest), 2**19))
        points = (np.c_[part, np.tile(rest, (len(part), 1))][None] for part in parts)
        logps = np.concatenate([self._density.gradients(x)[0][0] for x in points])
        return np.where(np.isfinite(logps), logps, -np.inf)

    def _values(self, parameters: Array, u: Array) -> Array:
        return self._effects.packed(self._points(parameters, u))[0][..., self.integrand.size :]

    @cached_property
    @np.errstate(all="ignore")
    def blocks(self) -> Blocks:
        return Blocks(self.terms, self.probes, np.zeros(self.integrand.size), self.count)

    def loglik(self, parameters: Array, gradient: bool) -> tuple[Array, Array]:
        return self.blocks.loglik(parameters, gradient)

    @property
    def method(self) -> str:  # type: ignore[override]
        by = "by adaptive quadrature" if self.blocks.is_scalar else "by Laplace's method"
        return "exactly" if self.blocks.is_gaussian else by

    @property
    def is_exact(self) -> bool:  # type: ignore[override]
        return self.blocks.is_gaussian or self.blocks.is_scalar

    @property
    def is_cheap(self) -> bool:  # type: ignore[override]
        return self.is_exact and self.blocks.cost <= _CHEAP and self._edges[0] <= _MOST_WEIGHED

    @np.errstate(all="ignore")
    def modes(self, packed: Array) -> tuple[Array, Array]:
        u, root = self.blocks.mode(packed)
        moves = _STEP * self.blocks.directions(root)
        ahead, behind = (self._values(packed, u[:, None] + sign * moves) for sign in (1, -1))
        return self._values(packed, u[:, None])[:, 0], np.linalg.norm(ahead - behind, axis=1) / (2 * _STEP)

    @np.errstate(all="ignore")
    def covariance_root(self, packed: Array) -> Array:
        """R such that R'R is the effects' conditional covariance, at one value of the parameters."""
        u, root = self.blocks.mode(packed)
        moves = _STEP * self.blocks.apart(root)
        return np.subtract(*(self._values(packed, u[:, None] + sign * moves)[0] for sign in (1, -1))) / (
            2 * _STEP
        )

    @np.errstate(all="ignore")
    def draw(self, packed: Array, rng: np.random.Generator) -> Array:
        parts = (packed[part] for part in chunks(len(packed), self.blocks.cost, 2**19))
        return np.vstack([self._values(part, self.blocks.draw(part, rng)[:, None])[:, 0] for part in parts])

    @np.errstate(all="ignore")
    def joint(self, marginal: Target, row: int, centre: Array) -> Target:
        """Each effect that has a location and a scale is centred as far as the data outweigh its prior."""
        packed, size = marginal.values_at(centre[None]), self.integrand.size
        mode, root = self.blocks.mode(packed)
        [[found]] = self._effects.packed(self._points(packed, mode[:, None]))[0]
        scales, sds = found[:size], np.linalg.norm(self.blocks.directions(root)[0], axis=0)
        information = np.nan_to_num((sds**-2 - 1).clip(0) / scales**2)
        pull, placed = np.nan_to_num(mode[0] / scales), []
        centres = np.nan_to_num(found[size:])

        def placing(z: Tensor, span: slice, location: Tensor, scale: Tensor) -> Tensor:
            own, push, value = (pt.as_tensor(x[span]).reshape(z.shape) for x in (information, pull, centres))
            precision = 1 + own * scale**2
            placed.append(pt.log(precision).sum() / 2)
            return scale * (push + own * (value - location)) / precision + z / pt.sqrt(precision)

        def integrand(parameters: Tensor, standard: Tensor) -> tuple[Tensor, Tensor]:
            terms, parts = self.integrand.at(parameters, standard, placing if len(centres) == size else None)
            return terms.sum() - (parts["u"] ** 2).sum() / 2 - sum(placed), parts["value"]

        with building_graphs():
            return joint_target(JointDensity(marginal.density, {}, integrand), marginal, row, {}, size)
