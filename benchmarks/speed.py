"""Time bayesest and its peers in one run, and print the ratios.

    python benchmarks/speed.py [SECTION ...]

Each side runs once beforehand, so the compile caches on disk are warm. Quick work is timed three
times and the median is kept. Our side is `fit` plus `summary()` at the defaults. Bambi is timed
if it is installed. Use an idle machine; the whole run takes about a quarter of an hour.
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
import pandas as pd
import peers
import pymc as pm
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
    """A user's model is compiled by nutpie on both sides, so only the modes and the tuning can be quicker."""
    x, y, _, _ = regression_data(200, 3, logistic=True)
    builds = {"Gamma": peers.gamma(rng.gamma(3, 2, 100)), "logistic": peers.regression(x, y, True, True)}
    for name, build in builds.items():
        with pm.Model() as model:
            build(False)
        ours = seconds(lambda m=model: be.from_pymc(m).fit(progressbar=False).summary())
        row(f"`from_pymc`, {name}", "the recipe", ours, seconds(partial(peers.recipe, build)), 2)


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
        tables = []
        span = seconds(lambda: tables.append(run()), 1, warm=False)
        return span * 1000 / tables[0]["ess_bulk"].min() if logistic else span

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
        ("diagonal", GaussianNB, 1),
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


SECTIONS = {
    each.__name__: each for each in (known, command, nuts, own, linear, logistic, groups, studies, learning)
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    print("| Work | Peer | bayesest | Peer's | Ratio | Target |\n|---|---|---|---|---|---|")
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()
