"""A user's own hierarchy, with its effects integrated out."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from test_group_effects import QUIET, SCHOOLS, grouped, within_errors

import bayesest as be

pytestmark = pytest.mark.filterwarnings("ignore::bayesest.EstimateWarning")


@pytest.mark.parametrize("name", ["theta", "z"])
def test_eight_schools_centred_or_not(name):
    with pm.Model() as model:
        mu, tau = pm.Flat("mu"), pm.HalfFlat("tau")
        theta = (
            pm.Normal("theta", mu, tau, shape=8)
            if name == "theta"
            else pm.Deterministic("theta", mu + tau * pm.Normal("z", shape=8))
        )
        pm.Normal("y", theta, SCHOOLS["se"], observed=SCHOOLS["y"])
    fit = be.from_pymc(model).fit(**QUIET)
    table = fit.summary().loc[["mu", "tau", "theta[0]"]]
    assert_allclose(table["ml"], [7.685617, 0, 7.685617], rtol=1e-6)
    assert_allclose(table["ml_se"].iloc[2], np.sum(np.power(SCHOOLS["se"], -2.0)) ** -0.5, rtol=1e-4)
    within_errors(table, [7.932375, 6.575483, 11.40026])
    assert_allclose(fit.aic, 4 - 2 * stats.norm.logpdf(SCHOOLS["y"], 7.685617, SCHOOLS["se"]).sum())
    assert f"integrate out {name} exactly" in str(fit) and not fit.problems


def test_beta_effects_give_the_beta_binomial():
    hits = np.array([0, 1, 1, 2, 4, 5, 5, 7, 9, 12])
    with pm.Model() as model:
        pm.Binomial("y", 20, pm.Beta("p", pm.HalfFlat("a"), pm.HalfFlat("b"), shape=10), observed=hits)
    fit = be.from_pymc(model).fit(estimators="ml")
    best = optimize.minimize(lambda x: -stats.betabinom.logpmf(hits, 20, *np.exp(x)).sum(), [0, 0], tol=1e-12)
    assert_allclose([fit.ml["a"], fit.ml["b"], fit.loglik()], [*np.exp(best.x), -best.fun], rtol=1e-5)
    assert (fit.summary()["ml_lb"] > 0).all()


def test_a_missing_predictor_is_integrated_out():
    frame = grouped()
    x, seen = frame["x"].where(frame.index % 4 > 0).to_numpy(), frame.index % 4 > 0
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        pm.Normal("y", pm.Flat("b") * pm.Normal("x", 0, 1, observed=x), pm.HalfFlat("s"), observed=frame["y"])

    def loss(b, s):
        return -stats.norm.logpdf(frame["y"], b * np.nan_to_num(x), np.where(seen, s, np.hypot(s, b))).sum()

    fit = be.from_pymc(model).fit(estimators="ml")
    assert_allclose([fit.ml["b"], fit.ml["s"]], optimize.minimize(lambda x: loss(*x), [1, 1]).x, rtol=1e-4)


@pytest.mark.every(3)
@pytest.mark.parametrize(
    "model",
    [
        be.Poisson("count ~ x + (1 + x || g)"),
        be.Normal("y ~ x + (1 + x | g)"),
        be.Bernoulli("hit ~ x + (1 | g)"),
    ],
)
@pytest.mark.thorough
def test_a_formulas_own_model_gives_its_fit(model):
    fit = model.fit(grouped(10, 8), estimators="ml")
    table = be.from_pymc(fit.pymc_model).fit(estimators="ml").summary()
    columns = ["ml", "ml_lb", "ml_ub"]
    assert_allclose(table.loc[fit.summary().index, columns], fit.summary()[columns], atol=1e-4)


@pytest.mark.parametrize(
    ("latent", "words"),
    [(["w"], "free variable"), (["mu"], "must name it too"), (["mu", "z"], "nothing to estimate")],
)
def test_a_bad_latent_is_refused(latent, words):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("z", pm.Normal("mu"), shape=2), observed=[1, 2])
    with pytest.raises(be.ModelError, match=words):
        be.from_pymc(model, latent=latent)


def test_scales_that_only_multiply_each_other_have_no_ml():
    x = np.random.default_rng(0).normal(size=(30, 3))
    with pm.Model() as model:
        coef = pm.Normal("z", shape=3) * pm.HalfCauchy("local", 1, shape=3) * pm.HalfCauchy("overall", 1)
        pm.Normal("y", x @ coef, 1, observed=2 * x[:, 0])
    assert "local only as scaled by overall" in be.from_pymc(model).fit(estimators="ml").problems["ml"]


@pytest.mark.thorough
def test_laplace_effects_have_the_ml_of_a_grid():
    y, grid = grouped()["y"].to_numpy().reshape(8, 5), np.linspace(-12, 12, 4801)
    with pm.Model() as model:
        pm.Normal("y", pm.Laplace("a", pm.Flat("mu"), pm.HalfFlat("b"), shape=(8, 1)), 1, observed=y)

    def loss(x):
        return -np.log(
            stats.norm.pdf(y[..., None], x[0] + grid).prod(1) @ stats.laplace.pdf(grid, 0, x[1])
        ).sum()

    fit = be.from_pymc(model).fit(estimators="ml")
    assert_allclose([fit.ml["mu"], fit.ml["b"]], optimize.minimize(loss, [0, 1]).x, atol=1e-4)
