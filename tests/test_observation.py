"""Censoring and truncation for every univariate family, against SciPy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from specimens import SCALAR, fit_lacking, maximise

import bayesest as be
from bayesest.builder.observation import log_of
from bayesest.families.base import Distribution
from bayesest.models.text import families

pytestmark = pytest.mark.usefixtures("newton_alone")
UNIVARIATE = [
    name
    for name in families()
    if issubclass(getattr(be, name), Distribution) and getattr(be, name).univariate
]
UNIVARIATE = [name for name in UNIVARIATE if name in SCALAR and "formula" not in SCALAR[name].options]
KINDS = ("censored", "event", "left_censored", "interval", "truncated", "all")
QUICK = ("Geometric", "HalfNormal")
"""The others take seconds to build their graphs."""


def cases(names):
    return [pytest.param(name, marks=[pytest.mark.thorough] * (name not in QUICK)) for name in names]


def observe(name, kind):
    """The specimen's data as a frame of each row's ends and window, and the options that say so."""
    y = np.asarray(SCALAR[name].data(), dtype=float)
    least, low, middle, high, most = np.quantile(y, [0.1, 0.3, 0.5, 0.7, 0.95], method="lower")
    turn, wanted = np.arange(len(y)) % 4, lambda *kinds: kind in (*kinds, "all")
    right = wanted("censored", "event") & (turn == 0) & (y > low)
    left = wanted("left_censored") & (turn == 1) & (y < high)
    between = wanted("interval") & (turn == 2) & (y >= low) & (y <= high)
    cut = wanted("truncated") & (turn == 3) & (y >= least) & (y <= most)
    frame = pd.DataFrame(
        {
            "y": np.select([right, left], [np.minimum(y, middle), np.maximum(y, middle)], y),
            "right": right,
            "left": left,
            "event": ~right,
            "start": np.where(cut, least, -np.inf),
            "stop": np.where(cut & (np.arange(len(y)) > 20), most, np.inf),
        }
    )
    frame["lower"] = np.select([left, between], [-np.inf, low], frame["y"])
    frame["upper"] = np.select([right, between], [np.inf, high], frame["y"])
    options = {
        "censored": {"column": "y", "censored": "right"},
        "event": {"column": "y", "event": "event"},
        "left_censored": {"column": "y", "left_censored": "left"},
        "interval": {"interval": ("lower", "upper")},
        "truncated": {"column": "y", "truncated": ("start", "stop")},
        "all": {"interval": ("lower", "upper"), "truncated": ("start", "stop")},
    }
    return frame, options[kind]


def scipy_loglik(name, frame):
    """As a function of the scalars. Every end is inclusive, which matters for a count or an atom at 0."""
    specimen, discrete = SCALAR[name], SCALAR[name].model(name).discrete
    lower, upper, start, stop = frame[["lower", "upper", "start", "stop"]].to_numpy().T
    exact = lower == upper

    def before(end):
        return end - 1 if discrete else np.where(end == 0, -1e-300, end)

    @np.errstate(all="ignore")
    def loglik(scalars):
        ends = np.r_[upper[~exact], stop, before(lower[~exact]), before(start)]
        distinct, which = np.unique(ends, return_inverse=True)
        cdf = np.where(np.isinf(distinct), distinct > 0, specimen.scipy(*scalars).cdf(distinct))
        inside, window = np.split(np.log(np.subtract(*cdf[which].reshape(2, -1))), [(~exact).sum()])
        total = specimen.pointwise(lower[exact], *scalars).sum() + inside.sum() - window.sum()
        return total if np.isfinite(total) else -np.inf

    return loglik


def values_of(fit, scalars):
    """The scalars by parameter."""
    parts = np.split(np.asarray(scalars), np.cumsum([np.size(value) for value in fit.ml.values()])[:-1])
    return {
        name: part.reshape(np.shape(value)) for (name, value), part in zip(fit.ml.items(), parts, strict=True)
    }


@pytest.mark.parametrize("name", cases(UNIVARIATE))
@pytest.mark.parametrize(
    "kind", [pytest.param(k, marks=[pytest.mark.thorough] * (k != "all")) for k in KINDS]
)
def test_the_likelihood_and_its_maximum_are_scipys(name, kind):
    frame, options = observe(name, kind)
    fit = SCALAR[name].model(name).fit(frame, estimators="ml", **options)
    loglik, ml = scipy_loglik(name, frame), np.hstack(list(fit.ml.values()))
    assert fit.loglik(**values_of(fit, SCALAR[name].truth)) == pytest.approx(
        loglik(SCALAR[name].truth), rel=1e-9
    )
    inner = ml + 1e-12 * (np.array(SCALAR[name].truth) - ml)  # It may be on the edge of SciPy's support.
    assert fit.loglik() == pytest.approx(loglik(inner), rel=1e-8)
    steps = 1e-5 * np.vstack([np.diag(ml), -np.diag(ml)])
    assert max(map(loglik, [*inner + steps, SCALAR[name].truth])) < loglik(inner) + 1e-9


@pytest.mark.parametrize("name", cases(UNIVARIATE))
@pytest.mark.every(2)
def test_groups_with_different_kinds_of_rows_equal_their_own_fits(name):
    frames = {kind: observe(name, kind)[0] for kind in ("censored", "truncated", "all")}
    frames["exact"] = frames["truncated"].assign(start=-np.inf, stop=np.inf)
    model, options = SCALAR[name].model(name), observe(name, "all")[1] | {"estimators": "ml"}
    whole = pd.concat([frame.assign(kind=kind) for kind, frame in frames.items()], ignore_index=True)
    groups = model.fit_groups(whole, by="kind", progressbar=False, **options)
    for kind, frame in frames.items():
        expected = model.fit(frame, **options).ml
        assert_allclose(
            np.hstack(list(groups[kind].ml.values())), np.hstack(list(expected.values())), rtol=1e-6
        )


@pytest.mark.parametrize("name", cases(n for n in UNIVARIATE if not SCALAR[n].model(n).discrete))
def test_a_very_narrow_interval_is_the_density_times_its_width(name):
    specimen, y = SCALAR[name], SCALAR[name].data()
    upper = y + 1e-12 * np.abs(y)
    fit = specimen.model(name).fit(pd.DataFrame({"a": y, "b": upper}), interval=("a", "b"), estimators="ml")
    expected = specimen.pointwise(y, *specimen.truth).sum() + np.log((upper - y)[upper > y]).sum()
    assert fit.loglik(**values_of(fit, specimen.truth)) == pytest.approx(expected, rel=1e-10)
    assert_allclose(
        [*fit.ml.values()], [*specimen.model(name).fit(y, estimators="ml").ml.values()], rtol=1e-6
    )


@pytest.mark.parametrize("name", cases(["Gamma", "HalfNormal", "Normal", "Weibull", "Wald"]))
def test_current_status_data_are_fitted(name):
    """Each unit is inspected once, so that every row is open at one end or the other."""
    y = SCALAR[name].data()
    seen = y[::-1]
    ends = {"lower": np.where(y > seen, seen, -np.inf), "upper": np.where(y > seen, np.inf, seen)}
    frame = pd.DataFrame(ends | {"start": -np.inf, "stop": np.inf})
    fit = SCALAR[name].model(name).fit(frame, interval=("lower", "upper"), estimators="ml")
    assert_allclose([*fit.ml.values()], maximise(scipy_loglik(name, frame), SCALAR[name].truth), rtol=1e-5)


@pytest.mark.parametrize(
    "name", cases(["Gamma", "Beta", "StudentT", "Uniform", "NegativeBinomial", "SkewNormal"])
)
@pytest.mark.parametrize("option", ["censored", "left_censored"])
def test_values_all_censored_one_way_have_no_ml(name, option):
    y = SCALAR[name].data()
    fit_lacking("ml", SCALAR[name].model(name), y, estimators=["ml"], **{option: np.ones(len(y), dtype=bool)})


def test_a_zero_truncated_poisson_of_ones_has_no_ml():
    fit_lacking("ml", be.Poisson(), [1, 1, 1], estimators=["ml"], truncated=(1, None))


def log_tail(frozen, end, side):
    """By summing or integrating SciPy's log density outwards from `end`."""
    if hasattr(frozen, "logpmf"):
        return special.logsumexp(frozen.logpmf(end + side * np.arange(20_000)))
    top, step = frozen.logpdf(end), side * 1e-7 * abs(end)
    scale = step / abs(top - frozen.logpdf(end + step))
    reach = min(abs((frozen.support()[side > 0] - end) / scale), 200)
    area = integrate.quad(lambda t: np.exp(frozen.logpdf(end + scale * t) - top), 0, reach, epsrel=1e-10)[0]
    return top + np.log(area * abs(scale))


