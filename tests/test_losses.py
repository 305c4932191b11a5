"""Bayes rules under other losses."""

import numpy as np
import pytest
from scipy import optimize

import bayesest as be
from bayesest.core.losses import as_loss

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
