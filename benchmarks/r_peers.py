"""R's packages as peers. Each is timed inside R, so that starting R and reading the data do not count."""

import io
import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd


def _output(code):
    return subprocess.run(["Rscript", "-e", code], check=True, capture_output=True, text=True).stdout


def has(package):
    return bool(shutil.which("Rscript")) and "TRUE" in _output(
        f'cat(requireNamespace("{package}", quietly = TRUE))'
    )


def data(package, name):
    return pd.read_csv(io.StringIO(_output(f"write.csv({package}::{name}, row.names = FALSE)")))


def seconds(package, call, frame):
    """The median of three runs of a call that reads the frame `d`."""
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "d.csv"), index=False)
        timed = f'cat(median(replicate(3, system.time({call})[["elapsed"]])))'
        return float(
            _output(f'suppressMessages(library({package})); d <- read.csv("{path.as_posix()}"); {timed}')
        )
