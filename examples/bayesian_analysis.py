# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A Bayesian analysis: does 6-MP prolong remission?
#
# In a trial reported by Freireich and colleagues in 1963, 42 leukaemia patients in remission were given the
# drug 6-MP or a placebo. Twelve were still in remission when last seen, so their times are *censored*: only
# lower bounds.

# %%
from pathlib import Path

import numpy as np
import pandas as pd

import bayesest as be

HERE = Path(__file__).parent if "__file__" in globals() else Path.cwd()
trial = pd.read_csv(HERE / "data" / "gehan.csv")
print(trial.groupby("arm").agg(patients=("weeks", "size"), censored=("censored", "sum")))

# %% [markdown]
# ## The model
#
# Start with a constant weekly rate of relapse, `lam`. Remissions last weeks or months, not hours or
# decades, and a Gamma(2, 20) prior says so gently: it is worth two relapses in twenty weeks of follow-up.

# %%
model = be.Exponential(lam="Gamma(2, 20)")
arms = model.fit_groups(trial, by="arm", column="weeks", censored="censored", random_seed=1)
print(arms)

# %% [markdown]
# ML is relapses divided by weeks at risk: 9 / 359 on the drug. MAP and Bayes add the prior, and Bayes is
# the larger because the posterior has a long right tail. The figure shows where each comes from.

# %%
treated, placebo = arms["6-MP"], arms["placebo"]
figure = treated.plot()

# %% [markdown]
# ## Is a constant rate good enough?
#
# `check` asks whether the fitted family could have produced such data. A Weibull, whose shape `alpha` is 1
# for a constant rate, lets the risk rise or fall with time; `compare_models` says whether that pays.

# %%
print(placebo.check())

# %%
weibull = be.Weibull(alpha="LogNormal(0, 0.5)", beta="LogNormal(2.5, 1)").fit(
    trial[trial["arm"] == "placebo"], column="weeks", censored="censored", random_seed=1
)
print(be.compare_models({"exponential": placebo, "weibull": weibull}))

# %% [markdown]
# The two predict about equally well, so we keep the simpler.
#
# ## Answers on the scale of the question
#
# Any function of the parameters has its own three estimates and intervals.

# %%
for arm, fit in arms.items():
    derived = fit.derive(
        median_weeks=lambda lam: np.log(2) / lam, lasts_half_a_year=lambda lam: np.exp(-26 * lam)
    )
    print(arm, derived[["ml", "map", "bayes", "bayes_lb", "bayes_ub"]].round(2), sep="\n")

# %% [markdown]
# The arms are independent, so dividing their posterior draws gives the posterior of the hazard ratio.

# %%
ratio = treated.idata.posterior["lam"].to_numpy() / placebo.idata.posterior["lam"].to_numpy()
low, middle, high = np.quantile(ratio, [0.025, 0.5, 0.975])
print(f"Hazard ratio {middle:.2f}, 95% interval {low:.2f} to {high:.2f}")
print(f"Probability that the drug at least halves the rate of relapse: {np.mean(ratio < 0.5):.2f}")

# %% [markdown]
# ## The next patient
#
# A plug-in prediction treats the estimate as the truth. The Bayes prediction averages over the posterior,
# so its upper limit is further out although the prior has lowered its mean.

# %%
print(pd.concat({name: treated.predict(estimator=name) for name in ("ml", "bayes")}).droplevel(1).round(1))

# %% [markdown]
# The drug cuts the rate of relapse to about a quarter. `arms.report("trial.html")` writes the estimates and
# their figure as one file, and `treated.to_arviz()` hands the fit to ArviZ.
