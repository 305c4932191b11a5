"""What is kept and shown of a study: files, tables, figures and reports."""

import json
import re
import runpy
import shutil
import subprocess
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from specimens import Z
from test_studies import COIN, contents, row, run

import bayesest as be
from bayesest.cli.main import main
from bayesest.reporting import markup
from bayesest.studies import plan

pytestmark = pytest.mark.filterwarnings("ignore::bayesest.EstimateWarning")
NASTY = r"[a]_b & 50% \input{x} <i>|$#^~ β"
MODELS = {"flat": be.Bernoulli(), NASTY: COIN}
OPTIONS = {"estimands": {"odds": lambda p: p / (1 - p)}, "decision": lambda p: p > 0.3, "threshold": 0.8}
WIDE = pd.DataFrame(
    {"measure": ["bias", ""], "n": ["10", "20"]}
    | {f"Bayes (the sceptic's prior {i})": ["-0.0123 (0.0045)", f"0.{i:04} (0.0032)"] for i in range(11)}
    | {"cause": ["The outcomes are separated, so the likelihood has no single maximum. " * 2, "none"]}
)


@pytest.fixture(scope="module")
def study():
    return run(MODELS, truth={"p": [0.3, 0.6]}, n=[5, 20], reps=100, **OPTIONS)


@pytest.fixture(scope="module")
def sweep():
    return be.prior_sensitivity(MODELS, [1] * 6 + [0] * 14, random_seed=1, **OPTIONS)


