"""Compare estimators by simulation."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from bayesest.core import options
from bayesest.core.errors import ModelError, warn
from bayesest.core.files import FilePath
from bayesest.core.options import ESTIMATORS, Seed
from bayesest.data.columns import as_frame
from bayesest.models.base import Model
from bayesest.studies import runner
from bayesest.studies.checkpoint import OLD_DEFAULTS, Checkpoint, had_old_defaults
from bayesest.studies.labels import checked_model, labelled_models
from bayesest.studies.plan import Plan
from bayesest.studies.scenario import Generator, scenarios_at
from bayesest.studies.study import Study
from bayesest.studies.truths import points_of


def _sizes(n: Any, design: Any) -> list[int]:
    if n is None and (design is None or callable(design)):
        raise ModelError("Give n=: the number of observations in each sample, or a list of such numbers.")
    n = len(as_frame(design)) if n is None else n
    sizes = [options.whole("n", size) for size in (list(n) or [n] if np.ndim(n) == 1 else [n])]
    options.within_memory("One sample", max(sizes), "Use a smaller n.")
    return list(dict.fromkeys(sizes))


def _own_estimators(extra: Any) -> dict[str, Callable[[Any], Any]]:
    extra = {} if extra is None else extra
    if not isinstance(extra, Mapping) or not all(
        isinstance(k, str) and callable(f) for k, f in extra.items()
    ):
        raise ModelError(
            'extra must be a dict from names to functions of the data, as in {"median": np.median}.'
        )
    for name in extra.keys() & set(ESTIMATORS):
        raise ModelError(f"The name {name!r} is taken. Give your estimator another.")
    return dict(extra)


def compare_estimators(
    model: Model | Mapping[Any, Model],
    *,
    truth: Any = None,
    n: int | Iterable[int] | None = None,
    reps: int = 1000,
    design: Any = None,
    generator: Model | Generator | None = None,
    extra: Mapping[str, Callable[[Any], Any]] | None = None,
    estimators: Iterable[str] = ESTIMATORS,
    ci_prob: float = 0.95,
    random_seed: Seed = None,
    n_jobs: int = 1,
    checkpoint: FilePath | None = None,
    progressbar: bool = True,
) -> Study:
    """Simulate many samples from a known truth, and measure how well each estimator recovers it.

    Parameters
    ----------
    model : model or dict of models
        Labelled models are all fitted to the same samples.
    truth : dict, list of dicts or "prior"
        Each unknown parameter's value; a vector is a list, or a dict by label or term. A list of
        values is a grid. With ``"prior"``, each replicate draws its own, and the MSE is the Bayes risk.
    n : int or list of int
        The sample sizes. By default, the length of the design.
    reps : int
        The number of samples at each size and truth.
    design : frame or function of n, optional
        A regression's predictors, fixed across replicates. Rows are repeated or cut to make `n`.
    generator : model or function, optional
        Where the data come from, if not from `model`: a model whose parameters are known or in
        `truth`, or ``function(rng, n)``, which returns one data set.
    extra : dict of functions, optional
        Further estimators by name. Each takes one data set, and returns a dict of estimates, or
        the estimate itself if the model has one unknown parameter.
    estimators : sequence of {"ml", "map", "bayes"}
    ci_prob : float
        The probability of every interval.
    random_seed : int or Generator, optional
        Without one, the seed that was drawn is in ``study.random_seed``.
    n_jobs : int
        The number of joblib workers, or -1 for one on each core. It does not affect the results.
    checkpoint : path, optional
        A folder that keeps finished chunks, so that the same call resumes an interrupted study.
    progressbar : bool
        Whether to show a bar once the study has taken a second.

    Returns
    -------
    Study
        With ``table``, ``differences``, ``replicates``, ``data()``, ``plot()`` and ``report()``.

    Examples
    --------
    >>> model = be.Bernoulli(p="Beta(2, 2)")
    >>> study = be.compare_estimators(model, truth={"p": 0.1}, n=10, reps=5000, random_seed=1)
    >>> study.table[["estimator", "failed", "mse"]].round(2)
      estimator  failed   mse
    0        ml       0  0.01
    1       map       0  0.01
    2     bayes       0  0.02
    """
    labelled = isinstance(model, Mapping)
    models: dict[Hashable, Model] = (
        labelled_models(model) if labelled else {"": checked_model(model, "model")}
    )
    plan = Plan(
        options.whole("reps", reps, 2),
        options.estimator_names(estimators),
        _own_estimators(extra),
        options.probability("ci_prob", ci_prob),
        options.seed_of(random_seed),
    )
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, int | np.integer) or not n_jobs:
        raise ModelError(f"n_jobs must be a number of workers, or -1 for one on each core, not {n_jobs!r}.")
    function = callable(generator) and not isinstance(generator, type)
    involved = [
        *models.values(),
        *([] if function or generator is None else [checked_model(generator, "generator")]),
    ]
    points = None if isinstance(truth, str) and truth == "prior" else points_of(truth, involved)
    if function and (points is None or len(points) > 1):
        raise ModelError("A generator function is not told the truth, so truth= must be a single point.")
    scenarios = [
        scenario
        for size in _sizes(n, design)
        for scenario in scenarios_at(size, list(models.values()), generator, design, points)
    ]
    width = sum(member.problem.width for scenario in scenarios for member in scenario.members)
    count = plan.reps * width * (3 * len(plan.estimators) + len(plan.extra))
    options.within_memory("The estimates and their limits", count, "Use fewer reps, sizes or true values.")
    store = None
    if checkpoint is not None:
        store = Checkpoint(checkpoint, plan, models, scenarios, random_seed is not None)
        plan = store.plan
    chunks = runner.run(plan, scenarios, int(n_jobs), store, progressbar)
    series = [plan.series(scenario, list(models), chunks.pop(0)) for scenario in scenarios]
    study = Study(models, labelled, plan, scenarios, series)
    if had_old_defaults(plan, scenarios):
        warn(OLD_DEFAULTS)
    if problems := list(study.problems.values()):
        warn(" ".join(problems[:3]) + " Rank by shared_mse or .differences; see also .problems.")
    return study
