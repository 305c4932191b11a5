"""Nonlinear regression finds the best fit from poor starts, and says truly what exists."""

from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from specimens import Z, fit_lacking
from statsmodels.tools.numdiff import approx_hess

import bayesest as be
from bayesest.models.text import parse_model

WAVE, START = "y ~ c + a*sin(2*pi*x/T + p)", {"c": 0, "a": 1, "T": 8, "p": 0}
DAYS = np.arange(365.0)


def wave(x, c, a, period, p):
    return c + a * np.sin(2 * np.pi * x / period + p)


def noisy(function, x, truth, sd):
    """Data, and SciPy's least-squares fit from the true values."""
    y = function(x, *truth) + np.random.default_rng(0).normal(0, sd, len(x))
    options = {"jac": "cs", "x_scale": "jac", "xtol": 1e-14, "ftol": 1e-14, "gtol": 1e-14}
    return {"x": x, "y": y}, optimize.least_squares(lambda coef: function(x, *coef) - y, truth, **options).x


def ml(formula, data, **options):
    return be.NonlinearRegression(formula, **options).fit(data, estimators="ml").ml["coef"].to_numpy()


@pytest.mark.parametrize(
    "options",
    [
        {"bounds": {"T": (2, 60)}},
        {"bounds": {"T": (2, 60), "a": (0, None), "p": (0, 2 * np.pi)}},
        {"coef": {"T": "Uniform(2, 60)", "a": "Normal(0, 50)"}},
    ],
)
@pytest.mark.thorough
def test_every_estimator_finds_the_period(options):
    data, best = noisy(wave, DAYS, (10, 2, 7, 2.5), 1)
    table = fit_lacking("", be.NonlinearRegression(WAVE, start=START, **options), data).summary()[:4]
    assert_allclose(table["ml"], best, rtol=1e-6)
    assert_allclose(table["map"], best, rtol=1e-4)
    assert (np.abs(table["bayes"] - best) < table["sd"] / 2).all()


def test_a_prior_leads_to_the_best_peak_within_its_range():
    data, _ = noisy(wave, DAYS, (10, 1, 23, 1), 0.5)
    data["y"] += wave(DAYS, 0, 2, 7, 0)
    best = optimize.curve_fit(wave, DAYS, data["y"], (10, 1, 23, 1))[0]
    model = be.NonlinearRegression(WAVE, start=START, coef={"T": "Uniform(20, 40)"})
    fit = model.fit(data, estimators=("ml", "map"))
    assert fit.ml["coef"]["T"] == pytest.approx(7, abs=0.01)
    assert_allclose(fit.map["coef"], best, rtol=1e-4)


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.floats(2.1, 59), st.integers(-3, 3), st.sampled_from([(2, 60), (0, 60), (0.3, 100), (None, None)]))
@example(2.25, 0, (2, 60))
@pytest.mark.thorough
def test_any_period_is_found_rather_than_an_alias(period, phase, bounds):
    data, best = noisy(wave, DAYS, (10, 2, period, phase), 1)
    found = ml(WAVE, data, start=START, bounds={"T": bounds})
    assert_allclose(wave(DAYS, *found), wave(DAYS, *best), atol=1e-5)
    assert found[2] == pytest.approx(best[2], rel=1e-6)


def test_a_period_on_a_long_series():
    data, best = noisy(wave, np.arange(2000.0), (10, 0.3, 2.7, 1), 1)
    assert_allclose(ml(WAVE, data, start=START, bounds={"T": (2, 60)}), best, rtol=1e-5)


def test_a_wave_without_noise_is_an_exact_fit():
    data = {"x": DAYS, "y": wave(DAYS, 1, 2, 7, 1)}
    assert_allclose(ml(WAVE, data, start=START, bounds={"T": (2, 60)}), [1, 2, 7, 1], rtol=1e-10)


def test_a_slow_approach_from_below():
    data = {"x": [1, 15, 30, 45, 60, 90, 120, 180], "y": [0.952, 0.97, 0.982, 0.988, 0.994, 0.998, 0.999, 1]}
    found = ml("y ~ a*exp(-b*x) + c", data, start={"a": 1, "b": 1, "c": 1})
    assert_allclose(found, [-0.0497768, 0.0331024, 1.0001926], atol=1e-7)


