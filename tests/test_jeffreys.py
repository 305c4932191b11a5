"""Jeffreys and LogFlat priors, against the information that SciPy's distributions give by differences."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import integrate, optimize, special, stats

import bayesest as be
from bayesest.builder.prior_draws import log_priors

J = {"prior": "Jeffreys"}
RNG = np.random.default_rng(3)
REALS, POSITIVES, SHARES = RNG.normal(1, 2, 20), RNG.gamma(3, 1, 20), RNG.beta(2, 3, 20)
COUNTS = RNG.negative_binomial(1.5, 0.3, 20)
AMOUNTS = POSITIVES * (COUNTS > 0)
SEPARATED = {"x": np.array([-2, -1, -0.5, 0.2, 1, 3]), "y": np.array([0, 0, 0, 1, 1, 1])}


def inflated(psi, plain):
    return lambda y: np.log(psi * plain.pmf(y) + (1 - psi) * (y == 0))


def levels(*cutpoints):
    return stats.rv_discrete(values=(range(3), np.diff(special.expit([-np.inf, *cutpoints, np.inf]))))


CASES = [  # A model, its data, SciPy's distribution of the unknowns, and two sets of values.
    (be.Binomial(7, **J), [2, 3], lambda p: stats.binom(7, p), [0.2], [0.9]),
    (be.Cauchy(**J), REALS, stats.cauchy, [0, 1], [3, 5]),
    (be.Gamma(**J), POSITIVES, lambda a, b: stats.gamma(a, scale=1 / b), [0.7, 1], [30, 5]),
    (be.Weibull(**J), POSITIVES, lambda a, b: stats.weibull_min(a, scale=b), [0.7, 1], [3, 5]),
    (be.Geometric(**J), COUNTS + 1, stats.geom, [0.2], [0.9]),
    (be.Poisson(**J), COUNTS, stats.poisson, [0.2], [9]),
    (be.Exponential(**J), POSITIVES, lambda lam: stats.expon(scale=1 / lam), [0.2], [9]),
    (be.HalfNormal(**J), POSITIVES, lambda s: stats.halfnorm(scale=s), [0.2], [9]),
    (be.Normal(**J), REALS, stats.norm, [0, 1], [3, 5]),
    (be.LogNormal(**J), POSITIVES, lambda m, s: stats.lognorm(s, scale=np.exp(m)), [0, 1], [3, 0.3]),
    (be.Laplace(**J), REALS, stats.laplace, [0, 1], [3, 5]),
    (be.Logistic(**J), REALS, stats.logistic, [0, 1], [3, 5]),
    (be.Gumbel(**J), REALS, stats.gumbel_r, [0, 1], [3, 5]),
    (be.LogLogistic(**J), POSITIVES, lambda a, b: stats.fisk(a, scale=b), [0.7, 1], [3, 5]),
    (be.InverseGamma(**J), POSITIVES, lambda a, b: stats.invgamma(a, scale=b), [0.7, 1], [30, 5]),
    (be.Beta(**J), SHARES, stats.beta, [0.8, 2], [30, 5]),
    (be.Wald(**J), POSITIVES, lambda m, lam: stats.invgauss(m / lam, scale=lam), [0.7, 1], [3, 5]),
    (be.VonMises(**J), REALS / 3, lambda m, k: stats.vonmises(k, m), [0, 0.3], [1, 40]),
    (be.Pareto(m=0.1, **J), POSITIVES, lambda a: stats.pareto(a, scale=0.1), [0.5], [4]),
    (be.StudentT(mu=0, **J), REALS, lambda nu, s: stats.t(nu, 0, s), [1.5, 1], [120, 5]),
    (be.StudentT(nu=3, **J), REALS, lambda m, s: stats.t(3, m, s), [0, 1], [3, 5]),
    (be.GenPareto(mu=0, **J), POSITIVES, lambda s, xi: stats.genpareto(xi, 0, s), [1, -0.1], [3, 0.8]),
    (be.GenExtreme(xi=0.2, **J), REALS, lambda m, s: stats.genextreme(-0.2, m, s), [0, 1], [3, 5]),
    (be.SkewNormal(mu=0, **J), REALS, lambda s, a: stats.skewnorm(a, 0, s), [1, 0.5], [3, -12]),
    (be.NegativeBinomial(**J), COUNTS, lambda m, a: stats.nbinom(a, a / (a + m)), [0.5, 4], [300, 0.7]),
    (be.BetaBinomial(n=30, **J), COUNTS, lambda a, b: stats.betabinom(30, a, b), [0.5, 4], [30, 7]),
    (be.ZeroInflatedPoisson(**J), COUNTS, lambda p, m: inflated(p, stats.poisson(m)), [0.3, 0.5], [0.9, 7]),
    (
        be.ZeroInflatedNegativeBinomial(alpha=2, **J),
        COUNTS,
        lambda p, m: inflated(p, stats.nbinom(2, 2 / (2 + m))),
        [0.3, 0.5],
        [0.9, 7],
    ),
    (be.OrderedLogistic(**J), COUNTS % 3, levels, [-1, 0.5], [2, 7]),
]


def log_root(distribution, values, discrete):
    """Half the log determinant of the score's variance."""

    def logpdf(at, y):
        own = distribution(*at)
        return own.logpmf(y) if hasattr(own, "pmf") else own.logpdf(y) if hasattr(own, "pdf") else own(y)

    if discrete:
        y = np.arange(20_000)
        with np.errstate(divide="ignore"):
            weights = np.exp(logpdf(values, y))
    else:
        odds = np.linspace(-27, 27, 1080)
        y, weights = distribution(*values).ppf(special.expit(odds)), stats.logistic.pdf(odds)
    y, weights = y[weights > 1e-200], weights[weights > 1e-200] / weights.sum()
    steps = np.diag(1e-5 * np.maximum(np.abs(values), 0.1))
    scores = np.array([(logpdf(values + h, y) - logpdf(values - h, y)) / (2 * h.sum()) for h in steps])
    return np.linalg.slogdet(scores * weights @ scores.T)[1] / 2


