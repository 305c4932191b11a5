"""The spellings of a prior, and the parsers of model text and formulas."""

import contextlib
import inspect
import itertools

import numpy as np
import preliz as pz
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

import bayesest as be
from bayesest.models.text import parse_model
from bayesest.priors.spellings import as_prior

pytestmark = pytest.mark.usefixtures("newton_alone")
DISTRIBUTIONS = {
    "AsymmetricLaplace(2, 1, 3)": stats.laplace_asymmetric(2, 1, 1 / 3),
    "Beta(mu=0.5, sigma=0.25)": stats.beta(1.5, 1.5),
    "Cauchy(1, 2)": stats.cauchy(1, 2),
    "ChiSquared(3)": stats.chi2(3),
    "ExGaussian(0, 1, nu=2)": stats.exponnorm(2),
    "Exponential(scale=4)": stats.expon(scale=4),
    "Gamma(2, 3)": stats.gamma(2, scale=1 / 3),
    "Gumbel(0, 2)": stats.gumbel_r(0, 2),
    "HalfCauchy(2)": stats.halfcauchy(0, 2),
    "HalfNormal(2)": stats.halfnorm(0, 2),
    "Interpolated([0, 1, 3], [0, 2, 0])": stats.triang(1 / 3, 0, 3),
    "InverseGamma(2, 3)": stats.invgamma(2, scale=3),
    "Laplace(0, 2)": stats.laplace(0, 2),
    "LogNormal(0, 1)": stats.lognorm(1),
    "Logistic(0, 2)": stats.logistic(0, 2),
    "Moyal(0, 1)": stats.moyal(),
    "Normal(1, tau=4)": stats.norm(1, 0.5),
    "NormalMixture([0.5, 0.5], [1, 1], sigma=2)": stats.norm(1, 2),
    "Pareto(3, 0.2)": stats.pareto(3, scale=0.2),
    "Rice(2, 3)": stats.rice(2 / 3, scale=3),
    "SkewNormal(2, 0, 1)": stats.skewnorm(2),
    "StudentT(3, 0, 2)": stats.t(3, 0, 2),
    "Triangular(0, 2, 0.5)": stats.triang(0.25, 0, 2),
    "Truncated(Cauchy(0, 1), lower=0)": stats.halfcauchy(),
    "TruncatedNormal(0, 1, lower=-1, upper=2)": stats.truncnorm(-1, 2),
    "Uniform(-1, 3)": stats.uniform(-1, 4),
    "Wald(1, 1)": stats.wald(),
    "Weibull(2, 3)": stats.weibull_min(2, scale=3),
}


@pytest.mark.parametrize("text", DISTRIBUTIONS)
@pytest.mark.every(2)
def test_any_continuous_distribution_is_a_prior(text):
    prior, scipy, data = as_prior(text), DISTRIBUTIONS[text], np.array([0.2, 0.9, 1.3])
    np.testing.assert_allclose(prior.logpdf(data / 2), scipy.logpdf(data / 2), rtol=1e-7)
    assert (prior.geometry.lower, prior.geometry.upper) == scipy.support() and as_prior(repr(prior)) == prior
    assert stats.kstest(prior.draw(np.random.default_rng(0), 2000), scipy.cdf).pvalue > 1e-4
    best = optimize.minimize_scalar(
        lambda mu: ((data - mu) ** 2).sum() / 2 - scipy.logpdf(mu),
        bounds=scipy.ppf([1e-9, 0.999]).clip(-3, 3),
        options={"xatol": 1e-10},
    )
    assert be.Normal(text, 1).fit(data, estimators="map").map["mu"] == pytest.approx(best.x, abs=1e-6)


