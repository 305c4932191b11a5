"""Models that users write in PyMC: which estimates exist, and PyMC's less usual features."""

from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special, stats
from specimens import Z

import bayesest as be

pytestmark = pytest.mark.filterwarnings("ignore::bayesest.EstimateWarning")
MODES = {"estimators": ["ml", "map"]}
SEEDED = {"random_seed": 1, "progressbar": False}
Y = np.array([1.2, 2.9, 2.1, 4.4, 3.0, 2.2])
GEHAN = pd.read_csv(Path(__file__).parents[1] / "examples/data/gehan.csv").query("arm == '6-MP'")

NILE = pd.read_csv(Path(__file__).parents[1] / "examples/data/nile.csv")


def near(fit, name, mean):
    row = fit.summary().loc[name]
    return abs(row["bayes"] - mean) < Z * row["mcse_mean"]


@pytest.mark.parametrize(
    "prior",
    [
        lambda: pm.Beta("p", 2, 2),
        lambda: pm.LogitNormal("p", 0, 1),
        lambda: pm.Mixture("p", [0.5, 0.5], [pm.Beta.dist(2, 8), pm.Beta.dist(8, 2)]),
    ],
)
def test_ml_and_its_limits_ignore_the_prior(prior):
    with pm.Model() as model:
        pm.Binomial("y", 20, prior(), observed=3)
    row = be.from_pymc(model).fit(**MODES).summary().loc["p"]
    assert_allclose(row[["ml", "ml_lb", "ml_ub"]].astype(float), [0.15, 0.0395786, 0.3443756], rtol=1e-5)


def test_a_likelihood_that_rises_past_the_priors_edge():
    with pm.Model() as model:
        pm.Normal("y", pm.Uniform("mu", 0, 10), 1, observed=Y + 10)
    fit = be.from_pymc(model).fit(**MODES)
    assert fit.map["mu"] == 10 and np.isnan(fit.ml["mu"]) and "edge of the prior" in fit.problems["ml"]


def test_a_potential_without_data_is_ambiguous_until_it_is_named():
    with pm.Model() as model:
        sd = pm.HalfFlat("sd")
        pm.Potential("p", -pt.log(sd))
        pm.Normal("y", 0, sd, observed=Y)
    plain, shrunk = np.sqrt(Y @ Y / 6), np.sqrt(Y @ Y / 7)
    fit = be.from_pymc(model).fit(**MODES)
    assert "potentials=" in fit.problems["ml"] and fit.map["sd"] == pytest.approx(shrunk)
    for role, ml in {"prior": plain, "likelihood": shrunk}.items():
        assert be.from_pymc(model, potentials={"p": role}).fit(**MODES).ml["sd"] == pytest.approx(ml)


def test_a_weibull_with_a_flat_scale_has_no_posterior():
    with pm.Model() as model:
        pm.Weibull("y", pm.HalfFlat("alpha"), pm.HalfFlat("beta"), observed=[3, 7, 8, 12, 15, 21])
    fit = be.from_pymc(model).fit(**SEEDED)
    assert set(fit.problems) == {"bayes"} and np.isnan(fit.bayes["beta"])


@pytest.mark.thorough
def test_a_negative_binomial_at_its_poisson_limit():
    with pm.Model() as model:
        pm.NegativeBinomial("y", pm.HalfFlat("mu"), pm.HalfFlat("alpha"), observed=[4, 5, 5, 6, 4, 6])
    assert be.from_pymc(model).fit(estimators="ml").ml == pytest.approx({"mu": 5, "alpha": np.inf})


@pytest.mark.thorough
def test_components_that_can_change_places():
    y = np.random.default_rng(0).normal(np.repeat([-3, 3], 30))
    with pm.Model() as model:
        mu, sigma = pm.Normal("mu", 0, 5, shape=2), pm.HalfNormal("sigma", 2, shape=2)
        pm.NormalMixture("y", pm.Dirichlet("w", [2, 2]), mu, sigma, observed=y)
    fit = be.from_pymc(model).fit(**SEEDED)
    assert fit.summary()[["ml", "map", "bayes"]].isna().all(axis=None)
    assert "unbounded" in fit.problems["ml"] and "Order the means" in fit.problems["bayes"]


