"""Names for the docstrings' examples, and figures that need no display."""

import matplotlib
import numpy as np
import pytest

import bayesest as be

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _surroundings(doctest_namespace):
    import matplotlib.pyplot as plt

    doctest_namespace.update(be=be, np=np)
    yield
    plt.close("all")
