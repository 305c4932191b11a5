"""Fitting and ranking a list of models, and the likelihood-ratio test."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import bayesest as be

pytestmark = pytest.mark.usefixtures("newton_alone")
RNG = np.random.default_rng(5)
WAITS = RNG.gamma(3, 2, 80)
FRAME = pd.DataFrame(RNG.normal(size=(60, 3)), columns=list("abc")).assign(
    y=lambda f: f.a + 0.3 * f.b + RNG.normal(size=60), k=lambda f: RNG.poisson(np.exp(1 + f.a / 2))
)


def by_ml(models, data, **options):
    return be.compare_models(models, data, estimators="ml", **options)


def against(result):
    return {label: test.against for label, test in result.tests.items()}


def test_models_are_labelled_sorted_and_drawn():
    result = by_ml([be.Exponential(), "LogNormal()", be.Gamma()], WAITS)
    theirs = {
        name: family(*family.fit(WAITS, floc=0))
        for name, family in (
            ("Gamma", stats.gamma),
            ("LogNormal", stats.lognorm),
            ("Exponential", stats.expon),
        )
    }
    logs = pd.DataFrame({name: fitted.logpdf(WAITS) for name, fitted in theirs.items()})
    aic = ([4, 4, 2] - 2 * logs.sum()).sort_values()
    assert list(result.table.index) == list(result.fits) == list(aic.index)
    assert_allclose(result.table["aic_diff"], aic - aic.min(), atol=1e-6)
    vuong = 2 * np.sqrt(len(WAITS)) * logs.sub(logs[aic.index[0]], axis=0).std(ddof=0)
    assert_allclose(result.table["aic_diff_se"], vuong[aic.index], rtol=1e-6)
    lines = result.plot().axes[0].lines
    assert [line.get_label() for line in lines] == list(aic.index)
    for line in lines:
        assert_allclose(line.get_ydata(), theirs[line.get_label()].pdf(line.get_xdata()), rtol=1e-5)
    assert against(result) == {"Gamma": "Exponential"}
    lr = 2 * (logs["Gamma"] - logs["Exponential"]).sum()
    assert_allclose(result.table.loc["Gamma", "lr":], [lr, 1, stats.chi2.sf(lr, 1)], rtol=1e-6)


def test_fits_keep_their_order_and_shared_names_are_told_apart():
    fits = [m.fit(WAITS, estimators="ml") for m in (be.Exponential(), be.Normal(sigma=3), *[be.Normal()] * 2)]
    labels = ["Exponential", "Normal(sigma=3)", "Normal() #1", "Normal() #2"]
    assert list(be.compare_models(fits).table.index) == labels
    assert list(be.compare_models(fits=dict(enumerate(fits))).table.index) == [0, 1, 2, 3]
    for arguments, options in (((fits, WAITS), {}), ((fits,), {"draws": 9}), ((be.Gamma(), WAITS), {})):
        with pytest.raises(be.ModelError):
            be.compare_models(*arguments, **options)


def test_a_model_that_cannot_take_the_data_loses_no_other():
    with pytest.warns(be.EstimateWarning, match="Gamma could not be fitted.*above 0"):
        result = by_ml([be.Gamma(), be.Normal()], WAITS - 5)
    assert list(result.table.index) == ["Normal", "Gamma"] and result.table.loc["Gamma"].isna().all()
    with pytest.raises(be.DataError, match="above 0"):
        by_ml([be.Gamma(), be.LogNormal()], WAITS - 5)


def test_regressions_are_nested_by_their_span():
    formulas = ["y ~ c", "y ~ I(a + b)", "y ~ a + b", "y ~ a + I(a**2) + c"]
    result = by_ml({formula: be.LinearRegression(formula) for formula in formulas}, FRAME)
    assert against(result) == {"y ~ a + b": "y ~ I(a + b)", "y ~ a + I(a**2) + c": "y ~ c"}
    for large, small in against(result).items():
        expected = smf.ols(large, FRAME).fit().compare_lr_test(smf.ols(small, FRAME).fit())
        assert_allclose(result.table.loc[large, ["lr", "lr_p", "lr_df"]], expected)
    assert "against" in repr(result)


@settings(max_examples=5, derandomize=True, deadline=None, database=None)
@given(st.sampled_from([1e-6, 1, 1e6]), st.sampled_from([0, 2000, 1e8]))
@pytest.mark.thorough
def test_nesting_does_not_depend_on_units(scale, shift):
    frame = FRAME.assign(t=scale * (FRAME.a + shift))
    models = {formula: be.LinearRegression(formula) for formula in ("y ~ t", "y ~ a + b", "y ~ b + c")}
    assert against(by_ml(models, frame)) == {"y ~ a + b": "y ~ t"}


@pytest.mark.parametrize(
    ("small", "large", "nested"),
    [
        ("LinearRegression('y ~ a + b', coef={'b': 1})", "LinearRegression('y ~ a + b')", True),
        ("LinearRegression('y ~ a + b', coef={'b': 1})", "LinearRegression('y ~ a + c')", False),
        ("LinearRegression('y ~ a', sigma=2)", "LinearRegression('y ~ a + b', variance=4)", True),
        ("LinearRegression('y ~ a')", "LinearRegression('y ~ a + b + c', sigma=1)", False),
        ("PoissonRegression('k ~ 1', offset='b')", "PoissonRegression('k ~ a', offset='b')", True),
        ("PoissonRegression('k ~ 1', offset='b')", "PoissonRegression('k ~ a')", False),
    ],
)
def test_known_values_and_offsets_must_agree(small, large, nested):
    assert against(by_ml({0: small, 1: large}, FRAME)) == ({1: 0} if nested else {})


def test_a_value_on_the_boundary_has_half_the_p_value():
    row = by_ml([be.Poisson(), be.NegativeBinomial()], FRAME.k).table.loc["NegativeBinomial"]
    assert row["lr"] > 0 and row["lr_p"] == pytest.approx(stats.chi2.sf(row["lr"], 1) / 2)
    row = by_ml([be.Normal(), be.StudentT()], np.linspace(0, 1, 30)).table.loc["StudentT"]
    assert_allclose(row[["lr", "lr_p", "aic_diff", "aic_diff_se"]], [0, 1, 2, 0], atol=1e-6)
    result = by_ml([be.Uniform(lower=0), be.Uniform()], WAITS)
    assert result.table["lr"].max() > 0 and result.table["lr_p"].isna().all() and "limit" in repr(result)


def test_a_curve_is_tested_at_its_own_bound():
    curve = "y ~ p * b + q * a"
    small = be.NonlinearRegression(curve, start={"q": 1}, coef={"p": 0})
    large = be.NonlinearRegression(curve, start={"p": 1, "q": 1}, bounds={"p": (0, 9)})
    _, p, _ = smf.ols("y ~ 0 + a + b", FRAME).fit().compare_lr_test(smf.ols("y ~ 0 + a", FRAME).fit())
    assert by_ml([small, large], FRAME).table["lr_p"].max() == pytest.approx(p / 2)
