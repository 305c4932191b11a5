# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Prior sensitivity: did the Nile's flow fall?
#
# The Nile's yearly flow at Aswan averaged about 1,100 (in 10^8 m^3) until 1898, and seems lower afterwards.
# Imagine judging that in 1908, from ten years of new readings. People who began with different beliefs will
# reach different estimates. Do they reach different *conclusions*?

# %%
from pathlib import Path

import pandas as pd

import bayesest as be

HERE = Path(__file__).parent if "__file__" in globals() else Path.cwd()
flow = pd.read_csv(HERE / "data" / "nile.csv", index_col="year")["volume"]
before, decade = flow.loc[:1898], flow.loc[1899:1908]
print(f"Until 1898: mean {before.mean():.0f}, sd {before.std():.0f}. Next ten years: {decade.mean():.0f}.")

# %% [markdown]
# ## Four opinions
#
# We take the year-to-year spread as known from the earlier record. Each prior for the new mean is centred
# on the old one, and they differ in how much change they allow. We will act if the mean is below 1,000 with
# probability 0.95.


# %%
def expecting_change_of(scale):
    return be.Normal(mu=be.Normal(1100, scale), sigma=135)


opinions = {
    "flat": be.Normal(sigma=135),
    "open-minded": expecting_change_of(200),
    "sceptical": expecting_change_of(25),
    "heavy-tailed": be.Normal(mu="StudentT(nu=3, mu=1100, sigma=25)", sigma=135),
}
result = be.prior_sensitivity(opinions, decade, decision=lambda mu: mu < 1000, threshold=0.95, random_seed=1)
print(result)

# %%
figure = result.plot()

# %% [markdown]
# ML is the same in every row, since no prior touches it. `shift_sd` is how far each posterior mean lies
# from the first, in posterior standard deviations.
#
# Both sceptics are surprised by the data. The Normal one ends at a compromise that neither the prior nor
# the data support. The sceptic with heavy tails is nearly as doubtful beforehand, but allows for being
# wrong, and gives way.
#
# ## How sceptical must one be to disagree?
#
# A sweep over the prior's scale finds the point at which the decision tips.

# %%
sweep = be.prior_sensitivity(
    expecting_change_of,
    decade,
    values=[10, 15, 25, 40, 60, 100, 200, 400],
    decision=lambda mu: mu < 1000,
    threshold=0.95,
    random_seed=1,
)
print(f"The decision tips at a prior sd of {sweep.tipping_point:.0f}.")
figure = sweep.plot()

# %% [markdown]
# To remain unconvinced, one must have been about 95% sure beforehand that the mean would not move by 100.
#
# ## A check that needs no refit
#
# Power scaling strengthens and weakens the prior and the likelihood slightly, and measures how far the
# posterior moves. Above 0.05 counts as sensitive.

# %%
for label in ("open-minded", "sceptical"):
    print(label, result.fits[label].power_scale().round(2), sep="\n")

# %% [markdown]
# ## With hindsight
#
# Given all 72 later years the estimates still differ, but everyone agrees on the decision.

# %%
later = be.prior_sensitivity(
    opinions, flow.loc[1899:], decision=lambda mu: mu < 1000, threshold=0.95, random_seed=1
)
print(later.decisions)
