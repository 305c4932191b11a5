"""A family's model as a problem, with the shortcuts that the family knows."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pymc as pm
from pytensor.graph import vectorize_graph

from bayesest.backends.evaluator import Evaluator, symbol, unchecked
from bayesest.builder import incomplete, pymc_model
from bayesest.builder.bound_family import LARGEST_VALUE, BoundFamily
from bayesest.builder.existence import judge, judge_poles
from bayesest.builder.family import Family
from bayesest.builder.prior_draws import log_prior_mass
from bayesest.core.arrays import Array, Arrays, chunks, take
from bayesest.core.cache import compiled
from bayesest.core.parameter import ORDERED, POSITIVE, SIMPLEX
from bayesest.core.prior import Geometry
from bayesest.core.sample import Sample
from bayesest.inference.graph import ModelGraph
from bayesest.inference.problem import Existence, Intervals, LogIntegral, Posterior, Problem, Walls
from bayesest.priors.reference import JEFFREYS

_LONG = 2000
"""With more observed numbers than this, ``pm.find_MAP`` gets the model on its statistics."""
_INTO_SPIKE = 1e-3
"""A search into a spike of the likelihood starts with its scale at this share of the prior's centre."""
_ON_WALL = 1e-6
"""An estimate is on a wall if its distance is within this share of that from the farthest."""
_NEAR_ZERO = 1e-100
"""At a scale of 0 the log-likelihood is infinite, with the sign that it has at this scale."""


class WithCorners(Family):
    """A regression whose likelihood may have a corner wherever a linear predictor meets an observation."""

    @abstractmethod
    def row_bounds(self, sample: Sample) -> dict[str, tuple[Array, Array, Array]]:
        """For the coefficients of each such predictor: the design, and the ends of its product with them."""


