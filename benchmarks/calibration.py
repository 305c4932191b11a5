"""Simulation-based calibration of the posterior draws, under proper priors: for every family, for each
kind of censoring and truncation, for formulas, and for group effects in five groups.

    python benchmarks/calibration.py [--reps 300] [CASE ...]

Parameters are drawn from the prior, and data from the model. If the posterior is right, the true
value's rank among the draws of `fit` is uniform (Talts and others, 2018). The exit status is 1 if
any Kolmogorov-Smirnov test rejects that, at 1% over all of them.
"""

import argparse
import sys
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

from bayesest.builder.observation import arguments, simulate
from bayesest.builder.prior_draws import draw_parameters
from bayesest.core.variables import scalar_names
from bayesest.models.text import families, parse_model

N = 12
DESIGN = pd.DataFrame({"x": np.linspace(0, 2, N), "g": np.arange(N) % 5, "h": np.arange(N) % 3})
MODELS = [
    "Bernoulli(p=Beta(2, 3))",
    "Binomial(n=5, p=LogitNormal(0, 1))",
    "Categorical(p=Dirichlet([1, 2, 3]), categories=[0, 1, 2])",
    "Multinomial(p=Dirichlet([1, 2, 3]))",
    "Geometric(p=Beta(3, 3))",
    "Poisson(mu=Gamma(3, 1))",
    "NegativeBinomial(mu=Gamma(6, 1), alpha=LogNormal(1, 0.5))",
    "Normal(mu=StudentT(4, 0, 1), sigma=HalfNormal(2))",
    "MvNormal(prior=NormalInverseWishart([0, 0], 1, 6, [[2, 1], [1, 2]]))",
    "LogNormal(prior=NormalInverseGamma(0, 1, 3, 2))",
    "Exponential(lam=Gamma(2, 2))",
    "Gamma(alpha=LogNormal(1, 0.5), beta=Gamma(3, 2))",
    "Weibull(alpha=LogNormal(0.5, 0.4), beta=Gamma(3, 1))",
    "Beta(alpha=LogNormal(1, 0.3), beta=LogNormal(1, 0.3))",
    "StudentT(nu=Gamma(2, 0.1), mu=Normal(0, 1), sigma=Gamma(3, 2))",
    "Uniform(lower=Normal(0, 1), upper=Normal(4, 1))",
    "Cauchy(alpha=Normal(0, 1), beta=Gamma(4, 3))",
    "Laplace(mu=Normal(0, 1), b=Gamma(4, 3))",
    "Logistic(mu=Normal(0, 1), s=Gamma(4, 3))",
    "Gumbel(mu=Normal(0, 1), beta=Gamma(4, 3))",
    "GenExtreme(mu=Normal(0, 1), sigma=Gamma(6, 5), xi=Normal(0.1, 0.15))",
    "GenPareto(mu=0, sigma=Gamma(6, 5), xi=Normal(0.1, 0.15))",
    "Pareto(alpha=Gamma(8, 3), m=Gamma(6, 20))",
    "LogLogistic(alpha=LogNormal(1, 0.4), beta=Gamma(3, 1))",
    "Wald(mu=Gamma(6, 3), lam=Gamma(4, 1))",
    "InverseGamma(alpha=LogNormal(1, 0.4), beta=Gamma(3, 1))",
    "HalfNormal(sigma=Gamma(3, 2))",
    "SkewNormal(mu=Normal(0, 1), sigma=Gamma(6, 4), alpha=Normal(1, 2))",
    "VonMises(mu=TruncatedNormal(0, 0.5, lower=-2, upper=2), kappa=Gamma(6, 2))",
    "BetaBinomial(alpha=LogNormal(1, 0.4), beta=LogNormal(1, 0.4), n=10)",
    "ZeroInflatedPoisson(psi=Beta(4, 2), mu=Gamma(6, 2))",
    "ZeroInflatedNegativeBinomial(psi=Beta(4, 2), mu=Gamma(6, 1), alpha=LogNormal(1, 0.5))",
    "HurdleGamma(psi=Beta(4, 2), alpha=LogNormal(1, 0.4), beta=Gamma(3, 2))",
    "OrderedLogistic(cutpoints=Normal(0, 1.5), categories=[0, 1, 2, 3])",
    "LinearRegression('y ~ x', coef={'Intercept': Normal(0, 2), 'x': Laplace(0, 1)}, sigma=Gamma(3, 2))",
    "LogisticRegression('y ~ x', coef={'Intercept': Normal(0, 1.5), 'x': Normal(0, 1.5)})",
    "PoissonRegression('y ~ x', coef={'Intercept': Normal(1, 0.5), 'x': Normal(0, 0.5)})",
    "NonlinearRegression('y ~ a * exp(-k * x)', start={'a': 1, 'k': 1},"
    " coef={'a': Normal(5, 1), 'k': LogNormal(0, 0.4)}, sigma=Gamma(5, 10))",
]
LINE = "coef={'Intercept': Normal(1, 0.5), 'x': Normal(0, 0.5)}"
WEIBULL = "Weibull(alpha=LogNormal(0.5, 0.3), beta=Gamma(12, 4))"
TIMES = np.linspace(1.5, 5, N)
ENTRY = TIMES / 4
SPARE = 200
"""Truncated rows are the first of this many candidates that fall within their ends."""


def right(y):
    return {"data": np.minimum(y, TIMES), "censored": y > TIMES}


def left(y):
    return {"data": np.maximum(y, TIMES / 2), "left_censored": y < TIMES / 2}


