"""A formula on any family: against the plain family, its groups, statsmodels and SciPy."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats
from specimens import SPECIMENS, fit_lacking, for_each, maximise

import bayesest as be
from bayesest.models.text import families, parse_model

pytestmark = pytest.mark.usefixtures("newton_alone")
ML = {"estimators": "ml"}
UNIVARIATE = [
    name for name, family in families().items() if family.univariate and not name.endswith("Regression")
]
BY_MEAN = {"Gamma": ["alpha"], "HurdleGamma": ["alpha", "psi"], "Beta": ["nu"], "BetaBinomial": ["nu"]}

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": RNG.normal(size=60), "g": np.repeat(list("abc"), 20), "u": RNG.random(60)})
ROWS["time"] = np.exp(1 + ROWS["x"] / 2) * RNG.weibull(2, 60)
ROWS["y"] = 1 + ROWS["x"] + RNG.normal(size=60)
ROWS["hit"] = ROWS["y"] > 1
ROWS["count"] = RNG.poisson(np.exp(1 + ROWS["x"] / 2))


def two_groups(name):
    specimen = SPECIMENS[name]
    y = np.concatenate([specimen.data(seed) for seed in range(6)])
    return pd.DataFrame({"y": y, "g": np.repeat(["a", "b"], len(y) // 2)})


@for_each(UNIVARIATE)
def test_an_intercept_alone_gives_the_plain_family(name):
    specimen, data = SPECIMENS[name], two_groups(name)
    model = getattr(be, name)("y ~ 1", **specimen.options)
    fit, plain = model.fit(data, **ML), specimen.model(name).fit(data["y"], **ML)
    assert fit.loglik() == pytest.approx(plain.loglik(), abs=1e-7)
    assert_allclose(fit.logpdf(data, "ml"), plain.logpdf(data["y"], "ml"), atol=1e-6)
    assert parse_model(repr(model)) == model == pickle.loads(pickle.dumps(model))


@for_each(name for name in UNIVARIATE if name != "OrderedLogistic")
def test_a_factor_on_every_parameter_gives_the_groups(name):
    specimen, data = SPECIMENS[name], two_groups(name)
    plain = specimen.model(name)
    others = BY_MEAN.get(name, [p.name for p in plain.parameters if p.name != plain.main])
    fit = getattr(be, name)("y ~ g", **specimen.options, **dict.fromkeys(others, "~ g")).fit(data, **ML)
    groups = plain.fit_groups(data, by="g", **ML)
    expected = [groups[key].logpdf(rows["y"], "ml") for key, rows in data.groupby("g")]
    assert_allclose(fit.logpdf(data, "ml"), np.concatenate(expected), atol=1e-6)


@pytest.mark.parametrize(("link", "theirs"), [("probit", "Probit"), ("cloglog", "CLogLog"), (None, "Logit")])
def test_links_and_offsets_match_statsmodels(link, theirs):
    family = sm.families.Binomial(getattr(sm.families.links, theirs)())
    peer = sm.GLM(ROWS["hit"], sm.add_constant(ROWS["x"]), family, offset=ROWS["u"]).fit(tol=1e-13)
    fit = be.Bernoulli("hit ~ offset(u) + x", link=link).fit(ROWS, **ML)
    assert_allclose(fit.ml["coef"], peer.params, rtol=1e-6)
    assert fit.loglik() == pytest.approx(peer.llf)


def test_an_offset_keeps_the_closed_forms_of_least_squares():
    peer = sm.OLS(ROWS["y"] - ROWS["u"], sm.add_constant(ROWS["x"])).fit()
    fit = be.Normal("y ~ x + offset(u)").fit(ROWS, random_seed=1)
    assert_allclose(fit.summary().iloc[:2][["ml_lb", "ml_ub"]], peer.conf_int())
    assert_allclose(fit.predict()["mean"], peer.fittedvalues + ROWS["u"])
    assert fit.idata.attrs["sampler"] == "direct"


def test_a_column_of_known_errors_is_weighted_least_squares():
    peer = sm.WLS(ROWS["y"], sm.add_constant(ROWS["x"]), ROWS["u"] ** -2).fit(cov_type="fixed scale")
    table = be.Normal("y ~ x", sigma=be.Column("u")).fit(ROWS, **ML).summary()
    assert_allclose(table[["ml", "ml_lb", "ml_ub"]], np.c_[peer.params, peer.conf_int()], rtol=1e-6)
    pooled = be.Normal(sigma=be.Column("u")).fit(ROWS, column="y", **ML)
    assert pooled.ml["mu"] == pytest.approx(np.average(ROWS["y"], weights=ROWS["u"] ** -2))
    with pytest.raises(be.DataError, match=r"row 0 of 'u'.*positive"):
        pooled.model.fit(ROWS.assign(u=0), column="y")


def test_formulas_combine_with_intervals_truncation_and_weights():
    data = ROWS.assign(lower=np.floor(ROWS["time"]), upper=np.ceil(ROWS["time"]), w=1 + np.arange(60) % 3)
    data["entry"] = data["lower"] * data["u"]

    def loglik(at):
        life = stats.weibull_min(np.exp(at[2] + at[3] * data["x"]), scale=np.exp(at[0] + at[1] * data["x"]))
        return data["w"] @ np.log((life.sf(data["lower"]) - life.sf(data["upper"])) / life.sf(data["entry"]))

    options = {"interval": ("lower", "upper"), "truncated": ("entry", None), "weights": "w"}
    fit = be.Weibull("~ x", alpha="~ x").fit(data, **options, **ML)
    assert list(fit.ml) == ["coef", "log_alpha"]
    assert_allclose(fit.summary()["ml"], maximise(loglik, [1, 0.5, 0.7, 0]), atol=1e-6)


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.integers(-8, 8), st.integers(-6, 6))
@pytest.mark.thorough
def test_the_units_and_offsets_of_predictors_do_not_matter(power, shift):
    model, unit = be.Gamma("time ~ x", alpha="~ x"), 10.0**power
    usual = model.fit(ROWS, **ML).summary()
    moved = model.fit(ROWS.assign(x=unit * (ROWS["x"] + 10.0**shift)), **ML).summary()
    slopes, columns = ["coef[x]", "log_alpha[x]"], ["ml", "ml_se", "ml_lb", "ml_ub"]
    assert_allclose(moved.loc[slopes, columns] * unit, usual.loc[slopes, columns], rtol=1e-4)


LAST = ROWS["g"] == "c"
NO_ESTIMATE = {
    "collinear": (be.Weibull("time ~ x + I(2 * x)"), {}, r"coef\[x\], coef\[I\(2 \* x\)\] are collinear"),
    "collinear spread": (be.Normal("y ~ 1", sigma="~ x + I(2 * x)"), {}, r"log_sigma\[x\].*collinear"),
    "probit": (be.Bernoulli("I(x > 0) ~ x + u", link="probit"), {}, r"separated by coef\[x\],"),
    "no failures": (be.Weibull("time ~ x + g"), {"censored": LAST}, r"no failure.*coef\[g\[T.c\]\],"),
    "undetected": (be.Normal("y ~ x + g"), {"left_censored": LAST}, r"coef\[g\[T.c\]\],"),
    "only zeros": (be.NegativeBinomial("zeroed ~ g"), {}, r"all zero.*coef\[g\[T.c\]\],"),
    "one row": (be.Normal("y ~ alone", sigma="~ alone"), {}, r"log_sigma\[alone\].*collapses"),
    "exact": (be.Weibull("exp(x) ~ x"), {}, "fits the data exactly"),
    "two failures": (be.LogNormal("time ~ x"), {"event": "two"}, "within its bounds|too few"),
    "ordinal": (be.OrderedLogistic("level ~ x + u"), {}, r"separated by coef\[x\]"),
    "no amounts": (be.HurdleGamma("zeroed ~ g"), {}, r"above zero.*coef\[g\[T.c\]\],"),
    "one amount": (be.HurdleGamma("zeroed ~ x", alpha="~ alone"), {}, r"log_alpha\[alone\].*collapses"),
    "one Cauchy row": (be.Cauchy("y ~ x", beta="~ alone"), {}, r"log_beta\[alone\].*collapses"),
    "one maximum": (be.GenExtreme("y ~ x", sigma="~ alone"), {}, r"log_sigma\[alone\].*collapses"),
}


@pytest.mark.parametrize("case", NO_ESTIMATE)
def test_the_reason_for_no_estimate_names_the_columns(case):
    model, options, reason = NO_ESTIMATE[case]
    extremes = ROWS["x"].isin([ROWS["x"].min(), ROWS["x"].max()])
    data = ROWS.assign(zeroed=ROWS["count"] * ~LAST, alone=1.0 * (ROWS.index == 0), two=extremes)
    data["level"] = np.digitize(ROWS["x"], [-0.5, 0.5])
    if case == "two failures":
        data["time"] *= 1 + 100 * extremes
    fit = fit_lacking("ml map bayes", model, data, **options)
    assert pd.Series(fit.problems).str.contains(reason).all()


def test_a_proper_prior_gives_a_level_with_no_failures_a_mode():
    def logpost(at):
        life = stats.weibull_min(at[2], scale=np.exp(at[0] + at[1] * LAST))
        return np.where(LAST, life.logsf(ROWS["time"]), life.logpdf(ROWS["time"])).sum() - at[1] ** 2 / 2

    model = be.Weibull("time ~ last", coef="Normal(0, 1)")
    fit = fit_lacking("ml", model, ROWS.assign(last=1 * LAST), censored=LAST, estimators=["ml", "map"])
    assert_allclose(fit.summary()["map"], maximise(logpost, [1, 1, 1]), rtol=1e-6)


def test_an_unseen_inner_level_ties_its_cutpoints():
    data = ROWS.assign(level=np.array([0, 1, 3])[np.digitize(ROWS["y"], [0.5, 1.5])])
    tied = be.OrderedLogistic("level ~ x", categories=[0, 1, 2, 3]).fit(data, **ML).summary()["ml"]
    assert_allclose(tied, be.OrderedLogistic("level ~ x").fit(data, **ML).summary()["ml"].iloc[[0, 1, 2, 2]])


def test_a_level_with_no_excess_zeros_is_named():
    counts = {"y": [0, 0, 0, 0, 3, 4, 5, 0, 1, 1, 2, 1, 2, 1], "g": ["a"] * 7 + ["b"] * 7}
    fit = fit_lacking("ml", be.ZeroInflatedPoisson("y ~ g", psi="~ g"), counts, estimators=["ml"])
    assert "no limit on logit_psi[g[T.b]]." in fit.problems["ml"]


def test_positional_text_without_a_tilde_is_still_a_prior():
    assert be.Bernoulli("Beta(2, 2)") == be.Bernoulli(p="Beta(2, 2)")
    assert be.Weibull(beta="time ~ x") == be.Weibull("time ~ x")
    assert be.Gamma(mu=be.Linear("time ~ x", coef="Normal(0, 1)")) == be.Gamma(
        "time ~ x", coef="Normal(0, 1)"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Weibull('time ~ x', beta=2)", "leave beta= out"),
        ("Weibull(coef=Normal(0, 1))", "goes with a formula"),
        ("Poisson('count ~ x', link='probit')", "may be log"),
        ("Gamma('time ~ x', beta=1)", "Unknown parameter"),
        ("Normal('y ~ x', sigma='y ~ x')", "Only the main formula"),
        ("Poisson('count ~ x * offset(u)')", "term of its own"),
        ("Weibull('time ~ __import__(1)')", "Unknown function"),
        ("Weibull('time ~ offset(open(u))')", "Unknown function"),
    ],
)
def test_bad_models_are_refused(text, message):
    with pytest.raises(be.ModelError, match=message):
        parse_model(text)


def test_a_cloglog_has_limits_though_far_rows_overflow():
    x, y = np.r_[1:21, 500, -500], np.r_[[0] * 9, 1, 0, [1] * 9, 1, 0]
    table = be.Bernoulli("y ~ x", link="cloglog").fit({"x": x, "y": y}, **ML).summary()
    # By SciPy's root finder on the profile.
    assert_allclose(table[["ml_lb", "ml_ub"]], [[-36.9246, -3.166434], [0.277248, 3.35091]], rtol=1e-5)


@pytest.mark.parametrize("side", [1, -1])
def test_a_skew_normal_gives_no_local_maximum_below_a_half_normal(side):
    rng = np.random.default_rng(3)
    x = rng.normal(size=40)
    y = stats.skewnorm.rvs(3, x, random_state=rng)
    design = sm.add_constant(x)
    below = {"type": "ineq", "fun": lambda b: y - design @ b}
    squares = optimize.minimize(lambda b: ((y - design @ b) ** 2).mean(), [-9, 0], constraints=below).fun
    local = optimize.minimize(
        lambda p: -stats.skewnorm.logpdf(y, p[3], design @ p[:2], np.exp(p[2])).sum(), [0, 1, 0, 2]
    )
    assert local.x[3] < 10
    assert 40 * stats.halfnorm.logpdf(squares**0.5, scale=squares**0.5) > -local.fun
    with pytest.warns(be.EstimateWarning, match="half-normal"):
        fit = be.SkewNormal("y ~ x").fit({"x": x, "y": side * y}, **ML)
    assert np.isnan(fit.ml["alpha"])


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.floats(-3, 3), st.floats(-6, 6))
def test_directions_may_wrap_around_the_circle(shift, slope):
    design = np.column_stack([np.ones(60), ROWS["g"] == "b", ROWS["g"] == "c", ROWS["x"]])
    truth = [1, shift, -2, slope]
    y = np.random.default_rng(0).vonmises(design @ truth, 4)
    peer = optimize.minimize(lambda b: -np.cos(y - design @ b).sum(), truth).x
    peer[1] = np.angle(np.exp(1j * peer[1]))
    assert_allclose(be.VonMises("y ~ g + x").fit(ROWS.assign(y=y), **ML).ml["coef"], peer, atol=1e-4)


def test_a_direction_has_the_posterior_of_one_turn_or_none():
    y = np.random.default_rng(0).vonmises(3, 4, 60)
    model, one = be.VonMises("y ~ 1", kappa=4), {"by": "all", "random_seed": 1}
    fit = model.fit_groups({"y": y, "all": [0] * 60}, **one)[0]
    assert fit.bayes["coef"].iloc[0] == pytest.approx(stats.circmean(y), abs=0.01)
    with pytest.warns(be.EstimateWarning, match="one turn"):
        model.fit({"y": y[:1]})


def test_a_wald_levels_off_as_a_level_s_mean_grows():
    y = np.r_[np.random.default_rng(0).wald(3, 3, 20), 0.5, 9]
    fit = be.Wald("y ~ g").fit({"y": y, "g": ["a"] * 20 + ["b"] * 2}, **ML)
    row = fit.summary().loc["coef[g[T.b]]"]
    assert row["ml"] == pytest.approx(np.log(y[20:].mean() / y[:20].mean()))
    assert row["ml_ub"] == np.inf
    assert "default" in row["prior"]


def test_trials_with_no_overdispersion_name_the_binomial():
    with pytest.warns(be.EstimateWarning, match="towards that of a Binomial"):
        be.BetaBinomial("y ~ x", n=12).fit(ROWS.assign(y=5 + ROWS["hit"]), **ML)


def test_a_direction_is_predicted_on_the_turn_around_it():
    y = np.random.default_rng(0).vonmises(3 + ROWS["x"] / 2, 4)
    fit = be.VonMises("y ~ x").fit(ROWS.assign(y=y), **ML)
    row = fit.predict({"x": [1.0]}, "ml").iloc[0]
    expected = stats.vonmises.interval(0.95, fit.ml["kappa"], fit.ml["coef"].sum())
    assert_allclose(row[["lb", "ub"]], expected, rtol=1e-6)


def test_a_row_censored_at_zero_counts_if_the_response_moves_it_off_zero():
    data = {"t": [0, 0, 1, 3, 5], "lost": [True, True, False, False, False]}
    fit = be.Exponential("I(t + 1) ~ 1").fit(data, censored="lost", estimators="ml")
    assert_allclose(fit.ml["coef"], np.log(3 / 14))  # Failures over the total time.