CURVES = {
    "a*exp(-b*x) + c*exp(-d*x)": (
        lambda x, a, b, c, d: a * np.exp(-b * x) + c * np.exp(-d * x),
        (1, 2, 2, 0.2),
    ),
    "a*exp(-((x - b)/c)**2) + d": (
        lambda x, a, b, c, d: a * np.exp(-(((x - b) / c) ** 2)) + d,
        (1, 7, 0.6, 3),
    ),
    "a/(1 + exp(-b*(x - c)))": (lambda x, a, b, c: a / (1 + np.exp(-b * (x - c))), (2, 1.5, 6)),
    "a*x/(b + x)": (lambda x, a, b: a * x / (b + x), (3, 2)),
}


@pytest.mark.parametrize("formula", CURVES)
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1), (1e3, 1e-5), (1e-4, 1e6)])
def test_a_start_of_ones_serves_in_any_units(formula, x_unit, y_unit):
    function, truth = CURVES[formula]
    data, best = noisy(function, np.linspace(0, 10, 40), truth, 0.02)
    x, y = data["x"] * x_unit, data["y"] * y_unit
    found = ml(f"y ~ {formula}", {"x": x, "y": y}, start=dict.fromkeys("abcd"[: len(truth)], 1))
    assert_allclose(function(x, *found) / y_unit, function(data["x"], *best), atol=1e-6)


def test_a_narrow_peak_far_from_its_start():
    function, _ = CURVES[formula := "a*exp(-((x - b)/c)**2) + d"]
    data, best = noisy(function, np.arange(4000.0), (5, 3333, 3, 1), 0.5)
    assert_allclose(ml(f"y ~ {formula}", data, start={"a": 1, "b": 500, "c": 4, "d": 0}), best, rtol=1e-5)


@pytest.mark.parametrize(
    ("y", "sigma"), [([0.001, 1, 2], 1), ([0, 1, 2], 1), ([0.01, 0.98, 2.01, 3.02, 3.99, 4.99], None)]
)
@pytest.mark.thorough
def test_a_coefficient_near_zero_leaves_the_posterior_proper(y, sigma):
    x = np.arange(len(y))
    model = be.NonlinearRegression("y ~ a + b*x", start={"a": 0, "b": 1}, sigma=sigma)
    table = fit_lacking("", model, {"x": x, "y": y}).summary()[:2]
    assert (np.abs(table["bayes"] - np.polyfit(x, y, 1)[::-1]) < Z * table["mcse_mean"]).all()


@pytest.mark.thorough
def test_a_plateau_counts_unless_a_prior_rules_it_out():
    data = {"x": [1, 2, 3, 5, 7, 10], "y": [109, 149, 149, 191, 213, 224]}
    for lowest, improper in ((0, True), (0.1, False)):
        coef = {"k": f"Uniform({lowest}, 2)"}
        model = be.NonlinearRegression("y ~ a*(1 - exp(-k*x))", start={"a": 1, "k": 1}, coef=coef)
        fit_lacking("bayes" * improper, model, data)


def test_a_rate_of_exactly_zero_is_an_estimate():
    found = ml(
        "y ~ a*exp(k*x)", {"x": [-2, -1, 0, 1, 2], "y": [1.1, 0.9, 1, 0.9, 1.1]}, start={"a": 2, "k": 0}
    )
    assert_allclose(found, [1, 0], atol=1e-12)


def test_the_search_is_repeatable_and_owns_its_failures():
    data, _ = noisy(wave, DAYS, (10, 2, 7, 2.5), 1)
    assert_array_equal(ml(WAVE, data, start=START), ml(WAVE, data, start=START))
    model = be.NonlinearRegression("y ~ a*exp(-k*x) + c", start={"a": 1, "k": 1, "c": 1})
    fit = fit_lacking("ml map bayes", model, {"x": range(6), "y": range(6)})
    assert "not found" in fit.problems["ml"]
    assert "Try other starts" in fit.problems["ml"]


PUROMYCIN = {
    "x": np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.1], 2),
    "y": np.array([76, 47, 97, 107, 123, 139, 159, 152, 191, 201, 207, 200]),
}
DOSES = {name: np.r_[0, column] for name, column in PUROMYCIN.items()}
SATURATION, YEARS = "y ~ V*x/(K + x)", np.arange(1990.0, 2021)
LIMITS = ["ml_lb", "ml_ub"]


