"""Names for the docstrings' examples, figures that need no display, and the option ``--thorough``."""

import gc
import os
from collections import Counter

import matplotlib
import numpy as np
import pytest
from hypothesis.internal.conjecture import providers

import bayesest as be

matplotlib.use("agg")
os.environ.setdefault(
    "OPENBLAS_THREAD_TIMEOUT", "1"
)  # The workers' idle BLAS threads would spin on each other's cores.
gc.set_threshold(100_000)  # Graphs are many small objects, and collecting them often slows the tests.
# Hypothesis tries the constants of whichever modules are loaded, so a seeded test would vary with the tests' order.
providers.is_local_module_file = lambda path: False


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="run the slowest tests too, with every case")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--thorough"):
        return
    seen, kept = Counter(), []
    for item in items:
        if item.get_closest_marker("thorough"):
            continue
        every = item.get_closest_marker("every")
        if not (every and seen[item.function] % every.args[0]):
            kept.append(item)
        seen[every and item.function] += 1
    items[:] = kept


@pytest.fixture
def newton_alone(request, monkeypatch):
    """Find modes as a batch does, without ``pm.find_MAP``, which takes half the time of a small fit.

    It is for tests of something other than the search, and has no effect under ``--thorough``.
    """
    if not request.config.getoption("--thorough"):
        monkeypatch.setattr("bayesest.inference.modes.find_map", lambda problem, start: start)


@pytest.fixture(autouse=True)
def _surroundings(doctest_namespace):
    import matplotlib.pyplot as plt

    doctest_namespace.update(be=be, np=np)
    yield
    plt.close("all")
