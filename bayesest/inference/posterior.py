"""Choose how to get at a posterior: directly, by NUTS, or by importance sampling."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayesest.backends.scalar_ops import has_ratio
from bayesest.core.arrays import Array, chunks
from bayesest.core.errors import listed
from bayesest.core.options import Settings
from bayesest.inference import (
    direct,
    far_moments,
    importance,
    metropolis,
    nuts,
    probes,
    shoulders,
    stretched,
    tails,
)
from bayesest.inference.coordinates import Coordinates
from bayesest.inference.default_tails import judge_defaults
from bayesest.inference.diagnostics import tail_orders
from bayesest.inference.draws import (
    BLOCK,
    MOMENTS,
    SUMMARY,
    PosteriorDraws,
    checked_resample,
    long_tailed,
    mixed_moments,
    plain_moments,
    resample,
    summarise,
)
from bayesest.inference.importance import LocalModes, distinct_modes
from bayesest.inference.problem import Problem
from bayesest.inference.search import located
from bayesest.inference.target import Target

type Watcher = Callable[[Array, Array, Array], None]
"""Is shown some members of a batch, with the values (member, draw, column) and weights that were sampled for them."""

MAX_COORDINATES = 300
"""Modes are checked against a dense Hessian, which costs two gradients per coordinate."""
_FEWEST_EFFECTIVE = 512
"""Importance weights cannot be judged on fewer effective draws."""
_LIGHT = 4.5
"""Draws measure the mean and the sd of a tail that has moments up to this order."""
_MOST_WEIGHED = 8
"""With up to this many coordinates, importance sampling usually passes at once."""
_LONG, _ROWS_PER_SQUARE = 2000, 20
"""With this many rows, and this many for each squared coordinate, a posterior is nearly Gaussian."""
_UNWEIGHED = (
    "The posterior has several modes or candidates whose weights could not be measured. "
    "Check any prior against the data, which it may contradict, or bound the parameters."
)
_TOO_LIGHT = (
    "A distant second mode moves the mean, but is too light to appear among this many draws. "
    "Ask for more draws, and check the prior against the data, which it may contradict."
)
_NOWHERE = (
    "Parameter values that could have given these data were not found. Check the priors and known values, "
    "and try other starts if the model takes any."
)


def posterior(
    problem: Problem, settings: Settings, rng: np.random.Generator, watch: Watcher | None = None
) -> PosteriorDraws:
    """The draws, or their summary, of each member whose posterior is proper."""
    existence, sampler = problem.existence(), _Sampler(settings, rng)
    found = sampler.empty(problem)
    found.reasons, found.no_mean, found.orders = existence.improper, existence.no_mean, existence.orders
    found.predictive_order = existence.predictive_order
    proper = np.flatnonzero(found.reasons == "")
    singly = sampler.prefers_nuts or not problem.has_rules
    for part in chunks(len(proper), BLOCK if singly else sampler.length * problem.width, BLOCK):
        if (rows := proper[part]).size:
            sampler = replace(sampler, watch=watch, members=rows)
            _fill(found, rows, sampler.run(problem.take(rows), found.orders[rows]))
    if (failed := (found.reasons != "") & (existence.no_mode == "")).any():
        found.reasons[failed] += problem.ridge_hint
    if settings.keep_draws:
        found.drop_unmeasurable_means()
        for row in np.flatnonzero(found.sampler == "importance").tolist() if problem.latent else ():
            found.latent[row] = problem.take(np.array([row])).latent.draw(found.result[row], rng)
    return found


def _weighs_faster(problem: Problem, target: Target) -> bool:
    """Whether importance sampling is likely to pass, and to end long before NUTS would."""
    if problem.compiles_slowly or target.length >= max(_LONG, _ROWS_PER_SQUARE * problem.dimension**2):
        return True
    if problem.dimension > _MOST_WEIGHED:
        return False
    if not problem.is_own_code:  # NUTS would have to compile it, in every process.
        return target.density.is_vectorised
    return has_ratio(target.density.logp)  # These take long to compile, and their gradients are slow.


def _fill(found: PosteriorDraws, rows: Array, part: PosteriorDraws) -> None:
    found.result[rows], found.reasons[rows], found.sampler[rows] = part.result, part.reasons, part.sampler
    found.moments[rows], found.orders[rows] = part.moments, np.minimum(found.orders[rows], part.orders)
    found.no_mean[rows] = np.where(found.no_mean[rows] == "", part.no_mean, found.no_mean[rows])
    found.latent |= {rows[row]: effects for row, effects in part.latent.items()}
    for name, stat in part.stats.items():
        found.stats.setdefault(name, np.zeros((len(found.reasons), *stat.shape), stat.dtype))[rows] = stat
    if part.probabilities is not None:
        if found.probabilities is None:
            found.probabilities = np.full((len(found.reasons), part.probabilities.shape[1]), np.nan)
        found.probabilities[rows] = part.probabilities


@dataclass(frozen=True)
class _Sampler:
    settings: Settings
    rng: np.random.Generator
    watch: Watcher | None = None
    members: Array = None
    """The places in the watcher's batch of the members that are sampled."""

    @property
    def length(self) -> int:
        return self.settings.size if self.settings.keep_draws else len(SUMMARY)

    @property
    def prefers_nuts(self) -> bool:
        return self.settings.alone or self.settings.sampler == "nuts"

    def empty(self, problem: Problem) -> PosteriorDraws:
        return PosteriorDraws.empty(problem.size, self.length, problem.width)

    def reduce(self, rows: Array, values: Array, weights: Array, measured: Array = True) -> Array:
        with np.errstate(all="ignore"):
            if self.watch and len(values):
                self.watch(self.members[rows], values, weights)
            if self.settings.keep_draws:
                return checked_resample(values, weights, measured, self.length, self.rng)
            return summarise(values, weights, self.settings.ci_prob)

    def run(self, problem: Problem, orders: Array) -> PosteriorDraws:
        if problem.candidates:
            return self.among_candidates(problem)
        if self.settings.sampler != "nuts" and (known := problem.closed_posterior()):
            return direct.sample(problem, known, self.settings, self.rng)
        return self.with_rules(problem, orders) if problem.has_rules else self.with_probes(problem)

    def with_rules(self, problem: Problem, orders: Array) -> PosteriorDraws:
        """Sample a posterior that is known to be proper, and check that it rests on no default prior or guard."""
        coordinates, target, searched = located(problem)
        modes, found = distinct_modes(searched), self.empty(problem)
        around = (target, modes.centres[:, 0], modes.bases[:, 0])
        judge_defaults(found, coordinates, target, modes)
        resting = {
            row: guard.reason(row, "posterior", problem.scalar_names())
            for guard in problem.guards
            for row in np.flatnonzero(tails.rests_on(guard, coordinates, *around)).tolist()
        }
        modes.counts[list(resting)] = 0
        self.around_modes(found, problem, target, modes, np.minimum(orders, found.orders))
        found.reasons[list(resting)] = list(resting.values())
        return found

    def with_probes(self, problem: Problem) -> PosteriorDraws:
        """Sample one data set's posterior, unless the probes find it improper or its labels exchangeable."""
        found, coordinates = self.empty(problem), Coordinates(problem, sampling=True)
        orders, modes = np.full(problem.width, np.nan), None
        if problem.discrete or (target := coordinates.target()).density.gradient is None:
            self.record(found, 0, nuts.sample_without_gradients(problem, self.settings, self.rng))
        else:
            if problem.walls:
                modes = metropolis.bulk(coordinates, target)
            elif not problem.is_hierarchy and problem.dimension <= MAX_COORDINATES:
                found.reasons[0], modes, orders = probes.checked_posterior(*located(problem))
            if found.reasons[0]:
                return found
            if modes:
                judge_defaults(found, coordinates, target, modes)
                orders = np.where(np.isinf(found.orders[0]), orders, np.fmin(orders, found.orders[0]))
                self.around_modes(
                    found, problem, target, modes, np.nan_to_num(orders[None], nan=np.inf, posinf=np.inf)
                )
            elif problem.latent:  # A chain would take an integral at each of its steps.
                found.reasons[0] = _NOWHERE
            else:
                start, basis = coordinates.of(problem.starts()[0])[0], np.eye(problem.dimension)
                self.record(
                    found, 0, nuts.sample(target, 0, start, basis, self.settings, self.rng, nuts.UNWHITENED)
                )
        if self.settings.keep_draws and not (modes or found.reasons[0]):
            found.reasons[0] = problem.missed_peak(found.result[0])
        if self.settings.keep_draws and not found.reasons[0]:
            orders = np.where(np.isnan(orders), tail_orders(found.result[0]), orders)
        found.orders[0] = np.fmin(found.orders[0], orders)
        if (heavy := listed(np.array(problem.scalar_names())[found.orders[0] <= 1])) and not found.no_mean[0]:
            found.no_mean[0] = (
                f"The posterior of {heavy} is too heavy-tailed for a mean. Use firmer priors, or add data."
            )
        return found

    def around_modes(
        self, found: PosteriorDraws, problem: Problem, target: Target, modes: LocalModes, orders: Array
    ) -> None:
        """Try MCMC and importance sampling, each as the other's fallback. Several modes need importance sampling."""
        true_modes, modes = (
            modes,
            shoulders.with_shoulders(Coordinates(problem, sampling=True), target, modes),
        )
        walled = problem.walls and problem.walls.ends.size and self.settings.sampler != "nuts"
        latent, chains_first = problem.latent, self.prefers_nuts and not walled
        if _weighs_faster(problem, target) and not self.settings.target_accept:
            chains_first = self.settings.sampler == "nuts"
        if latent:
            chains_first = self.settings.sampler == "nuts" or not latent.is_cheap

        def by_chains(rows: Array) -> None:
            for row in np.flatnonzero(rows).tolist():
                rest = modes.centres[row, 0], modes.bases[row, 0], self.settings, self.rng
                if latent:
                    joint = problem.take(np.array([row])).latent.joint(target, row, rest[0])
                    chains = nuts.sample(joint, 0, *rest, nuts.WITH_EFFECTS)
                else:
                    chains = metropolis.sample(target, *rest) if walled else nuts.sample(target, row, *rest)
                if latent and not chains.reason:
                    own, effects = np.split(chains.values, [problem.width], axis=2)
                    chains, found.latent[row] = replace(chains, values=own), effects
                if modes.counts[row] == 1 or shoulders.visits_all(problem, target, modes, row, chains):
                    self.record(found, row, chains)

        found.reasons[:] = np.where(modes.counts > 0, _UNWEIGHED, _NOWHERE)
        # In a tail that leaves no variance, NUTS can pass its diagnostics and still fall short of a limit.
        too_long = stretched.heavy_tailed(problem, orders, 2)
        if Coordinates(problem, sampling=True).poles and not latent:  # In the tail of a pole it diverges.
            too_long |= ~far_moments.within_reach(target, modes, np.arange(problem.size))
        too_long &= self.settings.sampler != "nuts"
        by_chains(tried := (modes.counts == 1) & chains_first & ~too_long)
        # Resampled draws are about as good as independent if there are as many effective ones.
        size = (
            max(self.settings.size, _FEWEST_EFFECTIVE)
            if self.settings.keep_draws
            else self.settings.summary_draws // 4
        )
        proposals = 2 ** int(np.ceil(np.log2(2 * size)))
        weigh = partial(
            importance.sample,
            rng=self.rng,
            size=proposals,
            least_ess=size,
            reduce=lambda *weighed: weighed,
            measured=orders > 2,
        )
        waiting = replace(
            modes, counts=modes.counts * (found.reasons != "") * (not latent or latent.is_exact)
        )
        heavy = stretched.heavy_tailed(problem, orders)
        for rows, weighed, evidence in stretched.sample(weigh, target, waiting, heavy):
            result = self.reduce(rows, *weighed)
            found.result[rows], found.evidence[rows], found.sampler[rows] = result, evidence, "importance"
            found.reasons[rows] = np.where(np.isnan(result).all((1, 2)), _TOO_LIGHT, "")
        by_chains((modes.counts > 0) & ~tried & (found.reasons != ""))
        # Proposals that could not cover the mass within the walls could not measure it either.
        measurable = "metropolis" not in found.sampler
        if latent:  # Following a tail takes thousands of integrals, so follow only the heavy ones.
            measurable = latent.is_cheap and ((orders < _LIGHT).any() or (modes.counts > 1).any())
        if problem.dimension <= far_moments.MAX_COORDINATES and measurable:
            self.beyond_draws(found, target, true_modes, np.where(problem.is_local[:, None], 0, orders))

    def beyond_draws(self, found: PosteriorDraws, target: Target, modes: LocalModes, orders: Array) -> None:
        """Measure the moments again where a far tail or a slight mode may carry them."""
        drawn, keep = np.flatnonzero(found.reasons == ""), self.settings.keep_draws
        for part in chunks(len(drawn), modes.centres.shape[2] ** 2, BLOCK // Settings.summary_draws):
            if not (rows := drawn[part]).size:
                return
            result, wanted = found.result[rows], orders[rows, None] > 2
            rough = np.where(wanted, plain_moments(result) if keep else result[:, : len(MOMENTS)], np.nan)
            suspect = keep and long_tailed(result, wanted[:, 0]) | (modes.counts[rows] > 1)
            # Without draws only the mean is reported, so only mass that moves it is worth the time.
            better = far_moments.measure(target, modes, rows, rough, suspect, 2 if keep else 1, self.rng)
            found.correct(rows, rough, better)

    def record(self, found: PosteriorDraws, row: int, chains: nuts.Chains) -> None:
        found.reasons[row] = chains.reason
        found.sampler[row] = chains.sampler or ("nuts" if chains.stats else "pymc")
        if not chains.reason:
            values = chains.values.reshape(1, -1, chains.values.shape[2])
            weights = np.full(values.shape[:2], 1 / values.shape[1])
            found.result[row] = (
                values[0] if self.settings.keep_draws else self.reduce([row], values, weights)[0]
            )
            found.stats = chains.stats if self.prefers_nuts else {}

    def among_candidates(self, problem: Problem) -> PosteriorDraws:
        """Weigh the candidates of a `OneOf` by their evidence."""
        found = self.empty(problem)
        size = self.settings.size if self.settings.keep_draws else self.settings.summary_draws // 2
        weighing = _Sampler(Settings(draws=size, chains=1), self.rng)
        moments = np.zeros((problem.size, len(problem.candidates), len(MOMENTS), problem.width))
        parts, scores = [], np.full((problem.size, len(problem.candidates)), -np.inf)
        for i, (candidate, log_prior) in enumerate(problem.candidates):
            existence = candidate.existence()
            drawn = np.zeros((problem.size, size if candidate.width else 1, candidate.width))
            own = np.zeros((problem.size, len(MOMENTS), candidate.width))
            if not candidate.width:
                scores[:, i] = candidate.loglik(drawn[:, 0]) + log_prior
            elif (rows := np.flatnonzero(~existence.impossible & (log_prior > -np.inf))).size:
                part = weighing.with_rules(candidate.take(rows), existence.orders[rows])
                scores[rows, i] = np.where(part.reasons == _NOWHERE, -np.inf, part.evidence + log_prior)
                drawn[rows], found.sampler[rows] = np.nan_to_num(part.result), "importance"
                own[rows] = np.where(np.isnan(part.moments), plain_moments(drawn[rows]), part.moments)
                shared = np.ix_(rows, problem.columns_free_in(candidate))
                found.orders[shared] = np.minimum(found.orders[shared], part.orders)
                found.no_mean[rows] = np.where(part.no_mean == "", found.no_mean[rows], part.no_mean)
            parts.append(problem.adopt(candidate, drawn))
            moments[:, i] = problem.adopt(candidate, own)
            # Known values have no spread.
            moments[:, i, 1:] -= problem.adopt(candidate, np.zeros(candidate.width))
        top = scores.max(1, keepdims=True)
        found.reasons[:] = np.select([np.isnan(top[:, 0]), np.isinf(top[:, 0])], [_UNWEIGHED, _NOWHERE], "")
        with np.errstate(invalid="ignore"):
            found.probabilities = np.exp(scores - top) / np.exp(scores - top).sum(1, keepdims=True)
        fine, count = found.reasons == "", parts[0].shape[1]
        values, weights = np.hstack(parts)[fine], np.repeat(found.probabilities, count, axis=1)[fine] / count
        keep = self.settings.keep_draws
        found.result[fine] = (
            resample(values, weights, size, self.rng) if keep else self.reduce(fine, values, weights)
        )
        if keep:
            mixed = mixed_moments(moments[fine], found.probabilities[fine])
            found.correct(fine, plain_moments(found.result[fine]), mixed)
        return found
