"""What a fit takes and what it gives, beyond the estimates."""

import io

import arviz as az
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats
from specimens import SPECIMENS, Z

import bayesest as be

VALUES = [3, 7, 8, 12, 15, 121]
COLUMNS = "ml ml_se ml_lb ml_ub map bayes median sd bayes_lb bayes_ub mcse_mean ess_bulk ess_tail r_hat prior"


@pytest.mark.parametrize(
    "data",
    [
        tuple(VALUES),
        iter(VALUES),
        *(np.array(VALUES, dtype) for dtype in ("int8", "uint64", "float16", ">f4", "longdouble", "object")),
        np.array(VALUES)[:, None],
        np.ma.masked_equal([*VALUES, -1], -1),
        pd.Series([*VALUES, None], list("gfedcba"), dtype="Int64"),
        pd.Series(VALUES, dtype="category"),
        pd.DataFrame({"x": VALUES}, [0] * 6),
        pl.Series([*VALUES, None]),
        pl.DataFrame({"x": VALUES}),
        xr.DataArray(VALUES, dims="time"),
    ],
    ids=lambda data: type(data).__name__,
)
def test_any_container_gives_the_same_fit(data):
    assert be.Normal().fit(data, missing="drop").ml == pytest.approx(
        {"mu": np.mean(VALUES), "sigma": np.std(VALUES)}
    )


@pytest.mark.parametrize(
    "data",
    [
        "1, 2",
        None,
        [1, "two"],
        [[1, 2], [3]],
        np.ones((2, 2)),
        np.ones((2, 2, 2)),
        [1j, 2],
        pd.date_range("2020", periods=3),
    ],
)
def test_what_is_not_a_column_of_numbers_is_refused(data):
    with pytest.raises(be.DataError):
        be.Normal().fit(data)


def test_a_fit_and_its_data_are_independent():
    data, weights = np.array(VALUES, float), np.ones(6)
    fit = be.Normal().fit(data, weights=weights, random_seed=1)
    assert data.tolist() == VALUES
    data[:], weights[:] = 0, 5
    fit.ml["mu"] = 0
    table = fit.summary()
    table.loc["mu", "ml"] = np.nan
    assert fit.update([4]).ml["mu"] == pytest.approx(np.mean([*VALUES, 4]))
    assert (
        fit.idata.observed_data["y"].values.tolist() == VALUES
        and fit.summary()["ml"]["mu"] == fit.ml["mu"] > 0
    )


def test_options_may_name_columns_and_update_reads_them_again():
    frame = pd.DataFrame({"t": VALUES, "n": [1, 2, 1, 3, 1, 1], "lost": ["no", "yes"] * 3, "note": None})
    fit = be.Exponential().fit(frame[:3], column="t", weights="n", censored="lost").update(frame[3:])
    assert fit.ml["lam"] == pytest.approx(3 / (frame["t"] @ frame["n"]))
    trials = be.Binomial("n").fit({"k": [1, 2], "n": [4, 8]})
    assert trials.ml["p"] == 0.25 and trials.predict([100], "ml")["mean"].item() == 25


def test_the_seed_is_recorded_and_a_generator_advances():
    fit, rng = be.Poisson().fit(VALUES), np.random.default_rng(0)
    assert be.Poisson().fit(VALUES, random_seed=fit.random_seed).bayes == fit.bayes
    assert be.Poisson().fit(VALUES, random_seed=rng).bayes != be.Poisson().fit(VALUES, random_seed=rng).bayes


