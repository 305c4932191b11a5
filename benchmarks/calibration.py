"""Simulation-based calibration of the posterior draws, for every family with proper priors.

    python benchmarks/calibration.py [--reps 300] [FAMILY ...]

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
from bayesest.models.text import families, parse_model

N = 12
DESIGN = pd.DataFrame({"x": np.linspace(0, 2, N)})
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
    "LinearRegression('y ~ x', coef={'Intercept': Normal(0, 2), 'x': Laplace(0, 1)}, sigma=Gamma(3, 2))",
    "LogisticRegression('y ~ x', coef={'Intercept': Normal(0, 1.5), 'x': Normal(0, 1.5)})",
    "PoissonRegression('y ~ x', coef={'Intercept': Normal(1, 0.5), 'x': Normal(0, 0.5)})",
    "NonlinearRegression('y ~ a * exp(-k * x)', start={'a': 1, 'k': 1},"
    " coef={'a': Normal(5, 1), 'k': LogNormal(0, 0.4)}, sigma=Gamma(5, 10))",
]


def ranks(model, reps, rng):
    """The truth's rank in each replicate, spread evenly within ties. NaN where the fit gave no draws."""
    template = model.template(N, {}, DESIGN if model.conditional else None)
    problem = model.problem(replace(template, y=template.y + 0.5))
    truth = draw_parameters(problem, rng, reps)
    samples = simulate(model, arguments(model, truth, template.given), (reps, N), rng)
    found = np.full((reps, problem.width), np.nan)
    for row, y, true in zip(found, samples, problem.pack(truth, (reps,)), strict=True):
        fit = model.fit(
            DESIGN.assign(y=y) if model.conditional else y, estimators="bayes", draws=250, random_seed=rng
        )
        if not fit.problems:
            draws = np.hstack([fit.idata.posterior[name].values.reshape(1000, -1) for name in fit.bayes])
            row[:] = ((draws < true).sum(0) + rng.random(len(true))) / 1001
    return pd.DataFrame(found, columns=problem.scalar_names())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reps", type=int, default=300)
    parser.add_argument("names", nargs="*", metavar="FAMILY")
    options = parser.parse_args()
    models = {type(model).__name__: model for model in map(parse_model, MODELS)}
    assert models.keys() == families().keys(), "every family needs a model here"
    p_values = []
    for seed, (name, model) in enumerate(models.items()):
        if name in (options.names or models):
            with warnings.catch_warnings(action="ignore"):
                table = ranks(model, options.reps, np.random.default_rng(seed))
            found = [stats.kstest(column, "uniform").pvalue for _, column in table.dropna().items()]
            print(
                f"{name:20} smallest p {min(found):.3f} of {len(found)}, {table.iloc[:, 0].isna().sum()} without draws",
                flush=True,
            )
            p_values += found
    overall = min(1, min(p_values) * len(p_values))
    print(f"Over {len(p_values)} tests, Bonferroni p = {overall:.2f}")
    return int(overall < 0.01)


if __name__ == "__main__":
    sys.exit(main())
