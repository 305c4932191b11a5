"""The command line: its results, its streams and its refusals."""

import io
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from scipy import stats

import bayesest as be
from bayesest.cli.arguments import Decision
from bayesest.cli.main import main

pytestmark = pytest.mark.usefixtures("newton_alone")
FLIPS = "heads\n" + "yes\n" * 13 + "No\n" * 7


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("flips.csv").write_text(FLIPS)
    Path("sites.csv").write_text("Site,Count,w\n=1+1,1,2\n=1+1,4,1\nb,,1\nb,7,1\n")

    def run(*arguments):
        try:
            main(arguments)
        except SystemExit as stop:
            return stop.code, *capsys.readouterr()
        return 0, *capsys.readouterr()

    return run


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_help_loads_no_numerical_library():
    code = "import sys; from bayesest.cli.main import main; main(['fit', '-h']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "--column" in loaded
    assert not {"numpy", "pandas", "pymc", "matplotlib"} & set(loaded.split())


def test_fit_in_each_format(run):
    command = "fit", "flips.csv", "Bernoulli(p=Beta(2, 2))", "--seed", "1"
    status, out, err = run(*command)
    assert (status, err) == (0, "")
    assert "20 observations" in out
    found = strict(run(*command, "--format", "json")[1])
    [row] = found["table"]
    assert (found["n"], found["seed"], found["problems"], row["parameter"]) == (20, 1, {}, "p")
    assert [row["ml"], row["map"]] == pytest.approx([13 / 20, 14 / 22], rel=1e-9)
    assert row["bayes"] == pytest.approx(15 / 24, abs=1e-3)
    table = pd.read_csv(io.StringIO(run(*command, "--format", "csv")[1]))
    assert table.loc[0, "bayes"] == row["bayes"]


def test_a_missing_estimate_is_null_with_a_warning(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"x\n1\n3\n")))
    status, out, err = run("fit", "-", "Normal()", "--format", "json")
    found = strict(out)
    assert (status, found["table"][0]["bayes"], list(found["problems"])) == (0, None, ["bayes"])
    assert err.startswith("Warning: ")


def test_groups_with_weights_keep_a_formula_as_text(run):
    options = ["--column", "count", "--by", "site", "--weights", "w", "--missing", "drop", "--format", "csv"]
    table = pd.read_csv(io.StringIO(run("fit", "sites.csv", "Poisson()", *options)[1]))
    assert table["Site"].tolist() == ["'=1+1", "b"]
    assert table["ml"].tolist() == pytest.approx([2, 7])


def test_files_are_written(run):
    options = ["--plot", "a.png", "--report", "a.html", "--save", "a.nc"]
    assert run("fit", "flips.csv", "Bernoulli()", *options)[0] == 0
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    assert "data:image/png" in Path("a.html").read_text()
    assert be.load("a.nc").ml["p"] == pytest.approx(0.65)


def test_an_interrupt_leaves_the_old_file_and_no_other(run, monkeypatch):
    def interrupted(figure, path, **options):
        path.write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", interrupted)
    Path("a.png").write_text("old")
    assert run("fit", "flips.csv", "Bernoulli()", "--plot", "a.png")[0] == 130
    assert Path("a.png").read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == ["a.png", "flips.csv", "sites.csv"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit", "Missing argument"),
        ("fot", "No such command"),
        ("fit none.csv Normal()", "none.csv"),
        ("fit flips.csv Normol()", "Did you mean 'Normal'"),
        ("fit flips.csv Bernoulli() --format xml", "--format"),
        ("fit flips.csv Bernoulli() --seed -1", "--seed must be"),
        ("fit flips.csv Bernoulli() --ci-prob 95", "--ci-prob must be"),
        ("fit flips.csv Bernoulli() --encoding klingon", "--encoding"),
        ("fit flips.csv Bernoulli() --report ./flips.csv", "also the input"),
        ("fit flips.csv Bernoulli() --report a.png --plot a.png", "also the file of --plot"),
        ("fit flips.csv Bernoulli() --report none/a.html", "Cannot write"),
        ("fit flips.csv Bernoulli() --report .", "a folder"),
        ("fit flips.csv Bernoulli() --plot a.doc", ".png"),
        ("fit flips.csv Normal()", "line 2"),
        ("fit sites.csv Poisson()", "Name it with --column,"),
        ("fit sites.csv Poisson() --column count", "--missing drop"),
        ("fit sites.csv Poisson() --by site --save a.nc", "--by"),
        ("study Poisson() --truth mu=1", "--n"),
        ("study Poisson() --truth mu --n 5", "NAME=VALUE"),
        ("study Poisson() --truth mu=1 --n five", "--n takes numbers"),
        ("sensitivity flips.csv Bernoulli() --values 1,2", "{}"),
        ("sensitivity flips.csv Bernoulli() Bernoulli()", "twice"),
        ("sensitivity flips.csv a=Bernoulli() b=Bernoulli() --decision p", "comparison"),
        ("sensitivity flips.csv a=Bernoulli() b=Bernoulli() --decision open('x','w')>0", "not allowed"),
        ("sensitivity flips.csv a=Bernoulli() b=Bernoulli() --decision q>0", "Unknown parameter 'q'"),
    ],
)
def test_bad_input_is_one_line(run, command, message):
    status, out, err = run(*command.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert Path("flips.csv").read_text() == FLIPS


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("0 < coef[x] < 1", False),
        ("exp(coef['x']) > 7 and sigma^2 <= 9", True),
        ("coef[arm[T.b]] > 0 or (sigma > 1 and cov[a, b] == 0.5)", True),
    ],
)
def test_decisions(text, holds):
    coef, cov = pd.Series({"x": 2.0, "arm[T.b]": -1}), pd.DataFrame([[1, 0.5], [0.5, 1]], [*"ab"], [*"ab"])
    assert Decision(text)(coef=coef, sigma=3.0, cov=cov) == holds


