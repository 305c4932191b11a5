"""ML, Firth's estimate and a weak prior, for a log odds ratio in two small groups. Every outcome is weighed."""

from scipy import special, stats

import bayesest as be

weak = be.Bernoulli("y ~ x", coef={"Intercept": "Normal(0, 10)", "x": "Normal(0, 2.5)"})
models = {"Firth": be.Bernoulli("y ~ x", prior="Jeffreys"), "weak prior": weak}
plan = {"truth": {"coef": [-1, 1]}, "design": {"x": [0, 1]}, "n": [10, 20, 40], "estimators": ["ml", "map"]}
study = be.compare_estimators(models, **plan, reps="exact")
print(study.to_markdown(["bias", "rmse"], "coef[x]", shared=False))
study.plot(measure=["bias", "rmse", "failed_share"], parameter="coef[x]", shared=False)
# Here Firth's estimate adds a half to each count. Its slope at n = 10 is the table's fourth row.
a, b = (stats.binom(5, special.expit(z)).expect(lambda k: special.logit((k + 0.5) / 6)) for z in (-1, 0))
assert abs(study.table["bias"][3] - (b - a - 1)) < 1e-6
