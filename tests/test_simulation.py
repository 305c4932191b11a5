"""Data simulated before any are seen, and the toolbox on the command line."""

import io
import json

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import bayesest as be
from bayesest.cli.main import main

pytestmark = pytest.mark.usefixtures("newton_alone")
DESIGN = pd.DataFrame({"x": [0.0, 1, 2], "arm": ["a", "b", "a"]})
LEVEL = 1e-4


def test_simulated_values_follow_the_distribution_and_the_seed():
    model, truth = be.Weibull(alpha=1.5), {"beta": 10}
    y = model.simulate(2000, truth, random_seed=1)
    assert stats.kstest(y, stats.weibull_min(1.5, scale=10).cdf).pvalue > LEVEL
    assert (y == model.simulate(2000, truth, random_seed=1)).all()


@pytest.mark.parametrize(
    ("model", "truth", "design"),
    [
        (
            be.Normal("log(y) ~ x + arm"),
            {"coef": {"x": 1, "Intercept": 2, "arm[T.b]": -1}, "sigma": 0.5},
            DESIGN,
        ),
        (be.Binomial("y ~ x", n=4), {"coef[Intercept]": -1, "coef[x]": 1}, DESIGN),
        (be.Categorical(), {"p": {"low": 0.2, "high": 0.8}}, None),
        (be.MvNormal(cov=np.eye(2)), {"mu": {"a": 1, "b": -2}}, None),
        (
            be.OrderedLogistic("y ~ x", categories=["low", "mid", "high"]),
            {"coef": [1], "cutpoints": [0, 2]},
            DESIGN,
        ),
    ],
)
def test_a_fit_takes_simulated_data_and_finds_the_truth(model, truth, design):
    fit = model.fit(model.simulate(1500, truth, design, random_seed=2), estimators="ml")
    for name, value in truth.items():
        by_label = {f"{name}[{label}]": x for label, x in value.items()} if isinstance(value, dict) else {}
        rows = fit.summary().loc[list(by_label)] if by_label else fit.summary().filter(like=name, axis=0)
        assert (np.abs(rows["ml"] - (list(by_label.values()) or value)) < 4 * rows["ml_se"]).all()


def test_the_prior_predictive_of_a_binomial_is_the_beta_binomial(tmp_path):
    result = be.Binomial(n=10, p="Beta(2, 6)").prior_predictive(5, random_seed=1)
    one, total = stats.betabinom(10, 2, 6), stats.betabinom(50, 2, 6)
    assert result.table.loc["y", "mean"] == pytest.approx(one.mean(), abs=4 * one.std() / 4000**0.5)
    totals = result.idata["prior_predictive"]["y"].values[0].sum(1)
    assert (
        np.abs((totals[:, None] <= np.arange(51)).mean(0) - total.cdf(np.arange(51))).max() < 2.3 / 4000**0.5
    )
    assert result.table.loc["mean(y)", "mean"] == pytest.approx(totals.mean() / 5)
    assert [ax.get_xlabel() for ax in result.plot().axes] == ["y", "mean(y)", "sd(y)"]
    result.report(tmp_path / "prior.html")
    assert "Beta(2, 6)" in (tmp_path / "prior.html").read_text()
    assert np.isnan(be.Normal("Cauchy(0, 1)", 1).prior_predictive(3, random_seed=1).table.loc["y", "mean"])


def own(observed, *arguments):
    """A user's model of five rows. An argument is a number, or a prior with its own arguments."""
    with pm.Model() as model:
        pm.Normal("spare")
        args = [x[0](f"a{i}", *x[1:]) if isinstance(x, tuple) else x for i, x in enumerate(arguments)]
        observed("y", *args, observed=np.ones(5))
    return be.from_pymc(model)


def log_poisson(name, log_rate, observed):
    pm.Poisson(name, pm.math.exp(log_rate), observed=observed)


def gamma_by_mean(name, mean, shape, observed):
    pm.Gamma(name, shape, shape / mean, observed=observed)


def hierarchy(name, tau, observed):
    pm.Normal(name, pm.Normal("theta", 0, tau, shape=5), 1, observed=observed)


