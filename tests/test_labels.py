"""Labels mean the same whatever holds them, in whatever row order, and after a fit is saved."""

import datetime as dt
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_index_equal

import bayesest as be
from bayesest.cli.main import main

pytestmark = pytest.mark.usefixtures("newton_alone")
QUICK = {"draws": 100, "chains": 2, "random_seed": 1}
ROWS = [2, 0, 1, 1, 2, 2]
"""Positions among three labels, which are seen once, twice and three times."""
Y = [5.0, 1.0, 2.0, 4.0, 6.0, 10.0]
GROUP_MEANS = np.array([1.0, 3.0, 7.0])


def arrow_backed(values, kind=None):
    return pd.arrays.ArrowExtensionArray(pa.array(values, kind))


def reloaded(fit, folder):
    fit.save(folder / "fit.nc")
    return be.load(folder / "fit.nc")


def encoded(labels):
    return pa.array(labels).dictionary_encode()


UNDECLARED = {
    "polars": lambda g, y: pl.DataFrame({"g": pl.Series(g, dtype=pl.Categorical), "y": y}),
    "polars columns": lambda g, y: {"g": pl.Series(g, dtype=pl.Categorical), "y": y},
    "arrow": lambda g, y: pa.table({"g": encoded(g), "y": y}),
    "arrow columns": lambda g, y: {"g": pa.chunked_array([encoded(g[:2]), encoded(g[2:])]), "y": y},
    "arrow in pandas": lambda g, y: pd.DataFrame({"g": arrow_backed(encoded(g)), "y": arrow_backed(y)}),
    "arrow strings": lambda g, y: pd.DataFrame({"g": arrow_backed(g), "y": y}),
    "arrow views": lambda g, y: pd.DataFrame({"g": arrow_backed(g, pa.string_view()), "y": y}),
}


@pytest.mark.parametrize("holder", UNDECLARED)
def test_levels_with_no_declared_order_are_sorted(holder):
    data = UNDECLARED[holder](["abc"[i] for i in ROWS], Y)
    coef = be.LinearRegression("y ~ g").fit(data, estimators="ml").ml["coef"]
    assert coef.to_dict() == pytest.approx({"Intercept": 1, "g[T.b]": 2, "g[T.c]": 6})
    p = be.Categorical(p="Dirichlet([3, 2, 1])").fit(data, column="g", estimators="map").map["p"]
    assert list(p.index) == ["a", "b", "c"] and np.allclose(p, 1 / 3)
    assert list(be.Poisson().fit_groups(data, by="g", estimators="ml")) == ["a", "b", "c"]
    data = UNDECLARED[holder](["win", "lose", "win", "win"], Y[:4])
    fit = be.LogisticRegression("g ~ 1").fit(data, estimators="ml")
    assert fit.ml["coef"]["Intercept"] == pytest.approx(np.log(3))


def test_labels_that_only_the_dictionary_holds_are_not_levels():
    for column in (pl.Series(list("zbab"), dtype=pl.Categorical), encoded(list("zbab"))):
        p = be.Categorical().fit(column[1:], estimators="ml").ml["p"]
        assert p.to_dict() == pytest.approx({"a": 1 / 3, "b": 2 / 3})


def test_a_declared_order_is_kept():
    labels, order = list("abca"), list("cadb")
    frame = pd.DataFrame({"g": pd.Categorical(labels, order)})
    ordered = pa.DictionaryArray.from_arrays([1, 3, 0, 1], order, ordered=True)
    enum = pl.Series(labels, dtype=pl.Enum(order))
    for data in (frame, pa.table(frame), ordered, arrow_backed(ordered), enum, enum.to_frame()):
        fit = be.Categorical().fit(data, estimators="ml")
        assert list(fit.ml["p"].items()) == list(zip(order, [0.25, 0.5, 0, 0.25], strict=True))
        assert list(fit.update(["z", "e"]).ml["p"].index) == [*order, "e", "z"]


def test_the_command_line_sorts_a_parquet_dictionary(tmp_path, capsys):
    pq.write_table(pa.table({"g": encoded(["b", "a", "b"])}), tmp_path / "data.parquet")
    main(["fit", str(tmp_path / "data.parquet"), "Categorical()"])
    text = capsys.readouterr().out
    assert text.index("p[a]") < text.index("p[b]")


@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(st.permutations(list("aabbbcde")), st.integers(4, 7))
@pytest.mark.thorough
def test_an_update_equals_one_fit_in_any_row_order(labels, cut):
    column = pl.Series(labels, dtype=pl.Categorical)
    p = be.Categorical().fit(column[:cut], estimators="ml").update(column[cut:]).ml["p"]
    assert list(p.index) == list("abcde")
    assert_allclose(p, np.array([2, 3, 1, 1, 1]) / 8)


