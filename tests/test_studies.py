"""Comparisons of estimators, against closed forms.

Statistical checks allow four Monte Carlo errors: a false alarm about once in 16,000.
"""

import json
import shutil
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit

import bayesest as be
from bayesest.studies import family_scenario, measures, plan, runner

COIN = be.Bernoulli(p="Beta(2, 2)")
DESIGN = pd.DataFrame({"x": np.linspace(-1, 1, 12)})


def run(model=COIN, **options):
    return be.compare_estimators(model, **{"random_seed": 1, "progressbar": False} | options)


def row(table, **keys):
    [found] = table[(table[list(keys)] == pd.Series(keys)).all(axis=1)].to_dict("records")
    return found


def agrees(found, **expected):
    for name, value in expected.items():
        assert abs(found[name] - value) <= 4 * found[f"{name}_mcse"] + 1e-12, (name, value, found)


def test_endpoint_replicates_are_not_failures():
    table = run(truth={"p": 0.1}, n=10, reps=4000).table
    agrees(row(table, estimator="ml"), bias=0, mse=0.009, variance=0.009)
    agrees(row(table, estimator="map"), bias=0.0666667, mse=0.0106944)
    agrees(row(table, estimator="bayes"), bias=0.1142857, mse=0.0176531, coverage=0.9298092)
    k = np.arange(11)
    widths = np.diff(stats.beta.interval(0.95, k + 2, 12 - k), axis=0)[0]
    agrees(row(table, estimator="bayes"), width=widths @ stats.binom.pmf(k, 10, 0.1))
    assert not table["failed"].any()
    assert np.isnan(row(table, estimator="map")["coverage"])
    assert list(table)[:6] == ["n", "parameter", "estimator", "truth", "failed", "bias"]


def test_the_ml_variance_is_biased_and_has_the_lower_mse():
    study = run(
        be.Normal(variance="Flat"),
        truth={"mu": 3, "sigma": 2},
        n=8,
        reps=3000,
        estimators="ml",
        extra={"n - 1": lambda y: {"variance": y.var(ddof=1)}},
    )
    agrees(row(study.table, parameter="variance", estimator="ml"), bias=-4 / 8, mse=16 * 15 / 64)
    agrees(row(study.table, estimator="n - 1"), bias=0, variance=2 * 16 / 7)
    agrees(row(study.table, parameter="mu"), median_ae=stats.norm.ppf(0.75) * 2 / np.sqrt(8))
    agrees(row(study.differences, versus="n - 1"), mse_difference=16 * 15 / 64 - 32 / 7)


def test_bayes_is_best_when_the_truth_comes_from_the_prior():
    study = run(be.Poisson(mu="Gamma(2, 1)"), truth="prior", n=3, reps=6000)
    agrees(row(study.table, estimator="bayes"), bias=0, mse=2 / 4, variance=2 / 4, coverage=0.95)
    agrees(row(study.differences, estimator="ml", versus="bayes"), mse_difference=2 / 3 - 2 / 4)
    agrees(row(study.differences, estimator="map", versus="bayes"), mse_difference=1 / 16)
    assert study.table.set_index("estimator")["mse"].idxmin() == "bayes"
    assert row(study.differences, estimator="ml", versus="bayes")["verdict"] == "worse"


def test_importance_sampling_is_calibrated_under_the_prior():
    model = be.Weibull(alpha="Gamma(8, 4)", beta="LogNormal(0, 0.5)")
    for found in run(model, truth="prior", n=10, reps=500, estimators="bayes").table.to_dict("records"):
        agrees(found, bias=0, coverage=0.95)


def test_labelled_models_share_samples_along_a_grid():
    study = run({"flat": be.Bernoulli(), "firm": COIN}, truth={"p": [0, 0.3, 0.5]}, n=[5, 20], reps=500)
    for found in study.table.query("model == 'firm' and estimator == 'bayes'").to_dict("records"):
        n, p = found["n"], found["truth"]
        agrees(found, mse=(n * p * (1 - p) + (2 - 4 * p) ** 2) / (n + 4) ** 2)
    across = study.differences.query("estimator == 'ml' and versus == 'ml'")
    assert len(across) == 6
    assert not across["mse_difference"].any()
    found = row(study.replicates, model="flat", n=20, point=1, replicate=321, estimator="ml")
    assert study.data(321, n=20, point=1).mean() == pytest.approx(found["estimate"])
    with pytest.raises(be.ModelError, match="Choose n= from: 5, 20"):
        study.data(0)


