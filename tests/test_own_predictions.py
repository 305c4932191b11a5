"""Predictions, checks and comparisons of models that users write in PyMC."""

from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesest as be

pytestmark = [
    pytest.mark.filterwarnings("ignore::bayesest.EstimateWarning"),
    pytest.mark.usefixtures("newton_alone"),
]
SEEDED = {"random_seed": 1, "progressbar": False}
X = np.linspace(0, 5, 20)
Y = np.random.default_rng(0).normal(1 + 2 * X)
NEW = pd.DataFrame({"x": [1.0, 9.0], "y": [3.0, 17.0]}, ["near", "far"])
GEHAN = pd.read_csv(Path(__file__).parents[1] / "examples/data/gehan.csv").query("arm == '6-MP'")


def line(y=Y, dims=None, in_data=False):
    with pm.Model(coords={"row": range(20)}) as model:
        mu = pm.Flat("a") + pm.Flat("b") * pm.Data("x", X, dims=dims)
        pm.Normal(
            "y", mu, pm.HalfFlat("s"), observed=pm.Data("seen", y, dims=dims) if in_data else y, dims=dims
        )
    return model


def by_ml(write):
    with pm.Model() as model:
        write()
    return be.from_pymc(model).fit(estimators="ml", random_seed=1)


@pytest.fixture(scope="module")
def fits():
    own = be.from_pymc(line(dims="row", in_data=True)).fit(**SEEDED, draws=500)
    return {"own": own, "family": be.LinearRegression("y ~ x").fit({"x": X, "y": Y}, **SEEDED)}


def test_bayes_predictions_are_the_exact_ones(fits):
    own, family = fits.values()
    found, exact = own.predict(NEW), family.predict(NEW)
    # Four Monte Carlo errors of a 2.5% quantile of 2,000 draws, in sds of the curve, which are under the row's.
    assert (found - exact).abs().div(exact["sd"], axis=0).max(axis=None) < 0.2
    assert list(found.index) == ["near", "far"] and list(found) == list(exact)
    assert_allclose(own.logpdf(NEW), family.logpdf(NEW), atol=0.07)
    assert_allclose(own.cdf(NEW), family.cdf(NEW), atol=0.03)


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
@pytest.mark.parametrize(
    "how",
    [{}, {"dims": "row"}, {"in_data": True}, {"y": np.where(X[3] == X, np.nan, Y)}],
    ids=["array", "dims", "data", "gap"],
)
def test_plug_in_predictions_at_any_number_of_rows(how):
    model, y = line(**how), how.get("y", Y)
    fit, seen = be.from_pymc(model).fit(estimators="ml"), ~np.isnan(y)
    pm.set_data({"x": -X}, model=model)
    coef = np.polyfit(X[seen], y[seen], 1)
    normal = stats.norm(np.polyval(coef, NEW["x"]), np.std((y - np.polyval(coef, X))[seen]))
    found = fit.predict({"x": NEW["x"]}, "ml")[["mean", "sd", "lb"]]
    assert_allclose(found.T, [normal.mean(), normal.std(), normal.ppf(0.025)], rtol=1e-6)
    assert_allclose(fit.logpdf(NEW, "ml"), normal.logpdf(NEW["y"]), rtol=1e-6)
    assert_allclose(fit.predict(estimator="ml")["mean"], np.polyval(coef, X), rtol=1e-6)
    assert (model["x"].get_value() == -X).all()


@pytest.mark.parametrize("nu", [1, 2, 3])
def test_infinite_moments_are_nan(nu):
    fit = by_ml(lambda: pm.StudentT("y", nu, mu=pm.Flat("mu"), sigma=3, observed=Y))
    t = stats.t(nu, fit.ml["mu"], 3)
    expected = np.array([t.mean(), t.std(), t.ppf(0.975)])
    found = fit.predict(estimator="ml").loc[0, ["mean", "sd", "ub"]]
    assert_allclose(found, np.where(np.isfinite(expected), expected, np.nan), rtol=1e-4)


def test_data_that_pymc_does_not_copy_are_held_as_they_were():
    with pm.Model(), pm.Model("inner") as model:
        x, shift = pm.Data("x", X), pytensor.shared(0.0)
        pm.Normal("y", pm.Flat("b") * x + shift, observed=Y)
    fit = be.from_pymc(model).fit(estimators="ml")
    x.set_value(-X)
    shift.set_value(5.0)
    assert_allclose(fit.predict(estimator="ml")["mean"], X * (X @ Y) / (X @ X))


