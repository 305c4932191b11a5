"""What the figures draw."""

import pickle
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.duration.survfunc import SurvfuncRight

import bayesest as be

pytestmark = pytest.mark.usefixtures("newton_alone")
DATA = Path(__file__).parents[1] / "examples" / "data"
TRIAL, IRIS, FIRMS = (pd.read_csv(DATA / f"{name}.csv") for name in ("gehan", "iris", "grunfeld"))
TIMES = np.array([2.0, 5, 9, 14, 20, 31])
ML = {"estimators": "ml"}


def lines(ax):
    return {line.get_label(): np.array(line.get_data(), dtype=float) for line in ax.lines}


def deviance(rate, events, time):
    """Of an exponential rate."""
    ratio = rate * time / events
    return 2 * events * (ratio - 1 - np.log(ratio))


def test_survival_by_group_has_each_arms_curve_band_and_steps():
    arms = be.Exponential().fit_groups(TRIAL, by="arm", column="weeks", censored="censored", **ML)
    [ax] = arms.plot("survival").axes
    for (arm, rows), band in zip(TRIAL.groupby("arm"), ax.collections, strict=False):
        events, time = (1 - rows["censored"]).sum(), rows["weeks"].sum()
        x, above = lines(ax)[arm]
        assert_allclose(above, np.exp(-x * events / time))
        x, limits = band.get_paths()[0].vertices.T
        assert_allclose(deviance(-np.log(limits) / x, events, time), stats.chi2.ppf(0.95, 1), rtol=1e-3)
        expected = SurvfuncRight(rows["weeks"], 1 - rows["censored"])
        assert any(
            np.allclose(np.interp(expected.surv_times + 0.01, *line), expected.surv_prob)
            for line in lines(ax).values()
            if line.size
        )


def test_a_weibull_plot_is_on_weibull_paper():
    fit = be.Weibull().fit(TIMES, **ML)
    [ax] = fit.plot("probability").axes
    assert_allclose(lines(ax)["data"], [TIMES, (np.arange(6) + 0.5) / 6])
    x, p = lines(ax)["ML"]
    assert_allclose(p, stats.weibull_min(fit.ml["alpha"], scale=fit.ml["beta"]).cdf(x))
    heights = ax.yaxis.get_transform().transform(p)
    assert ax.get_xscale() == "log" and np.corrcoef(heights, np.log(-np.log1p(-p)))[0, 1] > 1 - 1e-8
    ends = ax.collections[0].get_paths()[0].vertices
    limits = fit.quantile(p[0])[["ml_lb", "ml_ub"]].iloc[0]
    assert_allclose(np.unique(ends[ends[:, 1] == p[0], 0]), limits, rtol=1e-4)


def test_return_levels():
    fit = be.Exponential(lam="Gamma(2, 10)").fit(TIMES, random_seed=1)
    drawn = lines(fit.plot("return_level", rate=4).axes[0])
    period, level = drawn["ML"]
    assert_allclose(level, TIMES.mean() * np.log(4 * period))
    assert_allclose(drawn["data"][:, -1], [12 / 4, 31])
    # The median of 1,000 draws has an error of 1.25 sd / sqrt(1000), and the sd is a third of the mean.
    assert_allclose(
        drawn["Bayes"][1], np.log(4 * period) / stats.gamma(8, scale=1 / 91).median(), rtol=4 * 0.014
    )


def test_points_of_truncated_data_are_placed_in_the_whole_population():
    fit = be.Exponential().fit(TIMES + 10, truncated=(10, None), **ML)
    unseen = 1 - np.exp(-10 / TIMES.mean())
    expected = unseen + (1 - unseen) * (np.arange(6) + 0.5) / 6
    assert_allclose(lines(fit.plot("probability").axes[0])["data"][1], expected, rtol=1e-6)


def test_a_regressions_survival_is_by_level_or_by_new_rows():
    fit = be.Exponential("weeks ~ arm").fit(TRIAL, censored="censored", **ML)
    x, above = lines(fit.plot("survival").axes[0])["arm = placebo"]
    assert_allclose(above, np.exp(-x * 21 / 182), rtol=1e-6)
    x, above = lines(fit.plot("survival", new={"arm": ["6-MP"]}).axes[0])["ML"]
    assert_allclose(above, np.exp(-x * 9 / 359), rtol=1e-6)


def test_a_curve_for_each_level():
    formula = "sepal_length ~ petal_length * species"
    drawn, expected = (
        lines(be.LinearRegression(formula).fit(IRIS, **ML).plot("data").axes[0]),
        smf.ols(formula, IRIS).fit(),
    )
    for species, rows in IRIS.groupby("species"):
        x, y = drawn[f"species = {species}"]
        assert (x[0], x[-1]) == (rows["petal_length"].min(), rows["petal_length"].max())
        assert_allclose(y, expected.predict(pd.DataFrame({"petal_length": x, "species": species})))


def test_no_coefficients_interval_vanishes():
    fit = be.LinearRegression("invest ~ value + capital + firm").fit(FIRMS, **ML)
    summary, seen = fit.summary(), 0
    for ax in fit.plot("coefficients").axes:
        left, right = ax.get_xlim()
        assert left < 0 < right and list(ax.lines[0].get_xdata()) == [0, 0]
        widths = [np.ptp(segment[:, 0]) for segment in ax.collections[0].get_segments()]
        assert min(widths) > (right - left) / 25
        seen += len(widths)
    assert seen == len(summary)