def ml_table(formula, data, **options):
    return be.NonlinearRegression(formula, **options).fit(data, estimators="ml").summary()


@pytest.mark.parametrize(
    "curve", ["t - t/(1 + (x/e)**h)", "t/(1 + (e/x)**h)", "t/(1 + exp(h*(log(e) - log(x))))"]
)
def test_a_dose_of_zero(curve):
    priors = {"t": "Normal(200, 50)", "e": "LogNormal(-2, 1)", "h": "LogNormal(0, 0.5)"}
    model = be.NonlinearRegression(f"y ~ {curve}", start={"t": 200, "e": 0.1, "h": 1}, coef=priors)
    found = model.fit(DOSES, estimators="map").map["coef"]
    assert_allclose(found, [233.175, 0.080466, 0.76615], rtol=1e-5)


def test_a_dose_of_zero_informs_the_baseline():
    def hill(x, b, t, e, h):
        return b + (t - b) * x**h / (e**h + x**h)

    start = {"b": 1, "t": 200, "e": 0.1, "h": 1}
    best, covariance = optimize.curve_fit(hill, *DOSES.values(), [*start.values()], ftol=1e-14, xtol=1e-14)
    table = ml_table("y ~ b + (t - b)/(1 + (e/x)**h)", DOSES, start=start)[:4]
    assert_allclose(table[["ml", "ml_se"]].T, [best, np.sqrt(np.diag(covariance))], rtol=1e-4)


@pytest.mark.parametrize("rate", [0.2, -0.2, 0.33])
def test_growth_over_calendar_years(rate):
    y = 100 * np.exp(rate * (YEARS - 1990)) * (1 + 0.02 * np.sin(7 * YEARS))
    (a, b), _ = optimize.curve_fit(
        lambda x, a, b: a * np.exp(b * x), YEARS - 1990, y, (100, rate), ftol=1e-14
    )
    table = ml_table("y ~ a*exp(b*x)", {"x": YEARS, "y": y}, start={"a": 1, "b": 0.01})
    assert_allclose(table["ml"][:2], [a * np.exp(-1990 * b), b], rtol=1e-4)
    # The limits of log(a) are those of the intercept of a curve that is well scaled.
    logged = ml_table("y ~ exp(a + b*x)", {"x": YEARS, "y": y}, start={"a": -1990 * rate, "b": rate})
    assert_allclose(np.log(table[LIMITS].iloc[0]), logged[LIMITS].iloc[0], rtol=1e-7)


def test_a_low_plateau_counts_under_the_users_own_prior():
    model = be.NonlinearRegression(SATURATION, start={"V": 200, "K": 0.1}, coef={"K": "HalfCauchy(1)"})
    fit_lacking("bayes", model, PUROMYCIN, estimators=["bayes"])


def test_the_default_prior_ends_where_a_low_plateau_begins():
    model = be.NonlinearRegression(SATURATION, start={"V": 200, "K": 0.1})
    row = model.fit_groups(PUROMYCIN | {"g": [0] * 12}, by="g", random_seed=1).summary().iloc[1]
    (x, y), k = map(np.array, PUROMYCIN.values()), np.linspace(0.001, 1, 5000)
    shapes = x / (k[:, None] + x)
    squares = (shapes**2).sum(1)  # V and sigma are integrated out exactly.
    mean = np.average(k, weights=(y @ y - (shapes @ y) ** 2 / squares) ** -5 / np.sqrt(squares))
    assert abs(row["bayes"] - mean) < Z * row["mcse_mean"] and "plateau (default)" in row["prior"]


@pytest.mark.parametrize("options", [{"sigma": 1}, {"sigma": 10, "coef": {"K": "LogNormal(-2, 1)"}}])
def test_a_plateau_without_mass_leaves_the_mean(options):
    model = be.NonlinearRegression(SATURATION, start={"V": 200, "K": 0.1}, **options)
    table = model.fit_groups(PUROMYCIN | {"g": [0] * 12}, by="g", estimators="bayes", random_seed=1).summary()
    sigma, (x, y) = options["sigma"], PUROMYCIN.values()
    k = np.linspace(0.01, 0.2, 2000)
    shapes = x / (k[:, None] + x)
    squares = (shapes**2).sum(1)  # V is integrated out exactly.
    logp = ((shapes @ y) ** 2 / squares - y @ y) / (2 * sigma**2) - np.log(squares) / 2
    logp += stats.lognorm(1, scale=np.exp(-2)).logpdf(k) * ("coef" in options)
    mean = np.average(k, weights=np.exp(logp - logp.max()))
    assert abs(table["bayes"].iloc[1] - mean) < Z * table["mcse_mean"].iloc[1]