def test_arrow_backed_numbers_flags_and_gaps():
    frame = pd.DataFrame(
        {
            "t": arrow_backed([Decimal("1.5"), Decimal("2.5"), None, Decimal("4")]),
            "w": arrow_backed([2, 1, 1, 1]),
            "words": arrow_backed(["no", "yes", "no", "no"]),
            "flags": arrow_backed([False, True, None, False]),
        }
    )
    for censored in ("words", "flags"):
        options = {"column": "t", "weights": "w", "censored": censored, "missing": "drop"}
        assert be.Exponential().fit(frame, estimators="ml", **options).ml["lam"] == pytest.approx(3 / 9.5)


DAYS = pd.date_range("2024-03-30", periods=3)
ZONED = DAYS.tz_localize("Europe/Paris")  # The clocks change on the second day.
LABELS = {
    "cut": pd.cut([1, 6, 11], [0, 5, 10, 15]),
    "cut dates": pd.cut(ZONED, 3),
    "cut by dateutil": pd.cut(DAYS.tz_localize("dateutil/Europe/Paris"), 3),
    "intervals": pd.interval_range(0.5, 3.5),
    "date": DAYS.date,
    "datetime": DAYS,
    "nanoseconds": DAYS.as_unit("ns") + pd.Timedelta(1, "ns"),
    "zoned": ZONED,
    "zoned by dateutil": DAYS.tz_localize("dateutil/Europe/Paris"),
    "zoned objects": pd.Index(ZONED.to_pydatetime(), dtype=object),
    "time": [dt.time(hour) for hour in (7, 8, 9)],
    "period": pd.period_range("2024Q1", periods=3, freq="Q"),
    "timedelta": pd.to_timedelta([1, 2, 3], unit="D"),
    "timedelta objects": pd.Index([dt.timedelta(days) for days in (1, 2, 3)], dtype=object),
    "decimal": [Decimal("0.10"), Decimal("1.5"), Decimal("2")],
    "tuple": [("a", np.int64(1)), ("a", np.int64(2)), ("b", DAYS[0])],
    "mixed": pd.Index([1, 2.5, "x"], dtype=object),
    "bool and text": pd.Index([False, True, "unsure"], dtype=object),
    "uuid": [uuid.UUID(int=i) for i in range(3)],
    "bytes": np.array([b"a", b"b", b"c"]),
    "long integers": pd.Index([2**70, 2**70 + 1, 2**70 + 2], dtype=object),
    "awkward text": ["", "a/b\0", "nan"],
    "nullable integers": pd.array([2**62, 2**62 + 1, 2**62 + 2], dtype="Int64"),
    "nullable text": pd.array(list("abc"), dtype="string"),
    "arrow integers": arrow_backed([1, 2, 3]),
    "arrow text": arrow_backed(list("abc")),
    "arrow dates": arrow_backed(DAYS.date),
    "arrow times": arrow_backed(ZONED),
    "arrow decimals": arrow_backed([Decimal("0.1"), Decimal("1.5"), Decimal("2.0")]),
}


def column_of(kind):
    labels = LABELS[kind]
    return pd.Series(labels, dtype=getattr(labels, "dtype", None)).take(ROWS).reset_index(drop=True)


@pytest.mark.parametrize("kind", LABELS)
def test_saved_categories_are_the_same_categories(kind, tmp_path):
    column = column_of(kind)
    fit = be.Categorical().fit(column, **QUICK)
    loaded = reloaded(fit, tmp_path)
    assert_allclose(np.exp(loaded.logpdf(column[:3], "ml")), [3 / 6, 1 / 6, 2 / 6])
    p = loaded.update(column[1:2]).ml["p"]
    assert_allclose(p, np.array([2, 2, 3]) / 7)
    assert_index_equal(p.index, fit.ml["p"].index)


@pytest.mark.parametrize("kind", ["cut", "date", "period", "decimal"])
def test_saved_factors_are_the_same_factors(kind, tmp_path):
    frame = pd.DataFrame({"g": column_of(kind).astype("category"), "y": Y})
    loaded = reloaded(be.LinearRegression("y ~ g").fit(frame, estimators="ml"), tmp_path)
    assert_allclose(loaded.predict(frame, "ml")["mean"], GROUP_MEANS[ROWS])
    updated = reloaded(loaded.update(frame[1:2].assign(y=3.0)), tmp_path)
    assert_allclose(updated.ml["coef"], [2, 1, 5])


@pytest.mark.parametrize("dtype", ["float16", "Int8", "Sparse[float]", "double[pyarrow]", Decimal])
def test_saved_numbers_stay_numbers(dtype, tmp_path):
    x = pd.Series(ROWS).map(Decimal) if dtype is Decimal else pd.Series(ROWS).astype(dtype)
    frame = pd.DataFrame({"x": x, "flag": pd.array([True, False] * 3, dtype="boolean"), "y": Y})
    loaded = reloaded(be.LinearRegression("y ~ x + flag").fit(frame, estimators="ml"), tmp_path)
    expected, *_ = np.linalg.lstsq(np.column_stack([np.ones(6), ROWS, [1, 0] * 3]), Y)
    assert_allclose(loaded.update(frame).ml["coef"], expected)


