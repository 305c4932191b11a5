"""Bayes rules under other losses."""

import warnings

import numpy as np
import pytest
from scipy import optimize, special, stats

import bayesest as be
from bayesest.core.losses import as_loss
from bayesest.core.options import Settings
from bayesest.results.family_record import FamilyRecord

DRAWS = np.random.default_rng(0).gamma([[[3, 9]], [[20, 2]]], size=(2, 301, 2))
WEIGHTS = np.random.default_rng(1).random((2, 301))
LOSSES = {
    "linex(1)": lambda e, t: np.exp(e - t) - (e - t) - 1,
    "linex(-0.5)": lambda e, t: np.exp((t - e) / 2) + (e - t) / 2 - 1,
    "entropy(2)": lambda e, t: (e / t) ** 2 - 2 * np.log(e / t) - 1,
    "median": lambda e, t: abs(e - t),
}


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("label", LOSSES)
def test_a_rule_minimises_the_expected_loss_of_each_member_and_column(label, weights):
    loss, formula = as_loss(label), LOSSES[label]
    assert loss.label == label
    np.testing.assert_allclose(loss(2.0, DRAWS), formula(2.0, DRAWS), atol=1e-12)
    for found in (loss.rule(DRAWS, weights), as_loss(formula).rule(DRAWS, weights)):
        for member, column in np.ndindex(2, 2):
            x, w = DRAWS[member, :, column], None if weights is None else weights[member]
            risk = lambda e: np.average(formula(e, x), weights=w)  # noqa: B023, E731
            best = optimize.minimize_scalar(risk, bounds=(x.min(), x.max()), options={"xatol": 1e-9}).x
            assert found[member, column] == pytest.approx(best, rel=1e-6)


def test_a_function_may_take_single_numbers_and_have_its_minimum_beyond_the_draws():
    pinball = as_loss(lambda e, t: 9 * (t - e) if t > e else e - t)
    expected = np.quantile(DRAWS[0], 0.9, axis=0, method="inverted_cdf")
    np.testing.assert_allclose(pinball.rule(DRAWS[0]), expected, rtol=1e-6)
    np.testing.assert_allclose(as_loss(lambda e, t: (e + 50 * t) ** 2).rule(DRAWS), -50 * DRAWS.mean(1), 1e-6)
    assert np.isnan(as_loss(lambda e, t: e - t).rule(DRAWS)).all()


@pytest.mark.parametrize("bad", ["huber", "linex(0)", "linex(x)", 3, be.Linex])
def test_what_is_no_loss_is_refused(bad):
    with pytest.raises(be.ModelError):
        as_loss(bad)


