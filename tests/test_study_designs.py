"""Estimands, losses, censoring, decisions, exact studies and PyMC models, against closed forms and plain sums.

Statistical checks allow four Monte Carlo errors: a false alarm about once in 16,000.
"""

import itertools
import math

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats
from test_studies import agrees, row, run

import bayesest as be
from bayesest.studies import runner

pytestmark = pytest.mark.filterwarnings("ignore::bayesest.EstimateWarning")
WEIBULL = be.Weibull(alpha="Gamma(2, 1)", beta="Gamma(2, 0.1)")
LIFE = {
    "truth": {"alpha": 1.5, "beta": 10},
    "estimands": {"R": lambda alpha, beta: np.exp(-((5 / beta) ** alpha))},
}


def column(study, name="estimate", **keys):
    table = study.replicates
    return table[(table[list(keys)] == pd.Series(keys)).all(axis=1)][name].to_numpy()


def weibull_loglik(data, alpha, beta):
    terms = (
        (np.log(alpha / y) + alpha * np.log(y / beta)) * (not lost) - (y / beta) ** alpha
        for y, lost in data.to_numpy()
    )
    return sum(terms)


def test_a_censored_reliability_against_a_grid_and_a_profile():
    rules = ["ml", "wald", "bayes", "median", be.Linex(5)]
    options = {"censoring": be.AfterFailures(0.8), "decision": lambda R: R > 0.6, "threshold": 0.9}
    study = run(WEIBULL, **LIFE, n=20, reps=3, estimators=rules, **options)
    assert row(study.table, parameter="R", estimator="linex(5)")["truth"] == pytest.approx(
        np.exp(-(0.5**1.5))
    )
    alpha, beta = np.linspace(0.05, 6, 300)[:, None], np.linspace(2, 60, 600)
    reliability = LIFE["estimands"]["R"](alpha, beta).ravel()
    for i in range(3):
        data, found = (
            study.data(i),
            {
                x: row(study.replicates, replicate=i, parameter="R", estimator=x)
                for x in ("ml", "bayes", "median", "linex(5)")
            },
        )
        assert data["censored"].sum() == 4
        assert (data["y"][data["censored"]] == data["y"][~data["censored"]].max()).all()
        loglik = weibull_loglik(data, alpha, beta)
        weights = special.softmax(loglik + np.log(alpha * beta) - alpha - beta / 10).ravel()
        lower, median, upper = np.quantile(
            reliability, [0.025, 0.5, 0.975], weights=weights, method="inverted_cdf"
        )
        error = 4 * found["bayes"]["se"] / np.sqrt(500)  # A summary rests on at least 500 effective draws.
        assert found["bayes"]["estimate"] == pytest.approx(weights @ reliability, abs=error)
        assert found["linex(5)"]["estimate"] == pytest.approx(
            -np.log(weights @ np.exp(-5 * reliability)) / 5, abs=error
        )
        assert found["median"]["estimate"] == pytest.approx(median, abs=1.3 * error)
        assert [found["bayes"]["lb"], found["bayes"]["ub"]] == pytest.approx([lower, upper], abs=2.7 * error)
        assert found["bayes"]["probability"] == pytest.approx(
            weights @ (reliability > 0.6), abs=2 / np.sqrt(500)
        )

        def profile(value, data=data):
            loss = lambda a: -weibull_loglik(data, a, 5 / (-np.log(value)) ** (1 / a))  # noqa: E731
            return -optimize.minimize_scalar(loss, bounds=(0.2, 6), options={"xatol": 1e-9}).fun

        top, *ends = (profile(found["ml"][name]) for name in ("estimate", "lb", "ub"))
        assert 2 * (top - np.array(ends)) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-4)


