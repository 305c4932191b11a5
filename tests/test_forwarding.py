"""A regression wraps a plain family, and must not lose anything that the family knows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesest as be
from bayesest.builder.family import Family
from bayesest.builder.groups.population import Averaged
from bayesest.models.base import Model
from bayesest.models.text import families

pytestmark = pytest.mark.usefixtures("newton_alone")
ML = {"estimators": "ml"}
PLAIN = [
    cls
    for name, cls in families().items()
    if (cls.univariate or cls.main) and not name.endswith("Regression")
]
LEFT_BY_REGRESSIONS = {
    "closed forms, which need constant parameters": (
        "loglik mode posterior intervals cutoff jeffreys prior_sizes joint_prior joint_profile tie_breaks "
        "memoryless least_deviations problem"
    ),
    "read from the plain family, for the regression's own starts, defaults and paths": (
        "boundary_paths degenerations has_other_paths falling levels_off quadrature"
    ),
    "only for checking a fit with no formula": "one_choice gaussian_scale",
}
LEFT_BY_AVERAGES = {
    "for estimating, and an average only predicts": (
        "main kinked tail_limit information irregular reduce information_root bounds admits floors ceilings "
        "paths_from_rows knows_every_path"
    ),
    "the fit's own model is asked": "predictive_order wild_mean",
}


def own_hooks(model, base):
    """The names in the contract `base` that a model, or its class, gives a meaning of its own."""
    cls = model if isinstance(model, type) else type(model)
    names = {name for name in dir(base) if not name.startswith("_")}
    return {name for name in names if name in vars(model) or getattr(cls, name) is not getattr(base, name)}


def names_in(reasons):
    return set(" ".join(reasons.values()).split())


def test_a_regression_answers_every_hook_that_a_family_does_or_has_a_reason():
    known = set().union(*(own_hooks(cls, Model) for cls in PLAIN))
    assert known - own_hooks(be.Weibull("y ~ x"), Model) == names_in(LEFT_BY_REGRESSIONS)


def test_so_does_the_average_over_new_levels():
    known = own_hooks(be.Weibull("y ~ x"), Family)
    average = Averaged(be.Weibull("y ~ x + (1 | g)"), 1)
    assert known - own_hooks(average, Family) == names_in(LEFT_BY_AVERAGES)


@pytest.mark.thorough
def test_an_interval_far_below_the_mean_keeps_its_probability():
    ends = pd.DataFrame({"lo": [0, 0, 0, 200, 210, 190, 1], "hi": [0, 0, 0, 200, 210, 190, 3]})
    fit = be.ZeroInflatedPoisson("~ 1").fit(ends, interval=("lo", "hi"), **ML)
    mu, psi = np.exp(fit.ml["coef"].item()), 4 / 7
    counts = stats.poisson.logpmf([200, 210, 190], mu).sum() + np.log(stats.poisson.pmf([1, 2, 3], mu).sum())
    assert_allclose([mu, fit.ml["psi"]], [603 / 4, psi], rtol=1e-4)
    assert_allclose(fit.loglik(), counts + 4 * np.log(psi) + 3 * np.log(1 - psi))


def test_a_uniforms_known_end_is_not_an_intervals():
    rows = pd.DataFrame({"lo": [1, 2, 5], "hi": [2, 2.5, 5], "start": [0, 1, -1]})
    fit = be.Uniform(lower=be.Column("start")).fit(rows, interval=("lo", "hi"), **ML)
    assert_allclose([fit.ml["upper"], fit.loglik()], [5, np.log(1 / 5 * 0.5 / 4 / 6)])


def test_a_new_levels_directions_are_cut_opposite_their_mean():
    rng, g = np.random.default_rng(0), np.repeat(range(10), 8)
    angles = {"g": g, "y": rng.vonmises(3 + rng.normal(0, 0.3, 10)[g], 8)}
    fit = be.VonMises("y ~ 1 + (1 | g)").fit(angles, **ML)
    effects = stats.norm.ppf((np.arange(2000) + 0.5) / 2000) * fit.ml["sd_g"].item()
    new = fit.predict({"g": [99]}, estimator="ml").iloc[0] - fit.ml["coef"].item()
    below = [stats.vonmises.cdf(x - effects, fit.ml["kappa"]).mean() for x in new[["lb", "median", "ub"]]]
    assert_allclose(below, [0.025, 0.5, 0.975], atol=1e-4)


ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=["x", "z", "y"])


def test_cutpoints_are_labelled_by_position_under_a_formula():
    def mode(cutpoints):
        model = be.OrderedLogistic("y ~ x", cutpoints=cutpoints)
        return model.fit(ROWS.assign(y=np.arange(30) % 3), estimators="map").map["cutpoints"]

    assert_allclose(mode({1: "Normal(2, 0.001)", 0: "Normal(-1, 0.001)"}), [-1, 2], atol=1e-3)
    with pytest.raises(be.ModelError, match="has the labels 1, 2, where 0, 1 are needed"):
        mode({1: "Normal(-1, 1)", 2: "Normal(1, 1)"})


def test_each_formulas_labelled_prior_follows_its_own_terms(tmp_path):
    def sharp(**means):
        return be.MvNormal(mu=pd.Series(means), cov=np.eye(2) * 1e-8)

    model = be.Normal(
        "y ~ x", coef=sharp(x=2, Intercept=1), sigma=be.Linear("~ z", sharp(z=0.5, Intercept=0))
    )
    model.fit(ROWS, estimators="map").save(tmp_path / "fit.nc")
    for each in (model, be.load(tmp_path / "fit.nc").model):
        assert_allclose(each.fit(ROWS, estimators="map").summary()["map"], [1, 2, 0, 0.5], atol=1e-3)