def estimate(fit, loss):
    """With NaN only where there is a warning and a reason."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = fit.bayes_estimate(loss)
    lacking = any(np.isnan(x).any() for x in map(np.asarray, found.values()))
    assert bool(caught) == lacking == (as_loss(loss).label in fit.problems)
    return found


def weighed(model, data):
    return be.Fit(FamilyRecord.fitted(model, model.read(data), Settings("bayes")))


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (be.Linex(1), 7 * np.log(12 / 11)),
        (be.Linex(-10.9), 7 * np.log(110) / 10.9),
        (be.Linex(-11), np.nan),
        (be.Linex(1e-13), 7 / 11),
        (be.GeneralEntropy(1e-13), np.exp(special.digamma(7)) / 11),
        (be.GeneralEntropy(1), 6 / 11),
        (be.GeneralEntropy(-1), 7 / 11),
        (be.GeneralEntropy(7), np.nan),
        ("absolute", stats.gamma.median(7, scale=1 / 11)),
        (lambda e, t: (e / t - 1) ** 2, 5 / 11),
        (lambda e, t: (e - t) ** 2 / t**8, np.nan),
    ],
)
def test_a_gamma_posterior_has_its_known_rules(loss, expected):
    fit = be.Exponential(lam="Gamma(2, 1)").fit([1, 1, 2, 2, 4], estimators="bayes", random_seed=1)
    tolerance = 2e-3 if loss == be.Linex(-10.9) else 1e-6  # Only that one is sampled.
    assert estimate(fit, loss)["lam"] == pytest.approx(expected, rel=tolerance, nan_ok=True)


@pytest.mark.parametrize("count", [8, 5000])
def test_an_exponential_loss_outgrows_any_power_tail(count):
    y = np.random.default_rng(0).normal(size=count)
    fit = be.Normal(sigma="LogFlat").fit(y, estimators="bayes")
    assert np.isnan(list(estimate(fit, be.Linex(-0.1)).values())).all()
    assert np.isnan(list(estimate(fit, be.Linex(0.1)).values())).tolist() == [True, False]
    assert np.isnan(estimate(fit, be.GeneralEntropy(1))["mu"]) and "positive" in fit.problems["entropy(1)"]


def test_a_loss_may_put_its_weight_far_beyond_the_draws():
    fit = be.Normal(sigma=50).fit([3.0], estimators="bayes", random_seed=1)
    assert estimate(fit, be.Linex(1))["mu"] == pytest.approx(3 - 50**2 / 2, abs=0.02)


@pytest.mark.parametrize("a", [1, pytest.param(-0.05, marks=pytest.mark.thorough), 8])
def test_a_sampled_posterior_agrees_with_quadrature(a):
    y = 10 * np.random.default_rng(2).weibull(1.5, 15)
    fit = weighed(be.Weibull(alpha="Gamma(2, 1)", beta="Gamma(2, 0.1)"), y)
    alpha, beta = np.meshgrid(np.linspace(0.01, 6, 300), np.geomspace(1e-3, 900, 900))
    logs = stats.weibull_min.logpdf(y, alpha[..., None], 0, beta[..., None]).sum(2)
    logs += stats.gamma.logpdf(alpha, 2) + stats.gamma.logpdf(beta, 2, scale=10) + np.log(beta)
    found = estimate(fit, be.Linex(a))
    for name, grid in (("alpha", alpha), ("beta", beta)):
        expected = (special.logsumexp(logs) - special.logsumexp(logs - a * grid)) / a
        assert found[name] == pytest.approx(expected, abs=8 * fit.summary().loc[name, "mcse_mean"])
    assert np.isnan(estimate(fit, be.Linex(-0.2))["beta"])


def test_a_tail_that_falls_as_a_power_of_a_log_counts_only_against_losses_that_outgrow_it():
    fit = weighed(be.Weibull(prior="Jeffreys"), np.random.default_rng(2).weibull(1.5, 20))
    found = estimate(fit, be.GeneralEntropy(1))
    assert np.isnan(found["beta"])
    assert found["alpha"] == pytest.approx(1 / (1 / fit.record.draws()[:, 0]).mean())


@pytest.mark.thorough
@pytest.mark.parametrize("ones", [13, 11, 9])
def test_rounding_in_a_far_tail_of_jeffreyss_prior_decides_nothing(ones):
    """With two groups, the slope is the difference between the logits of two independent Beta variables."""
    data = {"x": [0] * 66 + [1] * ones, "y": [0] * 49 + [1] * (17 + ones)}
    fit = weighed(be.Bernoulli("y ~ x", prior="Jeffreys"), data)
    shapes = np.array([[ones + 0.5, 49.5], [0.5, 17.5]])
    for a in (1, -0.2, -0.45, -0.6):
        found = estimate(fit, be.Linex(a))["coef"]["x"]
        logs = special.betaln(shapes[0] - a, shapes[1] + a) - special.betaln(*shapes)
        expected = -logs.sum() / a if a > -0.5 else np.nan
        # The last two rest on a tail that may be too far out to measure.
        assert (a < -0.4 and np.isnan(found)) or found == pytest.approx(expected, abs=0.15)
