"""Closed forms, against the textbook's formulas and against NUTS."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats
from specimens import SPECIMENS, Z, maximise

import bayesest as be
from bayesest.core.options import Settings
from bayesest.inference.estimate import estimate

pytestmark = pytest.mark.usefixtures("newton_alone")
ROWS = SPECIMENS["MvNormal"].data()
LINE = SPECIMENS["LinearRegression"].data()
IDENTITY = [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (be.Binomial(7, "Beta(2, 3)"), [1, 3, 2]),
        (be.Categorical("Dirichlet([2, 3, 4])"), [0, 1, 1, 2, 2, 2]),
        (be.Exponential("Gamma(2, 3)"), [1, 3, 2]),
        (be.Gamma(2, "Exponential(1)"), [1, 3, 2]),
        (be.Uniform(), np.arange(12)),
        (be.Normal(prior=be.NormalInverseGamma(3, 2, 4, 5)), ROWS[:9, 0]),
        (be.Normal("Normal(3, 0.5)", 2), ROWS[:9, 0]),
        (be.Normal(0, variance="InverseGamma(4, 5)"), ROWS[:9, 0]),
        (be.MvNormal(), ROWS),
        (be.MvNormal(prior=be.NormalInverseWishart([0, 0], 2, 6, [[3, 1], [1, 2]])), ROWS[:12]),
        (be.MvNormal(cov=IDENTITY), ROWS[:5]),
        (be.LinearRegression("y ~ x", prior=be.NormalInverseGamma([0, 1], [1, 4], 4, 5)), LINE),
        (be.LinearRegression("y ~ x", coef={"x": 1.5}), LINE),
        (be.LinearRegression("y ~ x", "MvNormal([0, 1], [[1, 0.5], [0.5, 1]])", 2), LINE),
    ],
    ids=lambda value: repr(value)[:30],
)
@pytest.mark.every(2)
def test_direct_draws_agree_with_a_sampler(model, data, monkeypatch):
    direct = model.fit(data, random_seed=1)
    ours, problem = direct.summary(), direct.record.problem
    monkeypatch.setattr(type(problem), "closed_posterior", lambda _: None)
    found = estimate(problem, Settings(estimators=("bayes",)), np.random.default_rng(1))
    assert direct.idata.attrs["sampler"] == "direct" and found.samplers[0] in ("importance", "nuts")
    theirs = {name: column[0] for name, column in found.summary(direct.record.intervals, 0.95).items()}
    assert (abs(ours["bayes"] - theirs["bayes"]) < Z * np.hypot(ours["mcse_mean"], theirs["mcse_mean"])).all()
    assert_allclose(ours["sd"], theirs["sd"], rtol=0.2)


def test_normal_inverse_wishart():
    mu, kappa, nu, scale, n = np.array([0.5, 0]), 2, 6, np.array([[3, 1], [1, 2.0]]), len(ROWS)
    gap = ROWS.mean(0) - mu
    centre = (kappa * mu + n * ROWS.mean(0)) / (kappa + n)
    scale_n = scale + n * np.cov(ROWS.T, bias=True) + kappa * n / (kappa + n) * np.outer(gap, gap)
    fit = be.MvNormal(prior=be.NormalInverseWishart(mu, kappa, nu, scale)).fit(ROWS, random_seed=1)
    assert_allclose(fit.ml["cov"], np.cov(ROWS.T, bias=True), rtol=1e-12)
    assert_allclose(fit.map["mu"], centre, rtol=1e-12)
    assert_allclose(fit.map["cov"], scale_n / (nu + n + 4), rtol=1e-12)
    assert (
        np.abs(fit.summary()["bayes"] - [*centre, *scale_n.ravel() / (nu + n - 3)])
        < Z * fit.summary()["mcse_mean"]
    ).all()
    predictive = stats.multivariate_t(
        centre, scale_n * (kappa + n + 1) / (kappa + n) / (nu + n - 1), nu + n - 1
    )
    assert_allclose(fit.logpdf(ROWS), predictive.logpdf(ROWS), rtol=1e-12)


def test_a_covariance_has_profile_limits():
    table, top = (
        be.MvNormal().fit(ROWS).summary(),
        stats.multivariate_normal(ROWS.mean(0), np.cov(ROWS.T, bias=True)),
    )

    def profile(entry):
        def height(logs):
            cov = np.diag(np.exp(logs)) + entry * (1 - np.eye(2))
            return (
                stats.multivariate_normal(top.mean, cov).logpdf(ROWS).sum()
                if np.linalg.det(cov) > 1e-6
                else -np.inf
            )

        return height(maximise(height, np.ones(2)))

    for limit in table.loc["cov[0, 1]", ["ml_lb", "ml_ub"]]:
        assert 2 * (top.logpdf(ROWS).sum() - profile(limit)) == pytest.approx(3.8414588, abs=1e-5)
    single = be.Normal(variance="Flat").fit(ROWS[:, 0]).summary()
    assert_allclose(
        table.loc[["mu[0]", "cov[0, 0]"], ["ml_se", "ml_lb", "ml_ub"]],
        single[["ml_se", "ml_lb", "ml_ub"]],
        rtol=1e-5,
    )


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(1, 500), st.integers(1, 500), st.floats(1, 50), st.floats(1, 50))
def test_beta_binomial(ones, zeros, a, b):
    fit = be.Bernoulli(be.Beta(a, b)).fit([1, 0], weights=[ones, zeros], random_seed=0)
    posterior = stats.beta(a + ones, b + zeros)
    assert fit.map["p"] == pytest.approx((a + ones - 1) / (a + b + ones + zeros - 2), rel=1e-12)
    assert fit.bayes["p"] == pytest.approx(posterior.mean(), abs=posterior.std() / 200)
    assert fit.prob(lambda p: p < 0.4) == pytest.approx(posterior.cdf(0.4), abs=1 / 4000)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.floats(0.2, 50), st.integers(5, 3000), st.integers(-9, 9))
@pytest.mark.thorough
def test_gamma_and_weibull_solve_their_likelihood_equations(seed, shape, n, decade):
    rng = np.random.default_rng(seed)
    x = rng.gamma(shape, size=n)
    alpha, _, scale = stats.gamma.fit(x, floc=0)
    found = be.Gamma().fit(x * 10.0**decade, estimators="ml").ml
    assert found == pytest.approx({"alpha": alpha, "beta": 10.0**-decade / scale}, rel=1e-8, abs=0)
    x = rng.weibull(shape, size=n)
    alpha = optimize.brentq(
        lambda a: np.average(np.log(x), weights=(x / x.max()) ** a) - 1 / a - np.log(x).mean(), 0.01, 1e4
    )
    found = be.Weibull().fit(x * 10.0**decade, estimators="ml").ml
    assert found == pytest.approx(
        {"alpha": alpha, "beta": np.mean(x**alpha) ** (1 / alpha) * 10.0**decade}, rel=1e-8, abs=0
    )
