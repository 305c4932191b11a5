"""The location-scale, Pareto and extreme value families: their tails, corners and spikes."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats
from specimens import SCALAR, Z, fit_lacking, maximise

import bayesest as be

NAMES = ["Cauchy", "Laplace", "Logistic", "Gumbel", "LogLogistic", "Pareto", "GenExtreme", "GenPareto"]
DROP = stats.chi2(1).ppf(0.95)


def profile_drops(loglik, table, row):
    """Twice the drop at one row's limits, with the others maximised by a search without gradients."""
    ml, i = table["ml"].to_numpy(), table.index.get_loc(row)
    drops = []
    for limit in table.loc[row, ["ml_lb", "ml_ub"]]:
        height = lambda rest: max(loglik(np.insert(rest, i, limit)), -1e300)  # noqa: B023, E731
        drops.append(2 * (loglik(ml) - height(maximise(height, np.delete(ml, i)))))
    return drops


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kind", ["censored", "left_censored", "interval", "truncated"])
@pytest.mark.thorough
def test_incomplete_data_maximise_scipys_likelihood(name, kind):
    specimen = SCALAR[name]
    x = specimen.data(3)
    (low, high), cell = np.quantile(x, [0.22, 0.8]), np.floor(2 * x) / 2
    y, option, logs = {
        "censored": (np.minimum(x, high), x > high, lambda d: np.where(x > high, d.logsf(high), d.logpdf(x))),
        "left_censored": (
            np.maximum(x, low),
            x < low,
            lambda d: np.where(x < low, d.logcdf(low), d.logpdf(x)),
        ),
        "interval": (None, (cell, cell + 0.5), lambda d: np.log(d.cdf(cell + 0.5) - d.cdf(cell))),
        "truncated": (x[x > low], (low, None), lambda d: d.logpdf(x[x > low]) - d.logsf(low)),
    }[kind]

    @np.errstate(all="ignore")
    def loglik(values):
        return np.nan_to_num(logs(specimen.scipy(*values)).sum(), nan=-1e300, neginf=-1e300)

    fit = specimen.model(name).fit(y, estimators="ml", **{kind: option})
    assert fit.loglik() == pytest.approx(loglik(list(fit.ml.values())), abs=1e-8)
    assert fit.loglik() > loglik(maximise(loglik, np.array(specimen.truth, float))) - 1e-8


@pytest.mark.parametrize("xi", [-0.4, -1e-9, 0, 2e-4, 0.02, 0.3])
@pytest.mark.parametrize("name", ["GenExtreme", "GenPareto"])
@pytest.mark.every(4)
def test_the_shape_is_smooth_through_zero(name, xi):
    frozen, x = SCALAR[name].scipy(1, 2, xi), np.array([-9, 0.5, 1.001, 3, 5.9, 40])
    fit = getattr(be, name)(mu=1, xi=xi, sigma=be.OneOf([2, 1e-3])).fit([2, 3], estimators="ml")
    assert_allclose(fit.logpdf(x, "ml"), frozen.logpdf(x), rtol=1e-10)
    assert_allclose(fit.cdf(x, "ml"), frozen.cdf(x), rtol=1e-10)
    exact = frozen if abs(xi) > 1e-6 else SCALAR[name].scipy(1, 2, 0)  # SciPy's moments cancel there.
    found = fit.predict(estimator="ml")[["mean", "sd"]].iloc[0]
    assert_allclose(found, [exact.mean(), exact.std()], rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "far", "log_survival"),
    [
        (be.Cauchy(alpha=0), 1e100, lambda x, beta: np.log(beta / np.pi / x)),
        (be.Laplace(mu=0), 1e5, lambda x, b: -x / b - np.log(2)),
        (be.Logistic(mu=0), 1e5, lambda x, s: -x / s),
        (be.Gumbel(mu=0), 1e5, lambda x, beta: -x / beta),
        (be.GenExtreme(mu=0, xi=0), 1e5, lambda x, sigma: -x / sigma),
        (be.LogLogistic(beta=1), 1e200, lambda x, alpha: -alpha * np.log(x)),
    ],
)
@pytest.mark.every(3)
def test_far_tails_keep_their_digits(model, far, log_survival):
    near = model.fit([2, 3, 5], estimators="ml")
    whole = model.fit([2, 3, 5, far], censored=[0, 0, 0, 1], estimators="ml")
    assert whole.loglik(**near.ml) - near.loglik() == pytest.approx(log_survival(far, **near.ml), rel=1e-9)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.lists(st.integers(-20, 20), min_size=2, max_size=9).filter(lambda y: len(set(y)) > 1))
def test_a_laplace_is_at_the_median_with_profile_limits(y):
    table, y = be.Laplace().fit(y, estimators="ml").summary(), np.array(y)
    assert_allclose(table["ml"], stats.laplace.fit(y))
    at_limits = [np.abs(y - limit).mean() for limit in table.loc["mu", ["ml_lb", "ml_ub"]]]
    assert_allclose(2 * len(y) * np.log(at_limits / table["ml"]["b"]), DROP)