def test_bayes_rules_of_a_gamma_posterior_and_of_its_reciprocal():
    def pinball(estimate, truth):
        return np.where(truth > estimate, 3, 1) * np.abs(truth - estimate)

    rules = ["bayes", "median", be.Linex(1), be.Linex(-4), be.GeneralEntropy(1), pinball]
    model, life = be.Exponential(lam="Gamma(2, 1)"), {"life": lambda lam: 1 / lam}
    study = run(model, truth={"lam": 1.5}, n=5, reps=20, estimators=rules, estimands=life)
    rate = 1 + np.array([study.data(i).sum() for i in range(20)])
    assert (rate < 4).any() and (rate > 4.5).any()
    with np.errstate(invalid="ignore"):
        expected = {
            "median": stats.gamma.median(7) / rate,
            "linex(1)": 7 * np.log1p(1 / rate),
            "entropy(1)": 6 / rate,
        }
        expected["linex(-4)"] = -7 / 4 * np.log1p(-4 / rate)
    for name, values in expected.items():
        clear = np.abs(rate - 4.2) > 0.3
        assert column(study, parameter="lam", estimator=name)[clear] == pytest.approx(
            values[clear], rel=1e-5, nan_ok=True
        )
    assert column(study, parameter="lam", estimator="pinball") == pytest.approx(
        stats.gamma.ppf(0.75, 7) / rate, rel=0.01
    )
    assert column(study, parameter="life", estimator="bayes") == pytest.approx(rate / 6)
    assert column(study, "lb", parameter="life", estimator="bayes") == pytest.approx(
        rate / stats.gamma.ppf(0.975, 7)
    )
    assert np.isnan(column(study, parameter="life", estimator="linex(-4)")).all()
    assert "expected loss is infinite" in study.problems["linex(-4)"]
    losses = be.Linex(1)(expected["linex(1)"], 1.5)
    assert row(study.table, parameter="lam", estimator="linex(1)")["linex(1)_risk"] == pytest.approx(
        losses.mean()
    )


def test_an_estimand_has_no_mean_where_its_posterior_has_none():
    odds = {"odds": lambda p: p / (1 - p), "logit": lambda p: math.log(p / (1 - p))}
    study = run(be.Bernoulli(p="Beta(0.5, 0.5)"), truth={"p": 0.7}, n=6, reps="exact", estimands=odds)
    k = np.arange(7)
    assert column(study, parameter="odds", estimator="bayes")[:6] == pytest.approx(
        (k + 0.5)[:6] / (5.5 - k)[:6], rel=1e-6
    )
    assert row(study.table, parameter="odds", estimator="bayes")["failed_share"] == pytest.approx(0.7**6)
    assert column(study, parameter="logit", estimator="bayes") == pytest.approx(
        special.psi(k + 0.5) - special.psi(6.5 - k), rel=1e-5, abs=1e-6
    )
    assert row(study.table, parameter="odds", estimator="ml")["bias"] == np.inf


@pytest.mark.thorough
def test_means_that_a_tail_or_a_pole_makes_infinite():
    estimands = {
        "variance": lambda sigma: sigma**2,
        "growth": lambda mu: np.exp(mu),
        "cv": lambda mu, sigma: sigma / mu,
    }
    study = run(be.Normal(), truth={"mu": 0.1, "sigma": 1}, n=10, reps=20, estimands=estimands)
    squares = np.array([10 * study.data(i).var() for i in range(20)])
    assert column(study, parameter="variance", estimator="bayes") == pytest.approx(squares / 6, rel=0.02)
    for name in ("growth", "cv"):
        assert np.isnan(column(study, parameter=name, estimator="bayes")).all()
        assert np.isfinite(column(study, "lb", parameter=name, estimator="bayes")).all()
    unbounded = (
        column(study, "lb", parameter="mu", estimator="ml")
        * column(study, "ub", parameter="mu", estimator="ml")
        < 0
    )
    assert (np.isinf(column(study, "ub", parameter="cv", estimator="ml")) == unbounded).all()


@pytest.mark.thorough
def test_a_pole_at_the_edge_of_the_support_is_only_a_tail():
    options = {
        "estimators": [be.GeneralEntropy(1)],
        "estimands": {"sum": lambda p: p[0] + p[1]},
        "reps": "exact",
    }
    study = run(be.Multinomial(), truth={"p": [0.2, 0.3, 0.5]}, design=[3], **options)
    counts = np.array([study.data(i)[0] for i in range(10)])
    assert column(study, parameter="p[0]") == pytest.approx(
        np.where(counts[:, 0], counts[:, 0] / 5, np.nan), nan_ok=True
    )
    assert column(study, parameter="sum") == pytest.approx((counts[:, :2].sum(1) + 1) / 5, rel=0.02)


def test_a_contrast_of_least_squares_has_t_limits():
    x, estimands = np.linspace(-1, 1, 8), {"at": lambda coef: coef["Intercept"] + 2 * coef["x"]}
    options = {"design": {"x": x}, "reps": 5, "estimands": estimands, "estimators": "ml"}
    study = run(be.LinearRegression("y ~ x"), truth={"coef": [1, 2], "sigma": 1}, **options)
    for found in study.replicates.query("parameter == 'at'").itertuples():
        line, cov = np.polyfit(x, study.data(found.replicate)["y"], 1, cov=True)
        se = np.sqrt([2, 1] @ cov @ [2, 1])
        expected = [5, se, *stats.t.interval(0.95, 6, line @ [2, 1], se)]
        assert [found.truth, found.se, found.lb, found.ub] == pytest.approx(expected, rel=1e-5)