def test_the_highest_of_many_peaks():
    x = np.linspace(0, 50, 60)
    y = np.random.default_rng(0).normal(2 * np.sin(0.9 * x), 0.3)
    with pm.Model() as model:
        pm.Normal("y", pm.HalfNormal("a", 5) * pt.sin(pm.Uniform("w", 0, 5) * x), 0.3, observed=y)
    fit = be.from_pymc(model).fit(**MODES)
    assert (fit.ml["w"], fit.map["w"]) == pytest.approx((0.9, 0.9), abs=0.01)


def bump(x, centre):
    return np.exp(-(((x - centre) / 2) ** 2) / 2)


@pytest.mark.parametrize("centre", [lambda: pm.Uniform("t", 1871, 1970), lambda: pm.Flat("t")])
def test_the_highest_of_many_places_for_a_bump(centre):
    x, y, grid = NILE["year"].to_numpy(), NILE["volume"].to_numpy(), np.linspace(1871, 1970, 9901)
    with pm.Model() as model:
        mu = pm.Normal("c", 900, 300) + pm.Normal("a", 0, 300) * bump(x, centre())
        pm.Normal("y", mu, pm.HalfNormal("sigma", 300), observed=y)
    best = grid[np.abs(stats.pearsonr(bump(x, grid[:, None]), y, axis=1).statistic).argmax()]
    assert be.from_pymc(model).fit(estimators="ml").ml["t"] == pytest.approx(best, abs=0.01)


