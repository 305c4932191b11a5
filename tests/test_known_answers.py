"""Small inputs on which other tools have gone wrong, with their right answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from specimens import Z, fit_lacking

import bayesest as be

SOAP = [1] * 65 + [0] * 35
POINTS = np.array([3, 7, 8, 12, 15, 21.0])


def assert_estimates(fit, ml, mode, mean):
    """Direct draws are stratified, so their mean is held to a quarter of the usual Monte Carlo error."""
    table = fit.summary()
    assert_allclose(table[["ml", "map"]].T, [np.ravel(ml), np.ravel(mode)], rtol=1e-9)
    error = table["sd"].fillna(table["bayes"].abs()) / np.sqrt(4000)
    assert (np.abs(table["bayes"] - np.ravel(mean)) <= Z * error * 0.25).all()


@pytest.mark.parametrize(
    ("model", "data", "ml", "mode", "mean"),
    [
        (be.Bernoulli(), SOAP, 0.65, 0.65, 66 / 102),
        (be.Bernoulli(p="Beta(2, 2)"), SOAP, 0.65, 66 / 102, 67 / 104),
        (be.Binomial(n=100, p="Beta(2, 2)"), [65], 0.65, 66 / 102, 67 / 104),
        (be.Bernoulli(p=be.OneOf([1 / 3, 1 / 2, 2 / 3])), SOAP, 2 / 3, 2 / 3, 0.66485),
        (be.Bernoulli(p="Beta(2, 3)"), [1] * 2 + [0] * 7, 2 / 9, 1 / 4, 2 / 7),
        (be.Bernoulli(), [0] * 8, 0, 0, 1 / 10),
        (be.Poisson(), [1.0, 2.0], 1.5, 1.5, 2),
        (be.Poisson(), [0, 0], 0, 0, 0.5),
        (be.Geometric(), [1, 1], 1, 1, 3 / 4),
        (be.Uniform(lower=0), [2.1, 7.4, 3.3, 5.8, 0.9], 7.4, 7.4, 9.8666667),
        (be.Uniform(0, "Pareto(3, 10)"), [2.1, 7.4, 3.3, 5.8, 0.9], 7.4, 10, 11.4285714),
        (
            be.Categorical("Dirichlet([2, 2, 2, 2])", categories=list("abcd")),
            list("aaaaabbbcc"),
            [0.5, 0.3, 0.2, 0],
            np.array([6, 4, 3, 1]) / 14,
            np.array([7, 5, 4, 2]) / 18,
        ),
        (
            be.Multinomial("Dirichlet([2, 2, 2, 2])"),
            [5, 3, 2, 0],
            [0.5, 0.3, 0.2, 0],
            np.array([6, 4, 3, 1]) / 14,
            np.array([7, 5, 4, 2]) / 18,
        ),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_closed_forms(model, data, ml, mode, mean):
    assert_estimates(fit_lacking("", model, data), ml, mode, mean)


def test_three_coins_show_their_likelihoods():
    fit = be.Binomial(n=100, p=be.OneOf([1 / 3, 1 / 2, 2 / 3])).fit([65])
    assert_allclose(fit.candidates["likelihood"], [7.3007e-11, 8.6386e-4, 0.078391], rtol=1e-4)
    assert "0.07839" in repr(fit) and "0.9891" in fit._repr_html_()


def test_candidates_beside_an_unknown_are_weighed_by_their_evidence():
    fit = be.Normal(be.OneOf([9, 14], [0.3, 0.7]), "HalfNormal(5)").fit(POINTS, random_seed=1)
    evidence = [
        integrate.quad(
            lambda s, m=m: stats.norm(m, s).pdf(POINTS).prod() * stats.halfnorm(0, 5).pdf(s), 0, 50
        )[0]
        for m in (9, 14)
    ]
    weights = np.array([0.3, 0.7]) * evidence
    assert_allclose(fit.candidates["posterior"], weights / weights.sum(), atol=0.005)
    assert fit.ml == pytest.approx({"mu": 9, "sigma": np.sqrt(np.mean((POINTS - 9) ** 2))})


def test_the_rule_of_succession():
    fit = be.Bernoulli().fit([1, 1, 1])
    assert np.exp([fit.logpdf(1, "ml"), fit.logpdf(1)]) == pytest.approx([1, 4 / 5])


def test_errors_and_limits_are_on_the_parameters_scale():
    row = be.Bernoulli().fit([1] * 3 + [0] * 17).summary().loc["p"]
    assert_allclose(
        row[["ml_se", "ml_lb", "ml_ub"]].astype(float), [0.0798436, 0.0395786, 0.3443757], atol=1e-7
    )
    row = be.Bernoulli().fit([0] * 8).summary().loc["p"]
    assert (row["ml_lb"], row["ml_ub"]) == (0, pytest.approx(0.2134439, abs=1e-7))


@pytest.mark.parametrize(("shift", "unit"), [(0, 1), (5e6, 1000), (1e9, 1), (0, 1e-9)])
@pytest.mark.parametrize("sampler", ["auto", "nuts"])
def test_normal_in_any_units(shift, unit, sampler):
    table = fit_lacking("", be.Normal(), shift + unit * POINTS, sampler=sampler).summary()
    assert_allclose((table["ml"] - [shift, 0]) / unit, [11, 5.8594653], rtol=2e-8)
    assert (np.abs(table["bayes"] - [shift + 11 * unit, 8.9942210 * unit]) < Z * table["mcse_mean"]).all()
    assert_allclose(
        (table["ml_ub"] - table["ml"]).iloc[0] / unit, 5.8594653 * np.sqrt(np.expm1(3.8414588 / 6)), rtol=1e-6
    )


def test_missing_values_are_dropped_only_on_request():
    data = [4, 6, 9, 13, *[np.nan] * 4]
    with pytest.raises(be.DataError, match="missing"):
        be.Normal().fit(data)
    fit = be.Normal().fit(data, missing="drop")
    assert fit.ml == pytest.approx({"mu": 8, "sigma": 3.3911650}) and "4 dropped" in repr(fit)


def test_fractional_counts_are_refused():
    with pytest.raises(be.DataError, match=r"0\.9 in row 0"):
        be.Poisson().fit([0.9, 1.8, 2.7, 3.9])


@pytest.mark.parametrize(
    ("lacking", "model", "data"),
    [
        ("map", be.Bernoulli("Beta(0.5, 0.5)"), [0] * 8),
        ("map", be.Categorical("Dirichlet(0.5)", categories=[1, 2, 3]), [1, 1, 2]),
        ("map", be.Poisson("Gamma(0.5, 1)"), [0, 0]),
        ("map", be.Normal("Gamma(0.5, 1)", 1), [1, 2]),
        ("bayes", be.Uniform(lower=0), [2.1, 7.4]),
        ("bayes", be.Uniform(), [1, 2, 4]),
        ("", be.Uniform(), [1, 2, 4, 8]),
        ("bayes", be.Normal(), [1, 2, 4]),
        ("", be.Normal(), [1, 2, 4, 8]),
        ("", be.Normal(mu=0), [1, 2, 4]),
        ("bayes", be.Normal(variance="Flat"), POINTS[:5]),
        ("", be.Normal(variance="Flat"), POINTS),
        ("bayes", be.Normal(sigma="HalfCauchy(1)"), [1]),
        ("bayes", be.Normal(), [4.5] * 4),
        ("bayes", be.MvNormal(), np.random.default_rng(0).normal(size=(7, 2))),
        ("", be.MvNormal(), np.random.default_rng(0).normal(size=(8, 2))),
        ("ml map bayes", be.Gamma(), [4.5] * 4),
        ("ml", be.Gamma(alpha="Gamma(3, 1)"), [4.5] * 4),
        ("ml map bayes", be.Weibull(), [4.5] * 4),
        ("ml map bayes", be.Beta(), [0.3] * 4),
        ("ml map bayes", be.Uniform(), [4.5] * 4),
        ("ml map bayes", be.Exponential(), [0, 0]),
        ("bayes", be.Weibull(beta="Flat"), POINTS),
        ("bayes", be.NegativeBinomial(alpha="Flat"), [0, 1, 9, 30, 2]),
        ("bayes", be.StudentT(nu="Flat"), POINTS),
        ("ml map bayes", be.StudentT(), [1, 1, 1, 1, 1, 2, 3]),
        ("map bayes", be.Uniform(0, "Uniform(0, 5)"), [2.1, 7.4, 3.3]),
        ("bayes", be.StudentT(nu=1, sigma=1), [3]),
        ("ml map", be.StudentT(nu=1, sigma=0.1), [-1, 1]),
        ("ml map bayes", be.StudentT(nu=1), [-1, 1]),
        ("", be.Normal("Normal(0, 10)", "LogNormal(0, 1)"), [2, 2, 2]),
        ("ml map", be.Bernoulli(be.OneOf([0.25, 0.75])), [0, 1]),
    ],
    ids=lambda value: repr(value)[:30],
)
@pytest.mark.every(2)
def test_what_does_not_exist_is_nan_with_a_reason(lacking, model, data):
    fit = fit_lacking(lacking, model, data)
    printed = " ".join(repr(fit).split())
    assert all(printed.count(reason.partition(", so ")[0]) == 1 for reason in fit.problems.values())
    assert fit.plot().axes


@pytest.mark.thorough
def test_one_observation_leaves_the_prior_on_sigma():
    table = fit_lacking("", be.Normal(sigma="HalfNormal(1)"), [2]).summary()
    assert (np.abs(table["bayes"] - [2, np.sqrt(2 / np.pi)]) < Z * table["mcse_mean"]).all()


def test_endpoints_are_exact():
    assert fit_lacking("bayes", be.Normal(), [4.5] * 4).ml == {"mu": 4.5, "sigma": 0}
    assert fit_lacking("bayes", be.Normal(), [0.1] * 7).ml == {"mu": 0.1, "sigma": 0}
    assert fit_lacking("map", be.Bernoulli("Beta(0.5, 0.5)"), [0] * 8).bayes["p"] == pytest.approx(
        1 / 18, rel=2e-3
    )
    modes = {"estimators": ["ml", "map"]}
    assert fit_lacking("", be.Poisson("HalfNormal(1)"), [0, 0], **modes).map == {"mu": 0}
    assert fit_lacking("", be.Bernoulli("Kumaraswamy(2, 1)"), [1, 1], **modes).map == {"p": 1}
    assert fit_lacking("", be.Bernoulli("Uniform(0.2, 0.6)"), SOAP, **modes).map == {"p": 0.6}
    assert fit_lacking("", be.Uniform(0, "Exponential(1)"), [2.1, 7.4], **modes).map == {"upper": 7.4}
    fit = fit_lacking("", be.StudentT(), np.arange(20.0), **modes)
    assert fit.ml == pytest.approx({"nu": np.inf, "mu": 9.5, "sigma": np.arange(20).std()}, rel=1e-8)
    assert fit.logpdf(3, "ml") == pytest.approx(stats.norm(9.5, np.arange(20).std()).logpdf(3))
    assert fit_lacking("", be.NegativeBinomial(), [3, 4, 4, 5], **modes).ml == pytest.approx(
        {"mu": 4, "alpha": np.inf}
    )


def test_a_prior_rescues_a_singular_covariance():
    model = be.MvNormal(mu=[1, 2], cov="InverseWishart(4, [[1, 0], [0, 1]])")
    fit = fit_lacking("ml", model, [(0, 0), (1, 2), (2, 4)])
    assert_allclose(fit.map["cov"], [[0.3, 0.4], [0.4, 0.9]], rtol=1e-10)
    assert (np.abs(fit.summary()["bayes"] - [0.75, 1, 1, 2.25]) < Z * fit.summary()["mcse_mean"]).all()


GEHAN = np.array([6, 6, 6, -6, 7, -9, 10, -10, -11, 13, 16, -17, -19, -20, 22, 23, -25, -32, -32, -34, -35])
"""Weeks in remission under 6-MP (Freireich and others, 1963). Negative values are censored."""


def test_gehan():
    fit = be.Weibull().fit(np.abs(GEHAN), censored=GEHAN < 0, estimators="ml")
    assert (round(fit.ml["alpha"], 3), round(fit.ml["beta"], 2)) == (1.354, 33.77)
    assert fit.cdf(40, "ml") == pytest.approx(
        stats.weibull_min(fit.ml["alpha"], scale=fit.ml["beta"]).cdf(40)
    )


@pytest.mark.filterwarnings("ignore::bayesest.EstimateWarning")
@pytest.mark.parametrize("scale", [0.0001, 0.002, 0.01, 0.05, 0.5])
def test_conflict_gives_the_higher_mode_and_a_mean_over_both(scale):
    data, grid = np.array([9.0, 9.5, 10, 10.5]), np.linspace(-15, 25, 40_001)

    def density(x):
        return stats.cauchy.pdf(np.subtract.outer(x, data)).prod(-1) * stats.t.pdf(x, 3, 0, scale)

    def moment(power):
        points = [-50 * scale, 0, 50 * scale, 5, 10]
        return integrate.quad(lambda x: x**power * density(x), -40, 60, points=points, epsabs=0, epsrel=1e-4)[
            0
        ]

    fit = be.StudentT(1, f"StudentT(3, 0, {scale})", 1).fit(data, random_seed=1)
    row = fit.summary().loc["mu"]
    assert row["map"] == pytest.approx(grid[density(grid).argmax()], abs=1e-3)
    if fit.problems:  # The far mode may be too light to be drawn even once.
        assert scale < 0.01 and "second mode" in fit.problems["bayes"]
    else:
        assert abs(row["bayes"] - moment(1) / moment(0)) < Z * row["mcse_mean"]


def test_infinite_predictive_moments_are_nan():
    fit = be.LogNormal().fit(POINTS, random_seed=1)
    with pytest.warns(be.EstimateWarning, match="no finite mean or sd"):
        row = fit.predict().iloc[0]
    assert np.isnan(row["mean"]) and row["median"] == pytest.approx(stats.gmean(POINTS), rel=0.01)
    assert np.isnan(be.Normal().fit(POINTS[:4]).summary()["sd"]).all()


@pytest.mark.parametrize(
    "data",
    [
        [-2.19, -0.64, 5.26, -2.63, 3.05, 3.68, -1.58, 1.24],
        [-0.55, -34.15, 1.98, -51.52, 3.61, -6.07, -44.86, -3.04],
    ],
)
def test_the_highest_of_a_cauchys_humps(data):
    grid = np.linspace(-7, 7, 14_001)
    best = grid[stats.cauchy.logpdf(data, grid[:, None], 0.2).sum(1).argmax()]
    assert be.StudentT(1, sigma=0.2).fit(data, estimators="ml").ml["mu"] == pytest.approx(best, abs=1e-3)


def test_a_gamma_far_from_zero():
    """The value is from 60-digit arithmetic."""
    fit = be.Gamma().fit(1e7 + np.array([2.1, 7.4, 3.3, 5.8, 0.9]), estimators="ml")
    assert fit.ml["alpha"] == pytest.approx(1.7568531605e13, rel=1e-8)


@pytest.mark.filterwarnings("ignore:1 of 2 groups lack")
@pytest.mark.parametrize("family", ["LinearRegression", "LogisticRegression", "PoissonRegression"])
def test_a_column_of_zeros_leaves_its_coefficient_to_the_prior(family):
    frame = {"g": [0] * 4 + [1] * 4, "x": [0] * 4 + [1, 2, 3, 4], "y": [1, 0, 0, 1] * 2}
    noise = {"sigma": "HalfNormal(1)"} if family == "LinearRegression" else {}
    groups = getattr(be, family)("y ~ 0 + x", coef="Normal(0, 5)", **noise).fit_groups(
        frame, by="g", random_seed=1
    )
    row = groups[0].summary().iloc[0]
    assert groups.problems.keys() == {0} and row["map"] == 0 and row["sd"] == pytest.approx(5, rel=0.05)


def test_the_limits_of_a_small_beta_sample_stay_out_of_the_rounding():
    y = np.array([0.6687, 0.5022, 0.8899, 0.2485])
    fit = be.Beta().fit(y, estimators="ml")
    at_limit = stats.beta(np.linspace(3, 9, 6001)[:, None], fit.summary()["ml_ub"]["beta"]).logpdf(y).sum(1)
    assert 2 * (fit.loglik() - at_limit.max()) == pytest.approx(3.841459, abs=1e-4)


def test_a_mode_on_the_jump_of_a_mixture_prior():
    prior = "Mixture([.5, .5], [Uniform(-3, 1), Truncated(SkewNormal(2, 0, 1), 0)])"
    assert be.Normal(prior, 1).fit([-1.5, -0.5], estimators="map").map["mu"] == pytest.approx(0, abs=1e-8)


def test_limits_beside_a_one_of_span_its_candidates():
    y = np.array([1.0, 2.0, 4.0, 3.0, 7.0])
    fit = be.Normal(sigma=be.OneOf([2, 3, 30])).fit(y, estimators="ml")
    for limit in fit.summary().loc["mu", ["ml_lb", "ml_ub"]]:
        profile = stats.norm(limit, [[2], [3], [30]]).logpdf(y).sum(1).max()
        assert 2 * (fit.loglik() - profile) == pytest.approx(3.841459, abs=1e-5)


def test_a_limit_is_not_taken_from_the_lower_of_two_peaks():
    y = np.array([-0.6, 3, -2.4, 0.6, 3])
    fit = be.StudentT(nu=1).fit(y, estimators="ml")
    if np.isnan(limit := fit.summary()["ml_lb"]["sigma"]):
        assert "sigma" in fit.problems["ml_limits"]
    else:
        at_limit = stats.cauchy(np.linspace(-3, 3, 60001)[:, None], limit).logpdf(y).sum(1)
        assert 2 * (fit.loglik() - at_limit.max()) == pytest.approx(3.841459, abs=1e-4)


def test_a_limit_is_not_taken_where_another_parameter_ran_out_of_range():
    fit = be.Gamma().fit([5e-13] + [2e-7] * 7 + [5e-7] * 7, censored=[0] + [1] * 14, estimators="ml")
    # The profile there needs a rate below exp(-100). Held at that, the limit would be 0.014.
    assert not fit.summary()["ml_lb"]["alpha"] > 0.01


def test_a_limit_does_not_settle_on_another_parameters_plateau():
    counts, seen = np.arange(4), np.array([727, 229, 40, 4])
    fit = be.NegativeBinomial().fit(counts, weights=seen, estimators="ml")
    alpha, upper = np.geomspace(5, 1e4, 2000)[:, None], fit.summary().loc["mu", "ml_ub"]
    profile = (stats.nbinom.logpmf(counts, alpha, alpha / (alpha + upper)) @ seen).max()
    assert 2 * (fit.loglik() - profile) == pytest.approx(stats.chi2.isf(0.05, 1), abs=1e-4)


@pytest.mark.parametrize("cov", [[[1, 0.9], [0.9, 1]], None])
def test_a_known_mean_narrows_the_limits_of_a_correlated_one(cov):
    """With the first mean known to be 0, the second is the intercept of a regression on the first column."""
    rows = np.random.default_rng(0).multivariate_normal([0, 1], [[1, 0.9], [0.9, 1]], 40)
    (x, y), n, cutoff = rows.T, len(rows), stats.chi2.ppf(0.95, 1)
    if cov:
        centre, se = np.mean(y - 0.9 * x), np.sqrt((1 - 0.9**2) / n)
        margin = se * np.sqrt(cutoff)
    else:
        line = stats.linregress(x, y)
        centre, se = line.intercept, line.intercept_stderr * np.sqrt((n - 2) / n)
        margin = se * np.sqrt(n * np.expm1(cutoff / n))
    row = be.MvNormal(mu=[0, "Flat"], cov=cov).fit(rows, estimators="ml").summary().loc["mu[1]"]
    found = row[["ml", "ml_se", "ml_lb", "ml_ub"]].astype(float)
    assert_allclose(found, [centre, se, centre - margin, centre + margin], rtol=1e-4)
