"""One contract, run on every family that the package exports."""

import pickle
from dataclasses import replace
from functools import cache

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from specimens import SCALAR, SPECIMENS, Z, draws_of, for_each, maximise

import bayesest as be
from bayesest.core import cache as graphs
from bayesest.core.options import Settings
from bayesest.inference.estimate import estimate
from bayesest.inference.intervals import intervals
from bayesest.models.text import families, parse_model

every_family = for_each(families())
scalar_families = for_each(SCALAR)
heavy_tails = pytest.mark.filterwarnings("ignore:The predictive distribution has no finite")


@cache
def fitted(name, priors):
    specimen = SPECIMENS[name]
    return specimen.model(name, priors).fit(specimen.data(), random_seed=1, progressbar=False)


def test_every_family_has_an_outside_oracle():
    assert set(families()) == set(SPECIMENS)


@scalar_families
def test_modes_maximise_scipys_density(name):
    specimen, table = SCALAR[name], fitted(name, True).summary()
    data, start = specimen.data(), table["bayes"].to_numpy()
    densities = {
        "ml": lambda x: specimen.loglik(data, x),
        "map": lambda x: specimen.logpost(data, x, table["prior"]),
    }
    for estimator, density in densities.items():
        best = maximise(density, start)
        if name == "Laplace" and estimator == "ml":  # The likelihood is level between the middle two values.
            best[0] = np.median(data)
        if name == "GenPareto":  # Nelder-Mead stalls against the jump, so it finishes without the threshold.
            best[1:] = maximise(lambda rest: density(np.r_[data.min(), rest]), best[1:])  # noqa: B023
        if name == "Pareto":
            best[:1] = maximise(lambda rest: density(np.r_[rest, data.min()]), best[:1])  # noqa: B023
        assert_allclose(table[estimator], best, rtol=1e-6)


@scalar_families
def test_posterior_matches_quadrature(name):
    specimen, fit = SCALAR[name], fitted(name, True)
    table, draws = fit.summary(), draws_of(fit)
    low, high = draws.min(0) - 2 * draws.std(0), draws.max(0) + 2 * draws.std(0)
    for i in specimen.jumps:  # End the grid at a jump, which no rule integrates across.
        (high if draws[0, i] < table["ml"].iloc[i] else low)[i] = table["ml"].iloc[i]
    steps = {1: 2000, 2: 200, 3: 36}[len(table)]
    axes = [a + (b - a) * (np.arange(steps) + 0.5) / steps for a, b in zip(low, high, strict=True)]
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(table))
    logs = specimen.logpost(specimen.data(), grid, table["prior"])
    weights = np.exp(logs - logs.max()) / np.exp(logs - logs.max()).sum()
    mean = weights @ grid
    assert (np.abs(table["bayes"] - mean) < Z * table["mcse_mean"]).all()
    assert_allclose(table["sd"], np.sqrt(weights @ (grid - mean) ** 2), rtol=0.12)
    assert table["ess_bulk"].min() > 1000
    assert_allclose(table["bayes"], draws.mean(0), rtol=1e-12)


@scalar_families
def test_profile_limits_are_where_the_likelihood_has_dropped(name):
    specimen, table = SCALAR[name], fitted(name, True).summary()
    if "Regression" in name:
        pytest.skip("t and Wald limits are held to statsmodels in test_regression.py")
    data, ml = specimen.data(), table["ml"].to_numpy()
    for (i, _), limit in np.ndenumerate(table[["ml_lb", "ml_ub"]]):
        if limit not in (ml[i], np.inf):

            def height(rest, i=i, limit=limit):
                return specimen.loglik(data, np.insert(rest, i, limit))

            rest = (
                np.delete(ml, i) if len(ml) == 1 or name == "Uniform" else maximise(height, np.delete(ml, i))
            )
            drop = 5.9914645 if i in specimen.jumps else 3.8414588
            assert 2 * (specimen.loglik(data, ml) - height(rest)) == pytest.approx(drop, abs=1e-4)


