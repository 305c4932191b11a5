"""The evidence, against closed forms and quadrature of SciPy's densities; and Bayes factors."""

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, special, stats

import bayesest as be
from bayesest.core.options import Settings
from bayesest.results.family_record import FamilyRecord

pytestmark = pytest.mark.filterwarnings("ignore:No (ML|MAP|Bayes) estimate")
RNG = np.random.default_rng(5)
Y, POSITIVES, SHARES = RNG.normal(1, 1, 12), RNG.gamma(3, 0.5, 12), RNG.beta(2, 3, 12)
COUNTS, X = RNG.negative_binomial(2, 0.5, 12), np.linspace(-1, 1, 12)
REAL, POSITIVE, UNIT = "Normal(0.5, 1)", "Gamma(4, 2)", "Beta(3, 2)"
SCIPY = {REAL: stats.norm(0.5, 1), POSITIVE: stats.gamma(4, scale=0.5), UNIT: stats.beta(3, 2)}
SCIPY |= {"Normal(0.2, 0.1)": stats.norm(0.2, 0.1)}


def weighed(model, data, **reading):
    """A fit by importance sampling, which compiles nothing."""
    return be.Fit(FamilyRecord.fitted(model, model.read(data, **reading), Settings("bayes")))


def quadrature(loglik, *priors, count=400):
    """Over the priors' quantiles. `loglik` takes a column of values for each unknown, and gives one for each row."""
    odds = np.linspace(-11, 11, count)
    grids = np.meshgrid(*(prior.ppf(special.expit(odds)) for prior in priors), indexing="ij")
    weights = sum(
        np.meshgrid(*[special.log_softmax(stats.logistic.logpdf(odds))] * len(priors), indexing="ij")
    )
    with np.errstate(all="ignore"):
        return special.logsumexp(
            np.nan_to_num(loglik(*(x[..., None] for x in grids)).sum(-1), nan=-np.inf) + weights
        )


def agrees(fit, expected, slack=1e-3):
    """Four Monte Carlo errors, which chance exceeds once in 16,000, and the quadrature's own error."""
    assert fit.log_evidence_mcse < 0.03
    assert fit.log_evidence == pytest.approx(expected, abs=4 * fit.log_evidence_mcse + slack)


def inflated(y, psi, plain):
    return np.log(psi * plain.pmf(y) + (1 - psi) * (y == 0))


def ordinal(y, first, second):
    edges = [0 * first, special.expit(first), special.expit(second), 1 + 0 * first]
    return np.log(np.maximum(np.choose(y, edges[1:]) - np.choose(y, edges[:-1]), 0))


