"""A regression whose main formula has group terms."""

import copy
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesest.builder.boundary_paths import BoundaryPath
from bayesest.builder.groups import marginal
from bayesest.builder.groups.covariance import Grouping
from bayesest.builder.groups.problem import MixedProblem
from bayesest.builder.groups.rows import PredictedRows
from bayesest.builder.observation import WithEffects
from bayesest.core.arrays import Array, Arrays, Tensor, Tensors, under_prefix
from bayesest.core.errors import ModelError, unknown
from bayesest.core.parameter import CORRELATION, Parameter
from bayesest.core.prior import FLAT, Known, Prior, Priors, each
from bayesest.core.sample import Sample
from bayesest.data.columns import folded
from bayesest.data.formula import Terms, sides
from bayesest.data.group_terms import GroupTerms, split_groups
from bayesest.families.regression import mixed_paths, mixed_pilot
from bayesest.families.regression.equation import Column, Linear
from bayesest.families.regression.general import General
from bayesest.families.regression.linked import Linked
from bayesest.priors.binding import shaped
from bayesest.priors.reference import is_jeffreys
from bayesest.priors.spellings import as_prior
from bayesest.results.mixed_record import MixedRecord

_NO_JOINT_PRIOR = (
    "Group terms go with neither Jeffreys's prior, since the information has no closed form once the effects are "
    "integrated out, nor a joint one, which leaves out their sds. Give coef=, sd= and corr= their own."
)
_ONE_CORRELATION = Parameter("corr", replace(CORRELATION, joint=False))
_NEW = "\N{WORD JOINER}new level"
"""Stands in the place of a grouping column that new rows leave out."""


