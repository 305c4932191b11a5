"""The evidence, or marginal likelihood: exact where the posterior is known, and else by bridge sampling.

The bridge is Meng and Wong's (1996), and its error is Frühwirth-Schnatter's (2004).
"""

import numpy as np
from scipy import special, stats

from bayesest.core.arrays import TINY, Array
from bayesest.core.options import Settings
from bayesest.core.variables import split
from bayesest.inference import diagnostics, far_moments, importance, shoulders
from bayesest.inference.coordinates import LOG_END, Coordinates, natural_target
from bayesest.inference.posterior import posterior
from bayesest.inference.problem import LogIntegral, Posterior, Problem
from bayesest.inference.search import inside, located
from bayesest.inference.target import Target

MOST_ERROR = 0.1
"""With a larger Monte Carlo error than this, about 10% of the evidence, there is none."""
_GOOD_ERROR = 0.02
"""Above this, as with distant modes, importance sampling is tried as well."""
_FEWEST_DRAWS = 100
_MOST_PROPOSALS, _FEWEST_PROPOSALS, _BUDGET = 8000, 500, 5 * 10**7
"""For each half of the draws. Long data get fewer, so that rows times proposals stay within the budget."""
_STRAIGHT = 3
"""Beyond this many sds a coordinate is drawn in towards its log, so that a normal can cover a heavy tail."""
_ON_END, _MOST_ON_END = 1e-14, 1e-3
"""If over `_MOST_ON_END` of the draws are within `_ON_END` of an end, mass has been lost to rounding."""
_ROUNDS, _SETTLED = 100, 1e-10
"""The bridge's iteration stops after this many rounds, or when its log estimate moves by less than this."""
NEEDS_DRAWS = f'It needs at least {_FEWEST_DRAWS} posterior draws. Include "bayes" in estimators=.'
_TOO_ROUGH = (
    "Its Monte Carlo error is {:.2g} on the log scale, and the limit is {}. "
    "Ask for more draws, or use priors and a parameterisation that make the posterior more nearly normal."
)


@np.errstate(all="ignore")
def log_evidence(
    problem: Problem, draws: Array | None, rng: np.random.Generator, whole: Problem
) -> LogIntegral:
    """Of one data set, whose packed `draws` have the axes (chain, draw, column).

    `whole` is the problem as it was written: the same, or with effects that this one has integrated out.
    """
    if (prior := whole.log_prior_mass(rng)).reason:
        return prior
    if (joint := log_joint_mass(problem, draws, rng)).reason:
        return joint
    if not (error := float(np.hypot(joint.mcse, prior.mcse))) <= MOST_ERROR:
        return LogIntegral.lacking(_TOO_ROUGH.format(error, MOST_ERROR))
    return LogIntegral(float(joint.value - prior.value), error)


def log_joint_mass(problem: Problem, draws: Array | None, rng: np.random.Generator) -> LogIntegral:
    """The integral of the likelihood times the priors' densities as they stand."""
    if not problem.width:
        return LogIntegral(problem.loglik(np.empty((1, 0)))[0])
    if problem.candidates:
        return _among_candidates(problem, rng)
    if (existence := problem.existence()).impossible[0]:
        return LogIntegral(-np.inf)
    if existence.improper[0]:
        return LogIntegral.lacking(existence.improper[0])
    if (known := problem.closed_posterior()) and (exact := _exactly(problem, known)):
        return exact
    if problem.discrete:
        return LogIntegral.lacking("Bridge sampling cannot sum over discrete variables. Marginalise them.")
    if problem.latent and not problem.latent.is_exact:
        return LogIntegral.lacking(
            "The effects are integrated out only by Laplace's method, whose error is unknown."
        )
    if draws is None or draws[..., 0].size < _FEWEST_DRAWS:
        return LogIntegral.lacking(NEEDS_DRAWS)
    for end in problem.supports:
        if np.isclose(draws, end[0], rtol=_ON_END, atol=TINY).any(2).mean() > _MOST_ON_END:
            return LogIntegral.lacking(
                "Part of the posterior is closer to an end of its range than floating point can tell. "
                "Use a prior that is finite there."
            )
    coordinates = Coordinates(problem, sampling=True)
    points = np.nan_to_num(coordinates.of(draws.reshape(-1, problem.width)), posinf=LOG_END, neginf=-LOG_END)
    found = _by_bridge(coordinates.target(), points.reshape(*draws.shape[:2], -1), rng)
    few = problem.dimension <= far_moments.MAX_COORDINATES and not problem.is_hierarchy
    if not found.mcse <= _GOOD_ERROR and few and coordinates.target().density.gradient is not None:
        coordinates, target, searched = located(problem)
        modes = shoulders.with_shoulders(coordinates, target, importance.distinct_modes(searched))
        other = by_importance(target, modes, problem.width, rng)
        # Proposals that miss a mode lose its mass and do not show it, so the bridge must agree.
        if other.mcse < found.mcse and abs(other.value - found.value) < 4 * found.mcse:
            return other
    return found


