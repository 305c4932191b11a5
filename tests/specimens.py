"""For each family: SciPy's version of its density, true values, proper priors and data drawn by SciPy."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import bayesest as be

X = np.linspace(0, 2, 40)
PRIORS = {
    "Normal(1, 2)": stats.norm(1, 2),
    "Normal(4, 2)": stats.norm(4, 2),
    "Normal(0.1, 0.2)": stats.norm(0.1, 0.2),
    "Gamma(3, 1)": stats.gamma(3),
    "Gamma(6, 1)": stats.gamma(6),
    "LogNormal(0.5, 0.7)": stats.lognorm(0.7, scale=np.exp(0.5)),
    "Triangular(0, 1, 0.4)": stats.triang(0.4),
    "Beta(2, 3)": stats.beta(2, 3),
    "VonMises(0, 1)": stats.vonmises(1),
}
REAL, SHAPE, SCALE, UNIT = "Normal(1, 2)", "Gamma(3, 1)", "LogNormal(0.5, 0.7)", "Triangular(0, 1, 0.4)"
TAIL = "Normal(0.1, 0.2)"


@dataclass(frozen=True)
class Specimen:
    scipy: Callable
    """From the scalars in the summary's order to a frozen SciPy distribution."""
    truth: tuple
    priors: dict
    options: dict = field(default_factory=dict)
    powers: tuple | None = None
    """How each scalar scales with the data's units, if the data have units."""
    jumps: tuple = ()
    """The scalars whose ML estimate is an end of the data, beyond which the likelihood is 0."""
    smooth: bool = True
    """Whether gradients alone lead to its modes, past no corner and no end of the support."""
    common: bool = True
    """If not, the contract is checked only with --thorough, since each family takes seconds to compile."""

    def model(self, name, priors=False, **changes):
        return getattr(be, name)(**self.options, **(self.priors if priors else {}) | changes)

    def data(self, seed=0):
        rng = np.random.default_rng(seed)
        return self.wrap(self.scipy(*self.truth).rvs(size=len(X), random_state=rng))

    def wrap(self, y):
        return pd.DataFrame({"x": X, "y": y}) if "formula" in self.options else y

    def pointwise(self, data, *scalars):
        frozen = self.scipy(*scalars)
        y = data["y"].to_numpy() if "formula" in self.options else data
        with np.errstate(all="ignore"):
            return (frozen.logpmf if hasattr(frozen, "logpmf") else frozen.logpdf)(y)

    def loglik(self, data, scalars):
        """At points whose last axis runs over the scalars."""
        scalars = np.moveaxis(np.asarray(scalars, float), -1, 0)[..., None]
        return np.nan_to_num(self.pointwise(data, *scalars).sum(-1), nan=-np.inf, neginf=-np.inf)

    def logpost(self, data, scalars, prior_texts):
        priors = [
            PRIORS[text].logpdf(np.asarray(scalars)[..., i])
            for i, text in enumerate(prior_texts)
            if text != "Flat"
        ]
        return self.loglik(data, scalars) + sum(priors)


def maximise(function, start):
    """A derivative-free search, restarted, which shares nothing with the code under test."""
    for _ in range(2):
        options = {"xatol": 1e-10, "fatol": 1e-13, "maxfev": 1500}
        start = optimize.minimize(lambda x: -function(x), start, method="Nelder-Mead", options=options).x
    return start


class WithZeros:
    """One of SciPy's distributions with probability psi, and otherwise 0."""

    def __init__(self, psi, plain):
        self.psi, self.plain = np.where((psi >= 0) & (psi <= 1), psi, np.nan), plain

    def logpdf(self, y):
        mass = self.plain.pmf(y) if hasattr(self.plain, "pmf") else np.where(y > 0, self.plain.pdf(y), 0)
        return np.log(self.psi * mass + (1 - self.psi) * (y == 0))

    def cdf(self, y):
        return self.psi * self.plain.cdf(y) + (1 - self.psi) * (y >= 0)

    def ppf(self, q):
        return np.where(q > 1 - self.psi, self.plain.ppf(1 - (1 - q) / self.psi), 0)

    def sf(self, y):
        return 1 - self.cdf(y)

    def median(self):
        return self.ppf(0.5)

    def mean(self):
        return self.psi * self.plain.mean()

    def std(self):
        return np.sqrt(self.psi * self.plain.moment(2) - self.mean() ** 2)

    def rvs(self, size, random_state):
        return self.plain.rvs(size=size, random_state=random_state) * (random_state.random(size) < self.psi)


class CutVonMises:
    """SciPy's, with the CDF taken from -pi and not from half a turn before `mu`."""

    def __init__(self, mu, kappa):
        self.centred, self.std = stats.vonmises(kappa, mu), lambda: stats.vonmises_line(kappa).std()

    def __getattr__(self, name):
        return getattr(self.centred, name)

    def cdf(self, y):
        return self.centred.cdf(np.clip(y, -np.pi, np.pi)) - self.centred.cdf(-np.pi)

    def sf(self, y):
        return 1 - self.cdf(y)


