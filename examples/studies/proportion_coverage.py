"""How often do Wald's and Jeffreys' 95% intervals for a proportion hold it, at n = 50?"""

import numpy as np

import bayesest as be

model, grid = {"Jeffreys": be.Bernoulli(p="Jeffreys")}, np.arange(1, 1000) / 1000
study = be.compare_estimators(model, truth={"p": grid}, n=50, reps="exact", estimators=["wald", "bayes"])
print(study.to_markdown(["coverage", "width"], point=[9, 49, 99, 299, 499]))
study.plot(measure="coverage").gca().set_ylim(0.75, 1)
assert np.allclose(study.table.query("truth == 0.1")["coverage"], [0.8789166, 0.9416762])
