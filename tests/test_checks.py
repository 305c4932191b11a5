"""Every row can fail a check, and true models pass, however long the data are."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import bayesest as be

pytestmark = pytest.mark.usefixtures("newton_alone")
N = 20_000
X = np.linspace(-1, 1, N)
OUTLIERS = "outliers (tail probabilities)"


def checked(model, data, **options):
    return model.fit(data, estimators="ml", random_seed=1, **options).check()


def test_three_wild_values_in_100_000_fail_and_are_drawn():
    y = np.random.default_rng(0).normal(size=100_000)
    y[[5, 500, 50_000]] = 60
    check = checked(be.Normal(), y)
    assert not check.passed
    assert check.table["statistic"]["normality (Jarque-Bera)"] == pytest.approx(
        stats.jarque_bera(y).statistic
    )
    distance = stats.goodness_of_fit(
        stats.norm, y[:6000].clip(-6, 6), n_mc_samples=1, rng=0, known_params={"scale": 1}
    )
    assert checked(be.Normal(sigma=1), y[:6000].clip(-6, 6)).table["statistic"][
        "shape (Anderson-Darling)"
    ] == pytest.approx(distance.statistic)
    assert (check.plot().axes[0].lines[0].get_ydata() == 60).sum() == 3


@pytest.mark.parametrize(
    ("model", "draw", "wild"),
    [
        (be.Exponential(), lambda rng: rng.exponential(size=3000), 30),
        (be.LogNormal(), lambda rng: rng.lognormal(size=N), np.exp(-8)),
        (be.Uniform(), lambda rng: rng.uniform(size=N), 1.01),
        (be.Poisson(), lambda rng: rng.poisson(3, N), 25),
        (be.Poisson(), lambda rng: rng.poisson(0.001, N), 4),
        (be.Binomial(n=40), lambda rng: rng.binomial(40, 0.5, N), 0),
        (be.Multinomial(), lambda rng: rng.multinomial(30, [0.2, 0.3, 0.5], 6000), [25, 2, 3]),
        (be.MvNormal(), lambda rng: rng.normal(size=(N, 2)) @ [[1, 1], [0, 0.1]], [0.5, -0.5]),
        (be.LinearRegression("y ~ x"), lambda rng: X + rng.normal(size=N), 9),
        (be.PoissonRegression("y ~ x"), lambda rng: rng.poisson(np.exp(X)), 25),
        (be.LogisticRegression("y ~ x"), lambda rng: rng.logistic(25 * X) > 0, False),
    ],
    ids=lambda each: type(each).__name__,
)
def test_one_row_fails_a_check_that_the_others_pass(model, draw, wild):
    def check(y):
        return checked(model, {"x": X, "y": y} if model.conditional else y)

    y = draw(np.random.default_rng(1))
    assert (check(y).table["p_value"] > 1e-3).all()
    y[-1] = wild
    assert check(y).table["p_value"][OUTLIERS] < 1e-3


def test_one_censored_row_can_fail_it():
    rng = np.random.default_rng(2)
    y, limits = rng.exponential(size=N), rng.uniform(0, 2, N)
    y[0], limits[0] = 50, 40
    check = checked(be.Exponential(), np.minimum(y, limits), censored=y > limits)
    assert check.table["p_value"][OUTLIERS] < 1e-9


def test_a_billion_counts_are_checked_from_their_frequencies():
    rng, values = np.random.default_rng(3), np.arange(41)
    weights = rng.multinomial(10**9, stats.poisson.pmf(values, 3))
    assert (checked(be.Poisson(), values, weights=weights).table["p_value"] > 1e-3).all()
    assert not checked(be.Poisson(), values, weights=weights + (values == 40)).passed
    weights = rng.multinomial(10**9, stats.nbinom.pmf(values, 3000, 3000 / 3003))
    assert "spread" in checked(be.Poisson(), values, weights=weights).verdict


@settings(max_examples=5, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 99), st.sampled_from([be.Normal(), be.LinearRegression("y ~ x"), be.MvNormal()]))
def test_weights_are_repeated_rows_in_any_order(seed, model):
    rng = np.random.default_rng(seed)
    frame, weights = pd.DataFrame(rng.normal(size=(3000, 2)), columns=["x", "y"]), rng.integers(0, 5, 3000)
    frame = frame[["y"]] if isinstance(model, be.Normal) else frame
    repeated = frame.iloc[rng.permutation(np.repeat(np.arange(3000), weights))]
    assert_allclose(checked(model, frame, weights=weights).table, checked(model, repeated).table, rtol=1e-6)


def test_slight_faults_of_a_long_regression_are_seen():
    rng, x = np.random.default_rng(4), np.linspace(-1, 1, 100_000)
    line, noise = be.LinearRegression("y ~ x"), rng.normal(size=len(x))
    assert "shape of the curve" in checked(line, {"x": x, "y": x + 0.08 * x**2 + noise}).verdict
    assert "constant spread" in checked(line, {"x": x, "y": x + (1 + 0.03 * x) * noise}).verdict
    counts = rng.poisson(np.exp(x) * rng.gamma(30, 1 / 30, len(x)))
    assert "spread" in checked(be.PoissonRegression("y ~ x"), {"x": x, "y": counts}).verdict


@pytest.mark.parametrize(
    ("model", "draw"),
    [
        (be.LinearRegression("y ~ x"), lambda rng, x: rng.normal(x)),
        (be.PoissonRegression("y ~ x"), lambda rng, x: rng.poisson(np.exp(x - 3))),
        (be.LogisticRegression("y ~ x", trials=3), lambda rng, x: rng.binomial(3, special.expit(x))),
    ],
    ids=["linear", "Poisson", "binomial"],
)
@pytest.mark.thorough
def test_long_data_hold_the_level(model, draw):
    """At a level of 5%, more than 5 failures in 20 have a chance below 1e-3."""
    rng = np.random.default_rng(5)
    x = rng.normal(size=6000)
    assert sum(not checked(model, {"x": x, "y": draw(rng, x)}).passed for _ in range(20)) <= 5


def test_known_parameters_are_tested_too():
    y = np.random.default_rng(6).normal(size=(60, 2))
    assert "known parameters" in checked(be.MvNormal(mu=[1, 1]), y).verdict
    assert "known parameters" in checked(be.MvNormal(cov=4 * np.eye(2)), y).verdict
    assert (checked(be.MvNormal(mu=[0, 0]), y).table["p_value"] > 1e-3).all()
    assert "spread" in checked(be.LinearRegression("y ~ x", sigma=0.5), {"x": y[:, 0], "y": y[:, 1]}).verdict


@pytest.mark.parametrize("features", [[0], [0, 1], [0, 0]])
def test_every_row_of_a_class_is_checked(features):
    x, labels = np.random.default_rng(7).normal(size=(N, 2)), np.repeat(["a", "b"], N // 2)
    assert be.ParametricClassifier().check(x[:, features], labels).p_value > 1e-3
    x[-1, 0] = 8
    assert "class b" in be.ParametricClassifier().check(x[:, features], labels).verdict