def test_a_grid_names_the_values_that_vary():
    table = run(be.Normal(), truth={"mu": 0, "sigma": [1, 3]}, n=9, reps=500, estimators="ml").table
    agrees(row(table, parameter="mu", true_sigma=3.0), mse=1)


def test_regression_against_least_squares_theory():
    truth = {"coef": {"x": 2, "Intercept": 1}, "sigma": 0.5}
    study = run(be.LinearRegression("y ~ x"), truth=truth, design=DESIGN, reps=1000)
    found = row(study.table, parameter="coef[x]", estimator="ml")
    agrees(found, bias=0, variance=0.25 / (DESIGN["x"] ** 2).sum(), coverage=0.95)
    data = study.data(600)
    estimate = row(study.replicates, replicate=600, parameter="coef[x]", estimator="ml")["estimate"]
    assert estimate == pytest.approx(np.polyfit(data["x"], data["y"], 1)[0])


def test_an_omitted_term_biases_the_smaller_model():
    models = {"line": be.LinearRegression("y ~ x"), "curve": be.LinearRegression("y ~ x + I(x**2)")}
    truth = {"coef": {"Intercept": 0, "x": 1, "I(x**2)": 2}, "sigma": 1}
    table = run(models, truth=truth, design=lambda n: DESIGN, n=12, reps=300, estimators="ml").table
    agrees(row(table, model="line", parameter="coef[Intercept]"), bias=2 * (DESIGN["x"] ** 2).mean())
    agrees(row(table, model="curve", parameter="coef[Intercept]"), bias=0)


def test_separated_replicates_are_counted_with_one_warning():
    model = be.LogisticRegression("y ~ x - 1", coef="Normal(0, 2.5)")
    with pytest.warns(be.EstimateWarning, match="ML gave no estimate") as caught:
        study = run(model, truth={"coef": [1]}, design={"x": [1]}, n=[4, 5], reps=300)
    assert len(caught) == 1
    p = 1 / (1 + np.exp(-1))
    chance = p**4 + (1 - p) ** 4
    failed = row(study.table, n=4, estimator="ml")["failed"]
    assert abs(failed - 300 * chance) < 4 * np.sqrt(300 * chance * (1 - chance))
    assert list(study.problems) == ["ml"]
    assert row(study.differences, n=4, estimator="ml", versus="map")["pairs"] == 300 - failed
    assert (study.replicates["estimate"].isna() == (study.replicates["problem"] != "")).all()


@pytest.mark.parametrize(
    ("model", "options", "parameter", "variance"),
    [
        (be.Categorical(), {"truth": {"p": {"b": 0.2, "a": 0.8}}}, "p[b]", 0.016),
        (be.Multinomial(), {"truth": {"p": [0.2, 0.8]}, "design": [4]}, "p[0]", 0.004),
        (be.Binomial(n="k"), {"truth": {"p": 0.2}, "design": {"k": [3, 5]}}, "p", 0.004),
        (be.MvNormal(), {"truth": {"mu": [1, 2], "cov": [[1, 0.5], [0.5, 3]]}}, "mu[1]", 0.3),
        (be.Normal(), {"truth": {"mu": 1}, "generator": be.StudentT(nu=10, sigma=2)}, "mu", 0.5),
        (be.Normal(), {"generator": be.Normal(1, 2)}, "mu", 0.4),
        (be.Normal(sigma=1), {"truth": {"mu": 1, "sigma": 3}}, "mu", 0.9),
        (be.Normal(), {"truth": {"mu": 0}, "generator": lambda rng, n: rng.laplace(size=n)}, "mu", 0.2),
    ],
)
def test_sources_of_data(model, options, parameter, variance):
    study = run(model, n=10, reps=500, estimators="ml", **options)
    agrees(row(study.table, parameter=parameter), bias=0, variance=variance)
    again = model.fit(study.data(77), estimators="ml").summary()["ml"][parameter]
    assert again == pytest.approx(row(study.replicates, replicate=77, parameter=parameter)["estimate"])