def log_prior(model, data, points):
    problem = model.problem(model.encode(model.read(data)))
    return sum(log_priors(problem, problem.unpack(np.array(points, dtype=float))).values())


@pytest.mark.every(3)
@pytest.mark.parametrize(
    ("model", "data", "distribution", "first", "second"),
    CASES,
    ids=lambda x: repr(x) if hasattr(x, "parameters") else "",
)
def test_the_prior_is_the_root_of_the_information(model, data, distribution, first, second):
    expected = [log_root(distribution, np.array(at), model.discrete) for at in (first, second)]
    assert np.diff(log_prior(model, data, [first, second])) == pytest.approx(np.diff(expected), abs=2e-4)


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (
            be.Binomial("y ~ x", n="n", link="probit", **J),
            lambda x, n, a, b: stats.binom(n, special.ndtr(a + b * x)),
        ),
        pytest.param(
            be.Normal("y ~ 0 + x", sigma="~ 0 + x", **J),
            lambda x, n, a, b: stats.norm(a * x, np.exp(b * x)),
            marks=pytest.mark.thorough,
        ),
    ],
)
def test_the_information_of_a_regression_is_summed_over_its_weighted_rows(model, rows):
    data = {"x": [-1, 0.5, 2], "y": [0, 1, 1], "n": [1, 2, 5], "w": [3, 1, 2]}
    problem = model.problem(model.encode(model.read(data, weights="w")))
    points, expected = np.array([[0.1, 0.3], [-1, 0.8]]), []
    for at in points:
        total = 0
        for x, n, w in zip(data["x"], data["n"], data["w"], strict=True):
            y, weights = (np.arange(n + 1), None) if model.discrete else special.roots_hermitenorm(9)
            own = rows(x, n, *at)
            y, weights = (y, own.pmf(y)) if model.discrete else (own.mean() + own.std() * y, weights)
            log = lambda at: getattr(rows(x, n, *at), "logpmf" if model.discrete else "logpdf")(y)  # noqa: B023, E731
            scores = np.array([(log(at + h) - log(at - h)) / 2e-5 for h in 1e-5 * np.eye(2)])
            total = total + w * scores * weights @ scores.T
        expected.append(np.linalg.slogdet(total)[1] / 2)
    found = sum(log_priors(problem, problem.unpack(points)).values())
    assert np.diff(found) == pytest.approx(np.diff(expected), abs=1e-6)