def regression(formula="y ~ x", **options):
    return {"formula": formula, **options}


SCALAR = {
    "Bernoulli": Specimen(stats.bernoulli, (0.3,), {"p": UNIT}),
    "Binomial": Specimen(lambda p: stats.binom(7, p), (0.3,), {"p": "Beta(2, 3)"}, {"n": 7}),
    "Geometric": Specimen(stats.geom, (0.3,), {"p": UNIT}, common=False),
    "Poisson": Specimen(stats.poisson, (2.5,), {"mu": SCALE}),
    "NegativeBinomial": Specimen(
        lambda mu, a: stats.nbinom(a, a / (a + mu)),
        (5, 1.5),
        {"mu": "Gamma(6, 1)", "alpha": SCALE},
        common=False,
    ),
    "ZeroInflatedPoisson": Specimen(
        lambda psi, mu: WithZeros(psi, stats.poisson(mu)), (0.7, 3), {"psi": UNIT, "mu": SCALE}, common=False
    ),
    "ZeroInflatedNegativeBinomial": Specimen(
        lambda psi, mu, a: WithZeros(psi, stats.nbinom(a, a / (a + mu))),
        (0.7, 9, 3),
        {"psi": UNIT, "mu": "Gamma(6, 1)", "alpha": SHAPE},
        common=False,
    ),
    "HurdleGamma": Specimen(
        lambda psi, a, b: WithZeros(psi, stats.gamma(a, scale=1 / b)),
        (0.7, 3, 1.5),
        {"psi": UNIT, "alpha": SHAPE, "beta": SCALE},
        powers=(0, 0, -1),
        common=False,
    ),
    "BetaBinomial": Specimen(
        lambda a, b: stats.betabinom(12, a, b),
        (2, 1.5),
        {"alpha": SHAPE, "beta": SCALE},
        {"n": 12},
        common=False,
    ),
    "Exponential": Specimen(lambda lam: stats.expon(scale=1 / lam), (1.5,), {"lam": SHAPE}, powers=(-1,)),
    "Gamma": Specimen(
        lambda a, b: stats.gamma(a, scale=1 / b), (3, 1.5), {"alpha": SHAPE, "beta": SCALE}, powers=(0, -1)
    ),
    "Weibull": Specimen(
        lambda a, b: stats.weibull_min(a, scale=b), (2, 1.5), {"alpha": SHAPE, "beta": SCALE}, powers=(0, 1)
    ),
    "Normal": Specimen(stats.norm, (1, 1.5), {"mu": REAL, "sigma": SCALE}, powers=(1, 1)),
    "LogNormal": Specimen(
        lambda mu, s: stats.lognorm(s, scale=np.exp(mu)), (1, 0.8), {"mu": REAL, "sigma": SCALE}, common=False
    ),
    "Beta": Specimen(stats.beta, (3, 1.5), {"alpha": SHAPE, "beta": SCALE}, common=False),
    "StudentT": Specimen(
        lambda nu, mu, sigma: stats.t(nu, mu, sigma),
        (2, 1, 1.5),
        {"nu": "Gamma(6, 1)", "mu": REAL, "sigma": SCALE},
        powers=(0, 1, 1),
        common=False,
    ),
    "Uniform": Specimen(
        lambda a, b: stats.uniform(a, b - a),
        (1, 4),
        {"lower": REAL, "upper": "Normal(4, 2)"},
        jumps=(0, 1),
        smooth=False,
        powers=(1, 1),
    ),
    "Cauchy": Specimen(stats.cauchy, (1, 1.5), {"alpha": REAL, "beta": SCALE}, powers=(1, 1), common=False),
    "Laplace": Specimen(
        stats.laplace, (1, 1.5), {"mu": REAL, "b": SCALE}, smooth=False, powers=(1, 1), common=False
    ),
    "Logistic": Specimen(stats.logistic, (1, 1.5), {"mu": REAL, "s": SCALE}, powers=(1, 1), common=False),
    "Gumbel": Specimen(stats.gumbel_r, (1, 1.5), {"mu": REAL, "beta": SCALE}, powers=(1, 1), common=False),
    "LogLogistic": Specimen(
        lambda a, b: stats.fisk(a, scale=b),
        (4, 1.5),
        {"alpha": SHAPE, "beta": SCALE},
        powers=(0, 1),
        common=False,
    ),
    "Pareto": Specimen(
        lambda a, m: stats.pareto(a, scale=m),
        (3, 1.5),
        {"alpha": SHAPE, "m": SCALE},
        jumps=(1,),
        smooth=False,
        powers=(0, 1),
        common=False,
    ),
    "GenExtreme": Specimen(
        lambda mu, sigma, xi: stats.genextreme(-xi, mu, sigma),
        (1, 1.5, 0.2),
        {"mu": REAL, "sigma": SCALE, "xi": TAIL},
        smooth=False,
        powers=(1, 1, 0),
        common=False,
    ),
    "GenPareto": Specimen(
        lambda mu, sigma, xi: stats.genpareto(xi, mu, sigma),
        (1, 1.5, 0.2),
        {"mu": REAL, "sigma": SCALE, "xi": TAIL},
        jumps=(0,),
        smooth=False,
        powers=(1, 1, 0),
        common=False,
    ),
    "HalfNormal": Specimen(
        lambda s: stats.halfnorm(scale=s), (1.5,), {"sigma": SCALE}, powers=(1,), common=False
    ),
    "InverseGamma": Specimen(
        lambda a, b: stats.invgamma(a, scale=b),
        (4, 1.5),
        {"alpha": SHAPE, "beta": SCALE},
        powers=(0, 1),
        common=False,
    ),
    "Wald": Specimen(
        lambda mu, lam: stats.invgauss(mu / lam, scale=lam),
        (1.5, 3),
        {"mu": SCALE, "lam": SHAPE},
        powers=(1, 1),
        common=False,
    ),
    "SkewNormal": Specimen(
        lambda mu, s, a: stats.skewnorm(a, mu, s),
        (1, 1.5, -2),
        {"mu": REAL, "sigma": SCALE, "alpha": REAL},
        powers=(1, 1, 0),
        common=False,
    ),
    "VonMises": Specimen(CutVonMises, (1, 2), {"mu": "VonMises(0, 1)", "kappa": SHAPE}, common=False),
    "LinearRegression": Specimen(
        lambda a, b, s: stats.norm(a + b * X, s),
        (1, 2, 1.5),
        {"coef": {"Intercept": REAL, "x": REAL}, "sigma": SCALE},
        regression(),
        (1, 1, 1),
    ),
    "LogisticRegression": Specimen(
        lambda a, b: stats.bernoulli(special.expit(a + b * X)),
        (-1, 1.5),
        {"coef": {"Intercept": REAL, "x": REAL}},
        regression(),
    ),
    "PoissonRegression": Specimen(
        lambda a, b: stats.poisson(np.exp(a + b * X)),
        (0.5, 0.7),
        {"coef": {"Intercept": REAL, "x": REAL}},
        regression(),
        common=False,
    ),
    "NonlinearRegression": Specimen(
        lambda a, k, s: stats.norm(a * np.exp(-k * X), s),
        (6, 1.5, 0.5),
        {"coef": {"a": "Normal(4, 2)", "k": SCALE}, "sigma": SCALE},
        regression("y ~ a * exp(-k * x)", start={"a": 1, "k": 1}),
        (1, 0, 1),
        common=False,
    ),
}

