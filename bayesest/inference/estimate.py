"""The three estimates of any problem, alone or in a batch. Every fit, group, fold and replicate comes through here."""

import numpy as np

from bayesest.core.options import Settings
from bayesest.inference.estimates import Estimates
from bayesest.inference.modes import modes
from bayesest.inference.posterior import Watcher, posterior
from bayesest.inference.problem import Problem


def estimate(
    problem: Problem, settings: Settings, rng: np.random.Generator, watch: Watcher | None = None
) -> Estimates:
    """ML and MAP are modes of the problem's model, and Bayes is the mean of its posterior.

    A problem that is fitted `settings.alone` has its modes found by ``pm.find_MAP`` and its posterior
    drawn by NUTS, unless that is known. Newton's method polishes and checks each mode. A batch uses
    Newton's method from the start, and importance sampling before NUTS. If it keeps no draws,
    `watch` is shown those of each posterior that has no closed form.
    """
    found, ml = Estimates.empty(problem.size, problem.width), None
    if "ml" in settings.estimators:
        ml = modes(problem.flat(), "likelihood", settings.alone)
        found.record_mode("ml", ml)
    if "map" in settings.estimators:
        if ml and problem.for_mode().is_flat and (ml.reasons == "").all():
            found.record_mode("map", ml)
        else:
            found.record_mode("map", modes(problem.for_mode(), "posterior density", settings.alone))
    if "bayes" in settings.estimators:
        found.record_posterior(posterior(problem, settings, rng, watch), settings)
    return found