def test_limits_are_those_of_confint_for_nls():
    table = ml_table(SATURATION, PUROMYCIN, start={"V": 200, "K": 0.1})
    assert_allclose(table[LIMITS][:2], [[197.30, 229.29], [0.04692, 0.08616]], rtol=1e-4)


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(st.floats(0.01, 1), st.floats(1, 30), st.sampled_from([150, 205, np.inf]), st.booleans())
@example(1, 30, np.inf, False)
def test_limits_lie_on_the_profile_or_on_a_bound(half, sd, most, known):
    x = PUROMYCIN["x"]
    data, _ = noisy(lambda x, v, k: v * x / (k + x), x, (200, half), sd)
    options = {"bounds": {"V": (0, most), "K": (0, None)}, "sigma": sd if known else None}
    table = ml_table(SATURATION, data, start={"V": 100, "K": 0.1}, **options)

    def rss(v, k):
        return ((v * x / (k + x) - data["y"]) ** 2).sum()

    def given_v(v):
        return min(rss(v, 0), optimize.minimize_scalar(lambda u: rss(v, np.exp(u)), bounds=(-15, 25)).fun)

    def given_k(k):
        shape = x / (k + x)
        return rss(min(shape @ data["y"] / (shape @ shape), most), k)

    least = rss(*table["ml"][:2])
    rise = sd**2 * stats.chi2(1).ppf(0.95) if known else least / 10 * stats.f(1, 10).ppf(0.95)
    for profile, limits, end in zip(
        (given_v, given_k), table[LIMITS].to_numpy(), (most, np.inf), strict=False
    ):
        for limit in limits:
            assert 0 <= limit <= end
            share = (profile(min(limit, 1e8)) - least) / rise
            assert share < 1 if limit in (0, end) else share == pytest.approx(1, abs=1e-5)


def test_a_limit_does_not_leap_to_another_branch():
    data, start = {"x": [1, 2, 3, 4, 5], "y": [1.1, 2.1, 2.6, 3.9, 4.3]}, {"V": 1, "K": 1}
    positive = ml_table(SATURATION, data, start=start, bounds=dict.fromkeys("VK", (0, None)))
    assert_allclose(ml_table(SATURATION, data, start=start)[LIMITS], positive[LIMITS], rtol=1e-6)
    assert (positive["ml_lb"] > 0).all()


@pytest.mark.parametrize(("rate", "improper"), [("HalfNormal(1)", False), ("LogNormal(0, 1)", True)])
def test_a_flat_amplitude_needs_a_tail_that_beats_the_exponential(rate, improper):
    """With the amplitude integrated out, the rate's density is its prior times about exp(k * min(x))."""
    data, _ = noisy(lambda x, a, k: a * np.exp(-k * x), np.linspace(1, 10, 30), (5, 0.3), 1.2)
    model = be.NonlinearRegression("y ~ a*exp(-k*x)", start={"a": 1, "k": 1}, coef={"k": rate})
    with pytest.warns(be.EstimateWarning, match="improper") if improper else nullcontext():
        groups = model.fit_groups(data | {"g": [0] * 30}, by="g", estimators="bayes", random_seed=1)
    assert groups.summary()["bayes"].isna().all() == improper


def decay(x, a, k):
    return a * np.exp(-k * x)


def decay_model(**options):
    return be.NonlinearRegression("y ~ a * exp(-k*x)", start={"a": 1, "k": 1}, **options)


def uneven(seed=0, slope=-0.3, n=40, sd=0.5):
    """A decay whose noise changes along it."""
    x = np.linspace(0.2, 8, n)
    se = sd * np.exp(slope * x)
    return {"x": x, "se": se, "y": decay(x, 10, 0.5) + np.random.default_rng(seed).normal(0, se)}