@every_family
def test_likelihoods_agree_with_scipy_constants_included(name):
    specimen, fit = SPECIMENS[name], fitted(name, True)
    expected = specimen.pointwise(specimen.data(), *fit.summary()["map"])
    assert fit.loglik(**fit.map) == pytest.approx(expected.sum(), rel=1e-10)
    assert_allclose(fit.logpdf(specimen.data(), "map"), expected, rtol=1e-9)
    model = fit.pymc_model
    point = {name: np.asarray(value) for name, value in fit.map.items()}
    [observed] = model.observed_RVs
    logp = pm.logp(observed, model.rvs_to_values[observed]).sum()
    inputs = {
        rv: point[rv.name] if rv.name in point else fit.map["coef"][rv.name[5:-1]] for rv in model.free_RVs
    }
    assert logp.eval(inputs, mode="FAST_COMPILE") == pytest.approx(expected.sum(), rel=1e-7)


@scalar_families
@heavy_tails
def test_predictions_agree_with_scipy(name):
    specimen, fit = SCALAR[name], fitted(name, True)
    data, frozen = specimen.data(), specimen.scipy(*fit.summary()["map"])
    y = data["y"].to_numpy() if "Regression" in name else data
    assert_allclose(fit.cdf(data, "map"), frozen.cdf(y), rtol=1e-8, atol=1e-14)
    expected = [frozen.mean(), frozen.median(), frozen.std(), frozen.ppf(0.025), frozen.ppf(0.975)]
    expected = np.nan_to_num(np.column_stack(expected), nan=np.nan, posinf=np.nan)
    assert_allclose(fit.predict(estimator="map").iloc[:, :5], expected, rtol=1e-7, atol=1e-9)
    mixture = specimen.scipy(*draws_of(fit).T[..., None])
    assert_allclose(fit.cdf(data), mixture.cdf(y).mean(0), atol=1e-3)
    assert_allclose(
        np.exp(fit.logpdf(data)),
        np.exp(specimen.pointwise(data, *draws_of(fit).T[..., None])).mean(0),
        rtol=5e-3,
    )


@every_family
def test_with_no_priors_map_is_ml_and_no_prior_moves_ml(name):
    specimen = SPECIMENS[name]
    table = specimen.model(name).fit(specimen.data(), estimators=["ml", "map"]).summary()
    assert_allclose(table["map"], table["ml"], rtol=1e-9)
    assert_allclose(table["ml"], fitted(name, True).summary()["ml"], rtol=1e-9)


@for_each([name for name, specimen in SPECIMENS.items() if specimen.powers])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.filterwarnings("ignore:No Bayes estimate of some")
@pytest.mark.every(5)
def test_other_units_give_the_same_answer(name, unit):
    specimen, data = SPECIMENS[name], SPECIMENS[name].data()
    scaled = data.assign(y=data["y"] * unit) if "Regression" in name else data * unit
    table = specimen.model(name).fit(scaled, random_seed=2, progressbar=False).summary()
    usual, factor = fitted(name, False).summary(), unit ** np.array(specimen.powers)
    for column in ("ml", "map", "ml_se", "ml_lb", "ml_ub"):
        assert_allclose(table[column] / factor, usual[column], rtol=1e-8 if len(column) < 4 else 1e-4)
    assert table["bayes"].isna().equals(usual["bayes"].isna())
    gaps = np.abs(table["bayes"] / factor - usual["bayes"]) / (np.sqrt(2) * usual["mcse_mean"])
    assert (gaps.dropna() < Z).all() and gaps.notna().any()


