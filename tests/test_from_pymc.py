"""A user's own PyMC model."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from numpy.testing import assert_allclose
from specimens import Z

import bayesest as be

pytestmark = pytest.mark.filterwarnings("ignore::bayesest.EstimateWarning")
MODES = {"estimators": ["ml", "map"]}


def normal(data, mu=lambda: pm.Flat("mu"), **options):
    with pm.Model() as model:
        pm.Normal("y", mu(), pm.HalfFlat("sigma", **options), observed=data)
    return model


@pytest.mark.parametrize(("centre", "sd"), [(50_000, 15_000), (1e9, 3), (0, 1e-9), (3e8, 1e8)])
def test_badly_scaled_data(centre, sd):
    data = np.random.default_rng(0).normal(centre, sd, 200)
    fit = be.from_pymc(normal(data)).fit(**MODES)
    assert_allclose([fit.ml["mu"], fit.map["sigma"]], [data.mean(), data.std()], rtol=1e-8)
    assert fit.summary()["ml_se"]["mu"] == pytest.approx(data.std() / np.sqrt(200), rel=1e-4)


def test_a_whole_fit_equals_the_familys_and_leaves_the_model_alone(tmp_path, capfd):
    data = np.random.default_rng(0).normal(50_000, 15_000, 200)
    model = normal(data, lambda: pm.Normal("mu", 40_000, 2000), initval=5.0)
    before = (dict(model.named_vars), dict(model.rvs_to_initial_values), dict(model.rvs_to_transforms))
    fit = be.from_pymc(model).fit(random_seed=1, progressbar=False)
    ours, family = (
        fit.summary(),
        be.Normal("Normal(40000, 2000)").fit(data, random_seed=2, progressbar=False).summary(),
    )
    assert_allclose(ours[["ml", "map"]], family[["ml", "map"]], rtol=1e-8)
    assert (
        np.abs(ours["bayes"] - family["bayes"]) < Z * np.hypot(ours["mcse_mean"], family["mcse_mean"])
    ).all()
    assert before == (
        dict(model.named_vars),
        dict(model.rvs_to_initial_values),
        dict(model.rvs_to_transforms),
    )
    assert {"log_likelihood", "log_prior", "posterior_predictive"} <= set(fit.to_arviz().children)
    assert fit.loglik(**fit.ml) == pytest.approx(-100 * (np.log(2 * np.pi * data.var()) + 1))
    assert fit.power_scale()["prior"]["mu"] > 0.05 and capfd.readouterr() == ("", "")
    fit.save(tmp_path / "fit.nc")
    loaded = be.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.summary(), ours)
    derived = [f.derive(cv=lambda mu, sigma: sigma / mu) for f in (loaded, fit)]
    pd.testing.assert_frame_equal(*(table[["ml", "ml_se", "map", "median"]] for table in derived))
    loaded.report(tmp_path / "fit.html")
    with pytest.raises(be.ModelError, match="not saved"):
        loaded.to_arviz()


def test_endpoints_supports_simplexes_and_kinks():
    with pm.Model(coords={"kind": list("abc")}) as model:
        pm.Bernoulli("none", pm.Beta("p", 2, 2), observed=[0] * 8)
        pm.Multinomial("counts", 10, pm.Dirichlet("shares", [2, 2, 2], dims="kind"), observed=[5, 3, 2])
        pm.Normal("small", pm.Laplace("b", 0, 0.1), 1, observed=[0.5, 1])
    fit = be.from_pymc(model).fit(**MODES)
    assert (fit.ml["p"], fit.map["b"]) == (0, 0)
    assert fit.map["p"] == pytest.approx(0.1) and fit.ml["b"] == pytest.approx(0.75)
    assert fit.map["shares"].to_dict() == pytest.approx({"a": 6 / 13, "b": 4 / 13, "c": 3 / 13})


@pytest.mark.parametrize("y", [[0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 1, 1][::-1], [0, 0, 1, 0, 1, 1]])
def test_a_maximum_at_infinity(y):
    x = np.array([-2, -1, 0, 0, 1, 2])
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("a", 0, 2) + pm.Normal("b", 0, 2) * x, observed=y)
    assert set(be.from_pymc(model).fit(**MODES).problems) == {"ml"}


@pytest.mark.parametrize(
    ("n", "y"),
    [
        (12, [7, 7, 7]),
        (20, [3, 4, 3, 4, 3]),
        (5, [2, 2, 2, 3]),
        (12, [4, 5, 4, 4, 5, 4, 2, 4, 6, 6]),
        (12, [3, 6, 7, 7]),
    ],
)
def test_two_shapes_that_go_to_infinity_together_have_no_estimate(n, y):
    """Counts that vary less than a binomial's leave only the ratio of the shapes."""
    with pm.Model() as model:
        pm.BetaBinomial("y", n=n, alpha=pm.HalfNormal("a", 9), beta=pm.Exponential("b", 0.1), observed=y)
    fit = be.from_pymc(model).fit(estimators="ml")
    assert np.isnan([*fit.ml.values()]).all() and "ml" in fit.problems