class Mixed(Linked, WithEffects):
    """`plain` is the same regression without its group terms. It gives the starts and defaults of its parameters."""

    record_type = MixedRecord
    plain: General
    groups: list[GroupTerms]
    groupings: list[Grouping]
    """With their shapes, in the copy that a problem holds."""
    _group_priors: dict[str, Any]

    def __init__(
        self,
        kind: type[General],
        maker: Any,
        formula: str,
        sd: Any = None,
        corr: Any = None,
        **arguments: Any,
    ) -> None:
        if arguments.get("prior") is not None:
            raise ModelError(_NO_JOINT_PRIOR)
        left, right = sides(formula, needs_response=False)
        fixed, groups = split_groups(right)
        if "." in fixed.split():
            fixed += "".join(f" - `{name}`" for group in groups for name in group.by)
        self._set(plain=kind(maker, f"{left} ~ {fixed}", **arguments), groups=groups)
        super().__init__(maker, formula, **arguments)
        if self.main in self.family.thresholds:
            raise ModelError(
                f"The main parameter of {self.family_name} is an end of its support, and such an end takes no group "
                "terms: the likelihood jumps to 0 at every row. Use a smooth family, such as LogNormal."
            )
        written = {name: _priors_in(x) for name, x in {"sd": sd, "corr": corr}.items() if x is not None}
        self._set(_group_priors={}, written=self.written | written)
        for keyword, spelling in written.items():
            self._assign(keyword, spelling)

    def _set_equations(
        self, formula: str, parameters: dict[str, Parameter], varied: Mapping[str, Linear | Column]
    ) -> None:
        main = Linear(self.plain.formula, link=self.plain.equations[0].link)
        super()._set_equations(formula, parameters, {**varied, self.main: main})
        terms = [terms for group in self.groups for terms, _ in group.blocks]
        groupings, count = [Grouping(group.name) for group in self.groups], len(self.equations)
        spreads = [
            p
            for g, group in zip(groupings, self.groups, strict=True)
            for p in (g.sd, g.corr)[: 1 + group.may_be_correlated]
        ]
        names = (*self.inputs, *(name for each in terms for name in each.names), *self._grouped_by)
        self._set(
            groupings=groupings,
            parameters=(*self.parameters[:count], *spreads, *self.parameters[count:]),
            inputs=tuple(dict.fromkeys(names)),
            optional=(*self.optional, *(name for each in terms for name in each.optional)),
        )

    @property
    def _grouped_by(self) -> list[str]:
        return [name for group in self.groups for name in group.by]

    @property
    def every_terms(self) -> list[Terms]:
        return [*super().every_terms, *(terms for group in self.groups for terms, _ in group.blocks)]

    @property
    def only_grouping(self) -> list[str]:
        return [name for name in self._grouped_by if not any(name in each.names for each in self.every_terms)]

    def _assign(self, keyword: str, spelling: Any) -> None:
        """Give each factor its prior, from one for all or from a dict by factor."""
        own = {g.name: p for g in self.groupings if (p := getattr(g, keyword)) in self.parameters}
        if not own:
            raise ModelError("corr= is for correlated effects, as in (1 + x | g), and this formula has none.")
        for key, prior in (spelling if isinstance(spelling, dict) else dict.fromkeys(own, spelling)).items():
            if (parameter := own.get(key.replace(":", "_")) or own.get(key)) is None:
                raise ModelError(unknown(f"grouping factor for {keyword}=", key, own))
            by_term = isinstance(prior, dict) and keyword == "sd"
            for part in prior.values() if by_term else [prior := as_prior(prior)]:
                part.check_suits(
                    _ONE_CORRELATION if keyword == "corr" and part.is_known and not part.shape else parameter
                )
            self._group_priors[parameter.name] = prior

    @property
    def structure(self) -> Hashable:
        return super().structure, *self.groupings

    def describe(self, sample: Sample) -> str:
        right = sides(self.formula, needs_response=False)[1]
        return super().describe(sample).replace(f"~ {self.equations[0].terms.text}", f"~ {right}", 1)

    def predictors(self, frame: pd.DataFrame, like: dict) -> tuple[Arrays, dict[str, tuple], dict]:
        given, labels, codings = super().predictors(frame, like)
        for g, group in zip(self.groupings, self.groups, strict=True):
            level, given[g.z], coding = group.design(frame, like.get(g.effects))
            given[g.level], codings[g.effects] = level.astype(float), coding
            labels |= dict(zip(g.dims, (coding.level_labels, coding.terms), strict=True))
            if g.corr in self.parameters:
                pairs = replace(g, correlated=coding.correlated).pairs.T
                labels[g.corr.dims[0]] = tuple(f"{coding.terms[a]}, {coding.terms[b]}" for a, b in pairs)
        return given, labels, codings

    def new_frame(self, data: Any) -> pd.DataFrame:
        """Rows that do not say their level are of a new one."""
        frame = super().new_frame(data)
        if isinstance(frame.columns, pd.RangeIndex):
            return frame
        known = {folded(name) for name in frame.columns}
        return frame.assign(**{name: _NEW for name in self.only_grouping if folded(name) not in known})

    def written_priors(self, sample: Sample) -> Priors:
        priors = {}
        for p in (p for g in self.groupings for p in (g.sd, g.corr) if p in self.parameters):
            labels, prior = sample.labels[p.dims[0]], self._group_priors.get(p.name, FLAT)
            if isinstance(prior, dict):
                for term in prior.keys() - set(labels):
                    raise ModelError(unknown(f"term of {p.name}", term, labels))
                prior = each([prior.get(label, FLAT) for label in labels])
            priors[p.name] = shaped(p, prior, (len(labels),)) if labels else Known(np.empty(0))
        return super().written_priors(sample) | priors

    def rows(self, sample: Sample) -> PredictedRows:
        own = {name for g in self.groupings for name in (g.level, g.z)}
        return PredictedRows(
            self.plain, replace(sample, given={n: x for n, x in sample.given.items() if n not in own})
        )

    def _shaped(self, sample: Sample) -> list[Grouping]:
        codings = ((g.name, sample.coding[g.effects]) for g in self.groupings)
        return [Grouping(name, len(coding.terms), coding.correlated) for name, coding in codings]

    def problem(self, sample: Sample) -> MixedProblem:
        if "prior" in self.written or any(map(is_jeffreys, self.written.values())):
            raise ModelError(_NO_JOINT_PRIOR)
        family = copy.copy(self)
        vars(family)["groupings"] = self._shaped(sample)
        plain, stats, marginals = mixed_pilot.prepared(family, sample)
        stats |= {f"plain {name}": x for name, x in plain.stats.items()} | {"count": plain.stats["count"]}
        priors = self.written_priors(sample) | plain.priors
        priors = {p.name: priors[p.name] for p in self.parameters}
        problem = MixedProblem(family, stats, priors, sample.labels, sample, marginals=marginals)
        if problem.candidates:
            raise ModelError("A formula with group terms takes no OneOf prior.")
        return problem

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        return marginal.loglik(stats["handle"], {p.name: values[p.name] for p in self.parameters})

    def with_spread(self, values: Arrays, given: Arrays) -> tuple[Arrays, Arrays]:
        """The effects of known levels join the ``offset``, and those of new levels give its sd, the ``spread``."""
        given, offset, variance = dict(given), given.get("offset", 0), 0
        for g in self.groupings:
            level, z = given.pop(g.level).astype(int), given.pop(g.z)
            if (level >= 0).any():
                effects = values[g.effects][np.arange(len(values[g.effects]))[:, None], level]
                offset = offset + (effects * z).sum(2) * (level >= 0)
            if (level < 0).any():
                variance = variance + (z @ g.covariance(values) * z).sum(2).clip(0) * (level < 0)
        zeros = np.zeros(level.shape)
        given |= {"offset": offset + zeros, "spread": np.sqrt(variance) + zeros}
        return {p.name: values[p.name] for p in self.plain.parameters}, given

    def conditioned(self, values: Arrays, given: Arrays) -> tuple[Arrays, Arrays]:
        """At each draw, one normal deviate stands for the effects of any new levels."""
        own, given = self.with_spread(values, given)
        given["offset"] = given["offset"] + values["deviate"][:, None] * given.pop("spread")
        return own, given

    def starts(self, stats: Arrays, priors: Priors) -> list[Arrays]:
        own = under_prefix("start ", stats)
        return [start | own for start in self.plain.starts(under_prefix("plain ", stats), priors)[:1]]

    def information_root(self, stats: Arrays, start: Arrays) -> Arrays:
        return self.plain.information_root(under_prefix("plain ", stats), start) | {
            "coef": stats["coef root"]
        }

    def bounds(self, stats: Arrays) -> dict[str, tuple[Array, Array]]:
        return self.plain.bounds(under_prefix("plain ", stats))

    def floors(self, stats: Arrays, maximizing: bool) -> Arrays:
        return self.plain.floors(under_prefix("plain ", stats), maximizing)

    def ceilings(self, stats: Arrays, maximizing: bool) -> Arrays:
        return self.plain.ceilings(under_prefix("plain ", stats), maximizing)

    def predictive_order(self, stats: Arrays, priors: Priors) -> float:
        return self.plain.predictive_order(under_prefix("plain ", stats), priors)

    def paths_from_rows(self, sample: Sample, priors: Priors) -> list[BoundaryPath]:
        return mixed_paths.boundary_paths(self, sample, priors)

    def knows_every_path(self, sample: Sample) -> bool:
        return self.plain.knows_every_path(sample)

    def free_noise(self, problem: MixedProblem) -> str:
        """If the rows have noise of their own whose size is free: the end of a sentence that says how to settle it."""
        assert problem.sample is not None
        if noise := mixed_pilot.gaussian_noise(self, problem.sample):
            prior = problem.priors.get(noise[0])
            return f", or make {noise[0]} known" if prior and prior.is_flat else ""
        one_trial = self.family_name == "Bernoulli" or np.max(problem.sample.given.get("n", np.inf)) == 1
        return " with light tails" if one_trial or "cutpoints" in problem.priors else ""


def _priors_in(spelling: Any) -> Prior | dict:
    if isinstance(spelling, Mapping | pd.Series):
        return {str(key): _priors_in(value) for key, value in spelling.items()}
    return as_prior(spelling)