def test_the_true_estimand_follows_the_truth_and_not_the_model():
    snr = {"snr": lambda mu, sigma: mu / sigma}
    options = {"n": 4, "reps": 200, "estimators": "ml", "extra": {"mean": np.mean}}
    table = run(be.Normal(sigma=1), truth={"mu": 1, "sigma": 2}, estimands=snr, **options).table
    for name in ("ml", "mean"):
        agrees(row(table, parameter="snr", estimator=name), bias=0.5)
    drawn = run(
        be.Poisson(mu="Gamma(2, 1)"),
        truth="prior",
        n=3,
        reps=2000,
        estimands={"zero": lambda mu: np.exp(-mu)},
    )
    agrees(row(drawn.table, parameter="zero", estimator="bayes"), bias=0, coverage=0.95)


def test_each_model_may_have_its_own_form_of_an_estimand():
    models = {"exponential": be.Exponential(), "weibull": be.Weibull()}
    forms = {"exponential": lambda lam: np.exp(-5 * lam), "weibull": LIFE["estimands"]["R"]}
    study = run(models, truth=LIFE["truth"], n=9, reps=4, estimands={"R": forms}, estimators="ml")
    assert study.table.query("parameter == 'R'")["truth"].tolist() == pytest.approx([np.exp(-(0.5**1.5))] * 2)
    assert column(study, model="exponential", parameter="R")[2] == pytest.approx(
        np.exp(-5 / study.data(2).mean())
    )


@pytest.mark.parametrize(
    "censoring", [be.AfterFailures(8), be.AfterFailures(0.4), be.AfterFailures(8, [5, 0, 4])]
)
def test_an_exponential_rate_after_eight_failures(censoring):
    options = {"estimators": ["ml", "bayes"], "reps": 2000, "censoring": censoring}
    table = run(be.Exponential(lam="LogFlat"), truth={"lam": 2}, n=20, **options).table
    agrees(row(table, estimator="ml"), bias=2 / 7, relative_bias=1 / 7, variance=4 * 64 / (49 * 6))
    agrees(row(table, estimator="bayes"), coverage=0.95)


def test_progressive_failures_have_the_known_spacings():
    times = stats.expon.rvs(size=(4000, 10), random_state=1)
    limits = be.AfterFailures(removals=[3, 0, 2, 1]).limits(times, np.random.default_rng(2))
    failures = np.sort(np.where(times <= limits, times, np.inf))[:, :4]
    scaled = np.diff(failures, prepend=0) * [10, 6, 5, 2]
    assert scaled.mean(0) == pytest.approx(1, abs=4 / np.sqrt(4000))


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(st.lists(st.integers(0, 4), min_size=1, max_size=6))
def test_the_stated_numbers_are_withdrawn_at_each_failure(removals):
    rng = np.random.default_rng(0)
    [times] = y = rng.random((1, len(removals) + sum(removals)))
    [limits] = be.AfterFailures(removals=removals).limits(y, rng)
    assert [(limits == time).sum() for time in np.sort(times[times <= limits])] == removals


@pytest.mark.parametrize(
    ("censoring", "share"),
    [(1, np.exp(-0.5)), (be.Exponential(lam=1.5), 0.75), (be.Uniform(-1, 1), 1.5 - np.exp(-0.5))],
)
def test_censoring_at_a_time_or_at_random(censoring, share):
    study = run(be.Exponential(), truth={"lam": 0.5}, n=200, reps=10, censoring=censoring, estimators="ml")
    data = [study.data(i) for i in range(10)]
    assert pd.concat(data)["censored"].mean() == pytest.approx(share, abs=2 / np.sqrt(2000))
    assert column(study, estimator="ml") == pytest.approx(
        [(~x["censored"]).sum() / x["y"].sum() for x in data]
    )


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("model", "options"),
    [
        (be.Poisson(), {"truth": {"mu": 3}, "censoring": 3}),
        (be.Geometric(), {"truth": {"p": 0.3}, "censoring": be.AfterFailures(0.5, [2])}),
        (
            be.Normal("y ~ x"),
            {"truth": {"coef": [0, 1], "sigma": 1}, "design": {"x": [0, 1, 2]}, "censoring": 3},
        ),
        (
            be.Weibull(),
            {"truth": {"alpha": 2}, "generator": lambda rng, n: rng.weibull(2, n), "censoring": 1},
        ),
        (be.Weibull(), {"truth": {"alpha": 2, "beta": 1}, "censoring": 0.3}),
    ],
)
def test_censored_replicates_are_fitted_as_their_data_are(model, options):
    study = run(model, n=12, reps=10, estimators="ml", **options)
    for i in range(10):
        fit = model.fit(study.data(i), censored="censored", estimators="ml").summary()
        found = study.replicates.query("replicate == @i")[["estimate", "lb", "ub"]].to_numpy()
        assert found == pytest.approx(fit[["ml", "ml_lb", "ml_ub"]].to_numpy(), rel=1e-4, nan_ok=True)


