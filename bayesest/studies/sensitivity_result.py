"""The result of refitting under several priors."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError, listed, unknown
from bayesest.core.options import Settings, choice
from bayesest.reporting import markup, numbers
from bayesest.reporting.result import Page, Result
from bayesest.results.family_record import FamilyRecord
from bayesest.results.fit import Fit
from bayesest.studies import overlays, sensitivity_figures, sensitivity_tables
from bayesest.studies.conflict import LEVEL
from bayesest.studies.decisions import CLOSE, NO, NONE, YES, Tipping
from bayesest.studies.display import names_in
from bayesest.studies.facets import Facets
from bayesest.studies.labels import wording
from bayesest.studies.measures import MARGIN
from bayesest.studies.null_model import BayesFactors

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS = ["prior", "parameter", "ml", "map", "bayes", "sd", "bayes_lb", "bayes_ub", "mcse_mean", "shift_sd"]
_REPORTED = 11
"""The parameters that a report draws."""


def _labels(labels: Iterable[Hashable]) -> str:
    return listed(map(numbers.number, labels), 8)


class Refit(NamedTuple):
    """One prior's fit."""

    fit: Fit
    table: pd.DataFrame
    """The summary of its parameters and estimands, with any further rules and the ``p_value`` of a conflict."""
    notes: list[str]
    """What its estimands and rules lack."""
    draws: tuple[Array, Array] | None
    """The estimands', from the prior and from the posterior."""

    def sentences(self) -> list[str]:
        return self.fit.record.estimates.sentences() + self.notes

    def all_draws(self) -> tuple[Array, Array]:
        own = overlays.prior_draws(self.fit.record), self.fit.record.draws()
        return (
            own
            if self.draws is None
            else (np.hstack([own[0], self.draws[0]]), np.hstack([own[1], self.draws[1]]))
        )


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

    def __init__(
        self,
        refits: Mapping[Hashable, Refit],
        rules: list[str],
        decisions: pd.DataFrame,
        decision: Callable[..., Any] | None,
        threshold: float | None,
        sweep: bool,
        tipping: list[Tipping],
        settings: Settings,
        null: Fit | None,
    ) -> None:
        self.fits, self._refits, self._rules = (
            {label: each.fit for label, each in refits.items()},
            refits,
            rules,
        )
        self.decisions, self.random_seed, self._estimators = (
            decisions,
            settings.random_seed,
            settings.estimators,
        )
        self._factors = BayesFactors(self.fits, null)
        self._statement = "" if decision is None else wording(decision)
        self._threshold, self._sweep, self._prob = threshold, sweep, settings.ci_prob
        self.tipping_points = pd.DataFrame(tipping, columns=Tipping._fields)
        self.tipping_point = tipping[0].value if tipping else None
        summaries = [each.table.assign(column=range(len(each.table))) for each in refits.values()]
        full, first = pd.concat(summaries), summaries[0]
        reference = first.reindex(full.index)
        move = full["bayes"].to_numpy() - reference["bayes"].to_numpy()
        with np.errstate(all="ignore"):
            shift = np.where(move == 0, 0, move / reference["sd"].to_numpy())
        labels = [label for label, summary in zip(refits, summaries, strict=True) for _ in summary.index]
        self._full = full.reset_index(names="parameter").assign(label=labels, shift_sd=shift)
        self.table = self._full.assign(prior=labels)[[*_COLUMNS, *rules]]
        p_values = self._full["p_value"].to_numpy()
        self.conflicts = self.table[["prior", "parameter"]].assign(
            p_value=p_values, conflict=pd.array(p_values, dtype="Float64") < LEVEL
        )

    @property
    def evidence(self) -> pd.DataFrame:
        return self._factors.table.copy()

    @property
    def problems(self) -> dict[Hashable, dict[str, str]]:
        """The `Fit.problems` of each prior that has any."""
        found = {
            label: each.fit.record.estimates.problems()
            | ({"estimands": " ".join(each.notes)} if each.notes else {})
            for label, each in self._refits.items()
        }
        return {label: problems for label, problems in found.items() if problems}

    def _rows(self, parameter: Any) -> dict[str, pd.DataFrame]:
        """By parameter. A vector's name stands for its elements."""
        groups = dict(iter(self._full.groupby("parameter", sort=False)))
        if parameter is None:
            return groups
        chosen: dict[str, pd.DataFrame] = {}
        for name in names_in(parameter) or [""]:
            if not (
                some := {
                    key: rows for key, rows in groups.items() if key == name or key.startswith(f"{name}[")
                }
            ):
                raise ModelError(unknown("parameter", name, groups))
            chosen |= some
        return chosen

    def _by_prior(self) -> dict[str, tuple[str, Any, Any, float | None]]:
        """The measures that have one number for each prior: a title, the values, their errors and a level to mark."""
        found = {}
        if self._statement:
            rows = self.decisions
            found["probability"] = f"P({self._statement})", rows["probability"], rows["mcse"], self._threshold
        if self._factors.null:
            rows = self.evidence
            found["bayes_factor"] = "Bayes factor", rows["bayes_factor"], rows["bayes_factor_mcse"], 1
        return found

    def _measures(self, measure: Any, of_parameters: tuple[str, ...], usual: int) -> list[str]:
        choices = [*of_parameters, *self._by_prior()]
        if measure is None:
            return [*of_parameters[:usual], *self._by_prior()]
        return [choice("measure", name, choices) for name in names_in(measure) or [""]]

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
        groups, labels, by_prior = self._rows(parameter), list(self.fits), self._by_prior()
        if choice("kind of plot", kind, ("estimates", "densities")) == "densities":
            overlaid = Facets(list(groups), ax, size=(3.9, 2.9))
            records = {label: fit.record for label, fit in self.fits.items()}
            draws = {label: each.all_draws() for label, each in self._refits.items()}
            for panel, name in overlaid.panels:
                sensitivity_figures.densities(panel, name, groups[name], records, draws)
            return overlaid.finish("Each posterior over its prior")
        measures = self._measures(measure, ("estimate", "shift_sd"), 1)
        subjects = [(each, name) for each in measures for name in ([""] if each in by_prior else groups)]
        height = 2.9 if self._sweep else max(2.0, 1.4 + 0.35 * min(len(labels), 60))
        facets = Facets(subjects, ax, size=(3.9, height))
        for panel, (each, name) in facets.panels:
            if each in by_prior:
                title, values, errors, level = by_prior[each]
                sensitivity_figures.values(panel, title, labels, values, errors, self._sweep, level)
                if each == "bayes_factor" and (values > 0).any():
                    sensitivity_figures.log_axis(panel, self._sweep, values)
            elif each == "shift_sd":
                rows, title = groups[name], f"shift in {name}, in sds"
                sensitivity_figures.values(
                    panel, title, rows["label"], rows[each], 0 * rows[each], self._sweep, 0
                )
            elif self._sweep:
                sensitivity_figures.curves(panel, name, groups[name], self._rules, self._prob)
            else:
                sensitivity_figures.forest(panel, name, groups[name], self._rules)
            if self._sweep:
                sensitivity_figures.sweep_axis(panel, labels, self.tipping_points["value"])
        return facets.finish("Estimates under each prior")

    def _wide(self, measure: Any, parameter: Any) -> dict[str, pd.DataFrame]:
        groups, own = (
            self._rows(parameter),
            ("estimate", "interval", "map", "median", "shift_sd", *self._rules),
        )
        measures = self._measures(measure, own, 2 if len(groups) <= 2 else 1)
        caption, table = sensitivity_tables.wide(
            groups, measures, self._by_prior(), list(self.fits), self._prob
        )
        if "probability" in measures and len(self.tipping_points):
            tips = listed(f"{value:.3g}" for value in self.tipping_points["value"])
            caption += f". The probability crosses {self._threshold:g} at about {tips}"
        return {caption: table}

    def to_latex(self, measure: Any = None, parameter: Any = None) -> str:
        """A table with ML once and then each prior, and "estimate (error)" in its cells. It needs booktabs.

        Parameters
        ----------
        measure : str or list, optional
            Some of ``"estimate"``, ``"interval"``, ``"map"``, ``"median"``, a rule's label, ``"shift_sd"``,
            ``"probability"`` and ``"bayes_factor"``.
        parameter : str or list, optional
        """
        return markup.latex(self._wide(measure, parameter))

    def to_markdown(self, measure: Any = None, parameter: Any = None) -> str:
        """The same table as `to_latex`, in Markdown."""
        return markup.markdown(self._wide(measure, parameter))

    def _figures(self) -> list["Figure"]:
        names = list(self._rows(None))
        shown = (
            names if len(names) <= _REPORTED else names[: _REPORTED - 3] + names[-3:]
        )  # Estimands come last.
        return [self.plot(kind, parameter=shown) for kind in ("estimates", "densities")]

    def _verdicts(self) -> list[str]:
        verdicts = self.decisions.groupby("verdict")["prior"].agg(_labels)
        asked = f"Is the probability of {self._statement} above {self._threshold:g}?"
        if len(verdicts) == 1:
            notes = [f"{asked} {verdicts.index[0].capitalize()}, under every prior."]
        else:
            parts = [
                f"{name.capitalize()}: {verdicts[name]}."
                for name in (YES, NO, CLOSE, NONE)
                if name in verdicts
            ]
            depends = " It depends on the prior." if YES in verdicts and NO in verdicts else ""
            notes = [f"{asked}{depends} {' '.join(parts)}"]
        if CLOSE in verdicts:
            notes.append(
                f"Too close to call means within {MARGIN} Monte Carlo errors. More draws may settle it."
            )
        for value, mcse, refined in self.tipping_points.itertuples(index=False):
            if refined:
                where = f"at {numbers.number(value, mcse)} (Monte Carlo error {mcse:.2g}), found by refitting"
            else:
                tried = self.decisions.dropna()["prior"]
                where = (
                    f"between {tried[tried <= value].max():g} and {tried[tried >= value].min():g}: "
                    f"by interpolation, at about {value:.3g}"
                )
            notes.append(f"The verdict tips {where}.")
        return notes

    def _conclusion(self) -> list[str]:
        notes = [] if self._threshold is None else self._verdicts()
        notes += self._factors.conclusion()
        first, shifts = next(iter(self.fits)), self.table["shift_sd"].abs()
        summary = self._refits[first].table
        if lacking := listed(summary.index[summary["sd"].isna()], 8):
            notes.append(f"The first prior, {first}, gives {lacking} no posterior sd, and so no shift_sd.")
        if shifts.max() > 0:
            row = self.table.loc[shifts.idxmax()]
            notes.append(
                f"Against the prior {numbers.number(first)}, the Bayes estimate that moves most is "
                f"{row['parameter']} under {numbers.number(row['prior'])}: "
                f"by {row['shift_sd']:+.2f} posterior sds."
            )
        for name, rows in self.conflicts[self.conflicts["conflict"]].groupby("parameter", sort=False):
            notes.append(
                f"Prior and data conflict over {name} under: {_labels(rows['prior'])}. "
                f"The data lie where the prior did not expect them (p < {LEVEL})."
            )
        return notes or ["No Bayes estimate moves with the prior."]

    def _flags(self) -> list[str]:
        return [
            "unchecked" if flag is pd.NA else "yes" if flag else "no" for flag in self.conflicts["conflict"]
        ]

    def _page(self) -> Page:
        tables = sensitivity_tables.printed(
            self._full, self._estimators, self._rules, self._flags(), self._prob
        )
        if self._statement:
            errors = [f"{error:.2g}" for error in self.decisions["mcse"]]
            tables[f"Probability of {self._statement}"] = self.decisions.assign(mcse=errors)
        if null := self._factors.null:
            tables[f"Evidence against {null.model}"] = self.evidence
        lacking: dict[str, list[str]] = {}
        for label, each in self._refits.items():
            for sentence in each.sentences():
                lacking.setdefault(sentence, []).append(numbers.number(label))
        first: Any = next(iter(self.fits.values())).record
        title = f"{first.model} under {len(self.fits)} priors"
        if isinstance(first, FamilyRecord):
            dropped = f", {first.table.dropped:,} dropped as missing" if first.table.dropped else ""
            title = f"{first.model.maker.__name__} under {len(self.fits)} priors: {first.n:,} observations{dropped}"
        unchecked = any("ml" in problems for problems in self.problems.values())
        return Page(
            title,
            "Do the conclusions depend on the prior? The same data were fitted under each. ML uses no "
            "prior, MAP is the posterior's mode, and Bayes is its mean. shift_sd is how far Bayes moves "
            "from its value under the first prior, in posterior standard deviations.",
            tables,
            ["Where there is no ML estimate, conflict with the data is not checked."] * unchecked,
            [f"{listed(labels, 8)}: {sentence}" for sentence, labels in lacking.items()]
            + self._factors.problems(),
            [f"{numbers.number(label)}: {fit.model}" for label, fit in self.fits.items()],
            self.random_seed,
            self._conclusion(),
        )

    def _details(self) -> dict[str, pd.DataFrame]:
        errors = self.table[["prior", "parameter", "sd", "mcse_mean"]]
        return {"Errors, and the check for conflict": errors.assign(conflict_p=self.conflicts["p_value"])}
