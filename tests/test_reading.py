"""The options that say how rows were observed, in each form that users give them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import optimize, stats

import bayesest as be

pytestmark = pytest.mark.usefixtures("newton_alone")
LOWER, UPPER = [0, 1, 2, 3, 4, None], [1, 3, 2, None, 6, 2]
PARTS = pd.DataFrame({"lower": LOWER, "upper": UPPER}, index=list("uvwxyz"))
UNITS = pd.DataFrame(
    {"exit": [3, 5, 8, 9, 12, 4], "entry": [0, 1, 2, 3, 4, 1], "status": list("FCFFCF")}, [5, 3, 1, 0, 2, 4]
)
NAMES, LATE = ("lower", "upper"), {"column": "exit", "event": ("status", "F"), "truncated": ("entry", None)}


def fit(data=None, **options):
    return be.Exponential().fit(data, estimators="ml", **options)


def rate_of_parts(events=0, exposure=0):
    """By SciPy, with any further exact or right-censored rows."""

    def loss(rate):
        cdf = stats.expon(scale=1 / rate).cdf
        held = cdf([1, 3, np.inf, 6, 2]) - cdf([0, 1, 3, 4, 0])
        return -np.log(held).sum() - (1 + events) * np.log(rate) + rate * (2 + exposure)

    return pytest.approx(optimize.minimize_scalar(loss, bounds=(0.01, 2), options={"xatol": 1e-9}).x)


@pytest.mark.parametrize(
    ("data", "interval"),
    [
        (PARTS, NAMES),
        (PARTS.astype("Int64"), list(NAMES)),
        (pl.DataFrame({"lower": LOWER, "upper": UPPER}), NAMES),
        ({"lower": LOWER, "upper": UPPER}, NAMES),
        (None, (LOWER, UPPER)),
        (None, ([-5, *LOWER[1:]], PARTS["upper"].fillna(np.inf).to_numpy())),
        (None, (PARTS["lower"], PARTS["upper"][::-1])),
        (PARTS, (PARTS["lower"][::-1], "upper")),
    ],
)
def test_intervals_in_any_container(data, interval):
    assert fit(data, interval=interval).ml["lam"] == rate_of_parts()


@pytest.mark.parametrize(
    "options",
    [
        {"event": ("status", "F")},
        {"censored": {"status": "c"}},
        {"event": ("code", 2)},
        {"event": (UNITS["status"].sort_index(), "F")},
        {"event": (UNITS["status"] == "F").sort_index()},
    ],
)
def test_flags_in_any_spelling(options):
    data = UNITS.assign(code=[2, 1, 2, 2, 1, 2])
    found = fit(data, column="exit", truncated=(UNITS["entry"].sort_index(), None), **options)
    assert found.ml["lam"] == pytest.approx(4 / 30)


def test_a_row_with_no_event_may_be_left_censored():
    data = {"y": [2, 3, 1, 4], "status": list("FRLF")}
    found = fit(data, column="y", event=("status", "F"), left_censored=("status", "L"))
    assert found.ml == pytest.approx(fit(interval=([2, 3, None, 4], [2, None, 1, 4])).ml)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (PARTS, {"interval": NAMES[::-1]}, "row u of 'upper'.*above"),
        (UNITS, {"column": "exit", "truncated": (4, None)}, "row 5 of 'exit'.*outside its truncation"),
        (UNITS, {"column": "exit", "truncated": (20, 1)}, "lower end below the upper"),
        (UNITS, {"column": "exit", "event": "status"}, r'event=\("status", "F"\)'),
        (UNITS[UNITS["status"] == "F"], {"column": "exit", "event": "status"}, r'event=\("status", "F"\)'),
        ({"y": [1, 2], "s": [1, 2]}, {"column": "y", "event": "s"}, r'event=\("s", "2"\)'),
        (UNITS, {"column": "exit", "event": ("status", "X")}, "Its labels are F, C"),
        (None, {"interval": NAMES}, "pass the data too"),
        (None, {"interval": ([1, None], [2, None])}, "missing in row 1"),
    ],
)
def test_bad_rows_are_named(data, options, message):
    with pytest.raises(be.DataError, match=message):
        fit(data, **options)


def test_groups_drop_gaps_and_keep_each_rows_bounds():
    data = UNITS.assign(site=list("aaabbb"), entry=[0, 1, 2, 3, 4, None])
    groups = be.Exponential().fit_groups(data, by="site", missing="drop", estimators="ml", **LATE)
    assert groups.summary()["ml"].tolist() == pytest.approx([2 / 13, 1 / 14])


def test_new_data_may_be_observed_in_another_way():
    assert fit(PARTS, interval=NAMES).update(UNITS, **LATE).ml["lam"] == rate_of_parts(4, 30)
    late = fit(UNITS, **LATE)
    assert late.update(PARTS, interval=NAMES, truncated=(None, None)).ml["lam"] == rate_of_parts(4, 30)
    assert late.update([1, 2]).ml["lam"] == pytest.approx(6 / 33)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (PARTS, {"interval": NAMES}),
        (UNITS, LATE),
        (UNITS, {"column": "exit", "left_censored": ("status", "C"), "truncated": (1, np.inf)}),
    ],
)
def test_a_loaded_fit_reads_new_data_as_the_first(data, options, tmp_path):
    first = fit(data, **options)
    first.save(tmp_path / "fit.nc")
    loaded = be.load(tmp_path / "fit.nc")
    assert loaded.loglik(lam=0.3) == first.loglik(lam=0.3)
    assert loaded.update(data).loglik(lam=0.3) == pytest.approx(2 * first.loglik(lam=0.3))
