"""A fit neither depends on the state of its process nor changes it."""

import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import bayesest as be

SCRIPT = """
import bayesest as be
model = be.Gamma("Truncated(Normal(1.1, 2), lower=0, upper=9)", 0.3)
print(model.fit([1.3, 2.9, 4.1, 0.7], random_seed=1, progressbar=False).summary().to_csv())
"""


def test_fits_in_threads_leave_warnings_and_blas_alone():
    def fit(seed):
        y = np.random.default_rng(seed % 3).gamma(2, size=30)
        return be.Weibull().fit(y, random_seed=1, progressbar=False).summary()

    alone = [fit(seed) for seed in range(3)]
    before = list(warnings.filters), [pool["num_threads"] for pool in threadpool_info()]
    with ThreadPoolExecutor(6) as pool:
        tables = list(pool.map(fit, range(12)))
    assert before == (list(warnings.filters), [pool["num_threads"] for pool in threadpool_info()])
    assert all(table.equals(alone[seed % 3]) for seed, table in enumerate(tables))
    with pytest.warns(be.EstimateWarning):
        be.Normal().fit([1, 2])


@pytest.mark.thorough
def test_one_seed_gives_one_result_whatever_the_cache_and_the_float_type(tmp_path):
    def run(flags=""):
        environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}{flags}"}
        return subprocess.run(
            [sys.executable, "-c", SCRIPT], env=environment, capture_output=True, check=True
        ).stdout

    cold = run()
    assert run(",floatX=float32") == cold
    for i, entry in enumerate(sorted(tmp_path.rglob("*.nb[ic]"))):
        entry.write_bytes(entry.read_bytes()[: 50 * (i % 2)])
    assert run() == cold
