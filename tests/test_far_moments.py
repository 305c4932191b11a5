"""The posterior sd is right even where mass that no draw reaches carries the variance."""

import pickle

import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats
from specimens import Z

import bayesest as be
from bayesest.inference import far_moments
from bayesest.inference.coordinates import Coordinates
from bayesest.inference.importance import LocalModes
from bayesest.inference.model_problem import ModelProblem
from bayesest.inference.target import ONLY

pytestmark = pytest.mark.usefixtures("newton_alone")
QUIET = {"random_seed": 1, "progressbar": False}
LIFETIMES = np.array([1.0574512, 0.94771517, 1.01705218])
FUNNEL = be.Weibull(alpha="Exponential(0.05)", beta="Exponential(0.02)")
RTOL = 0.1
"""Draws stand if their sd is within 5% of a measure whose own error is about 1.5%."""


def as_group(model, y):
    return model.fit_groups({"y": y, "group": np.zeros(len(y))}, by="group", **QUIET)[0]


def on_grid(values, log_mass):
    """The mean and sd by quadrature."""
    weights = special.softmax(log_mass)
    mean = (weights * values).sum()
    return mean, np.sqrt((weights * (values - mean) ** 2).sum())


def assert_moments(row, mean, sd):
    assert row["sd"] == pytest.approx(sd, rel=RTOL)
    assert row["bayes"] == pytest.approx(mean, abs=Z * row["mcse_mean"] + sd / 1000)


@pytest.fixture(scope="module")
def funnel_scale():
    alpha, beta = np.geomspace(0.005, 200, 150)[:, None], np.geomspace(0.01, 2000, 2000)
    logs = np.log(LIFETIMES[:, None, None] / beta) * alpha
    loglik = (np.log(alpha) + logs - np.exp(logs.clip(max=500))).sum(0)
    return on_grid(beta, loglik - 0.05 * alpha - 0.02 * beta + np.log(alpha * beta))


def test_a_far_light_tail_counts_and_is_kept(funnel_scale, tmp_path):
    fit = as_group(FUNNEL, LIFETIMES)
    assert fit.idata.posterior["beta"].std() < funnel_scale[1] / 2
    assert_moments(fit.summary().loc["beta"], *funnel_scale)
    assert_moments(fit.derive(twice=lambda beta: 2 * beta).loc["twice"], *np.multiply(2, funnel_scale))
    fit.save(tmp_path / "fit.nc")
    for again in (be.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert again.summary().equals(fit.summary())


@pytest.mark.thorough
def test_a_far_light_tail_counts_after_nuts(funnel_scale):
    assert_moments(FUNNEL.fit(LIFETIMES, **QUIET).summary().loc["beta"], *funnel_scale)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.floats(-7, -5), st.sampled_from([300, 3000]))
def test_a_slight_second_mode_counts(log_share, far):
    share = 10**log_share
    prior = f"Mixture([{1 - share}, {share}], [Normal(0, 1), Normal({far}, 5)])"
    mu = np.arange(-10, far + 50, 0.1)
    log_prior = np.logaddexp(
        np.log1p(-share) + stats.norm.logpdf(mu), np.log(share) + stats.norm.logpdf(mu, far, 5)
    )
    expected = on_grid(mu, log_prior + stats.norm.logpdf(0, mu, far))
    fit = as_group(be.Normal(mu=prior, sigma=far), [0.0])
    assert_moments(fit.summary().loc["mu"], *expected)


def test_direct_draws_take_their_sd_from_the_formula():
    row = be.Normal(mu=0, sigma="Flat").fit([1.0, -2, 0.5, 3], **QUIET).summary().loc["sigma"]
    variance = stats.invgamma(3 / 2, scale=14.25 / 2)
    mean = variance.expect(np.sqrt)
    assert_moments(row, mean, np.sqrt(variance.mean() - mean**2))


def test_direct_draws_with_no_variance_take_their_mean_from_the_formula():
    row = be.Normal(mu=0, sigma="Flat").fit([1.0, -2, 3], **QUIET).summary().loc["sigma"]
    assert row["bayes"] == pytest.approx(np.sqrt(7 * np.pi)) and np.isnan(row["sd"])


def test_a_covariance_takes_its_sd_from_the_formula():
    y = np.random.default_rng(0).normal(size=(10, 2))
    table = be.MvNormal().fit(y, **QUIET).summary()
    exact = stats.invwishart(len(y) - 4, np.cov(y.T) * (len(y) - 1))
    assert_allclose(
        table["sd"].filter(like="cov").iloc[[0, 1, -1]], np.sqrt(exact.var().ravel()[[0, 1, 3]]), rtol=RTOL
    )