def uneven_loss(point, data, curve=decay):
    sds = np.exp(point[-2] + point[-1] * data["x"])
    return -stats.norm.logpdf(data["y"], curve(data["x"], *point[:-2]), sds).sum()


@given(st.integers(0, 1000), st.floats(-1, 0.1), st.sampled_from([("sigma", 1), ("variance", 2)]))
@settings(max_examples=4, deadline=None, derandomize=True, database=None)
def test_known_errors_give_weighted_least_squares(seed, slope, noise):
    data, (name, power) = uneven(seed, slope), noise
    x, y, se = data["x"], data["y"], data["se"]
    best, cov = optimize.curve_fit(decay, x, y, (10, 0.5), se, absolute_sigma=True, ftol=1e-14)
    fit = decay_model(**{name: be.Column("known")}).fit(data | {"known": se**power}, estimators="ml")
    table = fit.summary()
    assert_allclose(table["ml"], best, rtol=1e-6)
    assert_allclose(table["ml_se"], np.sqrt(np.diag(cov)), rtol=1e-5)
    assert fit.loglik() == pytest.approx(stats.norm.logpdf(y, decay(x, *best), se).sum())
    for k in table.loc["coef[k]", LIMITS]:
        _, [squares], *_ = np.linalg.lstsq((decay(x, 1, k) / se)[:, None], y / se)
        rise = squares - (((y - decay(x, *best)) / se) ** 2).sum()
        assert rise == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-5)


def test_known_errors_steer_the_search():
    """The imprecise rows hold a far larger wave, of another period."""
    se = np.where(DAYS % 2, 100.0, 0.1)
    y = np.where(DAYS % 2, wave(DAYS, 10, 30, 23, 0), wave(DAYS, 10, 2, 7, 1))
    best, _ = optimize.curve_fit(wave, DAYS, y, (10, 2, 7, 1), se)
    found = ml(WAVE, {"x": DAYS, "y": y, "se": se}, start=START, bounds={"T": (4, 60)}, sigma=be.Column("se"))
    assert_allclose(found, best, rtol=1e-5)


def test_a_formula_for_the_noise_against_scipy():
    data = uneven()
    table = decay_model(sigma="~ x").fit(data, estimators="ml").summary()
    assert list(table.index) == ["coef[a]", "coef[k]", "log_sigma[Intercept]", "log_sigma[x]"]
    best = optimize.minimize(uneven_loss, (10, 0.5, -0.7, -0.3), (data,), jac="3-point", tol=1e-8)
    assert_allclose(table["ml"], best.x, rtol=1e-6)
    hessian = approx_hess(best.x, uneven_loss, args=(data,))
    assert_allclose(table["ml_se"], np.sqrt(np.diag(np.linalg.inv(hessian))), rtol=1e-4)
    for (i, _), limit in np.ndenumerate(table[LIMITS]):
        profile = optimize.minimize(
            lambda rest, i=i, limit=limit: uneven_loss(np.insert(rest, i, limit), data), np.delete(best.x, i)
        )
        assert 2 * (profile.fun - best.fun) == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-4)


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(8))
def test_a_slow_decay_that_least_squares_cannot_see(seed):
    def two(x, a, k, b, slow):
        return decay(x, a, k) + decay(x, b, slow)

    x, truth = np.linspace(0, 14, 40), (1000, 1.2, 0.5, 0.4)
    data = {"x": x, "y": two(x, *truth) * np.random.default_rng(seed).normal(1, 0.1, 40)}
    best = optimize.minimize(
        uneven_loss, (*truth, 4, -1), (data, two), "Nelder-Mead", options={"maxfev": 5000}
    )
    start = {"a": 1, "k": 2, "b": 1, "slow": 1}
    model = be.NonlinearRegression("y ~ a*exp(-k*x) + b*exp(-slow*x)", start=start, sigma="~ x")
    assert model.fit(data, estimators="ml").loglik() == pytest.approx(-best.fun, abs=1e-4)


@pytest.mark.parametrize("rows", [1, 2])
def test_a_level_that_the_curve_can_pass_through(rows):
    data = uneven(slope=0) | {"site": np.where(np.arange(40) < rows, "rare", "common")}
    fit = fit_lacking("ml map bayes", decay_model(sigma="~ site"), data)
    assert all("log_sigma[site[T.rare]]" in reason for reason in fit.problems.values())