FAR = [
    ("Poisson", {"mu": 2e4}, stats.poisson(2e4), 3, 5e4),
    ("Gamma", {"alpha": 3e3, "beta": 2}, stats.gamma(3e3, scale=0.5), 10, 1e4),
    ("Gamma", {"alpha": 1e7, "beta": 1}, stats.gamma(1e7), 1e7 - 16e3, 1e7 + 16e3),
    ("NegativeBinomial", {"mu": 4e3, "alpha": 4e3}, stats.nbinom(4e3, 0.5), 5, 4e4),
    ("NegativeBinomial", {"mu": 900, "alpha": 1e18}, stats.poisson(900), 800, 9e3),
    ("Geometric", {"p": 0.3}, stats.geom(0.3), 1, 1e5),
    ("Beta", {"alpha": 4e3, "beta": 6e3}, stats.beta(4e3, 6e3), 0.01, 0.95),
    ("StudentT", {"nu": 900, "mu": 1, "sigma": 2}, stats.t(900, 1, 2), -1e7, 300),
    ("StudentT", {"nu": 1e20, "mu": 1, "sigma": 2}, stats.norm(1, 2), -7, 300),
    ("HalfNormal", {"sigma": 2}, stats.halfnorm(scale=2), 0.1, 400),
    ("InverseGamma", {"alpha": 90, "beta": 2}, stats.invgamma(90, scale=2), 1e-4, 1e9),
    ("Wald", {"mu": 2, "lam": 3}, stats.invgauss(2 / 3, scale=3), 1e-4, 1e5),
    ("SkewNormal", {"mu": 1, "sigma": 2, "alpha": 30}, stats.skewnorm(30, 1, 2), -9, 300),
    ("SkewNormal", {"mu": 1, "sigma": 2, "alpha": -0.1}, stats.skewnorm(-0.1, 1, 2), 0.5, 90),
    ("VonMises", {"mu": 0.1, "kappa": 9e3}, stats.vonmises(9e3, 0.1), -1, 1.5),
    ("Exponential", {"lam": 2}, stats.expon(scale=0.5), 1e-3, 1e4),
]


@pytest.mark.parametrize(("name", "values", "frozen", "low", "high"), FAR)
def test_far_tails_keep_their_digits(name, values, frozen, low, high):
    family, args = SCALAR[name].model(name), {key: np.full((1, 1), float(x)) for key, x in values.items()}
    below = log_of("cdf", family, args, np.full((1, 1), float(low)))
    above = log_of("survival", family, args, np.full((1, 1), float(high) - family.discrete))
    assert_allclose(
        [below.item(), above.item()], [log_tail(frozen, low, -1), log_tail(frozen, high, 1)], rtol=1e-7
    )


@pytest.mark.thorough
@given(st.integers(2, 3000), st.floats(1e-6, 1 - 1e-6), st.floats(0.01, 0.99))
@settings(max_examples=8, derandomize=True, deadline=None)
def test_a_censored_binomial_count_has_the_sum_of_its_masses(n, p, share):
    k = int(np.ceil(share * (n - 1)))
    fit = be.Binomial(n).fit([k, k], censored=[True, False], estimators="ml")
    masses = stats.binom.logpmf(np.arange(k, n + 1), n, p)
    assert fit.loglik(p=p) == pytest.approx(special.logsumexp(masses) + masses[0], rel=1e-9)
