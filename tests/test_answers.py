"""The population's quantiles, survival, hazard and mean; functions of groups; limits for ML predictions."""

import io
import json

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from specimens import SPECIMENS, X

import bayesest as be
from bayesest.cli.main import main

pytestmark = pytest.mark.usefixtures("newton_alone")
CUTOFF = stats.chi2.ppf(0.95, 1)
LIMITS = ["ml_lb", "ml_ub"]
LIVES = np.array([2.0, 5, 9, 14, 20, 11, 7])
TRIAL = pd.read_csv("examples/data/gehan.csv")
VECTORS = {"Categorical", "Multinomial", "MvNormal", "OrderedLogistic"}
QUICK = {"Poisson", "Weibull"}


def crossings(drop, centre, lower, upper):
    """Where twice the drop in a profile log-likelihood reaches the cutoff."""
    return [optimize.brentq(lambda v: drop(v) - CUTOFF, centre, end, xtol=1e-12) for end in (lower, upper)]


def least(function, lower, upper):
    return optimize.minimize_scalar(function, bounds=(lower, upper), options={"xatol": 1e-10}).fun


def _cut_at_pi(frozen, levels):
    return (frozen.ppf((levels + frozen.centred.cdf(-np.pi)) % 1) + np.pi) % (2 * np.pi) - np.pi


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in QUICK else pytest.mark.thorough)
        for name in SPECIMENS
        if name not in VECTORS
    ],
)
def test_answers_are_scipys_at_the_estimate_and_within_their_limits(name):
    specimen = SPECIMENS[name]
    fit = specimen.model(name).fit(specimen.data(), estimators="ml")
    frozen, row = specimen.scipy(*fit.summary()["ml"]), 3 * ("formula" in specimen.options)
    new, levels = {"x": X[[row]]} if row else None, np.array([[1e-6], [0.1], [0.6], [0.99]])
    # A VonMises's answers order the angles from -pi, and SciPy's from half a turn before the mean.
    quantiles = frozen.ppf(levels) if name != "VonMises" else _cut_at_pi(frozen, levels)
    x = quantiles[1:, [row]]
    density = np.exp(frozen.logpmf(x) if hasattr(frozen, "logpmf") else frozen.logpdf(x))
    at_risk = frozen.sf(x) + density * (fit.model.discrete | (fit.model.atom & (x == 0)))
    answers = [
        (fit.quantile(levels[:, 0], new), quantiles),
        (fit.survival(x[:, 0], new), frozen.sf(x)),
        (fit.hazard(x[:, 0], new), density / at_risk),
    ]
    for table, expected in answers + (
        [] if name == "Cauchy" else [(fit.mean(new), np.atleast_2d(frozen.mean()))]
    ):
        assert_allclose(table["ml"], expected[:, row], rtol=1e-9)
        assert ((table["ml_lb"] <= table["ml"]) & (table["ml"] <= table["ml_ub"])).all()


@settings(max_examples=5, deadline=None, derandomize=True)
@given(tail=st.floats(-200, -0.4), upper=st.booleans(), scale=st.floats(-6, 6))
def test_quantiles_keep_their_digits_with_and_without_pymcs_formula(tail, upper, scale):
    q = 1 - 10 ** max(tail, -15) if upper else 10**tail
    fit = be.Weibull(alpha=1.5).fit(LIVES * 10**scale, estimators="ml")
    expected = stats.weibull_min(1.5, scale=fit.ml["beta"]).ppf(q)
    assert_allclose(fit.quantile(q)["ml"], expected, rtol=1e-12)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bayesest.builder.inverse_cdf.inverse_cdf", lambda _, __, level: level * np.nan)
        assert_allclose(fit.quantile(q)["ml"], expected, rtol=1e-12)


def test_a_b10_life_has_profile_limits():
    def deviance(alpha, beta):
        return -2 * stats.weibull_min.logpdf(LIVES, alpha, scale=beta).sum()

    def drop(life):
        return least(lambda a: deviance(a, life / (-np.log(0.9)) ** (1 / a)), 0.2, 8) - deviance(**fit.ml)

    fit = be.Weibull().fit(LIVES, estimators="ml")
    row = fit.quantile(0.1).loc[0.1]
    assert_allclose(row[LIMITS], crossings(drop, row["ml"], 0.1, 12), rtol=1e-6)


