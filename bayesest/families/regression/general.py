"""Starts, defaults and boundary paths for formulas on any family, all taken from the plain family's own."""

from dataclasses import replace

import numpy as np

from bayesest.builder.boundary_paths import BoundaryPath
from bayesest.builder.family_problem import WithCorners
from bayesest.core.arrays import Array, Arrays, under_prefix
from bayesest.core.parameter import UNIT
from bayesest.core.prior import FLAT, Priors
from bayesest.core.sample import Sample
from bayesest.families.quadratic import minimise
from bayesest.families.regression import paths, two_ends
from bayesest.families.regression.equation import Equation
from bayesest.families.regression.least_squares import factorise
from bayesest.families.regression.linked import Linked
from bayesest.families.regression.links import LINKS
from bayesest.priors.defaults import default

_POOLS = ("detrended", "pooled")
"""The plain family is started on the values less their least-squares trend, and on the values as they are."""
_EDGE = 1e-3
"""A start at the end of a parameter's domain is moved this far in, since no link reaches the end."""
_LOG_ODDS_SD, _PRECISION_SD = 4.0, 5
"""The defaults for a share of structural zeros and for a precision span 1 in 3,000, and 20,000, at two sds."""


class WithPaths(Linked):
    """With boundary paths from its rows, however they were observed."""

    def own_priors(self, priors: Priors) -> Priors:
        """The plain family's priors: flat for whatever varies."""
        return {p.name: priors.get(p.name, FLAT) for p in self.family.parameters}

    def paths_from_rows(self, sample: Sample, priors: Priors) -> list[BoundaryPath]:
        own = paths.boundary_paths(self, sample, priors, self.own_priors(priors))
        return [*own, *two_ends.boundary_paths(self, sample, priors)]

    def knows_every_path(self, sample: Sample) -> bool:
        return paths.are_complete(self, sample, self.own_priors({}))