def test_exact_coverage_of_wald_and_jeffreys():
    study = run(
        be.Bernoulli(p="Beta(0.5, 0.5)"),
        truth={"p": [0, 0.1]},
        n=50,
        reps="exact",
        estimators=["wald", "bayes"],
    )
    assert study.table["coverage"].tolist() == pytest.approx([1, 0, 0.8789166, 0.9416762], abs=1e-7)
    wald = row(study.table, point=1, estimator="wald")
    assert [wald[name] for name in ("bias", "mse_mcse", "coverage_mcse")] == [0, 0, 0]
    assert [wald["rmse"], wald["se_ratio"]] == pytest.approx([np.sqrt(0.0018), np.sqrt(49 / 50)])
    assert column(study, "weight", point=1, estimator="wald") == pytest.approx(
        stats.binom.pmf(range(51), 50, 0.1)
    )
    assert study.data(7, point=1).sum() == 7


@pytest.mark.thorough
def test_type_one_error_power_and_assurance():
    options = {"n": 50, "decision": lambda p: p > 0.5, "threshold": 0.95, "estimators": "ml"}
    exact = run(be.Bernoulli(), truth={"p": [0.5, 0.7]}, reps="exact", **options).decisions
    assert exact["rate"].tolist() == pytest.approx([0.0594602, 0.9151974], abs=1e-7)
    assert exact["meaning"].tolist() == ["type I error", "power"]
    drawn = run(be.Bernoulli(), truth="prior", generator=be.Bernoulli(p="Beta(6, 4)"), reps=4000, **options)
    agrees(row(drawn.decisions, meaning="assurance"), rate=stats.betabinom.sf(30, 50, 6, 4))


def test_an_exact_study_integrates_a_prior_that_is_not_conjugate():
    options = {
        "decision": lambda p: (p > 0.3) & (p < 0.6),
        "threshold": 0.5,
        "estimators": ["bayes", "median"],
    }
    study = run(be.Bernoulli(p="LogitNormal(1, 0.7)"), truth={"p": 0.4}, n=9, reps="exact", **options)
    p, k = (np.arange(100_000) + 0.5) / 100_000, np.arange(10)[:, None]
    weights = special.softmax(
        stats.norm.logpdf(special.logit(p), 1, 0.7) + (k - 1) * np.log(p) + (8 - k) * np.log1p(-p), 1
    )
    assert column(study, estimator="bayes") == pytest.approx(weights @ p, abs=1e-5)
    assert column(study, "lb", estimator="bayes") == pytest.approx(
        p[(weights.cumsum(1) < 0.025).sum(1)], abs=2e-5
    )
    assert column(study, "probability", estimator="bayes") == pytest.approx(
        weights @ ((p > 0.3) & (p < 0.6)), abs=1e-5
    )


def sequences(distribution, values, n):
    data = np.array(list(itertools.product(values, repeat=n)))
    return data, distribution.pmf(data).prod(1)