def test_the_posterior_of_an_exponentials_answers():
    fit, rate = be.Exponential().fit(LIVES, random_seed=1), stats.gamma(8, scale=1 / LIVES.sum())
    row = fit.survival(10).loc[10]
    assert row["bayes"] == pytest.approx((1 + 10 / LIVES.sum()) ** -8, rel=1e-3)
    assert_allclose(row[["bayes_lb", "bayes_ub"]], np.exp(-10 * rate.isf([0.025, 0.975])), rtol=1e-2)
    assert fit.mean().loc["mean", "ml_se"] == pytest.approx(LIVES.mean() / 7**0.5)
    assert list(fit.mean()) == list(fit.derive(rate=lambda lam: lam))


def test_an_infinite_mean_is_nan_and_predict_points_to_the_populations():
    fit = be.LogNormal().fit(LIVES, random_seed=1)
    with pytest.warns(be.EstimateWarning, match=r"fit\.mean\(\)"):
        fit.predict()
    with pytest.warns(be.EstimateWarning, match="no finite mean"):
        row = fit.mean().loc["mean"]
    assert np.isnan(row["bayes"]) and row["bayes_lb"] < row["median"] < row["bayes_ub"] < np.inf


def test_a_counts_limits_are_the_extremes_over_the_region():
    fit, levels = be.Binomial(n=[10, 30]).fit([3, 7], estimators="ml"), np.array([0.05, 0.5, 0.99])
    table, ends = fit.quantile(levels, [20, 500]), fit.summary().loc["p", LIMITS].to_numpy(float)
    assert table.index.names == ["q", "n"] and table["ml_se"].isna().all()
    expected = stats.binom.ppf(levels[:, None, None], [[20], [500]], ends)
    assert_allclose(table[LIMITS], expected.reshape(-1, 2))


def test_a_counts_far_tail():
    fit, poisson = be.Poisson().fit([3, 5], estimators="ml"), stats.poisson(4)
    assert_allclose(fit.survival(60)["ml"], poisson.sf(60), rtol=1e-10)
    assert_allclose(fit.hazard(60)["ml"], poisson.pmf(60) / poisson.sf(59), rtol=1e-10)


def test_estimates_at_the_end_of_a_domain():
    zeros, most = be.Poisson().fit([0] * 4, estimators="ml"), CUTOFF / 8
    assert_allclose(zeros.survival(0)[["ml", *LIMITS]], [[0, 0, -np.expm1(-most)]], rtol=1e-6, atol=1e-30)
    assert_allclose(zeros.quantile(0.99)[["ml", *LIMITS]], [[0, 0, stats.poisson.ppf(0.99, most)]])
    unfailed = be.Exponential().fit([2, 3], censored=[True, True], estimators="ml")
    assert_allclose(unfailed.survival(1)[["ml", *LIMITS]], [[1, np.exp(-CUTOFF / 10), 1]], rtol=1e-6)
    assert_allclose(unfailed.hazard(1)[["ml", *LIMITS]], [[0, 0, CUTOFF / 10]], rtol=1e-6, atol=1e-30)


@pytest.mark.thorough
def test_a_limit_may_leave_an_infinite_estimate():
    y = np.array([3, 4, 5, 4, 3, 5, 4, 2, 6, 4])
    fit = be.NegativeBinomial().fit(y, estimators="ml")
    mu, alpha = np.meshgrid(np.linspace(2.5, 6, 200), 1 / np.linspace(1e-7, 0.5, 200))
    grid = stats.nbinom(alpha[..., None], (alpha / (alpha + mu))[..., None])
    kept = 2 * (stats.poisson.logpmf(y, 4).sum() - grid.logpmf(y).sum(-1)) <= CUTOFF
    shares = grid.sf(12)[kept]
    assert fit.ml["alpha"] == np.inf
    assert_allclose(
        fit.survival(12)[["ml", *LIMITS]], [[stats.poisson.sf(12, 4), shares.min(), shares.max()]], rtol=0.05
    )