class FamilyProblem(BoundFamily, Problem):
    is_own_code = True

    @property
    def model(self) -> pm.Model:
        short = self.sample is not None and self.counts[0] * self.sample.y[0, 0].size <= _LONG
        return pymc_model.on_rows(self) if short else pymc_model.on_statistics(self)

    @cached_property
    def _inputs(self) -> tuple[tuple, Arrays]:
        return pymc_model.inputs(self)

    @property
    def graph(self) -> ModelGraph:
        """Data and hyperparameters are its inputs, so other data sets and other numbers build nothing."""
        potentials = [JEFFREYS] * self.has_jeffreys
        return compiled(self._inputs[0], lambda: ModelGraph(pymc_model.template(self), True, potentials))

    @property
    def data(self) -> Arrays:
        return self._inputs[1]

    @property
    def compiles_slowly(self) -> bool:
        return self.has_jeffreys

    @property
    def counts(self) -> Array:
        return self.stats["count"]

    @property
    def observations(self) -> Array:
        return self.sample.y[0] if self.sample else np.empty(0)

    @property
    def unconstrained_shapes(self) -> dict[str, tuple[int, ...]]:
        sizes = {u.name: (u.shape[0], u.parameter.domain) for u in self.unknowns if u.parameter.domain.joint}
        return {
            name: ({SIMPLEX: n - 1, ORDERED: n}.get(domain, n * (n + 1) // 2),)
            for name, (n, domain) in sizes.items()
        }

    @cached_property
    def domains(self) -> tuple[Array, Array]:
        ends = np.array([(p.domain.lower, p.domain.upper) for p in self.scalar_parameters()], dtype=float)
        lower, upper = ends.reshape(-1, 2).T
        return lower, upper

    @cached_property
    def geometries(self) -> list[Geometry]:
        return [prior.geometry for prior in self.scalar_priors()]

    @property
    def is_flat(self) -> bool:
        return all(prior.is_flat for prior in self.scalar_priors())

    @property
    def has_rules(self) -> bool:
        if self.walls and (self.maximizing or self.walls.ends.size):
            return False  # Corners are searched for one data set at a time.
        if self.has_jeffreys and getattr(self.family, "curved", False):
            return False  # How the prior falls along a curve's plateaus is left to the probes.
        return self.has_own_paths or bool(self.sample and self.family.knows_every_path(self.sample))

    @property
    def is_least_squares(self) -> bool:
        return self.is_complete and self.family.least_squares

    @property
    def is_least_deviations(self) -> bool:
        return self.is_complete and self.family.least_deviations

    def existence(self, objective: str = "posterior density") -> Existence:
        found = judge(self, objective)
        judge_poles(found, self, self.loglik, self.starts)
        return found

    @property
    def may_be_infinite(self) -> Array:
        return np.array([np.inf in p.endpoints for p in self.scalar_parameters()])

    @property
    def log_gaps(self) -> Array:
        return np.array([u.parameter.domain is ORDERED and i > 0 for u in self.unknowns for i in u.free])

    def allows(self, packed: Array) -> Array:
        values = self.unpack(packed)
        return np.all([u.parameter.allows(values[u.name]) for u in self.unknowns], axis=0)

    @property
    def edge_hint(self) -> str:
        if not (self.sample and self.sample.is_truncated):
            return self.ridge_hint
        tends = f": this family then tends to {limit}" if (limit := self.family.tail_limit) else ""
        return (
            f" Truncated data may fit best in a limit that no parameter values reach{tends}.{self.ridge_hint}"
        )

    @property
    def ridge_hint(self) -> str:
        return self.family.ridge_hint(self.stats)

    @property
    def plateaus(self) -> dict[int, str]:
        level = (u for u in self.unknowns if u.parameter.tends_to and not self.priors[u.name].is_proper)
        return {u.columns.start: u.parameter.tends_to for u in level}

    @property
    def levelling(self) -> list[int]:
        return [u.columns.start for u in self.unknowns if u.parameter.tends_to]

    @property
    def default_priors(self) -> dict[int, tuple[Array, Array]]:
        return {
            u.columns.start + int(np.searchsorted(u.free, i)): marginal
            for u in self.unknowns
            for i, marginal in self.priors[u.name].default_marginals().items()
        }

    @np.errstate(all="ignore")
    def starts(self) -> list[Array]:
        starts = self.family.starts(self.stats, self.priors)
        return [self.pack(start) for start in (*starts, *self._in_spikes(starts[0]))]

    def _in_spikes(self, start: Arrays) -> Iterator[Arrays]:
        """Where the likelihood is unbounded as a scale shrinks, a prior that vanishes faster leaves a mode."""
        scalars = {u.name: self.priors[u.name].geometry for u in self.unknowns if not u.shape}
        steep = {
            name: x for name, x in scalars.items() if x.lower == 0 and x.at_lower == np.inf and x.centres
        }
        for path in self.boundary_paths if steep else ():
            scales = [x.name for x in path.limits if x.kind == "to_lower" and x.name in steep]
            places = {x.name: x.at for x in path.limits if x.kind == "settles" and x.name in scalars}
            if scales and (rising := np.logical_and(path.when, path.power > 0)).any():
                deep = {name: np.atleast_2d(at)[0] for name, at in places.items()}
                deep |= {name: _INTO_SPIKE * steep[name].centres[0] for name in scales}
                yield start | {name: np.where(rising, x, start[name]) for name, x in deep.items()}

    def information_roots(self, packed: Array) -> Arrays:
        roots = self.family.information_root(self.stats, self.unpack(packed))
        return {
            u.name: roots[u.name][..., u.free] if u.shape else roots[u.name][:, None, None]
            for u in self.unknowns
            if u.name in roots
        }

    @np.errstate(all="ignore")
    def closed_mode(self) -> Array | None:
        closed = self.is_complete and not self.has_jeffreys
        values = self.family.mode(self.stats, self.priors) if closed else None
        return None if values is None else self.pack(values)

    @property
    def is_local(self) -> Array:
        return np.broadcast_to(self.family.is_local(self.stats, self.priors), self.size)

    @property
    def is_periodic(self) -> bool:
        return bool(self.family.circular and self.is_local.all())

    @np.errstate(all="ignore")
    def closed_posterior(self) -> Posterior | None:
        closed = self.is_complete and not (self.candidates or self.has_jeffreys)
        return self.family.posterior(self.stats, self.priors) if closed else None

    @np.errstate(all="ignore")
    def closed_intervals(self, ml: Array, prob: float) -> Intervals | None:
        found = self.is_complete and self.family.intervals(self.stats, self.priors, self.unpack(ml), prob)
        if not found:
            return None
        return Intervals(*(self.pack({name: each[i] for name, each in found.items()}) for i in range(3)))

    @np.errstate(all="ignore")
    def cutoff(self, ml: Array, prob: float) -> Array:
        if self.is_complete:
            return self.family.cutoff(self.stats, self.priors, prob)
        return super().cutoff(ml, prob)

    @cached_property
    def kinks(self) -> dict[int, Array]:
        names = {self.family.kinked, *(() if self.is_complete else self._thresholds)} & self.columns.keys()
        if self.sample is None or not names:
            return {}
        shape, kinks = self.sample.y.shape, {}
        ends = np.hstack([np.broadcast_to(x, shape) for x in self.sample.bounds.values()] + [self.sample.y])
        for column in sorted(self.columns[name].start for name in names):
            inside = (ends > self.supports[0][:, [column]]) & (ends < self.supports[1][:, [column]])
            if inside.any():
                kinks[column] = np.where(inside, ends, np.nan)[:, inside.any(0)]
        return kinks

    @property
    def _thresholds(self) -> list[str]:
        """The parameters at which the support ends."""
        return list(self.family.bounds(self.stats)) if "least" in self.stats else []

    @cached_property
    def walls(self) -> Walls | None:
        if not (self.sample and isinstance(self.family, WithCorners)):
            return None
        bounds = self.family.row_bounds(self.sample)
        normals, ends = [], []
        for u in (u for u in self.unknowns if u.name in bounds):
            design, lower, upper = bounds[u.name]
            packed, known = np.zeros((len(design), self.width)), design @ self.fixed[u.name]
            packed[:, u.columns] = design[:, u.free]
            normals += [packed, -packed]
            ends += [upper - known, known - lower]
        if not normals:
            return None
        finite = np.isfinite(np.concatenate(ends))
        return Walls(np.vstack(normals)[finite], np.concatenate(ends)[finite])

    @property
    def tie_breaks(self) -> Array:
        return self.pack(dict.fromkeys(self.priors, np.nan) | self.family.tie_breaks(self.stats))

    def jumps(self, ml: Array) -> Array:
        walled = super().jumps(ml)
        if self.walls:
            slack = self.walls.ends - self.walls.normals @ ml[0]
            walled = self.walls.normals[slack <= _ON_WALL * slack.max(initial=0)].any(0)
        if "least" not in self.stats:
            return walled
        on_data = ((ml == self.stats["least"][:, None]) | (ml == self.stats["most"][:, None])).all(0)
        for column, ends in self.kinks.items():  # The outermost interval's end takes the place of a value.
            on_data[column] |= (ml[:, [column]] == ends).any(1).all()
        return walled | on_data & [p.name in self._thresholds for p in self.scalar_parameters()]

    def log_prior_mass(self, rng: np.random.Generator) -> LogIntegral:
        return log_prior_mass(self, rng)

    def loglik(self, packed: Array) -> Array:
        return self.loglik_at(self.unpack(packed))

    def loglik_at(self, values: Arrays) -> Array:
        """The same for every parameter by name, the known ones too."""
        names = [*self.stats, *(f"value {name}" for name in values)]
        finite = [np.clip(value, -LARGEST_VALUE, LARGEST_VALUE) for value in values.values()]
        arrays = [np.asarray(array, dtype=float) for array in (*self.stats.values(), *finite)]

        def build() -> Evaluator:
            one = {name: symbol(name, array.ndim - 1) for name, array in zip(names, arrays, strict=True)}
            many = {variable: symbol(name, variable.ndim + 1) for name, variable in one.items()}
            total = unchecked(
                [incomplete.loglik(self.family, {name: one[f"value {name}"] for name in values}, one)]
            )
            return Evaluator(list(many.values()), vectorize_graph(total, many))

        evaluator = compiled(
            ("loglik", self.family.structure, *zip(names, map(np.ndim, arrays), strict=True)), build
        )
        count, cost = max(map(len, arrays)), max(array[0].size for array in arrays)
        total = np.empty(count)
        for rows in chunks(count, cost):
            total[rows] = evaluator(
                *(np.broadcast_to(take(a, rows), (rows.stop - rows.start, *a.shape[1:])) for a in arrays)
            )[0]
        allowed = self.within_bounds(values)
        for parameter in self.family.parameters:
            value = values[parameter.name]
            allowed = allowed & parameter.allows(value)
            is_scale = parameter.domain is POSITIVE and not parameter.dims
            if is_scale and (edge := np.isnan(total) & (value == 0)).any():
                near = self.loglik_at(values | {parameter.name: np.maximum(value, _NEAR_ZERO)})
                total[edge] = np.copysign(np.inf, near[edge])
        missing = sum(np.isnan(value).reshape(len(value), -1).any(1) for value in values.values())
        return np.where(missing, np.nan, np.where(allowed, total, -np.inf))
