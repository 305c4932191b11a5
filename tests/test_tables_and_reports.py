"""What a printed table and a report say."""

import html
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import stats

import bayesest as be
from bayesest.reporting.numbers import estimate, estimates

pytestmark = pytest.mark.usefixtures("newton_alone")
TIMES = [2, 5, 9, 14, 20]


@pytest.fixture(scope="module")
def fit():
    return be.Exponential().fit(TIMES, censored=[0, 0, 0, 1, 1], random_seed=1)


def test_counts_and_criteria(fit):
    loglik = 3 * np.log(3 / 50) - 3
    assert "5 observations, 2 censored, 3 events" in repr(fit)
    assert f"log-likelihood is {loglik:.2f} and AIC is {2 - 2 * loglik:.2f}" in fit._repr_html_()
    assert "3 observations, 30 trials, 9 events\n" in repr(be.Binomial(n=10).fit([1, 4], weights=[1, 2]))
    assert "3 observations, 1 event\n" in repr(be.Bernoulli().fit([0, 1, 0]))
    assert repr(be.Binomial(n=12).fit([3])).startswith("Binomial(n=12): 12 trials, 3 events\n")
    capped = be.Normal().fit([-1, 0, 2], censored=[0, 0, 1], estimators="ml")
    assert "3 observations, 1 censored\n" in repr(capped)


@pytest.mark.parametrize(
    ("row", "texts"),
    [
        ((-5.0205, 4.8, -14.62, 4.584), ["-5.0", "[-14.6, 4.6]"]),
        ((-0.231, 0.073, -0.3741, -0.08873), ["-0.231", "[-0.374, -0.089]"]),
        ((0.3123, 5.7, -10.81, 11.43), ["0.3", "[-10.8, 11.4]"]),
        ((35.2, 50, 1.437, 912.3), ["35", "[1.4, 912]"]),
        ((2.5, 0.5, 1.71, 123456.7), ["2.50", "[1.71, 123500]"]),
        ((2.5, 0.5, 0.0, np.inf), ["2.50", "[0, inf]"]),
    ],
)
def test_a_row_is_rounded_to_one_place(fit, row, texts):
    summary = (fit.summary().drop(columns="prior") * np.nan).assign(
        **dict(zip(["ml", "ml_se", "ml_lb", "ml_ub"], row, strict=True))
    )
    assert estimates(summary, ("ml",), 0.95).iloc[0].tolist() == texts


def test_a_comparison_prints_decimals_of_large_criteria_and_one_warning():
    y = np.tile([0, 1, 2, 3], 1000)
    ranked = be.compare_models([be.Poisson(), be.Poisson(mu=1.49)], y, estimators="ml")
    assert f"{2 - 2 * stats.poisson(1.5).logpmf(y).sum():,.2f}" in repr(ranked)
    fit = be.Normal().fit([1, 2, 3, 2, 1, 2, 3, 2, 90], random_seed=1)
    with pytest.warns(be.EstimateWarning, match="elpd_loo of a, b is unreliable"):
        assert repr(be.compare_models({"a": fit, "b": fit})).count("unreliable") == 1


def test_groups_that_fail_alike_share_one_explanation():
    rows = {"g": list("abcc"), "y": [1, 2, 3, 5]}
    with pytest.warns(be.EstimateWarning, match="2 of 3 groups"):
        printed = repr(be.Gamma().fit_groups(rows, by="g", column="y", estimators="ml"))
    assert printed.count("No ML estimate") == printed.count("a, b: No ML estimate") == 1


def test_answers_name_the_rows_of_new():
    fit = be.Normal("y ~ x").fit({"x": [0, 1, 2, 3], "y": [1, 2, 2, 5]}, estimators="ml")
    assert repr(fit.quantile(0.5, {"x": [1, 2]})).split()[:3] == ["q", "row", "ML"]


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (0.65, 0.048, "0.650"),
        (123456.7, 23000, "123000"),
        (1000.123456, 0.0011, "1000.1235"),
        (0.01234, 0.5, "0.012"),
        (-1.2345e-9, 3e-10, "-1.23e-09"),
        (0.0, 1, "0"),
        (2.34567, np.nan, "2.346"),
    ],
)
def test_digits(value, error, text):
    assert estimate(value, error, abs(value) + error) == text


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.floats(-1e30, 1e30), st.floats(1e-9, 1e3))
def test_rounding_is_small_beside_the_uncertainty(value, share):
    error = max(abs(value) * share, 1e-300)
    assert abs(float(estimate(value, error, abs(value) + error)) - value) <= 0.0501 * error


