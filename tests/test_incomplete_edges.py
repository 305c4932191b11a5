"""Curves on censored and truncated rows, curves on a bent ridge, and a Uniform's ends among intervals."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from specimens import Z, fit_lacking, maximise

import bayesest as be

pytestmark = pytest.mark.usefixtures("newton_alone")
ML = {"estimators": "ml"}
LIMITS = ["ml_lb", "ml_ub"]
X = np.linspace(0, 8, 40)
Y = 10 * np.exp(-X / 2) + np.random.default_rng(0).normal(0, 0.5, 40)
DECAY = {"formula": "~ a * exp(-k * x)", "start": {"a": 1, "k": 1}}
SEEN = Y > 0.3
OBSERVED = {
    "detection limit": (
        {"x": X, "y": np.maximum(Y, 1)},
        {"left_censored": Y < 1},
        lambda noise: np.where(Y < 1, noise.logcdf(1), noise.logpdf(Y)),
    ),
    "intervals": (
        {"x": X, "lower": np.floor(Y), "upper": np.ceil(Y)},
        {"interval": ("lower", "upper")},
        lambda noise: np.log(noise.cdf(np.ceil(Y)) - noise.cdf(np.floor(Y))),
    ),
    "truncated": (
        {"x": X[SEEN], "y": Y[SEEN]},
        {"truncated": (0.3, None)},
        lambda noise: np.where(SEEN, noise.logpdf(Y) - noise.logsf(0.3), 0),
    ),
}


def decay_loglik(kind, a, k, sigma):
    return OBSERVED[kind][2](stats.norm(a * np.exp(-k * X), sigma)).sum(-1)


@pytest.mark.parametrize("kind", OBSERVED)
def test_a_curve_takes_incomplete_rows(kind):
    data, options, _ = OBSERVED[kind]
    fit = be.NonlinearRegression(**DECAY).fit(data, **options, **ML)
    best = maximise(lambda at: decay_loglik(kind, *at), [10, 0.5, 0.5])
    assert_allclose(fit.summary()["ml"], best, rtol=1e-5)
    for k in fit.summary().loc["coef[k]", LIMITS]:
        a, sigma = maximise(lambda at: decay_loglik(kind, at[0], k, at[1]), best[::2])  # noqa: B023
        assert 2 * (fit.loglik() - decay_loglik(kind, a, k, sigma)) == pytest.approx(3.8415, abs=1e-3)


@pytest.mark.thorough
@pytest.mark.parametrize("kind", OBSERVED)
def test_a_curve_on_incomplete_rows_has_a_posterior_up_to_its_plateau(kind):
    data, options, _ = OBSERVED[kind]
    table = be.NonlinearRegression(**DECAY).fit(data, **options, random_seed=1, progressbar=False).summary()
    axes = (np.linspace(row.ml - 5 * row.ml_se, row.ml + 9 * row.ml_se, 45) for row in table.itertuples())
    points = np.array(np.meshgrid(*axes)).reshape(3, -1)
    with np.errstate(divide="ignore"):
        expected = points @ special.softmax(decay_loglik(kind, *points[..., None]))
    assert (np.abs(table["bayes"] - expected) < Z * table["mcse_mean"]).all()
    assert "up to the plateau" in table.loc["coef[k]", "prior"]


def test_a_censored_curve_keeps_to_its_bounds_and_to_the_labels_of_its_start():
    data, options, loglik = OBSERVED["detection limit"]
    model = be.NonlinearRegression("y ~ a * exp(-k * x)", start={"a": 1, "k": 0.2}, bounds={"k": (0, 0.4)})
    a, sigma = maximise(lambda at: decay_loglik("detection limit", at[0], 0.4, at[1]), [10, 1])
    assert_allclose(model.fit(data, **options, **ML).summary()["ml"], [a, 0.4, sigma], rtol=1e-5)
    model = be.NonlinearRegression("y ~ a * exp(-(x / w) ** 2)", start={"a": 1, "w": 1})
    best = maximise(
        lambda at: loglik(stats.norm(at[0] * np.exp(-((X / at[1]) ** 2)), at[2])).sum(), [8, 2, 1]
    )
    assert_allclose(model.fit(data, **options, **ML).summary()["ml"], best, rtol=1e-5)


@pytest.mark.thorough
def test_a_curve_with_no_value_detected_has_no_estimate():
    model, data = be.NonlinearRegression(**DECAY), {"x": X, "y": np.ones(40)}
    fit_lacking("ml map bayes", model, data, left_censored=np.ones(40, dtype=bool))


@pytest.mark.parametrize(
    ("rate", "noise"),
    [(0.1, "sigma"), *(pytest.param(rate, "variance", marks=pytest.mark.thorough) for rate in (-0.2, 0.33))],
)
def test_growth_over_calendar_years_with_a_noise_formula(rate, noise):
    years = np.arange(1980, 2020)
    y = 100 * np.exp(rate * (years - 2000)) * np.random.default_rng(1).normal(1, 0.05, 40)
    data, options = {"year": years, "y": y}, {noise: "~ year"}
    bent = be.NonlinearRegression("y ~ a * exp(b * year)", start={"a": 1, "b": 0.01}, **options)
    # Newton's method can follow this one, whose first coefficient is the log of the other's.
    logged = be.NonlinearRegression("y ~ exp(a + b * year)", start={"a": -2000 * rate, "b": rate}, **options)
    found, expected = (model.fit(data, **ML).summary()[["ml", *LIMITS, "ml_se"]] for model in (bent, logged))
    found.iloc[0] = [*np.log(found.iloc[0, :3]), found.iloc[0, 3] / found.iloc[0, 0]]
    assert_allclose(found, expected, rtol=1e-4)


CENSUS = {
    "year": np.arange(1790, 1971, 10),
    "people": np.r_[
        [3.93, 5.31, 7.24, 9.64, 12.9, 17.1, 23.2, 31.4, 39.8, 50.2],
        [62.9, 76.0, 92.0, 105.7, 122.8, 131.7, 151.3, 179.3, 203.2],
    ],
}
"""The population of the United States, in millions."""


@pytest.mark.thorough
def test_a_tiny_coefficient_on_a_curved_ridge_has_its_whole_interval():
    options = {"censored": CENSUS["people"] > 170, **ML}
    bent = be.NonlinearRegression("people ~ a * exp(b * year)", start={"a": 1e-10, "b": 0.015})
    logged = be.NonlinearRegression("people ~ exp(a + b * year)", start={"a": -25, "b": 0.015})
    found, expected = (m.fit(CENSUS, **options).summary().loc["coef[a]", LIMITS] for m in (bent, logged))
    assert_allclose(found.astype(float), np.exp(expected.astype(float)), rtol=1e-3)


@pytest.mark.thorough
@pytest.mark.parametrize(("estimator", "censored"), [("ml", np.arange(20) > 17), ("bayes", None)])
def test_a_failure_on_an_uncentred_curve_gives_a_cure_that_works(estimator, censored):
    years = np.arange(2000, 2020)
    data = {
        "year": years,
        "y": 100 * np.exp(0.02 * (years - 2000)) + np.random.default_rng(20).normal(0, 5, 20),
    }
    start, options = {"a": 1, "b": 0.01}, {"estimators": estimator, "censored": censored, "random_seed": 1}
    with pytest.warns(be.EstimateWarning, match=r"centre it: write \(year - 2010\) in its place"):
        be.NonlinearRegression("y ~ a * exp(b * year)", start=start).fit(data, **options)
    assert (
        not be.NonlinearRegression("y ~ a * exp(b * (year - 2010))", start=start)
        .fit(data, **options)
        .problems
    )


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.floats(-13, -3))
def test_a_uniforms_ends_are_those_of_the_outermost_narrow_intervals(decades):
    y = np.random.default_rng(0).uniform(1, 4, 30)
    upper = y * (1 + 10**decades)
    table = be.Uniform().fit(interval=(y, upper), **ML).summary()
    assert table["ml"].tolist() == [y.min(), upper.max()]
    reach = (upper.max() - y.min()) * np.expm1(stats.chi2.ppf(0.95, 2) / (2 * 30))
    assert table.loc["lower", "ml_lb"] == pytest.approx(y.min() - reach, abs=reach / 100)


def test_a_uniforms_end_may_lie_within_a_wide_interval():
    rows = pd.DataFrame({"lower": [0, 1, 2], "upper": [1, 2, 3], "count": [40, 40, 10]})
    fit = be.Uniform(lower=0).fit(rows, interval=("lower", "upper"), weights="count", **ML)
    assert fit.ml["upper"] == pytest.approx(optimize.brentq(lambda u: 10 / (u - 2) - 90 / u, 2.01, 3))


@pytest.mark.parametrize("model", [be.Cauchy(beta=1), be.StudentT(nu=1, sigma=1), None])
def test_limits_span_every_peak_that_the_data_do_not_reject(model):
    y, grid = np.array([0, 0.1, 10, 10.3]), np.linspace(-5, 15, 20_001)
    loglik = stats.cauchy.logpdf(y, grid[:, None]).sum(1)
    kept = grid[2 * (loglik.max() - loglik) < stats.chi2.ppf(0.95, 1)]
    with pm.Model() as own:
        pm.Cauchy("y", pm.Flat("alpha"), 1, observed=y)
    fit = model.fit(y, **ML) if model else be.from_pymc(own).fit(**ML)
    assert_allclose(fit.summary()[LIMITS], [[kept.min(), kept.max()]], atol=2e-3)
