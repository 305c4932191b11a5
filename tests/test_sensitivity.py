"""Prior sensitivity, against closed forms and quadrature, within four Monte Carlo errors."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

import bayesest as be
from bayesest.inference import intervals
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
    assert found["p_value"][:3].tolist() == pytest.approx(exact)
    assert found["conflict"].dtype == "boolean"
    assert found["conflict"][:3].tolist() == [False, False, True]
    assert found["conflict"].isna().tolist() == [False, False, False, True]


def p_values(model, data, **options):
    return run({"only": model}, data, **options).conflicts["p_value"].to_numpy()


def no_likelier(predictive, seen, grid):
    """The probability of an outcome that is no more probable than the one seen, by brute force."""
    density = predictive.pmf if hasattr(predictive, "pmf") else predictive.pdf
    mass = density(grid) * np.gradient(grid)
    return 1 - mass[density(grid) > density(seen) * (1 + 1e-9)].sum()


def test_no_successes_in_ten_is_no_conflict():
    found = run({"a fifth": be.Bernoulli(p="Beta(20, 80)")}, [0] * 10).conflicts
    assert found["p_value"][0] == pytest.approx(0.250, abs=5e-4)
    assert not found["conflict"][0]


@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(st.integers(1, 30), st.floats(0, 1), st.floats(1, 50), st.floats(1, 50))
def test_conflict_is_the_beta_binomial_p_value(n, share, a, b):
    k = round(share * n)
    exact = no_likelier(stats.betabinom(n, a, b), k, np.arange(n + 1))
    assert p_values(be.Binomial(n=n, p=be.Beta(a, b)), [k], draws=10) == pytest.approx([exact], abs=1e-9)


@pytest.mark.parametrize(
    ("model", "data", "predictive", "seen"),
    [
        (be.Poisson(mu="Gamma(20, 10)"), [0, 1], stats.nbinom(20, 10 / 12), 1),
        (be.Geometric(p="Beta(6, 8)"), [1, 4, 9], stats.betanbinom(3, 6, 8), 11),
        (be.Categorical(p="Dirichlet([2, 3, 5])"), [0, 1, 2, 2, 0, 0], stats.betabinom(6, 2, 8), 3),
        (be.Exponential(lam="Gamma(9, 3)"), [1, 2, 0.5], stats.betaprime(9, 3, scale=1), 3 / 3.5),
        (be.Gamma(alpha=2, beta="Gamma(9, 3)"), [1, 2, 3], stats.betaprime(9, 6, scale=2), 1),
        (be.Normal(prior="NormalInverseGamma(0, 1, 3, 4)"), [2, 3, 4], stats.t(6, 0, 4 / 3), 3),
        (be.Normal(mu=0, variance="InverseGamma(3, 4)"), [2, 3, 4], stats.f(3, 6, scale=4 / 3), 29 / 3),
    ],
)
def test_conflict_is_exact_where_the_prior_is_conjugate(model, data, predictive, seen):
    grid = np.arange(1000) if hasattr(predictive, "pmf") else np.linspace(-50, 50, 400_000)
    assert p_values(model, data)[0] == pytest.approx(no_likelier(predictive, seen, grid), abs=2e-4)


@pytest.mark.parametrize(
    ("model", "data", "exact"),
    [
        (be.Bernoulli(p="Uniform(0.15, 0.25)"), [0] * 10, 2 * (0.85**11 - 0.75**11) / 1.1),
        (be.Poisson(mu="Uniform(0.9, 1.1)"), [0, 0], 5 * (np.exp(-1.8) - np.exp(-2.2))),
        (be.Normal(mu="Normal(0, 0.001)"), [1, 2, 4], stats.ttest_1samp([1, 2, 4], 0).pvalue),
    ],
)
def test_conflict_is_otherwise_simulated(model, data, exact):
    assert p_values(model, data)[0] == pytest.approx(exact, abs=4 * np.sqrt(exact * (2 - exact) / 2000))


@pytest.mark.parametrize(("mode", "mean", "n"), [(10, 0.05, 2), (3, 0.05, 2), (3, 0.05, 500), (10, 10, 2)])
def test_data_between_the_modes_of_a_mixture_conflict(mode, mean, n):
    model = be.Normal(mu=f"Mixture([0.5, 0.5], [Normal(-{mode}, 1), Normal({mode}, 1)])", sigma=1)
    [found] = p_values(model, mean + np.resize([-0.05, 0.05], n), draws=100)
    exact = 2 * stats.norm.sf((mode - mean) / np.sqrt(1 + 1 / n))  # Within 0.01 of the true p-value.
    assert found > 0.4 if exact == 1 else found == pytest.approx(exact, abs=0.02)


def test_conflict_allows_for_censoring():
    times, model = [4] + [10] * 9, be.Exponential(lam="Gamma(400, 20000)")
    lam = stats.gamma(400, scale=1 / 20000).ppf((np.arange(100) + 0.5) / 100)
    at_most = np.mean(np.exp(-100 * lam) + 10 * np.exp(-90 * lam) * (np.exp(-4 * lam) - np.exp(-10 * lam)))
    [found] = p_values(model, times, censored=np.equal(times, 10))
    assert found == pytest.approx(2 * at_most, abs=4 * 2 * np.sqrt(at_most * (1 - at_most) / 2000))


@pytest.mark.parametrize("as_dict", [False, True])
def test_a_tipping_point_next_to_a_value_tried(as_dict):
    values, options = [8, 10, 20, 50], {"decision": lambda p: p > 0.5, "threshold": 0.95}
    options |= {"models": {k: fair(k) for k in values}} if as_dict else {"models": fair, "values": values}
    result = run(data=[1] * 59 + [0] * 41, **options)
    assert result.decisions["verdict"].tolist() == ["yes", "yes", "no", "no"]
    assert result.tipping_point == pytest.approx(10.5188, abs=4 * result.tipping_points["mcse"][0])
    assert result.tipping_points["mcse"][0] < 0.1


@pytest.mark.parametrize(
    ("model", "data", "decision", "exact"),
    [
        (be.Normal(), [1, 2, 4, 3, 7, 5], lambda mu: mu > 2, stats.t.sf(2, 4, 11 / 3, np.sqrt(70 / 72))),
        (be.Bernoulli(p="Kumaraswamy(2, 1)"), TOSSES, lambda p: p > 0.6, stats.beta.sf(0.6, 67, 36)),
    ],
)
@pytest.mark.thorough
def test_the_error_of_a_probability_is_its_true_error(model, data, decision, exact):
    found = [run({"only": model}, data, decision=decision, random_seed=i).decisions for i in range(12)]
    errors, claimed = np.transpose([(each["probability"][0] - exact, each["mcse"][0]) for each in found])
    assert 0.3 < np.sqrt(np.mean(errors**2)) / claimed.mean() < 1.9  # Chi-squared on 12: 1 in 10,000.
    assert claimed.mean() < np.sqrt(exact * (1 - exact) / 4000) / 10


def test_a_wide_prior_is_no_conflict_and_an_endpoint_can_be():
    assert not run({"wide": be.Poisson(mu="Exponential(0.0001)")}, [3, 5, 4]).conflicts["conflict"].any()
    priors = {"low": be.Bernoulli(p="Beta(1, 5)"), "high": be.Bernoulli(p="Beta(20, 2)")}
    assert run(priors, [0] * 20).conflicts["conflict"].tolist() == [False, True]


@pytest.mark.thorough
def test_a_logistic_sweep_against_quadrature(monkeypatch):
    data = {"x": [1.0] * 12, "y": [1] * 9 + [0] * 3}
    calls, errors = [], intervals.intervals
    monkeypatch.setattr(intervals, "intervals", lambda *args: calls.append(1) or errors(*args))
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
