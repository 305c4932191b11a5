# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Parametric estimation, from likelihood to model choice
#
# The textbook's path, with each formula beside the call that computes it.

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import bayesest as be

HERE = Path(__file__).parent if "__file__" in globals() else Path.cwd()
iris = pd.read_csv(HERE / "data" / "iris.csv")
engel = pd.read_csv(HERE / "data" / "engel.csv")

# %% [markdown]
# ## Likelihood and log-likelihood
#
# Of 100 people, 65 taste soap in cilantro. If each does so with probability $p$, the *likelihood* of $p$ is
# the probability of what we saw: $\binom{100}{65} p^{65} (1 - p)^{35}$. Its logarithm turns the product
# into a sum, and peaks at the same place: the maximum likelihood (ML) estimate, 65 / 100.

# %%
cilantro = be.Binomial(n=100).fit([65], random_seed=1)
p = np.linspace(0.4, 0.9, 200)
figure, axes = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
axes[0].plot(p, np.exp(cilantro.loglik(p=p)))
axes[1].plot(p, cilantro.loglik(p=p))
for ax, name in zip(axes, ["likelihood", "log-likelihood"], strict=True):
    ax.axvline(cilantro.ml["p"], color="grey", linestyle="--")
    ax.set(xlabel="p", ylabel=name)

# %% [markdown]
# ## Three coins
#
# A coin is one of three, with $p$ = 1/3, 1/2 or 2/3, and gives 49 heads in 80 tosses. ML picks the coin
# under which that is most probable.

# %%
print(be.Binomial(n=80, p=be.OneOf([1 / 3, 1 / 2, 2 / 3])).fit([49], random_seed=1))

# %% [markdown]
# ## Bernoulli, multinomial and Gaussian estimates
#
# For these families ML is what intuition suggests: a proportion, several proportions, and the mean with the
# variance. That variance divides by $N$, not $N - 1$, so it is biased low.

# %%
long_petals = iris["petal_length"] > 4
print("Bernoulli:", be.Bernoulli().fit(long_petals).ml, "by hand:", long_petals.mean())

counts = iris.loc[iris["sepal_length"] < 6, "species"].value_counts().to_frame().T
print("Multinomial:", be.Multinomial().fit(counts).ml["p"].round(3).to_dict(), "from", counts.to_numpy()[0])

sepals = iris.loc[iris["species"] == "setosa", "sepal_length"]
print(be.Normal(variance="Flat").fit(sepals, estimators="ml"))
print(f"By hand: {sepals.mean():.4g} and {sepals.var(ddof=0):.4g}")

# %% [markdown]
# ## ML, MAP and Bayes
#
# A prior $p(\theta)$ turns the likelihood into a posterior, $p(\theta \mid X) \propto p(X \mid \theta)
# p(\theta)$. MAP is its mode and the Bayes estimate is its mean. With a Beta(2, 2) prior the cilantro
# posterior is Beta(67, 37), so the three are 65/100, 66/102 and 67/104.

# %%
print(be.Bernoulli(p="Beta(2, 2)").fit([1] * 65 + [0] * 35, random_seed=1))

# %% [markdown]
# A hundred observations leave little to argue about. With three, all of them yes, ML declares that everyone
# tastes soap, and the other two do not.

# %%
few = be.Bernoulli(p="Beta(2, 2)").fit([1, 1, 1], random_seed=1)
print(few)
figure = few.plot()

# %% [markdown]
# ## The predictive integral
#
# ML and MAP predict by plugging in one value. Bayes averages over them all: $p(x \mid X) = \int p(x \mid
# \theta) \, p(\theta \mid X) \, d\theta$. From six flowers, that gives much heavier tails.

# %%
six = be.Normal().fit(sepals[:6], random_seed=1)
x = np.linspace(3.5, 6.4, 200)
figure, ax = plt.subplots(figsize=(6, 3), layout="constrained")
ax.plot(x, np.exp(six.logpdf(x, "ml")), "--", color="#0072B2", label="ML, plugged in")
ax.plot(x, np.exp(six.logpdf(x, "bayes")), color="#009E73", label="Bayes, integrated")
ax.plot(sepals[6:], np.zeros(44), "k|", label="the other 44 flowers")
ax.set(xlabel="sepal length (cm)", ylabel="density")
legend = ax.legend(frameon=False)

# %% [markdown]
# ## Discriminants and the normality test
#
# To classify, fit a density to each class and choose the largest discriminant, $g_i(x) = \log p(x \mid C_i)
# + \log P(C_i)$. The thresholds lie where two discriminants cross.

# %%
petals, species = iris[["petal_length"]], iris["species"]
classifier = be.ParametricClassifier(estimator="ml").fit(petals, species)
new = pd.DataFrame({"petal_length": [2.0, 4.5, 5.0]})
print(pd.DataFrame(classifier.discriminant(new), new["petal_length"], classifier.classes_).round(1))
figure = classifier.plot()

# %% [markdown]
# That assumed Gaussian classes, which can be tested. Each species passes; the three together, a mixture,
# fail.

# %%
print(classifier.check(petals, species))
print(be.Normal().fit(petals, random_seed=1).check())

# %% [markdown]
# ## Regression
#
# If $y$ is a function of $x$ plus Gaussian noise, maximising the likelihood is minimising the squared
# error. Here are Engel's Belgian households of 1857. On log scales the slope is below 1: the richer the
# household, the smaller the share of its income that goes on food.

# %%
law = be.LinearRegression("log(foodexp) ~ log(income)").fit(engel, random_seed=1)
print(law)
figure = law.plot()

# %% [markdown]
# ## Bias and variance
#
# Expected squared error is noise + bias² + variance. Fit polynomials to many noisy samples of $2 \sin(1.5
# x)$: a low degree is wrong in the same way every time, and a high degree chases the noise.


# %%
def curve(x):
    return 2 * np.sin(1.5 * x)


def polynomial(degree):
    return be.LinearRegression("y ~ " + " + ".join(f"I(x**{k})" for k in range(1, degree + 1)))


x = np.linspace(-2.5, 2.5, 25)
polynomials = {degree: polynomial(degree) for degree in range(1, 10)}
tradeoff = be.bias_variance(polynomials, truth=curve, x=x, noise=1.0, random_seed=1)
print(tradeoff)
figure = tradeoff.plot()

# %% [markdown]
# ## Cross-validation, and the penalty
#
# In practice there is one sample and no known truth. Cross-validation estimates the same error from rows
# that each fit has not seen.

# %%
sample = pd.DataFrame({"x": x, "y": curve(x) + np.random.default_rng(1).normal(size=len(x))})
validation = be.cross_validate(polynomials, sample, cv=5, random_seed=1)
print(validation)
figure = validation.plot()

# %% [markdown]
# Or keep a flexible model and penalise it: minimise $\mathrm{SSE} / 2 + \gamma \sum_j w_j^2$, with $\gamma$
# chosen by cross-validation. That is the MAP estimate under a Normal prior on the coefficients, so a
# penalty is a prior by another name. It treats all terms alike, so we first scale $x$ to lie between -1 and
# 1.

# %%
penalty = be.select_penalty(polynomial(9), sample.assign(x=x / 2.5), cv=5, random_seed=1)
print(penalty)
figure = penalty.plot()
