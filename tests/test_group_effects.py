"""Group effects, against dense Gaussian algebra, SciPy's quadrature and the formulas for balanced designs."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

import bayesest as be

pytestmark = [
    pytest.mark.filterwarnings("ignore::bayesest.EstimateWarning"),
    pytest.mark.usefixtures("newton_alone"),
]
SCHOOLS = {
    "y": [28.0, 8, -3, 7, -1, 1, 18, 12],
    "se": [15.0, 10, 16, 11, 9, 11, 10, 18],
    "g": list("ABCDEFGH"),
}
QUIET = {"random_seed": 1, "progressbar": False}


def grouped(levels=8, each=5, seed=0, sds=(1.0, 0.6)):
    rng = np.random.default_rng(seed)
    g, x = np.arange(levels).repeat(each), rng.normal(size=levels * each)
    eta = 0.5 * x + rng.normal(0, sds[0], levels)[g] + rng.normal(0, sds[1], levels)[g] * x
    frame = pd.DataFrame(
        {"g": g, "h": rng.integers(4, size=len(g)), "x": x, "y": eta + rng.normal(size=len(g))}
    )
    return frame.assign(count=rng.poisson(np.exp(eta / 2)), hit=1 * (eta + rng.logistic(size=len(g)) > 0))


def same(column):
    return np.equal.outer(*[np.asarray(column)] * 2)


def slopes_loglik(frame, intercept, slope, first, second, corr, sigma):
    x = np.column_stack([np.ones(len(frame)), frame["x"]])
    covariance = np.array([[first**2, first * second * corr], [first * second * corr, second**2]])
    rows = same(frame["g"]) * (x @ covariance @ x.T) + sigma**2 * np.eye(len(x))
    return stats.multivariate_normal.logpdf(frame["y"], x @ [intercept, slope], rows)


def within_errors(table, expected):
    """Each of a few means is within four Monte Carlo errors, which fails by chance once in several thousand."""
    assert (np.abs(table["bayes"] - expected) < 4 * table["mcse_mean"]).all()


def test_eight_schools():
    fit = be.Normal("y ~ 1 + (1 | g)", sigma=be.Column("se")).fit(SCHOOLS, **QUIET)
    assert fit.ml["sd_g"]["Intercept"] == 0 and not fit.effects("g")["ml"].any() and not fit.problems
    assert_allclose(fit.ml["coef"], 7.685617, rtol=1e-6)
    within_errors(fit.summary(), [7.932375, 6.575483])
    within_errors(fit.effects().iloc[:1], 11.40026 - 7.932375)
    gentle = be.Normal("y ~ 1 + (1 | g)", sigma=be.Column("se"), sd="Gamma(2, 0.1)").fit(
        SCHOOLS, estimators="map"
    )
    assert_allclose(gentle.summary()["map"], [7.828871, 4.589547], rtol=1e-6)


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([0, 1.0]), st.sampled_from([1e-8, 1, 1e8]))
def test_a_balanced_design_has_the_anova_estimates_in_any_units(seed, sd, unit):
    frame = grouped(seed=seed, sds=(sd, 0)).assign(y=lambda f: (f["y"] + 100) * unit)
    by_level = frame.groupby("g")["y"]
    within, between = by_level.var().mean(), by_level.mean().var(ddof=0)
    expected = [between - within / 5, within] if between > within / 5 else [0, frame["y"].var(ddof=0)]
    fit = be.Normal("y ~ (1 | g)").fit(frame, estimators="ml")
    assert_allclose([fit.ml["sd_g"].item(), fit.ml["sigma"]], np.sqrt(expected), rtol=1e-6)


@pytest.mark.parametrize(("seed", "sds", "at_end"), [(0, (1, 0.6), False), (3, (1, 0), True)])
def test_slopes_have_the_dense_likelihoods_maximum_and_limits(seed, sds, at_end):
    frame = grouped(seed=seed, sds=sds)
    fit = be.Normal("y ~ x + (1 + x | g)").fit(frame, estimators="ml")
    table, ends = fit.summary(), [(None, None)] * 2 + [(0, None)] * 2 + [(-1, 1), (0.1, None)]
    assert list(table.index[2:5]) == ["sd_g[Intercept]", "sd_g[x]", "corr_g[Intercept, x]"]
    assert (abs(table["ml"].iloc[4]) == 1) == at_end
    assert_allclose(fit.loglik(), slopes_loglik(frame, *table["ml"]), rtol=1e-10)

    def drop(i, value):
        def loss(rest):
            return -slopes_loglik(frame, *np.insert(rest, i, value))

        best = optimize.minimize(loss, np.delete(table["ml"], i), bounds=ends[:i] + ends[i + 1 :])
        return 2 * (fit.loglik() + best.fun)

    assert_allclose([drop(1, table["ml"].iloc[1]), drop(3, table["ml_ub"].iloc[3])], [0, 3.841459], atol=1e-3)


def test_crossed_and_nested_factors_have_the_dense_likelihood_and_effects():
    frame, formula = grouped(), "y ~ x + (1 + x || h) + (1 | g/h)"
    fit = be.Normal(formula).fit(frame, estimators="ml")
    g, h, x = same(frame["g"]), same(frame["h"]), frame["x"].to_numpy()

    def covariance(first, second, of_g, of_both, sigma):
        return (
            h * (first**2 + second**2 * np.outer(x, x))
            + g * (of_g**2 + of_both**2 * h)
            + sigma**2 * np.eye(40)
        )

    found = fit.loglik(coef=[0.1, 0.2], sd_h=[0.3, 0.4], sd_g=[0.5], sd_g_h=[0.6], sigma=0.7)
    assert_allclose(
        found, stats.multivariate_normal.logpdf(frame["y"], 0.1 + 0.2 * x, covariance(*np.arange(3, 8) / 10))
    )
    ml = fit.summary()["ml"].to_numpy()
    z, inverse = np.eye(8)[frame["g"]] * ml[4] ** 2, np.linalg.inv(covariance(*ml[2:]))
    assert_allclose(fit.effects("g")["ml"], z.T @ inverse @ (frame["y"] - ml[0] - ml[1] * x))
    assert_allclose(fit.effects("g")["ml_se"] ** 2, ml[4] ** 2 - np.diag(z.T @ inverse @ z))


@pytest.mark.parametrize("sd", [0.7, 25])
def test_quadrature_is_scipys_even_for_levels_that_are_all_alike(sd):
    frame = grouped().assign(hit=lambda f: f["hit"].where(f["g"] > 1, f["g"]))
    fit = be.Bernoulli("hit ~ x + (1 | g)").fit(frame, estimators="ml")

    def integral(rows):
        def density(b):
            return special.expit(
                (2 * rows["hit"].values - 1) * (0.2 + 0.5 * rows["x"].values + b)
            ).prod() * stats.norm.pdf(b, 0, sd)

        return integrate.quad(density, -9 * sd, 9 * sd, points=[-5, 0, 5], epsabs=0)[0]

    expected = sum(np.log(integral(rows)) for _, rows in frame.groupby("g"))
    assert_allclose(fit.loglik(coef=[0.2, 0.5], sd_g=[sd]), expected, atol=1e-6)
    assert "adaptive quadrature" in str(fit)


def test_crossed_counts_maximise_laplaces_approximation():
    frame = grouped(each=8).assign(count=lambda f: f["count"] + 2 * (f["h"] == 0))
    z = np.hstack([np.eye(8)[frame["g"]], np.eye(4)[frame["h"]]])

    def laplace(intercept, of_g, of_h):
        scaled, u = z * np.repeat([of_g, of_h], [8, 4]), np.zeros(12)
        for _ in range(30):
            mean = np.exp(intercept + scaled @ u)
            precision = np.eye(12) + scaled.T * mean @ scaled
            u += np.linalg.solve(precision, scaled.T @ (frame["count"].values - mean) - u)
        return (
            stats.poisson.logpmf(frame["count"], mean).sum() - (u @ u + np.linalg.slogdet(precision)[1]) / 2
        )

    best = optimize.minimize(lambda x: -laplace(*x), [0, 0.5, 0.5])
    fit = be.PoissonRegression("count ~ (1 | g) + (1 | h)").fit(frame, estimators="ml")
    assert_allclose([*fit.ml["coef"], *fit.ml["sd_g"], *fit.ml["sd_h"]], best.x, atol=1e-5)
    assert_allclose(fit.loglik(), -best.fun, atol=1e-5)


def test_weights_are_repeated_rows_and_a_censored_normal_is_the_exact_one_when_nothing_is_cut():
    frame = grouped().assign(w=[1, 2] * 20)
    model = be.Normal("y ~ x + (x | g)")
    repeated = model.fit(frame.loc[frame.index.repeat(frame["w"])], estimators="ml")
    for options in ({}, {"truncated": (-60, None)}):
        fit = model.fit(frame, weights="w", estimators="ml", **options)
        assert_allclose([fit.loglik(), *fit.ml["sd_g"]], [repeated.loglik(), *repeated.ml["sd_g"]], rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "frame", "lacking", "words"),
    [
        (be.Normal("y ~ (1 | g)"), grouped(2), "bayes", "too few levels"),
        (be.Normal("y ~ C(g) + (1 | g)"), grouped(), "bayes", "too few levels"),
        (be.Normal("y ~ (1 | g)"), grouped(20, 1), "ml map bayes", "cannot be told from the noise"),
        (be.Bernoulli("hit ~ (1 | g)"), grouped(20, 1), "ml map bayes", "cannot be told from the noise"),
        (be.Normal("y ~ (1 | g) + (1 | h)"), grouped().eval("h = g"), "ml map bayes", "group the rows alike"),
        (be.Normal("y ~ x + (1 | g)"), grouped().eval("y = x + g**2"), "ml map bayes", "no noise left"),
        (be.Bernoulli("hit ~ (1 | g)"), grouped().eval("hit = g % 2"), "ml map bayes", "all alike"),
        (
            be.Bernoulli("hit ~ x + (1 | g)"),
            grouped(9, 2).assign(x=[0, 1] * 9, hit=[0, 1, 0, 0, 1, 1] * 3),
            "ml map bayes",
            "separated",
        ),
    ],
)
def test_what_does_not_exist_is_nan_with_its_cause(model, frame, lacking, words):
    fit = model.fit(frame, **QUIET)
    assert set(fit.problems) == set(lacking.split()) and words in fit.problems["bayes"]
    assert fit.summary()[lacking.split()].isna().all(axis=None)


def test_three_levels_leave_the_sd_a_median_and_the_slope_a_mean():
    table = be.Normal("y ~ x + (1 | g)").fit(grouped(3), draws=250, **QUIET).summary()
    assert table["bayes"].isna().tolist() == [True, False, True, False] and table["median"].notna().all()


def test_a_maximum_that_is_only_just_on_the_boundary_is_found():
    frame = grouped(seed=28)
    table = be.Normal("y ~ x + (x | g)").fit(frame, estimators="ml").summary()
    assert table["ml"].iloc[4] == 1 and table["ml_se"].iloc[:4].notna().all()
    nearby = table["ml"].to_numpy() + 1e-3 * np.vstack([np.eye(6)[[0, 1, 2, 3, 5]], -np.eye(6)])
    assert max(slopes_loglik(frame, *each) for each in nearby) < slopes_loglik(frame, *table["ml"])


def test_a_correlation_with_an_sd_of_zero_has_no_estimate():
    frame = grouped().assign(x=np.tile(np.arange(5), 8), y=np.tile([0, 2, 1, 4, 3], 8))
    fit = be.Normal("y ~ x + (x | g)").fit(frame, estimators="ml")
    assert not fit.ml["sd_g"].any() and fit.ml["corr_g"].isna().all() and "no bearing" in fit.problems["ml"]
    assert fit.summary().loc["corr_g[Intercept, x]", ["ml_lb", "ml_ub"]].tolist() == [-1, 1]


def test_a_known_level_is_predicted_with_its_effect_and_a_new_one_with_their_spread():
    fit = be.Poisson("count ~ (1 | g)").fit(grouped(sds=(2, 0)), estimators="ml")
    intercept, sd = fit.summary()["ml"]
    mean, table = np.exp(intercept + sd**2 / 2), fit.predict({"g": [3, 99]}, "ml")
    assert_allclose(table["mean"], [np.exp(intercept + fit.effects().loc[3, "ml"].item()), mean])
    assert_allclose(table["sd"][1] ** 2, mean + mean**2 * np.expm1(sd**2))
    mass = integrate.quad(
        lambda b: stats.poisson.pmf(4, np.exp(b)) * stats.norm.pdf(b, intercept, sd), -9, 9
    )[0]
    assert_allclose(fit.logpdf({"count": [4]}, "ml"), np.log(mass))
    assert_allclose(
        fit.mean({"g": [99]})[["ml", "ml_lb"]].iloc[0], table.loc[1, ["mean", "mean_lb"]].astype(float)
    )
    with pytest.raises(be.ModelError, match="whole population"):
        fit.mean({"g": [3]})


@pytest.fixture(scope="module")
def slopes():
    model = be.Normal("y ~ x + (1 + x | g)", sd={"g": "HalfNormal(2)"}, corr="LKJ(2)")
    return model.fit(grouped(), draws=250, **QUIET)


def test_map_is_the_mode_of_the_marginal_likelihood_times_the_priors(slopes):
    def loss(x):
        return -slopes_loglik(grouped(), *x) + (x[2:4] ** 2).sum() / 8 - np.log1p(-(x[4] ** 2))

    assert_allclose(
        slopes.summary()["map"],
        optimize.minimize(
            loss, [0, 0, 1, 0.5, 0, 1], bounds=[(None, None)] * 4 + [(-0.99, 0.99), (0.1, None)], tol=1e-13
        ).x,
        atol=1e-4,
    )


def test_a_saved_or_pickled_fit_predicts_alike(slopes, tmp_path):
    slopes.save(tmp_path / "fit.nc")
    for fit in (be.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(slopes))):
        assert fit.model == slopes.model and fit.loglik() == slopes.loglik()
        assert fit.effects().equals(slopes.effects())
        assert fit.predict({"x": [1, 1], "g": [2, 77]}).equals(slopes.predict({"x": [1, 1], "g": [2, 77]}))


def test_the_figure_shows_each_levels_own_line_as_its_unpooled_estimate(slopes):
    [ax] = [ax for ax in slopes.plot().axes if ax.get_xlabel() == "effect of x by g"]
    [drawn] = [line.get_xdata() for line in ax.lines if line.get_label() == "unpooled"]
    own = [np.polyfit(rows["x"], rows["y"], 1)[0] for _, rows in grouped().groupby("g")]
    assert_allclose(np.sort(drawn), np.sort(own) - slopes.ml["coef"]["x"], atol=1e-5)


@pytest.mark.thorough
def test_the_check_keeps_its_level_and_finds_a_wild_level():
    """At a level of 5%, more than three of ten would fail once in a thousand times."""
    fits = (be.Normal("y ~ x + (x | g)").fit(grouped(seed=i), estimators="ml", **QUIET) for i in range(10))
    assert sum(not fit.check().passed for fit in fits) <= 3
    wild = grouped(30, sds=(0.5, 0)).eval("y = y + 20 * (g == 0)")
    assert (
        "Intercept by g" in be.Normal("y ~ x + (1 | g)").fit(wild, estimators="ml", **QUIET).check().verdict
    )


def test_a_group_term_is_tested_on_the_boundary():
    models = {
        "none": be.Normal("y ~ x"),
        "level": be.Normal("y ~ x + (1 | g)"),
        "slope": be.Normal("y ~ x + (x | g)"),
    }
    table = be.compare_models(models, grouped(), estimators="ml").table
    lr = 2 * table["loglik"][[*models]].diff()
    expected = stats.chi2.sf(lr["level"], 1) / 2, stats.chi2.sf(lr["slope"], [1, 2]).mean()
    assert_allclose(table["lr_p"][["level", "slope"]], expected)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "model", [be.Poisson("count ~ x + (1 | g)"), be.Normal("y ~ x + (1 | g) + (x || h)", sd="HalfNormal(2)")]
)
def test_both_samplers_give_one_posterior(model):
    fits = [model.fit(grouped(), sampler=sampler, **QUIET) for sampler in ("auto", "nuts")]
    assert [fit.idata.attrs["sampler"] for fit in fits] == ["importance", "nuts"]
    one, other = (pd.concat([fit.summary(), fit.effects("g")]) for fit in fits)
    assert (np.abs(one["bayes"] - other["bayes"]) < 4 * np.hypot(one["mcse_mean"], other["mcse_mean"])).all()


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ x | g", {}, "its own brackets"),
        ("y ~ x:(1 | g)", {}, "its own brackets"),
        ("y ~ (1 | g + h)", {}, "After the bar"),
        ("y ~ (open('f') | g)", {}, "open"),
        ("y ~ (1 | exec('1'))", {}, "After the bar"),
        ("y ~ x", {"sigma": "~ (1 | g)"}, "main formula"),
        ("y ~ (1 | g) + (x | g)", {}, "Intercept varies by g twice"),
        ("y ~ (1 | g)", {"sd": {"h": 1}}, "grouping factor"),
        ("y ~ (1 | g)", {"sd": "Normal(0, 1)"}, "does not suit"),
        ("y ~ (1 | g)", {"corr": "LKJ(2)"}, "has none"),
    ],
)
def test_a_bad_group_term_is_refused(formula, options, words):
    with pytest.raises(be.ModelError, match=words):
        be.Normal(formula, **options).fit(grouped())


def test_too_many_crossed_levels_are_refused():
    frame = pd.DataFrame(
        {"y": np.arange(12_000.0), "a": np.arange(12_000) // 2, "b": np.arange(12_000) % 5500}
    )
    with pytest.raises(be.DataError, match=r"5,500 effects.*5,000"):
        be.Normal("y ~ (1 | a) + (1 | b)").fit(frame, estimators="ml")


@pytest.mark.thorough
def test_laplace_rows_have_the_posterior_of_a_grid_and_no_ml():
    frame = grouped()
    fit = be.Laplace("y ~ (1 | g)", coef={"Intercept": 0}, b=1, sd="HalfNormal(2)").fit(frame, **QUIET)
    effects, sds = np.linspace(-12, 12, 4001), np.linspace(0.02, 8, 400)
    levels = np.exp(-np.abs(frame["y"].to_numpy().reshape(8, 5, 1) - effects).sum(1))
    weights = (levels @ stats.norm.pdf(effects[:, None], 0, sds)).prod(0) * stats.norm.pdf(sds, 0, 2)
    within_errors(fit.summary(), np.average(sds, weights=weights))
    assert "corner" in fit.problems["ml"] and np.isnan(fit.loglik(sd_g=[1]))


@pytest.mark.parametrize(
    ("sd", "finite"), [(None, 0), ("HalfNormal(2)", 0), ("HalfNormal(0.7)", 1), (1.5, 2)]
)
@pytest.mark.thorough
def test_a_new_levels_moments_under_a_log_link_exist_only_for_light_priors(sd, finite):
    fit = be.Poisson("count ~ (1 | g)", sd=sd).fit(
        grouped(sds=(0.5, 0)), estimators="bayes", draws=250, **QUIET
    )
    row = fit.predict({"g": [99]}).iloc[0]
    assert row[["mean", "sd"]].notna().sum() == finite
    if sd == 1.5:
        mean, square = (
            np.exp(k * fit.idata.posterior["coef"].values + (1.5 * k) ** 2 / 2).mean() for k in (1, 2)
        )
        assert_allclose(row[["mean", "sd"]], [mean, np.sqrt(mean + square - mean**2)], rtol=0.1)


@pytest.mark.parametrize(
    ("levels", "typed"),
    [
        (pd.date_range("2020-01-01", periods=8), ["2020-01-02", pd.Timestamp("2020-01-02").date()]),
        (np.arange(8, dtype="float32") / 10, [0.1, "0.1"]),
        (np.arange(8).astype(str), [1, 1.0]),
    ],
)
def test_a_level_is_known_however_it_is_typed(levels, typed):
    fit = be.Normal("y ~ (1 | g)").fit(grouped().assign(g=levels.repeat(5)), estimators="ml")
    for label in typed:
        assert_allclose(
            fit.predict({"g": [label]}, "ml")["mean"], fit.ml["coef"].item() + fit.effects()["ml"].iloc[1]
        )
