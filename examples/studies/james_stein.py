"""The risk of James and Stein's estimate of ten normal means, each seen once, against their distance from 0."""

import numpy as np
from scipy import stats

import bayesest as be

model, grid = be.MvNormal(mu="Normal(0, 2)", cov=np.eye(10)), {"mu": np.outer(np.arange(11), np.eye(10)[0])}
stein = {"James-Stein": lambda y: (1 - 8 / (y**2).sum()) * y[0]}
study = be.compare_estimators(model, truth=grid, n=1, extra=stein, estimators=["ml", "bayes"], random_seed=1)
print(study.to_markdown("risk"))
study.plot(measure="risk")
exact = [10 - 64 * stats.poisson(d**2 / 2).expect(lambda k: 1 / (8 + 2 * k)) for d in range(11)]
found = study.risk.query("estimator == 'James-Stein'")
assert (abs(found["risk"] - exact) < 4 * found["risk_mcse"]).all()
