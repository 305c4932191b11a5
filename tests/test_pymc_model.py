"""`fit.pymc_model` is the model that was fitted: with no shortcuts it gives the same fit, and PyMC's functions work."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from specimens import SPECIMENS, VECTOR, Z, for_each

import bayesest as be
from bayesest.inference.estimate import estimate
from bayesest.inference.intervals import intervals
from bayesest.inference.model_problem import ModelProblem
from bayesest.models.text import families

pytestmark = pytest.mark.filterwarnings("ignore")
SEEDED = {"random_seed": 1, "progressbar": False}
UNCOMPILED = {"compile_kwargs": {"mode": "FAST_COMPILE"}}
LEAST_SQUARES = ("LinearRegression", "NonlinearRegression")
"""Their limits are those of the t distribution, which no general model can know of."""
CORNERED = ("Laplace", "GenPareto")
"""A general model cannot break a tie between two middle values, nor follow a threshold among three parameters."""


def wrapped(fit):
    return be.from_pymc(fit.pymc_model).fit(estimators=fit.record.settings.estimators, **SEEDED).summary()


def as_a_batch(fit):
    """The same by importance sampling, since NUTS would take seconds to compile for each model."""
    problem = ModelProblem(fit.pymc_model)
    with np.errstate(all="ignore"):
        found = estimate(problem, replace(fit.record.settings, alone=False), np.random.default_rng(0))
        columns = found.summary(intervals(problem, found, 0.95), 0.95)
    return pd.DataFrame({name: x[0] for name, x in columns.items()}, problem.scalar_names())


def compare(fit, strict, refit=wrapped):
    """Without boundary rules an estimate may be NaN where the probes cannot decide, but never another number."""
    ours = fit.summary()
    plain = refit(fit).loc[ours.index]
    limits = [] if type(fit.model).__name__ in LEAST_SQUARES else ["ml_lb", "ml_ub"]
    if (
        "xi" in plain.index and plain["ml"]["xi"] == -1
    ):  # The model's range ends there, so that is its maximum.
        assert "spike" in fit.problems["ml"]
        return
    for column in ("ml", "map", *limits):
        undecided = plain[column].isna() | (ours["ml"].notna() & ours[column].isna() & (column in limits))
        rows = slice(None) if strict else ~undecided
        assert_allclose(plain[column][rows], ours[column][rows], rtol=1e-5, atol=1e-9, err_msg=column)
    assert not (plain["bayes"].notna() & ours["bayes"].isna()).any()
    assert not strict or plain["bayes"].notna().all()
    assert not (
        abs(ours["bayes"] - plain["bayes"]) > Z * np.hypot(ours["mcse_mean"], plain["mcse_mean"])
    ).any()


@for_each(families())
@pytest.mark.every(2)
def test_the_fit_without_shortcuts_is_the_same(name, monkeypatch, pytestconfig):
    ends, find_map, specimen = [], pm.find_MAP, SPECIMENS[name]
    monkeypatch.setattr(pm, "find_MAP", lambda **given: ends.append(end := find_map(**given)) or end)
    fit = specimen.model(name, priors=True).fit(specimen.data(), **SEEDED)
    modes = [fit.ml, fit.map] if specimen.smooth else []
    for estimates, end in zip(modes, ends[: len(modes)], strict=True):
        for parameter, value in estimates.items():
            assert_allclose(end["posterior"][parameter].squeeze(), value, rtol=0.01)
    compare(fit, name not in CORNERED, wrapped if pytestconfig.getoption("--thorough") else as_a_batch)


@for_each(families())
@pytest.mark.every(5)
@pytest.mark.thorough
def test_small_and_degenerate_data(name):
    specimen, rng = SPECIMENS[name], np.random.default_rng(0)
    model = specimen.model(name, **({"categories": [0, 1, 2]} if name == "Categorical" else {}))
    for rows in [[7, 7, 7]] if name in VECTOR else (rng.integers(40, size=4), [7, 7, 7]):
        compare(model.fit(specimen.data().take(rows, axis=0), estimators=["ml", "map"]), strict=False)


@pytest.mark.thorough
def test_a_default_prior_is_for_bayes_alone_in_the_model_too():
    fit = be.Weibull().fit([3, 7, 12], **SEEDED)
    plain = be.from_pymc(fit.pymc_model).fit(**SEEDED)
    assert plain.map == pytest.approx(fit.ml) and plain.problems == fit.problems


@pytest.mark.parametrize(
    "model", [be.MvNormal(), be.MvNormal(prior="NormalInverseWishart([5e4, 5e4], 1, 4, [[1, 0], [0, 1]])")]
)
def test_pymc_can_copy_the_model_and_starts_where_the_data_are(model):
    fit = model.fit(5e4 + 1e3 * SPECIMENS["MvNormal"].data(), draws=10, **SEEDED)
    assert np.allclose(fit.pymc_model.initial_point()["mu"], 5e4, rtol=0.1)
    theirs = pm.compute_log_likelihood(
        fit.idata.copy(), model=fit.pymc_model, progressbar=False, **UNCOMPILED
    )
    assert np.allclose(theirs.log_likelihood["y"], fit.to_arviz().log_likelihood["y"])


@pytest.mark.thorough
def test_pymc_predicts_from_the_posterior_with_a_prior_per_term():
    data = {"x": [0, 1, 2, 3, 4, 5], "y": [1, 3.1, 4.9, 7, 9.1, 10.9]}
    fit = be.LinearRegression("y ~ x", coef={"Intercept": "Normal(0, 50)", "x": "Gamma(2, 0.1)"}).fit(
        data, **SEEDED
    )
    drawn = pm.sample_posterior_predictive(fit.idata, model=fit.pymc_model, **SEEDED, **UNCOMPILED)
    assert_allclose(drawn["posterior_predictive"]["y"].median(("chain", "draw")), data["y"], atol=0.15)


@pytest.mark.parametrize("priors", [{}, {"mu": "Normal(0, 1)", "sigma": "HalfNormal(1)"}])
def test_a_student_t_with_priors_left_out_has_no_prior_predictive(priors):
    fit = be.StudentT(**priors).fit([1, 2, 3, 4, 9], estimators="ml")
    with pytest.raises(NotImplementedError, match="Cannot sample from flat"):
        pm.sample_prior_predictive(model=fit.pymc_model, **UNCOMPILED)
