"""Quick algorithms give what the plain ones do."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import bayesest as be
from bayesest.backends.branches import rarely
from bayesest.backends.evaluator import Evaluator, symbol
from bayesest.builder import predictive
from bayesest.builder.quantiles import quantiles
from bayesest.families.incomplete_functions import log_lower_gamma, log_upper_gamma
from bayesest.inference.inversion import invert
from bayesest.learning.pointwise import smoothed
from bayesest.results.bootstrap import refit


@pytest.mark.parametrize("values", [[1.0, 2.0], [1.0, 20.0], [20.0, 30.0]])
def test_a_rare_branch_and_its_gradient_whether_or_not_it_is_taken(values):
    x, values = symbol("x", 1), np.array(values)
    large = rarely(x > 10)
    y = pt.switch(large, pt.log(pt.switch(large, x, 1)), x**2)
    found = Evaluator([x], [y, pt.grad(y.sum(), x)])(values)
    assert_allclose(found, np.where(values > 10, [np.log(values), 1 / values], [values**2, 2 * values]))


@pytest.mark.parametrize("upper", [False, True])
def test_the_gradients_of_a_gammas_tails_are_integrals_of_its_score(upper):
    a, x = symbol("a", 1), symbol("x", 1)
    logs = (log_upper_gamma if upper else log_lower_gamma)(a, x)
    evaluate = Evaluator([a, x], [logs, *pt.grad(logs.sum(), [a, x])])
    points = np.array(
        [(0.05, 0.3), (0.5, 0.2), (0.5, 4), (2.5, 0.4), (2.5, 30), (99, 80), (400, 370), (400, 450)]
    )
    together = np.transpose(evaluate(*points.T))
    for (shape, end), among_others in zip(points, together, strict=True):
        gamma = stats.gamma(shape)
        tail, ends = (gamma.sf(end), (np.log(end), 7)) if upper else (gamma.cdf(end), (-700, np.log(end)))

        def score(t, shape=shape):
            return (t - special.digamma(shape)) * np.exp(shape * t - np.exp(t) - special.gammaln(shape))

        breaks = np.clip(np.log(shape) + np.array([-50, -5, -0.5, 0, 0.5]), *ends)
        slope = integrate.quad(score, *ends, points=breaks, epsabs=0, epsrel=1e-11, limit=200, full_output=1)[
            0
        ]
        expected = [np.log(tail), slope / tail, (-1) ** upper * gamma.pdf(end) / tail]
        alone = np.ravel(evaluate(np.array([shape]), np.array([end])))
        assert_allclose([alone, among_others], [expected] * 2, rtol=1e-9, atol=1e-11)


def test_even_weights_that_are_left_unsmoothed_give_arvizs_scores():
    logs = -1 - np.random.default_rng(0).normal(0, np.geomspace(0.02, 0.4, 200)[:, None], (200, 4000)) ** 2
    log_weights, shapes = array_stats.psislw(logs)
    scores, own = smoothed(logs, 1000)
    assert np.isnan(own).sum() > 100 and np.nanmax(own) == pytest.approx(shapes.max())
    assert_allclose(scores, special.logsumexp(logs + log_weights, axis=1), atol=1e-4)


def test_interpolated_inversion_is_scipys_whether_or_not_a_member_is_smooth():
    levels, shapes = np.random.default_rng(0).random((4000, 40)), np.geomspace(0.002, 1e4, 40)
    for quantile in (partial(special.gammainccinv, shapes), stats.beta(shapes, shapes[::-1]).ppf):
        assert_allclose(invert(quantile, levels), quantile(levels), rtol=1e-7)


def test_the_quantiles_of_counts_whose_cdfs_are_nearly_steps():
    mu = np.exp(np.random.default_rng(1).normal(np.linspace(0, 4, 12), [[[0.4]], [[1]]], (2, 1003, 12)))
    mu, levels = np.hstack(mu), np.array([[0.025], [0.5], [0.975]])
    found = quantiles(be.Poisson(), {"mu": mu}, 24, levels[:, 0])
    below, reached = (stats.poisson(mu).cdf(y[:, None]).mean(1) for y in (found - 1, found))
    assert ((below < levels) & (levels <= reached)).all()


def test_predictions_are_the_same_in_threads_and_for_repeated_rows(monkeypatch):
    x = np.linspace(0, 2, 30)
    fit = be.Poisson("y ~ x").fit({"x": x, "y": np.arange(30) // 3}, estimators="map")
    new = pd.DataFrame({"x": np.r_[x[::-1], x]})
    monkeypatch.setattr(predictive, "_SUMMARY_BLOCK", 3)
    table = fit.predict(new, estimator="map")
    mu = np.exp(fit.map["coef"].to_numpy() @ [np.ones(60), new["x"]])
    assert_allclose(table[["mean", "ub"]].T, [mu, stats.poisson(mu).ppf(0.975)])


def test_refits_from_the_truth_are_scipys_ml_estimates():
    y = stats.gumbel_r(1, 2).rvs((20, 60), random_state=0)
    y[0] += 100  # Too far from the truth to be taken on trust.
    model = be.Gumbel()
    many = replace(model.template(60, {}, None), y=y)
    _, found = refit(model, many, {"mu": np.array([1.0]), "beta": np.array([2.0])})
    assert_allclose(found.values, [stats.gumbel_r.fit(each) for each in y], rtol=1e-6)
