"""Names for the docstrings' examples, and figures that need no display."""

import gc

import matplotlib
import numpy as np
import pytest

import bayesest as be

matplotlib.use("agg")
gc.set_threshold(100_000)  # Graphs are many small objects, and collecting them often slows the tests.


@pytest.fixture(autouse=True)
def _surroundings(doctest_namespace):
    import matplotlib.pyplot as plt

    doctest_namespace.update(be=be, np=np)
    yield
    plt.close("all")
