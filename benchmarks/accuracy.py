"""Score bayesest on certified reference sets, beside the plain PyMC recipe, statsmodels and SciPy.

    python benchmarks/accuracy.py FOLDER [--no-peers] [--only PART ...]

FOLDER holds nist-univariate, nist-linear, nist-nonlinear and posteriordb, with a JSON file per set, and fits by
R's standard packages in the folders of peers. Digits are -log10 of the largest
relative error. Differences from R are in standard errors, but for that of the log-likelihood. The exit status is 1
if bayesest misses a target.
"""

import argparse
import json
import logging
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import statsmodels.formula.api as smf
from formulaic import model_matrix
from pytensor.compile.mode import Mode
from scipy import optimize, stats

import bayesest as be
from bayesest.data.expression import Expression
from bayesest.models.text import parse_model

DIGITS, UNIVARIATE_DIGITS, ERROR_DIGITS = 7, 8, 4
NO_ERRORS = ("Lanczos1", "Wampler1", "Wampler2")
"""Their residuals are rounding error, so their standard errors have no digits to compare."""
R_PARTS = ("observations", "families", "formulas", "groups", "jeffreys")
R_TOLERANCES = {"ml": 0.001, "map": 0.001, "ml_se": 0.005, "ml_lb": 0.005, "ml_ub": 0.005, "loglik": 0.0001}


def digits(found, certified):
    found, certified = np.asarray(found, float), np.asarray(certified, float)
    error = np.max(np.abs(found - certified) / np.where(certified == 0, 1, np.abs(certified)))
    return 0.0 if np.isnan(error) else float(np.clip(-np.log10(max(error, 1e-15)), 0, 15))


def sets(folder, name):
    return [json.loads(path.read_text()) for path in sorted((folder / name).glob("*.json"))]


def recipe(mean, start, y):
    """Flat priors and pm.find_MAP at its defaults."""
    with pm.Model():
        coef, sigma = pm.Flat("coef", shape=len(start), initval=np.array(start, float)), pm.HalfFlat("sigma")
        pm.Normal("y", mean(coef), sigma, observed=y)
        options = {
            "jitter": False,
            "progressbar": False,
            "compile_kwargs": {"mode": Mode("py", "fast_compile")},
        }
        found = pm.find_MAP(return_inferencedata=True, **options).posterior
    return found["coef"].values.ravel(), found["sigma"].item()


def univariate(case):
    y = np.array(case["data"])
    unbiased = np.sqrt(len(y) / (len(y) - 1))
    ml = be.Normal().fit(y, estimators="ml").ml
    peers = {
        "pymc": lambda: np.hstack(recipe(lambda coef: coef[0], [0], y)) * [1, unbiased],
        "scipy/statsmodels": lambda: np.array(stats.norm.fit(y)) * [1, unbiased],
    }
    certified = [case["certified"]["mean"], case["certified"]["sd"]]
    yield case["name"], certified, [ml["mu"], ml["sigma"] * unbiased], np.nan, peers


def linear(case):
    frame, certified = pd.DataFrame(case["data"], dtype=float), case["certified"]
    table = be.LinearRegression(case["formula"]).fit(frame, estimators="ml").summary().iloc[:-1]
    x = model_matrix(case["formula"], frame).rhs.to_numpy()
    peers = {
        "pymc": lambda: recipe(lambda coef: x @ coef, np.zeros(x.shape[1]), frame["y"])[0],
        "scipy/statsmodels": lambda: smf.ols(case["formula"], frame).fit().params,
    }
    yield case["name"], certified["coef"], table["ml"], digits(table["ml_se"], certified["coef_se"]), peers


def nonlinear(case):
    frame, certified, curve = (
        pd.DataFrame(case["data"], dtype=float),
        case["certified"],
        Expression(case["expression"]),
    )
    columns = {name: column.to_numpy() for name, column in frame.items()}
    for key in ("start1", "start2"):
        start = case[key]
        model = be.NonlinearRegression(f"y ~ {case['expression']}", start=start)
        table = model.fit(frame, estimators="ml").summary().iloc[:-1]

        def mean(coef, library=np, names=tuple(start)):
            return curve(columns | {name: coef[i] for i, name in enumerate(names)}, library)

        first = list(start.values())
        peers = {
            "pymc": lambda first=first: recipe(lambda coef: mean(coef, pt), first, frame["y"])[0],
            "scipy/statsmodels": lambda first=first: optimize.curve_fit(
                lambda _, *b: mean(b), None, columns["y"], first
            )[0],
        }
        errors = digits(table["ml_se"], [certified["coef_se"][name] for name in start])
        yield f"{case['name']} {key}", [certified["coef"][name] for name in start], table["ml"], errors, peers


