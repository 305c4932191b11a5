"""Time bayesest and its peers in one run, and print the ratios.

    python benchmarks/speed.py [SECTION ...]

Each side runs once beforehand, so the compile caches on disk are warm. Quick work is timed three
times and the median is kept. Our side is `fit` plus `summary()` at the defaults. Bambi, lifelines and R's
packages are timed if they are installed. Use an idle machine; the whole run takes about half an hour.
"""

import importlib.util
import logging
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import own_models
import pandas as pd
import peers
import pymc as pm
import r_peers
from scipy import special, stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.linear_model import RidgeCV
from sklearn.naive_bayes import GaussianNB

import bayesest as be
from bayesest.core import cache

rng = np.random.default_rng(2027)


def seconds(run, times=3, warm=True):
    if warm:
        run()
    spans = []
    for _ in range(times):
        start = time.perf_counter()
        run()
        spans.append(time.perf_counter() - start)
    return float(np.median(spans))


def row(work, peer, ours, theirs, target):
    verdict = f"{target:,}x" + ("" if theirs >= target * ours else ", missed")
    print(
        f"| {work} | {peer} | {ours:.3g} s | {theirs:.3g} s | {theirs / ours:,.1f}x | {verdict} |", flush=True
    )


def summary(model, data, first=False):
    """If `first`, the process forgets every graph that it has built."""
    if first:
        cache.clear()
    table = model.fit(data, progressbar=False).summary()
    assert table["ess_bulk"].min() > 1000
    return table


def process(*arguments):
    return seconds(lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True))


def known():
    for model, build, y in [
        (be.Bernoulli("Beta(2, 2)"), peers.bernoulli, rng.binomial(1, 0.3, 100)),
        (be.Normal(), peers.normal, rng.normal(size=100)),
        (be.Categorical("Dirichlet(2)"), peers.categorical, rng.integers(4, size=100)),
    ]:
        name, theirs = type(model).__name__, seconds(partial(peers.recipe, build(y)))
        row(
            f"{name}, n = 100, first fit",
            "the recipe",
            seconds(partial(summary, model, y, first=True)),
            theirs,
            5,
        )
        row(f"{name}, n = 100, again", "the recipe", seconds(partial(summary, model, y)), theirs, 5)


def command():
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame({"y": rng.binomial(1, 0.3, 100)}).to_csv(path := Path(folder, "y.csv"), index=False)
        ours = process("-m", "bayesest", "fit", path, "Bernoulli(p=Beta(2, 2))")
        row(
            "Bernoulli, a whole process", "the recipe as a script", ours, process("-c", peers.SCRIPT, path), 2
        )
    for name, arguments in (
        ("import bayesest", ("-c", "import bayesest")),
        ("bayesest --help", ("-m", "bayesest", "--help")),
    ):
        print(f"| `{name}` | | {process(*arguments):.3g} s | | | under 0.3 s |")


def nuts():
    for model, build, draw in [
        (be.Weibull(), peers.weibull, lambda: 3 * rng.weibull(1.5, 100)),
        (be.Gamma(), peers.gamma, lambda: rng.gamma(3, 2, 100)),
        (be.StudentT(), peers.student_t, lambda: rng.standard_t(4, 100)),
    ]:
        name, theirs = type(model).__name__, seconds(partial(peers.recipe, build(y := draw())))
        row(f"{name}, first fit", "the recipe", seconds(partial(summary, model, y, first=True)), theirs, 3)
        row(
            f"{name}, again on other data",
            "the recipe",
            seconds(lambda m=model, d=draw: summary(m, d())),
            theirs,
            5,
        )


def own():
    ratios = []
    for build in own_models.MODELS:
        with pm.Model() as model:
            build(False)
        ours = seconds(lambda m=model: be.from_pymc(m).fit(progressbar=False).summary(), 1)
        ratios.append(
            ((theirs := seconds(partial(peers.recipe, build), 1)) / ours, build.__name__, ours, theirs)
        )
    ratios.sort()
    for rank, target, (_, name, ours, theirs) in (("median", 2, ratios[4]), ("worst", 1, ratios[0])):
        row(f"`from_pymc`, the {rank} of ten models ({name})", "the recipe", ours, theirs, target)


def skipped(work, peer):
    print(f"| {work} | {peer} | | | skipped: not installed | |", flush=True)