@pytest.mark.parametrize("levels", [1, 19])
def test_the_highest_of_many_periods(levels):
    x = np.arange(114)
    y = np.random.default_rng(0).normal(1500 + 1500 * np.cos(2 * np.pi * x / 9.6 + 1), 1000)
    with pm.Model() as model:
        angle = 2 * np.pi * x / pm.Uniform("period", 2.2, 113)
        wave = pm.Normal("a", 0, 3000) * pt.cos(angle) + pm.Normal("b", 0, 3000) * pt.sin(angle)
        level = pm.Normal("c", 1500, 3000, shape=levels)[x * levels // len(x)]
        pm.Normal("y", level + wave, pm.HalfNormal("sigma", 3000), observed=y)
    estimators = ["ml", "map", "bayes"] if levels == 1 else ["ml", "map"]
    found = be.from_pymc(model).fit(estimators=estimators, **SEEDED).summary().loc["period", estimators]
    assert_allclose(found.astype(float), 9.6, atol=0.15)


@pytest.mark.parametrize("centred", [True, pytest.param(False, marks=pytest.mark.thorough)])
def test_the_highest_of_many_periods_in_a_hierarchy(centred):
    x, rng = np.arange(114), np.random.default_rng(0)
    y = rng.normal(rng.normal(6, 0.5, 12)[x // 10] + 1.5 * np.cos(2 * np.pi * x / 9.6 + 1), 0.6)
    with pm.Model() as model:
        angle = 2 * np.pi * x / pm.Uniform("period", 2.2, 113)
        wave = pm.Normal("a", 0, 3) * pt.cos(angle) + pm.Normal("b", 0, 3) * pt.sin(angle)
        mu, tau = pm.Normal("mu", 6, 3), pm.HalfNormal("tau", 1)
        level = pm.Normal("level", mu, tau, shape=12) if centred else mu + tau * pm.Normal("z", shape=12)
        pm.Normal("y", level[x // 10] + wave, pm.HalfNormal("sigma", 2), observed=y)
    fit = be.from_pymc(model).fit(**SEEDED)
    assert_allclose([each["period"] for each in (fit.ml, fit.map, fit.bayes)], 9.6, atol=0.15)


@pytest.mark.thorough
@pytest.mark.parametrize("shorter", [0, 1], ids=["one cycle", "and a stronger, shorter one"])
@pytest.mark.parametrize("unscanned", ["discrete", "large"])
def test_chains_that_all_miss_a_higher_peak_give_no_estimate(unscanned, shorter):
    x = (rng := np.random.default_rng(0)).uniform(0, 114, 300)
    y = rng.normal(0.7 * np.cos(2 * np.pi * x / 60) + shorter * np.cos(2 * np.pi * x / 9.6 + 1), 0.5)
    with pm.Model() as model:
        angle = 2 * np.pi * x / pm.Uniform("period", 2.2, 113)
        mu = pm.Normal("a", 0, 3) * pt.cos(angle) + pm.Normal("b", 0, 3) * pt.sin(angle)
        if unscanned == "discrete":
            mu += 0.05 * pm.Bernoulli("shift", 0.5)
        else:
            pm.Normal("others", pm.Normal("means", shape=310), 1, observed=rng.normal(size=310))
        pm.Normal("y", mu, pm.HalfNormal("sigma", 2), observed=y)
    fit = be.from_pymc(model).fit(estimators="bayes", **SEEDED)
    if shorter:
        assert np.isnan(fit.bayes["period"]) or fit.bayes["period"] == pytest.approx(9.6, abs=0.1)
    else:
        assert fit.bayes["period"] == pytest.approx(60, abs=4)


DISCOVERIES = (
    "5302032361212133352440237c3a923772336243522404252336583660522263442247533022213422111214432141110020"
)
"""R's yearly counts of great discoveries, in hexadecimal."""


def test_a_lower_peak_is_not_given_for_a_broken_stick():
    x, y = np.arange(100), np.array([int(digit, 16) for digit in DISCOVERIES])
    with pm.Model() as model:
        bend = pm.Normal("c", 0, 2.2) * pt.maximum(x - pm.Uniform("t", 2, 97), 0)
        mu = pm.Normal("a", 3.1, 6.7) + pm.Normal("b", 0, 2.2) * x + bend
        pm.Normal("y", mu, pm.HalfNormal("sigma", 4.5), observed=y)
    found = be.from_pymc(model).fit(estimators="ml").ml["t"]
    # By least squares on a grid. There is a lower peak at 53.
    assert np.isnan(found) or found == pytest.approx(27, abs=0.02)


@pytest.mark.parametrize("height", [0, 2.5], ids=["no main peak", "slight peaks far from the main one"])
def test_the_posterior_of_a_bumps_place(height):
    x, grid = np.arange(120), np.linspace(0, 119, 4761)
    y = np.random.default_rng(1).normal(height * bump(x, 80))
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a", 0, 2) * bump(x, pm.Uniform("t", 0, 119)), 1, observed=y)
    shapes = bump(x, grid[:, None])
    precision = (shapes**2).sum(1) + 1 / 4
    mass = special.softmax((shapes @ y) ** 2 / precision / 2 - np.log(precision) / 2)
    fit = be.from_pymc(model).fit(estimators="bayes", **SEEDED)
    assert near(fit, "t", mean := mass @ grid)
    assert fit.summary().loc["t", "sd"] == pytest.approx((mass @ (grid - mean) ** 2) ** 0.5, rel=0.05)


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
@pytest.mark.thorough
def test_imputed_values_change_nothing():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), pm.HalfFlat("sigma"), observed=np.r_[Y, np.nan, np.nan, np.nan])
    fit = be.from_pymc(model).fit(**SEEDED)
    assert fit.ml == pytest.approx({"mu": Y.mean(), "sigma": Y.std()}) and fit.map == pytest.approx(fit.ml)
    assert near(fit, "mu", Y.mean()) and "y_unobserved" in fit.to_arviz()["posterior"]


@pytest.mark.thorough
def test_deterministics_are_estimated():
    effects, errors = [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]
    with pm.Model(coords={"school": list("ABCDEFGH")}) as model:
        spread = pm.HalfCauchy("tau", 5) * pm.Normal("z", dims="school")
        theta = pm.Deterministic("theta", pm.Normal("mu", 0, 5) + spread, dims="school")
        pm.Normal("y", theta, errors, observed=effects, dims="school")
    fit = be.from_pymc(model).fit(**SEEDED, estimators="bayes", target_accept=0.95)
    assert fit.bayes["theta"]["A"] == pytest.approx(6.15, abs=0.5)  # posteriordb's reference draws.
    drawn = fit.idata["posterior"]["theta"]
    assert fit.prob(lambda theta: theta["A"] > theta["C"]) == (drawn[..., 0] > drawn[..., 2]).mean()
    assert list(fit.derive(gap=lambda theta, mu: theta - mu).index[:2]) == ["gap[A]", "gap[B]"]


class Shifted(pytensor.graph.Op):
    """A log-likelihood in Python, with state of its own and no gradient."""

    itypes, otypes = [pt.dscalar], [pt.dscalar]

    def __init__(self, shift):
        self.shift = shift

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.array(-((inputs[0] - self.shift) ** 2) / 2)


def test_a_black_box_is_fitted_with_its_own_state():
    for shift in (1.0, 5.0):
        with pm.Model() as model:
            pm.Potential("y", Shifted(shift)(pm.Normal("mu", 0, 1)))
        fit = be.from_pymc(model).fit(**SEEDED, chains=2, draws=300)
        assert (fit.ml["mu"], fit.map["mu"]) == pytest.approx((shift, shift / 2), rel=1e-6)
        assert near(fit, "mu", shift / 2)


def shared():
    pm.Normal("y", pm.Flat("mu") + pytensor.shared(0.0), 1, observed=Y)


def branching():
    mu = pm.Flat("mu")
    pm.Normal("y", pytensor.ifelse(mu > -100, mu, 2 * mu), 1, observed=Y)


def with_dims():
    pm.modelcontext(None).add_coord("row", range(6))
    pmd.Normal("y", pmd.Normal("mu", 0, 9), 1, observed=pmd.as_xtensor(Y, dims=["row"]), dims=["row"])


def ring():
    neighbours = sparse.csr_matrix(np.roll(np.eye(6), 1, 0) + np.roll(np.eye(6), -1, 0))
    pm.CAR("y", pm.Flat("mu") * np.ones(6), neighbours, 0.5, 1, observed=Y)


def repeated_dim():
    pm.modelcontext(None).add_coord("k", [("a", 1), ("b", 2)])
    pm.Normal("other", pm.Normal("table", dims=("k", "k")), observed=np.eye(2))
    shared()


@pytest.mark.parametrize("write", [shared, branching, with_dims, ring, repeated_dim])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_whatever_pymc_can_fit(write):
    with pm.Model() as model:
        write()
    assert be.from_pymc(model).fit(**MODES).ml["mu"] == pytest.approx(Y.mean())


def test_an_angle():
    angles = np.array([2.9, -3.0, 3.1, 2.7, -2.8, 3.0])
    with pm.Model() as model:
        pm.VonMises("y", pm.VonMises("mu", 0, 0.1), 4, observed=angles)
    assert be.from_pymc(model).fit(**MODES).ml["mu"] == pytest.approx(np.angle(np.exp(1j * angles).sum()))


@pytest.mark.thorough
def test_a_discrete_parameter_has_a_mean_but_no_mode():
    with pm.Model() as model:
        pm.Normal("y", pm.Poisson("k", 3), 1, observed=[1.0])
    fit, k = be.from_pymc(model).fit(**SEEDED, chains=2), np.arange(30)
    assert set(fit.problems) == {"ml", "map"}
    assert near(fit, "k", special.softmax(stats.poisson(3).logpmf(k) + stats.norm(k).logpdf(1)) @ k)


@pytest.mark.thorough
def test_arviz_sees_the_censoring():
    fit = be.Weibull().fit(GEHAN, column="weeks", censored="censored", **SEEDED)
    curve = az.kaplan_meier(fit.to_arviz(), var_names="y")["y"]
    assert curve.sel(plot_axis="y").min() == pytest.approx(0.448, abs=1e-3)


def test_profile_limits_of_derived_quantities():
    limits = ["ml", "ml_lb", "ml_ub"]
    fit = be.LogisticRegression("y ~ x", trials=50).fit({"x": [0, 1], "y": [3, 12]}, estimators="ml")
    ratio = fit.derive(ratio=lambda coef: np.exp(coef)).loc["ratio[x]", limits]
    assert_allclose(ratio, [4.947368, 1.447833, 22.866371], rtol=1e-6)
    fit = be.Weibull().fit(GEHAN, column="weeks", censored="censored", estimators="ml")
    tenth = fit.derive(q=lambda alpha, beta: beta * (-np.log(0.9)) ** (1 / alpha)).loc["q", limits]
    assert_allclose(tenth, [6.405065, 1.907397, 12.273217], rtol=1e-6)


def test_a_profile_leaves_a_saddle():
    y = np.array([2.8674, 1.2113])
    fit = be.StudentT(nu=3).fit(y, estimators="ml")
    at_limit = stats.t(3, np.linspace(1, 3, 20001)[:, None], fit.summary()["ml_lb"]["sigma"]).logpdf(y).sum(1)
    assert 2 * (fit.loglik() - at_limit.max()) == pytest.approx(3.841459, abs=1e-4)


def test_a_ratio_whose_divisor_may_be_zero_has_no_finite_limits():
    limits = ["ml_lb", "ml_ub"]
    table = be.Normal().fit([1.2, 3.1, -0.4, 2.2], estimators="ml").derive(cv=lambda mu, sigma: sigma / mu)
    assert table.loc["cv", limits].tolist() == [-np.inf, np.inf]
    fit = be.Bernoulli().fit([1] * 4 + [0] * 6, estimators="ml")
    table = fit.derive(
        odd=lambda p: 100 + 1 / (p - 0.3), even=lambda p: (p - 0.3) ** -2, clear=lambda p: 1 / p
    )
    lower, upper = fit.summary().loc["p", limits]
    assert_allclose(
        table[limits], [[-np.inf, np.inf], [(upper - 0.3) ** -2, np.inf], [1 / upper, 1 / lower]], 1e-6
    )


@pytest.mark.thorough
def test_a_median_regression_has_no_limit_that_is_too_narrow():
    x, y = pd.read_csv(Path(__file__).parents[1] / "examples/data/engel.csv")[["income", "foodexp"]].T.values
    with pm.Model() as model:
        pm.Laplace(
            "y", pm.Normal("a", 0, 1000) + pm.Normal("b", 0, 10) * x, pm.HalfNormal("s", 100), observed=y
        )
    fit = be.from_pymc(model).fit(estimators="ml")
    found = fit.summary().loc["b", ["ml", "ml_lb", "ml_ub"]].to_numpy(float)
    expected = [0.56018, 0.52505, 0.59001]  # By the median and the mean absolute residual at each slope.
    assert_allclose(found[~np.isnan(found)], np.compress(~np.isnan(found), expected), rtol=1e-4)
    assert not np.isnan(found[0]) and ("ml_limits" in fit.problems or not np.isnan(found).any())


def test_the_limit_at_a_jump_is_exact_whatever_the_prior():
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.HalfNormal("end", 20), observed=Y)
    row = be.from_pymc(model).fit(estimators="ml").summary().loc["end"]
    assert (row["ml_lb"], row["ml_ub"]) == pytest.approx((4.4, 4.4 / 0.05 ** (1 / 6)), rel=1e-5)


def test_a_truncated_normal_predicts():
    with pm.Model() as model:
        pm.TruncatedNormal("y", pm.Flat("mu"), 1, lower=1, observed=Y)
    fit = be.from_pymc(model).fit(estimators="ml", random_seed=1)
    exact = stats.truncnorm(1 - fit.ml["mu"], np.inf, fit.ml["mu"])
    assert fit.predict(estimator="ml")["median"][0] == pytest.approx(exact.median(), abs=0.02)


def test_the_higher_of_two_peaks_along_a_shape():
    """SciPy's search from a heavy tail finds it. The other is at nu = 3.5."""
    y = [-1.015, 2.379, -0.83, 0.208, 0.564, 0.237, -0.675, -1.763, 0.256, 0.381, 0.512, 0.181]
    with pm.Model() as model:
        nu, mu, sigma = pm.Gamma("nu", 2, 0.1), pm.Normal("mu", 0, 5), pm.HalfNormal("sigma", 3)
        pm.StudentT("y", nu=nu, mu=mu, sigma=sigma, observed=y)
    ml = be.from_pymc(model).fit(estimators="ml").ml
    assert_allclose([ml["nu"], ml["mu"], ml["sigma"]], stats.t.fit(y, 0.7, loc=0.3, scale=0.2), rtol=1e-3)


@pytest.mark.parametrize("seed", [1, 3])
def test_a_start_that_scores_well_only_by_rounding_does_not_hide_the_maximum(seed):
    """PyMC's StudentT density is far too high at some nu near 1e16."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(1, 4, 300)
    y = 15 * np.exp(0.3 * x) + 6 * rng.standard_t(4, 300)
    with pm.Model() as model:
        mu = pm.math.exp(pm.Normal("b") * x + pm.Normal("a", 0, 5))
        pm.StudentT("y", nu=pm.Gamma("nu", 2, 0.1), mu=mu, sigma=pm.HalfNormal("sigma", 100), observed=y)
    best = optimize.minimize(
        lambda p: -stats.t.logpdf(y, p[2], np.exp(p[0] * x + p[1]), p[3]).sum(),
        [0.3, 2.7, 4, 6],
        method="Nelder-Mead",
        tol=1e-9,
    )
    ml = be.from_pymc(model).fit(estimators="ml").ml
    assert [ml[name] for name in ("b", "a", "nu", "sigma")] == pytest.approx(best.x, rel=1e-4)