def test_counts():
    fit, x = by_ml(lambda: pm.Poisson("y", pm.HalfFlat("mu"), observed=[3, 5, 4])), [-1, 2, 2.5]
    assert_allclose(fit.logpdf(x, "ml"), stats.poisson(4).logpmf(x), rtol=1e-6)
    assert_allclose(fit.cdf([*x, np.inf], "ml"), stats.poisson(4).cdf([*x, np.inf]), rtol=1e-6)
    assert np.ndim(fit.logpdf(2, "ml")) == 0
    table = fit.predict(estimator="ml")
    assert_allclose(table.loc[0, "mean":"ub"], [4, 4, 2, 1, 8], rtol=0.01)
    pd.testing.assert_frame_equal(table, fit.predict(estimator="ml"))


def test_an_observed_cause_is_redrawn_only_when_its_own_data_change():
    def write():
        cause = pm.Normal("cause", pm.Flat("a") * pm.Data("x", X), observed=pm.Data("seen", Y))
        pm.Normal("y", pm.Flat("b") * cause, observed=2 * Y)

    fit = by_ml(write)
    assert_allclose(fit.predict(estimator="ml").loc["y", "mean"], 2 * Y, rtol=1e-6)
    assert_allclose(fit.predict({"cause": [1, 2]}, "ml")["mean"], [2, 4], rtol=1e-6)
    assert_allclose(fit.predict({"x": [1, 2]}, "ml").loc["y", "sd"], np.sqrt(5), rtol=0.05)


def test_what_cannot_be_predicted_is_refused(fits, tmp_path):
    fixed = by_ml(lambda: pm.Normal("y", pm.Flat("a") * X + pm.Data("z", X), observed=Y))
    for call in (lambda: fixed.predict({"z": [1.0]}, "ml"), lambda: fixed.logpdf(1.0, "ml")):
        with pytest.raises(be.ModelError, match="keeps its length"):
            call()
    for new in ({"w": [1]}, {"x": [np.nan]}, {"x": ["a"]}, {"x": [[1]]}, [1, 2]):
        with pytest.raises(be.DataError):
            fits["own"].predict(new)
    fits["own"].save(tmp_path / "fit.nc")
    loaded = be.load(tmp_path / "fit.nc")
    for call in (
        loaded.predict,
        loaded.check,
        lambda: loaded.cdf(1),
        lambda: be.compare_models([loaded] * 2),
    ):
        with pytest.raises(be.ModelError, match="not saved"):
            call()


def test_a_check_passes_a_true_model_and_fails_a_wrong_curve(fits):
    check = fits["own"].check()
    assert check.passed and [ax.get_ylabel() for ax in check.plot().axes] == [
        "sorted y",
        "residual, at one draw",
    ]
    bent = be.from_pymc(line(Y + 3 * (X - 2.5) ** 2)).fit(**SEEDED, estimators="bayes", draws=250).check()
    assert not bent.passed and "curve" in bent.verdict


def test_criteria_equal_the_familys(fits):
    own, family = be.compare_models(fits).table.to_dict("records")
    assert (own["aic"], own["bic"]) == pytest.approx((family["aic"], family["bic"]))
    assert own["elpd_loo"] == pytest.approx(family["elpd_loo"], abs=0.4)
    with pytest.raises(be.DataError, match="different observations"):
        be.compare_models([fits["family"], be.from_pymc(line(Y + 1)).fit(estimators="ml")])


def test_censored_rows_are_counted_or_refused():
    weeks, censored = GEHAN["weeks"].to_numpy(float), GEHAN["censored"].to_numpy(bool)
    family = be.Exponential().fit(weeks, censored=censored, estimators="ml")
    limits = np.where(censored, weeks, np.inf)
    observed = by_ml(
        lambda: pm.Censored("y", pm.Exponential.dist(pm.HalfFlat("lam")), None, limits, observed=weeks)
    )
    exported = be.from_pymc(family.pymc_model).fit(estimators="ml")
    bic = np.log(21) - 2 * 9 * (np.log(9 / weeks.sum()) - 1)
    assert_allclose(be.compare_models({1: family, 2: observed, 3: exported}).table["bic"], bic)

    def write():
        pm.Exponential("y", lam := pm.HalfFlat("lam"), observed=weeks[~censored])
        pm.Potential("survivors", -lam * weeks[censored])

    potential = by_ml(write)
    for other in (family, be.Exponential().fit(weeks[~censored], estimators="ml")):
        with pytest.raises(be.ModelError, match="survivors"):
            be.compare_models({"own": potential, "family": other})
    with pytest.raises(be.ModelError, match="cannot be simulated"):
        potential.check()


def test_probabilities_are_not_compared_with_densities():
    own = by_ml(lambda: pm.Normal("y", pm.Flat("mu"), observed=[3, 5, 4]))
    with pytest.raises(be.ModelError, match="densities"):
        be.compare_models({"own": own, "family": be.Poisson().fit([3, 5, 4], estimators="ml")})
