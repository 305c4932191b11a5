"""A study's findings as frames."""

import itertools
from collections import Counter
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array
from bayesest.core.losses import as_loss
from bayesest.studies.measures import EFFECTIVE_DRAWS, Noise, count, crossing, mean, measures, paired, share
from bayesest.studies.records import POSTERIOR, Findings, Protocol, Series

_TIE = 1e-10
"""A probability this near the threshold equals it, but for rounding."""


def shared_samples(found: Findings) -> dict[str, Array]:
    """By parameter, the replicates in which every estimator answered. One that never did is no rival."""
    kept = {s.parameter: np.ones(found.count, dtype=bool) for s in found.series}
    for s in found.series:
        kept[s.parameter] &= ~np.isnan(s.estimate) | np.isnan(s.estimate).all()
    return kept


class Performance:
    def __init__(self, protocol: Protocol, findings: list[Findings]) -> None:
        self.protocol, self.findings = protocol, findings
        self.sizes = list(dict.fromkeys(each.n for each in findings))
        self.points = pd.DataFrame([each.stated for each in findings if each.n == self.sizes[0]], dtype=float)
        self.varying = [name for name, values in self.points.items() if values.nunique(dropna=False) > 1]
        self.parameters = list(dict.fromkeys(s.parameter for s in findings[0].series))
        self.losses = {f"{label}_risk": as_loss(label) for label in protocol.losses}

    def all(self) -> Iterator[tuple[Findings, Series]]:
        return ((found, series) for found in self.findings for series in found.series)

    def scenario_keys(self, found: Findings, model: Hashable, always: bool = True) -> dict[str, Any]:
        """The columns that say which model and scenario a row is about."""
        keys: dict[str, Any] = ({"model": model} if self.protocol.labelled else {}) | {"n": found.n}
        if len(self.points) > 1:
            keys["point"] = found.point
            if always or self.varying != self.parameters or len(self.varying) > 1:
                keys |= {f"true_{name}": found.truth.get(name, np.nan) for name in self.varying}
        return keys

    def _keys(self, found: Findings, s: Series) -> dict[str, Any]:
        about = {
            "parameter": s.parameter,
            "estimator": s.estimator,
            "truth": found.truth.get(s.parameter, np.nan),
        }
        return self.scenario_keys(found, s.model, always=False) | about

    def _is_sampled(self, model: Hashable, name: str) -> bool:
        return name in self.protocol.sampled[self.protocol.labels.index(model)]

    def _noise(self, s: Series) -> Noise:
        sampled = s.kind in POSTERIOR and self._is_sampled(s.model, s.parameter)
        return Noise.of_draws(s.lb, s.ub, self.protocol.ci_prob) if sampled else Noise()

    def _measured(self, found: Findings, s: Series, among: Array = True) -> dict[str, float]:
        return measures(
            s.truth, s.estimate, s.lb, s.ub, s.se, found.weights, self.losses, among, self._noise(s)
        )

    @cached_property
    def _own(self) -> list[dict[str, float]]:
        return [self._measured(*each) for each in self.all()]

    @cached_property
    def shared(self) -> pd.DataFrame:
        """Each row's measures on its `shared_samples`."""
        rows, own = [], iter(self._own)
        for found in self.findings:
            samples = shared_samples(found)
            for s, whole in zip(found.series, own, strict=False):
                kept = samples[s.parameter]
                row = whole if kept.all() else self._measured(found, s, kept)
                rows.append(row | {"shared": count(kept, found.weights) - row["failed"]})
        return pd.DataFrame(rows)

    @cached_property
    def table(self) -> pd.DataFrame:
        table = pd.DataFrame(
            [self._keys(*each) | row for each, row in zip(self.all(), self._own, strict=True)]
        )
        return table.assign(
            failed_share=[share(np.isnan(s.estimate), found.weights) for found, s in self.all()],
            shared=self.shared["shared"],
            shared_mse=self.shared["mse"],
            shared_mse_mcse=self.shared["mse_mcse"],
        )

    @cached_property
    def differences(self) -> pd.DataFrame:
        rows = []
        for found, parameter in itertools.product(self.findings, self.parameters):
            for a, b in itertools.combinations([s for s in found.series if s.parameter == parameter], 2):
                if a.model == b.model or (a.estimator == b.estimator and a.kind != "own"):
                    keys = self._keys(found, a)
                    keys["estimator"] = keys.pop("estimator")
                    keys |= {"versus_model": b.model} if self.protocol.labelled else {}
                    noises = self._noise(a).estimate, self._noise(b).estimate
                    verdict = paired(a.truth, a.estimate, b.estimate, found.weights, noises=noises)
                    rows.append(keys | {"versus": b.estimator} | verdict)
        empty = [*self._keys(*next(self.all())), "versus", *paired(*np.empty((3, 0)))]
        return pd.DataFrame(rows, columns=None if rows else empty)

    def vectors(self, found: Findings) -> Iterator[tuple[Series, Array, Array]]:
        """For each estimator of a vector: its first series under the vector's name, its summed losses, their noise."""
        for name, scalars in self.protocol.vectors.items():
            groups: dict[tuple, list[Series]] = {}
            for s in found.series:
                if s.parameter in scalars:
                    groups.setdefault((s.model, s.estimator), []).append(s)
            for (model, _), some in groups.items():
                if len(some) == max(len(each) for key, each in groups.items() if key[0] == model):
                    with np.errstate(all="ignore"):
                        losses = np.sum([(s.estimate - s.truth) ** 2 for s in some], axis=0)
                        noise = 2 * np.hypot.reduce(
                            [(s.estimate - s.truth) * self._noise(s).estimate for s in some]
                        )
                    estimate = np.where(np.isnan([s.estimate for s in some]).any(0), np.nan, 0)
                    yield some[0]._replace(parameter=name, estimate=estimate), losses, noise

    @cached_property
    def risk(self) -> pd.DataFrame:
        rows, names = [], ["parameter", "estimator", "failed", "failed_share"]
        names += ["risk", "risk_mcse", "shared_risk", "shared_risk_mcse"]
        for found in self.findings:
            vectors, weights = list(self.vectors(found)), found.weights
            for s, losses, noise in vectors:
                rivals = [np.isnan(x) for other, x, _ in vectors if other.parameter == s.parameter]
                fine, failed = ~np.isnan(losses), np.isnan(s.estimate)
                shared = fine & ~np.any([np.zeros_like(fine), *(x for x in rivals if not x.all())], axis=0)
                values = (s.parameter, s.estimator, count(failed, weights), share(failed, weights))
                risks = (*mean(losses, fine, weights, noise), *mean(losses, shared, weights, noise))
                rows.append(
                    self.scenario_keys(found, s.model) | dict(zip(names, values + risks, strict=True))
                )
        return pd.DataFrame(rows, columns=[*self.scenario_keys(self.findings[0], None), *names])

    @cached_property
    def decisions(self) -> pd.DataFrame:
        rows, names = [], ["rate", "rate_mcse", "meaning", "failed"]
        for found in self.findings:
            for label, probabilities in zip(self.protocol.labels, found.probabilities, strict=False):
                gaps = probabilities - (self.protocol.threshold or 0)
                variances = np.abs(probabilities * (1 - probabilities)) / EFFECTIVE_DRAWS
                flips = crossing(gaps, np.sqrt(variances) if self._is_sampled(label, "") else 0)
                rate = mean(1.0 * (gaps > _TIE), np.ones(found.count, dtype=bool), found.weights, flips)
                values = (*rate, self._meaning(found), count(np.isnan(probabilities), found.weights))
                rows.append(self.scenario_keys(found, label) | dict(zip(names, values, strict=True)))
        return pd.DataFrame(rows, columns=[*self.scenario_keys(self.findings[0], None), *names])

    def _meaning(self, found: Findings) -> str:
        if np.isnan(found.holds).any() and not self.protocol.drawn:
            return "rate"
        if self.protocol.drawn or np.ptp(found.holds):
            return "assurance"
        return "power" if found.holds[0] else "type I error"

    @cached_property
    def replicates(self) -> pd.DataFrame:
        counts, series = [found.count for found, _ in self.all()], [s for _, s in self.all()]
        keys = pd.DataFrame([self._keys(*each) for each in self.all()])
        table = keys.iloc[np.repeat(np.arange(len(keys)), counts)].reset_index(drop=True)
        table.insert(
            table.columns.get_loc("parameter"), "replicate", np.concatenate(list(map(np.arange, counts)))
        )
        fields = {name: name for name in ("truth", "estimate", "lb", "ub")} | {
            "problem": "reasons",
            "se": "se",
        }
        columns = {
            name: np.concatenate([getattr(s, field) for s in series]) for name, field in fields.items()
        }
        if self.protocol.decision:
            places = [(found, self.protocol.labels.index(s.model)) for found, s in self.all()]
            columns["probability"] = np.concatenate([found.probabilities[i] for found, i in places])
        if not self.protocol.reps:
            columns["weight"] = np.concatenate([found.weights for found, _ in self.all()])
        return table.assign(**columns)

    def failures(self) -> Iterator[tuple[Findings, Series, float, Counter[str]]]:
        """Where an estimator lacks some estimate: in what share of a scenario's samples, and for what reasons."""
        for found in self.findings:
            lacking: dict[tuple, tuple[Series, Array]] = {}
            for s in found.series:
                if count(failed := np.isnan(s.estimate), found.weights):
                    earlier = lacking.get((s.model, s.estimator), (s, ""))[1]
                    lacking[s.model, s.estimator] = s, np.where(failed & (earlier == ""), s.reasons, earlier)
            for s, reasons in lacking.values():
                weights = np.ones(found.count, dtype=int) if found.weights is None else found.weights
                causes = pd.Series(weights).groupby(reasons).sum().drop("", errors="ignore")
                yield found, s, share(reasons != "", found.weights), Counter(causes.to_dict())

    @cached_property
    def problems(self) -> dict[Hashable, str]:
        totals: dict[tuple, tuple[str, float, Counter[str]]] = {}
        for _, s, part, causes in self.failures():
            _, most, earlier = totals.get((s.model, s.estimator), ("", 0, Counter()))
            totals[s.model, s.estimator] = s.title, max(most, part), earlier + causes
        found: dict[Hashable, str] = {}
        labelled, reps = self.protocol.labelled, self.protocol.reps
        for (label, name), (title, most, causes) in totals.items():
            often = f"with a probability of {'up to ' * (len(self.findings) > 1)}{most:.3g}"
            if reps:
                often = f"in {causes.total():,} of {reps * len(self.findings):,} replicates"
            found[(label, name) if labelled else name] = (
                f"{title}{f' of {label!r}' * labelled} gave no estimate {often}. "
                f"{'Most often: ' * (len(causes) > 1)}{causes.most_common(1)[0][0]}"
            )
        if (missed := self.decisions["failed"].sum()) and not any(
            s.kind in ("mean", "rule") for _, s in self.all()
        ):
            found["decision"] = f"There was no posterior, and so no decision, in {missed:,} samples."
        return found