def test_a_posterior_with_no_mean_keeps_its_interval():
    model = be.LogisticRegression("y ~ x", coef={"Intercept": "Normal(0, 2)", "x": "Cauchy(0, 2.5)"})
    with pytest.warns(be.EstimateWarning, match="no finite posterior mean"):
        study = run(model, truth={"coef": [0, 3]}, design={"x": [0, 1]}, n=20, reps=100, estimators="bayes")
    slope = row(study.table, parameter="coef[x]")
    assert slope["failed"] > 40
    assert slope["coverage"] == pytest.approx(0.959, abs=4 * np.sqrt(0.959 * 0.041 / 100))
    assert row(study.table, parameter="coef[Intercept]")["failed"] == 0
    assert study.replicates["lb"].notna().all()
    assert (study.replicates["estimate"].isna() == (study.replicates["problem"] != "")).all()
    counts = [study.data(i).groupby("x")["y"].sum().tolist() for i in range(100)]
    limits = study.replicates.query("parameter == 'coef[x]'")[[each == [5, 10] for each in counts]]
    a, levels = np.linspace(-4, 4, 200)[:, None], (np.arange(4000) + 0.5) / 4000
    b = stats.cauchy.ppf(levels, 0, 2.5)
    weights = (stats.norm.pdf(a, 0, 2) * (expit(a) * expit(-a)) ** 5 * expit(a + b) ** 10).sum(0)
    exact = np.interp([0.025, 0.975], weights.cumsum() / weights.sum(), b)
    assert limits[["lb", "ub"]].mean().tolist() == pytest.approx(exact, rel=0.1)


def test_the_other_parameter_keeps_its_mean_in_closed_form():
    with pytest.warns(be.EstimateWarning, match="no finite posterior mean"):
        study = run(be.Normal(variance="Flat"), truth={"mu": 0, "sigma": 1}, n=5, estimators="bayes")
    agrees(row(study.table, parameter="mu"), mse=1 / 5)
    lower, upper = stats.chi2.interval(0.95, 2)  # The sum of squares has 4 df, and the posterior 2.
    variance = row(study.table, parameter="variance")
    agrees(variance, coverage=stats.chi2.cdf(upper, 4) - stats.chi2.cdf(lower, 4))
    assert variance["failed_share"] == 1


def test_rankings_use_the_samples_that_all_answered():
    def picky(y):
        return y.mean() if abs(y.mean()) < 0.2 else np.nan

    with pytest.warns(be.EstimateWarning):
        study = run(be.Normal(sigma=1), truth={"mu": 0}, n=[4, 9], reps=200, extra={"picky": picky})
    means = np.array([study.data(i, n=4).mean() for i in range(200)])
    kept, table = means[abs(means) < 0.2], study.table.query("n == 4")
    assert table["shared_mse"].tolist() == pytest.approx([np.mean(kept**2)] * 4)
    assert table["failed_share"].tolist() == pytest.approx([0, 0, 0, 1 - len(kept) / 200])
    assert set(study.differences["verdict"]) == {"tie"}
    percent = f"{100 - len(kept) / 2:g}%"
    assert f"({percent})" in repr(study)
    assert study.plot("distributions").axes[0].get_title() == f"n = 4\npicky failed in {percent}"
    panels = {ax.get_title(): [line.get_ydata()[0] for line in ax.lines] for ax in study.plot("n").axes}
    assert panels["mu: mean squared error"] == pytest.approx(table["shared_mse"].tolist())
    assert panels["mu: share that failed"] == pytest.approx(table["failed_share"].tolist())


@pytest.mark.parametrize(
    ("model", "name", "value", "exact"),
    [
        (be.Bernoulli(), "p", 0.5, stats.bernoulli(0.5)),
        (be.Binomial(n=100), "p", 0.3, stats.binom(100, 0.3)),
        (be.Binomial(n=10**6), "p", 0.5, stats.binom(10**6, 0.5)),
        (be.Poisson(), "mu", 10, stats.poisson(10)),
        (be.Geometric(), "p", 1 / 3, stats.geom(1 / 3)),
        (be.NegativeBinomial(alpha=2), "mu", 6, stats.nbinom(2, 0.25)),
        (be.Gamma(beta=2), "alpha", 1, stats.gamma(1, scale=0.5)),
        (be.Beta(beta=0.7), "alpha", 1, stats.beta(1, 0.7)),
        (be.StudentT(mu=1, sigma=2), "nu", 2, stats.t(2, 1, 2)),
    ],
)
def test_neighbouring_truths_give_neighbouring_data(model, name, value, exact):
    study = run(model, truth={name: [value - 1e-9, value + 1e-9]}, n=1000, reps=2, estimators="map")
    y = study.data(1, point=0)
    assert study.data(1, point=1) == pytest.approx(y, rel=1e-5, abs=1e-5)
    for quantile in exact.ppf([0.1, 0.5, 0.9]):
        assert np.mean(y <= quantile) == pytest.approx(exact.cdf(quantile), abs=4 * 0.5 / np.sqrt(1000))


