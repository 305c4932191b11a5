"""The table, text and figure of a comparison of models."""

import textwrap
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array
from bayesest.core.errors import listed
from bayesest.learning import candidates, evidence
from bayesest.learning.nesting import RatioTest
from bayesest.reporting import numbers, style
from bayesest.reporting.result import Page, Result
from bayesest.results import data_panels
from bayesest.results.curves import Curve, curves_of
from bayesest.results.family_record import FamilyRecord
from bayesest.results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CLOSE = 4
"""A lead of less deviance than this is weak evidence."""
_ERRORS = 2
"""So is a lead in elpd of fewer standard errors than this."""
_CRITERIA = {
    "aic": ("AIC", 1),
    "bic": ("BIC", 1),
    "elpd_loo": ("leave-one-out", -2),
    "log_evidence": ("evidence", -2),
}
"""Each one's title, and the factor that makes it a deviance."""
TEST_COLUMNS = ["lr", "lr_df", "lr_p"]
_LOG_SCALE = ["loglik", *_CRITERIA, "aic_diff", "aic_diff_se", "elpd_se", "elpd_diff", "elpd_diff_se", "lr"]
"""The columns that are log densities or deviances."""


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """Several fits of one data set, side by side.

    Attributes
    ----------
    table : DataFrame
        By model: its number of free ``parameters``; the highest ``loglik``; ``aic`` and ``bic``, for which
        lower is better; ``elpd_loo``, for which higher is, with its ``elpd_se`` and worst ``pareto_k``;
        ``aic_diff`` and ``elpd_diff``, each less the best, with the paired errors ``aic_diff_se`` and
        ``elpd_diff_se``; and the likelihood-ratio test, as ``lr``, ``lr_df`` and ``lr_p``. Under proper priors:
        ``log_evidence`` with its ``log_evidence_mcse``, the ``bayes_factor`` against the best, and the posterior
        ``probability`` of models that were equally probable before.
    fits : dict
        The fits by label, in the table's order. A model that could not take the data has none.
    tests : dict
        By label, the test of each model that has another nested in it. ``against`` is that one's label.
    problems : list of str
        Why an entry is NaN, or is not to be trusted.
    """

    table: pd.DataFrame
    problems: list[str]
    models: dict[Hashable, str]
    fits: dict[Hashable, Fit]
    tests: dict[Hashable, RatioTest]

    @property
    def random_seed(self) -> int | None:
        """The seed of the fits, if they share one."""
        seeds = {fit.random_seed for fit in self.fits.values()}
        return seeds.pop() if len(seeds) == 1 else None

    def _standings(self) -> Iterator[tuple[str, Array, Array, Array]]:
        """For each criterion with a value: its title, the deviances behind the best, their margins, the leaders."""
        for name, (title, factor) in _CRITERIA.items():
            deviances = factor * self.table[name].to_numpy()
            if (finite := np.isfinite(deviances)).sum() <= (name == "log_evidence"):
                continue
            gaps, margins = deviances - deviances[finite].min(), np.zeros(len(finite))
            close = gaps < _CLOSE
            if name == "aic":
                margins = _ERRORS * self.table["aic_diff_se"].fillna(0).to_numpy()
            if name == "elpd_loo":  # A paired error is at most the sum of the two models' own.
                own = self.table["elpd_se"]
                paired = self.table["elpd_diff_se"].fillna(own + own[gaps == 0].max())
                margins = _ERRORS * abs(factor) * paired.to_numpy()
                close |= gaps < margins
            if name == "log_evidence":  # A Bayes factor below e is barely worth a mention.
                close = gaps < _CLOSE / 2
            yield title, gaps, margins, finite & close

    def plot(self, *, ax: Any = None) -> "Figure":
        """Draw the fits over the data, and how far each is behind the best. Models that tie for best are hollow."""
        curves, height = self._curves(), 1.4 + 0.5 * min(len(self.table), 30)
        if not curves:
            return style.draw([self._draw_standings], "Comparison of models", ax, size=(6, height))
        fits = partial(data_panels.fitted, fit=_widest([curve.fit for curve in curves]), curves=curves)
        return style.draw(
            [fits, self._draw_standings], "Comparison of models", ax, size=(5, max(height, 3.2))
        )

    def _curves(self) -> list[Curve]:
        """The first estimate of each fit that can share one panel, for as many as there are colours."""
        records = {label: f.record for label, f in self.fits.items() if isinstance(f.record, FamilyRecord)}
        shown = [
            (label, curve)
            for label, record in records.items()
            if _shares_panel(record, _widest(list(records.values())))
            for curve in curves_of(record)[:1]
        ]
        return [
            curve._replace(look=partial(style.model_look, label, i))
            for i, (label, curve) in enumerate(shown[: len(style.OTHERS)])
        ]

    def _draw_standings(self, ax: Any) -> None:
        standings = list(self._standings())
        for i, (title, gaps, margins, leaders) in enumerate(standings):
            rows = np.arange(len(gaps)) + style.spread(i, len(standings), 0.7)
            if margins.any():
                label = f"{_ERRORS} paired errors"
                ax.hlines(rows, gaps - margins, gaps + margins, style.GREY, linewidth=1, label=label)
            ax.plot(gaps, rows, "sD^v"[i], color=style.GREY, markersize=5, label=title)
            if leaders.sum() > 1:
                hollow = {"color": style.GREY, "markerfacecolor": "white", "markersize": 5}
                ax.plot(gaps[leaders], rows[leaders], "sD^v"[i], **hollow)
                ax.plot([], [], "o", label="a tie for best", **hollow)
        ax.axvline(0, color=style.LIGHT, zorder=0)
        labels = [textwrap.fill(style.plain(label), 28) for label in self.models]
        ax.set_yticks(range(len(labels)), labels)
        ax.set(xlabel="deviance behind the best model", ylim=(len(labels) - 0.5, -0.5))

    def _page(self) -> Page:
        winners = [
            f"{'A tie' if leaders.sum() > 1 else 'Best'} by {title}: {listed(self.table.index[leaders])}."
            for title, _, _, leaders in self._standings()
        ]
        question = (
            "Which model describes these data best, allowing for its complexity? Lower AIC and BIC are "
            "better. So is a higher elpd_loo, each observation's log density as predicted from the others."
        )
        criteria = self.table.drop(columns=TEST_COLUMNS + evidence.COLUMNS).dropna(axis=1, how="all")
        tables = {"Criteria": criteria.loc[:, :"bic"] if "bic" in criteria else criteria}
        if "bic" in criteria and "elpd_loo" in criteria:
            tables["Leave-one-out"] = criteria.loc[:, "elpd_loo":]
        if shown := self.table["log_evidence"].notna().any():
            tables["Evidence"] = self.table[evidence.COLUMNS].dropna(axis=1, how="all")
        if self.tests:
            tables["Likelihood-ratio tests"] = pd.DataFrame(
                [(str(test.against), test.lr, test.df, test.p) for test in self.tests.values()],
                candidates.index_of(self.tests),
                ["against", *TEST_COLUMNS],
            )
        for table in tables.values():
            for name in table.columns.intersection(_LOG_SCALE):
                table[name] = table[name].map(numbers.criterion)
        notes = [" ".join(winners)] if winners else []
        notes += [f"{label} against {t.against}: {t.remark}" for label, t in self.tests.items() if t.remark]
        notes += evidence.lacking(self.fits) if shown else []
        models = candidates.described(self.models)
        return Page("Comparison of models", question, tables, notes, self.problems, models, self.random_seed)


def _inputs(record: FamilyRecord) -> set[str]:
    return set(record.model.fitted_inputs(record.table)) if record.model.conditional else set()


def _widest(records: list[FamilyRecord]) -> FamilyRecord:
    """The fit with the most predictors, whose data are the ones drawn."""
    return max(records, key=lambda record: len(_inputs(record)))


def _shares_panel(record: FamilyRecord, widest: FamilyRecord) -> bool:
    if widest.model.conditional:
        return record.model.conditional and _inputs(record) <= _inputs(widest)
    return record.sample.labels == widest.sample.labels
