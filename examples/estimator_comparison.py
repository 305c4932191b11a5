# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Comparing the estimators: how often do strikes end?
#
# Kennan (1985) lists the durations of 62 strikes in US manufacturing. Suppose that we must estimate the
# daily rate at which strikes end from only a handful. Should we use ML, MAP or the posterior mean? A
# simulation from a known truth tells.

# %%
import tempfile
from pathlib import Path

import pandas as pd

import bayesest as be

HERE = Path(__file__).parent if "__file__" in globals() else Path.cwd()
days = pd.read_csv(HERE / "data" / "strikes.csv")["duration"]
fit = be.Exponential().fit(days, random_seed=1)
print(fit)

# %% [markdown]
# ## Error against sample size
#
# Take that ML estimate as the truth. The prior is a rough guess that strikes last about a month. Theory
# says that ML is too high by a factor n / (n - 1), so we enter the corrected estimator as well.

# %%
model = be.Exponential(lam="Gamma(3, 90)")
study = be.compare_estimators(
    model,
    truth=fit.ml,
    n=[5, 10, 20, 60],
    reps=4000,
    extra={"unbiased": lambda x: (len(x) - 1) / x.sum()},
    random_seed=1,
)
print(study)

# %%
figure = study.plot(kind="n")

# %% [markdown]
# With five strikes MAP has the least error, and ML by far the most: now and then five short strikes give it
# a huge estimate. By sixty there is little to choose.

# %%
figure = study.plot(kind="distributions", n=5)

# %% [markdown]
# All the estimators see the same samples, so their differences are measured more sharply than their errors.
# A difference counts if it is well beyond its Monte Carlo error.

# %%
print(study.differences.query("n == 5").to_string(index=False))

# %% [markdown]
# ## What if the prior is wrong?
#
# The prior helped because it was near the truth. A grid of truths shows the price when it is not: where
# strikes end within a week or so, the Bayes interval misses the truth far more often than one time in
# twenty.

# %%
rates = [0.005, 0.01, 0.02, 0.04, 0.06, 0.09, 0.12, 0.16]
risk = be.compare_estimators(model, truth={"lam": rates}, n=10, reps=4000, random_seed=1)
figure = risk.plot(kind="truth")

# %% [markdown]
# Averaged over truths drawn from the prior itself, the posterior mean has the least MSE of any estimator,
# and its interval covers 95% of the time.

# %%
print(be.compare_estimators(model, truth="prior", n=10, reps=4000, random_seed=1))

# %% [markdown]
# ## The report
#
# One HTML file holds the question, the tables, the figures, the seed and the versions.

# %%
path = Path(tempfile.mkdtemp()) / "strikes.html"
study.report(path)
print(f"Open {path} in a browser.")