def _exactly(problem: Problem, known: Posterior) -> LogIntegral | None:
    """Bayes's theorem holds at any point. It is taken where the least digits cancel."""
    if known.logpdf is None and not (known.marginals and problem.width == 1):
        return None
    middle = problem.pack(known.draw(lambda *shape, ordered=False: np.full((1, 1, *shape), 0.5)), (1, 1))[0]
    points = np.vstack([middle, inside(problem, problem.starts()[0])])
    values = split(problem.variables, points)
    if known.logpdf:
        density = known.logpdf(values)
    else:
        [(name, value)] = values.items()
        density = known.marginals[name].logpdf(value).reshape(2, -1)[:, 0]  # type: ignore[index]
    joint = natural_target(problem, with_priors=True).logp_at(points)
    best = np.nan_to_num(np.abs(joint) + np.abs(density), nan=np.inf).argmin()
    return LogIntegral(joint[best] - density[best]) if np.isfinite(joint[best] - density[best]) else None


def _among_candidates(problem: Problem, rng: np.random.Generator) -> LogIntegral:
    parts, log_priors = [], []
    for candidate, log_prior in (each for each in problem.candidates if each[1] > -np.inf):
        draws = None
        if candidate.width and not candidate.closed_posterior():
            drawn = posterior(candidate, Settings(chains=1, draws=2000), rng)
            draws = None if drawn.reasons[0] else drawn.result
        parts.append(log_joint_mass(candidate, draws, rng))
        log_priors.append(log_prior)
    if any(part.reason for part in parts):
        return LogIntegral.lacking("The posterior under one of the OneOf candidates could not be sampled.")
    logs = np.add(log_priors, [part.value for part in parts])
    errors = np.nan_to_num(special.softmax(logs)) * [part.mcse for part in parts]
    return LogIntegral(special.logsumexp(logs), float(np.linalg.norm(errors)))


def by_importance(
    target: Target, modes: importance.LocalModes, width: int, rng: np.random.Generator
) -> LogIntegral:
    def error(values: Array, weights: Array, measured: Array) -> Array:
        return np.sqrt(np.maximum((weights**2).sum(1) - 1 / weights.shape[1], 0))

    for _, errors, logs in importance.sample(
        target, modes, rng, 2**13, 2**11, error, np.zeros((1, width), bool)
    ):
        return LogIntegral(logs[0], errors[0])
    return LogIntegral.lacking("Its importance weights did not settle.")


def _by_bridge(target: Target, points: Array, rng: np.random.Generator) -> LogIntegral:
    """Each half of the chains is bridged to a normal that is fitted to the other half."""
    lower, centre, upper = np.quantile(points, [0.16, 0.5, 0.84], axis=(0, 1))
    scale = _STRAIGHT * (upper - lower) / 2

    def logp(z: Array) -> Array:
        return target.logp_at(centre + scale * np.sinh(z)) + np.log(scale * np.cosh(z)).sum(1)

    count = int(np.clip(_BUDGET / target.length, _FEWEST_PROPOSALS, _MOST_PROPOSALS))
    halves = np.array_split(np.arcsinh((points - centre) / scale), 2, axis=1)
    found = []
    for fitted, drawn in (halves, halves[::-1]):
        fitted = fitted.reshape(-1, len(centre))
        try:
            root = np.linalg.cholesky(np.atleast_2d(np.cov(fitted.T)))
        except np.linalg.LinAlgError:
            return LogIntegral(np.nan, np.inf)
        proposal = stats.multivariate_normal(fitted.mean(0), stats.Covariance.from_cholesky(root))
        drawn = drawn[:, :: -(-drawn[..., 0].size // count)]
        both = drawn.reshape(-1, len(centre)), proposal.rvs(count, rng).reshape(count, -1)
        own, proposed = (logp(z) - proposal.logpdf(z) for z in both)
        found.append(_bridge(own.reshape(drawn.shape[:2]), proposed))
    values, errors = np.transpose(found)
    # Halves that disagree show an error that neither can see in itself.
    return LogIntegral(values.mean(), max(np.hypot(*errors) / 2, abs(values[0] - values[1]) / 4))


def _bridge(own: Array, proposed: Array) -> tuple[float, float]:
    """From the log ratio of the density to the proposal's, at chains of its own draws and at the proposal's."""
    odds, value = np.log(own.size / proposed.size), float(np.median(own))
    for _ in range(_ROUNDS):
        towards, back = special.expit(proposed - value + odds), special.expit(value - own - odds)
        value += (step := np.log(towards.mean() / back.mean()) - odds)
        if not abs(step) > _SETTLED:
            break
    if not np.isfinite(value):
        return np.nan, np.inf
    error = diagnostics.measures(back[..., None])["mcse_mean"][0]
    return value, np.hypot(towards.std() / towards.mean() / np.sqrt(towards.size), error / back.mean())
