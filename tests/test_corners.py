"""Formulas whose maximum is on a corner: against linear programs, every vertex, and quadrature."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import linprog
from specimens import fit_lacking

import bayesest as be

ML = {"estimators": ["ml"]}
RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": RNG.normal(size=30), "g": np.arange(30) % 2})
ROWS["even"] = (5 + ROWS["x"]) * RNG.random(30)
ROWS["size"] = np.exp(1 + ROWS["x"] / 2) * (1 + RNG.pareto(3, 30))
ROWS["y"] = 1 + ROWS["x"] + RNG.laplace(size=30)
DESIGN = np.c_[np.ones(30), ROWS["x"]]


def test_a_paretos_formula_is_for_its_scale_and_has_limits_at_a_jump():
    logs = np.log(ROWS["size"])

    def excess(slope=None):
        found = linprog(-DESIGN.sum(0), DESIGN, logs, bounds=[(None, None), (slope, slope)])
        return found.x, logs.sum() + found.fun

    coef, least = excess()
    table = be.Pareto("size ~ x").fit(ROWS, **ML).summary()
    assert_allclose(table["ml"], [*coef, 30 / least], rtol=1e-6)
    for slope in table.loc["coef[x]", ["ml_lb", "ml_ub"]]:
        assert 2 * 30 * np.log(excess(slope)[1] / least) == pytest.approx(stats.chi2(2).ppf(0.95), rel=1e-5)


@pytest.mark.thorough
@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
@example(21)  # These two have a narrow peak above a broad one.
@example(31)
def test_a_uniforms_estimate_is_the_highest_of_all_vertices(seed):
    rng, count = np.random.default_rng(seed), [8, 15, 30][seed % 3]
    design = np.c_[np.ones(count), rng.normal(size=(count, 2))]
    y = (8 + design[:, 1]) * rng.random(count)
    triples = np.array(list(itertools.combinations(range(count), 3)))
    ends = np.linalg.solve(design[triples], y[triples, None])[..., 0] @ design.T
    fit = be.Uniform("y ~ a + b", lower=0).fit({"y": y, "a": design[:, 1], "b": design[:, 2]}, **ML)
    assert fit.loglik() == pytest.approx(-np.log(ends[(ends > y - 1e-9).all(1)]).sum(1).min())


@pytest.mark.parametrize("seed", [24, pytest.param(2, marks=pytest.mark.thorough)])
def test_a_uniforms_limits_span_all_that_is_not_rejected(seed):
    """The first has a narrow peak far from the estimate, and the second a region that is not convex."""
    rng = np.random.default_rng(seed)
    x = rng.standard_t(3, rng.integers(4, 12))
    y = rng.uniform(0, 3 + x / 5)
    fit = be.Uniform("y ~ x", lower=0).fit({"x": x, "y": y}, **ML)
    # A linear function is extreme on a wall. Take a fine grid of the lines through each row.
    slopes = np.linspace(-10, 10, 200_001)[:, None]
    coefs = np.stack(np.broadcast_arrays(y - slopes * x, slopes), -1).reshape(-1, 2)
    ends = coefs @ [np.ones(len(x)), x]
    possible = (ends > y - 1e-9).all(1)
    kept = coefs[possible][2 * (fit.loglik() + np.log(ends[possible]).sum(1)) < stats.chi2(2).ppf(0.95)]
    assert_allclose(fit.summary()[["ml_lb", "ml_ub"]].T, [kept.min(0), kept.max(0)], atol=1e-3)


def test_a_laplace_prior_on_a_laplace_regression_is_one_more_row():
    design, y = np.vstack([DESIGN, [0, 5]]), np.r_[ROWS["y"], 0]
    expected = -linprog(-y, A_eq=design.T, b_eq=[0, 0], bounds=(-1, 1)).eqlin.marginals
    fit = be.Laplace("y ~ x", coef="Laplace(0, 0.2)", b=1).fit(ROWS, estimators="map")
    assert_allclose(fit.map["coef"], expected, atol=1e-9)


def test_a_threshold_with_no_single_maximum_has_no_estimate():
    tied = fit_lacking("ml", be.Pareto("y ~ x"), {"x": [0, 0, 1, 1, 2, 2], "y": [5, 6, 1, 3, 5, 7]}, **ML)
    assert "equally high" in tied.problems["ml"]
    assert "unbounded" in fit_lacking("ml", be.Uniform("even ~ x", lower="~ x"), ROWS, **ML).problems["ml"]


def test_a_uniforms_level_with_one_row_has_no_posterior():
    data = ROWS.assign(alone=1.0 * (ROWS.index == 0))
    fit = fit_lacking("bayes", be.Uniform("even ~ alone", lower=0), data, estimators=["bayes"])
    assert "coef[alone], so the posterior is improper" in fit.problems["bayes"]


@pytest.mark.thorough
def test_a_uniform_regressions_posterior_matches_quadrature():
    grid = np.stack(np.meshgrid(np.linspace(3, 10, 700), np.linspace(-3, 5, 700)), -1).reshape(-1, 2)
    ends = grid @ DESIGN.T
    inside = (ends >= ROWS["even"].to_numpy()).all(1)
    mean = np.average(grid[inside], axis=0, weights=1 / ends[inside].prod(1))
    table = be.Uniform("even ~ x", lower=0).fit(ROWS, estimators="bayes", random_seed=1).summary()
    assert (np.abs(table["bayes"] - mean) < 4 * table["mcse_mean"]).all()


@pytest.mark.thorough
def test_random_walks_give_each_level_its_closed_posterior():
    data = ROWS.assign(g=np.array(list("abc"))[np.arange(30) % 3])
    fit = be.Uniform("even ~ 0 + g", lower="~ 0 + g").fit(data, estimators="bayes", random_seed=1)
    values, table = data.groupby("g")["even"], fit.summary()
    gap = (values.max() - values.min()) / (10 - 3)  # The mean of a Lomax whose shape is n - 2.
    assert fit.idata.attrs["sampler"] == "metropolis"
    assert (
        np.abs(table["bayes"] - np.r_[values.max() + gap, values.min() - gap]) < 4 * table["mcse_mean"]
    ).all()
