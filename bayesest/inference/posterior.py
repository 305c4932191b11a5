"""Choose how to get at a posterior: directly, by NUTS, or by importance sampling."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from bayesest.core.arrays import Array, Arrays, chunks, no_reasons
from bayesest.core.errors import listed
from bayesest.core.family import Posterior
from bayesest.inference import importance, nuts, stretched, tails
from bayesest.inference.coordinates import Coordinates
from bayesest.inference.density import loglik, target_of
from bayesest.inference.draws import SUMMARY, faithful, resample, stratified, summarise
from bayesest.inference.existence import judge
from bayesest.inference.importance import Humps, Reducer
from bayesest.inference.modes import DEGENERATE
from bayesest.inference.problem import Problem
from bayesest.inference.search import search
from bayesest.inference.target import ONLY, Target

_UNWEIGHED = (
    "The posterior has several modes or candidates whose weights could not be measured. "
    "Check any prior against the data, which it may contradict, or bound the parameters."
)
_TOO_LIGHT = (
    "A distant second mode moves the mean, but is too light to appear among this many draws. "
    "Ask for more draws, and check the prior against the data, which it may contradict."
)
_NOWHERE = (
    "No parameter values were found that could have given these data. Check the priors and known values."
)


@dataclass
class Integral:
    """What was made of each member's posterior. NaN wherever there is a reason."""

    result: Array
    reasons: Array
    sampler: str
    stats: Arrays = field(default_factory=dict)
    evidence: Array = None
    probabilities: Array = None
    """For a `OneOf`, each candidate's posterior probability."""
    orders: Array = None
    """By member and column: 1 where a default prior's tail decides the mean, and 2 the sd."""


def closed_form(problem: Problem) -> Posterior | None:
    """The family's own posterior, for a problem whose members all have a proper one."""
    with np.errstate(all="ignore"):
        return None if problem.candidates else problem.family.posterior(problem.stats, problem.priors)


def located(problem: Problem) -> tuple[Target, Humps]:
    coordinates = Coordinates(problem, sampling=True)
    target = target_of(coordinates, sampling=True)
    return target, importance.humps_of(search(coordinates, target, True, 1e-3))


def _approximated(problem: Problem, integrate: Callable[[Target, Humps], Integral]) -> Integral:
    """Integrate around the modes, then see how far the answer rests on what the family, not the user, chose."""
    target, humps = located(problem)
    found, centre, basis = integrate(target, humps), humps.centres[:, 0], humps.bases[:, 0]
    found.orders = np.full((problem.size, problem.width), np.inf)
    for u in problem.unknowns:
        column, prior = u.columns.start, problem.priors[u.name]
        if prior.default:
            found.orders[:, column] = tails.orders_under_default(
                target, centre, basis, column, prior["mu"], prior["sigma"]
            )
        if u.name in problem.floors:
            resting = tails.rests_on_floor(target, centre, basis, column, problem.floors[u.name])
            found.result[resting], found.reasons[resting] = np.nan, DEGENERATE.format("posterior", u.name)
    return found


def undecided(problem: Problem, orders: Array) -> str:
    """Why one member lacks the means that a default prior would decide, if there are any."""
    names = listed(np.array(problem.scalar_names())[orders <= 1])
    return names and (
        f"The data leave {names} so long a tail that the default prior would decide its mean. "
        f"Use the median and the interval, or give {names} a prior."
    )


def chains(
    problem: Problem, rng: np.random.Generator, draws: int, count: int, force_nuts: bool, progressbar: bool
) -> Integral:
    """Draws from one proper posterior: direct if it is known, else by NUTS unless that would miss a mode."""
    if problem.candidates or (not force_nuts and closed_form(problem)):
        return draw(problem, rng, draws * count)
    return _approximated(
        problem, partial(from_humps, rng=rng, draws=draws, count=count, progressbar=progressbar)
    )


def from_humps(
    target: Target, humps: Humps, rng: np.random.Generator, draws: int, count: int, progressbar: bool
) -> Integral:
    """Draws from one target whose modes have been found."""
    size = draws * count
    if humps.counts[0] != 1:
        return _resampled(target, humps, rng, size)
    run = nuts.sample(
        target,
        0,
        humps.centres[0, 0],
        humps.bases[0, 0],
        rng,
        draws=draws,
        chains=count,
        progressbar=progressbar,
    )
    if run.reason and not (weighed := _resampled(target, humps, rng, size, then_nuts=False)).reasons[0]:
        return weighed  # A cliff that NUTS cannot follow is no obstacle to weights.
    return from_chains(run)


def from_chains(run: nuts.Chains) -> Integral:
    values = run.values.reshape(1, -1, run.values.shape[2])
    return Integral(values, np.array([run.reason], dtype=object), "nuts", run.stats)


def _resampled(
    target: Target, humps: Humps, rng: np.random.Generator, size: int, then_nuts: bool = True
) -> Integral:
    """Importance sampling with enough effective draws that those resampled are about as good as independent."""
    proposals = 2 ** int(np.ceil(np.log2(max(size, 512) * 2)))
    return _integrate(
        target, humps, rng, proposals, max(size, 400), partial(faithful, size=size, rng=rng), size, then_nuts
    )


