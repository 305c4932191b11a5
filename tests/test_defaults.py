"""With priors left out, MAP is ML, and Bayes takes a default that never overrules the data."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats
from specimens import Z, fit_lacking

import bayesest as be

pytestmark = pytest.mark.usefixtures("newton_alone")
FAILURES = [0.1, 0.3, 0.8, 1, 3, 4, 8, 12, 20, 45, 60, 90, 170, 400]
QUIET = {"random_seed": 1, "progressbar": False}
undecided = pytest.mark.filterwarnings("ignore:No Bayes estimate of some", "ignore:.*groups lack an estimate")


def shape_quantiles(y, failed):
    """The Weibull shape's posterior under density 1 / scale, which integrates out in closed form."""
    logs, count = np.log(y / y.max()), failed.sum()
    shape = np.geomspace(0.01, 100, 4000)
    density = count * np.log(shape) + shape * logs[failed].sum()
    density -= count * special.logsumexp(shape[:, None] * logs, axis=1)
    mass = np.exp(density - density.max()).cumsum()
    return lambda values: np.interp(values, shape, mass / mass[-1])


def test_a_falling_hazard_stays_falling():
    y = np.r_[FAILURES, np.full(2000, 1000)]
    with pytest.warns(be.EstimateWarning, match="default prior would decide"):
        fit = be.Weibull().fit(y, censored=y == 1000, **QUIET)
    shape, scale = (row for _, row in fit.summary().iterrows())
    expected = [0.2098432, 0.2098432, 0.118290, 0.339547]
    assert_allclose(shape[["ml", "map", "ml_lb", "ml_ub"]].astype(float), expected, atol=1e-6)
    assert shape["ml_lb"] < shape["bayes"] < shape["ml_ub"]
    assert np.isnan(scale["bayes"]) and scale["ml_lb"] < scale["median"] < scale["ml_ub"]
    assert "beta" in fit.problems["bayes"] and "(median)" in repr(fit) and "(default)" in scale["prior"]


@undecided
@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.floats(0.2, 10), st.integers(10, 40), st.sampled_from([1, 2, 20, 200]), st.integers(-9, 9))
def test_the_weibull_default_is_flat_in_the_log_of_the_scale(shape, failures, ratio, decade):
    y = np.sort(stats.weibull_min(shape, scale=10.0**decade).rvs(failures * ratio, random_state=0))
    failed, y = np.arange(len(y)) < failures, np.minimum(y, y[failures - 1])
    frame = {"y": y, "censored": ~failed, "group": np.zeros(len(y))}
    row = be.Weibull().fit_groups(frame, by="group", censored="censored", **QUIET).summary().iloc[0]
    levels = np.array([0.025, 0.5, 0.975])
    found = shape_quantiles(y, failed)(row[["bayes_lb", "median", "bayes_ub"]].to_numpy(float))
    assert (np.abs(found - levels) < Z * np.sqrt(levels * (1 - levels) / 2000)).all()


@pytest.mark.thorough
def test_ordinary_data_have_every_mean():
    assert not fit_lacking("", be.Weibull(), stats.weibull_min(0.5).rvs(30, random_state=0)).problems
    assert not fit_lacking("", be.NegativeBinomial(), stats.nbinom(1, 0.1).rvs(50, random_state=0)).problems


@pytest.mark.parametrize("model", [be.Weibull(alpha=2), be.Weibull(alpha="Uniform(1, 3)")])
@pytest.mark.thorough
def test_there_is_no_default_where_flat_is_proper(model):
    assert fit_lacking("", model, [3, 7, 8, 12, 15, 21]).summary()["prior"]["beta"] == "Flat"


@undecided
@pytest.mark.thorough
def test_a_large_negative_binomial_shape_is_not_pulled_down():
    y = stats.nbinom(3000, 3000 / (3000 + 50_000)).rvs(300, random_state=0)
    row = be.NegativeBinomial().fit(y, **QUIET).summary().loc["alpha"]
    assert row["map"] == row["ml"] and abs(row["median"] - row["ml"]) < 0.3 * row["ml_se"]


@pytest.mark.thorough
def test_a_plateau_leaves_the_mean_to_the_default():
    for model, y, name in [
        (be.NegativeBinomial(), stats.poisson(5).rvs(100, random_state=1), "alpha"),
        (be.StudentT(), stats.norm.ppf((np.arange(2000) + 0.5) / 2000), "nu"),
    ]:
        with pytest.warns(be.EstimateWarning, match=f"leave {name} so long a tail"):
            table = model.fit(y, **QUIET).summary()
        assert table["bayes"].isna().tolist() == [row == name for row in table.index]
        assert table["median"][name] > 100 and table["map"][name] == np.inf


@pytest.mark.thorough
def test_very_heavy_tails_have_their_own_peak():
    y = stats.t(0.5).rvs(500, random_state=1)
    table = fit_lacking("", be.StudentT(), y).summary()
    assert_allclose(table["ml"], stats.t.fit(y, 0.5, loc=0, scale=1), rtol=1e-3, atol=1e-4)
    assert table["bayes_lb"]["nu"] < 0.5 < table["bayes_ub"]["nu"] < 0.6


def test_a_likelihood_that_rises_into_its_spike_has_no_maximum():
    y = np.r_[np.zeros(45), stats.cauchy.rvs(size=55, random_state=0)]
    assert "spike" in fit_lacking("ml map bayes", be.StudentT(), y).problems["ml"]


@pytest.mark.parametrize("nu", [30, 2, "Gamma(2, 0.1)"])
def test_two_equal_values_leave_a_student_t_improper(nu):
    fit = fit_lacking("ml map bayes", be.StudentT(nu, "Normal(0, 1)", "HalfNormal(5)"), [5, 5])
    assert "improper" in fit.problems["bayes"]