P = POSITIVE
FAMILIES = [
    (be.Normal, {"mu": REAL, "sigma": P}, Y, stats.norm.logpdf),
    (be.Bernoulli, {"p": UNIT}, COUNTS % 2, stats.bernoulli.logpmf),
    (be.Binomial, {"n": 20, "p": UNIT}, COUNTS, lambda y, p: stats.binom.logpmf(y, 20, p)),
    (be.Geometric, {"p": UNIT}, COUNTS + 1, stats.geom.logpmf),
    (be.Poisson, {"mu": P}, COUNTS, stats.poisson.logpmf),
    (be.Exponential, {"lam": P}, POSITIVES, lambda y, lam: stats.expon.logpdf(y, 0, 1 / lam)),
    (be.Weibull, {"alpha": P, "beta": P}, POSITIVES, lambda y, a, b: stats.weibull_min.logpdf(y, a, 0, b)),
    (be.HalfNormal, {"sigma": P}, POSITIVES, lambda y, s: stats.halfnorm.logpdf(y, 0, s)),
    (
        be.LogNormal,
        {"mu": REAL, "sigma": P},
        POSITIVES,
        lambda y, m, s: stats.lognorm.logpdf(y, s, 0, np.exp(m)),
    ),
    (be.Cauchy, {"alpha": REAL, "beta": P}, Y, stats.cauchy.logpdf),
    (be.Laplace, {"mu": REAL, "b": P}, Y, stats.laplace.logpdf),
    (be.Logistic, {"mu": REAL, "s": P}, Y, stats.logistic.logpdf),
    (be.Gumbel, {"mu": REAL, "beta": P}, Y, stats.gumbel_r.logpdf),
    (be.LogLogistic, {"alpha": P, "beta": P}, POSITIVES, lambda y, a, b: stats.fisk.logpdf(y, a, 0, b)),
    (be.Gamma, {"alpha": P, "beta": P}, POSITIVES, lambda y, a, b: stats.gamma.logpdf(y, a, 0, 1 / b)),
    (be.InverseGamma, {"alpha": P, "beta": P}, POSITIVES, lambda y, a, b: stats.invgamma.logpdf(y, a, 0, b)),
    (be.Beta, {"alpha": P, "beta": P}, SHARES, stats.beta.logpdf),
    (be.Wald, {"mu": P, "lam": P}, POSITIVES, lambda y, m, lam: stats.invgauss.logpdf(y, m / lam, 0, lam)),
    (be.VonMises, {"mu": REAL, "kappa": P}, Y, lambda y, m, k: stats.vonmises.logpdf(y, k, m)),
    (be.Pareto, {"alpha": P, "m": 0.1}, POSITIVES, lambda y, a: stats.pareto.logpdf(y, a, 0, 0.1)),
    (be.StudentT, {"nu": P, "mu": REAL, "sigma": 1}, Y, stats.t.logpdf),
    (
        be.SkewNormal,
        {"mu": 0, "sigma": P, "alpha": REAL},
        Y,
        lambda y, s, a: stats.skewnorm.logpdf(y, a, 0, s),
    ),
    (
        be.GenExtreme,
        {"mu": REAL, "sigma": P, "xi": 0.1},
        Y,
        lambda y, m, s: stats.genextreme.logpdf(y, -0.1, m, s),
    ),
    (
        be.GenPareto,
        {"mu": 0, "sigma": P, "xi": "Normal(0.2, 0.1)"},
        POSITIVES,
        lambda y, s, xi: stats.genpareto.logpdf(y, xi, 0, s),
    ),
    (
        be.NegativeBinomial,
        {"mu": P, "alpha": P},
        COUNTS,
        lambda y, m, a: stats.nbinom.logpmf(y, a, a / (a + m)),
    ),
    (
        be.BetaBinomial,
        {"alpha": P, "beta": P, "n": 9},
        COUNTS,
        lambda y, a, b: stats.betabinom.logpmf(y, 9, a, b),
    ),
    (
        be.ZeroInflatedPoisson,
        {"psi": UNIT, "mu": P},
        COUNTS,
        lambda y, p, m: inflated(y, p, stats.poisson(m)),
    ),
    (
        be.ZeroInflatedNegativeBinomial,
        {"psi": UNIT, "mu": P, "alpha": 2},
        COUNTS,
        lambda y, p, m: inflated(y, p, stats.nbinom(2, 2 / (2 + m))),
    ),
    (
        be.HurdleGamma,
        {"psi": UNIT, "alpha": P, "beta": 2},
        POSITIVES * (COUNTS > 0),
        lambda y, p, a: np.log(np.where(y > 0, p * stats.gamma.pdf(y, a, 0, 0.5), 1 - p)),
    ),
]


@pytest.mark.every(6)
@pytest.mark.parametrize(("family", "priors", "y", "logpdf"), FAMILIES, ids=[x[0].__name__ for x in FAMILIES])
def test_each_family_agrees_with_quadrature(family, priors, y, logpdf):
    expected = quadrature(lambda *x: logpdf(y, *x), *(SCIPY[x] for x in priors.values() if x in SCIPY))
    agrees(weighed(family(**priors), y), expected)


