"""Draws from different groups, or different data, can be compared with each other."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from specimens import SPECIMENS, Z, draws_of

import bayesest as be

QUIET = {"random_seed": 1, "progressbar": False}


def assert_independent(first, second):
    """Autocorrelation leaves a rank correlation an error of at most 1 / sqrt(1,000)."""
    for a, b in zip(first.T, second.T, strict=True):
        assert abs(stats.spearmanr(a, b).statistic) < Z / np.sqrt(1000)


@pytest.mark.parametrize("name", ["Normal", "Poisson", "Uniform", "Weibull", "LinearRegression"])
def test_groups_with_equal_data_are_independent(name):
    data = SPECIMENS[name].data()
    columns = dict(data) if "Regression" in name else {"y": data}
    frame = {key: np.tile(values, 2) for key, values in columns.items()} | {"g": np.repeat([0, 1], 40)}
    groups = SPECIMENS[name].model(name).fit_groups(frame, by="g", **QUIET)
    assert_independent(draws_of(groups[0]), draws_of(groups[1]))
    assert_independent(
        *(fit.to_arviz().posterior_predictive["y"].values.reshape(4000, -1)[:, :2] for fit in groups.values())
    )


@pytest.mark.parametrize("name", ["Normal", "Categorical", "MvNormal", "Weibull"])
def test_fits_to_different_data_are_independent_under_one_seed(name):
    model, data = SPECIMENS[name].model(name), SPECIMENS[name].data()
    first, again, other = (draws_of(model.fit(y, **QUIET)) for y in (data, data.copy(), data[:-1]))
    assert np.array_equal(first, again)
    assert_independent(first, other)


def test_two_arms_are_compared_by_their_draws():
    first, second = (draws_of(be.Binomial(n=1000).fit([k], **QUIET)) for k in (120, 110))
    exact = stats.beta(121, 881).expect(stats.beta(111, 891).cdf)
    assert round(exact, 3) == 0.758
    assert abs((first > second).mean() - exact) < Z * np.sqrt(exact * (1 - exact) / 4000)


def test_your_own_models_on_different_data_are_independent():
    def draws(y):
        with pm.Model() as model:
            pm.Normal("y", pm.Normal("mu", 0, 10), 1, observed=y)
        return draws_of(be.from_pymc(model).fit(estimators="bayes", **QUIET))

    assert_independent(draws([1.0, 2.0]), draws([1.0, 2.1]))