def inspected(y):
    return {"data": y, "interval": (np.minimum(np.floor(y), 4), np.where(y < 4, np.floor(y) + 1, np.inf))}


def exact(y):
    return {"data": y}


OTHERS = {
    "right censored": (WEIBULL, right, None),
    "left censored": ("LogNormal(mu=Normal(1, 0.5), sigma=Gamma(6, 8))", left, None),
    "interval censored": (WEIBULL, inspected, None),
    "late entry": (WEIBULL, right, (ENTRY, np.inf)),
    "right truncated": ("Gamma(alpha=LogNormal(1, 0.2), beta=Gamma(12, 10))", exact, (-np.inf, 2 + TIMES)),
    "doubly truncated": ("Normal(mu=Normal(0, 0.5), sigma=Gamma(8, 6))", exact, (-1, 2)),
    "zero truncated": ("Poisson(mu=Gamma(6, 3))", exact, (1, np.inf)),
    "censored counts": (
        "Poisson(mu=Gamma(6, 2))",
        lambda y: {"data": y.clip(max=4), "censored": y >= 4},
        None,
    ),
    "Weibull formula": (f"Weibull('y ~ x', {LINE}, alpha=LogNormal(0.5, 0.3))", right, None),
    "NegativeBinomial formula": (f"NegativeBinomial('y ~ x', {LINE}, alpha=LogNormal(1, 0.5))", exact, None),
    "Gamma formula": (f"Gamma('y ~ x', {LINE}, alpha=LogNormal(1, 0.5))", exact, None),
    "ordinal formula": (
        "OrderedLogistic('y ~ x', coef=Normal(0, 1), cutpoints=Normal(0, 1.5), categories=[0, 1, 2, 3])",
        exact,
        None,
    ),
    "varying spread": (f"Normal('y ~ x', {LINE}, sigma=Linear('~ x', {LINE}))", exact, None),
    "Normal slopes": (
        f"Normal('y ~ x + (1 + x | g)', {LINE}, sd=HalfNormal(1), corr=LKJ(2), sigma=Gamma(4, 8))",
        exact,
        None,
    ),
    "Binomial intercepts": (f"Binomial('y ~ x + (1 | g)', {LINE}, sd=HalfNormal(1.5), n=5)", exact, None),
    "Poisson intercepts": (f"Poisson('y ~ x + (1 | g)', {LINE}, sd=HalfNormal(1))", exact, None),
    "Poisson crossed": (f"Poisson('y ~ x + (1 | g) + (1 | h)', {LINE}, sd=HalfNormal(0.7))", exact, None),
}
"""Each one's model, how its values are seen, and the ends of any truncation."""


def simulated(model, truth, template, reps, window, rng):
    args = arguments(model, truth, template.given)
    if window is None:
        return simulate(model, args, (reps, N), rng)
    candidates = simulate(model, args, (reps, SPARE * N), rng).reshape(reps, SPARE, N)
    inside = (candidates >= window[0]) & (candidates <= window[1])
    assert inside.any(1).all()
    return np.take_along_axis(candidates, inside.argmax(1)[:, None], 1)[:, 0]


def ranks(model, observe, window, reps, rng):
    """The truth's rank in each replicate, spread evenly within ties. NaN where the fit gave no draws."""
    template = model.template(N, {}, DESIGN if model.conditional else None)
    problem = model.problem(replace(template, y=template.y + 0.5))
    truth = draw_parameters(problem, rng, reps)
    truth = problem.with_effects(truth, reps, rng)
    samples = simulated(model, truth, template, reps, window, rng)
    effects = problem.latent.variables if problem.latent else []
    names = scalar_names([*problem.variables, *effects])
    packed = np.hstack([problem.pack(truth, (reps,)), *(truth[v.name].reshape(reps, -1) for v in effects)])
    found = np.full(packed.shape, np.nan)
    for row, y, true in zip(found, samples, packed, strict=True):
        options = observe(y) | {"truncated": window}
        data = DESIGN.assign(y=options.pop("data")) if model.conditional else options.pop("data")
        fit = model.fit(data, **options, estimators="bayes", draws=250, random_seed=rng, progressbar=False)
        if "posterior" in fit.idata.children:
            draws = np.hstack([x.values.reshape(1000, -1) for x in fit.idata.posterior.data_vars.values()])
            row[:] = ((draws < true).sum(0) + rng.random(len(true))) / 1001
    return pd.DataFrame(found, columns=names)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reps", type=int, default=300)
    parser.add_argument("names", nargs="*", metavar="CASE")
    options = parser.parse_args()
    cases = {text.partition("(")[0]: (text, exact, None) for text in MODELS}
    assert cases.keys() >= families().keys(), "every family needs a model here"
    p_values = []
    for name, (text, observe, window) in (cases | OTHERS).items():
        if name in options.names or not options.names:
            rng = np.random.default_rng(list(name.encode()))
            with warnings.catch_warnings(action="ignore"):
                table = ranks(parse_model(text), observe, window, options.reps, rng)
            found = [stats.kstest(column, "uniform").pvalue for _, column in table.dropna().items()]
            lacking = table.iloc[:, 0].isna().sum()
            print(
                f"{name:28} smallest p {min(found):.3f} of {len(found)}, {lacking} without draws", flush=True
            )
            p_values += found
    overall = min(1, min(p_values) * len(p_values))
    print(f"Over {len(p_values)} tests, Bonferroni p = {overall:.2f}")
    return int(overall < 0.01)


if __name__ == "__main__":
    sys.exit(main())
