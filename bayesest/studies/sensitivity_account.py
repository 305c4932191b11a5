"""A prior sensitivity analysis in words: its verdicts, its conclusion and its printed page."""

from collections.abc import Hashable, Iterable
from typing import Any

from bayesest.core.errors import listed
from bayesest.reporting import numbers
from bayesest.reporting.result import Page
from bayesest.results.family_record import FamilyRecord
from bayesest.studies import sensitivity_tables
from bayesest.studies.conflict import LEVEL
from bayesest.studies.decisions import CLOSE, NO, NONE, YES
from bayesest.studies.measures import MARGIN
from bayesest.studies.sweep import Sweep


def _labels(labels: Iterable[Hashable]) -> str:
    return listed(map(numbers.number, labels), 8)


def _verdicts(sweep: Sweep) -> list[str]:
    verdicts = sweep.decisions.groupby("verdict")["prior"].agg(_labels)
    asked = f"Is the probability of {sweep.statement} above {sweep.threshold:g}?"
    if len(verdicts) == 1:
        notes = [f"{asked} {verdicts.index[0].capitalize()}, under every prior."]
    else:
        parts = [
            f"{name.capitalize()}: {verdicts[name]}." for name in (YES, NO, CLOSE, NONE) if name in verdicts
        ]
        depends = " It depends on the prior." if YES in verdicts and NO in verdicts else ""
        notes = [f"{asked}{depends} {' '.join(parts)}"]
    if CLOSE in verdicts:
        notes.append(f"Too close to call means within {MARGIN} Monte Carlo errors. More draws may settle it.")
    for value, mcse, refined in sweep.tipping_points.itertuples(index=False):
        if refined:
            where = f"at {numbers.number(value, mcse)} (Monte Carlo error {mcse:.2g}), found by refitting"
        else:
            tried = sweep.decisions.dropna()["prior"]
            where = (
                f"between {tried[tried <= value].max():g} and {tried[tried >= value].min():g}: "
                f"by interpolation, at about {value:.3g}"
            )
        notes.append(f"The verdict tips {where}.")
    return notes


def _conclusion(sweep: Sweep) -> list[str]:
    notes = [] if sweep.threshold is None else _verdicts(sweep)
    notes += sweep.factors.conclusion()
    first, shifts = next(iter(sweep.fits)), sweep.table["shift_sd"].abs()
    summary = sweep.refits[first].table
    if lacking := listed(summary.index[summary["sd"].isna()], 8):
        notes.append(f"The first prior, {first}, gives {lacking} no posterior sd, and so no shift_sd.")
    if shifts.max() > 0:
        row = sweep.table.loc[shifts.idxmax()]
        notes.append(
            f"Against the prior {numbers.number(first)}, the Bayes estimate that moves most is "
            f"{row['parameter']} under {numbers.number(row['prior'])}: "
            f"by {row['shift_sd']:+.2f} posterior sds."
        )
    for name, rows in sweep.conflicts[sweep.conflicts["conflict"]].groupby("parameter", sort=False):
        notes.append(
            f"Prior and data conflict over {name} under: {_labels(rows['prior'])}. "
            f"The data lie where the prior did not expect them (p < {LEVEL})."
        )
    return notes or ["No Bayes estimate moves with the prior."]


def page(sweep: Sweep) -> Page:
    tables = sensitivity_tables.printed(sweep)
    if sweep.statement:
        errors = [f"{error:.2g}" for error in sweep.decisions["mcse"]]
        tables[f"Probability of {sweep.statement}"] = sweep.decisions.assign(mcse=errors)
    if null := sweep.factors.null:
        tables[f"Evidence against {null.model}"] = sweep.factors.table
    lacking: dict[str, list[str]] = {}
    for label, each in sweep.refits.items():
        for sentence in each.sentences():
            lacking.setdefault(sentence, []).append(numbers.number(label))
    first: Any = next(iter(sweep.fits.values())).record
    title = f"{first.model} under {len(sweep.fits)} priors"
    if isinstance(first, FamilyRecord):
        dropped = f", {first.table.dropped:,} dropped as missing" if first.table.dropped else ""
        title = (
            f"{first.model.maker.__name__} under {len(sweep.fits)} priors: {first.n:,} observations{dropped}"
        )
    unchecked = any("ml" in fit.record.estimates.problems() for fit in sweep.fits.values())
    return Page(
        title,
        "Do the conclusions depend on the prior? The same data were fitted under each. ML uses no "
        "prior, MAP is the posterior's mode, and Bayes is its mean. shift_sd is how far Bayes moves "
        "from its value under the first prior, in posterior standard deviations.",
        tables,
        ["Where there is no ML estimate, conflict with the data is not checked."] * unchecked,
        [f"{listed(labels, 8)}: {sentence}" for sentence, labels in lacking.items()]
        + sweep.factors.problems(),
        [f"{numbers.number(label)}: {fit.model}" for label, fit in sweep.fits.items()],
        sweep.settings.random_seed,
        _conclusion(sweep),
    )