def firth(x, y):
    design = np.column_stack([np.ones(len(x)), x])

    def score(coef):
        p = special.expit(design @ coef)
        leverage = (np.linalg.qr(design * np.sqrt(p * (1 - p))[:, None])[0] ** 2).sum(1)
        return design.T @ (y - p + leverage * (0.5 - p))

    return optimize.root(score, np.zeros(2), tol=1e-12).x


def test_map_is_firths_estimate_and_is_offered_for_separated_data(tmp_path):
    with pytest.warns(be.EstimateWarning, match='prior="Jeffreys"'):
        fit = be.LogisticRegression("y ~ x", **J).fit(SEPARATED, random_seed=1)
    np.testing.assert_allclose(fit.map["coef"], firth(**SEPARATED), atol=1e-7)
    assert set(fit.problems) == {"ml"}
    fit.save(tmp_path / "fit.nc")
    loaded = be.load(tmp_path / "fit.nc")
    assert loaded.model == fit.model and loaded.record.problem.has_jeffreys
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())


def test_a_batch_of_replicates_gets_firths_estimates():
    x = np.linspace(-1, 1, 12)
    study = be.compare_estimators(
        be.LogisticRegression("y ~ x", **J),
        truth={"coef": [0, 3]},
        design={"x": x},
        n=12,
        reps=40,
        estimators="map",
        extra={"firth": lambda data: {"coef": firth(x, data["y"].to_numpy())}},
        random_seed=1,
    )
    table = study.table.set_index(["estimator", "parameter"])[["bias", "mse"]]
    np.testing.assert_allclose(table.loc["map"], table.loc["firth"], atol=1e-6)


def test_conjugate_cases_stay_direct():
    time, lost = [1.0, 3, 4, 2], [False, False, True, False]
    cases = [
        (be.Bernoulli(**J).fit([1, 0, 0, 0]), stats.beta(1.5, 3.5)),
        (be.Bernoulli(p="Jeffreys").fit([1, 0, 0, 0]), stats.beta(1.5, 3.5)),
        (be.Poisson(**J).fit([1, 0, 4]), stats.gamma(5.5, scale=1 / 3)),
        (be.Exponential(**J).fit(time, censored=lost), stats.gamma(3, scale=0.1)),
        (be.Normal(sigma="LogFlat").fit(REALS), stats.gengamma(9.5, -2, scale=(10 * REALS.var()) ** 0.5)),
        (be.Normal(**J).fit(REALS), stats.gengamma(10, -2, scale=(10 * REALS.var()) ** 0.5)),
    ]
    for fit, posterior in cases:
        assert fit.idata.attrs["sampler"] == "direct"
        levels = posterior.cdf(fit.summary().iloc[-1][["bayes_lb", "median", "bayes_ub"]].to_numpy(float))
        np.testing.assert_allclose(levels, [0.025, 0.5, 0.975], atol=1e-3)


@pytest.mark.parametrize(
    "spellings", [(J, J | {"variance": "Flat"}), ({"sigma": "LogFlat"}, {"variance": "LogFlat"})]
)
def test_the_posterior_is_the_same_under_either_name_of_the_spread(spellings):
    by_sd, by_variance = (
        be.Normal(**each).fit(REALS, random_seed=1).idata["posterior"] for each in spellings
    )
    np.testing.assert_allclose(by_sd["sigma"] ** 2, by_variance["variance"])
    np.testing.assert_allclose(by_sd["mu"], by_variance["mu"])


