"""Prior sensitivity, against closed forms and quadrature, within four Monte Carlo errors."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

import bayesest as be
from bayesest.results import family_fit
from bayesest.studies.decisions import tipping_points

TOSSES = [1] * 65 + [0] * 35
PRIORS = {"flat": be.Bernoulli(), "sceptic": be.Bernoulli(p="Beta(2, 8)")}


def run(models=PRIORS, data=TOSSES, **options):
    return be.prior_sensitivity(models, data, **{"random_seed": 1, "progressbar": False} | options)


def fair(k):
    return be.Bernoulli(p=be.Beta(k, k))


def test_the_table_against_beta_posteriors():
    result, posteriors = run(), stats.beta([66, 67], [36, 43])
    table = result.table
    assert " ".join(table) == "prior parameter ml map bayes sd bayes_lb bayes_ub mcse_mean shift_sd"
    assert table["prior"].tolist() == ["flat", "sceptic"]
    assert table["ml"].tolist() == pytest.approx([0.65, 0.65])
    assert table["map"].tolist() == pytest.approx([0.65, 66 / 108])
    assert (abs(table["bayes"] - posteriors.mean()) < 4 * table["mcse_mean"]).all()
    shift = np.diff(posteriors.mean())[0] / posteriors.std()[0]
    assert table["shift_sd"].tolist() == pytest.approx([0, shift], abs=4 * np.sqrt(2 / 4000))
    assert result.fits["sceptic"].update([1]).map["p"] == pytest.approx(67 / 109)
    assert pickle.loads(pickle.dumps(result)).table.equals(table)
    assert result.tipping_point is None


def test_verdicts():
    exact = stats.beta.sf(0.55, [66, 67], [36, 43])
    found = run(decision=lambda p: p > 0.55, threshold=0.95).decisions
    assert (abs(found["probability"] - exact) < 4 * found["mcse"]).all()
    assert found["verdict"].tolist() == ["yes", "no"]
    assert run(decision=lambda p: p > 0.55, threshold=exact[0]).decisions["verdict"][0] == "too close to call"
    certain = run(decision=lambda p: p > 0, threshold=0.99999).decisions
    assert certain["verdict"].tolist() == ["too close to call"] * 2


def test_the_tipping_point_is_refined_or_interpolated():
    exact = optimize.brentq(lambda k: stats.beta.sf(0.5, 65 + k, 35 + k) - 0.95, 1, 1000)
    options = {"decision": lambda p: p > 0.5, "threshold": 0.95}
    refined = run(fair, values=[1000, 1, 10], **options)
    assert refined.tipping_point == pytest.approx(exact, abs=4 * refined.tipping_points["mcse"][0])
    slope = np.diff(stats.beta.sf(0.5, 65 + exact + np.arange(2), 35 + exact + np.arange(2)))[0]
    assert refined.tipping_point == pytest.approx(exact, abs=2 / 4000 / abs(slope))  # Two strata.
    assert len(refined.table) == 3
    coarse = run({k: fair(k) for k in range(60, 200, 20)}, **options)
    assert coarse.tipping_point == pytest.approx(exact, abs=4 * coarse.tipping_points["mcse"][0])
    assert run(fair, values=[1, 10], **options).tipping_point is None


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.integers(0, 100), min_size=2, max_size=12))
def test_a_tipping_point_lies_between_each_pair_of_opposite_verdicts(percents):
    values, shares = np.arange(len(percents), dtype=float), np.array(percents) / 100
    found = tipping_points(values, shares, np.full(len(values), 0.0125), 0.5, None)
    clear = [percent > 50 for percent in percents if abs(percent - 50) > 2]
    assert len(found) == np.count_nonzero(np.diff(clear))
    for tipping in found:
        assert np.interp(tipping.value, values, shares) == pytest.approx(0.5)
        assert 0 < tipping.mcse < np.inf


def test_conflict_against_the_prior_predictive_distribution():
    means = np.array([0, 1.5, 3.5])
    priors = {mean: be.Normal(mu=be.Normal(mean, 1), sigma=1) for mean in means}
    found = run(priors | {"flat": be.Normal(sigma=1)}, [-1, 1, -0.5, 0.5]).conflicts
    exact = 2 * stats.norm.sf(means / np.sqrt(1 + 1 / 4))
    assert (abs(found["p_value"][:3] - exact) < 4 * np.sqrt(exact * (2 - exact) / 4000)).all()
    assert found["conflict"].tolist() == [False, False, True, False]


def test_a_wide_prior_is_no_conflict_and_an_endpoint_can_be():
    assert not run({"wide": be.Poisson(mu="Exponential(0.0001)")}, [3, 5, 4]).conflicts["conflict"].any()
    priors = {"low": be.Bernoulli(p="Beta(1, 5)"), "high": be.Bernoulli(p="Beta(20, 2)")}
    assert run(priors, [0] * 20).conflicts["conflict"].tolist() == [False, True]


def test_a_logistic_sweep_against_quadrature(monkeypatch):
    data = {"x": [1.0] * 12, "y": [1] * 9 + [0] * 3}
    calls, errors = [], family_fit.ml_errors
    monkeypatch.setattr(family_fit, "ml_errors", lambda *args: calls.append(1) or errors(*args))
    result = run(
        lambda sd: be.LogisticRegression("y ~ x - 1", coef=be.Normal(0, sd)),
        data,
        values=[0.2, 1, 5],
        decision=lambda coef: coef["x"] > 0,
    )
    assert len(calls) == 1
    slope = np.linspace(-10, 10, 20_000)
    for i, sd in enumerate(result.fits):
        weights = special.expit(slope) ** 9 * special.expit(-slope) ** 3 * stats.norm.pdf(slope, 0, sd)
        found, decided = result.table.loc[i], result.decisions.loc[i]
        assert found["ml"] == pytest.approx(np.log(3))
        assert abs(found["bayes"] - np.average(slope, weights=weights)) < 4 * found["mcse_mean"]
        assert abs(decided["probability"] - np.average(slope > 0, weights=weights)) < 4 * decided["mcse"]


def test_different_likelihoods_have_their_own_ml():
    table = run({mu: be.Normal(mu=mu) for mu in (0, 1)}, [1, 2, 3, 4, 5]).table
    assert table["ml"].tolist() == pytest.approx(np.sqrt([11, 6]))


def test_a_prior_with_no_posterior_stops_no_other(tmp_path):
    data = {"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1]}
    priors = {name: be.LogisticRegression("y ~ x - 1", coef=name) for name in ("Flat", "Normal(0, 1)")}
    with pytest.warns(be.EstimateWarning, match="2 of 2 priors") as caught:
        result = run(priors, data, decision=lambda coef: coef["x"] > 0, threshold=0.5)
    assert len(caught) == 1
    assert result.decisions["verdict"].tolist() == ["no posterior", "yes"]
    assert list(result.problems["Normal(0, 1)"]) == ["ml"]
    assert result.table["shift_sd"].isna().all()
    result.report(tmp_path / "report.html")


def test_data_options_and_the_seed():
    frame = {"hours": [2, 4, 6, None], "times": [1, 2, 1, 1], "alive": [0, 0, 1, 0]}
    options = {"column": "hours", "weights": "times", "censored": "alive", "missing": "drop"}
    first = run({"flat": be.Exponential()}, frame, random_seed=None, **options)
    assert first.table["ml"][0] == pytest.approx(3 / 16)
    assert run({"flat": be.Exponential()}, frame, random_seed=first.random_seed, **options).table.equals(
        first.table
    )


def test_the_report_states_the_decision(tmp_path):
    result = run(fair, values=[1, 100, 400], decision=lambda p: p > 0.5, threshold=0.95)
    result.report(tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text()
    assert "probability of p &gt; 0.5 above 0.95? It depends on the prior" in html
    assert "tips at" in html
    assert "MAP" in repr(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": {}}, "dict from labels to models"),
        ({"models": be.Bernoulli()}, "dict from labels to models"),
        ({"models": {"a": "Beta(2, 2)"}}, "family or a regression"),
        ({"models": fair}, "needs values="),
        ({"models": fair, "values": [1, np.nan]}, "needs values="),
        ({"values": [1, 2]}, "goes with a function"),
        ({"threshold": 0.9}, "needs decision="),
        ({"decision": lambda p: p > 0.5, "threshold": 95}, "between 0 and 1"),
        ({"decision": lambda p: p}, "true or false"),
        ({"decision": lambda q: q > 0}, "Unknown parameter"),
        ({"decision": "p > 0.5"}, "Expected a function"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(be.ModelError, match=message):
        run(**options)
