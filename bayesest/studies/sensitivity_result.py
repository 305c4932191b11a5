"""The result of refitting under several priors."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array
from bayesest.core.errors import listed
from bayesest.core.options import ESTIMATORS, Settings
from bayesest.reporting import numbers, panels, style
from bayesest.reporting.result import Page, Result
from bayesest.results.fit import Fit
from bayesest.studies.conflict import LEVEL
from bayesest.studies.decisions import CLOSE, NO, NONE, YES, Tipping
from bayesest.studies.labels import wording
from bayesest.studies.measures import MARGIN

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS = ["prior", "parameter", "ml", "map", "bayes", "sd", "bayes_lb", "bayes_ub", "mcse_mean", "shift_sd"]


def _labels(labels: Iterable[Hashable]) -> str:
    return listed(map(numbers.number, labels), 8)


class Sensitivity(Result):
    """One data set's estimates under each of several priors.

    Attributes
    ----------
    table : DataFrame
        A row for each prior and parameter. ``shift_sd`` is the move of ``bayes`` from the first
        prior's, in that prior's posterior sds.
    decisions : DataFrame
        Each prior's ``probability`` of the statement, its ``mcse`` and, with a threshold, the ``verdict``.
    tipping_point : float or None
        The lowest value of a sweep at which the verdict changes. `tipping_points` has them all, with errors.
    conflicts : DataFrame
        For each prior and parameter, the ``p_value`` of the data, and whether it shows ``conflict``.
        Both are missing where nothing was checked.
    fits : dict
        Each prior's `Fit`.
    random_seed : int
        The seed that repeats the analysis.
    """

    def __init__(
        self,
        fits: Mapping[Hashable, Fit],
        p_values: Array,
        decisions: pd.DataFrame,
        decision: Callable[..., Any] | None,
        threshold: float | None,
        sweep: bool,
        tipping: list[Tipping],
        settings: Settings,
    ) -> None:
        self.fits, self.decisions, self.random_seed = fits, decisions, settings.random_seed
        self._statement = "" if decision is None else wording(decision)
        self._threshold, self._sweep, self._prob = threshold, sweep, settings.ci_prob
        self.tipping_points = pd.DataFrame(tipping, columns=Tipping._fields)
        self.tipping_point = tipping[0].value if tipping else None
        summaries = [fit.summary() for fit in fits.values()]
        full, first = pd.concat(summaries), summaries[0]
        reference = first.reindex(full.index)
        move = full["bayes"].to_numpy() - reference["bayes"].to_numpy()
        with np.errstate(all="ignore"):
            shift = np.where(move == 0, 0, move / reference["sd"].to_numpy())
        labels = [label for label, summary in zip(fits, summaries, strict=True) for _ in summary.index]
        self._full = full.reset_index(names="parameter").assign(label=labels, shift_sd=shift)
        self.table = self._full.assign(prior=labels)[_COLUMNS]
        self.conflicts = self.table[["prior", "parameter"]].assign(
            p_value=p_values, conflict=pd.array(p_values, dtype="Float64") < LEVEL
        )

    @property
    def problems(self) -> dict[Hashable, dict[str, str]]:
        """The `Fit.problems` of each prior that has any."""
        return {
            label: found for label, fit in self.fits.items() if (found := fit.record.estimates.problems())
        }

    def plot(self) -> "Figure":
        """Draw each parameter's estimates under each prior, and the probability of the statement."""
        groups = list(self._full.groupby("parameter", sort=False))[:11]
        height = 2.9 if self._sweep else max(2.0, 1.2 + 0.35 * min(len(self.fits), 60))
        figure, axes = style.panels(len(groups) + bool(self._statement), size=(3.9, height))
        for ax, (name, rows) in zip(axes, groups, strict=False):
            if self._sweep:
                self._curves(ax, style.plain(name), rows.sort_values("label"))
            else:
                panels.forest(ax, [numbers.number(label) for label in rows["label"]], rows)
                ax.set_xlabel(style.plain(name))
        if self._statement:
            self._probabilities(axes[-1])
        if self._sweep:
            values = np.sort(np.array(list(self.fits), dtype=float))
            wide = values[0] > 0 and values[-1] > 20 * values[0] and np.median(values) < values[-1] / 3
            for ax in axes:
                ax.set(xlabel="value in the sweep", **({"xscale": "log"} if wide else {}))
                for value in self.tipping_points["value"]:
                    ax.axvline(value, color=style.OTHERS[1], linewidth=1, label="tipping point")
        return style.finish(figure, "Estimates under each prior")

    def _curves(self, ax: Any, name: str, rows: pd.DataFrame) -> None:
        band = {"color": style.look("bayes")["color"], "label": f"Bayes {100 * self._prob:g}%"}
        ax.fill_between(rows["label"], rows["bayes_lb"], rows["bayes_ub"], alpha=0.15, linewidth=0, **band)
        for estimator in ESTIMATORS:
            if np.isfinite(rows[estimator]).any():
                ax.plot(rows["label"], rows[estimator], **style.look(estimator, marker=len(rows) <= 12))
        ax.set_ylabel(name)

    def _probabilities(self, ax: Any) -> None:
        rows, title = self.decisions, style.plain(f"P({self._statement})", 36)
        look = {"color": "black", "marker": "o", "markersize": 3.5, "linewidth": 1}
        if self._sweep:
            rows = rows.sort_values("prior")
            ax.errorbar(rows["prior"], rows["probability"], MARGIN * rows["mcse"], **look)
            ax.set_ylabel(title)
        else:
            panels.forest(ax, [numbers.number(label) for label in rows["prior"]], rows, ())
            ax.errorbar(
                rows["probability"], range(len(rows)), xerr=MARGIN * rows["mcse"], linestyle="none", **look
            )
            ax.set_xlabel(title)
        if self._threshold is not None:
            (ax.axhline if self._sweep else ax.axvline)(
                self._threshold, color=style.GREY, ls=":", label="threshold"
            )

    def _conclusions(self) -> list[str]:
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

    def _notes(self) -> list[str]:
        notes = [] if self._threshold is None else self._conclusions()
        first, shifts = next(iter(self.fits)), self.table["shift_sd"].abs()
        if self._full["sd"][self._full["label"].map(lambda label: label == first)].isna().any():
            notes.append(
                f"The first prior, {first}, lacks a posterior sd, so there is no shift_sd to go with it."
            )
        elif shifts.max() > 0:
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
        if any("ml" in problems for problems in self.problems.values()):
            notes.append("Where there is no ML estimate, conflict with the data is not checked.")
        return notes

    def _flags(self) -> list[str]:
        return [
            "unchecked" if flag is pd.NA else "yes" if flag else "no" for flag in self.conflicts["conflict"]
        ]

    def _page(self) -> Page:
        shown = numbers.estimates(self._full, ESTIMATORS, self._prob).drop(columns="prior")
        shown = shown.drop(columns=[name for name in shown if name.startswith("ML ")]).assign(
            shift_sd=self.table["shift_sd"].round(2), conflict=self._flags()
        )
        tables = {"Estimates": pd.concat([self.table[["prior", "parameter"]], shown], axis=1)}
        if self._statement:
            errors = [f"{error:.2g}" for error in self.decisions["mcse"]]
            tables[f"Probability of {self._statement}"] = self.decisions.assign(mcse=errors)
        lacking: dict[str, list[str]] = {}
        for label, fit in self.fits.items():
            for sentence in fit.record.estimates.sentences():
                lacking.setdefault(sentence, []).append(numbers.number(label))
        first: Any = next(iter(self.fits.values())).record
        dropped = f", {first.table.dropped:,} dropped as missing" if first.table.dropped else ""
        return Page(
            f"{first.model.maker.__name__} under {len(self.fits)} priors: {first.n:,} observations{dropped}",
            "Do the conclusions depend on the prior? The same data were fitted under each. ML uses no "
            "prior, MAP is the posterior's mode, and Bayes is its mean. shift_sd is how far Bayes moves "
            "from its value under the first prior, in posterior standard deviations.",
            tables,
            self._notes(),
            [f"{listed(labels, 8)}: {sentence}" for sentence, labels in lacking.items()],
            [f"{numbers.number(label)}: {fit.model}" for label, fit in self.fits.items()],
            self.random_seed,
        )

    def _details(self) -> dict[str, pd.DataFrame]:
        errors = self.table[["prior", "parameter", "sd", "mcse_mean"]]
        return {"Errors, and the check for conflict": errors.assign(conflict_p=self.conflicts["p_value"])}
