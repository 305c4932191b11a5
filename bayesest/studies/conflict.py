"""Whether the data lie where a prior said that they would not."""

from dataclasses import replace

import numpy as np
from scipy import special

from bayesest.core.arrays import Array
from bayesest.core.errors import ModelError
from bayesest.core.family import Errors
from bayesest.core.prior import Prior, each, known
from bayesest.inference.prior_draws import draw_parameters
from bayesest.inference.problem import Problem
from bayesest.priors import numeric
from bayesest.priors.catalogue import CATALOGUE

LEVEL = 0.05
_DRAWS = 4000


def _testable(prior: Prior) -> bool:
    return prior.is_proper and not prior.default and prior.name not in ("Known", "OneOf")


def p_values(problem: Problem, ml: Array, limits: Errors, prob: float, rng: np.random.Generator) -> Array:
    """For each column, how surprising its ML estimate is under its prior. NaN with no prior, or no estimate.

    This is the two-sided tail area of the difference between a draw from the prior and one from the
    likelihood, taken as Gaussian on each side with the spread that the ML limits imply. A wide prior that
    peaks at an end of its range has the estimate in a tail, but no conflict. So the result is never less
    than the prior probability of a density lower than that at the estimate.
    """
    found, priors = np.full(problem.width, np.nan), problem.scalar_priors()
    if np.isnan(ml).any() or not any(map(_testable, priors)):
        return found
    at_ml, held = problem.unpack(ml), {}
    for name, prior in problem.priors.items():
        values = at_ml[name] if prior.name == "Each" else [at_ml[name]]
        parts = [p if _testable(p) else known(x) for p, x in zip(prior.parts, values, strict=True)]
        held[name] = each(parts) if prior.name == "Each" else parts[0]
    with np.errstate(all="ignore"):
        try:
            drawn = problem.pack(draw_parameters(replace(problem, priors=held), rng, _DRAWS), (_DRAWS,))
        except (ModelError, np.linalg.LinAlgError):  # Too vague, or too far out of bounds, to draw from.
            return found
        reach = np.where(drawn > ml, limits.ub - ml, ml - limits.lb)
        above = special.ndtr((drawn - ml) / np.abs(reach) * special.ndtri((1 + prob) / 2))
        above = np.where(drawn == ml, 0.5, above).mean(0)
        for i, prior in enumerate(priors):
            if _testable(prior):
                found[i] = 2 * min(above[i], 1 - above[i])
                if found[i] < LEVEL and prior.name in CATALOGUE and not CATALOGUE[prior.name].ndim:
                    density = numeric.logpdf(prior, np.r_[ml[i], drawn[:, i]])
                    found[i] = max(found[i], (density[1:] <= density[0]).mean())
    return found