@pytest.mark.parametrize("text", [text for text in DISTRIBUTIONS if "Interpolated" not in text])
@pytest.mark.parametrize("kept", [(0.2, 0.7), (0.6, 1), (0.9990, 0.9995)])
def test_any_distribution_can_be_truncated(text, kept):
    scipy = DISTRIBUTIONS[text]
    lower, upper = scipy.ppf(kept)
    prior, x = as_prior(f"Truncated({text}, {lower}, {upper})"), scipy.ppf(np.linspace(*kept, 5)[1:-1])
    np.testing.assert_allclose(prior.logpdf(x), scipy.logpdf(x) - np.log(np.diff(kept)), atol=1e-6)
    assert as_prior(repr(prior)) == prior
    quantiles = (scipy.cdf(prior.draw(np.random.default_rng(0), 1000)) - kept[0]) / np.diff(kept)
    assert stats.kstest(quantiles, "uniform").pvalue > 1e-5


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(0.5, 30), st.floats(-6, 6), st.floats(0, 50))
def test_a_truncation_without_a_cdf_is_normalised_in_any_units(nu, decades, lower):
    unit, x = 10**decades, np.array([lower + 1])
    prior = as_prior(f"Truncated(HalfStudentT({nu}, {unit}), lower={lower * unit})")
    expected = stats.t(nu).logpdf(x) - stats.t(nu).logsf(lower) - np.log(unit)
    np.testing.assert_allclose(prior.logpdf(x * unit), expected, atol=1e-7)


@pytest.mark.parametrize(
    ("text", "x", "expected"),
    [
        ("Truncated(Exponential(1), lower=800)", 801, -1),
        (
            "Truncated(Gamma(0.001, 1), upper=2)",
            1,
            stats.gamma(0.001).logpdf(1) - stats.gamma(0.001).logcdf(2),
        ),
        ("Truncated(Normal(0, 1))", 1, stats.norm.logpdf(1)),
        ("Mixture([0.5, 0.5], [Normal(0, 1), Normal(0, 1)])", 60, stats.norm.logpdf(60)),
    ],
)
def test_densities_hold_at_extremes(text, x, expected):
    assert as_prior(text).logpdf(np.array([x], float)) == pytest.approx([expected], abs=1e-8)


@pytest.mark.parametrize(
    ("text", "density"),
    [
        ("Truncated(HalfStudentT(3, 1), 0.5, 4)", stats.t(3).pdf),
        ("Truncated(SkewNormal(2, 0, 1), 0.5, 4)", stats.skewnorm(2).pdf),
        (
            "Truncated(Mixture([0.5, 0.5], [Normal(0, 1), Gamma(2, 1)]), 0.5, 4)",
            lambda x: stats.norm.pdf(x) + stats.gamma(2).pdf(x),
        ),
    ],
)
@pytest.mark.thorough
def test_a_truncation_that_pymc_lacks_is_fitted_and_exported(text, density):
    def joint(mu):
        return density(mu) * stats.norm.pdf(1.5, mu) / integrate.quad(density, 0.5, 4)[0]

    fit = be.Normal(text, 1).fit([1.5], random_seed=0)
    mean = integrate.quad(lambda mu: mu * joint(mu), 0.5, 4)[0] / integrate.quad(joint, 0.5, 4)[0]
    assert fit.bayes["mu"] == pytest.approx(mean, abs=0.06)  # Four errors, at 1,500 effective draws.
    model = fit.pymc_model
    logp = model.compile_logp(jacobian=False, mode="FAST_COMPILE")({"mu_interval__": 0.0})
    assert logp == pytest.approx(np.log(joint(2.25)))
    assert 0.5 < pm.draw(model["mu"], random_seed=0, mode="FAST_COMPILE") < 4


@pytest.mark.parametrize("positive", ["LogNormal(0, 1)", "Weibull(1.5, 1)"])
def test_a_mixture_has_a_mode_outside_one_components_support(positive):
    model = be.Normal(f"Mixture([0.5, 0.5], [Normal(-1, 1), {positive}])", 1)
    assert model.fit([-2], estimators="map").map["mu"] == pytest.approx(-1.5)


VALUES = {"kappa": 1.7, "mu": 0.4, "b": 2.3, "q": 0.3, "alpha": 2.6, "beta": 1.8, "sigma": 0.3, "nu": 3.5}
VALUES |= {"lower": -0.5, "upper": 2.5, "lam": 1.4, "scale": 2.2, "tau": 3.0, "a": 1.6, "s": 0.7, "m": 0.2}
VALUES |= {"c": 0.9, "phi": 1.9}


def parametrisations(family):
    names = inspect.signature(family).parameters
    for keys in itertools.chain(*(itertools.combinations(names, size) for size in (1, 2, 3, 4))):
        with contextlib.suppress(ValueError, TypeError):
            if (distribution := family(**{key: VALUES[key] for key in keys})).is_frozen:
                yield distribution


