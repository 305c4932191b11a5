"""Ten ordinary PyMC models of different kinds. Each fills in a model, with flat priors if it is told to."""

import numpy as np
import pymc as pm
from scipy import special

rng = np.random.default_rng(10)
N = 200
x, group = rng.normal(size=(N, 3)), rng.integers(12, size=N)
eta, noise = 0.5 + x @ [0.5, -0.3, 0.2], rng.normal(size=N)
lifetimes, counts = np.exp(eta) * rng.weibull(1.5, N), rng.poisson(np.exp(eta))
hits, levels = rng.binomial(1, special.expit(eta)), np.digitize(eta + rng.logistic(size=N), [0, 1])
outliers, effects = rng.standard_t(3, N), rng.normal(size=12)


def real(flat, name, **shape):
    return pm.Flat(name, **shape) if flat else pm.Normal(name, 0, 5, **shape)


def positive(flat, name):
    return pm.HalfFlat(name) if flat else pm.HalfNormal(name, 5)


def line(flat):
    return real(flat, "a") + x @ real(flat, "b", shape=3)


def gamma(flat):
    pm.Gamma("y", positive(flat, "alpha"), positive(flat, "beta"), observed=lifetimes)


def linear(flat):
    pm.Normal("y", line(flat), positive(flat, "sigma"), observed=eta + noise)


def logistic(flat):
    pm.Bernoulli("y", logit_p=line(flat), observed=hits)


def poisson(flat):
    pm.Poisson("y", pm.math.exp(line(flat)), observed=counts)


def robust(flat):
    pm.StudentT("y", 3, mu=line(flat), sigma=positive(flat, "sigma"), observed=eta + outliers)


def censored(flat):
    lifetime = pm.Weibull.dist(positive(flat, "alpha"), positive(flat, "beta"))
    pm.Censored("y", lifetime, lower=None, upper=3, observed=lifetimes.clip(max=3))


def decay(flat):
    t = np.linspace(0, 3, N)
    curve = real(flat, "a") * pm.math.exp(-positive(flat, "k") * t)
    pm.Normal("y", curve, positive(flat, "sigma"), observed=4 * np.exp(-t) + noise / 4)


def zero_inflated(flat):
    psi = pm.Beta("psi", *[1 if flat else 2] * 2)
    pm.ZeroInflatedPoisson("y", psi, positive(flat, "mu"), observed=counts * hits)


def categorical(flat):
    pm.Categorical("y", pm.Dirichlet("p", np.full(3, 1 if flat else 2)), observed=levels)


def hierarchy(flat):
    level = real(flat, "mu") + positive(flat, "tau") * pm.Normal("z", shape=12)
    pm.Normal("y", level[group], positive(flat, "sigma"), observed=effects[group] + noise)


MODELS = (gamma, linear, logistic, poisson, robust, censored, decay, zero_inflated, categorical, hierarchy)