@pytest.mark.every(2)
@pytest.mark.parametrize(
    ("model", "options", "parameter", "mse"),
    [
        (be.Poisson(), {"truth": {"mu": 3}}, "mu", 3 / 4),
        (be.Binomial(n=10**6), {"truth": {"p": 0.3}}, "p", 0.21 / 4e6),
        (be.Categorical(), {"truth": {"p": {"a": 0.2, "b": 0.3, "c": 0.5}}}, "p[b]", 0.21 / 4),
        (be.NegativeBinomial(alpha=2), {"truth": {"mu": 3}}, "mu", 7.5 / 4),
        (be.Multinomial(), {"truth": {"p": [0.2, 0.3, 0.5]}, "design": [2, 3]}, "p[0]", 0.016),
        (be.Binomial(n="k"), {"truth": {"p": 0.2}, "design": {"k": [3, 5]}}, "p", 0.01),
        (
            be.Binomial(n=5),
            {"generator": be.BetaBinomial(n=5, alpha=2, beta=2), "truth": {"p": 0.5}},
            "p",
            0.0225,
        ),
    ],
)
def test_the_exact_risk_of_a_sample_mean(model, options, parameter, mse):
    found = row(run(model, n=4, reps="exact", estimators="ml", **options).table, parameter=parameter)
    assert [found["bias"], found["mse"]] == pytest.approx([0, mse], rel=1e-6, abs=1e-8)


def test_an_own_estimator_that_needs_more_than_the_total():
    study = run(be.Binomial(n=3), truth={"p": 0.3}, n=4, reps="exact", extra={"top": lambda y: y.max() / 3})
    data, weights = sequences(stats.binom(3, 0.3), range(4), 4)
    assert row(study.table, estimator="top")["bias"] == pytest.approx(weights @ data.max(1) / 3 - 0.3)
    with pytest.raises(be.ModelError, match="'first' is random, or depends on more"):
        run(truth={"p": 0.3}, n=4, reps="exact", extra={"first": lambda y: y[0]})


def test_an_exact_logistic_regression_against_every_sequence():
    x = np.array([0, 1] * 4)
    options = {"truth": {"coef": [-1, 1]}, "design": {"x": x}, "reps": "exact", "estimators": ["ml", "map"]}
    table = run(be.Bernoulli("y ~ x", prior="Jeffreys"), **options).table
    data, weights = sequences(stats.bernoulli(special.expit(x - 1)), (0, 1), 8)
    totals = np.array([data[:, x == 0].sum(1), data[:, x == 1].sum(1)])
    firth, exists = np.diff(special.logit((totals + 0.5) / 5), axis=0)[0], (totals % 4 > 0).all(0)
    found = row(table, parameter="coef[x]", estimator="map")
    assert found["bias"] == pytest.approx(weights @ firth - 1, abs=1e-6)
    assert found["shared_mse"] == pytest.approx(
        np.average((firth - 1) ** 2, weights=weights * exists), rel=1e-6
    )
    assert row(table, parameter="coef[x]", estimator="ml")["failed_share"] == pytest.approx(weights @ ~exists)


@pytest.mark.thorough
def test_an_exact_study_shows_the_error_of_its_sampled_posteriors():
    model = be.Bernoulli("y ~ x", coef=["Normal(0, 2)"] * 2)
    options = {"decision": lambda coef: coef["x"] > 0, "threshold": 0.8}
    study = run(model, truth={"coef": [-1, 1]}, design={"x": [0, 1]}, n=8, reps="exact", **options)
    grid, counts = np.arange(-12, 12, 0.04) + 0.02, np.arange(5)[:, None, None]
    control, treated = (stats.binom.pmf(counts, 4, special.expit(grid[:, None] + x * grid)) for x in (0, 1))
    prior = stats.norm.pdf(grid, 0, 2)
    slopes = np.einsum("iab,jab,a,b->ijb", control, treated, prior, prior).reshape(25, -1)
    slopes /= slopes.sum(1, keepdims=True)
    weights = np.outer(*stats.binom.pmf(range(5), 4, special.expit([[-1], [0]]))).ravel()
    lb, ub = np.transpose([np.interp([0.025, 0.975], x.cumsum(), grid + 0.02) for x in slopes])
    errors, found = slopes @ grid - 1, row(study.table, parameter="coef[x]", estimator="bayes")
    agrees(found, bias=weights @ errors, mse=weights @ errors**2, width=weights @ (ub - lb))
    agrees(found, coverage=weights @ ((lb < 1) & (ub > 1)))
    agrees(row(study.decisions, n=8), rate=weights @ (slopes @ (grid > 0) > 0.8))
    assert 0 < found["bias_mcse"] < 0.01
    assert row(study.table, parameter="coef[x]", estimator="map")["bias_mcse"] == 0


