"""What tables and figures show of a study: each method once, under one name, and each scenario in few words."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError, listed, unknown
from bayesest.reporting.numbers import number
from bayesest.studies.measures import MEASURES, OF_INTERVALS
from bayesest.studies.performance import Performance
from bayesest.studies.records import POSTERIOR, Findings, Series
from bayesest.studies.truths import describe

FAILED, RISK, RATE = "failed_share", "risk", "rate"
RISK_FAILED = "risk failed"
"""Stands for the share in which a whole vector failed."""
_UNRANKED = (FAILED, RATE, "coverage", "bias_eliminated_coverage")
"""Intervals are judged against their own level, and not against each other."""
_SAME = 1e-4
"""Two searches for one maximum, and for its limits, agree to this share."""


def names_in(chosen: Any) -> list[Any]:
    return list(chosen) if isinstance(chosen, Iterable) and not isinstance(chosen, str) else [chosen]


def same_ml(one: Array, other: Array) -> bool:
    """Whether two models gave the same ML estimates and limits."""
    size = np.median(np.abs(finite)) if (finite := one[np.isfinite(one)]).size else 0
    return bool(np.allclose(one, other, _SAME, _SAME * size, equal_nan=True))


class Display:
    def __init__(self, performance: Performance) -> None:
        self.performance = performance
        self.protocol, self.findings = performance.protocol, performance.findings
        self.titles = MEASURES | {name: f"{name.removesuffix('_risk')} risk" for name in performance.losses}
        self.titles[FAILED] = "share that failed"
        if self.protocol.vectors:
            self.titles[RISK] = "summed risk"
        if self.protocol.decision:
            self.titles[RATE] = "rate of the decision"

    @cached_property
    def factors(self) -> list[str]:
        """The fewest true values that tell the points apart, with the one that has most values first."""
        points, kept = self.performance.points, list[str]()
        for name in sorted(self.performance.varying, key=lambda name: -points[name].nunique()):
            if not kept or len(points[[*kept, name]].drop_duplicates()) > len(points[kept].drop_duplicates()):
                kept.append(name)
        return kept

    @cached_property
    def scenarios(self) -> pd.DataFrame:
        """A row for each, with a column for n and for each of the `factors`."""
        rows = [
            {"n": f.n} | {f"true {name}": f.truth.get(name, np.nan) for name in self.factors}
            for f in self.findings
        ]
        return pd.DataFrame(rows)

    def where(self, position: int, columns: Iterable[str] | None = None) -> str:
        """A scenario in words, by default by whatever varies."""
        frame = self.scenarios
        columns = frame.columns[frame.nunique(dropna=False) > 1] if columns is None else columns
        return ", ".join(f"{name} = {number(frame[name][position])}" for name in columns)

    def setting(self, positions: list[int], axis: str | None = None) -> tuple[list[str], str]:
        """The columns that tell facets apart, and in words what all the scenarios share."""
        scenarios = self.scenarios.iloc[positions].drop(columns=axis or [])
        varies = scenarios.nunique(dropna=False) > 1
        stated = self.findings[positions[0]].stated
        fixed = {name: x for name, x in stated.items() if name not in self.performance.varying}
        truth = "truth drawn from the prior" if self.protocol.drawn else describe(fixed) * (len(fixed) <= 4)
        words = [
            self.where(positions[0], scenarios.columns[~varies]),
            truth and "true " * bool(fixed) + truth,
        ]
        return list(scenarios.columns[varies]), ", ".join(filter(None, words))

    @property
    def decision(self) -> str:
        return f"How often P({self.protocol.decision}) exceeds {self.protocol.threshold:g}"

    @cached_property
    def _same_ml(self) -> dict[tuple[Hashable, str], Hashable]:
        """For ML under each model, the first model under which it gave the same estimates and limits."""
        found: dict[tuple[Hashable, str], list[Series]] = {}
        for _, s in self.performance.all():
            if s.kind in ("ml", "wald"):
                found.setdefault((s.model, s.estimator), []).append(s)

        def same(one: list[Series], other: list[Series]) -> bool:
            return [s.parameter for s in one] == [s.parameter for s in other] and all(
                same_ml(np.array([a.estimate, a.lb, a.ub]), np.array([b.estimate, b.lb, b.ub]))
                for a, b in zip(one, other, strict=True)
            )

        return {
            key: next(model for (model, name), other in found.items() if name == key[1] and same(own, other))
            for key, own in found.items()
        }

    def method(self, s: Series) -> str:
        """Its name, with the model's label if that matters."""
        distinct = {model for (_, name), model in self._same_ml.items() if name == s.estimator}
        alone = s.kind == "own" or not self.protocol.labelled or len(distinct) == 1
        return (
            s.title if alone else f"{s.title} ({number(self._same_ml.get((s.model, s.estimator), s.model))})"
        )

    def shown(self, series: Iterable[Series], intervals: bool) -> list[bool]:
        """Which series do not merely repeat another's estimates, or its `intervals`."""
        seen, found = set(), []
        for s in series:
            model = None if s.kind == "own" else self._same_ml.get((s.model, s.estimator), s.model)
            kind = "posterior" if intervals and s.kind in POSTERIOR else s.estimator
            kind = "ml" if s.kind == "wald" and not intervals else kind
            found.append((key := (s.parameter, model, kind, s.kind == "own")) not in seen)
            seen.add(key)
        return found

    def series(self, found: Findings, parameter: str, intervals: bool = False) -> list[Series]:
        some = [s for s in found.series if s.parameter == parameter]
        return [s for s, kept in zip(some, self.shown(some, intervals), strict=True) if kept]

    def measures(self, measure: Any, default: list[str]) -> list[str]:
        for name in (chosen := default if measure is None else names_in(measure)) or [""]:
            if not isinstance(name, str) or name not in self.titles:
                raise ModelError(unknown("measure", name, self.titles))
        return chosen

    def parameters(self, parameter: Any) -> list[str]:
        """A vector's name stands for itself and for its elements."""
        vectors, scalars = self.protocol.vectors, self.performance.parameters
        for name in (chosen := [*scalars, *vectors] if parameter is None else names_in(parameter)) or [""]:
            if name not in (*scalars, *vectors):
                raise ModelError(unknown("parameter", name, (*scalars, *vectors)))
        return list(dict.fromkeys(each for name in chosen for each in (*vectors.get(name, ()), name)))

    def positions(self, n: Any, point: Any) -> list[int]:
        """The scenarios with these sizes and points, by default all."""
        choices = {"n": self.performance.sizes, "point": list(range(len(self.performance.points)))}
        for name, value in (("n", n), ("point", point)):
            if value is not None:
                if not names_in(value) or any(each not in choices[name] for each in names_in(value)):
                    raise ModelError(f"Choose {name}= from: {listed(choices[name])}.")
                choices[name] = names_in(value)
        return [i for i, f in enumerate(self.findings) if f.n in choices["n"] and f.point in choices["point"]]

    def _about(self, groups: list[list[Series]], intervals: bool) -> pd.DataFrame:
        """For each scenario's series: what they are about, and whether they are shown."""
        rows = [
            (i, s.parameter, self.method(s), kept)
            for i, series in enumerate(groups)
            for s, kept in zip(series, self.shown(series, intervals), strict=True)
        ]
        return pd.DataFrame(rows, columns=["scenario", "parameter", "method", "shown"])

    @cached_property
    def rows(self) -> dict[bool, pd.DataFrame]:
        """The same for the rows of the study's table, by whether the measure is of intervals."""
        return {each: self._about([found.series for found in self.findings], each) for each in (False, True)}

    def _values(self, measure: str, shared: bool) -> tuple[pd.DataFrame, pd.DataFrame, str]:
        performance = self.performance
        if measure == RATE:
            labels = [number(label) if self.protocol.labelled else "Bayes" for label in self.protocol.labels]
            rows = [(i, "", label, True) for i in range(len(self.findings)) for label in labels]
            return pd.DataFrame(rows, columns=self.rows[False].columns), performance.decisions, RATE
        if measure in (RISK, RISK_FAILED):
            groups = [[s for s, *_ in performance.vectors(found)] for found in self.findings]
            column = FAILED if measure == RISK_FAILED else "shared_risk" if shared else RISK
            return self._about(groups, False), performance.risk, column
        ranked = shared and measure not in _UNRANKED
        return (
            self.rows[measure in OF_INTERVALS],
            performance.shared if ranked else performance.table,
            measure,
        )

    def cells(
        self, measures: list[str], parameters: list[str], positions: list[int], shared: bool
    ) -> pd.DataFrame:
        """A row for each number, with its ``scenario``, ``parameter``, ``measure``, ``method`` and ``error``."""
        parts = []
        for measure in measures:
            about, table, column = self._values(measure, shared)
            part = about.assign(
                measure=FAILED if measure == RISK_FAILED else measure,
                value=table[column],
                error=table.get(f"{column}_mcse", 0.0),
            )
            wanted = part["parameter"].isin([*parameters, ""]) & part["scenario"].isin(positions)
            parts.append(part[wanted & part["shown"] & part["value"].notna()].drop(columns="shown"))
        return pd.concat(parts, ignore_index=True)

    def failed(self, parameters: list[str], positions: list[int]) -> bool:
        """Whether some estimator failed often enough to show."""
        return bool(self.cells([FAILED], parameters, positions, False)["value"].gt(1e-6).any())

    def samples(self, measures: Iterable[str], shared: bool) -> str:
        """Which samples these measures are on, for where some estimator failed."""
        if not {*measures} - {*_UNRANKED}:
            return ""
        if not shared:
            return "Each method is measured on the samples where it has an estimate"
        covering = any("coverage" in name for name in measures)
        return f"{'All but coverage are' if covering else 'Methods are compared'} on the samples where none failed"

    def problems(self) -> list[str]:
        """The study's, with ML's once."""
        repeats = {key for key, first in self._same_ml.items() if first != key[0]}
        return [text for key, text in self.performance.problems.items() if key not in repeats]

    @cached_property
    def methods(self) -> dict[str, Series]:
        """A series of each method, in the order in which they are shown."""
        found = {self.method(s): s for s in reversed(self.findings[0].series)}
        order = [self.method(s) for s in self.findings[0].series]
        rank = {"ml": 0, "wald": 1, "own": 3}
        return dict(sorted(found.items(), key=lambda item: (rank.get(item[1].kind, 2), order.index(item[0]))))
