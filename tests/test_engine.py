"""The evaluator, Newton's method, the importance sampler and NUTS's fallback, each alone."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats
from specimens import Z

import bayesest as be
from bayesest.backends import native, nutpie_calls
from bayesest.backends.evaluator import Evaluator
from bayesest.backends.linker import numba_mode
from bayesest.inference import default_tails, importance
from bayesest.inference.newton import Status, maximize
from bayesest.inference.quasi_newton import approach
from bayesest.inference.target import ONLY, Density, Target

GRAPHS = {
    "elementwise": lambda m, v: pt.softplus(v) * pt.sigmoid(v) + pt.gammaln(v**2) - pt.log1mexp(-(v**2)),
    "broadcast": lambda m, v: (m.T[None] + v[:, None, None]).sum((0, 2)),
    "integers": lambda m, v: pt.sqrt(pt.arange(3)) / (v > 0).sum().clip(1, 3),
    "indexing": lambda m, v: m[[2, 0], 1:].inc(v[:2]),
    "cholesky": lambda m, v: pt.linalg.solve_triangular(
        pt.linalg.cholesky(m @ m.T + pt.eye(3)), v, lower=True
    ),
    "joined": lambda m, v: pt.vectorize(lambda row: pt.concatenate([row, v]), "(n)->(k)")(m),
    "inner graphs": lambda m, v: pt.vectorize(
        lambda row: pt.diag(row) + pt.logsumexp(row) + pt.logaddexp(row[0], v[0]), "(n)->(n,n)"
    )(m),
    "ranges": lambda m, v: pt.vectorize(lambda i: pt.arange(i, i + 4, 2), "()->(k)")(v.astype("int64")),
    "gradient": lambda m, v: pt.grad(pt.logsumexp(m @ v), v),
}


@pytest.mark.parametrize("name", GRAPHS)
@pytensor.config.change_flags(cxx="")
def test_the_evaluator_agrees_with_pytensor(name):
    inputs, rng = [pt.dmatrix(), pt.dvector()], np.random.default_rng(0)
    output = GRAPHS[name](*inputs)
    theirs = pytensor.function(inputs, output, mode="FAST_COMPILE", on_unused_input="ignore")
    for _ in range(5):
        arrays = rng.normal(size=(3, 3)), rng.normal(size=3)
        assert_allclose(Evaluator(inputs, [output])(*arrays)[0], theirs(*arrays), rtol=1e-12)


def target_of(log_density, size, lower=-np.inf, upper=np.inf, kinks=()):
    point, end = pt.tensor(shape=(size,)), np.full(size, np.inf)
    box = (np.broadcast_to(side, (1, size)).astype(float) for side in (lower, upper))
    corners = np.broadcast_to(kinks, (1, size, len(kinks)))
    return Target(Density(point, {}, log_density(point), point, own_code=True), {}, *box, -end, end, corners)


def climbed(target, start):
    return maximize(target, ONLY, np.array([start], dtype=float), np.eye(len(start))[None])


ROSENBROCK = target_of(lambda x: -100 * (x[1] - x[0] ** 2) ** 2 - (1 - x[0]) ** 2, 2)


@given(st.tuples(st.floats(-5, 5), st.floats(-5, 5)))
@settings(max_examples=20, deadline=None, derandomize=True)
def test_newton_follows_a_curved_valley_from_anywhere(start):
    found = climbed(ROSENBROCK, start)
    assert found.converged.all()
    assert_allclose(found.point[0], 1, rtol=1e-8)
    assert_allclose(found.root[0] @ found.root[0].T, np.linalg.inv([[802, -400], [-400, 200]]), rtol=1e-3)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_newton_is_free_of_units(unit):
    found = climbed(target_of(lambda x: -((x[0] / unit - 3) ** 2) - (x[1] - x[0] / unit) ** 2, 2), [0, 0])
    assert_allclose(found.point[0], [3 * unit, 3], rtol=1e-9)


def test_newton_holds_a_wall_and_a_kink():
    target = target_of(lambda x: -((x - 1) ** 2).sum() - 5 * abs(x[1]), 2, upper=[0.5, np.inf], kinks=[0])
    found = climbed(target, [-2, 3])
    assert found.converged.all() and found.held.all()
    assert_allclose(found.point[0], [0.5, 0], atol=1e-100)


def test_newton_leaves_a_saddle():
    found = climbed(target_of(lambda x: -((x[0] ** 2 - 1) ** 2) - x[1] ** 2, 2), [0, 0])
    assert_allclose(abs(found.point[0]), [1, 0], atol=1e-9)


@pytest.mark.parametrize(
    ("log_density", "status"),
    [
        (lambda x: -((x[0] + x[1]) ** 2), Status.SINGULAR),
        (lambda x: x[0] - x[1] ** 2, Status.STALLED),
        (lambda x: pt.log(x[0] - 5), Status.INFEASIBLE),
    ],
)
def test_newton_says_why_it_found_nothing(log_density, status):
    with np.errstate(all="ignore"):
        assert climbed(target_of(log_density, 2), [1, 2]).without_ridges().status[0] == status


def test_bfgs_comes_near_a_maximum_and_gives_up_on_a_plateau():
    start, basis = np.array([[0.5, 0.5]]), np.eye(2)[None] / 5
    point, root = approach(ROSENBROCK, ONLY, start, basis, 1e-14)
    assert_allclose(point, 1, rtol=1e-6)
    assert_allclose(root[0] @ root[0].T, np.linalg.inv([[802, -400], [-400, 200]]), rtol=0.1)
    plateau = target_of(lambda x: -pt.exp(-x[0]) - x[1] ** 2, 2)
    assert (approach(plateau, ONLY, start, basis, 1e-14)[0] == start).all()


def test_long_data_have_the_maximum_of_the_same_rows_weighted():
    """Only the long ones are searched by BFGS."""
    rng, model = np.random.default_rng(3), be.StudentT("y ~ x")
    short = {"x": (x := rng.normal(size=50)), "y": 1e6 + x + rng.standard_t(2, 50)}
    long = model.fit({name: np.tile(x, 600) for name, x in short.items()}, estimators="ml").summary()
    weighted = model.fit(short, weights=np.full(50, 600), estimators="ml").summary()
    for column in ("ml", "ml_lb", "ml_ub"):
        assert_allclose((long[column] - weighted[column]) / weighted["ml_se"], 0, atol=1e-4)


def weighed(target, centres):
    modes = importance.LocalModes(
        np.reshape(centres, (1, -1, 1)), np.ones((1, len(centres), 1, 1)), np.array([len(centres)])
    )
    mean = lambda values, weights, _: weights[:, None] @ values  # noqa: E731
    return list(
        importance.sample(target, modes, np.random.default_rng(0), 4096, 1000, mean, np.ones((1, 1), bool))
    )


def test_importance_sampling_finds_a_skewed_mean_and_its_evidence():
    [(_, mean, evidence)] = weighed(target_of(lambda x: 2 * x[0] - pt.exp(x[0]), 1), [np.log(2)])
    assert mean.item() == pytest.approx(special.digamma(2), abs=0.01)
    assert evidence.item() == pytest.approx(special.gammaln(2), abs=0.01)


@pytest.mark.parametrize(("drift", "expected"), [(lambda x: -(x**4), 1), (pt.tanh, np.inf)])
def test_a_default_prior_decides_the_mean_of_whatever_runs_off_along_its_tail(drift, expected):
    target = target_of(
        lambda x: -(x[0] ** 2) / 18 - (x[1] - drift(x[0])) ** 2 / 2 - 4 * pt.softplus(-x[0]), 2
    )
    mode = climbed(target, [1, 0])
    orders = default_tails.orders_under_default(
        target, mode.point, mode.root, 0, 0, np.zeros(1), np.full(1, 3)
    )
    assert orders[0, 1] == expected


def test_importance_sampling_weighs_distant_modes():
    target = target_of(lambda x: pt.logaddexp(np.log(3) - (x[0] + 50) ** 2 / 2, -((x[0] - 50) ** 2) / 2), 1)
    [(_, mean, _)] = weighed(target, [-50.0, 50.0])
    assert mean.item() == pytest.approx(-25, abs=0.5)


def test_importance_sampling_refuses_what_has_no_mass_to_settle_on():
    assert not weighed(target_of(lambda x: -pt.log1p(x[0] ** 2) / 4, 1), [0.0])


@pytest.mark.thorough
def test_nuts_takes_the_public_route_if_the_internals_have_changed(monkeypatch):
    monkeypatch.delattr(native, "CompiledPyMCModel")
    fit = be.Poisson("Gamma(2, 1)").fit([3, 1, 4], sampler="nuts", random_seed=1, progressbar=False)
    row = fit.summary().loc["mu"]
    assert fit.idata.attrs["sampler"] == "nuts"
    assert abs(row["bayes"] - stats.gamma(10, scale=1 / 4).mean()) < Z * row["mcse_mean"]


def test_a_wrongly_compiled_density_is_not_sampled(monkeypatch):
    def standard(density, arrays, centre, basis, size, logp, start):
        return nutpie_calls.from_python(size, lambda z: (-((z - 3) ** 2).sum() / 2, 3 - z), start)

    monkeypatch.setattr(native, "compiled_model", standard)
    fit = be.Poisson("Gamma(2, 1)").fit([3, 1, 4], sampler="nuts", random_seed=1, progressbar=False)
    assert fit.idata["posterior"]["mu"].median() == pytest.approx(stats.gamma(10, scale=1 / 4).median(), 0.05)


@pytest.mark.thorough
def test_a_wrongly_compiled_gradient_is_refused():
    density = target_of(lambda x: -(x**2).sum() / 2, 1).density
    arguments = [], np.zeros(1), np.eye(1), 1

    def compiled(gradient):
        return native.compiled_model(
            density, *arguments, lambda z: (-(z**2).sum() / 2, gradient(z)), lambda seed: np.ones(1)
        )

    assert compiled(lambda z: -z).n_dim == 1
    with pytest.raises(RuntimeError, match="compiled wrongly"):
        compiled(lambda z: -2 * z)


def test_the_last_of_a_reversed_vector_is_compiled_rightly():
    x = pt.dvector(shape=(2,))
    assert pm.compile([x], x[:-2:-1].squeeze(0), mode=numba_mode())([3.0, 5.0]) == 5


def test_an_unreadable_raw_trace_gives_the_same_draws(monkeypatch):
    def sampled():
        return be.Poisson("Gamma(2, 1)").fit([3, 1, 4], sampler="nuts", random_seed=1).idata

    usual = sampled()
    monkeypatch.delattr(nutpie_calls, "pa")
    public = sampled()
    assert public["posterior"].equals(usual["posterior"])
    assert public["sample_stats"].equals(usual["sample_stats"])


def test_a_panic_in_the_sampler_is_a_failed_try(monkeypatch):
    import nutpie

    class PanicException(BaseException):
        pass

    class Doomed:
        def wait(self, timeout):
            raise PanicException("bad initial gradient")

    tries = iter([lambda *_, **__: Doomed()])
    sample = nutpie.sample
    monkeypatch.setattr(nutpie, "sample", lambda *args, **options: next(tries, sample)(*args, **options))
    fit = be.Poisson("Gamma(2, 1)").fit([3, 1, 4], sampler="nuts", random_seed=1, progressbar=False)
    (row,) = fit.summary().itertuples()
    assert next(tries, None) is None
    assert abs(row.bayes - 10 / 4) < 4 * row.mcse_mean