@pytest.mark.parametrize(
    ("model", "name", "centre", "design"),
    [
        (be.LogisticRegression("y ~ x"), "coef", [0, 0], DESIGN),
        (be.PoissonRegression("y ~ x"), "coef", [np.log(10), 0.5], {"x": [0, 1]}),
        (be.Multinomial(), "p", [0.5, 0.5], [30, 40]),
    ],
)
def test_neighbouring_vectors_give_the_same_counts(model, name, centre, design):
    truth = {name: centre + np.array([[1e-9, -1e-9], [-1e-9, 1e-9]])}
    study = run(model, truth=truth, design=design, n=2000, reps=50, estimators="ml")
    assert np.array_equal(study.data(1, point=0), study.data(1, point=1))
    for found in study.table.to_dict("records"):
        agrees(found, bias=0)


def test_a_generator_may_draw_the_predictors():
    def generator(rng, n):
        return {"x": (x := rng.normal(size=n)), "y": x + rng.normal(size=n)}

    model = be.LinearRegression("y ~ x", sigma=1)
    table = run(model, generator=generator, truth={"coef": [0, 1]}, n=20, reps=60, estimators="ml").table
    agrees(row(table, parameter="coef[x]"), bias=0, mse=1 / 17)


def test_infinite_estimates_are_kept():
    study = run(be.StudentT(mu=0, sigma=1), truth={"nu": 4}, n=15, reps=60, estimators="ml")
    found = row(study.table, parameter="nu")
    assert (found["failed"], found["mse"]) == (0, np.inf)
    assert np.isfinite(found["median_ae"])
    assert "Infinite estimates" in repr(study)


def test_an_own_estimator_may_fail_or_change_its_data():
    def spoiler(y):
        first, y[:] = int(y[0]), 7
        return 1 / first

    with pytest.warns(be.EstimateWarning, match="ZeroDivisionError"):
        study = run(truth={"p": 0.5}, n=1, reps=50, extra={"spoiler": spoiler, "mean": np.mean})
    wide = study.replicates.pivot(index="replicate", columns="estimator", values="estimate")
    assert wide["spoiler"].isna().equals(wide["ml"] == 0)
    assert wide["mean"].equals(wide["ml"])


def test_underflowing_data_are_failures():
    with pytest.warns(be.EstimateWarning, match="rounded to the edge"):
        run(be.Gamma(beta=1), truth={"alpha": 0.003}, n=5, reps=30, estimators="ml")


SPLIT = {"truth": {"alpha": 2}, "n": [6, 9], "reps": 30, "extra": {"mean": lambda y: y.mean()}}
SPLIT |= {"estimands": {"sd": lambda alpha: alpha**0.5}, "estimators": ["ml", "map", "bayes", be.Linex(1)]}


@pytest.mark.parametrize("backend", ["threading", "loky", "dask"])
def test_results_do_not_depend_on_the_workers(backend, monkeypatch):
    monkeypatch.setattr(runner, "pays", lambda seconds, left, workers: bool(seconds) and workers > 1)
    model = be.Gamma(alpha="HalfNormal(5)", beta=1)
    if backend == "dask":
        from distributed import Client, LocalCluster

        place = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp://", "processes": False}
        with LocalCluster(n_workers=2, **place) as cluster, Client(cluster), joblib.parallel_config("dask"):
            split = run(model, n_jobs=-1, **SPLIT)
    else:
        with joblib.parallel_config(backend):
            split = run(model, n_jobs=2, **SPLIT)
    pd.testing.assert_frame_equal(split.replicates, run(model, **SPLIT).replicates, check_exact=True)


def test_a_chunk_bounds_the_data_in_memory(monkeypatch):
    sizes, reduce = [], be.Bernoulli.reduce
    monkeypatch.setattr(be.Bernoulli, "reduce", lambda m, s: sizes.append(s.y.size) or reduce(m, s))
    run(truth={"p": 0.5}, n=100_000, reps=25, estimators="map")
    assert max(sizes) <= family_scenario.CHUNK_VALUES