@pytest.mark.parametrize(
    ("model", "finite"),
    [
        # A Lomax with shape 2, and with shape 12.
        (lambda: be.Exponential(lam="Gamma(2, 1)"), {"lam": 2, "y": 1, "sd(y)": 1}),
        (lambda: be.Exponential(lam="Gamma(12, 1)"), {"y": 2, "sd(y)": 2}),
        # A t with 2 degrees of freedom. A location does not enter a data set's sd.
        (lambda: be.Normal(prior=be.NormalInverseGamma(0, 1, 1, 1)), {"mu": 1, "variance": 0, "y": 1}),
        (lambda: be.Normal("Cauchy(0, 1)", 5), {"mu": 0, "y": 0, "sd(y)": 2}),
        # Each variance is an inverse gamma with shape (5 - 2 + 1) / 2.
        (lambda: be.MvNormal([0, 0], "InverseWishart(5, [[1, 0], [0, 1]])"), {"cov[0, 0]": 1}),
        (lambda: be.Binomial(n=5, p="Beta(0.5, 0.5)"), {"p": 2, "y": 2}),
        # The second moment given sigma is exp(2 sigma^2), and given a log rate b it grows as exp(2 b).
        (lambda: be.LogNormal(0, "HalfNormal(0.5)"), {"sigma": 2, "y": 1}),
        (lambda: be.LogNormal(0, "HalfNormal(0.2)"), {"y": 2}),
        (lambda: own(pm.LogNormal, 0, (pm.HalfNormal, 0.55)), {"a1": 2, "y": 1}),
        (lambda: own(pm.LogNormal, 0, (pm.HalfNormal, 0.2)), {"y": 2}),
        (lambda: own(log_poisson, (pm.Laplace, 0, 0.5)), {"a0": 2, "y": 1}),
        (lambda: own(log_poisson, (pm.Normal, 0, 0.5)), {"y": 2, "sd(y)": 2}),
        (lambda: own(pm.Exponential, (pm.Gamma, 2, 1)), {"a0": 2, "y": 1, "sd(y)": 1}),
        (lambda: own(pm.Exponential, (pm.Gamma, 12, 1)), {"y": 2, "sd(y)": 2}),
        (lambda: own(pm.Normal, (pm.Cauchy, 0, 0.01), 5), {"a0": 0, "y": 0, "sd(y)": 2}),
        (lambda: own(pm.Normal, 0, (pm.Normal, 5, 1)), {"y": 2, "sd(y)": 2}),
        # These variances grow as 1 / shape, whose mean is infinite under a density that is positive at 0.
        (lambda: own(pm.NegativeBinomial, 5, (pm.Exponential, 1)), {"y": 1, "sd(y)": 1}),
        (lambda: own(pm.NegativeBinomial, 5, (pm.Gamma, 4, 1)), {"y": 2, "sd(y)": 2}),
        (lambda: own(gamma_by_mean, 5, (pm.HalfNormal, 10)), {"y": 1}),
        (lambda: own(pm.StudentT, 2), {"y": 1}),
        (lambda: own(pm.StudentT, (pm.Gamma, 2, 0.1)), {"a0": 2, "y": 0}),
        (lambda: own(pm.StudentT, (pm.Uniform, 1.5, 99)), {"y": 1}),
        (lambda: own(pm.Bernoulli, (pm.Beta, 0.5, 0.5)), {"a0": 2, "y": 2}),
        (lambda: own(hierarchy, (pm.HalfCauchy, 0.01)), {"theta[0]": 0, "y": 0}),
        (lambda: own(hierarchy, (pm.HalfStudentT, 2, 0.1)), {"y": 1}),
        (lambda: own(hierarchy, (pm.HalfNormal, 1)), {"theta[0]": 2, "y": 2}),
    ],
)
def test_a_prior_predictive_moment_that_only_just_diverges_is_nan(model, finite):
    table = model().prior_predictive(5, random_seed=1).table
    for name, count in finite.items():
        assert table.loc[name, ["mean", "sd"]].notna().tolist() == [count >= 1, count >= 2], name


def test_a_users_prior_with_no_variance_has_no_sd():
    with pm.Model() as model:
        pm.Poisson("y", pm.InverseGamma("mu", 2, 1) + pm.HalfNormal("more"), observed=[1])
    for seed in range(3):
        table = be.from_pymc(model).prior_predictive(random_seed=seed).table
        assert table.loc[["mu", "more"], "sd"].isna().tolist() == [True, False]


def test_arviz_gets_the_prior_predictive_under_a_proper_prior():
    y = be.Poisson(mu="Gamma(6, 2)").fit([30, 40], random_seed=1).to_arviz()["prior_predictive"]["y"]
    assert float(y.mean()) == pytest.approx(3, abs=4 * (3 / 4000) ** 0.5)
    assert "prior_predictive" not in be.Poisson().fit([3, 4]).to_arviz()