@pytest.mark.thorough
def test_replicates_share_next_to_no_error_from_their_draws():
    """On copies of one data set, a mean over 100 replicates has a tenth of one's error, unless they share some."""
    y = 10 * np.random.default_rng(0).weibull(1.5, 20)
    options = {"generator": lambda rng, n: y, "truth": {"alpha": 1.5}, "n": 20, "reps": 100}
    studies = [run(WEIBULL, **options, estimators="bayes", random_seed=seed) for seed in range(8)]
    means = np.array([column(study, parameter="alpha") for study in studies])
    assert means.mean(1).std() < means.std(1).mean() / 2


@pytest.mark.thorough
def test_linex_of_a_weibull_coefficient_is_infinite_in_every_replicate():
    """A shape near 0 gives each coefficient a tail that is a power, which no exponential loss survives."""
    options = {"design": {"x": np.linspace(-1, 1, 8)}, "n": [8, 48], "censoring": be.AfterFailures(0.7)}
    truth, losses = {"coef": [1, 0.5], "alpha": 1.5}, [be.Linex(1), be.Linex(-0.2)]
    table = run(be.Weibull("y ~ x"), truth=truth, reps=20, estimators=losses, **options).table
    assert table["failed"].tolist() == [0 if name == "alpha" else 20 for name in table["parameter"]]


def test_the_error_of_bias_eliminated_coverage_allows_for_a_jump():
    """The truth is 0.002 inside the Wald interval of one success in five, and the mean estimate may be outside."""
    p = 0.2 + stats.norm.ppf(0.975) * np.sqrt(0.16 / 5) - 0.002
    found = run(truth={"p": p}, n=5, reps=1000, estimators="wald").table
    assert found["bias_eliminated_coverage_mcse"][0] > stats.binom.pmf(1, 5, p) / 6


@pytest.mark.thorough
def test_a_contrast_of_shares_where_categories_are_empty():
    options = {"truth": {"p": [0.2, 0.3, 0.5]}, "estimands": {"d": lambda p: p[2] - p[0]}, "estimators": "ml"}
    study = run(be.Categorical(categories=range(3)), n=4, reps="exact", **options)
    a, c = np.indices((1001, 1001))
    grid = np.array([a, 1000 - a - c, c])[:, a + c <= 1000] / 1000
    for found in study.replicates.query("parameter == 'd'").to_dict("records"):
        counts = np.bincount(study.data(found["replicate"]), minlength=3)
        logliks = special.xlogy(counts[:, None], grid).sum(0)
        kept = (grid[2] - grid[0])[2 * (logliks.max() - logliks) <= stats.chi2.ppf(0.95, 1)]
        assert [found["lb"], found["ub"]] == pytest.approx([kept.min(), kept.max()], abs=0.002)  # Two steps.
        variance = ((counts[0] + counts[2]) / 4 - found["estimate"] ** 2) / 4
        assert found["se"] == pytest.approx(np.sqrt(variance), abs=1e-6)


def test_own_estimators_give_intervals_and_vectors_have_a_risk():
    def stein(y):
        return {"mu": (1 - 3 / (y**2).sum()) * y[0]}

    extra = {"stein": stein, "wide": lambda y: (y[0], y[0] - 1, y[0] + 1, [2] * 5)}
    study = run(
        be.MvNormal(mu="Normal(0, 1)", cov=np.eye(5)), truth={"mu": [0] * 5}, n=1, reps=1000, extra=extra
    )
    for name, risk in {"ml": 5, "bayes": 5 / 4, "stein": 2, "wide": 5}.items():
        agrees(row(study.risk, estimator=name), risk=risk)
    found = row(study.table, parameter="mu[3]", estimator="wide")
    agrees(found, coverage=special.erf(0.5**0.5), width=2, model_se=2, empirical_se=1, se_ratio=2)
    assert np.isnan(found["relative_bias"])


def test_an_angle_is_scored_around_the_circle():
    study = run(be.VonMises(kappa=2), truth={"mu": 3.1}, n=30, reps=300, estimators="ml")
    agrees(row(study.table, estimator="ml"), bias=0, coverage=0.95)


def test_an_exact_study_of_two_candidates():
    options = {"decision": lambda p: p == 0.5, "threshold": 0.8, "estimators": "ml"}
    study = run(be.Bernoulli(p=be.OneOf([0.2, 0.5])), truth={"p": 0.5}, n=5, reps="exact", **options)
    assert study.decisions["rate"][0] == pytest.approx(stats.binom.sf(2, 5, 0.5))