def test_conjugate_evidence_is_exact():
    design, rows = np.column_stack([np.ones(12), X]), np.column_stack([Y, POSITIVES])
    counts, gram = np.bincount(COUNTS % 3), design @ design.T
    scatter = np.eye(2) + rows.T @ rows - np.outer(*[rows.sum(0)] * 2) / 14
    wishart = special.multigammaln(8, 2) - special.multigammaln(2, 2) - 8 * np.linalg.slogdet(scatter)[1]
    cases = [
        (be.Binomial(n=100, p="Beta(2, 2)"), [65], stats.betabinom.logpmf(65, 100, 2, 2)),
        (be.Bernoulli(prior="Jeffreys"), [1, 0, 0], special.betaln(1.5, 2.5) - np.log(np.pi)),
        (
            be.Multinomial(p="Dirichlet([1, 2, 3])"),
            [counts],
            stats.dirichlet_multinomial.logpmf(counts, [1, 2, 3], 12),
        ),
        (be.Uniform(0, "Pareto(2, 1)"), [0.5, 3], np.log(2 / 4 / 3**4)),
        (be.Poisson(mu=be.OneOf([1, 3], [0.2, 0.8])), [2], np.log(stats.poisson.pmf(2, [1, 3]) @ [0.2, 0.8])),
        (
            be.LogNormal(mu="Normal(0, 2)", sigma=1),
            np.exp(Y),
            stats.multivariate_normal(cov=np.eye(12) + 4).logpdf(Y) - Y.sum(),
        ),
        (
            be.Normal("y ~ x", prior=be.NormalInverseGamma(0, 0.5, 3, 2)),
            {"x": X, "y": Y},
            stats.multivariate_t(shape=2 / 3 * (np.eye(12) + 2 * gram), df=6).logpdf(Y),
        ),
        (
            be.MvNormal(prior=be.NormalInverseWishart(0, 2, 4, np.eye(2))),
            rows,
            wishart + np.log(2 / 14 / np.pi**12),
        ),
    ]
    for model, data, expected in cases:
        fit = model.fit(data, estimators="bayes", draws=10)
        assert (fit.log_evidence, fit.log_evidence_mcse) == (pytest.approx(expected, abs=1e-9), 0)


def test_censored_and_truncated_rows_count_with_their_probabilities():
    y, lost = POSITIVES.clip(max=2), POSITIVES > 2

    def loglik(a, b):
        own = stats.weibull_min(a, scale=b)
        return np.where(lost, own.logsf(y), own.logpdf(y)) - own.logsf(0.1)

    fit = weighed(be.Weibull(alpha=P, beta=P), y, censored=lost, truncated=(0.1, None))
    agrees(fit, quadrature(loglik, SCIPY[P], SCIPY[P]))


@pytest.mark.parametrize("second", [0.5, pytest.param(-1, marks=pytest.mark.thorough)])
def test_a_prior_on_cutpoints_is_normalised_over_their_order(second):
    total = quadrature(lambda *x: ordinal(COUNTS % 3, *x), SCIPY[REAL], stats.norm(second, 1))
    fit = weighed(be.OrderedLogistic(cutpoints=[REAL, f"Normal({second}, 1)"]), COUNTS % 3)
    agrees(fit, total - stats.norm.logcdf((second - 0.5) / 2**0.5))


@pytest.mark.thorough
def test_bounds_and_truncation_leave_a_normalised_prior():
    def inside(lower, upper):
        return stats.norm.pdf(lower) * stats.norm.pdf(upper) / (upper - lower) ** 2

    total = integrate.dblquad(inside, 0.7, 9, -9, -0.2)[0]
    agrees(weighed(be.Uniform("Normal(0, 1)", "Normal(0, 1)"), [-0.2, 0.7]), np.log(2 * total))
    half = quadrature(lambda b: stats.norm.logpdf(Y, b * X), stats.truncnorm(-0.5, np.inf, 0.5))
    curve = be.NonlinearRegression("y ~ b * x", start={"b": 1}, bounds={"b": (0, None)}, coef=REAL, sigma=1)
    agrees(weighed(curve, {"x": X, "y": Y}), half)
    agrees(weighed(be.Normal("y ~ 0 + x", coef=f"Truncated({REAL}, 0)", sigma=1), {"x": X, "y": Y}), half)


@pytest.mark.thorough
def test_distant_modes_candidates_and_joint_transforms():
    mixture = np.logaddexp(*stats.norm.logpdf(0.1, [-30, 30], np.hypot(0.1, 10))) - np.log(2)
    agrees(
        be.Normal("Mixture([0.5, 0.5], [Normal(-30, 0.1), Normal(30, 0.1)])", 10).fit([0.1], random_seed=1),
        mixture,
    )
    parts = [quadrature(lambda s, nu=nu: stats.t.logpdf(Y, nu, 0, s), SCIPY[P]) for nu in (2, 9)]
    agrees(be.StudentT(be.OneOf([2, 9]), 0, P).fit(Y, random_seed=1), np.logaddexp(*parts) - np.log(2))
    for model, data in [
        (be.Categorical("Dirichlet([1, 2, 3])"), COUNTS % 3),
        (be.MvNormal([0, 1], "InverseWishart(4, [[1, 0], [0, 2]])"), np.column_stack([Y, POSITIVES])),
    ]:
        fit = model.fit(data, random_seed=1)
        agrees(be.from_pymc(fit.pymc_model).fit(estimators="bayes", random_seed=1), fit.log_evidence)


