"""The classifier, against scikit-learn's and against closed forms."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn import datasets, naive_bayes
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import bayesest as be
from bayesest import ParametricClassifier as Classifier

IRIS, WINE = datasets.load_iris(return_X_y=True), datasets.load_wine(return_X_y=True)
COVARIANCES = ("full", "shared", "diagonal", "spherical")
LABELS = np.repeat([0, 1, 2], [30, 20, 25])
COUNTS = np.random.default_rng(0).poisson(np.array([[1, 2, 3], [3, 1, 1], [2, 2, 0.5]])[LABELS])
SIZES = np.random.default_rng(1).gamma(3 + 2 * LABELS[:, None], [1, 100])


@pytest.mark.parametrize(
    "options", [{}, {"covariance": "shared", "estimator": "map"}, {"covariance": "diagonal"}], ids=str
)
def test_scikit_learns_checks(options):
    check_estimator(Classifier(**options), on_skip=None)


def test_pipeline_and_grid_search():
    grid = {"parametricclassifier__covariance": COVARIANCES}
    assert (
        GridSearchCV(make_pipeline(StandardScaler(), Classifier()), grid, cv=3).fit(*WINE).best_score_ > 0.95
    )


@pytest.mark.parametrize("data", [IRIS, WINE], ids=["iris", "wine"])
@pytest.mark.parametrize(
    ("options", "peer"),
    [
        ({}, QuadraticDiscriminantAnalysis()),
        ({"family": be.MvNormal()}, QuadraticDiscriminantAnalysis()),
        ({"covariance": "shared"}, LinearDiscriminantAnalysis(solver="lsqr")),
        ({"covariance": "diagonal"}, naive_bayes.GaussianNB(var_smoothing=0)),
        ({"family": be.Normal()}, naive_bayes.GaussianNB(var_smoothing=0)),
    ],
)
def test_ml_equals_scikit_learn(data, options, peer):
    ours = Classifier(estimator="ml", **options).fit(*data)
    assert_allclose(ours.predict_proba(data[0]), peer.fit(*data).predict_proba(data[0]), rtol=0, atol=1e-8)


def test_spherical_is_the_nearest_mean():
    ours = Classifier(estimator="ml", covariance="spherical", class_prior="equal").fit(*WINE)
    assert_array_equal(ours.predict(WINE[0]), NearestCentroid().fit(*WINE).predict(WINE[0]))


@pytest.mark.parametrize("units", [(1, 1), (1e-9, 1e9)])
def test_features_in_different_units(units):
    x = np.array([[2e5, 0.010], [4e5, 0.012], [6e5, 0.014], [2.1e5, 0.030], [4.1e5, 0.032], [6.1e5, 0.034]])
    fitted = Classifier(estimator="ml", covariance="diagonal").fit(x * units, [0, 0, 0, 1, 1, 1])
    assert fitted.discriminant([np.multiply([5e5, 0.012], units)])[0] @ [1, -1] == pytest.approx(74.964375)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.integers(-12, 12), min_size=4, max_size=4),
    st.floats(-1e4, 1e4),
    st.sampled_from(COVARIANCES[:3]),
    st.sampled_from(["ml", "map", "bayes"]),
)
def test_units_origins_and_constant_features_change_nothing(powers, shift, covariance, estimator):
    (x, y), classifier = IRIS, Classifier(None, estimator, covariance)
    moved = np.column_stack([(x + shift) * 10.0 ** np.array(powers), np.full(len(x), 0.1)])
    assert_allclose(
        classifier.fit(moved, y).predict_proba(moved), classifier.fit(x, y).predict_proba(x), atol=1e-8
    )


def log_evidence(groups, centre, nu, scale):
    """Of groups with their own means and one covariance, under a normal-inverse-Wishart prior."""
    size, count, updated = len(scale), sum(map(len, groups)), scale.copy()
    for rows in groups:
        updated += (rows - centre).T @ np.linalg.solve(np.eye(len(rows)) + 100, rows - centre)
    return (
        special.multigammaln((nu + count) / 2, size)
        + (nu * np.linalg.slogdet(scale)[1] - (nu + count) * np.linalg.slogdet(updated)[1]) / 2
        - size / 2 * (count * np.log(np.pi) + sum(np.log1p(100 * len(rows)) for rows in groups))
    )


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_the_default_predictive_is_a_ratio_of_evidences(covariance):
    x, y, new = IRIS[0][5::7], IRIS[1][5::7], IRIS[0][70]
    groups, centre = [x[y == k] for k in range(3)], x.mean(0)
    within = sum(len(rows) * rows.var(0) for rows in groups) / len(x)

    def evidence(groups):
        if covariance == "shared":
            return log_evidence(groups, centre, 6, np.diag(within))
        if covariance == "full":
            return sum(log_evidence([rows], centre, 6, np.diag(within)) for rows in groups)
        columns = [((rows - centre)[:, [j]], within[j]) for rows in groups for j in range(4)]
        if covariance == "spherical":
            return log_evidence([column for column, _ in columns], 0, 3, np.array([[within.mean()]]))
        return sum(log_evidence([column], 0, 3, np.array([[variance]])) for column, variance in columns)

    joined = [evidence([*groups[:k], np.vstack([groups[k], new]), *groups[k + 1 :]]) for k in range(3)]
    expected = np.array(joined) - evidence(groups) + np.log(np.bincount(y) / len(y))
    assert_allclose(Classifier(covariance=covariance).fit(x, y).discriminant([new])[0], expected, rtol=1e-9)


@pytest.mark.parametrize(("estimator", "divisor"), [("map", 150 + 3 + 7 + 4 + 1), ("bayes", 150 + 7 - 4 - 1)])
def test_a_shared_covariance_under_a_given_prior(estimator, divisor):
    (x, y), scale = IRIS, np.eye(4) + 0.5
    family = be.MvNormal(prior=be.NormalInverseWishart(1, 2, 7, scale))
    table = Classifier(family, estimator, "shared").fit(x, y).summary()[estimator]
    scatter = sum((x[y == k] - 1).T @ np.linalg.solve(np.eye(50) + 1 / 2, x[y == k] - 1) for k in range(3))
    assert table[2, "cov[x0, x3]"] == pytest.approx((scale + scatter)[0, 3] / divisor)
    assert table[1, "mu[x2]"] == pytest.approx((x[y == 1, 2].sum() + 2) / 52)


def test_digits_need_a_prior():
    x, y = datasets.load_digits(return_X_y=True)
    assert Classifier().fit(x[::2], y[::2]).score(x[1::2], y[1::2]) > 0.95
    with pytest.raises(be.DataError, match=r'singular.*estimator="bayes"'):
        Classifier(estimator="ml").fit(x, y)


@pytest.mark.parametrize(("load", "rows"), [(datasets.load_wine, 20), (datasets.load_breast_cancer, 40)])
def test_the_predictive_has_a_fifth_of_the_plug_ins_log_loss(load, rows):
    (x, y), rng, losses = load(return_X_y=True), np.random.default_rng(0), []
    for _ in range(20):
        train = np.concatenate(
            [rng.choice(np.flatnonzero(y == k), rows, replace=False) for k in np.unique(y)]
        )
        fits = [Classifier(estimator=name).fit(x[train], y[train]) for name in ("bayes", "ml")]
        losses.append([log_loss(np.delete(y, train), f.predict_proba(np.delete(x, train, 0))) for f in fits])
    bayes, ml = np.mean(losses, axis=0)
    assert bayes < ml / 5


@pytest.mark.parametrize(
    ("family", "estimator", "peer", "x"),
    [
        (be.Bernoulli(), "bayes", naive_bayes.BernoulliNB(alpha=1), np.c_[COUNTS > 1, LABELS < 0]),
        ("Bernoulli(p=Beta(3, 3))", "map", naive_bayes.BernoulliNB(alpha=2), COUNTS > 1),
        (be.Multinomial(p="Dirichlet([2, 2, 2])"), "map", naive_bayes.MultinomialNB(alpha=1), COUNTS),
        (be.Categorical(), "bayes", naive_bayes.CategoricalNB(alpha=1), COUNTS.clip(0, [2, 3, 1])),
    ],
)
def test_discrete_families_equal_naive_bayes(family, estimator, peer, x):
    ours = pickle.loads(pickle.dumps(Classifier(family, estimator).fit(x, LABELS)))
    assert_allclose(ours.predict_log_proba(x), peer.fit(x, LABELS).predict_log_proba(x), atol=1e-10)
    assert ours.summary()[estimator].between(0, 1).all()
    assert ours.plot().axes


def test_text_features():
    frame = pd.DataFrame({"colour": ["red", "red", "blue", "blue"], "size": ["s", "l", "l", "l"]})
    fitted = Classifier(be.Categorical()).fit(frame, list("aabb"))
    assert_allclose(fitted.predict_proba(frame[:1]), [[6 / 7, 1 / 7]])
    assert fitted.summary().loc[("a", "p[colour, red]"), "bayes"] == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("family", "estimator", "x", "logpdf", "tolerance"),
    [
        (
            be.Poisson(),
            "bayes",
            COUNTS,
            lambda v, r: stats.nbinom.logpmf(v, r.sum() + 1, 1 - 1 / (len(r) + 1)),
            1e-9,
        ),
        (be.Gamma(), "ml", SIZES, lambda v, r: stats.gamma.logpdf(v, *stats.gamma.fit(r, floc=0)), 1e-6),
        (
            be.Binomial(12),
            "bayes",
            COUNTS.clip(0, 3),
            lambda v, r: stats.betabinom.logpmf(v, 12, r.sum() + 1, (12 - r).sum() + 1),
            0.02,  # From 1,000 stratified draws.
        ),
    ],
)
def test_independent_features_of_any_family(family, estimator, x, logpdf, tolerance):
    expected = [sum(logpdf(column, column[k == LABELS]) for column in x.T) for k in range(3)]
    fitted = Classifier(family, estimator, class_prior={2: 0.2, 0: 0.5, 1: 0.3}, random_state=0).fit(
        x, LABELS
    )
    assert_allclose(fitted.discriminant(x), np.transpose(expected) + np.log([0.5, 0.3, 0.2]), atol=tolerance)


def test_a_row_that_no_class_could_give():
    fitted = Classifier(be.Bernoulli(), "ml").fit([[0, 1], [0, 1], [1, 0]], [0, 0, 1])
    with pytest.warns(be.EstimateWarning, match="No class could"):
        assert_allclose(fitted.predict_proba([[1, 1], [1, 0]]), [[2 / 3, 1 / 3], [0, 1]])


def test_a_row_whose_gaussian_density_overflows_is_refused():
    fitted = Classifier().fit([[1], [2], [3], [5], [8], [19]], list("aaabbb"))
    with pytest.raises(be.DataError, match="Row 1 is so far"):
        fitted.predict_proba([[1], [1e200]])


def test_decisions():
    fitted = Classifier(None, "ml", "shared").fit([[-2], [0], [0], [2]], list("aabb"))
    x = special.logit([[0.05], [0.15], [0.6], [0.85]]) / 2
    assert fitted.decide(x).tolist() == list("aabb")
    assert fitted.decide(x, reject=0.1).tolist() == ["a", None, None, None]
    for loss in ([[0, 1], [9, 0]], pd.DataFrame([[0, 9], [1, 0]], list("ba"), list("ba"))):
        assert fitted.decide(x, loss).tolist() == list("abbb")
    with pytest.raises(be.ModelError, match="loss needs"):
        fitted.decide(x, np.eye(3))


def test_the_check_names_the_class_that_is_not_normal():
    levels = (np.arange(80) + 0.5) / 80
    x = np.r_[stats.norm.ppf(levels), stats.expon.ppf(levels)]
    check = Classifier().check(x[:, None], ["bell"] * 80 + ["skewed"] * 80)
    assert_allclose(
        check.table["p_value"], [stats.shapiro(x[:80]).pvalue, stats.shapiro(x[80:]).pvalue], rtol=1e-6
    )
    assert "skewed" in check.verdict and "bell" not in check.verdict
    assert len(Classifier().check(WINE[0][::8], WINE[1][::8]).plot().axes) == 3


@pytest.mark.parametrize("features", [1, 2, 4])
def test_reports(features, tmp_path):
    Classifier().fit(IRIS[0][:, :features], np.array(["$a", "_b", "<c>"])[IRIS[1]]).report(
        tmp_path / "r.html"
    )
    text = (tmp_path / "r.html").read_text()
    assert "&lt;c&gt;" in text and "mu[x0]" in text and "image/png" in text


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"estimator": "mle"}, be.ModelError, "Did you mean 'ml'"),
        ({"covariance": "tied"}, be.ModelError, "shared"),
        ({"class_prior": [0.5, 0.5]}, be.ModelError, "each class"),
        ({"family": be.Poisson}, be.ModelError, "the class Poisson"),
        ({"family": be.Gamma(), "covariance": "shared"}, be.ModelError, "does not apply"),
        ({"family": be.LinearRegression("y ~ x")}, be.ModelError, "distribution"),
        ({"family": be.Poisson()}, be.DataError, "5.1 in row 0 of 'x0'"),
    ],
)
def test_bad_input(options, error, message):
    with pytest.raises(error, match=message):
        Classifier(**options).fit(*IRIS)
