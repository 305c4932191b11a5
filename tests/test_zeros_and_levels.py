"""Excess zeros, overdispersed trials and ordered levels: their edges, and their tails against SciPy's."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats
from specimens import SCALAR, Z, fit_lacking, maximise

import bayesest as be

pytestmark = pytest.mark.usefixtures("newton_alone")
ML, SEEDED = {"estimators": ["ml"]}, {"random_seed": 1, "progressbar": False}
NAMES = ["ZeroInflatedPoisson", "ZeroInflatedNegativeBinomial", "HurdleGamma", "BetaBinomial"]
DROP = stats.chi2.ppf(0.95, 1) / 2


@pytest.mark.parametrize("y", [[0, 1, 1, 2, 3, 2, 4, 1], [0, 1, 1, 0, 0, 0]])
def test_no_excess_zeros_give_the_plain_fit_and_limits_that_leave_it(y):
    fit = be.ZeroInflatedPoisson().fit(y, **ML)
    assert fit.ml == {"psi": 1, "mu": pytest.approx(np.mean(y))}
    psi, mu = np.meshgrid(np.linspace(0.1, 1, 300), np.linspace(0.01, 3, 900))
    inside = SCALAR["ZeroInflatedPoisson"].loglik(np.array(y), np.dstack([psi, mu])) > fit.loglik() - DROP
    limits = pd.concat([fit.summary(), fit.mean()])[["ml_lb", "ml_ub"]]
    assert_allclose(limits, [(x[inside].min(), x[inside].max()) for x in (psi, mu, psi * mu)], atol=5e-3)


def test_psi_and_alpha_can_both_be_at_their_ends():
    fit = be.ZeroInflatedNegativeBinomial().fit([0, 1, 1, 2, 3, 2, 4, 1], **ML)
    assert fit.ml == {"psi": 1, "mu": pytest.approx(1.75), "alpha": np.inf}
    assert fit.logpdf(0, "ml") == pytest.approx(-1.75)


def test_a_hurdle_is_a_share_and_a_gamma():
    alpha, _, scale = stats.gamma.fit([1, 4, 7], floc=0)
    assert be.HurdleGamma().fit([1, 4, 7], **ML).ml["psi"] == 1
    fit = be.HurdleGamma().fit([0, 1, 4, 7], **ML)
    assert fit.ml == pytest.approx({"psi": 0.75, "alpha": alpha, "beta": 1 / scale})
    assert fit.predict(estimator="ml")["lb"].item() == 0


@pytest.mark.thorough
def test_zeros_are_no_outliers_and_have_no_density():
    fit = be.HurdleGamma().fit(y := SCALAR["HurdleGamma"].data(), **ML, **SEEDED)
    assert fit.check().p_value > 1e-3
    assert fit.plot().axes[0].get_ylabel() == f"density ({np.mean(y == 0):.0%} are 0)"


@pytest.mark.parametrize(
    ("model", "y", "options", "reason"),
    [
        (be.ZeroInflatedPoisson(), [0, 0], {}, "No value is above zero"),
        (be.ZeroInflatedPoisson(), [1, 2, 5], {"truncated": (1, None)}, "Zeros could not have been recorded"),
        (be.ZeroInflatedPoisson(), [0, 0, 3], {"censored": [0, 0, 1]}, "only a lower bound"),
        (be.ZeroInflatedNegativeBinomial(), [0, 0], {}, "No value is above zero"),
        (be.HurdleGamma(), [0, 0], {}, "No value is above zero"),
        (be.HurdleGamma(), [0, 4, 4], {}, "above zero are all equal"),
        (be.BetaBinomial(n=10), [4, 5, 5, 6], {}, "be.Binomial"),
        (be.BetaBinomial(n=1), [0, 1, 1], {}, "one trial"),
        (be.BetaBinomial(n=10), [0, 10, 10], {}, "all successes or all failures"),
        (be.BetaBinomial(n=10), [0, 0], {}, "no successes"),
        (be.OrderedLogistic(categories=[1, 2, 3]), [2, 2], {}, "never seen"),
        (be.OrderedLogistic(cutpoints=[0, 1]), [0, 0], {}, "never seen"),
        (be.OrderedLogistic(eta="Normal(0, 1)"), [1, 2, 3], {}, "changes no probability"),
    ],
)
def test_edges_have_no_estimate_and_say_why(model, y, options, reason):
    assert reason in fit_lacking("ml", model, y, **ML, **options).problems["ml"]


@pytest.mark.thorough
def test_a_peak_far_from_the_binomial_is_found_though_the_score_is_negative():
    n, y = np.array([6] * 20 + [1000] * 2), np.array([0, 6] * 9 + [3, 3, 500, 501])
    best = maximise(lambda x: stats.betabinom.logpmf(y, n, *np.exp(x)).sum(), [0, 0])
    assert_allclose(be.BetaBinomial(n=n).fit(y, **ML).summary()["ml"], np.exp(best), rtol=1e-5)


@pytest.mark.thorough
@pytest.mark.parametrize("name", NAMES)
def test_rows_observed_in_every_way_match_scipy(name):
    specimen = SCALAR[name]
    y, kind, step = specimen.data().astype(float), np.arange(40) % 5, float(name != "HurdleGamma")
    lower = np.select([kind == 1, kind == 3], [-np.inf, np.floor(y / 2) * 2], y)
    upper = np.select(
        [kind == 2, kind == 3], [np.inf, np.minimum(lower + 2, 12 + 99 * ("Beta" not in name))], y
    )
    start = np.where((kind == 4) & (y >= 1), 1, -np.inf)

    def loglik(scalars):
        frozen = specimen.scipy(*scalars)
        below = np.where(lower > 0, frozen.cdf(lower - step), 0)
        with np.errstate(all="ignore"):
            logs = np.where(
                lower == upper, specimen.pointwise(y, *scalars), np.log(frozen.cdf(upper) - below)
            )
            return np.nan_to_num((logs - np.log1p(-frozen.cdf(start - step))).sum(), nan=-np.inf)

    fit = specimen.model(name).fit(interval=(lower, upper), truncated=(start, None), **ML)
    assert_allclose(fit.summary()["ml"], best := maximise(loglik, specimen.truth), rtol=1e-5)
    assert fit.loglik() == pytest.approx(loglik(best))


@pytest.mark.thorough
def test_an_interval_just_above_the_zeros_keeps_its_digits():
    fit = be.ZeroInflatedPoisson(mu=200).fit(interval=([0, 1], [0, 3]), **ML)
    assert fit.loglik() == pytest.approx(
        np.log(0.25) + special.logsumexp(stats.poisson.logpmf([1, 2, 3], 200))
    )


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore:No Bayes estimate")
@pytest.mark.parametrize("name", NAMES)
def test_the_posterior_under_the_defaults_matches_quadrature(name):
    specimen = SCALAR[name]
    table = specimen.model(name).fit(y := specimen.data(), **SEEDED).summary()
    ends = [
        np.linspace(0, 1, 61) if row == "psi" else ml * np.geomspace(0.03, 30, 91)
        for row, ml in table["ml"].items()
    ]
    grid = np.stack(np.meshgrid(*[(x[1:] + x[:-1]) / 2 for x in ends], indexing="ij"), -1)
    logs = specimen.loglik(y, grid) + sum(np.meshgrid(*[np.log(np.diff(x)) for x in ends], indexing="ij"))
    for i, prior in enumerate(table["prior"]):
        if "LogNormal" in prior:
            mu, sigma = map(float, prior.split("(")[1].split(")")[0].split(","))
            logs += stats.lognorm.logpdf(grid[..., i], sigma, scale=np.exp(mu))
    weights = special.softmax(logs)
    for i, (_, row) in enumerate(table.iterrows()):
        cdf = np.r_[0, np.moveaxis(weights, i, 0).reshape(len(ends[i]) - 1, -1).sum(1).cumsum()]
        assert abs(np.interp(row["median"], ends[i], cdf) - 0.5) < Z * 0.5 / np.sqrt(row["ess_bulk"])


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 5), min_size=2, max_size=2), st.integers(-3, 3))
def test_cutpoints_are_the_log_odds_of_the_cumulative_shares(inner, first):
    totals = np.array([2, *inner, 1])
    levels = first + np.arange(len(totals))
    fit = be.OrderedLogistic(categories=levels).fit(levels.repeat(totals), **ML)
    shares = totals.cumsum() / totals.sum()
    assert_allclose(fit.ml["cutpoints"], special.logit(shares[:-1]), atol=1e-12)
    assert_allclose(fit.cdf([first - 1, *levels, 99], "ml"), [0, *shares, 1], atol=1e-12)


def test_levels_keep_the_users_labels_and_order():
    labels, y = ["poor", "fair", "good"], ["good", "poor", "fair", "fair"]
    for model, data in (
        (be.OrderedLogistic(categories=labels), y),
        (be.OrderedLogistic(), pd.Categorical(y, labels, ordered=True)),
    ):
        fit = model.fit(data, **ML)
        assert fit.predict(estimator="ml")["mean"].to_dict() == pytest.approx(
            {"poor": 0.25, "fair": 0.5, "good": 0.25}
        )
        assert fit.logpdf("fair", "ml") == pytest.approx(np.log(0.5))
    for data in (y, pd.Categorical(y), [3, 3], [1, 1.5]):
        with pytest.raises(be.DataError, match="categories="):
            be.OrderedLogistic().fit(data)
    for cutpoints in ([1, 0], [0, "Normal(0, 1)"], 1, "Dirichlet([1, 1])"):
        with pytest.raises(be.ModelError, match="cutpoints"):
            be.OrderedLogistic(cutpoints=cutpoints)


@pytest.mark.thorough
def test_the_mode_ties_the_cutpoints_of_an_unseen_level():
    fit = be.OrderedLogistic(cutpoints="Normal(0, 3)", categories=[1, 2, 3]).fit([1, 3, 3], estimators="map")
    [best] = maximise(lambda c: special.log_expit([c[0], -c[0], -c[0]]).sum() - c[0] ** 2 / 9, [0.0])
    assert_allclose(fit.map["cutpoints"], [best, best], rtol=1e-6)


@pytest.mark.thorough
def test_censored_levels_give_the_kaplan_meier_estimate():
    y, censored = np.array([1, 1, 2, 2, 2, 3, 3, 4, 4]), np.array([0, 0, 0, 0, 1, 0, 1, 0, 0])
    fit = be.OrderedLogistic().fit(y, censored=censored, **ML)
    curve = stats.ecdf(stats.CensoredData.right_censored(y - censored / 2, censored)).cdf
    assert_allclose(fit.cdf([1, 2, 3], "ml"), curve.evaluate([1, 2, 3]))


@pytest.mark.thorough
@pytest.mark.parametrize("prior", ["Normal(0, 1)", ["Normal(0, 1)", "Normal(0, 1.000001)"]])
def test_prior_draws_are_in_increasing_order(prior):
    fit = be.OrderedLogistic(cutpoints=prior).fit([0, 1, 2], **SEEDED)
    theirs = pm.sample_prior_predictive(20, model=fit.pymc_model, compile_kwargs={"mode": "FAST_COMPILE"})
    assert (theirs.prior["cutpoints"].diff("cutpoint") > 0).all()
    drawn = fit.to_arviz().prior["cutpoints"].values.reshape(-1, 2)
    assert_allclose(drawn.mean(0), np.array([-1, 1]) / np.sqrt(np.pi), atol=Z / np.sqrt(len(drawn)))