def test_a_covariance_gets_the_determinants_power():
    y = RNG.normal(size=(30, 2))
    fit, scatter = be.MvNormal(**J).fit(y), 29 * np.cov(y.T)
    np.testing.assert_allclose(fit.map["cov"], scatter / (30 + 4))


HURDLES = [be.HurdleGamma(beta=2, **J), be.HurdleGamma(alpha=3, **J), be.HurdleGamma(psi=0.7, **J)]


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("model", "log_determinant"),
    [
        (HURDLES[0], lambda psi, alpha: np.log(special.polygamma(1, alpha) / (1 - psi))),
        (HURDLES[1], lambda psi, beta: -np.log((1 - psi) * beta**2)),
        (HURDLES[2], lambda alpha, beta: np.log((alpha * special.polygamma(1, alpha) - 1) / beta**2)),
    ],
)
def test_a_hurdles_information_is_a_bernoullis_beside_a_share_of_a_gammas(model, log_determinant):
    points = np.array([[0.2, 0.7], [0.9, 12]])
    expected = np.diff(log_determinant(*points.T)) / 2
    assert np.diff(log_prior(model, AMOUNTS, points)) == pytest.approx(expected, abs=1e-6)


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore::bayesest.EstimateWarning")
@pytest.mark.parametrize(
    ("model", "data"),
    [case[:2] for case in CASES] + [(model, AMOUNTS) for model in HURDLES],
    ids=lambda x: repr(x) if hasattr(x, "parameters") else "",
)
def test_the_posterior_agrees_with_quadrature(model, data):
    """The quartiles of the draws are those of the likelihood times the prior, which is checked above."""
    fit = model.fit(data, random_seed=1)
    problem, draws = fit.record.problem, fit.record.draws("The test")
    axes = []
    for column, lower, upper in zip(draws.T, *(ends[0] for ends in problem.supports), strict=True):
        edges = np.quantile(column, np.linspace(0, 1, 41))
        reach = np.ptp(edges) * np.geomspace(1e-3, 1e2, 25)
        ends = [
            edges[0] - reach,
            edges[-1] + reach,
            *(np.linspace(*pair, 9) for pair in [(edges[0], edges[-1])]),
        ]
        ends += [
            end + (edge - end) * np.geomspace(1e-5, 1, 20)
            for end, edge in [(lower, edges[0])]
            if end > -np.inf
        ]
        edges = np.unique(np.clip(np.concatenate([edges, *ends]), lower, upper))
        axes.append(np.unique(np.r_[edges, (edges[1:] + edges[:-1]) / 2]))
    middles = np.stack(np.meshgrid(*((x[1:] + x[:-1]) / 2 for x in axes), indexing="ij"), -1)
    points = middles.reshape(-1, len(axes))
    with np.errstate(all="ignore"):
        logs = np.nan_to_num(problem.loglik(points) + log_prior(model, data, points), nan=-np.inf)
    mass = np.exp(logs - logs.max()).reshape(middles.shape[:-1])
    mass = mass * np.prod(np.meshgrid(*map(np.diff, axes), indexing="ij"), axis=0)
    for i, (edges, column) in enumerate(zip(axes, draws.T, strict=True)):
        cdf = np.r_[0, np.moveaxis(mass, i, 0).reshape(len(edges) - 1, -1).sum(1).cumsum()] / mass.sum()
        levels, ess = np.array([0.1, 0.5, 0.9]), fit.summary()["ess_bulk"].iloc[i]
        errors = np.interp(np.quantile(column, levels), edges, cdf) - levels
        assert (np.abs(errors) < 4 * np.sqrt(levels * (1 - levels) / ess)).all()


