"""Priors that are infinite at an end of their range, and keep much of their mass within rounding of it."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayesest as be
from bayesest.core.options import Settings
from bayesest.priors.spellings import as_prior
from bayesest.results.family_record import FamilyRecord

pytestmark = pytest.mark.filterwarnings("ignore:No (ML|MAP) estimate")
WAITS = np.array([6.0, 7, 10, 13, 16, 22, 23, 9, 11, 17, 19, 32])


def weighed(model, data):
    """A fit by importance sampling, which compiles nothing."""
    return be.Fit(FamilyRecord.fitted(model, model.read(data), Settings("bayes")))


def has_quantiles(fit, name, cdf, points):
    """Within four Monte Carlo errors, at points where the levels are not lost in rounding."""
    draws, levels = fit.idata["posterior"][name].to_numpy().ravel(), cdf(np.array(points))
    errors = np.sqrt(levels * (1 - levels) / fit.summary().loc[name, "ess_bulk"])
    np.testing.assert_array_less(np.abs((draws[:, None] <= points).mean(0) - levels), 4 * errors)


@pytest.mark.parametrize(
    ("a", "ends", "y"),
    [
        (0.05, (0.1, 1), 1),
        pytest.param(0.01, (0, 0.9), 0, marks=pytest.mark.thorough),
        pytest.param(0.001, (0, 0.9), 0, marks=pytest.mark.thorough),
    ],
)
def test_the_posterior_keeps_the_mass_at_a_pole(a, ends, y):
    fit = weighed(be.Bernoulli(f"Truncated(Beta({a}, {a}), {ends[0]}, {ends[1]})"), [y] * 3)
    shapes = np.array([a + 3 * y, a + 3 - 3 * y])
    whole, row = stats.beta(*shapes), fit.summary().loc["p"]
    [kept], below = np.diff(whole.cdf(ends)), whole.cdf(ends[0])
    [mean] = whole.mean() * np.diff(stats.beta.cdf(ends, shapes[0] + 1, shapes[1])) / kept
    has_quantiles(fit, "p", lambda p: (whole.cdf(p) - below) / kept, np.abs(y - np.array([1e-3, 1e-12])))
    assert row["bayes"] == pytest.approx(mean, abs=4 * row["mcse_mean"])
    median = fit.bayes_estimate("absolute")["p"]
    assert (whole.cdf(median) - below) / kept == pytest.approx(0.5, abs=1e-3)


@pytest.mark.thorough
def test_so_does_one_with_other_unknowns_and_that_of_a_users_model():
    inflated = be.ZeroInflatedPoisson("Beta(0.05, 0.05)", "Gamma(1, 0.1)").fit(WAITS, random_seed=1)
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("psi", 0.05, 0.05), observed=np.ones(12))
    for fit in (inflated, be.from_pymc(model).fit(random_seed=1)):
        has_quantiles(fit, "psi", stats.beta(12.05, 0.05).cdf, [1 - 1e-3, 1 - 1e-12])


def beta_hierarchy(counts):
    with pm.Model() as model:
        p = pm.Beta("p", pm.Gamma("a", 1, 5), pm.Gamma("b", 1, 5), shape=len(counts))
        pm.Binomial("y", 10, p, observed=counts)
    return be.from_pymc(model).marginal


@pytest.mark.parametrize("shape", [0.1, 0.003])
def test_effects_with_poles_integrate_to_a_beta_binomial(shape):
    counts = np.array([0, 10, 10, 9])
    expected = stats.betabinom.logpmf(counts, 10, shape, shape).sum()
    assert beta_hierarchy(counts).loglik(np.full((1, 2), shape)) == pytest.approx(expected, abs=1e-6)


def test_effects_with_poles_are_drawn_from_their_beta_posterior():
    drawn = beta_hierarchy([0, 0]).latent.draw(np.full((4000, 2), 0.05), np.random.default_rng(0))
    assert stats.kstest(drawn.ravel(), stats.beta(0.05, 10.05).cdf).pvalue > 1e-4


def test_a_rare_truncation_keeps_the_mass_at_a_pole():
    prior, whole = as_prior("Truncated(Beta(0.0001, 0.05), 0.1, 1)"), stats.beta(0.0001, 0.05)
    assert prior.logpdf(np.array([0.5])) == pytest.approx(whole.logpdf(0.5) - whole.logsf(0.1), abs=1e-5)
    share = special.betainc(0.05, 0.0001, 1e-9) / whole.sf(0.1)
    drawn = prior.draw(np.random.default_rng(0), 10_000)
    assert (drawn > 1 - 1e-9).mean() == pytest.approx(share, abs=4 * 0.005)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("name", "prior", "unbounded"),
    [
        ("Gamma", "Jeffreys", True),
        ("Weibull", None, True),
        ("InverseGamma", None, True),
        ("Beta", None, False),
    ],
)
def test_a_users_model_has_no_map_where_a_small_shape_lets_a_pole_through(name, prior, unbounded):
    """A Gamma's likelihood goes as beta ** (n alpha), which cannot hold back a pole once alpha is small."""
    with pm.Model() as model:
        getattr(pm, name)("y", pm.Gamma("alpha", 2, 1), pm.Gamma("beta", 0.1, 0.1), observed=WAITS / 40)
    fit = be.from_pymc(model, prior=prior).fit(estimators="map")
    assert np.isnan(fit.map["beta"]) == ("unbounded" in fit.problems.get("map", "")) == unbounded


def test_a_funnel_that_rounding_closes_gives_no_mean():
    """By quadrature, 1% of the mass is at mu = 0.5, with sigma mostly below 1e-16. Draws missed it."""
    with pytest.warns(be.EstimateWarning, match="funnel too narrow"):
        fit = be.Normal("Normal(5, 1)", "Gamma(0.01, 0.01)").fit([0.5], estimators="bayes")
    assert np.isnan(fit.bayes["mu"])
