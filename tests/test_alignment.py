"""Labelled values go by label, and a name means one thing in every group."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import bayesest as be
from bayesest.cli.main import main

pytestmark = pytest.mark.usefixtures("newton_alone")
ROWS = pd.DataFrame(np.random.default_rng(0).normal([0, 5, 20], [1, 2, 3], (12, 3)), columns=list("abc"))
MODES = {"estimators": ["ml", "map"]}


def reloaded(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    return be.load(tmp_path / "fit.nc")


@settings(derandomize=True, max_examples=4, deadline=None, database=None)
@given(st.permutations(list("abc")), st.permutations(list("abc")))
def test_known_means_and_covariances_go_by_label(rows, columns):
    fit = be.MvNormal(mu=ROWS.mean()[rows]).fit(ROWS, **MODES)
    assert_allclose(fit.ml["cov"], ROWS.cov(ddof=0))
    fit = be.MvNormal(cov=ROWS.cov().loc[rows, columns]).fit(ROWS, **MODES)
    assert_allclose(fit.summary()["ml_se"], ROWS.sem())


def test_a_labelled_joint_prior_survives_saving(tmp_path):
    mu, scale = pd.Series({"c": 1.0, "a": 2, "b": 3}), ROWS[["b", "c", "a"]].cov()
    model = be.MvNormal(prior=be.NormalInverseWishart(mu, 4, 5, scale))
    fit = reloaded(model.fit(ROWS[:6], **MODES), tmp_path)
    assert fit.model == model
    assert_allclose(fit.update(ROWS[6:]).map["mu"], (ROWS.sum() + 4 * mu)[list("abc")] / 16)
    by_position = be.MvNormal(prior=be.NormalInverseWishart([2, 3, 1], 4, 5, ROWS.cov().to_numpy()))
    for covariance in ("full", "shared"):
        found, expected = (
            be.ParametricClassifier(each, covariance=covariance).fit(ROWS, [0, 1] * 6).predict_proba(ROWS)
            for each in (model, by_position)
        )
        assert_allclose(found, expected)


def test_data_with_no_labels_go_by_position_and_other_labels_are_refused():
    model = be.MvNormal(mu=ROWS.mean())
    assert_allclose(model.fit(ROWS.to_numpy(), **MODES).ml["cov"], ROWS.cov(ddof=0))
    assert_allclose(
        be.MvNormal(mu=pd.Series(ROWS.mean().array)).fit(ROWS, **MODES).ml["cov"], ROWS.cov(ddof=0)
    )
    with pytest.raises(be.ModelError, match="has the labels 'a', 'b', 'c', where 'a', 'b', 'z'"):
        model.fit(ROWS.rename(columns={"c": "z"}))


def test_loglik_takes_labelled_values():
    mu, cov = ROWS.mean()[::-1], ROWS[["b", "c", "a"]].cov()
    expected = stats.multivariate_normal(ROWS.mean(), ROWS.cov()).logpdf(ROWS).sum()
    for model in (be.MvNormal(), be.MvNormal(mu=[0, 0, 0])):
        fit = model.fit(ROWS, **MODES)
        assert fit.loglik(mu=mu, cov=cov) == pytest.approx(expected)
        with pytest.raises(be.ModelError, match="has the labels"):
            fit.loglik(mu=mu.rename({"c": "z"}), cov=cov)


def test_labelled_priors_on_coefficients():
    mu, terms = pd.Series({"a": 7.0, "Intercept": -3}), ["a", "Intercept"]
    x, y = np.c_[np.ones(12), ROWS["a"]], ROWS["b"]
    expected = np.linalg.solve(x.T @ x + np.diag([1, 4]), x.T @ y + [-3, 28])
    for priors in (
        {"coef": be.MvNormal(mu, pd.DataFrame(np.diag([1 / 4, 1]), columns=terms)), "sigma": 1},
        {"prior": be.NormalInverseGamma(mu, pd.Series([4, 1], terms), 2, 2)},
    ):
        assert_allclose(be.LinearRegression("b ~ a", **priors).fit(ROWS, **MODES).map["coef"], expected)


def test_a_labelled_dirichlet_names_categories_that_were_not_seen():
    fit = be.Categorical(p="Dirichlet({3: 5, -1: 2, 2: 1})").fit([-1, -1, 2], **MODES)
    assert fit.map["p"].to_dict() == pytest.approx({-1: 3 / 8, 2: 1 / 8, 3: 4 / 8})


@pytest.mark.parametrize(
    "values", [[[0.5, 0.5], [0.9, 0.1]], pd.DataFrame({"b": [0.5, 0.1], "a": [0.5, 0.9]})]
)
@pytest.mark.parametrize(
    ("family", "data"), [(be.Categorical, list("aaab")), (be.Multinomial, {"a": 3, "b": 1})]
)
def test_candidate_probabilities(family, data, values):
    fit = family(p=be.OneOf(values)).fit(data, random_seed=1)
    assert fit.ml["p"].tolist() == fit.map["p"].tolist() == [0.9, 0.1]
    assert_allclose(fit.candidates["posterior"], np.array([0.0625, 0.0729]) / 0.1354)


@pytest.mark.parametrize("index", [["a", "b"], [0, 1], pd.date_range("2020", periods=2)])
def test_trials_are_aligned_with_the_rows(index, tmp_path):
    model, y = be.Binomial(n=pd.Series([50, 100], index)[::-1]), pd.Series([3, 40], index)
    expected = stats.binom.logpmf([3, 40], [50, 100], 0.3).sum()
    for each in (model, reloaded(model.fit(y, **MODES), tmp_path).model):
        assert each.fit(y, **MODES).loglik(p=0.3) == pytest.approx(expected)
    assert model.fit([40, 3], **MODES).loglik(p=0.3) == pytest.approx(expected)
    groups = model.fit_groups(pd.DataFrame({"y": y, "g": [1, 2]}), by="g", **MODES)
    assert_allclose(groups.summary()["ml"], [0.06, 0.4])


def test_an_index_that_only_overlaps_is_refused():
    with pytest.raises(be.DataError, match="n has a value for c"):
        be.Binomial(n=pd.Series({"b": 100, "c": 50})).fit(pd.Series({"a": 3, "b": 40}))


def levels_by_group(**groups):
    """Without noise on average: the levels u, v and w have the means 1, 5 and 9, and x has the slope 2."""
    cells = [(g, k, x, e) for g, ks in groups.items() for k in ks for x in (0, 1) for e in (-1, 1)]
    frame = pd.DataFrame(cells, columns=["g", "k", "x", "e"])
    return frame.assign(y=frame["k"].map({"u": 1, "v": 5, "w": 9}) + 2 * frame["x"] + frame["e"])


def test_a_group_without_the_reference_level_says_so(tmp_path):
    frame = levels_by_group(a="vw", b="uvw", c="uw", d="w")
    groups = be.LinearRegression("y ~ k + x").fit_groups(frame, by="g", **MODES)
    expected = {
        "a": {"Intercept (k without u)": 5, "k[T.w] (k without u)": 4, "x": 2},
        "b": {"Intercept": 1, "k[T.v]": 4, "k[T.w]": 8, "x": 2},
        "c": {"Intercept": 1, "k[T.w]": 8, "x": 2},
        "d": {"Intercept (k only w)": 9, "x": 2},
    }
    for key, coef in expected.items():
        assert groups[key].ml["coef"].to_dict() == pytest.approx(coef)
        assert groups.summary().loc[key].index[:-1].tolist() == [f"coef[{name}]" for name in coef]
    fit = reloaded(groups["a"], tmp_path)
    assert fit.ml["coef"].to_dict() == pytest.approx(expected["a"])
    assert fit.predict({"k": "w", "x": 1}, estimator="ml")["mean"].item() == pytest.approx(11)


@pytest.mark.parametrize("terms", ["k * x", "C(k, Sum) + center(x)", "0 + k + x", "C(k, Helmert) + x", "k:x"])
def test_a_name_has_one_value_where_the_groups_have_one_truth(terms):
    frame = levels_by_group(a="vw", b="uvw", c="uw", d="uv")
    frame["y"] += frame["x"] * (frame["k"] == "u") * ("k * x" in terms)
    frame["y"] -= frame["k"].map({"u": 1, "v": 5, "w": 9}) * (terms == "k:x")
    ml = be.LinearRegression(f"y ~ {terms}").fit_groups(frame, by="g", estimators="ml").summary()["ml"]
    assert_allclose(ml.groupby("parameter").max(), ml.groupby("parameter").min(), atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        be.LinearRegression("y ~ scale(x)"),
        be.LinearRegression("y ~ k", coef={"k[T.v]": 4}),
        be.LinearRegression("y ~ C(k, Treatment('v'))"),
        be.NonlinearRegression("y ~ b / (x + 1)", start={"b": 1}),
    ],
)
def test_an_error_names_its_group(model):
    frame = levels_by_group(a="uv", b="uw", c="uv")
    frame.loc[frame["g"] == "b", "x"] = -1
    with pytest.raises((be.DataError, be.ModelError), match=r"^In the group 'b': "):
        model.fit_groups(frame, by="g", estimators="ml")


@pytest.mark.parametrize(
    ("last", "options"),
    [(0, {"censored": [0, 0, 1]}), (None, {"missing": "drop"}), (1, {"weights": [1, 1, 0]})],
)
def test_a_group_with_no_usable_row_is_named(last, options):
    with pytest.warns(be.EstimateWarning, match=r"1 of 2 groups are left out \(b\)"):
        groups = be.Weibull().fit_groups({"y": [1, 3, last], "g": list("aab")}, by="g", **MODES, **options)
    assert list(groups) == ["a"]
    assert "left out (b)" in repr(groups)


def test_a_label_with_a_nul_is_saved(tmp_path):
    fit = reloaded(be.Categorical().fit(["a\0b", "c", "c", "c"], draws=10), tmp_path)
    assert fit.ml["p"].to_dict() == {"a\0b": 0.25, "c": 0.75}


def test_the_command_leaves_the_callers_warning_settings(capsys):
    before = list(warnings.filters), warnings.showwarning
    main(["--help"])
    with pytest.raises(SystemExit):
        main(["fit"])
    assert (warnings.filters, warnings.showwarning) == before


def test_a_study_does_not_score_a_scale_against_a_rate():
    with pytest.raises(be.ModelError, match="mean different things by alpha, beta"):
        be.compare_estimators({"g": be.Gamma(), "w": be.Weibull()}, truth={"alpha": 2, "beta": 3}, n=10)
