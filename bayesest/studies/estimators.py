"""Compare estimators by simulation."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayesest.core import options
from bayesest.core.arrays import Arrays
from bayesest.core.errors import ModelError, warn
from bayesest.core.files import FilePath
from bayesest.core.losses import Exponential
from bayesest.core.options import ESTIMATORS, Seed
from bayesest.data.columns import as_frame
from bayesest.models.base import Model
from bayesest.models.custom import WrappedModel
from bayesest.studies import runner
from bayesest.studies.censoring import scheme_of
from bayesest.studies.checkpoint import OLD_DEFAULTS, Checkpoint, had_old_defaults
from bayesest.studies.display import Display
from bayesest.studies.estimands import Functions, by_model, in_words
from bayesest.studies.extras import checked_extras
from bayesest.studies.family_setup import family_scenarios
from bayesest.studies.labels import AnyModel, checked_model, labelled_models, wording
from bayesest.studies.methods import FIELDS, Methods
from bayesest.studies.outcomes import enumerate_outcomes
from bayesest.studies.performance import Performance
from bayesest.studies.plan import FORMAT, Plan, joined
from bayesest.studies.pymc_scenario import pymc_scenarios
from bayesest.studies.records import Findings, Protocol
from bayesest.studies.scenario import Generator, Member, Scenario
from bayesest.studies.study import Study
from bayesest.studies.truths import points_of

_WORTH_A_WARNING = 1e-9
"""An exact study meets every outcome, but warns only of failures that are at least this probable."""


def compare_estimators(
    model: AnyModel | Mapping[Any, AnyModel],
    *,
    truth: Any = None,
    n: int | Iterable[int] | None = None,
    reps: int | str = 1000,
    design: Any = None,
    generator: AnyModel | Generator | None = None,
    censoring: Any = None,
    estimands: Mapping[str, Any] | None = None,
    decision: Callable[..., Any] | None = None,
    threshold: float | None = None,
    extra: Mapping[str, Callable[[Any], Any]] | None = None,
    estimators: Any = ESTIMATORS,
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
        Labelled models are all fitted to the same samples. A `from_pymc` model brings its own size and design.
    truth : dict, list of dicts or "prior"
        Each unknown parameter's value; a vector is a list, or a dict by label or term. A list of
        values is a grid. With ``"prior"``, each replicate draws its own, and the MSE is the Bayes risk.
    n : int or list of int
        The sample sizes. By default, the length of the design.
    reps : int or "exact"
        The number of samples at each size and truth. Where few counts are sufficient, ``"exact"`` weighs
        every outcome by its probability instead.
    design : frame or function of n, optional
        A regression's predictors, fixed across replicates. Rows are repeated or cut to make `n`.
    generator : model or function, optional
        Where the data come from, if not from `model`: a model whose parameters are known or in
        `truth`, or ``function(rng, n)``, which returns one data set.
    censoring : float, AfterFailures or model, optional
        Right censoring: at a time (type I), after some failures (type II or progressive), or at random
        times from a model whose parameters are known.
    estimands : dict of functions, optional
        Functions of the parameters by name, as for ``fit.derive``. Each is scored as one more parameter.
    decision : function, optional
        A statement, as for ``fit.prob``. ``study.decisions`` says how often its probability exceeds `threshold`.
    threshold : float, optional
    extra : dict of functions, optional
        Further estimators by name. Each takes one data set, and returns a dict of estimates, or
        the estimate itself if the model has one unknown parameter. In place of an estimate it may give
        ``(estimate, lb, ub)`` or ``(estimate, lb, ub, se)``.
    estimators : sequence
        Any of ``"ml"``, ``"wald"`` (ML with Wald's interval), ``"map"``, ``"bayes"``, ``"median"``, and the
        Bayes rule of a `Linex`, a `GeneralEntropy` or a function ``loss(estimate, truth)``.
    ci_prob : float
        The probability of every interval.
    random_seed : int or Generator, optional
        Without one, the seed that was drawn is in ``study.random_seed``.
    n_jobs : int
        The most joblib workers, or -1 for one on each core. They start only if they pay, and change no result.
    checkpoint : path, optional
        A folder that keeps finished chunks, so that the same call resumes a study, or with more `reps` extends it.
    progressbar : bool
        Whether to show a bar once the study has taken a second.

    Returns
    -------
    Study
        With ``table``, ``differences``, ``replicates``, ``plot()``, ``to_latex()``, ``report()`` and ``save()``.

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
    models = labelled_models(model) if labelled else {"": checked_model(model, "model")}
    methods = Methods.of(estimators, options.probability("ci_prob", ci_prob))
    if (exact := isinstance(reps, str)) and reps != "exact":
        raise ModelError(f'reps must be a whole number or "exact", not {reps!r:.60}.')
    seed = 0 if exact and random_seed is None else options.seed_of(random_seed)
    plan = Plan(
        None if exact else options.whole("reps", reps, 2), methods, checked_extras(extra, methods.names), seed
    )
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, int | np.integer) or not n_jobs:
        raise ModelError(f"n_jobs must be a number of workers, or -1 for one on each core, not {n_jobs!r}.")
    if (decision is None) != (threshold is None):
        raise ModelError(
            "decision= and threshold= go together: a statement, and the posterior probability that it needs."
        )
    threshold = None if threshold is None else options.probability("threshold", threshold)
    functions = by_model(estimands, list(models))
    scenarios = _scenarios(list(models.values()), truth, n, design, generator, censoring, functions, decision)

    weights, distinct = {}, [each for each in scenarios if not (exact and each.point)]
    for size in (each.n for each in distinct if exact):
        plan.outcomes[size], weights[size] = enumerate_outcomes(
            [x for x in scenarios if x.n == size], plan.extra
        )
    count = sum(plan.count(each) * len(member.names) for each in distinct for member in each.members)
    count *= len(FIELDS) * (len(methods.names) + len(plan.extra))
    options.within_memory("The estimates and their limits", count, "Use fewer reps, sizes or true values.")
    store = None
    if checkpoint is not None:
        store = Checkpoint(checkpoint, plan, scenarios, random_seed is not None)
        plan = store.plan
    chunks = runner.run(plan, distinct, int(n_jobs), store, progressbar)
    findings = [_findings(plan, each, list(models), chunks.pop(0)) for each in distinct]
    if exact:
        by_size = {each.n: each for each in findings}
        findings = [_at_truth(by_size[each.n], each, weights[each.n][each.point]) for each in scenarios]
    protocol = _protocol(plan, scenarios, list(models), labelled, threshold)
    display = Display(Performance(protocol, findings))
    if had_old_defaults(plan, scenarios):
        warn(OLD_DEFAULTS)
    problems = display.problems()
    if problems and (not exact or display.performance.table["failed_share"].max() > _WORTH_A_WARNING):
        warn(" ".join(problems[:3]) + " Rank by shared_mse or .differences; see also .problems.")
    return Study(display, partial(_data, plan, scenarios))


def _sizes(n: Any, design: Any) -> list[int]:
    if n is None and (design is None or callable(design)):
        raise ModelError("Give n=: the number of observations in each sample, or a list of such numbers.")
    n = len(as_frame(design)) if n is None else n
    sizes = [options.whole("n", size) for size in (list(n) or [n] if np.ndim(n) == 1 else [n])]
    options.within_memory("One sample", max(sizes), "Use a smaller n.")
    return list(dict.fromkeys(sizes))


def _scenarios(
    models: list[Any],
    truth: Any,
    n: Any,
    design: Any,
    generator: Any,
    censoring: Any,
    functions: Sequence[Functions],
    decision: Any,
) -> list[Scenario]:
    function = callable(generator) and not isinstance(generator, type)
    involved: list[Any] = [
        *models,
        *([] if function or generator is None else [checked_model(generator, "generator")]),
    ]
    if (own := isinstance(models[0], WrappedModel)) and (design is not None or censoring is not None):
        raise ModelError("A PyMC model takes no design= or censoring=. Put them in it, as with pm.Censored.")
    if any(isinstance(each, Model) == own for each in involved):
        raise ModelError("A study takes the package's families, or your own PyMC models, but not both.")
    if own:
        ndims = {v.name: len(v.shape) for each in involved for v in each.problem.variables}
    else:
        ndims = {p.name: len(p.dims) for each in involved for p in each.parameters}
    points = None if isinstance(truth, str) and truth == "prior" else points_of(truth, ndims)
    if function and (points is None or len(points) > 1):
        raise ModelError("A generator function is not told the truth, so truth= must be a single point.")
    if own:
        return pymc_scenarios(
            models, None if n is None else _sizes(n, None), generator, points, functions, decision
        )
    return [
        scenario
        for size in _sizes(n, design)
        for scenario in family_scenarios(
            models, size, generator, design, scheme_of(censoring), points, functions, decision
        )
    ]


def _findings(plan: Plan, scenario: Scenario, labels: list[Hashable], parts: list[Arrays]) -> Findings:
    decides = scenario.members[0].decision is not None
    return Findings(
        scenario.n,
        scenario.point,
        scenario.stated,
        scenario.truth,
        plan.series(scenario, labels, parts),
        [joined(parts, f"probabilities {i}") for i in range(len(labels))] if decides else [],
        joined(parts, "truth")[:, -1] if decides else np.empty(0),
        float(np.nan_to_num(joined(parts, "censored")).mean()),
        None,
    )


def _at_truth(found: Findings, scenario: Scenario, weights: Any) -> Findings:
    """The answers on every outcome of a sample size, at one of its truths."""
    *aims, holds = scenario.true_values({}, found.count).T
    truths = dict(zip(scenario.parameters, aims, strict=True))
    series = [each._replace(truth=truths[each.parameter]) for each in found.series]
    point = {"point": scenario.point, "stated": scenario.stated, "truth": scenario.truth}
    return replace(found, series=series, holds=holds, weights=weights, **point)  # type: ignore[arg-type]


def _sampled(member: Member) -> list[str]:
    """The scalars whose posteriors an exact study knows only from draws, and "" for the decision's statement."""
    problem, derived = member.problem, [*member.estimands.names, *[""] * member.estimands.decides]
    if problem.width == 1 and problem.has_rules and not problem.candidates:
        return []
    known = problem.closed_posterior()
    return derived if known and known.marginals else member.parameter_names + derived


