"""The code in the README and the manual runs, page by page."""

import re
import shutil
from pathlib import Path

import pytest

import bayesest as be

ROOT = Path(__file__).parents[1]
pytestmark = [
    pytest.mark.filterwarnings("ignore::bayesest.EstimateWarning", "ignore:.*non-interactive"),
    pytest.mark.thorough,
]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples" / "data", tmp_path / "examples" / "data")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda path: path.name
)
def test_a_pages_code_runs_and_its_links_lead_somewhere(page, capsys):
    """A text block right after a Python block is what that block prints."""
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "page"}
    for code, output in re.findall(r"```python\n(.*?)```(?:\n+```text\n(.*?)```)?", text, re.DOTALL):
        capsys.readouterr()
        exec(code, namespace)
        assert not output or capsys.readouterr().out.split() == output.split()
    for link in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / link).exists()


def test_the_reference_has_every_public_name():
    pages = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("docs/reference/*.md"))
    assert set(re.findall(r"^::: bayesest\.(\w+)$", pages, re.MULTILINE)) == set(be.__all__)
