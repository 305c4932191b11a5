"""Ordered levels under each link, against statsmodels and the plain family's groups."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from specimens import Z, fit_lacking
from statsmodels.miscmodels.ordinal_model import OrderedModel

import bayesest as be
from bayesest.models.text import parse_model

pytestmark = pytest.mark.usefixtures("newton_alone")
ML = {"estimators": "ml"}
LATENT = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}
RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": RNG.normal(size=150), "g": np.repeat(list("abc"), 50)})
ROWS["y"] = np.digitize(ROWS["x"] + (ROWS["g"] == "b") + RNG.normal(size=150), [-0.7, 0.3, 1.4])
DESIGN = pd.get_dummies(ROWS[["x", "g"]], drop_first=True, dtype=float)


def peer_for(link):
    return OrderedModel(ROWS["y"], DESIGN, distr=LATENT[link]).fit(method="newton", disp=0)


@pytest.mark.parametrize("link", LATENT)
def test_a_link_and_a_factor_match_statsmodels(link):
    model, peer = be.OrderedLogistic("y ~ x + g", link=link), peer_for(link)
    fit = model.fit(ROWS, **ML)
    assert_allclose(fit.ml["coef"], peer.params[:3], rtol=1e-5)
    assert_allclose(fit.summary()["ml_se"][:3], peer.bse[:3], rtol=1e-3)
    assert_allclose(fit.ml["cutpoints"], peer.model.transform_threshold_params(peer.params)[1:-1], rtol=1e-5)
    assert fit.loglik() == pytest.approx(peer.llf)
    assert_allclose(fit.predict(ROWS[:3], "ml")["mean"].unstack(), peer.predict(DESIGN[:3]), rtol=1e-4)
    assert parse_model(repr(model)) == model


@pytest.mark.parametrize("link", ["probit", "cloglog"])
def test_the_pymc_model_has_the_link(link):
    fit = be.OrderedLogistic("y ~ x + g", link=link).fit(ROWS, **ML)
    observed = pm.logp(fit.pymc_model["y"], ROWS["y"].to_numpy()).sum()
    values = {fit.pymc_model[name]: np.asarray(value) for name, value in fit.ml.items()}
    assert observed.eval(values, mode="FAST_COMPILE") == pytest.approx(peer_for(link).llf)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.sampled_from(list(LATENT)), st.lists(st.integers(1, 40), min_size=3, max_size=3))
def test_cutpoints_alone_are_the_link_of_the_cumulative_shares(link, totals):
    table = be.OrderedLogistic(link=link).fit(np.repeat([0, 1, 2], totals), **ML).summary()
    count, latent = sum(totals), LATENT[link]
    assert_allclose(table["ml"], latent.ppf(np.cumsum(totals)[:2] / count), atol=1e-12)
    lowest = stats.binom(count, latent.cdf(table.iloc[0][["ml", "ml_lb", "ml_ub"]].astype(float)))
    peak, *ends = lowest.logpmf(totals[0])
    assert_allclose(2 * (peak - np.array(ends)), stats.chi2.ppf(0.95, 1), rtol=1e-5)


def test_a_cloglog_link_has_hazard_ratios_and_a_probit_none():
    fit = be.OrderedLogistic("y ~ x", link="cloglog").fit(ROWS, **ML)
    lower, higher = (np.log1p(-fit.cdf({"x": [x], "y": [1]}, "ml")) for x in (0, 1))
    ratio = fit.ratios().loc[("hazard ratio", "x")]
    assert ratio["ml"] == pytest.approx(np.ravel(higher / lower)[0])
    limits = fit.summary().loc["coef[x]", ["ml_ub", "ml_lb"]].astype(float)
    assert_allclose(ratio[["ml_lb", "ml_ub"]], np.exp(-limits))
    assert "ratio" not in str(be.OrderedLogistic("y ~ x", link="probit").fit(ROWS, **ML))


@pytest.mark.parametrize("link", ["probit", "cloglog"])
def test_separation_is_named_under_any_link(link):
    rows = ROWS.assign(y=np.digitize(ROWS["x"], [-0.5, 0.5]))
    fit = fit_lacking("ml map bayes", be.OrderedLogistic("y ~ x", link=link), rows)
    assert "separated by coef[x]" in fit.problems["ml"]


def test_models_with_different_links_are_not_nested():
    models = [be.OrderedLogistic("y ~ x"), be.OrderedLogistic("y ~ x + g", link="probit")]
    table = be.compare_models([model.fit(ROWS, **ML) for model in models]).table
    assert "lr" not in table or table["lr"].isna().all()


@pytest.mark.parametrize("link", LATENT)
@pytest.mark.parametrize("cutpoints", [None, [-1, 0, 1.5]])
def test_a_factor_on_all_that_is_unknown_gives_the_groups(link, cutpoints):
    """Two levels have one cutpoint, for which eta can stand in. Known cutpoints leave eta alone to estimate."""
    rows = ROWS if cutpoints else ROWS.assign(y=1 * (ROWS["y"] > 1))
    options = {"cutpoints": cutpoints, "link": link}
    fit = be.OrderedLogistic("y ~ 0 + g" if cutpoints else "y ~ g", **options).fit(rows, **ML)
    groups = be.OrderedLogistic(**options).fit_groups(rows[["y", "g"]], by="g", **ML)
    expected = [groups[key].logpdf(own["y"], "ml") for key, own in rows.groupby("g")]
    assert_allclose(fit.logpdf(rows, "ml"), np.concatenate(expected), atol=1e-6)


def test_cutpoints_take_no_formula_and_no_unknown_link():
    with pytest.raises(be.ModelError, match="use fit_groups"):
        be.OrderedLogistic("y ~ x", cutpoints="~ g")
    with pytest.raises(be.ModelError, match="probit"):
        be.OrderedLogistic("y ~ x", link="probitt")


@pytest.mark.thorough
@pytest.mark.parametrize("link", ["probit", "cloglog"])
def test_the_posterior_under_a_link_is_that_of_quadrature(link):
    rows = ROWS[:40].assign(y=lambda rows: np.minimum(rows["y"], 2))
    table = be.OrderedLogistic("y ~ x", link=link).fit(rows, random_seed=1, progressbar=False).summary()
    axes = (np.linspace(row.ml - 6 * row.ml_se, row.ml + 6 * row.ml_se, 41) for row in table.itertuples())
    points = np.array(np.meshgrid(*axes)).reshape(3, -1)
    ends = np.pad(points[1:], [(1, 1), (0, 0)], constant_values=(-np.inf, np.inf))
    eta = np.outer(rows["x"], points[0])
    shares = LATENT[link].cdf(ends[rows["y"] + 1] - eta) - LATENT[link].cdf(ends[rows["y"]] - eta)
    expected = np.average(points, axis=1, weights=shares.clip(0).prod(0))
    assert (np.abs(table["bayes"] - expected) < Z * table["mcse_mean"]).all()


@pytest.mark.parametrize("levels", [[1, 2, 3, 4], [10, 20, 40, 80]])
def test_intervals_and_truncation_with_a_formula_are_in_the_levels_own_numbers(levels):
    levels, y, index = np.array(levels), ROWS["y"].to_numpy(), np.arange(len(ROWS))
    merged = np.isin(y, (1, 2)) & (index % 3 == 0)
    lower, upper = np.where(merged, 1, y), np.where(merged, 2, y)
    top = np.where((upper <= 2) & (index % 2 == 0), 2, 3)
    data = pd.DataFrame({"x": ROWS["x"], "low": levels[lower], "high": levels[upper], "top": levels[top]})
    fit = be.OrderedLogistic("~ x").fit(data, interval=("low", "high"), truncated=(None, "top"), **ML)
    edges = np.r_[-np.inf, fit.ml["cutpoints"], np.inf]
    below, within, recordable = (
        stats.logistic.cdf(edges[at] - fit.ml["coef"]["x"] * ROWS["x"]) for at in (lower, upper + 1, top + 1)
    )
    assert_allclose(fit.loglik(), np.log((within - below) / recordable).sum())
