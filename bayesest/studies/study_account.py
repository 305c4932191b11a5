"""A study in words: its conclusion, then its aims, data, estimands, methods and measures."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from bayesest.core.errors import listed
from bayesest.reporting.numbers import number
from bayesest.reporting.result import Page
from bayesest.studies import study_tables
from bayesest.studies.display import Display
from bayesest.studies.measures import MARGIN, count, mean, paired
from bayesest.studies.performance import shared_samples
from bayesest.studies.records import Findings
from bayesest.studies.study_tables import percent
from bayesest.studies.truths import describe

_MOST_CONCLUSIONS = 6
"""The parameters that a conclusion has room for."""
_METHODS = {
    "ml": "the maximum of the likelihood, with its profile-likelihood interval.",
    "wald": "the ML estimate with Wald's interval, which is a point where the estimate is at the end of its range.",
    "map": "the posterior's mode, which has no interval.",
    "mean": "the posterior mean, with the equal-tailed interval.",
    "rule": "the estimate with the least posterior expected loss, with the equal-tailed interval.",
    "own": "a function of the user's.",
}
_MEASURES = (
    "Bias is the average error, and relative bias the average of the error over the truth. MSE is the average "
    "squared error, RMSE its root, and median_ae the median absolute error: lower is better. The empirical SE is "
    "the sd of the errors; the model SE is the root mean square of the standard errors, or posterior sds, that the "
    "method itself reported. Coverage is the share of intervals that hold the truth, and bias-eliminated coverage "
    "the share that hold the average estimate."
)


def _best(display: Display, found: Findings, parameter: str) -> tuple[str, ...]:
    """The methods whose MSE on the shared samples is not clearly above the lowest. None if there is no contest."""
    kept, vectors = shared_samples(found), display.protocol.vectors
    if parameter in vectors:
        pairs = [
            (s, np.sqrt(x)) for s, x, _ in display.performance.vectors(found) if s.parameter == parameter
        ]
        shown = display.shown([s for s, _ in pairs], False)
        errors = {display.method(s): x for (s, x), keep in zip(pairs, shown, strict=True) if keep}
        among = np.all([kept[name] for name in vectors[parameter]], axis=0)
    else:
        errors = {display.method(s): s.estimate - s.truth for s in display.series(found, parameter)}
        among = kept[parameter]
    with np.errstate(all="ignore"):
        mses = {name: mean(x**2, among & ~np.isnan(x), found.weights)[0] for name, x in errors.items()}
    mses = {name: value for name, value in mses.items() if not np.isnan(value)}
    if len(mses) < 2:
        return ()
    least, zero = errors[min(mses, key=mses.__getitem__)], np.zeros(found.count)
    return tuple(
        x for x in mses if paired(zero, errors[x], least, found.weights, among)["verdict"] != "worse"
    )


def _ranking(display: Display, parameter: str) -> str:
    wins = Counter(_best(display, found, parameter) for found in display.findings)
    total = len(display.findings)
    what, parts = "summed risk" if parameter in display.protocol.vectors else "MSE", []
    for names, times in [each for each in wins.most_common() if each[0]][:3]:
        who = names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]} (a tie)"
        where = " in every scenario" if times == total else f" in {times} of {total} scenarios"
        parts.append(who + where * (total > 1))
    return f"The lowest {what} for {parameter}: {'; '.join(parts)}." if parts else ""


def _span(values: Any, text: Callable[[float], str] = percent) -> str:
    low, high = (text(x) for x in (np.min(values), np.max(values)))
    return low if low == high else f"{low} to {high}"


def _conclusion(display: Display) -> list[str]:
    protocol, performance = display.protocol, display.performance
    everywhere = list(range(len(display.findings)))
    many = len(performance.parameters) > _MOST_CONCLUSIONS
    elements = {name for names in protocol.vectors.values() for name in names if many}
    aims = [name for name in performance.parameters if name not in elements] + list(protocol.vectors) * many
    sentences = []
    if protocol.decision:
        decisions = performance.decisions
        groups = decisions.groupby(["model"] * protocol.labelled + ["meaning"], sort=False)["rate"]
        rates = [f"{' '.join(map(number, key))} {_span(rates)}" for key, rates in groups]
        sentences.append(
            f"Deciding that {protocol.decision} at {protocol.threshold:g} gives: {listed(rates, 12)}."
        )
    for name in sorted(aims, key=lambda name: name.partition("[")[0] not in protocol.estimands)[
        :_MOST_CONCLUSIONS
    ]:
        cells = display.cells(["coverage"], protocol.vectors.get(name, [name]), everywhere, False)
        covers = [
            f"{method} {_span(values)}" for method, values in cells.groupby("method", sort=False)["value"]
        ]
        coverage = (
            f"Coverage of {percent(protocol.ci_prob)} intervals for {name}: {'; '.join(covers)}."
            * bool(covers)
        )
        sentences.append(f"{_ranking(display, name)} {coverage}".strip())
    if display.failed(performance.parameters, everywhere):
        most = display.cells(["failed_share"], performance.parameters, everywhere, False).groupby(
            "method", sort=False
        )
        shares = [f"{name} {percent(part)}" for name, part in most["value"].max().items() if part]
        sentences.append(f"Some samples had no estimate, at worst: {listed(shares, 8)}.")
    return [sentence for sentence in sentences if sentence] or [
        "No estimator could be scored against a truth."
    ]


def _notes(display: Display) -> list[str]:
    performance, protocol = display.performance, display.protocol
    if protocol.reps:
        basis = "Monte Carlo errors are in brackets."
    elif any(protocol.sampled):
        basis = (
            "The measures are sums over every outcome. Errors in brackets come from sampling its posterior."
        )
    else:
        basis = "The measures are sums over every outcome, with no Monte Carlo error."
    notes = [basis, *protocol.notes]
    if performance.problems:
        notes.append(
            "Each measure leaves out the samples on which that estimator failed, so it cannot rank them. "
            "Rank by shared_mse: the MSE on the shared samples, where none failed."
        )
    infinite, aimless = Counter[str](), set()
    for found, s in performance.all():
        infinite[f"{s.title} {s.parameter}"] += count(np.isinf(s.estimate), found.weights)
        aimless |= {s.parameter} if np.isnan(s.truth).all() else set()
    if counts := [f"{name}: {times:,}" for name, times in infinite.items() if times]:
        notes.append(
            f"Infinite estimates ({listed(counts, 6)}) make bias, variance and MSE infinite. Compare median_ae."
        )
    if aimless:
        notes.append(
            f"With no true value for {listed(sorted(aimless), 6)}, only spreads and widths are given."
        )
    return notes


def _generation(display: Display) -> list[str]:
    protocol, performance, first = display.protocol, display.performance, display.findings[0]
    truth = describe(first.stated) and f", with the truth {describe(first.stated)}"
    if protocol.drawn:
        truth = ", each with its own true values drawn from that prior"
    elif varying := performance.varying:
        ranges = [f"{name} from {_span(performance.points[name].dropna(), number)}" for name in varying]
        fixed = describe({name: x for name, x in first.stated.items() if name not in varying})
        truth = (
            f", at each of {len(performance.points):,} truths: {listed(ranges, 8)}{'; ' * bool(fixed)}{fixed}"
        )
    sizes = f"of size {listed(performance.sizes)}"
    made = f"{protocol.reps:,} samples {sizes} were simulated from" if protocol.reps else ""
    made = made or f"Every outcome of a sample {sizes} was weighted by its probability under"
    sentences = [f"{made} {protocol.source}{truth}.", *protocol.account]
    if any(shares := [found.censored for found in display.findings]):
        sentences.append(f"On average {_span(shares)} of the values were censored.")
    return [" ".join(sentences)]


def page(display: Display) -> Page:
    protocol, performance = display.protocol, display.performance
    own = [
        name
        for name in performance.parameters
        if not any(name == x or name.startswith(f"{x}[") for x in protocol.estimands)
    ]
    estimands = [
        f"The parameters: {listed(own)}.",
        *(f"{name} = {text}" for name, text in protocol.estimands.items()),
    ]
    methods = list(dict.fromkeys(f"{s.title}: {_METHODS[s.kind]}" for s in display.methods.values()))
    measures = [
        _MEASURES,
        *["The summed risk of a vector adds up its elements' MSEs."] * bool(protocol.vectors),
    ]
    question = "How close does each estimator come to the truth, and how often does its interval hold it?"
    if protocol.decision:
        question += (
            f" How often does the posterior probability of {protocol.decision} exceed {protocol.threshold:g}?"
        )
        measures.append(
            "That rate is the power where the statement is true, the type I error where it is false, and the "
            "assurance where the truth is drawn. A sample with no posterior counts as no decision."
        )
    if protocol.reps:
        measures.append(
            f"Methods tie if their MSEs, on the same samples, are within {MARGIN} Monte Carlo errors."
        )
    pairs = zip(protocol.labels, protocol.models, strict=True)
    models = [f"{label}: {model}" if protocol.labelled else model for label, model in pairs]
    size = f"{protocol.reps:,} replicates" if protocol.reps else "every outcome"
    return Page(
        f"Estimators of {listed(protocol.labels if protocol.labelled else models)}: {size}",
        question,
        study_tables.printed(display),
        _notes(display),
        display.problems(),
        seed=protocol.seed,
        conclusion=_conclusion(display),
        sections={
            "Data generation": _generation(display),
            "Estimands": estimands,
            "Methods": [
                f"{'The models' if len(models) > 1 else 'The model'}: {'; '.join(models)}.",
                *methods,
            ],
            "Performance measures": measures,
        },
    )