def test_an_interrupted_study_resumes_without_a_seed(tmp_path, monkeypatch):
    options, starts, whole = {"truth": {"p": 0.3}, "n": 5, "reps": 1700}, [], plan.Plan.run

    def interrupted(self, scenario, start):
        starts.append(start)
        if len(starts) == 3:
            raise KeyboardInterrupt
        return whole(self, scenario, start)

    monkeypatch.setattr(plan.Plan, "run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run(checkpoint=tmp_path, random_seed=None, **options)
    assert {path.name for path in tmp_path.iterdir()} == {"study.json", "chunk-0-0.npz", "chunk-0-500.npz"}
    (tmp_path / "chunk-0-0.npz").write_bytes((tmp_path / "chunk-0-0.npz").read_bytes()[:200])
    resumed = run(checkpoint=tmp_path, random_seed=None, **options)
    assert starts[3:] == [0, 1000, 1500]
    assert resumed.random_seed == json.loads((tmp_path / "study.json").read_text())["random_seed"]
    fresh = run(random_seed=resumed.random_seed, **options)
    pd.testing.assert_frame_equal(resumed.replicates, fresh.replicates, check_exact=True)


@pytest.mark.parametrize(
    "change",
    [
        {"model": be.Normal(mu="Normal(0, 1)", sigma=1)},
        {"truth": {"mu": 0.1}},
        {"n": 6},
        {"censoring": 1},
        {"estimands": {"twice": lambda mu: 2.1 * mu}},
        {"decision": lambda mu: mu > 0.1},
        {"estimators": ["ml", "median"]},
        {"random_seed": 2},
        {"ci_prob": 0.9},
        {"extra": {"own": np.max}},
        {"generator": lambda rng, n: rng.normal(0, 2, n)},
    ],
)
def test_a_checkpoint_refuses_another_study(tmp_path, change):
    options = {"model": be.Normal(sigma=1), "truth": {"mu": 0}, "n": 5, "reps": 10, "checkpoint": tmp_path}
    options |= {"extra": {"own": np.median}, "generator": lambda rng, n: rng.normal(0, 1, n)}
    options |= {"estimands": {"twice": lambda mu: 2 * mu}, "decision": lambda mu: mu > 0, "threshold": 0.9}
    run(**options)
    with pytest.raises(be.ModelError, match="another study"):
        run(**options | change)


RELEASED = Path(__file__).parent / "fixtures" / "checkpoint-1"
OLD_STUDIES = {
    "conjugate": {"truth": {"p": [0.3, 0.6]}, "n": 5, "reps": 12},
    "weibull": {"model": be.Weibull(), "truth": {"alpha": 1.5, "beta": 10}, "n": 8, "reps": 6},
    "extra": {"model": be.Poisson(mu="Gamma(2, 1)"), "truth": {"mu": 4}, "n": 5, "reps": 12},
    "unfinished": {"truth": {"p": 0.3}, "n": [5, 9], "reps": 12},
}
OLD_STUDIES["extra"]["extra"] = {"median": np.median}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("name", "data"),
    [("conjugate", [1, 0, 0, 0, 1]), ("weibull", [6.3794157, 7.9943211]), ("extra", [0, 7, 5, 3, 3])],
)
def test_a_finished_checkpoint_of_format_1_gives_its_table_and_data(tmp_path, recwarn, name, data):
    folder = shutil.copytree(RELEASED / name, tmp_path / name)
    study, table = run(checkpoint=folder, **OLD_STUDIES[name]), pd.read_csv(RELEASED / f"{name}.csv")
    pd.testing.assert_frame_equal(study.table[list(table)], table, rtol=1e-12)
    assert study.data(3, point=0)[: len(data)] == pytest.approx(data)
    assert contents(folder) == contents(RELEASED / name)
    assert ("default priors" in repr(study)) == (name == "weibull")
    assert any("default priors" in str(each.message) for each in recwarn) == (name == "weibull")


def test_an_unfinished_checkpoint_of_format_1_is_refused_and_kept(tmp_path):
    folder = shutil.copytree(RELEASED / "unfinished", tmp_path / "study")
    with pytest.raises(be.ModelError, match=r"unfinished.*not be comparable"):
        run(checkpoint=folder, **OLD_STUDIES["unfinished"])
    assert contents(folder) == contents(RELEASED / "unfinished")


