"""What a fit with formulas can do: covariance, ratios, nested tests, residuals, checks and figures."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import bayesest as be

pytestmark = pytest.mark.usefixtures("newton_alone")
ML = {"estimators": "ml", "random_seed": 1}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(4)
    x, z = rng.normal(size=(2, 90))
    life, stop = np.exp(1 + 0.5 * x) * rng.weibull(1.5, 90), rng.uniform(1, 9, 90)
    columns = {"x": x, "z": z, "site": rng.choice(list("abc"), 90), "se": rng.uniform(0.5, 2, 90)}
    columns |= {"life": life, "time": np.minimum(life, stop), "alive": life > stop}
    columns |= {"y": x + np.exp(0.3 * z) * rng.normal(size=90), "yes": 1 * (x > rng.logistic(size=90))}
    columns["count"] = rng.poisson(np.exp(1 + 0.4 * x) * rng.gamma(3, 1 / 3, 90))
    columns["grade"] = np.digitize(x + rng.logistic(size=90), [-1, 0, 1])
    return pd.DataFrame(columns, index=range(100, 190))


def test_the_covariance_is_that_of_statsmodels_and_is_saved(data, tmp_path):
    line, logit = (model.fit(data, **ML) for model in (be.Normal("y ~ x + z"), be.Bernoulli("yes ~ x + z")))
    assert_allclose(line.ml_cov.iloc[:3, :3], smf.ols("y ~ x + z", data).fit().cov_params(), rtol=1e-8)
    assert_allclose(logit.ml_cov, smf.logit("yes ~ x + z", data).fit(disp=0).cov_params(), rtol=1e-4)
    assert list(line.ml_cov.index) == list(line.ml_cov.columns) == list(line.summary().index)
    logit.save(tmp_path / "fit.nc")
    for again in (be.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(logit))):
        pd.testing.assert_frame_equal(again.ml_cov, logit.ml_cov)


@pytest.mark.thorough
def test_the_covariance_of_shares_and_beside_a_candidate(data):
    p = np.array([0.2, 0.3, 0.5])
    shares = be.Categorical().fit(list("aabbbccccc"), **ML)
    assert_allclose(shares.ml_cov, (np.diag(p) - np.outer(p, p)) / 10, rtol=1e-4)
    fit = be.Normal("y ~ x", sigma="OneOf([1, 5])").fit(data, **ML)
    design = sm.add_constant(data["x"]).to_numpy()
    assert_allclose(fit.ml_cov.iloc[:2, :2], np.linalg.inv(design.T @ design), rtol=1e-6)


def test_ratios_leave_out_the_baseline_and_carry_the_limits(data):
    fit = be.Poisson("count ~ x + site").fit(data, **ML)
    table, columns = fit.ratios().loc["rate ratio"], ["ml_lb", "ml_ub"]
    reference = np.exp(smf.poisson("count ~ x + site", data).fit(disp=0).params.drop("Intercept"))
    assert_allclose(table["ml"][reference.index], reference, rtol=1e-6)
    assert_allclose(table[columns], np.exp(fit.summary()[columns].iloc[1:]))
    assert "rate ratio" in str(fit) and "log(mu) ~ x + site" in str(fit)
    assert be.Poisson("count ~ 0 + site + x").fit(data, **ML).ratios().index.tolist() == [("rate ratio", "x")]
    with pytest.raises(be.ModelError, match="ratio"):
        be.Normal("y ~ x").fit(data, **ML).ratios()


def test_a_weibull_hazard_ratio_is_a_poisson_rate_ratio_at_its_shape(data):
    fit = be.Weibull("time ~ x").fit(data, censored="alive", **ML)
    assert "alpha (shape)" in str(fit) and fit.summary().index[-1] == "alpha"
    design, row = sm.add_constant(data["x"]), fit.ratios().loc["hazard ratio", "x"]
    events = sm.Poisson(1 - data["alive"], design, exposure=data["time"] ** fit.ml["alpha"]).fit(disp=0)
    assert_allclose(row["ml"], np.exp(events.params["x"]), rtol=1e-5)
    assert_allclose(np.log(row[["ml_lb", "ml_ub"]]), events.conf_int().loc["x"], atol=0.1)


@pytest.mark.thorough
def test_a_posterior_mean_rate_ratio_is_that_of_two_gammas():
    frame = {"arm": [0, 1], "cases": [30, 45]}
    row = be.Poisson("cases ~ arm").fit(frame, random_seed=1).ratios().iloc[0]
    assert abs(row["bayes"] - 45 / 29) < 4 * row["mcse_mean"]


def lr_test(small, large, data, **options):
    result = be.compare_models({"small": small, "large": large}, data, **ML, **options)
    return result.table.loc["large", ["lr", "lr_df", "lr_p"]].to_numpy(float)


@pytest.mark.thorough
def test_likelihood_ratios_are_those_of_statsmodels(data):
    poisson, spread = (f("count ~ x", data).fit(disp=0).llf for f in (smf.poisson, smf.negativebinomial))
    lr = 2 * (spread - poisson)
    found = lr_test("Poisson('count ~ x')", "NegativeBinomial('count ~ x')", data)
    assert_allclose(found, [lr, 1, stats.chi2.sf(lr, 1) / 2], rtol=1e-4)
    ordered = OrderedModel(data["grade"], data[["x"]], distr="logit").fit(method="newton", disp=0)
    found = lr_test("OrderedLogistic()", "OrderedLogistic('grade ~ x')", data, column="grade")
    assert_allclose(found, [ordered.llr, 1, ordered.llr_pvalue], rtol=1e-4)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("small", "large", "column", "df"),
    [
        ("LinearRegression('y ~ x')", "Normal('y ~ x', sigma='~ z')", "y", 1),
        ("Normal('y ~ x', variance='~ z')", "Normal('y ~ x + z', sigma='~ z + x')", "y", 2),
        ("Normal('y ~ x', sigma='~ z')", "Normal('y ~ x + z', sigma='~ x')", "y", None),
        ("Normal(sigma=Column('se'))", "Normal('y ~ x', sigma=Column('se'))", "y", 1),
        ("Normal(sigma=Column('se'))", "Normal('y ~ x', sigma='~ offset(log(se))')", "y", 2),
        ("Normal(sigma=Column('se'))", "Normal('y ~ x')", "y", None),
        ("Normal(mu=1)", "Normal('y ~ 0 + x + z')", "y", None),
        ("Gamma()", "Gamma('life ~ x')", "life", 1),
        ("Gamma('life ~ 1', alpha=2)", "Gamma()", "life", 1),
        ("Exponential('life ~ x')", "Gamma('life ~ x')", "life", 1),
        ("Exponential('life ~ x + offset(z)')", "Weibull('life ~ x + offset(-z)')", "life", 1),
        ("Exponential('life ~ x + offset(z)')", "Weibull('life ~ x + offset(z)')", "life", None),
        ("Exponential()", "Weibull('life ~ x', alpha='~ z')", "life", 3),
        ("Bernoulli()", "Bernoulli('yes ~ x', link='probit')", "yes", 1),
        ("Bernoulli('yes ~ x')", "Bernoulli('yes ~ x + z', link='probit')", "yes", None),
        ("OrderedLogistic('grade ~ I(x + 3)')", "OrderedLogistic('grade ~ x + z')", "grade", 1),
        ("Poisson('count ~ x')", "ZeroInflatedPoisson('count ~ x')", "count", 1),
    ],
)
def test_which_regressions_are_nested(data, small, large, column, df):
    assert_allclose(lr_test(small, large, data, column=column)[1], df or np.nan)


@pytest.mark.thorough
def test_no_p_value_where_the_null_leaves_terms_without_effect(data):
    lr, df, p = lr_test("Poisson('count ~ x')", "NegativeBinomial('count ~ x', alpha='~ z')", data)
    assert lr > 0 and df == 2 and np.isnan(p)


@pytest.mark.thorough
def test_cross_validation_scores_a_censored_row_by_its_probability():
    frame = pd.DataFrame({"t": [2.0, 3, 5, 8, 13, 21], "alive": [False, True] * 3})
    rates = (3 - ~frame["alive"]) / (frame["t"].sum() - frame["t"])
    expected = (rates * frame["t"] - ~frame["alive"] * np.log(rates)).mean()
    result = be.cross_validate([be.Exponential("t ~ 1")], frame, cv=6, censored="alive", random_seed=1)
    assert_allclose(result.table["error"], expected, rtol=1e-6)


def test_quantile_residuals_are_exact_for_exact_rows_and_within_the_tail_for_censored_ones(data):
    fit = be.Weibull("time ~ x").fit(data, censored="alive", **ML)
    life = stats.weibull_min(
        fit.ml["alpha"], scale=np.exp(sm.add_constant(data["x"]) @ fit.ml["coef"].values)
    )
    found, at_time, alive = fit.residuals(), special.ndtri(life.cdf(data["time"])), data["alive"]
    assert found.index.equals(data.index) and found.equals(fit.residuals())
    assert_allclose(found[~alive], at_time[~alive], rtol=1e-9)
    assert (found > at_time)[alive].all()
    with pytest.warns(UserWarning, match="censored"):
        assert fit.residuals("response").isna().equals(alive)


def test_the_residuals_of_counts(data):
    fit, reference = be.Poisson("count ~ x").fit(data, **ML), smf.poisson("count ~ x", data).fit(disp=0)
    assert_allclose(fit.residuals("pearson"), reference.resid_pearson, atol=1e-6)
    assert_allclose(fit.residuals(kind="response"), reference.resid_response, atol=1e-6)
    lower, upper = (stats.poisson.cdf(data["count"] - step, reference.predict()) for step in (1, 0))
    assert stats.kstest((special.ndtr(fit.residuals()) - lower) / (upper - lower), "uniform").pvalue > 0.001


@pytest.mark.thorough
def test_residuals_in_a_far_truncated_tail_and_under_the_posterior():
    y = np.array([1000.5, 1001, 1004.5])
    found = be.Exponential().fit(y, truncated=(1000, None), **ML).residuals()
    assert_allclose(found, special.ndtri(stats.expon(1000, 2).cdf(y)))
    fit = be.Exponential().fit(y - 1000, random_seed=1)
    found = special.ndtr(fit.residuals(estimator="bayes"))
    assert_allclose(found, stats.lomax(4, scale=6).cdf(y - 1000), atol=0.01)


def test_a_category_has_no_residual():
    with pytest.raises(be.ModelError, match="no quantile residuals"):
        be.Categorical().fit(list("aab"), **ML).residuals()


def test_an_ordinal_regression_answers_for_each_level(data):
    fit = be.OrderedLogistic("grade ~ x").fit(data.assign(grade=data["grade"] + 1), **ML)
    new = pd.DataFrame({"x": [-1.0, 2.0]}, ["low", "high"])
    shares = OrderedModel(data["grade"], data[["x"]], distr="logit").fit(method="newton", disp=0).predict(new)
    table = fit.predict(new, "ml")
    assert_allclose(table["mean"].unstack().loc[new.index], shares, atol=1e-5)
    assert (table["mean_lb"] < table["mean"]).all() and (table["mean"] < table["mean_ub"]).all()
    assert_allclose(fit.survival(2, new)["ml"], shares[2] + shares[3], atol=1e-5)
    assert_allclose(fit.hazard(3, new)["ml"], shares[2] / (shares[2] + shares[3]), atol=1e-5)


def test_censored_lifetimes_are_marked_under_their_median(data):
    fit = be.Weibull("time ~ x").fit(data, censored="alive", **ML)
    lines = {line.get_label(): line.get_data() for line in fit.plot().axes[0].lines}
    (x, median), (intercept, slope) = lines["ML"], fit.ml["coef"]
    assert_allclose(median, stats.weibull_min(fit.ml["alpha"], scale=np.exp(intercept + slope * x)).median())
    assert_allclose(lines["at least"][1], data["time"][data["alive"]])


def lifetimes(rng, n, curve=0.0, spread=0.0, noise=None):
    x, stop = rng.uniform(-1, 1, n), rng.uniform(0, 5, n)
    life = np.exp(x + curve * x**2) * (rng.weibull(2 * np.exp(spread * x)) if noise is None else noise)
    return pd.DataFrame({"x": x, "t": np.minimum(life, stop), "alive": life > stop})


@pytest.mark.parametrize("n", [600, pytest.param(8000, marks=pytest.mark.thorough)])
def test_a_check_names_the_fault_of_a_censored_regression(n):
    rng = np.random.default_rng(1)
    faults = {"shape of the curve": {"curve": 0.8}, "constant spread": {"spread": 0.7}}
    faults["normality"] = {"noise": rng.lognormal(0, 0.7, n)}
    for name, fault in faults.items():
        fit = be.Weibull("t ~ x").fit(lifetimes(rng, n, **fault), censored="alive", **ML)
        assert name in fit.check().verdict


@pytest.mark.thorough
@pytest.mark.parametrize("n", [40, 6000])
def test_the_check_of_a_censored_regression_holds_its_level(n):
    """At a level of 5%, more than 5 failures in 20 have a chance below 1e-3."""
    rng, model = np.random.default_rng(2), be.Weibull("t ~ x")
    fits = [model.fit(lifetimes(rng, n), censored="alive", estimators="ml", random_seed=i) for i in range(20)]
    assert sum(not fit.check().passed for fit in fits) <= 5


@pytest.mark.thorough
def test_a_table_of_a_million_levels_is_checked_from_its_frequencies():
    rng, model = np.random.default_rng(3), be.OrderedLogistic("y ~ x")
    table = pd.DataFrame({"x": np.repeat(np.arange(4), 3), "y": np.tile(np.arange(3), 4)})
    for bend in (0, 0.05):
        eta = np.arange(4)[:, None] + bend * np.arange(4)[:, None] ** 2
        counts = rng.multinomial(250_000, np.diff(special.expit([-np.inf, 1, 2, np.inf] - eta)))
        assert (model.fit(table, weights=counts.ravel(), **ML).check().p_value > 1e-3) == (not bend)


@pytest.mark.parametrize(
    "prior", [{"prior": "NormalInverseGamma(0, 1, 2, 2)"}, {"coef": "MvNormal([0, 0], [[1, 0], [0, 1]])"}]
)
def test_a_prior_on_all_coefficients_together_leaves_the_t_limits_of_the_mean_alone(prior):
    data = {"x": [0, 1, 2, 3, 4], "y": [1.1, 2.4, 5.2, 6.1, 9.0]}
    line = stats.linregress(data["x"], data["y"])
    found = be.LinearRegression("y ~ x", **prior).fit(data, estimators="ml").mean({"x": [0]})
    expected = stats.t.interval(0.95, 3, line.intercept, line.intercept_stderr)
    assert_allclose(found[["ml_lb", "ml_ub"]].iloc[0], expected, rtol=1e-6)