def test_a_users_model_is_simulated_within_its_constraints():
    with pm.Model() as model:
        x = pm.Data("x", [0.0, 1.0])
        mu = pm.Normal("mu", shape=2, transform=pm.distributions.transforms.ordered, initval=[0, 1])
        pm.Normal("y", mu[0] + (mu[1] - mu[0]) * x, 1e-9, observed=[0.0, 1.0], shape=x.shape)
    wrapped = be.from_pymc(model)
    assert (np.diff(wrapped.prior_predictive(draws=50).idata["prior_predictive"]["y"]) > 0).all()
    np.testing.assert_allclose(
        wrapped.simulate(truth={"mu": [1, 3]}, design={"x": [0, 1, 2]}), [1, 3, 5], 1e-6
    )


@pytest.mark.thorough
def test_a_users_model_takes_jeffreys_prior_and_has_its_conflicts_checked():
    data = {"x": np.array([-2, -1, -0.5, 0.2, 1, 3]), "y": [0, 0, 0, 1, 1, 1]}
    with pm.Model() as logistic:
        pm.Bernoulli("y", logit_p=pm.Flat("a") + pm.Normal("b") * data["x"], observed=data["y"])
    firth = be.LogisticRegression("y ~ x", prior="Jeffreys").fit(data, estimators="map").map["coef"]
    found = be.from_pymc(logistic, prior="Jeffreys").fit(estimators="map").map
    np.testing.assert_allclose([found["a"], found["b"]], firth, atol=1e-6)
    with pm.Model() as normal:
        pm.Normal("y", pm.Normal("mu", 5, 2), pm.HalfNormal("sigma"), observed=data["x"])
    sigma = be.from_pymc(normal, prior="Jeffreys").fit(estimators="map").map["sigma"]
    assert sigma == pytest.approx((6 * data["x"].var() / 8) ** 0.5)
    with pm.Model() as known:
        pm.Normal("y", pm.Normal("mu", 5, 2), 1, observed=data["x"])
    [found] = be.prior_sensitivity({"far": be.from_pymc(known)}, random_seed=1).conflicts["p_value"]
    expected = 2 * stats.norm.cdf(data["x"].mean(), 5, (4 + 1 / 6) ** 0.5)
    assert found == pytest.approx(expected, abs=8 * (expected / 2 / 2000) ** 0.5)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: be.Poisson().simulate(5), "flat"),
        (lambda: be.Weibull(alpha="Gamma(2, 1)").prior_predictive(5), "default"),
        (lambda: be.Poisson().simulate(5, {"mu": -1}), "positive"),
        (lambda: be.Poisson().simulate(5, {"mu": [1, 2]}), "one finite value"),
        (lambda: be.Poisson().simulate(5, {"mu": 1, "lam": 1}), "lam"),
        (lambda: be.Normal().simulate(5, {"mu": 1}), "sigma"),
        (lambda: be.Poisson(mu=1).simulate(0), "at least 1"),
        (lambda: be.Poisson(mu=1).prior_predictive(10**6), "limit"),
        (lambda: be.Poisson("y ~ x").simulate(5, {"coef": [0, 1]}), "design"),
    ],
)
def test_what_cannot_be_simulated_is_refused(attempt, message):
    with pytest.raises(be.ModelError, match=message):
        attempt()


def test_the_command_line(tmp_path, capsys):
    def run(*arguments):
        main(arguments)
        return capsys.readouterr().out

    text = run("simulate", "Exponential()", "--n", "5", "--truth", "lam=0.5", "--seed", "1")
    y = pd.read_csv(io.StringIO(text))["y"]
    np.testing.assert_allclose(y, be.Exponential().simulate(5, {"lam": 0.5}, random_seed=1))
    (file := tmp_path / "y.csv").write_text(text)
    model, rate = "Exponential(lam=Gamma(2, 1))", 1 + y.sum()
    [row] = json.loads(run("fit", str(file), model, "--loss", "linex(1)", "--evidence", "--format", "json"))[
        "table"
    ]
    assert row["linex(1)"] == pytest.approx(7 * np.log1p(1 / rate))
    assert row["log_evidence"] == pytest.approx(np.log(720 / rate**7))
    swept = json.loads(
        run("sensitivity", str(file), model, "--null", "Exponential(lam=1)", "--format", "json")
    )
    assert swept["evidence"][0]["bayes_factor"] == pytest.approx(720 / rate**7 * np.exp(y.sum()))
    assert "mean(y)" in run("prior-predictive", model, "--n", "5")