def test_a_checkpoint_goes_by_its_format(tmp_path, monkeypatch):
    options = {"truth": {"p": 0.5}, "n": 5, "reps": 10, "checkpoint": tmp_path}
    first = run(**options)
    monkeypatch.setattr(be, "__version__", "99")
    assert run(**options).table.equals(first.table)
    (tmp_path / "study.json").write_text('{"format": 99}')
    with pytest.raises(be.ModelError, match="format 99, which is newer"):
        run(**options)


def test_a_checkpoint_leaves_other_files_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for path in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(be.ModelError, match="not a study's checkpoint"):
            run(truth={"p": 0.5}, n=5, checkpoint=path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"truth": None}, "needs a value for p"),
        ({"truth": {"q": 0.5}}, "Unknown parameter 'q'"),
        ({"truth": {"p": 1.5}}, "between 0 and 1"),
        ({"truth": {"p": []}}, "0 points"),
        ({"truth": {"p": "half"}}, "as numbers"),
        ({"truth": {"p": np.nan}}, "finite"),
        ({"truth": 0.5}, "truth must be a dict"),
        ({"model": be.Bernoulli(), "truth": "prior"}, "needs a proper one"),
        ({"model": be.Weibull(alpha="Gamma(2, 1)"), "truth": "prior"}, "for beta"),
        ({"model": be.Bernoulli(p=0.5)}, "is known"),
        ({"model": "Bernoulli"}, "family or a regression"),
        ({"model": be.LinearRegression("y ~ x")}, "needs design="),
        ({"model": be.Uniform(), "truth": {"lower": 2, "upper": 1}}, "outside the bounds"),
        ({"design": DESIGN}, "takes no design"),
        ({"n": None}, "Give n="),
        ({"n": [5, 0]}, "n must be"),
        ({"reps": 1}, "reps must be"),
        ({"reps": 10**9}, "limit"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"extra": {"ml": np.mean}}, "is taken"),
        ({"extra": {"own": lambda y: {"q": 1}}}, "'own' gave an answer"),
        ({"generator": lambda rng, n: [0] * n, "truth": "prior"}, "single point"),
        ({"generator": be.Geometric(0.5), "truth": None}, "aim at"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(be.ModelError, match=message):
        run(**{"truth": {"p": 0.5}, "n": 5, "reps": 10} | options)


@pytest.mark.parametrize("generator", [be.Normal(3, 2), lambda rng, n: rng.normal(3, 2, n)])
def test_generated_data_must_suit_the_model(generator):
    with pytest.raises(be.DataError, match="generated data do not suit"):
        run(be.Exponential(), generator=generator, truth={"lam": 1}, n=5, reps=50)


def test_figures_and_report(tmp_path):
    study = run({"<b>$a": COIN}, truth={"p": [0.2, 0.5]}, n=[5, 9], reps=20, extra={"_own": np.mean})
    assert study.plot().axes[0].get_xlabel() == "true p"
    study.report(tmp_path / "study.html")
    html = (tmp_path / "study.html").read_text()
    assert html.count("<img") == 3
    assert "<b>$a" not in html + study._repr_html_()


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.lists(st.floats(-1e3, 1e3) | st.just(np.nan), min_size=2, max_size=30), st.floats(-1e3, 1e3))
def test_mse_is_squared_bias_plus_variance(values, truth):
    estimates, count = np.array(values), np.isfinite(values).sum()
    found = measures.measures(np.full(len(values), truth), estimates, estimates - 1, estimates + 1, estimates)
    assert found["failed"] == len(values) - count
    if count > 1:
        assert found["mse"] == pytest.approx(found["bias"] ** 2 + found["variance"] * (count - 1) / count)
        assert found["width"] == pytest.approx(2)


def test_monte_carlo_errors_match_the_spread_between_studies():
    studies = np.random.default_rng(1).gamma(4, size=(400, 1000))
    table = pd.DataFrame([measures.measures(np.full(1000, 3.0), x, x - 2, 1.5 * x, x**0.5) for x in studies])
    for name in measures.MEASURES:  # An sd from 400 values has a relative error of 1 / sqrt(800).
        assert table[f"{name}_mcse"].mean() == pytest.approx(table[name].std(), rel=4 / np.sqrt(800))