@pytest.mark.thorough
def test_censored_data_take_the_prior_of_the_uncensored_model():
    fit = be.Weibull(alpha=2, **J).fit(POSITIVES.clip(max=4), censored=POSITIVES > 4, random_seed=1)
    events, total = (POSITIVES <= 4).sum(), (POSITIVES.clip(max=4) ** 2).sum()
    moments = [
        integrate.quad(
            lambda b, k=k: b ** (k - 1) * (3 / b) ** (2 * events) * np.exp(total / 9 - total / b**2), 1, 30
        )[0]
        for k in (0, 1)
    ]
    row = fit.summary().iloc[0]
    assert row["bayes"] == pytest.approx(moments[1] / moments[0], abs=4 * row["mcse_mean"])


@pytest.mark.parametrize(
    ("model", "data", "lacking"),
    [
        (be.Poisson(mu="LogFlat"), [0, 0], {"map", "bayes"}),
        (be.Poisson(**J), [0, 0], {"map"}),
        (be.Bernoulli(**J), [0, 0], {"map"}),
        (be.Normal(sigma="LogFlat"), [1, 2], {"bayes"}),
        (be.VonMises(kappa="LogFlat"), [0.1, 0.3, 1], {"map", "bayes"}),
        (be.Normal(mu="LogFlat", sigma=1), [1, 2], {"map", "bayes"}),
    ],
)
def test_existence_is_judged_as_for_any_prior(model, data, lacking):
    with pytest.warns(be.EstimateWarning):
        assert set(model.fit(data).problems) == lacking


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: be.Uniform(**J).fit([1, 2, 3]), "end of the support"),
        (lambda: be.Pareto(**J).fit([1, 2, 3]), "end of the support"),
        (lambda: be.StudentT(**J).fit(REALS), "improper"),
        (lambda: be.GenPareto(mu=0, xi=-0.5, **J).fit(POSITIVES), "infinite"),
        (lambda: be.Normal(mu="Normal(0, 1)", **J), "no prior of its own"),
        (lambda: be.Poisson("y ~ x", coef={"x": "Jeffreys"}).fit(SEPARATED), "whole vector"),
        (lambda: be.Poisson("y ~ x + I(2 * x)", **J).fit(SEPARATED), "collinear"),
        (lambda: be.Poisson(**J).fit([1, 2], truncated=(1, None)), "truncated"),
        (lambda: be.Poisson("y ~ (1 | x)", **J).fit(SEPARATED), "information has no closed form"),
        (lambda: be.Poisson(prior="Gamma(1, 1)"), "Jeffreys"),
        (lambda: be.Bernoulli(p="LogFlat"), "does not suit"),
    ],
)
def test_where_there_is_no_such_prior_the_error_says_why(attempt, message):
    with pytest.raises(be.ModelError, match=message):
        attempt()


@pytest.mark.thorough
def test_a_shape_whose_tail_is_followed_to_infinity_leaves_a_proper_posterior():
    """The prior of alpha falls as its square, so it has a median and no mean."""
    with pytest.warns(be.EstimateWarning, match="alpha"):
        fit = be.NegativeBinomial("y ~ 1", **J).fit(
            {"y": COUNTS}, estimators="bayes", draws=200, random_seed=1
        )
    assert fit.summary()["median"].notna().all() and np.isnan(fit.bayes["alpha"])


@pytest.mark.thorough
def test_each_observed_variable_of_a_users_model_adds_the_information_of_all_its_rows():
    with pm.Model() as model:
        mu = pm.HalfFlat("mu")
        pm.Poisson("counts", mu, observed=[1, 4])
        pm.Binomial("successes", 10, mu / (1 + mu), observed=[7, 5, 8])

    def loss(mu):
        return 2 * mu + 30 * np.log1p(mu) - 25 * np.log(mu) - np.log(2 / mu + 30 / mu / (1 + mu) ** 2) / 2

    expected = optimize.minimize_scalar(loss, bounds=(0.1, 9), options={"xatol": 1e-9}).x
    assert be.from_pymc(model, **J).fit(estimators="map").map["mu"] == pytest.approx(expected, rel=1e-6)
