"""Time what a fit does at a usual size and at ten times it, in each direction.

    python benchmarks/scaling.py [CASE ...]

Each cell is the seconds at the usual size and at the large one. Each runs beforehand on other data, to compile.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import special

import bayesest as be

rng = np.random.default_rng(0)


def predictors(rows, columns):
    """A frame, a formula for y on all of it, and a linear predictor."""
    frame = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    eta = frame.to_numpy() @ rng.normal(0, 0.5 / columns**0.5, columns)
    return frame, "y ~ " + " + ".join(frame.columns), eta


def censored(values):
    ends = rng.exponential(3 * values.mean(), len(values))
    return {"y": np.minimum(values, ends), "event": values < ends}


def weibull_rows(rows):
    frame, formula, eta = predictors(rows, 3)
    frame = frame.assign(**censored(np.exp(eta) * rng.weibull(1.5, rows)))
    return be.Weibull(formula), frame, {"event": "event"}


def gamma_rows(rows):
    return be.Gamma(), pd.DataFrame(censored(rng.gamma(2.5, size=rows))), {"event": "event"}


def count_rows(rows):
    frame, formula, eta = predictors(rows, 3)
    y = rng.poisson(np.exp(1 + eta) * rng.gamma(2, 0.5, rows))
    return be.NegativeBinomial(formula), frame.assign(y=y), {}


def logistic_columns(columns):
    frame, formula, eta = predictors(1000, columns)
    return be.Bernoulli(formula), frame.assign(y=rng.binomial(1, special.expit(eta))), {}


def logistic_ml_columns(columns):
    frame, formula, eta = predictors(2000, columns)
    return be.Bernoulli(formula), frame.assign(y=rng.binomial(1, special.expit(eta))), {"estimators": "ml"}


def mvnormal_columns(columns):
    return be.MvNormal(), predictors(1000, columns)[0], {"estimators": "ml"}


def factor_levels(levels):
    g = np.arange(1000) % levels
    y = rng.poisson(np.exp(rng.normal(1.5, 0.3, levels)[g]))
    return be.Poisson("y ~ g"), pd.DataFrame({"g": g.astype(str), "y": y}), {}


def effect_levels(levels):
    frame, formula, eta = predictors(10 * levels, 1)
    g = np.arange(len(frame)) % levels
    y = eta + rng.normal(size=levels)[g] + rng.normal(size=len(g))
    return be.Normal(formula + " + (1 | g)"), frame.assign(g=g, y=y), {}


def groups(count):
    g = np.arange(20 * count) % count
    return be.Normal(), pd.DataFrame({"g": g, "y": rng.normal(size=len(g))}), {"by": "g"}


def categories(count):
    return be.Categorical(), np.arange(20 * count) % count, {}


def ordered_categories(count):
    frame, formula, eta = predictors(500, 2)
    y = np.floor(count * special.expit(eta + rng.logistic(size=len(eta)))).astype(int)
    return be.OrderedLogistic(formula), frame.assign(y=y), {}


def draws(count):
    model, frame, options = weibull_rows(200)
    return model, frame, options | {"draws": count}


USUAL = {
    weibull_rows: 500,
    gamma_rows: 500,
    count_rows: 500,
    logistic_columns: 10,
    logistic_ml_columns: 20,
    mvnormal_columns: 20,
    factor_levels: 10,
    effect_levels: 30,
    groups: 1000,
    categories: 200,
    ordered_categories: 4,
    draws: 1000,
}


def timed(run):
    """NaN if the model has no such thing."""
    start = time.perf_counter()
    try:
        run()
    except be.ModelError:
        return np.nan
    return time.perf_counter() - start


def operations(model, data, options, folder):
    fits, method = [], model.fit_groups if "by" in options else model.fit
    spans = {"fit": timed(lambda: fits.append(method(data, progressbar=False, **options)))}
    [fit], new = fits, {"new": data[:10]} if model.conditional else {}
    work = {"summary": fit.summary}
    if "by" not in options:
        work |= {
            "answers": lambda: [
                fit.quantile(0.9, **new),
                fit.survival(1, **new),
                fit.hazard(1, **new),
                fit.mean(**new),
            ],
            "check": fit.check,
            "predict": lambda: fit.predict(estimator="ml" if "estimators" in options else "bayes"),
            "compare": lambda: be.compare_models({"one": fit, "other": fit}),
        }
    work["report"] = lambda: fit.report(folder / "fit.html")
    return spans | {name: timed(run) for name, run in work.items()}


def command_line(rows, folder):
    model, frame, _ = weibull_rows(rows)
    frame.to_csv(path := folder / "rows.csv", index=False)
    command = [sys.executable, "-m", "bayesest", "fit", path, repr(model), "--event", "event"]
    return timed(lambda: subprocess.run(command, check=True, capture_output=True))


def cell(usual, large):
    return "" if np.isnan(usual) else f"{usual:.2f}, {large:.2f}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    plt.switch_backend("agg")
    print(
        "| Case | Fit | Summary | The four answers | Check | Predict | Compare | Report |\n"
        + "|---" * 8
        + "|"
    )
    with tempfile.TemporaryDirectory() as name:
        for case, size in USUAL.items():
            if case.__name__ in sys.argv[1:] or not sys.argv[1:]:
                *_, usual, large = (operations(*case(n), Path(name)) for n in (size, 10 * size) * 2)
                steps = ("fit", "summary", "answers", "check", "predict", "compare", "report")
                cells = (cell(usual.get(step, np.nan), large.get(step)) for step in steps)
                print(f"| {case.__name__}, {size:,} and {10 * size:,} | {' | '.join(cells)} |", flush=True)
        if "command_line" in sys.argv[1:] or not sys.argv[1:]:
            spans = (command_line(rows, Path(name)) for rows in (500, 5000))
            print(f"| weibull_rows, from the command line | {cell(*spans)} |" + " |" * 6)
