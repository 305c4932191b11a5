"""The edges of the half-normal, Wald, skew-normal and von Mises families."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from specimens import Z, fit_lacking

import bayesest as be

AROUND_PI = stats.vonmises(4, 3.1).rvs(30, random_state=1)


def test_a_half_normal_of_zeros_has_no_estimate():
    assert "zero" in fit_lacking("ml map bayes", be.HalfNormal(), [0, 0, 0]).problems["ml"]


def test_a_flat_wald_mean_is_improper():
    fit = fit_lacking("bayes", be.Wald(mu="Flat"), [1, 2, 9])
    assert "improper" in fit.problems["bayes"]
    assert fit.summary().loc["mu", "ml_ub"] == np.inf


@pytest.mark.thorough
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_censored_times_that_a_levy_fits_best_have_no_wald_ml(unit):
    y = unit * np.array([0.1, 0.2, 0.3, 1, 5, 5, 5, 5, 5, 5])
    assert "Levy" in fit_lacking("ml", be.Wald(), y, censored=y == y.max(), estimators=["ml"]).problems["ml"]


@pytest.mark.parametrize(("sign", "end"), [(1, "to infinity"), (-1, "to minus infinity")])
@pytest.mark.every(2)
def test_a_local_peak_below_the_half_normal_is_no_ml(sign, end):
    y = sign * stats.skewnorm(20, 1, 2).rvs(200, random_state=0)
    assert end in fit_lacking("ml", be.SkewNormal(), y, estimators=["ml"]).problems["ml"]


@pytest.mark.thorough
def test_a_skew_is_unlimited_if_the_half_normal_is_not_rejected():
    y = stats.skewnorm(5, 1, 2).rvs(20, random_state=2)
    fit, half = be.SkewNormal().fit(y, estimators="ml"), stats.halfnorm(*stats.halfnorm.fit(y))
    assert 0 < 2 * (fit.loglik() - half.logpdf(y).sum()) < stats.chi2.ppf(0.95, 1)
    assert fit.summary().loc["alpha", "ml_ub"] == np.inf


@pytest.mark.parametrize("y", [AROUND_PI, AROUND_PI % (2 * np.pi)])
def test_angles_around_pi_keep_their_direction(y):
    fit, (kappa, mu, _) = be.VonMises().fit(y, estimators="ml"), stats.vonmises.fit(y, fscale=1)
    assert_allclose([*fit.ml.values()], [mu, kappa], rtol=1e-8)
    assert_allclose(fit.predict(estimator="ml")[["lb", "ub"]], [stats.vonmises(kappa, mu).interval(0.95)])


@pytest.mark.thorough
@pytest.mark.parametrize(("mu", "kappa"), [(0, 1), (-1, 60)])
def test_a_prior_on_a_direction_wraps_around(mu, kappa):
    fit = be.VonMises(mu=f"VonMises({mu}, {kappa})").fit(AROUND_PI, random_seed=1, progressbar=False)
    angle, size = np.meshgrid(np.linspace(-np.pi, np.pi, 721)[1:], np.linspace(0.005, 12, 1200))
    logs = size * np.cos(AROUND_PI[:, None, None] - angle).sum(0) - 30 * np.log(special.i0(size))
    weights = special.softmax(logs + stats.vonmises(kappa, mu).logpdf(angle))
    expected, table = [np.angle((weights * np.exp(1j * angle)).sum()), (weights * size).sum()], fit.summary()
    assert (np.abs(table["bayes"] - expected) < Z * table["mcse_mean"]).all()


def test_angles_that_balance_have_no_direction():
    assert "balance" in fit_lacking("ml", be.VonMises(), [0, np.pi], estimators=["ml"]).problems["ml"]


def test_degrees_are_refused():
    with pytest.raises(be.DataError, match="radians"):
        be.VonMises().fit([10, 350, 5])


def test_censored_angles_beyond_pi_are_refused_with_a_formula_too():
    data = {"angle": AROUND_PI % (2 * np.pi), "x": np.arange(30), "lost": np.arange(30) < 5}
    with pytest.raises(be.DataError, match="from -pi to pi"):
        be.VonMises("angle ~ x").fit(data, censored="lost", estimators="ml")


def test_a_directions_prior_is_wrapped_when_kappa_has_a_formula():
    plain, linked = (
        be.VonMises(mu="Normal(-3.1, 0.5)", kappa=kappa).fit({"angle": AROUND_PI}, estimators="map").map["mu"]
        for kappa in (None, "~ 1")
    )
    assert_allclose(np.exp(1j * linked), np.exp(1j * plain), rtol=1e-6)