def per_1000_draws(run):
    """Seconds for each 1,000 effective draws of the worst parameter."""
    tables = []
    return seconds(lambda: tables.append(run()), 1, warm=False) * 1000 / tables[0]["ess_bulk"].min()


def against_bambi(work, model, theirs, frame, target, **options):
    """`theirs` is Bambi's formula and family. Each side has its own default priors."""
    work += ", per 1,000 effective draws"
    if frame is None or not importlib.util.find_spec("bambi"):
        return skipped(work, "Bambi")
    model.fit(frame, draws=10, progressbar=False, **options)
    ours = per_1000_draws(lambda: model.fit(frame, progressbar=False, **options).summary())
    run = partial(peers.bambi_defaults, theirs[0], frame, theirs[1])
    run(draws=5)
    row(work, "Bambi", ours, per_1000_draws(run), target)


def against_r(work, ours, package, call, frame, target, repeats=1):
    peer = f"R's {package}"
    if not r_peers.has(package):
        return skipped(work, peer)
    row(work, peer, seconds(ours) / repeats, r_peers.seconds(package, call, frame) / repeats, target)


def lme4_data(name):
    return r_peers.data("lme4", name) if r_peers.has("lme4") else None


def grouped(n, levels):
    g, x = rng.integers(levels, size=n), rng.normal(size=n)
    intercepts, slopes = rng.normal(0, 0.5, (2, levels))[:, g]
    y, count = x / 2 + intercepts + slopes * x + rng.normal(size=n), rng.poisson(np.exp(x / 2 + intercepts))
    return pd.DataFrame({"g": g, "x": x, "y": y, "count": count})


def mixed():
    formula = "Reaction ~ Days + (1 + Days | Subject)"
    against_bambi(
        "Random slopes, sleepstudy", be.Normal(formula), (formula, "gaussian"), lme4_data("sleepstudy"), 3
    )
    model, theirs = (
        be.Binomial("incidence ~ period + (1 | herd)", n="size"),
        "p(incidence, size) ~ period + (1 | herd)",
    )
    against_bambi("Binomial intercepts, cbpp", model, (theirs, "binomial"), lme4_data("cbpp"), 2)
    formula, frame = "y ~ service + (1 | s) + (1 | d)", lme4_data("InstEval")
    fit = partial(be.Normal(formula).fit, frame, estimators="ml")
    against_r("Crossed effects, InstEval, ML", fit, "lme4", f"lmer({formula}, d, REML = FALSE)", frame, 2)


def long_intercepts():
    formula, work = "count ~ x + (1 | g)", "Poisson intercepts, 20,000 rows in 500 groups"
    against_bambi(work, be.Poisson(formula), (formula, "poisson"), grouped(20_000, 500), 2)


def long_slopes():
    formula, work = "y ~ x + (1 + x | g)", "Random slopes, 100,000 rows in 2,000 groups"
    against_bambi(work, be.Normal(formula), (formula, "gaussian"), grouped(100_000, 2000), 10)


def lifetimes(n, k):
    x, _, frame, formula = regression_data(n, k, logistic=False)
    y, end = np.exp(x @ rng.normal(0, 0.2, k)) * rng.weibull(1.5, n), rng.exponential(3, n)
    return frame.assign(y=np.minimum(y, end), event=1 * (y < end)), formula


def families():
    frame, formula = lifetimes(10_000, 5)
    frame["status"] = np.where(frame["event"], "none", "right")
    theirs = formula.replace("y", "censored(y, status)", 1), "weibull"
    against_bambi("Censored Weibull, 10,000 x 5", be.Weibull(formula), theirs, frame, 5, event="event")
    frame["y"] = rng.poisson(np.exp(1 + frame["x0"] / 2) * rng.gamma(2, 0.5, len(frame)))
    against_bambi(
        "Negative binomial, 10,000 x 5", be.NegativeBinomial(formula), (formula, "negativebinomial"), frame, 5
    )


