"""The notebooks run in a Jupyter kernel. Each kernel imports PyMC afresh, so `.ci/run` has a step for them."""

import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
pytestmark = pytest.mark.thorough


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a notebook's text beside the example data, and gives each code cell."""
    import jupytext
    import nbclient

    shutil.copytree(EXAMPLES / "data", tmp_path / "data")
    monkeypatch.delenv("MPLBACKEND", raising=False)

    def run(text):
        notebook = nbclient.execute(
            jupytext.reads(text, "py:percent"), cwd=str(tmp_path), kernel_name="python3"
        )
        return [cell for cell in notebook.cells if cell.cell_type == "code"]

    return run


def count(cell, kind):
    return sum(kind in output.get("data", {}) for output in cell.outputs)


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_a_notebook_runs_and_shows_each_figure_once(path, run):
    cells = run(path.read_text(encoding="utf-8"))
    assert "Bayes" in str([cell.outputs for cell in cells])
    for cell in cells:
        assert count(cell, "image/png") == (cell.source.count("figure = ") or "plt.subplots" in cell.source)


def test_a_cells_last_value_is_shown_once(run):
    shown = {
        "import bayesest as be; fit = be.Exponential().fit([1, 2, 6]); fit.plot()": 1,
        "fit.plot('survival')": 1,
        "figure = fit.plot()": 1,
        "fit.plot();": 1,
        "fit.plot('data')\nfit.plot('survival')": 2,
        "import matplotlib.pyplot as plt; fit.plot(ax=plt.subplots()[1])": 1,
        "fit.report('fit.html')": 0,
        "fit": 0,
        "fit.mean()": 0,
    }
    cells = run("".join(f"# %%\n{source}\n\n" for source in shown))
    assert [count(cell, "image/png") for cell in cells] == list(shown.values())
    assert [count(cell, "text/html") for cell in cells[-2:]] == [1, 1]