@pytest.mark.parametrize("family", pz.distributions.all_continuous)
@pytest.mark.every(2)
@pytest.mark.thorough
def test_a_preliz_distribution_keeps_its_density(family):
    distributions = list(parametrisations(family))
    assert distributions
    for distribution in distributions:
        if hasattr(pm, family.__name__):
            x = (prior := as_prior(distribution)).draw(np.random.default_rng(1), 3)
            np.testing.assert_allclose(prior.logpdf(x), distribution.logpdf(x), atol=1e-9)
        else:
            with pytest.raises(be.ModelError, match="that PyMC has too"):
                as_prior(distribution)


def test_a_conversion_that_changes_the_density_is_refused(monkeypatch):
    monkeypatch.setattr(pz.Laplace, "logpdf", lambda self, x: stats.laplace(self.mu, 1 / self.b).logpdf(x))
    with pytest.raises(be.ModelError, match="another density"):
        be.Normal(pz.Laplace(0, 10))


def test_priors_leave_an_open_pymc_model_alone():
    with pm.Model() as model:
        truncated = be.Normal(pz.Truncated(pz.Laplace(0, 2), 0, 3))
        mixture = be.Normal(pz.Mixture([pz.Normal(0, 1), pz.Laplace(0, 2)], [1, 3]))
    assert not model.named_vars
    assert truncated == be.Normal("Truncated(Laplace(0, 2), 0, 3)")
    assert mixture == be.Normal("Mixture([0.25, 0.75], [Normal(0, 1), Laplace(0, 2)])")


LEVEL = "Interpolated([0, 1], [1, 1])"
TRUNCATIONS = "[Truncated(Laplace(0, 1), 0), Truncated(Laplace(5, 1), 1)]"
MIXTURES = (
    "[Mixture([0.5, 0.5], [Normal(0, 1), Normal(2, 1)]), Mixture([0.5, 0.5], [Normal(1, 1), Normal(2, 1)])]"
)


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: pm.Normal.dist(0, 1, shape=2), "[Normal(0, 1), Normal(0, 1)]"),
        (lambda: pm.Gamma.dist([1, 2], 3, size=2), "[Gamma(1, 3), Gamma(2, 3)]"),
        (lambda: pm.Interpolated.dist(np.r_[0, 1], np.r_[1, 1], shape=2), f"[{LEVEL}, {LEVEL}]"),
        (lambda: pm.Flat.dist(shape=2), "[Flat, Flat]"),
        (lambda: pm.Truncated.dist(pm.Laplace.dist([0, 5], 1), lower=[0, 1]), TRUNCATIONS),
        (lambda: pz.Truncated(pz.Laplace([0, 5], 1), lower=np.array([0, 1])), TRUNCATIONS),
        (lambda: "Truncated(Laplace([0, 5], 1), lower=[0, 1])", TRUNCATIONS),
        (lambda: pm.Mixture.dist([0.5, 0.5], [pm.Normal.dist([0, 1]), pm.Normal.dist(2)]), MIXTURES),
        (lambda: pm.NormalMixture.dist([0.5, 0.5], [[0, 2], [1, 2]], 1), MIXTURES),
        (lambda: "Mixture([0.5, 0.5], [Normal([0, 1], 1), Normal(2, 1)])", MIXTURES),
    ],
)
def test_a_vector_prior_keeps_its_elements(make, text):
    assert be.LinearRegression("y ~ x", coef=make()) == be.LinearRegression("y ~ x", coef=text)


@pytest.mark.thorough
def test_a_wishart_keeps_a_fractional_nu():
    scale = [[2, 0.5], [0.5, 1]]
    prior, scipy = as_prior(f"Wishart(3.7, {scale})"), stats.wishart(3.7, scale)
    assert as_prior(repr(prior)) == prior == as_prior(pz.Wishart(3.7, scale))
    assert prior.logpdf(np.eye(2)[None]) == pytest.approx([scipy.logpdf(np.eye(2))])
    assert (
        stats.kstest(prior.draw(np.random.default_rng(0), 2000)[:, 1, 1], stats.chi2(3.7).cdf).pvalue > 1e-4
    )
    fit = be.MvNormal([0, 0], prior).fit([[1, 2], [0, 1], [-1, 1]], estimators="map")
    assert as_prior(fit.pymc_model["cov"]) == prior


