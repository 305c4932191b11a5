"""Right-censored data, against SciPy's densities and survival functions."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from specimens import SCALAR, fit_lacking, maximise

import bayesest as be

censorable = pytest.mark.parametrize("name", ["Exponential", "Weibull", "Gamma", "LogNormal", "Normal"])


def censor(name):
    x = SCALAR[name].data()
    limits = np.quantile(x, np.linspace(0.4, 0.95, len(x)))
    return np.minimum(x, limits), x > limits


@censorable
@pytest.mark.every(2)
def test_censored_fits_match_scipy(name):
    specimen, (y, flags) = SCALAR[name], censor(name)

    def pointwise(scalars):
        frozen = specimen.scipy(*scalars)
        return np.where(flags, frozen.logsf(y), frozen.logpdf(y))

    fit = specimen.model(name).fit(y, censored=flags, random_seed=1, progressbar=False)
    ml = fit.summary()["ml"].to_numpy()
    assert_allclose(
        ml, maximise(lambda x: np.nan_to_num(pointwise(x).sum(), nan=-np.inf), specimen.truth), rtol=1e-6
    )
    assert fit.loglik(**fit.ml) == pytest.approx(pointwise(ml).sum(), rel=1e-10)
    tree = fit.to_arviz()
    assert_allclose(
        tree.log_likelihood["y"][0, 0], pointwise([tree.posterior[p][0, 0].item() for p in fit.ml]), rtol=1e-8
    )
    assert tree.posterior_predictive["y"].max() > y.max()
    assert fit.predict(estimator="ml")["mean"].item() == pytest.approx(specimen.scipy(*ml).mean())
    assert "Kaplan-Meier" in [text.get_text() for text in fit.plot().legends[0].get_texts()]
    assert fit.check().p_value > 1e-3
    theirs = pm.compute_log_likelihood(fit.idata.copy(), model=fit.pymc_model, progressbar=False)
    assert_allclose(theirs.log_likelihood["y"], tree.log_likelihood["y"], rtol=1e-8)


@pytest.mark.parametrize("name", ["Weibull", "Gamma", "LogNormal", "Normal"])
@pytest.mark.every(3)
def test_with_every_value_censored_there_is_no_ml(name):
    fit = fit_lacking("ml", SCALAR[name].model(name, priors=True), [1, 2, 3], censored=[True] * 3)
    assert "censored" in fit.problems["ml"]


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (be.Normal(sigma=1), lambda: stats.norm.logsf(2000, 1)),
        (be.Gamma(alpha=2), lambda: np.log(2001) - 2000),
    ],
)
def test_a_bound_far_in_the_tail_keeps_a_finite_likelihood(model, expected):
    fit, near = (model.fit(y, censored=[False, True][: len(y)], estimators="ml") for y in ([1, 2000], [1]))
    at = dict.fromkeys(fit.ml, 1)
    assert fit.loglik(**at) - near.loglik(**at) == pytest.approx(expected(), rel=1e-10)


def test_values_with_no_order_cannot_be_censored():
    with pytest.raises(be.ModelError, match="in an order"):
        be.Categorical().fit([1, 2], censored=[True, False])


@pytest.mark.parametrize("name", ["Weibull", "Gamma", "LogNormal", "Exponential"])
def test_a_lifetime_censored_at_zero_says_nothing(name):
    y, flags, model = [0, 3, 5, 8, 13, 21, 30], [1, 0, 0, 0, 0, 0, 1], getattr(be, name)()
    ml = model.fit(y, censored=flags, estimators="ml").ml
    assert ml == pytest.approx(model.fit(y[1:], censored=flags[1:], estimators="ml").ml)
    assert name != "Weibull" or ml == pytest.approx({"alpha": 1.19601, "beta": 16.2822}, rel=5e-6)


@pytest.mark.parametrize("name", ["Weibull", "Gamma", "LogNormal", "Normal"])
def test_a_single_last_failure_is_named(name):
    fit = fit_lacking("ml map bayes", getattr(be, name)(), [78, 79, 120, 134, 137], censored=[1, 1, 1, 1, 0])
    assert "single failure" in fit.problems["ml"]