def test_coverage_with_the_bias_taken_out():
    table = run(be.Normal(mu="Normal(0, 1)", sigma=1), truth={"mu": 4}, n=1, reps=2000).table
    half = stats.norm.ppf(0.975) * np.sqrt(0.5)
    coverage = np.diff(stats.norm.cdf([4 - half, 4 + half], 2, 0.5))[0]
    expected = {"coverage": coverage, "bias_eliminated_coverage": 1 - 2 * stats.norm.sf(2 * half)}
    agrees(
        row(table, estimator="bayes"), relative_bias=-0.5, rmse=np.sqrt(4.25), se_ratio=np.sqrt(2), **expected
    )


SCHOOLS = {"y": [28, 8, -3, 7, -1, 1, 18, 12], "se": [15, 10, 16, 11, 9, 11, 10, 18], "school": [*"ABCDEFGH"]}


@pytest.mark.thorough
def test_each_replicate_of_a_hierarchy_draws_its_own_effects():
    """With equal errors the ML mean is the sample's, and the ML variance is what the errors leave over."""
    model, design = be.Normal("y ~ 1 + (1 | school)", sigma=1), {"school": SCHOOLS["school"]}
    options = {
        "estimands": {"v": lambda sd_school: sd_school["Intercept"] ** 2},
        "estimators": ["ml", "wald"],
    }
    study = run(model, truth={"coef": [3], "sd_school": [1]}, design=design, reps=150, **options)
    agrees(row(study.table, parameter="coef[Intercept]", estimator="ml"), bias=0, variance=2 / 8)
    expected = np.array([max(study.data(i)["y"].var(ddof=0) - 1, 0) for i in range(150)])
    assert column(study, parameter="v", estimator="ml") == pytest.approx(expected, abs=1e-4)
    assert (column(study, "ub", parameter="v", estimator="wald")[expected == 0] == 0).all()
    with pytest.raises(be.ModelError, match="tie the rows together"):
        run(
            be.Poisson("y ~ (1 | school)"), truth={"coef": [0], "sd_school": [1]}, design=design, reps="exact"
        )


@pytest.mark.thorough
def test_a_pymc_hierarchy_draws_the_effects_that_the_truth_leaves_out():
    with pm.Model() as model:
        mean = pm.Normal("mu", 0, 10) + pm.HalfNormal("tau", 5) * pm.Normal("z", shape=8)
        pm.Normal("y", mean, 1, observed=SCHOOLS["y"])
    study = run(be.from_pymc(model), truth={"mu": 3, "tau": 2}, reps=40, estimators="ml")
    data = np.array([study.data(i) for i in range(40)])
    assert data.var() == pytest.approx(5, rel=4 * np.sqrt(2 / data.size))
    assert column(study, parameter="mu") == pytest.approx(data.mean(1), abs=1e-4)
    assert column(study, "truth", parameter="z[0]").std() == pytest.approx(1, abs=4 / np.sqrt(80))


def own_model(sd=1, y=(0.3, 1.2, -0.4, 2.0)):
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, sd)
        pm.Deterministic("twice", 2 * mu)
        pm.Normal("y", mu, 1, observed=y)
    return be.from_pymc(model)


def test_a_pymc_model_is_simulated_at_the_truth():
    study = run(own_model(), truth={"mu": 30}, reps=2, estimands={"less": lambda twice: twice - 1})
    totals = np.array([study.data(i).sum() for i in range(2)])
    assert totals == pytest.approx(120, abs=8)
    assert study.table.query("estimator == 'ml'")["truth"].tolist() == [30, 60, 59]
    assert column(study, parameter="less", estimator="ml") == pytest.approx(totals / 2 - 1)
    assert column(study, parameter="twice", estimator="map") == pytest.approx(totals / 2.5)
    assert column(study, parameter="mu", estimator="bayes") == pytest.approx(
        totals / 5, abs=4 * np.sqrt(0.2 / 1000)
    )


@pytest.mark.thorough
def test_a_pymc_model_draws_its_truth_from_its_prior():
    study = run(
        {"right": own_model(), "vague": own_model(10)}, truth="prior", reps=100, estimators=["ml", "map"]
    )
    agrees(row(study.table, model="right", parameter="twice", estimator="map"), bias=0, mse=4 / 5)
    agrees(row(study.table, model="vague", parameter="mu", estimator="ml"), mse=1 / 4, coverage=0.95)