def test_answers_print_as_a_fit_does_and_keep_their_digits(fit):
    for table in (
        fit.derive(life=lambda lam: 1 / lam),
        fit.mean(),
        fit.quantile(0.5),
        fit.survival(3),
        fit.hazard(3),
    ):
        header, _ = repr(pickle.loads(pickle.dumps(table))).splitlines()
        assert re.split(r"\s\s+", header)[-5:] == ["ML", "MAP", "Bayes", "ML 95%", "Bayes 95%"]
        assert "ess_bulk" not in table._repr_html_() and "ess_bulk" in repr(table.T)
    table = fit.derive(**{"<b>": lambda lam: 1 / lam})
    assert table["ml"].item() == pytest.approx(50 / 3) and "  16.7  " in repr(table)
    assert "<b>" not in table._repr_html_()
    table["mine"] = 1
    assert "mine" in repr(table)


def test_a_problem_is_explained_once():
    with pytest.warns(be.EstimateWarning) as caught:
        fit = be.LogisticRegression("y ~ x").fit({"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]})
        fit.mean({"x": [1]})
    for text in (*(str(each.message) for each in caught), " ".join(repr(fit).split())):
        assert text.count("separated") == text.count("No ML, MAP or Bayes") == text.count("Firth") == 1
    assert list(fit.problems) == ["ml", "map", "bayes"]


@pytest.mark.parametrize(
    ("call", "ours"),
    [
        (lambda: be.Poisson("y ~ x", exposure="t"), r"offset\(log"),
        (lambda: be.PoissonRegression("y ~ x", exposure="t"), r"offset\(log"),
        (lambda: be.Poisson().fit([1], exposure=[2]), r"offset\(log"),
        (lambda: be.LinearRegression("y ~ x", family="gamma"), r"be\.Gamma"),
        (lambda: be.Normal(lower=0), "truncated="),
        (lambda: be.Normal().fit_groups({"g": [1], "y": [1]}, by="g", lower=0), "truncated="),
        (lambda: be.cross_validate([be.Normal()], TIMES, random_state=1), "takes random_seed="),
        (lambda: be.Normal().fit(TIMES, drawz=5), "Did you mean 'draws'"),
    ],
)
def test_another_librarys_option(call, ours):
    with pytest.raises(be.ModelError, match=ours):
        call()


def test_a_report_holds_what_was_added_in_order_and_as_text(fit, tmp_path):
    attack, drawn = "<script>alert(1)</script> {{ 7 * 7 }}", Figure()
    include = [
        f"First {attack}\n\nSecond",
        {f"Life {attack}": fit.derive(life=lambda lam: 1 / lam)},
        pd.Series({attack: attack}, name=attack),
        drawn,
        be.Poisson().fit(TIMES, estimators="ml"),
        "Last",
    ]
    fit.report(path := tmp_path / "report.html", title=f"Trial {attack}", include=include)
    page = path.read_text()
    assert "<script" not in page and page.count(html.escape(attack)) == 7 and page.count("<img") == 4
    marks = [
        "<h1>Trial",
        "<p>Second",
        "Results",
        "<h2>Life",
        ">16.7<",
        "<h2>Poisson",
        "<p>Last",
        "Goodness of fit",
    ]
    assert (at := [page.index(mark) for mark in marks]) == sorted(at)
    assert fit.check().verdict in page
    with pytest.raises(be.ModelError, match="include= takes"):
        fit.report(path, include=[3])
    assert path.read_text() == page


def test_a_report_of_groups_has_each_ones_fit(tmp_path):
    groups = be.Poisson().fit_groups({"g": list("aaabbb"), "y": [1, 2, 3, 0, 0, 90]}, by="g", random_seed=1)
    groups.report(path := tmp_path / "report.html")
    assert f"{stats.poisson(2).logpmf([1, 2, 3]).sum():.2f}" in (page := path.read_text())
    assert page.count("does not fit") == page.count("No evidence against") == 1


def test_printed_groups_count_their_events():
    frame = {"g": list("aabb"), "y": [1, 3, 2, 2], "c": [0, 1, 0, 0]}
    printed = " ".join(
        repr(be.Exponential().fit_groups(frame, by="g", censored="c", estimators="ml")).split()
    )
    assert f"n censored events log-likelihood AIC a 2 1 1 {np.log(1 / 4) - 1:.2f}" in printed
    assert f"b 2 0 2 {2 * np.log(2 / 4) - 2:.2f}" in printed