def test_searches_that_stop_on_the_way_to_one_limit_are_no_tie():
    with pm.Model() as model:
        mu, alpha = pm.HalfNormal("mu", 9), pm.Exponential("alpha", 1)
        pm.NegativeBinomial("y", mu=mu, alpha=alpha, observed=[3, 4, 3, 4, 3, 4, 2, 5])
    assert be.from_pymc(model).fit(estimators="ml").ml == pytest.approx({"mu": 3.5, "alpha": np.inf})


@pytest.mark.parametrize("combine", [lambda a, b: a + 0.3 * b, lambda a, b: a * b, lambda a, b: a + 0 * b])
@pytest.mark.thorough
def test_a_ridge(combine):
    fit = be.from_pymc(
        normal([1.2, 2.9, 2.1, 4.4, 3.0, 2.2], lambda: combine(pm.Flat("a"), pm.Flat("b")))
    ).fit()
    assert set(fit.problems) == {"ml", "map", "bayes"} and fit.summary()["ml"].isna().all()


@pytest.mark.thorough
def test_a_hierarchy_with_nothing_latent_has_no_ml_and_a_collapsed_mode():
    with pm.Model() as model:
        effects = pm.Normal("effects", pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 5), shape=6)
        pm.Normal("y", effects, 0.5, observed=[-6, -3, 0, 2, 5, 9])
    fit = be.from_pymc(model, latent=[]).fit(random_seed=1, progressbar=False)
    assert set(fit.problems) == {"ml", "map"}
    assert "effects" in fit.problems["ml"] and "collapses" in fit.problems["map"]
    assert_allclose(fit.bayes["effects"], [-6, -3, 0, 2, 5, 9], atol=0.2)


@pytest.mark.parametrize("scale", [lambda: pm.HalfNormal("tau"), lambda: pm.math.exp(pm.Normal("tau"))])
def test_a_non_centred_hierarchy_is_named_as_the_cause(scale):
    with pm.Model() as model:
        effects = pm.Normal("mu") + scale() * pm.Normal("z", shape=3)
        pm.Normal("y", effects[[0, 0, 1, 1, 2, 2]], 0.5, observed=[-6, -3, 0, 2, 5, 9])
    reason = be.from_pymc(model, latent=[]).fit(estimators="ml").problems["ml"]
    assert "z only as scaled by tau" in reason and "ridge" not in reason


@pytest.mark.parametrize("holder", [lambda x: pm.Data("x", x), pytensor.shared])
def test_a_fit_keeps_its_model_as_it_was_and_pickles(holder):
    with pm.Model() as model:
        x = holder(np.array([1.0, 2, 3]))
        pm.Normal("y", pm.Flat("b", initval=7) * x, 1, observed=[2, 4, 6])
    fit = be.from_pymc(model).fit(estimators="ml")
    x.set_value(np.zeros(3))
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        assert_allclose(each.predict(estimator="ml")["mean"], [2, 4, 6])
        assert be.from_pymc(each.pymc_model).fit(estimators="ml").ml["b"] == pytest.approx(2)
        assert each.pymc_model.rvs_to_initial_values[each.pymc_model["b"]] == 7


def test_what_cannot_be_fitted_is_refused():
    with pm.Model() as model:
        pm.Normal("mu", 0, 1)
    for bad in (model, pm.Model(), "Normal()"):
        with pytest.raises(be.ModelError):
            be.from_pymc(bad)


POINTS = [2.1, 7.4, 3.3, 5.8, 0.9]


@pytest.mark.thorough
def test_a_support_set_by_a_parameter():
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Pareto("upper", 3, 1), observed=POINTS)
    row = be.from_pymc(model).fit(random_seed=1, progressbar=False).summary().loc["upper"]
    assert (row["ml"], row["map"]) == pytest.approx((7.4, 7.4), rel=1e-8)
    assert abs(row["bayes"] - 7.4 * 8 / 7) < Z * row["mcse_mean"]


@pytest.mark.thorough
def test_maxima_with_no_curvature():
    with pm.Model() as shares:
        pm.Multinomial("y", 10, pm.Dirichlet("p", [2, 2, 2]), observed=[7, 3, 0])
    assert_allclose(be.from_pymc(shares).fit(estimators="ml").ml["p"], [0.7, 0.3, 0], rtol=1e-6)
    with pm.Model() as median:
        pm.Laplace("y", pm.Flat("mu"), pm.HalfFlat("b"), observed=POINTS)
    assert be.from_pymc(median).fit(estimators="ml").ml == pytest.approx({"mu": 3.3, "b": 2.04})


@pytest.mark.parametrize(("n", "problems"), [(3, {"bayes"}), (4, set())])
@pytest.mark.thorough
def test_a_mean_is_infinite_exactly_when_it_should_be(n, problems):
    assert set(be.from_pymc(normal(POINTS[:n])).fit(random_seed=1, progressbar=False).problems) == problems


def test_a_sign_that_the_data_cannot_tell():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("m", 0, 10) ** 2, 0.3, observed=POINTS)
    fit = be.from_pymc(model).fit(random_seed=1)
    assert set(fit.problems) == {"ml", "map"} and abs(fit.bayes["m"]) < Z * fit.summary()["mcse_mean"].item()