def cells(markdown):
    lines = [line for line in markdown.split("\n\nTable")[0].splitlines() if line.startswith("|")]
    header, _, *rows = ([cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines)
    return pd.DataFrame(rows, columns=header)


def curves(ax):
    return {line.get_label(): line.get_ydata() for line in ax.lines if not line.get_label().startswith("_")}


@pytest.mark.parametrize("exact", [False, True])
def test_a_saved_study_is_the_same(tmp_path, study, exact):
    if exact:
        models = {("a", 1): be.Categorical(), 2.5: be.Categorical(p="Dirichlet([2, 2])")}
        study = run(
            models, truth={"p": [[0.2, 0.8], [0.5, 0.5]]}, n=4, reps="exact", estimators=["ml", be.Linex(1)]
        )
    study.save(tmp_path / "study")
    loaded = be.load(tmp_path / "study")
    for name in ("table", "differences", "replicates", "decisions", "risk"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(study, name), check_exact=True)
    assert (repr(loaded), loaded.to_latex(), loaded.problems) == (
        repr(study),
        study.to_latex(),
        study.problems,
    )
    with pytest.raises(be.ModelError, match="has no models"):
        loaded.data(0, n=4 if exact else 5, point=0)


def test_a_file_that_is_no_study_is_refused(tmp_path, study):
    study.save(path := tmp_path / "study.npz")
    whole = path.read_bytes()
    for damaged in (whole[: len(whole) // 2], whole[:-500] + b"\1" * 8 + whole[-492:]):
        path.write_bytes(damaged)
        with pytest.raises(be.DataError, match="damaged"):
            be.load(path)
    np.savez(path, study=np.array([print], dtype=object))
    with pytest.raises(be.DataError, match="not a saved study"):
        be.load(path)
    np.savez(path, study=np.frombuffer(json.dumps({"format": 99}).encode(), np.uint8))
    with pytest.raises(be.DataError, match="format 99, from a newer"):
        be.load(path)


def test_a_checkpoint_extends_to_more_replicates(tmp_path, monkeypatch):
    options, starts, whole = {"truth": {"p": 0.3}, "n": 5}, [], plan.Plan.run
    run(reps=700, checkpoint=tmp_path, **options)
    monkeypatch.setattr(plan.Plan, "run", lambda *x: starts.append(x[2]) or whole(*x))
    longer = run(reps=1200, checkpoint=tmp_path, random_seed=None, **options)
    assert starts == [500, 1000]
    pd.testing.assert_frame_equal(longer.replicates, run(reps=1200, **options).replicates, check_exact=True)
    kept = contents(tmp_path)
    assert run(reps=600, checkpoint=tmp_path, **options).table.equals(run(reps=600, **options).table)
    assert contents(tmp_path) == kept


def test_a_wide_table_has_ml_once_and_errors_in_brackets(study):
    table = cells(study.to_markdown("bias", "p"))
    assert list(table)[:5] == ["n", "true p", "ML", "MAP (flat)", "Bayes (flat)"]
    assert table.shape == (4, 7)
    found = row(study.table, model="flat", n=20, point=1, parameter="p", estimator="bayes")
    assert table["Bayes (flat)"][3] == f"{found['bias']:.4f} ({found['bias_mcse']:.4f})"
    assert "<i>" not in study.to_markdown()


def test_a_wide_table_ranks_on_shared_samples_and_shows_failures(study):
    found = row(study.table, model=NASTY, n=5, point=1, parameter="odds", estimator="bayes")
    for shared, name in ((True, "shared_mse"), (False, "mse")):
        table = cells(study.to_markdown("mse", "odds", n=5, point=1, shared=shared))
        assert float(table.iloc[0, -1].split()[0]) == pytest.approx(found[name], abs=0.01)
    assert table["Bayes (flat)"][1] == f"{sum(study.data(i, n=5, point=1).all() for i in range(100))}%"


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.text())
def test_any_label_stays_in_its_cell(label):
    table = {label: pd.DataFrame({label: [label], "next to it": ["x"]})}
    assert cells(markup.markdown(table)).shape == (1, 2)
    *_, line, _, _, _ = markup.latex(table).splitlines()
    bare = re.sub(r"\\text[a-z]+\{\}|\\[&%$#_{}]|\$[^$]*\$|\{\}", "", line.removesuffix(r" & x \\"))
    assert not set(bare) & set("\\&%$#_{}~^")


def test_every_result_has_both_tables():
    fit = be.Poisson().fit([3, 5, 4], random_seed=1)
    assert cells(fit.to_markdown())["ML"].tolist() == ["4.00"]
    groups = be.Poisson().fit_groups({"g": ["a_1", "b&c"], "x": [1, 3]}, by="g")
    assert r"a\_1 & " in groups.to_latex()
    assert r"b\&c & " in groups.to_latex()


@pytest.mark.thorough
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_latex_compiles(tmp_path, study, sweep):
    body = study.to_latex() + study.to_latex(["bias", "variance", "mse", "width", "rmse"]) + sweep.to_latex()
    preamble = r"\documentclass{article}\usepackage{booktabs,longtable}\begin{document}"
    body += markup.latex({"Wide": WIDE}) + study.to_latex("rmse", "odds")
    (tmp_path / "paper.tex").write_text(preamble + body + r"\end{document}", encoding="utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True, capture_output=True)
    assert "Overfull" not in (tmp_path / "paper.log").read_text(errors="replace")


def test_a_table_too_wide_for_the_page_is_continued_with_its_keys():
    parts = markup.latex({"Wide": WIDE}).split(r"\begin{table}")[1:]
    rows = [re.findall(r"^(.*?) & (\d+) & (.*) \\\\$", part, re.MULTILINE) for part in parts]
    assert [r"\caption{Wide (continued)}" in part for part in parts] == [False] + [True] * (len(parts) - 1)
    assert {tuple(row[:2] for row in part) for part in rows} == {(("bias", "10"), ("", "20"))}
    assert max(part[0][2].count("&") for part in rows) < 5
    assert " & ".join(part[1][2] for part in rows) == " & ".join(WIDE.iloc[1, 2:])


def test_ml_is_shown_for_each_model_that_gives_it_other_limits():
    models = {"one": be.Normal(sigma=1), "again": be.Normal("Normal(0, 1)", 1), "three": be.Normal(sigma=3)}
    table = cells(run(models, truth={"mu": 0}, n=4, reps=10, estimators="ml").to_markdown("width"))
    assert table.iloc[0, 1:].to_dict() == {"ML (one)": "1.960", "ML (three)": "5.880"}


def test_a_table_says_when_its_coverage_leaves_samples_out():
    extra = {"own": lambda y: (y.mean(), 0 if y.any() else np.nan, 1)}
    study = run(truth={"p": 0.5}, n=2, reps="exact", estimators="ml", extra=extra)
    assert "no interval, up to 25%, are left out" in study.to_markdown("coverage")
    assert "left out" not in study.to_markdown("bias")


def test_a_zip_plot_goes_with_a_table_of_any_measure(tmp_path, capsys):
    command = ["study", "Poisson()", "--truth", "mu=2", "--n", "5", "--reps", "10", "--format", "markdown"]
    main([*command, "--measure", "width", "--kind", "zip", "--plot", str(tmp_path / "zip.svg")])
    assert "interval width" in capsys.readouterr().out
    assert "centile" in (tmp_path / "zip.svg").read_text()


def test_a_warning_tells_of_ml_once():
    models = {"flat": be.Bernoulli("y ~ x"), "firm": be.Bernoulli("y ~ x", coef="Normal(0, 1)")}
    with pytest.warns(be.EstimateWarning) as caught:
        run(models, truth={"coef": [0, 0]}, design={"x": [0, 1]}, reps=2, estimators="ml")
    assert str(caught[0].message).count("gave no estimate") == 1


@pytest.mark.parametrize(
    ("function", "label"),
    [
        (lambda size: be.Bernoulli(p=be.Beta(size, size)), "size in p ~ Beta(size, size)"),
        (lambda strength: be.Bernoulli(p=be.Beta(strength + 1, 2)), "strength of the prior on p"),
    ],
)
def test_a_sweep_says_what_varies(function, label):
    result = be.prior_sensitivity(function, [0, 1, 1], values=[1, 2.5], random_seed=1)
    assert result.plot().axes[0].get_xlabel() == label
    assert label in result.to_markdown().replace(r"\~", "~")


def test_a_notebook_shows_a_studys_figure_once(study, monkeypatch):
    figure, ax = plt.subplots()
    monkeypatch.setattr(plt, "get_backend", lambda: "inline")
    study.plot(ax=ax)._repr_mimebundle_()
    assert not plt.fignum_exists(figure.number)


def test_a_figure_has_a_facet_for_each_scenario(study):
    axes = study.plot(measure="rmse", parameter="p").axes
    assert [ax.get_title() for ax in axes] == ["p: RMSE\nn = 5", "p: RMSE\nn = 20"]
    assert [name for name in curves(axes[1]) if name.startswith("ML")] == ["ML"]
    expected = study.table.query("n == 20 and parameter == 'p' and estimator == 'bayes' and model == 'flat'")
    assert curves(axes[1])["Bayes (flat)"] == pytest.approx(expected["rmse"])
    rates = curves(study.plot("decisions").axes[0])
    assert rates["true p = 0.6"] == pytest.approx(
        study.decisions.query("model == 'flat' and point == 1")["rate"]
    )


def test_a_figure_goes_into_the_axes_given(study):
    figure, (left, right) = plt.subplots(1, 2)
    assert study.plot("n", measure="bias", parameter="p", point=1, ax=right) is figure
    assert (len(left.lines), len(curves(right)), len(plt.get_fignums())) == (0, 5, 1)
    with pytest.raises(be.ModelError, match="has 4 panels, and ax= has 2"):
        study.plot(measure="coverage", ax=[left, right])
    with pytest.raises(be.ModelError, match="Did you mean 'rmse'"):
        study.plot(measure="rsme")


def test_a_long_curve_has_a_band_of_two_errors():
    study = run(truth={"p": np.linspace(0.1, 0.9, 15)}, n=5, reps=50, estimators="ml")
    [band] = study.plot(measure="mse").axes[0].collections
    assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(
        (study.table.eval("mse + 2 * mse_mcse")).max()
    )


def test_a_zip_plot_has_the_misses_on_top(study):
    ax = study.plot("zip", parameter="p", n=20, point=0).axes[0]
    covers, misses = (np.array(lines.get_segments()) for lines in ax.collections)
    coverage = row(study.table, model="flat", n=20, point=0, parameter="p", estimator="ml")["coverage"]
    assert len(covers) == round(100 * coverage) == 100 - len(misses)
    assert covers[..., 1].max() < misses[..., 1].min()
    assert ((misses[:, 0, 0] > 0.3) | (misses[:, 1, 0] < 0.3)).all()


def test_a_report_opens_with_its_conclusion(tmp_path):
    study = run(truth={"p": 0.5}, n=5, reps=100, extra={"picky": lambda y: y.mean() or np.nan})
    study.report(tmp_path / "study.html")
    html = (tmp_path / "study.html").read_text()
    headings = ["Conclusion", "Aims", "Data generation", "Estimands", "Methods", "Performance measures"]
    assert re.findall("<h2>(.*?)</h2>", html)[:6] == headings
    assert "The lowest MSE for p: Bayes." in html
    assert "Failures by scenario" in html


def test_a_sweep_treats_an_estimand_as_a_parameter(sweep):
    odds = sweep.table.query("parameter == 'odds'")
    assert odds["ml"].tolist() == pytest.approx([6 / 14] * 2)
    assert (abs(odds["bayes"] - [7 / 14, 8 / 15]) < 4 * odds["mcse_mean"]).all()
    assert sweep.conflicts["parameter"].tolist() == ["p", "odds"] * 2
    table = cells(sweep.to_markdown())
    assert table["prior"].tolist()[:2] == ["ML", "flat"]
    assert table["p"].tolist()[:2] == ["0.30 (0.10)", "0.318 (0.097)"]
    ax = sweep.plot(parameter="odds", measure="estimate").axes[0]
    assert (len(curves(ax)["ML"]), len(curves(ax)["Bayes"])) == (1, 2)


def test_overlays_are_the_prior_and_the_posterior(sweep):
    p, odds = sweep.plot("densities").axes
    for line, exact in zip(
        p.lines[1:4], (stats.beta(7, 15), stats.beta(2, 2), stats.beta(8, 16)), strict=True
    ):
        assert line.get_ydata() == pytest.approx(exact.pdf(line.get_xdata()))
    x, prior = (values[50:] for values in odds.lines[2].get_data())
    assert prior == pytest.approx(stats.betaprime.pdf(x, 2, 2), rel=0.2)


def test_the_command_line_runs_saves_and_shows_a_study(tmp_path, capsys):
    model, path = "Exponential(lam=Gamma(2, 1))", str(tmp_path / "life.study")
    options = ["--truth", "lam=2", "--n", "9", "--reps", "20", "--seed", "1", "--estimators", "ml,linex(1)"]
    options += ["--censoring", "AfterFailures(4, removals=[2])", "--estimand", "R(1)=exp(-lam)"]
    main(
        [
            "study",
            model,
            *options,
            "--decision",
            "lam > 1",
            "--threshold",
            "0.8",
            "--save",
            path,
            "--format",
            "json",
        ]
    )
    found = json.loads(capsys.readouterr().out)
    same = run(
        be.Exponential(lam="Gamma(2, 1)"),
        **{"truth": {"lam": 2}, "n": 9, "reps": 20, "estimators": ["ml", be.Linex(1)]},
        censoring=be.AfterFailures(4, [2]),
        estimands={"R(1)": lambda lam: np.exp(-lam)},
        decision=lambda lam: lam > 1,
        threshold=0.8,
    )
    assert [each["rmse"] for each in found["table"]] == pytest.approx(same.table["rmse"].tolist())
    assert found["decisions"][0]["rate"] == same.decisions["rate"][0]
    main(["show", path, "--format", "latex", "--measure", "mse", "--parameter", "R(1)"])
    assert capsys.readouterr().out == same.to_latex("mse", "R(1)")


EXAMPLES = Path(__file__).parents[1] / "examples" / "studies"


def check_the_trial(power, result, **_):
    """Flat priors on the log odds give each arm a Beta(y, n - y) posterior. The Bayes factor is by quadrature."""
    levels = (np.arange(200) + 0.5) / 200
    for case, effect in zip(power.decisions.itertuples(), power.decisions["true_coef[drug]"], strict=True):
        y = np.arange(1, case.n // 6)
        arms = stats.beta(y[:, None], case.n // 2 - y[:, None])
        is_success = np.array([arms.cdf(quantiles).mean(1) > 0.975 for quantiles in arms.ppf(levels)])
        control, drug = (stats.binom.pmf(y, case.n // 2, special.expit(eta)) for eta in (-1.7, -1.7 + effect))
        assert abs(case.rate - control @ is_success @ drug) < Z * case.rate_mcse
    assert result.evidence["bayes_factor"][7] == pytest.approx(2.2689, abs=0.01)


def check_the_weibull(study, **_):
    """The first replicates' Bayes rules, on a grid."""
    alpha, beta = np.meshgrid(np.linspace(0.02, 9, 400), np.geomspace(1, 200, 400))
    reliability, found = (
        np.exp(-((5 / beta) ** alpha)),
        study.replicates.query("n == 10 and parameter == 'R(5)'"),
    )
    for i in range(5):
        y = np.sort(study.data(i, n=10).iloc[:, 0])[:, None, None]
        logs = stats.weibull_min.logpdf(y[:8], alpha, scale=beta).sum(0) - 2 * (y[7] / beta) ** alpha
        weights = special.softmax(logs + np.log(alpha * beta**2) - alpha - beta / 10)
        exact = [(weights * reliability).sum(), -np.log((weights * np.exp(-5 * reliability)).sum()) / 5]
        own = found[found["replicate"] == i].set_index("estimator")["estimate"]
        assert own[["bayes", "linex(5)"]].tolist() == pytest.approx(exact, abs=0.005)


@pytest.mark.thorough
@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_an_example_is_short_and_right(path, capsys):
    """The others have their exact values as assertions."""
    assert len(path.read_text().splitlines()) <= 15
    names = runpy.run_path(str(path))
    assert "Table: " in capsys.readouterr().out
    assert plt.gcf().axes[0].lines
    if check := {"trial": check_the_trial, "censored_weibull": check_the_weibull}.get(path.stem):
        check(**names)