class General(WithPaths, WithCorners):
    """The likelihood goes row by row."""

    def reduce(self, sample: Sample) -> Arrays:
        stats, ys = super().reduce(sample), {"pooled": sample.y}
        weights = np.sqrt(sample.frequencies.mean(0))
        for equation in self.equations:
            q, root, inverse = factorise(sample.given[equation.x][0] * weights[:, None])
            offset = np.broadcast_to(sample.given.get(equation.offset, 0), (1, sample.rows))
            trend, unit = np.zeros((1, sample.rows)), np.ones(1)
            if (rough := self.rough_predictor(equation, sample)) is not None:
                trend = ((rough - offset) * weights) @ q @ q.T / weights + offset
                trend -= np.average(trend, axis=1, weights=weights**2)[:, None]
                ys["detrended"] = self.detrended(sample.y, trend)
                unit = (rough - trend).std(1) if equation.link == "identity" else unit
            elif equation.link == "identity" and equation in self._cornered:
                unit = sample.y.std(1)  # It is in the units of the values.
            stats[f"root {equation.name}"] = root / np.where(unit > 0, unit, 1)[:, None, None]
            for name, column in {"constant": 1, "trend": trend, "offset": offset}.items():
                stats[f"{name} of {equation.name}"] = np.atleast_2d(column * weights) @ q @ inverse.T
        trials = {name: x for name, x in sample.given.items() if name == "n"}
        for pool, y in ys.items():
            own = self.family.reduce(
                replace(sample, y=y, given=trials, coding=sample.coding["response"].coding)
            )
            stats |= {f"{pool} {name}": array for name, array in own.items()}
        return stats | {
            name: x for name, x in under_prefix("pooled ", stats).items() if name in ("least", "most")
        }

    def rough_predictor(self, equation: Equation, sample: Sample) -> Array | None:
        """What each row alone says of the main linear predictor, if the link can be applied to its value."""
        y, logs = sample.y, self.family.gaussian_scale(sample.y)
        if equation.is_main and equation.link == "log":
            return (-1 if self.family.falling else 1) * np.log(
                np.where(y > 0, y, np.maximum(y.mean() / 4, _EDGE))
            )
        unbounded = np.isinf([self.support.lower, self.support.upper]).all() and not self.discrete
        if equation.is_main and equation.link == "identity" and (unbounded or logs is not None):
            return y if logs is None else logs
        return None

    def detrended(self, y: Array, trend: Array) -> Array:
        if self.discrete:
            return y
        if np.isinf(self.support.lower):
            return y - trend
        return y * np.exp(trend if self.family.falling else -trend)

    def _constant(self, found: dict) -> dict:
        """The entries for parameters that do not vary."""
        return {p.name: found[p.name] for p in self.parameters if p.name in found}

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        starts: list[Arrays] = []
        for pool in (pool for pool in _POOLS if f"{pool} count" in stats):
            own = self.family.starts(under_prefix(f"{pool} ", stats), self.own_priors(priors))
            for start in own[: 1 if starts else 2]:
                start |= self.form.from_own(start) if self.form else {}
                coefs = {e.name: self._start(e, start, stats, priors, pool) for e in self.equations}
                starts.append(self._constant(start) | coefs)
        return starts

    def _start(self, equation: Equation, start: Arrays, stats: Arrays, priors: Priors, pool: str) -> Array:
        """The coefficients that come nearest to the plain family's start, with the free making up for any known."""
        name, link, value = equation.name, LINKS[equation.link], start[equation.parameter.name]
        value = np.clip(value, _EDGE, 1 - _EDGE) if link.domain is UNIT else value
        level = np.nan_to_num(link.of(value), posinf=-np.log(_EDGE), neginf=np.log(_EDGE))
        coef = np.reshape(level, (-1, 1)) * stats[f"constant of {name}"] - stats[f"offset of {name}"]
        coef = coef + (stats[f"trend of {name}"] if pool == "detrended" else 0)
        if not coef.size or not any(part.is_known for part in priors[name].parts):
            return coef
        root = np.broadcast_to(stats[f"root {name}"], (len(coef), *stats[f"root {name}"].shape[1:]))
        return minimise(root, coef, np.zeros(1), priors[name]).centre

    def written_priors(self, sample: Sample) -> Priors:
        """The prior of a direction with no formula is wrapped around the circle, as in the plain family."""
        priors = super().written_priors(sample)
        if self.circular in priors:
            priors[self.circular] = self.family.written_priors(sample)[self.circular]
        return priors

    def information_root(self, stats: Arrays, start: Arrays) -> Arrays:
        roots = {e.name: stats[f"root {e.name}"] for e in self.equations}
        own = under_prefix("pooled ", stats)
        rough = self.family.starts(own, self.own_priors({}))[0]
        return self._constant(self.family.information_root(own, rough)) | roots

    def bounds(self, stats: Arrays) -> dict[str, tuple[Array, Array]]:
        return self._constant(self.family.bounds(under_prefix("pooled ", stats) | stats)) if stats else {}

    @property
    def _cornered(self) -> list[Equation]:
        """The formulas for a threshold or a kinked location."""
        names = (self.family.kinked, *self.family.thresholds)
        return [e for e in self.equations if e.parameter.name in names]

    def row_bounds(self, sample: Sample) -> dict[str, tuple[Array, Array, Array]]:
        found = {}
        for e in self._cornered:
            lower, upper = (np.where(sample.frequencies[0] > 0, end[0], np.nan) for end in sample.ends)
            ends = self.family.bounds({"least": upper, "most": lower}).get(
                e.parameter.name, (-np.inf, np.inf)
            )
            offset = sample.given.get(e.offset, np.zeros((1, sample.rows)))[0]
            found[e.name] = (sample.given[e.x][0], *(paths.linked(e, end) - offset for end in ends))
        return found

    def admits(self, values: Arrays) -> Array:
        return np.ones(1, dtype=bool)

    def floors(self, stats: Arrays, maximizing: bool) -> Arrays:
        return self._constant(self.family.floors(under_prefix("pooled ", stats), maximizing))

    def ceilings(self, stats: Arrays, maximizing: bool) -> Arrays:
        return self._constant(self.family.ceilings(under_prefix("pooled ", stats), maximizing))

    def predictive_order(self, stats: Arrays, priors: Priors) -> float:
        return self.family.predictive_order(under_prefix("pooled ", stats), self.own_priors(priors))

    def _own_defaults(self, stats: Arrays) -> Priors:
        own = self.family.defaults(under_prefix("pooled ", stats))
        if self.form and own.keys() & set(self.form.replaces):
            own[self.form.precision.name] = default(1, _PRECISION_SD)
        return own

    def defaults(self, stats: Arrays) -> Priors:
        return self._constant(self._own_defaults(stats))

    def coefficient_defaults(self, stats: Arrays) -> dict[str, tuple[Array, Array]]:
        """Zellner's prior, wherever the likelihood levels off as a linear predictor grows."""
        own, found = self._own_defaults(stats), {}
        for equation in self.equations:
            name, root = equation.parameter.name, stats[f"root {equation.name}"][:1]
            if (equation.is_main and not self.family.levels_off) or root.shape[1] < root.shape[2]:
                continue
            if name in own:
                level, sd = own[name].default_marginals()[0]
            elif equation.parameter.domain is UNIT:
                level, sd = np.zeros(1), np.array([_LOG_ODDS_SD])
            else:
                continue
            spread = np.linalg.inv(root) * (sd * np.sqrt(stats["count"].mean()))[:, None, None]
            found[equation.name] = level[:, None] * stats[f"constant of {equation.name}"], spread
        return found
