"""Saving and loading, and the files that earlier versions wrote."""

import datetime as dt
import json
import os
import shutil
from decimal import Decimal
from pathlib import Path

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from specimens import SPECIMENS

import bayesest as be

pytestmark = pytest.mark.usefixtures("newton_alone")
VALUES = [3, 7, 8, 12, 15, 121]
# These files are never rewritten. expected.json holds what the version that wrote them said of each.
FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"
EXPECTED = json.loads((FORMAT_1 / "expected.json").read_text())
FIXTURE = FORMAT_1 / "gehan.nc"


def assert_same_numbers(table, expected):
    for name, column in expected.items():
        assert_allclose(table[name], np.array(column, dtype=float), rtol=1e-6, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("name", EXPECTED)
def test_format_1_opens_with_the_same_summary(name):
    fit, expected = be.load(FORMAT_1 / f"{name}.nc"), EXPECTED[name]
    summary, columns = fit.summary(), dict(expected["summary"])
    assert list(summary.index) == expected["rows"]
    assert list(summary["prior"]) == columns.pop("prior")
    assert_same_numbers(summary, columns)
    assert fit.problems == expected["problems"]


@pytest.mark.filterwarnings("ignore:No Bayes prediction", "ignore:The predictive distribution has no finite")
@pytest.mark.parametrize("name", [name for name in EXPECTED if "predict" in EXPECTED[name]])
def test_format_1_opens_with_the_same_predictions(name):
    fit, expected = be.load(FORMAT_1 / f"{name}.nc"), EXPECTED[name]
    for estimator, columns in expected["predict"].items():
        # That version had no real limits for a regression under a plug-in estimate.
        plug_in = "mean_lb" in columns and estimator != "bayes"
        same = {name: x for name, x in columns.items() if not (plug_in and name.endswith(("lb", "ub")))}
        assert_same_numbers(fit.predict(expected.get("new"), estimator), same)


def test_a_saved_regression_keeps_its_labels_and_arviz_opens_it(tmp_path):
    frame = (
        SPECIMENS["LinearRegression"]
        .data()
        .assign(g=pd.Categorical(list("uv/w") * 10, list("wv/u")), flag=[True, False, False, True, True] * 8)
    )
    fit = be.LinearRegression("y ~ poly(x, 2) + g + flag").fit(
        frame.set_axis(pd.date_range("2020", periods=40)), weights=np.arange(40) % 3
    )
    fit.save(tmp_path / "fit.nc")
    loaded = be.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.predict(frame), fit.predict(frame))
    pd.testing.assert_frame_equal(loaded.predict(), fit.predict(), check_freq=False)
    assert repr(loaded) == repr(fit) and loaded.plot().axes
    assert az.from_netcdf(tmp_path / "fit.nc").posterior["coef"].equals(fit.idata.posterior["coef"])


def test_the_first_format_still_opens():
    """The fixture is never rewritten. It is Gehan's censored remission times under Weibull(alpha=Gamma(2, 1))."""
    fit = be.load(FIXTURE)
    assert fit.model == be.Weibull(alpha="Gamma(2, 1)") and "21 observations, 12 censored" in repr(fit)
    assert (round(fit.ml["alpha"], 3), round(fit.ml["beta"], 2)) == (1.354, 33.77)
    assert fit.bayes["beta"] == pytest.approx(fit.idata.posterior["beta"].mean().item())
    assert 0 < fit.cdf(20) < 1 and fit.plot().axes


def test_bad_files_are_refused(tmp_path):
    path = tmp_path / "bad.nc"
    for content in (FIXTURE.read_bytes()[:-500], b"a,b\n1,2\n", b""):
        path.write_bytes(content)
        with pytest.raises(be.DataError, match="truncated"):
            be.load(path)
    xr.Dataset({"x": [1]}).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(be.DataError, match="did not write it"):
        be.load(path)
    with h5py.File(shutil.copy(FIXTURE, path), "r+") as file:
        file.attrs["bayesest_format"] = 99
    with pytest.raises(be.DataError, match="newer"):
        be.load(path)


@pytest.mark.parametrize(
    ("name", "more", "counts"),
    [
        ("labels-cut", pd.cut([1, 12], [0, 5, 10, 15]), [3, 3, 2]),
        ("labels-date", [dt.date(2024, 1, 1), dt.date(2024, 1, 3)], [2, 2, 4]),
        ("labels-decimal", [Decimal("0.5"), Decimal("1.50")], [2, 3, 1, 2]),
    ],
)
def test_format_1_labels_are_matched_by_their_text(name, more, counts):
    assert_allclose(be.load(FORMAT_1 / f"{name}.nc").update(more).ml["p"], np.array(counts) / 8)


def test_format_1_keeps_an_index_with_a_gap():
    index = be.load(FORMAT_1 / "index-gap.nc").predict(estimator="ml").index
    pd.testing.assert_index_equal(index, pd.Index(["a", "b", None, "d", "e", "f"]))


def test_a_class_that_load_could_not_rebuild_is_not_saved(tmp_path):
    class Counts(be.Poisson):
        pass

    with pytest.raises(be.ModelError, match="Counts is your own class"):
        Counts().fit(VALUES, estimators="ml").save(tmp_path / "fit.nc")
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module", params=["save", "report"])
def write(request):
    return getattr(be.Poisson().fit(VALUES, estimators="ml"), request.param)


@pytest.fixture
def old(tmp_path):
    """A file that must be whole, and alone in its folder, after the test."""
    (path := tmp_path / "old").write_text("old")
    yield path
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_write_that_runs_out_of_room_leaves_the_old_file(write, old):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match="too large") as caught:
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
            write(old)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.filename == str(old)


def test_a_read_only_file_is_not_replaced(write, old):
    old.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        write(old)


def test_an_interrupted_save_keeps_the_old_file(old, monkeypatch):
    def interrupted(descriptor):
        raise KeyboardInterrupt

    fit = be.Poisson().fit(VALUES, estimators="ml")
    monkeypatch.setattr(os, "fsync", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fit.save(old)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_only_a_regular_file_is_replaced(tmp_path):
    fit = be.Poisson().fit(VALUES, estimators="ml")
    os.mkfifo(pipe := tmp_path / "pipe")
    for target in (pipe, tmp_path):
        with pytest.raises(OSError, match=r"not a regular file|Is a directory"):
            fit.save(target)
    assert pipe.is_fifo() and list(tmp_path.iterdir()) == [pipe]