def test_candidates_may_be_whole_vectors_of_coefficients():
    model = be.LinearRegression("y ~ x", coef=be.OneOf([[3, 4], [1, 2]]), sigma=1)
    fit = model.fit({"x": [0, 1, 2], "y": [1.1, 2.9, 5.2]}, estimators="ml")
    assert list(fit.ml["coef"]) == [1, 2]


@pytest.mark.filterwarnings("ignore:No Bayes estimate")
@pytest.mark.thorough
def test_pymc_draws_from_default_priors():
    fit = be.NegativeBinomial().fit([0, 1, 9, 30, 2, 4], draws=10, random_seed=0)
    uncompiled = {"mode": "FAST_COMPILE"}
    drawn = pm.sample_prior_predictive(300, fit.pymc_model, random_seed=0, compile_kwargs=uncompiled)
    assert drawn["prior_predictive"]["y"].shape == (1, 300, 6)
    for name, text in fit.summary()["prior"].items():
        prior = as_prior(text.removeprefix("Flat; Bayes: ").removesuffix(" (default)"))
        logs = np.log(drawn["prior"][name].values.ravel())
        assert stats.kstest(logs, stats.norm(prior["mu"], prior["sigma"]).cdf).pvalue > 1e-4


def test_every_spelling_is_one_record():
    spellings = [
        "Gamma(2, 3)",
        "Gamma(beta=6 / 2, alpha=2)",
        pm.Gamma.dist(2, 3),
        pz.Gamma(2, 3),
        be.Gamma(2, 3),
    ]
    assert {repr(be.Poisson(spelling)) for spelling in spellings} == {"Poisson(mu=Gamma(2, 3))"}
    assert be.Categorical(pz.Dirichlet([1, 2])) == be.Categorical(pm.Dirichlet.dist([1, 2]))
    assert as_prior(pz.MvNormal([0, 0], np.diag([1e12, 1]))) == as_prior(
        "MvNormal([0, 0], [[1e12, 0], [0, 1]])"
    )
    assert as_prior(pm.LogitNormal.dist(0, 1)) == as_prior("LogitNormal(0, 1)")
    assert as_prior(pm.Truncated.dist(pm.Gamma.dist(2, 3), lower=1)) == as_prior(
        "Truncated(Gamma(2, 3), lower=1)"
    )
    assert parse_model("Normal(mu=Normal(0, 10), sigma=2)") == be.Normal("Normal(0, 10)", 2)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: be.Normal(sigma="Normal(0, 1)"), "HalfNormal"),
        (lambda: be.Bernoulli(p="Gamma(2, 1)"), "Beta"),
        (lambda: be.Bernoulli(p=1.5), "between 0 and 1"),
        (lambda: be.Normal(sigma=0), "positive"),
        (lambda: be.Normal(mu=[1, 2]), "real number"),
        (lambda: be.Normal(sd=1), "sigma"),
        (lambda: be.Normal(mu="Nromal(0, 1)"), "Did you mean 'Normal'"),
        (lambda: be.Normal(mu="Normal(0, -1)"), "sigma > 0"),
        (lambda: be.Normal(mu="Normal(0, sd=1)"), "sigma"),
        (lambda: be.Normal(mu=pm.Poisson.dist(2)), "continuous"),
        (lambda: be.Normal(mu=pm.Normal.dist(pm.Normal.dist(), 1)), "from_pymc"),
        (lambda: be.Normal(mu=pm.Normal.dist(shape=(2, 2))), "batch"),
        (lambda: be.MvNormal(mu=pm.MvNormal.dist([0, 0], np.eye(2), size=3)), "must be|batch"),
        (lambda: be.Normal(mu=pz.Censored(pz.Normal(0, 1), 0, 1)), "cannot be a prior"),
        (lambda: be.Normal(mu="Mixture([0.5, 0.6], Normal([0, 1], 1))"), "summing to 1"),
        (lambda: be.Normal(mu="Truncated(Gamma(2, 1), upper=-1)"), "lower end"),
        (lambda: be.MvNormal(cov="Wishart(3, [[1, 5], [0, 1]])"), "symmetric"),
        (lambda: be.Normal(mu=stats.norm()), "not a prior"),
        (lambda: be.Normal(sigma=1, variance=1), "only one"),
        (lambda: be.Normal(mu=0, prior=be.NormalInverseGamma(0, 1, 2, 2)), "both parameters"),
        (lambda: be.MvNormal(cov=[[1, 2], [2, 1]]), "positive definite"),
        (lambda: be.Categorical(p=[0.5, 0.6]), "sum to 1"),
        (lambda: be.Categorical("Dirichlet([1, 1, 1])").fit(["a", "b"]), "shape"),
        (lambda: be.OneOf([1, 2], probs=[0.5, 0.6]), "summing to 1"),
        (lambda: be.Normal(0, 1).fit([1]), "known"),
        (lambda: be.Normal().fit([1, 2], estimators=["mle"]), "'ml'"),
        (lambda: be.Normal().fit(range(9), draws=10**9), "limit"),
        (lambda: parse_model("Normal(mu=" + "[" * 150 + "]" * 150 + ")"), "nested"),
        (lambda: parse_model("Normal(mu=" + "1" * 200_000 + ")"), "limit"),
        (lambda: be.LinearRegression("y ~ " + "*".join("abcdefghijklmnopqrstuvwx")), "limit"),
        (lambda: be.LinearRegression("y ~ (a + b + c + d + e)**30"), "limit"),
        (lambda: be.LinearRegression("y ~ poly(x, 1000000)"), "degree"),
        (lambda: be.LinearRegression("y ~ I(x + 9**9**9)"), "not allowed"),
    ],
)
def test_a_bad_model_says_what_would_do(make, message):
    with pytest.raises(be.ModelError, match=message):
        make()