@pytest.mark.thorough
def test_rows_keep_their_labels_and_a_loaded_fit_answers_alike(tmp_path):
    fit = be.LinearRegression("y ~ x").fit({"x": np.arange(7), "y": LIVES}, random_seed=1)
    new = pd.DataFrame({"x": [5, 1, 5]}, ["c", "a", "b"])
    table = fit.quantile([0.9, 0.5], new)
    assert list(table.index) == [(q, row) for q in (0.9, 0.5) for row in "cab"]
    assert_allclose(table.loc[0.5, LIMITS], fit.predict(new, "ml")[["mean_lb", "mean_ub"]], rtol=1e-6)
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(be.load(tmp_path / "fit.nc").quantile([0.9, 0.5], new), table)


@pytest.mark.thorough
def test_a_line_far_from_zero_has_a_posterior_mean_at_every_row():
    longley = sm.datasets.longley.load_pandas().data
    table = be.LinearRegression("TOTEMP ~ .").fit(longley, random_seed=1).mean()
    assert (abs(table["bayes"] - table["ml"]) < 4 * table["mcse_mean"]).all()


@pytest.mark.thorough
def test_a_skewed_survival_has_a_posterior_mean():
    fit = be.LinearRegression("y ~ x").fit({"x": np.arange(7), "y": LIVES}, random_seed=1)
    new = {"x": [-10, 0, 3], "y": [30, 30, 30]}
    table = fit.survival(30, new)
    assert (abs(table["bayes"] - (1 - fit.cdf(new))) < 4 * table["mcse_mean"]).all()


def test_bad_questions():
    fit = be.Exponential().fit(LIVES, estimators="ml")
    for bad in (0, 1, 10, "0.1", [], [[0.1]], np.nan, None, True):
        with pytest.raises(be.ModelError, match="quantile takes"):
            fit.quantile(bad)
    shares = be.Categorical().fit(list("abbb"), estimators="ml")
    assert shares.mean()["ml"].to_dict() == {"a": 0.25, "b": 0.75}
    with pytest.raises(be.ModelError, match="not single numbers"):
        shares.survival(1)


@pytest.mark.thorough
def test_your_own_model_has_limits_for_its_mean_but_no_answers():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), 2, observed=LIVES)
    fit = be.from_pymc(model).fit(estimators="ml")
    expected = stats.norm.interval(0.95, LIVES.mean(), 2 / 7**0.5)
    assert_allclose(fit.predict(estimator="ml").loc[0, ["mean_lb", "mean_ub"]], expected, rtol=1e-6)
    with pytest.raises(be.ModelError, match="derive"):
        fit.mean()


def test_least_squares_predictions_have_t_limits():
    data, columns = {"x": np.arange(7.0), "y": LIVES}, ["mean_lb", "mean_ub", "lb", "ub"]
    expected = sm.OLS(LIVES, sm.add_constant(data["x"])).fit().get_prediction().summary_frame().iloc[:, 2:]
    for model in (
        be.LinearRegression("y ~ x"),
        be.NonlinearRegression("y ~ a + x / b", start={"a": 1, "b": 1}),
    ):
        fit = model.fit(data, estimators=["ml", "map"])
        assert_allclose(fit.predict(estimator="ml")[columns], expected, rtol=1e-6)
        assert fit.predict(estimator="map")[columns[:2]].isna().all(axis=None)


@pytest.mark.parametrize(("size", "intercept", "error"), [(25, 0, 1e-4), (4000, -5, 5e-3)])
def test_a_logistic_curve_has_profile_limits(size, intercept, error):
    rng, family = np.random.default_rng(0), sm.families.Binomial()
    x = rng.normal(size=(size, 2))
    y = rng.binomial(1, special.expit(intercept + x[:, 0]))
    fit = be.LogisticRegression("y ~ a + b").fit({"a": x[:, 0], "b": x[:, 1], "y": y}, estimators="ml")
    found = special.logit(fit.predict(estimator="ml").loc[7, ["mean_lb", "mean_ub"]])
    whole = sm.GLM(y, sm.add_constant(x - x[7]), family).fit()
    centre, se = whole.params[0], whole.bse[0]

    def drop(eta):
        return 2 * (whole.llf - sm.GLM(y, x - x[7], family, offset=np.full(size, eta)).fit().llf)

    assert_allclose(found, crossings(drop, centre, centre - 3 * se, centre + 3 * se), atol=error * se, rtol=0)


