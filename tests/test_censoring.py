"""Censored and truncated data in fits, figures, checks and comparisons, against SciPy and statsmodels."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from specimens import SCALAR, fit_lacking, maximise
from statsmodels.duration.survfunc import SurvfuncRight

import bayesest as be
from bayesest.builder.replicates import observed_like

pytestmark = pytest.mark.usefixtures("newton_alone")
censorable = pytest.mark.parametrize("name", ["Exponential", "Weibull", "Gamma", "LogNormal", "Normal"])


def censor(name):
    x = SCALAR[name].data()
    limits = np.quantile(x, np.linspace(0.4, 0.95, len(x)))
    return np.minimum(x, limits), x > limits


@censorable
@pytest.mark.every(3)
@pytest.mark.thorough
def test_censored_fits_match_scipy(name):
    specimen, (y, flags) = SCALAR[name], censor(name)

    def pointwise(scalars):
        frozen = specimen.scipy(*scalars)
        return np.where(flags, frozen.logsf(y), frozen.logpdf(y))

    fit = specimen.model(name).fit(y, censored=flags, random_seed=1, progressbar=False)
    ml = fit.summary()["ml"].to_numpy()
    assert_allclose(
        ml, maximise(lambda x: np.nan_to_num(pointwise(x).sum(), nan=-np.inf), specimen.truth), rtol=1e-6
    )
    assert fit.loglik(**fit.ml) == pytest.approx(pointwise(ml).sum(), rel=1e-10)
    tree = fit.to_arviz()
    assert_allclose(
        tree.log_likelihood["y"][0, 0], pointwise([tree.posterior[p][0, 0].item() for p in fit.ml]), rtol=1e-8
    )
    assert tree.posterior_predictive["y"].max() > y.max()
    assert fit.predict(estimator="ml")["mean"].item() == pytest.approx(specimen.scipy(*ml).mean())
    assert "Kaplan-Meier" in [text.get_text() for text in fit.plot().legends[0].get_texts()]
    assert fit.check().p_value > 1e-3
    theirs = pm.compute_log_likelihood(fit.idata.copy(), model=fit.pymc_model, progressbar=False)
    assert_allclose(theirs.log_likelihood["y"], tree.log_likelihood["y"], rtol=1e-8)


@pytest.mark.parametrize("name", ["Weibull", "Gamma", "LogNormal", "Normal"])
@pytest.mark.every(4)
@pytest.mark.thorough
def test_with_every_value_censored_there_is_no_ml(name):
    fit = fit_lacking("ml", SCALAR[name].model(name, priors=True), [1, 2, 3], censored=[True] * 3)
    assert "censored" in fit.problems["ml"]


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (be.Normal(sigma=1), lambda: stats.norm.logsf(2000, 1)),
        (be.Gamma(alpha=2), lambda: np.log(2001) - 2000),
    ],
)
def test_a_bound_far_in_the_tail_keeps_a_finite_likelihood(model, expected):
    fit, near = (model.fit(y, censored=[False, True][: len(y)], estimators="ml") for y in ([1, 2000], [1]))
    at = dict.fromkeys(fit.ml, 1)
    assert fit.loglik(**at) - near.loglik(**at) == pytest.approx(expected(), rel=1e-10)


def test_values_with_no_order_cannot_be_censored():
    with pytest.raises(be.ModelError, match="in an order"):
        be.Categorical().fit([1, 2], censored=[True, False])


@pytest.mark.parametrize("name", ["Weibull", "Gamma", "LogNormal", "Exponential"])
def test_a_lifetime_censored_at_zero_says_nothing(name):
    y, flags, model = [0, 3, 5, 8, 13, 21, 30], [1, 0, 0, 0, 0, 0, 1], getattr(be, name)()
    ml = model.fit(y, censored=flags, estimators="ml").ml
    assert ml == pytest.approx(model.fit(y[1:], censored=flags[1:], estimators="ml").ml)
    assert name != "Weibull" or ml == pytest.approx({"alpha": 1.19601, "beta": 16.2822}, rel=5e-6)


@pytest.mark.parametrize("name", ["Weibull", "Gamma", "LogNormal", "Normal"])
def test_a_single_last_failure_is_named(name):
    fit = fit_lacking("ml map bayes", getattr(be, name)(), [78, 79, 120, 134, 137], censored=[1, 1, 1, 1, 0])
    assert "single failure" in fit.problems["ml"]


def drawn(fit):
    """The data's panel, and its lines by label."""
    [ax] = [ax for ax in fit.plot().axes if ax.get_ylabel().startswith(("survival", "share"))]
    return ax, {line.get_label(): line.get_data() for line in ax.lines}


def test_late_entry_is_drawn_as_statsmodels_has_it_with_the_fit_on_the_same_footing():
    rng = np.random.default_rng(1)
    entry = rng.uniform(2, 3, 60)
    y, flags = entry + rng.exponential(2, 60), rng.random(60) < 0.3
    fit = be.Exponential().fit(y, censored=flags, truncated=(entry, None), estimators="ml")
    lines, expected = drawn(fit)[1], SurvfuncRight(y, ~flags, entry=entry)
    assert_allclose(np.interp(expected.surv_times, *lines["Kaplan-Meier"]), expected.surv_prob, atol=1e-12)
    x, survival = lines["ML"]
    assert_allclose(survival, np.exp(-fit.ml["lam"] * (x - entry.min())))


