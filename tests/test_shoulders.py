"""Posteriors with mass beside their modes, and modes that a vague prior leaves on the brink of a cliff."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from specimens import Z, fit_lacking

import bayesest as be

pytestmark = pytest.mark.usefixtures("newton_alone")
SEEDED = {"random_seed": 1, "progressbar": False, "estimators": "bayes"}
TAILS = [0.025, 0.975]
TAIL_ERROR = Z * np.sqrt(0.025 * 0.975 / 2000)
"""Of the probability beyond a limit, from 2,000 effective draws."""


def skewed_rows(seed, n, alpha, predictors):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, predictors))
    y = 1 + x.sum(1) / 2 + stats.skewnorm(alpha, 0, 2).rvs(n, random_state=rng)
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def skew_marginal(rows):
    """Values of alpha and their posterior probabilities under the default, each by importance sampling.

    Given alpha, the density is log-concave in the coefficients over sigma, and 1 / sigma.
    """
    design = np.column_stack([-np.ones(len(rows)), -rows.drop(columns="y"), rows["y"]])
    (n, size), rng = design.shape, np.random.default_rng(0)
    prior, steps, logs = stats.norm(0, max(10, n / 4)), np.linspace(0, 5.5, 28), {}

    def logp(at, alpha):
        z = at @ design.T
        return (special.log_ndtr(alpha * z) - z**2 / 2).sum(-1) + (n - size - 1) * np.log(np.abs(at[..., -1]))

    coef, [squares], *_ = np.linalg.lstsq(-design[:, :-1], design[:, -1])
    for sign in (1, -1):
        centre, spread = np.r_[coef, 1] / np.sqrt(squares / n), np.linalg.inv(design.T @ design)
        for step in sign * steps:
            for count in (1500, 1500, 3000):
                proposal = stats.multivariate_t(centre, spread, 6)
                points = proposal.rvs(count, random_state=rng)
                weights = logp(points, np.sinh(step)) - proposal.logpdf(points)
                shares = special.softmax(weights)
                centre, spread = shares @ points, np.cov(points.T, aweights=shares)
            logs[step] = special.logsumexp(weights) + np.log(np.cosh(step)) + prior.logpdf(np.sinh(step))
    fine = np.linspace(-steps[-1], steps[-1], 2000)
    return np.sinh(fine), special.softmax(np.interp(fine, *zip(*sorted(logs.items()), strict=True)))


@pytest.mark.parametrize(
    ("seed", "n", "alpha", "has_mean"),
    [
        (41, 60, 4, False),
        pytest.param(33, 60, 0, True, marks=pytest.mark.thorough),
        pytest.param(39, 200, 2, True, marks=pytest.mark.thorough),
        pytest.param(45, 60, -8, False, marks=pytest.mark.thorough),
        pytest.param(46, 100, -8, False, marks=pytest.mark.thorough),
    ],
)
@pytest.mark.thorough
def test_a_skew_normal_regression_has_the_posterior_of_its_whole_ridge(seed, n, alpha, has_mean):
    rows, model = skewed_rows(seed, n, alpha, 6), be.SkewNormal("y ~ .")
    table = fit_lacking("" if has_mean else "bayes", model, rows, estimators=["bayes"]).summary()
    values, shares = skew_marginal(rows)
    limits = table.loc["alpha", ["bayes_lb", "bayes_ub"]].astype(float)
    assert_allclose(np.interp(limits, values, shares.cumsum()), TAILS, atol=TAIL_ERROR)
    assert table["bayes"].drop("alpha").notna().all()

    wider = shares * np.exp((1 - 1.5**-2) / 2 * (values / max(10, n / 4)) ** 2)
    mean, sd = shares @ values, np.sqrt(np.cov(values, aweights=shares, ddof=0))
    assert (abs(np.average(values, weights=wider) - mean) < sd / 10) == has_mean
    assert table.loc["alpha", "bayes"] == pytest.approx(
        mean if has_mean else np.nan, abs=sd / 10, nan_ok=True
    )


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(("wide", "centre"), [(3, 0), pytest.param(300, 5, marks=pytest.mark.thorough)])
def test_the_wide_part_of_a_mixture_prior_is_drawn_from(wide, centre, grouped):
    model = be.Normal(
        mu=f"Mixture([0.9, 0.1], [Normal(0, 0.003), Normal({centre}, {wide})])", sigma=10 * wide
    )
    rows = {"y": [wide], "g": [0]}
    fit = model.fit_groups(rows, by="g", **SEEDED)[0] if grouped else model.fit([wide], **SEEDED)
    centres, variances, noise = np.array([0, centre]), np.array([0.003, wide]) ** 2, (10 * wide) ** 2
    shares = [0.9, 0.1] * stats.norm.pdf(wide, centres, np.sqrt(variances + noise))
    pull = variances / (variances + noise)
    parts = stats.norm(centres + pull * (wide - centres), np.sqrt(pull * noise))
    found = [
        np.average(parts.cdf(x), weights=shares) for x in fit.summary().loc["mu", ["bayes_lb", "bayes_ub"]]
    ]
    assert_allclose(found, TAILS, atol=TAIL_ERROR)


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.floats(1, 4))
def test_separated_rows_have_a_mode_under_a_vague_prior(decades):
    x, sd = np.array([-3, -2, -1, 1, 2, 3]), 10**decades
    model = be.Bernoulli("y ~ 0 + x", coef=f"Normal(0, {sd})")
    slope = optimize.brentq(lambda b: abs(x) @ special.expit(-abs(x) * b) - b / sd**2, 0, 50)
    assert model.fit({"x": x, "y": x > 0}, estimators="map").map["coef"]["x"] == pytest.approx(slope)


def test_a_group_of_equal_values_has_the_mode_that_its_prior_gives():
    model = be.Normal(sigma="LogNormal(3, 0.5)")
    fit = model.fit_groups({"y": [0.1] * 23, "g": [0] * 23}, by="g", estimators="map")[0]
    assert fit.map == pytest.approx({"mu": 0.1, "sigma": np.exp(3 - 24 * 0.5**2)})


@pytest.mark.thorough
def test_a_lognormal_mean_that_no_draws_could_measure_is_not_predicted():
    """It is about exp(1250), and the mean of the draws about exp(170)."""
    fit = be.LogNormal(mu="Normal(0, 50)", sigma=0.5).fit([1, 1], censored=[True, True], **SEEDED)
    with pytest.warns(be.EstimateWarning):
        predicted = fit.predict().iloc[0]
    assert np.isnan(predicted["mean"])
    assert np.log(predicted["median"]) == pytest.approx(stats.halfnorm.median(scale=50), abs=Z)


def test_a_funnel_that_holds_the_mass_is_not_lost_to_a_slight_mode():
    """Just over half of the values are equal, so the density rises without end as sigma shrinks onto them."""
    y, counts = np.array([-0.24, -36.5, -0.47]), [36, 46, 9]
    table = be.StudentT(nu=1, sigma="Uniform(0, 0.9)").fit(y, weights=counts, **SEEDED).summary()
    mu, sigma = np.meshgrid(np.linspace(-40, 2, 8401), (np.arange(90) + 0.5) / 100)
    shares = special.softmax(stats.cauchy.logpdf(y, mu[..., None], sigma[..., None]) @ counts)
    assert (
        np.abs(table["bayes"] - [(shares * mu).sum(), (shares * sigma).sum()]) < Z * table["mcse_mean"]
    ).all()


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(3))
def test_a_limit_in_a_cauchy_tail_is_not_cut_short(seed):
    model = be.Poisson("y ~ x", coef={"Intercept": "Uniform(28, 46)", "x": "Cauchy(3, 0.1)"})
    with pytest.warns(be.EstimateWarning, match="mean"):
        fit = model.fit({"x": [1, 1, 1], "y": [0, 0, 0]}, **SEEDED | {"random_seed": seed})
    slopes = -np.geomspace(1e7, 10, 20_000)
    likelihood = np.exp(-3 * np.exp(slopes[:, None] + np.linspace(28, 46, 100))).mean(1)
    mass = np.cumsum(likelihood * np.gradient(stats.cauchy(3, 0.1).cdf(slopes)))
    limits = fit.summary().loc["coef[x]", ["bayes_lb", "bayes_ub"]].astype(float)
    assert_allclose(np.interp(limits, slopes, mass / mass[-1]), TAILS, atol=TAIL_ERROR)


@pytest.mark.parametrize(("family", "power"), [(be.Normal, {}), (be.StudentT, {"nu": 8}), (be.Laplace, {})])
def test_the_highest_mode_may_be_deep_in_a_spike(family, power):
    """On one value the density goes as 1 / scale times the lognormal's, whatever the family."""
    scale = "b" if family is be.Laplace else "sigma"
    model = family(mu="Laplace(-3.7, 1)", **{scale: "LogNormal(0, 3)"}, **power)
    assert model.fit([1], estimators="map").map == pytest.approx(
        {"mu": 1, scale: np.exp(-2 * 3**2)}, rel=1e-5
    )


@pytest.mark.thorough
def test_the_neck_of_a_funnel_counts_in_an_interval():
    fit = be.StudentT(8, "Laplace(-0.0037, 0.001)", f"LogNormal({np.log(0.001)}, 3)").fit([0.001], **SEEDED)
    levels = (np.arange(2000) + 0.5) / 2000
    sigma = stats.lognorm(3).ppf(levels)
    mass = stats.laplace(-3.7).pdf(1 + np.outer(sigma, stats.t(8).ppf(levels))).mean(1).cumsum()
    limits = 1000 * fit.summary().loc["sigma", ["bayes_lb", "bayes_ub"]].astype(float)
    assert_allclose(np.interp(limits, sigma, mass / mass[-1]), TAILS, atol=TAIL_ERROR)