@every_family
def test_the_batch_path_equals_fit_and_compiles_once(name):
    specimen, fit = SPECIMENS[name], fitted(name, True)
    model, expected = fit.model, fit.summary()

    def run(seeds):
        samples = [model.encode(model.read(specimen.data(seed))) for seed in seeds]
        sample = replace(samples[0], y=np.concatenate([each.y for each in samples]))
        problem = model.problem(sample)
        found = estimate(problem, Settings(keep_draws=False), np.random.default_rng(0))
        return found.summary(intervals(problem, found, 0.95), 0.95)

    found = {column: values[1] for column, values in run([5, 0, 6]).items()}
    for column in ("ml", "map", "ml_se", "ml_lb", "ml_ub"):
        assert_allclose(found[column], expected[column], rtol=1e-8 if len(column) < 4 else 1e-4)
    assert (
        np.abs(found["bayes"] - expected["bayes"]) < Z * np.hypot(found["mcse_mean"], expected["mcse_mean"])
    ).all()
    before = graphs.compilations
    run([7, 8])
    assert graphs.compilations == before


@every_family
@pytest.mark.every(2)
def test_weights_repeat_rows_and_update_joins_them(name):
    specimen, model = SPECIMENS[name], fitted(name, True).model
    data, weights = pd.DataFrame(specimen.data()), np.arange(40) % 3
    options = {"estimators": ["ml", "map"], "random_seed": 1}
    repeated = model.fit(data.loc[data.index.repeat(weights)], **options).summary()
    pd.testing.assert_frame_equal(model.fit(data, weights=weights, **options).summary(), repeated, rtol=1e-5)
    updated = model.fit(data[::2], **options).update(data[1::2]).summary()
    assert_allclose(updated[["ml", "map"]], fitted(name, True).summary()[["ml", "map"]], rtol=1e-8)


@every_family
@heavy_tails
def test_seeds_text_pickles_and_files_reproduce_a_fit(name, tmp_path):
    fit = fitted(name, True)
    assert parse_model(repr(fit.model)) == fit.model == pickle.loads(pickle.dumps(fit.model))
    again = fit.model.fit(SPECIMENS[name].data(), random_seed=1, progressbar=False)
    fit.save(tmp_path / "fit.nc")
    for other in (again, pickle.loads(pickle.dumps(fit)), be.load(tmp_path / "fit.nc")):
        pd.testing.assert_frame_equal(other.summary(), fit.summary(), check_exact=True)
        pd.testing.assert_frame_equal(other.predict(estimator="map"), fit.predict(estimator="map"))
    with pytest.raises(AttributeError):
        fit.model.anything = 1


@every_family
def test_bad_data_and_names_are_refused(name):
    specimen = SPECIMENS[name]
    model, data = specimen.model(name), pd.DataFrame(specimen.data()).astype(float)
    spoilt = data.copy()
    spoilt.iloc[3, -1] = np.nan
    with pytest.raises(be.DataError, match="row 3"):
        model.fit(spoilt)
    dropped = model.fit(spoilt, missing="drop", estimators="ml")
    assert "1 dropped" in repr(dropped)
    assert_allclose(dropped.summary()["ml"], model.fit(data.drop(index=3), estimators="ml").summary()["ml"])
    with pytest.raises(be.DataError):
        model.fit(data[:0])
    with pytest.raises(be.DataError, match="weights"):
        model.fit(data, weights=-np.ones(40))
    if name != "Categorical":  # Any value is a label.
        with pytest.raises(be.DataError, match="inf"):
            model.fit(spoilt.fillna(np.inf))
    with pytest.raises(be.ModelError, match="nonsense"):
        specimen.model(name, nonsense=1)


@every_family
def test_arviz_figures_and_checks_work_quietly(name, capfd):
    fit = fitted(name, True)
    tree = fit.to_arviz()
    assert {"log_likelihood", "log_prior", "posterior_predictive", "prior"} <= set(tree.children)
    expected = SPECIMENS[name].pointwise(SPECIMENS[name].data(), *draws_of(fit)[0])
    assert_allclose(tree.log_likelihood["y"].values[0, 0], expected, rtol=1e-9)
    assert_allclose(
        az.summary(tree, round_to="none")["ess_bulk"].loc[fit.summary().index], fit.summary()["ess_bulk"]
    )
    assert fit.plot().axes and fit.check().plot().axes
    assert not fit.check().p_value < 1e-3
    assert capfd.readouterr() == ("", "")