def test_a_hazard_ratio_between_two_arms():
    data = TRIAL.replace({"6-MP": "treated"})
    arms = be.Exponential().fit_groups(data, by="arm", column="weeks", censored="censored", random_seed=1)
    row = arms.derive(ratio=lambda treated, placebo: treated["lam"] / placebo["lam"]).loc["ratio"]
    events, weeks = np.array([9, 21]), np.array([359, 182])

    def deviance(ratio):  # Given their total, the events are binomial.
        return -2 * stats.binom.logpmf(9, 30, ratio * 359 / (ratio * 359 + 182))

    ml = np.divide(*events / weeks)
    expected = [
        ml,
        ml * (1 / events).sum() ** 0.5,
        *crossings(lambda r: deviance(r) - deviance(ml), ml, 0.01, 2),
    ]
    assert_allclose(row[["ml", "ml_se", *LIMITS]], expected, rtol=1e-6)
    posterior = stats.betaprime(10, 22, scale=182 / 359)
    assert row["bayes"] == pytest.approx(posterior.mean(), abs=4 * row["mcse_mean"])
    found = arms.prob(lambda fits: fits["treated"]["lam"] < 0.25 * fits["placebo"]["lam"])
    assert found == pytest.approx(posterior.cdf(0.25), abs=4 * 0.5 / 4000**0.5)


def test_functions_of_groups():
    data = {"g": [1, 1, 2, 2, 3, 3], "y": [1.0, 2, 4, 7, 0, 1]}
    groups = be.Normal(sigma=2).fit_groups(data, by="g", random_seed=1)
    row = groups.derive(d=lambda fits: (fits[2]["mu"] - fits[1]["mu"]) / fits[3]["sigma"]).loc["d"]
    assert_allclose(row[LIMITS], stats.norm.interval(0.95, 2, 1), rtol=1e-6)
    with pytest.warns(be.EstimateWarning, match="no finite mean"):
        row = groups.derive(ratio=lambda fits: fits[2]["mu"] / fits[3]["mu"]).loc["ratio"]
    assert np.isnan(row["bayes"]) and list(row[LIMITS]) == [-np.inf, np.inf]
    # The third group is read only at some of the draws.
    found = groups.prob(lambda fits: fits[1]["mu"] > 1.4 or fits[3]["mu"] > 0.5)
    assert found == pytest.approx(1 - stats.norm.cdf(-0.1 / 2**0.5) / 2, abs=4 * 0.5 / 4000**0.5)
    for bad in (lambda other: 1, lambda fits: fits[4], lambda fits: fits[1]["lam"], lambda fits: 1, 3):
        with pytest.raises(be.ModelError):
            groups.derive(bad=bad)


def test_the_command_line(capsys):
    def run(*more):
        main(
            [
                "fit",
                "examples/data/gehan.csv",
                "Exponential()",
                "--column",
                "weeks",
                "--estimators",
                "ml",
                *more,
            ]
        )
        return capsys.readouterr().out

    mean = TRIAL["weeks"].mean()
    rows = json.loads(run("--quantile", "0.1", "--quantile", "0.5", "--hazard", "3", "--format", "json"))[
        "table"
    ]
    assert {row["parameter"]: row["ml"] for row in rows[1:]} == pytest.approx(
        {"quantile(0.1)": -mean * np.log(0.9), "quantile(0.5)": mean * np.log(2), "hazard(3)": 1 / mean}
    )
    table = pd.read_csv(io.StringIO(run("--mean", "--by", "arm", "--format", "csv")), index_col=[0, 1])
    assert table.loc[("placebo", "mean"), "ml"] == pytest.approx(182 / 21)
    assert f"survival(10)  {np.exp(-10 / mean):.3f}  " in run("--survival", "10")


