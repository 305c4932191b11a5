"""The notebooks run in a Jupyter kernel. They share one, emptied between them, to import PyMC only once."""

import shutil
from pathlib import Path

import jupytext
import nbclient
import pytest

pytestmark = pytest.mark.thorough
EXAMPLES = Path(__file__).parents[1] / "examples"
NOTEBOOKS = {path.name: path.read_text(encoding="utf-8") for path in sorted(EXAMPLES.glob("*.py"))}
FIGURES = {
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
"""Cells, and how many figures each shows."""


@pytest.fixture(scope="module")
def executed(tmp_path_factory):
    """Each notebook's code cells, with their outputs."""
    folder = tmp_path_factory.mktemp("notebooks")
    shutil.copytree(EXAMPLES / "data", folder / "data")
    texts = {"figures": "".join(f"# %%\n{source}\n\n" for source in FIGURES)} | NOTEBOOKS
    cells = {
        name: [cell for cell in jupytext.reads(text, "py:percent").cells if cell.cell_type == "code"]
        for name, text in texts.items()
    }
    whole = jupytext.reads("# %%\nget_ipython().reset(new_session=False)", "py:percent")
    [reset] = whole.cells
    whole.cells = [cell for own in cells.values() for cell in (*own, reset)]
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MPLBACKEND", raising=False)
        patch.setenv("IPYTHONDIR", str(folder / "ipython"))
        nbclient.execute(whole, cwd=str(folder), kernel_name="python3", timeout=300)
    return cells


def count(cell, kind):
    return sum(kind in output.get("data", {}) for output in cell.outputs)


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_runs_and_shows_each_figure_once(name, executed):
    assert "Bayes" in str([cell.outputs for cell in executed[name]])
    for cell in executed[name]:
        assert count(cell, "image/png") == (cell.source.count("figure = ") or "plt.subplots" in cell.source)


def test_a_cells_last_value_is_shown_once(executed):
    cells = executed["figures"]
    assert [count(cell, "image/png") for cell in cells] == list(FIGURES.values())
    assert [count(cell, "text/html") for cell in cells[-2:]] == [1, 1]
