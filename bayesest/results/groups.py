"""Separate fits to the groups of one data set."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesest.builder.family_problem import FamilyProblem
from bayesest.builder.specification import Specification
from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError, listed, warn, warn_all
from bayesest.core.options import Settings
from bayesest.data.table import Table
from bayesest.inference.estimates import Estimates
from bayesest.inference.intervals import intervals
from bayesest.inference.progress import clocked
from bayesest.reporting import numbers, panels, style
from bayesest.reporting.reports import Section
from bayesest.reporting.result import Page, Result
from bayesest.reporting.tables import EstimateTable
from bayesest.results import figures, group_functions, population_panels, strata
from bayesest.results.family_record import FamilyRecord, prior_texts
from bayesest.results.fit import Fit
from bayesest.results.group_functions import GroupFunction
from bayesest.results.page import QUESTION
from bayesest.results.typical_rows import MOST_LEVELS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_DETAILED = 20
"""Only so many groups get a log-likelihood or a check, each of which needs the group's own fit."""


class Groups(Result, Mapping[Hashable, Fit]):
    """A mapping from each group to its `Fit`."""

    def __init__(
        self,
        model: Specification,
        table: Table,
        members: dict[Any, Array],
        empty: list[Hashable],
        by: list[Hashable],
        parts: list[tuple[Array, FamilyProblem, Estimates]],
        settings: Settings,
    ) -> None:
        self.model, self._table, self._by, self._parts, self._settings = model, table, by, parts, settings
        self._members, keys = members, list(members)
        self._terms = {keys[positions[0]]: problem.labels for positions, problem, _ in parts}
        self._notes = [f"{table.dropped:,} rows were dropped."] if table.dropped else []
        if empty:
            self._notes.append(
                f"{len(empty)} of {len(keys) + len(empty)} groups are left out ({listed(empty, 5)}): "
                "each of their rows has a missing value, has weight 0 or is censored at 0."
            )
            warn(self._notes[-1])
        self._estimates = {
            keys[i]: found.member(row) for positions, _, found in parts for row, i in enumerate(positions)
        }
        self._fits: dict[Hashable, Fit] = {}
        if self.problems:
            first = self._estimates[next(iter(self.problems))].sentences()[0]
            warn(
                f"{len(self.problems)} of {len(keys)} groups lack an estimate ({listed(self.problems, 5)}); "
                f"see .problems. The first: {first}"
            )

    @property
    def _shows_progress(self) -> bool:
        return self._settings.progressbar

    def __len__(self) -> int:
        return len(self._members)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._members)

    def __contains__(self, key: object) -> bool:
        return key in self._members

    def __getitem__(self, key: Hashable) -> Fit:
        if key not in self._fits:
            terms = self._terms[key] if self.model.conditional else {}
            table = replace(self._table.select(self._members[key]), terms=terms)
            problem = self.model.problem(self.model.encode(table))
            found = {"estimates": self._estimates[key], "settings": self._settings}
            self._fits[key] = Fit(FamilyRecord.of(self.model, table, problem, **found))
        return self._fits[key]

    @property
    def problems(self) -> dict[Hashable, dict[str, str]]:
        """For each group that lacks an estimate, the reasons."""
        return {key: problems for key in self if (problems := self._estimates[key].problems())}

    @cached_property
    @clocked("Finding limits")
    def _summary(self) -> pd.DataFrame:
        keys, prob, tables = list(self), self._settings.ci_prob, []
        for positions, problem, found in self._parts:
            columns = {
                name: x.ravel() for name, x in found.summary(intervals(problem, found, prob), prob).items()
            }
            columns["prior"] = [text for row in range(problem.size) for text in prior_texts(problem, row)]
            columns["n"] = np.repeat(problem.stats["count"], problem.width).astype(int)
            columns["parameter"] = problem.scalar_names() * problem.size
            tables.append(pd.DataFrame(columns, np.repeat(positions, problem.width)))
        table = pd.concat(tables).sort_index(kind="stable")
        labels = [
            (*(keys[i] if len(self._by) > 1 else [keys[i]]), name)
            for i, name in table.pop("parameter").items()
        ]
        return table.set_axis(pd.MultiIndex.from_tuples(labels, names=[*self._by, "parameter"]))

    def summary(self) -> pd.DataFrame:
        """Every group's summary in one table, indexed by group and parameter, with the group's size ``n``."""
        return self._summary.copy()

    @clocked("Finding limits")
    def derive(self, **functions: Callable[..., Any]) -> pd.DataFrame:
        """`Fit.derive` for functions of several groups. Limits are those of the groups' joint profile likelihood.

        A function's arguments name groups, or it takes ``fits``, which has them all. Each is a dict of parameters.

        Examples
        --------
        >>> data = {"arm": ["treated"] * 3 + ["placebo"] * 3, "weeks": [9, 14, 22, 2, 5, 8]}
        >>> arms = be.Exponential().fit_groups(data, by="arm")
        >>> arms.derive(ratio=lambda treated, placebo: treated["lam"] / placebo["lam"])["ml"].round(3).to_dict()
        {'ratio': 0.333}
        """
        if not functions:
            raise ModelError(
                'Name a function to derive, as in groups.derive(gap=lambda a, b: a["mu"] - b["mu"]).'
            )
        found = [
            GroupFunction(function, self).run(partial(group_functions.derived, name))
            for name, function in functions.items()
        ]
        warn_all(dict.fromkeys(note for _, lacking in found for note in lacking))
        return EstimateTable.of(pd.concat(table for table, _ in found), self._settings)

    @clocked("Finding the probability")
    def prob(self, function: Callable[..., Any]) -> float:
        """The posterior probability of a statement about the groups, which is written as for `derive`.

        Examples
        --------
        >>> arms = be.Poisson().fit_groups({"site": [1, 1, 2, 2], "y": [0, 1, 30, 40]}, by="site")
        >>> arms.prob(lambda fits: fits[1]["mu"] < fits[2]["mu"])
        1.0
        """
        return GroupFunction(function, self).run(group_functions.prob)

    @clocked("Drawing")
    def plot(
        self,
        kind: str = "estimates",
        *,
        ax: Any = None,
        new: Any = None,
        estimator: str | None = None,
        rate: float | None = None,
    ) -> "Figure":
        """Draw a forest plot for each parameter, or each group's population in one panel.

        `kind` is ``"estimates"``, ``"survival"``, ``"probability"`` or ``"return_level"``.
        The rest is as for `Fit.plot`.
        """
        figures.check_view(
            kind, ("estimates", *population_panels.KINDS), new=new, estimator=estimator, rate=rate
        )
        title = f"{self.model}, by {listed(self._by)}"
        if kind == "estimates":
            drawings = [
                partial(
                    panels.groups, labels=[listed(key[:-1]) for key in table.index], table=table, name=name
                )
                for name, table in list(self._summary.groupby(level=-1, sort=False))[:12]
            ]
            return style.draw(drawings, title, ax, size=(3.9, 1.2 + 0.3 * min(len(self), 60)))
        shown = [
            replace(
                stratum,
                label=listed([*(key if isinstance(key, tuple) else [key]), *filter(None, [stratum.label])]),
            )
            for key in list(self)[: MOST_LEVELS + 1]
            for stratum in strata.of(self[key].record, new)  # type: ignore[arg-type]
        ]
        if len(shown) > MOST_LEVELS:
            raise ModelError(
                f"At most {MOST_LEVELS} curves can be told apart. Plot single groups, as groups[key].plot({kind!r})."
            )
        return style.draw(
            [population_panels.drawing(kind, shown, estimator, rate)], title, ax, size=figures.SINGLE
        )

    def _by_group(self, caption: str, columns: Callable[[Any], dict[str, Any]]) -> dict[str, pd.DataFrame]:
        keys = list(self)[:_MOST_DETAILED]
        caption += f" (the first {len(keys)} of {len(self):,})" * (len(keys) < len(self))
        index = pd.Index(keys, name=listed(self._by), tupleize_cols=False)
        table = pd.DataFrame([columns(self[key]) for key in keys], index, dtype=object)
        if "censored" in table:  # In a group with no censored row, every time was seen to end.
            if "events" in table and not self.model.discrete:
                table["events"] = table["events"].mask(table["censored"].isna(), table["n"])
            table["censored"] = table["censored"].fillna(0)
        return {caption: table.fillna("")}

    def _goodness_of_fit(self) -> list[Section]:
        return [Section("Goodness of fit", tables=self._by_group("Each group's check", _verdict))]

    @clocked("Finding limits")
    def _page(self) -> Page:
        shown = numbers.estimates(self._summary, self._settings.estimators, self._settings.ci_prob)
        shown.insert(0, "n", self._summary["n"])
        sharing: dict[str, list[Hashable]] = {}
        for key in self.problems:
            for sentence in self._estimates[key].sentences():
                sharing.setdefault(sentence, []).append(key)
        problems = [f"{listed(keys, _MOST_DETAILED)}: {sentence}" for sentence, keys in sharing.items()]
        title = f"{self.model}: {len(self):,} groups by {listed(self._by)}"
        return Page(
            title,
            f"{QUESTION} Each group is fitted on its own.",
            {"Estimates": numbers.with_roles(shown, self.model.parameters)}
            | self._by_group("Groups", _counts_and_criteria),
            self._notes,
            problems[:_MOST_DETAILED],
            [repr(self.model)],
            self._settings.random_seed,
        )


def _counts_and_criteria(fit: Any) -> dict[str, Any]:
    counts = {name + "s" * (name != "censored"): round(count) for name, count in fit.record.tallies().items()}
    if np.isnan(fit.record.value("ml")).all():
        return {"n": fit.n} | counts
    criteria = {"log-likelihood": numbers.criterion(fit.loglik()), "AIC": numbers.criterion(fit.aic)}
    return {"n": fit.n} | counts | criteria


def _verdict(fit: Fit) -> dict[str, Any]:
    try:
        return {"verdict": fit.check().verdict}
    except ModelError:
        return {"verdict": "It was not tested, since there is no ML fit."}
