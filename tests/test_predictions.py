"""A row's prediction is that of the mixture over all the draws, whatever rows are beside it."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import bayesest as be
from bayesest.builder.quantiles import quantiles

pytestmark = pytest.mark.usefixtures("newton_alone")
LEVELS = {"lb": 0.025, "median": 0.5, "ub": 0.975}
CASES = {
    "normal": (be.LinearRegression("y ~ x", sigma="HalfCauchy(5)"), [0.3, 0.8, 2.4, 2.7, 4.5, 4.8]),
    "Poisson": (be.PoissonRegression("y ~ x", "Normal(0, 3)"), [1, 0, 3, 2, 6, 9]),
    "binomial": (be.LogisticRegression("y ~ x", "Normal(0, 3)", trials=50), [9, 14, 22, 24, 35, 41]),
}


@cache
def fitted(name):
    model, y = CASES[name]
    return model.fit({"x": range(6), "y": y}, random_seed=1, progressbar=False)


def mixture_cdf(name, x, y):
    posterior = fitted(name).idata.posterior
    eta = posterior["coef"].values @ [1, x]
    if name == "normal":
        return stats.norm.cdf(y, eta, posterior["sigma"].values).mean()
    return (
        (stats.poisson(np.exp(eta)) if name == "Poisson" else stats.binom(50, special.expit(eta)))
        .cdf(y)
        .mean()
    )


@pytest.mark.filterwarnings("ignore:The predictive distribution has no finite")
@pytest.mark.parametrize("name", CASES)
@settings(max_examples=4, derandomize=True, deadline=None, database=None)
@given(x=st.floats(-20, 20), others=st.sampled_from([500, 3]))
@pytest.mark.every(2)
@pytest.mark.thorough
def test_a_row_is_the_same_alone_and_among_others(name, x, others):
    alone = fitted(name).predict({"x": [x]}).iloc[0]
    among = fitted(name).predict({"x": [*np.linspace(0, 5, others), x]}).iloc[-1]
    assert_allclose(among, alone, rtol=1e-9)
    for column, level in LEVELS.items():
        if name == "normal":
            assert mixture_cdf(name, x, among[column]) == pytest.approx(level, abs=1e-8)
        else:
            assert mixture_cdf(name, x, among[column] - 1) < level <= mixture_cdf(name, x, among[column])


@pytest.mark.filterwarnings("ignore:The predictive distribution has no finite")
@pytest.mark.parametrize(
    ("model", "distribution"),
    [
        (be.Gamma(alpha=0.02), lambda ml: stats.gamma(0.02, scale=1 / ml["beta"])),
        (be.StudentT(nu=0.7, sigma=1), lambda ml: stats.t(0.7, ml["mu"])),
        (be.Weibull(alpha=0.1), lambda ml: stats.weibull_min(0.1, scale=ml["beta"])),
        (be.Geometric(), lambda ml: stats.geom(ml["p"])),
    ],
)
def test_quantiles_far_from_normal(model, distribution):
    fit = model.fit([1e9, 1e9 + 1, 1e9 + 3], estimators="ml")
    row = fit.predict(estimator="ml").iloc[0]
    assert_allclose(row[list(LEVELS)], distribution(fit.ml).ppf(list(LEVELS.values())), rtol=1e-6)


@pytest.mark.filterwarnings("ignore::bayesest.EstimateWarning")
def test_a_quantile_stays_in_the_support():
    fit = be.Beta(beta="Uniform(0.007, 0.028)").fit_groups({"g": [0], "y": [0.9]}, by="g", random_seed=1)[0]
    assert 1 - 1e-14 < fit.predict()["ub"].item() <= 1


@pytest.mark.parametrize("spread", [0.02, 0.2, 2])
@pytest.mark.parametrize(
    ("model", "names", "distribution"),
    [
        (be.Normal(), ("mu", "sigma"), stats.norm),
        (be.Laplace(), ("mu", "b"), stats.laplace),
        (be.Weibull(), ("beta", "alpha"), lambda beta, alpha: stats.weibull_min(alpha, scale=beta)),
        (be.NegativeBinomial(), ("mu", "alpha"), lambda mu, alpha: stats.nbinom(alpha, alpha / (alpha + mu))),
    ],
)
def test_quantiles_of_narrow_and_wide_mixtures(model, names, distribution, spread):
    """The narrow ones are interpolated. The wide ones, and a Laplace's corner, need every draw."""
    rng, levels = np.random.default_rng(5), np.array([*LEVELS.values()])
    first, second = (
        np.exp(rng.normal(np.linspace(-1, 4, 7), spread, (1000, 7))),
        rng.gamma(50, 0.04, (1000, 1)),
    )
    found = quantiles(model, dict(zip(names, (first, second), strict=True)), 7, levels)

    def cdf(y):
        return distribution(first, second).cdf(y[:, None]).mean(1).T

    if model.discrete:
        assert (cdf(found - 1) < levels).all() and (levels <= cdf(found)).all()
    else:
        assert_allclose(cdf(found) - levels, 0, atol=1e-8)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.floats(0.01, 0.1), st.floats(10, 1000))
def test_draws_beyond_a_step_in_the_cdf_count_towards_its_quantiles(far, size):
    """Most draws make every trial all but sure to succeed, and a share `far` of them do not."""
    rng, levels = np.random.default_rng(0), np.array([*LEVELS.values()])
    odds = size * np.where(np.arange(4000) < far * 4000, -0.1, rng.normal(1, 0.1, 4000))[:, None]
    args = {"p": special.expit(odds), "logit p": odds, "n": np.full((1, 1), 7.0)}
    found = quantiles(be.Binomial("y ~ x", n=7), args, 1, levels)[:, 0]
    below, at = (stats.binom.cdf(y, 7, args["p"]).mean(0) for y in (found - 1, found))
    assert (below < levels + 1e-9).all() and (levels <= at + 1e-9).all()


@pytest.mark.filterwarnings("ignore:1 of 1 groups lack an estimate")
def test_a_nearly_certain_outcome_is_the_median_under_a_heavy_tailed_prior():
    model = be.Bernoulli("y ~ x", coef={"Intercept": "Uniform(-300, 300)", "x": "Cauchy(5, 100)"})
    rows = {"x": [1, -3], "y": [1, 0], "g": [0, 0]}
    found = model.fit_groups(rows, by="g", estimators="bayes", random_seed=1)[0].predict({"x": [1]}).iloc[0]
    assert found["mean"] > 0.99 and (found[[*LEVELS]] == 1).all()
