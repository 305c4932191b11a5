"""A regression with group effects as a problem: its model is the marginal one."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special

from bayesest.builder import pymc_model
from bayesest.builder.family_problem import FamilyProblem
from bayesest.builder.groups.covariance import Grouping, as_angles, as_cholesky
from bayesest.builder.groups.effects import GroupEffects
from bayesest.builder.groups.identifiability import confounded
from bayesest.builder.groups.marginal import Marginal
from bayesest.builder.groups.population import Averaged
from bayesest.core.arrays import TINY, Array, Arrays, Tensor, Tensors
from bayesest.core.cache import compiled
from bayesest.core.parameter import CORRELATION
from bayesest.core.prior import Prior
from bayesest.core.variables import split
from bayesest.inference.graph import ModelGraph
from bayesest.inference.latent.precision import root_of
from bayesest.inference.problem import Existence

_NO_SD, _PERFECT = 1e-4, 1e-10
"""An sd below `_NO_SD` times the least that the rows could measure is 0.

A correlation within `_PERFECT` of 1 or -1 is on that end.
"""
_OTHER_SIZES = (0.03, 4)
"""The multiples of the starting sds that are tried as well, where that is quick."""
_FAR = 1e12
"""A prior has its limiting tail this many of its own sizes out."""
_CORNERS = (
    "The likelihood has a corner at every row, so the effects cannot be integrated out to the accuracy that a "
    "maximum needs. Use the Bayes estimate, or a smooth family such as StudentT."
)


@dataclass(frozen=True)
class MixedProblem(FamilyProblem):
    marginals: tuple[Marginal, ...] = ()
    """They live as long as it does. Its statistics say which is each member's."""

    @property
    def groupings(self) -> list[Grouping]:
        family: Any = self.family
        return family.groupings

    @property
    def model(self) -> pm.Model:
        return pymc_model.on_statistics(self)

    @cached_property
    def latent(self) -> GroupEffects:
        family: Any = self.family
        assert self.sample is not None
        first = self.take(slice(1))
        return GroupEffects(first, Marginal.under(self.stats["handle"][0]), family.rows(first.sample))

    def unpack(self, packed: Array) -> Arrays:
        """Any columns beyond its own are the effects, and then a standard normal deviate for those of new levels."""
        values = super().unpack(packed)
        if packed.shape[-1] <= self.width:
            return values
        return (
            values | split(self.latent.variables, packed[..., self.width : -1]) | {"deviate": packed[..., -1]}
        )

    def with_latent(self, packed: Array, drawn: Array | None, rng: np.random.Generator) -> Array:
        """Draws with those of the effects, or else a mode with theirs, as `unpack` takes them."""
        if drawn is None:
            return np.column_stack([packed, self.latent.modes(packed)[0], [0]])
        even = special.ndtri((np.arange(len(packed)) + 0.5) / len(packed))
        return np.column_stack([packed, drawn.reshape(len(packed), -1), rng.permutation(even / even.std())])

    def with_effects(self, values: Arrays, count: int, rng: np.random.Generator) -> Arrays:
        drawn = {"deviate": rng.standard_normal(count)}
        for g in self.groupings:
            standard = rng.standard_normal((count, *(len(self.labels[dim]) for dim in g.dims)))
            drawn[g.effects] = standard @ root_of(g.covariance(values)).mT
        return values | drawn

    def is_new(self, given: Arrays) -> Array:
        """By factor and row, whether its level is not among those that were fitted."""
        return np.array([given[g.level][0] < 0 for g in self.groupings])

    def exponential_orders(self, given: Arrays) -> Array:
        """By row, the order below which the exponential of its new levels' effects has posterior moments.

        Given an sd they are lognormal's, and the likelihood falls only as a power of that sd. So the prior's
        tail decides, and must be that of a narrow normal or lighter.
        """
        factors = []
        for g, is_new in zip(self.groupings, self.is_new(given), strict=True):
            widths = [_gaussian_width(self.priors[g.sd.name].part(i)) for i in range(g.terms)]
            z = given[g.z][0] * is_new[:, None]
            reach = np.where(z == 0, 0, np.abs(z) * np.minimum(widths, 1 / TINY))
            factors.append(np.linalg.norm(reach, axis=1) if g.correlated else reach.max(1))
        return 1 / np.max(factors, axis=0).clip(TINY)

    def as_new(self, given: Arrays) -> Arrays:
        return given | {g.level: np.full_like(given[g.level], -1) for g in self.groupings}

    def unseen_as_new(self, given: Arrays) -> Arrays:
        """Rows that were held out of the sample may be all that a level has."""
        assert self.sample is not None
        levels = {g.level: self.sample.given[g.level] for g in self.groupings}
        return given | {
            name: np.where(np.isin(given[name], seen), given[name], -1) for name, seen in levels.items()
        }

    def averaged(self, packed: Array, given: Arrays) -> Averaged:
        """The family with new levels' effects integrated out, finely enough for these rows near these values."""
        family: Any = self.family
        spread = family.with_spread(self.unpack(packed), self.as_new(given))[1]["spread"].max()
        return Averaged(family, spread / self.latent.marginal.integral.unit)

    def given_to_rows(self, values: Tensors, given: Tensors) -> Tensors:
        offset: Tensor = given.get("offset", 0)
        for g in self.groupings:
            shape = tuple(len(self.labels[dim]) for dim in g.dims)
            model = pm.modelcontext(None)
            model.add_coords({dim: self.labels[dim] for dim in g.dims})
            if g.correlated:
                effects = pm.MvNormal(
                    g.effects, np.zeros(g.terms), g.covariance(values), shape=shape, dims=g.dims
                )
            else:
                effects = pm.Normal(g.effects, 0, values[g.sd.name], shape=shape, dims=g.dims)
            offset = offset + (effects[pt.cast(given[g.level], "int64")] * given[g.z]).sum(1)
        return given | {"offset": offset}

    @cached_property
    def _as_cholesky(self) -> list[Grouping]:
        """Those whose mode is sought in a Cholesky factor."""
        return [
            g
            for g in self.groupings
            if self.maximizing
            and all(self.priors[p.name].is_flat for p in (g.sd, g.corr)[: 1 + bool(g.correlated)])
        ]

    @property
    def graph(self) -> ModelGraph:
        plain = super().graph

        def build() -> ModelGraph:
            graph = copy.copy(plain)
            graph.cache = {}
            graph.transforms = plain.transforms | {
                name: as_angles(plain.values[name]) for name in self._correlations
            }
            for grouping in self._as_cholesky:
                graph.transforms |= as_cholesky(grouping, plain.values)
            return graph

        return compiled((plain, "for modes", *self._as_cholesky), build) if self.maximizing else plain

    @property
    def _correlations(self) -> list[str]:
        return [u.name for u in self.unknowns if u.parameter.domain is CORRELATION]

    @property
    def unconstrained_shapes(self) -> dict[str, tuple[int, ...]]:
        names = [*self._correlations, *(g.sd.name for g in self._as_cholesky)]
        return super().unconstrained_shapes | {name: self.shapes[name] for name in names}

    def _by_column(self, values: Arrays, otherwise: float) -> Array:
        return self.pack(dict.fromkeys(self.priors, otherwise) | values)

    @property
    def resolution(self) -> Array:
        sds = {g.sd.name: _NO_SD * self.stats[f"unit {g.name}"] for g in self._as_cholesky}
        return self._by_column(sds | dict.fromkeys(self._correlations, _PERFECT * self.maximizing), 0)

    @property
    def joint_scales(self) -> Array:
        scales = {}
        for g in self._as_cholesky:
            scales[g.sd.name] = self.stats[f"start {g.sd.name}"] / np.sqrt(2 * len(self.labels[g.dims[0]]))
            scales[g.corr.name] = scales[g.sd.name][:, g.pairs[1]]
        return self._by_column(dict.fromkeys(self._correlations, 0.2) | scales, np.nan)

    @property
    def tie_breaks(self) -> Array:
        """A correlation is level where either sd is 0."""
        free = {g.corr.name for g in self._as_cholesky}
        ties = self._by_column({name: 0 for name in self._correlations if name not in free}, np.nan)
        return np.fmin(super().tie_breaks, ties)

    @property
    def edge_hint(self) -> str:
        sharp = " Where a row's likelihood has a sharp edge, its effects cannot be integrated out accurately."
        return super().edge_hint + sharp * self.family.family.has_other_paths  # type: ignore[attr-defined]

    def loglik_at(self, values: Arrays) -> Array:
        return super().loglik_at(values) * (1 if self.latent.method else np.nan)

    def undefined(self, packed: Array) -> Array:
        """The columns of one estimate that are correlations of an effect that does not vary."""
        values = self.unpack(packed)
        zero = {g.corr.name: (values[g.sd.name][g.pairs] == 0).any(0) for g in self.groupings}
        return self._by_column(zero, 0)[0] > 0

    def starts(self) -> list[Array]:
        """There may be modes both at an sd of 0 and away from it. A prior with a corner at 0 always has one."""
        first, *others = super().starts()
        if not self.maximizing:
            return [first, *others]
        sds = self._by_column({g.sd.name: 1 for g in self.groupings}, 0)[0] > 0
        scaled = [
            first * np.where(sds, factor, 1)
            for factor in _OTHER_SIZES
            if self.latent.is_cheap and self.has_rules
        ]
        may_vanish = np.array([geometry.at_lower == 0 >= geometry.lower for geometry in self.geometries])
        alone = np.eye(self.width, dtype=bool)[sds & may_vanish & (self.resolution[0] == 0)]
        vanishing = np.vstack([alone, alone.any(0)]) if len(alone) > 1 else alone
        level = np.where(np.isfinite(self.tie_breaks), self.tie_breaks, first)
        return [first, *others, *scaled, *(np.where(chosen, 0, level) for chosen in vanishing)]

    def existence(self, objective: str = "posterior density") -> Existence:
        found = super().existence(objective)
        if not self.latent.method:
            found.no_mode[:] = _CORNERS
        if reason := confounded(self):
            found.no_mode[:], found.improper[:] = reason, reason
        for name in (name for name in self._correlations if self.priors[name].geometry.at_lower < 0):
            found.no_mode[:] = (
                f"The prior {self.priors[name]} is infinite at a correlation of 1, so the posterior density is "
                "unbounded. Use the Bayes estimate, or an eta of at least 1."
            )
        return found


def _gaussian_width(prior: Prior) -> float:
    """The sd of the normal whose far tail the prior's matches: 0 if it is bounded, and huge if it is heavier."""
    geometry = prior.geometry
    if prior.is_known or np.isfinite(geometry.upper):
        return 0
    if geometry.tail < np.inf:
        return np.inf
    far = _FAR * (geometry.scale + max(geometry.centres))
    with np.errstate(all="ignore"):
        return far / np.sqrt(-2 * prior.logpdf(np.array([far]))[0])