def peer_digits(run, certified):
    try:
        with warnings.catch_warnings(action="ignore"):
            return digits(run(), certified)
    except (RuntimeError, ValueError):
        return 0.0


def nist(folder, with_peers):
    rows = {}
    for score in (univariate, linear, nonlinear):
        for case in sets(folder, f"nist-{score.__name__}"):
            for name, certified, found, errors, peers in score(case):
                needed = UNIVARIATE_DIGITS if score is univariate else DIGITS
                row = {
                    "bayesest": digits(found, certified),
                    "errors": np.nan if case["name"] in NO_ERRORS else errors,
                }
                row |= {peer: peer_digits(run, certified) for peer, run in peers.items() if with_peers}
                rows[name] = row | {"met": row["bayesest"] >= needed and not row["errors"] < ERROR_DIGITS}
    return pd.DataFrame.from_dict(rows, orient="index")


def posteriordb(folder):
    rows = {}
    for case in sets(folder, "posteriordb"):
        priors = {
            name: prior and getattr(pm, prior[0]).dist(**prior[1]) for name, prior in case["priors"].items()
        }
        model = be.LinearRegression(case["formula"], sigma=priors.pop("sigma"), coef=priors)
        table = model.fit(case["data"], random_seed=1, progressbar=False).summary()
        table.index = table.index.str.removeprefix("coef[").str.removesuffix("]")
        reference = pd.DataFrame(case["reference"]).T.loc[table.index]
        shift = ((table["bayes"] - reference["mean"]) / reference["sd"]).abs().max(skipna=False)
        ratio = (table["sd"] / reference["sd"] - 1).abs().max(skipna=False)
        rows[case["name"]] = {"mean error / sd": shift, "sd error": ratio, "met": shift < 0.1 and ratio < 0.1}
    return pd.DataFrame.from_dict(rows, orient="index")


def differences_from_r(case):
    """The largest in each column that the reference has. It is NaN if bayesest lacks any of those numbers."""
    reference = dict(case["reference"])
    estimators = ["ml", "map"] if "map" in reference else ["ml"]
    fit = parse_model(case["model"]).fit(pd.DataFrame(case["data"]), **case["fit"], estimators=estimators)
    table, found = fit.summary(), {}
    if "loglik" in reference:
        found["loglik"] = abs(fit.loglik() - reference.pop("loglik"))
    for column, values in reference.items():
        own = table.reindex(list(values))
        gaps = own[column] - pd.Series(values)  # An estimate at an endpoint has no error, and must be exact.
        unit = own["ml_se"].fillna(1) if column == "map" else own["ml_se"]  # Firth's estimate may have no ML.
        found[column] = (gaps / unit).where(gaps != 0, 0).abs().max(skipna=False)
    return found


def r_fits(folder, part):
    rows = {}
    for path in sorted((folder / "peers" / part).glob("*.json")):
        if not (case := json.loads(path.read_text()))["data"]:
            print(f"{path.stem}: skipped, since its data are not in the folder", file=sys.stderr)
            continue
        try:
            found = differences_from_r(case)
        except (be.DataError, be.ModelError) as error:
            print(f"{path.stem}: {error}", file=sys.stderr)
            rows[path.stem] = {"met": False}
        else:
            rows[path.stem] = found | {"met": all(gap <= R_TOLERANCES[name] for name, gap in found.items())}
    table = pd.DataFrame.from_dict(rows, orient="index")
    return table[[name for name in (*R_TOLERANCES, "met") if name in table]]


def main():
    parts = ("nist", "posteriordb", *R_PARTS)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--no-peers", action="store_true", help="leave out PyMC, statsmodels and SciPy on NIST"
    )
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="the parts to score")
    options = parser.parse_args()
    logging.getLogger("pymc").setLevel(logging.ERROR)
    met = True
    for part in options.only:
        if part == "nist":
            table, style = nist(options.folder, not options.no_peers), "{:.1f}"
        elif part == "posteriordb":
            table, style = posteriordb(options.folder), "{:.3f}"
        else:
            table, style = r_fits(options.folder, part), "{:.0e}"
        if table.empty:
            parser.error(f"{options.folder} has no sets for {part}")
        print(table.to_string(float_format=style.format, na_rep="-"), end="\n\n")
        for name, column in table.drop(columns=["errors", "met"]).items() if part == "nist" else ():
            print(
                f"{name}: {(column >= 6).sum()} of {len(column)} to 6 digits, "
                f"{(column >= 7).sum()} to 7, fewest {column.min():.1f}"
            )
        print(f"{part}: {table['met'].sum()} of {len(table)} met", end="\n\n")
        met &= table["met"].all()
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
