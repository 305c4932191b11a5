"""A likelihood is called unbounded where it has a spike, and not where a slope merely fits very badly."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import optimize, stats

import bayesest as be

pytestmark = pytest.mark.filterwarnings("ignore:No (ML|MAP) estimate")
X = np.tile([-1.0, 1], 50)


def coefficients(y):
    """With two levels and a log link, each level's ML mean is its average."""
    low, high = np.log([y[X < 0].mean(), y[X > 0].mean()])
    return np.array([low + high, high - low]) / 2


@pytest.mark.parametrize("level", [2.5, 3.5, 4.5])
def test_negative_binomial_counts_in_the_tens_and_hundreds(level):
    y = np.random.default_rng(1).negative_binomial(2, 2 / (2 + np.exp(level + 0.3 * X)))
    intercept, slope = coefficients(y)
    mu = np.exp(intercept + slope * X)
    best = optimize.minimize_scalar(
        lambda a: -stats.nbinom.logpmf(y, a, a / (a + mu)).sum(), bounds=(0.1, 20)
    )
    fit = be.NegativeBinomial("y ~ x").fit(pd.DataFrame({"x": X, "y": y}), estimators="ml")
    assert [*fit.ml["coef"], fit.ml["alpha"]] == pytest.approx([intercept, slope, best.x], rel=1e-4)


def test_a_users_gamma_regression():
    y = np.random.default_rng(1).gamma(3, np.exp(3 + 0.5 * X) / 3)
    with pm.Model() as model:
        alpha, mu = pm.HalfNormal("alpha", 10), pm.math.exp(pm.Normal("a", 0, 5) + pm.Normal("b") * X)
        pm.Gamma("y", alpha, alpha / mu, observed=y)
    fit = be.from_pymc(model).fit(estimators=["ml", "map"])
    assert not fit.problems
    assert [fit.ml["a"], fit.ml["b"]] == pytest.approx(coefficients(y))


def test_a_users_scale_that_multiplies_an_exponential():
    y = np.random.default_rng(1).exponential(20 * np.exp(0.3 * X))
    with pm.Model() as model:
        scale = pm.HalfNormal("scale", 50) * pm.math.exp(pm.Normal("b") * (X + 2))
        pm.Exponential("y", scale=scale, observed=y)
    intercept, slope = coefficients(y)
    expected = {"scale": np.exp(intercept - 2 * slope), "b": slope}
    assert be.from_pymc(model).fit(estimators="ml").ml == pytest.approx(expected)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_component_on_one_observation_is_a_spike(unit):
    y = unit * np.random.default_rng(0).normal(np.repeat([-3, 3], 30))
    with pm.Model() as model:
        mu, sigma = pm.Normal("mu", 3 * unit, unit), pm.HalfNormal("sigma", unit)
        pm.NormalMixture("y", [0.5, 0.5], [-3 * unit, mu], [unit, sigma], observed=y)
    assert "as sigma collapses" in be.from_pymc(model).fit(estimators="ml").problems["ml"]