@pytest.mark.parametrize(
    "code",
    [
        "open('{}', 'w')",
        "x.to_csv('{}')",
        "np.save('{}', x)",
        "I([open('{}', 'w') for _ in x])",
        "C(x, open('{}', 'w'))",
    ],
)
def test_text_is_never_run(code, tmp_path):
    code = code.format(tmp_path / "made")
    makers = [
        lambda: be.Normal(code),
        lambda: be.LinearRegression(f"y ~ {code}"),
        lambda: be.LinearRegression(f"y ~ {{{code}}}"),
        lambda: be.LinearRegression(f"{code} ~ x"),
        lambda: be.NonlinearRegression(f"y ~ a * {code}", start={"a": 1}),
    ]
    for make in makers:
        with pytest.raises(be.ModelError):
            make().fit({"x": [1, 2, 3.0], "y": [1, 3, 2.0]})
    assert not list(tmp_path.iterdir())


NAMES = """Normal Beta Gamma Uniform OneOf Dirichlet MvNormal Mixture Truncated Binomial Categorical InverseWishart
Flat Pareto LinearRegression NonlinearRegression Interpolated NormalInverseGamma Wishart MvStudentT"""
KEYS = [
    "",
    "",
    "",
    "mu=",
    "sigma=",
    "p=",
    "lower=",
    "prior=",
    "coef=",
    "start=",
    "bounds=",
    "categories=",
    "nu=",
]
ATOMS = st.sampled_from(
    [
        "0",
        "1",
        "-1",
        "0.5",
        "2",
        "1e400",
        "inf",
        "1/0",
        "None",
        "'a'",
        "'y ~ x'",
        "[]",
        "{}",
        "{'x': 1}",
        "x",
        "9**9**9",
        "Flat",
    ]
)
TEXTS = st.recursive(
    ATOMS,
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.builds(
            lambda name, args: f"{name}({', '.join(key + value for key, value in sorted(args))})",
            st.sampled_from(NAMES.split()),
            st.lists(st.tuples(st.sampled_from(KEYS), inner), max_size=3),
        )
    ),
    max_leaves=8,
)
PIECES = "x z y 1 0 2 + - * : ** / ( ) ` { } ~ | , . ' [ ] = I( C( log( poly( np. exec( __import__ lambda"


@settings(max_examples=400, deadline=None, derandomize=True)
@given(TEXTS | st.text(max_size=20))
def test_model_text_gives_a_model_or_a_model_error(text):
    for whole in (text, f"Normal({text})", f"MvNormal(cov={text})"):
        with contextlib.suppress(be.ModelError):
            model = parse_model(whole)
            assert parse_model(repr(model)) == model


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES.split()), max_size=7).map(" ".join))
def test_a_formula_gives_a_model_or_a_model_error(text):
    for make in (be.LinearRegression, lambda formula: be.NonlinearRegression(formula, start={"z": 1})):
        with contextlib.suppress(be.ModelError):
            assert all(name in text for name in make(f"y ~ {text}").inputs)