def test_the_summary_is_arvizs():
    fit = be.Gamma().fit(VALUES, random_seed=1, ci_prob=0.8, chains=2, draws=700, progressbar=False)
    ours, theirs = fit.summary(), az.summary(fit.idata, ci_prob=0.8, ci_kind="eti", round_to="none")
    assert list(ours.columns) == COLUMNS.split() and fit.idata.posterior["beta"].shape == (2, 700)
    shared = ["sd", "mcse_mean", "ess_bulk", "r_hat"]
    assert_allclose(
        ours[["bayes", "bayes_lb", "bayes_ub", *shared]], theirs[["mean", "eti80_lb", "eti80_ub", *shared]]
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["Normal", "Poisson", "LinearRegression"])
def test_arviz_plots_and_loo(name):
    fit = (
        SPECIMENS[name]
        .model(name, priors=name == "Poisson")
        .fit(SPECIMENS[name].data(), random_seed=1, draws=250)
    )
    tree = fit.to_arviz()
    assert fit.loglik(**fit.ml) - 8 < az.loo(tree).elpd < fit.loglik(**fit.ml)
    assert az.plot_dist(tree) and (az.plot_ppc_rootogram if name == "Poisson" else az.plot_ppc_dist)(tree)


def test_derive_and_prob():
    fit = be.Bernoulli().fit([1] * 6 + [0] * 4, random_seed=1)
    row = fit.derive(odds=lambda p: p / (1 - p)).loc["odds"]
    assert row["ml_se"] == pytest.approx(np.sqrt(0.024) / 0.4**2, rel=1e-5)
    assert_allclose(row[["bayes", "median"]], [7 / 4, stats.betaprime(7, 5).median()], rtol=5e-3)
    assert fit.prob(lambda p: 0.2 < p < 0.5) == pytest.approx(
        np.diff(stats.beta(7, 5).cdf([0.2, 0.5]))[0], abs=1e-3
    )
    with pytest.warns(be.EstimateWarning, match="heavy"):
        assert np.isnan(
            be.Bernoulli().fit([1] * 5, random_seed=1).derive(odds=lambda p: p / (1 - p))["bayes"].item()
        )
    with pytest.raises(be.ModelError, match="'q'"):
        fit.prob(lambda q: q > 0)
    line = be.LinearRegression("y ~ x").fit(SPECIMENS["LinearRegression"].data(), random_seed=1)
    curve = line.predict({"x": [2]}).iloc[0]
    row = line.derive(end=lambda coef: coef["Intercept"] + 2 * coef["x"], top=lambda coef: coef.max()).loc[
        "end"
    ]
    assert row["bayes"] == pytest.approx(curve["mean"], abs=Z * row["mcse_mean"])
    design = np.c_[np.ones(40), np.linspace(0, 2, 40)]
    assert row["ml_se"] == pytest.approx(
        line.ml["sigma"] * np.sqrt(40 / 38 * ([1, 2] @ np.linalg.inv(design.T @ design) @ [1, 2])), rel=1e-5
    )


def test_densities_outside_the_support():
    fit = be.Poisson().fit(VALUES)
    assert fit.logpdf([-1, 2.5]).tolist() == [-np.inf] * 2 and fit.cdf([-1, np.inf]).tolist() == [0, 1]
    assert fit.cdf(20.5) == fit.cdf(20) and fit.loglik(mu=[-1, 0]).tolist() == [-np.inf] * 2
    assert be.Normal().fit(VALUES).loglik(mu=np.ones((3, 1)), sigma=[1, 2]).shape == (3, 2)


@pytest.mark.filterwarnings("ignore")
def test_power_scale_is_arvizs_and_copes_with_flat_priors():
    fit = be.Poisson("Gamma(200, 20)").fit(VALUES, random_seed=1)
    assert_allclose(fit.power_scale().iloc[:, :2], az.psense_summary(fit.to_arviz()).iloc[:, :2], rtol=0.02)
    assert "conflict" in fit.power_scale()["diagnosis"].item()
    assert be.Poisson().fit(VALUES).power_scale()["prior"].item() == 0


@pytest.mark.parametrize("name", ["Gamma", "Poisson", "MvNormal"])
@pytest.mark.thorough
def test_checks_hold_their_level(name):
    """P-values of true models are uniform, or conservative where several tests are combined."""
    specimen = SPECIMENS[name]
    tables = [
        specimen.model(name).fit(specimen.data(seed), estimators="ml", random_seed=seed).check().table
        for seed in range(40)
    ]
    assert stats.kstest([table["p_value"].iloc[-1] for table in tables], "uniform").pvalue > 1e-3


