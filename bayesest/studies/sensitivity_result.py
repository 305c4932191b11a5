"""The result of refitting under several priors."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesest.core.options import choice
from bayesest.reporting import markup
from bayesest.reporting.result import Page, Result
from bayesest.studies import sensitivity_account, sensitivity_figures, sensitivity_tables
from bayesest.studies.sweep import Sweep

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_REPORTED = 11
"""The parameters that a report draws."""


class Sensitivity(Result):
    """One data set's estimates under each of several priors.

    Attributes
    ----------
    table : DataFrame
        A row for each prior and each parameter or estimand. ``shift_sd`` is the move of ``bayes`` from the first
        prior's, in that prior's posterior sds.
    decisions : DataFrame
        Each prior's ``probability`` of the statement, its ``mcse`` and, with a threshold, the ``verdict``.
    tipping_point : float or None
        The lowest value of a sweep at which the verdict changes. `tipping_points` has them all, with errors.
    conflicts : DataFrame
        For each prior and parameter, the ``p_value`` of the data, and whether it shows ``conflict``.
        Both are missing where nothing was checked.
    evidence : DataFrame
        Each ``prior``'s ``log_evidence`` and its ``bayes_factor`` against the null model, with their errors.
    fits : dict
        Each prior's `Fit`.
    random_seed : int
        The seed that repeats the analysis.
    """

    def __init__(self, sweep: Sweep) -> None:
        self._sweep, self.fits, self.random_seed = sweep, sweep.fits, sweep.settings.random_seed
        self.table, self.decisions, self.conflicts = sweep.table, sweep.decisions, sweep.conflicts
        self.tipping_points = sweep.tipping_points
        self.tipping_point = next(iter(sweep.tipping_points["value"]), None)

    @property
    def evidence(self) -> pd.DataFrame:
        return self._sweep.factors.table.copy()

    @property
    def problems(self) -> dict[Hashable, dict[str, str]]:
        """The `Fit.problems` of each prior that has any."""
        found = {
            label: each.fit.record.estimates.problems()
            | ({"estimands": " ".join(each.notes)} if each.notes else {})
            for label, each in self._sweep.refits.items()
        }
        return {label: problems for label, problems in found.items() if problems}

    def plot(
        self, kind: str = "estimates", *, measure: Any = None, parameter: Any = None, ax: Any = None
    ) -> "Figure":
        """Draw each parameter under each prior, and the probability of the statement.

        Parameters
        ----------
        kind : {"estimates", "densities"}
            The estimates with their intervals, or each posterior over its prior.
        measure : str or list, optional
            For the estimates, some of ``"estimate"``, ``"shift_sd"``, ``"probability"`` and ``"bayes_factor"``.
        parameter : str or list, optional
            Which parameters and estimands to show. By default, all.
        ax : Matplotlib axes or a list of them, optional
            Where to draw. A single one gets the first panel.
        """
        if choice("kind of plot", kind, ("estimates", "densities")) == "densities":
            return sensitivity_figures.overlaid(self._sweep, parameter, ax)
        return sensitivity_figures.estimates(self._sweep, measure, parameter, ax)

    def to_latex(self, measure: Any = None, parameter: Any = None) -> str:
        """A table with ML once and then each prior, and "estimate (error)" in its cells. It needs booktabs.

        Parameters
        ----------
        measure : str or list, optional
            Some of ``"estimate"``, ``"interval"``, ``"map"``, ``"median"``, a rule's label, ``"shift_sd"``,
            ``"probability"`` and ``"bayes_factor"``.
        parameter : str or list, optional
        """
        return markup.latex(sensitivity_tables.wide(self._sweep, measure, parameter))

    def to_markdown(self, measure: Any = None, parameter: Any = None) -> str:
        """The same table as `to_latex`, in Markdown."""
        return markup.markdown(sensitivity_tables.wide(self._sweep, measure, parameter))

    def _figures(self) -> list["Figure"]:
        names = list(self._sweep.rows(None))
        # Estimands come last, and are kept.
        shown = names if len(names) <= _REPORTED else names[: _REPORTED - 3] + names[-3:]
        return [self.plot(kind, parameter=shown) for kind in ("estimates", "densities")]

    def _page(self) -> Page:
        return sensitivity_account.page(self._sweep)

    def _details(self) -> dict[str, pd.DataFrame]:
        errors = self.table[["prior", "parameter", "sd", "mcse_mean"]]
        return {"Errors, and the check for conflict": errors.assign(conflict_p=self.conflicts["p_value"])}