def test_an_unlikely_candidate_counts():
    values = np.array([0, 5.0])
    row = be.Normal(mu=be.OneOf(values.tolist()), sigma=1).fit([0.0], **QUIET).summary().loc["mu"]
    assert_moments(row, *on_grid(values, stats.norm.logpdf(values)))


def test_a_mean_that_only_just_exists_is_not_taken_from_draws():
    """With so small a shape the likelihood is nearly level in mu, and the prior's tail alone has no mean."""
    model = be.NegativeBinomial(mu="InverseGamma(1, 4)", alpha="Gamma(50, 12500)")
    with pytest.warns(be.EstimateWarning, match="could not be measured"):
        fit = model.fit_groups({"y": [0, 0, 0, 9], "g": [0] * 4}, by="g", random_seed=1)[0]
    assert np.isnan(fit.bayes["mu"]) and fit.summary()["median"].notna().all()


@pytest.mark.thorough
def test_a_deterministic_has_the_moments_of_its_own_tail():
    """Under a flat prior on the sd, the variance of n values is an inverse gamma with shape n / 2 - 1."""
    y = np.random.default_rng(0).normal(size=7)
    with pm.Model() as model:
        sd = pm.HalfFlat("sd")
        pm.Normal("y", pm.Flat("mu"), sd, observed=y)
        pm.Deterministic("variance", sd**2)
    found = be.from_pymc(model).fit(random_seed=1).summary().loc["variance"]
    assert found["sd"] == pytest.approx(stats.invgamma(2.5, scale=7 * y.var() / 2).std(), rel=0.05)


@pytest.mark.thorough
def test_a_function_of_a_hierarchys_scale_inherits_its_tail():
    """The density of tau falls as the power 2 + 3, so its square has a mean but no sd."""
    with pm.Model() as model:
        tau = pm.HalfCauchy("tau", 5)
        theta = pm.Normal("mu", 0, 5) + tau * pm.Normal("z", shape=3)
        pm.Normal("y", theta, 3, observed=[1, 4, -2.0])
        pm.Deterministic("rate", pm.math.exp(theta / 10))
        pm.Deterministic("variance", tau**2)
    table = be.from_pymc(model).fit(random_seed=1).summary()
    assert table.loc[["variance", "rate[0]"], ["bayes", "sd"]].isna().values.tolist() == [[0, 1], [0, 0]]


@pytest.mark.thorough
def test_the_variance_along_a_bent_ridge_is_measured():
    """A component with little weight wanders off, along a ridge that the ordering of the means bends."""
    rng = np.random.default_rng(0)
    y = np.r_[rng.normal(0, 1, 25), rng.normal(2, 1, 12)]
    with pm.Model() as model:
        w = pm.Beta("w", 2, 2)
        mu = pm.Normal("mu", 0, 5, shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
        pm.NormalMixture("y", pm.math.stack([w, 1 - w]), mu, 1, observed=y)
    w, low, high = np.ix_(np.arange(0.01, 1, 0.02), np.arange(-18, 2, 0.1), np.arange(-0.45, 18, 0.1))
    mass = w * (1 - w) * stats.norm.pdf(low, 0, 5) * stats.norm.pdf(high, 0, 5) * (low < high)
    for value in y:
        mass *= w * stats.norm.pdf(value, low) + (1 - w) * stats.norm.pdf(value, high)
    variance = np.cov(low.ravel(), aweights=mass.sum((0, 2)), ddof=0)
    table = be.from_pymc(model).fit(estimators="bayes", random_seed=2).summary()
    assert table.loc["mu[0]", "sd"] == pytest.approx(np.sqrt(variance), rel=0.05)


def test_proposals_that_miss_a_mode_do_not_overrule_draws_with_no_long_tail():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("x") ** 2, 0.001, observed=1)
    target = Coordinates(ModelProblem(model), sampling=True).target()
    of_draws = np.array([[0], [1], [0.016]])  # The modes are at -1 and 1.
    one = LocalModes(np.ones((1, 1, 1)), np.full((1, 1, 1, 1), 5e-4), np.ones(1, dtype=int))
    found = far_moments.measure(target, one, ONLY, of_draws[None], True, 2, np.random.default_rng(0))
    assert np.isnan(found).all()
