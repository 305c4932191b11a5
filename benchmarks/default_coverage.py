"""How often the default 95% Bayes intervals of Weibull and NegativeBinomial cover the truth.

    python benchmarks/default_coverage.py [--reps 200]

A sample with no interval counts as a miss. The exit status is 1 if a parameter's coverage, over all
its scenarios, is below 92%.
"""

import argparse
import itertools
import sys
import warnings

import numpy as np
import pandas as pd

import bayesest as be

LEAST = 0.92


def covered(model, frame, truth, **options):
    """For each parameter, the share of the groups whose interval holds its true value."""
    groups = model.fit_groups(
        frame, by="sample", estimators="bayes", draws=250, random_seed=1, progressbar=False, **options
    )
    table = groups.summary()
    true = table.index.get_level_values("parameter").map(truth)
    return ((table["bayes_lb"] <= true) & (true <= table["bayes_ub"])).groupby("parameter").mean()


def weibull(shape, failures, censoring, reps, rng):
    """Life tests that stop at a fixed time, redrawn until they have at least 10 failures."""
    units, end = round(failures / (1 - censoring)), 100 * (-np.log(censoring or 1e-300)) ** (1 / shape)
    samples = []
    while len(samples) < reps:
        lives = 100 * rng.weibull(shape, units)
        if len(failed := lives[lives < end]) >= 10:
            rows = {"y": [*failed, end], "count": [1] * len(failed) + [units - len(failed)]}
            samples.append(pd.DataFrame(rows | {"sample": len(samples)}))
    frame = pd.concat(samples).assign(censored=lambda rows: rows["y"] == end)
    return covered(be.Weibull(), frame, {"alpha": shape, "beta": 100}, weights="count", censored="censored")


def negative_binomial(alpha, mu, n, reps, rng):
    y = rng.negative_binomial(alpha, alpha / (alpha + mu), reps * n)
    return covered(
        be.NegativeBinomial(), {"y": y, "sample": np.arange(reps * n) // n}, {"mu": mu, "alpha": alpha}
    )


SCENARIOS = {
    weibull: (
        ["shape", "failures", "censoring"],
        itertools.product([0.2, 1, 10], [15, 50], [0, 0.5, 0.9, 0.995]),
    ),
    negative_binomial: (
        ["alpha", "mu", "n"],
        itertools.product([0.1, 1, 10, 100, 5000], [3, 100], [30, 200]),
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reps", type=int, default=200)
    reps, rng, lowest = parser.parse_args().reps, np.random.default_rng(0), 1
    warnings.simplefilter("ignore", be.EstimateWarning)
    for simulate, (names, scenarios) in SCENARIOS.items():
        table = pd.DataFrame({each: simulate(*each, reps, rng) for each in scenarios}).T.rename_axis(names)
        print(simulate.__name__, table, table.agg(["mean", "min"]).round(3), sep="\n", flush=True)
        lowest = min(lowest, table.mean().min())
    return int(lowest < LEAST)


if __name__ == "__main__":
    sys.exit(main())
