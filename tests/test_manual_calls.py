"""The manual's code that is not in Python blocks runs too: its shell commands, and its tables of translations."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesest as be
from bayesest.cli.main import main

pytestmark = pytest.mark.thorough
ROOT = Path(__file__).parents[1]
TRANSLATIONS = (ROOT / "docs" / "translations.md").read_text(encoding="utf-8").replace(r"\|", "|")
COMMANDS = (ROOT / "docs" / "command-line.md").read_text(encoding="utf-8").replace("\\\n", " ")


@pytest.mark.parametrize(
    "block", re.findall(r"```sh\n(.*?)```", COMMANDS, re.DOTALL), ids=lambda block: block.split()[1]
)
def test_the_command_lines_examples_run(block, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples" / "data", tmp_path / "data"))
    for line in block.splitlines():
        main(shlex.split(line)[1:])  # It exits only on an error.
        assert capsys.readouterr().out


def frame_for(call):
    """Every column that the page names, with a response that suits the call's family."""
    rng, n = np.random.default_rng(1), 60
    x, g, t = rng.uniform(1, 3, n), np.arange(n) % 6, rng.gamma(3, 1, n)
    status = rng.integers(0, 2, n)
    counts = rng.poisson(2 * x * np.exp(rng.normal(0, 0.4, 6))[g]) * (rng.random(n) < 0.8)
    responses = {
        "Bernoulli": status,
        "Gamma": t,
        "Beta": t / (1 + t),
        "OrderedLogistic": np.minimum(counts, 3),
    }
    return pd.DataFrame({"x": x, "z": rng.normal(size=n), "g": g, "study": range(n), "t": t}).assign(
        y=responses.get(re.match(r"be\.(\w+)", call)[1], counts),
        status=np.where(status, "none", "right") if '"right"' in call else status,
        w=rng.integers(1, 4, n),
        k=rng.binomial(10, 0.4, n),
        n=10,
        se=0.5,
        lo=0.8 * t,
        hi=1.3 * t,
    )


@pytest.mark.parametrize("call", sorted(set(re.findall(r'`(be\.[A-Z]\w+\("[^`]*~[^`]*)`', TRANSLATIONS))))
def test_a_translated_model_has_an_estimate(call):
    fitting = call[:-1] if ".fit(" in call else f"{call}.fit(d"
    fit = eval(f"{fitting}, estimators='ml')", {"be": be, "d": frame_for(call)})
    assert np.isfinite(fit.ml["coef"]).all()