@pytest.mark.thorough
def test_a_users_prior_is_normalised_however_the_model_cuts_it(tmp_path):
    def fitted(build):
        with pm.Model() as model:
            build()
        return be.from_pymc(model, potentials=dict.fromkeys({"tilt"} & {*model.named_vars}, "prior")).fit(
            estimators="bayes", random_seed=1
        )

    half = quadrature(lambda s: stats.norm.logpdf(Y, 0, s), stats.truncnorm(-0.5, np.inf, 0.5))
    agrees(fitted(lambda: pm.Normal("y", 0, pm.Normal("s", 0.5, 1, initval=1), observed=Y)), half)
    log = pm.distributions.transforms.log
    agrees(fitted(lambda: pm.Normal("y", 0, pm.Normal("s", 0.5, 1, default_transform=log), observed=Y)), half)

    def tilted():
        pm.Potential("tilt", -((mu := pm.Normal("mu")) ** 2) / 2)
        pm.Normal("y", mu, observed=Y)

    def ordered():
        cutpoints = pm.Normal(
            "c", 0.5, 1, shape=2, transform=pm.distributions.transforms.ordered, initval=[0, 1]
        )
        pm.OrderedLogistic("y", 0, cutpoints, observed=COUNTS % 3, compute_p=False)

    def hierarchy():
        pm.Normal("y", pm.Gamma("tau", 4, 2) * pm.Normal("z", shape=12), observed=Y)

    agrees(fitted(tilted), stats.multivariate_normal(cov=np.eye(12) + 0.5).logpdf(Y))
    agrees(fitted(ordered), quadrature(lambda *x: ordinal(COUNTS % 3, *x), *[SCIPY[REAL]] * 2) + np.log(2))
    agrees(fit := fitted(hierarchy), quadrature(lambda t: stats.norm.logpdf(Y, 0, np.hypot(1, t)), SCIPY[P]))
    fit.save(tmp_path / "fit.nc")
    assert be.load(tmp_path / "fit.nc").log_evidence == fit.log_evidence
    with pytest.warns(be.EstimateWarning, match="flat"):
        assert np.isnan(fitted(lambda: pm.Normal("y", pm.Flat("mu"), observed=Y)).log_evidence)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (be.Normal(sigma=1), "mu is flat"),
        (be.Exponential(prior="Jeffreys"), "improper"),
        (be.Weibull(alpha=P), "beta is flat, improper or a default"),
        (be.Weibull(alpha=P, beta=P), "posterior draws"),
    ],
)
def test_where_there_is_none_it_is_nan_with_the_reason(model, reason):
    fit = model.fit(POSITIVES, estimators="ml")
    with pytest.warns(be.EstimateWarning, match=reason):
        assert np.isnan(fit.log_evidence)
    assert reason in fit.problems["log_evidence"]


def test_mass_that_rounds_onto_an_end_leaves_no_evidence():
    fit = weighed(be.Bernoulli("Truncated(Beta(0.05, 0.05), 0.1, 1)"), [1, 1, 1])
    with pytest.warns(be.EstimateWarning, match="floating point"):
        assert np.isnan(fit.log_evidence)


@pytest.mark.thorough
def test_group_effects_are_integrated_out_of_the_evidence():
    schools = {"y": Y, "se": np.ones(12), "school": list("abcdefghijkl")}
    fit = weighed(be.Normal("y ~ (1 | school)", coef={"Intercept": 0}, sigma=be.Column("se"), sd=P), schools)
    agrees(fit, quadrature(lambda sd: stats.norm.logpdf(Y, 0, np.hypot(1, sd)), SCIPY[P]))


