"""Regression, against statsmodels, scikit-learn and known answers."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso
from specimens import Z, fit_lacking

import bayesest as be

LINE = {"x": np.arange(5), "y": np.array([1.1, 2.9, 5.2, 6.8, 9.0])}
QUASI = {"x": [0] * 6 + [1] * 4, "y": [0] * 4 + [1] * 6}
SEPARATED = {"x": [-2, -1, -0.5, 0.5, 1, 2], "z": [1, 0, 2, 2, 0, 1], "y": [0, 0, 0, 1, 1, 1]}
MODES = {"estimators": ["ml", "map"]}
ANES = sm.datasets.anes96.load_pandas().data
RANDHIE = sm.datasets.randhie.load_pandas().data[:3000]


def assert_like(table, result):
    assert_allclose(table[["ml", "ml_se"]].T, [result.params, result.bse], rtol=1e-5)
    assert_allclose(table["ml"], result.params, rtol=1e-8)
    if isinstance(model := result.model, sm.OLS):
        assert_allclose(table[["ml_lb", "ml_ub"]], result.conf_int(), rtol=1e-4)
        return
    family = sm.families.Binomial() if isinstance(model, sm.Logit) else sm.families.Poisson()
    for i, limits in enumerate(table[["ml_lb", "ml_ub"]].to_numpy()):
        for limit in limits:
            offset = getattr(model, "offset", 0) + limit * model.exog[:, i]
            held = sm.GLM(model.endog, np.delete(model.exog, i, axis=1), family, offset=offset).fit()
            assert 2 * (result.llf - held.llf) == pytest.approx(3.841459, abs=1e-5)


def test_linear_matches_statsmodels():
    formula = "popul ~ C(PID) + age + educ + I(age**2) + age:educ"
    fit, result = be.LinearRegression(formula).fit(ANES, random_seed=1), smf.ols(formula, ANES).fit()
    assert_like(fit.summary()[:-1], result)
    assert fit.ml["sigma"] == pytest.approx(np.sqrt(result.ssr / len(ANES)))
    ours, theirs = fit.predict(ANES[:5]), result.get_prediction(ANES[:5]).summary_frame()
    assert_allclose(ours[["mean", "mean_lb", "mean_ub", "lb", "ub"]], theirs.drop(columns="mean_se"), atol=2)


def test_logistic_and_poisson_match_statsmodels():
    formula = "vote ~ selfLR + age + income"
    assert_like(
        be.LogisticRegression(formula).fit(ANES, **MODES).summary(), smf.logit(formula, ANES).fit(disp=0)
    )
    formula, data = "mdvis ~ lncoins + physlm + disea", RANDHIE.assign(t=np.log(RANDHIE["lpi"] + 1))
    result = smf.poisson(formula, data, offset=data["t"]).fit(disp=0)
    assert_like(be.PoissonRegression(formula, offset="t").fit(data, **MODES).summary(), result)


@pytest.mark.thorough
def test_successes_out_of_trials_equal_the_single_outcomes():
    grouped = ANES.groupby("selfLR", as_index=False)["vote"].agg(["sum", "size"])
    fit = be.LogisticRegression("sum ~ selfLR", trials="size").fit(grouped, random_seed=1, progressbar=False)
    assert_like(fit.summary(), smf.logit("vote ~ selfLR", ANES).fit(disp=0))
    assert_allclose(fit.predict(estimator="ml")["mean"].sum(), ANES["vote"].sum())
    assert fit.plot().axes and 0 <= fit.check().p_value <= 1


def test_column_vectors_do_not_broadcast():
    fit = be.LinearRegression("y ~ x").fit(
        {name: v[:, None] for name, v in LINE.items()}, weights=np.ones((5, 1))
    )
    assert_allclose(fit.summary()["ml"], [1.06, 1.97, 0.1349074], atol=1e-7)


@pytest.mark.parametrize(
    "labels", [(False, True), ("no", "yes"), ("alive", "dead"), (1, 2), ("FALSE", "TRUE")]
)
def test_any_two_labels_are_a_response(labels):
    data = {"x": [0] * 4 + [1] * 4, "y": [labels[i] for i in (1, 0, 0, 0, 1, 1, 1, 0)]}
    row = be.LogisticRegression("y ~ x").fit(data, **MODES).summary().loc["coef[x]"]
    assert (row["ml"], row["ml_se"]) == pytest.approx((2.1972246, 1.6329932))


@pytest.mark.filterwarnings("ignore:The predictive distribution has no finite sd")
def test_calendar_years():
    data = {"x": range(2017, 2024), "y": [-2.95, 0.3, 3.35, 5.6, 7.85, 12.3, 22.55]}
    fit = be.LinearRegression("y ~ x + I(x**2) + I(x**3)").fit(data, random_seed=1)
    assert_allclose(fit.ml["coef"], [-2058565835, 3058282, -1514.5, 0.25], rtol=1e-8)
    assert [fit.predict({"x": [2024]}, name)["mean"].item() for name in ("ml", "bayes")] == pytest.approx(
        [37, 37], abs=1e-4
    )
    assert be.LinearRegression("y ~ poly(x, 3)").fit(data).predict({"x": 2024})[
        "mean"
    ].item() == pytest.approx(37)


def test_a_prior_is_on_the_intercept_as_reported():
    model = be.LinearRegression("y ~ x", {"Intercept": "Normal(0, 1)", "x": "Normal(0, 10)"}, 1)
    table = model.fit({"x": [9, 10, 11], "y": [21, 22, 26]}, random_seed=1).summary()
    assert_allclose(table[["ml", "map"]].T, [[-2, 2.5], [-0.0367160, 2.3048955]], atol=1e-7)
    assert_allclose(table["bayes"], table["map"], atol=1e-3)


def test_one_prior_leaves_the_intercept_flat_and_laplace_is_the_lasso():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 12)) + rng.normal(size=(60, 1)) + 3
    frame = pd.DataFrame(x).add_prefix("x").assign(y=5 + x[:, :3] @ [2, -1, 0.5] + rng.normal(size=60))
    fit = be.LinearRegression("y ~ " + " + ".join(frame.columns[:-1]), "Laplace(0, 0.1)", 1).fit(
        frame, **MODES
    )
    lasso = Lasso(1 / (0.1 * 60), tol=1e-14, max_iter=10**6).fit(x, frame["y"])
    assert (lasso.coef_ == 0).sum() > 3
    assert_allclose(fit.map["coef"], [lasso.intercept_, *lasso.coef_], rtol=1e-8)


@pytest.mark.thorough
def test_any_prior_on_any_coefficient():
    coef = {"Intercept": 1, "x": "HalfNormal(2)", "I(x**2)": "Uniform(0.05, 1)"}
    fit = fit_lacking("", be.LinearRegression("y ~ x + I(x**2)", coef, "Exponential(1)"), LINE)
    assert list(fit.map["coef"].index) == ["x", "I(x ** 2)"] and fit.map["coef"].iloc[1] == 0.05
    assert fit.idata.posterior["coef"].min() > 0 and "coef" in fit.pymc_model.named_vars


def test_quasi_separation():
    assert "coef[x]" in fit_lacking("ml map bayes", be.LogisticRegression("y ~ x"), QUASI).problems["ml"]
    model = be.LogisticRegression("y ~ x", dict.fromkeys(["Intercept", "x"], "Normal(0, 2.5)"))
    table = fit_lacking("ml", model, QUASI).summary()
    assert_allclose(table["map"], [-0.3610473, 2.5404305], atol=1e-7)
    assert (np.abs(table["bayes"] - [-0.3555324, 3.0196008]) < Z * table["mcse_mean"]).all()


@pytest.mark.thorough
def test_complete_separation_names_its_column():
    fit = fit_lacking("ml", be.LogisticRegression("y ~ x + z", "Normal(0, 2.5)"), SEPARATED)
    assert "coef[x]" in fit.problems["ml"] and "coef[z]" not in fit.problems["ml"]
    fit_lacking("ml bayes", be.LogisticRegression("y ~ x", "Cauchy(0, 2.5)"), SEPARATED)
    fit_lacking(
        "ml map bayes", be.LogisticRegression("y ~ x", "Normal(0, 1)"), {"x": [1, 2, 3], "y": [1, 1, 1]}
    )


def test_nearly_separated_data_still_have_an_estimate():
    data = pd.DataFrame({"x": [-300, -20, -1, -0.001, 0.001, 1, 20, 300], "y": [0, 0, 0, 1, 0, 1, 1, 1]})
    slope = fit_lacking("", be.LogisticRegression("y ~ x"), data, **MODES).ml["coef"]["x"]
    assert data["x"] @ (data["y"] - 0.5 - np.tanh(slope * data["x"] / 2) / 2) == pytest.approx(0, abs=1e-10)


@pytest.mark.thorough
def test_a_level_with_no_counts():
    data = {"g": list("aabbcc"), "y": [1, 3, 0, 0, 2, 5]}
    assert "g[T.b]" in fit_lacking("ml map bayes", be.PoissonRegression("y ~ g"), data).problems["ml"]
    fit_lacking("ml", be.PoissonRegression("y ~ g", {"g": "Normal(0, 2)"}), data)


@pytest.mark.parametrize("family", [be.LinearRegression, be.PoissonRegression])
@pytest.mark.every(3)
@pytest.mark.thorough
def test_collinear_columns_are_named(family):
    data = pd.DataFrame(
        {"a": np.arange(12) / 7, "c": np.arange(12) % 3, "y": [1, 0, 2, 1, 3, 2, 4, 2, 5, 3, 6, 8]}
    )
    data["b"] = 0.3 * data["a"]
    reason = fit_lacking("ml", family("y ~ a + b + c", "Normal(0, 1)"), data).problems["ml"]
    assert "coef[a], coef[b] are collinear" in reason


def test_too_few_rows_for_a_mean():
    fit_lacking("bayes", be.LinearRegression("y ~ x"), {name: v[:4] for name, v in LINE.items()})
    fit = fit_lacking("bayes", be.LinearRegression("y ~ x"), {"x": [0, 1, 2, 3], "y": [0.1, 0.4, 0.7, 1.0]})
    assert fit.ml["sigma"] == 0 and fit.predict({"x": 5}, "ml")["ub"].item() == pytest.approx(1.6)


def test_mistakes_are_named():
    data = pd.DataFrame({"my x": [1, 2, 3, 4, 5, 7.0], "g": list("ababab"), "y": [1, 3, 2, 5, 4, 9]})
    with pytest.raises(be.ModelError, match=r"slpoe.*Intercept, my x"):
        be.LinearRegression("y ~ `my x`", {"slpoe": "Normal(0, 1)"}).fit(data)
    with pytest.raises(be.DataError, match="Did you mean 'my x'"):
        be.LinearRegression("y ~ myx").fit(data)
    with pytest.raises(be.DataError, match="row 0"):
        be.LinearRegression("y ~ log(`my x` - 1)").fit(data)
    fit = be.LinearRegression("y ~ `my x` + g").fit(data)
    with pytest.raises(be.DataError, match="'c'"):
        fit.predict({"my x": [1], "g": ["c"]})
    with pytest.raises(be.DataError, match="level"):
        be.LinearRegression("y ~ C(k)").fit(data.assign(k=[1, 2] * 3)).predict({"k": [3]})
    with pytest.raises(be.DataError, match="missing"):
        fit.predict({"my x": [np.nan], "g": ["a"]})


@pytest.mark.parametrize("start", [(1, 1), (9, 6), (0.1, 0.2)])
@pytest.mark.thorough
def test_a_local_optimum_is_escaped(start):
    data = {
        "x": np.arange(12) / 2,
        "y": [0.1, 1.72, -1.41, -0.66, 2.08, -1.19, -0.97, 1.88, -0.48, -1.6, 1.93, -0.12],
    }
    model = be.NonlinearRegression(
        "y ~ a * sin(w * x)", start=dict(zip("aw", start, strict=True)), bounds={"a": (0, 10), "w": (0, 6.2)}
    )
    table = fit_lacking("", model, data).summary()
    assert_allclose(table["ml"][:2], [1.9999345, 4.0022063], atol=1e-7)
    assert (np.abs(table["bayes"] - table["ml"]) < table["sd"]).all()


def test_nonlinear_ridges_infinities_and_plateaus():
    fit = fit_lacking("ml map bayes", be.NonlinearRegression("y ~ a * b * x", start={"a": 1, "b": 1}), LINE)
    assert "coef[a], coef[b]" in fit.problems["ml"]
    rising = be.NonlinearRegression("y ~ a * (1 - exp(-k * x))", start={"a": 5, "k": 1})
    fit_lacking("ml map bayes", rising, {"x": range(1, 7), "y": [5.2, 4.9, 5.1, 4.8, 5.0, 4.9]})
    fit_lacking("ml map bayes", rising, {"x": range(1, 7), "y": [1, 2, 3, 4, 5, 6]})
    noisy = {"x": [1, 2, 3, 5, 7, 10], "y": [109, 149, 149, 191, 213, 224]}
    assert "improper" in fit_lacking("bayes", rising, noisy).problems["bayes"]
    bounded = be.NonlinearRegression("y ~ a + b * x", start={"a": 1, "b": 1}, bounds={"b": (0, 1.5)})
    assert bounded.fit(LINE, **MODES).ml["coef"].tolist() == [pytest.approx(2), 1.5]


@pytest.mark.thorough
def test_bayes_predicts_the_integral_and_many_rows_agree_with_few():
    fit = be.PoissonRegression("y ~ x").fit(
        {"x": [0, 1, 2, 3, 4], "y": [1, 0, 3, 2, 6]}, random_seed=1, progressbar=False
    )
    means = np.exp(fit.idata.posterior["coef"].values.reshape(-1, 2) @ [1, 5])
    row = fit.predict({"x": [5]}).iloc[0]
    assert_allclose(
        row[["mean", "mean_lb", "mean_ub"]], [means.mean(), *np.quantile(means, [0.025, 0.975])], rtol=5e-3
    )
    fit = be.LinearRegression("popul ~ age", "Normal(0, 5)", "HalfNormal(1000)").fit(
        ANES[:60], random_seed=1, progressbar=False
    )
    few, many = fit.predict(ANES[:5]), fit.predict(ANES)[:5]
    assert (np.abs(few - many).max(axis=1) < 0.01 * few["sd"]).all()


def test_the_check_sees_a_bend_and_a_funnel():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 3, 200)

    def verdict(y):
        return be.LinearRegression("y ~ x").fit({"x": x, "y": y}, random_seed=1).check().verdict

    assert "shape of the curve" in verdict(x**2 + rng.normal(size=200) / 2)
    assert "constant spread" in verdict(x + x * rng.normal(size=200))
    assert verdict(x + rng.normal(size=200)).startswith("No evidence")


def test_a_lasso_on_a_ridge_has_no_single_mode():
    model, data = be.LinearRegression("y ~ x + z", "Laplace(0, 1)", 1), LINE | {"z": LINE["x"]}
    fit_lacking("ml map", model, data, **MODES)
    with pytest.warns(be.EstimateWarning):
        groups = model.fit_groups(pd.DataFrame(data).assign(g=1), by="g", estimators="map")
    assert groups.summary()["map"].isna().all()


@pytest.mark.thorough
def test_a_one_sided_prior_closes_a_separating_direction():
    data = {"x": [-2, -1, 1, 2], "y": [1, 1, 0, 0]}
    assert_allclose(
        fit_lacking("ml", be.LogisticRegression("y ~ x", "HalfFlat"), data).map["coef"], 0, atol=1e-9
    )
    fit_lacking("ml map bayes", be.LogisticRegression("y ~ I(-x)", "HalfFlat"), data)


@pytest.mark.thorough
def test_a_vague_prior_against_a_cliff_still_has_a_mean():
    fit = fit_lacking(
        "ml", be.PoissonRegression("y ~ g", "Normal(0, 100)"), {"g": list("aabb"), "y": [3, 4, 0, 0]}
    )
    grid = np.linspace(-600, 20, 10_000)
    weights = np.exp(-((grid / 100) ** 2) / 2) / (1 + np.exp(grid)) ** 7  # The intercept integrated out.
    row = fit.summary().iloc[1]
    assert abs(row["bayes"] - np.average(grid, weights=weights)) < Z * row["mcse_mean"]


def test_several_spiked_priors_give_the_best_combination():
    means = np.array([5, 0, 2.3, 2.2])
    data = {"g": np.repeat(list("abcd"), 4), "y": np.repeat(means, 4) + np.tile([-1, 1, 0.5, -0.5], 4)}
    table = fit_lacking("", be.LinearRegression("y ~ 0 + g", "Cauchy(0, 0.001)", 1), data).summary()
    grid = np.linspace(-3, 8, 110_001)[:, None]  # The posterior is a product of one factor per group.
    density = np.exp(-2 * (grid - means) ** 2) / (1 + (grid / 0.001) ** 2)
    assert_allclose(table["map"], grid[density.argmax(0), 0], atol=1e-4)
    assert (np.abs(table["bayes"] - (grid * density).sum(0) / density.sum(0)) < Z * table["mcse_mean"]).all()


def test_a_mirror_image_counts_under_a_proper_prior():
    model = be.NonlinearRegression("y ~ a**2 * x", start={"a": 1}, coef={"a": "Normal(0, 5)"}, sigma=0.5)
    row = fit_lacking("map", model, LINE).summary().iloc[0]
    assert row["ml"] > 0 and abs(row["bayes"]) < Z * row["mcse_mean"]


def test_transforms_see_the_weights():
    frame, weights = pd.DataFrame(LINE), [3, 1, 1, 2, 5]
    model = be.LinearRegression("y ~ poly(x, 2)")
    assert_allclose(
        model.fit(frame, weights=weights).ml["coef"],
        model.fit(frame.loc[frame.index.repeat(weights)]).ml["coef"],
    )


@pytest.mark.thorough
def test_an_infinite_predictive_mean_is_nan():
    """At x = -2 the rate is a**3 / b**2, where b is exponential."""
    fit = fit_lacking("", be.PoissonRegression("y ~ x"), {"x": [0, 0, 1, 1], "y": [3, 4, 1, 0]})
    with pytest.warns(be.EstimateWarning, match="no finite mean"):
        assert fit.predict({"x": [0, -2, -10]})["mean"].isna().tolist() == [False, True, True]


@pytest.mark.parametrize("response", ["linear", "nonlinear", "logistic", "poisson"])
def test_limits_on_calendar_years_cubed(response):
    rng, years = np.random.default_rng(0), np.arange(1990.0, 2021)
    u, cubic = (years - 2010) / 10, "y ~ x + I(x**2) + I(x**3)"
    y, eta = u + rng.normal(0, 0.3, 31), u + 0.5
    curve = be.NonlinearRegression("y ~ a + b*x + c*x**2 + d*x**3", start=dict.fromkeys("abcd", 1))
    family, model, y = {
        "linear": (be.LinearRegression, be.LinearRegression(cubic), y),
        "nonlinear": (be.LinearRegression, curve, y),
        "logistic": (be.LogisticRegression, be.LogisticRegression(cubic), rng.logistic(eta) > 0),
        "poisson": (be.PoissonRegression, be.PoissonRegression(cubic), rng.poisson(np.exp(1 + eta / 2))),
    }[response]
    fit, columns = model.fit({"x": years, "y": y}, estimators="ml"), ["ml", "ml_se", "ml_lb", "ml_ub"]
    table, centred = (
        fit.summary()[columns],
        family(cubic).fit({"x": u, "y": y}, estimators="ml").summary()[columns],
    )
    assert_allclose(table.iloc[3] * 1000, centred.iloc[3], rtol=1e-4)
    same = {"coef": lambda coef: coef} | ({"sigma": lambda sigma: sigma} if len(table) > 4 else {})
    assert_allclose(fit.derive(**same)[columns], table, rtol=1e-4)
    in_2010 = fit.derive(
        mean=lambda coef: sum(coef[n] * 2010.0**i for i, n in enumerate(fit.ml["coef"].index))
    )
    assert_allclose(in_2010[columns].iloc[0], centred.iloc[0], rtol=3e-3)