SHARES, COV = np.array([0.2, 0.3, 0.5]), np.array([[2, 0.6], [0.6, 1]])
VECTOR = {
    "Categorical": Specimen(
        lambda *p: stats.rv_discrete(values=(range(3), p)), (*SHARES,), {"p": "Dirichlet([2, 3, 4])"}
    ),
    "Multinomial": Specimen(
        lambda *p: stats.multinomial(6, p), (*SHARES,), {"p": "Dirichlet([2, 3, 4])"}, common=False
    ),
    "OrderedLogistic": Specimen(
        lambda *c: stats.rv_discrete(values=(range(3), np.diff(np.r_[0, special.expit(c), 1]))),
        (-1, 0.5),
        {"cutpoints": REAL},
        {"categories": [0, 1, 2]},
        common=False,
    ),
    "MvNormal": Specimen(
        lambda *v: stats.multivariate_normal(v[:2], np.reshape(v[2:], (2, 2))),
        (1, -1, *COV.ravel()),
        {"prior": "NormalInverseWishart([0, 0], 2, 6, [[3, 1], [1, 2]])"},
        powers=(1, 1, 2, 2, 2, 2),
    ),
}
"""Quadrature does not reach these, so test_conjugate.py holds them to their closed forms."""

SPECIMENS = SCALAR | VECTOR

Z = 4.5
"""Monte Carlo errors allowed: a false alarm in about one comparison of 150,000."""


def for_each(names):
    """Run a test for each of these families."""
    rare = [name for name, specimen in SPECIMENS.items() if not specimen.common]
    cases = [pytest.param(name, marks=[pytest.mark.thorough] * (name in rare)) for name in names]
    return pytest.mark.parametrize("name", cases)


def draws_of(fit):
    """The posterior draws, with a column per row of the summary."""
    posterior = fit.idata.posterior
    count = posterior.sizes["chain"] * posterior.sizes["draw"]
    return np.hstack([posterior[name].values.reshape(count, -1) for name in fit.ml])


def fit_lacking(lacking, model, data, **options):
    """Fit, and check that exactly these estimators are NaN, with reasons and one warning."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = model.fit(data, random_seed=1, progressbar=False, **options)
        table = fit.summary()
    assert set(fit.problems) - {"ml_limits"} == set(lacking.split())
    assert [w.category for w in caught] == [be.EstimateWarning] * bool(lacking)
    for name in options.get("estimators", ("ml", "map", "bayes")):
        absent = table[name].isna()
        assert (
            (absent.any() if name == "bayes" else absent.all())
            if name in lacking.split()
            else not absent.any()
        )
    return fit