def test_a_laplace_keeps_its_median_when_censored_and_stops_on_a_corner_under_a_prior():
    y = np.array([1, 2, 4, 9, 11, 15])
    table = be.Laplace().fit(y, censored=y > 12, estimators="ml").summary()
    assert_allclose(table["ml"], [6.5, 28 / 5])

    def loglik(values):
        return stats.laplace.logpdf(y[:-1], *values).sum() + stats.laplace.logsf(15, *values)

    assert_allclose(profile_drops(loglik, table, "mu"), DROP, atol=1e-3)
    assert be.Laplace(mu="Normal(0, 1)").fit([1, 2, 4, 9], estimators="map").map["mu"] == 1


@pytest.mark.thorough
def test_a_truncated_laplace_that_may_be_exponential_has_no_lower_limit():
    table = be.Laplace().fit([1, 2, 4, 9, 11, 15], truncated=(0, None), estimators="ml").summary()
    assert table.loc["mu", ["ml", "ml_lb"]].tolist() == [2, -np.inf]


def test_laplace_regression_is_median_regression():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=40), "g": np.arange(40) % 2})
    rows["y"] = 1 + rows["x"] + rng.laplace(size=40)
    table = be.Laplace("y ~ x").fit(rows, estimators="ml").summary()
    assert_allclose(table["ml"][:2], smf.quantreg("y ~ x", rows).fit(p_tol=1e-9).params, rtol=1e-5)
    for slope in table.loc["coef[x]", ["ml_lb", "ml_ub"]]:
        b = stats.laplace.fit(rows["y"] - slope * rows["x"])[1]
        assert 2 * 40 * np.log(b / table["ml"]["b"]) == pytest.approx(DROP)
    levels = be.Laplace("y ~ 0 + C(g)").fit(rows, estimators="ml")
    assert_allclose(levels.ml["coef"], rows.groupby("g")["y"].median())


@pytest.mark.thorough
def test_a_laplace_regressions_curve_has_its_intercepts_limits_at_zero():
    rng = np.random.default_rng(0)
    x = 1 + rng.normal(size=41)
    fit = be.Laplace("y ~ x").fit({"x": x, "y": 1 + x + rng.laplace(size=41)}, estimators="ml")
    columns = ["ml", "ml_se", "ml_lb", "ml_ub"]
    assert_allclose(fit.mean({"x": [0]})[columns], fit.summary()[columns][:1], rtol=1e-4)


@pytest.mark.parametrize(
    ("model", "y", "reason"),
    [
        (be.Cauchy(), [1, 2], "too few"),
        (be.Cauchy(), [1, 1, 2, 5], "no single maximum"),
        (be.Cauchy(), [1, 1, 1, 2, 5], "unbounded"),
        (be.Cauchy(beta=1), [0, 10], "equally high peaks"),
        (be.Pareto(), [2, 2], "all equal"),
        (be.GenPareto(mu=0, xi=-2), [1, 2, 3], "unbounded"),
        (be.GenPareto(mu=0), [1, 2, 3, 4, 5], "xi falls to about -1"),
        pytest.param(be.GenExtreme(), [1, 2, 3, 4, 5], "xi falls to about -1", marks=pytest.mark.thorough),
        pytest.param(be.GenExtreme(), [1, 1, 1, 2, 3, 9, 40], "xi grows", marks=pytest.mark.thorough),
    ],
)
def test_a_spike_or_a_tie_is_no_estimate(model, y, reason):
    assert reason in fit_lacking("ml", model, y, estimators=["ml"]).problems["ml"]


def test_a_cauchy_with_a_small_scale_is_at_its_highest_peak():
    y, grid = np.array([0, 1, 2, 3, 10, 10.1, 10.2]), np.linspace(-1, 11, 120_001)
    best = grid[stats.cauchy.logpdf(y, grid[:, None], 0.1).sum(1).argmax()]
    assert be.Cauchy(beta=0.1).fit(y, estimators="ml").ml["alpha"] == pytest.approx(best, abs=1e-4)


def test_a_threshold_is_the_smallest_value_unless_truncation_hides_it():
    y = np.array([1.2, 2, 4, 9])
    fit = be.Pareto().fit(y, truncated=(1, None), estimators="ml")
    assert fit.ml == {"alpha": pytest.approx(1 / np.log(y / 1.2).mean()), "m": 1.2}
    hidden = fit_lacking("ml", be.Pareto(), y, truncated=(1.2, None), estimators=["ml"])
    assert "truncation" in hidden.problems["ml"]
    with pytest.raises(be.DataError, match=r"row 0.*at least mu"):
        be.GenPareto(mu=1.5).fit(y)


@pytest.mark.thorough
def test_a_jump_widens_only_the_limits_that_rest_on_it_alone():
    fit, columns = be.Pareto().fit([1.2, 2, 4, 9], estimators="ml"), ["ml_lb", "ml_ub"]
    derived = fit.derive(shape=lambda alpha: alpha, scale=lambda m: m)
    assert_allclose(derived[columns], fit.summary()[columns], rtol=1e-4)