def test_a_narrow_interval_leaves_an_axis_that_spans_both_signs():
    x = np.linspace(-1, 1, 200)
    y = 3 * x - 3 * x**2 + np.resize([-1.2, 1.2], 200)
    axes = be.Normal("y ~ x + I(x**2)").fit({"x": x, "y": y}, **ML).plot("coefficients").axes
    assert "sigma" not in [label.get_text() for label in axes[0].get_yticklabels()]


def test_numbers_that_a_formula_makes_categories_are_drawn_as_levels():
    frame = FIRMS.assign(code=pd.factorize(FIRMS["firm"])[0] % 3, batch=np.arange(len(FIRMS)) % 25)
    drawn = lines(be.Normal("invest ~ C(code) + value").fit(frame, **ML).plot("data").axes[0])
    oracle = smf.ols("invest ~ C(code) + value", frame).fit()
    for code in range(3):
        x, y = drawn[f"code = {code}"]
        assert_allclose(y, oracle.predict(pd.DataFrame({"value": x, "code": code})))
    means = lines(be.Normal("invest ~ C(batch)").fit(frame, **ML).plot("data").axes[0])["ML"][1]
    assert_allclose(means, frame.groupby("batch")["invest"].mean())


@pytest.mark.parametrize("kind", ["data", "residuals"])
def test_a_points_area_follows_its_weight(kind):
    fit = be.Normal("y ~ x").fit({"x": [0, 1, 2, 3], "y": [1, 2, 2, 5]}, weights=[1, 2, 4, 8], **ML)
    areas = fit.plot(kind).axes[0].collections[0].get_sizes()
    assert_allclose(areas / areas[0], [1, 2, 4, 8])


def test_a_skewed_parameter_gets_a_log_axis_on_which_the_likelihood_peaks_at_ml():
    mu, sigma = be.Normal().fit([1, 2, 4, 7], random_seed=1).plot("parameters").axes
    assert (mu.get_xscale(), sigma.get_xscale()) == ("linear", "log")
    x, height = lines(sigma)["likelihood"]
    expected = x**-4 * np.exp(-21 / 2 / x**2)
    assert_allclose(height / height.max(), expected / expected.max(), atol=0.01)


@pytest.mark.parametrize("kind", ["data", "survival"])
def test_the_axis_fits_heavy_censoring(kind):
    fit = be.Exponential().fit([3, 8, 10], censored=[0, 0, 1], weights=[1, 1, 998], **ML)
    assert 0.99 < fit.plot(kind).axes[0].get_ylim()[0] < 0.998


def test_ridge_paths_are_named():
    ridge = be.select_penalty(be.LinearRegression("invest ~ value + capital + firm"), FIRMS, random_seed=1)
    named = {text.get_text(): text.xy[1] for text in ridge.plot("path").axes[0].texts}
    assert len(named) == 12 and named["value"] == ridge.path["value"].iloc[0]


LINE, POINTS = {"line": "LinearRegression('y ~ x')"}, {"x": np.arange(6.0), "y": TIMES}


@pytest.mark.parametrize(
    "make",
    [
        lambda: be.Exponential().fit(TIMES, **ML),
        lambda: be.Exponential().fit(TIMES, **ML).check(),
        lambda: be.Exponential().fit_groups(TRIAL, by="arm", column="weeks", **ML),
        lambda: be.Poisson(mu="Gamma(2, 1)").prior_predictive(5, draws=100, random_seed=1),
        lambda: be.compare_models([be.Exponential(), be.Normal()], TIMES, **ML),
        lambda: be.cross_validate(LINE, POINTS, cv=3),
        lambda: be.select_penalty(LINE["line"], POINTS, cv=3),
        lambda: be.bias_variance(LINE, truth=np.sin, x=POINTS["x"], noise=1, reps=10),
        lambda: be.ParametricClassifier().fit(IRIS[["petal_length"]], IRIS["species"]),
    ],
)
def test_every_plot_draws_in_a_users_axes(make):
    figure, (left, right) = plt.subplots(1, 2)
    assert make().plot(ax=right) is figure and plt.get_fignums() == [figure.number]
    assert right.lines and not left.lines and not figure.legends
    assert len(pickle.loads(pickle.dumps(figure)).axes) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "survial"}, "Did you mean 'survival'"),
        ({"kind": "effects"}, "group terms"),
        ({"kind": "survival", "rate": 2}, "'return_level', not"),
        ({"kind": "return_level", "rate": -1}, "rate is"),
        ({"kind": "survival", "estimator": "bayes"}, "choices are: ml"),
        ({"ax": "left"}, "Matplotlib axes"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(be.ModelError, match=message):
        be.Exponential().fit(TIMES, **ML).plot(**options)


def test_counts_out_of_unlike_trials_have_a_curve_each():
    fit = be.Binomial(n=[4, 4, 12]).fit([1, 2, 7], **ML)
    drawn = lines(fit.plot("survival").axes[0])
    for n in (4, 12):
        x, above = drawn[f"n = {n}"]
        assert_allclose(above, stats.binom(n, 0.5).sf(x), atol=1e-12)


def test_a_transformed_response_is_named_as_it_is_drawn():
    fit = be.LinearRegression("log(y) ~ x").fit(POINTS, **ML)
    assert fit.plot("survival").axes[0].get_xlabel() == "log(y)"


def test_a_coefficient_with_no_mean_is_drawn_at_its_median():
    with pytest.warns(be.EstimateWarning, match="sigma"):
        fit = be.Normal().fit([1.0, 2, 4], random_seed=1)
    lines = [line for ax in fit.plot("coefficients").axes for line in ax.lines]
    drawn = np.concatenate([line.get_xdata() for line in lines if line.get_label() == "posterior median"])
    assert fit.summary().loc["sigma", "median"] in drawn
