"""`fit.pymc_model` is the model that was fitted: with no shortcuts it gives the same fit, and PyMC's functions work."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from specimens import SPECIMENS, Z

import bayesest as be
from bayesest.models.text import families

pytestmark = pytest.mark.filterwarnings("ignore")
SEEDED = {"random_seed": 1, "progressbar": False}
LEAST_SQUARES = ("LinearRegression", "NonlinearRegression")
"""Their limits are those of the t distribution, which no general model can know of."""


def compare(fit, strict, **options):
    """Without boundary rules an estimate may be NaN where the probes cannot decide, but never another number."""
    ours = fit.summary()
    plain = be.from_pymc(fit.pymc_model).fit(**SEEDED, **options).summary().loc[ours.index]
    limits = [] if type(fit.model).__name__ in LEAST_SQUARES else ["ml_lb", "ml_ub"]
    for column in ("ml", "map", *limits):
        rows = slice(None) if strict else plain[column].notna()
        assert_allclose(plain[column][rows], ours[column][rows], rtol=1e-5, atol=1e-9, err_msg=column)
    if "bayes" in options.get("estimators", "bayes"):
        assert not (plain["bayes"].notna() & ours["bayes"].isna()).any()
        assert not strict or plain["bayes"].notna().all()
        error = np.hypot(ours["mcse_mean"], plain["mcse_mean"])
        assert not (np.abs(ours["bayes"] - plain["bayes"]) > Z * error).any()


@pytest.mark.parametrize("name", families())
def test_the_fit_without_shortcuts_is_the_same(name):
    specimen = SPECIMENS[name]
    compare(specimen.model(name, priors=True).fit(specimen.data(), **SEEDED), strict=True, chains=2)


@pytest.mark.parametrize("name", families())
def test_small_and_degenerate_data(name):
    specimen, rng = SPECIMENS[name], np.random.default_rng(0)
    for rows in (rng.integers(40, size=3), [7, 7, 7]):
        data = specimen.data()
        fit = specimen.model(name).fit(data.take(rows, axis=0), estimators=["ml", "map"])
        compare(fit, strict=False, estimators=["ml", "map"])


@pytest.mark.parametrize(
    "model", [be.MvNormal(), be.MvNormal("Normal(5e4, 1e4)", "InverseWishart(4, [[1, 0], [0, 1]])")]
)
def test_pymc_can_copy_the_model_and_starts_where_the_data_are(model):
    fit = model.fit(5e4 + 1e3 * SPECIMENS["MvNormal"].data(), draws=50, **SEEDED)
    assert np.allclose(fit.pymc_model.initial_point()["mu"], 5e4, rtol=0.1)
    theirs = pm.compute_log_likelihood(fit.idata.copy(), model=fit.pymc_model, progressbar=False)
    assert np.allclose(theirs.log_likelihood["y"], fit.to_arviz().log_likelihood["y"])


def test_pymc_predicts_from_the_posterior_with_a_prior_per_term():
    data = {"x": [0, 1, 2, 3, 4, 5], "y": [1, 3.1, 4.9, 7, 9.1, 10.9]}
    fit = be.LinearRegression("y ~ x", coef={"Intercept": "Normal(0, 50)", "x": "Gamma(2, 0.1)"}).fit(data, **SEEDED)
    drawn = pm.sample_posterior_predictive(fit.idata, model=fit.pymc_model, **SEEDED)
    assert_allclose(drawn["posterior_predictive"]["y"].median(("chain", "draw")), data["y"], atol=0.15)


def test_find_map_optimises_the_model_itself(monkeypatch):
    seen, find_map = [], pm.find_MAP
    monkeypatch.setattr(pm, "find_MAP", lambda **given: seen.append(found := find_map(**given)) or found)
    fit = be.Gamma(alpha="Gamma(3, 1)").fit(SPECIMENS["Gamma"].data(), estimators=["ml", "map"])
    for estimate, found in zip((fit.ml, fit.map), seen, strict=True):
        assert {name: found["posterior"][name].item() for name in estimate} == pytest.approx(estimate, rel=1e-3)