@pytest.mark.parametrize("kind", ["cut", "date", "zoned", "tuple", "mixed", "bool and text", "levels"])
def test_saved_column_names_find_their_columns(kind, tmp_path):
    names = LABELS.get(kind, pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]))
    frame = pd.DataFrame([[1, 2, 3], [0, 2, 4]], columns=names)
    loaded = reloaded(be.Multinomial().fit(frame, **QUICK), tmp_path)
    assert_allclose(loaded.update(frame.iloc[:1, ::-1]).ml["p"], np.array([2, 6, 10]) / 18)


def with_gap(kind):
    column = column_of(kind)
    return pd.Index(column.where(column.index != 2), name=("the", kind), tupleize_cols=False)


GAPPED = ["cut dates", "date", "zoned", "period", "timedelta", "tuple", "nullable integers", "arrow times"]
INDEXES = {kind: with_gap(kind) for kind in GAPPED} | {
    "range": pd.RangeIndex(10, 22, 2, name="row"),
    "skips": pd.Index([0, 1, 3, 4, 4, 9]),
    "floats": pd.Index([0.5, np.nan, 1, 2, np.inf, np.nan]),
    "flags": pd.Index([True, None, False] * 2, dtype="boolean"),
    "monthly": pd.date_range("2024", periods=6, freq="MS", tz="UTC"),
    "levels": pd.MultiIndex.from_arrays([with_gap("zoned"), with_gap("cut"), ROWS], names=["t", None, 3]),
}


@pytest.mark.parametrize("kind", INDEXES)
def test_a_saved_index_labels_the_predictions(kind, tmp_path):
    frame = pd.DataFrame({"x": ROWS, "y": Y}, INDEXES[kind])
    fit = be.LinearRegression("y ~ x").fit(frame, estimators="ml")
    predicted = reloaded(fit, tmp_path).predict(estimator="ml")
    assert_index_equal(predicted.index, frame.index)
    assert_frame_equal(predicted, fit.predict(estimator="ml"))


def test_long_ids_in_a_list_stay_apart():
    ids = [5, 2**63 + 1, 2**63 + 2]
    assert list(be.Categorical().fit(ids, estimators="ml").ml["p"].index) == ids


@pytest.mark.parametrize("categories", [[1.5, 0.5], [2**62 + 1, 2**62 + 2], [True, False]])
def test_declared_categories_keep_their_names(categories, tmp_path):
    fit = be.Categorical(categories=categories).fit(categories, estimators="ml")
    assert list(reloaded(fit, tmp_path).summary().index) == [f"p[{label}]" for label in categories]


def test_a_group_s_fit_takes_more_of_its_labels(tmp_path):
    frame = pd.DataFrame({"g": column_of("date"), "site": list("uuuvvv")})
    fit = be.Categorical().fit_groups(frame, by="site", estimators="ml")["u"]
    for each in (fit, reloaded(fit, tmp_path)):
        assert_allclose(each.update(frame["g"][:1]).ml["p"], [0.25, 0.25, 0.5])


@pytest.mark.parametrize(
    "cell", [[1], {"a": 1}, np.ones(2), "caf\udce9"], ids=lambda cell: type(cell).__name__
)
def test_a_cell_that_is_no_label_is_refused(cell):
    column = pd.Series(["a", "b", cell], dtype=object)
    with pytest.raises(be.DataError, match="row 2"):
        be.Categorical().fit(column)
    with pytest.raises(be.DataError, match="row 2"):
        be.Poisson().fit_groups({"y": [1, 2, 3], "g": column}, by="g", column="y")
    with pytest.raises(be.DataError):
        be.Categorical().fit(column.tolist())


@pytest.mark.parametrize(
    "holder",
    [
        list,
        pl.Series,
        pa.array,
        lambda ids: [np.nan if each is None else each for each in ids],
        lambda ids: [{"id": each} for each in ids],
        lambda ids: pl.DataFrame({"id": ids}),
        lambda ids: pa.table({"id": ids}),
    ],
)
def test_long_ids_beside_a_gap_stay_apart(holder, tmp_path):
    first = 2**60
    fit = be.Categorical().fit(
        holder([first, first + 1, None, first, first]), missing="drop", estimators="ml"
    )
    assert reloaded(fit, tmp_path).ml["p"].to_dict() == {first: 0.75, first + 1: 0.25}


def test_a_label_is_not_guessed_where_case_tells_levels_apart():
    with pytest.raises(be.DataError, match="'aa'"):
        be.Categorical(categories=["AA", "Aa"]).fit(["AA", "Aa", "aa"])
    fit = be.LinearRegression("y ~ g").fit(
        {"y": [1, 2, 5, 6], "g": ["AA", "AA", "Aa", "Aa"]}, estimators="ml"
    )
    with pytest.raises(be.DataError, match="'aa'"):
        fit.predict({"g": ["aa"]}, "ml")