def survival():
    (frame, formula), work = lifetimes(100_000, 10), "Censored Weibull, 100,000 x 10, ML"
    fit = partial(be.Weibull(formula).fit, frame, event="event", estimators="ml")
    against_r(work, fit, "survival", f"survreg({formula.replace('y', 'Surv(y, event)', 1)}, d)", frame, 2)
    if not importlib.util.find_spec("lifelines"):
        return skipped(work, "lifelines")
    from lifelines import WeibullAFTFitter

    row(
        work,
        "lifelines",
        seconds(fit),
        seconds(lambda: WeibullAFTFitter().fit(frame, "y", "event"), 1, False),
        2,
    )


def replicates():
    _, _, frame, formula = regression_data(50, 3, logistic=True)
    design, truth = frame.drop(columns="y"), {"coef": [0, 1, -1, 0.5]}
    options = {"reps": 1000, "progressbar": False}
    model = be.Bernoulli(formula, prior="Jeffreys")
    firth = partial(
        be.compare_estimators, model, truth=truth, n=50, design=design, estimators=["map"], **options
    )
    draw = "d$y <- rbinom(50, 1, plogis(d$x0 - d$x1 + d$x2 / 2))"
    loop = (
        f'for (i in 1:1000) {{ {draw}; glm({formula}, binomial, d, method = "brglmFit", type = "AS_mean") }}'
    )
    against_r(
        "Firth's estimate, 50 x 3, per replicate", lambda: firth().table, "brglm2", loop, frame, 10, 1000
    )
    study = partial(
        be.compare_estimators,
        be.Weibull(alpha="Gamma(2, 1)", beta="Gamma(2, 0.1)"),
        truth={"alpha": 1.5, "beta": 10},
        n=30,
        censoring=be.AfterFailures(24),
        estimands={"R(5)": lambda alpha, beta: np.exp(-((5 / beta) ** alpha))},
        **options,
    )
    mean = peers.censored_weibull_loop(30, 24)
    theirs = seconds(lambda: [mean(10 * rng.weibull(1.5, 30)) for _ in range(100)], 1) / 100
    ours = seconds(lambda: study().table) / 1000
    row("Censored Weibull study with an estimand, per replicate", "an expert's loop", ours, theirs, 10)


def regression_data(n, k, logistic):
    x = rng.normal(size=(n, k)) + 0.5 * rng.normal(size=(n, 1))
    eta = 0.3 + x @ rng.normal(0, 0.4, k)
    y = rng.binomial(1, special.expit(eta)) if logistic else eta + rng.normal(size=n)
    frame = pd.DataFrame(x).add_prefix("x")
    return x, y, frame.assign(y=y), "y ~ " + " + ".join(frame.columns)


def against_samplers(work, model, data, priors, logistic, target):
    """A logistic row is in seconds per 1,000 effective draws of the worst parameter."""
    x, y, frame, formula = data

    def cost(run):
        return per_1000_draws(run) if logistic else seconds(run, 1, warm=False)

    model.fit(frame[:500], progressbar=False)
    ours = cost(partial(summary, model, frame, first=True))
    rivals = {"the recipe": partial(peers.recipe, peers.regression(x, y, priors, logistic))}
    if importlib.util.find_spec("bambi"):
        rivals["Bambi"] = partial(peers.bambi, formula, frame, priors, logistic)
    for peer, run in rivals.items():
        run(draws=5)
        row(work, peer, ours, cost(run), target)


def linear():
    data = regression_data(100_000, 10, logistic=False)
    against_samplers("Linear, 100,000 x 10, flat", be.LinearRegression(data[3]), data, False, False, 50)
    model = be.LinearRegression(data[3], "Normal(0, 2.5)", "HalfNormal(5)")
    against_samplers("Linear, 100,000 x 10, priors", model, data, True, False, 10)


def logistic():
    for n in (20_000, 100_000):
        data = regression_data(n, 10, logistic=True)
        model = be.LogisticRegression(data[3], "Normal(0, 2.5)")
        against_samplers(f"Logistic, {n:,} x 10, per 1,000 effective draws", model, data, True, True, 3)


def groups():
    x = rng.weibull(rng.uniform(1, 3, (1000, 1)), (1000, 30))
    frame = pd.DataFrame({"group": np.repeat(np.arange(1000), 30), "x": x.ravel()})
    ours = seconds(
        lambda: be.Weibull().fit_groups(frame, by="group", estimators="ml", progressbar=False).summary()
    )
    theirs = seconds(lambda: [stats.weibull_min.fit(each, floc=0) for each in x], 1, warm=False)
    row("1,000 Weibull groups of 30, ML", "SciPy in a loop", ours, theirs, 3)