def test_many_limits_leave_a_wall_along_a_ridge():
    y = np.array([0, 1, 1, 1, 1, 2])
    table = be.ZeroInflatedPoisson().fit(y, estimators="ml").survival(np.arange(-34, 7))
    top = stats.poisson.logpmf(y, y.mean()).sum()

    def upper_limit(psi):
        drop = lambda mu: 2 * (top - np.log(psi * stats.poisson.pmf(y, mu) + (1 - psi) * (y == 0)).sum())  # noqa: E731
        return psi * stats.poisson.sf(6, optimize.brentq(lambda mu: drop(mu) - CUTOFF, 1, 9))

    assert_allclose(table.loc[6, "ml_ub"], -least(lambda psi: -upper_limit(psi), 0.8, 1), rtol=1e-4)


@pytest.mark.parametrize("alpha", [1.1, 1.6])
def test_a_mean_that_may_be_infinite_keeps_its_limits_and_median(alpha):
    y = stats.pareto.rvs(alpha, size=40, random_state=0)
    n, total = len(y), np.log(y).sum()
    with pytest.warns(be.EstimateWarning, match="no finite mean"):
        row = be.Pareto(m=1).fit_groups({"y": y, "g": [0] * n}, by="g", random_seed=1)[0].mean().loc["mean"]
    drop = lambda a: 2 * (n * np.log(n / total / a) - n + a * total)  # noqa: E731
    lower, upper = crossings(drop, n / total, 0.1, 9)
    assert_allclose(
        1 - 1 / row[["ml", *LIMITS]].astype(float), np.minimum([total / n, 1 / upper, 1 / lower], 1)
    )
    shapes = stats.gamma(n + 1, scale=1 / total).ppf([0.975, 0.5, 0.025])
    drawn = row[["bayes_lb", "median", "bayes_ub"]].astype(float)
    assert_allclose(1 - 1 / drawn, np.minimum(1 / shapes, 1), atol=0.02)


@pytest.mark.thorough
def test_limits_of_a_truncated_lognormal_that_could_be_a_pareto():
    y = 10 * np.exp(stats.gamma.ppf((np.arange(60) + 0.5) / 60, 1.15, scale=0.5))
    fit = be.LogNormal().fit(y, truncated=(10, None), estimators="ml")
    pareto = stats.pareto.logpdf(y, 1 / np.log(y / 10).mean(), scale=10).sum()
    assert 0 < 2 * (fit.loglik() - pareto) < CUTOFF
    limits = fit.summary()[LIMITS]
    assert limits.loc["mu", "ml_lb"] == -np.inf and limits.loc["sigma", "ml_ub"] == np.inf
    assert_allclose(fit.quantile(0.5)[LIMITS], [np.exp(limits.loc["mu"])], rtol=1e-4)
    with pytest.warns(
        be.EstimateWarning, match="limit"
    ):  # Along that ridge this tends to the Pareto's shape.
        shape = fit.derive(shape=lambda mu, sigma: (np.log(10) - mu) / sigma**2)
    assert shape["ml_ub"].item() != np.inf


def test_a_limit_at_which_the_search_stalls():
    y = np.repeat(np.arange(10), [1, 0, 7, 5, 10, 9, 3, 2, 2, 1])
    found = be.ZeroInflatedNegativeBinomial().fit(y, estimators="ml").survival(0)
    # The share above zero is nearly a binomial's.
    drop = lambda p: 2 * (stats.binom.logpmf(39, 40, 39 / 40) - stats.binom.logpmf(39, 40, p))  # noqa: E731
    assert_allclose(found["ml_lb"], crossings(drop, 39 / 40, 0.5, 1 - 1e-9)[0], rtol=1e-4)


def test_a_limit_far_out_is_printed_with_few_digits():
    fit = be.Weibull().fit([300, 800, 1000], censored=[0, 0, 1], weights=[1, 1, 5000], estimators="ml")
    assert f"{fit.summary().loc['beta', 'ml_ub']:.4g}]" in str(fit)


def test_rows_that_are_all_but_certain_do_not_spoil_leave_one_out():
    data = {"y": [*LIVES, *LIVES + 1, *LIVES + 2, 0.01], "censored": [0] * 21 + [1], "g": [0] * 22}
    options = {"by": "g", "column": "y", "censored": "censored", "random_seed": 1}
    fits = [model.fit_groups(data, **options)[0] for model in (be.LogNormal(), be.Weibull())]
    assert be.compare_models(fits).table["pareto_k"].max() < 1
