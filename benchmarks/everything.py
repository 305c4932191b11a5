"""Time what has no peer: each family's fit and each thing that a fit can do, and the limits of scale.

python benchmarks/everything.py [SECTION ...]
"""

import gc
import resource
import sys
import tempfile
import time
import tracemalloc
import warnings
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from calibration import MODELS

import bayesest as be
from bayesest.builder.observation import arguments, simulate
from bayesest.builder.prior_draws import draw_parameters
from bayesest.models.text import parse_model

rng = np.random.default_rng(0)


def timed(run):
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def simulated(model, n):
    design = pd.DataFrame({"x": np.linspace(0, 2, n)})
    template = model.template(n, {}, design if model.conditional else None)
    values = draw_parameters(model.problem(replace(template, y=template.y + 0.5)), rng, 1)
    [y] = simulate(model, arguments(model, values, template.given), (1, n), rng)
    return design.assign(y=y) if model.conditional else y


def operations(model, n, folder):
    data = simulated(model, n)
    model.fit(data, progressbar=False)  # NUTS's first compilation is not counted.
    fit = model.fit(data, progressbar=False)
    work = {
        "fit": lambda: model.fit(data, progressbar=False).summary(),
        "predict": fit.predict,
        "check": fit.check,
        "derive": lambda: fit.derive(
            total=lambda **values: sum(np.sum(np.asarray(x)) for x in values.values())
        ),
        "to_arviz": fit.to_arviz,
        "plot": lambda: plt.close(fit.plot()),
        "report": lambda: fit.report(folder / "fit.html"),
        "save": lambda: fit.save(folder / "fit.nc"),
        "load": lambda: be.load(folder / "fit.nc"),
    }
    return {name: timed(run) for name, run in work.items()}


def families():
    with tempfile.TemporaryDirectory() as name:
        rows = {repr(m)[:40]: operations(m, 100, Path(name)) for m in map(parse_model, MODELS)}
    print("Seconds at n = 100", pd.DataFrame(rows).T.round(2).to_string(), sep="\n", flush=True)


def peak(run):
    """Seconds, and on a second run the peak of memory allocated, in MB."""
    span = timed(run)
    tracemalloc.start()
    run()
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return span, most / 1e6


def scale():
    n = 10**7
    for model, y in [
        (be.Normal(), rng.normal(size=n)),
        (be.Poisson(), rng.poisson(3, n)),
        (be.Bernoulli(), rng.binomial(1, 0.3, n)),
        (be.Gamma(), rng.gamma(3, size=n)),
        (be.LogNormal(), rng.lognormal(size=n)),
        (be.Categorical(), rng.integers(5, size=n)),
    ]:
        model.fit(y[:100], progressbar=False)
        span, memory = peak(lambda model=model, y=y: model.fit(y).summary())
        print(
            f"{model}, ten million rows: {span:.2f} s, {memory / y.nbytes * 1e6:.1f} times the input's memory"
        )
    data = {"x": (x := rng.uniform(0, 2, 100)), "y": x + rng.normal(size=100)}
    for coef, rows in ((None, 10**6), ("Normal(0, 5)", 10**5)):
        fit = be.LinearRegression("y ~ x", coef).fit(data, progressbar=False)
        new = pd.DataFrame({"x": rng.uniform(0, 2, rows)})
        span = timed(lambda fit=fit, new=new: fit.predict(new))
        print(f"{fit.model}, predict on {rows:,} rows: {span:.1f} s")


def wide():
    x = rng.normal(size=(5000, 999))
    frame, y = pd.DataFrame(x).add_prefix("x"), rng.binomial(1, 0.5, len(x))
    for name, model, data in [
        ("MvNormal ML with limits, 1,000 x 200", be.MvNormal(), x[:1000, :200]),
        (
            "Separated data, 1,000 x 100",
            be.Bernoulli("y ~ ."),
            frame.iloc[:1000, :100].assign(y=x[:1000, 0] > 0),
        ),
        ("Logistic ML with limits, 5,000 x 999", be.Bernoulli("y ~ ."), frame.assign(y=y)),
    ]:
        span = timed(lambda model=model, data=data: model.fit(data, estimators="ml").summary())
        print(f"{name}: {span:.1f} s")


def growth():
    """Run first, while the process's peak memory is still its present size."""
    sizes = []
    for _ in range(6):
        for _ in range(100):
            be.Weibull(f"Gamma(2, {rng.uniform(0.5, 2)})").fit(
                rng.weibull(2, 30), progressbar=False
            ).summary()
        gc.collect()
        sizes.append(
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        )
    print(f"500 more Weibull fits, after 100, raise the process's peak by {sizes[-1] - sizes[0]:.0f} MB")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    plt.switch_backend("agg")
    sections = {each.__name__: each for each in (growth, families, wide, scale)}
    for name in sys.argv[1:] or sections:
        sections[name]()