def studies():
    study = partial(be.compare_estimators, n=30, reps=2000, progressbar=False)
    ours = seconds(lambda: study(be.Bernoulli("Beta(2, 2)"), truth={"p": 0.3}).table) / 2000
    row(
        "Conjugate study, per replicate",
        "the recipe",
        ours,
        seconds(partial(peers.recipe, peers.bernoulli(rng.binomial(1, 0.3, 30)))),
        5000,
    )
    weibull, means = partial(study, be.Weibull(), truth={"alpha": 1.5, "beta": 3}), peers.weibull_loop(30)
    theirs = seconds(lambda: [means(3 * rng.weibull(1.5, 30)) for _ in range(200)], 1) / 200
    row(
        "Weibull study, n = 30, per replicate",
        "an expert's loop",
        seconds(lambda: weibull().table) / 2000,
        theirs,
        4,
    )
    small, errors = weibull(reps=200, random_seed=1), []
    for i, ours in enumerate(
        small.replicates.query("estimator == 'bayes'")
        .pivot(index="replicate", columns="parameter", values="estimate")
        .to_numpy()
    ):
        exact, sd = weibull_moments(y := np.asarray(small.data(i)))
        errors.append([(ours - exact) / sd, (means(y) - exact) / sd])
    ours, theirs = np.sqrt(np.mean(np.square(errors), axis=(0, 2)))
    print(
        f"| Its error in the mean, in sds | the same | {ours:.2g} | {theirs:.2g} | {theirs / ours:.1f}x | 1x |"
    )
    (x, y, frame, formula), scales = regression_data(100, 2, logistic=True), np.geomspace(0.1, 10, 20)

    def sweep():
        cache.clear()
        return be.prior_sensitivity(
            {s: be.LogisticRegression(formula, f"Normal(0, {s})") for s in scales}, frame, progressbar=False
        ).table

    row(
        "20-prior logistic sweep, compiling",
        "an expert's loop",
        seconds(sweep),
        seconds(partial(peers.logistic_sweep, x, y, scales)),
        2,
    )


def weibull_moments(y):
    """The posterior mean and sd under the default priors, on a grid."""
    grid = np.stack(np.meshgrid(np.linspace(0.3, 4.5, 120), np.linspace(1, 7, 120))).reshape(2, -1)
    prior = stats.lognorm(3, scale=y.mean()).logpdf(grid[1])
    logs = stats.weibull_min.logpdf(y[:, None], grid[0], scale=grid[1]).sum(0) + prior
    mean = grid @ special.softmax(logs)
    return mean, np.sqrt((grid - mean[:, None]) ** 2 @ special.softmax(logs))


def learning():
    y = rng.integers(5, size=100_000)
    x = rng.normal(size=(100_000, 20)) + rng.normal(size=(5, 20))[y]
    for covariance, peer, target in (
        ("full", QuadraticDiscriminantAnalysis, 2),
        ("shared", LinearDiscriminantAnalysis, 1),
        ("diagonal", GaussianNB, 2),
    ):
        sides = (be.ParametricClassifier(estimator="ml", covariance=covariance), peer())
        row(
            f"Classifier, 100,000 x 20, {covariance}",
            peer.__name__,
            *(seconds(lambda s=s: s.fit(x, y).predict_proba(x), 7) for s in sides),
            target,
        )
    (x, y, frame, formula), gammas = regression_data(10_000, 50, logistic=False), np.geomspace(0.01, 1e4, 50)
    ours = seconds(lambda: be.select_penalty(be.LinearRegression(formula), frame, gammas=gammas, cv=10).table)
    row(
        "`select_penalty`, 10,000 x 50",
        "RidgeCV(cv=10)",
        ours,
        seconds(lambda: RidgeCV(2 * gammas, cv=10).fit(x, y), 1, warm=False),
        5,
    )


QUICK = known, command, nuts, own, groups, studies, replicates, learning, mixed, survival
SECTIONS = {
    each.__name__: each for each in (*QUICK, linear, logistic, families, long_intercepts, long_slopes)
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    print("| Work | Peer | bayesest | Peer's | Ratio | Target |\n|---|---|---|---|---|---|")
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()