def test_study(run):
    options = ["--truth", "p=0.1,0.5", "--n", "10,40", "--reps", "2000", "--seed", "1", "--format", "json"]
    status, out, _ = run("study", "Bernoulli(p=Beta(2, 2))", *options)
    rows = [row for row in strict(out)["table"] if row["estimator"] == "ml"]
    assert (status, len(rows)) == (0, 4)
    for row in rows:  # Four standard errors: a false alarm once in 4,000 seeds.
        assert abs(row["mse"] - row["truth"] * (1 - row["truth"]) / row["n"]) < 4 * row["mse_mcse"]


def test_sensitivity_sweep(run):
    options = ["--values", "1,50", "--decision", "p > 0.5", "--threshold", "0.8", "--format", "json"]
    found = strict(run("sensitivity", "flips.csv", "Bernoulli(p=Beta({}, {}))", *options, "--seed", "1")[1])
    assert [row["bayes"] for row in found["table"]] == pytest.approx([14 / 22, 63 / 120], abs=1e-3)
    expected = stats.beta([14, 63], [8, 57]).sf(0.5)
    assert [row["probability"] for row in found["decisions"]] == pytest.approx(expected, abs=1e-3)
    tipping = found["tipping_point"]
    assert stats.beta(13 + tipping, 7 + tipping).sf(0.5) == pytest.approx(0.8, abs=2e-3)


def test_sensitivity_csv_has_the_decision(run):
    models = "flat=Bernoulli()", "=x=Bernoulli(p=Beta(2, 8))"
    out = run("sensitivity", "flips.csv", *models, "--decision", "p > 0.5", "--format", "csv")[1]
    table = pd.read_csv(io.StringIO(out))
    assert table["prior"].tolist() == ["flat", "'=x"]
    assert table["probability"].tolist() == pytest.approx(stats.beta([14, 15], [8, 15]).sf(0.5), abs=1e-3)


def fitted(run, labels, *arguments):
    """The table for a file in which the rows of the i-th label have a mean y of 10 i + 2."""
    rows = [f"{label};{10 * i + y}" for i, label in enumerate(labels) for y in (1, 3)]
    Path("ids.csv").write_text("\n".join(["ID;y", *reversed(rows)]))
    status, out, err = run("fit", "ids.csv", *arguments, "--estimators", "ml", "--format", "json")
    assert status == 0, err
    return pd.DataFrame(strict(out)["table"], dtype=object)


