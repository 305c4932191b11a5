"""PyMC's own sampler, on `fit.pymc_model`, agrees with the fit."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from specimens import SPECIMENS, Z

import bayesest as be
from bayesest.models.text import families

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("name", families())
def test_pm_sample_agrees(name):
    specimen = SPECIMENS[name]
    direct = name in (
        "Bernoulli",
        "Geometric",
        "Poisson",
        "Normal",
        "LogNormal",
        "Uniform",
        "LinearRegression",
    )
    fit = specimen.model(name, priors=not direct).fit(specimen.data(), random_seed=1, progressbar=False)
    options = {"nuts_sampler": "pymc", "cores": 1, "chains": 1, "tune": 300, "draws": 600, "quiet": True}
    trace = pm.sample(model=fit.pymc_model, random_seed=1, compute_convergence_checks=False, **options)
    ours = fit.summary()
    theirs = az.summary(trace, var_names=list(fit.ml), round_to="none").loc[ours.index]
    assert (
        np.abs(ours["bayes"] - theirs["mean"]) < Z * np.hypot(ours["mcse_mean"], theirs["mcse_mean"])
    ).all()


@pytest.mark.parametrize(
    "model", [be.MvNormal(), be.MvNormal("Normal(5e4, 1e4)", "InverseWishart(4, [[1, 0], [0, 1]])")]
)
def test_pymc_can_copy_the_model_and_starts_where_the_data_are(model):
    fit = model.fit(5e4 + 1e3 * SPECIMENS["MvNormal"].data(), random_seed=1, draws=50, progressbar=False)
    assert np.allclose(fit.pymc_model.initial_point()["mu"], 5e4, rtol=0.1)
    theirs = pm.compute_log_likelihood(fit.idata.copy(), model=fit.pymc_model, progressbar=False)
    assert np.allclose(theirs.log_likelihood["y"], fit.to_arviz().log_likelihood["y"])
