"""How far the eight schools' mean effect and spread depend on the prior for that spread (data: Rubin, 1981)."""

import bayesest as be

data = {"y": [28, 8, -3, 7, -1, 1, 18, 12], "se": [15, 10, 16, 11, 9, 11, 10, 18], "school": [*"ABCDEFGH"]}
priors = ["Flat", "HalfCauchy(25)", "HalfCauchy(5)", "HalfNormal(5)", "Gamma(2, 0.1)"]
models = {sd: be.Normal("y ~ 1 + (1 | school)", sigma=be.Column("se"), sd=sd) for sd in priors}
result = be.prior_sensitivity(models, data, random_seed=1)
print(result.to_markdown())
result.plot("densities")
flat = result.table.query("prior == 'Flat'")
assert (abs(flat["ml"] - [7.685617, 0]) < 1e-5).all()
assert (abs(flat["bayes"] - [7.932375, 6.575483]) < 4 * flat["mcse_mean"]).all()