@pytest.mark.thorough
def test_a_sweep_of_pymc_models_with_an_estimand():
    options = {
        "estimands": {"less": lambda twice: twice - 1},
        "decision": lambda mu: mu > 0,
        "threshold": 0.8,
    }
    result = be.prior_sensitivity(own_model, values=[0.1, 2], random_seed=1, **options)
    precision = 4 + np.array([0.1, 2]) ** -2.0
    assert result.table.query("parameter == 'less'")["map"].tolist() == pytest.approx(6.2 / precision - 1)
    assert result.decisions["probability"].tolist() == pytest.approx(
        stats.norm.cdf(3.1 / precision**0.5), abs=0.002
    )
    tipping = ((3.1 / stats.norm.ppf(0.8)) ** 2 - 4) ** -0.5
    assert result.tipping_point == pytest.approx(tipping, abs=4 * result.tipping_points["mcse"][0])
    with pytest.raises(be.ModelError, match="brings its own data"):
        be.prior_sensitivity({"own": own_model()}, [1, 2])


def test_a_model_that_cannot_be_simulated_is_refused():
    with pm.Model() as potential:
        pm.Potential("rows", -((pm.Normal("mu") - np.array([1.0, 2.0])) ** 2))
    with pm.Model() as lagged:
        y = pm.Data("series", [1.0, 2.0, 1.5])
        pm.Normal("y", pm.Normal("mu") * y[:-1], observed=y[1:])
    for model, message in ((potential, "cannot be simulated"), (lagged, "also among the model's predictors")):
        with pytest.raises(be.ModelError, match=message):
            run(be.from_pymc(model), truth={"mu": 0})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimands": {"p": lambda p: p}}, "already a parameter"),
        ({"estimands": {"odds": lambda q: q}}, "Unknown parameter 'q'"),
        ({"estimands": {"odds": lambda p: p.odds}}, "AttributeError"),
        ({"estimands": [len]}, "must be a dict"),
        ({"estimators": ["mean"]}, "Unknown estimator 'mean'"),
        ({"estimators": ["median"], "extra": {"median": np.median}}, "is taken"),
        ({"extra": {"own": lambda y: (0.5, 1, 0)}}, "lower limit above"),
        ({"decision": lambda p: p > 0.5}, "go together"),
        ({"decision": lambda p: p, "threshold": 0.9}, "true or false"),
        ({"censoring": "late"}, "must be a time"),
        ({"censoring": be.Exponential()}, "give a number for lam"),
        ({"censoring": be.AfterFailures(6)}, "add up to 6, but n is 5"),
        ({"censoring": be.AfterFailures(removals=[1, 1])}, "add up to 4"),
        ({"model": be.Categorical(), "truth": {"p": [0.5, 0.5]}, "censoring": 1}, "takes no censoring"),
        ({"reps": "all"}, 'or "exact"'),
        ({"reps": "exact", "truth": "prior"}, "truth is random"),
        ({"reps": "exact", "model": be.Exponential(), "truth": {"lam": 1}}, "not counts"),
        ({"reps": "exact", "model": be.NegativeBinomial(), "truth": {"mu": 3, "alpha": 1}}, "no few counts"),
        ({"reps": "exact", "model": be.Categorical(), "truth": {"p": [0.1] * 10}, "n": 50}, "over 100,000"),
        ({"model": own_model(), "truth": {"mu": 0}}, "own sample size, here 4"),
        ({"model": own_model(), "truth": {}, "n": None}, "needs a value for mu"),
        ({"model": own_model(), "truth": {"mu": 0, "twice": 1}, "n": None}, "Deterministic"),
        ({"model": {"a": own_model(), "b": be.Normal()}}, "not both"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(be.ModelError, match=message):
        run(**{"truth": {"p": 0.5}, "n": 5, "reps": 10} | options)


@pytest.mark.parametrize("failures", [0, -1, 2.5, "half", True, None])
def test_bad_failures(failures):
    with pytest.raises(be.ModelError, match="a count, or a share"):
        be.AfterFailures(failures)


def test_a_short_study_starts_no_workers(monkeypatch):
    monkeypatch.delattr(runner.joblib, "Parallel")
    assert len(run(truth={"p": 0.5}, n=5, reps=1500, n_jobs=2).replicates) == 4500


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.floats(0.001, 100), st.floats(0, 5), st.integers(2, 500), st.integers(1, 16))
def test_workers_are_added_only_if_they_gain(each, building, chunks, workers):
    for done in range(chunks):
        if runner.pays([each + building, *[each] * done][:done], chunks - done, workers):
            assert (
                runner.WORKER_START + building + math.ceil((chunks - done) / workers) * each
                < (chunks - done) * each
            )
            return
    assert workers == 1 or each * chunks < 200 + 10 * each