def test_turnbulls_curve_of_rows_seen_once_is_the_isotonic_regression():
    rng = np.random.default_rng(2)
    seen = np.sort(rng.uniform(0, 2, 40))
    failed = rng.exponential(1, 40) < seen
    fit = be.Exponential().fit(seen, censored=~failed, left_censored=failed, estimators="ml")
    curve = np.interp(seen, *drawn(fit)[1]["Turnbull"])
    assert_allclose(1 - curve, optimize.isotonic_regression(failed).x, atol=2e-3)


@pytest.mark.thorough
def test_counts_with_no_zeros_are_drawn_checked_and_replicated_without_them():
    counts = np.random.default_rng(3).poisson(1.2, 300)
    fit = be.Poisson().fit(counts[counts > 0], truncated=(1, None), estimators="ml", random_seed=1)
    (x, shares), poisson = drawn(fit)[1]["ML"], stats.poisson(fit.ml["mu"])
    assert_allclose(shares, poisson.pmf(x) / poisson.sf(0))
    assert fit.check().passed
    assert not be.Poisson().fit([1] * 90 + [5] * 20, truncated=(1, None), estimators="ml").check().passed


def test_simulated_rows_follow_a_window_far_in_the_tail():
    record = be.Normal(sigma=1).fit([30.01, 30.1], truncated=(30, 31), estimators="ml").record
    args = {"mu": np.zeros((1, 1)), "sigma": np.ones((1, 1))}
    many = observed_like(record.model, args, record.sample, 500, np.random.default_rng(4))
    assert stats.kstest(many.y.ravel(), stats.truncnorm(30, 31).cdf).pvalue > 0.001


def test_simulated_rows_keep_a_common_grid_of_inspections():
    grid = np.array([0, 1, 1.5, 4, np.inf])
    record = be.Exponential().fit(interval=(grid[:-1], grid[1:]), estimators="ml").record
    many = observed_like(
        record.model, {"lam": np.full((1, 1), 0.5)}, record.sample, 500, np.random.default_rng(5)
    )
    cells, counts = np.unique(np.clip(many.ends, 0, None).reshape(2, -1), axis=1, return_counts=True)
    assert_allclose(cells, [grid[:-1], grid[1:]])
    assert stats.chisquare(counts, 2000 * np.diff(stats.expon.cdf(grid, scale=2))).pvalue > 0.001


def observe(kind, y, rng):
    first = rng.uniform(0.1, 1, len(y))
    second = first + rng.uniform(0.1, 1, len(y))
    if kind == "detection limit":
        return {"data": np.maximum(y, first), "left_censored": y < first}
    if kind == "late entry":
        y, first, second = (x[y > first] for x in (y, first, second))
        return {"data": np.minimum(y, second), "censored": y > second, "truncated": (first, None)}
    which = [y < first, y < second]
    return {"interval": (np.select(which, [0, first], second), np.select(which, [first, second], np.inf))}


kinds = pytest.mark.parametrize("kind", ["detection limit", "late entry", "two inspections"])


def passes(kind, y, rng):
    return be.Exponential().fit(**observe(kind, y, rng), estimators="ml", random_seed=1).check().passed


@kinds
def test_a_check_finds_a_rising_hazard(kind):
    rng = np.random.default_rng(6)
    assert not passes(kind, rng.weibull(3, 80), rng)


@kinds
@pytest.mark.thorough
def test_a_check_holds_its_level(kind):
    rng = np.random.default_rng(7)
    failures = sum(not passes(kind, rng.exponential(1, 40), rng) for _ in range(60))
    assert failures <= stats.binom.isf(0.001, 60, 0.05)


def test_compared_fits_must_be_observed_alike():
    lower, upper = [0, 1, 2, 3, 4], [1, 3, 2, None, 6]
    options = {"interval": (lower, upper), "estimators": "ml"}
    table = be.compare_models([be.Normal(sigma=1), be.Exponential()], **options).table
    assert np.isfinite(table["aic_diff_se"]).all()
    fit = be.Exponential().fit(**options)
    for change in ({"truncated": (None, 9)}, {"interval": ([0, 0.5, 2, 3, 4], [1, 3.5, 2, None, 6])}):
        with pytest.raises(be.DataError, match="different observations"):
            be.compare_models([fit, be.Exponential().fit(**options | change)])


def test_truncation_is_no_conflict_with_a_prior_that_is_right():
    y = 50 + np.random.default_rng(8).exponential(1, 30)
    models = {"right": be.Exponential(lam="Gamma(50, 50)"), "wrong": be.Exponential(lam="Gamma(50, 2500)")}
    result = be.prior_sensitivity(models, y, truncated=(50, None), random_seed=1, progressbar=False)
    assert (result.conflicts["p_value"] < 0.05).tolist() == [False, True]
    replicates = result.fits["right"].to_arviz().posterior_predictive["y"]
    assert replicates.min() >= 50
    assert replicates.mean() == pytest.approx(51, abs=0.3)
