"""Information criteria, cross-validation, the ridge penalty, and bias and variance."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.formula.api as smf
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_score

import bayesest as be

pytestmark = pytest.mark.usefixtures("newton_alone")
RNG = np.random.default_rng(0)
X = np.linspace(-1, 1, 43)
FRAME = pd.DataFrame({"x": X, "y": np.sin(3 * X) + RNG.normal(0, 0.3, len(X))})
WAITS = RNG.gamma(4, 2, 53)
FOLDS = KFold(5, shuffle=True, random_state=3)


def polynomial(degree, **priors):
    return be.LinearRegression(" + ".join(["y ~ 1", *(f"I(x**{i + 1})" for i in range(degree))]), **priors)


def test_criteria_equal_closed_forms_and_arviz():
    fits = {
        "exponential": be.Exponential().fit(WAITS, random_seed=1),
        "normal": be.Normal().fit(WAITS, random_seed=1),
    }
    table, n = be.compare_models(fits).table, len(WAITS)
    logliks = np.array(
        [-n * (1 + np.log(WAITS.mean())), stats.norm.logpdf(WAITS, WAITS.mean(), WAITS.std()).sum()]
    )
    assert_allclose(table["loglik"], logliks)
    assert_allclose(table["aic"], [2, 4] - 2 * logliks)
    assert_allclose(table["bic"], np.log(n) * np.array([1, 2]) - 2 * logliks)
    assert table.loc["exponential", "elpd_loo"] == pytest.approx(
        stats.lomax.logpdf(WAITS, n, scale=WAITS.sum() - WAITS).sum(), abs=0.05
    )
    loo = az.loo(fits["normal"].to_arviz(), reff=1)
    assert_allclose(table.loc["normal", ["elpd_loo", "elpd_se"]], [loo.elpd, loo.se])


def legend(result):
    return [text.get_text() for text in result.plot().legends[0].get_texts()]


@pytest.mark.filterwarnings("ignore:.*Pareto k", "ignore:Estimated shape")
def test_elpd_differences_equal_arviz_and_a_tie_is_a_tie():
    models = {"level": polynomial(0), "cubic": polynomial(3), "quartic": polynomial(4)}
    fits = {label: model.fit(FRAME, random_seed=1) for label, model in models.items()}
    result = be.compare_models(fits)
    loos = {label: az.loo(fit.to_arviz(), reff=1, pointwise=True) for label, fit in fits.items()}
    expected = az.compare(loos, round_to="none").loc[list(fits), ["elpd_diff", "dse"]]
    assert_allclose(result.table[["elpd_diff", "elpd_diff_se"]], expected)
    text = " ".join(repr(result).split())
    assert "A tie by AIC: cubic, quartic." in text and "A tie by leave-one-out: cubic, quartic." in text
    assert "a tie for best" in legend(result)
    clear = be.compare_models({label: fits[label] for label in ("level", "cubic")})
    assert "tie" not in repr(clear) + "".join(legend(clear)) and "Best by BIC: cubic." in repr(clear)


@settings(max_examples=3, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 99))
@example(69)  # One of its rows sways the cubic, which is rightly flagged, and has no bearing on the pairing.
@pytest.mark.filterwarnings("ignore:.*Pareto k")
def test_rows_are_paired_whatever_their_order_and_weights(seed):
    """The tolerance is for the noise of the draws. Rows paired wrongly make the error 1.5 times as large."""
    rng = np.random.default_rng(seed)
    frame, weights = FRAME.assign(y=FRAME.y.round()), rng.integers(0, 6, len(X))
    repeated = frame.iloc[rng.permutation(np.repeat(np.arange(len(X)), weights))]
    first = polynomial(1).fit(frame, weights=weights, random_seed=1)
    same, other = (
        be.compare_models([first, fit]).table["elpd_diff_se"].max()
        for fit in (
            polynomial(3).fit(frame, weights=weights, random_seed=1),
            polynomial(3).fit(repeated, random_seed=1),
        )
    )
    assert other == pytest.approx(same, rel=0.02)


def test_rows_that_cannot_be_paired_have_no_paired_error():
    frame = FRAME.assign(y=FRAME.y.round(), z=X**3)
    fits = [
        be.LinearRegression(f).fit(rows, random_seed=1)
        for f, rows in (("y ~ x", frame), ("y ~ z", frame[::-1]))
    ]
    with pytest.warns(be.EstimateWarning, match="same order"):
        assert be.compare_models(fits).table["elpd_diff_se"].isna().sum() == 1


def test_bic_counts_trials_whatever_the_layout():
    counts = {"x": [0, 1], "y": [13, 23], "n": [163, 148]}
    cells, weights = pd.DataFrame({"x": [0, 0, 1, 1], "y": [1, 0, 1, 0]}), [13, 150, 23, 125]
    deviance = stats.chi2_contingency([[13, 150], [23, 125]], correction=False, lambda_=0).statistic
    for data, trials, options in (
        (counts, "n", {}),
        (cells, None, {"weights": weights}),
        (cells.loc[cells.index.repeat(weights)], None, {}),
    ):
        fits = [
            be.LogisticRegression(f, trials=trials).fit(data, estimators="ml", **options)
            for f in ("y ~ 1", "y ~ x")
        ]
        assert be.compare_models(fits).table["bic"].diff().iloc[1] == pytest.approx(np.log(311) - deviance)
    with pm.Model() as own:
        pm.Binomial("y", [163, 148], pm.Beta("p", 1, 1), observed=[13, 23])
    for fit, penalty in (
        (be.Binomial(n=10).fit([3, 5], weights=[2, 1], estimators="ml"), np.log(30)),
        (be.Multinomial().fit([[3, 1, 2], [1, 1, 4]], estimators="ml"), 2 * np.log(12)),
        (be.from_pymc(own).fit(estimators="ml"), np.log(311)),
    ):
        row = be.compare_models([fit]).table.iloc[0]
        assert row["bic"] + 2 * row["loglik"] == pytest.approx(penalty)


def test_cross_validation_names_no_best_among_equals():
    models = {s: polynomial(3, coef=f"Normal(0, {s})", sigma=0.3) for s in (0.01, 10)}
    result = be.cross_validate(models | {"level": polynomial(0)}, FRAME, random_seed=1)
    assert result.best is None and result.simplest is None
    assert "ML ignores priors" in " ".join(repr(result).split()) and "Best" not in repr(result)
    assert "a tie" in legend(result) and not {"best", "simplest"} & set(legend(result))
    result = be.cross_validate(models, FRAME, "map", random_seed=1)
    assert result.best == 10 and "Best: 10" in repr(result) and "best" in legend(result)
    assert result.table["error_diff_se"][0.01] == pytest.approx(stats.sem(result.scores.diff().iloc[1]))
    assert "A tie" in repr(be.cross_validate({d: polynomial(d) for d in (3, 4)}, FRAME, random_seed=1))


def test_only_free_parameters_count():
    for model, data, count in (
        (be.Categorical(), list("aabbbcdd"), 3),
        (be.MvNormal(), np.random.default_rng(1).normal(size=(9, 3)), 9),
        (be.Normal(sigma=1), WAITS, 1),
    ):
        table = be.compare_models({"m": model.fit(data, estimators="ml")}).table
        assert table.loc["m", "aic"] + 2 * table.loc["m", "loglik"] == pytest.approx(2 * count)
        assert np.isnan(table.loc["m", "elpd_loo"])


def test_weights_are_repeated_rows_and_candidates_need_no_smoothing():
    model = be.Bernoulli(p=be.OneOf([0.4, 0.7]))
    fits = [model.fit([1, 0], weights=[6, 4], random_seed=1), model.fit([0] * 4 + [1] * 6, random_seed=1)]
    table = be.compare_models(fits).table
    assert_allclose(table.iloc[0], table.iloc[1])

    def evidence(ones, zeros):
        return np.log(0.4**ones * 0.6**zeros + 0.7**ones * 0.3**zeros)

    exact = 10 * evidence(6, 4) - 6 * evidence(5, 4) - 4 * evidence(6, 3)
    assert table["elpd_loo"].iloc[0] == pytest.approx(exact, abs=0.02)


def test_comparisons_that_mislead_are_refused_or_flagged():
    fit = be.Normal().fit([1, 2, 3, 2, 1, 2, 3, 2, 90], random_seed=1)
    with pytest.warns(be.EstimateWarning, match="Pareto k"):
        be.compare_models({"normal": fit})
    with pytest.raises(be.DataError, match="different observations"):
        be.compare_models({"a": fit, "b": be.Normal().fit(WAITS[:9], estimators="ml")})
    with pytest.raises(be.ModelError, match="densities"):
        be.compare_models({"a": fit, "b": be.Poisson().fit([1, 2, 3, 2, 1, 2, 3, 2, 90])})
    with pytest.raises(be.ModelError, match="not a fit"):
        be.compare_models({"a": be.Normal()})


@pytest.mark.parametrize("estimator", ["ml", "map", "bayes"])
def test_cross_validation_equals_scikit_learn(estimator):
    result = be.cross_validate({d: polynomial(d) for d in range(7)}, FRAME, estimator, 5, random_seed=3)
    scores = -np.array(
        [
            cross_val_score(
                LinearRegression(), np.vander(X, d + 1), FRAME.y, cv=FOLDS, scoring="neg_mean_squared_error"
            )
            for d in range(7)
        ]
    )
    error, se = scores.mean(1), stats.sem(scores, axis=1)
    assert_allclose(result.table[["error", "se"]], np.c_[error, se])
    assert (result.best, result.simplest) == (
        error.argmin(),
        np.argmax(error <= (error + se)[error.argmin()]),
    )


@pytest.mark.parametrize(
    ("model", "estimator", "predictive"),
    [
        (be.Gamma(), "ml", lambda rows: stats.gamma(*stats.gamma.fit(rows, floc=0))),
        (be.Exponential(), "bayes", lambda rows: stats.lomax(len(rows) + 1, scale=rows.sum())),
    ],
)
def test_distributions_are_scored_by_log_density(model, estimator, predictive):
    expected = [-predictive(WAITS[train]).logpdf(WAITS[test]).mean() for train, test in FOLDS.split(WAITS)]
    assert_allclose(be.cross_validate([model], WAITS, estimator, 5, random_seed=3).scores.loc[0], expected)


def test_logistic_regression_is_scored_by_log_loss():
    frame = FRAME.assign(y=np.random.default_rng(2).logistic(X) > 0)
    peer = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12)
    expected = -cross_val_score(peer, frame[["x"]], frame.y, cv=FOLDS, scoring="neg_log_loss")
    result = be.cross_validate([be.LogisticRegression("y ~ x")], frame, cv=5, random_seed=3)
    assert_allclose(result.scores.loc[0], expected, rtol=1e-6)


def test_a_model_that_fails_in_a_fold_is_nan_with_the_reason():
    with pytest.warns(be.EstimateWarning, match="Model 6 has no error"):
        result = be.cross_validate({1: polynomial(1), 6: polynomial(6)}, FRAME[::6], cv=4, random_seed=1)
    assert np.isnan(result.table.loc[6, "error"]) and result.best == result.simplest == 1


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(st.integers(10, 40), st.integers(1, 14), st.booleans(), st.integers(0, 99))
def test_the_penalty_path_is_ridge_regression(rows, width, intercept, seed):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal(3, 1, (rows, width)) * rng.lognormal(size=width)).add_prefix("x")
    y, gammas = x.sum(axis=1) + rng.normal(size=rows), [0.01, 1, 30]
    model = be.LinearRegression(f"y ~ {int(intercept)} + {' + '.join(x)}")
    result = be.select_penalty(model, x.assign(y=y), gammas, 5, random_seed=3)
    for gamma, error in zip(gammas, result.table["error"], strict=True):
        ridge = Ridge(2 * gamma, fit_intercept=intercept, solver="svd")
        scores = cross_val_score(ridge, x.to_numpy(), y, cv=FOLDS, scoring="neg_mean_squared_error")
        assert error == pytest.approx(-scores.mean())
        assert_allclose(result.path.loc[gamma, x.columns], ridge.fit(x, y).coef_, atol=1e-8)


@pytest.mark.parametrize("unit", [1, 1e6])
def test_the_chosen_penalty_is_inside_its_range_and_is_a_map_estimate(unit):
    frame = pd.DataFrame(unit * np.vander(X, 13)[:, :-1]).add_prefix("x")
    result = be.select_penalty(
        be.LinearRegression("y ~ " + "+".join(frame)), frame.assign(y=FRAME.y), random_seed=1
    )
    assert result.table["gamma"].min() < result.gamma < result.table["gamma"].max()
    ridge = Ridge(2 * result.gamma, solver="svd").fit(frame, FRAME.y)
    assert_allclose(result.fit.map["coef"], [ridge.intercept_, *ridge.coef_], rtol=1e-7)
    assert_allclose(result.fit.map["coef"], result.coef, rtol=1e-7)


def test_bias_and_variance_equal_those_of_a_linear_smoother():
    """Each measure is within five of its standard errors, so a false alarm has a chance below 1e-4."""
    models, reps = {d: polynomial(d, coef="Normal(0, 0.5)", sigma=0.5) for d in (1, 5)}, 4000
    table = be.bias_variance(
        models, lambda x: np.sin(3 * x), X, 0.5, reps, estimators=["ml", "map", "bayes"], random_seed=1
    ).table
    assert_allclose(table["bias2"] + table["variance"] + table["noise"], table["error"], rtol=1e-12)
    assert (table["noise"] == 0.25).all()
    for degree, row in table.iterrows():
        design = np.vander(X, degree + 1)
        penalty = np.diag([row.estimator != "ml"] * degree + [0])
        hat = design @ np.linalg.solve(design.T @ design + penalty, design.T)
        bias, cov = hat @ np.sin(3 * X) - np.sin(3 * X), 0.25 * hat @ hat.T
        spread = np.sqrt(2 * (cov**2).sum() / reps)
        assert 43 * row.variance == pytest.approx(np.trace(cov), abs=5 * spread)
        assert 43 * row.bias2 == pytest.approx(
            bias @ bias, abs=10 * np.sqrt(bias @ cov @ bias / reps) + 15 * np.trace(cov) / reps
        )


def test_averaging_removes_the_bootstraps_share_of_the_variance():
    """The mean of m bootstrap means has the variance (1 + (1 - 1 / n) / m) / n, here known to about 3.5%."""
    for m in (2, 8):
        table = be.bias_variance([polynomial(0)], lambda x: 0, X, reps=4000, average=m, random_seed=1).table
        assert table.loc[0, "variance"] == pytest.approx((1 + 42 / 43 / m) / 43, rel=0.15)


def test_several_predictors():
    frame = FRAME.rename(columns={"y": "z"})
    table = be.bias_variance({"x": "LinearRegression('y ~ x')"}, lambda f: f.x + f.z, frame, 0, 2).table
    assert table.loc["x", "bias2"] == pytest.approx(smf.ols("z ~ x", frame).fit().ssr / 43)


def test_every_result_prints_and_reports(tmp_path):
    models = {"$line": polynomial(1), "<cubic>": polynomial(3)}
    for result in (
        be.compare_models({label: model.fit(FRAME, random_seed=1) for label, model in models.items()}),
        be.cross_validate(models, FRAME, random_seed=1),
        be.bias_variance(models, np.sin, X, random_seed=1),
        be.select_penalty(polynomial(3), FRAME, [0, 0.1, 1], random_seed=1),
    ):
        result.report(tmp_path / "report.html")
        text = (tmp_path / "report.html").read_text()
        assert "image/png" in text and "<cubic>" not in text + result._repr_html_()
        assert result.table.columns[-1] in repr(result)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: be.cross_validate({}, FRAME), be.ModelError, "dict"),
        (lambda: be.cross_validate([polynomial(1)], FRAME, cv=1), be.ModelError, "at least 2"),
        (lambda: be.cross_validate([polynomial(1)], FRAME[:4]), be.DataError, "fewer folds"),
        (
            lambda: be.cross_validate([polynomial(1), be.LinearRegression("x ~ y")], FRAME),
            be.DataError,
            "different",
        ),
        (lambda: be.select_penalty(polynomial(0), FRAME), be.ModelError, "no term"),
        (lambda: be.select_penalty(polynomial(1), FRAME.assign(x=2.3)), be.DataError, "varies"),
        (lambda: be.select_penalty(polynomial(1), FRAME, [-1]), be.ModelError, "at least 0"),
        (lambda: be.select_penalty(polynomial(1, coef="Normal(0, 1)"), FRAME), be.ModelError, "priors"),
        (lambda: be.select_penalty(be.LogisticRegression("y ~ x"), FRAME), be.ModelError, "cross_validate"),
        (lambda: be.bias_variance([be.Normal()], np.sin, X), be.ModelError, "regressions"),
        (lambda: be.bias_variance([polynomial(1)], np.diff, X), be.ModelError, "each of the 43"),
        (lambda: be.bias_variance([polynomial(1)], np.sin, X, noise=-1), be.ModelError, "noise"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
