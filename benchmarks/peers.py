"""What users would do without bayesest."""

import arviz as az
import numpy as np
import nutpie
import pymc as pm
import statsmodels.api as sm
from scipy import stats


def recipe(build, draws=1000):
    """Two find_MAP calls, pm.sample with nutpie, and az.summary. `build(flat)` fills in a model."""
    for flat in (True, False):
        with pm.Model() as model:
            build(flat)
        pm.find_MAP(model=model, jitter=False, return_inferencedata=True, progressbar=False)
    tune = None if draws == 1000 else draws
    trace = pm.sample(
        draws, tune=tune, chains=4, model=model, nuts_sampler="nutpie", quiet=True, random_seed=1
    )
    return az.summary(trace, round_to="none")


def bernoulli(y):
    return lambda flat: pm.Bernoulli("y", pm.Uniform("p") if flat else pm.Beta("p", 2, 2), observed=y)


def normal(y):
    return lambda flat: pm.Normal("y", pm.Flat("mu"), pm.HalfFlat("sigma"), observed=y)


def categorical(y):
    return lambda flat: pm.Categorical("y", pm.Dirichlet("p", np.full(4, 1 if flat else 2)), observed=y)


def weibull(y):
    def build(flat):
        beta = pm.HalfFlat("beta") if flat else pm.LogNormal("beta", np.log(y.mean()), 3)
        pm.Weibull("y", pm.HalfFlat("alpha"), beta, observed=y)

    return build


def gamma(y):
    return lambda flat: pm.Gamma("y", pm.HalfFlat("alpha"), pm.HalfFlat("beta"), observed=y)


def student_t(y):
    def build(flat):
        nu = pm.HalfFlat("nu") if flat else pm.LogNormal("nu", 2, 3)
        pm.StudentT("y", nu, mu=pm.Flat("mu"), sigma=pm.HalfFlat("sigma"), observed=y)

    return build


def regression(x, y, priors, logistic=False):
    def build(flat):
        flat = flat or not priors
        slopes = pm.Flat("b", shape=x.shape[1]) if flat else pm.Normal("b", 0, 2.5, shape=x.shape[1])
        eta = pm.Flat("a") + x @ slopes
        if logistic:
            return pm.Bernoulli("y", logit_p=eta, observed=y)
        return pm.Normal("y", eta, pm.HalfFlat("sigma") if flat else pm.HalfNormal("sigma", 5), observed=y)

    return build


def bambi(formula, frame, priors, logistic=False, draws=1000):
    """Bambi's posterior and its summary, with no modes."""
    import bambi as bmb

    chosen = {
        "Intercept": bmb.Prior("Flat"),
        "common": bmb.Prior("Normal", mu=0, sigma=2.5) if priors else bmb.Prior("Flat"),
    }
    if not logistic:
        chosen["sigma"] = bmb.Prior("HalfNormal", sigma=5) if priors else bmb.Prior("HalfFlat")
    model = bmb.Model(formula, frame, family="bernoulli" if logistic else "gaussian", priors=chosen)
    options = {} if draws == 1000 else {"tune": draws}
    trace = model.fit(draws, chains=4, inference_method="nutpie", progressbar=False, random_seed=1, **options)
    return az.summary(trace, round_to="none")


def bambi_defaults(formula, frame, family, draws=1000):
    """The same under Bambi's own priors."""
    import bambi as bmb

    options = {} if draws == 1000 else {"tune": draws}
    model = bmb.Model(formula, frame, family=family)
    trace = model.fit(draws, chains=4, inference_method="nutpie", progressbar=False, random_seed=1, **options)
    names = [name for name in trace.posterior.data_vars if "|" not in name or name.endswith("_sigma")]
    return az.summary(trace, var_names=names, round_to="none")


def censored_weibull_loop(n, failures):
    """An expert's loop for the reliability at 5 under type II censoring, with SciPy for ML."""
    with pm.Model() as model:
        alpha, beta = pm.Gamma("alpha", 2, 1), pm.Gamma("beta", 2, 0.1)
        seen = pm.Data("seen", np.ones(failures))
        pm.Weibull("y", alpha, beta, observed=seen)
        pm.Potential("survivors", -(n - failures) * (seen[-1] / beta) ** alpha)
        pm.Deterministic("reliability", pm.math.exp(-((5 / beta) ** alpha)))
    compiled = nutpie.compile_pymc_model(model, freeze_model=False)
    options = {"draws": 500, "chains": 2, "tune": 200, "save_warmup": False, "return_raw_trace": True}

    def mean(y):
        seen = np.sort(y)[:failures]
        stats.weibull_min.fit(stats.CensoredData(seen, right=np.full(n - failures, seen[-1])), floc=0)
        trace = nutpie.sample(compiled.with_data(seen=seen), progress_bar=False, **options)
        return np.mean(
            [chain.column("reliability").to_numpy()[-500:] for chain in trace.get_arrow_trace()[0]]
        )

    return mean


def weibull_loop(n):
    """An expert's study loop: nutpie compiled once, short tuning, raw traces, and SciPy for the modes."""
    with pm.Model() as model:
        beta = pm.LogNormal("beta", pm.Data("centre", 1.0), 3)
        pm.Weibull("y", pm.HalfFlat("alpha"), beta, observed=pm.Data("data", np.ones(n)))
    compiled = nutpie.compile_pymc_model(model, freeze_model=False)
    options = {"draws": 500, "chains": 2, "tune": 200, "save_warmup": False, "return_raw_trace": True}

    def means(y):
        stats.weibull_min.fit(y, floc=0)
        trace = nutpie.sample(
            compiled.with_data(data=y, centre=np.log(y.mean())), progress_bar=False, **options
        )
        chains = trace.get_arrow_trace()[0]
        return [
            np.mean([chain.column(name).to_numpy()[-500:] for chain in chains]) for name in ("alpha", "beta")
        ]

    return means


def logistic_sweep(x, y, scales):
    """An expert's sweep: nutpie compiled once with the prior's scale as data, and statsmodels for ML."""
    with pm.Model() as model:
        slopes = pm.Normal("b", 0, pm.Data("scale", 1.0), shape=x.shape[1])
        pm.Bernoulli("y", logit_p=pm.Flat("a") + x @ slopes, observed=y)
    compiled = nutpie.compile_pymc_model(model, freeze_model=False)
    sm.Logit(y, sm.add_constant(x)).fit(disp=0)
    traces = (
        nutpie.sample(compiled.with_data(scale=s), chains=4, draws=1000, progress_bar=False) for s in scales
    )
    return [az.summary(trace) for trace in traces]


SCRIPT = """
import sys, arviz as az, pandas as pd, pymc as pm
y = pd.read_csv(sys.argv[1])["y"]
for flat in (True, False):
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Uniform("p") if flat else pm.Beta("p", 2, 2), observed=y)
    pm.find_MAP(model=model, jitter=False, return_inferencedata=True, progressbar=False)
print(az.summary(pm.sample(chains=4, model=model, nuts_sampler="nutpie", quiet=True)))
"""