@pytest.mark.thorough
def test_a_prior_keeps_a_level_from_collapsing():
    rare = np.arange(40) == 5
    data = uneven(slope=0) | {"rare": rare.astype(float)}

    def loss(point):
        sds = np.exp(point[2] + point[3] * rare)
        return point[3] ** 2 / 2 - stats.norm.logpdf(data["y"], decay(data["x"], *point[:2]), sds).sum()

    fit = fit_lacking("ml", decay_model(sigma=be.Linear("~ rare", coef="Normal(0, 1)")), data)
    assert_allclose(fit.summary()["map"], optimize.minimize(loss, (10, 0.5, 0, 0)).x, atol=1e-4)


@pytest.mark.parametrize(
    ("sigma", "changes", "reason"),
    [
        ("~ x + I(2 * x)", {}, "collinear"),
        ("~ x", {"y": decay(uneven()["x"], 10, 0.5)}, "fits the data exactly"),
    ],
)
def test_a_noise_formula_without_an_estimate(sigma, changes, reason):
    fit = fit_lacking("ml map bayes", decay_model(sigma=sigma), uneven() | changes)
    assert reason in fit.problems["ml"]


@pytest.mark.thorough
def test_the_posterior_with_a_noise_formula_against_a_grid():
    """The intercept of the log sd integrates out, to a power of the weighted sum of squares."""
    data = uneven()
    a, k, slope = np.meshgrid(*np.linspace([8.5, 0.45, -0.7], [11.5, 0.55, 0.1], 50).T)
    x, y = data["x"], data["y"]
    squares = (((y - decay(x, a[..., None], k[..., None])) * np.exp(-slope[..., None] * x)) ** 2).sum(-1)
    logs = -slope * x.sum() - len(x) / 2 * np.log(squares)
    means = [np.average(each, weights=np.exp(logs - logs.max())) for each in (a, k, slope)]
    table = fit_lacking("", decay_model(sigma="~ x"), data).summary().drop("log_sigma[Intercept]")
    assert (np.abs(table["bayes"] - means) < Z * table["mcse_mean"]).all()


@pytest.mark.thorough
@pytest.mark.parametrize("sigma", [None, "~ x"])
def test_a_noise_formula_keeps_a_low_plateau_cut_off(sigma):
    """The formula lifts the plateau at a mean of 0 to above 1e-9 of the peak."""
    fit_lacking("", decay_model(sigma=sigma), uneven(slope=-0.1, n=14, sd=0.6))


@pytest.mark.parametrize(
    "noise",
    [
        {"sigma": be.Column("se")},
        {"sigma": "~ x"},
        {"variance": be.Linear("~ x", coef={"x": "Normal(0, 1)", "Intercept": 0})},
    ],
)
def test_the_text_of_a_varying_noise(noise):
    model = decay_model(**noise)
    assert parse_model(repr(model)) == model != decay_model()


@pytest.mark.thorough
@pytest.mark.parametrize("sigma", [be.Column("se"), "~ x"])
def test_what_users_do_with_a_varying_noise(sigma, tmp_path):
    data, model = uneven(), decay_model(sigma=sigma)
    groups = model.fit_groups(data | {"half": np.arange(40) % 2}, by="half", random_seed=1)
    fit = model.fit({name: column[::2] for name, column in data.items()}, estimators="ml")
    assert_allclose(groups[0].summary()["ml"], fit.summary()["ml"], rtol=1e-6)
    fit.save(tmp_path / "fit.nc")
    predicted = be.load(tmp_path / "fit.nc").predict({"x": [3.0], "se": [0.25]}, estimator="ml")
    a, k, *line = fit.summary()["ml"]
    sd = np.exp(line[0] + 3 * line[1]) if line else 0.25
    assert_allclose(predicted[["mean", "sd"]], [[decay(3, a, k), sd]])
    assert fit.check().table["p_value"].notna().all()


def test_bad_known_errors():
    with pytest.raises(be.DataError, match="sigma must be"):
        decay_model(sigma=be.Column("se")).fit(uneven() | {"se": np.zeros(40)})
    with pytest.raises(be.ModelError, match="Only the main formula"):
        decay_model(sigma="y ~ x")