@pytest.mark.parametrize(
    "labels",
    [
        ["1234567890123456781", "1234567890123456782", "1234567890123456783"],
        ["3.1", "3.10"],
        ["02139", "10001", "60601"],
        ["0.50", "2.00", "10.00"],
        ["1", "2", "10", "20+"],
        [2, 10, 100],
        [0.5, 2, 10],
    ],
)
def test_labels_stay_as_written_and_sort_as_numbers(run, labels):
    groups = fitted(run, labels, "Poisson()", "--by", "id")
    assert groups["ID"].tolist() == labels
    assert groups["ml"].tolist() == pytest.approx([10 * i + 2 for i in range(len(labels))])
    shares = fitted(run, labels, "Categorical()", "--column", "id")
    terms = fitted(run, labels, "LinearRegression('y ~ 0 + C(id)', sigma=1)")
    assert terms["ml"].tolist() == pytest.approx(groups["ml"].tolist())
    for label, share, term in zip(labels, shares["parameter"], terms["parameter"], strict=True):
        assert f"[{label}" in share
        assert f"[{label}" in term


@pytest.mark.parametrize(
    ("labels", "formula", "expected"),
    [
        (["01", "02", "03"], "y ~ id", [2, 10, 20]),
        (["01", "02", "03"], "y ~ .", [2, 10, 20]),
        (["01", "02", "03"], "y ~ I(id)", [-8, 10]),
        (["1", "2", "3"], "y ~ id", [-8, 10]),
        (["0.50", "1.00"], "y ~ C(id, Treatment(1))", [12, -10]),
    ],
)
def test_codes_in_a_formula(run, labels, formula, expected):
    table = fitted(run, labels, f"LinearRegression('{formula}', sigma=1)")
    assert table["ml"].tolist() == pytest.approx(expected)


def test_compare_ranks_models_and_names_the_nested_one(run):
    Path("waits.csv").write_text("wait\n4\n5\n6\n5.5\n4.5\n7\n")
    models = "Exponential()", "free=Gamma()"
    status, out, _ = run("compare", "waits.csv", *models, "--estimators", "ml", "--format", "json")
    best, other = strict(out)["table"]
    assert status == 0 and (best["model"], best["lr_against"]) == ("free", "Exponential()")
    assert other["loglik"] == pytest.approx(stats.expon.logpdf([4, 5, 6, 5.5, 4.5, 7], scale=32 / 6).sum())


def test_each_kind_of_observation(run):
    def rate(text, *options):
        Path("rows.csv").write_text(text)
        status, out, err = run(
            "fit", "rows.csv", "Exponential()", *options, "--estimators=ml", "--format=csv"
        )
        return err if status else pytest.approx(pd.read_csv(io.StringIO(out))["ml"].item(), rel=1e-4)

    units = "entry,exit,status\n0,4,F\n2,9,C\n3,7,F\n"
    assert rate(units, "--column", "exit", "--event", "status=F", "--truncated", "entry", "none") == 2 / 15
    assert rate(units, "--column", "exit", "--censored", "status=C", "--truncated", "3", "") == 2 / 11
    assert '--event "status=F"' in rate(units, "--column", "exit", "--event", "status")
    data = stats.CensoredData([2], left=[1], right=[3, 5], interval=[[1, 4]])
    expected = 1 / stats.expon.fit(data, floc=0)[1]
    assert rate("lo,hi\n,1\n2,2\n3,\n5,Inf\n1,4\n", "--interval", "lo", "hi") == expected
    assert "line 3" in rate("lo,hi\n1,2\n4,3\n", "--interval", "lo", "hi")
    expected = 1 / stats.expon.fit(stats.CensoredData([2, 3], left=[1]), floc=0)[1]
    assert rate("y,low=1\n1,yes\n2,no\n3,no\n", "--left-censored", "low=1") == expected


def test_group_effects_keep_their_levels_as_written(run):
    Path("trials.csv").write_text("trial,effect,se\n3.1,-3,1\n3.10,0,1\n007,3,1\n")
    model = "Normal('effect ~ (1 | trial)', sigma=Column('se'))"
    _, out, _ = run("fit", "trials.csv", model, "--effects", "trial", "--estimators", "ml", "--format", "csv")
    found = pd.read_csv(io.StringIO(out), index_col="parameter")["ml"]
    # The variance between the trials is 6 - 1, so each keeps five sixths of its distance from 0.
    rows = [f"effects_trial[{level}, Intercept]" for level in ("3.1", "3.10", "007")]
    assert found[rows].tolist() == pytest.approx([-2.5, 0, 2.5], abs=1e-8)


def test_a_fits_figure_has_kinds(run):
    command = "fit", "flips.csv", "Bernoulli()", "--plot", "figure.svg", "--kind"
    assert run(*command, "parameters")[0] == 0 and "<!-- share -->" not in Path("figure.svg").read_text()
    assert run(*command, "data")[0] == 0 and "<!-- share -->" in Path("figure.svg").read_text()
