"""Names for the docstrings' examples, figures that need no display, and the option ``--thorough``."""

import gc
from collections import Counter

import matplotlib
import numpy as np
import pytest

import bayesest as be

matplotlib.use("agg")
gc.set_threshold(100_000)  # Graphs are many small objects, and collecting them often slows the tests.


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="run every case of the slowest tests")


def pytest_collection_modifyitems(config, items):
    seen, kept = Counter(), []
    for item in items:
        mark = None if config.getoption("--thorough") else item.get_closest_marker("every")
        if mark is None or seen[item.function] % mark.args[0] == 0:
            kept.append(item)
        seen[mark and item.function] += 1
    items[:] = kept


@pytest.fixture(autouse=True)
def _surroundings(doctest_namespace):
    import matplotlib.pyplot as plt

    doctest_namespace.update(be=be, np=np)
    yield
    plt.close("all")