def test_a_comparison_gives_bayes_factors_and_takes_a_model_with_no_unknowns():
    models = {"fair": be.Binomial(n=100, p=0.5), "free": be.Binomial(n=100, p="Beta(2, 2)")}
    with pytest.warns(be.EstimateWarning, match="Pareto k"):
        result = be.compare_models(models, [65], random_seed=1)
    fair, free = result.table.loc["fair"], result.table.loc["free"]
    assert free["log_evidence"] == pytest.approx(-4.309889, abs=1e-6)
    assert 1 / fair["bayes_factor"] == pytest.approx(15.55241, abs=1e-5)
    assert free["probability"] == pytest.approx(15.55241 / 16.55241)
    expected = stats.binom.logpmf(65, 100, 0.5)
    np.testing.assert_allclose(
        fair[["parameters", "loglik", "aic", "elpd_loo"]], [0, expected, -2 * expected, expected]
    )
    assert free["lr_df"] == 1 and "Best by evidence: free." in " ".join(repr(result).split())
    assert "fair" in result.plot().axes[0].get_legend_handles_labels()[1]


def test_a_sweep_gives_and_draws_the_bayes_factor_against_a_null():
    data, sizes = [1] * 65 + [0] * 35, np.array([1, 2, 50])
    result = be.prior_sensitivity(
        lambda k: be.Bernoulli(p=f"Beta({k}, {k})"), data, values=sizes, null=be.Bernoulli(p=0.5)
    )
    expected = np.exp(special.betaln(65 + sizes, 35 + sizes) - special.betaln(sizes, sizes)) * 2.0**100
    assert list(result.evidence)[:3] == ["prior", "log_evidence", "bayes_factor"]
    np.testing.assert_allclose(result.evidence["bayes_factor"], expected)
    [ax] = (figure := result.plot(measure="bayes_factor")).axes
    assert "Bayes factor under each prior" in figure.get_suptitle() + ax.get_title()
    np.testing.assert_allclose(ax.lines[0].get_ydata().astype(float), expected)
    with pytest.raises(be.ModelError, match="null model"):
        be.prior_sensitivity({"a": be.Bernoulli(p=UNIT)}, data, null=be.Bernoulli())
    with pytest.raises(be.ModelError, match="densities"):
        be.prior_sensitivity({"a": be.Bernoulli(p=UNIT)}, data, null=be.Normal(0, 1))


@pytest.mark.thorough
def test_a_mixture_prior_reports_its_components_weights():
    logs = np.log([0.8, 0.2]) + stats.betabinom.logpmf(12, 20, [20, 1], [80, 1])
    fit = weighed(be.Binomial(20, "Mixture([0.8, 0.2], [Beta(20, 80), Beta(1, 1)])"), [12])
    np.testing.assert_allclose(fit.mixture_weights["posterior"], special.softmax(logs))
    assert "Beta(20, 80)" in repr(fit).split("components")[1]
    logs = [quadrature(lambda *x: stats.norm.logpdf(Y, *x), stats.norm(0, sd), SCIPY[P]) for sd in (0.3, 2)]
    table = weighed(be.Normal("Mixture([0.5, 0.5], [Normal(0, 0.3), Normal(0, 2)])", P), Y).mixture_weights
    np.testing.assert_allclose(table["posterior"], special.softmax(logs), atol=4 * table["mcse"].max())


@pytest.mark.parametrize(
    ("model", "data", "expected"),
    [
        (be.Binomial(9, "Beta(2, 8)"), [3], {"p": 10}),
        (be.Geometric("Beta(2, 8)"), [3], {"p": 2}),
        (be.Poisson("Gamma(6, 2)"), [3], {"mu": 2}),
        (be.Exponential("Gamma(6, 2)"), [3], {"lam": 6}),
        (be.Gamma(3, "Gamma(6, 2)"), [3], {"beta": 2}),
        (be.Normal("Normal(0, 2)", 6), Y, {"mu": 9}),
        (be.Normal(prior=be.NormalInverseGamma(0, 4, 3, 1)), Y, {"mu": 4, "variance": 6}),
        (be.Poisson(), [3], {"mu": np.nan}),
    ],
)
def test_a_conjugate_prior_is_worth_so_many_observations(model, data, expected):
    assert model.fit(data).prior_ess == pytest.approx(expected, nan_ok=True)