def test_checks_see_a_wrong_family():
    skewed = np.random.default_rng(0).lognormal(size=(150, 2))
    check = be.Normal().fit(skewed[:, 0]).check()
    assert check.table["p_value"]["normality (Shapiro-Wilk)"] == pytest.approx(
        stats.shapiro(skewed[:, 0]).pvalue, rel=1e-6
    )
    for wrong in (
        check,
        be.MvNormal().fit(skewed).check(),
        be.Poisson().fit((5 * skewed[:, 0]).round()).check(),
    ):
        assert not wrong.passed and "does not fit" in repr(wrong)
    assert be.LogNormal().fit(skewed[:, 0], random_seed=1).check().passed


def test_groups(tmp_path):
    frame = pd.DataFrame(
        {"site": np.repeat(["b", "a", "flat"], [30, 9, 3]), "x": [*SPECIMENS["Weibull"].data()[:39], 2, 2, 2]}
    )
    with pytest.warns(be.EstimateWarning, match="1 of 3 groups") as caught:
        groups = be.Weibull().fit_groups(frame, by="site", column="x", random_seed=1)
    assert len(caught) == 1 and list(groups) == ["a", "b", "flat"] and list(groups.problems) == ["flat"]
    for site in "ab":
        alone, table = (
            be.Weibull().fit(frame["x"][frame["site"] == site], random_seed=1).summary(),
            groups.summary().loc[site],
        )
        assert_allclose(table[["ml", "map", "ml_ub"]], alone[["ml", "map", "ml_ub"]], rtol=1e-6)
        errors = np.hypot(table["mcse_mean"], alone["mcse_mean"])
        assert abs(table["bayes"] - alone["bayes"])["alpha"] < Z * errors["alpha"]
        assert table["sd"].isna().equals(alone["sd"].isna())
        assert (
            table["prior"].tolist() == alone["prior"].tolist()
            and groups[site].bayes == table["bayes"].to_dict()
        )
    groups.report(tmp_path / "groups.html")
    assert "all equal" in (tmp_path / "groups.html").read_text()
    shares = be.Categorical().fit_groups({"g": [1, 1, 2, 2], "h": 0, "x": list("abbc")}, by=["g", "h"])
    assert shares[2, 0].ml["p"].to_dict() == {"a": 0, "b": 0.5, "c": 0.5}
    lines = be.LinearRegression("y ~ x").fit_groups(
        SPECIMENS["LinearRegression"].data().assign(g=np.arange(40) % 2), by="g"
    )
    assert_allclose(
        lines[1].ml["coef"][::-1], np.polyfit(*SPECIMENS["LinearRegression"].data()[1::2].T.to_numpy(), 1)
    )


def test_labels_stay_text(tmp_path):
    fit = be.Categorical().fit(["<b>", r"$\bad{$", "=1+1", "_x", "<b>"])
    fit.report(tmp_path / "report.html")
    for html in ((tmp_path / "report.html").read_text(), fit._repr_html_()):
        assert "<b>" not in html and "&lt;b&gt;" in html and "http" not in html.split("base64")[0]
    fit.plot().savefig(io.BytesIO())


def test_a_series_of_weights_follows_the_index_if_the_data_have_one():
    frame = pd.DataFrame({"x": [1, 2, 9], "w": [5, 1, 1]})
    assert be.Poisson().fit(frame["x"], weights=frame["w"][::-1]).ml["mu"] == 16 / 7
    assert be.Poisson().fit([9, 2, 1], weights=frame["w"][::-1]).ml["mu"] == 16 / 7


def test_long_data_with_a_rare_level_can_be_checked():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"g": ["a", "b", "c", "d"] + ["e"] * 49_996, "x": rng.normal(size=50_000)})
    fit = be.LinearRegression("y ~ g + x").fit(
        frame.assign(y=frame["x"] + rng.normal(size=50_000)), random_seed=1
    )
    assert fit.check().p_value > 1e-3