def draw(problem: Problem, rng: np.random.Generator, size: int) -> Integral:
    """Equally weighted draws from each member's proper posterior, with the axes (member, draw, column)."""
    if problem.candidates:
        return _mix(problem, rng, size, partial(resample, size=size, rng=rng), size)
    if (known := closed_form(problem)) is None:
        return _approximated(problem, partial(_resampled, rng=rng, size=size))
    with np.errstate(over="ignore", divide="ignore"):
        drawn = problem.pack(known.draw(stratified(rng, size, problem.size)), (size, problem.size))
    # Stratified draws come in order, so each member needs a shuffle of its own.
    order = rng.permuted(np.tile(np.arange(size), (problem.size, 1)), axis=1)
    return Integral(drawn[order, np.arange(problem.size)[:, None]], no_reasons(problem.size), "direct")


def summaries(problem: Problem, rng: np.random.Generator, prob: float) -> Integral:
    """The `SUMMARY` of each member's proper posterior, with the axes (member, measure, column)."""
    reduce = partial(summarise, prob=prob)
    if problem.candidates:
        return _mix(problem, rng, 1024, reduce, len(SUMMARY))
    if (known := closed_form(problem)) is None:
        integrate = partial(_integrate, heavy=stretched.heavy_tailed(problem))
        return _approximated(problem, lambda *found: integrate(*found, rng, 1024, 500, reduce, len(SUMMARY)))
    if known.marginals is None:
        parts = (
            draw(problem.take(rows), rng, 2000).result
            for rows in chunks(problem.size, 2000 * problem.width, 2**22)
        )
        result = np.concatenate([reduce(drawn, np.full(drawn.shape[:2], 1 / 2000)) for drawn in parts])
    else:
        measures = (
            lambda m: m.mean(),
            lambda m: m.std(),
            lambda m: m.ppf((1 - prob) / 2),
            lambda m: m.ppf((1 + prob) / 2),
            lambda m: 0,
        )
        with np.errstate(all="ignore"):
            result = np.stack(
                [problem.pack({n: measure(m) for n, m in known.marginals.items()}) for measure in measures],
                axis=1,
            )
    return Integral(result, no_reasons(problem.size), "direct")


def _integrate(
    target: Target,
    humps: Humps,
    rng: np.random.Generator,
    size: int,
    least_ess: float,
    reduce: Reducer,
    length: int,
    then_nuts: bool = True,
    heavy: Array = False,
) -> Integral:
    """Importance sampling, and NUTS for a member with one mode that fails its gate."""
    count = len(humps.counts)
    width = target.values(humps.centres[:1, :1], ONLY).shape[2]
    reasons = np.where(humps.counts > 0, _UNWEIGHED, _NOWHERE).astype(object)
    found = Integral(
        np.full((count, length, width), np.nan), reasons, "importance", evidence=np.full(count, np.nan)
    )
    for rows, result, evidence in stretched.sample(target, humps, rng, size, least_ess, reduce, heavy):
        found.result[rows], found.evidence[rows], reasons[rows] = result, evidence, ""
        reasons[rows[np.isnan(result).any((1, 2))]] = _TOO_LIGHT
    for row in np.flatnonzero((reasons != "") & (humps.counts == 1) & then_nuts).tolist():
        run = nuts.sample(
            target, row, humps.centres[row, 0], humps.bases[row, 0], rng, draws=max(1000, size // 8)
        )
        values, reasons[row] = run.values.reshape(1, -1, width), run.reason
        if not run.reason:
            found.result[row] = reduce(values, np.full(values.shape[:2], 1 / values.shape[1]))[0]
    return found


def _mix(problem: Problem, rng: np.random.Generator, size: int, reduce: Reducer, length: int) -> Integral:
    """Weigh the candidates of a `OneOf` by their evidence."""
    parts, scores = [], np.full((problem.size, len(problem.candidates)), -np.inf)
    orders = np.full((problem.size, problem.width), np.inf)
    for i, (candidate, log_prior) in enumerate(problem.candidates):
        shared = np.isnan(problem.adopt(candidate, np.full(candidate.width, np.nan)))
        rows = np.flatnonzero(~judge(candidate).impossible & (log_prior > -np.inf))
        drawn = np.zeros((problem.size, size if candidate.width else 1, candidate.width))
        if not candidate.width:
            scores[:, i] = loglik(candidate, candidate.unpack(drawn[:, 0])) + log_prior
        elif rows.size:
            found = _approximated(candidate.take(rows), partial(_resampled, rng=rng, size=size))
            orders[np.ix_(rows, shared)] = np.minimum(orders[np.ix_(rows, shared)], found.orders)
            scores[rows, i] = np.where(found.reasons == _NOWHERE, -np.inf, found.evidence + log_prior)
            drawn[rows] = np.nan_to_num(found.result)
        parts.append(problem.adopt(candidate, drawn))
    top = scores.max(1, keepdims=True)
    reasons = np.select([np.isnan(top[:, 0]), np.isinf(top[:, 0])], [_UNWEIGHED, _NOWHERE], "").astype(object)
    with np.errstate(invalid="ignore"):
        probabilities = np.exp(scores - top) / np.exp(scores - top).sum(1, keepdims=True)
    weights, fine = np.repeat(probabilities, parts[0].shape[1], axis=1) / parts[0].shape[1], reasons == ""
    result = np.full((problem.size, length, problem.width), np.nan)
    result[fine] = reduce(np.hstack(parts)[fine], weights[fine])
    return Integral(
        result,
        reasons,
        "importance" if parts[0].shape[1] > 1 else "direct",
        probabilities=probabilities,
        orders=orders,
    )
