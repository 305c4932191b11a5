"""Saving and loading, and the files that earlier versions wrote."""

import json
import shutil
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
        assert_same_numbers(fit.predict(expected.get("new"), estimator), columns)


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


def test_an_interrupted_save_keeps_the_old_file(tmp_path, monkeypatch):
    def interrupted(self, path, **options):
        Path(path).write_text("half")
        raise KeyboardInterrupt

    (path := tmp_path / "fit.nc").write_text("old")
    monkeypatch.setattr(xr.DataTree, "to_netcdf", interrupted)
    with pytest.raises(KeyboardInterrupt):
        be.Poisson().fit(VALUES).save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
