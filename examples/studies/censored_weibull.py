"""A Weibull's reliability at time 5 under type II censoring: by ML, the posterior mean and the LINEX rule."""

import numpy as np

import bayesest as be

model, truth = be.Weibull(alpha="Gamma(2, 1)", beta="Gamma(2, 0.1)"), {"alpha": 1.5, "beta": 10}
design = {"n": [10, 20, 50], "censoring": be.AfterFailures(0.8), "estimators": ["ml", "bayes", be.Linex(5)]}
reliability = {"R(5)": lambda alpha, beta: np.exp(-((5 / beta) ** alpha))}
study = be.compare_estimators(model, truth=truth, estimands=reliability, **design, random_seed=1)
print(study.to_markdown(["bias", "rmse", "linex(5)_risk", "coverage"], "R(5)"))
study.plot(measure=["bias", "rmse", "coverage"], parameter="R(5)")
assert np.allclose(study.table.query("parameter == 'R(5)'")["truth"], np.exp(-(0.5**1.5)))
