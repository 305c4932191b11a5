"""The classifier's weights and families by feature, and cross-validation with scikit-learn's splitters."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn import model_selection as ms
from sklearn.datasets import load_iris
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB

import bayesest as be

pytestmark = pytest.mark.usefixtures("newton_alone")
X, Y = load_iris(return_X_y=True)
RNG = np.random.default_rng(3)
FRAME = pd.DataFrame({"x": RNG.normal(size=30), "site": np.repeat(list("abcde"), [4, 5, 6, 7, 8])})
FRAME["y"] = FRAME["x"] + RNG.normal(size=30)
LINE = {"line": be.LinearRegression("y ~ x")}


@pytest.mark.parametrize("estimator", ["ml", "map", "bayes"])
@pytest.mark.parametrize(
    "options",
    [{"covariance": name} for name in ("full", "shared", "diagonal", "spherical")]
    + [{"family": "Poisson()"}],
)
def test_a_weight_is_a_repeated_row(estimator, options):
    x, weights = (10 * X).round(), np.random.default_rng(1).integers(0, 4, len(Y))
    weighted = be.ParametricClassifier(estimator=estimator, **options).fit(x, Y, sample_weight=weights)
    repeated = be.ParametricClassifier(estimator=estimator, **options).fit(
        x.repeat(weights, 0), Y.repeat(weights)
    )
    assert weighted.discriminant(x) == pytest.approx(repeated.discriminant(x))


@pytest.mark.parametrize("options", [{"covariance": "diagonal"}, {"family": "Normal()"}])
def test_weights_that_sum_to_one(options):
    weights = np.random.default_rng(2).dirichlet(np.ones(len(Y))) * np.where(Y, 1, 1e-3)
    ours = be.ParametricClassifier(estimator="ml", **options).fit(X, Y, weights)
    theirs = GaussianNB(var_smoothing=0).fit(X, Y, weights)
    assert ours.predict_log_proba(X) == pytest.approx(theirs.predict_log_proba(X), abs=1e-7)


def test_fractional_weights_under_a_conjugate_prior():
    found = be.ParametricClassifier(be.Poisson(mu="Gamma(2, 1)")).fit(
        [[1], [3], [8]], list("aab"), [0.2, 0.3, 0.4]
    )
    assert found.summary()["bayes"]["a"]["mu[x0]"] == pytest.approx((2 + 0.2 + 0.9) / 1.5)
    with pytest.raises(be.DataError, match="sample_weight"):
        found.fit([[1], [3]], list("ab"), [1, -1])


def test_a_family_for_each_feature():
    frame = pd.DataFrame(
        {"size": X[:, 2], "count": (3 * X[:, 0]).round(), "kind": np.where(X[:, 1] > 3, "u", "v")}
    )
    families = {"kind": be.Categorical(), "size": be.Normal(), "count": "Poisson()"}
    expected = np.transpose(
        [
            stats.norm(own["size"].mean(), own["size"].std(ddof=0)).logpdf(frame["size"])
            + stats.poisson(own["count"].mean()).logpmf(frame["count"])
            + np.log(frame["kind"].map(own["kind"].value_counts(normalize=True)))
            for _, own in frame.groupby(Y)
        ]
    )
    by_name = be.ParametricClassifier(families, "ml").fit(frame, Y)
    assert by_name.predict_proba(frame) == pytest.approx(special.softmax(expected, axis=1))
    rows = frame.to_numpy().tolist()
    listed = be.ParametricClassifier([families[name] for name in frame], "ml").fit(rows, Y)
    assert listed.predict_proba(rows) == pytest.approx(by_name.predict_proba(frame))
    p_values = [stats.shapiro(own).pvalue for _, own in frame["size"].groupby(Y)]
    assert by_name.check(frame, Y).table["p_value"].tolist() == pytest.approx(p_values)
    assert "own class" in by_name.plot().axes[0].get_xlabel()
    with pytest.raises(be.ModelError, match="no entry for count"):
        be.ParametricClassifier({"size": be.Normal(), "kind": be.Categorical()}).fit(frame, Y)
    with pytest.raises(be.ModelError, match="Did you mean 'size'"):
        be.ParametricClassifier({"sise": be.Normal()}).fit(frame, Y)


@pytest.mark.parametrize(
    ("cv", "groups"),
    [
        (ms.LeaveOneGroupOut(), "site"),
        (ms.GroupKFold(3), FRAME["site"][::-1]),
        (ms.TimeSeriesSplit(3, gap=2), None),
        (list(ms.KFold(4).split(FRAME)), None),
        (ms.ShuffleSplit(3, train_size=12, random_state=1), None),
    ],
)
def test_splitters_give_scikit_learns_scores(cv, groups):
    sites = None if groups is None else FRAME["site"]
    expected = ms.cross_val_score(
        LinearRegression(), FRAME[["x"]], FRAME["y"], groups=sites, cv=cv, scoring="neg_mean_squared_error"
    )
    assert be.cross_validate(LINE, FRAME, cv=cv, groups=groups).scores.loc["line"].tolist() == pytest.approx(
        -expected
    )


def test_groups_stay_whole_with_weights_gaps_and_a_repeated_index():
    frame = FRAME.assign(w=np.arange(30) % 3, y=FRAME["y"].mask(FRAME.index == 7)).set_axis([0] * 30)
    found = be.cross_validate(
        {"a": be.Normal(sigma=1)}, frame.drop(columns="x"), cv=5, groups="site", weights="w", missing="drop"
    )
    long = frame.iloc[np.arange(30).repeat(frame["w"])].dropna()
    expected = [
        -stats.norm(long["y"][long["site"] != site].mean()).logpdf(own).mean()
        for site, own in long.groupby("site")["y"]
    ]
    assert sorted(found.scores.loc["a"]) == pytest.approx(sorted(expected))


def test_repeats_do_not_shrink_the_standard_error():
    once = list(ms.KFold(10).split(FRAME))
    single, repeated = (be.cross_validate(LINE, FRAME, cv=cv).table["se"].item() for cv in (once, once * 3))
    assert repeated == pytest.approx(single * np.sqrt(9 / 10 * 30 / 29))


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (ms.GroupKFold(3), "groups"),
        (ms.KFold, "splitter"),
        ([([0, 1, 2], [2])] * 2, "among its test"),
        ([], "two or"),
    ],
)
def test_bad_splits(cv, message):
    with pytest.raises(be.ModelError, match=message):
        be.cross_validate(LINE, FRAME, cv=cv)