def _protocol(
    plan: Plan, scenarios: list[Scenario], labels: list[Hashable], labelled: bool, threshold: float | None
) -> Protocol:
    first, notes = scenarios[0], []
    if plan.format < FORMAT:
        notes.append("These results are those that an earlier version of bayesest left in the checkpoint.")
    sampling = not plan.reps and bool(plan.methods.posterior or threshold)
    variables = [v for member in first.members for v in (*member.variables, *member.estimands.variables)]
    vectors: dict[str, list[str]] = {}
    for v in (v for v in variables if v.shape):
        names = [name for name in v.scalar_names if name in first.parameters]
        vectors[v.name] = list(dict.fromkeys(vectors.get(v.name, []) + names))
    return Protocol(
        labels=labels,
        labelled=labelled,
        models=[repr(member.model) for member in first.members],
        reps=plan.reps,
        ci_prob=plan.methods.prob,
        seed=plan.seed,
        source=repr(first.source.model) if isinstance(first.source, Member) else "a function of the user's",
        drawn=first.drawn,
        account=first.account(),
        estimands=in_words([member.functions for member in first.members]),
        vectors={name: names for name, names in vectors.items() if len(names) > 1},
        losses=[name for name, loss in plan.methods.losses.items() if isinstance(loss, Exponential)],
        decision=wording(decision) if (decision := first.members[0].decision) else "",
        threshold=threshold,
        notes=notes + [OLD_DEFAULTS] * had_old_defaults(plan, scenarios),
        sampled=[_sampled(member) if sampling else [] for member in first.members],
    )


def _data(plan: Plan, scenarios: list[Scenario], position: int, replicate: int) -> tuple[float, Any]:
    """The truth of a replicate's first parameter, and its data."""
    scenario = scenarios[position]
    offset = replicate % plan.step(scenario)
    truth, raw = plan.simulate(scenario, replicate - offset)
    return truth[offset, 0], scenario.data(raw[offset])
