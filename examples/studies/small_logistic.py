"""ML, Firth's estimate and a weak prior, for a log odds ratio in two small groups. Every outcome is weighed."""

import bayesest as be

firth, weak = be.Bernoulli("y ~ x", prior="Jeffreys"), be.Bernoulli("y ~ x", coef="Normal(0, 2.5)")
plan = {"truth": {"coef": [-1, 1]}, "design": {"x": [0, 1]}, "n": [10, 20, 40], "estimators": ["ml", "map"]}
study = be.compare_estimators({"Firth": firth, "weak prior": weak}, **plan, reps="exact")
print(study.to_markdown(["bias", "rmse"], "coef[x]"))
study.plot(measure=["bias", "rmse", "failed_share"], parameter="coef[x]")
p = 1 / (1 + 2.718281828459045)  # ML fails where either group of five has only one kind of outcome.
assert abs(study.table["failed_share"][0] - (1 - (1 - p**5 - (1 - p) ** 5) * (1 - 2 / 2**5))) < 1e-9
