"""A formula's group effects, given its parameters."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesest.backends.evaluator import symbol
from bayesest.builder.bound_family import LARGEST_VALUE, BoundFamily
from bayesest.builder.groups.marginal import BLOCK, Marginal
from bayesest.builder.groups.rows import PredictedRows
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors, chunks
from bayesest.core.cache import compiled
from bayesest.core.parameter import ORDERED
from bayesest.core.threads import in_threads
from bayesest.core.variables import Variable
from bayesest.inference.latent import standardised
from bayesest.inference.latent.base import JointDensity, Latent, joint_target
from bayesest.inference.latent.integral import Point
from bayesest.inference.latent.laplace import derivatives
from bayesest.inference.target import Target

_CHEAP, _MOST_WEIGHED = 12_000, 30
"""Up to this cost of a point, and this many parameters, importance sampling is quicker than NUTS on the effects."""
_UNPOOLED = 1e4
"""Effects with this multiple of one row's sd are in effect unpooled."""


@dataclass(frozen=True)
class GroupEffects(Latent):
    problem: BoundFamily
    """Of one data set."""
    marginal: Marginal
    rows: PredictedRows

    def __post_init__(self) -> None:
        integral, problem = self.marginal.integral, self.problem
        family: Any = problem.family
        variables = [
            Variable(g.effects, {dim: problem.labels[dim] for dim in g.dims}) for g in family.groupings
        ]
        is_cheap = integral.is_exact and integral.cost <= _CHEAP and problem.width <= _MOST_WEIGHED
        vars(self).update(
            variables=variables, method=integral.method, is_exact=integral.is_exact, is_cheap=is_cheap
        )

    def _point(self, packed: Array) -> Point:
        return self.marginal.point(self.problem.unpack(np.minimum(packed, LARGEST_VALUE)))

    def _packed(self, by_factor: Arrays) -> Array:
        names = {g.effects: g.name for g in self.marginal.groupings}
        return np.hstack([(x := by_factor[names[v.name]]).reshape(len(x), -1) for v in self.variables])

    @np.errstate(all="ignore")
    def _modes(self, point: Point) -> tuple[Array, Array]:
        u, precision = self.marginal.integral.mode(point)
        return self._packed(precision.design.unwhitened(precision.effects(u))), self._packed(precision.sds())

    def modes(self, packed: Array) -> tuple[Array, Array]:
        sds = self.problem.unpack(packed)
        varies = {
            g.name: (sds[g.sd.name][:, None] > 0).repeat(len(self.problem.labels[g.dims[0]]), 1)
            for g in self.marginal.groupings
        }
        modes, errors = np.where(self._packed(varies), self._modes(self._point(packed)), 0)
        return modes, errors

    def unpooled(self, packed: Array, factor: str) -> Array:
        """The modes with one factor's effects free. Where their level's rows do not settle them, they are NaN."""
        point, integral = self._point(packed), self.marginal.integral
        at = integral.design.names.index(factor)
        free = np.eye(integral.design.factors[at].terms)[None] * (_UNPOOLED * integral.unit) ** 2
        before, after = point.covariances[:at], point.covariances[at + 1 :]
        (found, sds), (_, wider) = (
            self._modes(point._replace(covariances=[*before, size * free, *after])) for size in (1, 4)
        )
        return np.where(wider < 1.1 * sds, found, np.nan)

    @np.errstate(all="ignore")
    def draw(self, packed: Array, rng: np.random.Generator) -> Array:
        integral, point = self.marginal.integral, self._point(packed)
        parts = [point.take(part) for part in chunks(len(packed), integral.cost, BLOCK)]
        drawn = in_threads(
            lambda each: integral.draw(*each), [*zip(parts, rng.spawn(len(parts)), strict=True)]
        )
        return self._packed(integral.design.unwhitened(np.vstack(drawn)))

    @cached_property
    def _shifting(self) -> list[str]:
        """The parameters that move the rows as their effects do."""
        return ["coef", *(p.name for p in self.problem.family.parameters if p.domain is ORDERED)]

    @np.errstate(all="ignore")
    def joint(self, marginal: Target, row: int, centre: Array) -> Target:
        integral, given = self.marginal.integral, self.rows.sample.given
        values = self.problem.unpack(marginal.values(centre[None, None], np.array([row]))[0])
        point, x, step = self.marginal.point(values), given["x"][0], integral.step
        u, precision = integral.mode(point)
        effects, offset = np.nan_to_num(precision.effects(u)[0]), given.get("offset", np.zeros((1, 1)))[0]
        eta = point.coef @ x.T + offset + integral.design.z @ effects
        _, [slope], [weights], _ = derivatives(self.rows, point.others, eta, step)
        shifts = [-weights[:, None] * x]
        for name in self._shifting[1:]:
            moved = point.others | {name: values[name] + step * np.eye(values[name].shape[1])}
            etas = np.broadcast_to(eta, (len(moved[name]), 1, len(x)))
            shifts.append((self.rows.logp_and_slope(moved, etas)[1][:, 0] - slope).T / step)
        arrays = standardised.approximation(
            integral.design,
            [each[0] for each in point.covariances],
            slope,
            weights.clip(0),
            effects,
            np.hstack(shifts),
        )
        arrays |= {
            "x": x,
            "offset": offset + 0 * slope,
            "at": np.hstack([values[name][0] for name in self._shifting]),
        }
        for i, factor in enumerate(integral.design.factors):
            arrays |= {f"level {i}": factor.level, f"z {i}": factor.z.T, f"whitening {i}": factor.whitening}
            arrays[f"unwhitening {i}"] = np.linalg.inv(factor.whitening)
        arrays |= self.rows.arrays

        def build() -> JointDensity:
            inputs = {name: symbol(name, array.ndim) for name, array in arrays.items()}
            return JointDensity(marginal.density, inputs, partial(self._integrand, inputs))

        key = ("joint", marginal.density, self.rows.structure, *self.marginal.groupings)
        return joint_target(compiled(key, build), marginal, row, arrays, integral.design.size)

    def _integrand(self, inputs: Tensors, vector: Tensor, standard: Tensor) -> tuple[Tensor, Tensor]:
        values, groupings = self.marginal.split(vector), self.marginal.groupings
        point = self.marginal.point(values, [inputs[f"whitening {i}"] for i in range(len(groupings))])
        moved = pt.concatenate([values[name] for name in self._shifting]) - inputs["at"]
        effects, logp = standardised.placed(
            standard, point.covariances, [g.terms for g in groupings], moved, inputs
        )
        eta, reported = inputs["x"] @ point.coef + inputs["offset"], {}
        for i, (grouping, own) in enumerate(zip(groupings, effects, strict=True)):
            level = inputs[f"level {i}"].astype("int64")
            eta += sum(own[a][level] * inputs[f"z {i}"][a] for a in range(grouping.terms))
            reported[grouping.effects] = (inputs[f"unwhitening {i}"] @ own).T.ravel()
        logp += self.rows.logp(point.others, eta, inputs).sum()
        return logp, pt.concatenate([reported[v.name] for v in self.variables])