@pytest.mark.thorough
@pytest.mark.parametrize("xi", [-0.45, 0.2])
def test_limits_follow_the_profile_along_the_end_of_the_support(xi):
    y = stats.genextreme(-xi, 100, 20).rvs(60, random_state=np.random.default_rng(1))
    table = be.GenExtreme().fit(y, estimators="ml").summary()
    axes = [np.linspace(low, high, 61) for low, high in table[["ml_lb", "ml_ub"]].to_numpy()]
    for i in range(3):
        for limit in axes[i][[0, -1]]:
            grid = np.insert(np.stack(np.meshgrid(*np.delete(axes, i, 0)), -1).reshape(-1, 2), i, limit, 1)
            start = np.delete(grid[SCALAR["GenExtreme"].loglik(y, grid).argmax()], i)
            height = lambda rest: SCALAR["GenExtreme"].loglik(y, np.insert(rest, i, limit))  # noqa: B023, E731
            drop = SCALAR["GenExtreme"].loglik(y, table["ml"].to_numpy()) - height(maximise(height, start))
            assert 2 * drop == pytest.approx(DROP, abs=1e-3)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("name", "known", "truth", "count"),
    [
        ("GenExtreme", {}, (100, 20, -0.2), 25),
        ("GenExtreme", {}, (100, 20, 0.3), 40),
        ("GenPareto", {"mu": 0}, (0, 20, -0.2), 30),
        ("Laplace", {}, (100, 20), 12),
        ("Cauchy", {}, (100, 20), 12),
    ],
)
def test_the_posterior_under_flat_priors_matches_quadrature(name, known, truth, count):
    y = SCALAR[name].scipy(*truth).rvs(count, random_state=np.random.default_rng(2))
    table = getattr(be, name)(**known).fit(y, random_seed=1, progressbar=False).summary()
    axes = [
        np.linspace(max(row.bayes - 7 * row.sd, -1 if key == "xi" else -np.inf), row.bayes + 12 * row.sd, 70)
        for key, row in table.iterrows()
    ]
    grid = np.stack(np.meshgrid(*axes), -1).reshape(-1, len(table))
    logs = SCALAR[name].loglik(y, np.insert(grid, 0, 0, 1) if known else grid)
    mean = np.average(grid, axis=0, weights=np.exp(logs - logs.max()))
    assert (np.abs(table["bayes"] - mean) < Z * table["mcse_mean"]).all()


@pytest.mark.thorough
def test_a_posterior_that_piles_up_at_minus_one_is_no_estimate():
    y = stats.genpareto(-2).rvs(50, random_state=np.random.default_rng(0))
    assert "-1" in fit_lacking("ml map bayes", be.GenPareto(mu=0), y).problems["bayes"]


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["LogLogistic", "GenExtreme", "GenPareto"])
def test_pymcs_functions_work_on_a_family_that_it_lacks(name):
    specimen = SCALAR[name]
    fit = specimen.model(name, priors=True).fit(specimen.data(), estimators="map")
    [y] = pm.do(fit.pymc_model, dict(zip(fit.map, map(float, specimen.truth), strict=True))).observed_RVs
    frozen, options = specimen.scipy(*specimen.truth), {"mode": "FAST_COMPILE"}
    assert_allclose(pm.logcdf(y, 2.0).eval(**options), frozen.logcdf(2))
    assert_allclose(pm.icdf(y, 0.9).eval(**options), frozen.ppf(0.9))
    assert stats.kstest(pm.draw(y, 50, random_seed=1).ravel(), frozen.cdf).pvalue > 1e-4


def test_the_families_that_pymc_has_are_still_priors():
    assert be.Normal(mu=be.Gumbel(0, 1)) == be.Normal(mu="Gumbel(0, 1)")
    assert be.Normal(mu=be.Cauchy(0, 1), sigma=be.Pareto(3, 1)) == be.Normal("Cauchy(0, 1)", "Pareto(3, 1)")


def test_map_is_the_higher_peak_when_find_map_ends_on_the_lower():
    def minus_logp(x):
        priors = stats.gamma(2, scale=4.5).logpdf(x[0]) + stats.invgamma(5, scale=1.5).logpdf(x[1])
        return -priors - stats.weibull_min(x[0], scale=x[1]).logpdf(0.955)

    peaks = [
        optimize.minimize(minus_logp, start, method="Nelder-Mead", tol=1e-10)
        for start in ([1, 0.35], [8, 0.9])
    ]
    fit = be.Weibull(f"Gamma(2, {1 / 4.5})", "InverseGamma(5, 1.5)").fit([0.955], estimators="map")
    assert peaks[1].fun < peaks[0].fun
    assert_allclose([fit.map["alpha"], fit.map["beta"]], peaks[1].x, rtol=1e-5)
