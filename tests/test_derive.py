"""Functions of the parameters have a mean exactly where it is finite and can be measured."""

import numpy as np
import pytest
from specimens import Z

import bayesest as be

pytestmark = pytest.mark.usefixtures("newton_alone")


@pytest.mark.parametrize(
    ("model", "data", "function"),
    [
        (be.Normal(), [1, 2, 4, 3, 7], lambda sigma: sigma**2),  # Its variance is infinite.
        (be.Normal(), [1, 2, 4, 3, 7, 5, 6], lambda sigma: sigma**5),
        (be.Normal(), np.arange(30) / 30, lambda mu: np.exp(mu)),  # A t has no exponential moment.
        (be.Normal(sigma=2.5), [0], lambda mu: np.exp(mu**2 / 10)),
        (be.Normal(sigma=1), [0.5], lambda mu: 1 / mu),
        (be.Bernoulli(), [1] * 6 + [0], lambda p: (1 - p) ** -2),
        (be.Poisson(), [0, 1], lambda mu: 1 / mu**2),
    ],
)
def test_no_mean(model, data, function):
    with pytest.warns(be.EstimateWarning, match="no finite mean"):
        row = model.fit(data, random_seed=1).derive(f=function).loc["f"]
    assert np.isnan(row[["bayes", "sd", "mcse_mean"]]).all() and np.isfinite(row["median"])


@pytest.mark.parametrize(
    ("model", "data", "function", "mean"),
    [
        (be.Normal(sigma=2.5), [0], lambda mu: np.exp(mu), np.exp(2.5**2 / 2)),
        (be.Normal(), [1, 2, 4, 3, 7, 5, 6, 4], lambda sigma: sigma**2, 28 / 4),
        (be.Bernoulli(), [1] * 6 + [0] * 3, lambda p: p / (1 - p), 7 / 3),
        (be.Poisson(), [2, 1], lambda mu: 1 / mu, 2 / 3),
    ],
)
def test_a_long_tail_with_a_mean(model, data, function, mean):
    row = model.fit(data, random_seed=1).derive(f=function).loc["f"]
    assert abs(row["bayes"] - mean) < Z * row["mcse_mean"] < 0.12 * mean


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore::bayesest.EstimateWarning")
def test_limits_leave_a_share_that_is_estimated_at_zero():
    """Given the two counts, 0 and 5, the ratio of their shares is the odds of a binomial, whose limit is closed."""
    model, data = be.Categorical(categories=[*"abc"]), [*"bbbccccc"]
    least = np.exp(-3.841458820694124 / 10)
    row = model.fit(data, estimators="ml").derive(ratio=lambda p: p["c"] / p["a"]).loc["ratio"]
    assert row[["ml_lb", "ml_ub"]].tolist() == pytest.approx([least / (1 - least), np.inf])
    groups = model.fit_groups({"y": data * 2, "g": [*"x" * 8, *"z" * 8]}, by="g", estimators="ml")
    row = groups.derive(gap=lambda x, z: x["p"]["a"] - z["p"]["a"]).loc["gap"]
    assert row[["ml_lb", "ml_ub"]].tolist() == pytest.approx((1 - least ** (5 / 8)) * np.array([-1, 1]))
