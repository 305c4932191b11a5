"""The result of a comparison of estimators."""

import itertools
from collections import Counter
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesest.core.errors import ModelError, listed
from bayesest.core.options import TITLES, choice, whole
from bayesest.models.base import Model
from bayesest.reporting.numbers import number
from bayesest.reporting.result import Page, Result
from bayesest.studies import study_figures
from bayesest.studies.checkpoint import OLD_DEFAULTS, had_old_defaults
from bayesest.studies.measures import MARGIN, MEASURES, measures, paired
from bayesest.studies.plan import FORMAT, Plan, Series
from bayesest.studies.scenario import Member, Scenario
from bayesest.studies.truths import describe

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _with_errors(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Measures as text, each with its Monte Carlo error, in place of their two columns."""

    def text(value: float, error: float) -> str:
        if not 1e-12 * abs(value) < error < np.inf:
            return "" if np.isnan(value) else number(value)
        decimals = 1 - int(np.floor(np.log10(error)))
        if not -6 < decimals < 9:
            return f"{value:.3g} ({error:.2g})"
        return "{:z.{d}f} ({:.{d}f})".format(
            round(value, decimals), round(error, decimals), d=max(decimals, 0)
        )

    cells = {name: list(map(text, table[name], table[f"{name}_mcse"])) for name in names}
    shown = table.assign(**cells).drop(columns=[f"{name}_mcse" for name in names])
    shown = shown.replace({"estimator": TITLES, "versus": TITLES}).drop(columns="point", errors="ignore")
    return shown.drop(columns="truth") if shown["truth"].isna().all() else shown


class Study(Result):
    """How each estimator did on simulated samples.

    Attributes
    ----------
    table : DataFrame
        A row for each size, truth, model, parameter and estimator, with the number ``failed`` and
        ``bias``, ``variance``, ``mse``, ``median_ae``, ``coverage`` and ``width``, each with its ``_mcse``.
        To rank by, ``shared_mse`` is the MSE on the ``shared`` samples, where no estimator failed.
    differences : DataFrame
        The MSE of ``estimator`` less that of ``versus``, on the samples where both answered, and the
        ``verdict``: better, worse or a tie.
    replicates : DataFrame
        Every estimate, with its limits ``lb`` and ``ub``, or the ``problem`` that left it NaN.
    problems : dict
        For each estimator that ever failed: how often, and the commonest cause.
    random_seed : int
        The seed that repeats the study.
    """

    def __init__(
        self,
        models: dict[Hashable, Model],
        labelled: bool,
        plan: Plan,
        scenarios: list[Scenario],
        series: list[list[Series]],
    ) -> None:
        self._models, self._labelled, self._plan = models, labelled, plan
        self._scenarios, self._series, self.random_seed = scenarios, series, plan.seed
        self._sizes = list(dict.fromkeys(scenario.n for scenario in scenarios))
        self._points = pd.DataFrame([each.stated for each in scenarios if each.n == self._sizes[0]])
        self._varying = [name for name, values in self._points.items() if values.nunique(dropna=False) > 1]

    def _all(self) -> Iterator[tuple[Scenario, Series]]:
        for scenario, found in zip(self._scenarios, self._series, strict=True):
            yield from ((scenario, series) for series in found)

    def _keys(self, scenario: Scenario, series: Series) -> dict[str, Any]:
        """The columns that say what a row is about."""
        keys: dict[str, Any] = ({"model": series.model} if self._labelled else {}) | {"n": scenario.n}
        if len(self._points) > 1:
            keys["point"] = scenario.point
            if self._varying != scenario.parameters or len(self._varying) > 1:
                keys |= {f"true_{name}": scenario.truth.get(name, np.nan) for name in self._varying}
        truth = scenario.truth.get(series.parameter, np.nan)
        return keys | {"parameter": series.parameter, "estimator": series.estimator, "truth": truth}

    @cached_property
    def table(self) -> pd.DataFrame:
        rows = [self._keys(each, s) | measures(s.truth, s.estimate, s.lb, s.ub) for each, s in self._all()]
        table = pd.DataFrame(rows)
        return table.assign(
            failed_share=table["failed"] / self._plan.reps,
            shared=self._shared["shared"],
            shared_mse=self._shared["mse"],
            shared_mse_mcse=self._shared["mse_mcse"],
        )

    @cached_property
    def _shared(self) -> pd.DataFrame:
        """Each row's measures on the samples where all answered. One that never did is no rival."""
        rows = []
        for found in self._series:
            failed: dict[str, Any] = {s.parameter: np.zeros(self._plan.reps, dtype=bool) for s in found}
            for s in found:
                failed[s.parameter] |= np.isnan(s.estimate) & ~np.isnan(s.estimate).all()
            for s in found:
                kept = ~failed[s.parameter]
                row = measures(s.truth[kept], s.estimate[kept], s.lb[kept], s.ub[kept])
                rows.append(row | {"shared": kept.sum() - row["failed"]})
        return pd.DataFrame(rows)

    @cached_property
    def differences(self) -> pd.DataFrame:
        rows = []
        for scenario, found in zip(self._scenarios, self._series, strict=True):
            for parameter in scenario.parameters:
                for a, b in itertools.combinations([s for s in found if s.parameter == parameter], 2):
                    if a.model == b.model or (a.estimator == b.estimator and a.estimator in TITLES):
                        keys = self._keys(scenario, a)
                        keys["estimator"] = keys.pop("estimator")
                        keys |= {"versus_model": b.model} if self._labelled else {}
                        rows.append(keys | {"versus": b.estimator} | paired(a.truth, a.estimate, b.estimate))
        empty = [*self._keys(*next(self._all())), "versus", *paired(*np.empty((3, 0)))]
        return pd.DataFrame(rows, columns=None if rows else empty)

    @cached_property
    def replicates(self) -> pd.DataFrame:
        reps, found = self._plan.reps, [series for _, series in self._all()]
        keys = pd.DataFrame([self._keys(*each) for each in self._all()])
        table = keys.iloc[np.repeat(np.arange(len(keys)), reps)].reset_index(drop=True)
        table.insert(table.columns.get_loc("parameter"), "replicate", np.tile(np.arange(reps), len(keys)))
        fields = {"truth": "truth", "estimate": "estimate", "lb": "lb", "ub": "ub", "problem": "reasons"}
        return table.assign(
            **{name: np.concatenate([getattr(s, field) for s in found]) for name, field in fields.items()}
        )

    @cached_property
    def problems(self) -> dict[Hashable, str]:
        reasons: dict[tuple[Hashable, str], dict[tuple[int, int], Any]] = {}
        for scenario, s in self._all():
            if (failed := np.flatnonzero(np.isnan(s.estimate))).size:
                places = reasons.setdefault((s.model, s.estimator), {}).setdefault(
                    (scenario.n, scenario.point), {}
                )
                places |= zip(failed.tolist(), s.reasons[failed], strict=True)
        found: dict[Hashable, str] = {}
        for (label, name), places in reasons.items():
            counts = Counter(reason for place in places.values() for reason in place.values())
            who = TITLES.get(name, name) + (f" of {label!r}" if self._labelled else "")
            found[(label, name) if self._labelled else name] = (
                f"{who} gave no estimate in {counts.total():,} of {self._plan.reps * len(self._scenarios):,} "
                f"replicates. {'Most often: ' * (len(counts) > 1)}{counts.most_common(1)[0][0]}"
            )
        return found

    def _position(self, n: int | None, point: int | None) -> int:
        """Which scenario is meant. What the study has only one of may be left out."""
        for name, value, choices in (("n", n, self._sizes), ("point", point, range(len(self._points)))):
            if value not in choices and (value is not None or len(choices) > 1):
                raise ModelError(f"Choose {name}= from: {listed(choices)}.")
        return self._sizes.index(n or self._sizes[0]) * len(self._points) + int(point or 0)

    def data(self, replicate: int, *, n: int | None = None, point: int | None = None) -> Any:
        """Simulate one replicate's data again, in the form that ``fit`` takes.

        The arguments are the values in that replicate's rows of `replicates`.

        Examples
        --------
        >>> study = be.compare_estimators(be.Poisson(), truth={"mu": 4}, n=5, reps=10, estimators="ml")
        >>> bool(np.isclose(study.data(7).mean(), study.replicates["estimate"][7]))
        True
        """
        scenario = self._scenarios[self._position(n, point)]
        if whole("replicate", replicate, 0) >= self._plan.reps:
            raise ModelError(f"The replicates are numbered from 0 to {self._plan.reps - 1}, not {replicate}.")
        offset = int(replicate) % self._plan.step(scenario)
        truth, raw = self._plan.simulate(scenario, int(replicate) - offset)
        first = self._series[self._position(n, point)][0]
        if not np.allclose(truth[offset, 0], first.truth[replicate], atol=0, equal_nan=True):
            raise ModelError(
                "The checkpoint's data cannot be simulated again: its prior is now drawn differently."
            )
        return scenario.data(raw[offset])

    def plot(self, kind: str = "auto", *, n: int | None = None, point: int | None = None) -> "Figure":
        """Draw the measures against ``"n"`` or the ``"truth"``, or the sampling ``"distributions"``.

        ``"auto"`` takes the truth if it is a grid, else the size if there are several, else the
        distributions. What is not on the axis is held at `n` and `point`, by default the first.
        """
        kind = choice("kind of plot", kind, ("auto", "n", "truth", "distributions"))
        kind = self._kinds()[0] if kind == "auto" else kind
        position = self._position(self._sizes[0] if n is None else n, point or 0)
        # Curves invite a ranking, so they use shared samples. Coverage is judged against its own level.
        compared = self._shared.drop(columns=["failed", "coverage", "coverage_mcse"])
        scenario, table = self._scenarios[position], self.table.assign(**compared)
        where = describe(scenario.stated) or ("truth drawn from the prior" if self._drawn else "")
        if kind == "distributions":
            title = f"Sampling distributions: n = {scenario.n}, {where}".rstrip(", ")
            return study_figures.distributions(self._series[position], self._drawn, title)
        if kind == "n":
            table = table[table["point"] == scenario.point] if "point" in table else table
            return study_figures.curves(table.assign(x=table["n"]), "n", self._plan.ci_prob, where)
        if not self._varying:
            raise ModelError('A plot against the truth needs a grid, such as truth={"p": [0.1, 0.3, 0.5]}.')
        table, axis = table[table["n"] == scenario.n], self._varying[0]
        others = self._points[self._varying[1:]]
        same = (others == others.iloc[scenario.point]).all(axis=1)
        title, x = f"n = {scenario.n}", self._points[axis]
        if same.sum() > 1:  # A slice of a full grid.
            table = table[same[table["point"]].to_numpy()]
            title = f"{title}, {describe(others.iloc[scenario.point].to_dict())}".rstrip(", ")
        return study_figures.curves(
            table.assign(x=x[table["point"]].to_numpy()), f"true {axis}", self._plan.ci_prob, title
        )

    @property
    def _drawn(self) -> bool:
        return isinstance(self._scenarios[0].source, Member) and self._scenarios[0].values is None

    def _kinds(self) -> list[str]:
        return ["truth"] * bool(self._varying) + ["n"] * (len(self._sizes) > 1) + ["distributions"]

    def _figures(self) -> list["Figure"]:
        sizes = self._sizes[:4] if self._varying else []
        return [self.plot("truth", n=n) for n in sizes] + [
            self.plot(k) for k in self._kinds() if k != "truth"
        ]

    def _details(self) -> dict[str, pd.DataFrame]:
        caption = f"Paired differences in MSE, with the verdict on the first estimator. A tie is within {MARGIN} errors"
        return {caption: _with_errors(self.differences, ["mse_difference"])} if len(self.differences) else {}

    def _notes(self) -> list[str]:
        notes = ["Monte Carlo errors are in brackets."]
        if self._plan.format < FORMAT:
            notes.append(
                "These results are those that an earlier version of bayesest left in the checkpoint."
            )
        if had_old_defaults(self._plan, self._scenarios):
            notes.append(OLD_DEFAULTS)
        if self.problems:
            notes.append(
                "Each measure leaves out the samples on which that estimator failed, so it cannot rank them. "
                "Rank by shared_mse: the MSE on the shared samples, where none failed."
            )
        infinite, aimless = Counter[str](), set()
        for _, s in self._all():
            infinite[f"{TITLES.get(s.estimator, s.estimator)} {s.parameter}"] += int(
                np.isinf(s.estimate).sum()
            )
            aimless |= {s.parameter} if np.isnan(s.truth).all() else set()
        if counts := [f"{name}: {count:,}" for name, count in infinite.items() if count]:
            notes.append(
                f"Infinite estimates ({listed(counts, 6)}) make bias, variance and MSE infinite. Compare median_ae."
            )
        if aimless:
            notes.append(
                f"With no true value for {listed(sorted(aimless), 6)}, only variance and width are given."
            )
        return notes

    def _tables(self) -> dict[str, pd.DataFrame]:
        def counted(count: int) -> str:
            return f"{count:,} ({100 * count / self._plan.reps:.3g}%)" if count else "0"

        shown = _with_errors(self.table, [*MEASURES, "shared_mse"])
        keys, shared = list(shown.loc[:, :"failed"]), ["shared", "shared_mse"] if self.problems else []
        estimates = shown[[*keys, *shared, "bias", "variance", "mse", "median_ae"]]
        unbounded = [counted((np.isnan(s.lb) | np.isnan(s.ub)).sum()) for _, s in self._all()]
        intervals = shown[[*keys, "coverage", "width"]].assign(failed=unbounded)[shown["width"] != ""]
        tables = {
            "Estimates": estimates.assign(failed=shown["failed"].map(counted)),
            f"{100 * self._plan.ci_prob:g}% intervals": intervals.reset_index(drop=True),
        }
        return {caption: table for caption, table in tables.items() if len(table)}

    def _page(self) -> Page:
        first, plan = self._scenarios[0], self._plan
        source = repr(first.source.model) if isinstance(first.source, Member) else "a function of the user's"
        truth = describe(first.stated) and f", with the truth {describe(first.stated)}"
        if self._drawn:
            truth = ", each with its own true values drawn from that prior"
        elif self._varying:
            truth = f", at each of {len(self._points):,} true values of {listed(self._varying)}"
        question = (
            f"How close does each estimator come to the truth? {plan.reps:,} samples of size "
            f"{listed(self._sizes)} were simulated from {source}{truth}. Bias is the average error. "
            "MSE is the average squared error, and median_ae the median absolute error: lower is better. "
            "Coverage is the share of intervals that hold the truth."
        )
        models = [
            f"{label}: {model}" if self._labelled else repr(model) for label, model in self._models.items()
        ]
        return Page(
            f"Estimators of {listed(self._models if self._labelled else models)}: {plan.reps:,} replicates",
            question,
            self._tables(),
            self._notes(),
            list(self.problems.values()),
            models,
            plan.seed,
        )
