"""A trial's power; then the GREAT trial under priors from enthusiastic (log odds ratio -0.7) to sceptical (0)."""

import numpy as np

import bayesest as be

rule = {"decision": lambda coef: coef["drug"] < 0, "threshold": 0.975, "random_seed": 1}
plan = {"truth": {"coef": [[-1.7, 0], [-1.7, -0.7]]}, "design": {"drug": [0, 1]}, "n": [300, 600, 900]}
power = be.compare_estimators(be.Bernoulli("y ~ drug"), **plan, **rule)
data, base, ks = {"y": [23, 13], "m": [148, 163], "drug": [0, 1]}, "Normal(0, 2)", np.arange(-7, 1) / 10
priors = {k: be.Binomial("y ~ drug", n="m", coef=[base, be.Normal(k, 0.35)]) for k in ks}
odds, null = {"odds ratio": lambda coef: np.exp(coef["drug"])}, be.Binomial("y ~ 1", n="m", coef=[base])
result = be.prior_sensitivity(priors, data, estimands=odds, null=null, **rule)
print(power.to_markdown("rate"), result.to_markdown(parameter="odds ratio"), sep="\n\n")
power.plot(measure="rate"), result.plot(parameter="odds ratio")
