"""A trial's power; then the GREAT trial's odds ratio under priors from enthusiastic (at 0.5) to sceptical (at 1)."""

import numpy as np

import bayesest as be

rule = {"decision": lambda coef: coef["drug"] < 0, "threshold": 0.975, "random_seed": 1}
plan = {"truth": {"coef": [[-1.7, 0], [-1.7, -0.7]]}, "design": {"drug": [0, 1]}, "n": [300, 600, 900]}
print(be.compare_estimators(be.Bernoulli("y ~ drug"), **plan, **rule).to_markdown("rate"))
data, base, ks = {"y": [23, 13], "m": [148, 163], "drug": [0, 1]}, "Normal(0, 2)", [0.5, 0.6, 0.7, 0.85, 1]
priors = {k: be.Binomial("y ~ drug", n="m", coef=[base, be.Normal(np.log(k), 0.35)]) for k in ks}
odds, null = {"odds ratio": lambda coef: np.exp(coef["drug"])}, be.Binomial("y ~ 1", n="m", coef=[base])
result = be.prior_sensitivity(priors, data, estimands=odds, null=null, **rule)
print(result.to_markdown(parameter="odds ratio"))
assert result.plot(parameter="odds ratio") and np.isclose(result.table["ml"][2], 13 * 125 / (150 * 23))
